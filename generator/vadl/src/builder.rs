//! Builds graphs in which equal expressions are one node and constants are folded.

use ccgen_model::{BinaryOp, Expr, ExprId, Graph, Leaves, Node, UnaryOp, mask};
use rustc_hash::FxHashMap;

/// The state in which everything reads as zero.
pub struct Reset;

impl Leaves for Reset {}

/// A graph under construction.
#[derive(Default)]
pub struct Builder {
    pub graph: Graph,
    known: FxHashMap<Node, ExprId>,
}

impl Builder {
    pub fn width(&self, id: ExprId) -> u8 {
        self.graph[id].width
    }

    /// The value of a constant.
    pub fn value(&self, id: ExprId) -> Option<u128> {
        if let Expr::Const(value) = self.graph[id].expr { Some(value) } else { None }
    }

    /// Any expression, simplified only if all its operands are constant.
    pub fn node(&mut self, expr: Expr, width: u8) -> ExprId {
        let mut node = Node { expr, width };
        let reads_state =
            matches!(expr, Expr::Register(..) | Expr::Memory(_) | Expr::Relocated(..));
        if !reads_state
            && expr.operands().next().is_some()
            && expr.operands().all(|operand| self.value(operand).is_some())
        {
            let value = |operand| self.value(operand).unwrap_or(0);
            node.expr = Expr::Const(self.graph.apply(node, value, &mut Reset));
        }
        *self.known.entry(node).or_insert_with(|| self.graph.push(node.expr, width))
    }

    pub fn constant(&mut self, value: u128, width: u8) -> ExprId {
        self.node(Expr::Const(value & mask(width)), width)
    }

    pub fn truth(&mut self, value: bool) -> ExprId {
        self.constant(value.into(), 1)
    }

    pub fn unary(&mut self, op: UnaryOp, a: ExprId) -> ExprId {
        match self.graph[a].expr {
            Expr::Unary(inner, x) if inner == op && matches!(op, UnaryOp::Not | UnaryOp::Neg) => x,
            _ => self.node(Expr::Unary(op, a), self.width(a)),
        }
    }

    pub fn not(&mut self, a: ExprId) -> ExprId {
        self.unary(UnaryOp::Not, a)
    }

    pub fn and(&mut self, a: ExprId, b: ExprId) -> ExprId {
        self.binary(BinaryOp::And, a, b)
    }

    pub fn or(&mut self, a: ExprId, b: ExprId) -> ExprId {
        self.binary(BinaryOp::Or, a, b)
    }

    pub fn equals(&mut self, a: ExprId, value: u128) -> ExprId {
        if value > mask(self.width(a)) {
            return self.truth(false);
        }
        let value = self.constant(value, self.width(a));
        self.binary(BinaryOp::Eq, a, value)
    }

    /// A constant operand of a commutative operation ends up on the right.
    pub fn binary(&mut self, op: BinaryOp, a: ExprId, b: ExprId) -> ExprId {
        use BinaryOp::*;
        let swaps = matches!(op, Add | Mul | And | Or | Xor | Eq) && self.value(a).is_some();
        let (a, b) = if swaps { (b, a) } else { (a, b) };
        let width = self.width(a);
        match (op, self.value(b)) {
            (Add | Sub | Or | Xor | Shl | LShr | AShr | Rotl | Rotr, Some(0)) | (Mul, Some(1)) => a,
            (And | Mul, Some(0)) => b,
            (And, Some(ones)) if ones == mask(width) => a,
            (Or, Some(ones)) if ones == mask(width) => b,
            (And | Or, _) if a == b => a,
            (Eq, _) if a == b => self.truth(true),
            (Eq, Some(1)) if width == 1 => a,
            (Eq, Some(0)) if width == 1 => self.not(a),
            (Eq | ULt | SLt, _) => self.node(Expr::Binary(op, a, b), 1),
            _ => self.node(Expr::Binary(op, a, b), width),
        }
    }

    pub fn select(&mut self, condition: ExprId, a: ExprId, b: ExprId) -> ExprId {
        match (self.graph[condition].expr, self.value(a), self.value(b)) {
            (Expr::Const(0), ..) => b,
            (Expr::Const(_), ..) => a,
            _ if a == b => a,
            (Expr::Unary(UnaryOp::Not, opposite), ..) => self.select(opposite, b, a),
            (_, Some(1), Some(0)) if self.width(a) == 1 => condition,
            (_, Some(0), Some(1)) if self.width(a) == 1 => self.not(condition),
            _ => self.node(Expr::Select(condition, a, b), self.width(a)),
        }
    }

    pub fn slice(&mut self, a: ExprId, low: u8, width: u8) -> ExprId {
        let end = low + width;
        match self.graph[a].expr {
            _ if width == self.width(a) => a,
            Expr::Slice(x, inner) => self.slice(x, inner + low, width),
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
            Expr::Binary(BinaryOp::Shl, _, count)
                if self
                    .value(count)
                    .is_some_and(|n| n % u128::from(self.width(a)) >= end.into()) =>
            {
                self.constant(0, width)
            }
            _ => self.node(Expr::Slice(a, low), width),
        }
    }

    pub fn sign(&mut self, a: ExprId) -> ExprId {
        self.slice(a, self.width(a) - 1, 1)
    }

    /// The two widths must not add up to over 128.
    pub fn concat(&mut self, high: ExprId, low: ExprId) -> ExprId {
        let width = self.width(high) + self.width(low);
        match (self.graph[high].expr, self.graph[low].expr) {
            (Expr::Const(0), _) => self.resize(low, width, false),
            (Expr::Slice(x, above), Expr::Slice(y, below))
                if x == y && above == below + self.width(low) =>
            {
                self.slice(x, below, width)
            }
            _ => self.node(Expr::Concat(high, low), width),
        }
    }

    /// The pieces of a value, each a lowest bit and a length, joined with the first highest.
    pub fn gather(&mut self, a: ExprId, pieces: &[(u8, u8)]) -> ExprId {
        let pieces: Vec<ExprId> =
            pieces.iter().map(|&(low, width)| self.slice(a, low, width)).collect();
        pieces.into_iter().reduce(|high, low| self.concat(high, low)).unwrap_or(a)
    }

    /// Truncates or extends.
    pub fn resize(&mut self, a: ExprId, width: u8, signed: bool) -> ExprId {
        match self.graph[a].expr {
            _ if width <= self.width(a) => self.slice(a, 0, width),
            Expr::ZeroExtend(x) => self.node(Expr::ZeroExtend(x), width),
            Expr::SignExtend(x) if signed => self.node(Expr::SignExtend(x), width),
            _ if signed => self.node(Expr::SignExtend(a), width),
            _ => self.node(Expr::ZeroExtend(a), width),
        }
    }

    /// The same expression with every register read as zero.
    pub fn at_reset(&mut self, root: ExprId) -> ExprId {
        let mut rebuilt = FxHashMap::default();
        for id in self.graph.reachable([root]) {
            let Node { expr, width } = self.graph[id];
            let new = match expr.map(|operand| rebuilt[&operand]) {
                Expr::Register(..) => self.constant(0, width),
                Expr::Select(condition, a, b) => self.select(condition, a, b),
                expr => self.node(expr, width),
            };
            rebuilt.insert(id, new);
        }
        rebuilt[&root]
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
}
