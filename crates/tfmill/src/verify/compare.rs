//! Runs any two models on the same inputs.

use tfmill_eval::Difference;
use tfmill_ir::{Error, Module, Port};

use super::generate::Generator;
use super::session::{Session, Trial, side_by_side};
use super::{blame, default_tolerance};
use crate::error::listed;
use crate::{Call, Model, Result, Signature, inputs, pipeline, signature};

/// How the answers of two models to one call differ.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Comparison {
    /// The shapes of the inputs, in the first model's order.
    pub input_shapes: Vec<Vec<usize>>,
    /// The outputs that both have.
    pub outputs: Vec<OutputDifference>,
    /// The first node of the second model that gives a tensor unlike any in the first, on the way to an output that differs.
    pub first_difference: Option<String>,
}

/// How far an output of the second model is from that of the first.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct OutputDifference {
    /// Its name in the first model.
    pub name: String,
    /// The largest difference of an element. It is infinite where types, shapes, strings or the places of NaN differ.
    pub error: f64,
    /// The first model's largest magnitude.
    pub scale: f64,
    /// Whether the error is within the tolerance.
    pub is_same: bool,
}

impl Model {
    /// Calls this model and another, as they were loaded, with the same inputs, which are generated if the call has none.
    ///
    /// Inputs and outputs are paired by name or, if each side has just one, whatever its name. `tolerance` is a share of
    /// an output's largest magnitude, and defaults as in [`crate::ConvertOptions`].
    pub fn compare(&self, other: &Model, call: &Call, tolerance: Option<f64>) -> Result<Comparison> {
        let alone = |model: &Model, name: Option<&str>| {
            let module = pipeline::pruned(&model.source, &[signature::position(&model.source, name)?])?;
            let module = pipeline::flattened(module)?;
            pipeline::refuse_unsupported(&module).map(|()| module)
        };
        let name = call.signature.as_deref();
        let (mut first, mut second) =
            (alone(self, name)?, alone(other, name.filter(|_| other.signatures().len() > 1))?);
        pair(&mut first, &mut second)?;
        let tolerance = tolerance.unwrap_or_else(|| default_tolerance(&first).max(default_tolerance(&second)));

        let given =
            (!call.inputs.is_empty()).then(|| inputs::arguments(&Signature::of(&first.signatures[0]), &call.inputs));
        let mut failure = Error::argument("no generated shape fits both models");
        let mut generator = Generator::new(&first, &first, &first.signatures[0]);
        let candidates: Box<dyn Iterator<Item = _>> =
            if given.is_some() { Box::new(given.into_iter()) } else { Box::new(generator.candidates()) };
        for inputs in candidates {
            let trial = Trial { signature: 0, inputs: inputs? };
            let sessions = [(&first, self), (&second, other)]
                .map(|(module, model)| Session::new(module, &first, model.executor.timeout()));
            let (expected, found) = match side_by_side(&sessions, &trial)? {
                [Ok(expected), Ok(found)] => (expected, found),
                [Ok(_), Err(error)] => {
                    return Err(error.context("the second model fails where the first does not").into());
                }
                [Err(error), _] => {
                    failure = error.context("the first model fails");
                    continue;
                }
            };
            let differences =
                Vec::from_iter(expected.iter().zip(&found).map(|(wanted, got)| Difference::between(wanted, got)));
            if call.inputs.is_empty() && !differences.iter().any(|each| each.is_informative) {
                failure = Error::argument("every output is NaN or empty");
                continue;
            }
            let output = |(port, each): (&Port, &Difference)| OutputDifference {
                name: port.name.clone(),
                error: each.error,
                scale: each.scale,
                is_same: each.is_within(tolerance),
            };
            let outputs = Vec::from_iter(first.signatures[0].outputs.iter().zip(&differences).map(output));
            let culprit = outputs
                .iter()
                .position(|output| !output.is_same)
                .and_then(|at| blame::first_difference(&sessions[0], &second, &trial, at, tolerance));
            let input_shapes = trial.inputs.iter().map(|input| input.shape().to_vec()).collect();
            return Ok(Comparison {
                input_shapes,
                outputs,
                first_difference: culprit.map(|location| location.to_string()),
            });
        }
        Err(if call.inputs.is_empty() { failure.with_help("give real inputs with --input") } else { failure }.into())
    }
}

/// Gives the second module's signature the first one's names, and the first the inputs and outputs that both have.
fn pair(first: &mut Module, second: &mut Module) -> tfmill_ir::Result<()> {
    let (ours, theirs) = (&mut first.signatures[0], &mut second.signatures[0]);
    theirs.name.clone_from(&ours.name);
    for sides in [(&ours.inputs, &mut theirs.inputs), (&ours.outputs, &mut theirs.outputs)] {
        if let ([one], [other]) = (&sides.0[..], &mut sides.1[..]) {
            other.name.clone_from(&one.name);
        }
    }
    let names =
        |ports: &[Port]| listed(ports.iter().map(|port| format!("{}: {} {}", port.name, port.ty.dtype, port.ty.shape)));
    let misfit = Error::argument(format!(
        "no inputs fit both models: one takes {}, and the other {}",
        names(&ours.inputs),
        names(&theirs.inputs)
    ));
    let shared = |port: &Port| {
        let twin = theirs.inputs.iter().find(|twin| twin.name == port.name && twin.ty.dtype == port.ty.dtype)?;
        Some(Port {
            ty: tfmill_ir::TensorType { shape: port.ty.shape.meet(&twin.ty.shape)?, ..port.ty.clone() },
            ..port.clone()
        })
    };
    let inputs: Option<Vec<Port>> = ours.inputs.iter().map(shared).collect();
    ours.inputs = inputs.filter(|inputs| inputs.len() == theirs.inputs.len()).ok_or(misfit)?;

    let is_shared =
        Vec::from_iter(ours.outputs.iter().map(|port| theirs.outputs.iter().any(|twin| twin.name == port.name)));
    if !is_shared.contains(&true) {
        return Err(Error::argument(format!(
            "the models share no output: one gives {}, and the other {}",
            names(&ours.outputs),
            names(&theirs.outputs)
        )));
    }
    let mut flags = is_shared.iter();
    ours.outputs.retain(|_| flags.next() == Some(&true));
    if let Some((function, last)) =
        first.functions.get_mut(&ours.function).and_then(|each| each.terminator(each.body()).map(|last| (each, last)))
    {
        let kept = function.operands(last).iter().zip(is_shared).filter(|pair| pair.1).map(|pair| *pair.0);
        function.set_operands(last, &Vec::from_iter(kept));
    }
    Ok(())
}
