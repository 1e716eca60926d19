//! Counted loops: gives a loop whose rounds are known on entry a counter that goes down to zero.
//!
//! This is done only where one of the machine's loop instructions would then save time, or bytes. The
//! counter is ordinary code, which is right on any machine; layout puts those instructions in its place.

mod entry;
mod rounds;
mod survey;

use crate::context::Context;
use crate::{OptLevel, Reason};
use ccgen_expand::Action;
use ccgen_ir::{BankId, BlockId, Builder, Cfg, Cond, Exit, Function, Node, Op, Ty, Value};
use ccgen_tables::{CountedLoop, Machine, Right};
use rounds::{Rounds, Test};
use survey::Survey;

/// How often a loop is taken to go round, if that is not a constant.
const USUAL_ROUNDS: f32 = 10.0;
/// The most instructions in a loop that layout unrolls twice, for each cycle that a taken branch loses.
/// It unrolls one of a third of that four times.
const UNROLLED_PER_CYCLE: usize = 12;
/// The most instructions in a loop whose counter moves to another bank. A longer one gains little, and
/// may need every register there.
const LONGEST_IN_OTHER_BANK: usize = 64;

/// A loop with one way in, and one way back that tests a variable.
struct Loop {
    header: BlockId,
    preheader: BlockId,
    latch: BlockId,
    /// The variable's position among the header's parameters.
    position: usize,
    test: Test,
    /// Whether the variable is needed for nothing but the test.
    is_only_tested: bool,
    /// Whether it is a counter already, whose next value only the test and the next round need.
    counts_down: bool,
}

struct Counter<'a> {
    function: &'a mut Function,
    graph: Builder,
    cfg: &'a Cfg,
    context: Context<'a>,
    survey: Survey,
}

pub(crate) fn count_loops(
    function: &mut Function,
    cfg: &mut Cfg,
    context: Context,
) -> Result<(), Reason> {
    if context.machine.counted_loops.is_empty() {
        return Ok(());
    }
    cfg.find_loops(function);
    if cfg.headers().next().is_none() {
        return Ok(());
    }
    let survey = Survey::new(function, cfg);
    let mut counter = Counter { graph: Builder::resume(function), function, cfg, context, survey };
    for header in cfg.headers().rev() {
        counter.count(header);
    }
    counter.graph.finish(function);
    Ok(())
}

/// The instructions of a branch on whether two registers are equal.
fn branch_cost(machine: &Machine) -> f32 {
    let shapes = machine.coverage.shapes.iter().filter(|it| {
        let is_equality = matches!(it.on, Some(Op::Icmp(Cond::Eq | Cond::Ne)));
        (it.op, it.right) == (Op::Brif, Right::Any) && is_equality
    });
    shapes.map(|it| it.cost).min().unwrap_or(2).into()
}

/// Whether the counter can be ordinary code in a bank.
fn can_count_in(machine: &Machine, bank: BankId) -> bool {
    let has = |op| machine.coverage.shapes.iter().any(|it| (it.op, it.bank) == (op, bank));
    bank == BankId::GENERAL || has(Op::Brif) && has(Op::Iadd)
}

impl Counter<'_> {
    fn find(&self, header: BlockId) -> Option<Loop> {
        let (function, graph, cfg) = (&*self.function, &self.graph, self.cfg);
        let &[latch, preheader] = cfg.predecessors(header) else { return None };
        let (Exit::Jump(entry), Exit::Branch { condition, taken, otherwise }) =
            (&function[preheader].exit, &function[latch].exit)
        else {
            return None;
        };
        let (back, out) =
            if taken.block == header { (taken, otherwise) } else { (otherwise, taken) };
        let is_plain = cfg[latch].header == Some(header)
            && !cfg.is_in_loop(preheader, header)
            && !cfg.is_in_loop(out.block, header)
            && !function[out.block].exit.is_fatal()
            && !function[header].cold;
        let Node { op: Op::Icmp(cond), args: [x, y, _], .. } = graph[*condition] else {
            return None;
        };
        let cond = if taken.block == header { cond } else { cond.inverse() };
        [(x, y, false), (y, x, true)].into_iter().filter(|_| is_plain).find_map(
            |(tested, limit, is_swapped)| {
                let (variable, offset) =
                    graph.as_with_constant(Op::Iadd, tested).unwrap_or((tested, 0));
                let position = function[header].parameters.iter().position(|&it| it == variable)?;
                let next = back.args[position];
                let (_, step) =
                    graph.as_with_constant(Op::Iadd, next).filter(|it| it.0 == variable)?;
                self.survey.is_invariant(cfg, limit, header).then_some(())?;

                let uses = |value| self.survey.uses(value);
                let next_is_private =
                    uses(*condition) == 1 && uses(next) == 1 + u32::from(tested == next);
                let is_only_tested = next_is_private
                    && uses(variable) == 1 + u32::from(tested != next)
                    && (tested == next || tested == variable || uses(tested) == 1);
                let ty = graph[variable].ty;
                let counts_down = (cond, tested, step, graph.as_constant(limit))
                    == (Cond::Ne, next, ty.mask(), Some(0))
                    && ty == self.context.machine.word
                    && next_is_private;
                let test =
                    Test { cond, is_swapped, first: entry.args[position], offset, step, limit };
                Some(Loop { header, preheader, latch, position, test, is_only_tested, counts_down })
            },
        )
    }

    /// About how many instructions an innermost loop has, unless it calls a function.
    fn leaf_size(&self, header: BlockId) -> Option<usize> {
        let (function, legality) = (&*self.function, self.context.legality);
        let mut size = 0;
        for &value in self.survey.innermost(header)? {
            let node = &self.graph[value];
            let operand = node.operands().next().map_or(node.ty, |it| self.graph[it].ty);
            let is_call = match node.op {
                Op::Call => function.calls[node.imm as usize].leaves(),
                op if op.is_pure() && !node.ty.is_vector() => {
                    match legality.action(op, node.ty, operand) {
                        None => op.reads_floats() || op.gives_float(),
                        Some(action) => action == Action::Helper,
                    }
                }
                _ => false,
            };
            (!is_call).then_some(())?;
            size += usize::from(!self.survey.is_folded(value));
        }
        Some(size)
    }

    /// What a kind of loop saves in each round, in cycles or for size in instructions.
    fn saving(&self, this: &Loop, kind: &CountedLoop, leaf_size: Option<usize>) -> f32 {
        let machine = self.context.machine;
        let loses_step = this.is_only_tested || this.counts_down && is_in_place(kind);
        let old = f32::from(u8::from(loses_step)) + branch_cost(machine);
        let end = kind.end.as_ref().map(|step| (&machine.isa[step.instruction], &step.fields));
        if self.context.options.opt_level == OptLevel::Size {
            return old - f32::from(u8::from(end.is_some()));
        }
        let new = end.map_or(0, |(instruction, fields)| {
            let timing = &instruction.timing;
            instruction.cycles_at_reset(fields) + u32::from(machine.isa.pipeline.penalty(timing))
        });
        // A loop instruction has no inverse, so its loop is not unrolled.
        let penalty = machine.branch_penalty();
        let budget = UNROLLED_PER_CYCLE * usize::from(penalty);
        let copies = match leaf_size {
            Some(size) if 3 * size <= budget => 4.0,
            Some(size) if size <= budget => 2.0,
            _ => 1.0,
        };
        old + f32::from(penalty) / copies - new as f32
    }

    /// What a kind of loop gains each time that it is entered, if it can hold the count.
    fn gain(
        &self,
        this: &Loop,
        rounds: &Rounds,
        kind: &CountedLoop,
        leaf_size: Option<usize>,
    ) -> Option<f32> {
        let machine = self.context.machine;
        let most = (1u128 << kind.bits) - u128::from(!kind.wraps);
        let is_possible = rounds.most <= most
            && (kind.setup.is_empty() || leaf_size.is_some())
            && (kind.bank == BankId::GENERAL
                || leaf_size.is_some_and(|it| it <= LONGEST_IN_OTHER_BANK))
            && can_count_in(machine, kind.bank);
        // The limit need no longer be made, unless something else needs it or it is zero.
        let limit = this.test.limit;
        let is_spared = self.survey.uses(limit) == 1
            && self.graph[limit].op != Op::Param
            && self.graph.as_constant(limit) != Some(0);
        let extras = [kind.bias != 0, kind.bank != BankId::GENERAL && rounds.exact.is_none()];
        let setup = (rounds.cost + kind.setup.len() + extras.iter().filter(|&&it| it).count())
            as f32
            - f32::from(u8::from(is_spared))
            - f32::from(u8::from(
                this.is_only_tested && self.graph.as_constant(this.test.first).is_some(),
            ));
        let times = match self.context.options.opt_level {
            OptLevel::Size => 1.0,
            _ => rounds
                .exact
                .map_or(USUAL_ROUNDS.min((rounds.most + 1) as f32 / 2.0), |it| it as f32),
        };
        let saving = self.saving(this, kind, leaf_size);
        // Of two that take as many cycles, the one with fewer instructions is the better.
        let is_shorter = this.is_only_tested || this.counts_down && is_in_place(kind);
        let gain = saving * times - setup;
        (is_possible && (gain > 0.0 || gain == 0.0 && is_shorter)).then_some(gain)
    }

    fn count(&mut self, header: BlockId) -> Option<()> {
        let (this, machine) = (self.find(header)?, self.context.machine);
        let facts = rounds::facts(self.function, &self.graph, self.cfg, this.preheader);
        let test = self.on_entry(this.preheader, this.test);
        let rounds = Rounds::of(&mut self.graph, test, &facts)?;
        let leaf_size = self.leaf_size(header);
        let kinds = (0..=u8::MAX).zip(&machine.counted_loops).rev();
        let gains = kinds.filter_map(|it| Some((it, self.gain(&this, &rounds, it.1, leaf_size)?)));
        let ((number, kind), _) = gains.max_by(|a, b| a.1.total_cmp(&b.1))?;
        self.function[header].counted = Some(number);
        if !(this.counts_down && is_in_place(kind)) {
            let count = rounds.as_word(&mut self.graph, machine.word);
            self.add_counter(&this, count, machine.word);
        }
        Some(())
    }

    fn add_counter(&mut self, this: &Loop, count: Value, word: Ty) {
        let (function, graph) = (&mut *self.function, &mut self.graph);
        // The simplifier would have the test read the old value.
        let counter = graph.unique(Node::new(Op::Param, word, &[], 0));
        let [minus_one, zero] = [u64::MAX, 0].map(|it| graph.constant(word, it));
        let next = graph.exact(Node::new(Op::Iadd, word, &[counter, minus_one], 0));
        if let Exit::Branch { condition, taken, .. } = &mut function[this.latch].exit {
            let cond = if taken.block == this.header { Cond::Ne } else { Cond::Eq };
            *condition = graph.exact(Node::new(
                Op::Icmp(cond),
                graph[next].ty.narrowest(),
                &[next, zero],
                0,
            ));
        }
        let replace = |values: &mut Vec<Value>, value: Value| match this.is_only_tested {
            true => values[this.position] = value,
            false => values.push(value),
        };
        replace(&mut function[this.header].parameters, counter);
        for (from, value) in [(this.preheader, count), (this.latch, next)] {
            let edges = function[from].exit.edges_mut().filter(|it| it.block == this.header);
            edges.for_each(|edge| replace(&mut edge.args, value));
        }
    }
}

/// Whether a kind of loop counts in a general register that the loop may read, as a program would.
fn is_in_place(kind: &CountedLoop) -> bool {
    kind.setup.is_empty() && kind.bias == 0 && kind.bank == BankId::GENERAL
}
