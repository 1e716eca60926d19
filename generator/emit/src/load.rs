//! From a description to a back end, without a Rust compiler.

use crate::checked::Sources;
use ccgen_backend::{Backend, Machine};
use std::sync::Arc;

/// A file of rules that adds to the derived ones, or overrides them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HandWritten {
    /// What messages call the file.
    pub name: String,
    /// Its ISLE.
    pub text: String,
}

/// Makes a back end that interprets `isle`, which is the machine's declarations and rules.
pub fn interpret(
    machine: Arc<Machine>,
    isle: &str,
    hand_written: Option<&HandWritten>,
) -> Result<Backend, String> {
    let sources = Sources::new(isle, hand_written);
    let rules = crate::interpreter::flatten(&machine, &sources, &sources.check(false)?)?;
    Ok(Backend::new(machine, Arc::new(rules)))
}
