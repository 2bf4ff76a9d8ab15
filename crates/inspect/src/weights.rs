//! The tensors that a model stores, and the statistics of their values.

use serde::Serialize;
use tfmill_format::constant;
use tfmill_ir::ops::Core;
use tfmill_ir::{Encoding, Function, OpId, Quantization, Result, Stored};
use tfmill_tensor::{DType, Tensor};

const HISTOGRAM_BINS: usize = 32;
/// How many elements are widened to float64 at a time.
const CHUNK: usize = 1 << 16;
/// Above this, sums of squares may overflow.
const HUGE: f64 = 1e100;

/// A constant, or the value that a variable has when the model is loaded.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Weight {
    /// That of the variable, if it is one.
    pub variable: Option<String>,
    /// As it is stored.
    #[serde(serialize_with = "tfmill_interface::as_text")]
    pub dtype: DType,
    /// As it is computed with.
    pub shape: Vec<usize>,
    /// The memory that it takes.
    pub bytes: usize,
    /// Its scales and zero points, in words.
    pub quantization: Option<String>,
    /// If they are asked for, and it holds finite real numbers.
    pub statistics: Option<WeightStatistics>,
}

/// Of the finite values of a weight, after they are dequantised.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct WeightStatistics {
    /// The least.
    pub min: f64,
    /// The greatest.
    pub max: f64,
    /// The arithmetic mean.
    pub mean: f64,
    /// The standard deviation, as `numpy.std` has it.
    pub std: f64,
    /// How many are zero.
    pub zeros: usize,
    /// How many are left out, as they are infinite or NaN.
    pub non_finite: usize,
    /// The counts in equal bins from `min` to `max`.
    pub histogram: Vec<usize>,
}

/// A tensor, and the op that gives the numbers that it stands for.
pub struct Encoded {
    pub tensor: Tensor,
    pub decoder: Option<Core>,
    pub variable: Option<String>,
}

impl Encoded {
    /// For a constant of any dialect.
    pub fn of(function: &Function, op: OpId) -> Option<Encoded> {
        let tensor = constant(function.kind(op)).filter(|_| function.operands(op).is_empty())?.clone();
        let result = *function.results(op).first()?;
        let in_type = function.ty(result).as_tensor().and_then(|ty| ty.quantization.clone());
        let in_blocks = || function.generic(op)?.attributes.get("scales").ok();
        let in_use = || {
            let mut users = function.uses(result).iter().filter_map(|each| function.core(each.op));
            users.find(|user| matches!(user, Core::Dequantize { .. } | Core::DequantizeBlocks { .. })).cloned()
        };
        let decoder = in_type
            .map(|quantization| Core::Dequantize { quantization })
            .or_else(|| in_blocks().map(|scales| Core::DequantizeBlocks { scales }))
            .or_else(in_use);
        Some(Encoded { tensor, decoder, variable: None })
    }

    pub fn described(&self, with_statistics: bool) -> Result<Weight> {
        let Encoded { tensor, decoder, variable } = self;
        let mut shape = tensor.shape().to_vec();
        let stored = decoder.as_ref().and_then(|decoder| Stored::decoded_by(decoder, tensor));
        let quantization = match (stored.map(|stored| stored.encoding), &mut shape[..]) {
            (Some(Encoding::Affine(quantization)), _) => Some(in_words(quantization)),
            (Some(Encoding::Blocks { scales }), [_, columns]) => {
                *columns = columns.saturating_mul(2);
                Some(format!("4 bits, in {} blocks with a scale each", scales.len()))
            }
            _ => None,
        };
        // Scales that do not fit the tensor are reported when the model is lowered.
        let values = || match decoder {
            Some(decoder) => tfmill_eval::compute(decoder, &[tensor]).ok()?.pop(),
            None => Some(tensor.clone()).filter(|tensor| tensor.dtype().is_float() || tensor.dtype().is_integer()),
        };
        let statistics = with_statistics.then(values).flatten().map_or(Ok(None), |values| statistics(&values))?;
        let bytes = tensor.size_in_bytes();
        Ok(Weight { variable: variable.clone(), dtype: tensor.dtype(), shape, bytes, quantization, statistics })
    }
}

fn in_words(Quantization { axis, scales, zero_points, .. }: &Quantization) -> String {
    fn range<T: Copy + PartialOrd + ToString>(values: &[T]) -> String {
        let least = values.iter().copied().reduce(|least, each| if each < least { each } else { least });
        let most = values.iter().copied().reduce(|most, each| if each > most { each } else { most });
        let ends = least.into_iter().chain(most.filter(|_| most != least));
        Vec::from_iter(ends.map(|end| end.to_string())).join(" to ")
    }
    let channels = axis.map_or(String::new(), |axis| format!("{} channels along axis {axis}: ", scales.len()));
    format!("{channels}scale {}, zero point {}", range(scales), range(zero_points))
}

fn for_each_finite(tensor: &Tensor, mut visit: impl FnMut(f64)) -> Result<()> {
    let flat = tensor.reshaped(&[tensor.len()])?;
    for start in (0..flat.len()).step_by(CHUNK) {
        let chunk = flat.narrowed(0, start, CHUNK.min(flat.len() - start))?.cast(DType::F64)?;
        for &value in chunk.values::<f64>()? {
            if value.is_finite() {
                visit(value);
            }
        }
    }
    Ok(())
}

fn statistics(tensor: &Tensor) -> Result<Option<WeightStatistics>> {
    let mut min = f64::INFINITY;
    let mut max = f64::NEG_INFINITY;
    // A power of two, so that it changes no digit.
    let shrink = 0.5f64.powi(600);
    let mut sum = 0.0;
    let mut shrunk_sum = 0.0;
    let mut count = 0;
    let mut zeros = 0;
    for_each_finite(tensor, |value| {
        min = min.min(value);
        max = max.max(value);
        sum += value;
        shrunk_sum += value * shrink;
        count += 1;
        zeros += usize::from(value == 0.0);
    })?;
    if count == 0 {
        return Ok(None);
    }
    let (scale, sum) = if max.max(-min) > HUGE { (shrink, shrunk_sum) } else { (1.0, sum) };
    let (low, high) = (min * scale, max * scale);
    let mean = sum / count as f64;
    let mut squares = 0.0;
    let mut histogram = vec![0; if min < max { HISTOGRAM_BINS } else { 1 }];
    let last = histogram.len() - 1;
    for_each_finite(tensor, |value| {
        let value = value * scale;
        squares += (value - mean) * (value - mean);
        let bin = ((value - low) / (high - low) * HISTOGRAM_BINS as f64) as usize;
        histogram[bin.min(last)] += 1;
    })?;
    // Rounding must not take them past the greatest float.
    let mean = (mean / scale).clamp(min, max);
    let std = ((squares / count as f64).sqrt() / scale).min(f64::MAX);
    Ok(Some(WeightStatistics { min, max, mean, std, zeros, non_finite: tensor.len() - count, histogram }))
}
