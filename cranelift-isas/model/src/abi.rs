//! The calling convention as it is described. The rule generator checks and completes it.

use crate::{InstructionId, Origin, PseudoId, Register};
use serde::{Deserialize, Serialize};

/// An application binary interface. Any part may be missing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Abi {
    pub name: String,
    pub origin: Origin,
    pub stack_pointer: Option<Register>,
    pub frame_pointer: Option<Register>,
    pub return_address: Option<Register>,
    /// The global pointer, the thread pointer and any other register that code must leave alone.
    pub reserved: Vec<Register>,
    /// On an 8-bit machine, the register that code keeps at zero. The rest of its pair is scratch.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub zero: Option<Register>,
    /// The argument registers of all files, in order.
    pub arguments: Vec<Register>,
    /// The result registers of all files, in order.
    pub results: Vec<Register>,
    pub callee_saved: Vec<Register>,
    /// The callee-saved registers of which only some low bits are kept, and how many.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub saved_widths: Vec<(Register, u16)>,
    pub caller_saved: Vec<Register>,
    /// The alignment of the stack pointer in bytes.
    pub stack_alignment: Option<u32>,
    /// How values wider than a register are passed.
    pub wide: WideArguments,
    /// The register that carries the address of a structure result, if not the first argument's.
    pub struct_return: Option<Register>,
    /// The bytes at the stack pointer that a caller leaves to its callee, below any arguments.
    #[serde(default)]
    pub linkage_bytes: u32,
    /// The caller-saved registers in which `fast` and `tail` pass nothing, if they are named.
    #[serde(default)]
    pub spare: Option<Vec<Register>>,
    /// What else code from other compilers expects at a call.
    #[serde(default)]
    pub passing: PassingRules,
    pub call: Option<Callable>,
    pub ret: Option<Callable>,
    pub absolute_address: Option<Callable>,
    pub local_address: Option<Callable>,
    pub global_address: Option<Callable>,
    pub constant_sequences: Vec<PseudoId>,
    pub adjustment_sequences: Vec<PseudoId>,
}

impl Abi {
    /// The number of low bits that a callee keeps of a register, if that is not all of them.
    pub fn saved_bits(&self, register: Register) -> Option<u16> {
        self.saved_widths.iter().rfind(|saved| saved.0 == register).map(|saved| saved.1)
    }
}

/// How a value of two registers is passed. By default it takes the next two, or the last one and
/// the stack, and is aligned to its size on the stack.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct WideArguments {
    /// It starts at an even place in the list of argument registers, and is never split.
    pub even: bool,
    /// A register skipped for it is given to a later argument.
    pub backfill: bool,
    /// On the stack it is aligned only as a register is.
    pub packed: bool,
}

/// The rules of a C convention that its lists of registers do not show.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct PassingRules {
    /// An argument of more than two registers is replaced by the address of a copy, and such a
    /// result is written wholly to the caller's memory.
    pub wide_by_reference: bool,
    /// A float for which no float register is left travels as an integer would.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub float_fallback: bool,
    /// The most bits of a float that travels in a float register, if that could hold more.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub float_width: Option<u16>,
    /// A function that is given the address of a structure result also returns that address.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub returns_struct_address: bool,
    /// A structure argument is not simply copied onto the stack, so its size alone does not say
    /// where it travels.
    pub no_stack_structures: bool,
    /// The sender of a narrow integer need not extend it to fill the register.
    pub unspecified_upper_bits: bool,
    /// A wide value has its highest part in the first of its registers, whatever the byte order.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub high_part_first: bool,
    /// A wide value for which too few registers are left goes wholly to the stack.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub unsplit: bool,
    /// As `unsplit`, but a value of two registers is split if nothing is on the stack yet.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub split_pairs: bool,
    /// An argument on the stack takes only its own bytes, and is not aligned.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub byte_stack: bool,
    /// The conventions of other platforms, by Cranelift's names, that agree with this one on every
    /// call whose values take one register each.
    pub register_compatible: Vec<String>,
}

/// An instruction or a pseudo instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Callable {
    Instruction(InstructionId),
    Pseudo(PseudoId),
}
