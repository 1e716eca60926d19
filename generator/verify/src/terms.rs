//! Bit-vector terms over variables.
//!
//! Equal terms are merged and constants are folded, and little else: what is simplified here has to
//! be trusted, so the reasoning is left to the solver.

use ccgen_model::{BinaryOp, Expr, ExprId, Graph, Leaves, Node, UnaryOp, mask};
use rustc_hash::FxHashMap;

/// A term. A variable is an [`Expr::Param`].
pub type Term = ExprId;

/// The value of each variable.
pub struct Assignment<'a>(pub &'a [u128]);

impl Leaves for Assignment<'_> {
    fn param(&mut self, index: u8) -> u128 {
        self.0[usize::from(index)]
    }
}

#[derive(Clone, Default)]
pub struct Terms {
    pub graph: Graph,
    /// The width of each variable. There may be more than a term can name: see [`Self::overflowed`].
    pub variables: Vec<u8>,
    known: FxHashMap<Node, Term>,
}

impl Terms {
    /// No terms, over the same variables.
    pub fn emptied(&self) -> Self {
        Self { variables: self.variables.clone(), ..Self::default() }
    }

    pub fn overflowed(&self) -> bool {
        self.variables.len() > 250
    }

    pub fn width(&self, term: Term) -> u8 {
        self.graph[term].width
    }

    pub fn value(&self, term: Term) -> Option<u128> {
        if let Expr::Const(value) = self.graph[term].expr { Some(value) } else { None }
    }

    /// The number of a variable.
    pub fn number(&self, term: Term) -> Option<usize> {
        if let Expr::Param(number) = self.graph[term].expr { Some(number.into()) } else { None }
    }

    pub fn variable(&mut self, width: u8) -> Term {
        self.variables.push(width);
        self.make(Expr::Param((self.variables.len() - 1) as u8), width)
    }

    pub fn make(&mut self, mut expr: Expr, width: u8) -> Term {
        use BinaryOp::{Add, And, Eq, Mul, Or, Xor};
        if let Expr::Binary(BinaryOp::Sub, a, b) = expr
            && let Some(rest) = self.cancelled(a, b)
        {
            return rest;
        }
        let value = |term| self.value(term);
        match expr {
            Expr::Const(_) | Expr::Param(_) | Expr::Field(_) => {}
            Expr::Pc | Expr::Register(..) | Expr::Memory(_) => {}
            _ if expr.operands().all(|operand| value(operand).is_some()) => {
                let operand = |term| value(term).unwrap_or(0);
                expr = Expr::Const(self.graph.apply(
                    Node { expr, width },
                    operand,
                    &mut Assignment(&[]),
                ));
            }
            Expr::Select(condition, a, b) if a == b || value(condition) == Some(1) => return a,
            Expr::Select(condition, _, b) if value(condition) == Some(0) => return b,
            Expr::Slice(a, _) | Expr::ZeroExtend(a) | Expr::SignExtend(a)
                if self.width(a) == width =>
            {
                return a;
            }
            Expr::Slice(a, 0) => {
                if let Expr::ZeroExtend(low) | Expr::SignExtend(low) | Expr::Concat(_, low) =
                    self.graph[a].expr
                    && self.width(low) >= width
                {
                    return self.slice(low, 0, width);
                }
            }
            Expr::Binary(Eq, a, b) if a == b => expr = Expr::Const(1),
            Expr::Binary(op @ (Add | Mul | And | Or | Xor | Eq), a, b) => {
                let (a, b) =
                    if (value(a).is_some(), a) > (value(b).is_some(), b) { (b, a) } else { (a, b) };
                match (op, value(b)) {
                    (Add | Or | Xor, Some(0)) => return a,
                    (Add, Some(outer))
                        if let Expr::Binary(Add, base, inner) = self.graph[a].expr
                            && let Some(inner) = value(inner) =>
                    {
                        return self.with(Add, base, inner.wrapping_add(outer));
                    }
                    (Mul, Some(1)) => return a,
                    (And, Some(0)) => return b,
                    (And, Some(ones)) if ones == mask(width) => return a,
                    (Or, Some(ones)) if ones == mask(width) => return b,
                    _ => expr = Expr::Binary(op, a, b),
                }
            }
            _ => {}
        }
        *self.known.entry(Node { expr, width }).or_insert_with(|| self.graph.push(expr, width))
    }

    /// `a - b` without a term that both add, as in the distance between two addresses with one base.
    fn cancelled(&mut self, a: Term, b: Term) -> Option<Term> {
        // The ways to see a term as a base with something added or subtracted.
        let views = |term: Term| match self.graph[term].expr {
            Expr::Binary(op @ BinaryOp::Add, x, y) => {
                vec![(x, Some((op, y))), (y, Some((op, x))), (term, None)]
            }
            Expr::Binary(op @ BinaryOp::Sub, x, y) => vec![(x, Some((op, y))), (term, None)],
            _ => vec![(term, None)],
        };
        let (left, right) = (views(a), views(b));
        let mut pairs = left.iter().flat_map(|a| right.iter().map(move |b| (a, b)));
        let (own, other) = pairs.find(|(a, b)| a.0 == b.0 && self.value(a.0).is_none())?;
        let [own, other] = [own.1, other.1].map(|rest| match rest {
            Some((BinaryOp::Add, offset)) => offset,
            Some((_, offset)) => self.unary(UnaryOp::Neg, offset),
            None => self.constant(0, self.width(a)),
        });
        Some(self.binary(BinaryOp::Sub, own, other))
    }

    pub fn constant(&mut self, value: u128, width: u8) -> Term {
        self.make(Expr::Const(value & mask(width)), width)
    }

    pub fn truth(&mut self, holds: bool) -> Term {
        self.constant(holds.into(), 1)
    }

    pub fn unary(&mut self, op: UnaryOp, a: Term) -> Term {
        self.make(Expr::Unary(op, a), self.width(a))
    }

    pub fn binary(&mut self, op: BinaryOp, a: Term, b: Term) -> Term {
        let compares = matches!(op, BinaryOp::Eq | BinaryOp::ULt | BinaryOp::SLt);
        self.make(Expr::Binary(op, a, b), if compares { 1 } else { self.width(a) })
    }

    /// `op` of a term and a constant of its width.
    pub fn with(&mut self, op: BinaryOp, a: Term, value: u128) -> Term {
        let b = self.constant(value, self.width(a));
        self.binary(op, a, b)
    }

    pub fn not(&mut self, a: Term) -> Term {
        self.unary(UnaryOp::Not, a)
    }

    pub fn and(&mut self, a: Term, b: Term) -> Term {
        self.binary(BinaryOp::And, a, b)
    }

    pub fn or(&mut self, a: Term, b: Term) -> Term {
        self.binary(BinaryOp::Or, a, b)
    }

    pub fn equal(&mut self, a: Term, b: Term) -> Term {
        self.binary(BinaryOp::Eq, a, b)
    }

    /// Whether any of the conditions holds.
    pub fn any(&mut self, conditions: impl IntoIterator<Item = Term>) -> Term {
        let never = self.truth(false);
        conditions.into_iter().fold(never, |any, next| self.or(any, next))
    }

    /// Whether all of the conditions hold.
    pub fn all(&mut self, conditions: impl IntoIterator<Item = Term>) -> Term {
        let always = self.truth(true);
        conditions.into_iter().fold(always, |all, next| self.and(all, next))
    }

    pub fn differ(&mut self, a: Term, b: Term) -> Term {
        let equal = self.equal(a, b);
        self.not(equal)
    }

    pub fn select(&mut self, condition: Term, a: Term, b: Term) -> Term {
        self.make(Expr::Select(condition, a, b), self.width(a))
    }

    pub fn slice(&mut self, a: Term, low: u8, width: u8) -> Term {
        self.make(Expr::Slice(a, low), width)
    }

    /// The parts in a row, the first highest. There must be one.
    pub fn join(&mut self, parts: &[Term]) -> Term {
        let concat =
            |high, &low| self.make(Expr::Concat(high, low), self.width(high) + self.width(low));
        parts[1..].iter().fold(parts[0], concat)
    }

    /// `old` with `value` over its bits from `low` upwards.
    pub fn overwritten(&mut self, old: Term, low: u8, value: Term) -> Term {
        let (end, width) = (low + self.width(value), self.width(old));
        let above = (end < width).then(|| self.slice(old, end, width - end));
        let below = (low > 0).then(|| self.slice(old, 0, low));
        self.join(&Vec::from_iter([above, Some(value), below].into_iter().flatten()))
    }

    /// Truncates or extends.
    pub fn resize(&mut self, a: Term, width: u8, signed: bool) -> Term {
        match (width <= self.width(a), signed) {
            (true, _) => self.slice(a, 0, width),
            (false, true) => self.make(Expr::SignExtend(a), width),
            (false, false) => self.make(Expr::ZeroExtend(a), width),
        }
    }

    /// `a` under unknown bits, up to a width.
    pub fn under_noise(&mut self, a: Term, width: u8) -> Term {
        if width <= self.width(a) {
            return self.slice(a, 0, width);
        }
        let noise = self.variable(width - self.width(a));
        self.join(&[noise, a])
    }

    /// Copies every node of a graph, and gives their terms. `replace` may stand in for a node, given
    /// its place and the node with its operands copied.
    pub fn import(
        &mut self,
        graph: &Graph,
        mut replace: impl FnMut(&mut Self, ExprId, Node) -> Option<Term>,
    ) -> Vec<Term> {
        let mut terms: Vec<Term> = Vec::with_capacity(graph.nodes.len());
        for (place, node) in graph.nodes.iter().enumerate() {
            let node = Node { expr: node.expr.map(|operand| terms[operand.index()]), ..*node };
            let term = replace(self, ExprId::new(place), node);
            terms.push(term.unwrap_or_else(|| self.make(node.expr, node.width)));
        }
        terms
    }
}
