//! Expansions of shifts, rotations and bit counts.

use crate::Expander;
use crate::expander::Site;
use ccgen_ir::Op::{self, *};
use ccgen_ir::{Cond, Ty, Value};

pub(crate) fn shift_by_doubling(e: &mut Expander, s: Site) -> Value {
    match e.graph.as_constant(s.y) {
        Some(1) => e.binary(Iadd, s.x, s.x),
        _ => e.fail(s.op, s.ty),
    }
}

pub(crate) fn shift_in_two_steps(e: &mut Expander, s: Site) -> Value {
    let Some(count @ 2..) = e.graph.as_constant(s.y) else { return e.fail(s.op, s.ty) };
    let key = s.key();
    let native = (1..count).rev().find(|&n| e.legality.immediate_cost(key, n).is_some());
    let first = native.unwrap_or(count / 2);
    let partly = e.with(s.op, s.x, first);
    e.with(s.op, partly, count - first)
}

/// Only by instructions: the helpers that multiply and divide are made of shifts.
pub(crate) fn shift_by_scaling(e: &mut Expander, s: Site) -> Value {
    match (s.op, e.graph.as_constant(s.y)) {
        (Ishl, Some(n)) => e.native_with(Imul, s.x, 1 << n),
        (_, Some(n)) if e.legality.covers(Umulhi, s.ty) => {
            e.native_with(Umulhi, s.x, 1 << (s.bits() - n))
        }
        (_, Some(n)) => e.native_with(Udiv, s.x, 1 << n),
        _ => e.fail(s.op, s.ty),
    }
}

pub(crate) fn shift_by_rotation(e: &mut Expander, s: Site) -> Value {
    let Some(n) = e.graph.as_constant(s.y) else { return e.fail(s.op, s.ty) };
    let (op, kept) = if s.op == Ishl { (Rotl, !0 << n) } else { (Rotr, s.ty.mask() >> n) };
    let rotated = e.with(op, s.x, n);
    e.with(Band, rotated, kept)
}

pub(crate) fn shift_by_arithmetic(e: &mut Expander, s: Site) -> Value {
    let sign = e.constant(s.ty, s.sign());
    let (shifted, signs) = (e.binary(Sshr, s.x, s.y), e.binary(Sshr, sign, s.y));
    let copies = e.binary(Iadd, signs, signs);
    let kept = e.not(copies);
    e.binary(Band, shifted, kept)
}

pub(crate) fn shift_by_logical(e: &mut Expander, s: Site) -> Value {
    let (biased, sign) = (e.with(Iadd, s.x, s.sign()), e.constant(s.ty, s.sign()));
    let (shifted, bias) = (e.binary(Ushr, biased, s.y), e.binary(Ushr, sign, s.y));
    e.binary(Isub, shifted, bias)
}

pub(crate) fn shift_by_swap(e: &mut Expander, s: Site) -> Value {
    let (Ty::I16, Some(count @ 8..)) = (s.ty, e.graph.as_constant(s.y)) else {
        return e.fail(s.op, s.ty);
    };
    let x = if s.op == Ishl { e.with(Band, s.x, 0xff) } else { s.x };
    let swapped = e.native(Bswap, x, Value::NONE);
    let moved = match s.op {
        Ushr => e.with(Band, swapped, 0xff),
        Sshr => e.sign_extension_by_tile(swapped, 8).unwrap_or_else(|| e.fail(s.op, s.ty)),
        _ => swapped,
    };
    e.with(s.op, moved, count - 8)
}

pub(crate) fn shift_then_arithmetic(e: &mut Expander, s: Site) -> Value {
    let Some(count @ 2..) = e.graph.as_constant(s.y) else { return e.fail(s.op, s.ty) };
    let halved = e.with(Ushr, s.x, 1);
    e.with(Sshr, halved, count - 1)
}

pub(crate) fn sign_by_select(e: &mut Expander, s: Site) -> Value {
    if e.graph.as_constant(s.y) != Some(s.bits() - 1) {
        return e.fail(s.op, s.ty);
    }
    let [zero, set] = [0, if s.op == Sshr { !0 } else { 1 }].map(|k| e.constant(s.ty, k));
    e.select(Icmp(Cond::Slt), s.x, zero, set, zero)
}

/// One conditional shift by a constant for each bit of the count.
pub(crate) fn shift_bit_by_bit(e: &mut Expander, s: Site) -> Value {
    if e.planning && e.graph.as_constant(s.y).is_some() {
        return e.fail(s.op, s.ty);
    }
    let zero = e.constant(s.ty, 0);
    (0..s.bits().ilog2()).fold(s.x, |value, bit| {
        let (wanted, shifted) = (e.with(Band, s.y, 1 << bit), e.with(s.op, value, 1 << bit));
        e.select(Icmp(Cond::Ne), wanted, zero, shifted, value)
    })
}

fn opposite_count(e: &mut Expander, s: Site) -> Value {
    // The machine's rules may fold a mask away, so the negation need not wait for the count's.
    let count = match e.graph.as_with_constant(Band, s.y) {
        Some((count, mask)) if mask == s.bits() - 1 => count,
        _ => s.y,
    };
    let negated = e.subtracted_from(0, count);
    e.with(Band, negated, s.bits() - 1)
}

pub(crate) fn rotation_reversed(e: &mut Expander, s: Site) -> Value {
    let count = opposite_count(e, s);
    e.native(if s.op == Rotl { Rotr } else { Rotl }, s.x, count)
}

pub(crate) fn rotation_by_shifts(e: &mut Expander, s: Site) -> Value {
    let (forward, back) = if s.op == Rotl { (Ishl, Ushr) } else { (Ushr, Ishl) };
    let count = opposite_count(e, s);
    let (moved, wrapped) = (e.binary(forward, s.x, s.y), e.binary(back, s.x, count));
    e.binary(Bor, moved, wrapped)
}

/// The mask of every other group of `bits` bits, the lowest included.
fn alternate(bits: u64) -> u64 {
    u64::MAX / ((1 << bits) + 1)
}

pub(crate) fn population(e: &mut Expander, s: Site, multiply: bool) -> Value {
    let odd = e.with(Ushr, s.x, 1);
    let odd = e.with(Band, odd, alternate(1));
    let pairs = e.binary(Isub, s.x, odd);
    let high = e.with(Ushr, pairs, 2);
    let (low, high) = (e.with(Band, pairs, alternate(2)), e.with(Band, high, alternate(2)));
    let nibbles = e.binary(Iadd, low, high);
    let fold = |e: &mut Expander, value, bits| {
        let high = e.with(Ushr, value, bits);
        e.binary(Iadd, value, high)
    };
    let bytes = fold(e, nibbles, 4);
    let bytes = e.with(Band, bytes, alternate(4));
    if multiply {
        let total = e.native_with(Imul, bytes, u64::MAX / 255);
        return e.with(Ushr, total, s.bits() - 8);
    }
    let total = (3..s.bits().ilog2()).fold(bytes, |value, log| fold(e, value, 1 << log));
    e.with(Band, total, 127)
}

pub(crate) fn count_reversed(e: &mut Expander, s: Site) -> Value {
    let reversed = e.unary(Bitrev, s.x);
    e.unary(if s.op == Clz { Ctz } else { Clz }, reversed)
}

pub(crate) fn leading_by_smearing(e: &mut Expander, s: Site) -> Value {
    let smeared = (0..s.bits().ilog2()).fold(s.x, |value, log| {
        let lowered = e.with(Ushr, value, 1 << log);
        e.binary(Bor, value, lowered)
    });
    let above = e.not(smeared);
    e.unary(Popcnt, above)
}

pub(crate) fn trailing(e: &mut Expander, s: Site, count: Op) -> Value {
    let (inverted, borrowed) = (e.not(s.x), e.with(Isub, s.x, 1));
    let below = e.binary(Band, inverted, borrowed);
    let counted = e.unary(count, below);
    if count == Clz { e.subtracted_from(s.bits(), counted) } else { counted }
}

pub(crate) fn signs_by_leading(e: &mut Expander, s: Site) -> Value {
    let sign = e.with(Sshr, s.x, s.bits() - 1);
    let positive = e.binary(Bxor, s.x, sign);
    let zeros = e.unary(Clz, positive);
    e.with(Isub, zeros, 1)
}

fn groups_swapped(e: &mut Expander, value: Value, bits: u64) -> Value {
    let (low, high) = (e.with(Band, value, alternate(bits)), e.with(Ushr, value, bits));
    let (raised, lowered) = (e.with(Ishl, low, bits), e.with(Band, high, alternate(bits)));
    e.binary(Bor, raised, lowered)
}

pub(crate) fn bytes_by_swaps(e: &mut Expander, s: Site) -> Value {
    let halves =
        (3..s.bits().ilog2() - 1).fold(s.x, |value, log| groups_swapped(e, value, 1 << log));
    e.with(Rotr, halves, s.bits() / 2)
}

pub(crate) fn bytes_one_by_one(e: &mut Expander, s: Site) -> Value {
    let zero = e.constant(s.ty, 0);
    (0..s.bits() / 16).fold(zero, |result, byte| {
        let distance = s.bits() - 8 - 16 * byte;
        let mask = if byte == 0 { !0 } else { 0xff << (8 * byte) };
        let (low, high) = (e.with(Band, s.x, mask), e.with(Ushr, s.x, distance));
        let (raised, lowered) = (e.with(Ishl, low, distance), e.with(Band, high, mask));
        let pair = e.binary(Bor, raised, lowered);
        e.binary(Bor, pair, result)
    })
}

pub(crate) fn bits_by_swaps(e: &mut Expander, s: Site) -> Value {
    let bytes = e.unary(Bswap, s.x);
    [4, 2, 1].into_iter().fold(bytes, |value, bits| groups_swapped(e, value, bits))
}
