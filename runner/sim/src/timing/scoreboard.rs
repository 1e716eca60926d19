//! An in-order pipeline that interlocks, an instruction at a time.

use super::Cost;
use ccgen_model::{Pipeline, Register};
use smallvec::SmallVec;

/// What the pipeline must know of an instruction, or of a bundle.
#[derive(Clone, Debug, Default)]
pub struct Issue {
    pub address: u64,
    /// The number of its block's instructions up to and including its own.
    pub end: usize,
    pub reads: SmallVec<[Register; 4]>,
    /// Each register that it writes, with the cycles until that is ready.
    pub writes: SmallVec<[(Register, u8); 2]>,
    /// Its kind of issue slot, and the cycles for which it keeps one.
    pub slot: Option<(u8, u8)>,
    /// The cycles for which nothing else issues.
    pub cycles: u64,
    /// The cycles that are lost if it jumps.
    pub penalty: u8,
    /// The earlier issue, or itself, whose jump always takes effect after it.
    pub jump: Option<usize>,
}

/// What is under way. All times count from the current cycle, so equal situations are equal values.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Scoreboard {
    /// The instructions that have issued in the current cycle.
    issued: u8,
    /// The registers that are not ready, in order, with the cycles until they are.
    pending: SmallVec<[(Register, u8); 4]>,
    /// The kind of each slot that is taken, in order, with the cycles until it is free.
    taken: SmallVec<[(u8, u8); 4]>,
}

impl Scoreboard {
    fn advance(&mut self, cycles: u64) {
        let cycles = u8::try_from(cycles).unwrap_or(u8::MAX);
        let lasts = |left: &mut u8| {
            *left = left.saturating_sub(cycles);
            *left > 0
        };
        self.pending.retain(|it| lasts(&mut it.1));
        self.taken.retain(|it| lasts(&mut it.1));
        self.issued = 0;
    }

    /// The cycles until the operands of an instruction are ready, and a slot is free for it.
    fn wait(&self, pipeline: &Pipeline, issue: &Issue) -> u8 {
        let operands = self.pending.iter().filter(|it| issue.reads.contains(&it.0)).map(|it| it.1);
        let slot = issue.slot.and_then(|(kind, _)| {
            let count = pipeline.slots[usize::from(kind)].1;
            let latest_first = self.taken.iter().rev().filter(|it| it.0 == kind);
            latest_first.map(|it| it.1).nth(usize::from(count) - 1)
        });
        operands.chain(slot).max().unwrap_or(0)
    }

    /// Issues an instruction that takes `cycles`. A cycle is charged to the first to issue in it.
    pub fn issue(&mut self, pipeline: &Pipeline, issue: &Issue, cycles: u64) -> Cost {
        let wait = u64::from(self.wait(pipeline, issue));
        let stalls = wait.saturating_sub((self.issued > 0).into());
        if wait > 0 {
            self.advance(wait);
        }
        let own = cycles - u64::from(self.issued > 0);
        for &(register, ready_after) in &issue.writes {
            match self.pending.binary_search_by_key(&register, |it| it.0) {
                Ok(at) => self.pending[at].1 = ready_after,
                Err(at) => self.pending.insert(at, (register, ready_after)),
            }
        }
        if let Some(slot) = issue.slot {
            self.taken.insert(self.taken.partition_point(|it| *it < slot), slot);
        }
        self.issued += 1;
        if cycles > 1 || self.issued == pipeline.width() {
            self.advance(cycles);
        }
        Cost { cycles: stalls + own, stalls, branch_penalties: 0 }
    }

    /// Takes a jump. Nothing from its target issues in the same cycle.
    pub fn jump(&mut self, penalty: u8) -> Cost {
        let penalty = u64::from(penalty);
        self.advance(penalty + u64::from(self.issued > 0));
        Cost { cycles: penalty, stalls: 0, branch_penalties: penalty }
    }
}
