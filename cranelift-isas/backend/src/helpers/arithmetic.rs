//! Sums and products of floats.

use super::code::Value;
use super::format::Format;

pub fn add(f: Format, subtract: bool) {
    let c = f.code;
    let [first, second] = c.parameters();
    let (a, b) = (first, if subtract { second ^ f.sign_bit() } else { second });
    let [a, b] = c.update(f.magnitude(a).lt(f.magnitude(b)), [a, b], || [b, a]);
    let opposite = (a ^ b).top(f.head).negative();
    let (exponent, other_exponent) = (f.exponent(a), f.exponent(b));
    c.rarely(exponent.eq(f.top_exponent), || {
        f.propagate_nans(&[a]);
        c.when((a ^ b).eq(f.sign_bit()), || c.ret(f.default_nan()));
        c.ret(a);
    });
    let join = c.label([f.ty]);
    c.rarely(other_exponent.eq(0), || {
        let small = f.magnitude(b);
        c.goto_if(exponent.ne(0) & small.ne(0), join, [small << 1]);
        // Without a hidden bit on either side, the magnitudes add as integers.
        c.when((a ^ b).eq(f.sign_bit()), || c.ret(f.constant(0)));
        c.when(opposite, || c.ret(a - small));
        c.ret(a + small);
    });
    c.goto(join, [f.significand(b)]);
    let [addend] = c.place(join);

    let distance = exponent - other_exponent;
    c.when(distance.gt(f.fraction + 2), || c.ret(a));
    let [addend, rest] = f.shift_right(addend, distance);
    let significand = f.significand(a);
    let base = a.top(f.head) - significand.top(f.head);
    c.when(opposite, || {
        let difference = significand - addend - rest.ne(0).to(f.ty);
        return_difference(f, a, base, [difference, -rest]);
    });

    let sum = significand + addend;
    c.when(f.reaches(sum, f.fraction + 1), || {
        c.rarely(exponent.eq(f.top_exponent - 1), || c.ret(f.signed(f.sign(a), f.infinity())));
        let rest = sum.to(f.head) << (f.head_bits() - 1) | rest.ne(0).to(f.head);
        f.return_rounded(base + (1 << f.exponent_shift()), sum >> 1, rest);
    });
    f.return_rounded(base, sum, rest);
}

/// Normalises and returns what a subtraction left of `a`.
fn return_difference<'c>(f: Format<'c>, a: Value<'c>, base: Value<'c>, left: [Value<'c>; 2]) {
    let (c, [difference, rest]) = (f.code, left);
    c.when(f.reaches(difference, f.fraction), || f.return_rounded(base, difference, rest));

    let exponent = f.exponent(a);
    c.rarely(exponent.eq(1), || {
        c.when(difference.eq(0), || c.ret(difference));
        c.ret(f.sign(a).top(f.ty) | difference);
    });
    let [difference, rest] = f.double(difference, rest);
    let base = base - (1 << f.exponent_shift());
    c.when(f.reaches(difference, f.fraction), || f.return_rounded(base, difference, rest));

    // Only operands within a factor of four cancel further, so the result is exact.
    c.when(difference.eq(0), || c.ret(difference));
    let (shift, most) = (difference.leading_zeros().to(f.head) - f.headroom(), exponent - 2);
    let [shift] = c.update(shift.gt(most), [shift], || [most]);
    c.ret((base - (shift << f.exponent_shift())).top(f.ty) + (difference << shift));
}

pub fn multiply(f: Format) {
    let c = f.code;
    let [a, b] = c.parameters();
    let sign = f.sign(a ^ b);
    let [(a_exponent, x), (b_exponent, y)] = f.unpack([a, b], || {
        f.propagate_nans(&[a, b]);
        let zero = f.is_zero(a) | f.is_zero(b);
        c.when(f.is_infinite(a) | f.is_infinite(b), || {
            c.when(zero, || c.ret(f.default_nan()));
            c.ret(f.signed(sign, f.infinity()));
        });
        c.when(zero, || c.ret(f.signed(sign, 0)));
    });
    let exponent = a_exponent + b_exponent - f.bias();
    let [product, rest] = upper_product(f, x << f.headroom(), y);
    let doubled = c.label([f.head, f.ty, f.head]);
    c.goto_if(f.reaches(product, f.fraction), doubled, [exponent + 1, product, rest]);
    let [product, rest] = f.double(product, rest);
    c.goto(doubled, [exponent, product, rest]);
    let [exponent, product, rest] = c.place(doubled);
    f.return_packed(sign, exponent, [product, rest]);
}

fn whole_product<'c>(x: Value<'c>, y: Value<'c>) -> Value<'c> {
    let double = x.ty().double_width().expect("no float has 128 bits");
    x.to(double) * y.to(double)
}

/// The upper half of the product of any value and a significand, and the lower half as a rest.
fn upper_product<'c>(f: Format<'c>, x: Value<'c>, y: Value<'c>) -> [Value<'c>; 2] {
    if f.ty.bits() < f.code.word.bits() || f.code.is_small {
        let (high, low) = whole_product(x, y).halves();
        return match f.is_split() {
            true => [high, low.top(f.head) | low.to(f.head).ne(0).to(f.head)],
            false => [high, low],
        };
    }
    if !f.is_split() {
        return [x.high_product(y), x * y];
    }
    let ((x_high, x_low), (y_high, y_low)) = (x.halves(), y.halves());
    let product = |a: Value<'c>, b: Value<'c>| a.high_product(b).above(a * b);
    let (carry, lowest) = product(x_low, y_low).halves();
    let (first_carry, middle) = (product(x_low, y_high) + carry.to(f.ty)).halves();
    let (second_carry, rest) = (product(x_high, y_low) + middle.to(f.ty)).halves();
    let upper = product(x_high, y_high) + first_carry.to(f.ty) + second_carry.to(f.ty);
    [upper, rest | lowest.ne(0).to(f.head)]
}

pub fn multiply_add(f: Format) {
    let c = f.code;
    let [a, b, addend] = c.parameters();
    let (sign, other_sign) = (f.sign(a ^ b), f.sign(addend));
    // A zero addend goes through as the least number, and is dropped below.
    let absent = f.is_zero(addend);
    let [stand_in] = c.update(absent, [addend], || [addend | 1]);
    let [(a_exponent, x), (b_exponent, y), (other_exponent, z)] =
        f.unpack([a, b, stand_in], || {
            f.propagate_nans(&[a, b, addend]);
            let zero = f.is_zero(a) | f.is_zero(b);
            c.when(f.is_infinite(a) | f.is_infinite(b), || {
                let clash = f.is_infinite(addend) & sign.ne(other_sign);
                c.when(zero | clash, || c.ret(f.default_nan()));
                c.ret(f.signed(sign, f.infinity()));
            });
            c.when(zero & absent, || c.ret(f.signed(sign & other_sign, 0)));
            c.when(zero | f.is_infinite(addend), || c.ret(addend));
        });

    // Both terms are exact in twice the width, with 1.0 at the third bit from the top.
    let one = 2 * f.bits - 3;
    let product = if c.is_small { whole_product(x, y) } else { x.high_product(y).above(x * y) };
    let product = product << (one - 2 * f.fraction);
    let wide = product.ty();
    let exponent = a_exponent + b_exponent - f.bias();
    let term = [other_exponent, z.to(wide) << (one - f.fraction)];
    let [other_exponent, term] = c.update(absent, term, || [exponent, product.like(0)]);

    let order = [sign, exponent, product, other_sign, other_exponent, term];
    let [sign, exponent, large, other_sign, other_exponent, small] =
        c.update(exponent.signed_lt(other_exponent), order, || {
            [other_sign, other_exponent, term, sign, exponent, product]
        });
    let distance = exponent - other_exponent;
    let [distance] = c.update(distance.gt(one + 2), [distance], || [distance.like(one + 2)]);
    let kept = small >> distance;
    let small = kept | (kept << distance).ne(small).to(wide);

    let [sign, sum] = c.update(sign.ne(other_sign), [sign, large + small], || {
        c.when(large.eq(small), || c.ret(f.constant(0)));
        c.update(large.lt(small), [sign, large - small], || [other_sign, small - large])
    });
    let shift = sum.leading_zeros().to(f.head);
    f.return_packed(sign, exponent + 2 - shift, f.split(sum << shift));
}
