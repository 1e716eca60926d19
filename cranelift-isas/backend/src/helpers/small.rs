//! The integer and memory helpers of a 16-bit machine: plain loops that shift by one bit only.
//!
//! A division whose operands fit half its width calls the narrower helper, and a signed one calls the
//! unsigned one. No helper is written with the operation that calls it, so none is recursive.

use super::code::{Code, Value};
use super::integer::Part::{self, Quotient, Remainder};
use super::{Helper, Int};
use cranelift_codegen::ir::MemFlagsData;
use cranelift_codegen::ir::types::{I8, I16, I64};

/// Which 16-bit operations a machine has instructions for.
#[derive(Clone, Copy, Default)]
pub struct Hardware {
    pub multiplies: bool,
    pub divides: bool,
}

/// Writes a helper if it is one of these, and says whether it was.
pub fn write(helper: Helper, c: &Code, Hardware { multiplies, .. }: Hardware) -> bool {
    match helper {
        // Translation makes a product of this size in line.
        Helper::Imul(Int::I32) if multiplies => {
            let [a, b] = c.parameters();
            c.ret(a * b);
        }
        Helper::Imul(Int::I64) if multiplies => multiply_halves(c),
        Helper::Imul(_) => multiply(c),
        // Translation turns both into a call of `Routine::Divide`.
        Helper::Udiv(Int::I32) | Helper::Urem(Int::I32) => {
            let [a, b] = c.parameters();
            c.ret(if helper == Helper::Udiv(Int::I32) { a / b } else { a % b });
        }
        Helper::Udiv(_) => unsigned(c, &[Quotient], true),
        Helper::Urem(_) => unsigned(c, &[Remainder], true),
        Helper::Sdiv(_) => signed(c, Quotient),
        Helper::Srem(_) => signed(c, Remainder),
        Helper::Memcpy => copy(c, false),
        Helper::Memmove => copy(c, true),
        Helper::Memset => fill(c),
        _ => return false,
    }
    true
}

/// The low 64 bits of a product, from three products of halves.
fn multiply_halves(c: &Code) {
    let [(a_high, a_low), (b_high, b_low)] = c.parameters().map(Value::halves);
    let across = a_high * b_low + a_low * b_high;
    c.ret(a_low.to(I64) * b_low.to(I64) + across.top(I64));
}

/// Shift and add, until no bit of the multiplier is left.
pub fn multiply(c: &Code) {
    let [a, b] = c.parameters();
    // The loop runs once for each bit of the multiplier, and a wide one is often a small negative number.
    let [a, b] =
        if a.ty() == I16 { [a, b] } else { c.update(b.top(I16).negative(), [a, b], || [-a, -b]) };
    let [product, _, _] = c.repeat_while([a.like(0), a, b], |[sum, a, b]| {
        let [sum] = c.update((b.to(I16) & 1).ne(0), [sum], || [sum + a]);
        ([sum, a << 1, b >> 1], (b >> 1).ne(0))
    });
    c.ret(product);
}

fn divided<'c>(a: Value<'c>, b: Value<'c>, part: Part) -> Value<'c> {
    if part == Quotient { a / b } else { a % b }
}

/// Restoring division. The dividend moves into the remainder, and the quotient in behind it. The
/// remainder is never more than the bits that have moved, so doubling it cannot overflow.
///
/// It returns each of `results`. If it `tries_halves`, operands that fit half the width are divided there.
pub fn unsigned(c: &Code, results: &[Part], tries_halves: bool) {
    let [a, b] = c.parameters();
    let (ty, half) = (a.ty(), a.bits() / 2);
    let rounds = c.constant(I8, a.bits());
    // A dividend whose upper half is zero skips half the rounds.
    let [a, rounds] = c.update(a.halves().0.eq(0), [a, rounds], || {
        if tries_halves {
            let ((_, a), (b_high, b)) = (a.halves(), b.halves());
            c.when(b_high.eq(0), || c.ret_all(results.iter().map(|&it| divided(a, b, it).to(ty))));
        }
        [a << half, rounds.like(half)]
    });
    let [quotient, remainder, _] = c.repeat_while([a, a.like(0), rounds], |[a, left, rounds]| {
        let (a, carry) = a.doubled(None);
        let (left, _) = left.doubled(Some(carry));
        let [a, left] = c.update(left.ge(b), [a, left], || [a | 1, left - b]);
        ([a, left, rounds - 1], (rounds - 1).ne(0))
    });
    c.ret_all(results.iter().map(|&it| if it == Quotient { quotient } else { remainder }));
}

/// Divides the magnitudes, and gives the result its sign.
pub fn signed(c: &Code, part: Part) {
    let [a, b] = c.parameters();
    let sign = if part == Quotient { a ^ b } else { a }.top(I16);
    let [a, b] = [a, b].map(|x| c.update(x.top(I16).negative(), [x], || [-x])[0]);
    let result = divided(a, b, part);
    c.ret(c.update(sign.negative(), [result], || [-result])[0]);
}

fn move_byte(to: Value, from: Value) {
    to.store(from.load(I8, MemFlagsData::trusted(), 0), MemFlagsData::trusted(), 0);
}

fn copy(c: &Code, may_overlap: bool) {
    let [start, from, length] = c.parameters();
    let end = start + length;
    if may_overlap {
        // The destination starts within the source, so the copy must run backwards.
        c.when((start - from).lt(length), || {
            c.repeat_while([end, from + length], |both| {
                let [to, from] = both.map(|at| at - 1);
                move_byte(to, from);
                ([to, from], to.ne(start))
            });
            c.ret(start);
        });
    }
    let step = |[to, from]: [_; 2]| {
        move_byte(to, from);
        [to + 1, from + 1]
    };
    c.repeat([start, from], |[to, _]| to.ne(end), step);
    c.ret(start);
}

fn fill(c: &Code) {
    let [start, value, length] = c.parameters();
    let step = |[at]: [_; 1]| {
        Value::store(at, value.to(I8), MemFlagsData::trusted(), 0);
        [at + 1]
    };
    c.repeat([start], |[at]| at.ne(start + length), step);
    c.ret(start);
}
