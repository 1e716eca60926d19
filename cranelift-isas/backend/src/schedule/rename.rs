//! Register renaming: moves short-lived values to the registers that have been idle longest. The
//! allocator reuses a few registers, and each reuse would be a dependence.
//!
//! It works on *traces*: runs of blocks in which each is entered only from the one before.

use super::Scheduler;
use crate::mir::{Flow, Footprint, Function, Inst, Label, Liveness, Operand, RegSet, Subtarget};
use ccgen_model::Register;
use ccgen_tables::{Condition, RegisterName, field_of};
use smallvec::SmallVec;

/// The most instructions that a renamed value may live through.
const MOST_SPANNED: usize = 48;

/// The most registers that are tried for one value.
const MOST_TRIES: usize = 3;

/// An instruction of a trace.
pub(super) struct Entry {
    pub inst: Inst,
    pub footprint: Footprint,
    /// What is live after it: on the way to the next one, and where it may go instead. While values
    /// are being spread, these lack the new registers of those that have moved.
    pub live: RegSet,
    pub elsewhere: RegSet,
    /// Where it branches to, past any empty blocks, and whether that is cold.
    pub target: Option<(Label, bool)>,
}

pub(super) struct Renamer<'a> {
    pub scheduler: Scheduler<'a>,
    /// The checker's operands, which follow the renaming.
    operands: Vec<Operand>,
    /// The registers that may be given to values.
    choices: RegSet,
    /// Those that some predicate tests.
    conditions: RegSet,
    /// When each register was last touched, counting instructions.
    touched: Vec<usize>,
    clock: usize,
}

pub(crate) fn rename(subtarget: &Subtarget, function: &mut Function) {
    let scheduler = Scheduler::new(subtarget, function);
    let liveness = scheduler.liveness(function);
    let tested =
        subtarget.machine.predication.tests.iter().flat_map(|test| test.reads.iter().copied());
    let mut renamer = Renamer {
        operands: function.operands.clone(),
        choices: scheduler.tracked - function.scratch,
        conditions: subtarget.registers.set(tested),
        touched: vec![0; crate::mir::PReg::COUNT],
        clock: 0,
        scheduler,
    };
    let positions = function.positions();
    for blocks in traces(function, &positions) {
        let mut trace = gather(subtarget, function, &liveness, &positions, &blocks);
        renamer.spread(&mut trace);
        renamer.share_conditions(&mut trace);
        scatter(function, &blocks, &trace);
    }
    function.operands = renamer.operands;
}

/// The positions of the blocks of each trace.
fn traces(function: &Function, positions: &[u32]) -> Vec<Vec<usize>> {
    let mut entries = function.count_references();
    function
        .blocks
        .iter()
        .filter_map(|block| block.next)
        .for_each(|next| entries[next.index()] += 1);
    let mut is_taken = vec![false; function.blocks.len()];
    let trace_from = |start: usize| {
        let successors = std::iter::successors(Some(start), |&at| {
            let block = &function.blocks[at];
            let falls = block.insts.last().is_none_or(|last| last.flow.falls_through());
            block
                .next
                .filter(|next| falls && entries[next.index()] == 1)
                .map(|next| positions[next.index()] as usize)
        });
        successors.take_while(|&at| !std::mem::replace(&mut is_taken[at], true)).collect()
    };
    (0..function.blocks.len()).map(trace_from).collect()
}

fn gather(
    subtarget: &Subtarget,
    function: &Function,
    liveness: &Liveness,
    positions: &[u32],
    blocks: &[usize],
) -> Vec<Entry> {
    let block_at = |label: Label| &function.blocks[positions[label.index()] as usize];
    let destination = |label: Label| {
        let block = block_at(label);
        let block = block.next.filter(|_| block.insts.is_empty()).map_or(block, block_at);
        (block.label, block.cold)
    };
    let mut trace = Vec::new();
    for &position in blocks {
        let live = liveness.through(subtarget, function, position);
        trace.extend(function.blocks[position].insts.iter().zip(&live[1..]).map(
            |(inst, &live)| Entry {
                inst: *inst,
                footprint: subtarget.footprint(inst),
                live,
                elsewhere: liveness.elsewhere(subtarget, function, inst),
                target: inst.target().map(destination),
            },
        ));
    }
    trace
}

fn scatter(function: &mut Function, blocks: &[usize], trace: &[Entry]) {
    let mut renamed = trace.iter();
    for &position in blocks {
        function.blocks[position]
            .insts
            .iter_mut()
            .zip(&mut renamed)
            .for_each(|(inst, entry)| *inst = entry.inst);
    }
}

/// `entry`'s instruction writing `to` in place of `from`, or else reading it, if it is otherwise the same.
fn renamed(
    subtarget: &Subtarget,
    entry: &Entry,
    (from, to): (Register, Register),
    writes: bool,
) -> Option<(Inst, Footprint)> {
    let (instruction, use_def, mut inst) =
        (subtarget.instruction(&entry.inst), subtarget.use_def(&entry.inst), entry.inst);
    let uses = use_def.uses.iter().filter(|_| !writes).map(|it| (&it.register, &it.when));
    let defs = use_def.defs.iter().filter(|_| writes).map(|it| (&it.register, &it.when));
    for (RegisterName(file, index), when) in uses.chain(defs) {
        let word = entry.inst.word;
        if when.holds(instruction, word)
            && (*file, index.evaluate(instruction, word)) == (from.file, from.index.into())
        {
            inst.word =
                index.solve(instruction, inst.word, to.index.into(), &Condition::default())?;
        }
    }
    // Only such fields may have changed as do nothing but choose registers.
    let mut changed = inst.word ^ entry.inst.word;
    for it in &use_def.renamable {
        if [inst.word, entry.inst.word]
            .iter()
            .all(|&word| it.contains(field_of(instruction, word, it.field)))
        {
            changed &= !instruction.fields[it.field.index()].place(u64::MAX);
        }
    }
    let (old, new) = (&entry.footprint, subtarget.footprint(&inst));
    let agree = |old: &[Register], new: &[Register], is_renamed: bool| {
        old.iter().map(|&it| if is_renamed && it == from { to } else { it }).eq(new.iter().copied())
    };
    let is_same =
        changed == 0 && agree(&old.uses, &new.uses, !writes) && agree(&old.defs, &new.defs, writes);
    (is_same && subtarget.is_valid(inst.instruction, inst.word)).then_some((inst, new))
}

impl Renamer<'_> {
    fn spread(&mut self, trace: &mut [Entry]) {
        let registers = &self.scheduler.subtarget.registers;
        // The renamed values that are still live, each with the position of its last reader.
        let mut busy: Vec<(Register, usize)> = Vec::new();
        let mut moved = Vec::new();
        for position in 0..trace.len() {
            busy.retain(|it| it.1 >= position);
            if let Some((from, readers)) = self.value_at(trace, position) {
                let taken = registers.set(busy.iter().map(|it| it.0));
                let candidates =
                    self.candidates(trace, position, &readers, from, taken).into_iter();
                if let Some(to) = candidates
                    .take(MOST_TRIES)
                    .find(|&to| self.apply(trace, position, &readers, (from, to)))
                {
                    let last = readers.last().copied().unwrap_or(position);
                    busy.push((to, last));
                    moved.push((position..last, [from, to].map(|it| registers.set([it]))));
                }
            }
            self.clock += 1;
            let footprint = &trace[position].footprint;
            let touched = registers.set(footprint.uses.iter().chain(&footprint.defs).copied());
            touched.iter().for_each(|preg| self.touched[preg.index()] = self.clock);
        }
        for (range, [from, to]) in moved {
            trace[range].iter_mut().for_each(|entry| entry.live = (entry.live - from) | to);
        }
    }

    /// The register that an instruction defines, and all its readers, if they are in this trace.
    fn value_at(
        &self,
        trace: &[Entry],
        position: usize,
    ) -> Option<(Register, SmallVec<[usize; 4]>)> {
        let [register] = trace[position].footprint.defs[..] else { return None };
        if trace[position].inst.flow != Flow::Next
            || self.scheduler.is_live(RegSet::EMPTY, register)
        {
            return None;
        }
        let mut readers = SmallVec::new();
        for (later, entry) in trace.iter().enumerate().skip(position + 1).take(MOST_SPANNED) {
            // A call would clobber the new register, or pass the old one.
            let is_call = matches!(entry.inst.flow, Flow::Call(_));
            if entry.footprint.is_barrier || self.scheduler.is_live(entry.elsewhere, register) {
                return None;
            }
            readers.extend(entry.footprint.uses.contains(&register).then_some(later));
            if entry.footprint.defs.contains(&register)
                || !self.scheduler.is_live(entry.live, register)
            {
                return Some((register, readers));
            } else if is_call {
                return None;
            }
        }
        None
    }

    /// The registers that could hold the value in place of `from`, best first.
    fn candidates(
        &self,
        trace: &[Entry],
        position: usize,
        readers: &[usize],
        from: Register,
        mut taken: RegSet,
    ) -> Vec<Register> {
        let (subtarget, registers) =
            (self.scheduler.subtarget, &self.scheduler.subtarget.registers);
        for entry in &trace[position..=*readers.last().unwrap_or(&position)] {
            taken |=
                registers.set(entry.footprint.uses.iter().chain(&entry.footprint.defs).copied());
        }
        let is_condition = readers
            .iter()
            .filter_map(|&reader| subtarget.predicate(&trace[reader].inst))
            .any(|it| self.scheduler.tested(it).contains(&from));
        let bank = registers.bank(from).unwrap_or_default();
        let mut free: Vec<_> =
            (self.choices - trace[position].live - taken).in_bank(bank).iter().collect();
        // The few registers that can be conditions are kept for those.
        free.sort_by_key(|&it| {
            (self.conditions.contains(it) != is_condition, self.touched[it.index()])
        });
        free.into_iter().map(|preg| registers.register(preg)).collect()
    }

    /// Moves the value that is defined at `position` to another register, if every instruction allows it.
    pub fn apply(
        &mut self,
        trace: &mut [Entry],
        position: usize,
        readers: &[usize],
        change: (Register, Register),
    ) -> bool {
        let subtarget = self.scheduler.subtarget;
        let sites = std::iter::once(position).chain(readers.iter().copied());
        let rename =
            |at: usize| Some((at, renamed(subtarget, &trace[at], change, at == position)?));
        let Some(all) = sites.map(rename).collect::<Option<Vec<_>>>() else { return false };
        let [from, to] =
            [change.0, change.1].map(|it| subtarget.registers.preg(it).unwrap_or_default());
        for (at, (inst, footprint)) in all {
            let operands = self.operands[inst.operands.range()].iter_mut();
            operands
                .filter(|it| it.register == from && it.reads() != (at == position))
                .for_each(|it| it.register = to);
            (trace[at].inst, trace[at].footprint) = (inst, footprint);
        }
        true
    }
}
