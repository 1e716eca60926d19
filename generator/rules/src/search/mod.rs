//! Top down: finds rules for the core operations that no behaviour spells out.

mod constants;
mod evaluate;
mod goals;
mod sequences;

use crate::forms::Forms;
use crate::rule::Rule;

/// Rules for the operations that `known` lacks.
pub fn search_missing(forms: &Forms, known: &[Rule]) -> Vec<Rule> {
    let mut goals = goals::missing(forms, known);
    let mut found = constants::cleared_loads(forms, known);
    found.extend(sequences::search(forms, &goals));
    goals.retain(|goal| !found.iter().any(|rule| goal.is_met_by(forms, rule)));
    found.extend(constants::degenerate(forms, known, &goals));
    let swap = crate::patterns::whole_swap(forms, known);
    found.extend(swap.filter(|rule| goals.iter().any(|goal| goal.is_met_by(forms, rule))));
    found
}
