use std::io::{Cursor, Write};
use std::num::NonZero;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use clap::Args;
use tfmill::{Model, Signature, Tensor, Tensors};
use tfmill_files::{PendingFile, extension};
use tfmill_frontend::scoring::{Format, Layout, Scorer, ScoringJob};
use tfmill_frontend::tensors::{dequantized, numpy};
use tfmill_frontend::{Labels, read_labels};

use crate::arguments::{Inputs, Runtime, Selection, Source};
use crate::terminal::{counted, plain, progress_bar};
use crate::usage;

/// The values or the rows of an output that are printed.
const SHOWN: usize = 8;

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    source: Source,
    /// The signature to call: once for all calls, or once for each [default: the only one, or serving_default]
    #[arg(short, long = "signature", value_name = "NAME")]
    signatures: Vec<String>,
    /// Save a call's outputs as .npz, .csv, .tsv or .jsonl, or its only output as .npy; once for each call [default: print them]
    #[arg(short, long = "output", value_name = "FILE")]
    outputs: Vec<PathBuf>,
    /// The names of the classes, one on each line [default: those in the model's metadata]
    #[arg(long, value_name = "FILE")]
    labels: Option<PathBuf>,
    /// The number of best classes to name
    #[arg(long, value_name = "N", default_value = "3")]
    top: usize,
    /// The rows of a table, or the files of a folder, that go into one call [default: up to 1024]
    #[arg(long, value_name = "N")]
    batch_size: Option<NonZero<usize>>,
    #[command(flatten)]
    inputs: Inputs,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    runtime: Runtime,
}

pub fn execute(arguments: &Arguments, out: &mut dyn Write) -> Result<()> {
    let Arguments { source, signatures, outputs, inputs, selection, runtime, .. } = arguments;
    let is_table = |path: &PathBuf| Format::for_path(path).is_some();
    if let Some(other) =
        outputs.iter().find(|path| !is_table(path) && !["npz", "npy"].contains(&extension(path).as_str()))
    {
        return Err(usage(format!("--output {other:?} must end in .npz or .npy, or in .csv, .tsv or .jsonl")));
    }
    if let Some(at) = (1..outputs.len()).find(|&at| outputs[..at].contains(&outputs[at])) {
        return Err(usage(format!("--output {:?} is given twice: give each call its own file", outputs[at])));
    }
    // A file that cannot be written shows before any work.
    outputs.iter().try_for_each(|path| PendingFile::new(path).map(drop))?;
    let job = ScoringJob::new(&inputs.inputs, outputs.iter().any(is_table)).map_err(usage)?;
    if let Some(job) = &job {
        check_scoring(job, arguments)?;
    }
    let model = selection.load(&source.model, Some(runtime))?;
    if let Some(job) = &job {
        return score(job, &model, arguments, out);
    }
    let calls = inputs.calls(&model, signatures, outputs.len().max(1))?;
    if !outputs.is_empty() && outputs.len() != calls.len() {
        let given = counted(outputs.len(), "file");
        let calls = counted(calls.len(), "call");
        return Err(usage(format!("--output names {given} for {calls}: give it once a call, or not at all")));
    }
    let bar = progress_bar(calls.len()).with_message("running");
    calls.iter().try_for_each(|call| model.prepare(call.signature.as_deref()))?;
    for (at, call) in calls.iter().enumerate() {
        let name = call.signature.as_deref();
        let pending = outputs.get(at).map(|path| PendingFile::new(path)).transpose()?;
        let results = model.call(name, &call.inputs)?;
        let signature = model.signature(name)?;
        let labels = arguments.labels(&model, signature)?;
        match (pending, outputs.get(at).and_then(|path| Format::for_path(path))) {
            (Some(pending), Some(format)) => {
                let layout = Layout { format, labels: &labels, top: arguments.top };
                fill(pending, |file| Scorer { model: &model, signature, layout }.tabulate(&results, file))?;
            }
            (Some(pending), None) => save(&results, &outputs[at], pending)?,
            (None, _) => bar.suspend(|| {
                print(&results, signature, (calls.len() > 1).then_some(at + 1), out)?;
                labels.iter().try_for_each(|labels| print_labels(&results, signature, labels, arguments.top, out))
            })?,
        }
        bar.inc(1);
    }
    Ok(())
}

impl Arguments {
    fn labels(&self, model: &Model, signature: &Signature) -> Result<Vec<Labels>> {
        Labels::find(model, signature, self.labels.as_deref().map(read_labels).transpose()?)
    }
}

fn check_scoring(job: &ScoringJob, arguments: &Arguments) -> Result<()> {
    let source = job.source();
    let is_source =
        |path: &Path| path.canonicalize().is_ok_and(|path| source.canonicalize().is_ok_and(|own| own == path));
    match &arguments.outputs[..] {
        _ if arguments.signatures.len() > 1 => Err(usage(format!("{source:?} is scored by one --signature"))),
        [only] if is_source(only) => {
            Err(usage(format!("--output {only:?} would lose the columns that feed the model: give it another name")))
        }
        [] => Ok(()),
        [only] if Format::for_path(only).is_some() => Ok(()),
        _ => Err(usage(format!("the results for {source:?} go to one --output that ends in .csv, .tsv or .jsonl"))),
    }
}

/// Without an output, the table is printed as CSV.
fn score(job: &ScoringJob, model: &Model, arguments: &Arguments, out: &mut dyn Write) -> Result<()> {
    const STEPS: usize = 1000;
    let signature = model.signature(arguments.signatures.first().map(String::as_str))?;
    let output = arguments.outputs.first();
    let format = output.and_then(|path| Format::for_path(path)).unwrap_or(Format::Csv);
    let labels = arguments.labels(model, signature)?;
    let scorer = Scorer { model, signature, layout: Layout { format, labels: &labels, top: arguments.top } };
    let options = arguments.inputs.options();
    let batch_size = arguments.batch_size.map(NonZero::get);
    let Some(path) = output else { return scorer.score(job, &options, batch_size, out, &mut |_, _| {}).map(drop) };

    let bar = progress_bar(STEPS);
    let mut progress = |rows: usize, share: f64| {
        bar.set_position((share * STEPS as f64) as u64);
        bar.set_message(counted(rows, "row"));
    };
    let rows = fill(PendingFile::new(path)?, |file| scorer.score(job, &options, batch_size, file, &mut progress))?;
    drop(bar);
    Ok(writeln!(out, "wrote {}: {}", plain(&path.to_string_lossy()), counted(rows, "row"))?)
}

/// Keeps the file only if `write` succeeds.
fn fill<T>(pending: PendingFile, write: impl FnOnce(&mut dyn Write) -> Result<T>) -> Result<T> {
    let mut outcome = None;
    let filled = pending.fill(|file| {
        outcome = Some(write(file));
        Ok(())
    });
    let value = outcome.context("nothing was written")??;
    filled.and_then(|_| pending.keep())?;
    Ok(value)
}

fn save(results: &Tensors, path: &Path, pending: PendingFile) -> Result<()> {
    let mut bytes = Cursor::new(Vec::new());
    match (extension(path).as_str(), results.values().next().filter(|_| results.len() == 1)) {
        ("npy", Some(only)) => numpy::write(&mut bytes, only)?,
        ("npy", None) => {
            bail!("an .npy file holds one array, and the outputs are {:?}\n  help: use .npz", results.keys())
        }
        _ => numpy::write_archive(&mut bytes, results)?,
    }
    pending.fill_with(bytes.get_ref())?;
    Ok(pending.keep()?)
}

fn print(results: &Tensors, signature: &Signature, call: Option<usize>, out: &mut dyn Write) -> Result<()> {
    if let Some(call) = call {
        writeln!(out, "call {call}, {}", plain(&signature.name))?;
    }
    for port in &signature.outputs {
        let tensor = &results[&port.name];
        writeln!(out, "{}: {} {:?}\n  {tensor}", plain(&port.name), tensor.dtype(), tensor.shape())?;
        statistics(tensor).iter().try_for_each(|line| writeln!(out, "  {line}"))?;
    }
    Ok(())
}

/// The best classes of each of the first few rows, or the classes that an output has the numbers of.
fn print_labels(
    results: &Tensors,
    signature: &Signature,
    labels: &Labels,
    top: usize,
    out: &mut dyn Write,
) -> Result<()> {
    let port = signature.outputs.iter().find(|port| port.name == labels.output && labels.fit(&results[&port.name]));
    let Some(port) = port else { return Ok(()) };
    let tensor = dequantized(&results[&port.name], port)?;
    let values = tensor.cast_values::<f64>()?;
    let of_scores = |scores: &[f64]| {
        let best = labels.top(scores, top).into_iter();
        Vec::from_iter(best.map(|class| format!("{} {:.4}", labels.name(class as f64), scores[class]))).join(", ")
    };
    let lines = match labels.is_numbers {
        true => vec![Vec::from_iter(labels.names_of(&values, results).into_iter().flatten().take(SHOWN)).join(", ")],
        false => values.chunks(labels.count()).take(SHOWN).map(of_scores).collect(),
    };
    let heading = if labels.is_numbers { "names" } else { "classes" };
    writeln!(out, "{heading} of {}:", plain(&port.name))?;
    Ok(lines.iter().try_for_each(|line| writeln!(out, "  {}", plain(line)))?)
}

/// What the first few values of a long tensor of real numbers do not show.
fn statistics(tensor: &Tensor) -> Vec<String> {
    const TOP_K: usize = 5;
    let is_real = tensor.dtype().is_float() || tensor.dtype().is_integer();
    let Some(values) = tensor.cast_values::<f64>().ok().filter(|values| is_real && values.len() > SHOWN) else {
        return Vec::new();
    };
    let numbers = || values.iter().copied().enumerate().filter(|(_, value)| !value.is_nan());
    let short = |value: f64| format!("{value:.3e}").parse().unwrap_or(value);
    let (count, sum) = numbers().fold((0, 0.0), |(count, sum), (_, value)| (count + 1, sum + value));
    let [least, greatest] = [f64::min, f64::max].map(|pick| numbers().map(|pair| pair.1).fold(f64::NAN, pick));
    let mut lines = vec![format!("min {}, mean {}, max {}", short(least), short(sum / count as f64), short(greatest))];
    if count < values.len() {
        lines[0] += &format!(", {} NaN", values.len() - count);
    }
    // One row is most often a score for each class.
    if tensor.shape().last() == Some(&values.len()) && count > 0 {
        let mut ranked = Vec::from_iter(numbers());
        ranked.sort_by(|first, second| second.1.total_cmp(&first.1));
        let best: Vec<String> =
            ranked.iter().take(TOP_K).map(|&(at, value)| format!("[{at}] {}", short(value))).collect();
        lines.push(format!("largest: {}", best.join(", ")));
    }
    lines
}
