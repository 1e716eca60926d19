//! The calling convention: the roles of registers, and the rules for passing values.

use ccgen_model::{PassingRules, Register, WideArguments};
use serde::{Deserialize, Serialize};

/// The calling convention, checked and complete.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CallingConvention {
    /// The stack pointer, or else the *frame base* that stands in for it. The stack grows down.
    pub stack_pointer: Register,
    /// The machine's stack pointer, if no load can use it. A function that reaches into the stack then
    /// saves the frame base, and keeps a copy there.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub own_stack_pointer: Option<Register>,
    /// How many bytes below the top of the stack its pointer is, as when a push stores first.
    #[serde(default, skip_serializing_if = "crate::formula::is_default")]
    pub stack_bias: u8,
    /// The stack pointer's alignment in bytes.
    pub stack_alignment: u32,
    /// The callee-saved register that chains frames when they are asked to be chained.
    pub frame_pointer: Option<Register>,
    /// Where a call leaves its return address.
    pub link: Link,
    /// The argument registers of each bank. A bank without any passes its values as integers.
    pub arguments: Vec<Vec<Register>>,
    /// The result registers of each bank.
    pub results: Vec<Vec<Register>>,
    /// How values of two registers are passed.
    pub wide: WideArguments,
    /// The register that carries the address of a structure result, if not the first argument's.
    pub struct_return: Option<Register>,
    /// The bytes at the stack pointer that belong to the callee of a C call. Stack arguments start
    /// above them, and a call's `stack_bytes` include them.
    #[serde(default)]
    pub linkage_bytes: u32,
    /// The caller-saved registers in which `fast` and `tail` pass nothing; by default the last four.
    #[serde(default)]
    pub spare: Option<Vec<Register>>,
    /// What else code from other compilers expects at a call.
    #[serde(default)]
    pub passing: PassingRules,
    /// The allocatable registers that survive a call.
    pub callee_saved: Vec<Register>,
    /// The registers that the call and return instructions save and restore by themselves.
    pub saved_by_call: Vec<Register>,
}

impl CallingConvention {
    /// The register that pushes, pops and calls move.
    pub fn pushed_on(&self) -> Register {
        self.own_stack_pointer.unwrap_or(self.stack_pointer)
    }
}

/// Where a call leaves its return address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Link {
    /// In a register of a bank.
    Register(Register),
    /// In a register outside the banks, reached through [`crate::Glue::read_link`] and `write_link`.
    Special(Register),
    /// On the stack: the call pushes this many bytes, and the return pops them.
    Stack(u8),
}

impl Default for Link {
    fn default() -> Self {
        Self::Stack(0)
    }
}
