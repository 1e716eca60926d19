//! Turns short branches into predicated code.

use super::tables::Predicate;
use super::{Scheduler, count_uses, target_of};
use crate::code::{Block, Code, Flow, Inst, Label};

/// The most instructions that are predicated for each delay cycle that the branch would have cost.
const INSTS_PER_CYCLE: usize = 2;
/// How far back a branch is looked for.
const MOST_SKIPPED: usize = 64;

/// Appends each block that is only fallen into to the one before it.
pub(super) fn join_blocks(code: &mut Code) {
    let uses = count_uses(code);
    let mut joined: Vec<Block> = Vec::new();
    for mut block in std::mem::take(&mut code.blocks) {
        match joined.last_mut() {
            Some(previous) if uses[block.label.index()] == 0 && falls_through(previous) => {
                previous.insts.append(&mut block.insts);
            }
            _ => joined.push(block),
        }
    }
    code.blocks = joined;
}

fn falls_through(block: &Block) -> bool {
    block.insts.last().is_none_or(|inst| matches!(inst.flow, Flow::Next | Flow::Branch))
}

impl Scheduler<'_> {
    pub(super) fn convert_branches(&self, code: &mut Code) {
        let mut uses = count_uses(code);
        self.pull_in_side_blocks(code, &mut uses);
        // Each block is appended to its predecessor once no branch names it.
        let mut done: Vec<Block> = Vec::new();
        for mut block in std::mem::take(&mut code.blocks) {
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
        code.blocks = done;
    }

    /// If `insts` end with a short stretch that a branch to `label` skips, that stretch predicated.
    fn skipped(&self, insts: &[Inst], label: Label) -> Option<Vec<Inst>> {
        let is_branch = |inst: &Inst| inst.flow == Flow::Branch && target_of(inst) == Some(label);
        let back = insts.iter().rev().take(MOST_SKIPPED).position(is_branch)?;
        let position = insts.len() - 1 - back;
        let predicate = self.sole_condition(&insts[position])?;
        self.predicate_all(&insts[position], &insts[position + 1..], !predicate)
    }

    /// Replaces each branch to a short block that only it reaches, and that ends in a jump, by that
    /// block predicated.
    fn pull_in_side_blocks(&self, code: &mut Code, uses: &mut [u32]) {
        let mut sides = vec![None; uses.len()];
        for (index, pair) in code.blocks.windows(2).enumerate() {
            let ends = |at: usize| pair[at].insts.last().map(|inst| inst.flow);
            let apart = matches!(ends(0), Some(Flow::Jump | Flow::Leave));
            if apart && ends(1) == Some(Flow::Jump) && uses[pair[1].label.index()] == 1 {
                sides[pair[1].label.index()] = Some(index + 1);
            }
        }
        let mut emptied = vec![false; code.blocks.len()];
        for index in 0..code.blocks.len() {
            for position in (0..code.blocks[index].insts.len()).rev() {
                let branch = &code.blocks[index].insts[position];
                let side = target_of(branch).and_then(|label| sides[label.index()]);
                let Some(side) = side.filter(|&side| side != index) else { continue };
                let converted = self.sole_condition(branch).and_then(|predicate| {
                    self.predicate_all(branch, &code.blocks[side].insts, predicate)
                });
                if let Some(converted) = converted {
                    code.blocks[index].insts.splice(position..=position, converted);
                    code.blocks[side].insts.clear();
                    emptied[side] = true;
                }
            }
        }
        let mut emptied = emptied.into_iter();
        code.blocks.retain(|_| emptied.next() != Some(true));
    }

    /// The condition of a branch that does nothing else.
    pub(super) fn sole_condition(&self, branch: &Inst) -> Option<Predicate> {
        let facts = &self.knowledge(branch).facts;
        let plain = branch.flow == Flow::Branch && facts.writes.is_empty() && !facts.stores();
        self.tables.predicate(branch)?.filter(|_| plain && !facts.opaque)
    }

    /// `insts` predicated, if they are few enough to stand in for `branch`. The last may be a jump.
    fn predicate_all(
        &self,
        branch: &Inst,
        insts: &[Inst],
        predicate: Predicate,
    ) -> Option<Vec<Inst>> {
        let cycles = 1 + usize::from(self.isa()[branch.instruction].timing.branch_delay);
        if insts.len() > INSTS_PER_CYCLE * cycles {
            return None;
        }
        let convert = |(position, inst): (usize, &Inst)| {
            let (op, is_last) = (self.op(inst), position + 1 == insts.len());
            let flow = match inst.flow {
                Flow::Next => Flow::Next,
                Flow::Jump if is_last && target_of(inst).is_some() => Flow::Branch,
                _ => return None,
            };
            let safe = !op.is_barrier && (is_last || !self.writes_predicate(&op, predicate));
            let inst = self.tables.predicated(self.isa(), inst, predicate).filter(|_| safe)?;
            Some(Inst { flow, ..inst })
        };
        insts.iter().enumerate().map(convert).collect()
    }
}
