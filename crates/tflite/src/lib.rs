//! Reads and writes .tflite files as the `tfl` dialect, and translates that to and from `core`.
//!
//! This crate is internal to tfmill, and its interface may change in any release.

// The rows of the builtins and the helpers of the dialect serve the writer too.
#![cfg_attr(not(feature = "write"), allow(dead_code, unused_imports))]

mod builtins;
#[cfg(feature = "write")]
mod c_array;
mod dialect;
mod file;
#[cfg(feature = "write")]
mod from_core;
#[cfg(feature = "write")]
pub mod gpu;
#[cfg(feature = "write")]
mod integers;
#[cfg(feature = "write")]
pub mod metadata;
#[cfg(feature = "write")]
pub mod micro;
#[cfg(feature = "write")]
mod passes;
#[cfg(feature = "write")]
mod plain_forms;
mod reader;
mod resize;
#[cfg(feature = "write")]
mod spectra;
mod syntax;
#[cfg(feature = "write")]
mod target;
mod to_core;
mod upstream;
mod verify;

use builtins::{BUILTINS, Support};
#[cfg(feature = "write")]
pub use c_array::C_ARRAY;
pub use file::flex::number as custom_option;
pub use file::{Edge, EntryPoint, decode_strings, encode, entry_points, read};
#[cfg(feature = "write")]
pub use file::{write, write_within};
#[cfg(feature = "write")]
pub use from_core::is_checkpoint_op;
#[cfg(feature = "write")]
pub use integers::{LITERT_INTEGERS, MICRO_INTEGERS, float_operators};
#[cfg(feature = "write")]
pub use passes::*;
pub use reader::READER;
pub use resize::{Resizable, with_resizable_inputs};
#[cfg(feature = "write")]
pub use target::{TARGET, recipe};
use tfmill_ir::{Module, Pass};
use to_core::Purpose;

pub const TO_CORE: Pass = Pass {
    name: "tfl-to-core",
    summary: "Lower TFLite ops to `core`",
    run: |module, _| to_core::lower(module, Purpose::Computing),
};

#[cfg(not(feature = "write"))]
pub const PASSES: &[Pass] = &[TO_CORE];

/// Whether a module was read from a .tflite file, whatever has been done to it since.
pub fn is_from_file(module: &Module) -> bool {
    module.attributes.contains(dialect::DESCRIPTION)
}

/// Each TFLite op that tfmill runs, and whether a file that tfmill writes can hold it.
pub fn supported_ops() -> Vec<(&'static str, bool)> {
    let builtins = BUILTINS.iter().filter(|builtin| builtin.support != Support::Opaque);
    let listed = builtins.map(|builtin| (builtin.name, builtin.support != Support::Read));
    let listed = listed.chain(to_core::stock_custom_ops().map(|name| (name, true)));
    listed.chain(to_core::mediapipe_ops().map(|name| (name, false))).collect()
}

/// The builtins that `core` ops become.
pub fn written_builtins() -> impl Iterator<Item = &'static str> {
    BUILTINS.iter().filter(|builtin| builtin.support == Support::Written).map(|builtin| builtin.name)
}
