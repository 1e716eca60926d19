//! The builder of bit-vector terms: a hash-consed graph that simplifies as it grows.
//!
//! Equal terms are one node, so two terms with the same [`ExprId`] have the same value in every
//! state. How hard the builder works to make equal values meet depends on who is building.

mod canonical;
mod fold;
mod normalise;

use crate::{BinaryOp, Expr, ExprId, FieldId, Graph, Leaves, Node, Register, UnaryOp};
use crate::{mask, signed};
use rustc_hash::FxHashMap;

/// The width of a constant register index or shift count in a canonical term.
const SMALL: u8 = 16;

/// What the value of a term depends on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Reads {
    /// One bit for each field.
    pub fields: u128,
    /// Registers, parameters or memory.
    pub state: bool,
    /// The address of the instruction.
    pub pc: bool,
}

/// Which identities a builder applies. Each level includes those before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Level {
    #[default]
    Folded,
    Normal,
    Canonical,
}

/// A graph under construction. The default builder only folds constants and drops what does
/// nothing, so that a description stays as it was written.
#[derive(Clone, Debug, Default)]
pub struct Terms {
    /// The terms so far. Only the builder's methods may add to it.
    pub graph: Graph,
    reads: Vec<Reads>,
    /// What each node that was asked for simplified to.
    known: FxHashMap<Node, ExprId>,
    level: Level,
}

/// The state in which everything reads as zero.
pub struct NoLeaves;

impl Leaves for NoLeaves {}

impl std::ops::Index<ExprId> for Terms {
    type Output = Node;

    #[inline]
    fn index(&self, id: ExprId) -> &Node {
        &self.graph[id]
    }
}

/// The fields in a [`Reads::fields`] set.
pub fn fields_in(set: u128) -> impl Iterator<Item = FieldId> {
    (0..128 - set.leading_zeros() as u8).filter(move |bit| set >> bit & 1 == 1).map(FieldId)
}

impl BinaryOp {
    /// Whether the operands may be swapped.
    pub fn commutes(self) -> bool {
        matches!(self, Self::Add | Self::Mul | Self::And | Self::Or | Self::Xor | Self::Eq)
    }

    /// Whether the result is one bit.
    pub fn compares(self) -> bool {
        matches!(self, Self::Eq | Self::ULt | Self::SLt)
    }

    /// Whether the second operand is the count of a shift or a rotation.
    pub fn shifts(self) -> bool {
        matches!(self, Self::Shl | Self::LShr | Self::AShr | Self::Rotl | Self::Rotr)
    }

    /// Whether it is a quotient or a remainder.
    pub fn divides(self) -> bool {
        matches!(self, Self::UDiv | Self::SDiv | Self::URem | Self::SRem)
    }
}

impl Terms {
    /// A builder that also pushes slices to the leaves, narrows comparisons and finds rotations,
    /// so that behaviours which are written differently look alike.
    pub fn normalising() -> Self {
        Self { level: Level::Normal, ..Self::default() }
    }

    /// A builder that also orders commutative operands and has one spelling for constant shifts
    /// and comparisons, for comparing what two pieces of code do.
    pub fn canonical() -> Self {
        Self { level: Level::Canonical, ..Self::default() }
    }

    /// The width of a term in bits.
    pub fn width(&self, id: ExprId) -> u8 {
        self[id].width
    }

    /// What a term depends on.
    pub fn reads(&self, id: ExprId) -> Reads {
        self.reads[id.index()]
    }

    /// Whether the value is known once the fields are.
    pub fn is_static(&self, id: ExprId) -> bool {
        !self.reads(id).state && !self.reads(id).pc
    }

    /// The number of reads from memory under `roots`.
    pub fn loads(&self, roots: impl IntoIterator<Item = ExprId>) -> usize {
        let cone = self.graph.reachable(roots).into_iter();
        cone.filter(|&part| matches!(self[part].expr, Expr::Memory(_))).count()
    }

    /// The value of a constant.
    pub fn value(&self, id: ExprId) -> Option<u128> {
        if let Expr::Const(value) = self[id].expr { Some(value) } else { None }
    }

    /// The register that a term reads, if it is one with a constant index.
    pub fn as_register(&self, id: ExprId) -> Option<Register> {
        let Expr::Register(file, index) = self[id].expr else { return None };
        Some(Register { file, index: self.value(index)? as u16 })
    }

    /// What a term is the complement of.
    pub fn negated(&self, id: ExprId) -> Option<ExprId> {
        if let Expr::Unary(UnaryOp::Not, inner) = self[id].expr { Some(inner) } else { None }
    }

    /// A term as another plus a constant.
    pub fn split(&self, id: ExprId) -> (ExprId, i64) {
        if let Expr::Binary(BinaryOp::Add, base, offset) = self[id].expr
            && let Some(offset) = self.value(offset)
        {
            return (base, signed(offset, self.width(id)) as i64);
        }
        (id, 0)
    }

    /// The low `width` bits of `value`.
    pub fn constant(&mut self, value: u128, width: u8) -> ExprId {
        self.intern(Node { expr: Expr::Const(value & mask(width)), width })
    }

    /// A constant condition.
    pub fn truth(&mut self, value: bool) -> ExprId {
        self.constant(value.into(), 1)
    }

    /// The value of a register.
    pub fn register(&mut self, register: Register, width: u8) -> ExprId {
        let index = self.constant(register.index.into(), SMALL);
        self.node(Expr::Register(register.file, index), width)
    }

    /// An operation on one term.
    pub fn unary(&mut self, op: UnaryOp, a: ExprId) -> ExprId {
        self.node(Expr::Unary(op, a), self.width(a))
    }

    /// The complement.
    pub fn not(&mut self, a: ExprId) -> ExprId {
        self.unary(UnaryOp::Not, a)
    }

    /// The negation.
    pub fn neg(&mut self, a: ExprId) -> ExprId {
        self.unary(UnaryOp::Neg, a)
    }

    /// An operation on two terms.
    pub fn binary(&mut self, op: BinaryOp, a: ExprId, b: ExprId) -> ExprId {
        self.node(Expr::Binary(op, a, b), if op.compares() { 1 } else { self.width(a) })
    }

    /// The bitwise and.
    pub fn and(&mut self, a: ExprId, b: ExprId) -> ExprId {
        self.binary(BinaryOp::And, a, b)
    }

    /// The bitwise or.
    pub fn or(&mut self, a: ExprId, b: ExprId) -> ExprId {
        self.binary(BinaryOp::Or, a, b)
    }

    /// An operation on a term and a constant of its width.
    pub fn with_constant(&mut self, op: BinaryOp, a: ExprId, value: u128) -> ExprId {
        let b = self.constant(value, self.width(a));
        self.binary(op, a, b)
    }

    /// A term plus a constant.
    pub fn plus(&mut self, a: ExprId, amount: i64) -> ExprId {
        self.with_constant(BinaryOp::Add, a, amount as u128)
    }

    /// Whether a term has a value, which may be too wide for it.
    pub fn equals(&mut self, a: ExprId, value: u128) -> ExprId {
        match value > mask(self.width(a)) {
            true => self.truth(false),
            false => self.with_constant(BinaryOp::Eq, a, value),
        }
    }

    /// `width` bits from `low` upwards.
    pub fn slice(&mut self, a: ExprId, low: u8, width: u8) -> ExprId {
        self.node(Expr::Slice(a, low), width)
    }

    /// The highest bit.
    pub fn sign(&mut self, a: ExprId) -> ExprId {
        self.slice(a, self.width(a) - 1, 1)
    }

    /// `high` above `low`. The two widths must not add up to over 128.
    pub fn concat(&mut self, high: ExprId, low: ExprId) -> ExprId {
        self.node(Expr::Concat(high, low), self.width(high) + self.width(low))
    }

    /// The pieces of a term, each a lowest bit and a length, joined with the first highest.
    pub fn gather(&mut self, a: ExprId, pieces: &[(u8, u8)]) -> ExprId {
        let pieces: Vec<ExprId> =
            pieces.iter().map(|&(low, width)| self.slice(a, low, width)).collect();
        pieces.into_iter().reduce(|high, low| self.concat(high, low)).unwrap_or(a)
    }

    /// `a` if the condition holds, else `b`.
    pub fn select(&mut self, condition: ExprId, a: ExprId, b: ExprId) -> ExprId {
        self.node(Expr::Select(condition, a, b), self.width(a))
    }

    /// The conjunction of some conditions, if there are any.
    pub fn all(&mut self, conditions: impl IntoIterator<Item = ExprId>) -> Option<ExprId> {
        conditions.into_iter().reduce(|a, b| self.and(a, b))
    }

    /// Truncates or extends.
    pub fn resize(&mut self, a: ExprId, width: u8, signed: bool) -> ExprId {
        match (width <= self.width(a), signed) {
            (true, _) => self.slice(a, 0, width),
            (false, true) => self.node(Expr::SignExtend(a), width),
            (false, false) => self.node(Expr::ZeroExtend(a), width),
        }
    }

    /// `old` with its bits from `low` upwards replaced by `value`.
    pub fn insert(&mut self, old: ExprId, low: u8, value: ExprId) -> ExprId {
        let end = low + self.width(value);
        let mut merged = value;
        if low > 0 {
            let below = self.slice(old, 0, low);
            merged = self.concat(merged, below);
        }
        if end < self.width(old) {
            let above = self.slice(old, end, self.width(old) - end);
            merged = self.concat(above, merged);
        }
        merged
    }

    /// Copies `roots` from another graph, offering each copied node to `replace`.
    pub fn import(
        &mut self,
        from: &Graph,
        roots: &[ExprId],
        mut replace: impl FnMut(&mut Self, Node) -> Option<ExprId>,
    ) -> Vec<ExprId> {
        let mut copies = vec![ExprId(0); from.nodes.len()];
        for id in from.reachable(roots.iter().copied()) {
            let node = Node { expr: from[id].expr.map(|a| copies[a.index()]), ..from[id] };
            copies[id.index()] =
                replace(self, node).unwrap_or_else(|| self.node(node.expr, node.width));
        }
        roots.iter().map(|root| copies[root.index()]).collect()
    }

    /// Rebuilds `roots` with the nodes for which `replace` gives another.
    pub fn substitute(
        &mut self,
        roots: &mut [ExprId],
        mut replace: impl FnMut(&mut Self, ExprId) -> Option<ExprId>,
    ) {
        let mut changed = FxHashMap::default();
        for id in self.graph.reachable(roots.iter().copied()) {
            let node = self[id];
            let new = replace(self, id).unwrap_or_else(|| {
                let expr = node.expr.map(|a| changed.get(&a).copied().unwrap_or(a));
                if expr == node.expr { id } else { self.node(expr, node.width) }
            });
            if new != id {
                changed.insert(id, new);
            }
        }
        for root in roots {
            *root = changed.get(root).copied().unwrap_or(*root);
        }
    }

    /// The same expression with every register read as zero.
    pub fn at_reset(&mut self, root: ExprId) -> ExprId {
        let mut roots = [root];
        self.substitute(&mut roots, |terms, id| {
            matches!(terms[id].expr, Expr::Register(..)).then(|| terms.constant(0, terms.width(id)))
        });
        roots[0]
    }

    /// The graph of only what `roots` depend on. They are changed to their places in it.
    pub fn finish(&self, mut roots: Vec<&mut ExprId>) -> Graph {
        let nodes = &self.graph.nodes;
        let mut live = vec![false; nodes.len()];
        roots.iter().for_each(|root| live[root.index()] = true);
        for (index, node) in nodes.iter().enumerate().rev() {
            if live[index] {
                node.expr.operands().for_each(|operand| live[operand.index()] = true);
            }
        }
        let mut graph = Graph::default();
        let mut places = vec![ExprId(0); nodes.len()];
        for (index, node) in nodes.iter().enumerate().filter(|(index, _)| live[*index]) {
            places[index] =
                graph.push(node.expr.map(|operand| places[operand.index()]), node.width);
        }
        roots.iter_mut().for_each(|root| **root = places[root.index()]);
        graph
    }

    /// The term for any operation on terms.
    pub fn node(&mut self, expr: Expr, width: u8) -> ExprId {
        let node = Node { expr, width };
        if let Some(&id) = self.known.get(&node) {
            return id;
        }
        let simpler = self
            .fold(node)
            .or_else(|| (self.level >= Level::Normal).then(|| self.normalise(node))?)
            .or_else(|| (self.level >= Level::Canonical).then(|| self.canonicalise(node))?);
        let Some(id) = simpler else { return self.intern(node) };
        self.known.insert(node, id);
        id
    }

    fn intern(&mut self, node: Node) -> ExprId {
        if let Some(&id) = self.known.get(&node) {
            return id;
        }
        let mut reads = Reads::default();
        match node.expr {
            Expr::Field(field) => reads.fields = 1 << (field.0 & 127),
            Expr::Pc => reads.pc = true,
            Expr::Param(_) | Expr::Register(..) | Expr::Memory(_) => reads.state = true,
            _ => {}
        }
        for operand in node.expr.operands() {
            let more = self.reads(operand);
            reads.fields |= more.fields;
            reads.state |= more.state;
            reads.pc |= more.pc;
        }
        self.reads.push(reads);
        let id = self.graph.push(node.expr, node.width);
        self.known.insert(node, id);
        id
    }
}
