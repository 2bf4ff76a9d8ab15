//! Calibrates and quantises `core`, for a target's integer kernels, and measures what that costs.
//!
//! The result is `core` again: each integer op stands between a `Dequantize` and a `Quantize`, and a writer fuses the
//! three. So the runtime can run any candidate, and every choice here is made by the error that it measures.
//!
//! A *grid* is the set of real numbers that a quantisation can hold: its scale times each integer less its zero point.
//!
//! This crate is internal to tfmill, and its interface may change in any release.

mod blocks;
mod calibrate;
mod channels;
mod domain;
mod drift;
mod equalize;
mod forms;
mod histogram;
mod insert;
mod labels;
mod layer;
mod loops;
mod measure;
mod moments;
mod parallel;
mod part;
mod ports;
mod prepare;
mod probe;
mod ranges;
mod rounding;
mod runner;
mod samples;
mod scheme;
mod search;
mod steps;
mod storage;
mod weights;

pub use histogram::Distribution;
pub use measure::{Accuracy, Measure, OutputError, TopOne};
pub use ports::Ports;
pub use prepare::{KEEP_LEARNT_RANGES, PREPARE};
pub use samples::{Call, Samples};
pub use scheme::Scheme;
pub use search::{Cost, Job, Keep, Kept, Outcome, Reporter, Trial, quantize};
