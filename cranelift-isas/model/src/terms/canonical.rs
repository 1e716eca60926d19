//! The identities that leave one spelling where a behaviour's own would do as well.

use super::{SMALL, Terms};
use crate::BinaryOp::*;
use crate::{Expr, ExprId, Node, mask};

impl Terms {
    pub(super) fn canonicalise(&mut self, node: Node) -> Option<ExprId> {
        let Expr::Binary(op, a, b) = node.expr else { return None };
        let bits = self.width(a);
        let greatest = mask(bits) >> u8::from(op == SLt);
        Some(match (op, self.value(a), self.value(b)) {
            (_, None, None) if op.commutes() && self.is_static(a) == self.is_static(b) && a > b => {
                self.binary(op, b, a)
            }
            (_, _, Some(k)) if op.shifts() && (self.width(b) != SMALL || k >= bits.into()) => {
                let count = self.constant(k % u128::from(bits), SMALL);
                self.binary(op, a, count)
            }
            (ULt, _, Some(1)) => self.equals(a, 0),
            // `k < x` is `!(x < k + 1)`.
            (ULt | SLt, Some(k), None) if k != greatest => {
                let below = self.with_constant(op, b, k.wrapping_add(1));
                self.not(below)
            }
            _ => return None,
        })
    }
}
