//! What the generator tells the architect.

use ccgen_model::{InstructionId, Isa, Origin};

/// Something that a description lacks, or gets wrong.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Gap {
    /// What is the matter.
    pub message: String,
    /// Where in the description.
    pub origin: Origin,
    /// More about it.
    pub notes: Vec<String>,
    /// What would mend it.
    pub help: Option<String>,
}

impl Gap {
    pub(crate) fn new(isa: &Isa, message: String) -> Self {
        Self { message, origin: isa.origin.clone(), notes: Vec::new(), help: None }
    }

    pub(crate) fn cannot(isa: &Isa, operation: &str) -> Self {
        Self::new(isa, format!("`{}` cannot compile `{operation}`", isa.name))
    }

    pub(crate) fn note(mut self, note: impl Into<String>) -> Self {
        self.notes.push(note.into());
        self
    }

    pub(crate) fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }
}

impl From<Gap> for Vec<Gap> {
    fn from(gap: Gap) -> Self {
        vec![gap]
    }
}

impl std::fmt::Display for Gap {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Origin { file, line, column } = &self.origin;
        write!(f, "{}\n  --> {file}:{line}:{column}", self.message)?;
        self.notes.iter().try_for_each(|note| write!(f, "\n   = {note}"))?;
        self.help.iter().try_for_each(|help| write!(f, "\n   = help: {help}"))
    }
}

/// What was found on the way to a compiler.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Report {
    /// What is doubtful in the description, and what was done about it.
    pub warnings: Vec<Gap>,
    /// The calling convention in use, one line for each role.
    pub convention: Vec<String>,
    /// Whether the description has no ABI section, so that all of the convention was inferred.
    pub inferred_abi: bool,
    /// The instructions that no rule selects, with the reason for each.
    pub unused: Vec<(InstructionId, String)>,
}
