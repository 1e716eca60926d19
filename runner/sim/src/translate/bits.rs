//! The model's operations, on values of up to 128 bits held as two halves.

use super::values::{FALSE, Value, Values, low_bits};
use crate::uop::{Code, Reference};
use ccgen_model::{BinaryOp, UnaryOp};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bits {
    pub low: Value,
    pub high: Value,
}

impl From<Value> for Bits {
    fn from(low: Value) -> Self {
        Self { low, high: FALSE }
    }
}

impl Bits {
    pub fn constant(value: u128) -> Self {
        Self { low: Value::Const(value as u64), high: Value::Const((value >> 64) as u64) }
    }

    pub fn as_constant(self) -> Option<u128> {
        let (Value::Const(low), Value::Const(high)) = (self.low, self.high) else { return None };
        Some(u128::from(high) << 64 | u128::from(low))
    }
}

/// The bits of each half that a value of `width` bits has.
pub fn half_masks(width: u8) -> (u64, u64) {
    (low_bits(width), low_bits(width.saturating_sub(64)))
}

const ALL: u64 = u64::MAX;

impl Values {
    fn halves(&mut self, code: Code, a: Bits, b: Bits) -> Bits {
        Bits { low: self.op(code, a.low, b.low, ALL), high: self.op(code, a.high, b.high, ALL) }
    }

    pub fn choose(&mut self, condition: Value, yes: Bits, no: Bits) -> Bits {
        let low = self.select(condition, yes.low, no.low);
        Bits { low, high: self.select(condition, yes.high, no.high) }
    }

    fn shift(&mut self, code: Code, value: Value, count: u8) -> Value {
        if count < 64 { self.op(code, value, Value::Const(count.into()), ALL) } else { FALSE }
    }

    /// The `width` bits of `a` from `from` upwards.
    pub fn slice(&mut self, a: Bits, from: u8, width: u8) -> Bits {
        let (low_mask, high_mask) = half_masks(width);
        let lower = self.shift(Code::LShr, a.low, from);
        let upper = match from.checked_sub(64) {
            Some(count) => self.shift(Code::LShr, a.high, count),
            None => self.shift(Code::Shl, a.high, 64 - from),
        };
        let upper = self.masked(upper, low_mask);
        let high = self.shift(Code::LShr, a.high, from);
        Bits { low: self.op(Code::Or, lower, upper, low_mask), high: self.masked(high, high_mask) }
    }

    /// `base` with `a` set into it from bit `at` upwards, where it is clear.
    pub fn place(&mut self, base: Bits, a: Bits, at: u8) -> Bits {
        let carried = match at.checked_sub(64) {
            Some(count) => self.shift(Code::Shl, a.low, count),
            None => self.shift(Code::LShr, a.low, 64 - at),
        };
        let high = self.shift(Code::Shl, a.high, at);
        let high = self.op(Code::Or, high, carried, ALL);
        let moved = Bits { low: self.shift(Code::Shl, a.low, at), high };
        self.halves(Code::Or, moved, base)
    }

    /// `base` with its `width` bits from `at` upwards replaced by `a`.
    pub fn insert(&mut self, base: Bits, a: Bits, at: u8, width: u8) -> Bits {
        let cleared =
            self.halves(Code::And, base, Bits::constant(!(ccgen_model::mask(width) << at)));
        self.place(cleared, a, at)
    }

    pub fn sign_extend(&mut self, a: Bits, from: u8, to: u8) -> Bits {
        let (low_mask, high_mask) = half_masks(to);
        if from > 64 {
            return Bits { high: self.sized(Code::AShr, a.high, FALSE, from - 64, high_mask), ..a };
        }
        let low = match from {
            64 => a.low,
            _ => self.sized(Code::AShr, a.low, FALSE, from, low_mask),
        };
        let sign = Value::Const((from - 1).into());
        Bits { low, high: self.sized(Code::AShr, a.low, sign, from, high_mask) }
    }

    pub fn unary(&mut self, op: UnaryOp, a: Bits, width: u8) -> Bits {
        match op {
            UnaryOp::Not => self.halves(Code::Xor, a, Bits::constant(ccgen_model::mask(width))),
            UnaryOp::Neg => self.binary(BinaryOp::Sub, FALSE.into(), a, width),
            _ => {
                let count = Reference::Unary { op, width, high: false };
                self.reference(count, [a.low, a.high, FALSE, FALSE], low_bits(width.min(8))).into()
            }
        }
    }

    /// `width` is that of the first operand.
    pub fn binary(&mut self, op: BinaryOp, a: Bits, b: Bits, width: u8) -> Bits {
        if let (Some(a), Some(b)) = (a.as_constant(), b.as_constant()) {
            return Bits::constant(op.apply(a, b, width));
        }
        let special = match op {
            BinaryOp::And => Some(self.halves(Code::And, a, b)),
            BinaryOp::Or => Some(self.halves(Code::Or, a, b)),
            BinaryOp::Xor => Some(self.halves(Code::Xor, a, b)),
            _ if width > 64 => self.wide(op, a, b, width),
            _ if b.high == FALSE => self.narrow(op, a.low, b.low, width).map(Bits::from),
            _ => None,
        };
        special.unwrap_or_else(|| {
            let is_comparison = matches!(op, BinaryOp::Eq | BinaryOp::ULt | BinaryOp::SLt);
            let (low_mask, high_mask) = half_masks(if is_comparison { 1 } else { width });
            let operands = [a.low, a.high, b.low, b.high];
            let mut half =
                |high, mask| self.reference(Reference::Binary { op, width, high }, operands, mask);
            Bits { low: half(false, low_mask), high: half(true, high_mask) }
        })
    }

    fn narrow(&mut self, op: BinaryOp, a: Value, b: Value, width: u8) -> Option<Value> {
        let mask = low_bits(width);
        Some(match op {
            BinaryOp::Add => self.op(Code::Add, a, b, mask),
            BinaryOp::Sub => self.op(Code::Sub, a, b, mask),
            BinaryOp::Mul => self.op(Code::Mul, a, b, mask),
            BinaryOp::UDiv => self.op(Code::UDiv, a, b, mask),
            BinaryOp::URem => self.remainder(a, b, mask),
            BinaryOp::Eq => self.op(Code::Eq, a, b, 1),
            BinaryOp::ULt => self.op(Code::ULt, a, b, 1),
            BinaryOp::SLt => self.sized(Code::SLt, a, b, width, 1),
            BinaryOp::Shl | BinaryOp::LShr => {
                let count = self.count(b, width);
                self.op(if op == BinaryOp::Shl { Code::Shl } else { Code::LShr }, a, count, mask)
            }
            BinaryOp::AShr | BinaryOp::Rotr => {
                let count = self.count(b, width);
                let code = if op == BinaryOp::AShr { Code::AShr } else { Code::Rotr };
                self.sized(code, a, count, width, mask)
            }
            BinaryOp::Rotl => {
                let count = self.count(b, width);
                let rest = self.op(Code::Sub, Value::Const(width.into()), count, ALL);
                return self.narrow(BinaryOp::Rotr, a, rest, width);
            }
            _ => return None,
        })
    }

    pub fn remainder(&mut self, a: Value, b: Value, mask: u64) -> Value {
        let quotient = self.op(Code::UDiv, a, b, ALL);
        let product = self.op(Code::Mul, quotient, b, ALL);
        self.op(Code::Sub, a, product, mask)
    }

    /// A shift count, modulo `width`.
    fn count(&mut self, count: Value, width: u8) -> Value {
        if width.is_power_of_two() {
            self.masked(count, (width - 1).into())
        } else {
            self.remainder(count, Value::Const(width.into()), ALL)
        }
    }

    fn wide(&mut self, op: BinaryOp, a: Bits, b: Bits, width: u8) -> Option<Bits> {
        let (_, high_mask) = half_masks(width);
        let count = b.as_constant().map(|count| (count % u128::from(width)) as u8);
        Some(match op {
            BinaryOp::Add | BinaryOp::Sub => {
                let code = if op == BinaryOp::Add { Code::Add } else { Code::Sub };
                let Bits { low, high } = self.halves(code, a, b);
                let (less, more) = if op == BinaryOp::Add { (low, b.low) } else { (a.low, b.low) };
                let carry = self.op(Code::ULt, less, more, 1);
                Bits { low, high: self.op(code, high, carry, high_mask) }
            }
            BinaryOp::Mul => {
                let mut high = self.op(Code::MulHigh, a.low, b.low, ALL);
                for (x, y) in [(a.low, b.high), (a.high, b.low)] {
                    let product = self.op(Code::Mul, x, y, ALL);
                    high = self.op(Code::Add, high, product, high_mask);
                }
                Bits { low: self.op(Code::Mul, a.low, b.low, ALL), high }
            }
            BinaryOp::Eq => {
                let Bits { low, high } = self.halves(Code::Eq, a, b);
                self.both(low, high).into()
            }
            BinaryOp::LShr => self.slice(a, count?, width),
            BinaryOp::AShr => {
                let kept = self.slice(a, count?, width);
                self.sign_extend(kept, width - count?, width)
            }
            BinaryOp::Shl => {
                let moved = self.place(FALSE.into(), a, count?);
                self.slice(moved, 0, width)
            }
            _ => return None,
        })
    }
}
