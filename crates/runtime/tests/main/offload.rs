//! Calls that another back end is to take over.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use tfmill_ir::{Error, ErrorKind, Function, Module, Result, text};
use tfmill_runtime::{Backend, Compiled, Environment, Executor, Meter, StepTimer};
use tfmill_tensor::Tensor;

use crate::harness::{EXECUTORS, program};

/// A device that has no memory for its first compilation.
#[derive(Default)]
struct FullAtFirst {
    has_failed: AtomicBool,
}

impl Backend for FullAtFirst {
    fn name(&self) -> &str {
        "full at first"
    }

    fn compile(&self, _: &Executor, _: &Module, _: Function, _: &Meter) -> Result<Box<dyn Compiled>> {
        match self.has_failed.swap(true, Ordering::Relaxed) {
            false => Err(Error::new(ErrorKind::OutOfMemory, "out of memory on the device")),
            true => Ok(Box::new(Identity)),
        }
    }
}

struct Identity;

impl Compiled for Identity {
    fn call(&self, _: &Environment, inputs: &[Tensor], meter: &Meter, _: StepTimer) -> Result<Option<Vec<Tensor>>> {
        meter.add_launch(0);
        Ok(Some(inputs.into()))
    }

    fn listing(&self) -> String {
        String::new()
    }
}

#[test]
fn a_compilation_that_ran_out_of_memory_in_the_background_is_tried_again() {
    let identity = "func.func @main(%x: tensor<f32>) -> tensor<f32> { return %x : tensor<f32> }";
    let executor = EXECUTORS[0].clone().with_backend(Some(Arc::new(FullAtFirst::default())));
    let program = program(&executor, &text::parse(identity, "model").unwrap());
    let inputs = [Tensor::scalar(7f32)];
    let start = Instant::now();
    while program.counts().launches == 0 {
        assert!(start.elapsed() < Duration::from_secs(60), "no call reached the device");
        assert_eq!(program.call(&inputs).unwrap(), inputs);
        std::thread::sleep(Duration::from_millis(1));
    }
    assert_eq!(program.counts().compiles, 2);
}
