//! A term's rules as lists of tests.
//!
//! ISLE's own serialiser looks at every binding of the term for each decision, which is quadratic
//! in the number of rules.

use cranelift_isle::trie_again::{BindingId, Constraint, Rule, RuleSet};
use std::cmp::Reverse;

/// A rule, with the tests that are still to be made for it.
pub(super) struct Candidate<'a> {
    pub rule: &'a Rule,
    /// Each comes after those that let its binding be evaluated.
    pub constraints: Vec<(BindingId, Constraint)>,
    pub equal: Vec<(BindingId, BindingId)>,
}

impl Candidate<'_> {
    /// Takes out its test of `binding`.
    pub fn take(&mut self, binding: BindingId) -> Option<Constraint> {
        let at = self.constraints.iter().position(|test| test.0 == binding)?;
        Some(self.constraints.remove(at).1)
    }
}

/// The rules in the order in which to try them. Those of one priority never overlap.
pub(super) fn candidates(rules: &RuleSet) -> Vec<Candidate<'_>> {
    // Most bindings build results, and no test can read one that has effects.
    let mut is_impure = vec![false; rules.bindings.len()];
    rules.rules.iter().flat_map(|rule| &rule.impure).for_each(|id| is_impure[id.index()] = true);
    let mut testable = Vec::new();
    for (position, binding) in rules.bindings.iter().enumerate() {
        is_impure[position] |= binding.sources().iter().any(|source| is_impure[source.index()]);
        if !is_impure[position] {
            testable.extend(rules.find_binding(binding));
        }
    }
    let mut all = Vec::new();
    for rule in &rules.rules {
        let constraints = testable.iter().filter_map(|&id| Some((id, rule.get_constraint(id)?)));
        let equal = testable.iter().filter_map(|&id| Some((id, rule.equals.find(id)?)));
        let equal = equal.filter(|pair| pair.0 != pair.1).collect();
        all.push(Candidate { rule, constraints: constraints.collect(), equal });
    }
    all.sort_by_key(|candidate| Reverse(candidate.rule.prio));
    all
}
