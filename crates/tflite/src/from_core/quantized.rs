//! Turns "dequantise, compute, quantise" into one integer operator, where LiteRT has the kernel and the scales suit it.
//! Anything else stays in floats, which is slower but gives the same answer.

use std::sync::Arc;

use tfmill_ir::ops::Core;
use tfmill_ir::{Attributes, Function, OpId, OutputScale, Place, Quantization, Result, TensorType, Type, ValueId};
use tfmill_tensor::DType::{self, I8, I16, I32, I64, U8};
use tfmill_tensor::Tensor;

use super::fuse::DYNAMIC_QUANT;
use crate::builtins::{Builtin, Layer};
use crate::dialect::{self, Constant, made_by, quantization};

/// The integers behind a dequantised value.
fn integers(function: &Function, value: ValueId) -> Option<(ValueId, &Arc<Quantization>)> {
    let stored = function.operands(made_by(function, value, "dequantize")?)[0];
    Some((stored, quantization(function, stored)?))
}

/// The 4-bit weights by block behind a dequantised value.
fn blocks(function: &Function, value: ValueId) -> Option<ValueId> {
    let stored = function.operands(made_by(function, value, "dequantize")?)[0];
    made_by(function, stored, dialect::BLOCKS).map(|_| stored)
}

/// Has a region capture integers and dequantise them itself, since ops fuse only within a subgraph. It works on `core`.
pub fn capture_integers(function: &mut Function) {
    for op in function.all_ops() {
        for (at, operand) in function.operands(op).to_vec().into_iter().enumerate() {
            let Some((kind @ Core::Dequantize { .. }, &[stored])) = function.defined_by(operand) else { continue };
            let Some(outer) = function.producer(operand).filter(|&outer| function.parent(outer) != function.parent(op))
            else {
                continue;
            };
            let kind = kind.clone();
            let ty = function.ty(operand).clone();
            let location = function.location(outer).clone();
            let inner = function.create(Place::Before(op), kind, &[stored], &[ty], location);
            function.set_operand(op, at, function.result(inner));
        }
    }
}

/// Gives a float layer its int8 weights as they are, if its input is marked as rounded while it runs.
pub fn fuse_hybrid(function: &mut Function, op: OpId) -> Option<()> {
    let (name, options) = dialect::parts(function, op)?;
    let (input, axis) = match name {
        "batch_matmul" => (0, None),
        _ => Builtin::by_name(name)?.layer.map(|layer| (layer.input, Some(layer.output_axis)))?,
    };
    let marker = made_by(function, function.operands(op)[input], DYNAMIC_QUANT)?;
    let is_asymmetric: bool = function.generic(marker)?.attributes.get("asymmetric").ok()?;
    let by_channel = integers(function, function.operands(op)[1]).filter(|(_, own)| own.is_symmetric_int8(axis));
    // The kernel for blocks rounds its input in one way only.
    let by_block = blocks(function, function.operands(op)[1]).filter(|_| name == "fully_connected" && is_asymmetric);
    let weights = by_channel.map(|(stored, _)| stored).or(by_block)?;
    if options.contains("asymmetric_quantize_inputs") {
        function.set_kind(op, dialect::op(name, options.clone().with("asymmetric_quantize_inputs", is_asymmetric)));
    }
    function.set_operand(op, input, function.operands(marker)[0]);
    function.set_operand(op, 1, weights);
    Some(())
}

/// Dequantises the rows that are picked from a table, instead of the whole table.
pub fn gather_first(function: &mut Function, op: OpId) -> Option<()> {
    let ("gather", options) = dialect::parts(function, op)? else { return None };
    let (&[table, indices], result) = (function.operands(op), function.result(op)) else { return None };
    let by_row = integers(function, table).filter(|(_, own)| own.axis.is_some() && own.is_symmetric_int8(Some(0)));
    if let Some(stored) = by_row.map(|(stored, _)| stored).or(blocks(function, table)) {
        let takes_rows = options.get("axis").ok() == Some(0i64) && options.get("batch_dims").ok() == Some(0i64);
        let has_ids = function.dtype(indices) == Some(I32) && function.shape(indices).rank() == Some(1);
        let is_stored = function.producer(stored).is_some_and(|source| function.operands(source).is_empty());
        (takes_rows && has_ids && is_stored && function.shape(table).rank() == Some(2)).then_some(())?;
        function.set_kind(op, dialect::op("embedding_lookup", Attributes::default()));
        function.set_operands(op, &[indices, stored]);
        return Some(());
    }
    let (stored, parameters) = integers(function, table)
        .filter(|&(stored, own)| Constant::of(function, stored).is_some() && own.axis.is_none())?;
    let ty = TensorType {
        dtype: parameters.storage,
        shape: function.shape(result).clone(),
        quantization: Some(parameters.clone()),
    };
    let kind = function.kind(op).clone();
    let location = function.location(op).clone();
    let rows = function.create(Place::Before(op), kind, &[stored, indices], &[ty.into()], location);
    function.set_kind(op, dialect::op("dequantize", Attributes::default()));
    function.set_operands(op, &[function.result(rows)]);
    Some(())
}

fn add_constant(
    function: &mut Function,
    before: OpId,
    value: Tensor,
    quantization: Option<Arc<Quantization>>,
) -> ValueId {
    let ty = TensorType { quantization, ..TensorType::of(&value) }.into();
    let op = function.create(Place::Before(before), Constant::plain(value).into_op(), &[], &[ty], Default::default());
    function.result(op)
}

/// The real values of a constant that may be quantised.
fn real_values(function: &Function, value: ValueId) -> Option<Vec<f64>> {
    let Some((stored, parameters)) = integers(function, value) else {
        return Some(Constant::of(function, value)?.tensor().ok()?.cast_values::<f64>().ok()?.into_owned());
    };
    let stored = Constant::of(function, stored)?.tensor().ok()?;
    let real = |(each, (scale, zero_point)): (i64, (f32, i64))| each.wrapping_sub(zero_point) as f64 * f64::from(scale);
    Some(stored.integers().ok()?.into_iter().zip(parameters.per_element(stored.shape())).map(real).collect())
}

/// `None` if an element does not fit the kernel's accumulator.
fn integer_bias(
    values: &[f64],
    storage: DType,
    input: &Quantization,
    weights: &Quantization,
) -> Option<(Tensor, Arc<Quantization>)> {
    let limit = 2f64.powi(if storage == I64 { 47 } else { 31 });
    let parameters = Quantization::for_bias(storage, input, weights);
    let scales = parameters.scales.iter().cycle();
    let units: Vec<f64> = values.iter().zip(scales).map(|(value, &scale)| (value / f64::from(scale)).round()).collect();
    let fits = units.iter().all(|each| each.abs() < limit);
    fits.then_some((Tensor::vector(units).cast(storage).ok()?, parameters.into()))
}

/// Whether integer kernels take activations like this: with one scale and, in 16 bits, with no zero point.
fn suits_activations(parameters: &Quantization) -> bool {
    parameters.axis.is_none() && (parameters.storage != I16 || parameters.is_symmetric())
}

/// LiteRT refuses a fused activation whose bound, in steps of the result, overflows an int32. So fine a grid ends long
/// before the bound, and can do without it.
fn drop_far_bounds(options: &mut Attributes, output: &Quantization) {
    let is_far = |bound: f32| bound / output.scales[0] >= 2f32.powi(30);
    match options.get::<String>("activation").as_deref() {
        Ok("RELU6") if is_far(6.0) => options.set("activation", "RELU".to_owned()),
        Ok("RELU_N1_TO_1") if is_far(1.0) => options.set("activation", "NONE".to_owned()),
        _ => {}
    }
}

/// With an operand that is far coarser than the result, such as a mask of -10000 before a softmax, some of LiteRT's
/// kernels wrap around or abort.
fn overflows(name: &str, activations: &[Arc<Quantization>]) -> bool {
    let Some((output, inputs)) = activations.split_last() else { return false };
    let most = match name {
        "add" | "sub" if output.storage != I16 => 127.0,
        "add" | "sub" | "relu" | "relu6" | "relu_0_to_1" | "relu_n1_to_1" | "leaky_relu" => 16_000.0,
        _ => return false,
    };
    inputs.iter().map(|input| input.scales[0]).sum::<f32>() >= most * output.scales[0]
}

/// Lets a QUANTIZE take the integers that its operand was dequantised from.
fn requantize(function: &mut Function, op: OpId) -> Option<()> {
    let (stored, from) = integers(function, function.operands(op)[0])?;
    let to = quantization(function, function.result(op))?;
    let has_kernel = matches!(from.storage, I8 | U8 | I16) && (from.storage, to.storage) != (I16, U8);
    (has_kernel && suits_activations(from) && suits_activations(to)).then(|| function.set_operand(op, 0, stored))
}

/// Takes the DEQUANTIZEs before an operator, and the QUANTIZEs after it, into the operator.
pub fn fuse_integer(function: &mut Function, op: OpId) -> Option<()> {
    let (name, options) = dialect::parts(function, op)?;
    if name == "quantize" {
        return requantize(function, op);
    }
    let builtin = Builtin::by_name(name)?;
    let kernel = builtin.integer?;
    let mut operands = function.operands(op).to_vec();
    let mut activations = Vec::new();
    for (at, operand) in operands.iter_mut().enumerate() {
        if function.dtype(*operand) == Some(DType::F32) && builtin.layer.is_none_or(|layer| at == layer.input) {
            let (stored, parameters) = integers(function, *operand)?;
            *operand = stored;
            activations.push(parameters.clone());
        }
    }
    let input = activations.first()?.clone();
    let mut quantizers = Vec::new();
    for &result in function.results(op).iter().filter(|_| kernel.output != OutputScale::Unscaled) {
        let [only] = function.uses(result) else { return None };
        let output = made_by(function, *function.results(only.op).first()?, "quantize")
            .and_then(|_| quantization(function, function.result(only.op)))?;
        let suits = match kernel.output {
            OutputScale::Inherited | OutputScale::Shared => {
                activations.iter().all(|each| each.pairs().eq(output.pairs()))
            }
            OutputScale::Fixed(range) => output.pairs().eq(Quantization::spanning(output.storage, range).pairs()),
            OutputScale::Free | OutputScale::Unscaled => true,
        };
        activations.push(suits.then(|| output.clone())?);
        quantizers.push(only.op);
    }
    let are_alike = activations.iter().all(|each| each.storage == input.storage && suits_activations(each));
    (kernel.storages.contains(&input.storage) && are_alike && !overflows(name, &activations)).then_some(())?;
    let mut options: Attributes = options.clone();
    drop_far_bounds(&mut options, activations.last()?);
    if input.storage == I16 && options.contains("pot_scale_int16") {
        options.set("pot_scale_int16", false);
    }
    if let Some(Layer { bias: bias_at, output_axis, .. }) = builtin.layer {
        let (stored, weights) = integers(function, operands[1])?;
        let is_legacy = input.storage == U8 && weights.storage == U8 && weights.axis.is_none();
        (is_legacy || input.storage != U8 && weights.is_symmetric_int8(Some(output_axis))).then_some(())?;
        operands[1] = stored;
        if let Some(bias) = operands.get_mut(bias_at).filter(|bias| function.dtype(**bias).is_some()) {
            // Whoever stored a bias of 32 bits for 16-bit activations has seen to it that the sums fit.
            let is_narrow = input.storage == I16
                && options.contains("quantized_bias_type")
                && integers(function, *bias).is_some_and(|(_, own)| own.storage == I32);
            if is_narrow {
                options.set("quantized_bias_type", I32);
            }
            let storage = if input.storage == I16 && !is_narrow { I64 } else { I32 };
            let (tensor, parameters) = integer_bias(&real_values(function, *bias)?, storage, &input, weights)?;
            *bias = add_constant(function, op, tensor, Some(parameters));
        }
    }
    function.set_kind(op, dialect::op(builtin.name, options));
    function.set_operands(op, &operands);
    for quantizer in quantizers {
        let result: ValueId = function.operands(quantizer)[0];
        let ty: Type = function.ty(function.result(quantizer)).clone();
        function.set_type(result, &ty);
        function.replace(quantizer, &[result]);
    }
    Some(())
}

/// Stores as floats a constant that LiteRT cannot dequantise, such as the bias of an op that was not fused.
pub fn expand_wide_constant(function: &mut Function, op: OpId) -> Result<()> {
    let result = function.result(op);
    if let Some(stored) = blocks(function, result).and_then(|stored| function.generic(function.producer(stored)?)) {
        let decoder = Core::DequantizeBlocks { scales: stored.attributes.get("scales")? };
        let floats = tfmill_eval::compute(&decoder, &[&stored.attributes.get("value")?])?.remove(0);
        let constant = add_constant(function, op, floats, None);
        function.replace(op, &[constant]);
        return Ok(());
    }
    let is_wide = integers(function, result).is_some_and(|(_, parameters)| !matches!(parameters.storage, I8 | U8));
    if let Some((values, sizes)) =
        is_wide.then(|| real_values(function, result).zip(function.shape(result).sizes())).flatten()
    {
        let constant = add_constant(function, op, Tensor::new(&sizes, values)?.cast(DType::F32)?, None);
        function.replace(op, &[constant]);
    }
    Ok(())
}
