//! A description as a whole, with its calling convention and its pipeline.

use super::{Instruction, InstructionId, Pseudo, PseudoId, Register, Relocation};
use serde::{Deserialize, Serialize};

/// An instruction set with its calling convention. Memory is addressed in bytes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Isa {
    /// The instruction set's name in the description.
    pub name: String,
    /// Where it is defined.
    pub origin: Origin,
    /// The width of an address in bits.
    pub address_width: u8,
    /// Whether data and instruction words are stored with their highest byte first.
    pub big_endian: bool,
    /// The register files. A single register is a file of one.
    pub files: Vec<RegisterFile>,
    /// The instructions, in order of definition.
    pub instructions: Vec<Instruction>,
    /// The pseudo instructions, compiler instructions and ABI sequences.
    pub pseudos: Vec<Pseudo>,
    /// The relocations.
    pub relocations: Vec<Relocation>,
    /// The calling convention, if one is described.
    pub abi: Option<Abi>,
    /// How instructions issue.
    pub pipeline: Pipeline,
    /// What tools outside the processor need to know.
    pub platform: Platform,
}

/// A place in a description.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Origin {
    /// The file's name, without its folder.
    pub file: String,
    /// The line, from 1.
    pub line: u32,
    /// The column, from 1.
    pub column: u32,
}

/// Registers of one width that are chosen by an index. An index past the end wraps around.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RegisterFile {
    /// Its name in the description.
    pub name: String,
    /// The width of each register in bits.
    pub width: u8,
    /// The names of each register, the one to print first. There is at least one for each.
    pub names: Vec<Vec<String>>,
    /// The DWARF number of its first register.
    pub dwarf_base: Option<u16>,
}

/// Annotated facts about object files, assembly and memory.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Platform {
    /// The target triple.
    pub triple: Option<String>,
    /// The ELF machine number.
    pub elf_machine: Option<u16>,
    /// The ELF header's flags.
    pub elf_flags: u32,
    /// The ELF relocation for a 32-bit address in data.
    pub elf_absolute_32: Option<u32>,
    /// The ELF relocation for a 64-bit address in data.
    pub elf_absolute_64: Option<u32>,
    /// The ELF relocation for a 32-bit distance in data.
    pub elf_relative_32: Option<u32>,
    /// ELF relocation numbers, each with the name of its variant of Cranelift's `Reloc`.
    pub cranelift_relocations: Vec<(u32, String)>,
    /// What starts a comment in assembly.
    pub comment: Option<String>,
    /// The start and size of the memory for code.
    pub code_memory: Option<(u64, u64)>,
    /// The start and size of the memory for data.
    pub data_memory: Option<(u64, u64)>,
    /// The start and size of memory that the linker leaves to the start-up code.
    pub scratch_memory: Option<(u64, u64)>,
    /// How deep calls may nest, on a machine whose calls use up something other than the stack.
    pub call_depth: Option<u32>,
    /// An access must be aligned to its size or to this many bytes, whichever is less.
    pub access_alignment: Option<u8>,
}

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
    /// The argument registers of all files, in order.
    pub arguments: Vec<Register>,
    /// The result registers of all files, in order.
    pub results: Vec<Register>,
    pub callee_saved: Vec<Register>,
    pub caller_saved: Vec<Register>,
    /// The alignment of the stack pointer in bytes.
    pub stack_alignment: Option<u32>,
    /// How values wider than a register are passed.
    pub wide: WideArguments,
    /// The register that carries the address of a structure result, if not the first argument's.
    pub struct_return: Option<Register>,
    pub call: Option<Callable>,
    pub ret: Option<Callable>,
    pub absolute_address: Option<Callable>,
    pub local_address: Option<Callable>,
    pub global_address: Option<Callable>,
    pub constant_sequences: Vec<PseudoId>,
    pub adjustment_sequences: Vec<PseudoId>,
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

/// An instruction or a pseudo instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Callable {
    Instruction(InstructionId),
    Pseudo(PseudoId),
}

/// How the machine issues instructions.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Pipeline {
    /// The name of each kind of issue slot, and how many of it a bundle has.
    pub slots: Vec<(String, u8)>,
    /// The name of the 1-bit field that issues an instruction together with the one before it.
    pub bundle_field: Option<String>,
}
