//! Rounds the weights of layers to integers.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use tfmill_ir::ops::Core;
use tfmill_ir::{Encoding, Error, Function, IntegerKernels, OpId, Quantization, Result, Stored, ValueId};
use tfmill_tensor::{DType, Tensor};

use crate::calibrate::Observations;
use crate::domain::{is_read_near_zero, passes_zeros_to_a_norm};
use crate::layer::{Layer, real_values};
use crate::moments::Moments;
use crate::steps::{INT4, Steps};
use crate::weights::{SharedWeights, Weights};
use crate::{Scheme, blocks, parallel};

pub type RoundedLayers = FxHashMap<OpId, Rounded>;

/// A layer's weights as integers, with the bias that goes with them.
#[derive(Clone)]
pub struct Rounded {
    pub stored: Tensor,
    /// `Dequantize`, or `DequantizeBlocks`, which gives a matrix with a row for each output.
    pub decoder: Core,
    pub bias: Option<Tensor>,
}

impl Rounded {
    /// `None` for blocks.
    pub fn quantization(&self) -> Option<&Arc<Quantization>> {
        if let Core::Dequantize { quantization } = &self.decoder { Some(quantization) } else { None }
    }
}

/// How much care goes into rounding weights.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Rounding {
    Nearest,
    /// The bias makes up for what rounding adds to each output's mean.
    Corrected,
    /// Each weight also makes up for the errors of those rounded before it, as far as their inputs are correlated.
    Compensated,
}

pub fn round_layers(
    function: &Function,
    seen: Option<&Observations>,
    rounding: Rounding,
    scheme: Scheme,
    kernels: &IntegerKernels,
    shared: &SharedWeights,
    threads: usize,
) -> Result<RoundedLayers> {
    let mut layers = Vec::new();
    for (op, weights) in function.all_ops().into_iter().filter_map(|op| Some((op, Weights::of(function, op)?))) {
        let layer = Layer::of(function, op);
        let is_table = matches!(function.core(op), Some(Core::Gather { .. }));
        let is_tied = is_table && kernels.has_hybrid_layers && shared.belong_to_a_layer(function, weights);
        if layer.is_none() && !((scheme.is_dynamic() || is_tied) && weights.are_worth_rounding(function)) {
            continue;
        }
        let is_matrix = function.shape(weights.value).rank() == Some(2);
        let input = layer.filter(|_| !scheme.is_dynamic()).map(|layer| layer.input);
        let method = Method {
            rounding: match rounding {
                _ if is_read_near_zero(function, function.result(op)) => Rounding::Nearest,
                // Compensation depends on the input, so weights that several ops share would be stored once for each.
                Rounding::Compensated if shared.are_shared(function, weights) => Rounding::Corrected,
                other => other,
            },
            moments: seen.and_then(|seen| seen.moments.get(&op)).filter(|moments| !moments.is_empty()),
            takes_bias: !passes_zeros_to_a_norm(function, op),
            per_channel: kernels.has_per_channel_matrices || !is_matrix,
            in_four_bits: scheme == Scheme::Int4 && is_matrix && (is_table || layer.is_some()),
            input_scale: input.and_then(|input| scale_of(function, seen, input)),
        };
        let bias = layer.and_then(|layer| real_values(function, layer.bias?));
        layers.push((op, weights, bias, method));
    }
    let rounded = parallel::map(threads, layers, |(op, weights, bias, method)| {
        Ok(round(function, weights, bias, method)?.map(|rounded| (op, rounded)))
    });
    Ok(rounded?.into_iter().flatten().collect())
}

/// The scale that a value has learnt, or would get in int8.
fn scale_of(function: &Function, seen: Option<&Observations>, value: ValueId) -> Option<f32> {
    if let Some((Core::Dequantize { quantization }, _)) = function.defined_by(value) {
        return quantization.scales.first().copied();
    }
    let range = seen?.histograms.get(&value)?.whole([f32::MIN, f32::MAX])?;
    Some(Quantization::covering(DType::I8, range).scales[0])
}

/// How one layer is rounded.
struct Method<'a> {
    rounding: Rounding,
    /// Without them, each weight goes to the nearest integer.
    moments: Option<&'a Moments>,
    /// Whether a bias may make up for the error on the mean input.
    takes_bias: bool,
    per_channel: bool,
    /// Where the weights allow it.
    in_four_bits: bool,
    /// Bounds the scales from below, so that the bias fits in int32.
    input_scale: Option<f32>,
}

/// Training may have put the weights on a grid that the integer kernels take.
fn as_learnt(function: &Function, weights: Weights, in_four_bits: bool) -> Option<(Tensor, Core)> {
    let Stored { tensor, encoding: Encoding::Affine(learnt) } = function.stored(weights.value)? else { return None };
    let levels = tensor.values::<i8>().ok().filter(|_| learnt.is_symmetric_int8(Some(weights.axis)))?;
    let (least, greatest) = (INT4.0 as i8, INT4.1 as i8);
    // LiteRT packs each row by itself.
    let is_even = levels.len() / tensor.shape()[weights.axis] % 2 == 0;
    let fits = in_four_bits && is_even && levels.iter().all(|level| (least..=greatest).contains(level));
    let limits = fits.then_some((least.into(), greatest.into()));
    Some((tensor.clone(), Core::Dequantize { quantization: Quantization { limits, ..(**learnt).clone() }.into() }))
}

/// `None` if a weight is not finite.
fn round(
    function: &Function,
    weights: Weights,
    mut bias: Option<Tensor>,
    method: Method<'_>,
) -> Result<Option<Rounded>> {
    let Method { rounding, moments, takes_bias, per_channel, in_four_bits, input_scale } = method;
    if let Some((stored, decoder)) = as_learnt(function, weights, in_four_bits) {
        return Ok(Some(Rounded { stored, decoder, bias }));
    }
    let Some(floats) = real_values(function, weights.value) else { return Ok(None) };
    // With the outputs last, the weights are a matrix with a row for each input.
    let mut order: Vec<usize> = (0..floats.rank()).collect();
    order.swap(weights.axis, floats.rank() - 1);
    let matrix = floats.transposed(&order)?;
    let values = matrix.values::<f32>()?;
    let outputs = floats.shape()[weights.axis];
    let mut offsets = bias.as_ref().map_or(Ok(vec![0.0; outputs]), |bias| bias.values().map(<[f32]>::to_vec))?;
    if !values.iter().chain(&offsets).all(|value| value.is_finite()) {
        return Ok(None);
    }
    let has_blocks = in_four_bits && (values.len() / outputs).is_multiple_of(blocks::BLOCK);
    let steps = has_blocks.then(|| blocks::steps(values, outputs)).flatten();
    let steps = steps.unwrap_or_else(|| Steps::by_channel(scales(values, &offsets, input_scale, per_channel)));
    let mut levels = steps.nearest_levels(values);
    if let Some(moments) = moments.filter(|_| rounding != Rounding::Nearest) {
        if rounding == Rounding::Compensated {
            moments.compensate(values, &steps, takes_bias, &mut levels);
        }
        if takes_bias {
            moments.correct_bias(values, &steps, &levels, &mut offsets);
            bias = Some(Tensor::vector(offsets));
        }
    }
    let levels = Tensor::new(matrix.shape(), levels)?;
    let by_channel = |quantization: Quantization| {
        Ok::<_, Error>((levels.transposed(&order)?, Core::Dequantize { quantization: quantization.into() }))
    };
    let (stored, decoder) = match (steps.limits, per_channel) {
        (INT4, _) => blocks::packed(levels.clone(), steps)?,
        (_, true) => by_channel(Quantization::symmetric(DType::I8, Some(weights.axis), steps.scales))?,
        (_, false) => by_channel(Quantization::per_tensor(DType::I8, steps.scales[0], 0))?,
    };
    Ok(Some(Rounded { stored, decoder, bias }))
}

fn scales(weights: &[f32], bias: &[f32], input_scale: Option<f32>, per_channel: bool) -> Vec<f32> {
    // Leaves room for an input range that turns out narrower than was assumed.
    const MAX_BIAS_STEPS: f32 = (1 << 26) as f32;
    let floor = |bias: &f32| input_scale.map_or(0.0, |scale| 127.0 * bias.abs() / scale / MAX_BIAS_STEPS);
    let mut largest: Vec<f32> = bias.iter().map(floor).collect();
    for row in weights.chunks(bias.len()) {
        largest.iter_mut().zip(row).for_each(|(largest, weight)| *largest = largest.max(weight.abs()));
    }
    let overall = Some(largest.iter().copied().fold(0.0, f32::max)).filter(|&overall| overall > 1e-20).unwrap_or(1.0);
    // A channel of zeros, or nearly, still needs a scale that kernels can turn into a multiplier.
    largest.into_iter().map(|own| if per_channel { own.max(overall * 1e-5) } else { overall } / 127.0).collect()
}
