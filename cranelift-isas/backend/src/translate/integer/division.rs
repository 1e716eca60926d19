//! Quotients and remainders: their checks, and products in place of those by a constant.

use super::reciprocal::Reciprocal;
use crate::helpers::{Helper, Int, Routine};
use crate::translate::{Parts, Translator, integer_type};
use crate::{OptLevel, Reason};
use ccgen_expand::Action;
use ccgen_ir::Op::{self, *};
use ccgen_ir::{Node, Value};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{self as clif, TrapCode, Type, types};
use smallvec::smallvec;

/// The cycles of a division for which the description gives none. No chip divides in one.
const USUAL_DIVISION: u32 = 8;
/// What a quotient by a reciprocal takes beside its product: a constant, a shift and a correction.
const BESIDE_PRODUCT: u32 = 3;

/// What a quotient and a remainder have in common if they can share their checks and their division.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(in crate::translate) struct Division {
    signed: bool,
    dividend: clif::Value,
    divisor: clif::Value,
}

impl Translator<'_> {
    fn equals(&mut self, ty: Type, x: &[Value], k: u128) -> Value {
        let k = self.constant(ty, k);
        self.compare(IntCC::Equal, ty, x, &k)
    }

    /// Traps where a division must, and gives a divisor that meets the operation's precondition.
    fn checked_divisor(&mut self, op: Op, ty: Type, x: &[Value], y: &[Value]) -> Parts {
        // A helper's caller has checked, and a division that is itself a call is harmless anywhere.
        let is_call =
            self.context.legality.action(op, self.word, self.word) == Some(Action::Helper);
        if self.is_helper && self.is_small() && (is_call || y.len() > 1) {
            return Parts::from_slice(y);
        }
        let is_zero = self.equals(ty, y, 0);
        self.trap_if(is_zero, TrapCode::INTEGER_DIVISION_BY_ZERO);
        let signed = matches!(op, Sdiv | Srem);
        let is_minus_one =
            if signed { self.equals(ty, y, !0) } else { self.number(self.narrowest, 0) };
        if [is_zero, is_minus_one].iter().all(|&test| self.as_number(test) == Some(0)) {
            return Parts::from_slice(y);
        }
        self.rarely(is_minus_one, y, Node::CHECKED, |this| {
            if op != Sdiv {
                return this.constant(this.filled(ty), 1);
            }
            let is_least = this.equals(ty, x, 1 << (ty.bits() - 1));
            this.trap_if(is_least, TrapCode::INTEGER_OVERFLOW);
            Parts::from_slice(y)
        })
    }

    pub(super) fn divide(
        &mut self,
        op: Op,
        ty: Type,
        args: &[clif::Value],
    ) -> Result<Parts, Reason> {
        let signed = matches!(op, Sdiv | Srem);
        let [x, y] = [0, 1].map(|n| self.extended(ty, &self.get(args[n]), signed));
        self.divide_parts(op, ty, Division { signed, dividend: args[0], divisor: args[1] }, &x, &y)
    }

    /// Whether the upper half of a value only extends the lower. A signed one must have a bit to spare,
    /// since the least number divided by -1 overflows in half the width but not in the whole.
    fn fits_half(&mut self, x: &[Value], signed: bool) -> bool {
        let (low, high) = x.split_at(x.len() / 2);
        let half_bits = low.len() as u32 * u32::from(self.word.bits());
        if signed && self.needed_bits(low, true) == half_bits {
            return false;
        }
        let fill = if signed { self.sign_of(low) } else { self.number(self.word, 0) };
        high.iter().all(|&it| it == fill)
    }

    /// Divides `x` by `y`, which are the operands of `key`, extended or cut to `ty`.
    fn divide_parts(
        &mut self,
        op: Op,
        ty: Type,
        key: Division,
        x: &[Value],
        y: &[Value],
    ) -> Result<Parts, Reason> {
        let unsigned = if matches!(op, Sdiv | Udiv) { Udiv } else { Urem };
        // A small machine divides in half the width if the operands fit, and without signs if it can.
        if let Some(half) = ty.half_width().filter(|_| self.is_small() && x.len() > 1) {
            for (op, signed) in [(unsigned, false), (op, key.signed)] {
                if self.fits_half(x, signed) && self.fits_half(y, signed) {
                    let (x, y) = (&x[..x.len() / 2], &y[..y.len() / 2]);
                    let result = self.divide_parts(op, half, Division { signed, ..key }, x, y)?;
                    return Ok(self.convert(half, &result, ty, signed));
                }
            }
        }
        if let Some(result) = self.by_constant(op, ty, x, y)? {
            return Ok(result);
        }
        // The checks of a quotient cover the remainder's, which can then share its division.
        let y = match self.divisors.get(&key) {
            Some(checked) => checked.clone(),
            None => self.checked_divisor(op, ty, x, y),
        };
        if op != Srem {
            self.divisors.insert(key, y.clone());
        }
        let helper = match op {
            _ if x.len() == 1 => return Ok(smallvec![self.op(op, x[0], y[0])]),
            Udiv | Urem if self.is_small() && ty == types::I32 => {
                if !self.divisions.contains_key(&key) {
                    let both = self.call_routine(Routine::Divide, &[x.into(), y])?;
                    self.divisions.insert(key, both);
                }
                return Ok(self.divisions[&key][usize::from(op == Urem)].clone());
            }
            Udiv => Helper::Udiv,
            Sdiv => Helper::Sdiv,
            Urem => Helper::Urem,
            _ => Helper::Srem,
        };
        self.call_helper(helper(Int::holding(ty.bits())), &[x.into(), y])
    }

    /// A quotient or a remainder of extended values without a division, if `y` is a constant and that pays.
    fn by_constant(
        &mut self,
        op: Op,
        ty: Type,
        x: &[Value],
        y: &[Value],
    ) -> Result<Option<Parts>, Reason> {
        let (ty, Some(k)) = (self.filled(ty), self.as_wide_number(y)) else { return Ok(None) };
        let is_negative = matches!(op, Sdiv | Srem) && k >> (ty.bits() - 1) == 1;
        let divisor =
            if is_negative { k.wrapping_neg() & u128::MAX >> (128 - ty.bits()) } else { k };
        let signed = matches!(op, Sdiv | Srem) && self.needed_bits(x, false) == ty.bits();
        if divisor < 2 || !self.avoids_division(signed, ty, x, divisor) {
            return Ok(None);
        }
        let quotient = match signed {
            true => self.signed_quotient(ty, x, divisor)?,
            false => self.unsigned_quotient(ty, x, divisor)?,
        };
        Ok(Some(match op {
            Sdiv if is_negative => self.negated(ty, &quotient),
            Sdiv | Udiv => quotient,
            _ if !signed && divisor.is_power_of_two() => {
                let mask = self.constant(ty, divisor - 1);
                self.each(Band, x, &mask)
            }
            _ => {
                let multiple = self.times(ty, &quotient, divisor)?;
                self.sum(Isub, x, &multiple)
            }
        }))
    }

    fn avoids_division(&self, signed: bool, ty: Type, x: &[Value], divisor: u128) -> bool {
        let (legality, level) = (self.context.legality, self.context.options.opt_level);
        let (divide, multiply) = if signed { (Sdiv, Smulhi) } else { (Udiv, Umulhi) };
        let division = legality.cost(divide, self.ty(x[0])).filter(|_| x.len() == 1);
        let multiply = if ty.bits() < self.word.bits().into() { Imul } else { multiply };
        let product = legality.cost(multiply, self.word).filter(|_| match self.is_small() {
            true => ty.bits() <= 32 && self.multiplies(),
            false => ty.bits() <= 64,
        });
        match level {
            OptLevel::None => false,
            _ if divisor.is_power_of_two() => {
                !signed || level == OptLevel::Speed || division != Some(1)
            }
            OptLevel::Size => x.len() == 1 && division.is_none() && product == Some(1),
            OptLevel::Speed => product.is_some_and(|product| {
                division.is_none_or(|it| product + BESIDE_PRODUCT < it.max(USUAL_DIVISION))
            }),
        }
    }

    /// The bits that a value needs, with or without a sign.
    pub(super) fn needed_bits(&self, x: &[Value], signed: bool) -> u32 {
        let (top, bits) = (x[x.len() - 1], u32::from(self.ty(x[0]).bits()));
        let known = self.program.graph.known(top);
        let used = match signed {
            true => bits + 1 - u32::from(known.signs),
            false => 64 - known.most(self.ty(top)).leading_zeros(),
        };
        (x.len() as u32 - 1) * bits + used
    }

    fn times(&mut self, ty: Type, x: &[Value], k: u128) -> Result<Parts, Reason> {
        if k.is_power_of_two() {
            return Ok(self.shifted(Ishl, ty, x, k.ilog2()));
        }
        let k = self.constant(ty, k);
        self.multiply(ty, x, &k)
    }

    /// Runs `divide` on a value. If it `widens`, a narrow one first gets all of a register, for its product.
    fn in_word(
        &mut self,
        ty: Type,
        x: &[Value],
        signed: bool,
        widens: bool,
        divide: impl FnOnce(&mut Self, Type, &[Value]) -> Result<Parts, Reason>,
    ) -> Result<Parts, Reason> {
        let wide = if widens && ty.bits() < self.word.bits().into() { types::I64 } else { ty };
        let x = self.convert(ty, x, wide, signed);
        let quotient = divide(self, wide, &x)?;
        Ok(self.convert(wide, &quotient, ty, signed))
    }

    fn unsigned_quotient(&mut self, ty: Type, x: &[Value], divisor: u128) -> Result<Parts, Reason> {
        let width = self.needed_bits(x, false);
        if divisor.is_power_of_two() {
            return Ok(self.shifted(Ushr, ty, x, divisor.ilog2()));
        } else if (2 * divisor).unbounded_shr(width) != 0 {
            // The quotient is 0 or 1.
            let divisor = self.constant(ty, divisor);
            let fits = self.compare(IntCC::UnsignedGreaterThanOrEqual, ty, x, &divisor);
            return Ok(self.convert(integer_type(self.narrowest), &[fits], ty, false));
        }
        let (found, cost) =
            (Reciprocal::unsigned(divisor, width), |op| self.context.legality.cost(op, self.word));
        let widens = found.has_room(width, self.word.bits().into()) || cost(Umulhi) == cost(Imul);
        self.in_word(ty, x, false, widens, |this, ty, x| {
            let bits = ty.bits();
            if found.has_room(width, bits) {
                let product = this.times(ty, x, found.multiplier)?;
                return Ok(this.shifted(Ushr, ty, &product, found.shift));
            }
            let Reciprocal { multiplier, shift } = found.for_high_half(bits);
            if multiplier >> bits != 0 && divisor.is_multiple_of(2) {
                // A narrower dividend needs a shorter multiplier.
                let halved = this.shifted(Ushr, ty, x, divisor.trailing_zeros());
                return this.unsigned_quotient(ty, &halved, divisor >> divisor.trailing_zeros());
            }
            let low_bits = this.constant(ty, multiplier);
            let high = this.high_half(ty, x, &low_bits, false)?;
            if multiplier >> bits == 0 {
                return Ok(this.shifted(Ushr, ty, &high, shift));
            }
            // The multiplier's top bit adds `x`. The sum is halved on the way, or it would overflow.
            let gap = this.sum(Isub, x, &high);
            let half = this.shifted(Ushr, ty, &gap, 1);
            let mean = this.sum(Iadd, &half, &high);
            Ok(this.shifted(Ushr, ty, &mean, shift - 1))
        })
    }

    /// By a positive divisor. A shift rounds down, and a quotient towards zero.
    fn signed_quotient(&mut self, ty: Type, x: &[Value], divisor: u128) -> Result<Parts, Reason> {
        let (width, sign) = (self.needed_bits(x, true), self.shifted(Sshr, ty, x, ty.bits() - 1));
        if divisor.is_power_of_two() {
            let bias = self.shifted(Ushr, ty, &sign, ty.bits() - divisor.ilog2());
            let biased = self.sum(Iadd, x, &bias);
            return Ok(self.shifted(Sshr, ty, &biased, divisor.ilog2()));
        }
        let floor = self.in_word(ty, x, true, true, |this, ty, x| {
            let (bits, found) = (ty.bits(), Reciprocal::signed(divisor, width));
            if found.has_room(width, bits) {
                let product = this.times(ty, x, found.multiplier)?;
                return Ok(this.shifted(Sshr, ty, &product, found.shift));
            }
            let Reciprocal { multiplier, shift } = found.for_high_half(bits);
            let low_bits = this.constant(ty, multiplier);
            let mut high = this.high_half(ty, x, &low_bits, true)?;
            // The product took a multiplier with its top bit set for a negative one.
            if multiplier >> (bits - 1) != 0 {
                high = this.sum(Iadd, &high, x);
            }
            Ok(this.shifted(Sshr, ty, &high, shift))
        })?;
        Ok(self.sum(Isub, &floor, &sign))
    }
}
