//! Bare GraphDefs, which name no inputs or outputs of their own.

use std::path::Path;

use rustc_hash::FxHashSet;
use tfmill_ir::{Error, Module, Result, Shape};
use tfmill_tensor::Bytes;

use crate::ImportOptions;
use crate::graph::split_tensor_name;
use crate::import::{self, Binding, DEFAULT_SIGNATURE, Library, MainGraph};
use crate::proto::{self, GraphDef, NodeDef};

/// An error lists no more names.
const MAX_LISTED: usize = 12;
/// With more outputs than this, they are not evident.
const MAX_EVIDENT_OUTPUTS: usize = 8;

pub fn read_graph_def(path: &Path, options: &ImportOptions) -> Result<Module> {
    let graph: GraphDef = import::read_message(tfmill_ir::files::open(path)?, path, "GraphDef")?;
    if graph.node.is_empty() {
        return Err(Error::invalid(format!("{} holds no nodes of a GraphDef", path.display())));
    }
    let library = Library::new(&graph)?;
    let (main, mut module) = (MainGraph::new(&library, &graph)?, Module::default());
    add_named_signature(&main, &mut module, options)?;
    library.import_callees(&mut module)?;
    add_table_initializers(&main, &mut module, path)?;
    library.import_callees(&mut module)?;
    Ok(module)
}

pub fn listed<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    let names: Vec<String> = names.into_iter().map(|name| format!("{name:?}")).collect();
    let more = names.len().checked_sub(MAX_LISTED).filter(|&more| more > 0).map(|more| format!(" and {more} more"));
    names[..names.len().min(MAX_LISTED)].join(", ") + &more.unwrap_or_default()
}

/// Adds the signature that `--input-names` and `--output-names` describe, with the evident ones for either.
pub fn add_named_signature(main: &MainGraph<'_>, module: &mut Module, options: &ImportOptions) -> Result<()> {
    let outputs = if options.output_names.is_empty() { evident_outputs(main)? } else { options.output_names.clone() };
    let fetches = outputs.iter().map(|name| binding(main, name)).collect::<Result<Vec<_>>>()?;
    let mut feeds = options.input_names.iter().map(|name| binding(main, name)).collect::<Result<Vec<_>>>()?;
    let unfed = unfed_placeholders(main, &feeds, &fetches);
    if feeds.is_empty() {
        feeds = unfed.iter().map(|name| binding(main, name)).collect::<Result<_>>()?;
    } else if !unfed.is_empty() {
        let error = Error::argument(format!("the outputs also need the inputs {}", listed(unfed)));
        return Err(error.with_help("add them to --input-names"));
    }
    main.add_signature(module, DEFAULT_SIGNATURE, &feeds, &fetches)
}

fn binding(main: &MainGraph<'_>, tensor: &str) -> Result<Binding> {
    let (name, index) = split_tensor_name(tensor);
    let Some(node) = main.node(name) else {
        let last = |name: &str| name.rsplit('/').next().unwrap_or_default().to_lowercase();
        let alike =
            listed(main.nodes.iter().map(|node| node.name.as_str()).filter(|other| last(other).contains(&last(name))));
        let placeholders = main.nodes.iter().filter(|node| is_placeholder(node)).map(|node| node.name.as_str());
        let help = match alike.is_empty() {
            true => format!("its placeholders are {}, and it ends in {}", listed(placeholders), listed(sinks(main))),
            false => format!("it has {alike}"),
        };
        return Err(Error::argument(format!("the graph has no node {name:?}")).with_help(help));
    };
    // TensorFlow does not hold a feed to the shapes that it noted for inner nodes, but converting needs their ranks.
    let noted = node.attribute("_output_shapes").and_then(|value| value.list?.shape.get(index).map(proto::shape));
    let declared = if node.op.starts_with("Placeholder") { main.declared_shape(node) } else { Shape::UNRANKED };
    let shape = noted.filter(|_| declared.rank().is_none()).unwrap_or(declared);
    Ok(Binding { name: tensor.strip_suffix(":0").unwrap_or(tensor).into(), tensor: tensor.into(), shape })
}

fn is_placeholder(node: &NodeDef) -> bool {
    matches!(&*node.op, "Placeholder" | "PlaceholderV2")
}

/// In the graph's order.
fn unfed_placeholders<'a>(main: &MainGraph<'a>, feeds: &[Binding], fetches: &[Binding]) -> Vec<&'a str> {
    let fed = feeds.iter().map(|feed| &feed.tensor).chain(main.constants.iter().map(|constant| &constant.0));
    let fed: FxHashSet<(&str, usize)> = fed.map(|tensor| split_tensor_name(tensor)).collect();
    let (mut pending, mut needed) =
        (Vec::from_iter(fetches.iter().map(|fetch| fetch.tensor.as_str())), FxHashSet::default());
    while let Some(tensor) = pending.pop() {
        let node = main.node(tensor).filter(|_| !fed.contains(&split_tensor_name(tensor.trim_start_matches('^'))));
        if let Some(node) = node.filter(|node| needed.insert(node.name.as_str())) {
            pending.extend(node.input.iter().map(String::as_str));
        }
    }
    main.nodes
        .iter()
        .filter(|node| is_placeholder(node) && needed.contains(&*node.name))
        .map(|node| &*node.name)
        .collect()
}

/// The nodes that compute something which nothing uses.
fn sinks<'a>(main: &MainGraph<'a>) -> Vec<&'a str> {
    let inputs = main.nodes.iter().flat_map(|node| &node.input);
    let used: FxHashSet<&str> = inputs.map(|input| split_tensor_name(input.trim_start_matches('^')).0).collect();
    let computes = |node: &NodeDef| {
        let gives_values = main
            .library
            .definition(&node.op)
            .is_none_or(|op| op.outputs.first().is_some_and(|first| !first.is_reference));
        let is_pivot = main
            .node(node.input.first().map_or("", String::as_str))
            .is_some_and(|input| node.op == "Identity" && (input.op == "Switch" || input.op.starts_with("Variable")));
        let is_bookkeeping =
            ["Summary", "Initialized", "Exit", "ReadVariableOp"].iter().any(|part| node.op.contains(part));
        gives_values && !is_pivot && !is_bookkeeping && node.input.iter().any(|input| !input.starts_with('^'))
    };
    main.nodes.iter().filter(|node| !used.contains(&*node.name) && computes(node)).map(|node| &*node.name).collect()
}

fn evident_outputs(main: &MainGraph<'_>) -> Result<Vec<String>> {
    let sinks = sinks(main);
    if (1..=MAX_EVIDENT_OUTPUTS).contains(&sinks.len()) {
        return Ok(sinks.into_iter().map(String::from).collect());
    }
    let candidates =
        if sinks.is_empty() { listed(main.nodes.iter().rev().map(|node| &*node.name)) } else { listed(sinks) };
    Err(Error::argument("the graph's outputs are not evident")
        .with_help(format!("choose with --output-names among {candidates}")))
}

/// A GraphDef has no list of initializers, but a table is of no use without its own. A vocabulary file is looked for
/// beside the graph.
fn add_table_initializers(main: &MainGraph<'_>, module: &mut Module, path: &Path) -> Result<()> {
    let used: FxHashSet<String> = import::resources(module).into_keys().collect();
    let input = |node: &NodeDef, at: usize| main.node(node.input.get(at)?);
    let fills_used_table = |node: &&NodeDef| {
        let table = (node.op.starts_with("InitializeTable") || node.op.starts_with("LookupTableImport"))
            .then(|| input(node, 0));
        let name = table.flatten().and_then(|table| main.library.resource_name("", table));
        name.is_some_and(|name| used.contains(&name)) && input(node, 1).is_some_and(|keys| keys.op != "RestoreV2")
    };
    let fillers: Vec<&NodeDef> = main.nodes.iter().filter(fills_used_table).collect();
    let mut paths = std::collections::BTreeMap::new();
    for filler in fillers.iter().filter(|filler| filler.op.contains("TextFile")) {
        let name = input(filler, 1)
            .and_then(|file| proto::tensor(&file.attribute("value")?.tensor?).ok()?.item::<Bytes>().ok());
        let name = String::from_utf8_lossy(&name.unwrap_or_default()).into_owned();
        let Some(beside) = name.rsplit(['/', '\\']).next().filter(|name| !name.is_empty()) else { continue };
        match paths.insert(beside.to_owned(), name.clone()) {
            None => import::add_asset(module, tfmill_ir::files::parent(path), beside.as_ref())?,
            Some(other) if other == name => {}
            Some(other) => {
                let message =
                    format!("the graph reads {other:?} and {name:?}, and only one {beside:?} can lie beside it");
                return Err(Error::unsupported(message).with_help("export it as a SavedModel, with both as assets"));
            }
        }
    }
    match fillers.iter().map(|filler| filler.name.as_str()).collect::<Vec<_>>() {
        targets if targets.is_empty() => Ok(()),
        targets => main.add_initializer(module, "initialize_tables", &targets),
    }
}
