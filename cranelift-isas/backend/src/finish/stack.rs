//! Turns the saves and restores at the top of a frame into instructions that push or pop several
//! registers. Those move the stack pointer, so its own adjustment keeps only what is left over.

use super::behaviour::{Behaviour, Translation};
use super::catalogue::Wanted;
use super::facts::Access;
use super::terms::Terms;
use super::{Finisher, may_replace};
use crate::code::{Flow, Inst};
use crate::{OptLevel, Options};
use ccgen_model::{Instruction, Isa, Register};
use ccgen_tables::Machine;

/// A frame's saves or restores, by ascending address and without gaps.
struct Slots<'a> {
    insts: &'a [Inst],
    /// The offset of each from the lowered stack pointer, and last the size of the frame.
    bounds: Vec<i64>,
    pushes: bool,
}

impl Finisher {
    pub(super) fn fuse_saves(&self, machine: &Machine, insts: &mut Vec<Inst>, options: &Options) {
        let (isa, pointer) = (&machine.isa, machine.convention.stack_pointer);
        // With pairs at most, fusing two at a time does as well.
        if !self.saves_ranges(machine) {
            return;
        }
        for at in (0..insts.len()).rev() {
            let Some(amount) = insts.get(at).and_then(|it| self.adjustment(isa, it, pointer))
            else {
                continue;
            };
            let Some(slots) = self.slots(isa, insts, at, amount, pointer) else { continue };
            let count = slots.insts.len();
            let old = if slots.pushes { at..at + count + 1 } else { at - count..at + 1 };
            let Some(new) = self.regroup(isa, &slots, &insts[at], pointer) else { continue };
            let cost = |insts: &[Inst]| {
                let bytes: usize =
                    insts.iter().map(|it| usize::from(isa[it.instruction].bytes)).sum();
                match options.opt_level {
                    OptLevel::Size => (bytes, insts.len()),
                    _ => (insts.len(), bytes),
                }
            };
            if cost(&new) < cost(&insts[old.clone()])
                && self.status_is_dead(isa, insts, old.end - 1)
            {
                insts.splice(old, new);
            }
        }
    }

    /// The constant that `inst` adds to the stack pointer, if that is all it does.
    fn adjustment(&self, isa: &Isa, inst: &Inst, pointer: Register) -> Option<i64> {
        let facts = &self.knowledge(isa, inst).facts;
        let alone = facts.writes.iter().all(|it| *it == pointer || self.status.contains(&it.file));
        let plain = alone && facts.accesses.is_empty() && !facts.opaque && inst.flow == Flow::Next;
        facts.sums.iter().find(|sum| plain && (sum.0, sum.1) == (pointer, pointer)).map(|sum| sum.2)
    }

    /// The accesses beside the adjustment at `at` that fill the top of its frame.
    fn slots<'a>(
        &self,
        isa: &Isa,
        insts: &'a [Inst],
        at: usize,
        amount: i64,
        pointer: Register,
    ) -> Option<Slots<'a>> {
        let (pushes, size) = (amount < 0, amount.checked_abs()?);
        let slot = |inst: &Inst| -> Option<(i64, i64)> {
            let facts = &self.knowledge(isa, inst).facts;
            let [Access { base, offset, bytes, writes }] = facts.accesses[..] else { return None };
            let plain = inst.trap.is_none() && inst.flow == Flow::Next;
            let on_stack = base == Some(pointer) && !facts.writes.contains(&pointer);
            (plain && on_stack && writes == pushes)
                .then_some((offset, offset.checked_add(bytes.into())?))
        };
        let mut bounds = Vec::new();
        let range = if pushes {
            for (start, end) in insts[at + 1..].iter().map_while(slot) {
                match bounds.last() {
                    None => bounds.extend([start, end]),
                    Some(&last) if last == start && last < size => bounds.push(end),
                    _ => break,
                }
            }
            at + 1..at + bounds.len()
        } else {
            bounds.push(size);
            for (start, end) in insts[..at].iter().rev().map_while(slot) {
                if bounds[0] != end {
                    break;
                }
                bounds.insert(0, start);
            }
            at + 1 - bounds.len()..at
        };
        let fills_top = bounds.len() > 1 && bounds.last() == Some(&size) && bounds[0] >= 0;
        fills_top.then(|| Slots { insts: &insts[range], bounds, pushes })
    }

    /// The pushes or pops for `slots`, with the adjustment that is left over.
    fn regroup(
        &self,
        isa: &Isa,
        slots: &Slots,
        adjustment: &Inst,
        pointer: Register,
    ) -> Option<Vec<Inst>> {
        let mut from_top = Vec::new();
        let mut end = slots.insts.len();
        while end > 0 {
            let group = |start| Some((start, self.group(isa, slots, start..end, pointer)?));
            let (start, inst) = (0..end).find_map(group)?;
            from_top.push(if slots.pushes {
                Inst { frame: adjustment.frame, ..inst }
            } else {
                inst
            });
            end = start;
        }
        if slots.bounds[0] != 0 {
            let terms = &mut Terms::default();
            let behaviour = &mut Behaviour::default();
            behaviour.add_to(
                isa,
                terms,
                pointer,
                slots.bounds[0] * if slots.pushes { -1 } else { 1 },
            );
            let wanted = Wanted { behaviour, status_is_dead: true, admits: &|_| true };
            let found = self.simple(isa).shortest(isa, terms, &wanted)?;
            from_top.push(found.replacing(if slots.pushes { adjustment } else { &slots.insts[0] }));
        }
        if !slots.pushes {
            from_top.reverse();
        }
        Some(from_top)
    }

    /// The instruction that pushes or pops exactly the slots in `range`.
    fn group(
        &self,
        isa: &Isa,
        slots: &Slots,
        range: std::ops::Range<usize>,
        pointer: Register,
    ) -> Option<Inst> {
        let (low, high) = (slots.bounds[range.start], slots.bounds[range.end]);
        let (before, after) = if slots.pushes { (high, low) } else { (low, high) };
        let insts = &slots.insts[range];
        let terms = &mut Terms::default();
        let behaviour = &mut Behaviour::default();
        behaviour.add_to(isa, terms, pointer, -before);
        insts.iter().for_each(|inst| behaviour.run(terms, Translation::of(isa, inst)));
        behaviour.add_to(isa, terms, pointer, after);
        let admits = &|new: &Instruction| {
            let facts = |inst| self.knowledge(isa, inst);
            insts.iter().all(|it| may_replace(isa, new, &isa[it.instruction], &facts(it).facts))
        };
        let wanted = Wanted { behaviour, status_is_dead: true, admits };
        Some(self.compound(isa).shortest(isa, terms, &wanted)?.replacing(&insts[0]))
    }
}
