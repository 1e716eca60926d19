//! Proposes new instructions for a machine, from the programs that run on it.
//!
//! | module | job |
//! | --- | --- |
//! | `dataflow` | Decodes the code that ran into basic blocks, and links each value to its readers. |
//! | `mine`, `pairs` | List the groups of instructions that one could replace, and sum them by their `shape`. |
//! | `immediates` | Makes each constant of a shape a field, or fixes it. |
//! | `encoding` | Finds opcodes that no instruction has, and places the fields. |
//! | `write`, `behaviour` | Write the description. |
//! | `search` | Tries the likeliest, by compiling and running the programs again, and keeps the best. |
//! | `timing`, `cost` | Guess at the hardware. |
//!
//! Mining only guesses. The compiler for a proposal is derived from its text like any other, so a wrong
//! guess costs a trial, and cannot make wrong code.

mod behaviour;
mod conditions;
mod cost;
mod dataflow;
mod encoding;
mod immediates;
mod mine;
mod pairs;
mod search;
mod shape;
mod timing;
mod write;

pub use cost::Hardware;
pub use search::suggest;

use ccgen_backend::Backend;
use ccgen_object::Executable;
use ccgen_sim::Counts;

/// What may be proposed.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The most instructions.
    pub count: usize,
    /// The most registers that one reads.
    pub operands: usize,
    /// The most registers that one writes.
    pub results: usize,
    /// The most operations in one. Slices and extensions are wires, and do not count.
    pub operations: usize,
    /// Whether one may load or store.
    pub memory: bool,
    /// Whether one may branch.
    pub branches: bool,
    /// A mask, and the bits that every new instruction word has under it.
    pub opcode: (u128, u128),
    /// The most candidates that are measured for each that is kept.
    pub tries: usize,
}

/// The names in a description that an extension needs, beside those in its model.
#[derive(Clone, Debug)]
pub struct Base {
    /// Its memory.
    pub memory: String,
    /// Its program counter.
    pub program_counter: String,
}

/// A machine, and what the programs did on it.
pub struct Trial {
    /// Its compiler.
    pub backend: Backend,
    /// A run of each program, always in the same order.
    pub runs: Vec<Run>,
}

/// One run of a program.
#[allow(missing_docs)]
pub struct Run {
    pub executable: Executable,
    pub counts: Counts,
}

/// The instructions that were kept.
pub struct Outcome {
    /// An instruction set that extends the base with them. It must follow an import of the base.
    pub text: String,
    /// The one that saves most comes first.
    pub proposals: Vec<Proposal>,
    /// The programs with all of them, unless there is none.
    pub trial: Option<Trial>,
    /// The number of machines that were measured.
    pub trials: usize,
}

/// A new instruction.
#[derive(Clone, Debug)]
pub struct Proposal {
    /// Its name in the description.
    pub name: String,
    /// What it does, on one line.
    pub behaviour: String,
    /// The instructions that the programs would run more without it, but with the others, as a mean
    /// share of what each ran at first.
    pub instructions_saved: f64,
    /// The same for cycles.
    pub cycles_saved: f64,
    /// What it may cost.
    pub hardware: Hardware,
}

/// The description has no room for new instructions.
#[derive(Debug, thiserror::Error)]
#[error("`{name}` has no free encodings for {count} instructions with two registers each")]
pub struct NoRoom {
    name: String,
    count: usize,
}
