//! ELF objects and a Cranelift module for ccgen targets.
