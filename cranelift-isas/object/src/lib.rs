//! ELF objects, and a Cranelift module that makes them, for any ccgen target.

#![allow(clippy::result_large_err, reason = "the `Module` trait chooses the type of its errors")]

mod contents;
mod elf;
mod embed;
mod executable;
mod format;
mod format1;
mod module;
mod numbering;
mod short_addresses;

pub use contents::*;
pub use cranelift_module;
pub use elf::ElfError;
pub use embed::Target;
pub use executable::{Executable, PAGE_BYTES, Segment};
pub use format::Format;
pub use module::{ElfModule, Placement, Product};
