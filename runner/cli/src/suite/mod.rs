//! Test files, and what came of their assertions.

mod clif;
mod conformance;
pub mod wast;

pub use conformance::files as conformance_files;

use crate::build::Build;
use crate::execute::Executor;
use crate::input::Input;
use anyhow::Result;
use ccgen_link::LinkErrors;
use serde::Serialize;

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
        let errors = error.downcast_ref::<LinkErrors>().map_or(&[][..], |errors| &errors.0);
        let is_full = |error| matches!(error, &ccgen_link::LinkError::DoesNotFit { .. });
        if matches!(executor, Executor::Emulator(_)) && errors.iter().any(is_full) {
            return Self::Skipped("the emulated board's memory is too small".into());
        }
        Self::Failed(format!("{error:#}"))
    }
}

impl Bench<'_> {
    /// Runs the assertions of a file. An error means that it could not be parsed.
    pub fn run(self, input: &Input) -> Result<Vec<Outcome>> {
        let text = input.text()?;
        if crate::source::is_wat(&text) {
            return wast::run(self, &input.name, &text);
        }
        clif::run(self, &crate::clif::ClifFile::parse(&input.name, &text)?)
    }
}
