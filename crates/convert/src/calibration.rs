//! Samples to calibrate with.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;

use tfmill_interface::{Port, Signature, Tensors, inputs, listed};
use tfmill_ir::{Error, Module, Result};
use tfmill_quantize::Call;
use tfmill_tensor::Tensor;

type Failure = Box<dyn std::error::Error + Send + Sync>;

/// Inputs like those that a model will meet. They are read several times, one by one, so they need not fit in memory.
///
/// A sample is given to each signature whose inputs it has.
pub trait Calibration: Send + Sync {
    /// The number of samples.
    fn count(&self) -> usize;

    /// Hands over each sample, always in the same order, until `visit` asks to stop.
    fn for_each(&self, visit: &mut dyn FnMut(Tensors) -> ControlFlow<()>) -> Result<(), Failure>;

    /// The name or the number of a sample's class. If every sample has one, a classifier's accuracy is reported.
    fn class(&self, _index: usize) -> Option<String> {
        None
    }

    /// What to call a sample in a message.
    fn describe(&self, index: usize) -> String {
        format!("sample {index}")
    }
}

impl Calibration for Vec<Tensors> {
    fn count(&self) -> usize {
        self.len()
    }

    fn for_each(&self, visit: &mut dyn FnMut(Tensors) -> ControlFlow<()>) -> Result<(), Failure> {
        let _ = self.iter().cloned().try_for_each(visit);
        Ok(())
    }
}

impl std::fmt::Debug for dyn Calibration {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Calibration({} samples)", self.count())
    }
}

/// Hands over each sample as its calls, once it has been checked.
pub fn for_each(
    calibration: &dyn Calibration,
    module: &Module,
    visit: &mut dyn FnMut(Vec<Call>) -> Result<()>,
) -> Result<()> {
    let mut outcome = Ok(());
    let mut index = 0;
    let read = calibration.for_each(&mut |sample| {
        outcome = calls(module, &sample)
            .and_then(&mut *visit)
            .map_err(|error| error.context(format_args!("calibration {}", calibration.describe(index))));
        index += 1;
        if outcome.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    });
    // One of tfmill's own errors keeps its kind and its hint.
    let failure = |cause: Failure| match cause.downcast::<tfmill_interface::Error>() {
        Ok(own) => Error::from(*own),
        Err(other) => Error::argument(other.to_string()),
    };
    read.map_err(failure).and(outcome)
}

fn calls(module: &Module, sample: &Tensors) -> Result<Vec<Call>> {
    let all_inputs = || module.signatures.iter().flat_map(|signature| &signature.inputs).map(|port| &port.name);
    let expected = || format!("the model's inputs are: {}", listed(BTreeSet::from_iter(all_inputs())));
    for (name, tensor) in sample {
        if all_inputs().all(|known| known != name) {
            return Err(Error::argument(format!("{name:?} is no input")).with_help(expected()));
        }
        let values = tensor.dtype().is_float().then(|| tensor.cast_values::<f64>()).transpose()?.unwrap_or_default();
        if let Some((at, value)) = values.iter().enumerate().find(|(_, value)| !value.is_finite()) {
            return Err(Error::argument(format!("{name:?} has {value} at element {at}"))
                .with_help("fix the sample, or leave it out"));
        }
    }
    let mut calls = Vec::<Call>::new();
    let mut misfit = None;
    let mut called = BTreeSet::new();
    for (at, signature) in module.signatures.iter().enumerate() {
        let is_twin = called.contains(&signature.function);
        if !is_twin && signature.inputs.iter().all(|port| sample.contains_key(&port.name)) {
            match Signature::of(signature).inputs.iter().map(|port| batched(port, &sample[&port.name])).collect() {
                Ok(inputs) => {
                    called.insert(&signature.function);
                    calls.push(Call { signature: at, inputs });
                }
                Err(error) => misfit = Some(error),
            }
        }
    }
    if calls.iter().any(|call| !call.inputs.is_empty()) {
        return Ok(calls);
    }
    let incomplete = || Error::argument(format!("it has only {}", listed(sample.keys()))).with_help(expected());
    Err(misfit.unwrap_or_else(incomplete))
}

/// A sample that lacks only the batch axis is a batch of one.
fn batched(port: &Port, tensor: &Tensor) -> Result<Tensor> {
    match port.declared_shape().needs_batch_axis(tensor.shape()) {
        true => inputs::fitted(port, &tensor.reshaped(&[&[1], tensor.shape()].concat())?),
        false => inputs::fitted(port, tensor),
    }
}

/// The class of each sample, if all have one. If all those are among the labels, they are given as their numbers.
pub(crate) fn classes(samples: &dyn Calibration, labels: &[String]) -> Option<Vec<String>> {
    let names = (0..samples.count()).map(|at| samples.class(at)).collect::<Option<Vec<_>>>()?;
    let numbers = BTreeMap::from_iter(labels.iter().map(|label| label.to_lowercase()).zip(0usize..));
    let numbered = names.iter().map(|name| numbers.get(&name.to_lowercase()).map(usize::to_string));
    numbered.collect::<Option<_>>().or(Some(names))
}
