//! Orders each block's nodes so that few values are alive at once, and numbers them in that order.
//!
//! Effects keep their order. A floating node is emitted when something needs it, its longest chain
//! of inputs first as Sethi and Ullman would have it, or sooner if it is the last user of a value.
//! A load that cannot trap waits in the same way, until the next effect that might change memory.
//!
//! Blocks are visited down the dominator tree, so the latest copy of a node is the one that
//! dominates its user.

use super::code_motion::Placement;
use super::dependences::{Dependences, Kind};
use crate::lists::Lists;
use ccgen_ir::{Block, BlockId, Call, Cfg, Exit, Function, Node, Op, Role, Stage, Value};
use smallvec::SmallVec;

/// How many nodes a constant of one instruction is kept for, before it is rematerialised.
const CONSTANT_REACH: usize = 100;

/// A place where a constant has been made.
#[derive(Clone, Copy)]
struct Instance {
    value: Value,
    block: BlockId,
    /// The number of calls before it, unless it is held for a loop.
    calls: Option<u32>,
}

#[derive(Clone, Copy)]
struct State {
    /// Its latest copy.
    new: Value,
    /// How many uses in this block are yet to be emitted.
    remaining: u32,
    /// Whether it belongs in this block, and is yet to be emitted.
    is_pending: bool,
    /// Whether it only moves a parameter on, for the exit to pass.
    is_step: bool,
}

struct Orderer<'a> {
    old: &'a Function,
    cfg: &'a Cfg,
    dependences: &'a Dependences,
    placement: &'a Placement,
    calls: Vec<Call>,
    nodes: Vec<Node>,
    locations: Vec<u32>,
    roles: Vec<Role>,
    states: Vec<State>,
    instances: Lists<Instance>,
    calls_made: u32,

    block: BlockId,
    location: u32,
    /// The floating nodes of this block that use each value.
    users: Lists<Value>,
    /// The nodes that may have become the last user of a value.
    candidates: Vec<Value>,
    /// The nodes that are demanded, and whether their inputs have been.
    stack: Vec<(Value, bool)>,
    /// While a tile is emitted, the copies of its parts and constants.
    in_tile: Option<Vec<(Value, Value)>>,
}

pub(super) fn order(
    function: &mut Function,
    cfg: &Cfg,
    dependences: &Dependences,
    placement: &Placement,
) {
    let old = Function {
        nodes: std::mem::take(&mut function.nodes),
        roles: std::mem::take(&mut function.roles),
        locations: std::mem::take(&mut function.locations),
        ..Function::default()
    };
    let count = old.nodes.len();
    let room = count + count / 4 + 8;
    let mut orderer = Orderer {
        old: &old,
        cfg,
        dependences,
        placement,
        calls: std::mem::take(&mut function.calls),
        nodes: Vec::with_capacity(room),
        locations: Vec::with_capacity(room),
        roles: Vec::with_capacity(room),
        states: vec![
            State { new: Value::NONE, remaining: 0, is_pending: false, is_step: false };
            count
        ],
        instances: Lists::new(count),
        calls_made: 0,
        block: BlockId::ENTRY,
        location: 0,
        users: Lists::new(count),
        candidates: Vec::with_capacity(64),
        stack: Vec::with_capacity(32),
        in_tile: None,
    };
    let mut floating = Vec::with_capacity(64);
    for id in cfg.dominator_order() {
        floating.clear();
        placement.nodes.iter(id.index()).for_each(|value| floating.push(value));
        orderer.block(id, &mut function[id], &floating);
    }
    Orderer {
        nodes: function.nodes,
        locations: function.locations,
        roles: function.roles,
        calls: function.calls,
        ..
    } = orderer;
    (function.stage, function.known) = (Stage::Scheduled, Vec::new());
}

impl Orderer<'_> {
    #[inline]
    fn state(&mut self, value: Value) -> &mut State {
        &mut self.states[value.index()]
    }

    fn block(&mut self, id: BlockId, block: &mut Block, floating: &[Value]) {
        let dependences = self.dependences;
        (self.block, self.location) = (id, block.exit_location);
        for parameter in &mut block.parameters {
            let new = self.push(self.old[*parameter], Role::Instruction);
            self.state(*parameter).new = new;
            *parameter = new;
        }
        let first = self.nodes.len() as u32;
        if !block.body.is_empty() || !floating.is_empty() {
            let mut read_by_exit = SmallVec::<[Value; 16]>::new();
            let mut read = |input| read_by_exit.push(input);
            block.exit.for_each_use(&self.calls, |it| dependences.for_each_register(it, &mut read));
            read_by_exit.iter().for_each(|&input| self.state(input).remaining += 1);
            self.survey(block, floating);
            let waiting = self.effects(&block.body);
            self.location = block.exit_location;
            self.finish_block(waiting, floating, &block.exit);
            for input in read_by_exit {
                self.state(input).remaining = 0;
                self.users.clear(input.index());
            }
            self.candidates.clear();
        }
        for constant in self.placement.constants.iter(id.index()) {
            let value = self.operand(constant);
            self.instances.push(constant.index(), Instance { value, block: id, calls: None });
        }
        let mut calls = std::mem::take(&mut self.calls);
        block.exit.for_each_use_mut(&mut calls, |value| *value = self.operand(*value));
        self.calls = calls;
        self.calls_made += u32::from(matches!(block.exit, Exit::TryCall { .. }));
        block.body.clear();
        block.body.extend((first..self.nodes.len() as u32).map(Value));
    }

    /// Notes who uses what in a block, and which of its nodes are steps.
    fn survey(&mut self, block: &Block, floating: &[Value]) {
        let dependences = self.dependences;
        for &effect in &block.body {
            *self.state(effect) = State { is_pending: true, is_step: false, ..*self.state(effect) };
            dependences.inputs(effect).iter().for_each(|&input| self.state(input).remaining += 1);
        }
        for &value in floating {
            *self.state(value) = State { is_pending: true, is_step: false, ..*self.state(value) };
            for &input in dependences.inputs(value) {
                self.state(input).remaining += 1;
                self.users.push(input.index(), value);
            }
        }
        self.candidates.extend(floating.iter().rev());
        for edge in block.exit.edges() {
            for &arg in &edge.args {
                let frees_nothing =
                    |&it: &Value| self.old[it].op == Op::Param || !self.dies_here(it);
                self.state(arg).is_step = dependences[arg].height <= 1
                    && dependences.inputs(arg).iter().all(frees_nothing);
            }
        }
    }

    /// Emits the effects, and gives the loads at the end that nothing has needed yet.
    fn effects<'b>(&mut self, effects: &'b [Value]) -> &'b [Value] {
        let (dependences, mut first_waiting) = (self.dependences, 0);
        for (position, &effect) in effects.iter().enumerate() {
            let node = &self.old[effect];
            if node.is_plain_load() {
                continue;
            }
            // Nothing may come between a call and its results.
            if node.op != Op::CallResult {
                self.location = self.old.locations[effect.index()];
                self.emit_last_users();
                self.push_inputs(dependences.inputs(effect));
                self.drain();
            }
            if !matches!(node.op, Op::Load(_) | Op::GetPinned) {
                effects[first_waiting..position].iter().for_each(|&load| self.demand(load));
                first_waiting = position;
            }
            self.emit(effect);
        }
        &effects[first_waiting..]
    }

    fn dies_here(&self, value: Value) -> bool {
        self.placement.last_use[value.index()] == self.block
    }

    /// Emits what is left. The steps of a loop come last, so that each can replace its old value,
    /// and that which the exit tests is the very last, so that the two may become one instruction.
    fn finish_block(&mut self, loads: &[Value], floating: &[Value], exit: &Exit) {
        self.emit_last_users();
        for values in [floating, loads] {
            for &value in values {
                let State { is_pending, is_step, .. } = *self.state(value);
                if is_pending && !is_step && self.users.is_empty(value.index()) {
                    self.demand(value);
                }
            }
        }
        let tested = match *exit {
            Exit::Branch { condition, .. } => self.dependences.inputs(condition),
            _ => &[],
        };
        let mut last = SmallVec::<[Value; 2]>::new();
        for values in [loads, floating] {
            for &value in values {
                match *self.state(value) {
                    State { is_pending: false, .. } => {}
                    State { is_step: true, .. } if tested.contains(&value) => last.push(value),
                    _ => self.demand(value),
                }
            }
        }
        last.into_iter().for_each(|value| self.demand(value));
    }

    /// Emits a node after what it needs.
    #[inline]
    fn demand(&mut self, root: Value) {
        if self.state(root).is_pending {
            self.stack.push((root, false));
            self.drain();
        }
    }

    /// Demands the pending inputs, with the longest chain on top of the stack.
    #[inline]
    fn push_inputs(&mut self, inputs: &[Value]) {
        let start = self.stack.len();
        for &input in inputs.iter().rev() {
            if self.state(input).is_pending {
                self.stack.push((input, false));
            }
        }
        if self.stack.len() > start + 1 {
            self.stack[start..].sort_by_key(|input| self.dependences[input.0].height);
        }
    }

    fn drain(&mut self) {
        while let Some((value, is_ready)) = self.stack.pop() {
            if !self.state(value).is_pending {
                continue;
            }
            if is_ready {
                self.emit(value);
                self.emit_last_users();
            } else {
                self.stack.push((value, true));
                self.push_inputs(self.dependences.inputs(value));
            }
        }
    }

    /// Emits the candidates that are ready and free a register. A call frees none.
    fn emit_last_users(&mut self) {
        while let Some(value) = self.candidates.pop() {
            let State { is_pending, is_step, .. } = *self.state(value);
            if !is_pending || is_step {
                continue;
            }
            let inputs = self.dependences.inputs(value);
            let is_ready = inputs.iter().all(|input| !self.states[input.index()].is_pending);
            let dies = |&input: &Value| {
                let remaining = self.states[input.index()].remaining as usize;
                self.dies_here(input)
                    && (remaining == 1
                        || remaining == inputs.iter().filter(|&&it| it == input).count())
            };
            if is_ready && inputs.iter().any(dies) && self.old.role(value) != Role::Helper {
                self.emit(value);
            }
        }
    }

    #[inline]
    fn nominate_users(&mut self, value: Value) {
        for user in self.users.iter(value.index()) {
            if self.states[user.index()].is_pending {
                self.candidates.push(user);
            }
        }
    }

    /// Emits a node whose inputs are there.
    fn emit(&mut self, value: Value) {
        let (node, role, location) = (&self.old[value], self.old.role(value), self.location);
        self.state(value).is_pending = false;
        for &input in self.dependences.inputs(value) {
            self.state(input).remaining -= 1;
            match self.state(input).remaining {
                0 => self.users.clear(input.index()),
                1 => self.nominate_users(input),
                _ => {}
            }
        }
        if self.dependences[value].kind == Kind::Pinned {
            self.location = self.old.locations[value.index()];
        }
        if node.op == Op::Call {
            let mut calls = std::mem::take(&mut self.calls);
            calls[node.imm as usize].for_each_operand_mut(|arg| *arg = self.operand(*arg));
            self.calls = calls;
        }
        self.state(value).new = self.copy(value);
        let leaves = node.op == Op::Call && self.calls[node.imm as usize].leaves();
        self.calls_made += u32::from(leaves || role == Role::Helper);
        self.nominate_users(value);
        self.location = location;
    }

    /// Appends a copy of a node, after copies of its parts and of the constants that it needs.
    fn copy(&mut self, old: Value) -> Value {
        let (mut node, role) = (self.old[old], self.old.role(old));
        let outer = (role == Role::TileRoot).then(|| self.in_tile.replace(Vec::new()));
        // A condition comes last, directly before its user.
        for position in [2, 1, 0] {
            if node.args[position] != Value::NONE {
                node.args[position] = self.operand(node.args[position]);
            }
        }
        if let Some(outer) = outer {
            self.in_tile = outer;
        }
        self.push(node, role)
    }

    #[inline]
    fn push(&mut self, node: Node, role: Role) -> Value {
        self.nodes.push(node);
        self.locations.push(self.location);
        self.roles.push(role);
        Value::new(self.nodes.len() - 1)
    }

    #[inline]
    fn operand(&mut self, old: Value) -> Value {
        match self.dependences[old].kind {
            Kind::Pinned | Kind::Floating => self.state(old).new,
            Kind::Part if self.in_tile.is_none() => self.copy(old),
            kind => self.remade(old, kind),
        }
    }

    /// A tile's rule may need two operands to be the same value, so in one nothing is made twice.
    fn remade(&mut self, old: Value, kind: Kind) -> Value {
        if let Some(&(_, new)) = self.in_tile.iter().flatten().find(|copy| copy.0 == old) {
            return new;
        }
        let new = match kind {
            Kind::Constant(cost) => self.constant(old, cost),
            _ => self.copy(old),
        };
        self.in_tile.iter_mut().for_each(|copies| copies.push((old, new)));
        new
    }

    fn constant(&mut self, old: Value, cost: u8) -> Value {
        // An instance that does not dominate this block will serve no later block either.
        let latest = loop {
            let latest = self.instances.iter(old.index()).next();
            if latest.is_none_or(|it| self.cfg.dominates(it.block, self.block)) {
                break latest;
            }
            self.instances.pop(old.index());
        };
        if let Some(instance) = latest.filter(|&it| self.is_at_hand(it, cost)) {
            return instance.value;
        }
        let (value, calls) = (self.copy(old), Some(self.calls_made));
        self.instances.push(old.index(), Instance { value, block: self.block, calls });
        value
    }

    /// Whether keeping a constant since `instance` is cheaper than making it again. One from
    /// outside the loop would take a register throughout, which code motion has decided against.
    fn is_at_hand(&self, instance: Instance, cost: u8) -> bool {
        let Some(calls) = instance.calls else { return true };
        let distance = self.nodes.len() - instance.value.index();
        self.cfg[self.block].header.is_none_or(|it| self.cfg.dominates(it, instance.block))
            && calls == self.calls_made
            && distance <= CONSTANT_REACH * usize::from(cost)
    }
}
