//! Derived rules as ISLE text.
//!
//! The generator lists every combination of a comparison with an instruction that reads its flags.
//! That product is folded back into helper terms here, in two steps that leave the choice of code
//! as it was: [`conditions`] merges the rules that differ only in their condition, and [`operands`]
//! those that differ only in how the compared values reach the flag writer.

mod conditions;
mod line;
mod operands;
mod syntax;

use crate::declarations::typed_declarations;
use ccgen_rules::{Derived, Dialect, Rule};
use ccgen_tables::Machine;
use line::Line;
use rustc_hash::FxHashSet;
use std::fmt::Write;

/// The helper terms of a file.
struct Helpers {
    text: String,
    /// The name of every term so far.
    names: FxHashSet<String>,
}

impl Helpers {
    fn fresh(&mut self, wanted: &str) -> String {
        let mut names =
            [wanted.to_owned()].into_iter().chain((2..).map(|n| format!("{wanted}_v{n}")));
        names.find(|name| self.names.insert(name.clone())).unwrap_or_default()
    }
}

/// One rule with no helper terms, under a comment that says where it came from.
pub fn rule_text(machine: &Machine, rule: &Rule) -> String {
    Line::new(machine, rule).text(machine, rule.priority)
}

/// A machine's declarations and rules, which follow the [`PRELUDE`](crate::PRELUDE).
pub fn text(derived: &Derived) -> String {
    let machine = &derived.machine;
    let forms = machine.forms.iter().map(|form| form.name.clone());
    let names = forms.chain(machine.immediates.iter().map(|it| it.name.clone())).collect();
    let mut helpers = Helpers { text: String::new(), names };
    let mut lines = Vec::from_iter(derived.rules.iter().map(|rule| Line::new(machine, rule)));
    if derived.dialect == Dialect::Current {
        lines = conditions::factor(derived, lines, &mut helpers);
        lines.sort_by_key(|line| (line.group(), line.rule.rank));
        lines = line::merge_types(operands::factor(machine, lines, &mut helpers));
        for group in lines.chunk_by_mut(|a, b| a.group() == b.group()) {
            group.iter_mut().zip(0..).for_each(|(line, place)| line.priority = -place);
        }
    }
    // A rule file of format 1 may have all of a bank's rules, and no declaration.
    let is_computed_in = |bank| {
        let mut values = derived.rules.iter().filter(|it| line::gives_value(it));
        derived.dialect == Dialect::Format1 || values.any(|it| it.bank == bank)
    };
    let mut text = typed_declarations(machine, &derived.types, &is_computed_in);
    if !helpers.text.is_empty() {
        let _ = write!(text, "\n;;;; Comparisons and conditions\n{}", helpers.text);
    }
    for group in lines.chunk_by(|a, b| a.heading() == b.heading()) {
        let _ = write!(text, "\n;;;; {}\n\n", group[0].heading());
        text.extend(group.iter().map(|line| line.text(machine, line.priority)));
    }
    text
}
