//! The low word of a product, from three products of bytes.

use super::{A, B, Check, D, Goal, HIGH, LOW, Slot, T, copy, giving, slot, was};
use crate::pairs::run::{Half, Operand, Run};
use ccgen_model::{BinaryOp, ExprId};

/// A byte of the product of a byte of each operand.
fn partial<const LEFT: usize, const RIGHT: usize, const BYTE: u8>(run: &mut Run) -> ExprId {
    let [x, y] = [A[LEFT], B[RIGHT]].map(|half| {
        let byte = was(run, half);
        run.terms.resize(byte, 8 << BYTE, false)
    });
    let product = run.terms.binary(BinaryOp::Mul, x, y);
    run.terms.slice(product, 8 * BYTE, 8)
}

/// The high byte of a 16-bit product is the sum of three partial ones. This has the first `COUNT`.
fn cross_sum<const COUNT: usize>(run: &mut Run) -> ExprId {
    let all =
        [partial::<LOW, LOW, 1>(run), partial::<LOW, HIGH, 0>(run), partial::<HIGH, LOW, 0>(run)];
    all[1..COUNT].iter().fold(all[0], |sum, &it| run.terms.binary(BinaryOp::Add, sum, it))
}

pub fn all(add: &mut dyn FnMut(Goal, Vec<Slot>)) {
    // A multiplier that writes a whole pair. If that has the zero register, it is cleared again.
    for (pair, cleared) in [(T, None)]
        .into_iter()
        .chain(Operand::Reserved.halves().map(|it| (Operand::Reserved.halves(), Some(it))))
    {
        let multiply = |x: usize, y: usize, low| Slot {
            check: Check::Value(low),
            ..slot(&pair, &[A[x], B[y]])
        };
        let taken = [
            vec![Slot { check: Check::Value(partial::<LOW, LOW, 0>), ..slot(&D, &pair) }],
            vec![
                giving(D[LOW], &[pair[LOW]], partial::<LOW, LOW, 0>),
                giving(D[HIGH], &[pair[HIGH]], cross_sum::<1>),
            ],
        ];
        for taken in taken {
            let crossed = [
                multiply(LOW, HIGH, partial::<LOW, HIGH, 0>),
                giving(D[HIGH], &[pair[LOW]], cross_sum::<2>),
                multiply(HIGH, LOW, partial::<HIGH, LOW, 0>),
                giving(D[HIGH], &[pair[LOW]], cross_sum::<3>),
            ];
            let first = [multiply(LOW, LOW, partial::<LOW, LOW, 0>)];
            let last =
                Vec::from_iter(cleared.map(|it| giving(it, &[], |run| run.terms.constant(0, 8))));
            add(Goal::Product, [&first[..], &taken, &crossed, &last].concat());
        }
    }
    // A multiplier that gives one byte or the other, with or without a register of its own for that.
    for is_tied in [false, true] {
        let multiply = |to: Half, x: usize, y: usize, value| match is_tied {
            true => vec![copy(to, A[x]), giving(to, &[B[y]], value)],
            false => vec![giving(to, &[A[x], B[y]], value)],
        };
        let slots = [
            multiply(D[HIGH], LOW, LOW, cross_sum::<1>),
            multiply(D[LOW], LOW, HIGH, partial::<LOW, HIGH, 0>),
            vec![giving(D[HIGH], &[D[LOW]], cross_sum::<2>)],
            multiply(D[LOW], HIGH, LOW, partial::<HIGH, LOW, 0>),
            vec![giving(D[HIGH], &[D[LOW]], cross_sum::<3>)],
            multiply(D[LOW], LOW, LOW, partial::<LOW, LOW, 0>),
        ];
        add(Goal::Product, slots.concat());
    }
}
