//! Deletes the instructions that leave every live register as it was, such as the clearing of a half
//! that is zero already, or an or with zero.
//!
//! The bytes and flags with known values are propagated forwards. An instruction with few enough
//! unknown inputs is simply run on all their values.

use super::{Followed, Item, Units, members};
use crate::mir::Function;
use ccgen_model::{Action, FieldId, FieldValues, FileId, Leaves, Register, mask};

/// The most unknown bits on whose every value an instruction is run.
const MOST_UNKNOWN_BITS: u32 = 10;

/// The values of some of the registers that are followed.
#[derive(Clone, PartialEq)]
struct Known {
    set: Units,
    values: [u8; Units::BITS as usize],
}

impl Known {
    /// Keeps what `other` knows too, and tells whether that is less.
    fn meet(&mut self, other: &Self) -> bool {
        let common =
            members(self.set & other.set).filter(|&it| self.values[it] == other.values[it]);
        let common = common.fold(0, |set, it| set | 1 << it);
        std::mem::replace(&mut self.set, common) != common
    }
}

struct Inputs<'a> {
    followed: &'a Followed<'a>,
    fields: &'a FieldValues,
    values: &'a [u8],
}

impl Leaves for Inputs<'_> {
    fn field(&mut self, field: FieldId) -> u128 {
        self.fields[field.index()].into()
    }

    fn register(&mut self, file: FileId, index: u128) -> u128 {
        let number = self.followed.number(Register { file, index: index as u16 });
        number.map_or(0, |it| self.values[it].into())
    }
}

/// What an instruction does to the registers that are live after it.
struct Outcome {
    /// Those that it leaves as they were, and those that it gives a constant.
    kept: Units,
    constant: Known,
}

impl Followed<'_> {
    /// The registers after an instruction, if it reads nothing but those that are followed.
    fn run(
        &self,
        item: &Item,
        fields: &FieldValues,
        before: &[u8; 128],
        scratch: &mut Vec<u128>,
    ) -> [u8; 128] {
        let (instruction, mut after) = (self.subtarget.instruction(&item.inst), *before);
        instruction
            .graph
            .evaluate_all(&mut Inputs { followed: self, fields, values: before }, scratch);
        for effect in instruction
            .effects
            .iter()
            .filter(|it| it.guard.is_none_or(|it| scratch[it.index()] != 0))
        {
            if let Action::Register { file, index, low, value } = effect.action
                && let Some(number) =
                    self.number(Register { file, index: scratch[index.index()] as u16 })
            {
                let bits = (mask(instruction.graph[value].width) as u8) << low;
                after[number] = after[number] & !bits | (scratch[value.index()] as u8) << low;
            }
        }
        after
    }

    fn outcome(&self, item: &Item, known: &Known, live: Units) -> Option<Outcome> {
        let (subtarget, inst) = (self.subtarget, &item.inst);
        let width =
            |number: usize| u32::from(subtarget.machine.isa[self.registers[number].file].width);
        let unknown = item.uses & !known.set;
        let is_closed = item.is_removable
            && inst.reference.is_none()
            && subtarget.use_def(inst).accesses.is_empty()
            && !subtarget.use_def(inst).is_pc_relative
            && subtarget.uses(inst).all(|it| self.number(it).is_some());
        let bits = is_closed.then(|| members(unknown).map(width).sum::<u32>());
        let bits = bits.filter(|&it| it <= MOST_UNKNOWN_BITS)?;

        let (fields, mut scratch) = (subtarget.instruction(inst).fields_of(inst.word), Vec::new());
        let written = item.defs & live;
        // What it overwrites unread is kept only if its old value is known.
        let mut kept = written & (item.uses | known.set);
        let mut constant = None::<Known>;
        // The stride visits every value, and varies all bits early.
        for mut choice in (0..1u32 << bits).map(|it| it * 0x2a5 + 0x155) {
            let mut before = known.values;
            for number in members(unknown) {
                before[number] = (choice & ((1 << width(number)) - 1)) as u8;
                choice >>= width(number);
            }
            let after =
                Known { set: written, values: self.run(item, &fields, &before, &mut scratch) };
            kept = members(kept)
                .filter(|&it| after.values[it] == before[it])
                .fold(0, |set, it| set | 1 << it);
            let constant = constant.get_or_insert_with(|| after.clone());
            constant.meet(&after);
            if kept != written && constant.set == 0 {
                return None;
            }
        }
        Some(Outcome { kept, constant: constant? })
    }

    /// Passes an instruction, and tells whether it can be deleted. What it writes in vain becomes
    /// unknown, so that nothing later counts on it having run.
    fn pass(&self, item: &Item, known: &mut Known, live: Units) -> bool {
        // Later passes count on flags living only within a glued group.
        if !item.inst.glued {
            known.set &= !self.flags;
        }
        let outcome = self.outcome(item, known, live);
        known.set &= !self.lost(item);
        let Some(Outcome { kept, constant }) = outcome else { return false };
        members(constant.set).for_each(|it| known.values[it] = constant.values[it]);
        known.set |= constant.set;
        kept == item.defs & live
    }
}

/// `live` is what is live after each instruction.
pub(super) fn remove_idle(
    followed: &Followed,
    function: &Function,
    blocks: &mut [Vec<Item>],
    live: &[Vec<Units>],
) {
    let (positions, start) = (function.positions(), Known { set: followed.zero, values: [0; 128] });
    let mut entries = vec![None::<Known>; blocks.len()];
    // Code whose address is taken, or that catches an exception, may be entered in any state.
    let addressed = blocks
        .iter()
        .flatten()
        .filter(|it| it.inst.target().is_none())
        .filter_map(|it| it.inst.label());
    let others =
        addressed.map(|label| positions[label.index()] as usize).filter(|&it| it < blocks.len());
    let mut pending = std::collections::BTreeSet::from_iter(others.chain([0]));
    pending.iter().for_each(|&it| entries[it] = Some(start.clone()));
    while let Some(position) = pending.pop_first() {
        let Some(mut known) = entries[position].clone() else { continue };
        let mut reach = |at: usize, known: &Known| {
            let known = &Known { set: known.set & !followed.flags, ..*known };
            let has_changed = match entries.get_mut(at) {
                Some(Some(entry)) => entry.meet(known),
                Some(entry) => entry.replace(known.clone()).is_none(),
                None => false,
            };
            pending.extend(has_changed.then_some(at));
        };
        for (item, &live) in blocks[position].iter().zip(&live[position]) {
            followed.pass(item, &mut known, live);
            function.for_each_target(&item.inst, |label| {
                reach(positions[label.index()] as usize, &known)
            });
        }
        if let Some(next) = function.blocks[position].next {
            reach(positions[next.index()] as usize, &known);
        }
    }
    for ((items, live), entry) in blocks.iter_mut().zip(live).zip(entries) {
        let (Some(mut known), mut live) = (entry, live.iter()) else { continue };
        items
            .retain(|item| !live.next().is_some_and(|&live| followed.pass(item, &mut known, live)));
    }
}
