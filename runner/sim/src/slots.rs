//! The 64-bit slots that hold all of a processor's state but memory.

use crate::Cause;
use ccgen_model::Register;
use rustc_hash::FxHashMap;

/// An index into [`Slots`]. Every value is in range, so the compiler drops the bounds checks.
pub type Slot = u16;
pub type Slots = [u64; 1 << Slot::BITS];

/// Always holds zero.
pub const ZERO: Slot = 0;
/// The slots below this one hold a block's intermediate values.
pub const FIRST_STATE: Slot = 1 << 14;

/// Something that lasts from one block to the next.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum State {
    /// The low 64 bits of a register.
    Low(Register),
    /// The bits above those.
    High(Register),
    /// Whether a jump takes effect after this many cycles.
    JumpTaken(u8),
    /// Where that jump goes.
    JumpTarget(u8),
}

/// Gives out slots on first use, as a file of system registers may be larger than [`Slots`].
#[derive(Default)]
pub struct Layout {
    slots: FxHashMap<State, Slot>,
}

impl Layout {
    pub fn find(&self, state: State) -> Option<Slot> {
        self.slots.get(&state).copied()
    }

    pub fn all(&self) -> impl Iterator<Item = (State, Slot)> {
        self.slots.iter().map(|(&state, &slot)| (state, slot))
    }

    pub fn slot(&mut self, state: State) -> Result<Slot, Cause> {
        if let Some(slot) = self.find(state) {
            return Ok(slot);
        }
        let slot = Slot::try_from(usize::from(FIRST_STATE) + self.slots.len())
            .map_err(|_| Cause::Unsupported("a program that uses so many registers"))?;
        self.slots.insert(state, slot);
        Ok(slot)
    }
}
