//! Ops that are not finite at zero or below it, such as the logarithm of a spectrum. Rounding must not take their operand there.

use rustc_hash::FxHashSet;
use tfmill_ir::ops::{Binary, Core, Unary};
use tfmill_ir::{Function, OpId, Use, ValueId};

use crate::layer::Layer;

/// Whether an op is infinite where this operand is zero.
fn has_pole(function: &Function, Use { op, operand }: Use) -> bool {
    match function.core(op) {
        Some(Core::Unary(Unary::Log | Unary::Rsqrt)) => true,
        Some(Core::Binary(Binary::Div)) => operand == 1,
        Some(Core::Binary(Binary::Pow)) => {
            operand == 0 && function.number(function.operands(op)[1]).is_none_or(|exponent| exponent < 0.0)
        }
        _ => false,
    }
}

/// Whether an op is a root of this operand. A whole power, such as the cube in GELU, is none.
fn is_root(function: &Function, Use { op, operand }: Use) -> bool {
    match function.core(op) {
        Some(Core::Unary(Unary::Sqrt)) => true,
        Some(Core::Binary(Binary::Pow)) => {
            operand == 0 && function.number(function.operands(op)[1]).is_none_or(|exponent| exponent.fract() != 0.0)
        }
        _ => false,
    }
}

/// Whether an op only hands on elements of this operand.
fn moves(function: &Function, Use { op, operand }: Use) -> bool {
    match function.core(op) {
        Some(Core::Concat | Core::Stack { .. }) => true,
        Some(Core::Reshape | Core::Transpose | Core::Squeeze { .. } | Core::ExpandDims | Core::Reverse) => operand == 0,
        Some(Core::Slice | Core::StridedSlice { .. } | Core::Split { .. } | Core::Unstack { .. }) => operand == 0,
        Some(Core::Pad { .. } | Core::Gather { .. } | Core::Tile | Core::BroadcastTo) => operand == 0,
        _ => false,
    }
}

/// Whether an op's results can be as near to zero as this operand is.
fn stays_small(function: &Function, each: Use) -> bool {
    match function.core(each.op) {
        Some(Core::Binary(Binary::Add | Binary::Mul | Binary::Max)) => {
            function.stored(function.operands(each.op)[1 - each.operand]).is_some()
        }
        Some(Core::Reduce { .. } | Core::Pool { .. } | Core::Quantize { .. } | Core::Dequantize { .. }) => true,
        _ => moves(function, each),
    }
}

/// Whether a value reaches a pole or a root. Its layer must not be corrected: what suits the mean of its results
/// would drown the smallest, or make them negative.
pub fn is_read_near_zero(function: &Function, value: ValueId) -> bool {
    let is_goal = |each: Use| has_pole(function, each) || is_root(function, each);
    reaches(function, function.uses(value), |each| stays_small(function, each), is_goal)
}

fn is_layer_without_bias(function: &Function, op: OpId) -> bool {
    Layer::of(function, op).is_some_and(|layer| !layer.has_bias(function))
}

/// Whether an op can make zeros of a row of zeros in this operand. A sum or a difference can, as its other operand may
/// come from the same row.
fn keeps_zeros(function: &Function, each: Use) -> bool {
    use Unary::*;
    match function.core(each.op) {
        Some(Core::Unary(Abs | Neg | Square | Tanh | Relu | Relu6 | Elu | Gelu | GeluTanh | HardSwish)) => true,
        Some(Core::Binary(Binary::Mul | Binary::Div | Binary::Prelu)) => true,
        Some(Core::Binary(Binary::Add | Binary::Sub | Binary::SquaredDifference)) => true,
        _ => is_layer_without_bias(function, each.op) || stays_small(function, each),
    }
}

/// Whether a row of zeros passes through a layer to a normalisation, as padding does. The layer must not be given
/// a bias, which would come out there at full size, however small it is.
pub fn passes_zeros_to_a_norm(function: &Function, layer: OpId) -> bool {
    let is_norm = |each: Use| {
        matches!(function.core(each.op), Some(Core::L2Normalize)) || has_pole(function, each) || is_root(function, each)
    };
    is_layer_without_bias(function, layer)
        && reaches(function, function.uses(function.result(layer)), |each| keeps_zeros(function, each), is_norm)
}

/// Whether a zero in this operand ends at a pole, through ops that are `in_floats`. An integer op rounds anew, and
/// guards its own result.
pub fn leads_to_pole(function: &Function, start: Use, in_floats: impl Fn(OpId) -> bool) -> bool {
    let is_pole = |each: Use| has_pole(function, each);
    // The epsilon after the root of a norm is far below the root of a step, and so is no guard.
    let is_root_before_pole = |each: Use| {
        is_root(function, each)
            && reaches(function, function.uses(function.result(each.op)), |next| stays_small(function, next), is_pole)
    };
    let passes_on = |each: Use| in_floats(each.op) && moves(function, each);
    reaches(function, &[start], passes_on, |each| in_floats(each.op) && (is_pole(each) || is_root_before_pole(each)))
}

/// Whether one of `uses` is a goal, or leads to one through uses that pass on.
fn reaches(function: &Function, uses: &[Use], passes_on: impl Fn(Use) -> bool, is_goal: impl Fn(Use) -> bool) -> bool {
    let mut pending = uses.to_vec();
    let mut passed = FxHashSet::default();
    while let Some(each) = pending.pop() {
        if is_goal(each) {
            return true;
        }
        if passes_on(each) && passed.insert(each.op) {
            for &result in function.results(each.op) {
                pending.extend_from_slice(function.uses(result));
            }
        }
    }
    false
}
