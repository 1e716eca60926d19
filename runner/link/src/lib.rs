//! An assembler, a disassembler and a static linker, each driven by a processor description.

mod linker;

pub use ccgen_object::{Executable, Format, Object, Segment};
pub use linker::{Input, LinkError, LinkErrors, LinkOptions, Region, link, raw_image};
