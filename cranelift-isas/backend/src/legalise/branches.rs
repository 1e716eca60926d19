//! Turns the nodes that the machine has no instruction for into calls and branches.

use super::Target;
use super::order::{Late, Placed};
use super::program::{helper_symbol, jump};
use crate::Reason;
use crate::translate::{abi, helper_for};
use ccgen_ir::{Block, BlockId, Call, Callee, Edge, Exit, Function, Location, Node, Op, Ty, Value};
use rustc_hash::FxHashMap;

struct Splitter<'a> {
    function: &'a mut Function,
    late: &'a [Late],
    target: Target<'a>,
    /// The number of users of each node.
    uses: Vec<u32>,
    symbols: FxHashMap<crate::helpers::Helper, u32>,
}

pub(super) fn expand(
    placed: &mut Placed,
    blocks: &[BlockId],
    target: Target,
) -> Result<(), Reason> {
    let Placed { function, late } = placed;
    let uses = if late.contains(&Late::Branch) { count_uses(function, blocks) } else { Vec::new() };
    let mut splitter = Splitter { function, late, target, uses, symbols: FxHashMap::default() };
    blocks.iter().try_for_each(|&block| splitter.block(block))
}

fn count_uses(function: &mut Function, blocks: &[BlockId]) -> Vec<u32> {
    let mut uses = vec![0; function.nodes.len()];
    let mut count = |value: &mut Value| uses[value.index()] += 1;
    for node in &function.nodes {
        node.operands().for_each(|mut operand| count(&mut operand));
        if node.op == Op::Call {
            super::program::call_operands(&mut function.calls[node.imm as usize], &mut count);
        }
    }
    for block in blocks {
        super::program::exit_values(
            &mut function.blocks[block.index()].exit,
            &mut function.calls,
            &mut count,
        );
    }
    uses
}

impl Splitter<'_> {
    fn block(&mut self, mut id: BlockId) -> Result<(), Reason> {
        let late = self.late;
        let block = &mut self.function.blocks[id.index()];
        if block.body.iter().any(|value| late[value.index()] != Late::Nothing) {
            for value in std::mem::take(&mut block.body) {
                match late[value.index()] {
                    Late::Nothing => self.function.blocks[id.index()].body.push(value),
                    Late::Call => self.call(id, value)?,
                    Late::Branch => id = self.select(id, value),
                }
            }
        }
        self.choose_polarity(id);
        Ok(())
    }

    fn call(&mut self, block: BlockId, value: Value) -> Result<(), Reason> {
        let (function, machine) = (&mut *self.function, self.target.machine);
        let node = function.nodes[value.index()];
        let from = function.nodes[node.args[0].index()].ty;
        let missing = || Reason::Internal(format!("no helper computes `{:?}`", node.op));
        let helper =
            helper_for(node.op, node.ty.bits().into(), from.bits().into()).ok_or_else(missing)?;
        let layout = abi::lay_out(&helper.signature(machine.word), machine)?;
        let Location::Register(result) = layout.results[0][0] else {
            return Err(Reason::Unsupported(
                "the calling convention has no result register".into(),
            ));
        };
        let symbol = *self.symbols.entry(helper).or_insert_with(|| {
            function.symbols.push(helper_symbol(helper));
            function.symbols.len() as u32 - 1
        });
        let call = Value::new(function.nodes.len());
        function.nodes.push(Node::new(Op::Call, Ty::I32, &[], function.calls.len() as u64));
        function.locations.push(function.locations[value.index()]);
        function.nodes[value.index()] = Node::new(Op::CallResult, node.ty, &[call], 0);
        function.frame_bytes = function.frame_bytes.max(layout.stack_bytes);
        function.calls.push(Call {
            callee: Callee::Symbol(symbol),
            convention: layout.convention,
            args: layout.parameters.iter().map(|places| places[0]).zip(node.operands()).collect(),
            results: vec![result],
            stack_bytes: layout.stack_bytes,
        });
        function.blocks[block.index()].body.extend([call, value]);
        Ok(())
    }

    /// Takes from the end of a block the pure nodes that only `root` needs.
    fn take_private(&mut self, block: BlockId, root: Value) -> Vec<Value> {
        const WINDOW: usize = 16;
        let (nodes, body) = (&self.function.nodes, &mut self.function.blocks[block.index()].body);
        let (mut wanted, mut taken) = (vec![root], Vec::new());
        for position in (body.len().saturating_sub(WINDOW)..body.len()).rev() {
            let value = body[position];
            if nodes[value.index()].op.is_pure()
                && wanted.contains(&value)
                && self.uses[value.index()] == 1
            {
                wanted.extend(nodes[value.index()].operands());
                taken.push(body.remove(position));
            }
        }
        taken.reverse();
        taken
    }

    /// Ends a block with the branch of a selection, and gives the block where its arms meet.
    fn select(&mut self, head: BlockId, value: Value) -> BlockId {
        let Node { args: [condition, yes, no], ty, .. } = self.function.nodes[value.index()];
        self.function.nodes[value.index()] = Node::new(Op::Param, ty, &[], 0);
        let join = BlockId::new(self.function.blocks.len());
        let block = &mut self.function.blocks[head.index()];
        let (exit, exit_location, cold) =
            (std::mem::take(&mut block.exit), block.exit_location, block.cold);
        let rest = Block { parameters: vec![value], exit, exit_location, cold, ..Block::default() };
        self.function.blocks.push(rest);
        let [taken, otherwise] = [yes, no].map(|arm| {
            let (body, exit) = (self.take_private(head, arm), jump(join, vec![arm]));
            self.function.blocks.push(Block {
                body,
                exit,
                exit_location,
                cold,
                ..Block::default()
            });
            Edge { block: BlockId::new(self.function.blocks.len() - 1), args: Vec::new() }
        });
        self.function.blocks[head.index()].exit = Exit::Branch { condition, taken, otherwise };
        self.choose_polarity(head);
        join
    }

    /// The expander promises a branch on a condition or on its inverse.
    fn choose_polarity(&mut self, block: BlockId) {
        let Function { blocks, nodes, .. } = &mut *self.function;
        let exit = &mut blocks[block.index()].exit;
        let Exit::Branch { condition, taken, otherwise } = exit else { return };
        let Node { op, args: [x, y, _], imm, .. } = nodes[condition.index()];
        let Some(inverse) = op.inverse() else {
            *exit = Exit::Jump(std::mem::take(if imm != 0 { taken } else { otherwise }));
            return;
        };
        let constant = Some(nodes[y.index()]).filter(|it| it.op == Op::Iconst).map(|it| it.imm);
        if !self.target.plan.branches_on(op, nodes[x.index()].ty, constant) {
            nodes[condition.index()].op = inverse;
            std::mem::swap(taken, otherwise);
        }
    }
}
