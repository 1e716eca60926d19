//! Global code motion, after Click: chooses the blocks in which each floating node is computed.
//!
//! Users are placed before their inputs. A node goes as late as it can, but out of the loops in
//! which it is invariant. It is computed in several blocks if together they run less often than the
//! one block that dominates them all. Any of these is right, as each is dominated by the node's
//! earliest block and no pure node can trap.
//!
//! Constants are rematerialised where they are used, unless a loop has a register to spare for one.

use super::dependences::{Dependences, Kind};
use crate::OptLevel;
use crate::context::Context;
use crate::lists::Lists;
use ccgen_ir::{BlockId, Cfg, Function, Op, Value};
use rustc_hash::FxHashSet;

/// The registers that a loop is taken to need for values that live only briefly.
const TEMPORARIES: i32 = 5;
/// The most loops that a node is hoisted out of, which bounds the work on deep nests.
const MOST_LEVELS: usize = 16;

/// The outcome, for ordering to act on.
pub(super) struct Placement {
    /// For each block, the floating nodes that go there, in the order of their creation.
    pub nodes: Lists<Value>,
    /// For each block, the constants that it makes for the loop after it.
    pub constants: Lists<Value>,
    /// The block in which each value is presumably last used.
    pub last_use: Vec<BlockId>,
}

/// An estimate of the register pressure in a loop.
#[derive(Clone, Copy, Default)]
struct Pressure {
    /// The registers that are still free throughout. It may be negative.
    free: i32,
    /// How many more constants the registers could hold, if other values were spilled for them.
    capacity: i32,
    has_call: bool,
}

/// A constant that would be better held in a register throughout a loop.
struct Candidate {
    /// The executed instructions that it would save.
    gain: f64,
    constant: Value,
    header: BlockId,
    /// Whether it gains even if it makes another value spill.
    is_urgent: bool,
}

#[derive(Clone, Copy, Default)]
struct Usage {
    /// The number of live uses, up to 255.
    count: u8,
    /// How many registers are freed by computing the node and what only it uses.
    frees: u8,
}

struct Placer<'a> {
    function: &'a Function,
    cfg: &'a Cfg,
    dependences: &'a Dependences,
    is_for_size: bool,
    placement: Placement,
    usages: Vec<Usage>,
    /// The blocks of each node's users, as far as they are placed.
    uses: Lists<BlockId>,
    /// By loop header.
    pressures: Vec<Pressure>,
    /// How many more copies of nodes may be made, which keeps the code linear in size.
    copies: usize,
    candidates: Vec<Candidate>,
}

pub(super) fn place(
    function: &Function,
    cfg: &Cfg,
    dependences: &Dependences,
    context: Context,
) -> Placement {
    let (count, blocks) = (function.nodes.len(), function.blocks.len());
    let is_for_size = context.options.opt_level == OptLevel::Size;
    let mut placer = Placer {
        function,
        cfg,
        dependences,
        is_for_size,
        placement: Placement {
            nodes: Lists::new(blocks),
            constants: Lists::new(blocks),
            last_use: vec![BlockId::ENTRY; count],
        },
        usages: vec![Usage::default(); count],
        uses: Lists::new(count),
        pressures: vec![Pressure::default(); blocks],
        copies: if is_for_size { 0 } else { count },
        candidates: Vec::new(),
    };
    placer.note_pinned_uses();
    placer.measure_loops(context);
    let live = placer.live_nodes();
    live.iter().rev().for_each(|&value| placer.count_frees(value));
    let (mut users, mut homes) = (Vec::with_capacity(8), Vec::with_capacity(8));
    live.into_iter().for_each(|value| placer.settle(value, &mut users, &mut homes));
    placer.hoist_constants();
    placer.placement
}

impl Placer<'_> {
    #[inline]
    fn note_use(&mut self, value: Value, block: BlockId) {
        if self.uses.iter(value.index()).next() != Some(block) {
            self.uses.push(value.index(), block);
        }
    }

    #[inline]
    fn count_use(&mut self, value: Value) {
        let usage = &mut self.usages[value.index()];
        usage.count = usage.count.saturating_add(1);
    }

    #[inline]
    fn note_pinned_use(&mut self, value: Value, block: BlockId) {
        self.count_use(value);
        self.note_use(value, block);
    }

    /// Notes a use by a call or an exit.
    fn note_passing(&mut self, value: Value, block: BlockId) {
        match self.dependences[value].kind {
            // A constant that is only copied to its place is as cheaply made there.
            Kind::Constant(1) => {}
            Kind::Part => {
                let inputs = self.dependences.inputs_and_constants(value);
                inputs.iter().for_each(|&input| self.note_pinned_use(input, block))
            }
            _ => self.note_pinned_use(value, block),
        }
    }

    fn note_pinned_uses(&mut self) {
        let (function, cfg, dependences) = (self.function, self.cfg, self.dependences);
        for &id in cfg.order() {
            function.for_each_exit_operand(id, |value| self.note_passing(value, id));
            for &effect in &function[id].body {
                if !function.is_real_call(effect) {
                    let inputs = dependences.inputs_and_constants(effect);
                    inputs.iter().for_each(|&input| self.note_pinned_use(input, id));
                    continue;
                }
                function.for_each_operand(effect, |value| self.note_passing(value, id));
                if let Some(header) = cfg[id].header.filter(|_| !function[id].cold) {
                    self.pressures[header.index()].has_call = true;
                }
            }
        }
    }

    fn measure_loops(&mut self, context: Context) {
        let (bank, convention) = (&context.machine.banks[0], &context.machine.convention);
        for header in self.cfg.headers().rev() {
            let has_call = self.pressures[header.index()].has_call;
            let registers = if has_call {
                let kept = convention.callee_saved.iter().chain(&convention.saved_by_call);
                kept.filter(|register| register.file == bank.file).count() as i32 - 1
            } else {
                bank.allocatable.len() as i32 - TEMPORARIES
            };
            let free = registers - self.function[header].parameters.len() as i32;
            self.pressures[header.index()] = Pressure { free, capacity: registers, has_call };
            if let Some(outer) = self.cfg[header].outer {
                self.pressures[outer.index()].has_call |= has_call;
            }
        }
    }

    /// The values in registers that are used, users first. Counts their uses.
    fn live_nodes(&mut self) -> Vec<Value> {
        let (dependences, mut live) = (self.dependences, Vec::with_capacity(self.usages.len()));
        for value in (0..self.usages.len()).rev().map(Value::new) {
            if self.usages[value.index()].count > 0 {
                live.push(value);
                if dependences[value].kind == Kind::Floating {
                    dependences
                        .inputs_and_constants(value)
                        .iter()
                        .for_each(|&it| self.count_use(it));
                }
            }
        }
        live
    }

    #[inline]
    fn count_frees(&mut self, value: Value) {
        let own = |total: u8, input: &Value| match self.usages[input.index()] {
            Usage { count: 1, frees } => total.saturating_add(frees),
            _ => total,
        };
        self.usages[value.index()].frees = match self.dependences[value].kind {
            Kind::Pinned => 1,
            _ => self.dependences.inputs(value).iter().fold(0, own),
        };
    }

    fn frequency(&self, block: BlockId) -> f64 {
        self.cfg[block].frequency
    }

    /// `block`, or a preheader that runs less often and has the node's inputs.
    #[inline]
    fn hoisted(&self, value: Value, block: BlockId) -> BlockId {
        let (cfg, earliest) = (self.cfg, self.dependences[value].earliest);
        let (mut best, mut around) = (block, cfg[block].header);
        for _ in 0..MOST_LEVELS {
            let Some(header) = around.filter(|&it| !cfg.dominates(it, earliest)) else { break };
            // A sum that frees nothing costs a register for as little as one instruction.
            let is_cheap =
                self.function[value].op == Op::Iadd && self.usages[value.index()].frees == 0;
            if is_cheap && self.pressures[header.index()].free <= 0 {
                break;
            }
            let preheader = cfg[header].dominator;
            if self.frequency(preheader) * if is_cheap { 2.0 } else { 1.0 } < self.frequency(best) {
                best = preheader;
            }
            around = cfg[header].outer;
        }
        best
    }

    /// Fills `homes` with the blocks that compute a floating node. None dominates another.
    #[inline]
    fn choose(&mut self, value: Value, users: &[BlockId], homes: &mut Vec<BlockId>) {
        let cfg = self.cfg;
        users.iter().for_each(|&block| homes.push(self.hoisted(value, block)));
        if homes.len() > 1 {
            homes.sort_unstable_by_key(|&block| cfg[block].preorder);
            homes.dedup_by(|later, earlier| cfg.dominates(*earlier, *later));
        }
        let total: f64 = homes.iter().map(|&block| self.frequency(block)).sum();
        let (first, last) = (homes[0], homes[homes.len() - 1]);
        let (earliest, frees) =
            (self.dependences[value].earliest, self.usages[value.index()].frees);
        // Sinking a value would keep all that it is made of alive.
        let only = if frees >= 2 && self.frequency(earliest) < 1.5 * total
            || frees >= 4 && cfg[earliest].loop_depth <= cfg[first].loop_depth
        {
            earliest
        } else if homes.len() == 1 {
            return;
        } else {
            let common = self.hoisted(value, cfg.common_dominator(first, last));
            if homes.len() <= self.copies && total < 0.8 * self.frequency(common) {
                self.copies -= homes.len();
                return;
            }
            common
        };
        homes.clear();
        homes.push(only);
    }

    /// Places a node whose users are all placed. The two vectors are room to work in.
    #[inline]
    fn settle(&mut self, value: Value, users: &mut Vec<BlockId>, homes: &mut Vec<BlockId>) {
        let (cfg, dependences) = (self.cfg, self.dependences);
        let (node, mut last) = (&dependences[value], BlockId::ENTRY);
        users.clear();
        homes.clear();
        for block in self.uses.iter(value.index()) {
            users.push(block);
            last = if cfg[block].position > cfg[last].position { block } else { last };
        }
        match node.kind {
            Kind::Constant(cost) => return self.nominate(value, cost, users),
            // Nothing is invariant in a loop that it starts in, so this is as late as it can go.
            Kind::Floating if users.len() == 1 && last == node.earliest => homes.push(last),
            Kind::Floating => self.choose(value, users, homes),
            Kind::Pinned | Kind::Part => homes.push(node.earliest),
        }
        // A value that is used in a deeper loop than its own lives on round that loop.
        if cfg[last].loop_depth <= cfg[homes[0]].loop_depth {
            self.placement.last_use[value.index()] = last;
        }
        if users.len() > 1 || last != homes[0] {
            self.occupy_loops(homes[0], users);
        }
        if node.kind == Kind::Floating {
            for &home in homes.iter() {
                self.placement.nodes.push(home.index(), value);
                dependences
                    .inputs_and_constants(value)
                    .iter()
                    .for_each(|&it| self.note_use(it, home));
            }
        }
    }

    /// Takes a register from each loop that often uses a value from outside. Spoils `users`.
    fn occupy_loops(&mut self, home: BlockId, users: &mut Vec<BlockId>) {
        let cfg = self.cfg;
        users.retain_mut(|block| {
            let Some(header) = cfg[*block].header else { return false };
            let is_busy = cfg[*block].frequency * 8.0 > cfg[header].frequency;
            *block = header;
            is_busy && !cfg.dominates(header, home)
        });
        users.sort_unstable();
        users.dedup();
        users.iter().for_each(|header| self.pressures[header.index()].free -= 1);
    }

    /// Weighs holding a constant in each loop that uses it.
    fn nominate(&mut self, constant: Value, cost: u8, users: &mut Vec<BlockId>) {
        let cfg = self.cfg;
        users.retain(|&block| cfg[block].header.is_some());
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
            let overhead = if self.pressures[header.index()].has_call { 2.0 } else { 0.0 };
            let gain = runs * f64::from(cost) - entries * (f64::from(cost) + overhead);
            let is_urgent = cost > 1 && runs * 2.0 > rounds && !self.is_for_size;
            if gain > 0.0 {
                self.candidates.push(Candidate { gain, constant, header, is_urgent });
            }
        }
    }

    /// Gives the free registers to the constants that gain most. An urgent one may take a register
    /// that is not free, but a loop never holds more constants than there are registers.
    fn hoist_constants(&mut self) {
        let cfg = self.cfg;
        for header in cfg.headers().rev() {
            if let Some(outer) = cfg[header].outer {
                let free = self.pressures[header.index()].free;
                let outer = &mut self.pressures[outer.index()];
                outer.free = outer.free.min(free);
            }
        }
        self.candidates.sort_by(|a, b| b.gain.total_cmp(&a.gain));
        let mut held = FxHashSet::default();
        for &Candidate { constant, header: innermost, is_urgent, .. } in &self.candidates {
            let mut home = None;
            let headers = std::iter::successors(Some(innermost), |&inner| cfg[inner].outer);
            for header in headers.take(MOST_LEVELS) {
                if held.contains(&(constant, header)) {
                    home = None;
                    break;
                }
                let (pressure, preheader) =
                    (&mut self.pressures[header.index()], cfg[header].dominator);
                let is_worth = |home: BlockId| {
                    !pressure.has_call && cfg[preheader].frequency * 2.0 < cfg[home].frequency
                };
                let has_room =
                    pressure.free > 0 || is_urgent && home.is_none() && pressure.capacity > 0;
                if !has_room || !home.is_none_or(is_worth) {
                    break;
                }
                pressure.free -= 1;
                pressure.capacity -= 1;
                held.insert((constant, header));
                home = Some(preheader);
            }
            if let Some(home) = home {
                self.placement.constants.push(home.index(), constant);
            }
        }
    }
}
