//! An assembler, a disassembler and a static linker, each driven by a processor description.

mod assembler;
mod disassembler;
mod flags;
mod linker;
mod syntax;

pub use assembler::{AssemblyError, AssemblyErrors, assemble};
pub use ccgen_object::{Executable, Format, Object, Segment};
pub use disassembler::{disassemble, disassemble_executable};
pub use flags::other_convention;
pub use linker::{
    Archive, Input, LinkError, LinkErrors, LinkOptions, Region, add_members, link, raw_image,
};
