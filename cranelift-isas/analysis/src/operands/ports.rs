//! Gives each register field of an instruction a class, or one value.
//!
//! A register field is left to the allocator if some class suits it. One that names a pair, or that
//! the encoding ties to another field, is *pinned* to one value, and its registers are fixed.

use super::{Operands, Pinning, Slot, Unfit, bank_of, is_allocatable};
use crate::cases::Domain;
use ccgen_model::{ExprId, FieldId, Placed, Register};
use ccgen_tables::{ClassId, Link, Port, RegisterOperand};

/// A class with fewer registers to allocate is no better than a pinned field.
const FEWEST_IN_CLASS: usize = 3;
/// The most values that are tried for the pinned fields together.
const MOST_TRIES: usize = 4096;

/// A field that is to be pinned.
struct Pin {
    field: FieldId,
    slots: Vec<usize>,
    /// Each value, with the register that it gives each slot.
    values: Vec<(u64, Vec<Register>)>,
}

impl Operands<'_> {
    /// The largest class in which each register that can be allocated is named by a value of `domain`.
    fn class_for(&self, slot: &Slot, domain: Domain) -> Option<ClassId> {
        let named = self.named(slot.file, slot.index, domain.values());
        let named = Vec::from_iter(domain.values().zip(named.iter().map(|it| it.index)));
        let bank = bank_of(self.machine, slot.file)?;
        let size = |class: &ccgen_tables::Class| {
            let registers = self.machine.banks[bank.index()].allocatable.iter();
            let members =
                registers.filter_map(|&it| Some((class.encodings[usize::from(it)]?.into(), it)));
            members.clone().all(|it| named.contains(&it)).then(|| members.count())
        };
        let classes = self.machine.classes.iter().enumerate().filter(|it| it.1.bank == bank);
        let (most, at) = classes.filter_map(|(at, class)| Some((size(class)?, at))).max()?;
        (most >= FEWEST_IN_CLASS).then(|| ClassId::new(at))
    }

    pub(super) fn choose(
        &mut self,
        domains: Vec<(FieldId, Domain)>,
        coupled: u128,
        pinning: Pinning,
    ) -> Result<(), Unfit> {
        let mut pinned = Vec::new();
        for (field, domain) in domains {
            let own = Vec::from_iter(
                (0..self.slots.len()).filter(|&at| self.slots[at].field == Some(field)),
            );
            if let [at] = own[..]
                && coupled >> field.0 & 1 == 0
                && self.renamable(field).is_some()
                && let Some(class) = self.class_for(&self.slots[at], domain)
            {
                self.slots[at].port = Port::Any(RegisterOperand { class, field: Some(field) });
            } else {
                pinned.push(self.candidates(field, &own, domain, pinning.skips));
            }
        }
        let sharing = [pinning.shares, !pinning.shares].map(|it| it && !self.is_apart);
        let is_pinned = sharing.into_iter().any(|shares| self.pin(&pinned, 0, shares, &mut 0));
        is_pinned.then_some(()).ok_or("no ordinary registers can be its operands")
    }

    /// The values that a field may be pinned to, the best first.
    fn candidates(&self, field: FieldId, slots: &[usize], domain: Domain, skips: usize) -> Pin {
        let (machine, convention) = (self.machine, &self.machine.convention);
        let is_free = |it: &Register| {
            is_allocatable(machine, *it)
                && Some(*it) != convention.frame_pointer
                && convention.link != Link::Register(*it)
                && !machine.frame.copy_only.contains(it)
        };
        let registers = |value: u64| {
            let of = |&at: &usize| {
                self.named(self.slots[at].file, self.slots[at].index, value..value + 1)
            };
            (value, Vec::from_iter(slots.iter().flat_map(of)))
        };
        let mut values = Vec::from_iter(domain.values().map(registers));
        values.retain(|it| it.1.iter().all(is_free));
        let is_kept = |it: &Register| {
            convention.callee_saved.contains(it) || convention.saved_by_call.contains(it)
        };
        values.sort_by_key(|it| it.1.iter().any(is_kept));
        values.drain(..skips.min(values.len()));
        Pin { field, slots: slots.into(), values }
    }

    /// Gives values to the fields from `pins[next]` on, by backtracking.
    fn pin(&mut self, pins: &[Pin], next: usize, shares: bool, tries: &mut usize) -> bool {
        let Some(Pin { field, slots, values }) = pins.get(next) else {
            let is_decided =
                |&&it: &&ExprId| self.terms.reads(it).fields & !self.register_fields == 0;
            let holds =
                |&it| self.terms.graph.evaluate(it, &mut Placed { fields: &self.fields, pc: 0 });
            return self.conditions.iter().filter(is_decided).all(|it| holds(it) != 0);
        };
        let is_placed =
            |it: &&Slot| it.field.is_none_or(|it| pins[..next].iter().any(|pin| pin.field == it));
        let placed = Vec::from_iter(self.slots.iter().filter(is_placed).copied());
        for (value, registers) in values {
            *tries += 1;
            let clashes = |(&at, &register): (&usize, &Register)| {
                let own = self.slots[at];
                placed.iter().filter(|it| it.port == Port::Fixed(register)).any(|it| {
                    !shares || own.is_read && it.is_read || own.is_written && it.is_written
                })
            };
            if *tries > MOST_TRIES || slots.iter().zip(registers).any(clashes) {
                continue;
            }
            self.fields[field.index()] = *value;
            for (&at, &register) in slots.iter().zip(registers) {
                self.slots[at].port = Port::Fixed(register);
            }
            if self.pin(pins, next + 1, shares, tries) {
                return true;
            }
        }
        false
    }
}
