//! Comparisons that set flags, and those that branch by themselves.

use super::{A, Constant, Goal, HIGH, LOW, Second, Slot, T, set, slot, with_second};

pub fn all(add: &mut dyn FnMut(Goal, Vec<Slot>)) {
    for carries in [false, true] {
        for second in [Second::Register, Second::Constant, Second::Byte, Second::Zero] {
            let slots = [LOW, HIGH].map(|it| with_second(&[], it, second));
            add(Goal::Compare { second, carries }, slots.into());
        }
    }
    let slots = vec![
        with_second(&[], LOW, Second::Constant),
        Slot { constant: Constant::Open, ..set(T[LOW], &[]) },
        slot(&[], &[A[HIGH], T[LOW]]),
    ];
    add(Goal::Compare { second: Second::Constant, carries: false }, slots);
    // The low byte of a difference may be lost, if nothing compares with a borrow.
    let slots = vec![
        with_second(&[], LOW, Second::Register),
        with_second(&[A[HIGH]], HIGH, Second::Register),
    ];
    add(Goal::Compare { second: Second::Register, carries: false }, slots);
    add(Goal::Test(None), [LOW, HIGH].map(|it| with_second(&[], it, Second::Zero)).into());
    for to in [T[LOW], A[LOW]] {
        add(Goal::Test(None), vec![set(to, &A)]);
        add(Goal::Test(None), vec![set(to, &A), slot(&[], &[to])]);
        add(Goal::Test(Some(Second::Byte)), vec![with_second(&[to], LOW, Second::Byte)]);
    }
    add(Goal::Test(Some(Second::Byte)), vec![with_second(&[], LOW, Second::Byte)]);
    for second in [Second::Register, Second::Byte, Second::Zero] {
        add(Goal::CompareByte(second), vec![with_second(&[], LOW, second)]);
    }
    for second in [Second::Register, Second::Zero] {
        let branch =
            |half, constant| Slot { constant, jumps: true, ..with_second(&[], half, second) };
        add(
            Goal::Branch(second),
            vec![branch(LOW, Constant::Open), branch(HIGH, Constant::Following)],
        );
    }
    add(Goal::Sign, vec![slot(&[], &[A[HIGH]])]);
}
