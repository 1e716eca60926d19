//! The annotations that are known, and what each may stand before.

use crate::syntax::Body;

/// The kinds of definition that take annotations.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Site {
    Isa,
    Memory,
    Register,
    Counter,
    Instruction,
    Pseudo,
    Encoding,
    Relocation,
    Abi,
    Convention,
    FloatType,
    Other,
}

impl Site {
    pub fn of(body: &Body) -> Self {
        match body {
            Body::Isa { .. } => Self::Isa,
            Body::Memory { .. } => Self::Memory,
            Body::Register(_) | Body::Alias { .. } => Self::Register,
            Body::Counter { .. } => Self::Counter,
            Body::Instruction { .. } => Self::Instruction,
            Body::Pseudo { .. } => Self::Pseudo,
            Body::Encoding(_) => Self::Encoding,
            Body::Relocation { .. } => Self::Relocation,
            Body::Abi { .. } => Self::Abi,
            Body::Convention(_) => Self::Convention,
            Body::FloatType => Self::FloatType,
            _ => Self::Other,
        }
    }
}

const MANY: usize = usize::MAX;

/// Each annotation's words, its site, and the least and the most values that it takes.
pub const KNOWN: &[(&str, Site, usize, usize)] = &[
    ("triple", Site::Isa, 1, 1),
    ("elf machine", Site::Isa, 1, 1),
    ("elf flags", Site::Isa, 1, 1),
    ("elf flag", Site::Isa, 1, 1),
    ("elf os abi", Site::Isa, 1, 1),
    ("elf absolute32", Site::Isa, 1, 1),
    ("elf absolute64", Site::Isa, 1, 1),
    ("elf relative32", Site::Isa, 1, 1),
    ("elf absolute8", Site::Isa, 1, 1),
    ("elf absolute16", Site::Isa, 1, 1),
    ("elf relative16", Site::Isa, 1, 1),
    ("elf code16", Site::Isa, 1, 1),
    ("elf data base", Site::Isa, 1, 1),
    ("elf code section", Site::Isa, 1, MANY),
    ("elf difference32", Site::Isa, 2, 2),
    ("elf ignored", Site::Isa, 1, 1),
    ("elf padding", Site::Isa, 1, 1),
    ("elf pair", Site::Isa, 3, 3),
    ("elf code mark", Site::Isa, 1, 1),
    ("elf rel", Site::Isa, 0, 0),
    ("elf low part", Site::Isa, 2, 2),
    ("elf offset", Site::Isa, 2, MANY),
    ("float fallback", Site::Isa, 0, 0),
    ("elf abi flags", Site::Isa, 1, 1),
    ("elf attributes", Site::Isa, 2, 2),
    ("elf attribute", Site::Isa, 2, 2),
    ("elf text attribute", Site::Isa, 2, 2),
    ("elf attribute part", Site::Isa, 2, 3),
    ("assembly header", Site::Isa, 1, MANY),
    ("assembly word", Site::Isa, 1, 1),
    ("assembly dot after", Site::Isa, 0, 0),
    ("assembly code address", Site::Isa, 1, MANY),
    ("gdb registers", Site::Isa, 1, MANY),
    ("synonym", Site::Isa, 2, 2),
    ("cranelift relocation", Site::Isa, 2, 2),
    ("cranelift flags", Site::Isa, 1, MANY),
    ("cranelift needs", Site::Isa, 1, MANY),
    ("hard float triples", Site::Isa, 1, MANY),
    ("comment string", Site::Isa, 1, 1),
    ("code memory", Site::Isa, 2, 2),
    ("data memory", Site::Isa, 2, 2),
    ("scratch memory", Site::Isa, 2, 2),
    ("call depth", Site::Isa, 1, 1),
    ("issue slot", Site::Isa, 2, 2),
    ("hardware loop", Site::Isa, 3, 3),
    ("bundle field", Site::Isa, 1, 1),
    ("issue width", Site::Isa, 1, 1),
    ("loads ready after", Site::Isa, 1, 1),
    ("branch penalty", Site::Isa, 1, 1),
    ("holds code", Site::Memory, 0, 0),
    ("big endian", Site::Memory, 0, 1),
    ("little endian", Site::Memory, 0, 1),
    ("alignment", Site::Memory, 1, 1),
    ("zero", Site::Register, 1, MANY),
    ("const", Site::Register, 1, MANY),
    ("overwrite source", Site::Register, 1, 1),
    ("dwarf", Site::Register, 1, 1),
    ("name prefix", Site::Register, 1, 1),
    ("preferred alias", Site::Register, 0, 0),
    ("current", Site::Counter, 0, 0),
    ("next", Site::Counter, 0, 0),
    ("next next", Site::Counter, 0, 0),
    ("undefined when", Site::Instruction, 1, 1),
    ("require", Site::Instruction, 1, 1),
    ("clobbers", Site::Instruction, 1, MANY),
    ("trap", Site::Instruction, 0, 0),
    ("assembly only", Site::Instruction, 0, 0),
    ("replaceable", Site::Instruction, 0, 0),
    ("replaceable", Site::Pseudo, 0, 0),
    ("fence", Site::Instruction, 0, 0),
    ("atomic", Site::Instruction, 0, 0),
    ("exclusive", Site::Instruction, 0, 0),
    ("cranelift needs", Site::Instruction, 1, 1),
    ("inexact float", Site::Instruction, 0, 0),
    ("assigned encoding", Site::Instruction, 0, 0),
    ("alignment", Site::Instruction, 1, 1),
    ("elf relocation", Site::Instruction, 1, 1),
    ("latency", Site::Instruction, 1, 1),
    ("delay cycles", Site::Instruction, 1, 1),
    ("slot", Site::Instruction, 1, 1),
    ("cycles", Site::Instruction, 1, 1),
    ("ready after", Site::Instruction, 1, 1),
    ("busy", Site::Instruction, 1, 1),
    ("branch penalty", Site::Instruction, 1, 1),
    ("select when", Site::Encoding, 1, 1),
    ("assigned encoding", Site::Encoding, 0, 0),
    ("absolute", Site::Relocation, 0, 0),
    ("relative", Site::Relocation, 0, 0),
    ("paired", Site::Relocation, 0, 0),
    ("global offset", Site::Relocation, 0, 0),
    ("elf relocation", Site::Relocation, 1, MANY),
    ("syntax", Site::Relocation, 1, 2),
    ("even pairs", Site::Abi, 0, 0),
    ("backfill", Site::Abi, 0, 0),
    ("packed stack", Site::Abi, 0, 0),
    ("byte stack", Site::Abi, 0, 0),
    ("high part first", Site::Abi, 0, 0),
    ("unsplit", Site::Abi, 0, 0),
    ("split pairs", Site::Abi, 0, 0),
    ("reserved", Site::Abi, 1, MANY),
    ("zero register", Site::Abi, 1, 1),
    ("struct return", Site::Abi, 1, 1),
    ("linkage area", Site::Abi, 1, 1),
    ("saved width", Site::Abi, 2, MANY),
    ("spare", Site::Abi, 1, MANY),
    ("float fallback", Site::Abi, 0, 0),
    ("float width", Site::Abi, 1, 1),
    ("returns struct address", Site::Abi, 0, 0),
    ("wide by reference", Site::Abi, 0, 0),
    ("no stack structures", Site::Abi, 0, 0),
    ("unspecified upper bits", Site::Abi, 0, 0),
    ("register compatible", Site::Abi, 1, MANY),
    ("alignment", Site::Convention, 1, 1),
    ("IEEE", Site::FloatType, 1, 1),
];

/// The known annotation with these words, however they are spaced and capitalised.
pub fn lookup(words: &str) -> Option<&'static str> {
    let letters = |text| str::bytes(text).filter(|&b| b != b' ').map(|b| b.to_ascii_lowercase());
    KNOWN.iter().map(|known| known.0).find(|known| letters(known).eq(letters(words)))
}

/// Whether these words are an annotation of OpenVADL's that says nothing which we need.
pub fn is_irrelevant(words: &str) -> bool {
    matches!(words, "operation" | "skip pruning" | "add operands" | "only negative")
        || words.starts_with("upcast access")
        || words.ends_with("status register")
        || words.contains("fe flag")
}
