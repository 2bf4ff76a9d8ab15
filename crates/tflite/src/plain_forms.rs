//! Formulas for what both TFLite Micro and the GPU delegate lack.

use tfmill_ir::Result;
use tfmill_ir::ops::SliceMasks;
use tfmill_tensor::DType::I32;
use tfmill_tensor::Tensor;
use tfmill_term::Term;

pub fn is_scalar(x: Term<'_>, number: f64) -> bool {
    x.known_value().is_some_and(|x| x.rank() == 0 && x.splat() == Some(number))
}

/// With a bound that is no scalar, a clip is not fused into RELU_0_TO_1 or RELU_N1_TO_1.
pub fn at_most_one(x: Term<'_>) -> Result<Term<'_>> {
    let rank = x.require_rank()?;
    let clipped = x.min(x.graph.constant(Tensor::vector([1f32])));
    Ok(if rank == 0 { clipped.scalar() } else { clipped })
}

/// A plain strided slice as a slice, which may begin at a position that is computed.
pub fn slice_from<'g>(x: Term<'g>, begin: Term<'g>, masks: &SliceMasks, result: &[usize]) -> Result<Term<'g>> {
    let g = x.graph;
    let mut kept = result.iter().map(|&size| size as i64);
    let mut starts = Vec::new();
    let mut lengths = Vec::new();
    for (axis, size) in x.dims()?.into_iter().enumerate() {
        let start = if masks.ignores_begin(axis) { g.int(0) } else { begin.at(axis) };
        let length = if (masks.shrink >> axis) & 1 == 1 { 1 } else { kept.next().unwrap_or(0) };
        starts.push((start + size * start.lt(0).cast(I32)).clamp(0, size - length));
        lengths.push(length);
    }
    let block = x.slice(g.vector(&starts), g.ints(lengths));
    Ok(block.reshape(result))
}
