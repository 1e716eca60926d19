//! Expressions over the state before some instructions, in a normal form. Two terms of one
//! [`Terms`] with the same index have the same value in every state.

use ccgen_model::{BinaryOp, Expr, ExprId, Graph, Node, Placed, Register, UnaryOp, mask};
use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;
use std::hash::BuildHasher;

/// The width given to register indices and constant shift counts.
const SMALL: u8 = 16;

/// A set of terms. [`Expr::Pc`] is the address after the instruction, so that its length does not
/// show, and [`Expr::Param`] is the place that it refers to.
#[derive(Default)]
pub(super) struct Terms {
    pub graph: Graph,
    known: FxHashMap<Node, ExprId>,
    outlines: Vec<u64>,
}

fn commutes(op: BinaryOp) -> bool {
    use BinaryOp::*;
    matches!(op, Add | Mul | And | Or | Xor | Eq)
}

/// Mixes well enough that sums of results are distinct.
pub(super) fn digest(value: impl std::hash::Hash) -> u64 {
    let hash = FxBuildHasher.hash_one(value);
    (hash ^ hash >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9).rotate_left(31)
}

impl Terms {
    fn intern(&mut self, expr: Expr, width: u8) -> ExprId {
        if let Some(&id) = self.known.get(&Node { expr, width }) {
            return id;
        }
        let of = |id: ExprId| self.outlines[id.index()];
        let outline = match expr {
            Expr::Const(_) => 0,
            Expr::Binary(op, a, b) if commutes(op) => digest((op, of(a).wrapping_add(of(b)))),
            _ => {
                let operands: SmallVec<[u64; 3]> = expr.operands().map(of).collect();
                digest((expr.map(|_| ExprId(0)), width, operands))
            }
        };
        self.outlines.push(outline);
        let id = self.graph.push(expr, width);
        self.known.insert(Node { expr, width }, id);
        id
    }

    /// A hash of a term that ignores the values of constants and the indices of registers.
    pub fn outline(&self, term: ExprId) -> u64 {
        self.outlines[term.index()]
    }

    pub fn width(&self, term: ExprId) -> u8 {
        self.graph[term].width
    }

    pub fn constant(&mut self, value: u128, width: u8) -> ExprId {
        self.intern(Expr::Const(value & mask(width)), width)
    }

    pub fn value(&self, term: ExprId) -> Option<u128> {
        if let Expr::Const(value) = self.graph[term].expr { Some(value) } else { None }
    }

    pub fn register(&mut self, register: Register, width: u8) -> ExprId {
        let index = self.constant(register.index.into(), SMALL);
        self.intern(Expr::Register(register.file, index), width)
    }

    pub fn as_register(&self, term: ExprId) -> Option<Register> {
        let Expr::Register(file, index) = self.graph[term].expr else { return None };
        Some(Register { file, index: self.value(index)? as u16 })
    }

    pub fn plus(&mut self, term: ExprId, amount: i64) -> ExprId {
        let width = self.width(term);
        let amount = self.constant(amount as u128, width);
        self.make(Expr::Binary(BinaryOp::Add, term, amount), width)
    }

    /// A term as another plus a constant.
    pub fn split(&self, term: ExprId) -> (ExprId, i64) {
        if let Expr::Binary(BinaryOp::Add, base, offset) = self.graph[term].expr
            && let Some(offset) = self.value(offset)
        {
            return (base, ccgen_model::signed(offset, self.width(term)) as i64);
        }
        (term, 0)
    }

    /// Adds the constants in `term` to `found`.
    pub fn constants(&self, roots: impl IntoIterator<Item = ExprId>, found: &mut Vec<u64>) {
        let mut pending: SmallVec<[ExprId; 16]> = roots.into_iter().collect();
        let mut next = 0;
        while let Some(&term) = pending.get(next) {
            next += 1;
            match self.graph[term].expr {
                Expr::Const(value) => {
                    found.push(ccgen_model::signed(value, self.width(term)) as u64);
                    found.push(value as u64);
                }
                Expr::Register(..) => {}
                expr => expr.operands().for_each(|operand| {
                    if !pending.contains(&operand) {
                        pending.push(operand);
                    }
                }),
            }
        }
    }

    /// The term for an operation on terms.
    pub fn make(&mut self, expr: Expr, width: u8) -> ExprId {
        let is_leaf = matches!(
            expr,
            Expr::Field(_) | Expr::Param(_) | Expr::Pc | Expr::Register(..) | Expr::Memory(_)
        );
        if !is_leaf && expr.operands().all(|operand| self.value(operand).is_some()) {
            let value = |id| self.value(id).unwrap_or(0);
            let no_leaves = &mut Placed { fields: &[], pc: 0 };
            let folded = self.graph.apply(Node { expr, width }, value, no_leaves);
            return self.constant(folded, width);
        }
        let simpler = match expr {
            Expr::Binary(op, a, b) => return self.binary(op, a, b, width),
            Expr::Slice(a, low) => self.slice(a, low, width),
            Expr::ZeroExtend(a) | Expr::SignExtend(a) if self.width(a) == width => Some(a),
            Expr::Concat(high, low) if self.value(high) == Some(0) => {
                Some(self.make(Expr::ZeroExtend(low), width))
            }
            Expr::Unary(UnaryOp::Not, a) => self.negated(a),
            Expr::Select(_, a, b) if a == b => Some(a),
            Expr::Select(condition, a, b) => match self.value(condition) {
                Some(value) => Some(if value != 0 { a } else { b }),
                None => self.negated(condition).map(|it| self.make(Expr::Select(it, b, a), width)),
            },
            _ => None,
        };
        simpler.unwrap_or_else(|| self.intern(expr, width))
    }

    /// What `term` is the complement of.
    pub fn negated(&self, term: ExprId) -> Option<ExprId> {
        if let Expr::Unary(UnaryOp::Not, inner) = self.graph[term].expr {
            Some(inner)
        } else {
            None
        }
    }

    fn slice(&mut self, of: ExprId, low: u8, width: u8) -> Option<ExprId> {
        if low == 0 && width == self.width(of) {
            return Some(of);
        }
        let within = |terms: &Self, inner| low + width <= terms.width(inner);
        let (inner, low) = match self.graph[of].expr {
            Expr::Slice(inner, skipped) => (inner, low + skipped),
            Expr::ZeroExtend(inner) | Expr::SignExtend(inner) | Expr::Concat(_, inner)
                if within(self, inner) =>
            {
                (inner, low)
            }
            Expr::Concat(high, below) if low >= self.width(below) => {
                (high, low - self.width(below))
            }
            _ => return None,
        };
        Some(self.make(Expr::Slice(inner, low), width))
    }

    fn binary(&mut self, op: BinaryOp, mut a: ExprId, mut b: ExprId, width: u8) -> ExprId {
        use BinaryOp::*;
        let rank = |term| (self.value(term).is_some(), term);
        if commutes(op) && rank(a) > rank(b) {
            (a, b) = (b, a);
        }
        let bits = self.width(a);
        let ones = mask(bits);
        match (op, self.value(a), self.value(b)) {
            (Add | Or | Xor, _, Some(0)) | (Mul, _, Some(1)) => a,
            (And, _, Some(0)) => b,
            (And, _, Some(k)) if k == ones => a,
            (Or, _, Some(k)) if k == ones => b,
            (Xor, _, Some(k)) if k == ones => self.make(Expr::Unary(UnaryOp::Not, a), width),
            (Sub, Some(0), _) => self.make(Expr::Unary(UnaryOp::Neg, b), width),
            (Sub, _, Some(k)) => {
                let negative = self.constant(k.wrapping_neg(), width);
                self.binary(Add, a, negative, width)
            }
            (Add, _, Some(k)) if width <= 64 && self.split(a).1 != 0 => {
                let (base, offset) = self.split(a);
                self.plus(base, offset.wrapping_add(k as i64))
            }
            (Shl | LShr | AShr | Rotl | Rotr, _, Some(k)) => match k % u128::from(bits) {
                0 => a,
                count => {
                    let count = self.constant(count, SMALL);
                    self.intern(Expr::Binary(op, a, count), width)
                }
            },
            (ULt, _, Some(1)) => {
                let zero = self.constant(0, bits);
                self.binary(Eq, a, zero, 1)
            }
            // `k < x` is `!(x < k + 1)`.
            (ULt | SLt, Some(k), None) if k != if op == ULt { ones } else { ones >> 1 } => {
                let next = self.constant(k.wrapping_add(1), bits);
                let below = self.binary(op, b, next, 1);
                self.make(Expr::Unary(UnaryOp::Not, below), 1)
            }
            _ => self.intern(Expr::Binary(op, a, b), width),
        }
    }
}
