//! Replaces two instructions by one that has the effects of both: an access with the update of its
//! base, or two neighbouring accesses.

use super::behaviour::Behaviour;
use super::catalogue::Wanted;
use super::facts::Facts;
use super::terms::Terms;
use super::{Finisher, Knowledge, may_replace};
use crate::code::{Flow, Inst};
use crate::{OptLevel, Options};
use ccgen_ir::machine::Machine;
use ccgen_model::{Instruction, Isa, Register};
use std::sync::Arc;

/// How far apart the two may stand.
const WINDOW: usize = 12;

/// Whether the two are related closely enough to be worth a search.
fn are_related(a: &Facts, b: &Facts) -> bool {
    let updates = |facts: &Facts, base| facts.sums.iter().any(|sum| Some(sum.0) == base);
    match (a.accesses.first(), b.accesses.first()) {
        (Some(first), Some(second)) => {
            let near = first.offset.abs_diff(second.offset) <= 16 || updates(a, first.base);
            first.base.is_some()
                && first.base == second.base
                && first.writes == second.writes
                && near
        }
        (Some(access), None) => updates(b, access.base),
        (None, Some(access)) => updates(a, access.base),
        (None, None) => a.reads.len() > 1 && a.reads == b.reads,
    }
}

fn is_plain(inst: &Inst) -> bool {
    inst.flow == Flow::Next && inst.reference.is_none()
}

/// A block's instructions, with what is known of each.
struct Listing<'a> {
    insts: &'a mut Vec<Inst>,
    known: Vec<Arc<Knowledge>>,
    stack_pointer: Register,
}

impl Listing<'_> {
    /// Whether the instruction at `moved` may pass all that stand between `first` and `second`.
    fn can_pass(&self, moved: usize, first: usize, second: usize) -> bool {
        let shows = |at: usize| self.insts[at].trap.is_some() || self.known[at].facts.stores();
        let traps = |at: usize| self.insts[at].trap.is_some();
        let moves_stack = |at: usize| self.known[at].facts.writes.contains(&self.stack_pointer);
        (first + 1..second).all(|other| {
            let reorders_trap = traps(moved) && shows(other) || traps(other) && shows(moved);
            let pinned = reorders_trap || moves_stack(moved) || moves_stack(other);
            !pinned && self.known[moved].facts.commutes(&self.known[other].facts)
        })
    }
}

impl Finisher {
    pub(super) fn fuse(&self, machine: &Machine, insts: &mut Vec<Inst>, options: &Options) {
        let isa = &machine.isa;
        let known = insts.iter().map(|inst| self.knowledge(isa, inst)).collect();
        let mut block = Listing { insts, known, stack_pointer: machine.convention.stack_pointer };
        let mut first = 0;
        while first < block.insts.len() {
            match self.partner(isa, &block, first, options) {
                Some((kept, removed, fused)) => {
                    block.known[kept] = self.knowledge(isa, &fused);
                    block.insts[kept] = fused;
                    block.known.remove(removed);
                    block.insts.remove(removed);
                }
                None => first += 1,
            }
        }
    }

    /// Fuses the instruction at `first` with a later one: gives the place of the result, the place
    /// that falls vacant, and the result.
    fn partner(
        &self,
        isa: &Isa,
        block: &Listing,
        first: usize,
        options: &Options,
    ) -> Option<(usize, usize, Inst)> {
        let insts = &block.insts[..];
        let straight = (first..insts.len()).take_while(|&at| insts[at].flow == Flow::Next);
        straight.skip(1).take(WINDOW).find_map(|second| {
            let pair = [&insts[first], &insts[second]];
            let facts = [&block.known[first].facts, &block.known[second].facts];
            if !are_related(facts[0], facts[1]) || !pair.into_iter().all(is_plain) {
                return None;
            }
            let mut places = [(first, second), (second, first)].into_iter();
            let (kept, removed) = places.find(|it| block.can_pass(it.1, first, second))?;
            let dead = [first, second].iter().all(|&at| self.status_is_dead(isa, insts, at));
            let fused = self.fused(isa, pair, facts, dead, options)?;
            let frame = if second == first + 1 { insts[first].frame } else { insts[kept].frame };
            Some((kept, removed, Inst { frame, ..fused }))
        })
    }

    fn fused(
        &self,
        isa: &Isa,
        pair: [&Inst; 2],
        facts: [&Facts; 2],
        status_is_dead: bool,
        options: &Options,
    ) -> Option<Inst> {
        // If the second of two stores traps, the first must have happened.
        let both_access = facts.iter().all(|it| !it.accesses.is_empty());
        if both_access
            && (pair[0].trap != pair[1].trap || pair[0].trap.is_some() && facts[0].stores())
            || facts.iter().any(|it| it.anchored)
        {
            return None;
        }
        let old = pair.map(|inst| &isa[inst.instruction]);
        let admits = &|new: &Instruction| {
            (options.opt_level != OptLevel::Size || new.bytes <= old[0].bytes + old[1].bytes)
                && (0..2).all(|it| may_replace(isa, new, old[it], facts[it]))
        };
        let terms = &mut Terms::default();
        let behaviour = &Behaviour::of(isa, terms, pair);
        let wanted = Wanted { behaviour, status_is_dead, admits };
        let found = self.compound(isa).shortest(isa, terms, &wanted)?;
        let main = usize::from(facts[0].accesses.is_empty() && pair[0].trap.is_none());
        Some(Inst { trap: pair[0].trap.or(pair[1].trap), ..found.replacing(pair[main]) })
    }
}
