//! Products, and their upper halves: in line, or by a helper where that would be long.

use crate::helpers::{Helper, Int};
use crate::translate::{MOST_PARTS, Parts, Translator};
use crate::{OptLevel, Reason};
use ccgen_expand::{Action, signed_digits};
use ccgen_ir::Op::*;
use ccgen_ir::Value;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{Type, types};
use smallvec::smallvec;

/// How much a 16-bit machine does in line before it calls a helper.
#[derive(Clone, Copy)]
struct Budget {
    for_size: usize,
    otherwise: usize,
}

/// The products of parts. The helpers count on four: they multiply halves of 32 bits.
const MOST_PRODUCTS: Budget = Budget { for_size: 1, otherwise: 4 };
/// The shifts and additions of parts that stand for a product with a constant.
const MOST_STEPS: Budget = Budget { for_size: 12, otherwise: 48 };

impl Translator<'_> {
    /// Whether a product of two registers needs no helper.
    pub(super) fn multiplies(&self) -> bool {
        self.context.legality.action(Imul, self.word, self.word) != Some(Action::Helper)
    }

    /// The number that some parts make, if all are constants.
    pub(in crate::translate) fn as_wide_number(&self, parts: &[Value]) -> Option<u128> {
        let joined = |high: u128, &it: &Value| {
            Some(high << self.ty(it).bits() | u128::from(self.as_number(it)?))
        };
        parts.iter().rev().try_fold(0, joined)
    }

    /// A helper always has the larger budget, or it would call itself.
    fn allowed(&self, budget: Budget) -> usize {
        let is_for_size = self.context.options.opt_level == OptLevel::Size && !self.is_helper;
        if is_for_size { budget.for_size } else { budget.otherwise }
    }

    /// The lower half of a product.
    pub(in crate::translate) fn multiply(
        &mut self,
        ty: Type,
        x: &[Value],
        y: &[Value],
    ) -> Result<Parts, Reason> {
        let (x, y) =
            if self.as_wide_number(x).is_some() && self.is_small() { (y, x) } else { (x, y) };
        let constant = self.as_wide_number(y).or(self.as_wide_number(x));
        let is_in_line = match self.is_small() {
            _ if x.len() == 1 => true,
            true if let Some(product) = constant.and_then(|k| self.by_doubling(ty, x, k)) => {
                return Ok(product);
            }
            true => {
                self.multiplies() && self.products_of_parts(x, y) <= self.allowed(MOST_PRODUCTS)
            }
            false => self.multiplies() || constant.is_some(),
        };
        if is_in_line {
            return Ok(self.product(x, y, x.len()));
        }
        // The helper's loop runs once for each bit of the second factor.
        let is_swapped = self.is_small() && self.factor_bits(x) < self.factor_bits(y);
        let factors = if is_swapped { [y, x] } else { [x, y] };
        self.call_helper(Helper::Imul(Int::holding(ty.bits())), &factors.map(Parts::from))
    }

    /// The bits that the magnitude of a value is known to fit.
    fn factor_bits(&mut self, x: &[Value]) -> u32 {
        let used = x.iter().rposition(|&it| self.as_number(it) != Some(0)).unwrap_or(0);
        self.signed_bits(x).map_or(self.needed_bits(&x[..=used], false), |bits| bits as u32)
    }

    /// How many products of two parts the product of two values has in it.
    fn products_of_parts(&mut self, x: &[Value], y: &[Value]) -> usize {
        if self.both_signed_bits(x, y).is_some() {
            return 1;
        }
        let places = |parts: &[Value]| {
            Vec::from_iter((0..parts.len()).filter(|&n| self.as_number(parts[n]) != Some(0)))
        };
        let of_y = places(y);
        places(x).iter().map(|a| of_y.iter().filter(|&b| a + b < x.len()).count()).sum()
    }

    /// A product with a constant by Horner's rule, if that is short.
    fn by_doubling(&mut self, ty: Type, x: &[Value], k: u128) -> Option<Parts> {
        if let Some(other) = self.as_wide_number(x) {
            return Some(self.constant(ty, other.wrapping_mul(k)));
        }
        let unused = 128 - ty.bits();
        let digits = signed_digits((k << unused) as i128 >> unused, ty.bits());
        // A digit costs an addition, and a shift from the one before it. That takes a step for each bit,
        // about two for a byte, and none for a whole part.
        let distances =
            digits.iter().scan(0, |below, it| Some(it.1 - std::mem::replace(below, it.1)));
        let steps =
            distances.map(|it| (it % 8 + it % 16 / 8 * 2) as usize + 1).sum::<usize>() * x.len();
        let limit = if self.multiplies() { MOST_STEPS.for_size } else { self.allowed(MOST_STEPS) };
        if digits.len() > 1 && steps > limit {
            return None;
        }
        let (mut sum, mut above) = (self.constant(ty, 0), digits.last().map_or(0, |it| it.1));
        for &(negative, place) in digits.iter().rev() {
            let raised = self.shifted(Ishl, ty, &sum, (above - place) as u32);
            (sum, above) = (self.sum(if negative { Isub } else { Iadd }, &raised, x), place);
        }
        Some(self.shifted(Ishl, ty, &sum, above as u32))
    }

    /// The upper half of a product.
    pub(super) fn high_half(
        &mut self,
        ty: Type,
        x: &[Value],
        y: &[Value],
        signed: bool,
    ) -> Result<Parts, Reason> {
        if self.unused_bits(ty) > 0 {
            let (x, y) = (self.extended(ty, x, signed), self.extended(ty, y, signed));
            let product = self.op(Imul, x[0], y[0]);
            return Ok(smallvec![self.with(
                if signed { Sshr } else { Ushr },
                product,
                ty.bits().into()
            )]);
        } else if !self.is_small() || x.len() == 1 && self.multiplies() {
            return Ok(self.high_product(x, y, signed));
        }
        let high = match ty.double_width() {
            Some(double) => {
                let [x, y] = [x, y].map(|it| self.convert(ty, it, double, false));
                self.multiply(double, &x, &y)?[x.len() / 2..].into()
            }
            None => self.widest_high_half(x, y)?,
        };
        Ok(if signed { self.with_signs(high, x, y) } else { high })
    }

    /// The upper half of an unsigned product of `i128`s, from the four products of their halves.
    fn widest_high_half(&mut self, x: &[Value], y: &[Value]) -> Result<Parts, Reason> {
        let halves = |this: &mut Self, whole: &[Value]| {
            let (low, high) = whole.split_at(whole.len() / 2);
            [low, high].map(|half| this.convert(types::I64, half, types::I128, false))
        };
        let multiply_add = |this: &mut Self, a: &[Value], b: &[Value], addend: &[Value]| {
            let product = this.multiply(types::I128, a, b)?;
            Ok::<_, Reason>(this.sum(Iadd, &product, addend))
        };
        let ([x_low, x_high], [y_low, y_high]) = (halves(self, x), halves(self, y));
        let lowest = self.multiply(types::I128, &x_low, &y_low)?;
        let [_, carry] = halves(self, &lowest);
        let first = multiply_add(self, &x_high, &y_low, &carry)?;
        let [first_low, first_high] = halves(self, &first);
        let second = multiply_add(self, &x_low, &y_high, &first_low)?;
        let [_, second_high] = halves(self, &second);
        let highest = multiply_add(self, &x_high, &y_high, &first_high)?;
        Ok(self.sum(Iadd, &highest, &second_high))
    }

    /// A product, and whether it overflows.
    pub(super) fn overflowing_product(
        &mut self,
        signed: bool,
        ty: Type,
        x: &[Value],
        y: &[Value],
    ) -> Result<(Parts, Value), Reason> {
        let [x, y] = [x, y].map(|parts| self.extended(ty, parts, signed));
        let result = if self.is_small() {
            self.multiply(ty, &x, &y)?
        } else {
            self.product(&x, &y, x.len())
        };
        if self.unused_bits(ty) > 0 {
            let cut = self.extended(ty, &result, signed)[0];
            let overflow = self.op(Icmp(ccgen_ir::Cond::Ne), result[0], cut);
            return Ok((result, overflow));
        }
        let high = self.high_half(ty, &x, &y, signed)?;
        let fill = if signed { self.sign_of(&result) } else { self.number(self.ty(x[0]), 0) };
        Ok((result, self.compare(IntCC::NotEqual, ty, &high, &[fill; MOST_PARTS][..high.len()])))
    }
}
