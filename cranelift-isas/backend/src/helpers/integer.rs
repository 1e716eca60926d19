//! Multiplication and division of integers.
//!
//! A value wider than a register is divided by dividing its halves, so each width rests on the one
//! below, and the narrowest on shifts alone.

use super::code::{Code, Label, Value};

/// Which result of a division is wanted.
#[derive(Clone, Copy, PartialEq)]
pub enum Part {
    Quotient,
    Remainder,
}

pub fn multiply(c: &Code) {
    let [a, b] = c.parameters();
    // The loop runs once for each bit of the multiplier, so that is made small.
    let [a, b] = c.update(b.negative(), [a, b], || [-a, -b]);
    let [a, b] = c.update(a.lt(b), [a, b], || [b, a]);
    let [product, _, _] = c.repeat(
        [a.like(0), a, b],
        |[_, _, b]| b.ne(0),
        |[sum, a, b]| {
            let [sum] = c.update((b & 1).ne(0), [sum], || [sum + a]);
            [sum, a << 1, b >> 1]
        },
    );
    c.ret(product);
}

pub fn unsigned(c: &Code, part: Part) {
    let [a, b] = c.parameters();
    c.ret(if a.ty().bits() > c.word.bits() { by_halves(a, b, part) } else { by_bits(a, b, part) });
}

pub fn signed(c: &Code, part: Part) {
    let [a, b] = c.parameters();
    let negative = if part == Part::Quotient { a ^ b } else { a }.top(c.word).negative();
    let [a, b] = [a, b].map(|x| c.update(x.negative(), [x], || [-x])[0]);
    let result = match part {
        _ if a.ty().bits() == 2 * c.word.bits() => by_halves(a, b, part),
        Part::Quotient => a / b,
        Part::Remainder => a % b,
    };
    c.when(negative, || c.ret(-result));
    c.ret(result);
}

fn by_bits<'c>(a: Value<'c>, b: Value<'c>, part: Part) -> Value<'c> {
    let c = a.code;
    let [divisor, bit] = [4, 1].into_iter().fold([b, b.like(1)], |start, step: i128| {
        let limit = a >> step;
        c.repeat(start, |[divisor, _]| divisor.le(limit), |both| both.map(|x| x << step))
    });
    let [quotient, remainder, _, _] = c.repeat(
        [a.like(0), a, divisor, bit],
        |[_, _, _, bit]| bit.ne(0),
        |[quotient, left, divisor, bit]| {
            let [quotient, left] =
                c.update(left.ge(divisor), [quotient, left], || [quotient | bit, left - divisor]);
            [quotient, left, divisor >> 1, bit >> 1]
        },
    );
    if part == Part::Quotient { quotient } else { remainder }
}

fn by_halves<'c>(a: Value<'c>, b: Value<'c>, part: Part) -> Value<'c> {
    let (c, ty) = (a.code, a.ty());
    let done: Label<1> = c.label([ty]);
    let finish = |quotient: Value<'c>, remainder: Value<'c>| {
        c.goto(done, [if part == Part::Quotient { quotient } else { remainder }.to(ty)]);
    };
    let ((a_high, a_low), (b_high, b_low)) = (a.halves(), b.halves());
    let (half, quarter) = (a_low.bits(), a_low.bits() / 2);

    c.when(b_high.eq(0), || {
        c.when(a_high.eq(0), || finish(a_low / b_low, a_low % b_low));
        let (upper, left) = (a_high / b_low, a_high % b_low);
        c.when((b_low >> quarter).eq(0), || {
            let first = left << quarter | a_low >> quarter;
            let second = (first % b_low) << quarter | a_low & ((1 << quarter) - 1);
            finish(upper.above((first / b_low) << quarter | second / b_low), second % b_low);
        });
        let shift = b_low.leading_zeros();
        let high = left << shift | a_low >> 1 >> !shift;
        let [lower, left] = two_by_one(high, a_low << shift, b_low << shift);
        finish(upper.above(lower), left >> shift);
    });
    c.when(a_high.lt(b_high), || finish(a.like(0), a));

    // Dividing by the divisor's leading half gives the quotient, or one more.
    let shift = b_high.leading_zeros();
    let (high, low) = (a >> 1).halves();
    let [estimate, _] = two_by_one(high, low, b_high << shift | b_low >> 1 >> !shift);
    let estimate = estimate >> (shift ^ (half - 1));
    let quotient = estimate - estimate.ne(0).to(estimate.ty());
    let left = a - quotient.to(ty) * b;
    c.when(left.ge(b), || finish(quotient + 1, left - b));
    finish(quotient, left);
    c.place(done)[0]
}

/// The quotient and remainder of `high` and `low` over a divisor that is greater than `high` and has
/// its top bit set: long division in two digits.
fn two_by_one<'c>(high: Value<'c>, low: Value<'c>, divisor: Value<'c>) -> [Value<'c>; 2] {
    let c = high.code;
    let digit_bits = high.bits() / 2;
    let digit_mask = (1 << digit_bits) - 1;
    let (leading, trailing) = (divisor >> digit_bits, divisor & digit_mask);
    let step = |left: Value<'c>, next: Value<'c>| {
        let digit = left / leading;
        let (left, owed) = ((left % leading) << digit_bits | next, digit * trailing);
        // The digit is at most two too large. A sum that wraps is past anything owed.
        let [digit, left] = c.update(left.lt(owed), [digit, left], || {
            let once = [digit - 1, left + divisor];
            c.update(once[1].ge(divisor) & once[1].lt(owed), once, || {
                [digit - 2, once[1] + divisor]
            })
        });
        [digit, left - owed]
    };
    let [first, left] = step(high, low >> digit_bits);
    let [second, left] = step(left, low & digit_mask);
    [first << digit_bits | second, left]
}
