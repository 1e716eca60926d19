//! The other ways in which a program may spell a pattern.
//!
//! Each is the pattern under one identity of the IR: commuted, reassociated, with a common factor
//! taken out, or with a selection's arms swapped and its condition inverted.

use crate::pattern::{Pattern, is_constant};
use crate::rule::Rule;
use ccgen_ir::{Node, Op, Value};
use ccgen_model::Method;

/// No pattern gets more spellings than this.
const MOST_SPELLINGS: usize = 24;
/// The most pairs of limits for which a clamp gets rules of their own.
const MOST_LIMITS: usize = 64;

fn is_associative(op: Op) -> bool {
    matches!(op, Op::Iadd | Op::Imul | Op::Band | Op::Bor | Op::Bxor)
}

fn distributes(inner: Op, outer: Op) -> bool {
    matches!(
        (inner, outer),
        (Op::Band, Op::Bor | Op::Bxor) | (Op::Bor, Op::Band) | (Op::Imul, Op::Iadd | Op::Isub)
    )
}

/// The pattern with the node at `at` replaced by `outer(a, inner(b, c))`.
fn nested(pattern: &Pattern, at: usize, [outer, inner]: [Op; 2], [a, b, c]: [Value; 3]) -> Pattern {
    pattern.edited(|nodes| {
        let ty = nodes[at].ty;
        nodes.push(Node::new(inner, ty, &[b, c], 0));
        nodes[at] = Node::new(outer, ty, &[a, Value::new(nodes.len() - 1)], 0);
    })
}

/// The patterns that differ by one identity at the node `at`.
fn neighbours(pattern: &Pattern, at: usize) -> Vec<Pattern> {
    let node = pattern.nodes[at];
    let mut found = Vec::new();
    let [x, y, _] = node.args;
    if y == Value::NONE {
        return found;
    }
    let (left, right) = (pattern[x], pattern[y]);
    // Constants have one place, which the simplifier chooses.
    let is_variable = |node: Node| node.operands().all(|a| !is_constant(pattern[a].op));
    // The compiler that made the program takes common factors out.
    if left.op == right.op
        && distributes(left.op, node.op)
        && is_variable(left)
        && is_variable(right)
    {
        for (i, j) in [(0, 0), (0, 1), (1, 0), (1, 1)]
            .into_iter()
            .filter(|&(i, j)| left.args[i] == right.args[j])
        {
            let operands = [left.args[i], left.args[1 - i], right.args[1 - j]];
            found.push(nested(pattern, at, [left.op, node.op], operands));
        }
    }
    if node.op.is_commutative() && is_variable(node) {
        found.push(pattern.edited(|nodes| nodes[at].args.swap(0, 1)));
    }
    let compares = pattern.nodes.iter().any(|node| node.op.is_comparison());
    if is_associative(node.op)
        && left.op == node.op
        && is_variable(node)
        && is_variable(left)
        && !compares
    {
        found.push(nested(pattern, at, [node.op; 2], [left.args[0], left.args[1], y]));
    }
    if node.op == Op::Select
        && let Some(inverse) = left.op.inverse()
        && pattern.nodes.iter().filter(|user| user.args.contains(&x)).count() == 1
    {
        found.push(pattern.edited(|nodes| {
            nodes[at].args.swap(1, 2);
            nodes[x.index()].op = inverse;
        }));
    }
    found
}

/// Every spelling that `wanted` leads to from those in `all`, nearest first.
fn explore(all: &mut Vec<Rule>, most: usize, wanted: impl Fn(&Pattern, &Pattern) -> bool) {
    let mut next = 0;
    while let Some(rule) = all.get(next).filter(|_| all.len() < most).cloned() {
        next += 1;
        let patterns = (0..rule.pattern.nodes.len()).flat_map(|at| neighbours(&rule.pattern, at));
        for other in patterns
            .filter(|other| wanted(&rule.pattern, other))
            .filter_map(|p| rule.with_pattern(p))
        {
            if all
                .iter()
                .all(|known| (&known.pattern, &known.operands) != (&other.pattern, &other.operands))
            {
                all.push(other);
            }
        }
    }
}

/// A clamp for each of its settings. Programs have a minimum and a maximum, but the simplifier makes
/// those of the behaviour's selection only where it knows that the limits are in order.
fn clamps(rule: &Rule) -> Vec<Rule> {
    let top = rule.pattern.top();
    let is_limited = |arm: &Value| matches!(rule.pattern[*arm].op, Op::Smin | Op::Smax);
    let [constants] = &rule.constants[..] else { return Vec::new() };
    let (Method::Table(rows), count) = (&constants.encoder.method, constants.leaves.len()) else {
        return Vec::new();
    };
    if top.op != Op::Select
        || !top.args[1..].iter().any(is_limited)
        || rows.len() > MOST_LIMITS * (count + 1)
    {
        return Vec::new();
    }
    let pin =
        |rule: Rule, &value: &u64| rule.pinned(*rule.constants.first()?.leaves.first()?, value);
    let each =
        rows.chunks(count + 1).filter_map(|row| row[..count].iter().try_fold(rule.clone(), pin));
    each.filter(|it| it.pattern.top().op == Op::Smax && it.pattern.size() == 2).collect()
}

/// The rule, then its other spellings.
pub fn spellings(rule: Rule) -> Vec<Rule> {
    let clamps = clamps(&rule);
    let mut all = vec![rule];
    explore(&mut all, MOST_SPELLINGS, |from, to| to.size() <= from.size());
    // A factored form is the one that programs have, so it gets a full share of its own.
    let smallest = all.iter().min_by_key(|rule| rule.pattern.size());
    if let Some(factored) = smallest.filter(|rule| rule.pattern.size() < all[0].pattern.size()) {
        let mut more = vec![factored.clone()];
        explore(&mut more, 2 * MOST_SPELLINGS, |from, to| to.size() == from.size());
        all.extend(more);
    }
    all.extend(clamps);
    all
}
