//! A signature's ops as one flat graph, in the source's own terms.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};
use tfmill_ir::ops::Core;
use tfmill_ir::passes::check_inlining;
use tfmill_ir::text::MAX_NESTING;
use tfmill_ir::{
    Attribute, Function, Generic, Module, OpId, OpKind, Port, RegionId, Selector, Signature, Symbol, Type, ValueId,
};
use tfmill_registry::CALLS;

use crate::weights::Encoded;
use crate::{Node, NodeKind};

/// Calls that nest and repeat can ask for exponentially many ops.
const MAX_OPS: usize = 2_000_000;

pub struct Flat {
    pub ops: Vec<SourceOp>,
    /// The source, with a function of its own for each call, and each op's place in `ops` as the id of its location.
    pub numbered: Module,
}

pub struct SourceOp {
    /// Only with what the source says of it.
    pub node: Node,
    /// Of its results.
    pub types: Vec<Type>,
    /// Of its operands.
    pub origins: Vec<Origin>,
    /// The position of the result that is used, if just one is.
    pub sole_used: Option<usize>,
    pub constant: Option<Encoded>,
    pub is_picked: bool,
}

/// One result of a node.
#[derive(Clone, Copy)]
pub struct Origin {
    pub node: usize,
    pub result: usize,
}

pub fn flatten(source: &Module, signature: &Signature, selector: &Selector) -> Flat {
    let flat = Flat { ops: Vec::new(), numbered: source.clone() };
    let mut flattener = Flattener {
        source,
        selector,
        flat,
        callers: Vec::new(),
        called: FxHashSet::default(),
        can_inline: check_inlining(&source.functions).is_ok(),
        visited_ops: 0,
    };
    let arguments = Vec::from_iter(signature.inputs.iter().map(|input| flattener.port(input, "Input", Vec::new())));
    let results = flattener.call(&mut signature.function.clone(), &arguments, "").unwrap_or_default();
    for (output, from) in signature.outputs.iter().zip(results) {
        flattener.port(output, "Output", vec![from.node]);
    }
    flattener.flat
}

fn shown(attribute: &Attribute) -> String {
    const MAX_CHARACTERS: usize = 200;
    match attribute {
        Attribute::Tensor(tensor) if tensor.len() > 8 => format!("{} {:?}", tensor.dtype(), tensor.shape()),
        Attribute::Tensor(tensor) => format!("{tensor:?}").chars().take(MAX_CHARACTERS).collect(),
        Attribute::String(bytes) => format!("{:?}", String::from_utf8_lossy(&bytes[..bytes.len().min(MAX_CHARACTERS)])),
        other => format!("{other:.MAX_CHARACTERS$}"),
    }
}

fn is_note(attribute: &str) -> bool {
    attribute.starts_with("tfmill.")
}

fn symbols(attribute: &mut Attribute) -> Vec<&mut String> {
    match attribute {
        Attribute::Symbol(name) => vec![name],
        Attribute::Array(items) => items.iter_mut().flat_map(symbols).collect(),
        Attribute::Dictionary(inner) => inner.0.values_mut().flat_map(symbols).collect(),
        _ => Vec::new(),
    }
}

/// The functions that an op names, each with the attribute that does.
fn callees(kind: &mut OpKind) -> Vec<(&str, &mut String)> {
    match kind {
        OpKind::Core(Core::Call { callee: Symbol(name) }) => vec![("callee", name)],
        OpKind::Core(_) => Vec::new(),
        OpKind::Generic(Generic { attributes, .. }) => {
            let own = attributes.0.iter_mut().filter(|(key, _)| !is_note(key));
            own.flat_map(|(key, value)| symbols(value).into_iter().map(move |name| (key.as_str(), name))).collect()
        }
    }
}

fn node(name: String, op: String, inputs: Vec<usize>) -> Node {
    Node {
        id: 0,
        name,
        op,
        dialect_op: None,
        kind: NodeKind::Other,
        within: None,
        inputs,
        outputs: Vec::new(),
        attributes: BTreeMap::new(),
        is_constant: false,
        flops: 0,
        has_unknown_flops: false,
        weight: None,
    }
}

/// One call of a function.
struct Frame<'a> {
    function: &'a Function,
    numbered: Function,
    origins: FxHashMap<ValueId, Origin>,
}

struct Flattener<'a> {
    source: &'a Module,
    selector: &'a Selector,
    flat: Flat,
    callers: Vec<&'a str>,
    called: FxHashSet<&'a str>,
    /// If the model is too large for that, only the first call of each function is entered.
    can_inline: bool,
    visited_ops: usize,
}

impl<'a> Flattener<'a> {
    fn add(&mut self, mut op: SourceOp) -> usize {
        let id = self.flat.ops.len();
        op.node.id = id;
        self.flat.ops.push(op);
        id
    }

    fn port(&mut self, port: &Port, op: &str, inputs: Vec<usize>) -> Origin {
        let id = self.add(SourceOp {
            node: Node { kind: NodeKind::Port, ..node(port.name.clone(), op.into(), inputs) },
            types: vec![port.ty.clone().into()],
            origins: Vec::new(),
            sole_used: None,
            constant: None,
            is_picked: *self.selector == Selector::all(),
        });
        Origin { node: id, result: 0 }
    }

    /// Gives the origins of what the region yields.
    fn region(&mut self, frame: &mut Frame<'a>, region: RegionId, arguments: &[Origin], scope: &str) -> Vec<Origin> {
        let function = frame.function;
        // A branch takes the operands after its condition.
        frame.origins.extend(function.arguments(region).iter().rev().copied().zip(arguments.iter().rev().copied()));
        for op in function.ops(region).filter(|&op| Some(op) != function.terminator(region)) {
            let results = self.op(frame, op, scope);
            frame.origins.extend(function.results(op).iter().copied().zip(results));
        }
        function.yielded(region).iter().filter_map(|value| frame.origins.get(value).copied()).collect()
    }

    /// Changes `callee` to the name of the function's numbered copy.
    fn call(&mut self, callee: &mut String, arguments: &[Origin], scope: &str) -> Option<Vec<Origin>> {
        let (name, function) = self.source.functions.get_key_value(callee.as_str())?;
        if self.callers.contains(&name.as_str()) || self.callers.len() >= MAX_NESTING || self.visited_ops >= MAX_OPS {
            return None;
        }
        if !self.can_inline && self.called.contains(name.as_str()) {
            return None;
        }
        self.visited_ops += function.op_capacity();
        self.callers.push(name);
        let mut frame = Frame { function, numbered: function.clone(), origins: FxHashMap::default() };
        let results = self.region(&mut frame, function.body(), arguments, scope);
        self.callers.pop();
        if self.called.insert(name) {
            self.flat.numbered.functions.insert(name.clone(), frame.numbered);
        } else {
            frame.numbered.public = false;
            *callee = self.flat.numbered.add_function(name, frame.numbered);
        }
        Some(results)
    }

    /// Gives the origin of each result. A plain call is no node, and gives those of its function.
    fn op(&mut self, frame: &mut Frame<'a>, op: OpId, scope: &str) -> Vec<Origin> {
        let function = frame.function;
        let mut kind = function.kind(op).clone();
        let dialect_op = kind.name();
        let location = function.location(op);
        let count = function.results(op).len();
        let operands =
            Vec::from_iter(function.operands(op).iter().filter_map(|value| frame.origins.get(value).copied()));
        let first_inside = self.flat.ops.len();
        let op_type = location.op_type().unwrap_or(dialect_op.strip_prefix("tf.").unwrap_or(&dialect_op));
        let name = format!("{scope}{}", location.name().unwrap_or(op_type));

        let callees = callees(&mut kind);
        let is_call = callees.len() == 1 && CALLS.contains(&dialect_op.as_str());
        let mut given = Vec::new();
        for (key, callee) in callees {
            let inside = if is_call { scope.to_owned() } else { format!("{name}/{key}/") };
            given.push(self.call(callee, &operands, &inside));
        }
        frame.numbered.set_kind(op, kind);
        if let Some(results) = given.iter().flatten().find(|results| is_call && results.len() == count) {
            return results.clone();
        }
        for (at, &region) in function.regions(op).iter().enumerate() {
            given.push(Some(self.region(frame, region, &operands, &format!("{name}/region_{at}/"))));
        }
        let inputs = Vec::from_iter(operands.iter().chain(given.iter().flatten().flatten()).map(|from| from.node));
        let used = Vec::from_iter((0..count).filter(|&at| !function.uses(function.results(op)[at]).is_empty()));

        let attributes = match function.kind(op) {
            OpKind::Generic(generic) => generic.attributes.clone(),
            OpKind::Core(core) => core.named_attributes(),
        };
        let attributes = attributes.0.iter().filter(|(key, _)| !is_note(key));
        let node = Node {
            dialect_op: Some(dialect_op.clone()),
            attributes: attributes.map(|(key, value)| (key.clone(), shown(value))).collect(),
            is_constant: inputs.iter().all(|&from| self.flat.ops[from].node.is_constant)
                && !matches!(function.core(op), Some(Core::While)),
            ..node(name, op_type.into(), inputs)
        };
        let id = self.add(SourceOp {
            node,
            types: function.results(op).iter().map(|&result| function.ty(result).clone()).collect(),
            origins: operands,
            sole_used: used.first().copied().filter(|_| used.len() == 1),
            constant: Encoded::of(function, op),
            is_picked: self.selector.matches(function, op),
        });
        for inside in &mut self.flat.ops[first_inside..id] {
            inside.node.within.get_or_insert(id);
        }
        frame.numbered.set_location(op, location.clone().with_id(id));
        (0..count).map(|result| Origin { node: id, result }).collect()
    }
}
