//! If-conversion: turns short branches into predicated code.

use super::Scheduler;
use crate::mir::{Block, Flow, Function, Inst, Label, Subtarget};
use ccgen_model::{Action, Instruction};
use ccgen_tables::{Enabled, Predicate, UseDef};

/// The most instructions that are predicated for each delay cycle that the branch would have cost.
const INSTS_PER_CYCLE: usize = 2;
/// How far back a branch is looked for.
const MOST_SKIPPED: usize = 64;

/// Whether a machine that interlocks can make more than its jumps conditional.
pub(crate) fn executes_conditionally(subtarget: &Subtarget) -> bool {
    let machine = &subtarget.machine;
    let is_conditional = |(instruction, use_def): (&Instruction, &UseDef)| {
        let settings = use_def.guard.map_or(&[][..], |it| &machine.predication.guard(it).settings);
        settings.contains(&Enabled::Always)
            && instruction.effects.iter().all(|it| !matches!(it.action, Action::Jump { .. }))
    };
    !subtarget.is_exposed
        && machine.isa.instructions.iter().zip(&machine.use_defs).any(is_conditional)
}

/// Predicates the short stretches of such a machine's code that a branch skips.
pub(crate) fn predicate_branches(subtarget: &Subtarget, function: &mut Function) {
    join_blocks(function);
    Scheduler::new(subtarget, function).convert_branches(function);
}

/// Appends each block that is only fallen into to the one before it.
pub(super) fn join_blocks(function: &mut Function) {
    let uses = function.count_references();
    let mut joined: Vec<Block> = Vec::new();
    for mut block in std::mem::take(&mut function.blocks) {
        match joined.last_mut() {
            Some(previous) if uses[block.label.index()] == 0 && falls_through(previous) => {
                previous.insts.append(&mut block.insts);
                previous.next = block.next;
            }
            _ => joined.push(block),
        }
    }
    function.blocks = joined;
}

fn falls_through(block: &Block) -> bool {
    block.insts.last().is_none_or(|inst| inst.flow.falls_through())
}

impl Scheduler<'_> {
    pub(super) fn convert_branches(&self, function: &mut Function) {
        let mut uses = function.count_references();
        self.pull_in_side_blocks(function, &mut uses);
        // Each block is appended to its predecessor once no branch names it.
        let mut done: Vec<Block> = Vec::new();
        for mut block in std::mem::take(&mut function.blocks) {
            if let Some(previous) = done.last_mut() {
                while let Some(converted) = self.skipped(&previous.insts, block.label) {
                    let branch = previous.insts.len() - converted.len() - 1;
                    previous.insts.splice(branch.., converted);
                    uses[block.label.index()] -= 1;
                }
                if uses[block.label.index()] == 0 && falls_through(previous) {
                    previous.insts.append(&mut block.insts);
                    continue;
                }
            }
            done.push(block);
        }
        function.blocks = done;
    }

    /// If `insts` end with a short stretch that a branch to `label` skips, that stretch predicated.
    fn skipped(&self, insts: &[Inst], label: Label) -> Option<Vec<Inst>> {
        let is_branch = |inst: &Inst| inst.flow == Flow::Branch && inst.target() == Some(label);
        let back = insts.iter().rev().take(MOST_SKIPPED).position(is_branch)?;
        let position = insts.len() - 1 - back;
        let predicate = self.sole_condition(&insts[position])?;
        self.predicate_all(&insts[position], &insts[position + 1..], !predicate)
    }

    /// Replaces each branch to a short block that only it reaches, and that ends in a jump, by that
    /// block predicated.
    fn pull_in_side_blocks(&self, function: &mut Function, uses: &mut [u32]) {
        let mut sides = vec![None; uses.len()];
        for (index, pair) in function.blocks.windows(2).enumerate() {
            let ends = |at: usize| pair[at].insts.last().map(|inst| inst.flow);
            let apart =
                matches!(ends(0), Some(Flow::Jump | Flow::Switch(_) | Flow::Leave | Flow::Stop));
            if apart && ends(1) == Some(Flow::Jump) && uses[pair[1].label.index()] == 1 {
                sides[pair[1].label.index()] = Some(index + 1);
            }
        }
        let mut emptied = vec![false; function.blocks.len()];
        for index in 0..function.blocks.len() {
            for position in (0..function.blocks[index].insts.len()).rev() {
                let branch = &function.blocks[index].insts[position];
                let side = branch.target().and_then(|label| sides[label.index()]);
                let Some(side) = side.filter(|&side| side != index) else { continue };
                let converted = self.sole_condition(branch).and_then(|predicate| {
                    self.predicate_all(branch, &function.blocks[side].insts, predicate)
                });
                if let Some(converted) = converted {
                    function.blocks[index].insts.splice(position..=position, converted);
                    function.blocks[side].insts.clear();
                    emptied[side] = true;
                }
            }
        }
        let mut emptied = emptied.into_iter();
        function.blocks.retain(|_| emptied.next() != Some(true));
    }

    /// The condition of a branch that does nothing else.
    pub(super) fn sole_condition(&self, branch: &Inst) -> Option<Predicate> {
        let footprint = self.subtarget.footprint(branch);
        let plain = branch.flow == Flow::Branch && footprint.defs.is_empty() && !footprint.stores();
        self.subtarget.predicate(branch).filter(|_| plain && !footprint.is_barrier)
    }

    /// `insts` predicated, if they are few enough to stand in for `branch`. The last may be a jump.
    fn predicate_all(
        &self,
        branch: &Inst,
        insts: &[Inst],
        predicate: Predicate,
    ) -> Option<Vec<Inst>> {
        let cycles = 1 + usize::from(self.isa()[branch.instruction].timing.branch_delay);
        // Without delay slots, a closing jump takes the place of the branch.
        let is_replaced = |last: &Inst| last.flow == Flow::Jump && !self.subtarget.is_exposed;
        if insts.len() - usize::from(insts.last().is_some_and(is_replaced))
            > INSTS_PER_CYCLE * cycles
        {
            return None;
        }
        let convert = |(position, inst): (usize, &Inst)| {
            let (op, is_last) = (self.op(inst), position + 1 == insts.len());
            let flow = match inst.flow {
                Flow::Next => Flow::Next,
                Flow::Jump if is_last && inst.target().is_some() => Flow::Branch,
                _ => return None,
            };
            // Without a schedule nothing moves, so it does no harm that an operand might be the PC.
            let is_barrier = match self.subtarget.is_exposed {
                true => op.is_barrier,
                false => {
                    op.known.footprint.is_barrier || flow == Flow::Next && inst.reference.is_some()
                }
            };
            let safe = !is_barrier && (is_last || !self.writes_predicate(&op, predicate));
            let inst = self.subtarget.predicated(inst, predicate).filter(|_| safe)?;
            Some(Inst { flow, ..inst })
        };
        insts.iter().enumerate().map(convert).collect()
    }
}
