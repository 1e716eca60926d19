//! Derives instruction selection rules from the behaviour of instructions.
