//! What selection must know of a function before it starts: who uses what, and in which order.

use ccgen_ir::{BlockId, Exit, Function, Node, Op, Value};

/// How a value is used, and where it is defined.
#[derive(Clone, Copy, Default)]
pub(super) struct ValueUsage {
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
    pub values: Vec<ValueUsage>,
    /// What holds at each block's exit.
    pub exits: Vec<ValueUsage>,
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

fn after_calls(function: &Function) -> Vec<bool> {
    let calls = |id: &BlockId| {
        let block = &function.blocks[id.index()];
        matches!(block.exit, Exit::TryCall { .. })
            || block.body.iter().any(|&value| function.is_real_call(value))
    };
    let mut after_call = vec![false; function.blocks.len()];
    let mut pending: Vec<_> = function.layout.iter().copied().filter(calls).collect();
    while let Some(id) = pending.pop() {
        if !std::mem::replace(&mut after_call[id.index()], true) {
            pending.extend(function.successors(id));
        }
    }
    after_call
}

/// Whether the function never sets the pinned register, and every read says that no call does.
fn keeps_pinned(function: &Function) -> bool {
    !function.nodes.iter().any(|it| it.op == Op::SetPinned || it.op == Op::GetPinned && it.imm == 0)
}

impl Usage {
    pub fn new(function: &Function) -> Self {
        let only_traps = function.blocks.iter().map(|block| {
            let mut body = block.body.iter().map(|value| &function.nodes[value.index()]);
            matches!(block.exit, Exit::Trap(_)) && !body.any(Node::has_effect)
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
            values: vec![ValueUsage::default(); function.nodes.len()],
            exits: vec![ValueUsage::default(); function.blocks.len()],
            predecessors: vec![0; function.blocks.len()],
            postorder: Vec::with_capacity(function.layout.len()),
        };
        this.order(function);
        let (mut now, pinned_varies) = (ValueUsage::default(), !keeps_pinned(function));
        for position in 0..this.postorder.len() {
            let id = this.postorder[position];
            let block = &function.blocks[id.index()];
            now.epoch += 1;
            now.pinned_epoch += u32::from(pinned_varies);
            now.loop_depth = block.loop_depth;
            for &value in block.parameters.iter().chain(&block.body) {
                let node = &function.nodes[value.index()];
                let usage = &mut this.values[value.index()];
                *usage = ValueUsage { uses: usage.uses, in_register: usage.in_register, ..now };
                now.epoch += u32::from(node.has_effect());
                now.pinned_epoch += u32::from(
                    pinned_varies && (node.op == Op::SetPinned || function.is_real_call(value)),
                );
                node.for_each_operand(|operand| this.values[operand.index()].uses += 1);
                match node.op {
                    Op::Store(_) | Op::SetPinned => {
                        this.values[node.args[0].index()].in_register = true;
                    }
                    Op::Call => function.for_each_operand(value, |operand| this.whole(operand)),
                    _ => {}
                }
            }
            this.exits[id.index()] = now;
            match block.exit {
                // Only a branch can fold what it reads.
                Exit::Branch { condition, .. } => {
                    this.values[condition.index()].uses += 1;
                    block.exit.edges().flat_map(|edge| &edge.args).for_each(|&arg| this.whole(arg));
                }
                _ => function.for_each_exit_operand(id, |operand| this.whole(operand)),
            }
        }
        this
    }

    fn order(&mut self, function: &Function) {
        let visit = |id: BlockId| (id, function.successors(id));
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
        let usage = &mut self.values[value.index()];
        usage.uses += 1;
        usage.in_register = true;
    }
}
