//! Random operations and operands.

use ccgen_ir::Op::{self, *};
use ccgen_ir::{Cond, Ty};
use fastrand::Rng;

pub const BINARY: [Op; 21] = [
    Iadd, Isub, Imul, Umulhi, Smulhi, Udiv, Sdiv, Urem, Srem, Band, Bor, Bxor, Ishl, Ushr, Sshr,
    Rotl, Rotr, Smin, Smax, Umin, Umax,
];
pub const UNARY: [Op; 7] = [Iabs, Clz, Ctz, Cls, Popcnt, Bswap, Bitrev];
pub const COMPARISONS: [Op; 6] = [
    Icmp(Cond::Eq),
    Icmp(Cond::Ne),
    Icmp(Cond::Slt),
    Icmp(Cond::Sge),
    Icmp(Cond::Ult),
    Icmp(Cond::Uge),
];

pub fn pick<T: Copy>(rng: &mut Rng, items: &[T]) -> T {
    items[rng.usize(..items.len())]
}

pub fn is_shift(op: Op) -> bool {
    matches!(op, Ishl | Ushr | Sshr | Rotl | Rotr)
}

/// A number that is often small, or near a power of two.
pub fn number(rng: &mut Rng, ty: Ty) -> u64 {
    let power = 1u64 << rng.u8(..ty.bits());
    let (small, any) = (rng.u64(..3), rng.u64(..));
    let value = pick(rng, &[small, power, power - 1, power + 1, any, any % power]);
    (if rng.u8(..4) == 0 { value.wrapping_neg() } else { value }) & ty.mask()
}
