//! Generates a compiler, assembler, linker and simulator from a processor description.
