//! Quotients and square roots of floats.
//!
//! Both find their digits from estimates that are never too large, and keep an exact remainder.
//! The remainder is small, so it can be computed in arithmetic that wraps. A 16-bit machine finds
//! one bit at a time instead, which takes far less code.

use super::code::Value;
use super::format::Format;
use cranelift_codegen::ir::types::{I32, I64};

pub fn divide(f: Format) {
    let c = f.code;
    let [a, b] = c.parameters();
    let sign = f.sign(a ^ b);
    let [(a_exponent, x), (b_exponent, y)] = f.unpack([a, b], || {
        f.propagate_nans(&[a, b]);
        let (infinite, zero) = (f.is_infinite(a) | f.is_zero(b), f.is_zero(a) | f.is_infinite(b));
        c.when(infinite & zero, || c.ret(f.default_nan()));
        c.when(infinite, || c.ret(f.signed(sign, f.infinity())));
        c.when(zero, || c.ret(f.signed(sign, 0)));
    });
    let exponent = a_exponent - b_exponent + f.bias();
    let [exponent, x] = c.update(x.lt(y), [exponent, x], || [exponent - 1, x << 1]);
    f.return_packed(sign, exponent, with_rest(f, long_division(f, x, y)));
}

/// Splits digits that have one bit more than a significand.
fn with_rest<'c>(f: Format<'c>, [digits, remainder]: [Value<'c>; 2]) -> [Value<'c>; 2] {
    [digits >> 1, digits.to(f.head) << (f.head_bits() - 1) | remainder.ne(0).to(f.head)]
}

/// The digits and the remainder of `x / y`, which is at least 1 and less than 2.
fn long_division<'c>(f: Format<'c>, x: Value<'c>, y: Value<'c>) -> [Value<'c>; 2] {
    if f.code.is_small {
        // The first digit is a one, and the loop ends when that has moved to its place.
        return f.code.repeat_while([f.constant(1), x - y], |[digits, left]| {
            let (digits, left) = (digits << 1, left << 1);
            let next = f.code.update(left.ge(y), [digits, left], || [digits | 1, left - y]);
            (next, next[0].lt(f.hidden() << 1))
        });
    } else if f.ty.bits() < f.code.word.bits() {
        let (x, y) = (x.to(I64) << (f.fraction + 1), y.to(I64));
        return [(x / y).to(f.ty), (x % y).to(f.ty)];
    }
    let inverse = reciprocal(leading_32(f, y, f.fraction + 1));
    let steps: &[i128] = if f.ty == I32 { &[24] } else { &[26, 27] };
    let (mut digits, mut remainder) = (f.constant(0), x);
    for &step in steps {
        // The remainder stays below twice the divisor.
        let leading = leading_32(f, remainder, f.fraction + 2);
        let digit = (scaled_product(leading, inverse) >> (30 - step)).to(f.ty);
        digits = (digits << step) + digit;
        remainder = (remainder << step) - digit * y;
    }
    f.code.repeat([digits, remainder], |[_, left]| left.ge(y), |[q, left]| [q + 1, left - y])
}

/// The upper 32 bits of a number of `width` bits, in a head.
fn leading_32<'c>(f: Format<'c>, x: Value<'c>, width: i128) -> Value<'c> {
    if width < 32 { x.to(f.head) << (32 - width) } else { (x >> (width - 32)).to(f.head) }
}

/// The product of two 32-bit numbers, over 2^32.
fn scaled_product<'c>(a: Value<'c>, b: Value<'c>) -> Value<'c> {
    if a.ty() == I32 { a.high_product(b) } else { a * b >> 32 }
}

/// At most `2^63 / (x + 1)`, and short by less than one part in 2^28, for `x` of exactly 32 bits.
fn reciprocal(x: Value) -> Value {
    let rough = x.like(0xffff_ffff) / ((x >> 16) + 1) << 15;
    // One step of Newton's method; the 2 outweighs what truncation may add.
    let shortfall = x.like(0x7fff_ffff) - scaled_product(rough, x);
    rough + scaled_product(rough, shortfall << 1) - 2
}

pub fn square_root(f: Format) {
    let c = f.code;
    let [a] = c.parameters();
    let [(exponent, x)] = f.unpack([a], || {
        f.propagate_nans(&[a]);
        c.when(f.is_zero(a) | a.eq(f.infinity()), || c.ret(a));
    });
    c.rarely(a.top(f.head).negative(), || c.ret(f.default_nan()));
    let exponent = exponent + f.bias();
    let [x] = c.update((exponent & 1).ne(0), [x], || [x << 1]);
    let exact = if c.is_small { root_by_bits(f, x) } else { root_by_estimates(f, x) };
    let [significand, rest] = with_rest(f, exact);
    f.return_rounded(((exponent >> 1) - 1) << f.exponent_shift(), significand, rest);
}

/// The digits of the root of `x`, which is at least 1 and less than 4, and a remainder.
fn root_by_bits<'c>(f: Format<'c>, x: Value<'c>) -> [Value<'c>; 2] {
    let start = [f.constant(0), x << 1, f.constant(f.hidden() << 1)];
    let [doubled, left, _] = f.code.repeat_while(start, |[doubled, left, bit]| {
        let trial = doubled + bit;
        let [doubled, left] =
            f.code.update(left.ge(trial), [doubled, left], || [trial + bit, left - trial]);
        ([doubled, left << 1, bit >> 1], (bit >> 1).ne(0))
    });
    [doubled >> 1, left]
}

/// The same, with several digits from each division.
fn root_by_estimates<'c>(f: Format<'c>, x: Value<'c>) -> [Value<'c>; 2] {
    let (c, width) = (f.code, f.fraction + 2);

    // Heron's method, from above, ends at the 16-bit root or one more.
    let leading = leading_32(f, x, width);
    let above = (0..3).fold((leading >> 17) + 0x8000, |root, _| (root + leading / root) >> 1);
    let rough = above - 1;
    let (mut root, mut remainder) = (rough.to(f.ty), (leading - rough * rough).to(f.ty));
    let mut known = 16;
    while known < width {
        // The root stays within 4 of the truth, so the remainder has 3 bits more than it.
        let step = (width - known).min(13);
        let digit = leading_32(f, remainder, known + 3) / (above + 1) >> (14 - step);
        root = (root << step) + digit.to(f.ty);
        known += step;
        remainder = (x << (2 * known - width)) - root * root;
    }
    c.repeat(
        [root, remainder],
        |[root, left]| left.gt(root << 1),
        |[root, left]| [root + 1, left - (root << 1) - 1],
    )
}
