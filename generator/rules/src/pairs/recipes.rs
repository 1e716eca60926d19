//! The usual ways to do a 16-bit operation a byte at a time.
//!
//! A recipe says which halves each step writes and may read, and not which instruction it is. So one
//! recipe stands for `add; adc` and `sub; sbc` alike, whatever a machine calls its carry.

use super::run::{Half, Operand, Run};
use ccgen_model::{BinaryOp, ExprId};

/// The second operand of a [`Goal`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Second {
    Register,
    /// A constant of which each step holds a byte.
    Constant,
    /// A constant below 256.
    Byte,
    Zero,
}

/// What a compound is to do. `a` is its left operand.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Goal {
    /// Gives `a op second`, and for a sum or a difference perhaps takes a carry too.
    Binary {
        op: BinaryOp,
        second: Second,
        carries: bool,
    },
    /// Gives `a` shifted or rotated by a count, perhaps with a carry shifted in.
    Shift {
        op: BinaryOp,
        count: u8,
        carries: bool,
    },
    /// Gives the low byte of `a`, extended as the shift fills it, and shifted right.
    ShiftByte {
        op: BinaryOp,
        count: u8,
    },
    Copy,
    Not,
    /// Gives its second operand.
    Constant(Second),
    /// Gives the low byte of `a`, extended.
    Extend {
        signed: bool,
    },
    /// Gives the product of two registers, which its slots' values add up to.
    Product,
    /// Sets a flag to whether `a` is below the second operand, and perhaps a borrow.
    Compare {
        second: Second,
        carries: bool,
    },
    /// Sets a flag to whether the low byte of `a` equals that of the second operand.
    CompareByte(Second),
    /// Sets a flag to whether `a & second` is zero, or `a` itself without one.
    Test(Option<Second>),
    /// Sets a flag to the sign of `a`.
    Sign,
    Load {
        bytes: u8,
    },
    /// Stores the right operand.
    Store {
        bytes: u8,
    },
    /// Copies the stack pointer, which is in no pair, to the result or from `a`.
    ReadStackPointer,
    WriteStackPointer,
    /// Copies `a` to a register of a 16-bit file, or that to the result.
    ToWide,
    FromWide,
}

impl Goal {
    /// Whether it takes a carry in.
    pub fn carries(self) -> bool {
        matches!(self, Self::Binary { carries: true, .. } | Self::Shift { carries: true, .. })
    }
}

/// What fills a step's constant field, if it has one.
#[derive(Clone, Copy, PartialEq)]
pub enum Constant {
    /// Any of a few small numbers.
    Fixed,
    /// A constant of the compound. The step must have one.
    Open,
    /// The same, if the step has one.
    Optional,
    /// The compound's constant or a neighbour of it.
    Following,
}

/// What a half must hold after a slot.
#[derive(Clone, Copy)]
pub enum Check {
    /// Its part of the goal, if no later slot writes it.
    Goal,
    /// What this half held at the start.
    Was(Half),
    /// The same, shifted by a count.
    Shifted(Half, BinaryOp, u8),
    Value(fn(&mut Run) -> ExprId),
}

/// One step of a recipe.
#[derive(Clone)]
pub struct Slot {
    pub writes: Vec<Half>,
    /// It may also read what it writes, and the zero register.
    pub reads: Vec<Half>,
    /// What it may read and write as its address.
    pub base: Vec<Half>,
    pub constant: Constant,
    pub loads: bool,
    pub stores: bool,
    pub check: Check,
}

pub struct Recipe {
    pub goal: Goal,
    pub result: Operand,
    pub slots: Vec<Slot>,
}

const fn halves(operand: Operand) -> [Half; 2] {
    [(operand, false), (operand, true)]
}

const A: [Half; 2] = halves(Operand::Left);
const B: [Half; 2] = halves(Operand::Right);
const D: [Half; 2] = halves(Operand::Result);
const T: [Half; 2] = halves(Operand::Temporary);
const WIDE: Half = (Operand::Wide, false);
const LOW: usize = 0;
const HIGH: usize = 1;

fn slot(writes: &[Half], reads: &[Half]) -> Slot {
    Slot {
        writes: writes.to_vec(),
        reads: reads.to_vec(),
        base: Vec::new(),
        constant: Constant::Fixed,
        loads: false,
        stores: false,
        check: Check::Goal,
    }
}

fn set(to: Half, reads: &[Half]) -> Slot {
    slot(&[to], reads)
}

fn copy(to: Half, from: Half) -> Slot {
    Slot { check: Check::Was(from), ..set(to, &[from]) }
}

fn giving(to: Half, reads: &[Half], value: fn(&mut Run) -> ExprId) -> Slot {
    Slot { check: Check::Value(value), ..set(to, reads) }
}

/// The slot for one byte of an operation on `a` and a second operand.
fn with_second(writes: &[Half], half: usize, second: Second) -> Slot {
    match (second, half) {
        (Second::Register, _) => slot(writes, &[A[half], B[half]]),
        (Second::Constant, _) | (Second::Byte, LOW) => {
            Slot { constant: Constant::Open, ..slot(writes, &[A[half]]) }
        }
        _ => slot(writes, &[A[half]]),
    }
}

/// What is done a byte at a time, with the result in `d`, which may be the left operand.
fn bytewise(d: [Half; 2], add: &mut dyn FnMut(Goal, Vec<Slot>)) {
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

/// What takes more steps, and leaves its result in the left operand.
fn in_place(add: &mut dyn FnMut(Goal, Vec<Slot>)) {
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
    let moved = |to: Half, from: Half, op, count| Slot {
        check: Check::Shifted(from, op, count),
        ..set(to, &[])
    };
    let doubled = A.map(|it| moved(it, it, Shl, 1));
    add(
        shift(LShr, 15),
        vec![doubled[HIGH].clone(), giving(A[LOW], &[], zero), low.clone(), high.clone()],
    );
    add(shift(Rotl, 1), vec![doubled[LOW].clone(), high.clone(), low.clone()]);
    // With no rotation through the carry, the bit between the halves goes through a temporary.
    for op in [LShr, AShr] {
        let slots = vec![
            moved(A[LOW], A[LOW], LShr, 1),
            copy(T[LOW], A[HIGH]),
            moved(T[LOW], A[HIGH], Shl, 7),
            set(A[LOW], &[T[LOW]]),
            high.clone(),
        ];
        add(shift(op, 1), slots);
    }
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

/// What a half held at the start.
pub fn was(run: &mut Run, (operand, is_high): Half) -> ExprId {
    let whole = run.first(operand);
    run.terms.slice(whole, 8 * u8::from(is_high), 8)
}

pub fn shifted(run: &mut Run, half: Half, op: BinaryOp, count: u8) -> ExprId {
    let byte = was(run, half);
    run.terms.with_constant(op, byte, count.into())
}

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

fn products(add: &mut dyn FnMut(Goal, Vec<Slot>)) {
    // A multiplier that writes a whole pair. If that has the zero register, it is cleared again.
    for (pair, cleared) in [(T, None)]
        .into_iter()
        .chain(halves(Operand::Reserved).map(|it| (halves(Operand::Reserved), Some(it))))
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

fn comparisons(add: &mut dyn FnMut(Goal, Vec<Slot>)) {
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
    add(Goal::Sign, vec![slot(&[], &[A[HIGH]])]);
}

fn accesses(add: &mut dyn FnMut(Goal, Vec<Slot>)) {
    for base in [&A[..], &[WIDE], &[]] {
        let load = |half: usize, constant| Slot {
            base: base.to_vec(),
            constant,
            loads: true,
            ..set(D[half], &[])
        };
        let store = |half: usize, constant| Slot {
            base: base.to_vec(),
            constant,
            stores: true,
            ..slot(&[], &[B[half]])
        };
        add(Goal::Load { bytes: 1 }, vec![load(LOW, Constant::Optional), set(D[HIGH], &[])]);
        add(Goal::Store { bytes: 1 }, vec![store(LOW, Constant::Optional)]);
        // Without offsets the base is stepped between the two bytes, and its old value is lost.
        let mut steps = vec![Vec::new()];
        if base == A {
            steps.extend([vec![slot(&A, &[])], A.map(|it| set(it, &[])).into()]);
        }
        for (first, second) in [(LOW, HIGH), (HIGH, LOW)] {
            for step in &steps {
                let both = |access: &dyn Fn(usize, Constant) -> Slot| {
                    let ends =
                        [access(first, Constant::Optional), access(second, Constant::Following)];
                    [&ends[..1], step, &ends[1..]].concat()
                };
                add(Goal::Load { bytes: 2 }, both(&load));
                add(Goal::Store { bytes: 2 }, both(&store));
            }
        }
    }
}

/// Every recipe. Of those for one goal, the earlier is preferred if they cost the same.
pub fn all() -> Vec<Recipe> {
    let mut recipes = Vec::new();
    let mut to_result = |goal, slots| recipes.push(Recipe { goal, result: Operand::Result, slots });
    let from = |reads: &[[Half; 1]; 2]| [LOW, HIGH].map(|it| set(D[it], &reads[it]));
    to_result(Goal::Copy, from(&[[A[LOW]], [A[HIGH]]]).into());
    to_result(Goal::FromWide, from(&[[WIDE], [WIDE]]).into());
    let swap = Goal::Shift { op: BinaryOp::Rotl, count: 8, carries: false };
    to_result(swap, from(&[[A[HIGH]], [A[LOW]]]).into());
    let unread = D.map(|it| set(it, &[]));
    to_result(Goal::Constant(Second::Zero), unread.to_vec());
    to_result(Goal::ReadStackPointer, unread.to_vec());
    let loaded = unread.map(|it| Slot { constant: Constant::Open, ..it });
    to_result(Goal::Constant(Second::Constant), loaded.into());
    to_result(Goal::WriteStackPointer, [HIGH, LOW].map(|it| slot(&[], &[A[it]])).into());
    to_result(Goal::ToWide, A.map(|it| set(WIDE, &[it])).into());
    bytewise(D, &mut to_result);
    products(&mut to_result);
    comparisons(&mut to_result);
    accesses(&mut to_result);
    let mut to_left = |goal, slots| recipes.push(Recipe { goal, result: Operand::Left, slots });
    bytewise(A, &mut to_left);
    in_place(&mut to_left);
    recipes
}
