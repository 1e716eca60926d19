//! Building nodes, with equal ones merged.

use crate::table::NodeTable;
use crate::{Function, Known, Node, Op, Ty, Value};

/// A growing graph of nodes. A node's operands come before it, unless it is redefined.
#[derive(Clone, Debug, Default)]
pub struct Builder {
    nodes: Vec<Node>,
    known: Vec<Known>,
    shared: Vec<bool>,
    assume_shared: bool,
    /// The pure nodes, for value numbering.
    numbers: NodeTable,
    /// The constants from [`Builder::separate_constant`].
    separate: NodeTable,
    /// The number of rewrites under way.
    pub(crate) depth: u8,
}

impl std::ops::Index<Value> for Builder {
    type Output = Node;

    #[inline]
    fn index(&self, value: Value) -> &Node {
        &self.nodes[value.index()]
    }
}

impl Builder {
    /// An empty graph.
    pub fn new() -> Self {
        Self::default()
    }

    /// An empty graph for about `nodes` nodes of a program. A value is taken to have other users
    /// until [`Builder::set_shared`] says otherwise, so no rewrite computes it twice.
    pub fn for_program(nodes: usize) -> Self {
        Self {
            nodes: Vec::with_capacity(nodes),
            known: Vec::with_capacity(nodes),
            shared: Vec::with_capacity(nodes),
            assume_shared: true,
            depth: 0,
            numbers: NodeTable::with_capacity(nodes),
            separate: NodeTable::default(),
        }
    }

    /// Takes a floating function's nodes, to add to them. New nodes are merged only with new ones.
    pub fn resume(function: &mut Function) -> Self {
        let (nodes, known) =
            (std::mem::take(&mut function.nodes), std::mem::take(&mut function.known));
        Self { shared: vec![true; nodes.len()], nodes, known, assume_shared: true, ..Self::new() }
    }

    /// Makes these the nodes of a floating function.
    pub fn finish(self, function: &mut Function) {
        (function.nodes, function.known) = (self.nodes, self.known);
    }

    /// The value of an operation, in canonical form. Operations that are not pure are never merged.
    #[inline]
    pub fn node(&mut self, op: Op, ty: Ty, operands: &[Value], imm: u64) -> Value {
        self.simplified(Node::new(op, ty, operands, imm))
    }

    /// The constant `value`, cut to `ty`.
    pub fn constant(&mut self, ty: Ty, value: u64) -> Value {
        let node = Node::new(Op::Iconst, ty, &[], value & ty.mask());
        self.numbers.find(&self.nodes, &node).unwrap_or_else(|vacancy| {
            let value = self.unique_knowing(node, Known::constant(ty, node.imm));
            self.numbers.fill(vacancy, value);
            value
        })
    }

    /// As [`Builder::constant`], but a different node, so that the two can have different roles.
    pub fn separate_constant(&mut self, ty: Ty, value: u64) -> Value {
        let node = Node::new(Op::Iconst, ty, &[], value & ty.mask());
        self.separate.find(&self.nodes, &node).unwrap_or_else(|vacancy| {
            let value = self.unique_knowing(node, Known::constant(ty, node.imm));
            self.separate.fill(vacancy, value);
            value
        })
    }

    /// `op` of two values, with the type of the first.
    pub fn binary(&mut self, op: Op, left: Value, right: Value) -> Value {
        let ty = if op.is_comparison() { self[left].ty.narrowest() } else { self[left].ty };
        self.node(op, ty, &[left, right], 0)
    }

    /// `op` of a value and a constant of its type.
    pub fn with_constant(&mut self, op: Op, left: Value, right: u64) -> Value {
        let right = self.constant(self[left].ty, right);
        self.binary(op, left, right)
    }

    /// The value of `node` as it stands, merged with an equal one if it is pure.
    pub fn exact(&mut self, node: Node) -> Value {
        if !node.op.is_pure() {
            return self.unique(node);
        }
        self.exact_knowing(node, self.infer(&node))
    }

    /// As [`Builder::exact`], for a pure node whose known bits the caller has.
    pub fn exact_knowing(&mut self, node: Node, known: Known) -> Value {
        self.numbers.find(&self.nodes, &node).unwrap_or_else(|vacancy| {
            let value = self.unique_knowing(node, known);
            self.numbers.fill(vacancy, value);
            value
        })
    }

    /// Adds `node` as it stands, as a value that differs from every other.
    pub fn unique(&mut self, node: Node) -> Value {
        self.unique_knowing(node, self.infer(&node))
    }

    /// As [`Builder::unique`], for a node whose known bits the caller has.
    #[inline(always)]
    pub fn unique_knowing(&mut self, node: Node, known: Known) -> Value {
        let value = Value::new(self.nodes.len());
        self.nodes.push(node);
        self.known.push(known);
        self.shared.push(self.assume_shared);
        value
    }

    /// What follows for the bits of `node` from what is known of its operands.
    #[inline]
    pub fn infer(&self, node: &Node) -> Known {
        Known::infer(node, &self.known)
    }

    /// Gives `value` another definition that computes the same. Its operands may come after it.
    pub fn redefine(&mut self, value: Value, node: Node) {
        self.nodes[value.index()] = node;
    }

    /// All nodes, indexed by [`Value`].
    #[inline]
    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    /// The value of an `Iconst`.
    #[inline]
    pub fn as_constant(&self, value: Value) -> Option<u64> {
        self.nodes.get(value.index()).filter(|node| node.op == Op::Iconst).map(|node| node.imm)
    }

    /// The other operand and the constant, if `value` is `op` of the two.
    #[inline]
    pub fn as_with_constant(&self, op: Op, value: Value) -> Option<(Value, u64)> {
        let node = &self[value];
        if node.op == op { Some((node.args[0], self.as_constant(node.args[1])?)) } else { None }
    }

    /// What is known of a value's bits.
    #[inline]
    pub fn known(&self, value: Value) -> Known {
        self.known[value.index()]
    }

    /// Replaces what is known of a value, for the nodes that are built from now on.
    #[inline]
    pub fn assume(&mut self, value: Value, known: Known) {
        self.known[value.index()] = known;
    }

    /// Says whether a value has more than one user.
    #[inline]
    pub fn set_shared(&mut self, value: Value, shared: bool) {
        self.shared[value.index()] = shared;
    }

    /// Whether a value may have more than one user.
    #[inline]
    pub fn is_shared(&self, value: Value) -> bool {
        self.shared[value.index()]
    }
}
