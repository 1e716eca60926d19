//! What the tests ask of Wasmtime on the board, and what it answers.

extern crate alloc;

use alloc::string::String;
use alloc::vec::Vec;
use serde::{Deserialize, Serialize};

/// Where QEMU loads the steps, and the precompiled modules.
pub const STEPS: usize = 0xf000_0000;
pub const MODULES: usize = 0xf100_0000;

/// Instances are numbered in the order of the steps that make them, or that fail to.
#[derive(Serialize, Deserialize)]
pub enum Step {
    /// Instantiates the precompiled module at this distance from [`MODULES`].
    Instantiate { start: usize, bytes: usize },
    /// Offers an instance's exports to later ones.
    Register { instance: usize, name: String },
    /// Calls a function or reads a global. A vector is two words; a reference is 0 if it is null.
    Use { instance: usize, export: String, arguments: Vec<u64> },
}

/// The type of a word of the results.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Kind {
    I32,
    I64,
    F32,
    F64,
    /// The host's reference `n` is the word `n + 1`.
    External,
    Exception,
    Reference,
}

/// Each is a line of hexadecimal digits.
#[derive(Serialize, Deserialize)]
pub struct Answer {
    pub results: Result<Vec<(Kind, u64)>, String>,
    pub printed: Vec<u8>,
    pub instructions: u64,
}
