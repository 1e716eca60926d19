//! Proves goals about an instruction without reasoning about its arithmetic.
//!
//! Two terms are equal if they apply one operation to equal operands. So from the shape of two terms
//! follows a condition under which they *may* differ, and it speaks only of *control* terms, those that
//! read no register, no memory and no program counter. In a claim about an instruction these are its
//! fields, so the condition is small, and is the same for many instructions.

use super::{Effort, Search, Solver, search};
use crate::Error;
use crate::claim::Claim;
use crate::terms::{Assignment, Term, Terms};
use ccgen_model::{BinaryOp, Expr, UnaryOp};
use rustc_hash::FxHashMap;

/// The most pairs of terms that are compared for one claim, and how deeply.
const MOST_PAIRS: usize = 20_000;
const DEEPEST: u32 = 200;

/// Drops the goals of a settled claim that hold by congruence.
pub fn discharge(claim: &mut Claim, solver: &Solver) -> Result<(), Error> {
    let mut is_control: Vec<bool> = Vec::new();
    for node in &claim.terms.graph.nodes {
        let is_state = matches!(node.expr, Expr::Pc | Expr::Register(..) | Expr::Memory(_));
        is_control.push(!is_state && node.expr.operands().all(|it| is_control[it.index()]));
    }
    let (pairs, truths, fills) = Default::default();
    let mut shapes = Shapes { terms: &mut claim.terms, is_control, pairs, truths, fills };
    let assumed = Vec::from_iter(claim.assumptions.iter().map(|&it| shapes.may_be(it, true)));
    let conditions = claim.goals.iter().map(|it| shapes.may_differ(it.expected, it.actual, 0));
    let conditions: Vec<Term> = conditions.collect();
    let assumed = claim.terms.all(assumed);

    // Each answer shows a goal that needs more, until the rest are shown to hold.
    let mut open = Vec::from_iter(conditions.iter().map(|&it| claim.terms.value(it) == Some(1)));
    loop {
        let rest = conditions.iter().zip(&open).filter(|it| !it.1).map(|it| *it.0);
        let any = claim.terms.any(rest);
        let condition = claim.terms.and(assumed, any);
        match search(claim, condition, solver, Effort::Slight)? {
            Search::Impossible => break,
            Search::Found { values, exact: true } => {
                let mut assignment = vec![0; claim.terms.variables.len()];
                values.into_iter().for_each(|(variable, value)| assignment[variable] = value);
                let (mut values, before) = (Vec::new(), open.clone());
                claim.terms.graph.evaluate_all(&mut Assignment(&assignment), &mut values);
                open.iter_mut().zip(&conditions).for_each(|(it, c)| *it |= values[c.index()] != 0);
                if open == before {
                    return Ok(());
                }
            }
            _ => return Ok(()),
        }
    }
    let mut open = open.into_iter();
    claim.goals.retain(|_| open.next() == Some(true));
    Ok(())
}

struct Shapes<'t> {
    terms: &'t mut Terms,
    is_control: Vec<bool>,
    pairs: FxHashMap<(Term, Term), Term>,
    truths: FxHashMap<(Term, bool), Term>,
    fills: FxHashMap<(Term, bool), Term>,
}

impl Shapes<'_> {
    /// A control term that holds whenever a condition has this value.
    fn may_be(&mut self, condition: Term, value: bool) -> Term {
        if self.is_control[condition.index()] {
            return if value { condition } else { self.terms.not(condition) };
        }
        if let Some(&known) = self.truths.get(&(condition, value)) {
            return known;
        }
        let found = match self.terms.graph[condition].expr {
            Expr::Unary(UnaryOp::Not, a) => self.may_be(a, !value),
            Expr::Binary(op @ (BinaryOp::And | BinaryOp::Or), a, b) => {
                let (a, b) = (self.may_be(a, value), self.may_be(b, value));
                if (op == BinaryOp::And) == value {
                    self.terms.and(a, b)
                } else {
                    self.terms.or(a, b)
                }
            }
            Expr::Select(c, a, b) => {
                let arms = [self.may_be(a, value), self.may_be(b, value)];
                self.either(c, arms)
            }
            _ => self.terms.truth(true),
        };
        self.truths.insert((condition, value), found);
        found
    }

    /// A control term that holds whenever a term is not all `bit`s. With a zero register for one factor,
    /// a product does not depend on the other.
    fn may_not_be_all(&mut self, term: Term, bit: bool) -> Term {
        use BinaryOp::{AShr, Add, And, LShr, Mul, Or, Rotl, Rotr, Shl, Sub, Xor};
        if self.is_control[term.index()] {
            let is_all = self.terms.with(BinaryOp::Eq, term, if bit { u128::MAX } else { 0 });
            return self.terms.not(is_all);
        }
        if let Some(&known) = self.fills.get(&(term, bit)) {
            return known;
        }
        let found = match (self.terms.graph[term].expr, bit) {
            (Expr::Unary(UnaryOp::Not, a), _) => self.may_not_be_all(a, !bit),
            (
                Expr::Slice(a, _) | Expr::SignExtend(a) | Expr::Binary(AShr | Rotl | Rotr, a, _),
                _,
            )
            | (Expr::ZeroExtend(a) | Expr::Binary(Shl | LShr, a, _), false) => {
                self.may_not_be_all(a, bit)
            }
            (Expr::Binary(Mul | And, a, b), false) | (Expr::Binary(Or, a, b), true) => {
                let both = [self.may_not_be_all(a, bit), self.may_not_be_all(b, bit)];
                self.terms.all(both)
            }
            (Expr::Binary(And | Or, a, b) | Expr::Concat(a, b), _)
            | (Expr::Binary(Add | Sub | Xor, a, b), false) => {
                let either = [self.may_not_be_all(a, bit), self.may_not_be_all(b, bit)];
                self.terms.any(either)
            }
            (Expr::Select(c, a, b), _) => {
                let arms = [self.may_not_be_all(a, bit), self.may_not_be_all(b, bit)];
                self.either(c, arms)
            }
            _ => self.terms.truth(true),
        };
        self.fills.insert((term, bit), found);
        found
    }

    /// Whether what holds of the arm that a condition picks may hold.
    fn either(&mut self, condition: Term, [then, otherwise]: [Term; 2]) -> Term {
        let (holds, fails) = (self.may_be(condition, true), self.may_be(condition, false));
        let (then, otherwise) = (self.terms.and(holds, then), self.terms.and(fails, otherwise));
        self.terms.or(then, otherwise)
    }

    /// A control term that holds whenever two terms differ.
    fn may_differ(&mut self, a: Term, b: Term, depth: u32) -> Term {
        let comparable = self.terms.width(a) == self.terms.width(b);
        if a == b || !comparable || depth > DEEPEST {
            return self.terms.truth(a != b);
        }
        if self.is_control[a.index()] && self.is_control[b.index()] {
            return self.terms.differ(a, b);
        }
        if let Some(&known) = self.pairs.get(&(a, b)) {
            return known;
        }
        if self.pairs.len() > MOST_PAIRS {
            return self.terms.truth(true);
        }
        let found = self.by_shape(a, b, depth + 1);
        self.pairs.insert((a, b), found);
        found
    }

    /// Each argument for equality gives a condition that holds if they differ, so all of those hold.
    fn by_shape(&mut self, a: Term, b: Term, depth: u32) -> Term {
        use BinaryOp::{AShr, Add, And, Eq, LShr, Mul, Or, Rotl, Rotr, Shl, Xor};
        let (left, right) = (self.terms.graph[a].expr, self.terms.graph[b].expr);
        let mut bounds = Vec::new();
        if self.terms.width(a) == 1 {
            let [only_a, only_b] = [(a, b), (b, a)].map(|(set, clear)| {
                let (set, clear) = (self.may_be(set, true), self.may_be(clear, false));
                self.terms.and(set, clear)
            });
            bounds.push(self.terms.or(only_a, only_b));
        }
        if let Expr::Binary(op @ (Mul | And | Or | Shl | LShr | AShr | Rotl | Rotr), ..) = left {
            let either = [a, b].map(|term| self.may_not_be_all(term, op == Or));
            bounds.push(self.terms.any(either));
        }
        let is_same_operation = left.map(|_| a) == right.map(|_| a);
        match (left, right) {
            (Expr::Select(c, x, y), Expr::Select(d, u, v)) => {
                let arms = [self.may_differ(x, u, depth), self.may_differ(y, v, depth)];
                let (conditions, arms) = (self.may_differ(c, d, depth), self.either(c, arms));
                bounds.push(self.terms.or(conditions, arms));
            }
            _ if is_same_operation => {
                let mut orders = vec![Vec::from_iter(right.operands())];
                if let Expr::Binary(Add | Mul | And | Or | Xor | Eq, x, y) = right {
                    orders.push(vec![y, x]);
                }
                for order in orders {
                    let pairs = left.operands().zip(order);
                    let differ = Vec::from_iter(pairs.map(|(x, y)| self.may_differ(x, y, depth)));
                    bounds.push(self.terms.any(differ));
                }
            }
            _ => {}
        }
        if let Expr::Select(c, u, v) = right {
            let arms = [self.may_differ(a, u, depth), self.may_differ(a, v, depth)];
            bounds.push(self.either(c, arms));
        }
        if let Expr::Select(c, x, y) = left {
            let arms = [self.may_differ(x, b, depth), self.may_differ(y, b, depth)];
            bounds.push(self.either(c, arms));
        }
        self.terms.all(bounds)
    }
}
