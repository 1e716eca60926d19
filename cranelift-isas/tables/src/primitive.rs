//! Instructions that no rule can select, as they have several results or keep state of their own.

use crate::formula::is_default;
use crate::{BankId, RegisterOperand, Target};
use ccgen_model::{FieldValues, InstructionId, Register};
use serde::{Deserialize, Serialize};

/// One instruction, on numbered arguments and results in registers.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Primitive {
    /// The instruction.
    pub instruction: InstructionId,
    /// Its fields. Those of a [`Port::Any`] are zero.
    pub fields: FieldValues,
    /// The registers that it reads, each with the number of the argument that goes there.
    pub inputs: Vec<(u8, Port)>,
    /// The registers that it writes. They are all different.
    pub outputs: Vec<Written>,
    /// Whether its registers must all differ, but for those that are tied.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_apart: bool,
    /// What else it does.
    pub side_effects: SideEffects,
}

/// The registers that may stand for an operand of a [`Primitive`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Port {
    /// Any of a class.
    Any(RegisterOperand),
    /// This one, which the fields name already if any does.
    Fixed(Register),
}

/// A register that a [`Primitive`] writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Written {
    /// The number of the result, unless it is only clobbered.
    pub result: Option<u8>,
    /// The register.
    pub register: Port,
    /// The position of the input that is the same register.
    pub tied: Option<u8>,
}

/// What a [`Primitive`] touches beside its arguments and results.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum SideEffects {
    /// Nothing.
    #[default]
    None,
    /// Registers outside the banks.
    State,
    /// Memory, control flow, reserved registers, or what its behaviour does not show.
    Any,
}

/// A way to add the full product of two words to a value of two words, or to subtract it. The
/// arguments are the value's low and high word and then the factors; the results are low and high.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Accumulation {
    /// Whether the factors have signs.
    pub is_signed: bool,
    /// Whether the product is subtracted.
    pub subtracts: bool,
    /// If the value is kept in special registers, the copies of its low and high word to those.
    pub moves_in: Vec<Primitive>,
    /// The instruction that multiplies.
    pub primitive: Primitive,
    /// The copies back.
    pub moves_out: Vec<Primitive>,
}

/// A way to run a loop for a number of rounds that is known when it starts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CountedLoop {
    /// The bank of the register that gives the count.
    pub bank: BankId,
    /// The number of the count's bits that matter.
    pub bits: u8,
    /// What is added to the number of rounds to give the count.
    pub bias: i8,
    /// Whether that sum may wrap, so that all of `2^bits` rounds are possible.
    pub wraps: bool,
    /// What comes directly before the loop. Without any, the count stays in its register.
    pub setup: Vec<LoopStep>,
    /// What counts and goes back, unless the hardware does so by itself.
    pub end: Option<LoopStep>,
    /// The special registers that it takes.
    pub state: Vec<Register>,
}

/// An instruction of a [`CountedLoop`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LoopStep {
    /// The instruction.
    pub instruction: InstructionId,
    /// Its fields, with those of its operands zero.
    pub fields: FieldValues,
    /// The operand that names the count's register.
    pub count: Option<RegisterOperand>,
    /// The operand that names an end of the loop.
    pub target: Option<(Boundary, Target)>,
}

/// An end of a loop.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Boundary {
    /// Its first instruction.
    Start,
    /// The address after its last.
    End,
}
