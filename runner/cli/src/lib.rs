//! Generates a compiler, assembler, linker and simulator from a processor description.

mod commands;
pub mod input;
pub mod output;

pub use commands::main;
