//! From assembly text to an object.
//!
//! The text is read once, into a list of statements. Passes over that list then grow branches and
//! move labels until nothing changes.

mod directives;
mod layout;
mod literals;
mod macros;
mod program;
mod source;
mod symbols;
mod values;

pub(crate) use source::label;

use crate::syntax::Syntax;
use ccgen_object::{Format, Object};
use std::fmt;

/// Reading stops after this many errors.
const MOST_ERRORS: usize = 20;
const MOST_QUOTED_CHARACTERS: usize = 200;

/// A fault in assembly text.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AssemblyError {
    /// The line's number, from 1.
    pub line: usize,
    /// The line's text.
    pub text: String,
    /// What is wrong with it.
    pub message: String,
}

/// The first faults of a file, in order.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs)]
pub struct AssemblyErrors {
    pub file: String,
    pub errors: Vec<AssemblyError>,
}

impl fmt::Display for AssemblyErrors {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let shown = self.errors.iter().map(|AssemblyError { line, text, message }| {
            format!("{message}\n  --> {}:{line}\n   | {text}", self.file)
        });
        out.write_str(&shown.collect::<Vec<_>>().join("\nerror: "))
    }
}

/// A line's number and what is wrong there.
type Fault = (usize, String);

/// Assembles `text`, which messages call `file`.
pub fn assemble(format: &Format, file: &str, text: &str) -> Result<Object, AssemblyErrors> {
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    let syntax = Syntax::new(format);
    let mut assembled =
        source::read(&syntax, text).and_then(|program| layout::lay_out(&syntax, program));
    assembled.iter_mut().for_each(|object| literals::resolve(format, object));
    assembled.map_err(|mut faults| {
        faults.sort_by_key(|fault| fault.0);
        faults.dedup();
        let short = |text: &str, most| text.trim().chars().take(most).collect();
        let errors = faults.into_iter().take(MOST_ERRORS).map(|(line, message)| AssemblyError {
            line,
            text: short(text.lines().nth(line - 1).unwrap_or_default(), MOST_QUOTED_CHARACTERS),
            message: short(&message, 4 * MOST_QUOTED_CHARACTERS),
        });
        AssemblyErrors { file: file.to_owned(), errors: errors.collect() }
    })
}
