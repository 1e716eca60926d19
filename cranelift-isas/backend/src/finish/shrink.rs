//! Replaces an instruction by a shorter one when its operands fit.

use super::behaviour::Behaviour;
use super::catalogue::{Found, Wanted};
use super::terms::Terms;
use super::{Finisher, may_replace};
use crate::code::{Inst, Reference};
use ccgen_model::{Fixup, Instruction, Inverse, Isa};
use ccgen_tables::Machine;

impl Finisher {
    pub(super) fn shrink(&self, isa: &Isa, insts: &mut [Inst]) {
        for position in 0..insts.len() {
            let inst = &insts[position];
            if inst.reference.is_none() && isa[inst.instruction].bytes > self.least_bytes {
                let status_is_dead = self.status_is_dead(isa, insts, position);
                if let Some(found) = self.shorter(isa, inst, status_is_dead) {
                    insts[position] = found.replacing(inst);
                }
            }
        }
    }

    /// A shorter form of a jump, branch or call to a label, and the distances that it reaches.
    pub fn short_branch(&self, machine: &Machine, inst: &Inst) -> Option<(Inst, &Inverse)> {
        let isa = &machine.isa;
        let reference = inst.reference.filter(|it| it.fixup.relocation.is_none())?;
        // The bundles are settled by now, and another instruction may not fit in.
        if isa[inst.instruction].bytes <= self.least_bytes || isa.pipeline.bundle_field.is_some() {
            return None;
        }
        let found = self.shorter(isa, inst, false)?;
        let fixup =
            Fixup { instruction: found.instruction, operand: found.target?, relocation: None };
        let short =
            Inst { reference: Some(Reference { fixup, ..reference }), ..found.replacing(inst) };
        Some((short, self.reach(isa, &found)?))
    }

    /// The distances that a jump reaches, if its target is relative.
    fn reach(&self, isa: &Isa, found: &Found) -> Option<&Inverse> {
        let (graph, target) = (&isa[found.instruction].graph, found.target?);
        let fixup = Fixup { instruction: found.instruction, operand: target, relocation: None };
        let invert = || {
            let relative = ccgen_model::Patcher::new(isa, fixup)?.is_distance(isa);
            let selected = isa[found.instruction].selected_when;
            let free =
                selected.is_none_or(|it| graph.fields_read(it) & graph.fields_read(target) == 0);
            Inverse::new(graph, &[target], None).filter(|_| relative && free)
        };
        self.reaches[found.instruction.index()].get_or_init(invert).as_ref()
    }

    fn shorter(&self, isa: &Isa, inst: &Inst, status_is_dead: bool) -> Option<Found> {
        let known = self.knowledge(isa, inst);
        let search = || {
            let old = &isa[inst.instruction];
            let terms = &mut Terms::default();
            let behaviour = &Behaviour::of(isa, terms, [inst]);
            let admits = &|new: &Instruction| {
                new.bytes < old.bytes
                    && new.timing.result_delay <= old.timing.result_delay
                    && may_replace(isa, new, old, &known.facts)
            };
            let wanted = Wanted { behaviour, status_is_dead, admits };
            let catalogue = self.catalogue_of(isa, old);
            if inst.reference.is_none() {
                // An instruction that reads its address means something else at another length.
                return catalogue.shortest(isa, terms, &wanted).filter(|_| !known.facts.anchored);
            }
            let mut jumps = Vec::new();
            catalogue.search(isa, terms, &wanted, |found| {
                let bits = |reach: &Inverse| reach.fields.iter().map(|it| i32::from(it.1)).sum();
                jumps.extend(self.reach(isa, &found).map(bits).map(|bits: i32| (bits, found)));
                true
            });
            jumps.into_iter().min_by_key(|it| (isa[it.1.instruction].bytes, -it.0)).map(|it| it.1)
        };
        known.shorter[usize::from(status_is_dead)].get_or_init(search).clone()
    }
}
