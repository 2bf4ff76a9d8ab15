//! The ops of the source model, with what tfmill finds out about each by lowering it.

use std::collections::BTreeMap;

use serde::Serialize;
use tfmill_ir::ops::Core;
use tfmill_ir::{Function, Module, OpId, Result, Type};

use crate::costs::{Cost, costs};
use crate::flatten::SourceOp;
use crate::kind::{self, NodeKind};
use crate::skeleton::Skeleton;
use crate::weights::{Encoded, Weight};

/// An op of the source model, or one of its signature's inputs or outputs.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Node {
    /// Its place among all nodes, picked or not.
    pub id: usize,
    /// Its name in the source, under those of the loops and branches around it.
    pub name: String,
    /// Its type, or `Input` or `Output`. The ops of a Keras layer have its class.
    pub op: String,
    /// What it was read as, such as `tf.Conv2D` or `core.conv`. Inputs and outputs have none.
    pub dialect_op: Option<String>,
    /// What sort of work it does.
    pub kind: NodeKind,
    /// The id of the loop, branch or other op that it stands directly inside.
    pub within: Option<usize>,
    /// The ids of the nodes whose results it takes. For a loop or a branch, those that its parts give follow.
    pub inputs: Vec<usize>,
    /// The types of its results, such as `float32 [?, 7, 7, 64]`.
    pub outputs: Vec<String>,
    /// As text, cut short where it is long.
    pub attributes: BTreeMap<String, String>,
    /// Whether it depends on none of the signature's inputs, as weights do.
    pub is_constant: bool,
    /// As [`crate::Layer::flops`] counts them.
    pub flops: u64,
    /// Whether `flops` leaves out work: its sizes depend on the data, or there is no formula for it.
    pub has_unknown_flops: bool,
    /// What it holds, if it is a constant or a variable.
    pub weight: Option<Weight>,
}

/// The picked ones. `lowered` and `skeleton` stem from the module in which `ops` are numbered.
pub fn nodes(
    mut ops: Vec<SourceOp>,
    lowered: Option<&Module>,
    skeleton: Option<&Skeleton>,
    with_statistics: bool,
) -> Result<Vec<Node>> {
    let parts = by_id(lowered, ops.len());
    let shaped = by_id(skeleton.map(|skeleton| &skeleton.declared), ops.len());
    for Cost { location, flops, .. } in skeleton.into_iter().flat_map(costs) {
        if let Some(SourceOp { node, .. }) = location.id().map(|id| &mut ops[id]) {
            node.flops = node.flops.saturating_add(flops.unwrap_or(0));
            node.has_unknown_flops |= flops.is_none();
        }
    }
    let picks = Vec::from_iter(ops.iter().map(|op| op.is_picked));
    let mut nodes: Vec<Node> = Vec::new();
    for op in ops {
        let id = op.node.id;
        let types = outputs(&op, &shaped[id], &nodes);
        let SourceOp { mut node, constant, is_picked, .. } = op;
        node.outputs = types;
        let encoded = constant.or_else(|| variable(lowered?, &parts[id])).filter(|_| is_picked);
        node.weight = encoded.map(|encoded| encoded.described(with_statistics)).transpose()?;
        match node.kind {
            NodeKind::Port => {}
            _ if node.weight.is_some() => node.kind = NodeKind::Constant,
            _ if lowered.is_some() => node.kind = kind::of_node(&node, &parts[id]),
            _ => {}
        }
        node.has_unknown_flops |= skeleton.is_none() && ![NodeKind::Port, NodeKind::Constant].contains(&node.kind);
        nodes.push(node);
    }
    nodes.retain(|node| picks[node.id]);
    Ok(nodes)
}

/// The ops that each of `count` numbered ones has become.
fn by_id(module: Option<&Module>, count: usize) -> Vec<Vec<(&Function, OpId)>> {
    let mut all = vec![Vec::new(); count];
    for function in module.iter().flat_map(|module| module.functions.values()) {
        for op in function.all_ops() {
            if let Some(id) = function.location(op).id() {
                all[id].push((function, op));
            }
        }
    }
    all
}

fn variable(module: &Module, parts: &[(&Function, OpId)]) -> Option<Encoded> {
    parts.iter().find_map(|&(function, op)| {
        let Core::Variable { name, .. } = function.core(op)? else { return None };
        let tensor = module.variables.get(name)?.initial.clone()?;
        Some(Encoded { tensor, decoder: None, variable: Some(name.clone()) })
    })
}

/// The source's own types, narrowed by those that are inferred for its `parts`.
fn outputs(source: &SourceOp, parts: &[(&Function, OpId)], earlier: &[Node]) -> Vec<String> {
    let SourceOp { node, types, origins, sole_used, .. } = source;
    // The last op of a node's lowering gives all its results, or one of those that are used.
    let last = parts.iter().rfind(|&&(function, op)| !function.results(op).is_empty());
    let best = |(at, own): (usize, &Type)| {
        let inferred = last.and_then(|&(function, op)| {
            let result = match function.results(op) {
                all if all.len() == types.len() => all[at],
                &[only] if *sole_used == Some(at) => only,
                _ => return None,
            };
            own.meet(function.ty(result))
        });
        // An op that only hands its input on leaves nothing behind in `core`.
        let handed_on = || {
            let from = origins.get(at).filter(|_| node.op.starts_with("Identity"))?;
            earlier[from.node].outputs.get(from.result).cloned()
        };
        inferred.as_ref().map(described).or_else(handed_on).unwrap_or_else(|| described(own))
    };
    types.iter().enumerate().map(best).collect()
}

fn described(ty: &Type) -> String {
    match ty {
        Type::Tensor(tensor) => tfmill_interface::Port::new("", tensor).to_string(),
        Type::Resource(Some(held)) => format!("variable of {}", described(held)),
        other => other.to_string(),
    }
}
