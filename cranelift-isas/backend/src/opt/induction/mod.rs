//! Induction variables: makes those that step through a loop fewer and cheaper.
//!
//! A counter that is only tested gives way to another variable with the same step. One that is only
//! added to bases becomes the sum. What follows a step reads the new value, so that the old one need
//! not be kept. Every node that is redefined keeps its value, in wrapping arithmetic.

mod scaled;

use crate::Reason;
use crate::context::Context;
use crate::lists::Lists;
use ccgen_ir::{BlockId, Builder, Cfg, Cond, Exit, Function, LoadKind, Node, Op, Value};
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

/// The sum of a variable and something invariant.
#[derive(Clone, Copy)]
struct Sum {
    value: Value,
    addend: Value,
}

/// What stands for a variable after its loop: its value in terms of the next one.
#[derive(Clone, Copy)]
struct StandIn {
    header: BlockId,
    /// The block of the variable's step.
    stepped: BlockId,
    value: Value,
}

/// How a loop uses a variable.
#[derive(Default)]
struct Uses {
    sums: SmallVec<[Sum; 4]>,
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
    function: &'a mut Function,
    graph: Builder,
    cfg: &'a Cfg,
    context: Context<'a>,
    /// The first block in which each node could be computed.
    earliest: Vec<BlockId>,
    /// The last block in which each live node could be computed.
    latest: Vec<Option<BlockId>>,
    /// The live users of each parameter and sum.
    users: Lists<Value>,
    /// The blocks whose calls or exits read each parameter and sum.
    readers: Lists<BlockId>,
    is_address: Vec<bool>,
    stand_ins: FxHashMap<Value, StandIn>,
}

/// It may leave a node before one of its operands.
pub(crate) fn simplify_induction(
    function: &mut Function,
    cfg: &mut Cfg,
    context: Context,
) -> Result<(), Reason> {
    cfg.find_loops(function);
    if cfg.headers().next().is_none() {
        return Ok(());
    }
    let count = function.nodes.len();
    let mut optimiser = Optimiser {
        graph: Builder::resume(function),
        function,
        cfg,
        context,
        earliest: vec![BlockId::ENTRY; count],
        latest: vec![None; count],
        users: Lists::new(count),
        readers: Lists::new(count),
        is_address: vec![false; count],
        stand_ins: FxHashMap::default(),
    };
    optimiser.survey();
    for header in cfg.headers().rev() {
        let latch = match *cfg.predecessors(header) {
            [latch, _] => Some(latch),
            _ => None,
        };
        optimiser.one_loop(&Loop { header, latch });
    }
    optimiser.rename_in_blocks();
    optimiser.graph.finish(function);
    Ok(())
}

/// Whether an operation may be a variable, a multiple of one, or a sum with either.
fn may_vary(node: &Node) -> bool {
    matches!(node.op, Op::Param | Op::Iadd | Op::Ishl)
}

impl Optimiser<'_> {
    /// Finds the range of blocks in which each node could be computed, and who uses the variables.
    fn survey(&mut self) {
        let Self { function, graph, cfg, earliest, latest, users, readers, is_address, .. } = self;
        let use_in = |latest: &mut [Option<BlockId>], value: Value, block: BlockId| {
            let (node, latest) = (&graph[value], &mut latest[value.index()]);
            if node.args[0] != Value::NONE && node.op.is_pure() {
                *latest = Some(latest.map_or(block, |other| cfg.common_dominator(other, block)));
            }
        };
        for &id in cfg.order() {
            let block = &function[id];
            let mut read = |value: Value| {
                use_in(latest, value, id);
                if may_vary(&graph[value]) {
                    readers.push(value.index(), id);
                }
            };
            function.for_each_exit_operand(id, &mut read);
            for &effect in &block.body {
                if let Node { op: Op::Call, imm, .. } = graph[effect] {
                    function.calls[imm as usize].for_each_operand(&mut read);
                }
            }
            for value in [&block.parameters, &block.body].into_iter().flatten() {
                (earliest[value.index()], latest[value.index()]) = (id, Some(id));
            }
        }
        for (index, node) in graph.nodes().iter().enumerate() {
            if node.args[0] != Value::NONE && node.op.is_pure() {
                let mut deepest = BlockId::ENTRY;
                node.for_each_operand(|operand| {
                    let block = earliest[operand.index()];
                    deepest = if cfg[block].depth > cfg[deepest].depth { block } else { deepest };
                });
                earliest[index] = deepest;
            }
        }
        for (index, node) in graph.nodes().iter().enumerate().rev() {
            let Some(block) = latest[index] else { continue };
            node.for_each_operand(|operand| {
                use_in(latest, operand, block);
                if may_vary(&graph[operand]) {
                    users.push(operand.index(), Value::new(index));
                }
            });
            if let Some(position) = node.op.address_operand() {
                is_address[node.args[position].index()] = true;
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

    /// The variables of a loop that has one way in.
    fn variables(&self, header: BlockId) -> SmallVec<[Variable; 8]> {
        let (mut entries, mut back_edges) = (SmallVec::<[_; 2]>::new(), SmallVec::<[_; 4]>::new());
        for &from in self.cfg.predecessors(header) {
            for edge in self.function[from].exit.edges().filter(|edge| edge.block == header) {
                match self.cfg.dominates(header, from) {
                    true => back_edges.push(&edge.args),
                    false => entries.push(&edge.args),
                }
            }
        }
        let mut variables = SmallVec::new();
        let ([entry], [back, others @ ..]) = (&entries[..], &back_edges[..]) else {
            return variables;
        };
        for (position, &value) in
            self.function[header].parameters.iter().enumerate().take(MOST_PARAMETERS)
        {
            let (first, next) = (entry[position], back[position]);
            if let Some((from, step)) = self.graph.as_with_constant(Op::Iadd, next)
                && from == value
                && others.iter().all(|args| args[position] == next)
                && next.index() < self.latest.len()
            {
                variables.push(Variable { value, next, first, step });
            }
        }
        variables
    }

    /// The operand of a node that is not `value`, if it is invariant.
    fn invariant_beside(&self, user: Value, value: Value, header: BlockId) -> Option<Value> {
        let [x, y, _] = self.graph[user].args;
        let other = if x == value { y } else { Some(x).filter(|_| y == value)? };
        self.is_invariant(other, header).then_some(other)
    }

    fn is_test(&self, user: Value, value: Value, header: BlockId) -> bool {
        matches!(self.graph[user].op, Op::Icmp(Cond::Eq | Cond::Ne))
            && self.invariant_beside(user, value, header).is_some()
    }

    fn uses(&self, variable: Variable, header: BlockId) -> Uses {
        let mut uses = Uses::default();
        for value in [variable.value, variable.next] {
            let inside =
                self.readers.iter(value.index()).filter(|&it| self.cfg.is_in_loop(it, header));
            let back_edges =
                if value == variable.next { self.cfg.predecessors(header).len() - 1 } else { 0 };
            uses.has_others |= inside.count() > back_edges;
            for user in self.users.iter(value.index()) {
                let is_sum = self.graph[user].op == Op::Iadd && value == variable.value;
                match self.invariant_beside(user, value, header) {
                    _ if user == variable.next || !self.is_inside(user, header) => {}
                    _ if self.is_test(user, value, header) => uses.tests.push(user),
                    Some(base) if is_sum => uses.sums.push(Sum { value: user, addend: base }),
                    _ => uses.has_others = true,
                }
            }
        }
        uses
    }

    fn redefine(&mut self, value: Value, op: Op, operands: [Value; 2]) {
        let ty = self.graph[value].ty;
        self.graph.redefine(value, Node::new(op, ty, &operands, 0));
    }

    /// Turns `x + a == b`, where nothing else needs the sum, into `x == b - a`.
    fn move_sums_out_of_tests(&mut self, value: Value, header: BlockId) {
        for sum in self.users.iter(value.index()).collect::<SmallVec<[_; 8]>>() {
            let (users, op) = (self.users.iter(sum.index()), self.graph[sum].op);
            if let [test] = users.take(2).collect::<SmallVec<[_; 2]>>()[..]
                && op == Op::Iadd
                && self.readers.iter(sum.index()).next().is_none()
                && self.is_test(test, sum, header)
                && let Some(addend) = self.invariant_beside(sum, value, header)
                && let Some(limit) = self.invariant_beside(test, sum, header)
            {
                let limit = self.graph.binary(Op::Isub, limit, addend);
                self.redefine(test, self.graph[test].op, [value, limit]);
                self.earliest.resize(self.graph.nodes().len(), self.cfg[header].dominator);
                self.latest[sum.index()] = None;
                self.users.push(value.index(), test);
            }
        }
    }

    /// Keeps, rebases or replaces each variable. Those that are only tested come last, so that the
    /// others are there to replace them.
    fn one_loop(&mut self, this: &Loop) {
        let variables = self.variables(this.header);
        if self.context.legality.shifts_by_one() {
            self.step_scaled_sums(this, &variables);
        }
        for variable in &variables {
            self.move_sums_out_of_tests(variable.value, this.header);
            self.move_sums_out_of_tests(variable.next, this.header);
        }
        let mut all: SmallVec<[_; 4]> =
            variables.iter().map(|&it| (it, self.uses(it, this.header))).collect();
        all.sort_by_key(|(_, uses)| !uses.has_others && uses.sums.is_empty());
        let mut kept: SmallVec<[Variable; 8]> = SmallVec::new();
        for (variable, uses) in all {
            let ty = self.graph[variable.value].ty;
            let is_twin = |other: &&Variable| {
                let steps = [variable.step, variable.step.wrapping_neg() & ty.mask()];
                self.graph[other.value].ty == ty && steps.contains(&other.step)
            };
            if let Some(&twin) =
                kept.iter().find(is_twin).filter(|_| !uses.has_others && uses.sums.is_empty())
            {
                let op = if variable.step == twin.step { Op::Isub } else { Op::Iadd };
                let gap = self.graph.binary(op, variable.first, twin.first);
                self.replace(this, variable, &uses, twin, gap);
            } else if let Some(base) = self.best_base(&uses).filter(|_| !uses.has_others) {
                kept.push(self.rebase(this, variable, &uses, base));
            } else {
                self.read_after_step(this, variable, &uses);
                kept.push(variable);
            }
        }
        // Nothing that was made here is invariant in a loop around this one.
        self.earliest.resize(self.graph.nodes().len(), this.header);
    }

    /// The invariant that, added to the variable once and for all, saves the most instructions.
    fn best_base(&self, uses: &Uses) -> Option<Value> {
        let (graph, legality) = (&self.graph, self.context.legality);
        let load = (Op::Load(LoadKind::Full), self.context.machine.word);
        let cost = |&Sum { value: sum, addend }: &Sum, base: Option<Value>| {
            let base_offset = base.map_or(Some(0), |base| graph.as_constant(base));
            let is_held = match graph.as_constant(addend).zip(base_offset) {
                Some((k, base)) => legality.holds_offset(load.0, load.1, k.wrapping_sub(base)),
                None => legality.has_indexed_loads(),
            };
            usize::from(base != Some(addend) && !(is_held && self.is_address[sum.index()]))
        };
        let total = |base| uses.sums.iter().map(|sum| cost(sum, base)).sum::<usize>();
        let bases = uses.sums.iter().take(8).map(|sum| Some(sum.addend));
        [None].into_iter().chain(bases).min_by_key(|&base| total(base))?
    }

    fn is_latch_test(&self, this: &Loop, test: Value) -> bool {
        let exit = this.latch.map(|latch| &self.function[latch].exit);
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
        let Node { op, args: [x, y, _], .. } = self.graph[test];
        let (tested, limit) = if x == old.value || x == old.next { (x, y) } else { (y, x) };
        let limit = limit_for(self, limit);
        let operands = if tested == old.next {
            [new.next, limit]
        } else if self.is_latch_test(this, test) {
            [new.next, self.graph.with_constant(Op::Iadd, limit, new.step)]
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
            true => this.graph.binary(Op::Isub, limit, gap),
            false => this.graph.binary(Op::Isub, gap, limit),
        };
        uses.tests.iter().for_each(|&test| self.retest(this, test, old, new, limit_for));
        for &Sum { value: sum, addend } in &uses.sums {
            let rest = self.graph.binary(Op::Iadd, addend, gap);
            self.redefine(sum, Op::Iadd, [new.value, rest]);
        }
        let before = self.graph.with_constant(Op::Isub, gap, old.step);
        for (value, gap) in [(old.value, before), (old.next, gap)] {
            match is_parallel {
                true => self.redefine(value, Op::Iadd, [new.next, gap]),
                false => self.redefine(value, Op::Isub, [gap, new.next]),
            }
        }
        let parameters = &mut self.function[this.header].parameters;
        let Some(position) = parameters.iter().position(|&it| it == old.value) else { return };
        parameters.remove(position);
        self.each_edge(this.header, |_, args| _ = args.remove(position));
    }

    /// Visits the arguments of the edges to a header, saying whether each comes from the loop.
    fn each_edge(&mut self, header: BlockId, mut visit: impl FnMut(bool, &mut Vec<Value>)) {
        for sources in self.cfg.predecessors(header).chunk_by(|a, b| a == b) {
            let all = self.function[sources[0]].exit.edges_mut();
            for edge in all.filter(|edge| edge.block == header) {
                visit(self.cfg.dominates(header, sources[0]), &mut edge.args);
            }
        }
    }

    /// Strength reduction: replaces a variable by its sum with `base`.
    fn rebase(&mut self, this: &Loop, old: Variable, uses: &Uses, base: Value) -> Variable {
        let value = self.graph.unique(Node::new(Op::Param, self.graph[old.value].ty, &[], 0));
        self.function[this.header].parameters.push(value);
        let graph = &mut self.graph;
        let (next, first) = (
            graph.with_constant(Op::Iadd, value, old.step),
            graph.binary(Op::Iadd, old.first, base),
        );
        let new = Variable { value, next, first, step: old.step };
        self.each_edge(this.header, |is_back, args| args.push(if is_back { next } else { first }));
        let zero = self.graph.constant(self.graph[value].ty, 0);
        let gap = self.graph.binary(Op::Isub, zero, base);
        self.replace(this, old, uses, new, gap);
        new
    }

    /// Has the latch's test, and all that follows the loop, read the next value and not the old.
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
        let graph = &mut self.graph;
        let ty = graph[variable.value].ty;
        let back = graph.constant(ty, variable.step.wrapping_neg());
        let stand_in = graph.unique(Node::new(Op::Iadd, ty, &[variable.next, back], 0));
        self.stand_ins
            .insert(variable.value, StandIn { header: this.header, stepped, value: stand_in });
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
        }
    }

    fn rename_in_blocks(&mut self) {
        let (Function { blocks, calls, .. }, cfg) = (&mut *self.function, self.cfg);
        for &id in cfg.order().iter().filter(|_| !self.stand_ins.is_empty()) {
            let rename = |value: &mut Value| {
                if self.graph[*value].op == Op::Param
                    && let Some(new) = self.stand_ins.get(value)
                    && follows_loop(cfg, new.header, new.stepped, id)
                {
                    *value = new.value;
                }
            };
            let block = &mut blocks[id.index()];
            block.exit.for_each_use_mut(calls, rename);
            for node in block.body.iter().map(|&it| &self.graph[it]).filter(|it| it.op == Op::Call)
            {
                calls[node.imm as usize].for_each_operand_mut(rename);
            }
        }
    }
}

/// Whether a block runs only after a loop is left, with a variable `stepped` on the way.
fn follows_loop(cfg: &Cfg, header: BlockId, stepped: BlockId, block: BlockId) -> bool {
    cfg.dominates(stepped, block) && !cfg.is_in_loop(block, header)
}
