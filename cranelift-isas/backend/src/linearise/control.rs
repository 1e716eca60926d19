//! Turns the nodes that the machine has no instruction for into calls and branches.
//!
//! Until now they were pure, so that they could be merged, hoisted and dropped like any other.

use crate::Reason;
use crate::context::Context;
use crate::helpers::Routine;
use crate::translate::abi::{self, Layout};
use ccgen_ir::{
    Block, BlockId, Call, Callee, Cfg, Edge, Exit, Function, Location, Node, Op, Role, Value,
};
use rustc_hash::FxHashMap;
use std::collections::hash_map::Entry;

/// How far back in a block the nodes of a selection's arm are looked for.
const ARM_WINDOW: usize = 16;

/// How to call a helper.
struct Linkage {
    symbol: u32,
    layout: Layout,
}

struct Splitter<'a> {
    function: &'a mut Function,
    context: Context<'a>,
    /// The number of uses of each node, if any selection branches.
    uses: Vec<u32>,
    helpers: FxHashMap<Routine, Linkage>,
    changes_edges: bool,
}

pub(crate) fn add_control_flow(
    function: &mut Function,
    cfg: &mut Cfg,
    context: Context,
) -> Result<(), Reason> {
    cfg.find_edges(function);
    let has = |wanted: Role| function.roles.iter().fold(false, |any, &role| any | (role == wanted));
    let (has_calls, has_branches) = (has(Role::Helper), has(Role::Branching));
    let uses = if has_branches { count_uses(function, cfg) } else { Vec::new() };
    let mut splitter =
        Splitter { function, context, uses, helpers: FxHashMap::default(), changes_edges: false };
    for &block in cfg.order() {
        let last = if has_calls || has_branches { splitter.split(block)? } else { block };
        splitter.choose_polarity(last);
    }
    if splitter.changes_edges {
        cfg.invalidate();
    }
    Ok(())
}

fn count_uses(function: &Function, cfg: &Cfg) -> Vec<u32> {
    let mut uses = vec![0; function.nodes.len()];
    let mut count = |value: Value| uses[value.index()] += 1;
    for &block in cfg.order() {
        function[block].body.iter().for_each(|&value| function.for_each_operand(value, &mut count));
        function.for_each_exit_operand(block, &mut count);
    }
    uses
}

impl Splitter<'_> {
    /// Gives the block that now has this one's exit.
    fn split(&mut self, mut id: BlockId) -> Result<BlockId, Reason> {
        let is_late =
            |&value: &Value| matches!(self.function.role(value), Role::Helper | Role::Branching);
        let Some(first) = self.function[id].body.iter().position(is_late) else { return Ok(id) };
        for value in self.function[id].body.split_off(first) {
            match self.function.role(value) {
                Role::Helper => self.call(id, value)?,
                Role::Branching => id = self.select(id, value),
                _ => self.function[id].body.push(value),
            }
        }
        Ok(id)
    }

    fn call(&mut self, block: BlockId, value: Value) -> Result<(), Reason> {
        let (function, machine) = (&mut *self.function, self.context.machine);
        let node = function[value];
        let (to, from) = (node.ty.bits().into(), function[node.args[0]].ty.bits().into());
        let missing = || Reason::Internal(format!("no helper computes `{}`", node.op));
        let helper = Routine::for_operation(node.op, to, from).ok_or_else(missing)?;
        let Linkage { symbol, layout } = match self.helpers.entry(helper) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                let layout = abi::lay_out(&helper.signature(machine.word), machine)?;
                function.symbols.push(helper.symbol());
                new.insert(Linkage { symbol: function.symbols.len() as u32 - 1, layout })
            }
        };
        let Location::Register(result) = layout.results[0][0] else {
            return Err(Reason::Unsupported(
                "the calling convention has no result register".into(),
            ));
        };
        let call = Node::new(Op::Call, machine.word.narrowest(), &[], function.calls.len() as u64);
        let call = function.add_node(call, function.locations[value.index()]);
        function.nodes[value.index()] = Node::new(Op::CallResult, node.ty, &[call], 0);
        function.roles[value.index()] = Role::Instruction;
        function.frame_bytes = function.frame_bytes.max(layout.stack_bytes);
        function.calls.push(Call {
            callee: Callee::Symbol(*symbol),
            convention: layout.convention,
            args: layout.parameters.iter().map(|places| places[0]).zip(node.operands()).collect(),
            results: vec![result],
            stack_bytes: layout.stack_bytes,
        });
        function[block].body.extend([call, value]);
        Ok(())
    }

    /// Takes from the end of a block the pure nodes that only `root` needs.
    fn take_private(&mut self, block: BlockId, root: Value) -> Vec<Value> {
        let (nodes, body) = (&self.function.nodes, &mut self.function.blocks[block.index()].body);
        let (mut wanted, mut taken) = (vec![root], Vec::new());
        for position in (body.len().saturating_sub(ARM_WINDOW)..body.len()).rev() {
            let (value, node) = (body[position], &nodes[body[position].index()]);
            if node.op.is_pure() && wanted.contains(&value) && self.uses[value.index()] == 1 {
                wanted.extend(node.operands());
                taken.push(body.remove(position));
            }
        }
        taken.reverse();
        taken
    }

    /// Ends a block with the branch of a selection, and gives the block where its arms meet.
    fn select(&mut self, head: BlockId, value: Value) -> BlockId {
        let Node { args: [condition, yes, no], ty, .. } = self.function[value];
        self.function.nodes[value.index()] = Node::new(Op::Param, ty, &[], 0);
        self.function.roles[value.index()] = Role::Instruction;
        let exit = std::mem::take(&mut self.function[head].exit);
        let Block { exit_location, cold, .. } = self.function[head];
        let like_head = || Block { exit_location, cold, ..Block::default() };
        let join = self.function.add_block(Block { parameters: vec![value], exit, ..like_head() });
        let [taken, otherwise] = [yes, no].map(|arm| {
            let (body, exit) = (self.take_private(head, arm), Exit::jump(join, vec![arm]));
            Edge::to(self.function.add_block(Block { body, exit, ..like_head() }))
        });
        self.function[head].exit = Exit::Branch { condition, taken, otherwise };
        self.choose_polarity(head);
        self.changes_edges = true;
        join
    }

    /// The expander promises a branch on a condition or on its inverse, or else a constant.
    fn choose_polarity(&mut self, block: BlockId) {
        let Function { blocks, nodes, .. } = &mut *self.function;
        let exit = &mut blocks[block.index()].exit;
        let Exit::Branch { condition, taken, otherwise } = exit else { return };
        let Node { op, args: [x, y, _], imm, .. } = nodes[condition.index()];
        let Some(inverse) = op.inverse() else {
            *exit = Exit::Jump(std::mem::take(if imm != 0 { taken } else { otherwise }));
            self.changes_edges = true;
            return;
        };
        let constant = Some(nodes[y.index()]).filter(|it| it.op == Op::Iconst).map(|it| it.imm);
        let Node { op: tested, ty, .. } = nodes[x.index()];
        if !tested.is_link() && !self.context.legality.branches_on(op, ty, constant) {
            nodes[condition.index()].op = inverse;
            std::mem::swap(taken, otherwise);
            self.changes_edges = true;
        }
    }
}
