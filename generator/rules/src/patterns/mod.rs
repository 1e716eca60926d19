//! The rules that can be read off behaviours, bottom up.

mod atomics;
pub mod conditions;
mod flags;
mod lift;
mod reversals;
pub mod samples;
mod trees;

pub use lift::{Fill, Lifter};
pub use reversals::{swaps_halves, whole_swap};
pub use trees::{rule_for, rules_of, specialised};

use crate::forms::Forms;
use crate::rule::Rule;
use ccgen_tables::FormId;

/// What the behaviours gave.
pub struct Matched {
    /// Every rule, proved but not yet compared with its rivals.
    pub rules: Vec<Rule>,
    /// The forms whose flags are some comparison, whether or not a rule uses them.
    pub flag_writers: Vec<FormId>,
}

/// The rules for single forms, for a flag writer with a reader, and for atomic accesses.
pub fn match_forms(forms: &Forms) -> Matched {
    let mut rules = trees::match_trees(forms);
    rules.extend(reversals::match_reversals(forms));
    let composed = flags::compose_flags(forms);
    rules.extend(composed.rules);
    rules.extend(atomics::ordered_accesses(forms));
    Matched { rules, flag_writers: composed.writers }
}
