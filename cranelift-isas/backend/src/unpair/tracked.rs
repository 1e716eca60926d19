//! The registers that this pass tracks, and what each instruction does to them.
//!
//! They are the bytes and the flags, as many as a [`RegMask`] has bits. An instruction that writes any
//! other register is never deleted.

use crate::mir::{Flow, Inst, Subtarget, Tag};
use ccgen_model::Register;
use ccgen_tables::{Input, Machine, Pairing};

/// A set of tracked registers, with a bit for the number of each.
pub(super) type RegMask = u128;

/// The numbers in a set, the lowest first.
pub(super) fn members(mut set: RegMask) -> impl Iterator<Item = usize> + Clone {
    std::iter::from_fn(move || {
        let number = (set != 0).then(|| set.trailing_zeros() as usize)?;
        set &= set - 1;
        Some(number)
    })
}

/// The byte registers and the flags, each with a number.
pub(super) struct Tracked<'a> {
    pub subtarget: &'a Subtarget,
    pub registers: Vec<Register>,
    /// The number of each file's first register. The others follow it.
    firsts: Vec<Option<usize>>,
    /// The zero register, if there is one.
    pub zero: RegMask,
    /// The other half of its pair, which compounds use as they like.
    pub scratch: RegMask,
    pub flags: RegMask,
}

impl<'a> Tracked<'a> {
    pub fn new(subtarget: &'a Subtarget, pairing: &Pairing) -> Self {
        let Machine { isa, peepholes, .. } = &*subtarget.machine;
        let files = peepholes.flag_files.iter().copied().chain([pairing.bytes]);
        let all = files.flat_map(|file| {
            (0..isa[file].names.len() as u16).map(move |index| Register { file, index })
        });
        let registers: Vec<Register> =
            all.filter(|it| isa[it.file].width <= 8).take(RegMask::BITS as usize).collect();
        let first = |file| registers.iter().position(|it| it.file.index() == file);
        let firsts = (0..isa.files.len()).map(first).collect();
        let mut this = Self { subtarget, registers, firsts, zero: 0, scratch: 0, flags: 0 };
        [this.zero, this.scratch] = [0, 1].map(|other| {
            this.mask(pairing.zero.map(|it| Register { file: pairing.bytes, index: it ^ other }))
        });
        this.flags =
            this.mask(this.registers.iter().copied().filter(|it| it.file != pairing.bytes));
        this
    }

    pub fn number(&self, register: Register) -> Option<usize> {
        let number = self.firsts[register.file.index()]? + usize::from(register.index);
        (self.registers.get(number) == Some(&register)).then_some(number)
    }

    /// The tracked ones among `registers`, with both halves for a pair.
    pub fn mask(&self, registers: impl IntoIterator<Item = Register>) -> RegMask {
        let all =
            registers.into_iter().flat_map(|it| self.subtarget.machine.described_registers(it));
        all.filter_map(|it| self.number(it)).fold(0, |set, number| set | 1 << number)
    }
}

/// An instruction, with what it does to the tracked registers.
#[derive(Clone, Copy)]
pub(super) struct Summary {
    pub inst: Inst,
    /// What it reads; every bit is set if that is not known.
    pub uses: RegMask,
    pub defs: RegMask,
    /// Whether it does nothing but write `defs`.
    pub is_removable: bool,
    /// Whether all flags are dead before it, even those that it does not write. Flags live only within
    /// a glued group, and this starts one.
    pub kills_flags: bool,
}

impl Tracked<'_> {
    pub fn summarise(&self, inst: Inst, kills_flags: bool) -> Summary {
        let (subtarget, footprint) = (self.subtarget, self.subtarget.footprint(&inst));
        let is_compound = subtarget.machine.variants(inst.instruction).is_some();
        let is_removable = inst.flow == Flow::Next
            && inst.trap.is_none()
            // The program asked for it, perhaps for a flag that enables interrupts.
            && !matches!(inst.tag, Tag::Intrinsic(_))
            && !(is_compound
                || footprint.is_barrier
                || footprint.stores()
                || footprint.defs.is_empty())
            && footprint.defs.iter().all(|&it| self.number(it).is_some());
        let uses = match subtarget.use_def(&inst).is_opaque {
            true => RegMask::MAX,
            false => self.mask(footprint.uses) | if is_compound { self.zero } else { 0 },
        };
        let defs = self.mask(footprint.defs);
        Summary { inst, uses, defs, is_removable, kills_flags }
    }

    /// The registers that may not hold what they did before an instruction.
    pub fn clobbers(&self, item: &Summary) -> RegMask {
        if matches!(item.inst.flow, Flow::Call(_)) || item.uses == RegMask::MAX {
            !self.zero
        } else if self.subtarget.machine.variants(item.inst.instruction).is_some() {
            item.defs | self.flags | self.scratch
        } else {
            item.defs
        }
    }

    /// Appends an instruction, or the parts of a compound. One that jumps or refers to a symbol stays
    /// whole until it is encoded. So does one that writes the stack pointer, whose parts may be there
    /// only to keep interrupts away.
    pub fn expand(&self, inst: &Inst, items: &mut Vec<Summary>) {
        let (subtarget, machine) = (self.subtarget, &*self.subtarget.machine);
        let form = inst.form.map(|it| &machine.forms[it.index()]);
        let mut kills_flags = !inst.glued
            && form.is_some_and(|it| !it.inputs.contains(&Input::Flags))
            && self.mask(subtarget.defs(inst)) & self.flags != 0;
        let stays_whole = inst.reference.is_some()
            || inst.flow != Flow::Next
            || subtarget.defs(inst).any(|it| Some(it) == machine.convention.own_stack_pointer);
        match subtarget.parts(inst).filter(|_| !stays_whole) {
            Some(parts) => {
                items.extend(parts.map(|it| self.summarise(it, std::mem::take(&mut kills_flags))))
            }
            None => items.push(self.summarise(*inst, kills_flags)),
        }
    }
}
