//! The values of a graph's expressions on test states. Samples only propose: whatever they
//! suggest is proved before it is used.

use ccgen_model::{BinaryOp, Expr, ExprId, UnaryOp, mask, signed};
use ccgen_model::{NoLeaves, Terms};
use fastrand::Rng;

const FLOATS: [f64; 12] = [
    1.0,
    -1.0,
    0.5,
    -2.5,
    3.5,
    -0.0,
    f64::INFINITY,
    f64::NEG_INFINITY,
    f64::NAN,
    3e9,
    -7e18,
    1.5e19,
];

/// A value of `width` bits that is often at an edge of some narrower type.
fn interesting(rng: &mut Rng, width: u8) -> u128 {
    let nudge = rng.i128(-1..=1) as u128;
    let value = match rng.u8(..16) {
        0..=1 | 13 => nudge,
        2 => rng.u128(..70),
        3 => rng.u128(..70).wrapping_neg(),
        4..=6 => (1u128 << [7, 8, 15, 16, 31, 31, 31, 32, 63, 63, 63][rng.usize(..11)])
            .wrapping_add(nudge),
        7 => (1u128 << (width - 1)).wrapping_add(nudge),
        8 => (1u128 << rng.u8(..width)).wrapping_add(nudge),
        9 => (1u128 << rng.u8(..width)).wrapping_neg().wrapping_add(nudge),
        10 => (FLOATS[rng.usize(..FLOATS.len())] as f32).to_bits().into(),
        11 if width >= 64 => FLOATS[rng.usize(..FLOATS.len())].to_bits().into(),
        12 => rng.u128(..) & mask(rng.u8(1..=width)),
        _ => rng.u128(..),
    };
    value & mask(width)
}

/// A value at or beside `other`, its negation or its complement.
fn near(rng: &mut Rng, other: u128) -> u128 {
    let base = [other, other, other, other.wrapping_neg(), other.wrapping_neg(), !other];
    base[rng.usize(..6)].wrapping_add([0, 0, 1, u128::MAX][rng.usize(..4)])
}

/// The values of expressions on a fixed set of states. The graph may grow meanwhile.
pub struct Samples {
    rng: Rng,
    columns: Vec<Vec<u128>>,
}

fn is_leaf(expr: Expr) -> bool {
    matches!(
        expr,
        Expr::Field(_) | Expr::Param(_) | Expr::Pc | Expr::Register(..) | Expr::Memory(_)
    )
}

/// The register or memory whose low bits `id` is.
fn source(terms: &Terms, id: ExprId) -> Option<ExprId> {
    match terms[id].expr {
        Expr::Param(_) | Expr::Memory(_) => Some(id),
        Expr::Slice(a, 0)
        | Expr::ZeroExtend(a)
        | Expr::SignExtend(a)
        | Expr::Unary(UnaryOp::Not, a) => source(terms, a),
        _ => None,
    }
}

impl Samples {
    pub const COUNT: usize = 256;

    /// Chooses states in which compared values are often equal or adjacent, as they would
    /// never be by chance.
    pub fn new(terms: &Terms, constraints: &[ExprId]) -> Self {
        let mut rng = Rng::with_seed(1);
        let nodes = &terms.graph.nodes;
        let mut pairs = Vec::new();
        for node in nodes {
            use BinaryOp::{Add, And, Eq, SLt, Sub, ULt, Xor};
            if let Expr::Binary(Add | Sub | Eq | ULt | SLt | Xor | And, a, b)
            | Expr::Float(_, [a, b, _]) = node.expr
            {
                pairs.extend(source(terms, a).map(|leaf| (leaf, b)));
                pairs.extend(source(terms, b).map(|leaf| (leaf, a)));
            }
        }
        let evaluate = |row: &mut [u128]| {
            for (at, &node) in nodes.iter().enumerate().filter(|entry| !is_leaf(entry.1.expr)) {
                row[at] = terms.graph.apply(node, |a| row[a.index()], &mut NoLeaves);
            }
        };
        let mut columns = vec![Vec::with_capacity(Self::COUNT); nodes.len()];
        let mut row = vec![0; nodes.len()];
        for _ in 0..Self::COUNT {
            for _ in 0..32 {
                for (at, node) in nodes.iter().enumerate().filter(|entry| is_leaf(entry.1.expr)) {
                    row[at] = interesting(&mut rng, node.width);
                }
                evaluate(&mut row);
                if constraints.iter().all(|constraint| row[constraint.index()] != 0) {
                    break;
                }
            }
            if let Some(&(leaf, other)) = rng.choice(&pairs).filter(|_| rng.bool()) {
                let other = signed(row[other.index()], terms[other].width) as u128;
                row[leaf.index()] = near(&mut rng, other) & mask(terms[leaf].width);
                evaluate(&mut row);
            }
            columns.iter_mut().zip(&row).for_each(|(column, &value)| column.push(value));
        }
        Self { rng, columns }
    }

    /// Catches up with the expressions that were added to the graph.
    pub fn update(&mut self, terms: &Terms) {
        for &node in &terms.graph.nodes[self.columns.len()..] {
            let at = |n: usize| match is_leaf(node.expr) {
                true => interesting(&mut self.rng, node.width),
                false => terms.graph.apply(node, |a| self.columns[a.index()][n], &mut NoLeaves),
            };
            let column = (0..Self::COUNT).map(at).collect();
            self.columns.push(column);
        }
    }
}

impl std::ops::Index<ExprId> for Samples {
    type Output = [u128];

    fn index(&self, id: ExprId) -> &[u128] {
        &self.columns[id.index()]
    }
}
