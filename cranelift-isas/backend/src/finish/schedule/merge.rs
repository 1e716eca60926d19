//! Merges a run of branches to one label into the last of them, so that the run waits out one
//! delay. Once a condition holds, it guards the code up to the next test, and that test too:
//!
//! ```text
//! [p] jump L; load; q = test; [q] jump L   =>   [!p] load; [!p] p = test; [p] jump L
//! ```

use super::liveness::{Liveness, Set};
use super::{Scheduler, target_of};
use crate::code::{Code, Flow, Inst, Place};

/// The most instructions between two branches that are merged.
const MOST_BETWEEN: usize = 32;

/// The code from one branch to the next, both included.
struct Stretch<'a> {
    insts: &'a [Inst],
    /// What is live after the first and after the last, if they are not taken, and at their target.
    live: [Set; 3],
    /// Whether they are so seldom taken that they may wait for a load.
    is_rare: bool,
}

impl Scheduler<'_> {
    pub(super) fn merge_branches(&self, code: &mut Code, liveness: &Liveness) {
        let mut traps = vec![false; code.labels as usize];
        for block in &code.blocks {
            traps[block.label.index()] = block.insts.last().is_some_and(|last| {
                let calls = last.reference.is_some_and(|it| matches!(it.place, Place::Symbol(_)));
                last.flow == Flow::Leave && (calls || last.trap.is_some())
            });
        }
        for index in 0..code.blocks.len() {
            let live = liveness.after_each(&code.blocks[index], code.blocks.get(index + 1));
            let mut done: Vec<Inst> = Vec::new();
            // The last branch in `done`, and what is live after it.
            let mut previous: Option<(usize, Set)> = None;
            for (inst, after) in std::mem::take(&mut code.blocks[index].insts).into_iter().zip(live)
            {
                let (flow, target, elsewhere) =
                    (inst.flow, target_of(&inst), liveness.elsewhere(&inst));
                done.push(inst);
                if flow == Flow::Next {
                    continue;
                }
                if let (Some((first, after_first)), Some(label)) = (previous, target)
                    && target_of(&done[first]) == target
                    && done.len() - first <= MOST_BETWEEN + 2
                {
                    let (live, is_rare) = ([after_first, after, elsewhere], traps[label.index()]);
                    if let Some(merged) =
                        self.merged(&Stretch { insts: &done[first..], live, is_rare }, liveness)
                    {
                        done.splice(first.., merged);
                    }
                }
                previous = Some((done.len() - 1, after));
            }
            code.blocks[index].insts = done;
        }
    }

    fn merged(&self, stretch: &Stretch, liveness: &Liveness) -> Option<Vec<Inst>> {
        let [first, between @ .., second] = stretch.insts else { return None };
        let (taken, other) = (self.sole_condition(first)?, self.sole_condition(second)?);
        let (&[kept], &[tested]) = (self.tables.reads(taken), self.tables.reads(other)) else {
            return None;
        };
        let [after_first, after_second, at_target] = stretch.live;
        let is_live = |set, register| liveness.contains(set, register);
        if is_live(after_first, kept)
            || [kept, tested].iter().any(|&it| is_live(after_second, it) || is_live(at_target, it))
        {
            return None;
        }
        let ops: Vec<_> = between.iter().map(|inst| self.op(inst)).collect();
        let test = ops.iter().rposition(|op| op.facts().writes.contains(&tested))?;
        let sinks = ops[test + 1..].iter().all(|op| op.facts().commutes(ops[test].facts()));
        if !sinks || ops[test].facts().writes.len() != 1 || !ops[test].facts().accesses.is_empty() {
            return None;
        }
        let mut merged = Vec::new();
        for op in ops[..test].iter().chain(&ops[test + 1..]) {
            if op.is_barrier || op.facts().touches(kept) || op.facts().loads() && !stretch.is_rare {
                return None;
            }
            let harmless =
                self.is_pure(op) && op.facts().writes.iter().all(|&it| !is_live(at_target, it));
            merged.push(match harmless {
                true => op.inst.clone(),
                false => self.tables.predicated(self.isa(), &op.inst, !taken)?,
            });
        }
        let test = self
            .renamed(&between[test], (tested, kept), true)
            .filter(|_| self.is_pure(&ops[test]))?;
        merged.push(self.tables.predicated(self.isa(), &test, !taken)?);
        // The second branch now tests the first one's register, which must mean the same to it.
        let same_sense = match kept == tested {
            true => other == taken,
            false => {
                self.sole_condition(&self.renamed(second, (tested, kept), false)?) == Some(taken)
            }
        };
        merged.push(Inst { frame: second.frame, ..first.clone() });
        same_sense.then_some(merged)
    }
}
