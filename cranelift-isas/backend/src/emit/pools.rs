//! Literal pools: the constants and addresses that code loads from beside itself.
//!
//! Pools are placed anew each time that the code is measured, so relaxation never sees a stale one.
//! Entries wait, in order of first use, for the last gap in the flow of control that all their loads
//! still reach. Where there is no such gap, a jump over the pool makes one.

use super::offsets::Position;
use crate::mir::{Flow, Function, Inst, Label, Place, Subtarget};
use ccgen_tables::{LITERAL_BYTES, Literals};
use rustc_hash::FxHashMap;

/// More bytes than a lengthened branch takes, with an entry for each of its instructions. No pool may
/// part it from the label that it skips to, so the decision is made this much ahead.
const MARGIN: u64 = 96;

/// Entries that lie together, after an instruction.
pub(super) struct Pool {
    pub after: Position,
    /// The jump over it, if control would run into it.
    pub jump: Option<Inst>,
    /// The offset of its first entry.
    pub start: u32,
    pub entries: Vec<Place>,
}

/// The pools of a function, and its loads with their distances filled in. Both are in order.
#[derive(Default)]
pub(super) struct Pools {
    pub pools: Vec<Pool>,
    pub loads: Vec<(Position, Inst)>,
}

/// Follows the code as it is measured.
pub(super) struct Placer<'a> {
    subtarget: &'a Subtarget,
    function: &'a Function,
    literals: Literals,
    first_detour: u32,
    /// For each instruction yet to come, last first: the most bytes from its end to the next gap.
    gaps: Vec<u32>,
    /// The waiting entries, and the position of each among them.
    entries: Vec<Place>,
    numbers: FxHashMap<Place, u32>,
    /// The waiting loads, with the offset that each counts from, and its entry.
    loads: Vec<(Position, u64, u32)>,
    /// The last offset at which their pool may start.
    deadline: u64,
    /// The label of the detour that the code is in.
    detour: Option<Label>,
    out: Pools,
}

/// Whether control never runs on past an instruction.
fn is_gap(function: &Function, inst: &Inst) -> bool {
    match inst.flow {
        Flow::Call(call) => {
            let call = &function.calls[call.index()];
            call.is_fatal && call.returns_to.is_none()
        }
        flow => !flow.falls_through(),
    }
}

impl<'a> Placer<'a> {
    /// There is none for a function without literals.
    pub fn new(
        subtarget: &'a Subtarget,
        function: &'a Function,
        first_detour: u32,
    ) -> Option<Self> {
        let literals = subtarget.machine.frame.literals?;
        let insts = || function.blocks.iter().flat_map(|block| &block.insts);
        insts().find(|inst| subtarget.literal(inst).is_some())?;
        let gaps = insts().rev().scan(0, |bytes: &mut u32, inst| {
            let (own, past) = (u32::from(subtarget.instruction(inst).bytes), *bytes);
            *bytes = own + if is_gap(function, inst) { 0 } else { past };
            Some(past)
        });
        Some(Self {
            subtarget,
            function,
            literals,
            first_detour,
            gaps: gaps.collect(),
            entries: Vec::new(),
            numbers: FxHashMap::default(),
            loads: Vec::new(),
            deadline: u64::MAX,
            detour: None,
            out: Pools::default(),
        })
    }

    /// Notes that a block starts.
    pub fn enter(&mut self, label: Label) {
        self.detour.take_if(|it| *it == label);
    }

    /// Notes an instruction that takes these offsets. Gives the offset after any pool that follows it.
    pub fn pass(&mut self, position: Position, inst: &Inst, start: u64, end: u64) -> Option<u64> {
        if let Some(place) = self.subtarget.literal(inst) {
            let from = start - start % u64::from(self.literals.pc_alignment);
            let number = *self.numbers.entry(place).or_insert_with(|| {
                self.entries.push(place);
                self.entries.len() as u32 - 1
            });
            let last = from + u64::from(self.literals.reach);
            self.deadline = self.deadline.min(last.saturating_sub((number * LITERAL_BYTES).into()));
            self.loads.push((position, from, number));
        }
        let skips_to =
            inst.label().filter(|it| inst.flow == Flow::Branch && it.0 >= self.first_detour);
        self.detour = self.detour.or(skips_to);

        let (to_next_gap, is_gap) = (self.gaps.pop()?, is_gap(self.function, inst));
        let wait = if is_gap { to_next_gap.into() } else { 0 };
        let is_due = self.detour.is_none() && self.deadline < end + wait + MARGIN;
        match !self.entries.is_empty() && (is_due || self.gaps.is_empty()) {
            true => self.place(position, end, !is_gap && !self.gaps.is_empty()),
            false => Some(end),
        }
    }

    /// Puts the waiting entries at `end`. Gives the offset after them, unless one is out of reach.
    fn place(&mut self, after: Position, end: u64, is_skipped: bool) -> Option<u64> {
        let subtarget = self.subtarget;
        let jump = subtarget.jump_over_pool().filter(|_| is_skipped);
        let padding = jump.map_or(0, |it| subtarget.instruction(&it).bytes.into());
        let start = (end + padding).next_multiple_of(LITERAL_BYTES.into());
        let past = start + self.entries.len() as u64 * u64::from(LITERAL_BYTES);
        let jump = match jump {
            Some(jump) => Some(subtarget.with_distance(&jump, past - end)?),
            None => (!is_skipped).then_some(None)?,
        };
        for (position, from, number) in self.loads.drain(..) {
            let inst = &self.function.blocks[position.0].insts[position.1];
            let distance = start + u64::from(number * LITERAL_BYTES) - from;
            self.out.loads.push((position, subtarget.with_distance(inst, distance)?));
        }
        let entries = std::mem::take(&mut self.entries);
        self.out.pools.push(Pool { after, jump, start: start as u32, entries });
        self.numbers.clear();
        self.deadline = u64::MAX;
        Some(past)
    }

    pub fn finish(self) -> Pools {
        self.out
    }
}
