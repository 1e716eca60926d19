//! Integer arithmetic on any number of parts. With one part each is the plain operation.

use super::{MOST_PARTS, Parts, Translator};
use ccgen_ir::Op::{self, *};
use ccgen_ir::{Cond, Value, low_bits};
use cranelift_codegen::ir::Type;
use cranelift_codegen::ir::condcodes::IntCC;
use smallvec::smallvec;

impl Translator<'_> {
    pub(super) fn part_bits(&self, parts: &[Value]) -> u64 {
        self.ty(parts[0]).bits().into()
    }

    /// The same value with meaningful upper bits.
    pub(super) fn extended(&mut self, ty: Type, parts: &[Value], signed: bool) -> Parts {
        match self.unused_bits(ty) {
            0 => Parts::from_slice(parts),
            unused if signed => {
                let raised = self.with(Ishl, parts[0], unused.into());
                smallvec![self.with(Sshr, raised, unused.into())]
            }
            _ => smallvec![self.with(Band, parts[0], low_bits(ty.bits()))],
        }
    }

    /// A part that is all ones if the value is negative, and otherwise zero.
    pub(super) fn sign_of(&mut self, parts: &[Value]) -> Value {
        self.with(Sshr, parts[parts.len() - 1], self.part_bits(parts) - 1)
    }

    /// Extends or reduces a value.
    pub(super) fn convert(&mut self, from: Type, parts: &[Value], to: Type, signed: bool) -> Parts {
        let (ty, count) = self.split(to);
        let mut parts = if to.bits() > from.bits() {
            self.extended(from, parts, signed)
        } else {
            Parts::from_slice(parts)
        };
        parts.truncate(count);
        parts[0] = self.resize(parts[0], ty, signed);
        if parts.len() < count {
            let fill = if signed { self.sign_of(&parts) } else { self.number(ty, 0) };
            parts.resize(count, fill);
        }
        parts
    }

    pub(super) fn each(&mut self, op: Op, x: &[Value], y: &[Value]) -> Parts {
        x.iter().zip(y).map(|(&x, &y)| self.op(op, x, y)).collect()
    }

    /// Whether `x < y` without a sign, as a number of their type.
    fn carry(&mut self, x: Value, y: Value) -> Value {
        let below = self.op(Icmp(Cond::Ult), x, y);
        self.resize(below, self.ty(x), false)
    }

    /// Whether values of so many parts pass `carry` on in a carry chain. With registers of 32 bits or
    /// more, two parts are left to the selection rules.
    pub(super) fn has_chain(&self, carry: Op, parts: usize) -> bool {
        (self.is_small() || parts > 2) && self.context.machine.chains.has(carry)
    }

    /// Adds or subtracts, with a carry or borrow in that is 0 or 1. Also gives the one out.
    pub(super) fn sum_with_carry(
        &mut self,
        op: Op,
        x: &[Value],
        y: &[Value],
        mut carry: Value,
    ) -> (Parts, Value) {
        let mut parts = Parts::new();
        let (result, passed) = if op == Iadd { (AddCarry, Carry) } else { (SubBorrow, Borrow) };
        let is_chained = self.has_chain(passed, x.len());
        for (&x, &y) in x.iter().zip(y) {
            if is_chained {
                parts.push(self.node(result, self.word, &[x, y, carry]));
                carry = self.node(passed, self.word, &[x, y, carry]);
                continue;
            }
            let partial = self.op(op, x, y);
            let total = self.op(op, partial, carry);
            parts.push(total);
            let (first, second) = match op {
                Iadd => {
                    // Against a constant, the other operand need not stay in its register.
                    let kept = if self.as_number(x).is_some() { x } else { y };
                    (self.carry(partial, kept), self.carry(total, carry))
                }
                _ => (self.carry(x, y), self.carry(partial, carry)),
            };
            carry = self.op(Bor, first, second);
        }
        (parts, carry)
    }

    pub(super) fn sum(&mut self, op: Op, x: &[Value], y: &[Value]) -> Parts {
        match (x, y) {
            (&[x], &[y]) => smallvec![self.op(op, x, y)],
            _ if let Some([first, second]) = self.both_signed_bits(x, y)
                && first.max(second) < self.part_bits(x) =>
            {
                self.narrowed(op, x[0], y[0])
            }
            // A negation as a complement and an increment works in place, where `0 - y` would need
            // registers for the zero.
            _ if op == Isub
                && self.is_small()
                && self.has_chain(Carry, x.len())
                && self.as_wide_number(x) == Some(0) =>
            {
                let inverted: Parts = y.iter().map(|&part| self.with(Bxor, part, !0)).collect();
                let one = super::parts(y.len(), |n| self.number(self.word, (n == 0).into()));
                self.sum(Iadd, &inverted, &one)
            }
            // The simplifier adds a constant to the lowest part, so the carries must be those of a sum.
            _ if op == Isub
                && self.has_chain(Carry, x.len())
                && let Some(k) = self.as_wide_number(y) =>
            {
                let (bits, word) = (self.part_bits(x) as usize, self.word);
                let negated = super::parts(x.len(), |n| {
                    self.number(word, (k.wrapping_neg() >> (n * bits)) as u64)
                });
                self.sum(Iadd, x, &negated)
            }
            (&[_, x_high], &[_, y_high])
                if !self.has_chain(if op == Iadd { Carry } else { Borrow }, 2) =>
            {
                let zero = self.number(self.ty(x_high), 0);
                let (low, carry) = self.sum_with_carry(op, &x[..1], &y[..1], zero);
                let high = self.op(op, x_high, y_high);
                smallvec![low[0], self.op(op, high, carry)]
            }
            _ => {
                let zero = self.number(self.ty(x[0]), 0);
                self.sum_with_carry(op, x, y, zero).0
            }
        }
    }

    /// If the upper of two parts only repeats the sign of the lower, the bits that the value needs as
    /// a signed number. Arithmetic on such values is narrowed to one part where its result fits.
    pub(super) fn signed_bits(&mut self, parts: &[Value]) -> Option<u64> {
        let (&[low, high], bits) = (parts, self.part_bits(parts)) else { return None };
        let signs = |value| u64::from(self.program.graph.known(value).signs);
        let needed = (signs(high) == bits).then(|| bits + 1 - signs(low))?;
        (self.sign_of(&[low]) == high).then_some(needed)
    }

    /// The same for two values.
    pub(super) fn both_signed_bits(&mut self, x: &[Value], y: &[Value]) -> Option<[u64; 2]> {
        Some([self.signed_bits(x)?, self.signed_bits(y)?])
    }

    /// `op` of two single parts, with its sign as a second part.
    pub(super) fn narrowed(&mut self, op: Op, x: Value, y: Value) -> Parts {
        let low = self.op(op, x, y);
        smallvec![low, self.sign_of(&[low])]
    }

    /// The lowest `count` parts of the unsigned product.
    pub(super) fn product(&mut self, x: &[Value], y: &[Value], count: usize) -> Parts {
        let zero = self.number(self.ty(x[0]), 0);
        let unsigned = x.last() == Some(&zero) && y.last() == Some(&zero);
        if count == 2
            && let Some([first, second]) = self.both_signed_bits(x, y)
        {
            if first + second <= self.part_bits(x) {
                return self.narrowed(Imul, x[0], y[0]);
            } else if !unsigned {
                return smallvec![self.op(Imul, x[0], y[0]), self.op(Smulhi, x[0], y[0])];
            }
        }
        let mut total: Parts = smallvec![zero; count];
        if self.is_small() && self.has_chain(Carry, count) {
            for (row, &factor) in y.iter().enumerate() {
                for (place, &part) in (row..count).zip(x) {
                    let mut term: Parts = smallvec![zero; count + 1];
                    (term[place], term[place + 1]) =
                        (self.op(Imul, part, factor), self.op(Umulhi, part, factor));
                    total = self.sum_with_carry(Iadd, &total, &term[..count], zero).0;
                }
            }
            return total;
        }
        for (row, &factor) in y.iter().enumerate() {
            let mut carry = zero;
            for (place, &part) in (row..count).zip(x) {
                let mut low = self.op(Imul, part, factor);
                let is_last = place + 1 == count;
                let mut high = if is_last { zero } else { self.op(Umulhi, part, factor) };
                for addend in [total[place], carry] {
                    low = self.op(Iadd, low, addend);
                    if !is_last {
                        let overflow = self.carry(low, addend);
                        high = self.op(Iadd, high, overflow);
                    }
                }
                (total[place], carry) = (low, high);
            }
            if let Some(next) = total.get_mut(row + x.len()) {
                *next = carry;
            }
        }
        total
    }

    /// The upper half of the product, made in line.
    pub(super) fn high_product(&mut self, x: &[Value], y: &[Value], signed: bool) -> Parts {
        if let (&[x], &[y]) = (x, y) {
            return smallvec![self.op(if signed { Smulhi } else { Umulhi }, x, y)];
        }
        let high = Parts::from_slice(&self.product(x, y, 2 * x.len())[x.len()..]);
        if signed { self.with_signs(high, x, y) } else { high }
    }

    /// The upper half of a signed product, from that of the unsigned one.
    pub(super) fn with_signs(&mut self, mut high: Parts, x: &[Value], y: &[Value]) -> Parts {
        for (a, b) in [(x, y), (y, x)] {
            let sign = self.sign_of(a);
            let excess = self.each(Band, b, &[sign; MOST_PARTS]);
            high = self.sum(Isub, &high, &excess);
        }
        high
    }

    /// Leading or trailing zeros, as one part.
    pub(super) fn zeros(&mut self, op: Op, x: &[Value]) -> Value {
        let bits = self.part_bits(x);
        let mut parts = Parts::from_slice(x);
        if op == Ctz {
            parts.reverse();
        }
        // The first part that is not zero is found first, so that only one is counted.
        let mut skipped = self.number(self.ty(x[0]), bits * (x.len() as u64 - 1));
        let mut counted = parts[0];
        for (position, &part) in parts.iter().enumerate().skip(1) {
            let before = self.number(self.ty(part), bits * (x.len() - 1 - position) as u64);
            let has_bits = self.with(Icmp(Cond::Ne), part, 0);
            let chosen = self.select(has_bits, &[part, before], &[counted, skipped]);
            (counted, skipped) = (chosen[0], chosen[1]);
        }
        let count = self.unary(op, counted);
        self.op(Iadd, count, skipped)
    }

    /// Whether `x < y`, as the borrow of their difference.
    fn borrow(&mut self, x: &[Value], y: &[Value], signed: bool) -> Value {
        let (top, zero) = (x.len() - 1, self.number(self.word, 0));
        let below =
            (0..top).fold(zero, |borrow, n| self.node(Borrow, self.word, &[x[n], y[n], borrow]));
        if signed && self.context.machine.chains.branch(SignedBorrow).is_some() {
            return self.node(SignedBorrow, self.word, &[x[top], y[top], below]);
        }
        let flip = u64::from(signed) << (self.word.bits() - 1);
        let [x, y] = [x[top], y[top]].map(|it| self.with(Bxor, it, flip));
        self.node(Borrow, self.word, &[x, y, below])
    }

    fn is_less(&mut self, x: &[Value], y: &[Value], signed: bool) -> Value {
        if x.len() > 1 && self.has_chain(Borrow, x.len()) {
            return self.borrow(x, y, signed);
        }
        let mut less = self.number(self.narrowest, 0);
        for (position, (&a, &b)) in x.iter().zip(y).enumerate() {
            let cond = if signed && position + 1 == x.len() { Cond::Slt } else { Cond::Ult };
            less = match self.as_number(less) {
                Some(0) => self.op(Icmp(cond), a, b),
                Some(_) => self.op(Icmp(cond.inverse()), b, a),
                None => {
                    let (same, here) = (self.op(Icmp(Cond::Eq), a, b), self.op(Icmp(cond), a, b));
                    self.choose(same, less, here)
                }
            };
        }
        less
    }

    /// A comparison, as a part that is 0 or 1.
    pub(super) fn compare(&mut self, cond: IntCC, ty: Type, x: &[Value], y: &[Value]) -> Value {
        use IntCC::*;
        let signed = cond != cond.unsigned();
        let (mut x, mut y) = (self.extended(ty, x, signed), self.extended(ty, y, signed));
        // Extending the sign keeps both orders.
        if self.both_signed_bits(&x, &y).is_some() {
            x.truncate(1);
            y.truncate(1);
        }
        let (x, y, negated) = match cond {
            Equal | NotEqual => {
                let op = Icmp(if cond == Equal { Cond::Eq } else { Cond::Ne });
                if x.len() == 1 {
                    return self.op(op, x[0], y[0]);
                }
                let differences = self.each(Bxor, &x, &y);
                let any =
                    differences[1..].iter().fold(differences[0], |any, &it| self.op(Bor, any, it));
                return self.with(op, any, 0);
            }
            SignedLessThan | UnsignedLessThan => (x, y, false),
            SignedGreaterThanOrEqual | UnsignedGreaterThanOrEqual => (x, y, true),
            SignedGreaterThan | UnsignedGreaterThan => (y, x, false),
            SignedLessThanOrEqual | UnsignedLessThanOrEqual => (y, x, true),
        };
        // Only the second operand of a link can be an immediate, and `k < y` is `y >= k + 1`.
        let greatest = u128::MAX >> (128 - ty.bits() + u32::from(signed));
        let (x, y, negated) = match self.as_wide_number(&x) {
            Some(k) if k != greatest && x.len() > 1 && self.has_chain(Borrow, x.len()) => {
                (y, self.constant(ty, k.wrapping_add(1)), !negated)
            }
            _ => (x, y, negated),
        };
        let less = self.is_less(&x, &y, signed);
        self.with(Icmp(if negated { Cond::Eq } else { Cond::Ne }), less, 0)
    }
}
