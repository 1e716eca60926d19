//! Saves reloads and spills of the values that live on the stack, or are rematerialised.
//!
//! Each operand of such a value has been given a register for one instruction. Where that register
//! stays free until the value's next operand in the block, that one takes it too and needs no reload.

use super::{Placement, Resolver};
use crate::mir::VReg;
use crate::regalloc::colour::{Colouring, Kind};

impl Resolver<'_> {
    /// Keeps a spilled value in its register from one operand to the next in a block, where that
    /// register is free between. Drops the definitions of constants that nothing then reads.
    pub(super) fn reuse_reloads(&mut self) {
        let Colouring { numbering, ranges, ref remat_costs, ref intervals, ref mut taken, .. } =
            self.colouring;
        let mut unread = Vec::new();
        for interval in intervals.iter().filter(|it| it.kind != Kind::Gone && it.register.is_none())
        {
            for pair in interval.occurrences.windows(2) {
                let [first, second] = [pair[0], pair[1]].map(|index| index as usize);
                let (before, now) = (ranges.occurrences[first], ranges.occurrences[second]);
                let (Some(kept), Some(own)) =
                    (self.placements[first].register, self.placements[second].register)
                else {
                    continue;
                };
                let is_same_block =
                    numbering.block_at(before.segment.0) == numbering.block_at(now.segment.0);
                let fits = now.allowed & kept.bit() != 0 && before.group < now.group;
                let gap =
                    [(before.segment.1, if kept == own { now.segment.0 } else { now.segment.1 })];
                if before.vreg == now.vreg && is_same_block && fits && taken.is_free(kept, &gap) {
                    taken.mark(own, &[now.segment], kept == own);
                    taken.mark(kept, &gap, true);
                    self.placements[second] = Placement { register: Some(kept), is_kept: true };
                }
            }
            for (position, &index) in interval.occurrences.iter().enumerate() {
                let def = ranges.occurrences[index as usize];
                if !def.is_def {
                    continue;
                }
                let later = &interval.occurrences[position + 1..];
                let kept = later
                    .iter()
                    .take_while(|&&next| self.placements[next as usize].is_kept)
                    .count();
                let last = kept.checked_sub(1).map(|n| ranges.occurrences[later[n] as usize]);
                let next = later.get(kept).map(|&next| ranges.occurrences[next as usize].vreg);
                // A value that dies in the register it was born in is never stored.
                let segments = &ranges.segments[def.vreg as usize][..];
                self.placements[index as usize].is_kept = next != Some(def.vreg)
                    && matches!(segments, [(_, end)] if *end <= last.unwrap_or(def).segment.1);
                if remat_costs[interval.web as usize] != 0 && last.is_none() {
                    unread.push(VReg(def.vreg));
                }
            }
        }
        self.drop_definitions(unread);
    }

    /// Drops the definitions of these values, and of the links of their chains that serve nothing else.
    fn drop_definitions(&mut self, mut unread: Vec<VReg>) {
        let Colouring { ranges, recipes, .. } = self.colouring;
        let mut uses = vec![0u32; if unread.is_empty() { 0 } else { ranges.webs.len() }];
        if !unread.is_empty() {
            let passed = self.function.blocks.iter().flat_map(|block| &block.args).map(|arg| arg.0);
            let read = ranges.occurrences.iter().filter(|it| !it.is_def).map(|it| it.vreg);
            passed.chain(read).for_each(|vreg| uses[vreg as usize] += 1);
        }
        while let Some(recipe) = unread.pop().and_then(|vreg| recipes.of(vreg)) {
            self.out.dropped.push(recipe.group);
            if let Some(input) = recipe.input.filter(|input| uses[input.index()] == 1) {
                unread.push(input);
                let first = ranges.occurrences.partition_point(|it| it.group < recipe.group);
                self.placements[first].is_kept = true;
            }
        }
        self.out.dropped.sort_unstable();
        self.out.dropped.dedup();
    }
}
