//! Spells `core` ops in the few functions that a loop has for each element type.

use tfmill_ir::ops::{self, Core};
use tfmill_ir::{Dim, Quantization, Skip, ValueId, require};
use tfmill_kernels::loops::{Bitwise, Comparison, Division, Double, Function, Program};
use tfmill_kernels::{Binary, Grid, Reduction, Unary};
use tfmill_tensor::{DType, Tensor};

use super::activation::float_function;
use crate::fuse::rounding::grid;
use crate::fuse::{Graph, OrNoMatch};

/// Higher powers would gather too many rounding errors from their multiplications.
const MAX_MULTIPLIED_POWER: f64 = 12.0;

pub(super) const UNRANKED: Skip = Skip("a rank or an axis is not known");

/// Says why a loop cannot do the op that makes a value.
pub(super) fn check(graph: &Graph<'_>, value: ValueId) -> Result<(), Skip> {
    let (core, operands) = graph.defined_by(value).or_no_match()?;
    let data = match core {
        Core::Unary(_) | Core::Binary(_) | Core::Select | Core::Cast { .. } | Core::Softmax { .. } => operands,
        Core::Quantize { .. } | Core::Dequantize { .. } => operands,
        Core::Reduce { .. } => &operands[..1],
        _ => return Err(Skip::NO_MATCH),
    };
    let values = || data.iter().copied().chain([value]);
    let is_real = |value| graph.is_plain(value) && graph.dtype(value).and_then(Program::computed_in).is_some();
    values().all(is_real).then_some(()).or_no_match()?;
    match (core, graph.dtype(value)) {
        (Core::Quantize { quantization }, _) => {
            require(grid(quantization, true).is_some(), "it has several scales, or more than 16 bits")?;
        }
        (Core::Dequantize { quantization }, _) => require(quantization.scales.len() == 1, "it has several scales")?,
        (Core::Reduce { kind: ops::Reduction::Mean, .. }, Some(DType::U64)) => {
            return Err(Skip("it is a mean of uint64"));
        }
        (Core::Reduce { .. }, Some(DType::Bool)) => require(keeps_elements(core), "it is arithmetic on bools")?,
        _ => {}
    }
    let has_axes = operands[data.len()..].iter().all(|&axes| graph.integers(axes).is_some());
    if has_axes && values().all(|value| graph.shape(value).rank().is_some()) { Ok(()) } else { Err(UNRANKED) }
}

/// Whether each element of the result is one that the operands' type can hold, so that it needs no rounding.
pub(super) fn keeps_elements(core: &Core) -> bool {
    use ops::Binary::{And, Max, Min, Or, ShiftRight, Xor};
    use ops::Unary::{Ceil, Floor, Relu, Relu6, Sign};
    matches!(
        core,
        Core::Select
            | Core::Unary(Relu | Relu6 | Floor | Ceil | Sign)
            | Core::Binary(Max | Min | And | Or | Xor | ShiftRight)
            | Core::Reduce { kind: ops::Reduction::Max | ops::Reduction::Min, .. }
    )
}

/// A program that is being written. Its methods take and give the numbers of its values.
#[derive(Default)]
pub(super) struct Formulas {
    pub program: Program,
}

impl Formulas {
    pub fn convert(&mut self, x: usize, to: DType) -> usize {
        if self.program.dtype(x) == to { x } else { self.program.apply(Function::Convert(to), &[x]) }
    }

    /// In the type that arithmetic on it is done in.
    pub fn widened(&mut self, x: usize) -> usize {
        self.convert(x, computed_in(self.program.dtype(x)))
    }

    /// The one element of a tensor, widened.
    pub fn constant(&mut self, tensor: &Tensor) -> usize {
        let wide = tensor.cast(computed_in(tensor.dtype())).unwrap_or_else(|_| tensor.clone());
        let bytes = wide.bytes().map_or(&[][..], |bytes| bytes);
        self.program.constant(wide.dtype(), bytes.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte)))
    }

    /// The op that makes a value, which has passed [`check`], on widened operands. The result is wide too.
    pub fn op(&mut self, graph: &Graph<'_>, value: ValueId, operands: &[usize]) -> usize {
        let (core, values) = graph.defined_by(value).expect("the op was checked");
        let dtype = graph.dtype(values[0]).expect("the op was checked");
        let x = operands[0];
        match core {
            &Core::Unary(kind) if dtype.is_float() => self.of_float(kind, x),
            &Core::Unary(kind) => self.of_integer(kind, dtype, x),
            Core::Binary(ops::Binary::Pow) if dtype.is_float() => {
                self.power(x, operands[1], graph.constant(values[1]).filter(|it| it.len() == 1).and_then(Tensor::splat))
            }
            &Core::Binary(kind) => self.of_pair(kind, dtype, x, operands[1]),
            Core::Cast { to: DType::Bool } => self.with_number(Function::Compare(Comparison::NotEqual), x, 0.0),
            &Core::Cast { to } => {
                let wide = self.convert(x, computed_in(to));
                let limits = to.integer_range().filter(|_| dtype.is_float() && to.size() <= Some(2));
                limits.map_or(wide, |(least, greatest)| self.clamp(wide, least as f64, greatest as f64))
            }
            Core::Quantize { quantization } => self.quantize(x, quantization),
            Core::Dequantize { quantization } => self.dequantize(x, quantization),
            &Core::Reduce { kind, .. } => self.reduce(kind, x),
            &Core::Softmax { log } if graph.shape(value).dim(-1) == Dim::Known(1) => {
                let shifted = self.binary(Binary::Sub, x, x);
                if log { shifted } else { self.of_float(ops::Unary::Exp, shifted) }
            }
            &Core::Softmax { log } => self.program.softmax(log, x),
            _ => self.program.apply(Function::Select, operands),
        }
    }

    pub fn one_hot(&mut self, positions: usize, [indices, on, off]: [usize; 3]) -> usize {
        let mut indices = indices;
        if self.program.dtype(indices) != DType::I32 {
            // Neither bound is a position, so an index that was out of range stays so.
            let wide = self.convert(indices, DType::I64);
            let bounded = self.clamp(wide, -1.0, i32::MAX.into());
            indices = self.convert(bounded, DType::I32);
        }
        let is_on = self.program.apply(Function::Compare(Comparison::Equal), &[indices, positions]);
        self.program.apply(Function::Select, &[is_on, on, off])
    }

    /// A number of the type of `x`.
    fn like(&mut self, x: usize, number: f64) -> usize {
        self.program.number(self.program.dtype(x), number)
    }

    fn with_number(&mut self, function: Function, x: usize, number: f64) -> usize {
        let number = self.like(x, number);
        self.program.apply(function, &[x, number])
    }

    fn binary(&mut self, function: Binary, x: usize, y: usize) -> usize {
        self.program.apply(Function::Binary(function), &[x, y])
    }

    fn clamp(&mut self, x: usize, low: f64, high: f64) -> usize {
        let raised = self.with_number(Function::Binary(Binary::Max), x, low);
        self.with_number(Function::Binary(Binary::Min), raised, high)
    }

    /// `if_less` where `x < y`, and `otherwise` elsewhere.
    fn select_less(&mut self, [x, y]: [usize; 2], if_less: usize, otherwise: usize) -> usize {
        let test = self.program.apply(Function::Compare(Comparison::Less), &[x, y]);
        self.program.apply(Function::Select, &[test, if_less, otherwise])
    }

    /// Applies a function of float64 to floats of either width.
    fn in_doubles(&mut self, function: Function, operands: &[usize]) -> usize {
        let doubles = Vec::from_iter(operands.iter().map(|&x| self.convert(x, DType::F64)));
        let result = self.program.apply(function, &doubles);
        self.convert(result, self.program.dtype(operands[0]))
    }

    fn of_integer(&mut self, kind: ops::Unary, dtype: DType, x: usize) -> usize {
        use ops::Unary::*;
        match kind {
            Neg => {
                let zero = self.like(x, 0.0);
                self.binary(Binary::Sub, zero, x)
            }
            Abs if dtype.is_signed() => {
                let negated = self.of_integer(Neg, dtype, x);
                self.binary(Binary::Max, x, negated)
            }
            Sign => self.clamp(x, if dtype.is_signed() { -1.0 } else { 0.0 }, 1.0),
            Square => self.binary(Binary::Mul, x, x),
            Not => self.with_number(Function::Bitwise(Bitwise::Xor), x, if dtype == DType::Bool { 1.0 } else { -1.0 }),
            Relu => self.with_number(Function::Binary(Binary::Max), x, 0.0),
            Relu6 => self.clamp(x, 0.0, 6.0),
            Imag => self.like(x, 0.0),
            _ => x,
        }
    }

    fn of_float(&mut self, kind: ops::Unary, x: usize) -> usize {
        use ops::Unary::*;
        if let Some(function) = float_function(kind).filter(|_| self.program.dtype(x) == DType::F32) {
            return self.program.apply(Function::Unary(function), &[x]);
        }
        if let Some(function) = double_function(kind) {
            return self.in_doubles(Function::Double(function), &[x]);
        }
        match kind {
            Real => x,
            Imag => self.like(x, 0.0),
            Square => self.binary(Binary::Mul, x, x),
            Relu => self.with_number(Function::Binary(Binary::Max), x, 0.0),
            Relu6 => self.clamp(x, 0.0, 6.0),
            Ceil => [Neg, Floor, Neg].into_iter().fold(x, |x, kind| self.of_float(kind, x)),
            IsNan => self.program.apply(Function::Compare(Comparison::NotEqual), &[x, x]),
            IsInf | IsFinite => {
                let magnitude = self.of_float(Abs, x);
                let comparison = if kind == IsInf { Comparison::Equal } else { Comparison::Less };
                self.with_number(Function::Compare(comparison), magnitude, f64::INFINITY)
            }
            Rsqrt => {
                let root = self.of_float(Sqrt, x);
                self.reciprocal(root)
            }
            Tan => {
                let [sine, cosine] = [Sin, Cos].map(|kind| self.of_float(kind, x));
                self.binary(Binary::Div, sine, cosine)
            }
            Atan => {
                let one = self.like(x, 1.0);
                self.in_doubles(Function::Atan2, &[x, one])
            }
            Asin | Acos => {
                let one = self.like(x, 1.0);
                let [below, above] = [Binary::Sub, Binary::Add].map(|function| self.binary(function, one, x));
                let square = self.binary(Binary::Mul, below, above);
                let other_side = self.of_float(Sqrt, square);
                self.in_doubles(Function::Atan2, &if kind == Asin { [x, other_side] } else { [other_side, x] })
            }
            Sign => {
                let [minus_one, zero, one] = [-1.0, 0.0, 1.0].map(|number| self.like(x, number));
                let zero_or_nan = self.of_float(Abs, x);
                let unless_positive = self.select_less([x, zero], minus_one, zero_or_nan);
                self.select_less([zero, x], one, unless_positive)
            }
            Elu => {
                let zero = self.like(x, 0.0);
                let below = self.of_float(Expm1, x);
                self.select_less([x, zero], below, x)
            }
            Softplus => {
                let rounding = [Abs, Neg, Exp, Log1p].into_iter().fold(x, |x, kind| self.of_float(kind, x));
                let ramp = self.of_float(Relu, x);
                self.binary(Binary::Add, ramp, rounding)
            }
            // In float64, nothing on the way overflows or cancels.
            Sinh | Cosh | Asinh | Acosh | Atanh if self.program.dtype(x) == DType::F32 => {
                let wide = self.convert(x, DType::F64);
                let result = self.hyperbolic(kind, wide);
                self.convert(result, DType::F32)
            }
            _ => {
                let function = tfmill_eval::real_function(kind).expect("the other functions give floats");
                self.in_doubles(Function::Scalar(kind.name(), function), &[x])
            }
        }
    }

    fn hyperbolic(&mut self, kind: ops::Unary, x: usize) -> usize {
        use ops::Unary::*;
        // Half the sum or difference of a function of `x` and of `-x`.
        let mut halved = |function, combination| {
            let negated = self.of_float(Neg, x);
            let [first, second] = [x, negated].map(|x| self.of_float(function, x));
            let total = self.binary(combination, first, second);
            self.with_number(Function::Binary(Binary::Mul), total, 0.5)
        };
        match kind {
            Sinh => halved(Expm1, Binary::Sub),
            Cosh => halved(Exp, Binary::Add),
            Atanh => halved(Log1p, Binary::Sub),
            Acosh => {
                let [below, above] = [-1.0, 1.0].map(|step| {
                    let moved = self.with_number(Function::Binary(Binary::Add), x, step);
                    self.of_float(Sqrt, moved)
                });
                let root = self.binary(Binary::Mul, below, above);
                let sum = self.binary(Binary::Add, x, root);
                self.of_float(Log, sum)
            }
            // `log1p(a + a / (r + sqrt(r² + 1)))`, where `a` is the magnitude and `r` its reciprocal.
            _ => {
                let magnitude = self.of_float(Abs, x);
                let reciprocal = self.reciprocal(magnitude);
                let square = self.of_float(Square, reciprocal);
                let sum = self.with_number(Function::Binary(Binary::Add), square, 1.0);
                let root = self.of_float(Sqrt, sum);
                let divisor = self.binary(Binary::Add, reciprocal, root);
                let excess = self.binary(Binary::Div, magnitude, divisor);
                let argument = self.binary(Binary::Add, magnitude, excess);
                let positive = self.of_float(Log1p, argument);
                let negative = self.of_float(Neg, positive);
                let zero = self.like(x, 0.0);
                self.select_less([x, zero], negative, positive)
            }
        }
    }

    fn reciprocal(&mut self, x: usize) -> usize {
        let one = self.like(x, 1.0);
        self.binary(Binary::Div, one, x)
    }

    /// `exponent` is at least 1.
    fn whole_power(&mut self, x: usize, exponent: u32) -> usize {
        if exponent == 1 {
            return x;
        }
        let root = self.whole_power(x, exponent / 2);
        let square = self.binary(Binary::Mul, root, root);
        if exponent % 2 == 1 { self.binary(Binary::Mul, square, x) } else { square }
    }

    /// `exponent` is the value of `y`, if that is one constant.
    fn power(&mut self, x: usize, y: usize, exponent: Option<f64>) -> usize {
        match exponent {
            Some(whole) if whole.fract() == 0.0 && (1.0..=MAX_MULTIPLIED_POWER).contains(&whole.abs()) => {
                let base = if whole < 0.0 { self.reciprocal(x) } else { x };
                self.whole_power(base, whole.abs() as u32)
            }
            Some(half @ (0.5 | -0.5)) => {
                // Unlike the root, the power is positive for minus zero and for minus infinity.
                let magnitude = self.of_float(ops::Unary::Abs, x);
                let is_infinite = self.of_float(ops::Unary::IsInf, x);
                let base = self.program.apply(Function::Select, &[is_infinite, magnitude, x]);
                let root = [ops::Unary::Sqrt, ops::Unary::Abs].into_iter().fold(base, |x, kind| self.of_float(kind, x));
                if half < 0.0 { self.reciprocal(root) } else { root }
            }
            _ if self.program.dtype(x) == DType::F32 => self.in_doubles(Function::Power, &[x, y]),
            _ => self.program.apply(Function::ScalarPair("pow", f64::powf), &[x, y]),
        }
    }

    fn of_pair(&mut self, kind: ops::Binary, dtype: DType, x: usize, y: usize) -> usize {
        use ops::Binary::*;
        let is_single = self.program.dtype(x) == DType::F32;
        let function = match kind {
            Add => Function::Binary(Binary::Add),
            Sub => Function::Binary(Binary::Sub),
            Mul => Function::Binary(Binary::Mul),
            Max => Function::Binary(Binary::Max),
            Min => Function::Binary(Binary::Min),
            Div => Function::quotient(dtype),
            Pow => Function::Power,
            And => Function::Bitwise(Bitwise::And),
            Or => Function::Bitwise(Bitwise::Or),
            Xor => Function::Bitwise(Bitwise::Xor),
            Equal => Function::Compare(Comparison::Equal),
            NotEqual => Function::Compare(Comparison::NotEqual),
            Less => Function::Compare(Comparison::Less),
            LessEqual => Function::Compare(Comparison::LessEqual),
            Greater => return self.of_pair(Less, dtype, y, x),
            GreaterEqual => return self.of_pair(LessEqual, dtype, y, x),
            SquaredDifference if is_single => Function::Binary(Binary::SquaredDifference),
            SquaredDifference => {
                let difference = self.binary(Binary::Sub, x, y);
                return self.binary(Binary::Mul, difference, difference);
            }
            Prelu if is_single => Function::Binary(Binary::Prelu),
            Prelu => {
                let zero = self.like(x, 0.0);
                let product = self.binary(Binary::Mul, x, y);
                return self.select_less([zero, x], x, product);
            }
            ShiftLeft | ShiftRight => {
                let distance = self.clamp(y, 0.0, (8 * dtype.size().unwrap_or(1) - 1) as f64);
                let shift = if kind == ShiftLeft { Bitwise::ShiftLeft } else { Bitwise::ShiftRight };
                return self.program.apply(Function::Bitwise(shift), &[x, distance]);
            }
            FloorDiv if dtype.is_float() => {
                let quotient = self.binary(Binary::Div, x, y);
                return self.of_float(ops::Unary::Floor, quotient);
            }
            Rem if dtype.is_float() => return self.in_doubles(Function::ScalarPair("rem", |x, y| x % y), &[x, y]),
            FloorMod if dtype.is_float() => {
                return self.in_doubles(Function::ScalarPair("floor_mod", floor_mod), &[x, y]);
            }
            Atan2 => return self.in_doubles(Function::Atan2, &[x, y]),
            FloorDiv => Function::Divide(Division::FloorDiv),
            Rem => Function::Divide(Division::Rem),
            FloorMod => Function::Divide(Division::FloorMod),
            Complex => unreachable!("a loop has no complex numbers"),
        };
        self.program.apply(function, &[x, y])
    }

    fn reduce(&mut self, kind: ops::Reduction, x: usize) -> usize {
        let reduction = match kind {
            ops::Reduction::Sum => Reduction::Sum,
            ops::Reduction::Mean => Reduction::Mean,
            ops::Reduction::Product => Reduction::Product,
            ops::Reduction::Max => Reduction::Max,
            ops::Reduction::Min => Reduction::Min,
        };
        let dtype = self.program.dtype(x);
        // What lies between the terms and the result must not overflow.
        let wide = match (reduction, dtype) {
            (Reduction::Product, DType::F32) => DType::F64,
            (Reduction::Mean, DType::I32) | (_, DType::U64) => DType::I64,
            _ => dtype,
        };
        // With its highest bit inverted, an unsigned integer has the order of a signed one.
        let reorders = dtype == DType::U64 && matches!(reduction, Reduction::Max | Reduction::Min);
        let reordered = |formulas: &mut Formulas, x| match reorders {
            true => formulas.with_number(Function::Bitwise(Bitwise::Xor), x, i64::MIN as f64),
            false => x,
        };
        let terms = self.convert(x, wide);
        let terms = reordered(self, terms);
        let total = self.program.reduce(reduction, terms);
        let total = reordered(self, total);
        self.convert(total, dtype)
    }

    fn quantize(&mut self, x: usize, quantization: &Quantization) -> usize {
        let Grid { scale, steps } = grid(quantization, true).expect("the op was checked");
        let scaled = self.with_number(Function::Binary(Binary::Div), x, scale.into());
        let whole = self.program.apply(Function::Unary(Unary::Snap(Grid { scale: 1.0, steps })), &[scaled]);
        let stored = self.with_number(Function::Binary(Binary::Add), whole, quantization.zero_points[0] as f64);
        self.convert(stored, DType::I32)
    }

    fn dequantize(&mut self, x: usize, quantization: &Quantization) -> usize {
        let dtype = if grid(quantization, false).is_some() { DType::I32 } else { DType::I64 };
        let stored = self.convert(x, dtype);
        let zero_point = self.program.constant(dtype, quantization.zero_points[0].cast_unsigned());
        let steps = self.binary(Binary::Sub, stored, zero_point);
        let steps = self.convert(steps, DType::F32);
        self.with_number(Function::Binary(Binary::Mul), steps, quantization.scales[0].into())
    }
}

fn computed_in(dtype: DType) -> DType {
    Program::computed_in(dtype).expect("a loop's values are real")
}

fn double_function(kind: ops::Unary) -> Option<Double> {
    use ops::Unary::*;
    Some(match kind {
        Abs => Double::Abs,
        Neg => Double::Neg,
        Sqrt => Double::Sqrt,
        Floor => Double::Floor,
        Round => Double::Round,
        Exp => Double::Exp,
        Expm1 => Double::Expm1,
        Log => Double::Log,
        Log1p => Double::Log1p,
        Tanh => Double::Tanh,
        Sigmoid => Double::Sigmoid,
        Sin => Double::Sin,
        Cos => Double::Cos,
        _ => return None,
    })
}

fn floor_mod(x: f64, y: f64) -> f64 {
    let rest = x % y;
    if rest != 0.0 && (rest < 0.0) != (y < 0.0) { rest + y } else { rest }
}
