//! On an 8-bit machine, replaces compounds by their parts, and deletes the parts that are not needed.
//!
//! Until here a byte has taken a whole pair, and each operation on it has worked on both halves. Most
//! of that work on the upper half is now seen to be dead, or to leave the half as it was.

mod constants;
mod copies;
mod liveness;

use crate::mir::{Flow, Function, Inst, Subtarget};
use ccgen_model::Register;
use ccgen_tables::{Input, Machine, Pairing};
use liveness::Liveness;

/// A set of the registers that are followed.
type Units = u128;

fn members(mut set: Units) -> impl Iterator<Item = usize> + Clone {
    std::iter::from_fn(move || {
        let number = (set != 0).then(|| set.trailing_zeros() as usize)?;
        set &= set - 1;
        Some(number)
    })
}

/// The byte registers and the flags, each with a number.
struct Followed<'a> {
    subtarget: &'a Subtarget,
    registers: Vec<Register>,
    /// The zero register, if there is one, and the other half of its pair.
    zero: Units,
    scratch: Units,
    flags: Units,
}

impl<'a> Followed<'a> {
    fn new(subtarget: &'a Subtarget, pairing: &Pairing) -> Self {
        let Machine { isa, peepholes, .. } = &*subtarget.machine;
        let files = peepholes.flag_files.iter().copied().chain([pairing.bytes]);
        let all = files.flat_map(|file| {
            (0..isa[file].names.len() as u16).map(move |index| Register { file, index })
        });
        let registers =
            all.filter(|it| isa[it.file].width <= 8).take(Units::BITS as usize).collect();
        let mut this = Self { subtarget, registers, zero: 0, scratch: 0, flags: 0 };
        [this.zero, this.scratch] = [0, 1].map(|other| {
            this.units(pairing.zero.map(|it| Register { file: pairing.bytes, index: it ^ other }))
        });
        this.flags =
            this.units(this.registers.iter().copied().filter(|it| it.file != pairing.bytes));
        this
    }

    fn number(&self, register: Register) -> Option<usize> {
        self.registers.iter().position(|&it| it == register)
    }

    /// Those of the registers that are followed, with both halves for a pair.
    fn units(&self, registers: impl IntoIterator<Item = Register>) -> Units {
        let all =
            registers.into_iter().flat_map(|it| self.subtarget.machine.described_registers(it));
        all.filter_map(|it| self.number(it)).fold(0, |set, number| set | 1 << number)
    }
}

/// An instruction, with what it does to the registers that are followed.
#[derive(Clone, Copy)]
struct Item {
    inst: Inst,
    uses: Units,
    defs: Units,
    /// Whether it does nothing but write `defs`.
    is_removable: bool,
    /// Whether no flag that was set before it is read after it, though it may keep some.
    starts_flags: bool,
}

impl Followed<'_> {
    fn item(&self, inst: Inst, starts_flags: bool) -> Item {
        let (subtarget, footprint) = (self.subtarget, self.subtarget.footprint(&inst));
        let is_whole = subtarget.machine.variants(inst.instruction).is_some();
        let is_removable = inst.flow == Flow::Next
            && inst.trap.is_none()
            && !(is_whole
                || footprint.is_barrier
                || footprint.stores()
                || footprint.defs.is_empty())
            && footprint.defs.iter().all(|&it| self.number(it).is_some());
        let uses = match subtarget.use_def(&inst).is_opaque {
            true => Units::MAX,
            false => self.units(footprint.uses) | if is_whole { self.zero } else { 0 },
        };
        let defs = self.units(footprint.defs);
        Item { inst, uses, defs, is_removable, starts_flags }
    }

    /// The registers that may not hold what they did before an instruction.
    fn lost(&self, item: &Item) -> Units {
        if matches!(item.inst.flow, Flow::Call(_)) || item.uses == Units::MAX {
            !self.zero
        } else if self.subtarget.machine.variants(item.inst.instruction).is_some() {
            item.defs | self.flags | self.scratch
        } else {
            item.defs
        }
    }

    /// The parts of an instruction. One that refers to a place stays whole until it is encoded. So does
    /// one that writes the stack pointer, whose parts may be there only to keep interrupts away.
    fn items(&self, inst: &Inst, items: &mut Vec<Item>) {
        let (subtarget, machine) = (self.subtarget, &*self.subtarget.machine);
        let form = inst.form.map(|it| &machine.forms[it.index()]);
        let mut starts_flags = !inst.glued
            && form.is_some_and(|it| !it.inputs.contains(&Input::Flags))
            && self.units(subtarget.defs(inst)) & self.flags != 0;
        let stays_whole = inst.reference.is_some()
            || inst.flow != Flow::Next
            || subtarget.defs(inst).any(|it| Some(it) == machine.convention.own_stack_pointer);
        match subtarget.parts(inst).filter(|_| !stays_whole) {
            Some(parts) => {
                items.extend(parts.map(|it| self.item(it, std::mem::take(&mut starts_flags))))
            }
            None => items.push(self.item(*inst, starts_flags)),
        }
    }
}

pub(crate) fn run(subtarget: &Subtarget, function: &mut Function) {
    let Some(pairing) = &subtarget.machine.pairing else { return };
    let followed = Followed::new(subtarget, pairing);
    let expand = |block: &crate::mir::Block| {
        let mut items = Vec::with_capacity(2 * block.insts.len());
        block.insts.iter().for_each(|inst| followed.items(inst, &mut items));
        items
    };
    let mut blocks = Vec::from_iter(function.blocks.iter().map(expand));
    let live = Liveness::new(&followed, function, &blocks).remove_dead(&mut blocks);
    constants::remove_idle(&followed, function, &mut blocks, &live);
    copies::propagate(&followed, &mut blocks);
    Liveness::new(&followed, function, &blocks).remove_dead(&mut blocks);
    for (block, items) in function.blocks.iter_mut().zip(blocks) {
        block.insts = items.into_iter().map(|it| it.inst).collect();
    }
}
