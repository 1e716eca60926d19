//! The identities that bring differently written behaviours to one form.

use super::Terms;
use crate::BinaryOp::{self, *};
use crate::{Expr, ExprId, Node, UnaryOp, mask, signed};

impl Terms {
    /// Only for a node that does not fold.
    pub(super) fn normalise(&mut self, Node { expr, width }: Node) -> Option<ExprId> {
        match expr {
            Expr::Slice(a, low) => self.normalise_slice(a, low, width),
            Expr::Concat(high, low) => self.normalise_concat(high, low, width),
            Expr::Select(condition, a, b) => self.normalise_select(condition, a, b, width),
            Expr::Binary(op, a, b) => self.normalise_binary(op, a, b),
            _ => None,
        }
    }

    fn normalise_slice(&mut self, a: ExprId, low: u8, width: u8) -> Option<ExprId> {
        let (whole, end) = (self[a].width, low + width);
        Some(match self[a].expr {
            Expr::Concat(high, rest) => {
                let split = self[rest].width;
                let high = self.slice(high, 0, end - split);
                let rest = self.slice(rest, low, split - low);
                self.concat(high, rest)
            }
            extension @ (Expr::ZeroExtend(b) | Expr::SignExtend(b)) => {
                let low = low.min(self[b].width - 1);
                let part = self.slice(b, low, width.min(self[b].width - low));
                self.resize(part, width, matches!(extension, Expr::SignExtend(_)))
            }
            Expr::Select(condition, x, y) => {
                let (x, y) = (self.slice(x, low, width), self.slice(y, low, width));
                self.node(Expr::Select(condition, x, y), width)
            }
            // Single bits stay on the value that they test, where conditions are recognised.
            Expr::Binary(op @ (And | Or | Xor), x, y)
                if (low == 0 && width > 1) || !self.is_arithmetic(x) || !self.is_arithmetic(y) =>
            {
                let (x, y) = (self.slice(x, low, width), self.slice(y, low, width));
                self.binary(op, x, y)
            }
            Expr::Binary(op @ (Add | Sub | Mul), x, y) if low == 0 => {
                let (x, y) = (self.slice(x, 0, width), self.slice(y, 0, width));
                self.binary(op, x, y)
            }
            Expr::Unary(op, x) if op == UnaryOp::Not || (op == UnaryOp::Neg && low == 0) => {
                let x = self.slice(x, low, width);
                self.node(Expr::Unary(op, x), width)
            }
            Expr::Binary(LShr | AShr, x, count) => {
                let count = (self.value(count)? % u128::from(whole)) as u8;
                if u16::from(end) + u16::from(count) > whole.into() {
                    return None;
                }
                self.slice(x, low + count, width)
            }
            Expr::Binary(Shl, x, count) if low == 0 && self.is_below(count, width) => {
                let x = self.slice(x, 0, width);
                self.binary(Shl, x, count)
            }
            _ => return None,
        })
    }

    /// Whether `a` is more than bits moved about.
    fn is_arithmetic(&self, a: ExprId) -> bool {
        !matches!(self[a].expr, Expr::Const(_) | Expr::Concat(..) | Expr::Select(..))
    }

    fn is_below(&self, a: ExprId, limit: u8) -> bool {
        match self[a].expr {
            Expr::Const(value) => value < limit.into(),
            Expr::ZeroExtend(b) => self.is_below(b, limit),
            Expr::Binary(And, x, y) => self.is_below(x, limit) || self.is_below(y, limit),
            _ => mask(self[a].width) < limit.into(),
        }
    }

    fn normalise_concat(&mut self, high: ExprId, low: ExprId, width: u8) -> Option<ExprId> {
        match (self[high].expr, self[low].expr) {
            (Expr::Slice(a, 0), Expr::Slice(b, count))
                if a == b && self[a].width == width && count == self[high].width =>
            {
                Some(self.with_constant(Rotr, a, count.into()))
            }
            _ => None,
        }
    }

    fn normalise_select(&mut self, c: ExprId, a: ExprId, b: ExprId, width: u8) -> Option<ExprId> {
        Some(match (self.value(a), self.value(b)) {
            // The two arms of an `if` that write one register arrive as one choice inside another.
            _ if matches!(self[b].expr, Expr::Select(inner, ..) if inner == c) => {
                let b = self[b].expr.operands().nth(2)?;
                self.select(c, a, b)
            }
            _ if matches!(self[a].expr, Expr::Select(inner, ..) if inner == c) => {
                let a = self[a].expr.operands().nth(1)?;
                self.select(c, a, b)
            }
            (Some(1), Some(0)) => self.resize(c, width, false),
            (Some(0), Some(1)) => {
                let c = self.not(c);
                self.resize(c, width, false)
            }
            _ => return None,
        })
    }

    /// Manuals write a subtraction with carry as `x + ~y + carry`, which is `x - y - !carry`.
    fn as_borrow(&mut self, op: BinaryOp, a: ExprId, b: ExprId) -> Option<ExprId> {
        let (x, y, carry) = [(a, b), (b, a)].into_iter().find_map(|(sum, bit)| {
            let (Add, Expr::Binary(Add, x, y), Expr::ZeroExtend(carry)) =
                (op, self[sum].expr, self[bit].expr)
            else {
                return None;
            };
            [(x, y), (y, x)].into_iter().find_map(|(x, y)| match self[y].expr {
                Expr::Unary(UnaryOp::Not, y) if self[carry].width == 1 => Some((x, y, carry)),
                _ => None,
            })
        })?;
        let (difference, borrow) = (self.binary(Sub, x, y), self.not(carry));
        let borrow = self.resize(borrow, self[a].width, false);
        Some(self.binary(Sub, difference, borrow))
    }

    fn normalise_binary(&mut self, op: BinaryOp, a: ExprId, b: ExprId) -> Option<ExprId> {
        let width = self[a].width;
        if op.commutes() && self.is_static(a) && !self.is_static(b) {
            return Some(self.binary(op, b, a));
        }
        if let Some(difference) = self.as_borrow(op, a, b) {
            return Some(difference);
        }
        let ones = mask(width);
        Some(match (op, self.value(b)) {
            (UDiv, Some(1)) => a,
            (Xor, Some(k)) if k == ones => self.not(a),
            _ if op.shifts() && self.value(a) == Some(0) => a,
            (Sub, _) if self.value(a) == Some(0) => self.neg(b),
            (Xor | Sub, _) if a == b => self.constant(0, width),
            (ULt | SLt, _) if a == b => self.truth(false),
            (ULt, Some(0)) => self.truth(false),
            (Eq | ULt | SLt, _) => return self.narrow_comparison(op, a, b),
            (Sub, _) if self.is_static(b) && !self.is_static(a) => {
                let b = self.neg(b);
                self.binary(Add, a, b)
            }
            (Add, _) if self.is_static(b) && !self.is_static(a) => match self[a].expr {
                Expr::Binary(Add, x, k) if self.is_static(k) => {
                    let sum = self.binary(Add, k, b);
                    self.binary(Add, x, sum)
                }
                Expr::Unary(UnaryOp::Not, x) if self.value(b) == Some(1) => self.neg(x),
                Expr::Binary(Add, x, y) if self.value(b) == Some(1) => {
                    let Expr::Unary(UnaryOp::Not, y) = self[y].expr else { return None };
                    self.binary(Sub, x, y)
                }
                _ => return None,
            },
            (Or | Xor | Add, _) => {
                return self.rotation(op, a, b).or_else(|| self.rotation(op, b, a));
            }
            _ => return None,
        })
    }

    /// The rotation that joining a left shift with a right one spells out.
    fn rotation(&mut self, join: BinaryOp, left: ExprId, right: ExprId) -> Option<ExprId> {
        let (Expr::Binary(Shl, x, up), Expr::Binary(LShr, y, down)) =
            (self[left].expr, self[right].expr)
        else {
            return None;
        };
        let width = self[x].width;
        let bits = width.ilog2() as u8;
        if x != y || !width.is_power_of_two() || bits == 0 {
            return None;
        }
        let [up, down] = [up, down].map(|count| self.resize(count, bits, false));
        // By zero, both halves are the whole value, which only `Or` forgives.
        let never_zero = self.value(up).is_some_and(|count| count != 0);
        let [minus_up, minus_down] = [up, down].map(|count| self.neg(count));
        match (up == minus_down, down == minus_up) {
            _ if join != Or && !never_zero => None,
            (_, true) => Some(self.binary(Rotl, x, up)),
            (true, _) => Some(self.binary(Rotr, x, down)),
            _ => None,
        }
    }

    /// `a` at `width` bits, if extending that gives `a` back.
    fn narrowed(&mut self, a: ExprId, width: u8, sign: bool) -> Option<ExprId> {
        let fits = match self[a].expr {
            Expr::Const(k) if sign => signed(k, width) == signed(k, self[a].width),
            Expr::Const(k) => k <= mask(width),
            Expr::SignExtend(b) => sign && self[b].width <= width,
            Expr::ZeroExtend(b) => self[b].width + u8::from(sign) <= width,
            _ => false,
        };
        fits.then(|| self.slice(a, 0, width))
    }

    fn narrow_comparison(&mut self, op: BinaryOp, a: ExprId, b: ExprId) -> Option<ExprId> {
        if let (Eq, Expr::Binary(And, x, one), Some(k @ 0..=1)) = (op, self[a].expr, self.value(b))
            && self.value(one) == Some(1)
        {
            let bit = self.slice(x, 0, 1);
            return Some(if k == 1 { bit } else { self.not(bit) });
        }
        let extended = if self.is_static(a) { b } else { a };
        let (inner, sign) = match self[extended].expr {
            Expr::SignExtend(inner) => (inner, true),
            Expr::ZeroExtend(inner) => (inner, false),
            _ => return None,
        };
        let width = self[inner].width;
        let (a, b) = (self.narrowed(a, width, sign)?, self.narrowed(b, width, sign)?);
        Some(self.binary(if op == SLt && !sign { ULt } else { op }, a, b))
    }
}
