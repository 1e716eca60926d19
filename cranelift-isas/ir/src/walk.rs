//! Ways to visit and change the uses and the edges of a function.

use crate::{
    Block, BlockId, Call, Callee, Cfg, Edge, Exit, Function, Handler, Known, Node, Op, Role, Ty,
    Value,
};
use smallvec::SmallVec;

impl std::ops::Index<Value> for Function {
    type Output = Node;

    #[inline]
    fn index(&self, value: Value) -> &Node {
        &self.nodes[value.index()]
    }
}

impl std::ops::Index<BlockId> for Function {
    type Output = Block;

    #[inline]
    fn index(&self, block: BlockId) -> &Block {
        &self.blocks[block.index()]
    }
}

impl std::ops::IndexMut<BlockId> for Function {
    #[inline]
    fn index_mut(&mut self, block: BlockId) -> &mut Block {
        &mut self.blocks[block.index()]
    }
}

impl BlockId {
    /// The block at which a function starts.
    pub const ENTRY: Self = Self(0);
}

impl Edge {
    /// An edge without arguments.
    #[inline]
    pub fn to(block: BlockId) -> Self {
        Self { block, args: Vec::new() }
    }
}

impl Call {
    /// Visits the arguments, and then the address of an indirect call.
    #[inline]
    pub fn for_each_operand(&self, mut visit: impl FnMut(Value)) {
        self.args.iter().for_each(|&(_, value)| visit(value));
        if let Callee::Address(value) = self.callee {
            visit(value);
        }
    }

    /// As [`Call::for_each_operand`], to change them.
    #[inline]
    pub fn for_each_operand_mut(&mut self, mut visit: impl FnMut(&mut Value)) {
        self.args.iter_mut().for_each(|(_, value)| visit(value));
        if let Callee::Address(value) = &mut self.callee {
            visit(value);
        }
    }
}

impl Exit {
    /// A jump with these arguments.
    #[inline]
    pub fn jump(block: BlockId, args: Vec<Value>) -> Self {
        Self::Jump(Edge { block, args })
    }

    /// Whether no correct run of a program gets here.
    #[inline]
    pub fn is_fatal(&self) -> bool {
        matches!(self, Self::Trap(_) | Self::Unreachable)
    }

    /// The edges that can carry arguments: those of a jump or a branch.
    #[inline]
    pub fn edges(&self) -> impl Iterator<Item = &Edge> {
        let (mut first, mut second) = match self {
            Self::Jump(edge) => (Some(edge), None),
            Self::Branch { taken, otherwise, .. } => (Some(taken), Some(otherwise)),
            _ => (None, None),
        };
        std::iter::from_fn(move || std::mem::replace(&mut first, second.take()))
    }

    /// As [`Exit::edges`], to change them.
    #[inline]
    pub fn edges_mut(&mut self) -> impl Iterator<Item = &mut Edge> {
        let (mut first, mut second) = match self {
            Self::Jump(edge) => (Some(edge), None),
            Self::Branch { taken, otherwise, .. } => (Some(taken), Some(otherwise)),
            _ => (None, None),
        };
        std::iter::from_fn(move || std::mem::replace(&mut first, second.take()))
    }

    /// Visits what the exit reads itself, which leaves out the arguments of its edges.
    #[inline]
    pub fn for_each_operand(&self, calls: &[Call], mut visit: impl FnMut(Value)) {
        match self {
            Self::Branch { condition: value, .. } | Self::Table { address: value, .. } => {
                visit(*value)
            }
            Self::Return(results) => results.iter().for_each(|&(_, value)| visit(value)),
            Self::TailCall { call } => calls[*call as usize].for_each_operand(visit),
            Self::TryCall { call, handlers, .. } => {
                calls[*call as usize].for_each_operand(&mut visit);
                for handler in handlers {
                    if let Handler::Context(value) = handler {
                        visit(*value);
                    }
                }
            }
            Self::Jump(_) | Self::Trap(_) | Self::Unreachable => {}
        }
    }

    /// As [`Exit::for_each_operand`], to change them.
    #[inline]
    pub fn for_each_operand_mut(&mut self, calls: &mut [Call], mut visit: impl FnMut(&mut Value)) {
        match self {
            Self::Branch { condition: value, .. } | Self::Table { address: value, .. } => {
                visit(value)
            }
            Self::Return(results) => results.iter_mut().for_each(|(_, value)| visit(value)),
            Self::TailCall { call } => calls[*call as usize].for_each_operand_mut(visit),
            Self::TryCall { call, handlers, .. } => {
                calls[*call as usize].for_each_operand_mut(&mut visit);
                for handler in handlers {
                    if let Handler::Context(value) = handler {
                        visit(value);
                    }
                }
            }
            Self::Jump(_) | Self::Trap(_) | Self::Unreachable => {}
        }
    }

    /// Visits the arguments of the edges, and then the exit's own operands.
    #[inline]
    pub fn for_each_use(&self, calls: &[Call], mut visit: impl FnMut(Value)) {
        for edge in self.edges() {
            edge.args.iter().for_each(|&arg| visit(arg));
        }
        self.for_each_operand(calls, visit);
    }

    /// As [`Exit::for_each_use`], to change them.
    #[inline]
    pub fn for_each_use_mut(&mut self, calls: &mut [Call], mut visit: impl FnMut(&mut Value)) {
        for edge in self.edges_mut() {
            edge.args.iter_mut().for_each(&mut visit);
        }
        self.for_each_operand_mut(calls, visit);
    }
}

impl Function {
    /// The role of a node.
    #[inline]
    pub fn role(&self, value: Value) -> Role {
        self.roles.get(value.index()).copied().unwrap_or_default()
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

    /// Visits what a node reads, the arguments of a call too.
    #[inline]
    pub fn for_each_operand(&self, value: Value, visit: impl FnMut(Value)) {
        match &self[value] {
            Node { op: Op::Call, imm, .. } => self.calls[*imm as usize].for_each_operand(visit),
            node => node.for_each_operand(visit),
        }
    }

    /// Visits all that a block's exit reads, the arguments of its edges too.
    #[inline]
    pub fn for_each_exit_operand(&self, block: BlockId, visit: impl FnMut(Value)) {
        self[block].exit.for_each_use(&self.calls, visit);
    }

    /// Visits the blocks that may run next: one for each edge, and each target of a table or
    /// handler of a call once.
    #[inline]
    pub fn for_each_successor(&self, block: BlockId, mut visit: impl FnMut(BlockId)) {
        match &self[block].exit {
            Exit::Jump(edge) => visit(edge.block),
            Exit::Branch { taken, otherwise, .. } => {
                visit(taken.block);
                visit(otherwise.block);
            }
            Exit::Table { table, .. } => {
                distinct(self.tables[*table as usize].clone()).into_iter().for_each(visit)
            }
            Exit::TryCall { normal, handlers, .. } => {
                visit(*normal);
                let caught = handlers.iter().filter_map(|handler| match handler {
                    Handler::Catch(_, block) => Some(*block),
                    Handler::Context(_) => None,
                });
                distinct(caught.collect()).into_iter().for_each(visit)
            }
            Exit::Return(_) | Exit::TailCall { .. } | Exit::Trap(_) | Exit::Unreachable => {}
        }
    }

    /// The blocks that [`Function::for_each_successor`] visits.
    pub fn successors(&self, block: BlockId) -> SmallVec<[BlockId; 4]> {
        let mut blocks = SmallVec::new();
        self.for_each_successor(block, |next| blocks.push(next));
        blocks
    }

    /// Adds a block.
    #[inline]
    pub fn add_block(&mut self, block: Block) -> BlockId {
        self.blocks.push(block);
        BlockId::new(self.blocks.len() - 1)
    }

    /// Adds a node as it stands, of which nothing is known. The caller gives it its place.
    pub fn add_node(&mut self, node: Node, location: u32) -> Value {
        let value = Value::new(self.nodes.len());
        self.nodes.push(node);
        if self.stage == crate::Stage::Floating {
            self.known.push(Known::NOTHING);
        } else {
            self.locations.push(location);
        }
        value
    }

    /// Joins each block to the one that alone jumps to it, if the jump has no arguments.
    pub fn merge_blocks(&mut self, cfg: &mut Cfg) {
        cfg.find_edges(self);
        let mut is_changed = false;
        for &id in cfg.order() {
            while let Exit::Jump(Edge { block: next, ref args }) = self[id].exit
                && args.is_empty()
                && cfg.predecessors(next).len() == 1
            {
                let mut next = std::mem::take(&mut self[next]);
                let block = &mut self[id];
                match block.body.is_empty() {
                    true => block.body = next.body,
                    false => block.body.append(&mut next.body),
                }
                block.cold |= next.cold && id != BlockId::ENTRY;
                (block.exit, block.exit_location) = (next.exit, next.exit_location);
                is_changed = true;
            }
        }
        if is_changed {
            cfg.invalidate();
        }
    }

    /// Empties the blocks that cannot be reached, so that they name no node that has gone.
    pub fn clear_unreachable(&mut self, cfg: &Cfg) {
        for (index, block) in self.blocks.iter_mut().enumerate() {
            if !cfg.is_reachable(BlockId::new(index)) {
                *block = Block::default();
            }
        }
    }

    /// Gives a block one more parameter.
    pub fn add_parameter(&mut self, block: BlockId, ty: Ty) -> Value {
        let value = self.add_node(Node::new(Op::Param, ty, &[], 0), self[block].exit_location);
        self[block].parameters.push(value);
        value
    }
}

fn distinct(mut blocks: Vec<BlockId>) -> Vec<BlockId> {
    blocks.sort_unstable();
    blocks.dedup();
    blocks
}
