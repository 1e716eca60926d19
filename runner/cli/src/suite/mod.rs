//! Test files, and what came of their assertions.

mod clif;
mod conformance;
pub mod wast;

pub use conformance::files as conformance_files;

use crate::build::Build;
use crate::execute::Executor;
use crate::fit::{self, DoesNotFit};
use crate::input::Input;
use anyhow::Result;
use serde::Serialize;

const BOARD_IS_SMALL: &str = "the emulated board's memory is too small";
const NO_VECTORS: &str = "it has vectors, which need registers of at least 32 bits";
const MACHINE_IS_SMALL: &str = "the machine's memory is too small";

/// How tests are compiled and run.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct Bench<'a> {
    pub build: Build<'a>,
    pub executor: &'a Executor,
}

/// What came of one assertion.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "verdict", content = "reason", rename_all = "lowercase")]
pub enum Verdict {
    /// It held.
    Passed,
    /// It did not hold, or could not be compiled.
    Failed(String),
    /// It does not apply here, for this reason.
    Skipped(String),
    /// It only asks for a result to be shown, and is not counted.
    Printed(String),
}

/// A verdict, and the line of its assertion.
pub type Outcome = (usize, Verdict);

impl Verdict {
    /// For an assertion whose executable could not be built.
    pub fn unbuilt(error: &anyhow::Error, executor: &Executor) -> Self {
        if error.is::<DoesNotFit>() {
            return Self::Skipped(MACHINE_IS_SMALL.into());
        }
        if matches!(executor, Executor::Emulator(_)) && fit::overflows(error) {
            return Self::Skipped(BOARD_IS_SMALL.into());
        }
        Self::Failed(format!("{error:#}"))
    }
}

impl Bench<'_> {
    /// The most bytes for the table of one executable's calls, which leave room for all else.
    fn most_table_bytes(self) -> usize {
        self.build.data_bytes().map_or(usize::MAX, |bytes| bytes as usize / 4)
    }

    /// Runs the assertions of a file. An error means that it could not be parsed.
    pub fn run(self, input: &Input) -> Result<Vec<Outcome>> {
        let text = input.text()?;
        if crate::source::is_wat(&text) {
            return wast::run(self, &input.name, &text);
        }
        clif::run(self, &crate::clif::ClifFile::parse(&input.name, &text)?)
    }
}

/// Cuts a list into batches whose sizes add up to no more than `most`. A larger item is a batch alone.
fn batches<T>(items: &[T], most: usize, size: impl Fn(&T) -> usize) -> Vec<std::ops::Range<usize>> {
    let (mut batches, mut start, mut total) = (Vec::new(), 0, 0);
    for (index, size) in items.iter().map(size).enumerate() {
        if total + size > most && index > start {
            batches.push(start..index);
            (start, total) = (index, 0);
        }
        total += size;
    }
    batches.push(start..items.len());
    batches
}
