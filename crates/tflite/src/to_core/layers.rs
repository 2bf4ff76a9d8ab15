//! Arithmetic, reductions and the layers of networks.

use tfmill_ir::Error;
use tfmill_ir::Result;
use tfmill_ir::ops::{Activation, Binary, Combine, Core, FftKind, Interpolation, PoolKind, Reduction, Unary};
use tfmill_tensor::DType;
use tfmill_term::Term;

use super::Lowering;
use super::node::{TflNode, dequantized};
use crate::file::packing::Packing;

/// A normalisation's window is spelt out tap by tap.
const MAX_RADIUS: usize = 1 << 10;

fn unary_kind(name: &str) -> Option<Unary> {
    match name {
        "logistic" => Some(Unary::Sigmoid),
        "logical_not" => Some(Unary::Not),
        "complex_abs" => Some(Unary::Abs),
        _ => Unary::from_name(name),
    }
}

fn binary_kind(name: &str) -> Option<Binary> {
    match name.trim_start_matches("logical_").trim_start_matches("bitwise_") {
        "maximum" => Some(Binary::Max),
        "minimum" => Some(Binary::Min),
        "right_shift" => Some(Binary::ShiftRight),
        other => Binary::from_name(other),
    }
}

fn reduction_kind(name: &str) -> Option<Reduction> {
    match name {
        "sum" => Some(Reduction::Sum),
        "mean" => Some(Reduction::Mean),
        "reduce_prod" => Some(Reduction::Product),
        "reduce_max" | "reduce_any" => Some(Reduction::Max),
        "reduce_min" | "reduce_all" => Some(Reduction::Min),
        _ => None,
    }
}

/// A lowering whose op has one result.
macro_rules! one {
    (|$node:ident| $term:expr) => {
        |$node| Ok(vec![$term])
    };
}

pub(super) use one;

pub fn lowering(name: &str) -> Option<Lowering> {
    Some(match name {
        "gelu" => one!(|n| n.input(0)?.unary(if n.option("approximate")? { Unary::GeluTanh } else { Unary::Gelu })),
        _ if unary_kind(name).is_some() => {
            |n| unary_kind(n.name).iter().map(|&kind| Ok(n.input(0)?.unary(kind))).collect::<Result<Vec<_>>>()
        }
        _ if binary_kind(name).is_some() => binary,
        _ if reduction_kind(name).is_some() => reduce,
        "relu_n1_to_1" => one!(|n| n.input(0)?.clamp(-1, 1)),
        "relu_0_to_1" => one!(|n| n.input(0)?.clamp(0, 1)),
        "leaky_relu" => one!(|n| n.input(0)?.binary(Binary::Prelu, n.option::<f32>("alpha")?)),
        "add_n" => one!(|n| n.all_inputs()?.into_iter().reduce(|sum, x| sum + x).map_or_else(|| n.input(0), Ok)?),
        "cast" => one!(|n| cast(n)?),
        "bitcast" => one!(|n| n.stored(0)?.bitcast(n.result_dtype(0)?)),
        "quantize" => one!(|n| dequantized(n.stored(0)?, n.quantization(0))),
        "dequantize" => one!(|n| n.input(0)?.cast(DType::F32)),
        "fake_quant" => one!(|n| {
            let x = n.input(0)?;
            let op = Core::FakeQuant { bits: n.option("num_bits")?, narrow_range: n.option("narrow_range")? };
            x.apply_with(op, &[x.like(n.option::<f32>("min")?), x.like(n.option::<f32>("max")?)])
        }),
        "softmax" => one!(|n| {
            let x = n.input(0)?;
            let beta = n.option::<f32>("beta")?;
            if beta == 1.0 { x } else { x * beta }.apply(Core::Softmax { log: false })
        }),
        "log_softmax" => one!(|n| n.input(0)?.apply(Core::Softmax { log: true })),
        "l2_normalization" => one!(|n| n.input(0)?.apply(Core::L2Normalize).activated(n.clamp()?)),
        "local_response_normalization" => one!(|n| normalize_locally(n)?),
        "arg_max" | "arg_min" => one!(|n| {
            n.input(0)?
                .apply_with(Core::ArgMax { smallest: n.name == "arg_min", dtype: n.result_dtype(0)? }, &[n.input(1)?])
        }),
        "cumsum" => one!(|n| {
            let op =
                Core::Scan { combine: Combine::Add, exclusive: n.option("exclusive")?, reverse: n.option("reverse")? };
            n.g.build(op, &n.inputs::<2>()?)
        }),
        "fully_connected" => one!(|n| fully_connected(n)?),
        "batch_matmul" => one!(|n| {
            let is_transposed = n.option("adj_x")?;
            if n.result_dtype(0)? == DType::I32 && n.result_quantization(0).is_none() {
                return Ok(vec![steps(n, 0)?.matmul(steps(n, 1)?, is_transposed, n.option("adj_y")?)]);
            }
            let x = if is_transposed && n.is_hybrid(0, 1) { n.input(0)?.swap(-1, -2) } else { n.input(0)? };
            let x = measured(n, x, -1, n.option("asymmetric_quantize_inputs")?);
            x.matmul(n.weights(0, 1)?, is_transposed && !n.is_hybrid(0, 1), n.option("adj_y")?)
        }),
        "conv_2d" => one!(|n| conv(n, &["h", "w"], &[1, 2, 3, 0])?),
        "depthwise_conv_2d" => one!(|n| conv(n, &["h", "w"], &[1, 2, 0, 3])?),
        "conv_3d" => one!(|n| conv(n, &["d", "h", "w"], &[])?),
        "transpose_conv" => one!(|n| conv_transpose(n, &["h", "w"], &[1, 2, 0, 3])?),
        "conv_3d_transpose" => one!(|n| conv_transpose(n, &["d", "h", "w"], &[])?),
        "max_pool_2d" => one!(|n| pool(n, PoolKind::Max, n.input(0)?)?.activated(n.clamp()?)),
        "average_pool_2d" => one!(|n| pool(n, PoolKind::Average, n.input(0)?)?.activated(n.clamp()?)),
        "l2_pool_2d" => one!(|n| pool(n, PoolKind::Average, n.input(0)?.square())?.sqrt().activated(n.clamp()?)),
        "resize_bilinear" | "resize_nearest_neighbor" => one!(|n| {
            let method = if n.name == "resize_bilinear" { Interpolation::Bilinear } else { Interpolation::Nearest };
            let op = Core::Resize {
                method,
                align_corners: n.option("align_corners")?,
                half_pixel_centers: n.option("half_pixel_centers")?,
            };
            n.g.build(op, &n.inputs::<2>()?)
        }),
        "rfft2d" => one!(|n| n.g.build(Core::Fft { kind: FftKind::RealForward, rank: 2 }, &n.inputs::<2>()?)),
        _ => return None,
    })
}

/// An operand's integers less its zero point, as int32.
fn steps<'g>(n: &TflNode<'g, '_>, at: usize) -> Result<Term<'g>> {
    let zero_point = n.quantization(at).and_then(|each| each.zero_points.first().copied()).filter(|&zero| zero != 0);
    let stored = n.stored(at)?.i32();
    Ok(zero_point.map_or(stored, |zero| stored - zero))
}

/// A cast to integers of two or four bits saturates.
fn cast<'g>(n: &TflNode<'g, '_>) -> Result<Term<'g>> {
    let x = n.stored(0)?;
    let packing = n.source.results(n.op).first().and_then(|&result| Packing::of(n.source, result));
    let limited = packing.map(Packing::limits).map_or(x, |(least, greatest)| x.clamp(least as f32, greatest as f32));
    Ok(limited.cast(n.result_dtype(0)?))
}

fn binary<'g>(n: &TflNode<'g, '_>) -> Result<Vec<Term<'g>>> {
    let [x, y] = n.inputs()?;
    let activation = if n.options.contains("activation") { n.clamp()? } else { Activation::None };
    Ok(binary_kind(n.name).into_iter().map(|kind| x.binary(kind, y).activated(activation)).collect())
}

fn reduce<'g>(n: &TflNode<'g, '_>) -> Result<Vec<Term<'g>>> {
    let inputs = n.inputs::<2>()?;
    let keep_dims = n.option("keep_dims")?;
    Ok(reduction_kind(n.name).into_iter().map(|kind| n.g.build(Core::Reduce { kind, keep_dims }, &inputs)).collect())
}

/// The input as a hybrid op sees it, and as it is for any other.
pub fn measured<'g>(n: &TflNode<'g, '_>, x: Term<'g>, axis: i64, asymmetric: bool) -> Term<'g> {
    if n.is_hybrid(0, 1) || n.is_hybrid(0, 2) && n.name.ends_with("lstm") {
        x.apply(Core::DynamicQuant { axis, asymmetric })
    } else {
        x
    }
}

fn fully_connected<'g>(n: &TflNode<'g, '_>) -> Result<Term<'g>> {
    if !n.is("weights_format", "DEFAULT")? || !n.option::<tfmill_tensor::Bytes>("quant_spec")?.is_empty() {
        return Err(Error::unsupported("tfmill does not read shuffled weights, or those with a `quant_spec`"));
    }
    let x = n.input(0)?;
    let weights = n.weights(0, 1)?;
    let keeps_axes = n.option("keep_num_dims")?;
    let rank = x.known_shape().rank();
    let is_ready = if keeps_axes { rank != Some(1) } else { rank == Some(2) && x.known_dim(1) == weights.known_dim(1) };
    let rows = if is_ready { x } else { x.reshape(&[n.g.int(-1), weights.dim(1)]) };
    let operands = [measured(n, rows, -1, n.option("asymmetric_quantize_inputs")? || n.has_blocks(1)), weights];
    let op = Core::MatMul { transpose_a: false, transpose_b: true, activation: n.clamp()? };
    let product = n.g.build(op, &operands.into_iter().chain(n.bias(2, 0, 1)).collect::<Vec<_>>());
    Ok(if keeps_axes && !is_ready { product.squeeze(0) } else { product })
}

fn conv<'g>(n: &TflNode<'g, '_>, axes: &[&str], layout: &[usize]) -> Result<Term<'g>> {
    let is_per_channel = n.quantization(1).is_some_and(|weights| weights.axis.is_some());
    let operands = [measured(n, n.input(0)?, 1, is_per_channel), n.weights(0, 1)?.transpose(layout)];
    let op = Core::Conv { window: n.window(axes)?, activation: n.clamp()? };
    Ok(n.g.build(op, &operands.into_iter().chain(n.bias(2, 0, 1)).collect::<Vec<_>>()))
}

fn conv_transpose<'g>(n: &TflNode<'g, '_>, axes: &[&str], layout: &[usize]) -> Result<Term<'g>> {
    let x = n.input(2)?;
    let x = if n.is_hybrid(2, 1) { x.apply(Core::DynamicQuant { axis: 1, asymmetric: true }) } else { x };
    let operands = [x, n.weights(2, 1)?.transpose(layout), n.input(0)?];
    let op = Core::ConvTranspose { window: n.window(axes)?, activation: n.clamp()? };
    Ok(n.g.build(op, &operands.into_iter().chain(n.bias(3, 2, 1)).collect::<Vec<_>>()))
}

fn pool<'g>(n: &TflNode<'g, '_>, kind: PoolKind, x: Term<'g>) -> Result<Term<'g>> {
    Ok(x.apply(Core::Pool {
        kind,
        size: vec![n.option("filter_h")?, n.option("filter_w")?],
        window: n.window(&["h", "w"])?,
    }))
}

fn normalize_locally<'g>(n: &TflNode<'g, '_>) -> Result<Term<'g>> {
    let x = n.input(0)?;
    let radius = n.option::<usize>("radius")?.min(x.known_dim(-1).size().unwrap_or(usize::MAX));
    tfmill_ir::ensure!(radius <= MAX_RADIUS, "the radius {radius} is too large");
    let squares = x.square().pad_axes(-1, &[[n.g.int(radius); 2]], None);
    let channels = x.dim(-1);
    let sum = (1..=2 * radius)
        .fold(squares.narrow(-1, 0, channels), |sum, tap| sum + squares.narrow(-1, tap, channels + tap));
    let [bias, alpha, beta] = ["bias", "alpha", "beta"].map(|name| n.option::<f32>(name));
    Ok(x * (sum * alpha? + bias?).binary(Binary::Pow, -beta?))
}
