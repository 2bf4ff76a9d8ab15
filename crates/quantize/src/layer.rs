//! Convolutions and fully connected layers.

use tfmill_ir::ops::Core;
use tfmill_ir::{Function, OpId, ValueId};
use tfmill_tensor::{DType, Tensor};

/// An op that multiplies its input by constant weights.
#[derive(Clone, Copy)]
pub struct Layer {
    pub input: ValueId,
    pub weights: ValueId,
    /// The position that the bias has, or would have, among the operands.
    pub bias_at: usize,
    pub bias: Option<ValueId>,
    /// The axis of the weights that has an entry for each output channel.
    pub axis: usize,
}

/// The float32 values of a constant, however it is stored.
pub fn real_values(function: &Function, value: ValueId) -> Option<Tensor> {
    let stored = function.stored(value).filter(|_| function.dtype(value) == Some(DType::F32))?;
    match stored.decoder() {
        Some(decoder) => tfmill_eval::compute(&decoder, &[stored.tensor]).ok()?.pop(),
        None => Some(stored.tensor.clone()),
    }
}

impl Layer {
    pub fn of(function: &Function, op: OpId) -> Option<Layer> {
        let operands = function.operands(op);
        let (rank, axis, bias_at) = match function.core(op)? {
            Core::Conv { .. } => (4, 3, 2),
            Core::ConvTranspose { .. } => (4, 2, 3),
            Core::MatMul { transpose_a: false, transpose_b, .. } => (2, if *transpose_b { 0 } else { 1 }, 2),
            _ => return None,
        };
        let layer =
            Layer { input: operands[0], weights: operands[1], bias_at, bias: operands.get(bias_at).copied(), axis };
        let shape = function.shape(layer.weights);
        let is_filled = shape.rank() == Some(rank) && shape.element_count() > Some(0);
        let is_fixed =
            [Some(layer.weights), layer.bias].into_iter().flatten().all(|value| function.stored(value).is_some());
        (is_filled && is_fixed && function.dtype(layer.input) == Some(DType::F32)).then_some(layer)
    }

    /// TensorFlow's converter gives zeros to a convolution that has no bias.
    pub fn has_bias(&self, function: &Function) -> bool {
        let bias = self.bias.and_then(|bias| real_values(function, bias));
        bias.is_some_and(|bias| bias.values::<f32>().is_ok_and(|values| values.iter().any(|&value| value != 0.0)))
    }

    pub fn weight_count(&self, function: &Function) -> usize {
        function.shape(self.weights).element_count().unwrap_or(0)
    }

    pub fn weights_per_output(&self, function: &Function) -> usize {
        self.weight_count(function) / function.shape(self.weights).dim(self.axis as i64).size().unwrap_or(1)
    }
}
