//! Puts `Quantize` and `Dequantize` around the ops that are to run on integers.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use tfmill_ir::ops::{Binary, Core, Unary};
use tfmill_ir::{Builder, Function, OpId, OutputScale, Quantization, RegionId, Result, Use, ValueId};
use tfmill_tensor::{DType, Tensor};

use crate::domain::leads_to_pole;
use crate::forms::{Forms, data_operands};
use crate::histogram::Range;
use crate::layer::{Layer, real_values};
use crate::loops::Carried;
use crate::ranges::{Ranges, upper_limit};
use crate::rounding::{Rounded, RoundedLayers};

pub type Grid = Arc<Quantization>;

/// Integer kernels cannot multiply by more than 256 on the way from their inputs' scale to their output's.
const MAX_GAIN: f32 = 200.0;
/// LiteRT's QUANTIZE counts steps in int32, so a mask of -1e9 could come out as the highest value. This leaves a margin.
const MAX_STEPS: f32 = (1 << 26) as f32;

pub struct Inserter<'a> {
    pub function: &'a mut Function,
    /// For the op that is being done.
    forms: Forms<'a>,
    ranges: &'a Ranges,
    weights: &'a RoundedLayers,
    /// The ops that are still to be done, each with the type of its activations.
    chosen: FxHashMap<OpId, DType>,
    /// The roundings of a value that a region has already.
    made: FxHashMap<(ValueId, Option<RegionId>), Vec<OnGrid>>,
}

struct OnGrid {
    grid: Grid,
    value: ValueId,
}

/// The grids around an integer op.
struct Grids {
    /// One for each of its data operands.
    inputs: Vec<Grid>,
    output: Option<Grid>,
}

/// A constant's integers behind a `Dequantize`.
pub fn dequantized(b: &mut Builder<'_>, stored: Tensor, quantization: Grid) -> Result<ValueId> {
    let stored = b.add_constant(stored);
    b.build(Core::Dequantize { quantization }, &[stored])
}

/// `None` if it has a value that is not finite.
fn range_of(constant: &Tensor) -> Option<Range> {
    let values = constant.values::<f32>().ok().filter(|values| values.iter().all(|value| value.is_finite()))?;
    Some([f32::min, f32::max].map(|pick| values.iter().copied().fold(0.0, pick)))
}

/// The grid that covers a constant, unless it has a value that is not finite.
pub fn grid_of(constant: &Tensor, storage: DType) -> Option<Grid> {
    Some(Quantization::covering(storage, range_of(constant)?).into())
}

/// The least and the greatest value of a grid with one scale.
fn ends(grid: &Quantization) -> Range {
    let (least, greatest) = grid.effective_limits();
    [least, greatest].map(|level| (level - grid.zero_points[0]) as f32 * grid.scales[0])
}

/// A float value as integers on a grid.
pub fn quantized(b: &mut Builder<'_>, value: ValueId, grid: &Grid) -> Result<ValueId> {
    let op = Core::Quantize { quantization: grid.clone() };
    match (b.defined_by(value), real_values(b, value)) {
        (Some((Core::Dequantize { quantization }, &[stored])), _) if quantization == grid => Ok(stored),
        (_, Some(constant)) => Ok(b.add_constant(tfmill_eval::compute(&op, &[&constant])?.remove(0))),
        // Such as the first state of a recurrent layer, for a batch of any size.
        (Some((Core::BroadcastTo, &[x, shape])), _) if b.constant(x).is_some() => {
            let stored = quantized(b, x, grid)?;
            b.build(Core::BroadcastTo, &[stored, shape])
        }
        _ => b.build(op, &[value]),
    }
}

impl<'a> Inserter<'a> {
    pub fn new(
        function: &'a mut Function,
        forms: Forms<'a>,
        ranges: &'a Ranges,
        weights: &'a RoundedLayers,
    ) -> Inserter<'a> {
        Inserter { function, forms, ranges, weights, chosen: FxHashMap::default(), made: FxHashMap::default() }
    }

    /// Quantises those of `ops`, in program order, for which there are ranges and a kernel of their type.
    pub fn quantize(&mut self, ops: &[(OpId, DType)]) -> Result<()> {
        let usual = self.forms.storage;
        self.chosen = ops.iter().copied().collect();
        let carried = self.find_carried();
        carried.iter().try_for_each(|each| each.enter(self.function))?;
        for &(op, storage) in ops {
            self.forms.storage = storage;
            if self.chosen.remove(&op).is_none() {
                continue;
            }
            if self.is_done_by_grid(op) {
                self.function.replace(op, &[self.function.operands(op)[0]]);
            } else if let Some(Grids { inputs, output }) = self.grids(op) {
                self.surround(op, &inputs, output)?;
            }
        }
        self.forms.storage = usual;
        carried.iter().try_for_each(|each| each.leave(self.function))
    }

    /// The values of loops that integer ops make.
    fn find_carried(&self) -> Vec<Carried> {
        let function = &*self.function;
        let loops = function.all_ops().into_iter().filter(|&op| function.core(op) == Some(&Core::While));
        let carried = |(op, at): (OpId, usize)| {
            let leaving = function.yielded(function.regions(op)[1])[at];
            let storage = *self.chosen.get(&function.producer(leaving)?)?;
            let initial = function.operands(op)[at];
            let initial = match function.defined_by(initial) {
                Some((Core::BroadcastTo, &[x, _])) => x,
                _ => initial,
            };
            let first = match real_values(function, initial) {
                Some(constant) => range_of(&constant)?,
                None => self.ranges.get(function.arguments(function.regions(op)[1])[at], storage)?,
            };
            let later = self.ranges.get(leaving, storage)?;
            let grid = Quantization::covering(storage, [first[0].min(later[0]), first[1].max(later[1])]).into();
            Some(Carried { op, at, grid })
        };
        loops.flat_map(|op| (0..function.operands(op).len()).map(move |at| (op, at))).filter_map(carried).collect()
    }

    /// Whether an op is an upper limit that no value of its operand's grid is above.
    fn is_done_by_grid(&self, op: OpId) -> bool {
        match (upper_limit(self.function, op), self.function.defined_by(self.function.operands(op)[0])) {
            (Some(limit), Some((Core::Dequantize { quantization }, _))) if self.is_plain(quantization) => {
                ends(quantization)[1] <= limit + quantization.scales[0] / 4.0
            }
            _ => false,
        }
    }

    fn sole_user(&self, value: ValueId) -> Option<OpId> {
        let mut users = self.function.uses(value).iter().map(|each| each.op);
        let first = users.next()?;
        users.all(|other| other == first).then_some(first)
    }

    pub fn is_plain(&self, grid: &Grid) -> bool {
        grid.storage == self.forms.storage && grid.axis.is_none() && grid.limits.is_none()
    }

    /// The grid that a value is on already, or else the one for its range.
    pub fn grid_in(&self, value: ValueId) -> Option<Grid> {
        let storage = self.forms.storage;
        match self.function.defined_by(value) {
            Some((Core::Dequantize { quantization }, _)) if self.is_plain(quantization) => Some(quantization.clone()),
            _ if self.function.stored(value).is_some() => grid_of(&real_values(self.function, value)?, storage),
            // An op of the other type has made it.
            Some((Core::Dequantize { quantization }, &[stored])) if self.ranges.get(value, storage).is_none() => {
                let unrounded = match self.function.defined_by(stored) {
                    Some((Core::Quantize { .. }, &[x])) if storage == DType::I8 => self.ranges.get(x, storage),
                    _ => None,
                };
                let whole = quantization.axis.is_none().then(|| ends(quantization));
                unrounded.or(whole).map(|range| Quantization::covering(storage, range).into())
            }
            _ => self.ranges.get(value, storage).map(|range| Quantization::covering(storage, range).into()),
        }
    }

    /// The grid that a result's only user would have it on, which saves rounding twice, or else the one for its range.
    fn grid_out(&self, value: ValueId) -> Option<Grid> {
        let keeps_grid = |user: &OpId| match self.function.core(*user) {
            _ if self.chosen.get(user) != Some(&self.forms.storage) => false,
            Some(Core::Quantize { .. }) => false,
            Some(Core::Reshape | Core::Transpose | Core::Squeeze { .. } | Core::ExpandDims) => true,
            _ => self.forms.of(self.function, *user).is_some_and(|form| form.output == OutputScale::Shared),
        };
        let next = |&value: &ValueId| self.sole_user(value).filter(keeps_grid).map(|user| self.function.result(user));
        let chain = Vec::from_iter(std::iter::successors(Some(value), next));
        let asked = self.sole_user(*chain.last()?).and_then(|user| match self.function.core(user)? {
            Core::Quantize { quantization } => Some(quantization.clone()).filter(|grid| self.is_plain(grid)),
            _ => None,
        });
        asked.or_else(|| chain.iter().rev().find_map(|&value| self.grid_in(value)))
    }

    /// The op whose result is quantised for this one: itself, or a ReLU that its kernel applies too.
    fn last_fused(&self, op: OpId) -> OpId {
        // A layer has taken in its own activation already.
        let has_activation = matches!(self.function.core(op), Some(Core::Binary(_)))
            && self.forms.of(self.function, op).is_some_and(|form| form.fuses_activation);
        let is_clamp = |user: &OpId| matches!(self.function.core(*user), Some(Core::Unary(Unary::Relu | Unary::Relu6)));
        let is_beside = |user: &OpId| self.function.parent(*user) == self.function.parent(op);
        has_activation
            .then(|| self.sole_user(self.function.result(op)))
            .flatten()
            .filter(is_clamp)
            .filter(is_beside)
            .unwrap_or(op)
    }

    /// `None` if the op must stay in floats.
    fn grids(&self, op: OpId) -> Option<Grids> {
        let function = &*self.function;
        let positions = data_operands(function, op);
        let operand_grids =
            || positions.iter().map(|&at| self.grid_in(function.operands(op)[at])).collect::<Option<Vec<_>>>();
        let own = || self.grid_out(function.result(self.last_fused(op)));
        Some(match self.forms.of(function, op)?.output {
            OutputScale::Unscaled => Grids { inputs: operand_grids()?, output: None },
            OutputScale::Fixed(range) => Grids {
                inputs: operand_grids()?,
                output: Some(Quantization::spanning(self.forms.storage, range).into()),
            },
            OutputScale::Inherited => {
                let inputs = operand_grids()?;
                Grids { output: inputs.first().cloned(), inputs }
            }
            OutputScale::Shared => Grids { inputs: vec![own()?; positions.len()], output: own() },
            OutputScale::Free => {
                let inputs = operand_grids()?;
                Grids { output: Some(self.within_gain(op, &inputs, &own()?)?), inputs }
            }
        })
    }

    /// The grid for an op's result, made coarser if the kernel's multiplier would exceed [`MAX_GAIN`].
    fn within_gain(&self, op: OpId, inputs: &[Grid], output: &Grid) -> Option<Grid> {
        let scales = inputs.iter().map(|grid| grid.scales[0]);
        let step = match (self.function.core(op)?, Layer::of(self.function, op)) {
            (_, Some(_)) => {
                inputs[0].scales[0] * self.weights.get(&op)?.quantization()?.scales.iter().copied().fold(0.0, f32::max)
            }
            (Core::Binary(Binary::Mul) | Core::MatMul { .. }, _) => scales.product(),
            (Core::Unary(Unary::Rsqrt | Unary::Exp) | Core::Binary(Binary::SquaredDifference), _) => 0.0,
            // A sum with a far coarser operand stays in floats: no grid holds both attention scores and a mask of -1e9.
            _ => Some(scales.fold(0.0, f32::max)).filter(|&step| step < MAX_GAIN * output.scales[0])?,
        };
        let scale = output.scales[0].max(step / MAX_GAIN);
        Some(Quantization::per_tensor(self.forms.storage, scale, output.zero_points[0]).into())
    }

    fn surround(&mut self, op: OpId, inputs: &[Grid], output: Option<Grid>) -> Result<()> {
        let last = self.last_fused(op);
        let mut operands = self.function.operands(op).to_vec();
        self.chosen.remove(&last);
        for (at, grid) in data_operands(self.function, op).into_iter().zip(inputs) {
            operands[at] = self.on_grid(operands[at], grid, op)?;
        }
        if let Some((layer, rounded)) = Layer::of(self.function, op).zip(self.weights.get(&op))
            && let Some(weights) = rounded.quantization()
        {
            let is_narrow = inputs[0].storage != DType::I16
                || self.forms.kernels.has_narrow_sums && fits_32_bits(rounded, layer.axis, &inputs[0], weights)?;
            let mut b = Builder::before(self.function, op);
            operands.truncate(layer.bias_at);
            operands[1] = dequantized(&mut b, rounded.stored.clone(), weights.clone())?;
            operands.extend(integer_bias(
                &mut b,
                rounded,
                &inputs[0],
                weights,
                if is_narrow { DType::I32 } else { DType::I64 },
            )?);
        }
        self.function.set_operands(op, &operands);
        let (Some(grid), Some(next)) = (output, self.function.next(last)) else { return Ok(()) };
        for result in self.function.results(last).to_vec() {
            let quantize = Core::Quantize { quantization: grid.clone() };
            if self.sole_user(result).is_some_and(|user| self.function.core(user) == Some(&quantize)) {
                continue;
            }
            let users = self.function.uses(result).to_vec();
            let location = self.function.location(op).clone();
            let mut b = Builder { location, ..Builder::before(self.function, next) };
            let stored = b.build(quantize, &[result])?;
            let rounded = b.build(Core::Dequantize { quantization: grid.clone() }, &[stored])?;
            let sign = self.ranges.signs.get(&result);
            let must_avoid_zero =
                |&each: &Use| sign.is_some() && leads_to_pole(&b, each, |user| !self.chosen.contains_key(&user));
            let (guarded, plain): (Vec<_>, Vec<_>) = users.into_iter().partition(must_avoid_zero);
            if let Some(&sign) = sign.filter(|_| !guarded.is_empty()) {
                // The middle of the values of that sign that round to zero.
                let nearest = b.scalar(DType::F32, f64::from(sign * grid.scales[0]) / 4.0)?;
                let nonzero = b.build(if sign > 0.0 { Binary::Max } else { Binary::Min }, &[rounded, nearest])?;
                guarded.into_iter().for_each(|each| self.function.set_operand(each.op, each.operand, nonzero));
            }
            plain.into_iter().for_each(|each| self.function.set_operand(each.op, each.operand, rounded));
        }
        Ok(())
    }

    /// A value that comes straight from a `Dequantize` in the user's own region, where a writer can see it.
    fn on_grid(&mut self, value: ValueId, grid: &Grid, user: OpId) -> Result<ValueId> {
        let made = self.made.entry((value, self.function.parent(user))).or_default();
        if let Some(found) = made.iter().find(|other| other.grid == *grid) {
            return Ok(found.value);
        }
        let mut b = Builder::before(self.function, user);
        let mut limited = value;
        if self.ranges.reaches.get(&value).is_some_and(|reach| reach / grid.scales[0] > MAX_STEPS) {
            for (limit, end) in [Binary::Max, Binary::Min].into_iter().zip(ends(grid)) {
                let end = b.scalar(DType::F32, end.into())?;
                limited = b.build(limit, &[limited, end])?;
            }
        }
        let stored = quantized(&mut b, limited, grid)?;
        let rounded = b.build(Core::Dequantize { quantization: grid.clone() }, &[stored])?;
        made.push(OnGrid { grid: grid.clone(), value: rounded });
        Ok(rounded)
    }
}

/// Whether no input of 16 bits can make a layer's sums overflow.
fn fits_32_bits(rounded: &Rounded, axis: usize, input: &Grid, weights: &Grid) -> Result<bool> {
    let Some(bias) = &rounded.bias else { return Ok(false) };
    let in_steps = |(bias, scale): (&f32, &f32)| f64::from(bias.abs() / scale / input.scales[0]);
    let mut sums = Vec::from_iter(bias.values()?.iter().zip(weights.scales.iter().cycle()).map(in_steps));
    let inner = rounded.stored.shape()[axis + 1..].iter().product();
    for (levels, output) in rounded.stored.values::<i8>()?.chunks(inner).zip((0..sums.len()).cycle()) {
        sums[output] += 32768.0 * levels.iter().map(|level| u64::from(level.unsigned_abs())).sum::<u64>() as f64;
    }
    Ok(sums.into_iter().all(|sum| sum < 0.99 * f64::from(i32::MAX)))
}

/// The bias in steps of the input's scale times the weights', as integer kernels add it.
fn integer_bias(
    b: &mut Builder<'_>,
    rounded: &Rounded,
    input: &Grid,
    weights: &Grid,
    storage: DType,
) -> Result<Option<ValueId>> {
    let Some(bias) = &rounded.bias else { return Ok(None) };
    let grid = Quantization::for_bias(storage, input, weights);
    let in_steps = |(&bias, (scale, _)): (&f32, (f32, i64))| (f64::from(bias) / f64::from(scale)).round();
    let steps = Vec::from_iter(bias.values()?.iter().zip(grid.per_element(bias.shape())).map(in_steps));
    if storage == DType::I32 && steps.iter().any(|steps| steps.abs() > i32::MAX.into()) {
        // The writer then leaves the op in floats.
        return Ok(Some(b.add_constant(bias.clone())));
    }
    dequantized(b, Tensor::vector(steps).cast(storage)?, grid.into()).map(Some)
}
