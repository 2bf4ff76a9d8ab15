//! CHLO's `scan`: a loop along one axis, whose body takes a slice of each input and gives a slice of each output.

use tfmill_ir::ops::Core;
use tfmill_ir::{Error, Result, Shape, TensorType, bail, ensure};
use tfmill_term::Term;

use super::node::HloNode;

/// The results are the outputs, and then the last values that the body has carried. The body's are in that order too.
pub fn lower<'a>(n: &HloNode<'a>) -> Result<Vec<Term<'a>>> {
    n.ignore("is_associative resultSegmentSizes");
    let g = n.g;
    let [body] = n.regions()?;
    let axis: usize = n.attribute("dimension")?;
    let is_reversed = n.flag("is_reverse")?;
    let input_count = n.counts("operandSegmentSizes")?.first().copied().unwrap_or(0);
    let Some((inputs, initial)) = n.operands.split_at_checked(input_count) else { bail!("it has too few operands") };
    let Some(output_count) = n.results.len().checked_sub(initial.len()) else { bail!("it has too few results") };
    let length = length(n, inputs, axis)?;
    let outputs = n.results[..output_count].iter().map(|ty| blank_output(ty, axis, length));
    let start = [&outputs.collect::<Result<Vec<_>>>()?, initial].concat();
    if length.known_integer() == Some(0) {
        return Ok(start);
    }
    g.loop_for(length, &start, |step, state| {
        let at = if is_reversed { length - 1 - step } else { step };
        let (outputs, carried) = state.split_at(output_count);
        let slices = inputs.iter().map(|x| x.gather_along(at, axis));
        let mut next = n.frame.region(body, &Vec::from_iter(slices.chain(carried.iter().copied())))?;
        ensure!(next.len() == state.len(), "its body gives {} values for {} results", next.len(), state.len());
        for ((slice, output), ty) in next.iter_mut().zip(outputs).zip(&n.results) {
            check_slice(*slice, ty, axis)?;
            let corner =
                Vec::from_iter((0..output.require_rank()?).map(|each| if each == axis { at } else { g.int(0) }));
            *slice = output.apply_with(Core::UpdateSlice, &[slice.expand(axis), g.vector(&corner)]);
        }
        Ok(next)
    })
}

/// A slice that is too small would leave zeros in the output.
fn check_slice(slice: Term<'_>, output: &TensorType, axis: usize) -> Result<()> {
    let dims = output.shape.dims().unwrap_or_default().iter().enumerate();
    let declared = Shape::from_iter(dims.filter(|&(each, _)| each != axis).map(|(_, &dim)| dim));
    let given = slice.known_shape();
    ensure!(given.meet(&declared).is_some(), "its body gives slices of shape {given}, which do not make a {output}");
    Ok(())
}

/// The number of steps.
fn length<'a>(n: &HloNode<'a>, inputs: &[Term<'a>], axis: usize) -> Result<Term<'a>> {
    let stated: Option<usize> = n.optional("scan_dim_size")?;
    let known = inputs.iter().filter_map(|x| x.known_dim(axis as i64).size());
    let lengths = Vec::from_iter(known.chain(stated));
    ensure!(lengths.iter().all(|&each| each == lengths[0]), "its lengths along axis {axis} differ: {lengths:?}");
    match (inputs.first(), stated.or_else(|| n.results.first()?.shape.dim(axis as i64).size())) {
        (Some(x), _) => Ok(x.dim(x.require_axis(axis as i64)? as i64)),
        (None, Some(length)) => Ok(n.g.int(length)),
        (None, None) => bail!("it has neither an input nor a `scan_dim_size`"),
    }
}

/// The zeros that the steps overwrite.
fn blank_output<'a>(ty: &TensorType, axis: usize, length: Term<'a>) -> Result<Term<'a>> {
    let g = length.graph;
    let Some(dims) = ty.shape.dims().filter(|dims| axis < dims.len()) else {
        bail!("its output, {ty}, has no axis {axis}")
    };
    let sizes =
        dims.iter().enumerate().map(|(each, dim)| if each == axis { Some(length) } else { Some(g.int(dim.size()?)) });
    let Some(sizes) = sizes.collect::<Option<Vec<_>>>() else {
        let error = Error::unsupported(format!("the slices of its output, {ty}, have no static shape"));
        return Err(error.with_help("export it with fixed sizes, or write it with `jax.lax.scan`"));
    };
    Ok(g.zeros(ty.dtype, g.vector(&sizes)))
}
