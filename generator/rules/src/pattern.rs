//! Trees of IR operations.

use ccgen_ir::{Builder, Node, Op, Ty, Value};
use rustc_hash::FxHashMap;

/// What a rule matches. Its leaves are `Param`s, `Immediate`s and `Iconst`s.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Pattern {
    /// The nodes, operands first and the root last.
    pub nodes: Vec<Node>,
}

impl std::ops::Index<Value> for Pattern {
    type Output = Node;

    fn index(&self, value: Value) -> &Node {
        &self.nodes[value.index()]
    }
}

pub(crate) fn is_constant(op: Op) -> bool {
    matches!(op, Op::Iconst | Op::Immediate)
}

impl Pattern {
    /// The tree at `root`, numbered so that equal trees compare equal.
    pub(crate) fn of(nodes: &[Node], root: Value) -> Self {
        fn copy(
            from: &[Node],
            at: Value,
            to: &mut Pattern,
            done: &mut FxHashMap<Value, Value>,
        ) -> Value {
            if let Some(&copied) = done.get(&at) {
                return copied;
            }
            let mut node = from[at.index()];
            for operand in node.args.iter_mut().filter(|operand| **operand != Value::NONE) {
                *operand = copy(from, *operand, to, done);
            }
            to.nodes.push(node);
            done.insert(at, to.root());
            to.root()
        }
        let mut pattern = Self::default();
        copy(nodes, root, &mut pattern, &mut FxHashMap::default());
        pattern
    }

    /// One operation on register operands.
    pub(crate) fn single(op: Op, ty: Ty, operands: &[Ty]) -> Self {
        let params =
            operands.iter().enumerate().map(|(n, &ty)| Node::new(Op::Param, ty, &[], n as u64));
        let values: Vec<Value> = (0..operands.len()).map(Value::new).collect();
        Self { nodes: params.chain([Node::new(op, ty, &values, 0)]).collect() }
    }

    /// The node at the top.
    pub fn root(&self) -> Value {
        Value::new(self.nodes.len() - 1)
    }

    /// The operation at the top.
    pub fn top(&self) -> Node {
        self[self.root()]
    }

    /// The number of operations.
    pub(crate) fn size(&self) -> usize {
        self.nodes.iter().filter(|node| node.args[0] != Value::NONE).count()
    }

    /// Whether it has a vector, or an operation on lanes.
    pub(crate) fn has_lanes(&self) -> bool {
        self.nodes.iter().any(|node| node.ty.is_vector() || matches!(node.op, Op::Lanes(..)))
    }

    /// Whether each node is used once, so that any values match.
    pub(crate) fn is_general(&self) -> bool {
        let mut used = rustc_hash::FxHashSet::default();
        self.nodes.iter().flat_map(Node::operands).all(|operand| used.insert(operand))
    }

    /// Builds the tree again through the simplifier, offering each node to `replace`.
    pub(crate) fn build(
        &self,
        builder: &mut Builder,
        mut replace: impl FnMut(&mut Builder, Value, Node) -> Option<Value>,
    ) -> Value {
        let mut values: Vec<Value> = Vec::new();
        for (at, node) in self.nodes.iter().enumerate() {
            let operands: Vec<Value> = node.operands().map(|a| values[a.index()]).collect();
            let node = Node::new(node.op, node.ty, &operands, node.imm);
            let value = replace(builder, Value::new(at), node);
            values
                .push(value.unwrap_or_else(|| builder.node(node.op, node.ty, &operands, node.imm)));
        }
        values[self.root().index()]
    }

    pub(crate) fn rewritten(
        &self,
        replace: impl FnMut(&mut Builder, Value, Node) -> Option<Value>,
    ) -> Self {
        let mut builder = Builder::new();
        let root = self.build(&mut builder, replace);
        Self::of(builder.nodes(), root)
    }

    /// The same tree with one node changed and nothing simplified.
    pub(crate) fn edited(&self, edit: impl FnOnce(&mut Vec<Node>)) -> Self {
        let mut nodes = self.nodes.clone();
        edit(&mut nodes);
        Self::of(&nodes, self.root())
    }

    /// The numbers of the leaves of one kind, in order of appearance.
    pub(crate) fn leaves(&self, op: Op) -> impl Iterator<Item = u64> {
        self.nodes.iter().filter(move |node| node.op == op).map(|node| node.imm)
    }
}
