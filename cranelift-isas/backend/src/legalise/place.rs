//! Chooses the blocks in which each pure node is computed.
//!
//! A node goes as late as it can, but out of the loops in which it does not change. It is computed
//! in several places if together they run less often than the one place that would serve them all.

use super::Target;
use super::cfg::Cfg;
use super::lower::Lowered;
use super::order::{self, Placed};
use super::program::{call_operands, exit_values};
use crate::OptLevel;
use crate::lists::Lists;
use ccgen_expand::Expander;
use ccgen_ir::{BlockId, Function, Op, Value};
use ccgen_tables::BankId;
use smallvec::SmallVec;

/// The registers that a loop is taken to need for values that live only briefly.
const TEMPORARIES: i32 = 5;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    /// A parameter or an effect, which has its block.
    Fixed,
    /// Made anew for each user, as it takes no instruction of its own.
    Part,
    /// Made of constants alone, in this many instructions, so it can be made wherever it is wanted.
    Constant(u8),
    Floating,
}

/// What [`order`] needs to know.
pub(super) struct Homes {
    pub kinds: Vec<Kind>,
    /// For each block, the nodes that go there, in the order of their creation.
    pub nodes: Lists<Value>,
    /// For each block, the constants that it makes for the loop after it.
    pub constants: Lists<Value>,
    /// The block in which each value is presumably last used.
    pub last_use: Vec<BlockId>,
    /// The length of the longest chain of floating nodes that ends in each.
    pub heights: Vec<u32>,
}

struct Placer<'a> {
    expander: &'a Expander<'a>,
    function: &'a Function,
    cfg: &'a Cfg,
    homes: Homes,
    /// The first block in which each node's operands are all there.
    earliest: Vec<BlockId>,
    /// How many registers are freed by computing each node and what only it uses.
    frees: Vec<u8>,
    uses: Lists<BlockId>,
    /// For each loop header, the registers that are still free in the loop.
    room: Vec<i32>,
    has_call: Vec<bool>,
    /// How many more copies of nodes may be made.
    copies: usize,
    /// The gain from holding a constant in a register throughout a loop.
    wishes: Vec<Wish>,
    is_for_size: bool,
}

struct Wish {
    gain: f64,
    constant: Value,
    header: BlockId,
    /// Whether it gains even if it is spilled, and loaded at each use.
    is_urgent: bool,
}

/// The values in registers that a node reads, through its parts.
pub(super) fn leaves(
    expander: &Expander,
    kinds: &[Kind],
    value: Value,
    found: &mut SmallVec<[Value; 4]>,
) {
    for operand in expander.graph[value].operands() {
        match kinds[operand.index()] {
            Kind::Part => leaves(expander, kinds, operand, found),
            Kind::Constant(_) => {}
            _ => found.push(operand),
        }
    }
}

fn classify(expander: &Expander, target: Target) -> Vec<Kind> {
    // Where addresses have a bank of their own, an extension's users should share its copy there.
    let has_one_bank = target.machine.address_bank == BankId::GENERAL;
    let free_extension = Some(target.plan.free_extension()).filter(|_| has_one_bank);
    let mut kinds: Vec<Kind> = Vec::with_capacity(expander.graph.nodes().len());
    for (index, node) in expander.graph.nodes().iter().enumerate() {
        let cost = |value: Value| match kinds[value.index()] {
            Kind::Constant(cost) => Some(cost),
            Kind::Part => expander.graph[value].operands().try_fold(0u8, |total, it| {
                match kinds[it.index()] {
                    Kind::Constant(cost) => Some(total.saturating_add(cost)),
                    _ => (expander.graph[it].op == Op::Iconst).then_some(total),
                }
            }),
            _ => None,
        };
        let value = Value::new(index);
        let is_cheap = matches!(node.op, Op::Iadd | Op::Bor | Op::Bxor | Op::Ishl | Op::Ushr);
        kinds.push(match node.op {
            op if op == Op::Param || !op.is_pure() => Kind::Fixed,
            _ if expander.is_part(value) => Kind::Part,
            Op::StackPointer | Op::FramePointer | Op::Retype => Kind::Part,
            op if Some(op) == free_extension => Kind::Part,
            Op::Symbol | Op::TableAddress | Op::BlockAddress => Kind::Constant(2),
            _ if node.args[0] == Value::NONE => Kind::Constant(1),
            _ => {
                let total = node.operands().try_fold(1u8, |total, it| total.checked_add(cost(it)?));
                total
                    .filter(|&total| is_cheap && total <= 16)
                    .map_or(Kind::Floating, Kind::Constant)
            }
        });
    }
    kinds
}

pub(super) fn place(lowered: Lowered, cfg: &Cfg, target: Target) -> Placed {
    let Lowered { expander, mut function } = lowered;
    let (count, blocks) = (expander.graph.nodes().len(), function.blocks.len());
    let kinds = classify(&expander, target);
    let (mut uses, mut earliest) = (Lists::new(count), vec![BlockId(0); count]);
    let mut has_call = vec![false; blocks];
    for &id in &cfg.order {
        let block = &mut function.blocks[id.index()];
        // A constant that is only copied to its place is as cheaply made there.
        let mut pass = |value: &mut Value| {
            if kinds[value.index()] != Kind::Constant(1) {
                uses.push(value.index(), id);
            }
        };
        exit_values(&mut block.exit, &mut function.calls, &mut pass);
        for node in block.body.iter().map(|&it| &expander.graph[it]).filter(|it| it.op == Op::Call)
        {
            call_operands(&mut function.calls[node.imm as usize], &mut pass);
            if let Some(header) = cfg[id].header.filter(|_| !block.cold) {
                has_call[header.index()] = true;
            }
        }
        block.parameters.iter().chain(&block.body).for_each(|value| earliest[value.index()] = id);
        for &effect in &block.body {
            expander.graph[effect].operands().for_each(|operand| uses.push(operand.index(), id));
        }
    }
    let (nodes, constants) = (Lists::new(blocks), Lists::new(blocks));
    let mut placer = Placer {
        expander: &expander,
        function: &function,
        cfg,
        homes: Homes {
            kinds,
            nodes,
            constants,
            last_use: vec![BlockId(0); count],
            heights: vec![0; count],
        },
        earliest,
        frees: vec![0; count],
        uses,
        room: vec![0; blocks],
        has_call,
        copies: if target.options.opt_level == OptLevel::Size { 0 } else { count },
        wishes: Vec::new(),
        is_for_size: target.options.opt_level == OptLevel::Size,
    };
    placer.measure_loops(target);
    placer.look_forwards();
    (0..count).rev().for_each(|index| placer.settle(Value::new(index)));
    placer.hoist_constants();
    let homes = placer.homes;
    order::order(&expander, function, &homes, cfg)
}

impl Placer<'_> {
    fn headers(&self) -> impl DoubleEndedIterator<Item = BlockId> + use<> {
        let is_header = |block: &BlockId| self.cfg[*block].header == Some(*block);
        self.cfg.order.iter().copied().filter(is_header).collect::<Vec<_>>().into_iter()
    }

    fn measure_loops(&mut self, target: Target) {
        let (bank, convention) = (&target.machine.banks[0], &target.machine.convention);
        let kept = convention.callee_saved.iter().chain(&convention.saved_by_call);
        let kept = kept.filter(|register| register.file == bank.file).count() as i32;
        for header in self.headers().rev() {
            let has_call = self.has_call[header.index()];
            let registers =
                if has_call { kept - 1 } else { bank.allocatable.len() as i32 - TEMPORARIES };
            self.room[header.index()] =
                registers - self.function.blocks[header.index()].parameters.len() as i32;
            if let Some(outer) = self.cfg[header].outer {
                self.has_call[outer.index()] |= has_call;
            }
        }
    }

    fn look_forwards(&mut self) {
        let nodes = self.expander.graph.nodes();
        let mut users: Vec<_> =
            (0..nodes.len()).map(|it| self.uses.iter(it).take(2).count() as u8).collect();
        for (index, node) in nodes.iter().enumerate().rev() {
            if users[index] > 0 && node.op.is_pure() {
                node.operands()
                    .for_each(|it| users[it.index()] = users[it.index()].saturating_add(1));
            }
        }
        for (index, node) in nodes.iter().enumerate().filter(|it| users[it.0] > 0) {
            let kind = self.homes.kinds[index];
            if kind == Kind::Fixed {
                self.frees[index] = 1;
                continue;
            }
            for operand in node.operands().map(Value::index) {
                if self.cfg[self.earliest[operand]].depth > self.cfg[self.earliest[index]].depth {
                    self.earliest[index] = self.earliest[operand];
                }
                if users[operand] == 1 {
                    self.frees[index] = self.frees[index].saturating_add(self.frees[operand]);
                }
                let height = self.homes.heights[operand] + u32::from(kind == Kind::Floating);
                self.homes.heights[index] = self.homes.heights[index].max(height);
            }
        }
    }

    fn frequency(&self, block: BlockId) -> f64 {
        self.cfg[block].frequency
    }

    /// `block`, or a preheader that runs less often and has the node's operands.
    fn hoisted(&self, value: Value, block: BlockId) -> BlockId {
        let (cfg, earliest) = (self.cfg, self.earliest[value.index()]);
        let is_cheap = self.expander.graph[value].op == Op::Iadd && self.frees[value.index()] == 0;
        let mut best = block;
        for header in std::iter::successors(cfg[block].header, |&inner| cfg[inner].outer).take(16) {
            if cfg.dominates(header, earliest) || is_cheap && self.room[header.index()] <= 0 {
                break;
            }
            let preheader = cfg[header].dominator;
            if self.frequency(preheader) * if is_cheap { 2.0 } else { 1.0 } < self.frequency(best) {
                best = preheader;
            }
        }
        best
    }

    /// Leaves out the blocks that others of them dominate.
    fn prune(&self, blocks: &mut SmallVec<[BlockId; 8]>) {
        blocks.sort_unstable_by_key(|&block| self.cfg[block].subtree.0);
        blocks.dedup_by(|later, earlier| self.cfg.dominates(*earlier, *later));
    }

    fn choose(&mut self, value: Value, users: &[BlockId]) -> SmallVec<[BlockId; 8]> {
        let mut blocks = SmallVec::from_slice(users);
        blocks.iter_mut().for_each(|block| *block = self.hoisted(value, *block));
        if blocks.len() > 1 {
            self.prune(&mut blocks);
        }
        let total: f64 = blocks.iter().map(|&block| self.frequency(block)).sum();
        let (first, last) = (blocks[0], blocks[blocks.len() - 1]);
        let (earliest, frees) = (self.earliest[value.index()], self.frees[value.index()]);
        let is_as_deep = self.cfg[earliest].loop_depth <= self.cfg[first].loop_depth;
        // Sinking a value would keep all that it is made of alive.
        if frees >= 2 && self.frequency(earliest) < 1.5 * total || frees >= 4 && is_as_deep {
            return SmallVec::from_slice(&[earliest]);
        }
        if blocks.len() > 1 {
            let common = self.hoisted(value, self.cfg.common_dominator(first, last));
            match self.copies.checked_sub(blocks.len()) {
                Some(left) if total < 0.8 * self.frequency(common) => self.copies = left,
                _ => return SmallVec::from_slice(&[common]),
            }
        }
        blocks
    }

    /// Places a node whose users are all placed.
    fn settle(&mut self, value: Value) {
        let (index, cfg) = (value.index(), self.cfg);
        let (kind, mut users) = (self.homes.kinds[index], SmallVec::<[BlockId; 8]>::new());
        for block in self.uses.iter(index) {
            if users.last() != Some(&block) {
                users.push(block);
            }
        }
        let Some(&last) = users.iter().max_by_key(|&&block| cfg[block].position) else { return };
        let blocks = match kind {
            Kind::Constant(cost) => return self.wish(value, cost, users),
            Kind::Part => std::mem::take(&mut users),
            Kind::Fixed => SmallVec::from_slice(&[self.earliest[index]]),
            Kind::Floating => self.choose(value, &users),
        };
        if cfg[last].loop_depth <= cfg[blocks[0]].loop_depth {
            self.homes.last_use[index] = last;
        }
        let busy_loop = |&block: &BlockId| {
            cfg[block].header.filter(|&it| cfg[block].frequency * 8.0 > cfg[it].frequency)
        };
        let mut loops = SmallVec::<[BlockId; 8]>::new();
        let crossed =
            users.iter().filter_map(busy_loop).filter(|&it| !cfg.dominates(it, blocks[0]));
        crossed.for_each(|header| loops.push(header));
        loops.sort_unstable();
        loops.chunk_by(|a, b| a == b).for_each(|same| self.room[same[0].index()] -= 1);
        for &block in blocks.iter().filter(|_| kind != Kind::Fixed) {
            if kind == Kind::Floating {
                self.homes.nodes.push(block.index(), value);
            }
            self.expander.graph[value].operands().for_each(|it| self.uses.push(it.index(), block));
        }
    }

    fn wish(&mut self, constant: Value, cost: u8, mut users: SmallVec<[BlockId; 8]>) {
        let cfg = self.cfg;
        users.sort_unstable_by_key(|&block| (cfg[block].header, block));
        users.dedup();
        for blocks in users.chunk_by(|a, b| cfg[*a].header == cfg[*b].header) {
            let Some(header) = cfg[blocks[0]].header else { continue };
            let rounds = self.frequency(header);
            let (runs, entries) = match self.is_for_size {
                true => (blocks.len() as f64, 1.0),
                false => {
                    let runs: f64 = blocks.iter().map(|&block| self.frequency(block)).sum();
                    (runs.min(rounds), self.frequency(cfg[header].dominator))
                }
            };
            // Across calls the register must itself be saved and restored.
            let overhead = if self.has_call[header.index()] { 2.0 } else { 0.0 };
            let gain = runs * f64::from(cost) - entries * (f64::from(cost) + overhead);
            let is_urgent = cost > 1 && runs * 2.0 > rounds && !self.is_for_size;
            if gain > 0.0 {
                self.wishes.push(Wish { gain, constant, header, is_urgent });
            }
        }
    }

    fn hoist_constants(&mut self) {
        let cfg = self.cfg;
        for header in self.headers().rev() {
            if let Some(outer) = cfg[header].outer {
                self.room[outer.index()] = self.room[outer.index()].min(self.room[header.index()]);
            }
        }
        self.wishes.sort_by(|a, b| b.gain.total_cmp(&a.gain));
        let mut held = rustc_hash::FxHashSet::default();
        for &Wish { constant: value, header: innermost, is_urgent, .. } in &self.wishes {
            let mut home = None;
            for header in std::iter::successors(Some(innermost), |&inner| cfg[inner].outer).take(16)
            {
                let preheader = cfg[header].dominator;
                let is_worth = |home: BlockId| {
                    !self.has_call[header.index()]
                        && cfg[preheader].frequency * 2.0 < cfg[home].frequency
                };
                if held.contains(&(value, header)) {
                    home = None;
                    break;
                }
                let has_room = self.room[header.index()] > 0 || is_urgent && home.is_none();
                if !has_room || !home.is_none_or(is_worth) {
                    break;
                }
                self.room[header.index()] -= 1;
                held.insert((value, header));
                home = Some(preheader);
            }
            if let Some(home) = home {
                self.homes.constants.push(home.index(), value);
            }
        }
    }
}
