//! What integer operations and comparisons do to ranges.

use crate::range::{Range, gcd, least_signed};
use cranelift_codegen::ir::Opcode;
use cranelift_codegen::ir::condcodes::{CondCode, IntCC};

/// The range of an operation on two values of this width. The count of a shift may be of any other.
pub fn binary(opcode: Opcode, x: Range, y: Range, bits: u32) -> Range {
    let view = |is_signed: bool| {
        [x, y].map(|it| if is_signed { it.signed(bits) } else { it.unsigned(bits) })
    };
    let result = match opcode {
        Opcode::Iadd => x.plus(y),
        Opcode::Isub => x.minus(y),
        Opcode::Imul => x.times(y),
        Opcode::Ishl => {
            let Range { low, high, .. } = count(y, bits);
            x.times(Range::strided(1 << low, 1 << high, 1 << low))
        }
        Opcode::Ushr | Opcode::Sshr => {
            let ([x, _], Range { low, high, .. }) = (view(opcode == Opcode::Sshr), count(y, bits));
            Range::between((x.low >> low).min(x.low >> high), (x.high >> low).max(x.high >> high))
        }
        Opcode::Band | Opcode::Bor | Opcode::Bxor => logic(opcode, view(true), bits),
        Opcode::Udiv | Opcode::Sdiv => match view(opcode == Opcode::Sdiv) {
            // Division by zero has no result.
            [x, y] if y.low >= 0 => {
                let (least, most) = (y.low.max(1), y.high.max(1));
                Range::between(
                    (x.low / least).min(x.low / most),
                    (x.high / least).max(x.high / most),
                )
            }
            [x, _] => Range::between(-magnitude(x), magnitude(x)),
        },
        Opcode::Urem | Opcode::Srem => {
            let [x, y] = view(opcode == Opcode::Srem);
            let most = (magnitude(y) - 1).max(0);
            Range::between(x.low.clamp(-most, 0), x.high.clamp(0, most))
        }
        Opcode::Umin | Opcode::Smin => {
            let [x, y] = view(opcode == Opcode::Smin);
            Range::between(x.low.min(y.low), x.high.min(y.high))
        }
        Opcode::Umax | Opcode::Smax => {
            let [x, y] = view(opcode == Opcode::Smax);
            Range::between(x.low.max(y.low), x.high.max(y.high))
        }
        _ => Range::any(bits),
    };
    result.wrapped(bits)
}

/// The counts by which a value of this width is shifted.
pub fn count(range: Range, bits: u32) -> Range {
    range.unsigned(bits.ilog2())
}

/// The number of ones in a mask that has only low ones.
pub fn mask_bits(mask: i128) -> Option<u32> {
    (mask > 0 && mask & (mask + 1) == 0).then(|| mask.count_ones())
}

/// Whether all the ones of `low` are below those of `high`, so that to `bor` them is to add them.
pub fn are_disjoint(high: Range, low: Range, bits: u32) -> bool {
    low.unsigned(bits).high < gcd(high.factor(), 1 << bits)
}

fn magnitude(range: Range) -> i128 {
    range.low.abs().max(range.high.abs())
}

/// A bitwise operation on signed ranges.
fn logic(opcode: Opcode, [x, y]: [Range; 2], bits: u32) -> Range {
    // Both lie within `!ones..=ones`, and so does the result.
    let largest = x.high.max(y.high).max(!x.low).max(!y.low);
    let ones = (largest as u128 + 1).next_power_of_two() as i128 - 1;
    let [x_step, y_step] = [x, y].map(|it| gcd(it.factor(), 1 << bits));
    match (opcode, y.as_single()) {
        (Opcode::Band, Some(mask)) if let Some(kept) = mask_bits(mask) => x.unsigned(kept),
        (Opcode::Bor, _) if are_disjoint(x, y, bits) => x.plus(y),
        (Opcode::Bxor, Some(-1)) => y.minus(x),
        (Opcode::Band, _) => {
            // It has the trailing zeros of each operand, and is no greater than one that is not negative.
            let step = x_step.max(y_step);
            let high = [x, y].iter().filter(|it| it.low >= 0).map(|it| it.high).min();
            let low = if high.is_some() { 0 } else { !ones - (!ones).rem_euclid(step) };
            Range::strided(low, high.unwrap_or(ones), step)
        }
        (Opcode::Bor, _) if x.low >= 0 && y.low >= 0 => {
            Range::between(x.low.max(y.low), ones.min(x.high + y.high))
        }
        _ if x.low >= 0 && y.low >= 0 => Range::between(0, ones.min(x.high + y.high)),
        _ => Range::between(!ones, ones),
    }
}

/// The least number of this width, in the order by which a condition compares.
pub fn least_in_order(condition: IntCC, bits: u32) -> i128 {
    if condition == condition.unsigned() { 0 } else { least_signed(bits) }
}

/// What is left of `x` where it is known to compare so with a value in `y`.
pub fn satisfying(x: Range, condition: IntCC, y: Range, bits: u32) -> Option<Range> {
    let least = least_in_order(condition, bits);
    let (bound, most) = (y.starting_at(least, bits), least + (1 << bits) - 1);
    let (low, high) = match condition.unsigned() {
        IntCC::Equal => return x.meet(y, bits),
        IntCC::NotEqual => {
            let Some(excluded) = y.as_single() else { return Some(x) };
            let others = Range::between(excluded + 1, excluded + (1 << bits) - 1);
            return x.trimmed(others, bits).map(|it| it.wrapped(bits));
        }
        IntCC::UnsignedLessThan => (least, bound.high - 1),
        IntCC::UnsignedLessThanOrEqual => (least, bound.high),
        IntCC::UnsignedGreaterThan => (bound.low + 1, most),
        _ => (bound.low, most),
    };
    (low <= high).then(|| x.meet(Range::between(low, high), bits)).flatten()
}

/// The result of a comparison, if the ranges settle it.
pub fn outcome(x: Range, condition: IntCC, y: Range, bits: u32) -> Option<bool> {
    let [may_hold, may_fail] =
        [condition, condition.complement()].map(|it| satisfying(x, it, y, bits).is_some());
    (may_hold != may_fail).then_some(may_hold)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::range::tests::{BITS, holds, members, samples};

    fn signed(x: i128) -> i128 {
        x - (x >> (BITS - 1) << BITS)
    }

    fn pairs() -> impl Iterator<Item = (Range, Range, Vec<(i128, i128)>)> {
        let all = samples().into_iter().flat_map(|x| samples().into_iter().map(move |y| (x, y)));
        let values = |x, y| members(x).flat_map(|a| members(y).map(move |b| (a, b))).collect();
        all.step_by(3).map(move |(x, y)| (x, y, values(x, y)))
    }

    #[test]
    fn every_result_is_in_the_range() {
        type Meaning = fn(i128, i128) -> Option<i128>;
        let operations: [(Opcode, Meaning); 17] = [
            (Opcode::Iadd, |a, b| Some(a + b)),
            (Opcode::Isub, |a, b| Some(a - b)),
            (Opcode::Imul, |a, b| Some(a * b)),
            (Opcode::Ishl, |a, b| Some(a << (b & 3))),
            (Opcode::Ushr, |a, b| Some(a >> (b & 3))),
            (Opcode::Sshr, |a, b| Some(signed(a) >> (b & 3))),
            (Opcode::Band, |a, b| Some(a & b)),
            (Opcode::Bor, |a, b| Some(a | b)),
            (Opcode::Bxor, |a, b| Some(a ^ b)),
            (Opcode::Udiv, i128::checked_div),
            (Opcode::Urem, i128::checked_rem),
            (Opcode::Sdiv, |a, b| signed(a).checked_div(signed(b))),
            (Opcode::Srem, |a, b| signed(a).checked_rem(signed(b))),
            (Opcode::Umin, |a, b| Some(a.min(b))),
            (Opcode::Umax, |a, b| Some(a.max(b))),
            (Opcode::Smin, |a, b| Some(signed(a).min(signed(b)))),
            (Opcode::Smax, |a, b| Some(signed(a).max(signed(b)))),
        ];
        for (x, y, values) in pairs() {
            for (opcode, meaning) in operations {
                let range = binary(opcode, x, y, BITS);
                let mut results = values.iter().filter_map(|&(a, b)| meaning(a, b));
                assert!(
                    results.all(|it| holds(range, it)),
                    "{opcode} {x:?} {y:?} is not {range:?}"
                );
            }
        }
    }

    #[test]
    fn a_comparison_keeps_every_value_that_passes_it() {
        for (x, y, values) in pairs() {
            for &condition in IntCC::all() {
                let passes = |&&(a, b): &&(i128, i128)| {
                    let is_signed = condition != condition.unsigned();
                    let order = if is_signed { signed(a).cmp(&signed(b)) } else { a.cmp(&b) };
                    match condition.unsigned() {
                        IntCC::Equal => order.is_eq(),
                        IntCC::NotEqual => order.is_ne(),
                        IntCC::UnsignedLessThan => order.is_lt(),
                        IntCC::UnsignedLessThanOrEqual => order.is_le(),
                        IntCC::UnsignedGreaterThan => order.is_gt(),
                        _ => order.is_ge(),
                    }
                };
                let left = satisfying(x, condition, y, BITS);
                let is_kept = |&(a, _): &(i128, i128)| left.is_some_and(|it| holds(it, a));
                assert!(values.iter().filter(passes).all(is_kept), "{x:?} {condition} {y:?}");
            }
        }
    }
}
