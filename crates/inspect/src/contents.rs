//! The things in a module that need no shapes: state, assets, functions and counts.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use tfmill_format::{constant, work};
use tfmill_interface::Port;
use tfmill_ir::ops::Core;
use tfmill_ir::passes::referenced;
use tfmill_ir::{Module, Rewriter};
use tfmill_tensor::{Bytes, DType, Tensor};

/// A tensor that lasts from call to call.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Variable {
    /// Its name and type.
    #[serde(flatten)]
    pub tensor: Port,
    /// Whether it has a value when the model is loaded, before any initializer has run.
    pub has_value: bool,
    /// The signatures that may write it. If there are none, it is a constant once the model is initialised.
    pub written_by: Vec<String>,
}

/// A hash table.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Table {
    /// Its shared name, or its node's.
    pub name: String,
    /// The name of the first node that stands for it.
    pub node: Option<String>,
    /// The type of its keys.
    #[serde(serialize_with = "tfmill_interface::as_text")]
    pub keys: DType,
    /// The type of its values.
    #[serde(serialize_with = "tfmill_interface::as_text")]
    pub values: DType,
    /// The signatures that may change it.
    pub written_by: Vec<String>,
}

/// A file such as a vocabulary.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Asset {
    /// Without its folder.
    pub name: String,
    /// Its size.
    pub bytes: usize,
}

/// A function or a subgraph.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct FunctionInfo {
    /// As the model has it.
    pub name: String,
    /// Its ops, without constants.
    pub ops: usize,
    /// The functions that it calls, loops over or branches to, in order of name.
    pub callees: Vec<String>,
}

/// How often an op stands in a model.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct OpStatistic {
    /// Such as `tf` or `tfl`.
    pub dialect: String,
    /// With the dialect.
    pub name: String,
    /// In all functions, however often they are called.
    pub count: usize,
    /// By the element type of the first result. Ops without a tensor as that are left out.
    pub dtypes: BTreeMap<&'static str, usize>,
}

/// The elements and bytes of all weights. Signatures that share a constant's memory count it once.
pub fn weights(module: &Module) -> (usize, usize) {
    let ops = module.functions.values().flat_map(|function| function.all_ops().into_iter().map(|op| function.kind(op)));
    let variables = module.variables.values().filter_map(|variable| variable.initial.as_ref());
    let mut seen = BTreeSet::new();
    let is_new = |tensor: &&Tensor| tensor.bytes().is_none_or(|bytes| seen.insert((bytes.as_ptr(), bytes.len())));
    let all = ops.filter_map(constant).chain(variables).filter(is_new);
    all.fold((0, 0), |(count, bytes), tensor| (count + tensor.len(), bytes + tensor.size_in_bytes()))
}

pub fn assets(module: &Module) -> Vec<Asset> {
    let asset = |each: &tfmill_ir::Generic| {
        Some(Asset {
            name: each.attributes.get("filename").ok()?,
            bytes: each.attributes.get::<Bytes>("contents").ok()?.len(),
        })
    };
    module.declarations.iter().filter_map(asset).collect()
}

pub fn functions(module: &Module) -> Vec<FunctionInfo> {
    let info = |(name, function): (&String, _)| {
        let callees = BTreeSet::from_iter(
            referenced(function).into_iter().filter(|&callee| module.functions.contains_key(callee)),
        );
        FunctionInfo {
            name: name.clone(),
            ops: work(function).count(),
            callees: callees.into_iter().map(String::from).collect(),
        }
    };
    module.functions.iter().map(info).collect()
}

pub fn statistics(module: &Module) -> Vec<OpStatistic> {
    let mut all = BTreeMap::new();
    for (function, op) in module.functions.values().flat_map(|function| work(function).map(move |op| (function, op))) {
        let statistic = all.entry(function.kind(op).name()).or_insert_with_key(|name: &String| {
            let dialect = name.split_once('.').map_or("", |parts| parts.0).into();
            OpStatistic { dialect, name: name.clone(), count: 0, dtypes: BTreeMap::new() }
        });
        statistic.count += 1;
        if let Some(dtype) = function.results(op).first().and_then(|&result| function.dtype(result)) {
            *statistic.dtypes.entry(dtype.name()).or_default() += 1;
        }
    }
    all.into_values().collect()
}

/// The variables and tables of a module in `core`.
pub fn state(module: &Module) -> (Vec<Variable>, Vec<Table>) {
    // This lets loops and branches use the handles directly that they only pass on.
    let mut module = module.clone();
    let _ = module.for_each_function(|function| tfmill_optimize::expose_handles(function, &mut Rewriter::default()));
    let mut writers: BTreeMap<(&str, bool), Vec<String>> = BTreeMap::new();
    let mut tables: BTreeMap<&str, Table> = BTreeMap::new();
    for (function_name, function) in &module.functions {
        for op in function.all_ops() {
            let key = match function.core(op) {
                Some(Core::Variable { name, .. }) => (name.as_str(), false),
                Some(Core::Table { name, key, value }) => {
                    let table = tables.entry(name.as_str()).or_insert_with(|| Table {
                        name: name.clone(),
                        node: None,
                        keys: *key,
                        values: *value,
                        written_by: Vec::new(),
                    });
                    table.node = table.node.take().or_else(|| function.location(op).name().map(String::from));
                    (name.as_str(), true)
                }
                _ => continue,
            };
            let reads = |each: &tfmill_ir::Use| {
                function.effect(each.op) == tfmill_ir::ops::Effect::Read && function.regions(each.op).is_empty()
            };
            if !function.uses(function.result(op)).iter().all(reads) {
                let callers = module.signatures.iter().filter(|signature| signature.function == *function_name);
                let known = writers.entry(key).or_default();
                known.extend(callers.map(|signature| signature.name.clone()));
                known.sort();
                known.dedup();
            }
        }
    }
    let written_by = |name: &str, is_table| writers.get(&(name, is_table)).cloned().unwrap_or_default();
    let variable = |(name, variable): (&String, &tfmill_ir::Variable)| {
        let tensor = Port::new(name, &variable.ty);
        Variable { tensor, has_value: variable.initial.is_some(), written_by: written_by(name, false) }
    };
    let table = |table: Table| Table { written_by: written_by(&table.name, true), ..table };
    (module.variables.iter().map(variable).collect(), tables.into_values().map(table).collect())
}
