//! The checks that an exposed pipeline needs. Those that cannot fail are left out.

use super::behaviour::Change;
use super::values::{FALSE, Value};
use super::{Fetched, Translator};
use crate::uop::{Access, Place, Rare};
use crate::{Cause, Fault};
use ccgen_model::{Action, Instruction, Isa};

/// The longest waits that a description has, in cycles.
#[derive(Clone, Copy)]
pub struct Delays {
    result: u64,
    store: u64,
    bundles: bool,
}

impl Delays {
    pub fn of(isa: &Isa) -> Self {
        let delay = |instruction: &Instruction| u64::from(instruction.timing.result_delay);
        let stores = |instruction: &&Instruction| {
            instruction.effects.iter().any(|effect| matches!(effect.action, Action::Memory { .. }))
        };
        Self {
            result: isa.instructions.iter().map(delay).max().unwrap_or(0),
            store: isa.instructions.iter().filter(stores).map(delay).max().unwrap_or(0),
            bundles: isa.pipeline.bundle_field.is_some(),
        }
    }

    pub fn are_exposed(&self) -> bool {
        self.result > 0 || self.bundles
    }
}

/// The results that a block has issued, each with the node that announces it when the block runs.
pub struct Hazards {
    delays: Delays,
    promises: Vec<(Access, usize)>,
}

impl Hazards {
    pub fn new(delays: Delays) -> Self {
        Self { delays, promises: Vec::new() }
    }
}

pub fn check_slots(isa: &Isa, bundle: &[Fetched]) -> Result<(), Fault> {
    for (kind, (name, available)) in isa.pipeline.slots.iter().enumerate() {
        let uses =
            |member: &&Fetched| isa[member.decoded.instruction].timing.slot == Some(kind as u8);
        if let Some(extra) = bundle.iter().filter(uses).nth((*available).into()) {
            let cause = Cause::SlotOverused { slot: name.clone(), available: *available };
            return Err(Fault { pc: extra.pc, cause });
        }
    }
    Ok(())
}

impl Translator<'_> {
    /// Returns whether a check was needed.
    pub(super) fn check_read(&mut self, guard: Value, place: Place, address: Value) -> bool {
        self.require_arrived(guard, Access { place, cycle: self.cycle }, address, false)
    }

    /// Checks that one instruction's results arrive after all earlier ones, and announces them.
    pub(super) fn check_writes(&mut self, changes: &[(Value, Change)], delay: u8) {
        if !self.hazards.delays.are_exposed() {
            return;
        }
        let cycle = self.cycle + u64::from(delay);
        for &(guard, ref change) in changes {
            if let Change::Register { register, .. } = *change {
                let access = Access { place: Place::Register(register), cycle };
                self.require_arrived(guard, access, FALSE, true);
            }
        }
        for &(guard, ref change) in changes {
            let (place, address) = match *change {
                Change::Register { register, .. } => (Place::Register(register), FALSE),
                Change::Memory { address, bytes, .. } => (Place::Memory(bytes), address),
                Change::Jump(_) => continue,
            };
            let access = Access { place, cycle: cycle + 1 };
            let node = self.values.effect(Rare::Promise(access), &[guard, address], false);
            self.hazards.promises.push((access, node));
        }
    }

    fn require_arrived(
        &mut self,
        guard: Value,
        access: Access,
        address: Value,
        writing: bool,
    ) -> bool {
        let Hazards { delays, promises } = &self.hazards;
        let is_memory = |place| matches!(place, Place::Memory(_));
        // What an earlier block issued may still be on its way.
        let mut needed =
            access.cycle < if is_memory(access.place) { delays.store } else { delays.result };
        for &(Access { place, cycle }, node) in promises {
            let overlaps = place == access.place || is_memory(place) && is_memory(access.place);
            if overlaps && cycle > access.cycle {
                self.values.nodes[node].kept = true;
                needed = true;
            }
        }
        if needed {
            self.values.effect(Rare::Await { access, writing }, &[guard, address], true);
        }
        needed
    }

    /// Announces the results that have not arrived by `cycle`, when the next block may start.
    pub(super) fn keep_promises_after(&mut self, cycle: u64) {
        for &(access, node) in &self.hazards.promises {
            self.values.nodes[node].kept |= access.cycle > cycle;
        }
    }
}
