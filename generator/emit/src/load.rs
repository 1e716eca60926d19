//! From a description to a back end, without a Rust compiler.

use crate::checked::Sources;
use ccgen_backend::Backend;
use ccgen_model::Isa;
use ccgen_rules::{Derived, Dialect, Gap};
use ccgen_tables::Machine;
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
    let rules = crate::interpreter::flatten(&machine, &sources, &sources.check()?)?;
    Ok(Backend::from_tables(machine, Arc::new(rules)))
}

/// A back end, with what it was made from.
#[non_exhaustive]
pub struct Loaded {
    /// The back end.
    pub backend: Backend,
    /// The machine, its rules and the generator's report.
    pub derived: Derived,
    /// The declarations and derived rules, which follow the [`PRELUDE`](crate::PRELUDE).
    pub isle: String,
    /// A rendered message for each hand-written rule that may never fire.
    pub warnings: Vec<String>,
}

/// Why there is no back end.
#[derive(Clone, Debug, thiserror::Error)]
pub enum LoadError {
    /// The description lacks something.
    #[error("{}", .0.iter().map(Gap::to_string).collect::<Vec<_>>().join("\n\nerror: "))]
    Gaps(Vec<Gap>),
    /// The hand-written rules have errors, rendered here.
    #[error("{0}")]
    Rules(String),
}

/// Derives the rules of a description, and makes a back end that interprets them. A rule file that
/// is written in format 1's names and types gets those.
pub fn load(isa: Isa, hand_written: Option<&HandWritten>) -> Result<Loaded, LoadError> {
    let load_in = |dialect| {
        let mut derived = ccgen_rules::derive(&isa, dialect).map_err(LoadError::Gaps)?;
        let isle = crate::isle::text(&derived);
        let sources = Sources::new(&isle, hand_written);
        let checked = sources.check().map_err(LoadError::Rules)?;
        let warnings = crate::tiles::add_tiles(&mut derived.machine, &sources, &checked);
        let rules = crate::interpreter::flatten(&derived.machine, &sources, &checked);
        let rules = Arc::new(rules.map_err(LoadError::Rules)?);
        derived.machine = ccgen_backend::prepare(std::mem::take(&mut derived.machine), &*rules);
        let backend = Backend::from_tables(Arc::new(derived.machine.clone()), rules);
        Ok(Loaded { backend, derived, isle, warnings })
    };
    load_in(Dialect::Current).or_else(|current| match current {
        // If it fits neither, it was meant for the one in which it has fewer faults.
        LoadError::Rules(_) if hand_written.is_some() => load_in(Dialect::Format1).map_err(|old| {
            std::cmp::min_by_key(current, old, |error| error.to_string().matches("-->").count())
        }),
        _ => Err(current),
    })
}
