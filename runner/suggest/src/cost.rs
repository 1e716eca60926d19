//! A rough cost of an instruction in hardware, from textbook circuits. It is for comparing proposals.

use crate::immediates::Immediate;
use crate::search::Candidate;
use crate::shape::Effect;
use ccgen_model::{BinaryOp, Expr, ExprId, Node, UnaryOp};

/// The logic of an instruction, if it shared none with the others.
#[derive(Clone, Copy, Debug)]
pub struct Hardware {
    /// Its area, in two-input gates.
    pub gates: u32,
    /// Its longest path, in gates and without memory. That of a 32-bit adder is 12.
    pub depth: u32,
    /// The registers that it reads.
    pub reads: usize,
    /// The registers that it writes.
    pub writes: usize,
}

pub fn estimate(Candidate { shape, immediates, .. }: &Candidate) -> Hardware {
    let immediate = |id: ExprId| {
        if let Expr::Field(at) = shape[id].expr { Some(immediates[at.index()]) } else { None }
    };
    let (mut gates, mut depths) = (0, Vec::<u32>::new());
    for &Node { expr, width } in &shape.nodes {
        let width =
            u32::from(if let Expr::Binary(_, a, _) = expr { shape[a].width } else { width });
        let levels = width.next_power_of_two().ilog2();
        let adder = (width * 12, 2 * levels + 2);
        let (area, delay) = match expr {
            Expr::Binary(op, _, b) => match (op, immediate(b)) {
                (BinaryOp::Add, Some(Immediate::Fixed(0))) => (0, 0),
                (BinaryOp::Add | BinaryOp::Sub, _) => adder,
                // An adder for each further bit that is set, or a full adder for each pair of bits.
                (BinaryOp::Mul, Some(Immediate::Fixed(by))) => {
                    let terms = by.count_ones().max(1);
                    (adder.0 * (terms - 1), adder.1 + 4 * terms.ilog2())
                }
                (BinaryOp::Mul, by) => {
                    let bits = |id: ExprId| match shape[id].expr {
                        Expr::ZeroExtend(narrow) | Expr::SignExtend(narrow) => {
                            u32::from(shape[narrow].width)
                        }
                        _ => width,
                    };
                    let rows = by.map_or(bits(b), |by| by.bits().into()).max(1);
                    (width * rows * 4 + adder.0, adder.1 + 4 * rows.ilog2())
                }
                (BinaryOp::Eq, _) => (width * 4, levels + 2),
                (BinaryOp::ULt | BinaryOp::SLt, _) => (width * 6, adder.1),
                (_, Some(Immediate::Fixed(_))) => (0, 0),
                (BinaryOp::Xor, _) => (width * 3, 2),
                (BinaryOp::And | BinaryOp::Or, _) => (width, 1),
                // A shift has a row of multiplexers for each bit of its count.
                (_, count) => {
                    let rows = count.map_or(levels, |count| levels.min(count.bits().into()));
                    (width * rows * 3, 2 * rows)
                }
            },
            Expr::Unary(UnaryOp::Not, _) => (width, 1),
            Expr::Unary(UnaryOp::Neg, _) => (width * 5, levels + 2),
            Expr::Unary(..) => (width * 7, 3 * levels),
            Expr::Select(..) => (width * 3, 2),
            _ => (0, 0),
        };
        gates += area;
        depths.push(delay + expr.operands().map(|it| depths[it.index()]).max().unwrap_or(0));
    }
    let writes = shape
        .effects
        .iter()
        .filter(|it| matches!(it, Effect::Result { .. } | Effect::Update { .. }));
    Hardware {
        gates,
        depth: depths.into_iter().max().unwrap_or(0),
        reads: shape.operands.len(),
        writes: writes.count(),
    }
}
