//! The meaning of the pure operations.

use crate::{Cond, FloatCond, Op, Ty};
use ccgen_model::{FloatOp, Rounding, evaluate_float};

/// The result of `op`, of type `ty`, for operands whose first has the type `operand_ty`.
///
/// It is `None` for a leaf, an operation that is not pure, or operands outside the operation's
/// precondition. `Retype` has no meaning without a machine.
pub fn evaluate(op: Op, ty: Ty, operand_ty: Ty, operands: [u64; 3]) -> Option<u64> {
    if op == Op::Select {
        return Some(operands[if operands[0] as u32 != 0 { 1 } else { 2 }] & ty.mask());
    }
    let operands = operands.map(|operand| operand & operand_ty.mask());
    let result = if op.reads_floats() || op.gives_float() {
        float(op, ty, operand_ty, operands)
    } else if op.carried_by().is_some() {
        crate::carries::evaluate(op, ty, operands)
    } else {
        integer(op, operand_ty, operands[0], operands[1])
    };
    Some(result? & ty.mask())
}

fn integer(op: Op, ty: Ty, a: u64, b: u64) -> Option<u64> {
    let (signed_a, signed_b) = (ty.signed(a), ty.signed(b));
    let bits = u64::from(ty.bits());
    let unused = 64 - bits;
    let count = (b < bits).then_some(b);
    let divides = b != 0 && (a, signed_b) != (1 << (bits - 1), -1);
    Some(match op {
        Op::Iadd => a.wrapping_add(b),
        Op::Isub => a.wrapping_sub(b),
        Op::Imul => a.wrapping_mul(b),
        Op::Umulhi => ((u128::from(a) * u128::from(b)) >> bits) as u64,
        Op::Smulhi => ((i128::from(signed_a) * i128::from(signed_b)) >> bits) as u64,
        Op::Udiv => a.checked_div(b)?,
        Op::Urem => a.checked_rem(b)?,
        Op::Sdiv if divides => (signed_a / signed_b) as u64,
        Op::Srem if divides => (signed_a % signed_b) as u64,
        Op::Band => a & b,
        Op::Bor => a | b,
        Op::Bxor => a ^ b,
        Op::Ishl => a << count?,
        Op::Ushr => a >> count?,
        Op::Sshr => (signed_a >> count?) as u64,
        Op::Rotl => a << count? | a >> ((bits - b) % bits),
        Op::Rotr => a >> count? | a << ((bits - b) % bits),
        Op::Smin => signed_a.min(signed_b) as u64,
        Op::Smax => signed_a.max(signed_b) as u64,
        Op::Umin => a.min(b),
        Op::Umax => a.max(b),
        Op::Iabs => signed_a.unsigned_abs(),
        Op::Clz => u64::from(a.leading_zeros()) - unused,
        Op::Ctz => u64::from(a.trailing_zeros()).min(bits),
        Op::Cls => u64::from((signed_a ^ signed_a >> 63).leading_zeros()) - unused - 1,
        Op::Popcnt => a.count_ones().into(),
        Op::Bswap => a.swap_bytes() >> unused,
        Op::Bitrev => a.reverse_bits() >> unused,
        Op::Uextend | Op::Ireduce | Op::LowHalf => a,
        Op::HighHalf => a >> 32,
        Op::Iconcat => b << 32 | a,
        Op::Sextend => signed_a as u64,
        Op::Icmp(Cond::Eq) => (a == b).into(),
        Op::Icmp(Cond::Ne) => (a != b).into(),
        Op::Icmp(Cond::Slt) => (signed_a < signed_b).into(),
        Op::Icmp(Cond::Sge) => (signed_a >= signed_b).into(),
        Op::Icmp(Cond::Ult) => (a < b).into(),
        Op::Icmp(Cond::Uge) => (a >= b).into(),
        _ => return None,
    })
}

fn float(op: Op, ty: Ty, from: Ty, operands: [u64; 3]) -> Option<u64> {
    let [a, b, _] = operands;
    let sign = 1 << (from.bits() - 1);
    let test = |op, a, b| evaluate_float(op, [a, b, 0], from.bits(), 1);
    let float_op = match op {
        Op::Fneg => return Some(a ^ sign),
        Op::Fabs => return Some(a & !sign),
        Op::Fcmp(cond) => {
            return Some(match cond {
                FloatCond::Eq => test(FloatOp::Eq, a, b),
                FloatCond::Lt => test(FloatOp::Lt, a, b),
                FloatCond::Le => test(FloatOp::Le, a, b),
                FloatCond::Ord => test(FloatOp::Eq, a, a) & test(FloatOp::Eq, b, b),
                FloatCond::One => test(FloatOp::Lt, a, b) | test(FloatOp::Lt, b, a),
                _ => float(Op::Fcmp(cond.inverse()), ty, from, operands)? ^ 1,
            });
        }
        Op::Fadd => FloatOp::Add,
        Op::Fsub => FloatOp::Sub,
        Op::Fmul => FloatOp::Mul,
        Op::Fdiv => FloatOp::Div,
        Op::Sqrt => FloatOp::Sqrt,
        Op::Fma => FloatOp::MulAdd,
        Op::Fmin => FloatOp::Min,
        Op::Fmax => FloatOp::Max,
        Op::Ceil => FloatOp::Round(Rounding::Up),
        Op::Floor => FloatOp::Round(Rounding::Down),
        Op::Trunc => FloatOp::Round(Rounding::TowardZero),
        Op::Nearest => FloatOp::Round(Rounding::NearestEven),
        Op::Fpromote | Op::Fdemote => FloatOp::Convert,
        Op::FcvtFromSint => FloatOp::FromSigned,
        Op::FcvtFromUint => FloatOp::FromUnsigned,
        Op::FcvtToSintSat => FloatOp::ToSigned(Rounding::TowardZero),
        Op::FcvtToUintSat => FloatOp::ToUnsigned(Rounding::TowardZero),
        _ => return None,
    };
    Some(evaluate_float(float_op, operands, from.bits(), ty.bits()))
}
