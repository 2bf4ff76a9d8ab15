//! Takes a model to a target: it selects, lowers, optimises, quantises, writes and verifies.
//!
//! This crate is internal to tfmill, and its interface may change in any release.

#![forbid(unsafe_code)]

mod calibration;
mod detector;
mod options;
mod quantize;
mod select;
mod stages;
mod weights;

use std::path::Path;

pub use calibration::Calibration;
use detector::Rewritten;
pub use options::{Conversion, ConvertOptions, Progress};
pub use quantize::{FloatOp, Quantization, QuantizeOptions};
pub use stages::{Stages, passes};
use tfmill_eval::Interrupt;
use tfmill_format::{Signatures, mlir};
use tfmill_interface::{Call, Signature};
use tfmill_ir::{Module, Pass, Result};
use tfmill_registry::{op_sets, pipeline};
use tfmill_runtime::Executor;
use tfmill_tflite::metadata::{self, Description};
use tfmill_verify::{Derivation, Stop, Verification, Verifier, unreadable};

/// Writes a module in the format that the options ask for. A failure leaves `output` as it was.
pub fn convert(
    source: &Module,
    executor: &Executor,
    output: &Path,
    options: &ConvertOptions,
    report: &mut dyn FnMut(Progress<'_>),
) -> Result<Conversion> {
    let recipe = options.recipe()?;
    let stages = Stages::new(&recipe, options.quantize.is_some());
    let mut converter = Converter { executor, options, report };
    let outcome = converter.convert(source, recipe.signatures, &stages, output);
    // Work that is cut short can fail in any way.
    outcome.or_else(|error| converter.check_cancel().and(Err(error)))
}

struct Converter<'a> {
    executor: &'a Executor,
    options: &'a ConvertOptions,
    report: &'a mut dyn FnMut(Progress<'_>),
}

impl<'a> Converter<'a> {
    /// A quantised file is verified in two steps: the float model against its source, and the file against what the
    /// quantiser made of that. Quantisation error is expected, so it is measured and reported, not verified.
    fn convert(&mut self, source: &Module, signatures: Signatures, stages: &Stages, path: &Path) -> Result<Conversion> {
        let options = self.options;
        let selected = select::select(source, signatures, options)?;
        let mut output = (options.target.writer().open)(path)?;
        self.announce("lowering", 0, 1)?;
        let detector = detector::rewrite(&selected, &stages.lowering, options)?;
        let (mut module, mut reference) = match detector {
            Some(Rewritten { module, reference }) => (module, Some(reference)),
            None => (selected.after(&stages.lowering)?, None),
        };
        pipeline::refuse_incomplete(&module)?;
        let mut calls = options.calls.clone();
        if options.weight_signatures {
            calls.push(weights::add_signatures(&mut module)?);
            reference.iter_mut().try_for_each(|reference| weights::add_signatures(reference).map(drop))?;
        }

        let stop = self.stop();
        let lowering = pipeline::lowering();
        let all_passes = stages.after_lowering();
        let verifier = |module: &Module, passes, calls: &[Call]| {
            let derivation = || Derivation { start: module.clone(), passes, lowering: &lowering };
            options.verify.then(|| Verifier::new(derivation(), calls, options.tolerance, stop)).transpose()
        };
        let mut pending = verifier(reference.as_ref().unwrap_or(&module), &all_passes, &calls)?;
        let mut verification = None;
        let mut quantization = None;
        if let Some(quantize) = &options.quantize {
            let float = self.run_passes(module, &stages.in_floats)?;
            let float_bytes = quantize::size_in_floats(&float)?;
            verification = pending.map(|verifier| self.verify(&verifier, float.clone())).transpose()?;
            let outcome = self.quantize(&float, quantize)?;
            // The caller's inputs are floats, which a file with integer inputs does not take.
            let calls = if quantize.ports().input_type.is_some() { &[] } else { &calls[..] };
            pending = verifier(&outcome.module, &stages.translating, calls)?;
            module = self.run_passes(outcome.module.clone(), &stages.translating)?;
            quantization = Some(Quantization::new(quantize, outcome, float_bytes, &module));
        } else {
            module = self.run_passes(module, &all_passes)?;
        }

        self.announce("writing", 0, 1)?;
        if options.has_metadata() {
            let ConvertOptions { ref labels, pixel_range, sample_rate, .. } = *options;
            metadata::describe(&mut module, &Description { labels, pixel_range, sample_rate })?;
        }
        let written = output.write(&module, &options.for_target())?;
        mlir::find_signatures(&mut module);
        narrow_outputs(&mut module);
        let mut conversion = Conversion {
            bytes: written.bytes,
            ops: tfmill_format::op_counts(&module).values().sum(),
            signatures: module.signatures.iter().map(Signature::of).collect(),
            verification,
            quantization,
            arena_bytes: written.arena_bytes,
            placement: written.placement,
        };
        drop(module);

        if let Some(verifier) = pending {
            let verified = self.verify(&verifier, output.read_back(&op_sets()).map_err(unreadable)?)?;
            conversion.verification = Some(match conversion.verification {
                Some(in_floats) => in_floats.with_quantized(verified),
                None => verified,
            });
        }
        self.announce("saving", 0, 1)?;
        output.keep()?;
        Ok(conversion)
    }

    fn stop(&self) -> Stop<'a> {
        Stop { timeout: self.executor.timeout(), cancel: self.options.cancel.as_ref() }
    }

    fn check_cancel(&self) -> Result<()> {
        Interrupt { cancel: self.options.cancel.as_ref(), deadline: None }.check_stop()
    }

    /// Reports a step that is about to start, unless the conversion has been cancelled.
    fn announce(&mut self, step: &str, done: usize, total: usize) -> Result<()> {
        (self.report)(Progress { step, done, total });
        self.check_cancel()
    }

    fn run_passes(&mut self, mut module: Module, passes: &[Pass]) -> Result<Module> {
        for (done, pass) in passes.iter().enumerate() {
            self.announce(pass.name, done, passes.len())?;
            pass.apply(&mut module)?;
        }
        Ok(module)
    }

    fn verify(&mut self, verifier: &Verifier<'_>, written: Module) -> Result<Verification> {
        // A cancellation that is seen here ends the next call.
        verifier.compare(written, &mut |step, done, total| drop(self.announce(step, done, total)))
    }
}

/// A target may have fixed sizes that the source left open.
fn narrow_outputs(module: &mut Module) {
    for signature in &mut module.signatures {
        let Some(function) = module.functions.get(&signature.function) else { continue };
        for (port, &value) in signature.outputs.iter_mut().zip(function.yielded(function.body())) {
            if let Some(shape) = port.ty.shape.meet(function.shape(value)) {
                port.ty.shape = shape;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use tfmill_ir::ops::{Core, Unary};
    use tfmill_ir::{ErrorKind, text};
    use tfmill_registry::Target;

    use super::*;

    #[test]
    fn the_report_has_the_sizes_that_a_target_fixed() {
        let source = "func.func @main(%x: tensor<?x4xf32>) -> tensor<?x4xf32> {
          %y = core.exp(%x)
          return %y : tensor<?x4xf32>
        }";
        let mut source = text::parse(source, "model").unwrap();
        mlir::find_signatures(&mut source);
        let folder = tempfile::tempdir().unwrap();
        let options = ConvertOptions { micro: true, ..ConvertOptions::default() };
        let executor = Executor::new(Some(1)).unwrap();
        let report = convert(&source, &executor, &folder.path().join("out.tflite"), &options, &mut |_| {}).unwrap();
        assert_eq!(report.signatures[0].outputs[0].shape, Some(vec![Some(1), Some(4)]));
    }

    #[test]
    fn a_file_that_fails_verification_is_not_kept() {
        let source =
            "func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> { %y = core.exp(%x)  return %y : tensor<4xf32> }";
        let mut source = text::parse(source, "model").unwrap();
        mlir::find_signatures(&mut source);
        let wrong = Pass {
            name: "wrong",
            summary: "",
            run: |module, _| {
                module.for_each_function(|function| {
                    let op = function.all_ops()[0];
                    assert_eq!(function.core(op), Some(&Core::Unary(Unary::Exp)));
                    function.set_kind(op, Unary::Sin);
                    Ok(())
                })
            },
        };
        let folder = tempfile::tempdir().unwrap();
        let options = &ConvertOptions { target: Target::Mlir, ..ConvertOptions::default() };
        let mut converter = Converter { executor: &Executor::new(Some(1)).unwrap(), options, report: &mut |_| {} };
        let stages = Stages { in_floats: vec![wrong], ..Stages::default() };
        let error = converter.convert(&source, Signatures::All, &stages, &folder.path().join("out.mlir")).unwrap_err();
        assert_eq!(error.kind, ErrorKind::Verification);
        assert!(error.message.contains("caused by the pass `wrong`"), "{error}");
        assert_eq!(folder.path().read_dir().unwrap().count(), 0);
    }
}
