//! The range that each activation's integers cover, from what calibration has seen.

use rustc_hash::{FxHashMap, FxHashSet};
use tfmill_ir::ops::{Binary, Core, Effect, Unary};
use tfmill_ir::{Function, OpId, ValueId};
use tfmill_tensor::DType;

use crate::calibrate::Observations;
use crate::equalize::Floors;
use crate::histogram::{Histogram, Peaks, Range};

/// By the type of activations.
#[derive(Default)]
pub struct Ranges {
    pub int8: FxHashMap<ValueId, Range>,
    pub int16: FxHashMap<ValueId, Range>,
    /// Of the activations that kept to one side of zero.
    pub signs: FxHashMap<ValueId, f32>,
    /// The greatest magnitude that each has had, which may be far beyond its range.
    pub reaches: FxHashMap<ValueId, f32>,
}

impl Ranges {
    pub fn new(function: &Function, seen: &Observations, floors: &Floors, ranging: Ranging) -> Ranges {
        let unexercised = unexercised(function, seen);
        let [int8, int16] = [DType::I8, DType::I16].map(|storage| {
            let mut ranges = choose(function, seen, floors, storage, ranging);
            ranges.retain(|value, _| !unexercised.contains(value));
            ranges
        });
        let signs = seen.histograms.iter().filter_map(|(&value, histogram)| Some((value, histogram.sign?))).collect();
        let reaches = seen.histograms.iter().map(|(&value, histogram)| (value, histogram.reach)).collect();
        Ranges { int8, int16, signs, reaches }
    }

    pub fn get(&self, value: ValueId, storage: DType) -> Option<Range> {
        if storage == DType::I16 { &self.int16 } else { &self.int8 }.get(&value).copied()
    }
}

/// The activations that were zero in all samples, and need not be: a mask is, if no sample has padding. Any range for them,
/// or for a sum with them, would be a guess, so they stay in floats.
fn unexercised(function: &Function, seen: &Observations) -> FxHashSet<ValueId> {
    let was_zero = |value: &ValueId| {
        seen.histograms.get(value).is_some_and(|histogram| histogram.whole([f32::MIN, f32::MAX]) == Some([0.0; 2]))
    };
    // These do not depend on any input's elements, as the first state of a recurrent layer does not.
    let mut fixed = FxHashSet::default();
    for op in function.all_ops() {
        let operands = function.operands(op);
        let is_fixed = match function.core(op) {
            Some(Core::Shape { .. }) => true,
            Some(Core::Binary(Binary::Mul)) if operands.iter().any(|x| fixed.contains(x) && was_zero(x)) => true,
            _ => function.effect(op) == Effect::None && function.reads(op).iter().all(|x| fixed.contains(x)),
        };
        if is_fixed {
            fixed.extend(function.results(op).iter().copied());
        }
    }
    let zeros = seen.histograms.keys().copied().filter(|value| was_zero(value) && !fixed.contains(value));
    // A mask may add more than LiteRT can quantise without overflow.
    let is_sum = |op: &OpId| matches!(function.core(*op), Some(Core::Binary(Binary::Add | Binary::Sub)));
    let sums = |zero| function.uses(zero).iter().map(|each| each.op).filter(is_sum).map(|op| function.result(op));
    zeros.flat_map(|zero| sums(zero).chain([zero])).collect()
}

/// A tensor is steady if its peak differs between samples by less than this factor.
const MAX_STEADY_SPREAD: f32 = 1.5;
/// A peak that varies by less than this factor is usually bounded, as those of pixels are, and is not stressed.
const MIN_STRESSED_SPREAD: f32 = 1.2;
const STRESS_DEVIATIONS: f32 = 3.0;

/// How ranges are chosen.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Ranging {
    /// Gives up a few extreme values for finer steps.
    pub by_error: bool,
    pub purpose: Purpose,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Purpose {
    /// The model that is written.
    File,
    /// Activations in floats, so that their noise does not drown what the rounding of weights does.
    JudgingWeights,
    /// Ranges so narrow that a typical sample is clipped as a rare, strong one would be.
    Stress,
}

fn choose(
    function: &Function,
    seen: &Observations,
    floors: &Floors,
    storage: DType,
    ranging: Ranging,
) -> FxHashMap<ValueId, Range> {
    /// Sixteen bits have steps to spare, so they leave room for what calibration has not seen.
    const HEADROOM: f32 = 2.0;
    let range = |(&value, histogram): (&ValueId, &Histogram)| {
        let mut useful = useful_range(function, value);
        useful[0] = floors.get(&value).copied().unwrap_or(useful[0]);
        // These ops pick the largest values, or hand them to the caller, so those must not be clipped.
        let decides = |op| {
            matches!(function.core(op), Some(Core::Yield | Core::Softmax { .. } | Core::ArgMax { .. } | Core::TopK))
        };
        let spreads = histogram.peaks.map(Peaks::spread);
        // If samples differ in strength, clipping rare values would clip much of one strong sample.
        let is_steady = spreads[1] < MAX_STEADY_SPREAD;
        let range = match storage {
            DType::I16 => histogram.whole([f32::MIN, f32::MAX])?.map(|end| end * HEADROOM),
            _ if ranging.by_error && is_steady && !function.uses(value).iter().any(|each| decides(each.op)) => {
                histogram.least_error(useful)?
            }
            _ => histogram.whole(useful)?,
        };
        // Probabilities have the same limits in every sample.
        if matches!(function.defined_by(value), Some((Core::Softmax { .. }, _))) {
            return Some((value, range));
        }
        if let Some(limit) = function.producer(value).and_then(|op| upper_limit(function, op)) {
            useful[1] = useful[1].min(limit);
        }
        let range = histogram.with_room(range, if storage == DType::I16 { [f32::MIN, f32::MAX] } else { useful });
        let stressed = |end: usize| match ranging.purpose {
            Purpose::Stress if spreads[1] >= MIN_STRESSED_SPREAD && range[end] != useful[end] => {
                range[end] / spreads[end].powf(STRESS_DEVIATIONS)
            }
            _ => range[end],
        };
        Some((value, [0, 1].map(stressed)))
    };
    seen.histograms.iter().filter_map(range).collect()
}

/// If an op is the minimum of its first operand and a number that is not negative: that number.
pub fn upper_limit(function: &Function, op: OpId) -> Option<f32> {
    let (Core::Binary(Binary::Min), &[x, limit]) = (function.core(op)?, function.operands(op)) else { return None };
    scalar(function, limit).filter(|&limit| limit >= 0.0 && function.shape(x).rank() > Some(0))
}

/// A constant that broadcasts no tensor of rank 1 or more.
fn scalar(function: &Function, value: ValueId) -> Option<f32> {
    let is_scalar = matches!(function.constant(value)?.shape(), [] | [1]);
    function.number(value).filter(|_| is_scalar).map(|number| number as f32)
}

/// The range outside which clipping a tensor changes none of its users' results, to within a fraction of a step.
pub fn useful_range(function: &Function, value: ValueId) -> Range {
    const MAX_OPS: usize = 3;
    useful_through(function, value, MAX_OPS)
}

/// It looks through that many shifts and clamps, as a hard sigmoid has.
fn useful_through(function: &Function, value: ValueId, ops: usize) -> Range {
    const ANY: Range = [f32::NEG_INFINITY, f32::INFINITY];
    let is_sigmoid = |gate: &ValueId| function.defined_by(*gate) == Some((&Unary::Sigmoid.into(), &[value]));
    let later = |op| if ops > 0 { useful_through(function, function.result(op), ops - 1) } else { ANY };
    let needs = |op: OpId| match function.core(op) {
        Some(Core::Unary(Unary::Relu)) => [0.0, later(op)[1]],
        Some(Core::Unary(Unary::Relu6)) => [0.0, 6.0],
        Some(Core::Unary(Unary::HardSwish)) => [-3.0, ANY[1]],
        Some(Core::Unary(Unary::Gelu | Unary::GeluTanh)) => [-3.5, ANY[1]],
        Some(Core::Unary(Unary::Tanh)) => [-3.5, 3.5],
        Some(Core::Unary(Unary::Sigmoid)) => [-7.0, 7.0],
        Some(Core::Binary(Binary::Mul)) if function.operands(op).iter().any(is_sigmoid) => [-7.0, ANY[1]],
        Some(Core::Binary(Binary::Add)) if let Some(shift) = scalar(function, function.operands(op)[1]) => {
            later(op).map(|end| end - shift)
        }
        Some(Core::Shape { .. }) => [0.0, 0.0],
        _ => [ANY[0], upper_limit(function, op).unwrap_or(ANY[1])],
    };
    let widen = |[low, high]: Range, [other_low, other_high]: Range| [low.min(other_low), high.max(other_high)];
    function.uses(value).iter().map(|each| needs(each.op)).fold([0.0, 0.0], widen)
}
