//! What is in a model, for the terminal and as a page.

mod page;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::Write;

use anyhow::{Result, ensure};
use tfmill::{
    Finding, Inspection, KerasLayer, MetaGraph, Metadata, Port, Signature, SignatureNames, Table, TensorMetadata,
};
use tfmill_interface::listed_at_most;

pub use self::page::page;
use crate::terminal::{counted, plain, size};

const MAX_COLUMN_WIDTH: usize = 80;
/// The rows of a list, unless all are asked for.
const SHOWN: usize = 12;
const MAX_SUMMARY_ROWS: usize = 60;

fn headline(found: &Inspection) -> String {
    let parameters = counted(found.parameters, "parameter");
    let variables = counted(found.variables.len(), "variable");
    format!("{}: {parameters} in {}, {variables}", found.format, size(found.weight_bytes as u64))
}

fn flops(count: u64) -> String {
    let (unit, prefix) = [(1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")]
        .into_iter()
        .find(|pair| count as f64 >= pair.0)
        .unwrap_or((1.0, ""));
    format!("{:.*} {prefix}FLOP", if prefix.is_empty() { 0 } else { 2 }, count as f64 / unit)
}

fn finding(Finding { message, op, node, count, .. }: &Finding) -> String {
    let times = (*count > 1).then(|| format!("({count} times)"));
    let subject =
        [op.clone(), node.as_ref().map(|node| format!("at {node:?}")), times].into_iter().flatten().collect::<Vec<_>>();
    if subject.is_empty() { message.clone() } else { format!("{}: {message}", subject.join(" ")) }
}

fn writers(signatures: &[String]) -> String {
    if signatures.is_empty() { String::new() } else { format!(", written by {}", signatures.join(", ")) }
}

/// TensorFlow shares a table that has no name under a serial number, which alone says nothing.
fn table_row(Table { name, node, keys, values, written_by, .. }: &Table) -> String {
    let title = match node {
        Some(node) if name.starts_with(|first: char| first.is_ascii_digit()) => format!("{node} (shared as {name:?})"),
        _ => name.clone(),
    };
    format!("{title}  {keys} to {values}{}", writers(written_by))
}

/// The tags are joined as `--tags` takes them.
fn tag_set(MetaGraph { tags, signatures, is_loaded, .. }: &MetaGraph) -> String {
    let signatures = if signatures.is_empty() { "no signatures".into() } else { signatures.join(", ") };
    format!("{:?}{}: {signatures}", tags.join(","), if *is_loaded { " (loaded)" } else { "" })
}

fn signature_rows(Signature { inputs, outputs, .. }: &Signature, names: Option<&SignatureNames>) -> Vec<String> {
    let width = |column: fn(&Port) -> String| {
        inputs.iter().chain(outputs).map(|port| column(port).chars().count()).max().unwrap_or(0).min(MAX_COLUMN_WIDTH)
    };
    let name_width = width(|port| port.name.clone());
    let type_width = width(Port::to_string);
    let row = |side: &str, port: &Port, tensor: Option<&String>| {
        let tensor = tensor.filter(|&name| *name != port.name).map_or(String::new(), |name| format!("tensor {name}"));
        format!("{side:6}  {:name_width$}  {:type_width$}  {tensor}", port.name, port.to_string())
    };
    let inputs = inputs.iter().map(|port| row("input", port, names.and_then(|names| names.inputs.get(&port.name))));
    let outputs = outputs.iter().map(|port| row("output", port, names.and_then(|names| names.outputs.get(&port.name))));
    let method = names.and_then(|names| names.method.as_ref()).map(|method| format!("method  {method}"));
    inputs.chain(outputs).chain(method).collect()
}

fn metadata_rows(metadata: &Metadata) -> Vec<String> {
    let Metadata { name, description, version, author, license, inputs, outputs, files, .. } = metadata;
    let files = &files.join(", ");
    let texts = [
        ("name", name),
        ("about", description),
        ("version", version),
        ("author", author),
        ("license", license),
        ("files", files),
    ];
    let texts = texts.into_iter().filter(|(_, text)| !text.is_empty()).map(|(what, text)| format!("{what:7}  {text}"));
    let sides = [("input", inputs), ("output", outputs)].into_iter();
    let tensors = sides.flat_map(|(side, all)| all.iter().map(move |each| format!("{side:7}  {}", tensor_row(each))));
    texts.chain(tensors).collect()
}

fn tensor_row(tensor: &TensorMetadata) -> String {
    const SHOWN_LABELS: usize = 3;
    let TensorMetadata { port, name, description, content, mean, std, sample_rate, labels, .. } = tensor;
    let parts = [
        Some(format!("{content:?}").to_lowercase()),
        (name != port && !name.is_empty()).then(|| format!("called {name:?}")),
        (!mean.is_empty()).then(|| format!("mean {mean:?}, std {std:?}")),
        sample_rate.map(|rate| format!("{rate} Hz")),
        (!labels.is_empty())
            .then(|| format!("{}: {}", counted(labels.len(), "label"), listed_at_most(SHOWN_LABELS, labels))),
        (!description.is_empty()).then(|| description.clone()),
    ];
    format!("{port}: {}", Vec::from_iter(parts.into_iter().flatten()).join("; "))
}

/// A layer's inputs are named unless it takes only the one before it.
fn summary(layers: &[KerasLayer]) -> Vec<String> {
    let title = |layer: &KerasLayer| format!("{} ({})", layer.name, layer.class);
    let outputs = |layer: &KerasLayer| Vec::from_iter(layer.outputs.iter().map(|port| port.to_string())).join(", ");
    let width = |column: &dyn Fn(&KerasLayer) -> String| {
        layers.iter().map(|layer| column(layer).chars().count()).max().unwrap_or(0).min(MAX_COLUMN_WIDTH / 2)
    };
    let title_width = width(&title);
    let outputs_width = width(&outputs);
    let row = |(position, layer): (usize, &KerasLayer)| {
        let before = layers[..position].last().map(|before| &before.name);
        let inputs = if layer.inputs.iter().all(|input| Some(input) == before) {
            String::new()
        } else {
            format!("from {}", layer.inputs.join(", "))
        };
        format!("{:title_width$}  {:outputs_width$}  {:>10}  {inputs}", title(layer), outputs(layer), layer.parameters)
    };
    layers.iter().enumerate().map(row).collect()
}

pub fn print(found: &Inspection, all: bool, out: &mut dyn Write) -> Result<()> {
    writeln!(out, "{}", headline(found))?;
    let mut section = |heading: String, rows: Vec<String>, most: usize| -> Result<()> {
        let most = if all { usize::MAX } else { most };
        rows.first().iter().try_for_each(|_| writeln!(out, "\n{}", plain(&heading)))?;
        rows.iter().take(most).try_for_each(|row| writeln!(out, "  {}", plain(row.trim_end())))?;
        if rows.len() > most {
            writeln!(out, "  and {} more; --all lists them", rows.len() - most)?;
        }
        Ok(())
    };
    section("tag sets".into(), found.meta_graphs.iter().map(tag_set).collect(), usize::MAX)?;
    for signature in &found.signatures {
        let rows = signature_rows(signature, found.signature_names.get(&signature.name));
        section(format!("signature {}", signature.name), rows, usize::MAX)?;
    }
    if let Some(metadata) = &found.metadata {
        section("metadata".into(), metadata_rows(metadata), usize::MAX)?;
    }

    section(counted(found.summary.len(), "Keras layer"), summary(&found.summary), MAX_SUMMARY_ROWS)?;

    let listed = found.variables.iter().filter(|variable| all || !variable.written_by.is_empty());
    let variables = listed.map(|each| format!("{}  {}{}", each.tensor.name, each.tensor, writers(&each.written_by)));
    section(if all { "variables" } else { "variables that calls write" }.into(), variables.collect(), SHOWN)?;
    section("tables".into(), found.tables.iter().map(table_row).collect(), SHOWN)?;
    section(
        "assets".into(),
        found.assets.iter().map(|each| format!("{}  {}", each.name, size(each.bytes as u64))).collect(),
        SHOWN,
    )?;

    let mut ops = Vec::from_iter(&found.ops);
    let mut dialects = BTreeMap::<&str, usize>::new();
    ops.sort_by_key(|op| Reverse(op.count));
    ops.iter().for_each(|op| *dialects.entry(&op.dialect).or_default() += op.count);
    let by = |counts: &BTreeMap<&str, usize>| {
        Vec::from_iter(counts.iter().map(|(name, count)| format!("{count} {name}"))).join(", ")
    };
    let heading = format!(
        "{} in {}: {}",
        counted(dialects.values().sum(), "op"),
        counted(found.functions.len(), "function"),
        by(&dialects)
    );
    let width = ops.iter().map(|op| op.name.chars().count()).max().unwrap_or(0).min(MAX_COLUMN_WIDTH);
    let rows = ops.iter().map(|op| format!("{:6}  {:width$}  {}", op.count, op.name, by(&op.dtypes)));
    section(heading, rows.collect(), SHOWN)?;

    let mut layers = Vec::from_iter(&found.layers);
    let signature = found.signature.as_deref().unwrap_or_default();
    layers.sort_by_key(|layer| Reverse(if all { 0 } else { layer.flops }));
    let shapes = Vec::from_iter(found.input_shapes.iter().map(|(name, shape)| format!("{name} {shape:?}"))).join(", ");
    let total = flops(layers.iter().map(|layer| layer.flops).fold(0, u64::saturating_add));
    let rows = layers.iter().map(|each| {
        format!(
            "{:>13} {:>11}  {} ({})",
            flops(each.flops),
            size(each.weight_bytes as u64).to_string(),
            each.name,
            each.op
        )
    });
    section(
        format!("{total} in {} of {signature}, for {shapes}", counted(layers.len(), "layer")),
        rows.collect(),
        SHOWN,
    )?;

    let verdicts = found.blockers.iter().flat_map(|(target, blockers)| {
        let blocked = blockers.iter().map(move |each| format!("{target:10} {}", finding(each)));
        blocked.chain(blockers.is_empty().then(|| format!("{target:10} nothing")))
    });
    section(format!("what blocks {signature}"), verdicts.collect(), 4 * SHOWN)?;
    section("warnings".into(), found.warnings.iter().map(finding).collect(), SHOWN)?;
    section("errors".into(), found.errors.iter().map(finding).collect(), usize::MAX)
}

pub fn print_nodes(found: &Inspection, selector: &str, out: &mut dyn Write) -> Result<()> {
    ensure!(!found.nodes.is_empty(), "the selector `{selector}` matches no op\n  help: --select '*' lists all");
    let width = found.nodes.iter().map(|node| node.op.chars().count()).max().unwrap_or(0).min(MAX_COLUMN_WIDTH);
    let mut rows =
        found.nodes.iter().map(|node| format!("{:width$}  {}  {}", node.op, node.name, node.outputs.join("; ")));
    Ok(rows.try_for_each(|row| writeln!(out, "{}", plain(row.trim_end())))?)
}
