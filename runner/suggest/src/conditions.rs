//! Spells a condition on flags as the comparison that it stands for.
//!
//! Samples decide. If they mislead, the proposal is another instruction than was meant, and is measured as that.

use ccgen_model::{BinaryOp, Expr, ExprId, Leaves, Terms};

const SAMPLES: u64 = 128;

/// A state in which all values are at the edges where comparisons differ.
struct Sample<'a> {
    seed: u64,
    edges: &'a [u128],
}

impl Sample<'_> {
    fn pick(&self, leaf: u64) -> u128 {
        let mixed = (self.seed ^ leaf.rotate_left(32)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        self.edges[(mixed >> 40) as usize % self.edges.len()]
    }
}

impl Leaves for Sample<'_> {
    fn param(&mut self, number: u8) -> u128 {
        self.pick(number.into())
    }

    fn memory(&mut self, _: u64, _: u8) -> u128 {
        self.pick(u64::MAX)
    }
}

/// A comparison of the operands of a sum or a difference in `condition` that is equal to it, or else itself.
pub fn simplified(terms: &mut Terms, condition: ExprId) -> ExprId {
    let (mut edges, mut comparisons) =
        (vec![0, 1, 2, !0, 1 << 31, (1 << 31) - 1, 1 << 63, (1 << 63) - 1], Vec::new());
    for id in terms.graph.reachable([condition]) {
        let (a, b) = match terms[id].expr {
            Expr::Binary(BinaryOp::Sub, a, b) => (a, b),
            Expr::Binary(BinaryOp::Add, a, b) if terms.value(b).is_some() => (a, terms.neg(b)),
            _ => continue,
        };
        edges.extend(
            terms.value(b).into_iter().flat_map(|it| [it.wrapping_sub(1), it, it.wrapping_add(1)]),
        );
        for op in [BinaryOp::Eq, BinaryOp::ULt, BinaryOp::SLt] {
            for holds in [terms.binary(op, a, b), terms.binary(op, b, a)] {
                comparisons.extend([holds, terms.not(holds)]);
            }
        }
    }
    let mut values = Vec::new();
    for seed in 0..SAMPLES {
        if comparisons.is_empty() {
            break;
        }
        terms.graph.evaluate_all(&mut Sample { seed, edges: &edges }, &mut values);
        comparisons.retain(|it| values[it.index()] == values[condition.index()]);
    }
    // Several are left only if the samples cannot tell them apart.
    comparisons.dedup();
    let size = |id| terms.graph.reachable([id]).len();
    let is_clear = (1..=2).contains(&comparisons.len()) && size(comparisons[0]) < size(condition);
    if is_clear { comparisons[0] } else { condition }
}
