//! Objects and executables as ELF files of either width and byte order.

mod attributes;
mod in_place;
mod read;
mod relocations;
mod write;

/// Names the instruction set in a file whose description has no ELF machine number.
const IDENTITY_SECTION: &str = ".ccgen.isa";

/// The symbols that mark where instructions and data start within a code section.
const CODE_MARK: &str = "$x";
const DATA_MARK: &str = "$d";

/// The section that unwinders read. Other linkers want it marked as loaded.
pub(crate) const UNWIND_SECTION: &str = ".eh_frame";

/// Why an ELF file cannot be read or written.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum ElfError {
    #[error("it is not an ELF file")]
    NotElf,
    #[error("it is a damaged ELF file: {0}")]
    Damaged(String),
    #[error("it is for another machine: {found}, where `{isa}` needs {expected}")]
    OtherMachine { isa: String, found: String, expected: String },
    #[error("it is {found}, not {expected}")]
    OtherType { found: &'static str, expected: &'static str },
    #[error("{0} are not supported")]
    Unsupported(&'static str),
    #[error("the description has no relocation {number}, which `{section}` uses at {offset:#x}")]
    UnknownRelocation { number: u32, section: String, offset: u64 },
    #[error("ELF has no relocation for the use of `{symbol}` in `{section}` at {offset:#x}")]
    Unnumbered { symbol: String, section: String, offset: u64 },
    #[error(
        "`{symbol}{addend:+}` in `{section}` at {offset:#x} has no room for its addend, which this \
         machine's objects keep in the instruction"
    )]
    AddendTooLarge { symbol: String, addend: i64, section: String, offset: u64 },
    #[error("`{0}` is too large for this machine's ELF files")]
    TooLarge(String),
    #[error("the name {0:?} holds a zero byte, which ELF cannot store")]
    ZeroInName(String),
}

fn damaged(what: &str) -> ElfError {
    ElfError::Damaged(what.to_owned())
}

impl From<object::read::Error> for ElfError {
    fn from(error: object::read::Error) -> Self {
        Self::Damaged(error.to_string())
    }
}
