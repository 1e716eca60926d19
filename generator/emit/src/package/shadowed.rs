//! Finds the rules that can never fire, which ISLE's code generator does not accept.

use crate::checked::Checked;
use cranelift_isle::lexer::Pos;
use cranelift_isle::trie_again::{BindingId, RuleSet};

/// The places of the rules that test all that one of higher priority does.
pub(super) fn shadowed(checked: &Checked) -> Vec<Pos> {
    checked.rules.iter().flat_map(|term| shadowed_in(&term.1)).collect()
}

fn shadowed_in(set: &RuleSet) -> Vec<Pos> {
    let bindings: Vec<BindingId> = (0..set.bindings.len()).flat_map(BindingId::try_from).collect();
    let mut rules: Vec<_> = set.rules.iter().collect();
    rules.sort_by_key(|rule| std::cmp::Reverse(rule.prio));
    let (mut reached, mut shadowed) = (Vec::<Vec<_>>::new(), Vec::new());
    for rule in rules {
        let all = bindings.iter().flat_map(|&id| {
            [rule.get_constraint(id).map(Ok), rule.equals.find(id).map(Err)]
                .map(|it| Some((id, it?)))
        });
        let tests: Vec<_> = all.flatten().collect();
        if reached.iter().any(|earlier| earlier.iter().all(|test| tests.contains(test))) {
            shadowed.push(rule.pos);
        } else {
            reached.push(tests);
        }
    }
    shadowed
}

/// `isle` with the rules at these offsets turned into comments.
pub(super) fn without(isle: &str, mut offsets: Vec<usize>) -> String {
    offsets.sort_unstable();
    let (mut text, mut start, mut open) = (String::with_capacity(isle.len()), 0, 0);
    for line in isle.split_inclusive('\n') {
        let end = start + line.len();
        let starts_rule =
            offsets.get(offsets.partition_point(|&at| at < start)).is_some_and(|&at| at < end);
        if starts_rule || open > 0 {
            text += if starts_rule { ";; Never fires: " } else { ";; " };
            open = (open + line.matches('(').count()).saturating_sub(line.matches(')').count());
        }
        text += line;
        start = end;
    }
    text
}
