//! Translated code.

use crate::slots::Slot;
use crate::timing::{Passage, Timeline};
use crate::uop::{Code, Rare, Uop};
use ccgen_model::InstructionId;

/// Where a block starts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Entry {
    pub pc: u64,
    /// Bit `n` is set if an earlier jump may take effect after `n` more cycles.
    pub jumps_due: u64,
}

/// Instructions that are entered only at the first and left only after the last.
pub struct Block {
    pub uops: Box<[Uop]>,
    pub test: Test,
    /// Where control goes if the test fails, and if it holds.
    pub exits: [Exit; 2],
    pub runs: u64,
    /// The number of runs at which it is hot, for the first time or again.
    pub due: u64,
    /// Whether compiled code starts here, for some state of the pipeline.
    pub is_compiled: bool,
    /// Its cycles as an exposed pipeline counts them, without stalls.
    pub cycles: u64,
    pub instructions: Box<[(u64, InstructionId)]>,
    pub details: Box<Details>,
}

impl Block {
    /// The passages that it holds, each with its exit.
    pub fn passages(&self) -> impl Iterator<Item = (usize, &Passage)> {
        let of_exit = move |way: usize| {
            let all = self.details.passages[way].iter().chain([&self.exits[way].passage]);
            all.filter(|passage| passage.runs > 0).map(move |passage| (way, passage))
        };
        (0..2).flat_map(of_exit)
    }
}

/// A micro-operation, by the number of its block and its place there.
#[derive(Clone, Copy)]
pub struct Position {
    pub block: usize,
    pub uop: usize,
}

/// What a block needs only now and then.
#[derive(Default)]
pub struct Details {
    pub entry: Entry,
    /// The [`Entry::jumps_due`] of its successors.
    pub jumps_due: u64,
    pub rare: Vec<Rare>,
    /// For each micro-operation, the place of its instruction in [`Block::instructions`].
    pub sources: Vec<u16>,
    /// For each instruction, the cycle in which it issues.
    pub issue_cycles: Vec<u64>,
    pub timeline: Timeline,
    /// For each exit, the passages other than [`Exit::passage`].
    pub passages: [Vec<Passage>; 2],
    /// The slots whose values at entry matter.
    pub reads: Vec<Slot>,
    /// The slots that it replaces.
    pub writes: Vec<Slot>,
    /// Whether it will not be translated again.
    pub is_final: bool,
}

/// Compares `slots[a]` with `slots[b] + imm`.
#[derive(Clone, Copy)]
pub struct Test {
    pub comparison: Comparison,
    pub extra: u8,
    pub a: Slot,
    pub b: Slot,
    pub imm: u64,
}

impl Test {
    pub fn code(&self) -> Code {
        match self.comparison {
            Comparison::Eq => Code::Eq,
            Comparison::ULt => Code::ULt,
            Comparison::SLt => Code::SLt,
        }
    }
}

#[derive(Clone, Copy)]
pub enum Comparison {
    Eq,
    ULt,
    SLt,
}

/// Goes to the address `slots[base] + offset`.
#[derive(Clone, Copy)]
pub struct Exit {
    pub base: Slot,
    pub offset: u64,
    /// The address that it last went to, and the number of the block there.
    pub last: (u64, usize),
    /// Whether it is a jump that is taken, and not the way on to the next instruction.
    pub is_jump: bool,
    /// The latest passage that ended here.
    pub passage: Passage,
}

/// A block number that is never in use.
pub const NO_BLOCK: usize = usize::MAX;
