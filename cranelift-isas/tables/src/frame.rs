//! The code for stack frames and spills, which is written after registers are allocated.

use crate::{BankId, Right, Sequence};
use ccgen_ir::Ty;
use ccgen_model::{FieldValues, InstructionId, Register};
use serde::{Deserialize, Serialize};

/// All that frame code is made from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FrameTemplates {
    /// The templates, cheapest first.
    pub templates: Vec<Template>,
    /// The instructions that save several registers and lower the stack pointer.
    pub pushes: Vec<RegisterList>,
    /// The instructions that restore several registers and raise the stack pointer.
    pub pops: Vec<RegisterList>,
}

/// What a [`Template`] does. `x` is its operand 0, and `y` its `right`: a constant, or its last operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Job {
    /// Gives `y`, which is a constant. It has no operand.
    Constant,
    /// Gives `x + y`.
    Add,
    /// Gives `x - y`.
    Subtract,
    /// Gives `x | y`.
    Or,
    /// Gives `x << y`.
    ShiftLeft,
    /// Gives what is at the aligned address `x + y`.
    Load,
    /// Stores operand 1 at the aligned address `x + y`.
    Store,
    /// Branches to its target if `x < y`, both without a sign.
    BranchBelow,
    /// Branches to its target if `x >= y`, both without a sign.
    BranchNotBelow,
}

/// Code for one step of a prologue, an epilogue, a spill or a reload.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Template {
    /// What it does.
    pub job: Job,
    /// The type of what it gives, stores or compares.
    pub ty: Ty,
    /// The bank of that value, and of `x` unless that is an address.
    pub bank: BankId,
    /// Its second operand. A register is of the general bank, and a constant of some kind comes to
    /// the code as `Source::Immediate(0)`.
    pub right: Right,
    /// The code. Its steps may overwrite the operands to which they are tied.
    pub code: Sequence,
}

/// An instruction with all its fields that moves the stack pointer by `bytes`, and saves or restores
/// whole registers in the words at the top of those bytes. It changes nothing else but flags.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RegisterList {
    /// The instruction.
    pub instruction: InstructionId,
    /// Its fields.
    pub fields: FieldValues,
    /// The registers, by ascending address.
    pub registers: Vec<Register>,
    /// How far the stack pointer moves.
    pub bytes: u32,
}
