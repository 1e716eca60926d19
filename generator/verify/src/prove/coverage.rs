//! Where a term matters, and the cases that the tests of a claim should therefore reach.

use crate::claim::Claim;
use crate::terms::{Term, Terms};
use ccgen_model::{BinaryOp, Expr};

/// Each term under some roots, with the condition under which no selection above it discards it.
/// Each root comes after the condition under which it matters itself.
pub fn observed(terms: &mut Terms, roots: &[(Term, Term)]) -> Vec<(Term, Term)> {
    let nodes = terms.graph.reachable(roots.iter().map(|root| root.1));
    let mut matters = vec![terms.truth(false); terms.graph.nodes.len()];
    let add = |terms: &mut Terms, known: &mut Term, condition: Term| {
        if *known != condition {
            *known = terms.or(*known, condition);
        }
    };
    roots.iter().for_each(|&(condition, root)| add(terms, &mut matters[root.index()], condition));
    // Users come later than their operands, so going backwards each is complete when it is read.
    for &node in nodes.iter().rev() {
        let (expr, here) = (terms.graph[node].expr, matters[node.index()]);
        let conditions = match expr {
            Expr::Select(condition, ..) => {
                let [holds, fails] = both_ways(terms, here, condition);
                [here, holds, fails]
            }
            _ => [here; 3],
        };
        for (operand, condition) in expr.operands().zip(conditions) {
            add(terms, &mut matters[operand.index()], condition);
        }
    }
    nodes.into_iter().map(|node| (node, matters[node.index()])).collect()
}

fn both_ways(terms: &mut Terms, here: Term, condition: Term) -> [Term; 2] {
    let opposite = terms.not(condition);
    [terms.and(here, condition), terms.and(here, opposite)]
}

/// Each selection and each comparison both ways, where it matters and the assumptions hold.
pub fn cases(claim: &mut Claim) -> Vec<Term> {
    let terms = &mut claim.terms;
    let assumed = terms.all(claim.assumptions.iter().copied());
    let sides = claim.goals.iter().flat_map(|goal| [goal.expected, goal.actual]);
    let mut cases = Vec::new();
    for (node, here) in observed(terms, &Vec::from_iter(sides.map(|side| (assumed, side)))) {
        let condition = match terms.graph[node].expr {
            Expr::Select(condition, ..) => condition,
            Expr::Binary(BinaryOp::Eq | BinaryOp::ULt | BinaryOp::SLt, ..) => node,
            _ => continue,
        };
        cases.extend(both_ways(terms, here, condition));
    }
    cases.sort_unstable();
    cases.dedup();
    cases
}
