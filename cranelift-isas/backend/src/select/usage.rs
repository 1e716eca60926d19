//! What selection must know of a function before it starts: who uses what, and in which order.

use ccgen_ir::{Access, BlockId, Callee, Exit, Function, Handler, Node, Op, Value};
use smallvec::SmallVec;

#[derive(Clone, Copy, Default)]
pub(super) struct Facts {
    pub uses: u32,
    /// Two nodes with the same number have no side effect, and no block's end, between them.
    pub epoch: u32,
    /// The same, counting only what may change the pinned register.
    pub pinned_epoch: u32,
    pub loop_depth: u8,
    /// Whether some use can only take it in a register.
    pub in_register: bool,
}

pub(super) struct Usage {
    pub values: Vec<Facts>,
    /// The facts that hold at each block's exit.
    pub exits: Vec<Facts>,
    pub predecessors: Vec<u32>,
    /// The block that follows each in the layout, those that only trap aside.
    pub next: Vec<Option<BlockId>>,
    /// Whether each block traps, and does nothing before.
    pub only_traps: Vec<bool>,
    /// Whether a call may come before each block's exit.
    pub after_call: Vec<bool>,
    /// Whether each block returns, and does nothing before.
    pub only_returns: Vec<bool>,
    /// The blocks, each before those that dominate it.
    pub postorder: Vec<BlockId>,
}

/// Whether a node must be emitted, and in its place, even if nothing uses it.
pub(super) fn has_effect(node: &Node) -> bool {
    match node.op {
        Op::Load(_) => Access::from(node.imm).trap.is_some(),
        Op::Store(_) | Op::AtomicLoad(_) | Op::AtomicStore(_) | Op::AtomicRmw(..) => true,
        Op::AtomicCas(_) | Op::Fence | Op::SetPinned | Op::Call => true,
        _ => false,
    }
}

/// The blocks that an exit leads to. Those of a table are listed once each.
pub(super) fn successors(function: &Function, exit: &Exit) -> SmallVec<[BlockId; 2]> {
    match exit {
        Exit::Jump(edge) => SmallVec::from_slice(&[edge.block]),
        Exit::Branch { taken, otherwise, .. } => [taken.block, otherwise.block].into(),
        Exit::Table { table, .. } => {
            let mut blocks = function.tables[*table as usize].clone();
            blocks.sort_unstable();
            blocks.dedup();
            blocks.into()
        }
        Exit::TryCall { normal, handlers, .. } => {
            let mut blocks: SmallVec<_> = [*normal].into_iter().collect();
            for handler in handlers {
                match handler {
                    Handler::Catch(_, block) if !blocks.contains(block) => blocks.push(*block),
                    _ => {}
                }
            }
            blocks
        }
        _ => SmallVec::new(),
    }
}

fn after_calls(function: &Function) -> Vec<bool> {
    let calls = |id: &BlockId| {
        let block = &function.blocks[id.index()];
        matches!(block.exit, Exit::TryCall { .. })
            || block.body.iter().any(|value| function.nodes[value.index()].op == Op::Call)
    };
    let mut after_call = vec![false; function.blocks.len()];
    let mut pending: Vec<_> = function.layout.iter().copied().filter(calls).collect();
    while let Some(id) = pending.pop() {
        if !std::mem::replace(&mut after_call[id.index()], true) {
            pending.extend(successors(function, &function.blocks[id.index()].exit));
        }
    }
    after_call
}

impl Usage {
    pub fn new(function: &Function) -> Self {
        let only_traps = function.blocks.iter().map(|block| {
            let mut body = block.body.iter().map(|value| &function.nodes[value.index()]);
            matches!(block.exit, Exit::Trap(_)) && !body.any(has_effect)
        });
        let only_traps: Vec<bool> = only_traps.collect();
        let mut next = vec![None; function.blocks.len()];
        let placed = function.layout.iter().filter(|id| !only_traps[id.index()]);
        for (before, &after) in placed.clone().zip(placed.skip(1)) {
            next[before.index()] = Some(after);
        }
        let mut this = Self {
            next,
            only_traps,
            after_call: after_calls(function),
            only_returns: function
                .blocks
                .iter()
                .map(|block| block.body.is_empty() && matches!(block.exit, Exit::Return(_)))
                .collect(),
            values: vec![Facts::default(); function.nodes.len()],
            exits: vec![Facts::default(); function.blocks.len()],
            predecessors: vec![0; function.blocks.len()],
            postorder: Vec::with_capacity(function.layout.len()),
        };
        this.order(function);
        let mut now = Facts::default();
        for position in 0..this.postorder.len() {
            let id = this.postorder[position];
            let block = &function.blocks[id.index()];
            now.epoch += 1;
            now.pinned_epoch += 1;
            now.loop_depth = block.loop_depth;
            for &value in block.parameters.iter().chain(&block.body) {
                let node = &function.nodes[value.index()];
                let facts = &mut this.values[value.index()];
                *facts = Facts { uses: facts.uses, in_register: facts.in_register, ..now };
                now.epoch += u32::from(has_effect(node));
                now.pinned_epoch += u32::from(matches!(node.op, Op::SetPinned | Op::Call));
                node.operands().for_each(|operand| this.values[operand.index()].uses += 1);
                match node.op {
                    Op::Store(_) | Op::SetPinned => {
                        this.values[node.args[0].index()].in_register = true;
                    }
                    Op::Call => this.call(function, node.imm as u32),
                    _ => {}
                }
            }
            this.exits[id.index()] = now;
            this.exit(function, &block.exit);
        }
        this
    }

    fn order(&mut self, function: &Function) {
        let visit = |id: BlockId| (id, successors(function, &function.blocks[id.index()].exit));
        let mut stack = vec![visit(function.layout[0])];
        while let Some((id, rest)) = stack.last_mut() {
            match rest.pop() {
                Some(next) => {
                    self.predecessors[next.index()] += 1;
                    if self.predecessors[next.index()] == 1 {
                        stack.push(visit(next));
                    }
                }
                None => {
                    self.postorder.push(*id);
                    stack.pop();
                }
            }
        }
    }

    fn whole(&mut self, value: Value) {
        let facts = &mut self.values[value.index()];
        facts.uses += 1;
        facts.in_register = true;
    }

    fn call(&mut self, function: &Function, call: u32) {
        let call = &function.calls[call as usize];
        call.args.iter().for_each(|arg| self.whole(arg.1));
        if let Callee::Address(address) = call.callee {
            self.whole(address);
        }
    }

    fn exit(&mut self, function: &Function, exit: &Exit) {
        match exit {
            Exit::Jump(edge) => edge.args.iter().for_each(|&arg| self.whole(arg)),
            Exit::Branch { condition, taken, otherwise } => {
                self.values[condition.index()].uses += 1;
                taken.args.iter().chain(&otherwise.args).for_each(|&arg| self.whole(arg));
            }
            Exit::Table { address, .. } => self.whole(*address),
            Exit::Return(results) => results.iter().for_each(|result| self.whole(result.1)),
            Exit::TailCall { call } => self.call(function, *call),
            Exit::TryCall { call, handlers, .. } => {
                self.call(function, *call);
                for handler in handlers {
                    if let Handler::Context(context) = handler {
                        self.whole(*context);
                    }
                }
            }
            Exit::Trap(_) | Exit::Unreachable => {}
        }
    }
}
