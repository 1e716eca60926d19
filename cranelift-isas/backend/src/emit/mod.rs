//! Emission: gives the instructions their offsets, lengthens the jumps that do not reach, and encodes.

mod encode;
mod offsets;
mod pools;
mod relax;

pub(crate) use encode::encode;
pub(crate) use offsets::Offsets;
pub(crate) use relax::relax;

/// The size, and the alignment, of an entry of a jump table.
fn entry_bytes(subtarget: &crate::mir::Subtarget) -> u32 {
    subtarget.machine.word.narrowest().bytes().into()
}
