//! The identities that every builder applies: constants fold, and what does nothing goes.

use super::{NoLeaves, Terms};
use crate::BinaryOp::{self, *};
use crate::{Expr, ExprId, Node, UnaryOp, mask};

impl Terms {
    pub(super) fn fold(&mut self, node @ Node { expr, width }: Node) -> Option<ExprId> {
        let is_pure = !matches!(expr, Expr::Register(..) | Expr::Memory(_) | Expr::Relocated(..));
        if is_pure
            && expr.operands().next().is_some()
            && expr.operands().all(|a| self.value(a).is_some())
        {
            let value = self.graph.apply(node, |a| self.value(a).unwrap_or(0), &mut NoLeaves);
            return Some(self.constant(value, width));
        }
        match expr {
            Expr::Unary(op @ (UnaryOp::Not | UnaryOp::Neg), a) => match self[a].expr {
                Expr::Unary(inner, b) if inner == op => Some(b),
                _ => None,
            },
            Expr::Binary(op, a, b) => self.fold_binary(op, a, b),
            Expr::Select(condition, a, b) => self.fold_select(condition, a, b),
            Expr::Slice(a, low) => self.fold_slice(a, low, width),
            Expr::Concat(high, low) => match (self[high].expr, self[low].expr) {
                (Expr::Const(0), _) => Some(self.resize(low, width, false)),
                (Expr::Slice(a, upper), Expr::Slice(b, lower))
                    if a == b && upper == lower + self.width(low) =>
                {
                    Some(self.slice(a, lower, width))
                }
                _ => None,
            },
            Expr::ZeroExtend(a) | Expr::SignExtend(a) => match (expr, self[a].expr) {
                _ if self.width(a) == width => Some(a),
                (_, inner @ Expr::ZeroExtend(_))
                | (Expr::SignExtend(_), inner @ Expr::SignExtend(_)) => {
                    Some(self.node(inner, width))
                }
                _ => None,
            },
            _ => None,
        }
    }

    /// A constant operand of a commutative operation ends up on the right.
    fn fold_binary(&mut self, op: BinaryOp, a: ExprId, b: ExprId) -> Option<ExprId> {
        let width = self.width(a);
        Some(match (op, self.value(b)) {
            _ if op.commutes() && self.value(a).is_some() => self.binary(op, b, a),
            (Add | Sub | Or | Xor | Shl | LShr | AShr | Rotl | Rotr, Some(0)) | (Mul, Some(1)) => a,
            (And | Mul, Some(0)) => b,
            (And, Some(ones)) if ones == mask(width) => a,
            (Or, Some(ones)) if ones == mask(width) => b,
            (And | Or, _) if a == b => a,
            (Eq, _) if a == b => self.truth(true),
            (Eq, Some(1)) if width == 1 => a,
            (Eq, Some(0)) if width == 1 => self.not(a),
            _ => return None,
        })
    }

    fn fold_select(&mut self, condition: ExprId, a: ExprId, b: ExprId) -> Option<ExprId> {
        Some(match (self[condition].expr, self.value(a), self.value(b)) {
            (Expr::Const(0), ..) => b,
            (Expr::Const(_), ..) => a,
            _ if a == b => a,
            (Expr::Unary(UnaryOp::Not, opposite), ..) => self.select(opposite, b, a),
            (_, Some(1), Some(0)) if self.width(a) == 1 => condition,
            (_, Some(0), Some(1)) if self.width(a) == 1 => self.not(condition),
            _ => return None,
        })
    }

    fn fold_slice(&mut self, a: ExprId, low: u8, width: u8) -> Option<ExprId> {
        let (whole, end) = (self.width(a), low + width);
        Some(match self[a].expr {
            _ if width == whole => a,
            Expr::Slice(x, start) => self.slice(x, start + low, width),
            Expr::ZeroExtend(x) | Expr::SignExtend(x) | Expr::Concat(_, x)
                if end <= self.width(x) =>
            {
                self.slice(x, low, width)
            }
            Expr::ZeroExtend(x) if low >= self.width(x) => self.constant(0, width),
            Expr::ZeroExtend(x) if low == 0 => self.resize(x, width, false),
            Expr::SignExtend(x) if low == 0 => self.resize(x, width, true),
            Expr::Concat(high, x) if low >= self.width(x) => {
                self.slice(high, low - self.width(x), width)
            }
            Expr::Binary(Shl, _, count)
                if self.value(count).is_some_and(|n| n % u128::from(whole) >= end.into()) =>
            {
                self.constant(0, width)
            }
            _ => return None,
        })
    }
}
