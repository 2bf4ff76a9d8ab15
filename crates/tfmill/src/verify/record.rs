//! Judges each call, and keeps what the calls have shown.

use std::time::Duration;

use tfmill_eval::Difference;
use tfmill_ir::ops::{Core, Effect};
use tfmill_ir::{Error, ErrorKind, Module, Result, Signature};

use super::generate::{self, Generator};
use super::session::{Session, Trial, side_by_side};
use super::{Recipe, SignatureCheck, blame};
use crate::Tensor;
use crate::error::listed;

/// The calls made so far, and what they have shown.
pub struct Record<'a> {
    sides: [Session<'a>; 2],
    recipe: &'a Recipe<'a>,
    tolerance: f64,
    pub has_state: bool,
    /// The calls that both sides have taken in, which bring fresh sessions to the same state.
    history: Vec<Trial>,
    shown: Vec<Shown>,
}

/// What is known of one signature so far.
#[derive(Default)]
struct Shown {
    check: SignatureCheck,
    /// The outputs that no call has compared.
    unseen: Vec<usize>,
    failure: Option<String>,
}

/// Why a call says nothing about the file.
enum Inconclusive {
    SourceFails(Error),
    Because(String),
}

impl Inconclusive {
    fn explained(self) -> String {
        match self {
            Inconclusive::SourceFails(error) if error.location.is_unknown() => {
                format!("the source fails: {}", error.message)
            }
            Inconclusive::SourceFails(error) => format!("the source fails at {}: {}", error.location, error.message),
            Inconclusive::Because(why) => why,
        }
    }
}

impl<'a> Record<'a> {
    pub fn new(
        source: &'a Module,
        written: &'a Module,
        recipe: &'a Recipe<'a>,
        tolerance: f64,
        timeout: Option<Duration>,
    ) -> Record<'a> {
        let unchecked =
            |signature: &Signature| Shown { unseen: (0..signature.outputs.len()).collect(), ..Shown::default() };
        Record {
            sides: [source, written].map(|module| Session::new(module, source, timeout)),
            recipe,
            tolerance,
            has_state: changes_state(source) || changes_state(written),
            history: Vec::new(),
            shown: source.signatures.iter().map(unchecked).collect(),
        }
    }

    /// Makes a call that the user gave. If the source rejects it the first time, that is the user's error.
    pub fn try_given(&mut self, trial: &Trial, is_first_time: bool) -> Result<()> {
        match self.attempt(trial)? {
            Err(Inconclusive::SourceFails(error)) if is_first_time && error.kind != ErrorKind::Unsupported => {
                return Err(error.context("the source model fails on the given input"));
            }
            Err(why) => self.shown[trial.signature].failure = Some(why.explained()),
            Ok(()) => {}
        }
        Ok(())
    }

    /// Tries generated inputs until a call is conclusive. If none is, it keeps the reason of the first.
    pub fn try_generated(&mut self, at: usize, generator: &mut Generator<'_>) -> Result<()> {
        let mut first = None;
        for inputs in generator.candidates() {
            let trial = Trial { signature: at, inputs: inputs? };
            let Err(why) = self.attempt(&trial)? else {
                generator.accept(&trial.inputs);
                return Ok(());
            };
            let is_hopeless = matches!(&why, Inconclusive::SourceFails(error) if error.kind == ErrorKind::Unsupported);
            first.get_or_insert(why.explained());
            if is_hopeless || trial.inputs.is_empty() {
                break;
            }
        }
        self.shown[at].failure = Some(first.unwrap_or("no generated shape fits the model".into()));
        Ok(())
    }

    /// Makes one call on both sides. A mismatch is an error.
    fn attempt(&mut self, trial: &Trial) -> Result<Result<(), Inconclusive>> {
        let outcome = self.judge(trial)?;
        match outcome {
            Ok(()) if self.has_state => self.history.push(trial.clone()),
            // One side may have changed its state before it failed.
            Err(_) if self.has_state => self.sides = self.sides.each_ref().map(|side| side.after(&self.history)),
            _ => {}
        }
        Ok(outcome)
    }

    fn judge(&mut self, trial: &Trial) -> Result<Result<(), Inconclusive>> {
        let [expected, found] = side_by_side(&self.sides, trial)?;
        let expected = match expected {
            Ok(outputs) => outputs,
            Err(error) => return Ok(Err(Inconclusive::SourceFails(error))),
        };
        let (at, source) = (trial.signature, self.sides[0].module);
        let mismatch = |output: Option<usize>, what: String| {
            let calls = [&self.history[..], std::slice::from_ref(trial)].concat();
            blame::explain(&self.sides[0], self.recipe, self.sides[1].module, &calls, output, self.tolerance, what)
        };
        let found = match found {
            Ok(outputs) => outputs,
            Err(error) if error.kind == ErrorKind::Unsupported => return Ok(Err(Inconclusive::Because(error.message))),
            Err(error) => return Err(mismatch(None, format!("fails where the source does not: {}", error.message))),
        };
        let mut compared = Vec::new();
        let mut reason = "every output is NaN or empty".to_owned();
        for (index, (wanted, got)) in expected.iter().zip(&found).enumerate() {
            let (difference, name) = (Difference::between(wanted, got), &source.signatures[at].outputs[index].name);
            if difference.is_within(self.tolerance) {
                compared.extend(difference.is_informative.then_some((index, difference)));
            } else if self.is_unsteady(trial, index, wanted, difference) {
                reason = format!("the source's own output {name:?} is random, or turns on rounding, for these inputs");
            } else {
                return Err(mismatch(Some(index), describe(name, wanted, got, difference, self.tolerance)));
            }
        }
        let Shown { check, unseen, .. } = &mut self.shown[at];
        for (index, Difference { error, scale, .. }) in &compared {
            check.largest_error = check.largest_error.max(*error);
            check.largest_relative_error =
                check.largest_relative_error.max(if *scale > 0.0 { error / scale } else { 0.0 });
            unseen.retain(|other| other != index);
        }
        check.calls += usize::from(!compared.is_empty() || expected.is_empty());
        let is_conclusive = unseen.is_empty() && (!compared.is_empty() || expected.is_empty());
        Ok(if is_conclusive { Ok(()) } else { Err(Inconclusive::Because(reason)) })
    }

    /// Whether the source differs from itself about as much, when its float inputs change in their last bits.
    fn is_unsteady(&self, trial: &Trial, output: usize, wanted: &Tensor, difference: Difference) -> bool {
        (1..=3).any(|seed| {
            let nudged = Trial { inputs: generate::nudged(&trial.inputs, seed), ..trial.clone() };
            self.sides[0].after(&self.history).call(&nudged, None).is_ok_and(|again| {
                let own = Difference::between(wanted, &again[output]);
                !own.is_within(self.tolerance / 4.0) && 4.0 * own.error >= difference.error
            })
        })
    }

    /// What the calls of signature `at` have shown, under a name.
    pub fn conclude(&self, at: usize, name: &str) -> SignatureCheck {
        let (Shown { check, unseen, failure }, signature) = (&self.shown[at], &self.sides[0].module.signatures[at]);
        let gap = |why: &String| match (check.calls, unseen.is_empty()) {
            (0, _) => why.clone(),
            (_, false) => {
                format!("no call shows {}: {why}", listed(unseen.iter().map(|&at| &signature.outputs[at].name)))
            }
            (_, true) => format!("a further call, with other sizes or values, shows nothing: {why}"),
        };
        let is_verified = check.calls > 0 && unseen.is_empty();
        SignatureCheck { name: name.into(), is_verified, gaps: failure.iter().map(gap).collect(), ..check.clone() }
    }
}

fn changes_state(module: &Module) -> bool {
    let writes = |op: &Core| op.effect() == Effect::Write && !matches!(op, Core::Call { .. } | Core::Assert { .. });
    module.functions.values().any(|each| each.all_ops().into_iter().any(|op| each.core(op).is_some_and(writes)))
}

fn describe(name: &str, wanted: &Tensor, got: &Tensor, difference: Difference, tolerance: f64) -> String {
    if difference.error.is_finite() {
        let allowed = tolerance * difference.scale;
        format!("gives an output {name:?} that is off by {:.2e}, where {allowed:.2e} is allowed", difference.error)
    } else {
        format!("gives {name:?} as {got:?}, and the source as {wanted:?}")
    }
}
