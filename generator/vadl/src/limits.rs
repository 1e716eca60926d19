//! How much of anything a description may have. `docs/language.md` lists these.

/// The bytes of all files together.
pub const SOURCE_BYTES: usize = 16 << 20;
/// The files read, counting a file once for each set of model overrides.
pub const FILES: usize = 256;
/// The depth of syntax, of macro expansion, and of definitions that use one another.
pub const NESTING: u32 = 2000;
/// The tokens read while parsing, those that macros produce included.
pub const EXPANSION_STEPS: u64 = 12_000_000;
/// The expressions and statements visited while building the model.
pub const EVALUATION_STEPS: u64 = 8_000_000;
/// The bytes of one name or string that macros or concatenation build.
pub const TEXT_BYTES: usize = 4096;
/// The bits of a value, and the values of an index of `forall`.
pub const WIDTH: u32 = 4096;
/// The dimensions of a tensor, beside its elements' width.
pub const DIMENSIONS: usize = 4;
/// The register files, counting one for each 128 bits of a register.
pub const REGISTER_FILES: usize = u16::MAX as usize;
/// The registers of one file.
pub const FILE_REGISTERS: u32 = 1 << 16;
/// The registers of all files together.
pub const REGISTERS: usize = 1 << 18;
/// The instructions.
pub const INSTRUCTIONS: usize = 30_000;
/// The instructions of one pseudo instruction, and the parameters of anything.
pub const LIST: usize = 255;
/// The messages of each severity that are kept.
pub const MESSAGES: usize = 30;
/// The stack of the thread that does the work, which `NESTING` cannot exhaust.
pub const STACK_BYTES: usize = 256 << 20;
