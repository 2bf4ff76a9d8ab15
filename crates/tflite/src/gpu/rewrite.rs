//! Rewrites the `core` ops and ranks that LiteRT has and its GPU delegate lacks. All shapes are known.

use tfmill_ir::ops::{Binary, Core, Reduction, SliceMasks};
use tfmill_ir::{Builder, Error, Module, OpId, Result, Rewrite, Rewriter, Skip, ensure, require, rules};
use tfmill_legalize::{Obstacle, remedy};
use tfmill_tensor::DType::F32;
use tfmill_term::{Term, TermGraph};

use super::{is_outer_product, lines_up};
use crate::builtins::MAX_GPU_RANK;
use crate::from_core::{obstacle, remove_obstacle};
use crate::plain_forms::{at_most_one, is_scalar, slice_from};

pub fn legalize(module: &mut Module, rewriter: &mut Rewriter<'_>) -> Result<()> {
    module.for_each_function(|function| {
        rewriter.apply(function, &rules![remove_obstacle, lower_rank, reformulate]).map(drop)
    })
}

fn lower_rank(b: &mut Builder<'_>, op: OpId) -> Rewrite {
    let is_computation = matches!(
        b.core(op),
        Some(Core::Unary(_) | Core::Binary(_) | Core::Select | Core::Transpose | Core::MatMul { .. } | Core::Concat)
    );
    let is_deep = b.operands(op).iter().any(|&value| b.shape(value).rank() > Some(MAX_GPU_RANK));
    require(is_computation && is_deep, "the delegate takes its rank")?;
    Ok(remedy(b, op, Obstacle::Rank(MAX_GPU_RANK))?)
}

fn reformulate(b: &mut Builder<'_>, op: OpId) -> Rewrite {
    require(obstacle(b, op).is_none(), "LiteRT lacks the op")?;
    let core = b.core(op).cloned().ok_or(Skip::NO_MATCH)?;
    if matches!(core, Core::Unstack { .. } | Core::L2Normalize | Core::OneHot { .. }) {
        return Ok(remedy(b, op, Obstacle::Missing)?);
    }
    let operands = b.operands(op).to_vec();
    require(!operands.is_empty() && !core.is_control_flow(), "the delegate has the op")?;
    let sizes = b.results(op).first().and_then(|&result| b.shape(result).sizes()).ok_or(Skip("a size is unknown"))?;
    Ok(TermGraph::write(b, |g| {
        let formula = formula(&core, &g.terms(&operands), &sizes)?;
        Ok(vec![formula.ok_or_else(|| Error::unsupported("the delegate has the op"))?])
    })?)
}

fn sizes_of(x: Term<'_>) -> Result<Vec<usize>> {
    x.known_shape().sizes().ok_or_else(|| Error::unsupported("a size is unknown"))
}

/// With `filler` in front of `items`, to make `count` of them.
fn filled<T: Copy>(items: &[T], filler: T, count: usize) -> Vec<T> {
    [&vec![filler; count.saturating_sub(items.len())], items].concat()
}

fn with_rank(x: Term<'_>, rank: usize) -> Result<Term<'_>> {
    Ok(x.reshape(&filled(&sizes_of(x)?, 1, rank)))
}

/// A broadcast by tiling.
fn stretched<'g>(x: Term<'g>, sizes: &[usize]) -> Result<Term<'g>> {
    let own = filled(&sizes_of(x)?, 1, sizes.len());
    let copies = Vec::from_iter(sizes.iter().zip(&own).map(|(size, own)| size / own.max(&1)));
    Ok(x.reshape(&own).tile(&copies))
}

/// `x` with a block replaced, as a concatenation, if the block is whole along all axes but one.
fn spliced<'g>(x: Term<'g>, block: Term<'g>, begin: &[i64]) -> Result<Term<'g>> {
    let [sizes, own] = [sizes_of(x)?, sizes_of(block)?];
    let partial = Vec::from_iter((0..sizes.len()).filter(|&axis| own[axis] != sizes[axis]));
    ensure!(partial.len() <= 1, "the block is a part of several axes");
    let Some(&axis) = partial.first() else { return Ok(block) };
    let start = begin[axis].clamp(0, (sizes[axis] - own[axis]) as i64) as usize;
    let end = start + own[axis];
    let before = (start > 0).then(|| x.narrow(axis as i64, 0, start));
    let after = (end < sizes[axis]).then(|| x.narrow(axis as i64, end, sizes[axis]));
    Ok(x.graph.concat(&Vec::from_iter([before, Some(block), after].into_iter().flatten()), axis))
}

/// `sizes` are those of the result.
fn formula<'g>(op: &Core, operands: &[Term<'g>], sizes: &[usize]) -> Result<Option<Term<'g>>> {
    const IMAGE_RANK: usize = 3;
    let g = operands[0].graph;
    let x = operands[0];
    let own = sizes_of(x)?;
    let is_whole = |y: Term<'g>| sizes_of(y).is_ok_and(|own| own == sizes || matches!(own[..], [] | [1]));
    let integers = |term: Term<'g>, filler, count| -> Result<Term<'g>> {
        Ok(g.ints(filled(&term.require_integers("a bound")?, filler, count)))
    };
    Ok(Some(match (op, &operands[1..]) {
        (Core::Squeeze { .. } | Core::ExpandDims, _) => x.reshape(sizes),
        (Core::BroadcastTo, _) => stretched(x, sizes)?,
        (Core::Softmax { log: true, .. }, _) => {
            let shifted = x - x.reduce(Reduction::Max, [-1], true);
            shifted - shifted.exp().reduce(Reduction::Sum, [-1], true).log()
        }
        (Core::Binary(Binary::Min), &[y]) if x.dtype() == F32 && is_scalar(y, 1.0) => at_most_one(x)?,
        (&Core::Binary(kind), &[y]) if !lines_up(&own, &sizes_of(y)?) => {
            with_rank(x, sizes.len())?.binary(kind, with_rank(y, sizes.len())?)
        }
        (Core::Binary(Binary::Mul), &[y]) if is_outer_product(&own, &sizes_of(y)?) => stretched(x, sizes)? * y,
        (Core::Select, &[yes, no]) if !is_whole(yes) || !is_whole(no) => {
            stretched(yes, sizes)?.when(x, stretched(no, sizes)?)
        }
        (Core::StridedSlice { masks }, &[begin, end, strides]) if masks.shrink != 0 || own.len() < IMAGE_RANK => {
            if strides.require_integers("the strides")?.iter().all(|&stride| stride == 1) {
                return slice_from(x, begin, masks, sizes).map(Some);
            }
            ensure!(masks.shrink == 0, "it both skips elements and drops an axis");
            let added = IMAGE_RANK - own.len();
            let count = begin.require_dim(0)? + added;
            let masks = SliceMasks { begin: masks.begin << added, end: masks.end << added, ..*masks };
            let bounds = [integers(begin, 0, count)?, integers(end, 1, count)?, integers(strides, 1, count)?];
            with_rank(x, IMAGE_RANK)?.apply_with(Core::StridedSlice { masks }, &bounds).reshape(sizes)
        }
        (Core::Slice, &[begin, size]) if own.len() < IMAGE_RANK => {
            let [begin, size] = [integers(begin, 0, IMAGE_RANK)?, integers(size, 1, IMAGE_RANK)?];
            with_rank(x, IMAGE_RANK)?.slice(begin, size).reshape(sizes)
        }
        (Core::Pad { .. }, [table, filler @ ..]) if own.len() < IMAGE_RANK => {
            let table = integers(table.flatten(), 0, 2 * IMAGE_RANK)?.reshape(&vec![IMAGE_RANK, 2]);
            with_rank(x, IMAGE_RANK)?.apply_with(op.clone(), &[&[table], filler].concat()).reshape(sizes)
        }
        (Core::UpdateSlice, &[update, begin]) => spliced(x, update, &begin.require_integers("the start")?)?,
        // A depth multiplier is the same as each channel so many times over.
        (Core::Conv { .. }, rest @ [filter, ..])
            if let ([.., channels], [.., 1, outputs]) = (&own[..], &sizes_of(*filter)?[..])
                && (2..*outputs).contains(channels) =>
        {
            let sources = Vec::from_iter((0..*outputs).map(|output| output / (outputs / channels)));
            x.gather_along(&sources, own.len() - 1).apply_with(op.clone(), rest)
        }
        (Core::Gather { batch_dims: 0 }, &[indices, axis]) if indices.require_rank()? != 1 => {
            x.gather_along(indices.flatten(), axis).reshape(sizes)
        }
        _ => return Ok(None),
    }))
}
