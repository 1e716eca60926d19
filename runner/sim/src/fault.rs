//! What stops a program.

/// An instruction that could not be carried out.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{cause}, at {pc:#x}")]
pub struct Fault {
    /// The address of the instruction.
    pub pc: u64,
    /// What went wrong.
    pub cause: Cause,
}

/// The reason for a [`Fault`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Cause {
    #[error("the processor raised `{0}`")]
    Exception(String),
    #[error("the bytes {0:02x?} are no instruction of the description")]
    UnknownInstruction(Vec<u8>),
    #[error("the description leaves `{0}` undefined for these operands")]
    Undefined(String),
    #[error("there is no memory at {0:#x}")]
    Unmapped(u64),
    #[error("the memory at {0:#x} is read-only")]
    ReadOnly(u64),
    #[error("the address {address:#x} is not a multiple of {alignment}")]
    Misaligned { address: u64, alignment: u8 },
    #[error("the program uses more memory than the simulator's limit of {0} GiB")]
    OutOfMemory(usize),
    #[error("{place} is read {cycles} cycle(s) before the result from {writer:#x} arrives")]
    ReadTooEarly { place: String, writer: u64, cycles: u64 },
    #[error("{place} is written no later than the result from {writer:#x} arrives there")]
    WritesCollide { place: String, writer: u64 },
    #[error("the bundle uses the slot `{slot}` more than {available} time(s)")]
    SlotOverused { slot: String, available: u8 },
    #[error("a jump is taken in the delay cycles of another")]
    JumpsOverlap,
    #[error("the simulator cannot run {0}")]
    Unsupported(&'static str),
}
