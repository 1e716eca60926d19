//! The usual ways to do a 16-bit operation a byte at a time.
//!
//! A recipe says which halves each step writes and may read, and not which instruction it is. So one
//! recipe stands for `add; adc` and `sub; sbc` alike, whatever a machine calls its carry.

mod accesses;
mod arithmetic;
mod comparisons;
mod products;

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
    /// Gives `a op second`. A comparison gives 0 or 1. With `carries`, a sum or a difference takes a carry in.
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
    /// Gives the low byte of `a` shifted right. It is first extended, with its sign if the shift is arithmetic.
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
    /// Sets a flag to whether `a < second` or, with `carries`, `a < second + borrow`.
    Compare {
        second: Second,
        carries: bool,
    },
    /// Sets a flag to whether the low byte of `a` equals that of the second operand.
    CompareByte(Second),
    /// Sets a flag to whether `a & second` is zero, or `a` itself without one.
    Test(Option<Second>),
    /// Branches if `a` differs from the second operand.
    Branch(Second),
    /// Sets a flag to the sign of `a`.
    Sign,
    Load {
        bytes: u8,
    },
    /// Stores the right operand.
    Store {
        bytes: u8,
    },
    /// Gives the stack pointer, which is in no pair.
    ReadStackPointer,
    /// Copies `a` to it.
    WriteStackPointer,
    /// Copies `a` to a register of a 16-bit file.
    ToWide,
    /// Gives such a register.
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
    pub jumps: bool,
    pub check: Check,
}

pub struct Recipe {
    pub goal: Goal,
    pub result: Operand,
    pub slots: Vec<Slot>,
}

// Recipes write `d = a op b`, with a temporary `t`. `A[LOW]` is the low byte of `a`.
const A: [Half; 2] = Operand::Left.halves();
const B: [Half; 2] = Operand::Right.halves();
const D: [Half; 2] = Operand::Result.halves();
const T: [Half; 2] = Operand::Temporary.halves();
const WIDE: Half = Half::WIDE;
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
        jumps: false,
        check: Check::Goal,
    }
}

/// The slot that writes one half.
fn set(to: Half, reads: &[Half]) -> Slot {
    slot(&[to], reads)
}

fn copy(to: Half, from: Half) -> Slot {
    Slot { check: Check::Was(from), ..set(to, &[from]) }
}

/// The slot after which `to` holds `value`.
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

/// What a half held at the start.
pub fn was(run: &mut Run, half: Half) -> ExprId {
    let whole = run.initial(half.operand);
    run.terms.slice(whole, half.low_bit(), 8)
}

/// The same, shifted by a count.
pub fn shifted(run: &mut Run, half: Half, op: BinaryOp, count: u8) -> ExprId {
    let byte = was(run, half);
    run.terms.with_constant(op, byte, count.into())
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
    arithmetic::without_carry(&mut to_result);
    arithmetic::bytewise(D, &mut to_result);
    products::all(&mut to_result);
    comparisons::all(&mut to_result);
    accesses::all(&mut to_result);
    let mut to_left = |goal, slots| recipes.push(Recipe { goal, result: Operand::Left, slots });
    arithmetic::bytewise(A, &mut to_left);
    arithmetic::in_place(&mut to_left);
    recipes
}
