//! Guesses which comparison a condition is by its values, however its flags were computed.
//!
//! Each pair of the expressions under the condition is tried with each kind of comparison. The rule
//! that comes of a guess is proved like any other.

use super::samples::Samples;
use ccgen_ir::{Cond, FloatCond, Op, Ty, evaluate};
use ccgen_model::Terms;
use ccgen_model::{BinaryOp, Expr, ExprId, UnaryOp};

/// An `Icmp` or `Fcmp` of two expressions of one width.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Comparison {
    pub op: Op,
    pub a: ExprId,
    pub b: ExprId,
}

pub const CONDS: [Cond; 6] = [Cond::Eq, Cond::Ne, Cond::Slt, Cond::Sge, Cond::Ult, Cond::Uge];
pub const FLOAT_CONDS: [FloatCond; 10] = {
    use FloatCond::*;
    [Eq, Ne, Lt, Uge, Le, Ugt, Ord, Uno, One, Ueq]
};

/// The type of this width, of those that are no narrower than a machine with `word` has.
pub fn ty_of(width: u8, word: Ty) -> Option<Ty> {
    Ty::SCALARS.into_iter().find(|&ty| ty.bits() == width && ty >= word.narrowest())
}

/// The expressions under `condition` that it might compare, the simplest first.
fn candidates(terms: &mut Terms, condition: ExprId, word: Ty) -> Vec<ExprId> {
    let (mut found, least) = (Vec::new(), word.narrowest().bits());
    for id in terms.graph.reachable([condition]) {
        let whole = terms[id].width;
        match terms[id].expr {
            Expr::Binary(BinaryOp::Add, _, k)
                if terms.is_static(k) && ty_of(whole, word).is_some() =>
            {
                found.push(terms.neg(k));
            }
            Expr::Unary(UnaryOp::Not, _) if whole > 1 => continue,
            // A carry is computed at more than the operands' width.
            Expr::ZeroExtend(a) | Expr::SignExtend(a) if terms.is_static(a) && whole > least => {
                found.extend(
                    [least, 64].into_iter().filter(|&w| w < whole).map(|w| terms.slice(id, 0, w)),
                );
            }
            // A small machine compares bytes, which programs extend first.
            Expr::Slice(_, 0) | Expr::Field(_) if (whole, word) == (8, Ty::I16) => {
                found.push(terms.resize(id, 16, false));
            }
            _ => {}
        }
        found.push(id);
    }
    found.retain(|&id| ty_of(terms[id].width, word).is_some_and(|ty| ty <= word));
    found.extend([least, word.bits()].map(|width| terms.constant(0, width)));
    let size = |id: ExprId| {
        let cone = terms.graph.reachable([id]);
        cone.into_iter().filter(|&part| !terms.is_static(part)).count()
    };
    found.sort_by_cached_key(|&id| (size(id), id));
    found.dedup();
    found.truncate(24);
    found
}

fn holds(op: Op, ty: Ty, a: u128, b: u128) -> bool {
    evaluate(op, ty.narrowest(), ty, [a as u64, b as u64, 0]) == Some(1)
}

/// The simplest comparison that agrees with `condition` on every sample.
pub fn recognise(
    terms: &mut Terms,
    samples: &mut Samples,
    condition: ExprId,
    word: Ty,
) -> Option<Comparison> {
    let operands = candidates(terms, condition, word);
    samples.update(terms);
    let wanted = &samples[condition];
    let set = wanted.iter().filter(|&&value| value != 0).count();
    if set.min(Samples::COUNT - set) < 3 {
        return None;
    }
    let cone = terms.graph.reachable([condition]);
    let ops: Vec<Op> = match cone.iter().any(|&id| matches!(terms[id].expr, Expr::Float(..))) {
        true => FLOAT_CONDS.map(Op::Fcmp).into(),
        false => CONDS.map(Op::Icmp).into(),
    };
    for (later, &x) in operands.iter().enumerate() {
        for &y in operands[..later].iter().filter(|&&y| terms[y].width == terms[x].width) {
            let ty = ty_of(terms[x].width, word)?;
            let orders = if terms.is_static(y) { [(x, y), (y, x)] } else { [(y, x), (x, y)] };
            for (a, b) in orders.into_iter().filter(|_| !terms.is_static(x)) {
                let agrees = |&op: &Op| {
                    let rows = samples[a].iter().zip(&samples[b]).zip(wanted);
                    rows.into_iter().all(|((&a, &b), &wanted)| holds(op, ty, a, b) == (wanted != 0))
                };
                if let Some(op) = ops.iter().copied().find(agrees) {
                    return Some(Comparison { op, a, b });
                }
            }
        }
    }
    None
}
