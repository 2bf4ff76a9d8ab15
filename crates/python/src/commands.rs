//! The `tfmill` command, and inspecting.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;

use pyo3::prelude::*;
use tfmill::InspectOptions;

use crate::boundary::released;
use crate::model::{Selection, load_options};

pub type Shapes = BTreeMap<String, Vec<Option<usize>>>;

#[pyfunction]
pub fn main(py: Python<'_>, words: Vec<OsString>) -> PyResult<u8> {
    // The limits on nesting are set for a stack of 8 MiB, which Python on Windows does not have.
    released(py, |_| Ok::<_, tfmill::Error>(stacker::grow(8 << 20, || tfmill_cli::run(words))))
}

/// As JSON.
#[pyfunction]
pub fn inspect(
    py: Python<'_>,
    path: PathBuf,
    selection: Selection,
    signature: Option<String>,
    input_shapes: Shapes,
    select: Option<String>,
) -> PyResult<String> {
    let loading = load_options(selection, (None, "auto".into(), None, None, "float32".into()))?;
    let mut options = InspectOptions::default();
    options.signature = signature;
    options.input_shapes = input_shapes;
    options.select = select;
    released(py, |_| {
        anyhow::Ok(serde_json::to_string(
            &tfmill::inspect(path, &loading, &options)?.spelled(crate::keywords::as_keyword),
        )?)
    })
}
