//! Comparisons of floats.

use super::code::Value;
use super::format::Format;

fn answer(truth: Value) {
    truth.code.ret(truth.to(truth.code.result_type()));
}

/// Returns 0 if any operand is a NaN.
fn refuse_nans<'c>(f: Format<'c>, operands: &[Value<'c>]) {
    let c = f.code;
    let (unordered, ordered) = (c.label([]), c.label([]));
    for &x in operands {
        let next = c.label([]);
        if f.is_split() {
            c.rarely(f.exponent(x).eq(f.top_exponent), || {
                c.goto_if(f.is_nan(x), unordered, []);
                c.goto(next, []);
            });
        } else {
            c.goto_if((x << 1).gt(f.infinity() << 1), unordered, []);
        }
        c.goto(next, []);
        c.place(next);
    }
    c.goto(ordered, []);
    c.seldom(|| {
        c.place(unordered);
        c.ret(c.constant(c.result_type(), 0));
    });
    c.place(ordered);
}

pub fn ordered(f: Format) {
    refuse_nans(f, &f.code.parameters::<2>());
    f.code.ret(f.code.constant(f.code.result_type(), 1));
}

pub fn equal(f: Format) {
    let [a, b] = f.code.parameters();
    f.code.when(a.ne(b), || answer(f.is_zero(a | b)));
    answer(f.magnitude(a).le(f.infinity()));
}

pub fn less_or_greater(f: Format) {
    let [a, b] = f.code.parameters();
    refuse_nans(f, &[a, b]);
    answer(a.ne(b) & f.magnitude(a | b).ne(0));
}

pub fn less(f: Format, or_equal: bool) {
    let c = f.code;
    let [a, b] = c.parameters();
    refuse_nans(f, &[a, b]);
    c.when((a | b).top(f.head).negative(), || {
        c.rarely(f.is_zero(a | b), || c.ret(c.constant(c.result_type(), or_equal.into())));
        // With a sign bit on either side, the greater pattern is the lesser number.
        answer(if or_equal { b.le(a) } else { b.lt(a) });
    });
    answer(if or_equal { a.le(b) } else { a.lt(b) });
}

pub fn extreme(f: Format, greatest: bool) {
    let c = f.code;
    let [a, b] = c.parameters();
    f.propagate_nans(&[a, b]);
    let less = a.lt(b) ^ (a | b).top(f.head).negative();
    c.when(less, || c.ret(if greatest { b } else { a }));
    c.ret(if greatest { a } else { b });
}
