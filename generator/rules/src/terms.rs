//! A hash-consed bit-vector graph that simplifies as it is built.

use ccgen_model::{BinaryOp, Expr, ExprId, FieldId, Graph, Leaves, Node, UnaryOp, mask};
use rustc_hash::FxHashMap;

/// What the value of an expression depends on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Reads {
    /// One bit for each field.
    pub fields: u128,
    /// Registers, parameters or memory.
    pub state: bool,
    pub pc: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Terms {
    pub graph: Graph,
    reads: Vec<Reads>,
    known: FxHashMap<Node, ExprId>,
}

pub struct NoLeaves;
impl Leaves for NoLeaves {}

impl std::ops::Index<ExprId> for Terms {
    type Output = Node;

    fn index(&self, id: ExprId) -> &Node {
        &self.graph[id]
    }
}

/// The fields in a [`Reads::fields`] set.
pub fn fields_in(set: u128) -> impl Iterator<Item = FieldId> {
    (0..128 - set.leading_zeros() as u8).filter(move |bit| set >> bit & 1 == 1).map(FieldId)
}

impl Terms {
    pub fn reads(&self, id: ExprId) -> Reads {
        self.reads[id.index()]
    }

    /// Whether the value is known once the fields are.
    pub fn is_static(&self, id: ExprId) -> bool {
        !self.reads(id).state && !self.reads(id).pc
    }

    /// The number of reads from memory under `roots`.
    pub fn loads(&self, roots: impl IntoIterator<Item = ExprId>) -> usize {
        self.graph
            .reachable(roots)
            .into_iter()
            .filter(|&part| matches!(self[part].expr, Expr::Memory(_)))
            .count()
    }

    pub fn value(&self, id: ExprId) -> Option<u128> {
        if let Expr::Const(value) = self[id].expr { Some(value) } else { None }
    }

    pub fn constant(&mut self, value: u128, width: u8) -> ExprId {
        self.intern(Node { expr: Expr::Const(value & mask(width)), width })
    }

    pub fn not(&mut self, a: ExprId) -> ExprId {
        self.make(Expr::Unary(UnaryOp::Not, a), self[a].width)
    }

    pub fn neg(&mut self, a: ExprId) -> ExprId {
        self.make(Expr::Unary(UnaryOp::Neg, a), self[a].width)
    }

    pub fn binary(&mut self, op: BinaryOp, a: ExprId, b: ExprId) -> ExprId {
        let compares = matches!(op, BinaryOp::Eq | BinaryOp::ULt | BinaryOp::SLt);
        self.make(Expr::Binary(op, a, b), if compares { 1 } else { self[a].width })
    }

    pub fn with_constant(&mut self, op: BinaryOp, a: ExprId, value: u128) -> ExprId {
        let b = self.constant(value, self[a].width);
        self.binary(op, a, b)
    }

    pub fn slice(&mut self, a: ExprId, low: u8, width: u8) -> ExprId {
        self.make(Expr::Slice(a, low), width)
    }

    pub fn concat(&mut self, high: ExprId, low: ExprId) -> ExprId {
        self.make(Expr::Concat(high, low), self[high].width + self[low].width)
    }

    pub fn choose(&mut self, condition: ExprId, a: ExprId, b: ExprId) -> ExprId {
        self.make(Expr::Select(condition, a, b), self[a].width)
    }

    /// The conjunction of some conditions, if there are any.
    pub fn all(&mut self, conditions: impl IntoIterator<Item = ExprId>) -> Option<ExprId> {
        conditions.into_iter().reduce(|a, b| self.binary(BinaryOp::And, a, b))
    }

    /// Truncates or extends.
    pub fn resize(&mut self, a: ExprId, width: u8, signed: bool) -> ExprId {
        match (width <= self[a].width, signed) {
            (true, _) => self.slice(a, 0, width),
            (false, true) => self.make(Expr::SignExtend(a), width),
            (false, false) => self.make(Expr::ZeroExtend(a), width),
        }
    }

    /// `old` with its bits from `low` upwards replaced by `value`.
    pub fn insert(&mut self, old: ExprId, low: u8, value: ExprId) -> ExprId {
        let end = low + self[value].width;
        let mut merged = value;
        if low > 0 {
            let below = self.slice(old, 0, low);
            merged = self.concat(merged, below);
        }
        if end < self[old].width {
            let above = self.slice(old, end, self[old].width - end);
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
                replace(self, node).unwrap_or_else(|| self.make(node.expr, node.width));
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
                if expr == node.expr { id } else { self.make(expr, node.width) }
            });
            if new != id {
                changed.insert(id, new);
            }
        }
        for root in roots {
            *root = changed.get(root).copied().unwrap_or(*root);
        }
    }

    pub fn make(&mut self, expr: Expr, width: u8) -> ExprId {
        let node = Node { expr, width };
        if let Some(&id) = self.known.get(&node) {
            return id;
        }
        let reads_nothing = !matches!(expr, Expr::Register(..) | Expr::Memory(_))
            && expr.operands().next().is_some()
            && expr.operands().all(|a| self.value(a).is_some());
        let id = if reads_nothing {
            let value = self.graph.apply(node, |a| self.value(a).unwrap_or(0), &mut NoLeaves);
            self.constant(value, width)
        } else {
            self.simplify(node).unwrap_or_else(|| self.intern(node))
        };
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
