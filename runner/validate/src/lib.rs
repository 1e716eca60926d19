//! Checks each instruction of a description against an outside assembler and an outside emulator.
//!
//! The compiler and the simulator share a description, so they agree on its mistakes. Only another
//! implementation finds those. [`encodings`] gives the text of random instructions to an assembler,
//! and [`behaviours`] runs them on random registers under an emulator. Neither needs a compiler for
//! the machine, so both work on a description that is still being written.

mod aim;
mod behaviour;
mod cases;
mod encoding;
mod harness;
mod random;
mod step;

pub use behaviour::{Emulator, Ran, behaviours};
pub use encoding::{Assembled, Assembler, encodings, samples};

use serde::Serialize;

/// What is compared.
#[derive(Clone, Debug)]
pub struct Options {
    /// The instructions.
    pub instructions: Vec<ccgen_model::InstructionId>,
    /// The number of random cases of each.
    pub cases: usize,
    /// The same seed gives the same cases.
    pub seed: u64,
}

/// What an outside tool made of one instruction.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "verdict", rename_all = "lowercase")]
#[allow(missing_docs)]
pub enum Verdict {
    /// All of this many cases gave the same results, apart from the registers that could not be seen.
    Agrees {
        cases: usize,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        unseen: Vec<String>,
    },
    /// Of this many cases, these gave another.
    Differs { cases: usize, differences: Vec<Difference> },
    /// Nothing was compared.
    Skipped { reason: String },
}

/// A case on which the description and an outside tool disagree.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Difference {
    /// The instruction with its operands, as assembly.
    pub text: String,
    /// The registers and the memory that it reads, each with its value.
    pub inputs: Vec<(String, String)>,
    /// The results that differ.
    pub results: Vec<Mismatch>,
}

/// One result, as both sides have it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Mismatch {
    /// Which result it is, such as a register's name.
    pub place: String,
    /// What the description says.
    pub described: String,
    /// What the outside tool gave.
    pub found: String,
}

impl Verdict {
    fn of(cases: usize, differences: Vec<Difference>) -> Self {
        match differences.is_empty() {
            true => Self::Agrees { cases, unseen: Vec::new() },
            false => Self::Differs { cases, differences },
        }
    }

    fn skipped(reason: impl Into<String>) -> Self {
        Self::Skipped { reason: reason.into() }
    }
}

impl Difference {
    /// A difference in one result, whatever the inputs are.
    fn single(text: String, place: &str, described: &str, found: &str) -> Self {
        let [place, described, found] = [place, described, found].map(String::from);
        Self { text, inputs: Vec::new(), results: vec![Mismatch { place, described, found }] }
    }
}
