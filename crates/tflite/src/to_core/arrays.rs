//! Ops that make shapes, or move, pick and place elements.

use tfmill_ir::ops::{Combine, Core, PadMode, SliceMasks, SliceStep};
use tfmill_ir::{Result, ensure};
use tfmill_tensor::{DType, Tensor};
use tfmill_term::Term;

use super::layers::one;
use super::node::TflNode;
use super::{Lowering, detection};

/// A lowering to one `core` op that takes the same operands.
macro_rules! same {
    (|$node:ident| $op:expr) => {
        |$node| $node.g.try_build_all($op, &$node.all_inputs()?)
    };
    ($op:expr) => {
        same!(|n| $op)
    };
}

pub fn lowering(name: &str) -> Option<Lowering> {
    Some(match name {
        "densify" => one!(|n| n.stored(0)?),
        "shape" => one!(|n| n.stored(0)?.apply(Core::Shape { dtype: n.result_dtype(0)? })),
        "rank" => one!(|n| n.stored(0)?.shape().dim(0)),
        "reshape" => one!(|n| reshape(n)?),
        "expand_dims" => same!(Core::ExpandDims),
        "squeeze" => same!(|n| Core::Squeeze { axes: n.option("squeeze_dims")? }),
        "transpose" => same!(Core::Transpose),
        "broadcast_to" => same!(Core::BroadcastTo),
        "broadcast_args" => one!(|n| {
            let [first, second] = n.inputs()?.map(|shape| n.g.zero(DType::Bool).broadcast_to(shape));
            (first | second).apply(Core::Shape { dtype: n.result_dtype(0)? })
        }),
        "fill" => one!(|n| n.input(1)?.broadcast_to(n.input(0)?)),
        "zeros_like" => one!(|n| n.g.zero(n.result_dtype(0)?).broadcast_to(n.stored(0)?.shape())),
        "tile" => same!(Core::Tile),
        "range" => same!(Core::Range),
        "concatenation" => one!(|n| n.g.concat(&n.all_inputs()?, n.option::<i64>("axis")?).activated(n.clamp()?)),
        "pack" => same!(|n| Core::Stack { axis: n.option("axis")? }),
        "unpack" => same!(|n| Core::Unstack { axis: n.option("axis")?, count: n.option("num")? }),
        "split" => |n| n.g.try_build_all(Core::Split { count: n.option("num_splits")? }, &[n.input(1)?, n.stored(0)?]),
        "split_v" => |n| {
            n.g.try_build_all(Core::Split { count: n.option("num_splits")? }, &[n.input(0)?, n.input(2)?, n.input(1)?])
        },
        "slice" => same!(Core::Slice),
        "strided_slice" => one!(|n| strided_slice(n)?),
        "dynamic_update_slice" => same!(Core::UpdateSlice),
        "pad" | "padv2" => |n| {
            n.g.try_build_all(
                Core::Pad { mode: PadMode::Constant },
                &(0..3).filter_map(|at| n.optional(at)).collect::<Vec<_>>(),
            )
        },
        "mirror_pad" => {
            same!(|n| Core::Pad { mode: if n.is("mode", "REFLECT")? { PadMode::Reflect } else { PadMode::Symmetric } })
        }
        "dilate" => one!(|n| spread(n.input(0)?, &n.input(1)?.require_integers("the dilations")?, n.input(2)?)?),
        "reverse_v2" => same!(Core::Reverse),
        "reverse_sequence" => {
            same!(|n| Core::ReverseSequence { sequence_axis: n.option("seq_dim")?, batch_axis: n.option("batch_dim")? })
        }
        "space_to_batch_nd" => same!(Core::SpaceToBatch),
        "batch_to_space_nd" => same!(Core::BatchToSpace),
        "space_to_depth" => same!(|n| Core::SpaceToDepth { block: n.option("block_size")? }),
        "depth_to_space" => same!(|n| Core::DepthToSpace { block: n.option("block_size")? }),
        "select_v2" => same!(Core::Select),
        "select" => one!(|n| {
            // A vector of conditions chooses whole rows.
            let [condition, x, y] = n.inputs()?;
            x.when(
                if condition.require_rank()? == 1 {
                    condition.trailing(x.require_rank()?.saturating_sub(1))
                } else {
                    condition
                },
                y,
            )
        }),
        "gather" => {
            one!(|n| n.input(0)?.gather_batched(n.stored(1)?, n.option::<i64>("axis")?, n.option("batch_dims")?))
        }
        "gather_nd" => same!(Core::GatherNd),
        "embedding_lookup" => one!(|n| {
            let table = if n.result_dtype(0)? == DType::F32 { n.hybrid_weights(1)? } else { n.input(1)? };
            table.gather(n.input(0)?)
        }),
        "embedding_lookup_sparse" => one!(|n| combine_embeddings(n)?),
        "hashtable_lookup" => |n| {
            let [wanted, keys, values] = n.inputs()?;
            let rows = keys.apply_with(Core::SearchSorted { right: false }, &[wanted]).min(keys.dim(0) - 1);
            let hits = keys.gather(rows).eq(wanted);
            let found = values
                .gather(rows)
                .when(hits.trailing(values.require_rank()?.saturating_sub(1)), n.g.zero(values.dtype()));
            Ok(vec![found, hits.cast(DType::U8)])
        },
        "scatter_nd" => one!(|n| {
            let [indices, updates, shape] = n.inputs()?;
            let combine = if updates.dtype() == DType::Bool { Combine::Max } else { Combine::Add };
            n.g.zero(updates.dtype()).broadcast_to(shape).scatter(combine, indices, updates)
        }),
        "sparse_to_dense" => one!(|n| {
            let [indices, shape, values, default] = n.inputs()?;
            let indices = indices.reshape(&[n.g.int(-1), shape.dim(0)]);
            let values = values.broadcast_to(n.g.vector(&[indices.dim(0)]));
            default.scalar().broadcast_to(shape).scatter(Combine::Replace, indices, values)
        }),
        "segment_sum" => one!(|n| {
            let [x, ids] = n.inputs()?;
            x.segment(Combine::Add, ids, ids.largest(0).max(-1) + 1)
        }),
        "unsorted_segment_sum" => same!(Core::Segment { combine: Combine::Add }),
        "unsorted_segment_prod" => same!(Core::Segment { combine: Combine::Mul }),
        "unsorted_segment_max" => same!(Core::Segment { combine: Combine::Max }),
        "unsorted_segment_min" => same!(Core::Segment { combine: Combine::Min }),
        "matrix_diag" => one!(|n| {
            let x = n.input(0)?;
            x.expand(-1).when(diagonal(x.dim(-1), x.dim(-1)), 0)
        }),
        "matrix_set_diag" => one!(|n| {
            let [x, entries] = n.inputs()?;
            entries.resized(-1, x.dim(-2)).expand(-1).when(diagonal(x.dim(-2), x.dim(-1)), x)
        }),
        "one_hot" => same!(|n| Core::OneHot { axis: n.option("axis")? }),
        "where" => same!(Core::NonZero),
        "unique" => same!(|n| Core::Unique { index_dtype: n.result_dtype(1)? }),
        "topk_v2" => |n| {
            n.g.try_build_all(Core::TopK, &n.inputs::<2>()?)
                .and_then(|top| Ok(vec![top[0], top[1].cast(n.result_dtype(1)?)]))
        },
        "bucketize" => one!(|n| {
            let boundaries = n.g.constant(Tensor::vector(n.option::<Vec<f32>>("boundaries")?));
            let dtype = if n.input(0)?.dtype() == DType::F64 { DType::F64 } else { DType::F32 };
            boundaries.cast(dtype).apply_with(Core::SearchSorted { right: true }, &[n.input(0)?.cast(dtype)])
        }),
        "non_max_suppression_v4" | "non_max_suppression_v5" => detection::suppress,
        _ => return None,
    })
}

fn reshape<'g>(n: &TflNode<'g, '_>) -> Result<Term<'g>> {
    let is_vector =
        |shape: &Term<'g>| shape.dtype() == DType::I32 && shape.known_shape().rank().is_none_or(|rank| rank == 1);
    if let Some(shape) = n.stored(1).ok().filter(is_vector) {
        return Ok(n.input(0)?.reshape(shape));
    }
    // Early converters wrote the shape of a scalar as [0].
    let sizes: Vec<i64> = n.option("new_shape")?;
    Ok(n.input(0)?.reshape(if sizes == [0] { Vec::new() } else { sizes }))
}

fn strided_slice<'g>(n: &TflNode<'g, '_>) -> Result<Term<'g>> {
    let [x, begin, end, strides] = n.inputs()?;
    let mask = |name: &str| n.option::<i64>(&format!("{name}_mask"));
    let masks = SliceMasks {
        begin: mask("begin")?,
        end: mask("end")?,
        ellipsis: mask("ellipsis")?,
        new_axis: mask("new_axis")?,
        shrink: mask("shrink_axis")?,
    };
    let end = if n.option("offset")? { starts(x, begin, strides, &masks)?.cast(end.dtype()) + end } else { end };
    Ok(x.apply_with(Core::StridedSlice { masks }, &[begin, end, strides]))
}

/// Where each range of a slice starts, once its `begin` is masked, counted from the front and clamped.
fn starts<'g>(x: Term<'g>, begin: Term<'g>, strides: Term<'g>, masks: &SliceMasks) -> Result<Term<'g>> {
    let entries = begin.require_dim(0)?;
    let steps = masks.steps(entries, x.require_rank()?)?;
    let mut starts = vec![x.graph.int(0); entries];
    for (step, axis) in steps.into_iter().filter(|&step| step != SliceStep::NewAxis).zip(0i64..) {
        let SliceStep::Range(entry) = step else { continue };
        let size = x.dim(axis);
        let given = begin.at(entry).i32();
        let backwards = strides.at(entry).lt(0).i32();
        starts[entry] = if masks.ignores_begin(entry) {
            (size - 1) * backwards
        } else {
            (given + size * given.lt(0).i32()).clamp(-backwards, size - backwards)
        };
    }
    Ok(x.graph.vector(&starts))
}

fn diagonal<'g>(rows: Term<'g>, columns: Term<'g>) -> Term<'g> {
    rows.iota().expand(1).eq(columns.iota())
}

/// Sets the elements of each axis `steps` apart.
fn spread<'g>(x: Term<'g>, steps: &[i64], filler: Term<'g>) -> Result<Term<'g>> {
    let rank = x.require_rank()?;
    ensure!(
        steps.len() == rank && steps.iter().all(|step| (1..=i32::MAX.into()).contains(step)),
        "{steps:?} do not dilate {}",
        x.known_shape()
    );
    Ok(steps.iter().enumerate().fold(x, |x, (axis, &step)| x.interleaved(axis, step as usize - 1, filler)))
}

fn combine_embeddings<'g>(n: &TflNode<'g, '_>) -> Result<Term<'g>> {
    let [ids, indices, dense_shape, weights, table] = n.inputs()?;
    let rest = table.require_rank()?.saturating_sub(1);
    let outer = indices.require_dim(1)?.saturating_sub(1);
    ensure!(outer <= tfmill_ir::infer::MAX_RANK, "the indices have too many coordinates");
    let sizes: Vec<_> = (0..outer).map(|axis| dense_shape.at(axis)).collect();
    let rows = (0..outer).fold(ids * 0, |row, axis| row * sizes[axis] + indices.at_along(1, axis));
    let total = |x: Term<'g>| x.segment(Combine::Add, rows, n.g.product(&sizes));
    let mut sums = total(table.gather(ids) * weights.trailing(rest));
    if !n.is("combiner", "SUM")? {
        let divisors = if n.is("combiner", "MEAN")? { total(weights) } else { total(weights.square()).sqrt() };
        sums = sums / divisors.when(total(weights * 0 + 1).gt(0), 1).trailing(rest);
    }
    Ok(sums.reshape(&[&sizes[..], table.dims()?.get(1..).unwrap_or_default()].concat()))
}
