//! Building nodes, with equal ones merged.

use crate::{Known, Node, Op, Ty, Value};
use hashbrown::HashTable;
use rustc_hash::FxBuildHasher;
use std::hash::BuildHasher;

/// A growing graph of nodes. A node's operands come before it, unless it is redefined.
#[derive(Clone, Debug, Default)]
pub struct Builder {
    nodes: Vec<Node>,
    known: Vec<Known>,
    shared: Vec<bool>,
    assume_shared: bool,
    /// The pure nodes, by their hashes.
    numbers: HashTable<Value>,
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

impl Node {
    /// A node with up to three operands.
    #[inline]
    pub fn new(op: Op, ty: Ty, operands: &[Value], imm: u64) -> Self {
        let args = std::array::from_fn(|n| operands.get(n).copied().unwrap_or(Value::NONE));
        Self { op, ty, args, imm }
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
            numbers: HashTable::with_capacity(nodes),
        }
    }

    /// The value of an operation, in canonical form. Operations that are not pure are never merged.
    pub fn node(&mut self, op: Op, ty: Ty, operands: &[Value], imm: u64) -> Value {
        self.simplified(Node::new(op, ty, operands, imm))
    }

    /// The constant `value`, cut to `ty`.
    pub fn constant(&mut self, ty: Ty, value: u64) -> Value {
        self.exact(Node::new(Op::Iconst, ty, &[], value & ty.mask()))
    }

    /// `op` of two values, with the type of the first.
    pub fn binary(&mut self, op: Op, left: Value, right: Value) -> Value {
        let ty = if op.is_comparison() { Ty::I32 } else { self[left].ty };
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
        let hash = FxBuildHasher.hash_one(node);
        if let Some(&value) = self.numbers.find(hash, |it| self.nodes[it.index()] == node) {
            return value;
        }
        let value = self.unique(node);
        self.numbers
            .insert_unique(hash, value, |it| FxBuildHasher.hash_one(self.nodes[it.index()]));
        value
    }

    /// Adds `node` as it stands, as a value that differs from every other.
    pub fn unique(&mut self, node: Node) -> Value {
        self.known.push(match node.op {
            Op::Iconst => Known::constant(node.ty, node.imm),
            Op::Param | Op::Store(_) => Known::NOTHING,
            _ => self.infer(&node),
        });
        self.shared.push(self.assume_shared);
        self.nodes.push(node);
        Value::new(self.nodes.len() - 1)
    }

    /// What follows for the bits of `node` from what is known of its operands.
    pub fn infer(&self, node: &Node) -> Known {
        let of = |n: usize| self.known.get(node.args[n].index()).copied().unwrap_or(Known::NOTHING);
        Known::of(node, [of(0), of(1), of(2)])
    }

    /// Gives `value` another definition that computes the same. Its operands may come after it.
    pub fn redefine(&mut self, value: Value, node: Node) {
        let old = std::mem::replace(&mut self.nodes[value.index()], node);
        if let Ok(entry) = self.numbers.find_entry(FxBuildHasher.hash_one(old), |&it| it == value) {
            entry.remove();
        }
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
    pub fn is_shared(&self, value: Value) -> bool {
        self.shared[value.index()]
    }
}
