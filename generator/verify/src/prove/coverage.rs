//! The cases that the tests of a claim should reach: each condition true and false, where it matters.

use crate::claim::Claim;
use crate::terms::Term;
use ccgen_model::{BinaryOp, Expr};

/// Adds a term for each case, which holds if the assumptions do and the case arises.
pub fn cases(claim: &mut Claim) -> Vec<Term> {
    let terms = &mut claim.terms;
    let roots = Vec::from_iter(claim.goals.iter().flat_map(|goal| [goal.expected, goal.actual]));
    let (nodes, never) = (terms.graph.reachable(roots.iter().copied()), terms.truth(false));
    // For each term, the condition under which no selection above it discards it. Users come later
    // than their operands, so going backwards each is complete when it is read.
    let mut matters = vec![never; terms.graph.nodes.len()];
    let assumed = terms.all(claim.assumptions.iter().copied());
    roots.iter().for_each(|root| matters[root.index()] = assumed);
    let mut cases = Vec::new();
    for node in nodes.into_iter().rev() {
        let (expr, here) = (terms.graph[node].expr, matters[node.index()]);
        let mut both_ways = |condition: Term| {
            let opposite = terms.not(condition);
            let ways = [terms.and(here, condition), terms.and(here, opposite)];
            cases.extend(ways);
            ways
        };
        let operands = match expr {
            Expr::Select(condition, a, b) => {
                let [holds, fails] = both_ways(condition);
                vec![(condition, here), (a, holds), (b, fails)]
            }
            _ => {
                if let Expr::Binary(BinaryOp::Eq | BinaryOp::ULt | BinaryOp::SLt, ..) = expr {
                    both_ways(node);
                }
                expr.operands().map(|operand| (operand, here)).collect()
            }
        };
        for (operand, condition) in operands {
            let known = &mut matters[operand.index()];
            if *known != condition {
                *known = terms.or(*known, condition);
            }
        }
    }
    cases.sort_unstable();
    cases.dedup();
    cases
}
