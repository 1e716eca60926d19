//! Which registers hold something that is still to be read.

use super::{Scheduler, target_of};
use crate::code::{Block, Code, Flow, Inst};
use ccgen_model::Register;

/// Registers of the banks. Any other register counts as a member of every set.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Set([u128; 3]);

impl Set {
    const ALL: Self = Self([u128::MAX; 3]);

    fn union(self, other: Self) -> Self {
        Self([0, 1, 2].map(|bank| self.0[bank] | other.0[bank]))
    }
}

pub(super) struct Liveness<'a> {
    scheduler: &'a Scheduler<'a>,
    at_label: Vec<Set>,
    at_call: Set,
    at_exit: Set,
}

impl<'a> Liveness<'a> {
    pub fn new(scheduler: &'a Scheduler<'a>, code: &Code) -> Self {
        let none = Set::default();
        let at_label = vec![none; code.labels as usize];
        let mut this = Self { scheduler, at_label, at_call: none, at_exit: none };
        let machine = scheduler.machine;
        let unmanaged = machine.banks.iter().flat_map(|bank| {
            let indices = 0..machine.isa[bank.file].names.len().min(128) as u16;
            let indices = indices.filter(|index| !bank.allocatable.contains(index));
            indices.map(|index| Register { file: bank.file, index })
        });
        this.at_call = this.set(unmanaged.chain(code.boundary.passed.iter().copied()));
        this.at_exit = this.at_call.union(this.set(code.boundary.preserved.iter().copied()));
        let mut changed = true;
        while std::mem::take(&mut changed) {
            let mut live = Set::ALL;
            for block in code.blocks.iter().rev() {
                live = block.insts.iter().rev().fold(live, |live, inst| this.before(inst, live));
                changed |= std::mem::replace(&mut this.at_label[block.label.index()], live) != live;
            }
        }
        this
    }

    fn bit(&self, register: Register) -> Option<(usize, u128)> {
        let bank = self.scheduler.machine.banks.iter().position(|it| it.file == register.file)?;
        Some((bank, 1u128.checked_shl(register.index.into())?))
    }

    fn set(&self, registers: impl Iterator<Item = Register>) -> Set {
        let mut set = Set::default();
        registers.filter_map(|it| self.bit(it)).for_each(|(bank, bit)| set.0[bank] |= bit);
        set
    }

    pub fn contains(&self, set: Set, register: Register) -> bool {
        self.bit(register).is_none_or(|(bank, bit)| set.0[bank] & bit != 0)
    }

    /// What is live where `inst` goes, if not to the next instruction.
    pub fn elsewhere(&self, inst: &Inst) -> Set {
        match (inst.flow, target_of(inst)) {
            (Flow::Next, _) => Set::default(),
            (_, Some(label)) => self.at_label[label.index()],
            (Flow::Call, _) => self.at_call,
            (Flow::Leave, _) => self.at_exit,
            (Flow::Jump | Flow::Branch, None) => Set::ALL,
        }
    }

    fn before(&self, inst: &Inst, after: Set) -> Set {
        let facts = &self.scheduler.knowledge(inst).facts;
        if facts.opaque {
            return Set::ALL;
        }
        let falls = !matches!(inst.flow, Flow::Jump | Flow::Leave);
        let mut live = self.elsewhere(inst).union(if falls { after } else { Set::default() });
        facts
            .writes
            .iter()
            .filter_map(|&it| self.bit(it))
            .for_each(|(bank, bit)| live.0[bank] &= !bit);
        live.union(self.set(facts.reads.iter().copied()))
    }

    /// What is live after each instruction of a block, on the way to the next one.
    pub fn after_each(&self, block: &Block, next: Option<&Block>) -> Vec<Set> {
        let mut live = next.map_or(Set::ALL, |next| self.at_label[next.label.index()]);
        let mut sets = vec![live; block.insts.len()];
        for (set, inst) in sets.iter_mut().zip(&block.insts).rev() {
            *set =
                if matches!(inst.flow, Flow::Jump | Flow::Leave) { Set::default() } else { live };
            live = self.before(inst, live);
        }
        sets
    }
}
