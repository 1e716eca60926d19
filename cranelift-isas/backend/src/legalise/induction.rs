//! Makes the variables that step through a loop fewer and cheaper.
//!
//! A counter that is only tested gives way to another variable with the same step. One that is only
//! added to bases becomes the sum. What follows a step reads the new value, so that the old one need
//! not be kept. Every node that is redefined keeps its value, in wrapping arithmetic.

use super::Target;
use super::cfg::Cfg;
use super::program::{Program, call_operands, edges, edges_mut, exit_values};
use crate::lists::Lists;
use ccgen_ir::{BlockId, Cond, Exit, Node, Op, Value};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// Loops with more parameters than this are left alone, which bounds the work.
const MOST_PARAMETERS: usize = 64;

/// A parameter that goes up by a constant each time round.
#[derive(Clone, Copy)]
struct Variable {
    value: Value,
    next: Value,
    first: Value,
    step: u64,
}

/// How a loop uses a variable.
#[derive(Default)]
struct Uses {
    /// Each sum with something invariant: the sum, and the invariant.
    sums: SmallVec<[(Value, Value); 4]>,
    /// Each test for equality with something invariant.
    tests: SmallVec<[Value; 2]>,
    has_others: bool,
}

struct Loop {
    header: BlockId,
    /// The block that jumps back, if only one does.
    latch: Option<BlockId>,
}

struct Optimiser<'a> {
    program: &'a mut Program,
    cfg: &'a Cfg,
    target: Target<'a>,
    /// The first block in which each node could be computed.
    earliest: Vec<BlockId>,
    /// The last block in which each live node could be computed.
    latest: Vec<Option<BlockId>>,
    users: Lists<Value>,
    /// The blocks whose calls or exits read each node.
    readers: Lists<BlockId>,
    is_address: Vec<bool>,
    /// For a variable: its loop, the block of its step, and its value in terms of the next one.
    stand_ins: FxHashMap<Value, (BlockId, BlockId, Value)>,
    changed: bool,
}

/// Says whether any node now comes before one of its operands.
pub(super) fn optimise(program: &mut Program, cfg: &Cfg, target: Target) -> bool {
    let headers: Vec<_> =
        cfg.order.iter().copied().filter(|&it| cfg[it].header == Some(it)).collect();
    if headers.is_empty() {
        return false;
    }
    let count = program.graph.nodes().len();
    let mut optimiser = Optimiser {
        program,
        cfg,
        target,
        earliest: vec![BlockId(0); count],
        latest: vec![None; count],
        users: Lists::new(count),
        readers: Lists::new(count),
        is_address: vec![false; count],
        stand_ins: FxHashMap::default(),
        changed: false,
    };
    optimiser.survey();
    for &header in headers.iter().rev() {
        let latch = match cfg[header].predecessors[..] {
            [latch, _] => Some(latch),
            _ => None,
        };
        optimiser.one_loop(&Loop { header, latch });
    }
    optimiser.rename_in_blocks();
    optimiser.changed
}

impl Optimiser<'_> {
    fn survey(&mut self) {
        let (Program { graph, function }, cfg) = (&mut *self.program, self.cfg);
        for &id in &cfg.order {
            let block = &mut function.blocks[id.index()];
            let mut read = |value: &mut Value| self.readers.push(value.index(), id);
            exit_values(&mut block.exit, &mut function.calls, &mut read);
            for node in block.body.iter().map(|&it| &graph[it]).filter(|it| it.op == Op::Call) {
                call_operands(&mut function.calls[node.imm as usize], &mut read);
            }
            for value in block.parameters.iter().chain(&block.body) {
                (self.earliest[value.index()], self.latest[value.index()]) = (id, Some(id));
            }
        }
        for (index, node) in graph.nodes().iter().enumerate().filter(|it| it.1.op.is_pure()) {
            let blocks = node.operands().map(|operand| self.earliest[operand.index()]);
            if let Some(deepest) = blocks.max_by_key(|&block| cfg[block].depth) {
                self.earliest[index] = deepest;
            }
        }
        for (index, node) in graph.nodes().iter().enumerate().rev() {
            if node.op.is_pure() && node.args[0] != Value::NONE {
                let users = self.users.iter(index).filter_map(|user| self.latest[user.index()]);
                let blocks = users.chain(self.readers.iter(index));
                self.latest[index] = blocks.reduce(|a, b| cfg.common_dominator(a, b));
            }
            for (position, operand) in
                node.operands().enumerate().filter(|_| self.latest[index].is_some())
            {
                self.users.push(operand.index(), Value::new(index));
                self.is_address[operand.index()] |= node.op.address_operand() == Some(position);
            }
        }
    }

    /// Nodes that this pass made count as varying.
    fn is_invariant(&self, value: Value, header: BlockId) -> bool {
        let block = self.earliest.get(value.index());
        block.is_some_and(|&block| block != header && self.cfg.dominates(block, header))
    }

    fn is_inside(&self, user: Value, header: BlockId) -> bool {
        self.latest[user.index()].is_some_and(|block| self.cfg.is_in_loop(block, header))
    }

    fn variables(&self, header: BlockId) -> SmallVec<[Variable; 8]> {
        let Program { graph, function } = &*self.program;
        let sources = self.cfg[header].predecessors.iter();
        let incoming = sources.flat_map(|&from| {
            let is_back = self.cfg.dominates(header, from);
            let all = edges(&function.blocks[from.index()].exit);
            all.filter(|edge| edge.block == header).map(move |edge| (is_back, &edge.args))
        });
        let incoming: SmallVec<[_; 4]> = incoming.collect();
        let variable = |(position, &value): (usize, &Value)| {
            let args =
                |back| incoming.iter().filter(move |it| it.0 == back).map(move |it| it.1[position]);
            let (first, next) = (args(false).next()?, args(true).next()?);
            let (from, step) = graph.as_with_constant(Op::Iadd, next)?;
            let is_simple =
                from == value && args(true).all(|arg| arg == next) && args(false).count() == 1;
            (is_simple && next.index() < self.latest.len()).then_some(Variable {
                value,
                next,
                first,
                step,
            })
        };
        let parameters = &function.blocks[header.index()].parameters;
        parameters.iter().enumerate().take(MOST_PARAMETERS).filter_map(variable).collect()
    }

    /// The operand of a node that is not `value`, if it is invariant.
    fn invariant_beside(&self, user: Value, value: Value, header: BlockId) -> Option<Value> {
        let [x, y, _] = self.program.graph[user].args;
        let other = if x == value { y } else { Some(x).filter(|_| y == value)? };
        self.is_invariant(other, header).then_some(other)
    }

    fn is_test(&self, user: Value, value: Value, header: BlockId) -> bool {
        matches!(self.program.graph[user].op, Op::Icmp(Cond::Eq | Cond::Ne))
            && self.invariant_beside(user, value, header).is_some()
    }

    fn uses(&self, variable: Variable, header: BlockId) -> Uses {
        let mut uses = Uses::default();
        for value in [variable.value, variable.next] {
            let inside =
                self.readers.iter(value.index()).filter(|&it| self.cfg.is_in_loop(it, header));
            let back_edges =
                if value == variable.next { self.cfg[header].predecessors.len() - 1 } else { 0 };
            uses.has_others |= inside.count() > back_edges;
            for user in self.users.iter(value.index()) {
                let is_sum = self.program.graph[user].op == Op::Iadd && value == variable.value;
                match self.invariant_beside(user, value, header) {
                    _ if user == variable.next || !self.is_inside(user, header) => {}
                    _ if self.is_test(user, value, header) => uses.tests.push(user),
                    Some(base) if is_sum => uses.sums.push((user, base)),
                    _ => uses.has_others = true,
                }
            }
        }
        uses
    }

    fn redefine(&mut self, value: Value, op: Op, operands: [Value; 2]) {
        let ty = self.program.graph[value].ty;
        self.program.graph.redefine(value, Node::new(op, ty, &operands, 0));
        self.changed = true;
    }

    /// Turns `x + a == b`, where nothing else needs the sum, into `x == b - a`.
    fn move_sums_out_of_tests(&mut self, value: Value, header: BlockId) {
        for sum in self.users.iter(value.index()).collect::<SmallVec<[_; 8]>>() {
            let (users, op) = (self.users.iter(sum.index()), self.program.graph[sum].op);
            if let [test] = users.take(2).collect::<SmallVec<[_; 2]>>()[..]
                && op == Op::Iadd
                && self.readers.iter(sum.index()).next().is_none()
                && self.is_test(test, sum, header)
                && let Some(addend) = self.invariant_beside(sum, value, header)
                && let Some(limit) = self.invariant_beside(test, sum, header)
            {
                let limit = self.program.graph.binary(Op::Isub, limit, addend);
                self.redefine(test, self.program.graph[test].op, [value, limit]);
                self.earliest.resize(self.program.graph.nodes().len(), self.cfg[header].dominator);
                self.latest[sum.index()] = None;
                self.users.push(value.index(), test);
            }
        }
    }

    fn one_loop(&mut self, this: &Loop) {
        let variables = self.variables(this.header);
        for variable in &variables {
            self.move_sums_out_of_tests(variable.value, this.header);
            self.move_sums_out_of_tests(variable.next, this.header);
        }
        let mut all: SmallVec<[_; 4]> =
            variables.iter().map(|&it| (it, self.uses(it, this.header))).collect();
        all.sort_by_key(|(_, uses)| !uses.has_others && uses.sums.is_empty());
        let mut kept: SmallVec<[Variable; 8]> = SmallVec::new();
        for (variable, uses) in all {
            let ty = self.program.graph[variable.value].ty;
            let is_twin = |other: &&Variable| {
                let steps = [variable.step, variable.step.wrapping_neg() & ty.mask()];
                self.program.graph[other.value].ty == ty && steps.contains(&other.step)
            };
            if let Some(&twin) =
                kept.iter().find(is_twin).filter(|_| !uses.has_others && uses.sums.is_empty())
            {
                let op = if variable.step == twin.step { Op::Isub } else { Op::Iadd };
                let gap = self.program.graph.binary(op, variable.first, twin.first);
                self.replace(this, variable, &uses, twin, gap);
            } else if let Some(base) = self.best_base(&uses).filter(|_| !uses.has_others) {
                kept.push(self.rebase(this, variable, &uses, base));
            } else {
                self.read_after_step(this, variable, &uses);
                kept.push(variable);
            }
        }
        // Nothing that was made here is invariant in a loop around this one.
        self.earliest.resize(self.program.graph.nodes().len(), this.header);
    }

    /// The invariant that, added to the variable once and for all, saves the most instructions.
    fn best_base(&self, uses: &Uses) -> Option<Value> {
        let (graph, plan) = (&self.program.graph, self.target.plan);
        let load = (Op::Load(ccgen_ir::LoadKind::Full), self.target.machine.word);
        let cost = |&(sum, addend): &(Value, Value), base: Option<Value>| {
            let base_offset = base.map_or(Some(0), |base| graph.as_constant(base));
            let is_held = match graph.as_constant(addend).zip(base_offset) {
                Some((k, base)) => plan.holds_offset(load.0, load.1, k.wrapping_sub(base)),
                None => plan.has_indexed_loads(),
            };
            usize::from(base != Some(addend) && !(is_held && self.is_address[sum.index()]))
        };
        let total = |base| uses.sums.iter().map(|sum| cost(sum, base)).sum::<usize>();
        let bases = uses.sums.iter().take(8).map(|sum| Some(sum.1));
        [None].into_iter().chain(bases).min_by_key(|&base| total(base))?
    }

    fn is_latch_test(&self, this: &Loop, test: Value) -> bool {
        let exit = this.latch.map(|latch| &self.program.function.blocks[latch.index()].exit);
        matches!(exit, Some(Exit::Branch { condition, .. }) if *condition == test)
    }

    /// Has a test read `new`. `limit_for` gives what `new` is when `old` has a given value.
    fn retest(
        &mut self,
        this: &Loop,
        test: Value,
        old: Variable,
        new: Variable,
        limit_for: impl Fn(&mut Self, Value) -> Value,
    ) {
        let Node { op, args: [x, y, _], .. } = self.program.graph[test];
        let (tested, limit) = if x == old.value || x == old.next { (x, y) } else { (y, x) };
        let limit = limit_for(self, limit);
        let operands = if tested == old.next {
            [new.next, limit]
        } else if self.is_latch_test(this, test) {
            [new.next, self.program.graph.with_constant(Op::Iadd, limit, new.step)]
        } else {
            [new.value, limit]
        };
        self.redefine(test, op, operands);
    }

    /// Defines `old` as `gap + new` or, if their steps are opposite, `gap - new`, and drops its
    /// parameter.
    fn replace(&mut self, this: &Loop, old: Variable, uses: &Uses, new: Variable, gap: Value) {
        let is_parallel = old.step == new.step;

        let limit_for = |this: &mut Self, limit| match is_parallel {
            true => this.program.graph.binary(Op::Isub, limit, gap),
            false => this.program.graph.binary(Op::Isub, gap, limit),
        };
        uses.tests.iter().for_each(|&test| self.retest(this, test, old, new, limit_for));
        for &(sum, addend) in &uses.sums {
            let rest = self.program.graph.binary(Op::Iadd, addend, gap);
            self.redefine(sum, Op::Iadd, [new.value, rest]);
        }
        let before = self.program.graph.with_constant(Op::Isub, gap, old.step);
        for (value, gap) in [(old.value, before), (old.next, gap)] {
            match is_parallel {
                true => self.redefine(value, Op::Iadd, [new.next, gap]),
                false => self.redefine(value, Op::Isub, [gap, new.next]),
            }
        }
        let parameters = &mut self.program.function.blocks[this.header.index()].parameters;
        let Some(position) = parameters.iter().position(|&it| it == old.value) else { return };
        parameters.remove(position);
        self.each_edge(this.header, |_, args| _ = args.remove(position));
    }

    /// Visits the arguments of the edges to a header, saying whether each comes from the loop.
    fn each_edge(&mut self, header: BlockId, mut visit: impl FnMut(bool, &mut Vec<Value>)) {
        for sources in self.cfg[header].predecessors.chunk_by(|a, b| a == b) {
            let all = edges_mut(&mut self.program.function.blocks[sources[0].index()].exit);
            for edge in all.filter(|edge| edge.block == header) {
                visit(self.cfg.dominates(header, sources[0]), &mut edge.args);
            }
        }
    }

    fn rebase(&mut self, this: &Loop, old: Variable, uses: &Uses, base: Value) -> Variable {
        let value = self.program.parameter(this.header, self.program.graph[old.value].ty, 0);
        let graph = &mut self.program.graph;
        let (next, first) = (
            graph.with_constant(Op::Iadd, value, old.step),
            graph.binary(Op::Iadd, old.first, base),
        );
        let new = Variable { value, next, first, step: old.step };
        self.each_edge(this.header, |is_back, args| args.push(if is_back { next } else { first }));
        let zero = self.program.graph.constant(self.program.graph[value].ty, 0);
        let gap = self.program.graph.binary(Op::Isub, zero, base);
        self.replace(this, old, uses, new, gap);
        new
    }

    fn read_after_step(&mut self, this: &Loop, variable: Variable, uses: &Uses) {
        let stepped = self.latest[variable.next.index()];
        let Some(stepped) = stepped.filter(|&it| self.cfg[it].header == Some(this.header)) else {
            return;
        };
        for &test in &uses.tests {
            if self.is_latch_test(this, test) {
                self.retest(this, test, variable, variable, |_, limit| limit);
            }
        }
        let graph = &mut self.program.graph;
        let ty = graph[variable.value].ty;
        let back = graph.constant(ty, variable.step.wrapping_neg());
        let stand_in = graph.unique(Node::new(Op::Iadd, ty, &[variable.next, back], 0));
        self.stand_ins.insert(variable.value, (this.header, stepped, stand_in));
        for user in self.users.iter(variable.value.index()) {
            let follows = |block| follows_loop(self.cfg, this.header, stepped, block);
            if user == variable.next || !self.latest[user.index()].is_some_and(follows) {
                continue;
            }
            let mut node = graph[user];
            match graph.as_with_constant(Op::Iadd, user).filter(|sum| sum.0 == variable.value) {
                Some((_, k)) => {
                    node.args[..2].copy_from_slice(&[
                        variable.next,
                        graph.constant(ty, k.wrapping_sub(variable.step)),
                    ]);
                }
                None => {
                    node.args =
                        node.args.map(|arg| if arg == variable.value { stand_in } else { arg })
                }
            }
            graph.redefine(user, node);
            self.changed = true;
        }
    }

    fn rename_in_blocks(&mut self) {
        let (Program { graph, function }, cfg) = (&mut *self.program, self.cfg);
        for &id in cfg.order.iter().filter(|_| !self.stand_ins.is_empty()) {
            let rename = |value: &mut Value| match self.stand_ins.get(value) {
                Some(&(header, stepped, new)) if follows_loop(cfg, header, stepped, id) => {
                    *value = new
                }
                _ => {}
            };
            let block = &mut function.blocks[id.index()];
            exit_values(&mut block.exit, &mut function.calls, rename);
            for node in block.body.iter().map(|&it| &graph[it]).filter(|it| it.op == Op::Call) {
                call_operands(&mut function.calls[node.imm as usize], rename);
            }
        }
    }
}

/// Whether a block runs only after a loop is left, with a variable `stepped` on the way.
fn follows_loop(cfg: &Cfg, header: BlockId, stepped: BlockId, block: BlockId) -> bool {
    cfg.dominates(stepped, block) && !cfg.is_in_loop(block, header)
}
