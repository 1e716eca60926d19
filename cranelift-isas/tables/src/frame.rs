//! The code for stack frames and spills, which is written after registers are allocated.

use crate::formula::is_default;
use crate::{BankId, FormId, Right, Sequence};
use ccgen_ir::Ty;
use ccgen_model::{FieldId, FieldValues, InstructionId, Register};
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
    /// The loads and stores from which a compare-and-swap can be made.
    pub exclusive_pairs: Vec<ExclusivePair>,
    /// The pops that return: they jump to the word that the list has for the link, and leave the
    /// link itself alone.
    #[serde(default, skip_serializing_if = "is_default")]
    pub returns: Vec<RegisterList>,
    /// Where the stack is aligned to a word at most, a push of each register by itself.
    #[serde(default, skip_serializing_if = "is_default")]
    pub single_pushes: Vec<RegisterList>,
    /// The pop for each of those.
    #[serde(default, skip_serializing_if = "is_default")]
    pub single_pops: Vec<RegisterList>,
    /// Where the other templates cannot name the stack pointer: those that take it as `x`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub stack_templates: Vec<Template>,
    /// The allocatable registers that a copy can name, but no load. They serve as spill slots.
    #[serde(default, skip_serializing_if = "is_default")]
    pub copy_only: Vec<Register>,
    /// How constants and addresses are loaded from beside the code, if they are.
    #[serde(default, skip_serializing_if = "is_default")]
    pub literals: Option<Literals>,
}

/// The size, and the alignment, of an entry of a literal pool.
pub const LITERAL_BYTES: u32 = 4;

/// The load from a literal pool. It is the whole of [`Glue::address`](crate::Glue::address).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Literals {
    /// The load. The `reach` of its target is for the distance to the pool's entry.
    pub form: FormId,
    /// That distance counts from the load's address, rounded down to a multiple of this.
    pub pc_alignment: u32,
    /// The greatest distance. The first of the machine's jumps passes a pool of this many bytes.
    pub reach: u32,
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
    /// Branches to its target if `x != y`.
    BranchUnequal,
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

/// A load that reserves its address, and a store that happens only while that holds. Their other
/// fields are zero.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ExclusivePair {
    /// The type that they access. The load extends it as the machine holds that type.
    pub ty: Ty,
    /// The load.
    pub load: Exclusive,
    /// The store.
    pub store: Exclusive,
    /// The store's field for the register that tells its outcome, which may be that of its value.
    pub status: FieldId,
    /// The outcome of a store that has happened.
    pub success: u8,
}

/// Half of an [`ExclusivePair`]. Each field holds the number of a general register.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Exclusive {
    pub instruction: InstructionId,
    pub address: FieldId,
    pub value: FieldId,
}
