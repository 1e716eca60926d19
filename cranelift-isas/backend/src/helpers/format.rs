//! Taking floats apart, and rounding and packing them again.
//!
//! An unrounded result is a *significand*, with its leading one where the format's hidden bit
//! belongs, and a *rest*: the bits that follow, from the top of a head downwards, the last of them
//! set if any further one is. A *head* is as much of a float's top as fits a register; signs and
//! exponents are computed in that type.

use super::Float;
use super::code::{Code, Value};
use cranelift_codegen::ir::Type;

/// A format, as one helper's code handles it.
#[derive(Clone, Copy)]
pub struct Format<'c> {
    pub code: &'c Code,
    pub ty: Type,
    pub head: Type,
    pub bits: i128,
    /// The number of stored significand bits.
    pub fraction: i128,
    /// The exponent field of infinities and NaNs.
    pub top_exponent: i128,
}

impl<'c> Format<'c> {
    pub fn new(code: &'c Code, float: Float) -> Self {
        let ty = float.bits_type();
        let head = if ty.bits() > code.word.bits() { code.word } else { ty };
        let (fraction, top_exponent) = if float == Float::F32 { (23, 0xff) } else { (52, 0x7ff) };
        Self { code, ty, head, bits: ty.bits().into(), fraction, top_exponent }
    }

    /// Whether a float takes two registers.
    pub fn is_split(self) -> bool {
        self.head != self.ty
    }

    pub fn bias(self) -> i128 {
        self.top_exponent / 2
    }

    pub fn hidden(self) -> i128 {
        1 << self.fraction
    }

    pub fn infinity(self) -> i128 {
        self.top_exponent << self.fraction
    }

    pub fn sign_bit(self) -> i128 {
        1 << (self.bits - 1)
    }

    pub fn head_bits(self) -> i128 {
        self.head.bits().into()
    }

    /// The place of the exponent within a head.
    pub fn exponent_shift(self) -> i128 {
        self.fraction - (self.bits - self.head_bits())
    }

    /// The shift that takes the hidden bit to the top.
    pub fn headroom(self) -> i128 {
        self.bits - 1 - self.fraction
    }

    pub fn constant(self, bits: i128) -> Value<'c> {
        self.code.constant(self.ty, bits)
    }

    pub fn default_nan(self) -> Value<'c> {
        self.constant(self.infinity() | self.hidden() >> 1)
    }

    /// A head with nothing but the sign.
    pub fn sign(self, x: Value<'c>) -> Value<'c> {
        x.top(self.head) & 1 << (self.head_bits() - 1)
    }

    /// The float with this sign and magnitude.
    pub fn signed(self, sign: Value<'c>, magnitude: i128) -> Value<'c> {
        sign.top(self.ty) | magnitude
    }

    pub fn exponent(self, x: Value<'c>) -> Value<'c> {
        x.top(self.head) << 1 >> (self.exponent_shift() + 1)
    }

    pub fn magnitude(self, x: Value<'c>) -> Value<'c> {
        x & (self.sign_bit() - 1)
    }

    /// The significand of a normal number.
    pub fn significand(self, x: Value<'c>) -> Value<'c> {
        x & (self.hidden() - 1) | self.hidden()
    }

    pub fn is_nan(self, x: Value<'c>) -> Value<'c> {
        self.magnitude(x).gt(self.infinity())
    }

    pub fn is_infinite(self, x: Value<'c>) -> Value<'c> {
        self.magnitude(x).eq(self.infinity())
    }

    pub fn is_zero(self, x: Value<'c>) -> Value<'c> {
        self.magnitude(x).eq(0)
    }

    /// Whether a significand has a bit set at `place` or above.
    pub fn reaches(self, significand: Value<'c>, place: i128) -> Value<'c> {
        (significand >> place).to(self.head).ne(0)
    }

    /// Returns the first NaN among the operands, made quiet, if there is one.
    pub fn propagate_nans(self, operands: &[Value<'c>]) {
        for &x in operands {
            self.code.rarely(self.is_nan(x), || self.code.ret(x | self.hidden() >> 1));
        }
    }

    /// The exponent and significand of each operand. If any is not a normal number, `special` runs
    /// first, and must return for every zero, infinity and NaN.
    pub fn unpack<const N: usize>(
        self,
        operands: [Value<'c>; N],
        special: impl FnOnce(),
    ) -> [(Value<'c>, Value<'c>); N] {
        let c = self.code;
        // Three is the most operands; the optimiser drops what is not used.
        let padded: [_; 3] = std::array::from_fn(|index| operands[index.min(N - 1)]);
        let flat = |[a, b, c]: [[Value<'c>; 2]; 3]| [a[0], a[1], b[0], b[1], c[0], c[1]];
        let normal = flat(padded.map(|x| [self.exponent(x), self.significand(x)]));
        let (unusual, join) = (c.label([]), c.label(normal.map(Value::ty)));
        for x in operands {
            c.goto_if((self.exponent(x) - 1).ge(self.top_exponent - 1), unusual, []);
        }
        c.goto(join, normal);
        c.seldom(|| {
            c.place(unusual);
            special();
            let parts = operands.map(|x| self.normalised(x));
            c.goto(join, flat(std::array::from_fn(|index| parts[index.min(N - 1)])));
        });
        let joined = c.place(join);
        std::array::from_fn(|index| (joined[2 * index], joined[2 * index + 1]))
    }

    /// The exponent and significand of any finite number but zero.
    fn normalised(self, x: Value<'c>) -> [Value<'c>; 2] {
        let exponent = self.exponent(x);
        self.code.update(exponent.eq(0), [exponent, self.significand(x)], || {
            self.code.repeat(
                [exponent.like(1), self.magnitude(x)],
                |[_, significand]| significand.lt(self.hidden()),
                |[exponent, significand]| [exponent - 1, significand << 1],
            )
        })
    }

    /// A significand shifted right by less than the format's width, and the rest that this leaves.
    pub fn shift_right(self, significand: Value<'c>, count: Value<'c>) -> [Value<'c>; 2] {
        let spill = |part: Value<'c>| part << 1 << !count;
        if !self.is_split() {
            return [significand >> count, spill(significand)];
        }
        let c = self.code;
        let (high, low) = significand.halves();
        let (upper, middle, lower) = (high >> count, spill(high) | low >> count, spill(low));
        let [high, low, rest] = c.update(count.ge(32), [upper, middle, lower], || {
            [upper.like(0), upper, middle | lower.ne(0).to(self.head)]
        });
        [high.above(low), rest]
    }

    /// A significand and its rest, doubled.
    pub fn double(self, significand: Value<'c>, rest: Value<'c>) -> [Value<'c>; 2] {
        [significand << 1 | (rest >> (self.head_bits() - 1)).to(self.ty), rest << 1]
    }

    /// Returns a rounded result. `base` is a head with the sign and one less than the exponent,
    /// which the significand's leading one makes up.
    pub fn return_rounded(self, base: Value<'c>, significand: Value<'c>, rest: Value<'c>) {
        // An odd significand turns a tie into a majority.
        let up = (rest | significand.to(self.head) & 1).gt(1 << (self.head_bits() - 1));
        self.code.ret(base.top(self.ty) + significand + up.to(self.ty));
    }

    /// Returns a rounded result whose exponent may be out of range.
    pub fn return_packed(self, sign: Value<'c>, exponent: Value<'c>, unrounded: [Value<'c>; 2]) {
        let (c, [significand, rest]) = (self.code, unrounded);
        let field = exponent - 1;
        c.rarely(field.ge(self.top_exponent - 1), || {
            c.when(field.signed_gt(0), || c.ret(self.signed(sign, self.infinity())));
            c.when(field.signed_lt(-self.fraction - 1), || c.ret(self.signed(sign, 0)));
            let [significand, lost] = self.shift_right(significand, -field);
            self.return_rounded(sign, significand, lost | rest.ne(0).to(self.head));
        });
        self.return_rounded(sign | field << self.exponent_shift(), significand, rest);
    }

    /// The significand and rest of an integer of any width whose top bit is set.
    pub fn split(self, x: Value<'c>) -> [Value<'c>; 2] {
        let extra = x.bits() - 1 - self.fraction;
        if extra <= 0 {
            return [x.to(self.ty) << -extra, self.code.constant(self.head, 0)];
        }
        let rest = match extra - self.head_bits() {
            lost @ 1.. => (x >> lost).to(self.head) | (x & ((1 << lost) - 1)).ne(0).to(self.head),
            spare => x.to(self.head) << -spare,
        };
        [(x >> extra).to(self.ty), rest]
    }
}
