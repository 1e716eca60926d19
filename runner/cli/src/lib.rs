//! The `ccgen` command: a compiler, assembler, linker and simulator from a processor description.
//!
//! [`main`] is this crate's interface. The modules are visible only for ccgen's own campaigns and
//! benchmarks; to embed a compiler, use a crate that `ccgen generate` writes.

mod assembler;
#[doc(hidden)]
pub mod build;
#[doc(hidden)]
pub mod clif;
mod commands;
#[doc(hidden)]
pub mod emulator;
#[doc(hidden)]
pub mod execute;
mod fit;
mod inherit;
#[doc(hidden)]
pub mod input;
mod intrinsics;
mod messages;
#[doc(hidden)]
pub mod output;
mod outside;
mod page;
mod panics;
#[doc(hidden)]
pub mod program;
#[doc(hidden)]
pub mod settings;
#[doc(hidden)]
pub mod simulate;
#[doc(hidden)]
pub mod source;
#[doc(hidden)]
pub mod suite;
#[doc(hidden)]
pub mod target;
mod toolchain;

#[doc(hidden)]
pub use ccgen_validate::samples;
pub use commands::main;
