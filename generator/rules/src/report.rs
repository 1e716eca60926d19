//! What the generator tells the architect.

use crate::cases::Split;
use crate::catalogue::Catalogue;
use crate::rule::Rule;
use crate::tables::glue_steps;
use ccgen_model::{InstructionId, Isa, Origin};
use ccgen_tables::{FormId, Input, Yield};
use rustc_hash::FxHashSet;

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

impl Catalogue {
    pub fn note_candidates(&mut self, rules: &[Rule]) {
        let steps = rules.iter().flat_map(|rule| &rule.code);
        self.candidates.extend(steps.map(|step| self.machine.forms[step.form.index()].instruction));
    }

    fn why_unused(&self, split: &Split, forms: &[FormId]) -> String {
        let instruction = &self.machine.isa[split.instruction];
        let any = |test: &dyn Fn(FormId) -> bool| forms.iter().any(|&id| test(id));
        let reason = match self.unfit[split.instruction.index()] {
            _ if self.candidates.contains(&split.instruction) => {
                "other instructions do the same at no more cost; it can still replace one that is longer"
            }
            _ if instruction.effects.is_empty() => {
                "its behaviour is empty, which does not prove that it does nothing"
            }
            _ if split.cases.is_empty() => "no operands satisfy its encoding's conditions",
            Some(unfit) if forms.is_empty() => unfit,
            _ if !any(&|id| self.is_allocatable_form(id)) => {
                "it needs a register that holds no ordinary value"
            }
            _ if any(&|id| matches!(self.behaviour(id).jump, Some((None, _)))) => {
                "other jumps, calls and returns were chosen"
            }
            _ if any(&|id| {
                self.behaviour(id).jump.is_some()
                    && !matches!(self[id].inputs.last(), Some(Input::Target(_)))
            }) =>
            {
                "it branches on a condition to an address in a register, which compiled code never needs"
            }
            _ if any(&|id| self[id].outputs.len() + usize::from(self[id].stores) > 1) => {
                "it has several effects; it can still replace neighbouring instructions that have the same"
            }
            _ if any(&|id| self[id].inputs.contains(&Input::Flags)) => {
                "it reads flags or special registers, and no one instruction sets those to a comparison"
            }
            _ if forms.iter().all(|&id| self[id].yields == Yield::Flags) => {
                "it writes only flags or special registers, and no instruction reads those as a comparison"
            }
            _ => {
                "its behaviour is neither a Cranelift operation nor a tree of up to 8 of them on whole registers"
            }
        };
        reason.into()
    }

    /// The instructions that neither `rules` nor the glue use.
    pub fn unused(&mut self, splits: &[Split], rules: &[Rule]) -> Vec<(InstructionId, String)> {
        let mut forms: Vec<FormId> =
            glue_steps(&mut self.machine.glue).map(|step| step.form).collect();
        forms.extend(rules.iter().flat_map(|rule| &rule.code).map(|step| step.form));
        let forms = forms.iter().flat_map(|&id| [Some(id), self[id].inverse]).flatten();
        let used: FxHashSet<InstructionId> = forms.map(|id| self[id].instruction).collect();
        let mut forms_of = vec![Vec::new(); splits.len()];
        self.ids().for_each(|id| forms_of[self[id].instruction.index()].push(id));
        let unused =
            splits.iter().zip(forms_of).filter(|(split, _)| !used.contains(&split.instruction));
        unused.map(|(split, forms)| (split.instruction, self.why_unused(split, &forms))).collect()
    }
}
