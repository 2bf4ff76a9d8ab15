//! The inputs that are the same for every row of a table.

use anyhow::Result;
use tfmill::{Signature, Tensors};

use crate::tensors::rows::as_row;

pub(super) struct Constants {
    /// These go to each call as they are.
    whole: Tensors,
    /// Each is one row, such as a scalar for `[?, 1]`, and is repeated to fill the batch.
    rows: Tensors,
}

impl Constants {
    pub fn new(given: Tensors, signature: &Signature) -> Result<Constants> {
        let mut constants = Constants { whole: Tensors::new(), rows: Tensors::new() };
        for (name, tensor) in given {
            match as_row(&tensor, signature.input(&name)?) {
                Some(row) => constants.rows.insert(name, row),
                None => constants.whole.insert(name, tensor),
            };
        }
        Ok(constants)
    }

    pub fn add_to(&self, inputs: &mut Tensors, batch_size: usize) -> tfmill::Result<()> {
        inputs.extend(self.whole.clone());
        for (name, row) in &self.rows {
            inputs.insert(name.clone(), row.broadcast_to(&[&[batch_size], row.shape()].concat())?);
        }
        Ok(())
    }
}
