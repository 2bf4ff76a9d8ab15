//! Says in one error what builtins cannot express, and where the model could be cut.

use rustc_hash::FxHashSet;
use tfmill_ir::ops::Core;
use tfmill_ir::{Builder, Function, Generic, Module, OpId, Refusals, Result, Type, ValueId};
use tfmill_legalize::remedy;
use tfmill_tensor::DType;

use super::limits;
use crate::dialect;

/// The help names no more tensors or signatures than this.
const SHOWN: usize = 4;

fn listed(items: &[String], separator: &str) -> String {
    let more = if items.len() > SHOWN { " and others" } else { "" };
    items[..items.len().min(SHOWN)].join(separator) + more
}

fn is_string(function: &Function, value: ValueId) -> bool {
    function.dtype(value) == Some(DType::String)
}

fn reason(function: &mut Function, op: OpId, tables: &[String]) -> Option<String> {
    let values = [function.operands(op), function.results(op)].concat();
    let Some(core) = function.core(op) else {
        let generic = function
            .generic(op)
            .filter(|_| dialect::parts(function, op).is_none_or(|(name, _)| name.starts_with("builtin_")))?;
        let own = generic.attributes.optional(Generic::UNSUPPORTED).ok().flatten();
        return Some(own.unwrap_or_else(|| "tfmill does not know this op".into()));
    };
    let said = match core {
        Core::Host(_) if values.iter().any(|&value| is_string(function, value)) => {
            "no builtin op works on the text of strings"
        }

        Core::Call { .. } => "a .tflite file cannot hold a recursive function",
        Core::LocalVariable { .. } => "it is chosen at run time, or read before it is written",
        Core::IsSet => "no builtin op tells whether a variable has a value",
        Core::Variable { ty, .. } if ty.as_tensor().is_none_or(|ty| ty.dtype == DType::String) => {
            "LiteRT's variables hold numbers, not strings or lists"
        }
        Core::Table { name, .. } if !tables.contains(name) => {
            "LiteRT's tables are filled once, from constants, and this one is not"
        }
        _ if values.iter().any(|&value| matches!(function.ty(value), Type::Opaque(_))) => {
            "a .tflite file cannot hold its type"
        }
        _ => {
            let obstacle = limits::obstacle(function, op)?;
            let dtype = values.first().and_then(|&value| function.dtype(value));
            let error = remedy(&mut Builder::before(function, op), op, obstacle).err()?;
            return Some(dtype.map_or(error.message.clone(), |dtype| format!("{} (for {dtype})", error.message)));
        }
    };
    Some(said.into())
}

/// The names of the first numeric tensors from which a function's results follow without the refused ops.
fn cuts(function: &Function, refused: &FxHashSet<OpId>) -> Vec<String> {
    let ops: Vec<OpId> = function.ops(function.body()).collect();
    let inputs = |op: OpId| function.reads(op).into_iter();
    let mut front = FxHashSet::default();
    let mut tainted = FxHashSet::<ValueId>::default();
    for &op in &ops {
        let nested = function.regions(op).iter().flat_map(|&region| function.walk(region));
        let is_refused = nested.chain([op]).any(|op| refused.contains(&op));
        if is_refused || inputs(op).any(|value| tainted.contains(&value) && is_string(function, value)) {
            front.insert(op);
        }
        if is_refused || inputs(op).any(|value| tainted.contains(&value)) {
            tainted.extend(function.results(op));
        }
    }
    let mut names = Vec::new();
    for &op in ops.iter().rev() {
        let sources = inputs(op)
            .filter(|&value| tainted.contains(&value) && function.dtype(value).is_some())
            .filter_map(|value| function.producer(value));
        for source in sources.collect::<Vec<_>>() {
            if front.contains(&op) || function.location(op) == function.location(source) && front.contains(&source) {
                front.insert(source);
            } else if front.contains(&source) && function.next(op).is_some() {
                names.extend(function.location(source).name().map(|name| format!("{name:?}")));
            }
        }
    }
    names
}

pub fn check(module: &mut Module, tables: &[String], mut refusals: Refusals) -> Result<()> {
    let (mut all_cuts, mut has_unknown_op, mut signatures) = (Vec::new(), false, Vec::new());
    for (name, function) in &mut module.functions {
        let mut refused = FxHashSet::default();
        for op in function.all_ops() {
            let Some(reason) = reason(function, op, tables) else { continue };
            refused.insert(op);
            has_unknown_op |= function.generic(op).is_some();
            refusals.add(&function.kind(op).name(), function.location(op), &reason);
        }
        all_cuts.extend(cuts(function, &refused));
        let has_list = |op| function.results(op).iter().any(|&value| matches!(function.ty(value), Type::List(_)));
        let converts = refused.is_empty() && !function.all_ops().into_iter().any(has_list);
        let users = module.signatures.iter().filter(|signature| converts && signature.function == *name);
        signatures.extend(users.map(|signature| format!("--signature {}", signature.name)));
    }
    all_cuts.sort();
    all_cuts.dedup();
    let mut ways = Vec::new();
    if !signatures.is_empty() {
        ways.push(format!("convert only the signatures that do without them: {}", listed(&signatures, " ")));
    }
    if !all_cuts.is_empty() {
        let shown = listed(&all_cuts, ", ");
        ways.push(format!(
            "compute {shown} in the app, and export the model from there on (in a graph, with --input-names)"
        ));
    }
    if has_unknown_op {
        ways.push("pass --allow-custom-ops, and give LiteRT a kernel for each unknown op".into());
    }
    ways.push("run the model as it is, with `tfmill run`".into());
    let headline = "TFLite's builtin ops cannot express this model";
    refusals.into_result(headline).map_err(|error| error.with_help(ways.join("\n        or ")))
}
