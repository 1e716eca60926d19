//! Replaces two instructions by one that has the effects of both: an access with the update of its
//! base, or two neighbouring accesses.

use super::behaviour::Behaviour;
use super::catalogue::Wanted;
use super::facts::{Access, Facts};
use super::terms::Terms;
use super::{Finisher, Knowledge, may_replace};
use crate::code::{Flow, Inst};
use crate::{OptLevel, Options};
use ccgen_model::{Action, BinaryOp, Expr, Instruction, Isa, Register};
use ccgen_tables::Machine;
use smallvec::SmallVec;
use std::cell::OnceCell;
use std::sync::Arc;

/// How far apart the two may stand.
const WINDOW: usize = 12;

/// What an instruction may be in a pair, whatever its fields.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Part {
    Access,
    /// It adds a constant to something.
    Step,
    Other,
}

impl Part {
    pub fn of(instruction: &Instruction) -> Self {
        let graph = &instruction.graph;
        let of_state = graph.dependents(|it| matches!(it, Expr::Register(..)));
        let stores =
            instruction.effects.iter().any(|it| matches!(it.action, Action::Memory { .. }));
        let mut exprs = graph.nodes.iter().map(|node| node.expr);
        let steps = |expr| match expr {
            Expr::Binary(BinaryOp::Add | BinaryOp::Sub, a, b) => {
                of_state[a.index()] != of_state[b.index()]
            }
            _ => false,
        };
        if stores || exprs.clone().any(|expr| matches!(expr, Expr::Memory(_))) {
            Self::Access
        } else if exprs.any(steps) {
            Self::Step
        } else {
            Self::Other
        }
    }
}

/// Whether the two are related closely enough to be worth a search.
fn are_related(a: &Facts, b: &Facts) -> bool {
    let updates = |facts: &Facts, access: &Access| {
        let mut steps =
            facts.sums.iter().filter(|sum| Some(sum.0) == access.base && sum.0 == sum.1);
        steps.any(|sum| access.offset == 0 || access.offset.unsigned_abs() == sum.2.unsigned_abs())
    };
    let adjoins = |low: &Facts, high: &Access| {
        low.accesses.iter().any(|it| it.offset.checked_add(it.bytes.into()) == Some(high.offset))
    };
    match (a.accesses.first(), b.accesses.first()) {
        (Some(first), Some(second)) => {
            first.base.is_some()
                && first.base == second.base
                && first.writes == second.writes
                && (adjoins(a, second)
                    || adjoins(b, first)
                    || a.sums.iter().any(|sum| Some(sum.0) == first.base))
        }
        (Some(access), None) => updates(b, access),
        (None, Some(access)) => updates(a, access),
        (None, None) => a.reads.len() > 1 && a.reads == b.reads,
    }
}

fn is_plain(inst: &Inst) -> bool {
    inst.flow == Flow::Next && inst.reference.is_none()
}

/// A block's instructions, with what is known of each.
struct Listing<'a> {
    finisher: &'a Finisher,
    isa: &'a Isa,
    insts: &'a mut Vec<Inst>,
    known: SmallVec<[OnceCell<Arc<Knowledge>>; 32]>,
    stack_pointer: Register,
}

impl Listing<'_> {
    fn known(&self, at: usize) -> &Knowledge {
        self.known[at].get_or_init(|| self.finisher.knowledge(self.isa, &self.insts[at]))
    }

    /// Whether the instruction at `moved` may pass all that stand between `first` and `second`.
    fn can_pass(&self, moved: usize, first: usize, second: usize) -> bool {
        let shows = |at: usize| self.insts[at].trap.is_some() || self.known(at).facts.stores();
        let traps = |at: usize| self.insts[at].trap.is_some();
        let moves_stack = |at: usize| self.known(at).facts.writes.contains(&self.stack_pointer);
        (first + 1..second).all(|other| {
            let reorders_trap = traps(moved) && shows(other) || traps(other) && shows(moved);
            let pinned = reorders_trap || moves_stack(moved) || moves_stack(other);
            !pinned && self.known(moved).facts.commutes(&self.known(other).facts)
        })
    }
}

impl Finisher {
    pub(super) fn fuse(&self, machine: &Machine, insts: &mut Vec<Inst>, options: &Options) {
        let isa = &machine.isa;
        let (known, stack_pointer) =
            (insts.iter().map(|_| OnceCell::new()).collect(), machine.convention.stack_pointer);
        let mut block = Listing { finisher: self, isa, insts, known, stack_pointer };
        let mut first = 0;
        while first < block.insts.len() {
            match self.partner(isa, &block, first, options) {
                Some((kept, removed, fused)) => {
                    block.known[kept].take();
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
        let part = |at: usize| self.parts[insts[at].instruction.index()];
        let (own, pairs_results) = (part(first), self.compound(isa).has_plain_results);
        if own == Part::Other && !pairs_results || !is_plain(&insts[first]) {
            return None;
        }
        let may_pair = |&second: &usize| match (own, part(second)) {
            (Part::Access, other) | (other, Part::Access) => other != Part::Other,
            _ => pairs_results,
        };
        let straight = (first + 1..insts.len()).take_while(|&at| insts[at].flow == Flow::Next);
        straight.take(WINDOW).filter(may_pair).find_map(|second| {
            let pair = [&insts[first], &insts[second]];
            let known = [block.known(first), block.known(second)];
            if !is_plain(pair[1]) || !are_related(&known[0].facts, &known[1].facts) {
                return None;
            }
            let mut places = [(first, second), (second, first)].into_iter();
            let (kept, removed) = places.find(|it| block.can_pass(it.1, first, second))?;
            let is_dead =
                |at: usize| at + 1 == insts.len() || !self.reads_status(&block.known(at + 1).facts);
            let fused = self.fused(isa, pair, known, is_dead(first) && is_dead(second), options)?;
            let frame = if second == first + 1 { insts[first].frame } else { insts[kept].frame };
            Some((kept, removed, Inst { frame, ..fused }))
        })
    }

    fn fused(
        &self,
        isa: &Isa,
        pair: [&Inst; 2],
        known: [&Knowledge; 2],
        status_is_dead: bool,
        options: &Options,
    ) -> Option<Inst> {
        let (facts, for_size) = (known.map(|it| &it.facts), options.opt_level == OptLevel::Size);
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
            (!for_size || new.bytes <= old[0].bytes + old[1].bytes)
                && (0..2).all(|it| may_replace(isa, new, old[it], facts[it]))
        };
        let question = (known.map(|it| it.number), status_is_dead, for_size);
        let found = self.pairs.get(&question, || {
            let terms = &mut Terms::default();
            let behaviour = &Behaviour::of(isa, terms, pair);
            self.compound(isa).shortest(isa, terms, &Wanted { behaviour, status_is_dead, admits })
        })?;
        let main = usize::from(facts[0].accesses.is_empty() && pair[0].trap.is_none());
        Some(Inst { trap: pair[0].trap.or(pair[1].trap), ..found.replacing(pair[main]) })
    }
}
