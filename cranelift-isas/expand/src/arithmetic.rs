//! Expansions of arithmetic, logic and changes of width.

use crate::Expander;
use crate::expander::Site;
use ccgen_ir::Op::{self, *};
use ccgen_ir::{Cond, Node, Ty, Value, low_bits};
use ccgen_tables::Extension;

pub(crate) fn sum_by_difference(e: &mut Expander, s: Site) -> Value {
    let negated = e.subtracted_from(0, s.y);
    e.native(Isub, s.x, negated)
}

pub(crate) fn difference_by_sum(e: &mut Expander, s: Site) -> Value {
    let inverted = e.not(s.x);
    let sum = e.binary(Iadd, inverted, s.y);
    e.not(sum)
}

fn dual(op: Op) -> Op {
    if op == Band { Bor } else { Band }
}

pub(crate) fn de_morgan(e: &mut Expander, s: Site) -> Value {
    let (x, y) = (e.not(s.x), e.not(s.y));
    let inverted = e.binary(dual(s.op), x, y);
    e.not(inverted)
}

pub(crate) fn logic_by_sum(e: &mut Expander, s: Site) -> Value {
    let (sum, other) = (e.binary(Iadd, s.x, s.y), e.binary(dual(s.op), s.x, s.y));
    e.binary(Isub, sum, other)
}

pub(crate) fn logic_by_xor(e: &mut Expander, s: Site) -> Value {
    let (differing, other) = (e.binary(Bxor, s.x, s.y), e.binary(dual(s.op), s.x, s.y));
    e.binary(Bxor, differing, other)
}

pub(crate) fn complement_by_difference(e: &mut Expander, s: Site) -> Value {
    match e.graph.as_constant(s.y) {
        Some(k) if k == s.ty.mask() => e.subtracted_from(k, s.x),
        _ => e.fail(s.op, s.ty),
    }
}

pub(crate) fn xor_by_difference(e: &mut Expander, s: Site) -> Value {
    let (either, both) = (e.binary(Bor, s.x, s.y), e.binary(Band, s.x, s.y));
    e.binary(Isub, either, both)
}

pub(crate) fn xor_by_masking(e: &mut Expander, s: Site) -> Value {
    let (either, both) = (e.binary(Bor, s.x, s.y), e.binary(Band, s.x, s.y));
    let not_both = e.not(both);
    e.binary(Band, either, not_both)
}

pub(crate) fn high_product_by_halves(e: &mut Expander, s: Site) -> Value {
    let half = s.bits() / 2;
    let split =
        |e: &mut Expander, v| (e.with(Band, v, low_bits(half as u32)), e.with(Ushr, v, half));
    let multiply_add = |e: &mut Expander, a, b, addend| {
        let product = e.binary(Imul, a, b);
        e.binary(Iadd, product, addend)
    };
    let ((x_low, x_high), (y_low, y_high)) = (split(e, s.x), split(e, s.y));
    let lowest = e.binary(Imul, x_low, y_low);
    let carry = e.with(Ushr, lowest, half);
    let first = multiply_add(e, x_high, y_low, carry);
    let (first_low, first_high) = split(e, first);
    let second = multiply_add(e, x_low, y_high, first_low);
    let second_high = e.with(Ushr, second, half);
    let highest = multiply_add(e, x_high, y_high, first_high);
    e.binary(Iadd, highest, second_high)
}

/// The two high products differ by each operand for which the other is negative.
pub(crate) fn high_product_by_other_sign(e: &mut Expander, s: Site) -> Value {
    let (other, correct) = if s.op == Smulhi { (Umulhi, Isub) } else { (Smulhi, Iadd) };
    let product = e.binary(other, s.x, s.y);
    [(s.x, s.y), (s.y, s.x)].into_iter().fold(product, |product, (a, b)| {
        let sign = e.with(Sshr, a, s.bits() - 1);
        let term = e.binary(Band, sign, b);
        e.binary(correct, product, term)
    })
}

pub(crate) fn remainder_by_quotient(e: &mut Expander, s: Site) -> Value {
    // A quotient that would come from the signed one needs no correction: what that leaves does.
    if s.op == Urem && !e.legality.covers(Udiv, s.ty) && e.legality.covers(Sdiv, s.ty) {
        let rest = estimated_quotient(e, s).1;
        let less = e.binary(Isub, rest, s.y);
        return e.select(Icmp(Cond::Uge), rest, s.y, less, rest);
    }
    let quotient = e.binary(if s.op == Urem { Udiv } else { Sdiv }, s.x, s.y);
    let product = e.binary(Imul, quotient, s.y);
    e.binary(Isub, s.x, product)
}

/// `x`, negated if `sign` is all ones.
fn with_sign(e: &mut Expander, x: Value, sign: Value) -> Value {
    let flipped = e.binary(Bxor, x, sign);
    e.binary(Isub, flipped, sign)
}

pub(crate) fn quotient_by_unsigned(e: &mut Expander, s: Site) -> Value {
    let (x, y) = (e.unary(Iabs, s.x), e.unary(Iabs, s.y));
    let (quotient, signs) = (e.binary(Udiv, x, y), e.binary(Bxor, s.x, s.y));
    let sign = e.with(Sshr, signs, s.bits() - 1);
    with_sign(e, quotient, sign)
}

/// An unsigned quotient that is at most one short, and what it leaves. It is twice that of half the
/// dividend, which has no sign.
fn estimated_quotient(e: &mut Expander, s: Site) -> (Value, Value) {
    let (half, zero) = (e.with(Ushr, s.x, 1), e.constant(s.ty, 0));
    let halved = e.binary(Sdiv, half, s.y);
    let doubled = e.with(Ishl, halved, 1);
    let estimate = e.select(Icmp(Cond::Slt), s.y, zero, zero, doubled);
    let product = e.binary(Imul, estimate, s.y);
    (estimate, e.binary(Isub, s.x, product))
}

pub(crate) fn quotient_by_signed(e: &mut Expander, s: Site) -> Value {
    let (estimate, rest) = estimated_quotient(e, s);
    let short = e.binary(Icmp(Cond::Uge), rest, s.y);
    let short = e.resize(short, s.ty, Uextend);
    e.binary(Iadd, estimate, short)
}

pub(crate) fn extreme_by_select(e: &mut Expander, s: Site) -> Value {
    let below = Icmp(if matches!(s.op, Smin | Smax) { Cond::Slt } else { Cond::Ult });
    let (yes, no) = if matches!(s.op, Smin | Umin) { (s.x, s.y) } else { (s.y, s.x) };
    e.select(below, s.x, s.y, yes, no)
}

pub(crate) fn magnitude_by_sign(e: &mut Expander, s: Site) -> Value {
    let sign = e.with(Sshr, s.x, s.bits() - 1);
    with_sign(e, s.x, sign)
}

pub(crate) fn magnitude_by_select(e: &mut Expander, s: Site) -> Value {
    let (negated, zero) = (e.subtracted_from(0, s.x), e.constant(s.ty, 0));
    e.select(Icmp(Cond::Slt), s.x, zero, negated, s.x)
}

/// Changes a width by `extend`, which gets an `I64` and whether to copy bit 31 upwards.
fn resized(e: &mut Expander, s: Site, extend: fn(&mut Expander, Value, bool) -> Value) -> Value {
    if s.op != Ireduce {
        let wide = e.resize(s.x, Ty::I64, e.legality.free_extension());
        return extend(e, wide, s.op == Sextend);
    }
    let wide = extend(e, s.x, e.legality.narrow == Extension::Sign);
    e.retype(wide)
}

pub(crate) fn resize_by_shifts(e: &mut Expander, s: Site) -> Value {
    resized(e, s, |e, wide, signed| {
        let raised = e.with(Ishl, wide, 32);
        e.with(if signed { Sshr } else { Ushr }, raised, 32)
    })
}

pub(crate) fn resize_by_mask(e: &mut Expander, s: Site) -> Value {
    resized(e, s, |e, wide, signed| match signed {
        true => e.fail(Sextend, Ty::I64),
        false => e.with(Band, wide, low_bits(32)),
    })
}

pub(crate) fn resize_by_bias(e: &mut Expander, s: Site) -> Value {
    resized(e, s, |e, wide, signed| {
        let bias = u64::from(signed) << 31;
        let biased = e.with(Iadd, wide, bias);
        let low = e.with(Band, biased, low_bits(32));
        e.with(Isub, low, bias)
    })
}

/// An `I32` operation, done on 64 bits.
pub(crate) fn widen(e: &mut Expander, s: Site) -> Value {
    let free = e.legality.free_extension();
    let extension = match s.on.unwrap_or(s.op) {
        _ if s.from != Ty::I32 || e.legality.word != Ty::I64 => return e.fail(s.op, s.ty),
        Ushr | Udiv | Urem | Umulhi | Popcnt | Clz | FcvtFromUint => Uextend,
        Sshr | Sdiv | Srem | Smulhi | Smin | Smax | Iabs | Cls | FcvtFromSint => Sextend,
        Icmp(Cond::Slt | Cond::Sge) => Sextend,
        Iadd | Isub | Imul | Band | Bor | Bxor | Ishl | Umin | Umax | Icmp(_) => free,
        Bswap | Bitrev => free,
        _ => return e.fail(s.op, s.ty),
    };
    // The low half of these results depends only on the operands' low halves.
    let whole = |e: &Expander, value: Value| {
        let Node { op, args: [wide, ..], .. } = e.graph[value];
        (op == Ireduce && matches!(s.op, Iadd | Isub | Imul | Band | Bor | Bxor | Ishl))
            .then_some(wide)
    };
    let x = whole(e, s.x).unwrap_or_else(|| e.resize(s.x, Ty::I64, extension));
    let y = match s.op {
        _ if s.y == Value::NONE => s.y,
        op if op != Ishl
            && let Some(wide) = whole(e, s.y) =>
        {
            wide
        }
        Ushr | Sshr => e.resize(s.y, Ty::I64, free),
        _ => e.resize(s.y, Ty::I64, extension),
    };
    let wide = match s.op {
        Brif | Icmp(_) => return e.compared(s, s.on.unwrap_or(s.op), x, y),
        FcvtFromUint | FcvtFromSint => return e.operation(FcvtFromSint, s.ty, &[x]),
        Umulhi | Smulhi => e.binary(Imul, x, y),
        _ => e.binary(s.op, x, y),
    };
    let wide = match s.op {
        Umulhi | Smulhi | Bswap | Bitrev => {
            e.with(if free == Sextend { Sshr } else { Ushr }, wide, 32)
        }
        Clz | Cls => e.with(Isub, wide, 32),
        _ => wide,
    };
    e.resize(wide, Ty::I32, free)
}
