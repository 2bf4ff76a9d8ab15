//! Runs the float model on samples, and keeps summaries of what it computes.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;
use tfmill_ir::ops::Core;
use tfmill_ir::{Function, Module, OpId, Result, ValueId};
use tfmill_runtime::Executor;
use tfmill_tensor::{DType, Tensor};

use crate::channels::Channels;
use crate::forms::Forms;
use crate::histogram::Histogram;
use crate::moments::Moments;
use crate::runner::Runner;
use crate::samples::{Call, Samples};
use crate::{parallel, part, probe};

/// The samples of each function that are run again with unreached branches forced.
const FORCED_SAMPLES: usize = 8;
/// A logit that lies this far below the greatest of its row has no weight. Masks lie much further.
pub const NEGLIGIBLE_LOGIT: f32 = 12.0;
/// With fewer elements in all tensors of a call, starting a thread takes longer than summarising them.
const MIN_SHARED_ELEMENTS: usize = 1 << 16;

/// What one function has computed.
#[derive(Default)]
pub struct Observations {
    /// A value that was never reached has none.
    pub histograms: FxHashMap<ValueId, Histogram>,
    pub moments: FxHashMap<OpId, Moments>,
    pub channels: FxHashMap<ValueId, Channels>,
    /// Values whose histograms come from taking a branch that no sample took.
    pub forced: Vec<ValueId>,
    watched: Vec<ValueId>,
}

/// By function.
pub type Calibration = BTreeMap<String, Observations>;

impl Observations {
    fn new(function: &Function, forms: Option<Forms<'_>>) -> Observations {
        let ops = function.all_ops();
        let body = function.body();
        let moments: FxHashMap<_, _> = ops.iter().filter_map(|&op| Some((op, Moments::new(function, op)?))).collect();
        let mut watched: BTreeSet<ValueId> = moments.keys().map(|&op| function.operands(op)[0]).collect();
        if let Some(forms) = forms {
            let touched = forms
                .candidates(function)
                .into_iter()
                .flat_map(|op| function.operands(op).iter().chain(function.results(op)));
            watched.extend(touched.chain(function.arguments(body)).chain(function.yielded(body)));
        }
        watched.retain(|&value| function.dtype(value) == Some(DType::F32) && function.stored(value).is_none());
        Observations { moments, watched: watched.into_iter().collect(), ..Observations::default() }
    }

    /// Takes in one tensor for each of the values.
    fn record(&mut self, function: &Function, values: &[ValueId], tensors: Vec<Tensor>, threads: usize) -> Result<()> {
        let mut summaries = Vec::new();
        for (&value, tensor) in values.iter().zip(tensors).filter(|(_, tensor)| !tensor.is_empty()) {
            let users = function.uses(value).iter().filter(|each| each.operand == 0);
            summaries.push(Summaries {
                value,
                tensor,
                histogram: self.histograms.remove(&value).unwrap_or_default(),
                channels: self.channels.remove(&value).unwrap_or_default(),
                moments: users.filter_map(|each| self.moments.remove_entry(&each.op)).collect(),
            });
        }
        let is_small = summaries.iter().map(|each| each.tensor.len()).sum::<usize>() < MIN_SHARED_ELEMENTS;
        for each in parallel::map(if is_small { 1 } else { threads }, summaries, |each| each.updated(function))? {
            self.histograms.insert(each.value, each.histogram);
            self.channels.insert(each.value, each.channels);
            self.moments.extend(each.moments);
        }
        Ok(())
    }
}

/// All that is kept of a value, with its latest tensor.
struct Summaries {
    value: ValueId,
    tensor: Tensor,
    histogram: Histogram,
    channels: Channels,
    /// Of the layers that take it.
    moments: Vec<(OpId, Moments)>,
}

impl Summaries {
    fn updated(mut self, function: &Function) -> Result<Summaries> {
        let values = self.tensor.values::<f32>()?;
        let width = self.tensor.shape().last().copied().unwrap_or(1);
        if function.uses(self.value).iter().all(|each| function.core(each.op) == Some(&Core::Softmax { log: false })) {
            let raised = values.chunks(width).flat_map(|row| {
                let floor = row.iter().copied().fold(f32::MIN, f32::max) - NEGLIGIBLE_LOGIT;
                row.iter().map(move |&value| if value < floor { floor } else { value })
            });
            self.histogram.add(&Vec::from_iter(raised));
            self.histogram.reach = values.iter().fold(self.histogram.reach, |reach, value| reach.max(value.abs()));
        } else {
            self.histogram.add(values);
        }
        if width > 1 && function.shape(self.value).dim(-1).size() == Some(width) {
            self.channels.add(values, width);
        }
        self.moments.iter_mut().try_for_each(|(_, moments)| moments.add(&self.tensor))?;
        Ok(self)
    }
}

/// `forms` is `None` if activations stay in floats. `progress` is called before each sample, and may end the work.
pub fn calibrate(
    executor: &Executor,
    module: &Module,
    forms: Option<Forms<'_>>,
    samples: Samples<'_>,
    progress: &mut dyn FnMut() -> Result<()>,
) -> Result<Calibration> {
    let called = module.signatures.iter().map(|signature| &signature.function);
    let mut calibration: Calibration =
        called.map(|name| (name.clone(), Observations::new(&module.functions[name], forms))).collect();
    let first_calls = observe(executor, module, &mut calibration, samples, progress)?;
    for (name, seen) in &mut calibration {
        first_calls.get(name).map(|calls| explore(module, name, seen, calls)).transpose()?;
    }
    Ok(calibration)
}

/// Adds samples to a calibration, and gives the first few calls of each function.
pub fn observe(
    executor: &Executor,
    module: &Module,
    calibration: &mut Calibration,
    samples: Samples<'_>,
    progress: &mut dyn FnMut() -> Result<()>,
) -> Result<BTreeMap<String, Vec<Call>>> {
    let mut probed = module.clone();
    for (name, function) in &mut probed.functions {
        calibration.get(name).map(|seen| probe::return_values(function, &seen.watched)).transpose()?;
    }
    let runner = Runner::new(executor, &probed)?;
    let mut first_calls = BTreeMap::<_, Vec<_>>::new();
    samples(&mut |calls: Vec<Call>| {
        progress()?;
        for call in calls {
            let name = &module.signatures[call.signature].function;
            let Some(seen) = calibration.get_mut(name) else { continue };
            let tensors = runner.call_as_stored(call.signature, &call.inputs)?;
            seen.record(&module.functions[name], &seen.watched.clone(), tensors, executor.threads())?;
            let own_calls = first_calls.entry(name.clone()).or_default();
            if own_calls.len() < FORCED_SAMPLES {
                own_calls.push(call);
            }
        }
        Ok(())
    })?;
    Ok(first_calls)
}

/// Gives the values in a branch that no sample took the ranges that they would have had.
fn explore(module: &Module, name: &str, seen: &mut Observations, calls: &[Call]) -> Result<()> {
    let unreached: Vec<ValueId> =
        seen.watched.iter().copied().filter(|value| !seen.histograms.contains_key(value)).collect();
    let mut forced = part::of_signatures(module, &Vec::from_iter(calls.first().map(|call| call.signature)));
    let Some(function) = forced.functions.get_mut(name) else { return Ok(()) };
    if !probe::force_branches(function, &unreached)? {
        return Ok(());
    }
    probe::return_values(function, &unreached)?;
    // With a condition inverted, a loop may never end and an op may get operands that it refuses. Such a call is
    // ignored.
    let state = tfmill_eval::State::new(&forced);
    let mut interpreter = tfmill_eval::Interpreter::new(&forced, &state);
    interpreter.initialize()?;
    for call in calls {
        interpreter.iterations_left = 10_000;
        seen.record(&module.functions[name], &unreached, interpreter.call(name, &call.inputs).unwrap_or_default(), 1)?;
    }
    seen.forced = unreached.into_iter().filter(|value| seen.histograms.contains_key(value)).collect();
    Ok(())
}
