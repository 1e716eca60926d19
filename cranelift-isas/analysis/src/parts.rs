//! One effect of a case, with holes in place of its registers and constants.
//!
//! Two instructions are found to be alike when their parts are equal, so a part is written in one way
//! only: an address and a copy always add a constant, a constant shift count is a byte, and the
//! operands of a commutative operation are in the order of their structural hashes.

use crate::formula::Formulas;
use ccgen_model::{BinaryOp, Expr, ExprId, FileId, Node, Terms};
use ccgen_tables::{Formula, Hole, Outcome};
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::hash::BuildHasher;

/// The most nodes in a part. Larger behaviours have no twins worth finding, and this bounds recursion.
const MOST_NODES: usize = 200;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Part {
    pub holes: Vec<Hole>,
    pub nodes: Vec<Node>,
    pub outcome: Outcome,
}

/// An effect, in terms of a case.
#[derive(Clone, Copy)]
pub enum Source {
    Write { file: FileId, index: ExprId, value: ExprId },
    Store { guard: Option<ExprId>, address: ExprId, value: ExprId },
    Jump { guard: Option<ExprId>, target: ExprId },
}

impl Part {
    /// The holes of `id`, if it is a register plus a constant.
    pub fn displacement(&self, id: ExprId) -> Option<(u8, u8)> {
        let Expr::Binary(BinaryOp::Add, a, b) = self.nodes[id.index()].expr else { return None };
        let (Expr::Param(base), Expr::Param(offset)) =
            (self.nodes[a.index()].expr, self.nodes[b.index()].expr)
        else {
            return None;
        };
        let kinds = (self.holes[usize::from(base)], self.holes[usize::from(offset)]);
        matches!(kinds, (Hole::Register(_), Hole::Constant(_))).then_some((base, offset))
    }

    /// The constant that is added to a register, if nothing else is done with that.
    pub fn offset_of(&self, register: u8) -> Option<u8> {
        let own =
            ExprId::new(self.nodes.iter().position(|node| node.expr == Expr::Param(register))?);
        let mut users =
            (0..self.nodes.len()).filter(|&at| self.nodes[at].expr.operands().any(|it| it == own));
        let is_root = matches!(self.outcome, Outcome::Store { value, .. } | Outcome::Write { value, .. } if value == own);
        let sole = users.next().filter(|_| users.next().is_none() && !is_root)?;
        self.displacement(ExprId::new(sole)).map(|holes| holes.1)
    }

    /// The holes of the registers that it reads.
    pub fn reads(&self) -> impl Iterator<Item = u8> {
        self.nodes.iter().filter_map(|node| match node.expr {
            Expr::Param(hole) if matches!(self.holes[usize::from(hole)], Hole::Register(_)) => {
                Some(hole)
            }
            _ => None,
        })
    }

    pub fn loads(&self) -> usize {
        self.nodes.iter().filter(|node| matches!(node.expr, Expr::Memory(_))).count()
    }
}

/// Makes the parts of one case.
pub struct Abstraction<'a, 'f> {
    terms: &'a mut Terms,
    formulas: &'a mut Formulas<'f>,
    /// The length of the instruction, if it jumps. Otherwise it may not read its address.
    jump_bytes: Option<u8>,
    /// For each commutative operation on two like operands in turn, whether to swap them.
    swaps: u32,
    /// The number of such operations so far.
    pub ties: u32,
    hashes: FxHashMap<ExprId, u64>,
    holes: Vec<Hole>,
    operands: Vec<Formula>,
    nodes: Vec<Node>,
    done: FxHashMap<ExprId, ExprId>,
}

impl<'a, 'f> Abstraction<'a, 'f> {
    pub fn new(
        terms: &'a mut Terms,
        formulas: &'a mut Formulas<'f>,
        jump_bytes: Option<u8>,
        swaps: u32,
    ) -> Self {
        let (hashes, holes, operands, nodes, done) = Default::default();
        Self { terms, formulas, jump_bytes, swaps, ties: 0, hashes, holes, operands, nodes, done }
    }

    /// The part for an effect, and the formulas for its holes.
    pub fn part(&mut self, source: Source) -> Option<(Part, Vec<Formula>)> {
        let roots = match source {
            Source::Write { value, .. } => vec![value],
            Source::Store { guard, address, value } => {
                guard.into_iter().chain([address, value]).collect()
            }
            Source::Jump { guard, target } => guard.into_iter().chain([target]).collect(),
        };
        self.hash_all(roots)?;
        self.done.clear();
        let outcome = match source {
            Source::Write { file, index, value } => {
                let operand = self.register(file, index)?;
                let is_copy = matches!(self.terms[value].expr, Expr::Register(..));
                Outcome::Write {
                    operand,
                    value: if is_copy { self.displaced(value)? } else { self.term(value)? },
                }
            }
            Source::Store { guard, address, value } => Outcome::Store {
                guard: self.guard(guard)?,
                address: self.displaced(address)?,
                value: self.term(value)?,
            },
            Source::Jump { guard, target } => {
                Outcome::Jump { guard: self.guard(guard)?, target: self.target(target)? }
            }
        };
        let (holes, nodes) = (std::mem::take(&mut self.holes), std::mem::take(&mut self.nodes));
        Some((Part { holes, nodes, outcome }, std::mem::take(&mut self.operands)))
    }

    /// Gives each term a hash that ignores the values of constants and the indices of registers.
    fn hash_all(&mut self, roots: Vec<ExprId>) -> Option<()> {
        let cone = self.terms.graph.reachable(roots);
        let dynamic = cone.iter().filter(|&&id| !self.terms.is_static(id));
        for &id in Some(dynamic).filter(|it| it.clone().count() <= MOST_NODES)? {
            let Node { expr, width } = self.terms[id];
            let mut of: Vec<u64> =
                expr.operands().map(|it| self.hashes.get(&it).copied().unwrap_or(0)).collect();
            if matches!(expr, Expr::Binary(op, ..) if op.commutes()) {
                of.sort_unstable();
            }
            self.hashes
                .insert(id, FxBuildHasher.hash_one((expr.map(|_| ExprId(0)), width, of)) | 1);
        }
        Some(())
    }

    fn push(&mut self, expr: Expr, width: u8) -> ExprId {
        self.nodes.push(Node { expr, width });
        ExprId::new(self.nodes.len() - 1)
    }

    fn hole(&mut self, hole: Hole, formula: Formula) -> Option<u8> {
        self.holes.push(hole);
        self.operands.push(formula);
        u8::try_from(self.holes.len() - 1).ok()
    }

    fn register(&mut self, file: FileId, index: ExprId) -> Option<u8> {
        let name = self.formulas.register(self.terms, file, index)?;
        // A hole stands for a whole register, which one term must be able to hold.
        self.hole(Hole::Register(file), name.1)
            .filter(|_| self.formulas.isa.register_bits(file) <= 128)
    }

    fn constant(&mut self, formula: Formula, width: u8) -> Option<ExprId> {
        let hole = self.hole(Hole::Constant(width), formula).filter(|_| width <= 64)?;
        Some(self.push(Expr::Param(hole), width))
    }

    fn guard(&mut self, guard: Option<ExprId>) -> Option<Option<ExprId>> {
        guard.map_or(Some(None), |guard| self.term(guard).map(Some))
    }

    /// A term as something plus a constant, which may be zero.
    fn displaced(&mut self, id: ExprId) -> Option<ExprId> {
        let is_sum = matches!(self.terms[id].expr, Expr::Binary(BinaryOp::Add, _, offset) if self.terms.is_static(offset));
        if is_sum || self.terms.is_static(id) || self.terms.width(id) > 64 {
            return self.term(id);
        }
        let (base, width) = (self.term(id)?, self.terms.width(id));
        let zero = self.constant(Formula::Constant(0), width)?;
        Some(self.push(Expr::Binary(BinaryOp::Add, base, zero), width))
    }

    fn target(&mut self, id: ExprId) -> Option<ExprId> {
        match self.terms[id].expr {
            Expr::Binary(BinaryOp::Add, base, distance)
                if self.terms[base].expr == Expr::Pc && self.terms.reads(distance).fields != 0 =>
            {
                let formula = self.formulas.constant(self.terms, distance)?;
                let hole = self.hole(Hole::Target, formula)?;
                Some(self.push(Expr::Param(hole), self.terms.width(id)))
            }
            _ if self.terms.reads(id).state && !self.terms.reads(id).pc => self.displaced(id),
            _ => None,
        }
    }

    /// A constant shift count, as a byte.
    fn count(&mut self, count: ExprId, width: u8) -> Option<ExprId> {
        let bits = if width.is_power_of_two() {
            width.ilog2().max(1) as u8
        } else {
            Some(self.terms.width(count)).filter(|&it| it < 8)?
        };
        let low = self.terms.resize(count, bits, false);
        let formula = self.formulas.count(self.terms, low)?;
        self.constant(formula, 8)
    }

    fn term(&mut self, id: ExprId) -> Option<ExprId> {
        let Node { expr, width } = self.terms[id];
        if self.terms.is_static(id) {
            let formula = self.formulas.modular(self.terms, id)?;
            return self.constant(formula, width);
        }
        if let Some(&done) = self.done.get(&id) {
            return Some(done);
        }
        let (base, offset) = self.terms.split(id);
        let expr = match expr {
            // The address after the instruction is the same for a shorter one.
            _ if self.terms[base].expr == Expr::Pc => {
                let next = self.push(Expr::Pc, width);
                let past =
                    self.constant(Formula::Constant(offset - i64::from(self.jump_bytes?)), width)?;
                Expr::Binary(BinaryOp::Add, next, past)
            }
            Expr::Register(file, index) => Expr::Param(self.register(file, index)?),
            Expr::Memory(address) => Expr::Memory(self.displaced(address)?),
            Expr::Binary(op, a, count) if op.shifts() && self.terms.is_static(count) => {
                Expr::Binary(op, self.term(a)?, self.count(count, width)?)
            }
            Expr::Binary(op, mut a, mut b) if op.commutes() && !self.terms.is_static(b) => {
                let hash = |id| self.hashes.get(&id).copied().unwrap_or(0);
                let is_tie = hash(a) == hash(b) && a != b;
                if hash(a) < hash(b) || is_tie && self.swaps.unbounded_shr(self.ties) & 1 == 1 {
                    (a, b) = (b, a);
                }
                self.ties += u32::from(is_tie);
                Expr::Binary(op, self.term(a)?, self.term(b)?)
            }
            _ => {
                let mut operands = expr
                    .operands()
                    .map(|it| self.term(it))
                    .collect::<Option<Vec<_>>>()?
                    .into_iter();
                expr.map(|old| operands.next().unwrap_or(old))
            }
        };
        let new = self.push(expr, width);
        self.done.insert(id, new);
        Some(new)
    }
}
