//! The processor descriptions that ship with ccgen.
