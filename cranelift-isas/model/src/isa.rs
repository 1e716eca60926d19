//! The description as a whole.

use crate::{Abi, Instruction, InstructionId, Pipeline, Pseudo, Relocation, index_type};
use serde::{Deserialize, Serialize};

index_type! {
    /// A register file of an [`Isa`].
    FileId(u16)
}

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

impl std::ops::Index<InstructionId> for Isa {
    type Output = Instruction;

    fn index(&self, id: InstructionId) -> &Instruction {
        &self.instructions[id.index()]
    }
}

impl std::ops::Index<FileId> for Isa {
    type Output = RegisterFile;

    fn index(&self, id: FileId) -> &RegisterFile {
        &self.files[id.index()]
    }
}

impl Isa {
    /// The name by which assembly and messages call a register.
    pub fn register_name(&self, register: Register) -> &str {
        &self[register.file].names[usize::from(register.index)][0]
    }

    /// The file by which the registers of `file` are known: the one with their lowest bits.
    pub fn whole(&self, file: FileId) -> FileId {
        self[file].part_of.unwrap_or(file)
    }

    /// All the files that hold bits of the registers of `file`, the lowest first.
    pub fn parts(&self, file: FileId) -> impl Iterator<Item = FileId> + Clone {
        let first = self.whole(file);
        std::iter::once(first).chain(self[first].upper.iter().copied())
    }

    /// The width of the registers of `file`, with all their parts.
    pub fn register_bits(&self, file: FileId) -> u32 {
        self.parts(file).map(|part| u32::from(self[part].width)).sum()
    }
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
    /// The width of each register in bits, without those in `upper`.
    pub width: u8,
    /// The names of each register, the one to print first. There is at least one for each.
    pub names: Vec<Vec<String>>,
    /// The DWARF number of its first register.
    pub dwarf_base: Option<u16>,
    /// For registers of over 128 bits, the files that hold their further bits, the lowest first.
    /// Those have the same number of registers, and all but the last are 128 bits wide.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub upper: Vec<FileId>,
    /// The file that lists this one in its `upper`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub part_of: Option<FileId>,
}

/// One register.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Register {
    /// Its file.
    pub file: FileId,
    /// Its index there.
    pub index: u16,
}

/// The least stack that a call takes in checked code, on a machine with a
/// [`Platform::call_depth`]. The stack is then made small enough to run out first.
pub const STACK_BYTES_PER_CALL: u32 = 64;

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
    /// The ELF relocations that only other toolchains write.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub elf_foreign: Vec<(u32, ForeignRelocation)>,
    /// Where ELF relocations point, and where their addends are.
    #[serde(default, skip_serializing_if = "RelocationLayout::is_plain")]
    pub elf_layout: RelocationLayout,
    /// What other people's tools expect.
    #[serde(default, skip_serializing_if = "crate::Outside::is_empty")]
    pub outside: crate::Outside,
    /// The mapping symbol that starts each run of instructions, if it is not `$x`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub elf_code_mark: Option<String>,
    /// Words that assembly may have in place of others, each with the word that is printed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub synonyms: Vec<(String, String)>,
    /// ELF relocation numbers, each with the name of its variant of Cranelift's `Reloc`.
    pub cranelift_relocations: Vec<(u32, String)>,
    /// The ISA flags that Cranelift's users may set.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub cranelift_flags: Vec<String>,
    /// The ISA flags without which no code for the machine runs.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub cranelift_needs: Vec<String>,
    /// Parts of the triples on which C passes floats in float registers.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hard_float_triples: Vec<String>,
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
    /// If code has a memory of its own, what ELF adds to each address of the other memory.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub elf_data_base: Option<u64>,
    /// The ELF relocations for data of less than 32 bits.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub elf_short_data: Vec<(ShortDatum, u32)>,
}

/// What a datum of less than 32 bits says of a symbol.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum ShortDatum {
    Absolute8,
    Absolute16,
    Relative16,
    /// A code address of 16 bits, shifted by [`Isa::code_shift`].
    Code16,
}

/// How ELF relocations differ from RELA entries at the start of their instructions.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RelocationLayout {
    /// Objects are written with REL tables, which leave each addend in the bytes to be patched.
    pub rel: bool,
    /// The relocations that hold only the upper bits of such an addend, each with the one that
    /// follows it with the rest.
    pub low_parts: Vec<(u32, u32)>,
    /// The relocations that point into their instruction, each with the number of bytes.
    pub offsets: Vec<(u32, u8)>,
}

impl RelocationLayout {
    fn is_plain(&self) -> bool {
        *self == Self::default()
    }

    /// The relocation that holds the rest of this one's addend.
    pub fn low_part(&self, number: u32) -> Option<u32> {
        self.low_parts.iter().rfind(|it| it.0 == number).map(|it| it.1)
    }

    /// How far into its instruction a relocation points.
    pub fn offset(&self, number: u32) -> u8 {
        self.offsets.iter().rfind(|it| it.0 == number).map_or(0, |it| it.1)
    }
}

/// What an ELF relocation means that is no function of one symbol in one instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ForeignRelocation {
    /// A hint that a linker need not take.
    Ignored,
    /// Its addend counts bytes of padding, of which the linker keeps only what it takes to reach the
    /// next larger power of two.
    Padding,
    /// The first of these relocations on its instruction, and the second on the next.
    Pair(u32, u32),
    /// Its symbol is added to a 32-bit datum, and that of this relocation at the same place is subtracted.
    Difference(u32),
}
