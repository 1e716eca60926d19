//! Deletes the instructions that leave every live register as it was, such as the clearing of a half
//! that is zero already, or an or with zero.
//!
//! The bytes and flags with known values are propagated forwards. An instruction with few enough
//! unknown inputs is simply run on all their values. That is slow, and the same few instructions come
//! up again and again, so each outcome is kept.

use super::tracked::{RegMask, Summary, Tracked, members};
use crate::mir::Function;
use ccgen_model::{Action, FieldId, FieldValues, FileId, InstructionId, Leaves, Register, mask};
use rustc_hash::FxHashMap;

/// The most unknown bits on whose every value an instruction is run.
const MOST_UNKNOWN_BITS: u32 = 10;

/// A value for each tracked register, by its number.
type Values = [u8; RegMask::BITS as usize];

/// The tracked registers whose values are known, and those values.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Known {
    set: RegMask,
    values: Values,
}

impl Known {
    /// What it says of some registers, with no trace of the others.
    fn of(&self, registers: RegMask) -> Self {
        let mut part = Self { set: self.set & registers, values: [0; _] };
        members(part.set).for_each(|it| part.values[it] = self.values[it]);
        part
    }

    /// Keeps only what `other` agrees on, and tells whether anything was lost.
    fn meet(&mut self, other: &Self) -> bool {
        let common =
            members(self.set & other.set).filter(|&it| self.values[it] == other.values[it]);
        let common = common.fold(0, |set, it| set | 1 << it);
        std::mem::replace(&mut self.set, common) != common
    }
}

struct Inputs<'a> {
    tracked: &'a Tracked<'a>,
    fields: &'a FieldValues,
    values: &'a [u8],
}

impl Leaves for Inputs<'_> {
    fn field(&mut self, field: FieldId) -> u128 {
        self.fields[field.index()].into()
    }

    fn register(&mut self, file: FileId, index: u128) -> u128 {
        let number = self.tracked.number(Register { file, index: index as u16 });
        number.map_or(0, |it| self.values[it].into())
    }
}

/// What an instruction does to the registers that are live after it.
struct Outcome {
    /// Those that it writes, but leaves as they were.
    unchanged: RegMask,
    /// Those that it gives a constant.
    constant: Known,
}

/// All that an [`Outcome`] depends on.
#[derive(PartialEq, Eq, Hash)]
struct Situation {
    instruction: InstructionId,
    word: u128,
    /// The live registers that it writes.
    written: RegMask,
    /// What is known of those, and of the ones that it reads.
    known: Known,
}

type Outcomes = FxHashMap<Situation, Option<Outcome>>;

impl Tracked<'_> {
    /// The registers after an instruction, if it reads nothing but tracked registers.
    fn run(
        &self,
        item: &Summary,
        fields: &FieldValues,
        before: &Values,
        scratch: &mut Vec<u128>,
    ) -> Values {
        let (instruction, mut after) = (self.subtarget.instruction(&item.inst), *before);
        instruction
            .graph
            .evaluate_all(&mut Inputs { tracked: self, fields, values: before }, scratch);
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

    fn width(&self, number: usize) -> u32 {
        self.subtarget.machine.isa[self.registers[number].file].width.into()
    }

    /// There is no outcome if an instruction has too many unknown inputs, or if it neither is redundant
    /// nor gives a constant.
    fn outcome<'o>(
        &self,
        item: &Summary,
        known: &Known,
        live: RegMask,
        outcomes: &'o mut Outcomes,
    ) -> Option<&'o Outcome> {
        let (subtarget, inst) = (self.subtarget, &item.inst);
        let is_self_contained = item.is_removable
            && inst.reference.is_none()
            && subtarget.use_def(inst).accesses.is_empty()
            && !subtarget.use_def(inst).is_pc_relative
            && subtarget.uses(inst).all(|it| self.number(it).is_some());
        let widths = members(item.uses & !known.set).map(|it| self.width(it));
        let bits = is_self_contained.then(|| widths.sum()).filter(|&it| it <= MOST_UNKNOWN_BITS)?;
        let written = item.defs & live;
        let known = known.of(item.uses | written);
        let situation =
            Situation { instruction: inst.instruction, word: inst.word, written, known };
        outcomes.entry(situation).or_insert_with_key(|it| self.try_all(item, it, bits)).as_ref()
    }

    /// Runs an instruction on every value of its unknown inputs, which have so many bits.
    fn try_all(&self, item: &Summary, situation: &Situation, bits: u32) -> Option<Outcome> {
        let &Situation { word, written, ref known, .. } = situation;
        let fields = self.subtarget.instruction(&item.inst).fields_of(word);
        let (unknown, mut scratch) = (item.uses & !known.set, Vec::new());
        // A register that it writes without reading it can be unchanged only if its old value is known.
        let mut unchanged = written & (item.uses | known.set);
        let mut constant = None::<Known>;
        // An odd stride visits every value. This one varies all bits early, so most instructions fail soon.
        for mut choice in (0..1u32 << bits).map(|it| it * 0x2a5 + 0x155) {
            let mut before = known.values;
            for number in members(unknown) {
                before[number] = (choice & ((1 << self.width(number)) - 1)) as u8;
                choice >>= self.width(number);
            }
            let after =
                Known { set: written, values: self.run(item, &fields, &before, &mut scratch) };
            unchanged = members(unchanged)
                .filter(|&it| after.values[it] == before[it])
                .fold(0, |set, it| set | 1 << it);
            let constant = constant.get_or_insert_with(|| after.clone());
            constant.meet(&after);
            if unchanged != written && constant.set == 0 {
                return None;
            }
        }
        Some(Outcome { unchanged, constant: constant? })
    }

    /// Updates `known` for an instruction, and tells whether that can be deleted. A dead register that
    /// it writes becomes unknown, so that nothing later counts on it having run.
    fn transfer(
        &self,
        item: &Summary,
        known: &mut Known,
        live: RegMask,
        outcomes: &mut Outcomes,
    ) -> bool {
        // Later passes count on flags living only within a glued group.
        if !item.inst.glued {
            known.set &= !self.flags;
        }
        let outcome = self.outcome(item, known, live, outcomes);
        known.set &= !self.clobbers(item);
        let Some(Outcome { unchanged, constant }) = outcome else { return false };
        members(constant.set).for_each(|it| known.values[it] = constant.values[it]);
        known.set |= constant.set;
        *unchanged == item.defs & live
    }
}

/// What is known on entry to each block that can be reached.
fn known_on_entry(
    tracked: &Tracked,
    function: &Function,
    blocks: &[Vec<Summary>],
    live: &[Vec<RegMask>],
    outcomes: &mut Outcomes,
) -> Vec<Option<Known>> {
    let (positions, start) = (function.positions(), Known { set: tracked.zero, values: [0; _] });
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
            let known = &Known { set: known.set & !tracked.flags, ..*known };
            let has_changed = match entries.get_mut(at) {
                Some(Some(entry)) => entry.meet(known),
                Some(entry) => entry.replace(known.clone()).is_none(),
                None => false,
            };
            pending.extend(has_changed.then_some(at));
        };
        for (item, &live) in blocks[position].iter().zip(&live[position]) {
            tracked.transfer(item, &mut known, live, outcomes);
            function.for_each_target(&item.inst, |label| {
                reach(positions[label.index()] as usize, &known)
            });
        }
        if let Some(next) = function.blocks[position].next {
            reach(positions[next.index()] as usize, &known);
        }
    }
    entries
}

/// `live` is what is live after each instruction.
pub(super) fn remove_redundant(
    tracked: &Tracked,
    function: &Function,
    blocks: &mut [Vec<Summary>],
    live: &[Vec<RegMask>],
) {
    let outcomes = &mut Outcomes::default();
    let entries = known_on_entry(tracked, function, blocks, live, outcomes);
    for ((items, live), entry) in blocks.iter_mut().zip(live).zip(entries) {
        let (Some(mut known), mut live) = (entry, live.iter()) else { continue };
        items.retain(|item| {
            !live.next().is_some_and(|&live| tracked.transfer(item, &mut known, live, outcomes))
        });
    }
}
