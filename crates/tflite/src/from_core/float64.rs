//! Finds the arithmetic in float64 that a file would do in float32, on anything but sizes.

use rustc_hash::FxHashSet;
use tfmill_ir::ops::{Core, Effect};
use tfmill_ir::{
    Builder, Function, Hint, Module, OpId, Refusals, Result, Rewrite, Rewriter, Setting, ValueId, hint, require, rules,
};
use tfmill_legalize::{Obstacle, lists_to_tensors, promote_local_variables};
use tfmill_tensor::DType;

use super::{limits, remove_obstacle};
use crate::to_core::is_subgraph;

/// A longer float64 constant counts as data. A shorter one may only scale a shape.
const MAX_SHAPE_LENGTH: usize = 8;

fn is_double(function: &Function, value: ValueId) -> bool {
    matches!(function.dtype(value), Some(DType::F64 | DType::C128))
}

fn narrows(function: &Function, op: OpId) -> bool {
    matches!(limits::obstacle(function, op), Some(Obstacle::Cast(DType::F64, _)))
}

fn remove_other_obstacle(b: &mut Builder<'_>, op: OpId) -> Rewrite {
    require(!narrows(b, op), "the op would lose precision")?;
    remove_obstacle(b, op)
}

fn takes_only_sizes(function: &Function, op: OpId) -> bool {
    matches!(function.core(op), Some(Core::Shape { .. } | Core::ListLength))
}

/// The values of a branch or a loop that follow from the one that it takes or yields at `position`, or else all.
fn carried(function: &Function, op: OpId, position: Option<usize>) -> Vec<ValueId> {
    let places = function.regions(op).iter().map(|&region| function.arguments(region)).chain([function.results(op)]);
    let chosen = |values: &[ValueId]| position.map_or(values.to_vec(), |at| Vec::from_iter(values.get(at).copied()));
    places.flat_map(chosen).collect()
}

/// The values that depend on the elements of inputs, state or weights, and not only on their shapes.
fn data(function: &Function) -> FxHashSet<ValueId> {
    let is_source = |&op: &OpId| match function.core(op) {
        Some(Core::Constant { value }) => value.len() > MAX_SHAPE_LENGTH && is_double(function, function.result(op)),
        Some(core) => core.effect() != Effect::None,
        None => true,
    };
    let mut pending = function.arguments(function.body()).to_vec();
    pending.extend(function.all_ops().into_iter().filter(is_source).flat_map(|op| function.results(op)));
    let mut found = FxHashSet::default();
    while let Some(value) = pending.pop() {
        if !found.insert(value) {
            continue;
        }
        for each in function.uses(value).iter().filter(|each| !takes_only_sizes(function, each.op)) {
            let region = function.parent(each.op);
            match (function.core(each.op), region.and_then(|region| function.owner(region))) {
                (Some(Core::Yield), Some(owner)) => {
                    let is_condition =
                        function.core(owner) == Some(&Core::While) && region == Some(function.regions(owner)[0]);
                    pending.extend(carried(function, owner, (!is_condition).then_some(each.operand)));
                }
                (Some(Core::While), _) => pending.extend(carried(function, each.op, Some(each.operand))),
                _ => pending.extend(function.results(each.op)),
            }
        }
    }
    found
}

pub fn refuse_narrowing(module: &mut Module) -> Result<()> {
    let mut refusals = Refusals::default();
    for source in module.functions.values().filter(|function| !is_subgraph(function)) {
        let mut values =
            source.all_ops().into_iter().flat_map(|op| source.operands(op).iter().chain(source.results(op)));
        if !values.any(|&value| is_double(source, value)) {
            continue;
        }
        // Most ops only show what they compute with once they are decomposed.
        let mut function = source.clone();
        promote_local_variables(&mut function)?;
        lists_to_tensors(&mut function, &mut Refusals::default())?;
        Rewriter::default().apply(&mut function, &rules![remove_other_obstacle])?;
        let data = data(&function);
        for op in function.all_ops().into_iter().filter(|&op| narrows(&function, op)) {
            let mut uses = function.results(op).iter().flat_map(|&result| function.uses(result));
            if data.contains(&function.result(op)) && uses.any(|each| !takes_only_sizes(&function, each.op)) {
                refusals.add(&function.kind(op).name(), function.location(op), "LiteRT has no float64 kernel for it");
            }
        }
    }
    refusals.into_result("a .tflite file would compute this model's float64 data in float32").map_err(|error| {
        error.with_help(Hint::alternatives([
            hint![
                "pass ",
                Setting::NarrowFloat64,
                " if 7 digits are enough, and check that on real data with ",
                Setting::Inputs
            ],
            hint!["run the model as it is, with ", Setting::Run],
        ]))
    })
}
