//! Sums, logic, shifts and extensions.

use super::{
    A, B, Check, Constant, D, Goal, HIGH, LOW, Second, Slot, T, copy, giving, set, shifted, was,
    with_second,
};
use crate::pairs::run::{Half, Run};
use ccgen_model::{BinaryOp, ExprId};

/// What is done a byte at a time, with the result in `d`, which may be the left operand.
pub fn bytewise(d: [Half; 2], add: &mut dyn FnMut(Goal, Vec<Slot>)) {
    use BinaryOp::*;
    let each = |order: [usize; 2]| order.map(|it| set(d[it], &[A[it]])).into();
    for (op, carries) in
        [Add, Sub, And, Or, Xor].map(|op| (op, false)).into_iter().chain([(Add, true), (Sub, true)])
    {
        for second in [Second::Register, Second::Constant] {
            let slots = [LOW, HIGH].map(|it| with_second(&[d[it]], it, second));
            add(Goal::Binary { op, second, carries }, slots.into());
        }
    }
    add(Goal::Not, each([LOW, HIGH]));
    let shift = |op, count, carries| Goal::Shift { op, count, carries };
    for carries in [false, true] {
        add(shift(Shl, 1, carries), each([LOW, HIGH]));
        add(shift(LShr, 1, carries), each([HIGH, LOW]));
    }
    add(shift(AShr, 1, false), each([HIGH, LOW]));
    add(shift(Shl, 8, false), vec![copy(d[HIGH], A[LOW]), set(d[LOW], &[])]);
    add(shift(LShr, 8, false), vec![copy(d[LOW], A[HIGH]), set(d[HIGH], &[])]);
}

/// The slot after which `to` holds what `from` did at the start, shifted.
fn moved(to: Half, from: Half, op: BinaryOp, count: u8) -> Slot {
    Slot { check: Check::Shifted(from, op, count), ..set(to, &[]) }
}

/// What takes more steps, and leaves its result in the left operand.
pub fn in_place(add: &mut dyn FnMut(Goal, Vec<Slot>)) {
    use BinaryOp::*;
    let shift = |op, count| Goal::Shift { op, count, carries: false };
    let [low, high] = A.map(|it| set(it, &[]));
    add(Goal::Extend { signed: false }, vec![high.clone()]);
    // The sign fills a byte by one shift, or by way of the carry.
    for count in [1, 2] {
        let fill = vec![high.clone(); count];
        add(Goal::Extend { signed: true }, [&[copy(A[HIGH], A[LOW])], &fill[..]].concat());
        add(shift(AShr, 8), [&[copy(A[LOW], A[HIGH])], &fill[..]].concat());
        add(shift(AShr, 15), [&fill[..], &[set(A[LOW], &[A[HIGH]])]].concat());
    }
    let zero = |run: &mut Run| run.terms.constant(0, 8);
    let doubled = A.map(|it| moved(it, it, Shl, 1));
    add(
        shift(LShr, 15),
        vec![doubled[HIGH].clone(), giving(A[LOW], &[], zero), low.clone(), high.clone()],
    );
    add(shift(Rotl, 1), vec![doubled[LOW].clone(), high.clone(), low.clone()]);
    without_rotation(add);
    // Past eight, one byte moves and is shifted by itself.
    for count in 1..7 {
        for (op, to, from) in [(LShr, A[LOW], A[HIGH]), (Shl, A[HIGH], A[LOW])] {
            let stepped = |first| Vec::from_iter((first..=count).map(|it| moved(to, from, op, it)));
            let swapped =
                (count >= 4).then(|| [vec![moved(to, from, Rotl, 4)], stepped(4)].concat());
            for slots in [stepped(count), stepped(1)].into_iter().chain(swapped) {
                add(
                    shift(op, 8 + count),
                    [vec![copy(to, from)], slots, vec![set(from, &[])]].concat(),
                );
            }
        }
    }
    // By seven is by eight, and back by one.
    let (lowest, cleared) = (moved(A[HIGH], A[HIGH], LShr, 1), giving(A[LOW], &[], zero));
    add(shift(Shl, 7), vec![lowest, copy(A[HIGH], A[LOW]), high.clone(), cleared, low.clone()]);
    // A byte is shifted by itself: at once, a bit at a time, or after its nibbles are swapped.
    for count in 1..8 {
        let stepped =
            |op, first| Vec::from_iter((first..=count).map(|it| moved(A[LOW], A[LOW], op, it)));
        let swapped =
            (count >= 4).then(|| [vec![moved(A[LOW], A[LOW], Rotl, 4)], stepped(LShr, 4)].concat());
        for slots in [stepped(LShr, count), stepped(LShr, 1)].into_iter().chain(swapped) {
            add(Goal::ShiftByte { op: LShr, count }, [slots, vec![high.clone()]].concat());
        }
        let copied = Slot { reads: vec![A[LOW]], ..moved(A[HIGH], A[LOW], AShr, count) };
        let fill = vec![copied, high.clone(), high.clone()];
        add(Goal::ShiftByte { op: AShr, count }, [stepped(AShr, 1), fill].concat());
    }
}

/// Shifts right by one on a machine that cannot rotate through its carry. Each half is shifted by
/// itself, and the bit between them goes through a temporary.
fn without_rotation(add: &mut dyn FnMut(Goal, Vec<Slot>)) {
    use BinaryOp::*;
    let shift = |op| Goal::Shift { op, count: 1, carries: false };
    let (halved, high) = (moved(A[LOW], A[LOW], LShr, 1), set(A[HIGH], &[]));
    let joined = set(A[LOW], &[T[LOW]]);
    // A machine that only rotates, or only shifts in the sign, masks what enters.
    let mask = giving(T[HIGH], &[], |run| run.terms.constant(0x7f, 8));
    let masked = |half: Half, op| {
        vec![moved(half, half, op, 1), Slot { reads: vec![T[HIGH]], ..moved(half, half, LShr, 1) }]
    };
    // The bit gets to the top at once, or by seven doublings.
    for first in [7, 1] {
        let raised = (first..=7).map(|count| moved(T[LOW], A[HIGH], Shl, count));
        let crossing = Vec::from_iter(
            [copy(T[LOW], A[HIGH])].into_iter().chain(raised).chain([joined.clone()]),
        );
        let mut around = |op, before: &[Slot], after: &[Slot]| {
            add(shift(op), [before, &crossing, after].concat());
        };
        let (halved, high) = (std::slice::from_ref(&halved), std::slice::from_ref(&high));
        around(LShr, halved, high);
        around(AShr, halved, high);
        for op in [Rotr, AShr] {
            let low = [vec![mask.clone()], masked(A[LOW], op)].concat();
            around(LShr, &low, &masked(A[HIGH], op));
            around(AShr, &low, high);
        }
    }
    // Or the shift leaves it in the carry, of which a borrow makes 0xff. That and its half differ in the top bit.
    let spread = giving(T[LOW], &[], filled);
    let flipped = giving(A[LOW], &[T[LOW]], |run| {
        let (low, ones) = (shifted(run, A[LOW], LShr, 1), filled(run));
        run.terms.binary(Xor, low, ones)
    });
    let lower = giving(T[LOW], &[], |run| {
        let ones = filled(run);
        run.terms.with_constant(LShr, ones, 1)
    });
    for op in [LShr, AShr] {
        let steps = [&halved, &high, &spread, &flipped, &lower, &joined];
        add(shift(op), steps.map(Slot::clone).into());
    }
}

/// A byte that is filled with the lowest bit of the high half of `a`.
fn filled(run: &mut Run) -> ExprId {
    let high = was(run, A[HIGH]);
    let bit = run.terms.slice(high, 0, 1);
    run.terms.resize(bit, 8, true)
}

/// Whether one byte is below another, as a byte.
fn below(run: &mut Run, x: ExprId, y: ExprId) -> ExprId {
    let bit = run.terms.binary(BinaryOp::ULt, x, y);
    run.terms.resize(bit, 8, false)
}

/// The carry out of the sum whose low byte is in the result.
fn carry(run: &mut Run) -> ExprId {
    let (sum, addend) = (run.half(D[LOW]), was(run, A[LOW]));
    below(run, sum, addend)
}

/// Whether a byte of `a` is below that of `b` or, if `SWAPPED`, above it.
fn order<const HALF: usize, const SWAPPED: bool>(run: &mut Run) -> ExprId {
    let (a, b) = (was(run, A[HALF]), was(run, B[HALF]));
    if SWAPPED { below(run, b, a) } else { below(run, a, b) }
}

/// For a machine with no carry flag, whose comparison gives 0 or 1.
pub fn without_carry(add: &mut dyn FnMut(Goal, Vec<Slot>)) {
    use BinaryOp::*;
    let goal = |op, second| Goal::Binary { op, second, carries: false };
    for second in [Second::Register, Second::Constant] {
        let carried = |run: &mut Run| {
            let (carry, high) = (carry(run), was(run, A[HIGH]));
            run.terms.binary(Add, carry, high)
        };
        let last = match second {
            Second::Register => set(D[HIGH], &[B[HIGH]]),
            _ => Slot { constant: Constant::Open, ..set(D[HIGH], &[]) },
        };
        let first = with_second(&[D[LOW]], LOW, second);
        add(
            goal(Add, second),
            vec![
                first,
                giving(D[HIGH], &[D[LOW], A[LOW]], carry),
                giving(D[HIGH], &[A[HIGH]], carried),
                last,
            ],
        );
    }
    let lent = |run: &mut Run| {
        let (high, borrow) = (was(run, A[HIGH]), order::<LOW, false>(run));
        run.terms.binary(Sub, high, borrow)
    };
    let borrow = |to| giving(to, &[A[LOW], B[LOW]], order::<LOW, false>);
    let slots = [
        giving(D[HIGH], &[A[HIGH]], lent),
        set(D[HIGH], &[B[HIGH]]),
        set(D[LOW], &[A[LOW], B[LOW]]),
    ];
    add(goal(Sub, Second::Register), [&[borrow(D[HIGH])], &slots[..]].concat());
    // `a` is below `b` if one of its bytes is, unless its high one is above.
    let either = |run: &mut Run| {
        let (low, high) = (order::<LOW, false>(run), order::<HIGH, false>(run));
        run.terms.or(low, high)
    };
    let highs = [A[HIGH], B[HIGH]];
    let slots = vec![
        borrow(D[LOW]),
        giving(D[HIGH], &highs, order::<HIGH, false>),
        giving(D[LOW], &[D[HIGH]], either),
        giving(D[HIGH], &highs, order::<HIGH, true>),
        set(D[LOW], &[D[HIGH]]),
        set(D[HIGH], &[]),
    ];
    add(goal(ULt, Second::Register), slots);
}
