//! Builds the function's live nodes again through an [`Expander`], which makes each legal.
//!
//! A backward sweep finds the nodes that are needed as values. That leaves out a comparison that is
//! only branched on, a sum that is only an address, and the inside of a tile: their users expand
//! those with themselves. A forward sweep then expands each needed node after its inputs.

use super::tiles::{self, Match};
use crate::Reason;
use crate::context::Context;
use ccgen_expand::{Expander, Legality};
use ccgen_ir::{Cfg, Exit, Function, Node, Op, Ty, Value};
use rustc_hash::FxHashMap;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Progress {
    Unneeded,
    Needed,
    Expanded,
}

/// What is known of an old node.
#[derive(Clone, Copy)]
struct State {
    progress: Progress,
    /// Whether a loop that is not cold uses it.
    in_loop: bool,
    /// Whether it is needed for more than one node or root.
    is_shared: bool,
    /// Whether it is needed as anything but the base of addresses.
    is_operand: bool,
    /// For the base of addresses, whether they have different offsets.
    has_neighbours: bool,
    /// For the base of addresses, one of them.
    address: Value,
    new: Value,
    /// The positions of the expander's effects that it became.
    first_effect: u32,
    end_of_effects: u32,
}

struct Legaliser<'a> {
    old: &'a Function,
    legality: &'a Legality,
    word: Ty,
    expander: Expander<'a>,
    states: Vec<State>,
    tiles: FxHashMap<Value, Match<'a>>,
    /// Whether any node comes before one of its inputs.
    is_reordered: bool,
}

/// The error for an operation that the expander could not build, if there was one.
pub(super) fn check(expander: &mut Expander) -> Result<(), Reason> {
    let Some((op, ty)) = expander.take_failure() else { return Ok(()) };
    Err(Reason::Unsupported(format!("no instructions of this machine can supply `{op}.{ty}`")))
}

pub(crate) fn expand(
    function: &mut Function,
    cfg: &mut Cfg,
    context: Context,
) -> Result<(), Reason> {
    cfg.find_loops(function);
    function.clear_unreachable(cfg);
    // The blocks are rewritten while the nodes are read, so the two are parted meanwhile.
    let old = Function {
        nodes: std::mem::take(&mut function.nodes),
        known: std::mem::take(&mut function.known),
        locations: std::mem::take(&mut function.locations),
        ..Function::default()
    };
    let count = old.nodes.len();
    let unneeded = State {
        progress: Progress::Unneeded,
        in_loop: false,
        is_shared: false,
        is_operand: false,
        has_neighbours: false,
        address: Value::NONE,
        new: Value::NONE,
        first_effect: 0,
        end_of_effects: 0,
    };
    let mut legaliser = Legaliser {
        old: &old,
        legality: context.legality,
        word: context.machine.word,
        expander: Expander::new(context.legality, count + count * 3 / 4 + 8),
        states: vec![unneeded; count],
        tiles: FxHashMap::default(),
        is_reordered: false,
    };
    legaliser.mark_roots(function, cfg);
    legaliser.mark_inputs();
    legaliser.expand_nodes();
    legaliser.rewrite_blocks(function, cfg);
    check(&mut legaliser.expander)?;
    legaliser.expander.finish(function);
    Ok(())
}

impl State {
    #[inline]
    fn need(&mut self, in_loop: bool, is_base: bool) {
        self.is_operand |= !is_base;
        self.is_shared = self.progress == Progress::Needed;
        self.progress = Progress::Needed;
        self.in_loop |= in_loop;
    }
}

impl Legaliser<'_> {
    /// Marks what parameters, effects and exits need.
    fn mark_roots(&mut self, function: &Function, cfg: &Cfg) {
        for &id in cfg.order() {
            let block = &function[id];
            let in_loop = cfg[id].header.is_some() && !block.cold;
            let mut need = |value: Value| self.states[value.index()].need(in_loop, false);
            block.parameters.iter().for_each(|&value| need(value));
            for &effect in &block.body {
                need(effect);
                if let Node { op: Op::Call, imm, .. } = self.old[effect] {
                    function.calls[imm as usize].for_each_operand(&mut need);
                }
            }
            for edge in block.exit.edges() {
                edge.args.iter().for_each(|&value| need(value));
            }
            match block.exit {
                Exit::Branch { condition, .. } => self.old[condition].for_each_operand(need),
                ref exit => exit.for_each_operand(&function.calls, need),
            }
        }
    }

    /// Visits the values from which a node is expanded.
    #[inline(always)]
    fn for_each_input(
        old: &Function,
        tiles: &FxHashMap<Value, Match>,
        value: Value,
        mut visit: impl FnMut(Value),
    ) {
        let node = &old[value];
        let base = |address| old.as_with_constant(Op::Iadd, address).map_or(address, |sum| sum.0);
        let [x, y, z] = node.args;
        match node.op {
            _ if x == Value::NONE => {}
            _ if let Some(tile) = tiles.get(&value) => tile.operands().for_each(visit),
            Op::Select => [old[x].args[0], old[x].args[1], y, z].into_iter().for_each(visit),
            Op::Load(_) => visit(base(x)),
            Op::Store(_) => {
                visit(x);
                visit(base(y));
            }
            _ => node.for_each_operand(visit),
        }
    }

    /// The backward sweep. The pass on induction variables may leave an operand after its user. The
    /// sweep has then passed it, and visits it at once.
    fn mark_inputs(&mut self) {
        let Self { old, legality, states, tiles, is_reordered, .. } = self;
        let (counts_addresses, mut passed) =
            (legality.has_indexed_loads() || legality.has_scaled_indices(), Vec::new());
        for cursor in (0..states.len()).rev().map(Value::new) {
            let mut next =
                Some(cursor).filter(|it| states[it.index()].progress == Progress::Needed);
            while let Some(value) = next {
                let (node, in_loop) = (&old[value], states[value.index()].in_loop);
                if !legality.tiles(node.op).is_empty() {
                    tiles.extend(tiles::find(old, legality, value).map(|tile| (value, tile)));
                }
                let mut own_base = Value::NONE;
                if counts_addresses
                    && let Some(address) = node.op.address_operand().map(|it| node.args[it])
                    && let Some((base, _)) = old.as_with_constant(Op::Iadd, address)
                {
                    own_base = base;
                    let base = &mut states[base.index()];
                    base.has_neighbours |= base.address != Value::NONE && base.address != address;
                    base.address = address;
                }
                Self::for_each_input(old, tiles, value, |input| {
                    let state = &mut states[input.index()];
                    *is_reordered |= input > value;
                    if input > cursor
                        && (state.progress == Progress::Unneeded || in_loop && !state.in_loop)
                    {
                        passed.push(input);
                    }
                    state.need(in_loop, input == own_base);
                });
                next = passed.pop();
            }
        }
    }

    /// The forward sweep. A node that comes before one of its inputs waits for that.
    fn expand_nodes(&mut self) {
        let mut waiting = Vec::new();
        for index in 0..self.states.len() {
            let mut next = Some(Value::new(index));
            while let Some(value) = next {
                if self.states[value.index()].progress == Progress::Needed {
                    if self.is_reordered
                        && let Some(input) = self.unexpanded_input(value)
                    {
                        waiting.push(value);
                        next = Some(input);
                        continue;
                    }
                    self.expander.in_loop = self.states[value.index()].in_loop;
                    let first_effect = self.expander.effects.len() as u32;
                    let first_new = self.expander.graph.nodes().len();
                    let new = self.node(value);
                    let state = &mut self.states[value.index()];
                    if new != Value::NONE {
                        let is_own = new.index() >= first_new && !state.is_shared;
                        self.expander.graph.set_shared(new, !is_own);
                    }
                    (state.progress, state.new) = (Progress::Expanded, new);
                    state.first_effect = first_effect;
                    state.end_of_effects = self.expander.effects.len() as u32;
                }
                next = waiting.pop();
            }
        }
    }

    #[inline]
    fn unexpanded_input(&self, value: Value) -> Option<Value> {
        let mut found = None;
        Self::for_each_input(self.old, &self.tiles, value, |input| {
            if self.states[input.index()].progress == Progress::Needed {
                found = found.or(Some(input));
            }
        });
        found
    }

    /// Puts the new nodes into the blocks and their exits, in place of the old ones.
    fn rewrite_blocks(&mut self, function: &mut Function, cfg: &Cfg) {
        let Function { blocks, calls, locations, .. } = function;
        *locations = vec![0; self.expander.graph.nodes().len()];
        let mut body = Vec::new();
        for &id in cfg.order() {
            self.expander.in_loop = cfg[id].header.is_some();
            let block = &mut blocks[id.index()];
            block.parameters.iter_mut().for_each(|value| *value = self.get(*value));
            body.clone_from(&block.body);
            block.body.clear();
            for &effect in &body {
                if let Node { op: Op::Call, imm, .. } = self.old[effect] {
                    calls[imm as usize].for_each_operand_mut(|arg| self.in_register(arg));
                }
                let State { first_effect, end_of_effects, .. } = self.states[effect.index()];
                for &new in &self.expander.effects[first_effect as usize..end_of_effects as usize] {
                    locations[new.index()] = self.old.locations[effect.index()];
                    block.body.push(new);
                }
            }
            for edge in block.exit.edges_mut() {
                edge.args.iter_mut().for_each(|arg| self.in_register(arg));
            }
            match &mut block.exit {
                Exit::Branch { condition, .. } => *condition = self.condition(*condition),
                exit => exit.for_each_operand_mut(calls, |value| self.in_register(value)),
            }
        }
    }

    #[inline]
    fn get(&self, value: Value) -> Value {
        self.states.get(value.index()).map_or(Value::NONE, |state| state.new)
    }

    fn in_register(&mut self, value: &mut Value) {
        *value = self.expander.register(self.get(*value));
    }

    fn condition(&mut self, condition: Value) -> Value {
        match self.old[condition] {
            Node { op: Op::Iconst, ty, imm, .. } => self.expander.constant(ty, imm),
            Node { op, args: [x, y, _], .. } => {
                self.expander.condition(op, self.get(x), self.get(y))
            }
        }
    }

    /// The address of the access `op` of so many `bytes`, as a base and an offset.
    fn address(&mut self, address: Value, op: Op, ty: Ty, bytes: u8) -> (Value, u64) {
        let Some((base, k)) = self.old.as_with_constant(Op::Iadd, address) else {
            return (self.get(address), 0);
        };
        let (whole, base) = (self.get(address), self.states[base.index()]);
        let is_alone = base.address == address && !base.has_neighbours;
        if is_alone
            && !base.is_operand
            && whole == Value::NONE
            && let Some(indexed) = self.expander.indexed(base.new, k, bytes)
        {
            return (indexed, 0);
        }
        if is_alone && !base.is_operand && whole == Value::NONE {
            let held = if self.legality.holds_offset(op, ty, k) { k } else { 0 };
            if let Some(sum) = self.expander.scaled_address(base.new, k - held) {
                return (sum, held);
            }
        }
        let is_alone = is_alone && self.expander.in_loop;
        if whole == Value::NONE && !is_alone || self.legality.holds_offset(op, ty, k) {
            return (base.new, k);
        }
        if whole != Value::NONE {
            return (whole, 0);
        }
        // With no neighbour to share a part of it, a far offset is best held in an index register.
        let offset = self.expander.constant(self.word, k);
        let operands = [self.expander.register(offset), self.expander.register(base.new)];
        (self.expander.graph.exact(Node::new(Op::Iadd, self.word, &operands, 0)), 0)
    }

    #[inline]
    fn node(&mut self, value: Value) -> Value {
        let (node, known) = (self.old[value], self.old.known[value.index()]);
        let Node { op, ty, args: [x, y, z], imm } = node;
        let new = match op {
            Op::Iconst => return self.expander.constant(ty, imm),
            Op::Param => self.expander.opaque(ty),
            Op::Load(kind) => {
                let (base, offset) = self.address(x, op, ty, kind.bytes(ty));
                self.expander.load(kind, ty, base, offset, imm.into())
            }
            Op::Store(kind) => {
                let (base, offset) = self.address(y, op, ty, kind.bytes(ty));
                self.expander.store(kind, self.get(x), base, offset, imm.into());
                return Value::NONE;
            }
            _ if !op.is_pure() => {
                let operands = [x, y, z].map(|operand| self.expander.register(self.get(operand)));
                self.expander.effect(op, ty, &operands, imm)
            }
            _ if x == Value::NONE => self.expander.graph.exact_knowing(node, known),
            _ if op.is_link() => {
                return self.expander.link(Node { args: node.args.map(|it| self.get(it)), ..node });
            }
            Op::Chain | Op::ChainResult => {
                self.expander.graph.unique_knowing(Node::new(op, ty, &[self.get(x)], imm), known)
            }
            _ if let Some(tile) = self.tiles.get(&value) => {
                tile.copy(self.old, &mut self.expander, &|it| self.states[it.index()].new)
            }
            Op::Lanes(..) => {
                let args = [x, y, z].map(|operand| self.get(operand));
                self.expander.lane_operation(Node { args, ..node })
            }
            Op::Select => {
                let Node { op, args: [left, right, _], .. } = self.old[x];
                self.expander.select(op, self.get(left), self.get(right), self.get(y), self.get(z))
            }
            _ => {
                let args = [self.get(x), self.get(y), self.get(z)];
                return self.expander.operation_knowing(Node { args, ..node }, known);
            }
        };
        self.expander.learn(new, known);
        new
    }
}
