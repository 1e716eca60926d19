//! The reference meaning of floating-point operations, from the host's.

use crate::{FloatOp, Rounding, mask, signed};

fn widen(bits: u64, width: u8) -> f64 {
    if width == 32 { f32::from_bits(bits as u32).into() } else { f64::from_bits(bits) }
}

fn narrow(value: f64, width: u8) -> u64 {
    match (value.is_nan(), width) {
        (true, 32) => 0x7fc0_0000,
        (true, _) => 0x7ff8 << 48,
        (false, 32) => (value as f32).to_bits().into(),
        (false, _) => value.to_bits(),
    }
}

fn round(value: f64, rounding: Rounding) -> f64 {
    match rounding {
        Rounding::NearestEven => value.round_ties_even(),
        Rounding::TowardZero => value.trunc(),
        Rounding::Down => value.floor(),
        Rounding::Up => value.ceil(),
    }
}

/// The bits of `op`'s result, `to` bits wide, for operands that are `from` bits wide.
pub fn evaluate_float(op: FloatOp, operands: [u64; 3], from: u8, to: u8) -> u64 {
    let [a, b, c] = operands.map(|bits| widen(bits, from));
    // An f64 has over twice an f32's precision, so rounding twice is exact for the five basic
    // operations. It is not for fused multiply-add, nor for conversion from an integer.
    let value = match op {
        FloatOp::Add => a + b,
        FloatOp::Sub => a - b,
        FloatOp::Mul => a * b,
        FloatOp::Div => a / b,
        FloatOp::Sqrt => a.sqrt(),
        FloatOp::MulAdd if from == 32 => (a as f32).mul_add(b as f32, c as f32).into(),
        FloatOp::MulAdd => a.mul_add(b, c),
        FloatOp::Min | FloatOp::Max if a.is_nan() || b.is_nan() => f64::NAN,
        FloatOp::Min => std::cmp::min_by(a, b, f64::total_cmp),
        FloatOp::Max => std::cmp::max_by(a, b, f64::total_cmp),
        FloatOp::Eq => return (a == b).into(),
        FloatOp::Lt => return (a < b).into(),
        FloatOp::Le => return (a <= b).into(),
        FloatOp::Round(rounding) => round(a, rounding),
        FloatOp::Convert => a,
        FloatOp::FromSigned if to == 32 => (signed(operands[0].into(), from) as i64 as f32).into(),
        FloatOp::FromSigned => signed(operands[0].into(), from) as i64 as f64,
        FloatOp::FromUnsigned if to == 32 => (operands[0] as f32).into(),
        FloatOp::FromUnsigned => operands[0] as f64,
        FloatOp::ToSigned(rounding) => {
            let most = mask(to - 1) as i64;
            return (round(a, rounding) as i64).clamp(-most - 1, most) as u64 & mask(to) as u64;
        }
        FloatOp::ToUnsigned(rounding) => return (round(a, rounding) as u64).min(mask(to) as u64),
    };
    narrow(value, to)
}
