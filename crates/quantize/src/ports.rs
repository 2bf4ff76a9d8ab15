//! Integers in place of a function's float inputs and outputs.

use std::collections::BTreeMap;

use tfmill_ir::ops::Core;
use tfmill_ir::{Builder, Error, Function, Port, Quantization, Result, Setting, Signature, Type, ValueId, hint};
use tfmill_tensor::DType;

use crate::calibrate::Observations;
use crate::histogram::Range;
use crate::insert::{Grid, Inserter, quantized};
use crate::labels::Labels;

/// What a file's float inputs and outputs become.
#[derive(Clone, Default)]
pub struct Ports {
    pub input_type: Option<DType>,
    pub output_type: Option<DType>,
    /// By name: the range that the 256 values of an input of bytes stand for.
    pub input_ranges: BTreeMap<String, Range>,
}

impl Ports {
    fn stated_range(&self, input: &Port) -> Option<Range> {
        let is_bytes = input.ty.dtype == DType::F32 && matches!(self.input_type, Some(DType::I8 | DType::U8));
        self.input_ranges.get(&input.name).copied().filter(|_| is_bytes)
    }

    /// The ranges of a function's arguments that were stated, and which its samples must keep to.
    pub(crate) fn stated_ranges(
        &self,
        function: &Function,
        signature: &Signature,
        seen: Option<&Observations>,
    ) -> Result<Vec<(ValueId, Range)>> {
        let mut ranges = Vec::new();
        for (port, &argument) in signature.inputs.iter().zip(function.arguments(function.body())) {
            let Some([low, high]) = self.stated_range(port) else { continue };
            let extremes = seen.and_then(|seen| seen.histograms.get(&argument)?.whole([f32::MIN, f32::MAX]));
            // Some ways of resizing an image overshoot.
            let slack = 0.25 * (high - low);
            let is_outside = |&value: &f32| value < low.min(0.0) - slack || value > high.max(0.0) + slack;
            if let Some(value) = extremes.into_iter().flatten().find(is_outside) {
                let message = format!("a sample of {:?} has {value}, but its range is {low} to {high}", port.name);
                return Err(Error::argument(message).with_help(hint![
                    "give the ",
                    Setting::PixelRange,
                    " that the samples have, or leave it out"
                ]));
            }
            ranges.push((argument, [low, high]));
        }
        Ok(ranges)
    }
}

fn no_range(port: &Port, dtype: DType) -> Error {
    Error::argument(format!("{:?} has no range, and so cannot be {dtype}", port.name)).with_help(hint![
        "give ",
        Setting::Calibration,
        " samples for its signature, in which it is not always zero"
    ])
}

impl Inserter<'_> {
    /// Makes the function take and give integers where it had floats, and says so in its signature.
    pub fn make_ports_integer(&mut self, ports: &Ports, labels: &Labels, signature: &mut Signature) -> Result<()> {
        let body = self.function.body();
        let is_float = |port: &&mut Port| port.ty.dtype == DType::F32;
        // Outputs come first, because one of them may be an input.
        for (at, port) in signature.outputs.iter_mut().enumerate().filter(|(_, port)| is_float(port)) {
            let (Some(dtype), Some(end)) = (ports.output_type, self.function.terminator(body)) else { break };
            let value = self.function.operands(end)[at];
            let grid = match labels.is_exact(value) {
                true if labels.fits(value, dtype) => Quantization::per_tensor(dtype, 1.0, 0).into(),
                true => continue,
                false => self.grid_in(value).ok_or_else(|| no_range(port, dtype))?.with_storage(dtype).into(),
            };
            let stored = quantized(&mut Builder::before(self.function, end), value, &grid)?;
            self.function.set_operand(end, at, stored);
            port.ty.dtype = dtype;
            port.ty.quantization = Some(grid);
        }
        let arguments = self.function.arguments(body).to_vec();
        for (port, argument) in signature.inputs.iter_mut().zip(arguments).filter(|(port, _)| is_float(port)) {
            let Some(dtype) = ports.input_type else { break };
            let inner = match ports.stated_range(port) {
                Some(range) => Quantization::covering(DType::I8, range).into(),
                None if labels.is_exact(argument) => continue,
                None => self.grid_taken(argument).ok_or_else(|| no_range(port, dtype))?,
            };
            let grid: Grid = inner.with_storage(dtype).into();
            take_integers(self.function, argument, &grid)?;
            port.ty.dtype = dtype;
            port.ty.quantization = Some(grid);
        }
        Ok(())
    }

    /// The grid that an argument's users put it on, or else the one for its range.
    fn grid_taken(&self, argument: ValueId) -> Option<Grid> {
        let taken = self.function.uses(argument).iter().find_map(|each| match self.function.core(each.op) {
            Some(Core::Quantize { quantization }) if self.is_plain(quantization) => Some(quantization.clone()),
            _ => None,
        });
        taken.or_else(|| self.grid_in(argument))
    }
}

fn take_integers(function: &mut Function, argument: ValueId, grid: &Grid) -> Result<()> {
    let users = function.uses(argument).to_vec();
    function.set_type(argument, &Type::tensor(grid.storage, function.shape(argument).clone()));
    let Some(start) = function.ops(function.body()).next() else { return Ok(()) };
    let real = Builder::before(function, start).build(Core::Dequantize { quantization: grid.clone() }, &[argument])?;
    for each in users {
        match function.core(each.op) {
            Some(Core::Quantize { quantization }) if quantization == grid => function.replace(each.op, &[argument]),
            _ => function.set_operand(each.op, each.operand, real),
        }
    }
    Ok(())
}
