//! An assembler, disassembler and linker driven by a processor description.
