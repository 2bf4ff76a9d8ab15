//! What can be tested without LiteRT. `tests/targets` holds each op to LiteRT's answers.

mod damaged;
mod files;
mod integers;
mod lowering;
mod text_files;

use tfmill_ir::{Module, Pass, Result, text};
use tfmill_passtest::{Comparison, Trial, add_signature, run_passes};
use tfmill_tensor::Bytes;

const COMPARISON: Comparison = Comparison {
    trials: &[Trial { unknown_size: 3, has_nan: false }],
    floats: -2.0..2.0,
    integers: 1..5,
    tolerance: 1e-5,
};

/// Parses text, and gives it a signature for `@main` unless it has one.
fn parse(source: &str) -> Module {
    let mut module = text::parse(source, "test").unwrap_or_else(|error| panic!("{error}"));
    add_signature(&mut module);
    module
}

fn run(mut module: Module, passes: &[Pass]) -> Result<Module> {
    run_passes(&mut module, passes).map(|()| module)
}

fn file_of(module: &Module) -> Bytes {
    let mut file = Vec::new();
    tfmill_tflite::write(module, &mut file).unwrap();
    file.into()
}

fn converted(source: &str) -> Bytes {
    file_of(&run(parse(source), &[tfmill_tflite::FROM_CORE]).unwrap())
}

fn read_back(file: Bytes) -> Result<Module> {
    run(tfmill_tflite::read(file)?, &[tfmill_tflite::TO_CORE])
}

fn assert_same_answers(source: &Module, file: Bytes) {
    COMPARISON.compare(source, &read_back(file).unwrap()).unwrap();
}
