//! Orders each block's nodes so that few values are alive at once.
//!
//! A node is computed when something needs it, or sooner if it is the last user of a value. A load
//! that cannot trap waits in the same way, until the next effect that might change memory.

use super::cfg::Cfg;
use super::place::{Homes, Kind, leaves};
use super::program::{call_operands, edges, exit_values, is_plain_load};
use crate::lists::Lists;
use ccgen_expand::Expander;
use ccgen_ir::{BlockId, Call, Exit, Function, Node, Op, Value};
use smallvec::SmallVec;

/// How many nodes a constant of one instruction is kept for, before it is made again.
const CONSTANT_REACH: usize = 100;

/// What a node must still become.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Late {
    Nothing,
    Call,
    Branch,
}

/// A function with every node in a block.
pub(super) struct Placed {
    pub function: Function,
    pub late: Vec<Late>,
}

/// A place where a node has been computed.
#[derive(Clone, Copy)]
struct Instance {
    value: Value,
    block: BlockId,
    /// For a constant that may be made again, the number of calls before it.
    calls: Option<u32>,
}

struct Orderer<'a> {
    expander: &'a Expander<'a>,
    homes: &'a Homes,
    cfg: &'a Cfg,
    calls: Vec<Call>,
    old_locations: Vec<u32>,
    nodes: Vec<Node>,
    locations: Vec<u32>,
    late: Vec<Late>,
    instances: Lists<Instance>,
    calls_made: u32,

    block: BlockId,
    location: u32,
    body: Vec<Value>,
    /// The arguments of the block's edges, sorted.
    passed: Vec<Value>,

    /// Whether a node of this block is yet to be emitted.
    pending: Vec<bool>,
    /// How many uses in this block are yet to be emitted, and the floating users.
    remaining: Vec<u32>,
    users: Lists<Value>,
    /// The nodes that may have become the last user of a value.
    candidates: Vec<Value>,
    stack: Vec<(Value, bool)>,
}

pub(super) fn order(
    expander: &Expander,
    mut function: Function,
    homes: &Homes,
    cfg: &Cfg,
) -> Placed {
    let count = expander.graph.nodes().len();
    let room = count + count / 4 + 8;
    let mut orderer = Orderer {
        expander,
        homes,
        cfg,
        calls: std::mem::take(&mut function.calls),
        old_locations: std::mem::take(&mut function.locations),
        nodes: Vec::with_capacity(room),
        locations: Vec::with_capacity(room),
        late: Vec::with_capacity(room),
        instances: Lists::new(count),
        calls_made: 0,
        block: BlockId(0),
        location: 0,
        body: Vec::with_capacity(64),
        passed: Vec::with_capacity(16),
        pending: vec![false; count],
        remaining: vec![0; count],
        users: Lists::new(count),
        candidates: Vec::with_capacity(64),
        stack: Vec::with_capacity(32),
    };
    for id in cfg.tree_order() {
        orderer.block(id, &mut function.blocks[id.index()]);
    }
    let Orderer { nodes, locations, late, calls, .. } = orderer;
    Placed { function: Function { nodes, locations, calls, ..function }, late }
}

impl Orderer<'_> {
    fn kind(&self, value: Value) -> Kind {
        self.homes.kinds[value.index()]
    }

    fn add_leaf(&self, value: Value, found: &mut SmallVec<[Value; 4]>) {
        match self.kind(value) {
            Kind::Part => leaves(self.expander, &self.homes.kinds, value, found),
            Kind::Constant(_) => {}
            _ => found.push(value),
        }
    }

    fn leaves(&self, value: Value) -> SmallVec<[Value; 4]> {
        let (mut found, node) = (SmallVec::new(), &self.expander.graph[value]);
        leaves(self.expander, &self.homes.kinds, value, &mut found);
        if node.op == Op::Call {
            let call = &self.calls[node.imm as usize];
            call.args.iter().for_each(|&(_, arg)| self.add_leaf(arg, &mut found));
            if let ccgen_ir::Callee::Address(address) = call.callee {
                self.add_leaf(address, &mut found);
            }
        }
        found
    }

    fn block(&mut self, id: BlockId, block: &mut ccgen_ir::Block) {
        let graph = &self.expander.graph;
        (self.block, self.location) = (id, block.exit_location);
        for parameter in &mut block.parameters {
            *parameter = self.define(*parameter, graph[*parameter], None);
        }
        self.body.clear();
        self.passed.clear();
        self.passed.extend(edges(&block.exit).flat_map(|edge| &edge.args));
        self.passed.sort_unstable();
        let mut floating = SmallVec::<[Value; 32]>::new();
        self.homes.nodes.iter(id.index()).for_each(|value| floating.push(value));
        let (mut exit_roots, mut exit_leaves) = (SmallVec::<[Value; 8]>::new(), SmallVec::new());
        exit_values(&mut block.exit, &mut self.calls, |value| exit_roots.push(*value));
        exit_roots.iter().for_each(|&root| self.add_leaf(root, &mut exit_leaves));
        exit_leaves.iter().for_each(|leaf| self.remaining[leaf.index()] += 1);
        for &value in block.body.iter().chain(&floating) {
            self.pending[value.index()] = true;
            for leaf in self.leaves(value) {
                self.remaining[leaf.index()] += 1;
                if self.kind(value) == Kind::Floating {
                    self.users.push(leaf.index(), value);
                }
            }
        }
        self.candidates.extend(floating.iter().rev());
        let waiting = self.effects(&block.body);
        self.location = block.exit_location;
        let mut tested = SmallVec::new();
        if let Exit::Branch { condition, .. } = block.exit {
            self.add_leaf(condition, &mut tested);
        }
        self.finish_block(waiting, &floating, &tested);
        for constant in self.homes.constants.iter(id.index()) {
            self.hold(constant);
        }
        let mut calls = std::mem::take(&mut self.calls);
        exit_values(&mut block.exit, &mut calls, |value| *value = self.operand(*value));
        self.calls = calls;
        self.calls_made += u32::from(matches!(block.exit, Exit::TryCall { .. }));
        exit_leaves.iter().for_each(|leaf| self.release(*leaf));
        self.candidates.clear();
        block.body.clone_from(&self.body);
    }

    /// Emits the effects, and gives the loads at the end that nothing has needed yet.
    fn effects<'b>(&mut self, effects: &'b [Value]) -> &'b [Value] {
        let (graph, mut first_waiting) = (&self.expander.graph, 0);
        for (position, &effect) in effects.iter().enumerate() {
            let node = &graph[effect];
            if is_plain_load(node) {
                continue;
            }
            if node.op != Op::CallResult {
                self.location = self.old_locations[effect.index()];
                self.emit_last_users();
                let mut operands = self.leaves(effect);
                operands.sort_by_key(|it| std::cmp::Reverse(self.homes.heights[it.index()]));
                operands.into_iter().for_each(|operand| self.demand(operand));
            }
            if !matches!(node.op, Op::Load(_) | Op::GetPinned) {
                effects[first_waiting..position].iter().for_each(|&load| self.demand(load));
                first_waiting = position;
            }
            self.emit(effect);
        }
        &effects[first_waiting..]
    }

    /// Whether a node only moves a parameter on, for the exit to pass.
    fn is_step(&self, value: Value) -> bool {
        let graph = &self.expander.graph;
        self.passed.binary_search(&value).is_ok()
            && self.homes.heights[value.index()] <= 1
            && self
                .leaves(value)
                .iter()
                .all(|&leaf| graph[leaf].op == Op::Param || !self.dies_here(leaf))
    }

    fn dies_here(&self, value: Value) -> bool {
        self.homes.last_use[value.index()] == self.block
    }

    /// Emits what is left. The steps of a loop come last, so that each can replace its old value,
    /// and that which the exit tests is the very last, so that the two may become one instruction.
    fn finish_block(&mut self, loads: &[Value], floating: &[Value], tested: &[Value]) {
        self.emit_last_users();
        for &value in floating.iter().chain(loads) {
            if self.users.iter(value.index()).next().is_none() && !self.is_step(value) {
                self.demand(value);
            }
        }
        let mut last = SmallVec::<[Value; 4]>::new();
        for &value in loads.iter().chain(floating) {
            match tested.contains(&value) && self.is_step(value) {
                true => last.push(value),
                false => self.demand(value),
            }
        }
        last.into_iter().for_each(|value| self.demand(value));
    }

    /// Emits a node after what it needs, the longest chain first.
    fn demand(&mut self, root: Value) {
        if !self.pending[root.index()] {
            return;
        }
        self.stack.push((root, false));
        while let Some((value, is_ready)) = self.stack.pop() {
            if !self.pending[value.index()] {
                continue;
            }
            if is_ready {
                self.emit(value);
                self.emit_last_users();
                continue;
            }
            self.stack.push((value, true));
            let start = self.stack.len();
            for &operand in self.leaves(value).iter().rev().filter(|it| self.pending[it.index()]) {
                self.stack.push((operand, false));
            }
            self.stack[start..].sort_by_key(|operand| self.homes.heights[operand.0.index()]);
        }
    }

    fn emit_last_users(&mut self) {
        while let Some(value) = self.candidates.pop() {
            if !self.pending[value.index()]
                || self.expander.needs_helper(value)
                || self.is_step(value)
            {
                continue;
            }
            let leaves = self.leaves(value);
            let dies = |leaf: &Value| {
                self.dies_here(*leaf)
                    && self.remaining[leaf.index()] as usize
                        == leaves.iter().filter(|it| *it == leaf).count()
            };
            if leaves.iter().all(|leaf| !self.pending[leaf.index()]) && leaves.iter().any(dies) {
                self.emit(value);
            }
        }
    }

    fn release(&mut self, leaf: Value) {
        self.remaining[leaf.index()] -= 1;
        match self.remaining[leaf.index()] {
            0 => self.users.clear(leaf.index()),
            1 => self.candidates.extend(self.users.iter(leaf.index())),
            _ => {}
        }
    }

    /// Emits a node whose leaves are there.
    fn emit(&mut self, value: Value) {
        let (node, location) = (self.expander.graph[value], self.location);
        self.pending[value.index()] = false;
        self.leaves(value).into_iter().for_each(|leaf| self.release(leaf));
        if !node.op.is_pure() {
            self.location = self.old_locations[value.index()];
        }
        if node.op == Op::Call {
            let mut calls = std::mem::take(&mut self.calls);
            call_operands(&mut calls[node.imm as usize], |arg| *arg = self.operand(*arg));
            self.calls = calls;
        }
        let new = self.renamed(node);
        let new = self.define(value, new, None);
        if self.expander.needs_helper(value) {
            self.late[new.index()] = Late::Call;
        } else if self.expander.needs_branch(value) {
            self.late[new.index()] = Late::Branch;
        }
        self.calls_made += u32::from(node.op == Op::Call || self.expander.needs_helper(value));
        self.candidates.extend(self.users.iter(value.index()));
        self.location = location;
    }

    fn renamed(&mut self, mut node: Node) -> Node {
        // A condition comes last, directly before its user.
        for arg in node.args.iter_mut().rev().filter(|arg| **arg != Value::NONE) {
            *arg = self.operand(*arg);
        }
        node
    }

    fn push(&mut self, node: Node) -> Value {
        let value = Value::new(self.nodes.len());
        self.nodes.push(node);
        self.locations.push(self.location);
        self.late.push(Late::Nothing);
        self.body.push(value);
        value
    }

    fn define(&mut self, old: Value, node: Node, calls: Option<u32>) -> Value {
        let value = self.push(node);
        self.instances.push(old.index(), Instance { value, block: self.block, calls });
        value
    }

    /// The latest instance that dominates this block. Blocks come in the dominator tree's order, so
    /// one that does not will serve no later block either.
    fn instance(&mut self, old: Value) -> Option<Instance> {
        loop {
            let instance = self.instances.iter(old.index()).next()?;
            if self.cfg.dominates(instance.block, self.block) {
                return Some(instance);
            }
            self.instances.pop(old.index());
        }
    }

    /// Makes a constant for the whole of the loop that follows.
    fn hold(&mut self, constant: Value) {
        let value = self.operand(constant);
        let calls = None;
        self.instances.push(constant.index(), Instance { value, block: self.block, calls });
    }

    /// Whether keeping a constant since `instance` is cheaper than making it again.
    fn is_at_hand(&self, instance: Instance, cost: u8) -> bool {
        let Some(calls) = instance.calls else { return true };
        let (cfg, here) = (self.cfg, self.block);
        match cfg[here].header.filter(|&header| !cfg.dominates(header, instance.block)) {
            // A constant that a loop has room for is held, and not only at hand.
            Some(_) => false,
            None => {
                let distance = self.nodes.len() - instance.value.index();
                calls == self.calls_made && distance <= CONSTANT_REACH * usize::from(cost)
            }
        }
    }

    fn operand(&mut self, old: Value) -> Value {
        let node = self.expander.graph[old];
        match (self.kind(old), self.instance(old)) {
            (Kind::Part, _) => {
                let node = self.renamed(node);
                self.push(node)
            }
            (Kind::Constant(cost), instance) => {
                match instance.filter(|&it| self.is_at_hand(it, cost)) {
                    Some(instance) => instance.value,
                    None => {
                        let node = self.renamed(node);
                        self.define(old, node, Some(self.calls_made))
                    }
                }
            }
            (_, instance) => instance.expect("a node is placed above all its users").value,
        }
    }
}
