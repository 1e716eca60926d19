//! Merges a run of branches to one label into the last of them, so that the run waits out one
//! delay. Once a condition holds, it guards the code up to the next test, and that test too:
//!
//! ```text
//! [p] jump L; load; p = test; [p] jump L   =>   [!p] load; [!p] p = test; [p] jump L
//! ```
//!
//! Renaming prepares for this, by giving the two conditions one register.

use super::Scheduler;
use super::rename::{Entry, Renamer};
use crate::mir::{Flow, Footprint, Function, Inst, Liveness, RegSet};
use ccgen_model::Register;
use ccgen_tables::Predicate;

/// The most instructions between two branches that are merged.
const MOST_BETWEEN: usize = 32;

/// The code from one branch to the next, both included.
struct Stretch<'a> {
    insts: &'a [Inst],
    /// What is live after the first and after the last, if they are not taken, and at their target.
    live: [RegSet; 3],
    /// Whether they are so seldom taken that they may wait for a load.
    is_rare: bool,
}

/// Two branches that could be merged.
struct Pair {
    /// When the first is taken, and the registers that the two test.
    taken: Predicate,
    registers: [Register; 2],
    /// The instruction that computes the second's condition, among those between them.
    test: usize,
}

impl Renamer<'_> {
    /// Has each branch that could be merged with the one before it test that one's register.
    pub(super) fn share_conditions(&mut self, trace: &mut [Entry]) {
        let mut previous = None;
        for second in
            (0..trace.len()).filter(|&at| trace[at].inst.flow != Flow::Next).collect::<Vec<_>>()
        {
            let is_near = |&first: &usize| {
                second - first <= MOST_BETWEEN + 1 && trace[first].target == trace[second].target
            };
            let (Some(first), Some((_, is_rare))) =
                (previous.replace(second).filter(is_near), trace[second].target)
            else {
                continue;
            };
            let insts: Vec<Inst> = trace[first..=second].iter().map(|entry| entry.inst).collect();
            let live = [
                trace[first].live,
                trace[second].live,
                trace[first].elsewhere | trace[second].elsewhere,
            ];
            if let Some(Pair { registers: [kept, tested], test, .. }) =
                self.scheduler.pair(&Stretch { insts: &insts, live, is_rare })
                && kept != tested
            {
                self.apply(trace, first + 1 + test, &[second], (tested, kept));
            }
        }
    }
}

impl Scheduler<'_> {
    pub(super) fn merge_branches(&self, function: &mut Function, liveness: &Liveness) {
        let mut is_cold = vec![false; function.labels as usize];
        function.blocks.iter().for_each(|block| is_cold[block.label.index()] = block.cold);
        for index in 0..function.blocks.len() {
            let live = liveness.through(self.subtarget, function, index);
            let mut done: Vec<Inst> = Vec::new();
            // The last branch in `done`, and what is live after it.
            let mut previous: Option<(usize, RegSet)> = None;
            for (inst, &after) in
                std::mem::take(&mut function.blocks[index].insts).into_iter().zip(&live[1..])
            {
                done.push(inst);
                if inst.flow == Flow::Next {
                    continue;
                }
                if let (Some((first, after_first)), Some(label)) = (previous, inst.target())
                    && done[first].target() == Some(label)
                    && done.len() - first <= MOST_BETWEEN + 2
                {
                    let (live, is_rare) =
                        ([after_first, after, liveness.at(label)], is_cold[label.index()]);
                    if let Some(merged) =
                        self.merged(&Stretch { insts: &done[first..], live, is_rare })
                    {
                        done.splice(first.., merged);
                    }
                }
                previous = Some((done.len() - 1, after));
            }
            function.blocks[index].insts = done;
        }
    }

    /// Whether the second branch's condition is computed just for it, and nothing else stands in the way.
    fn pair(&self, stretch: &Stretch) -> Option<Pair> {
        let [first, between @ .., second] = stretch.insts else { return None };
        let (taken, other) = (self.sole_condition(first)?, self.sole_condition(second)?);
        let (&[kept], &[tested]) = (self.tested(taken), self.tested(other)) else { return None };
        let [after_first, after_second, at_target] = stretch.live;
        if self.is_live(after_first, kept)
            || [kept, tested].iter().any(|&it| self.is_live(after_second | at_target, it))
        {
            return None;
        }
        let footprints: Vec<Footprint> =
            between.iter().map(|inst| self.subtarget.footprint(inst)).collect();
        let test = footprints.iter().rposition(|it| it.defs.contains(&tested))?;
        let (before, after) = (&footprints[..test], &footprints[test + 1..]);
        let is_clear = |it: &Footprint| {
            !it.is_barrier && !it.touches(kept) && (stretch.is_rare || !it.loads())
        };
        let can_sink = footprints[test].defs.len() == 1
            && footprints[test].accesses.is_empty()
            && after.iter().all(|it| it.commutes(&footprints[test]));
        (can_sink && before.iter().chain(after).all(is_clear)).then_some(Pair {
            taken,
            registers: [kept, tested],
            test,
        })
    }

    fn merged(&self, stretch: &Stretch) -> Option<Vec<Inst>> {
        let Pair { taken, test, .. } = self.pair(stretch)?;
        let [first, between @ .., second] = stretch.insts else { return None };
        if self.sole_condition(second) != Some(taken) || !self.is_pure(&self.op(&between[test])) {
            return None;
        }
        let guarded = |inst: &Inst| {
            let op = Some(self.op(inst)).filter(|op| !op.is_barrier)?;
            let is_harmless = self.is_pure(&op)
                && op.footprint().defs.iter().all(|&it| !self.is_live(stretch.live[2], it));
            if is_harmless { Some(*inst) } else { self.subtarget.predicated(inst, !taken) }
        };
        let others = between[..test].iter().chain(&between[test + 1..]).map(guarded);
        let last = [
            self.subtarget.predicated(&between[test], !taken),
            Some(Inst { frame: second.frame, ..*first }),
        ];
        others.chain(last).collect()
    }
}
