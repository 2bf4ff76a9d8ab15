//! Ops that are not finite at zero or below it, such as the logarithm of a spectrum. Rounding must not take their operand there.

use tfmill_ir::ops::{Binary, Core, Unary};
use tfmill_ir::{Function, Use, ValueId};

/// Whether an op is infinite where this operand is zero.
pub fn has_pole(function: &Function, Use { op, operand }: Use) -> bool {
    match function.core(op) {
        Some(Core::Unary(Unary::Log | Unary::Rsqrt)) => true,
        Some(Core::Binary(Binary::Div)) => operand == 1,
        Some(Core::Binary(Binary::Pow)) => {
            operand == 0 && function.number(function.operands(op)[1]).is_none_or(|exponent| exponent < 0.0)
        }
        _ => false,
    }
}

/// Whether a value reaches such an op, or a root. Its layer must not be corrected: what suits the mean of its results
/// would drown the smallest, or make them negative.
pub fn is_read_near_zero(function: &Function, value: ValueId) -> bool {
    const MAX_OPS: usize = 12;
    reaches_within(function, value, MAX_OPS)
}

fn reaches_within(function: &Function, value: ValueId, ops: usize) -> bool {
    function.uses(value).iter().any(|&each| {
        let passes_on = match function.core(each.op) {
            _ if has_pole(function, each) => return true,
            Some(Core::Unary(Unary::Sqrt) | Core::Binary(Binary::Pow)) => return each.operand == 0,
            Some(Core::Binary(Binary::Add | Binary::Mul | Binary::Max)) => {
                function.stored(function.operands(each.op)[1 - each.operand]).is_some()
            }
            Some(Core::Reshape | Core::Transpose | Core::Squeeze { .. } | Core::ExpandDims) => true,
            Some(Core::Quantize { .. } | Core::Dequantize { .. }) => true,
            _ => false,
        };
        passes_on && ops > 0 && reaches_within(function, function.result(each.op), ops - 1)
    })
}
