//! Rewrites the `core` ops, types and ranks that LiteRT has and Micro lacks. Micro's shapes are all known.

use tfmill_ir::ops::{Binary, Combine, Core, Reduction, Unary, axis_mask};
use tfmill_ir::{Builder, Error, Function, Module, OpId, Result, Rewrite, Rewriter, Skip, ensure, require, rules};
use tfmill_legalize::{Obstacle, remedy};
use tfmill_tensor::DType::{self, Bool, F32, I32};
use tfmill_term::{Term, TermGraph, nn};

use super::MAX_PARTS;
use crate::builtins::{Builtin, MICRO_TYPES};
use crate::from_core::{builtin_for, factors_in_int8, obstacle, remove_obstacle};
use crate::plain_forms::{at_most_one, is_scalar, slice_from};
use crate::to_core::is_subgraph;

/// A longer tile would be too many operands.
const MAX_COPIES: i64 = 100;

pub fn legalize(module: &mut Module, rewriter: &mut Rewriter<'_>) -> Result<()> {
    let mut functions = module.functions.values_mut().filter(|function| !is_subgraph(function));
    functions
        .try_for_each(|function| rewriter.apply(function, &rules![remove_obstacle, reformulate, fit_kernel]).map(drop))
}

/// The builtin that a legal op becomes, if another rank or type can make up for what Micro's kernel lacks.
#[deny(clippy::wildcard_enum_match_arm)]
fn adaptable_builtin(function: &Function, op: OpId) -> Option<&'static Builtin> {
    use Core::*;
    match function.core(op)? {
        Unary(_)
        | Binary(_)
        | Select
        | Transpose
        | BroadcastTo
        | Concat
        | Stack { .. }
        | Unstack { .. }
        | Split { .. }
        | Slice
        | StridedSlice { .. }
        | UpdateSlice
        | Pad { .. }
        | SpaceToBatch
        | BatchToSpace
        | SpaceToDepth { .. }
        | DepthToSpace { .. }
        | Gather { .. }
        | GatherNd
        | MatMul { .. } => builtin_for(function, op),
        // Micro runs these as they are, or `reformulate` rewrites them, or `check` refuses their builtins.
        Constant { .. }
        | Yield
        | Call { .. }
        | If
        | Case
        | While
        | Assert { .. }
        | EnsureShape { .. }
        | StopGradient
        | CustomGradient { .. }
        | Cast { .. }
        | Bitcast { .. }
        | Shape { .. }
        | Reshape
        | ExpandDims
        | Squeeze { .. }
        | Tile
        | Range
        | Reverse
        | ReverseSequence { .. }
        | ScatterNd { .. }
        | Segment { .. }
        | OneHot { .. }
        | NonZero
        | Unique { .. }
        | TopK
        | SearchSorted { .. }
        | Reduce { .. }
        | ArgMax { .. }
        | Scan { .. }
        | Softmax { .. }
        | L2Normalize
        | Einsum { .. }
        | Attention { .. }
        | Conv { .. }
        | ConvTranspose { .. }
        | Pool { .. }
        | Patches { .. }
        | Resize { .. }
        | CropAndResize { .. }
        | NonMaxSuppression
        | Fft { .. }
        | Quantize { .. }
        | Dequantize { .. }
        | DequantizeBlocks { .. }
        | FakeQuant { .. }
        | DynamicQuant { .. }
        | Variable { .. }
        | LocalVariable { .. }
        | Read { .. }
        | Assign
        | IsSet
        | Table { .. }
        | TableFind
        | TableInsert { .. }
        | TableRemove
        | TableSize
        | TableExport { .. }
        | ListNew { .. }
        | ListFromTensor
        | ListStack
        | ListConcat
        | ListGet
        | ListSet { .. }
        | ListResize
        | ListLength
        | Host(_) => None,
    }
}

/// Brings an op to a rank and a type that its kernel takes.
fn fit_kernel(b: &mut Builder<'_>, op: OpId) -> Rewrite {
    require(obstacle(b, op).is_none(), "LiteRT lacks the op")?;
    let builtin = adaptable_builtin(b, op).ok_or(Skip::NO_MATCH)?;
    let kernel = builtin.micro.ok_or(Skip("Micro lacks the op"))?;
    let data = if b.core(op) == Some(&Core::Select) { 1 } else { 0 };
    let operands = b.operands(op).to_vec();
    let widest = if builtin.name == "broadcast_to" { b.results(op) } else { &operands };
    if widest.iter().any(|&value| b.shape(value).rank() > Some(kernel.max_rank)) {
        return Ok(remedy(b, op, Obstacle::Rank(kernel.max_rank))?);
    }
    let dtype = b.dtype(operands[data]).filter(|dtype| MICRO_TYPES.contains(dtype) && !kernel.plain.contains(dtype));
    match (b.core(op).cloned(), dtype.ok_or(Skip("no other type helps"))?) {
        (Some(Core::Unary(_) | Core::Binary(_)) | None, _) => Ok(remedy(b, op, Obstacle::Missing)?),
        (Some(core), I32) => Ok(TermGraph::write(b, |g| Ok(vec![move_by_halves(&core, &g.terms(&operands))]))?),
        (_, narrow) => Ok(remedy(b, op, Obstacle::Cast(narrow, F32))?),
    }
}

/// Moves int32 elements as two float32 parts, each of which is exact.
fn move_by_halves<'g>(op: &Core, operands: &[Term<'g>]) -> Term<'g> {
    const UNIT: i32 = 1 << 16;
    let high = |x: Term<'g>| (x.cast(F32) * f64::from(UNIT).recip()).clamp(i16::MIN as i32, i16::MAX as i32).cast(I32);
    let moved = |part: &dyn Fn(Term<'g>) -> Term<'g>| {
        let is_data = |at: usize| (at == 0) != (*op == Core::Select);
        let parts = operands.iter().enumerate().map(|(at, &x)| if is_data(at) { part(x).cast(F32) } else { x });
        operands[0].graph.build(op.clone(), &parts.collect::<Vec<_>>()).cast(I32)
    };
    moved(&high) * UNIT + moved(&|x| x - high(x) * UNIT)
}

/// Writes an op that Micro lacks with others.
fn reformulate(b: &mut Builder<'_>, op: OpId) -> Rewrite {
    require(obstacle(b, op).is_none(), "LiteRT lacks the op")?;
    let (Some(core), operands) = (b.core(op).cloned(), b.operands(op).to_vec()) else {
        return Err(Skip::NO_MATCH);
    };
    if matches!(core, Core::Unary(Unary::Sign) | Core::OneHot { .. } | Core::Segment { .. })
        || factors_in_int8(b, op).is_some()
    {
        return Ok(remedy(b, op, Obstacle::Missing)?);
    }
    require(!operands.is_empty() && !core.is_control_flow(), "Micro has the op")?;
    let sizes = b.results(op).first().and_then(|&result| b.shape(result).sizes());
    Ok(TermGraph::write(b, |g| {
        let formula = formula(&core, &g.terms(&operands), sizes)?;
        Ok(vec![formula.ok_or_else(|| Error::unsupported("Micro has the op"))?])
    })?)
}

/// `sizes` are those of the result.
fn formula<'g>(op: &Core, operands: &[Term<'g>], sizes: Option<Vec<usize>>) -> Result<Option<Term<'g>>> {
    let g = operands[0].graph;
    let x = operands[0];
    let is_int32 = x.tensor_dtype() == Some(I32);
    Ok(Some(match (op, &operands[1..]) {
        (Core::Unary(Unary::Gelu), _) => nn::gelu(x),
        (Core::Unary(Unary::GeluTanh), _) => nn::gelu_tanh(x),
        (Core::Binary(Binary::Pow), &[y]) if is_scalar(y, 3.0) => x * x * x,
        (Core::Binary(Binary::Min), &[y]) if x.dtype() == F32 && is_scalar(y, 1.0) => at_most_one(x)?,
        (Core::Binary(Binary::FloorDiv), &[y]) if is_int32 => {
            let quotient = x / y;
            quotient - ((quotient * y).ne(x) & x.lt(0).ne(y.lt(0))).cast(I32)
        }
        (Core::Binary(Binary::FloorMod), &[y]) if is_int32 => x - x.floor_div(y) * y,
        (Core::Cast { to: Bool }, _) if x.dtype() != Bool => x.cast(F32).ne(0),
        // Micro's indices are int32.
        (&Core::Cast { to }, _)
            if let Some((Core::ArgMax { smallest, dtype: DType::I64 }, source)) = x.defined_by() =>
        {
            g.build(Core::ArgMax { smallest, dtype: I32 }, &source).cast(to)
        }
        (&Core::ArgMax { smallest, dtype }, &[axis]) if is_int32 => {
            let kind = if smallest { Reduction::Min } else { Reduction::Max };
            let is_best = x.eq(x.reduce(kind, axis, true));
            is_best.cast(F32).apply_with(Core::ArgMax { smallest: false, dtype }, &[axis])
        }
        (&Core::Reduce { kind: Reduction::Max, keep_dims }, &[axes]) if x.dtype() == Bool => {
            !(!x).reduce(Reduction::Min, axes, keep_dims)
        }
        (&Core::Reduce { kind, .. }, &[axes]) if is_int32 || kind == Reduction::Product => {
            let Some(sizes) = sizes else { return Ok(None) };
            reduce_in_pairs(x, &axes.require_integers("the axes")?, kind)?.reshape(&sizes)
        }
        (&Core::Scan { combine: Combine::Add, exclusive, reverse }, &[axis]) if is_int32 => {
            running_sums(x, x.require_axis(axis.require_integers("the axis")?[0])?, exclusive, reverse)?
        }
        // Micro's kernel pads with whatever is in its memory.
        (Core::SpaceToBatch, &[blocks, pads]) if pads.known_value().and_then(|pads| pads.splat()) != Some(0.0) => {
            let pairs: Vec<_> =
                (0..pads.require_dim(0)?).map(|axis| [0, 1].map(|side| pads.at(axis).at(side))).collect();
            x.pad_axes(1, &pairs, None).apply_with(op.clone(), &[blocks, g.int(0).broadcast_to(pads.shape())])
        }
        (Core::Tile, &[counts]) => {
            let counts = counts.require_integers("the multiples")?;
            ensure!(counts.iter().all(|count| (1..=MAX_COPIES).contains(count)), "too many parts");
            counts.into_iter().zip(0..).fold(x, |tiled, (count, axis)| g.concat(&vec![tiled; count as usize], axis))
        }
        (Core::Concat, [_, .., axis]) if operands.len() - 1 > MAX_PARTS => {
            let axis = axis.require_integers("the axis")?[0];
            let runs = operands[..operands.len() - 1].chunks(MAX_PARTS).map(|run| g.concat(run, axis));
            g.concat(&runs.collect::<Vec<_>>(), axis)
        }
        (Core::StridedSlice { masks }, bounds @ &[begin, _, strides])
            if bounds.iter().any(|bound| bound.known_value().is_none()) =>
        {
            let Some(sizes) = sizes else { return Ok(None) };
            ensure!(strides.require_integers("the strides")?.iter().all(|&stride| stride == 1), "a stride is not 1");
            slice_from(x, begin, masks, &sizes)?
        }
        _ => return Ok(None),
    }))
}

/// `x` as three axes, of which `axis` is the middle one.
fn around(x: Term<'_>, axis: usize) -> Result<Term<'_>> {
    Ok(x.grouped(&[axis, 1, x.require_rank()? - 1 - axis]))
}

/// Combines the two halves of each axis until one element is left. The result has the right elements, but any shape.
fn reduce_in_pairs<'g>(mut x: Term<'g>, axes: &[i64], kind: Reduction) -> Result<Term<'g>> {
    let combination = match kind {
        Reduction::Sum | Reduction::Mean => Binary::Add,
        Reduction::Product => Binary::Mul,
        Reduction::Max => Binary::Max,
        Reduction::Min => Binary::Min,
    };
    let mut sizes = x.dims()?;
    let mut count = 1;
    for (axis, _) in axis_mask(axes, sizes.len())?.into_iter().enumerate().filter(|&(_, is_named)| is_named) {
        let mut rest = around(x, axis)?;
        let mut odd_ones = Vec::new();
        count *= rest.require_dim(1)?;
        ensure!(count > 0, "there is nothing to combine");
        while let size @ 2.. = rest.require_dim(1)? {
            if size % 2 == 1 {
                odd_ones.push(rest.narrow(1, size - 1, size));
            }
            rest = rest.narrow(1, 0, size / 2).binary(combination, rest.narrow(1, size / 2, size / 2 * 2));
        }
        sizes[axis] = x.graph.int(1);
        x = odd_ones.into_iter().fold(rest, |all, odd| all.binary(combination, odd)).reshape(&sizes);
    }
    Ok(if kind == Reduction::Mean { x / count } else { x })
}

/// Each round adds the element at twice the last round's distance.
fn running_sums(x: Term<'_>, axis: usize, exclusive: bool, reverse: bool) -> Result<Term<'_>> {
    let g = x.graph;
    let view = around(x, axis)?;
    let mut sums = view;
    let size = view.require_dim(1)?;
    for distance in (0..usize::BITS).map(|bit| 1usize << bit).take_while(|&distance| distance < size) {
        let gap = g.int(distance);
        let none = g.int(0);
        let shifted = match reverse {
            true => sums.narrow(1, distance, size).pad_axes(1, &[[none, gap]], None),
            false => sums.narrow(1, 0, size - distance).pad_axes(1, &[[gap, none]], None),
        };
        sums = sums + shifted;
    }
    Ok((if exclusive { sums - view } else { sums }).reshape(&x.dims()?))
}
