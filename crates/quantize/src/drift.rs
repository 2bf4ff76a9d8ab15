//! Corrects each layer's bias for what the rounding of all earlier ops adds to the mean of its input.
//!
//! Rounding is not all noise. A small value that is common, such as the tail of SiLU, is always rounded the same way, and
//! such errors add up from layer to layer. A correction changes what later layers are given, so the model runs on all
//! samples as far as one layer, that is corrected, and then it runs on to the next.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use tfmill_eval::State;
use tfmill_ir::ops::{Core, Effect, Reduction};
use tfmill_ir::{Builder, Encoding, Function, Module, OpId, Result, Stored, ValueId};
use tfmill_runtime::{Environment, Executor, Program};
use tfmill_tensor::Tensor;

use crate::domain::{is_read_near_zero, passes_zeros_to_a_norm};
use crate::insert::dequantized;
use crate::layer::Layer;
use crate::runner::stored_inputs;
use crate::samples::Call;

/// For each call, the mean of each channel of a tensor.
type ByCall = Vec<Vec<f32>>;

/// Those of each layer's input, by function.
pub type Means = BTreeMap<String, FxHashMap<OpId, ByCall>>;

/// For a float model. Layers in loops and branches have none, and neither have those of a model with state.
pub fn means(executor: &Executor, module: &Module, calls: &[Call]) -> Result<Means> {
    let mut means = Means::new();
    walk(executor, &mut module.clone(), calls, &mut |name, _, op, mean| {
        means.entry(name.into()).or_default().insert(op, mean);
        Ok(())
    })?;
    Ok(means)
}

/// `wanted` must come from the same calls.
pub fn correct(executor: &Executor, module: &mut Module, calls: &[Call], wanted: &Means) -> Result<()> {
    walk(executor, module, calls, &mut |name, function, op, found| {
        let Some(wanted) = wanted.get(name).and_then(|layers| layers.get(&op)) else { return Ok(()) };
        let lacking = Vec::from_iter((0..found[0].len()).map(|channel| {
            typical(wanted.iter().zip(&found).map(|(wanted, found)| wanted[channel] - found[channel]).collect())
        }));
        let needs_zeros = is_read_near_zero(function, function.result(op)) || passes_zeros_to_a_norm(function, op);
        let is_safe = lacking.iter().all(|each| each.is_finite()) && !needs_zeros;
        if is_safe { add_to_bias(function, op, &lacking) } else { Ok(()) }
    })
}

/// The mean of the middle half. One sample whose activations blow up would decide the mean of all.
fn typical(mut values: Vec<f32>) -> f32 {
    values.sort_by(f32::total_cmp);
    let middle = &values[values.len() / 4..values.len() - values.len() / 4];
    middle.iter().sum::<f32>() / middle.len() as f32
}

/// For each tap of a layer's filter, the share of its positions at which that lies on the image.
fn coverage(function: &Function, op: OpId, layer: Layer, filter: &[usize]) -> Result<Vec<f32>> {
    let Some(Core::Conv { window, .. }) = function.core(op) else { return Ok(vec![1.0]) };
    let [Some(height), Some(width)] = [1, 2].map(|axis| function.shape(layer.input).dim(axis).size()) else {
        return Ok(vec![1.0; filter[0] * filter[1]]);
    };
    let axes = window.resolve_all(&[height, width], &filter[..2])?;
    let share = |axis: usize, tap: usize| {
        let inside = (0..axes[axis].output).filter(|&position| axes[axis].source(position, tap).is_some());
        inside.count() as f32 / axes[axis].output.max(1) as f32
    };
    Ok((0..filter[0] * filter[1]).map(|tap| share(0, tap / filter[1]) * share(1, tap % filter[1])).collect())
}

/// Adds what an integer layer would make of an input that is `lacking` everywhere.
fn add_to_bias(function: &mut Function, op: OpId, lacking: &[f32]) -> Result<()> {
    let Some(layer) = Layer::of(function, op).filter(|layer| layer.bias_at == 2) else { return Ok(()) };
    let [
        Some(Stored { tensor: levels, encoding: Encoding::Affine(steps) }),
        Some(Stored { tensor: bias, encoding: Encoding::Affine(grid) }),
    ] = [Some(layer.weights), layer.bias].map(|value| function.stored(value?))
    else {
        return Ok(());
    };
    let (Ok(weights), outputs) = (levels.values::<i8>(), bias.len()) else { return Ok(()) };
    let mut sums = vec![0f32; outputs];
    if layer.axis == 0 {
        for (sum, row) in sums.iter_mut().zip(weights.chunks(lacking.len())) {
            *sum = row.iter().zip(lacking).map(|(&weight, lacking)| f32::from(weight) * lacking).sum();
        }
    } else {
        let coverage = coverage(function, op, layer, levels.shape())?;
        let inputs = levels.shape()[levels.rank() - 2];
        let per_group = outputs / (lacking.len() / inputs);
        for (row, weights) in weights.chunks(outputs).enumerate() {
            for (group, (sums, weights)) in sums.chunks_mut(per_group).zip(weights.chunks(per_group)).enumerate() {
                let lacking = coverage[row / inputs] * lacking[group * inputs + row % inputs];
                sums.iter_mut().zip(weights).for_each(|(sum, &weight)| *sum += f32::from(weight) * lacking);
            }
        }
    }
    let in_steps = sums.iter().zip(steps.scales.iter().cycle()).zip(grid.scales.iter().cycle());
    let added = in_steps.map(|((sum, step), unit)| f64::from(sum * step / unit).round());
    let corrected = Vec::from_iter(bias.cast_values::<f64>()?.iter().zip(added).map(|(bias, added)| bias + added));
    let (corrected, grid) = (Tensor::vector(corrected).cast(bias.dtype())?, grid.clone());
    let corrected = dequantized(&mut Builder::before(function, op), corrected, grid)?;
    function.set_operand(op, layer.bias_at, corrected);
    Ok(())
}

/// Hears of a function's name, a layer in it, and the mean of each channel of that layer's input.
type Visitor<'a> = &'a mut dyn FnMut(&str, &mut Function, OpId, ByCall) -> Result<()>;

/// Runs each function on its calls from layer to layer. A layer runs after the visitor has seen it.
fn walk(executor: &Executor, module: &mut Module, calls: &[Call], visit: Visitor<'_>) -> Result<()> {
    for (at, signature) in module.signatures.iter().enumerate() {
        let Some(function) = module.functions.get_mut(&signature.function) else { continue };
        let is_pure = |op| {
            function.core(op).is_some_and(|core| !matches!(core, Core::Call { .. }))
                && function.effect(op) == Effect::None
        };
        let ops = Vec::from_iter(function.ops(function.body()));
        let mut held = Vec::new();
        for call in calls.iter().filter(|call| call.signature == at) {
            held.push(
                function.arguments(function.body()).iter().copied().zip(stored_inputs(signature, call)?).collect(),
            );
        }
        let mut progress = Progress { executor, held, last_uses: last_uses(function, &ops), pending: Vec::new() };
        let ops = Vec::from_iter(ops.into_iter().take_while(|&op| is_pure(op) && !progress.held.is_empty()));
        for (position, op) in ops.into_iter().enumerate() {
            if let Some(layer) = Layer::of(function, op)
                && let Some(mean) = progress.run_up_to(function, position, layer.input)?
            {
                visit(&signature.function, function, op, mean)?;
            }
            progress.pending.extend((!is_repeated(function, op)).then_some(op));
        }
    }
    Ok(())
}

/// Whether each part that needs an op's result has the op too. So activations wait as integers.
fn is_repeated(function: &Function, op: OpId) -> bool {
    matches!(function.core(op), Some(Core::Constant { .. } | Core::Dequantize { .. }))
}

/// For each value that the ops read, the position of the last that does.
fn last_uses(function: &Function, ops: &[OpId]) -> FxHashMap<ValueId, usize> {
    let mut last = FxHashMap::default();
    for (position, &op) in ops.iter().enumerate() {
        for value in function.reads(op) {
            let stored =
                function.producer(value).filter(|&op| is_repeated(function, op)).map(|op| function.operands(op));
            last.extend([value].iter().chain(stored.unwrap_or_default()).map(|&value| (value, position)));
        }
    }
    last
}

/// Calls of a function that have all run equally far.
struct Progress<'a> {
    executor: &'a Executor,
    /// For each call, the values that later ops need.
    held: Vec<FxHashMap<ValueId, Tensor>>,
    last_uses: FxHashMap<ValueId, usize>,
    /// The ops that have been passed, and have not run.
    pending: Vec<OpId>,
}

/// Some ops of a function, as a function of their own.
struct Part<'a> {
    source: &'a Function,
    function: Function,
    /// The source's values that it takes.
    arguments: Vec<ValueId>,
    values: FxHashMap<ValueId, ValueId>,
}

impl Part<'_> {
    fn builder(&mut self) -> Builder<'_> {
        let body = self.function.body();
        Builder::at_end(&mut self.function, body)
    }

    fn value(&mut self, value: ValueId) -> ValueId {
        if !self.values.contains_key(&value) {
            match self.source.producer(value).filter(|&op| is_repeated(self.source, op)) {
                Some(op) => self.add(op),
                None => {
                    let argument = self.function.add_argument(self.function.body(), self.source.ty(value));
                    self.values.insert(value, argument);
                    self.arguments.push(value);
                }
            }
        }
        self.values[&value]
    }

    fn add(&mut self, op: OpId) {
        self.source.reads(op).into_iter().for_each(|value| _ = self.value(value));
        let body = self.function.body();
        Builder::at_end(&mut self.function, body).copy(self.source, op, &mut self.values);
    }
}

impl Progress<'_> {
    /// Runs the ops before that position, and gives the mean of each channel of `input`. `None` if they cannot stop there.
    fn run_up_to(&mut self, source: &Function, position: usize, input: ValueId) -> Result<Option<ByCall>> {
        let is_needed = |value: &ValueId| self.last_uses.get(value) >= Some(&position);
        let results = Vec::from_iter(self.pending.iter().flat_map(|&op| source.results(op)).copied().filter(is_needed));
        let are_tensors = results.iter().all(|&result| source.ty(result).as_tensor().is_some());
        let Some(width) = source.shape(input).dim(-1).size().filter(|_| are_tensors) else { return Ok(None) };

        let mut part =
            Part { source, function: Function::default(), arguments: Vec::new(), values: FxHashMap::default() };
        self.pending.drain(..).for_each(|op| part.add(op));
        let mut yielded = Vec::from_iter(results.iter().map(|&result| part.value(result)));
        let input = part.value(input);
        let mut b = part.builder();
        let (shape, axis) = (b.ints([-1, width as i64]), b.int(0));
        let rows = b.build(Core::Reshape, &[input, shape])?;
        yielded.push(b.build(Core::Reduce { kind: Reduction::Mean, keep_dims: false }, &[rows, axis])?);
        b.create(Core::Yield, &yielded, &[]);
        let mut module = Module::default();
        let name = module.add_function("part", part.function);
        let program = Program::new(self.executor, module, &name)?;

        let state = State::default();
        let mut means = Vec::new();
        for held in &mut self.held {
            let inputs = Vec::from_iter(part.arguments.iter().filter_map(|argument| held.get(argument).cloned()));
            let mut outputs = program.call(&Environment::of(&state), &inputs)?;
            means.push(outputs.remove(results.len()).values::<f32>()?.to_vec());
            held.retain(|value, _| is_needed(value));
            held.extend(results.iter().copied().zip(outputs));
        }
        Ok(Some(means))
    }
}
