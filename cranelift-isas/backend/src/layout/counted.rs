//! Puts the machine's own loop instructions in the place of a counter's step and test.
//!
//! This waits until the code is laid out, as only then is it known that the counter has stayed in one
//! register, that nothing else in the loop takes the special registers, and how long the loop is. A
//! loop for which any of that fails keeps its ordinary counter.

use super::back_edge;
use super::flowgraph::Flowgraph;
use crate::Options;
use crate::frame::Writer;
use crate::mir::{
    Block, Counted, Flow, Function, Inst, Label, Liveness, PReg, Place, Reference, RegSet,
    Subtarget, Tag, sequences,
};
use ccgen_model::Register;
use ccgen_tables::{Boundary, CountedLoop, LoopStep, SideEffects};
use rustc_hash::{FxHashMap, FxHashSet};

/// The most bytes that relaxation adds for an instruction that does not reach its label.
const MOST_GROWTH: u64 = 64;

/// The end of a loop, by positions.
#[derive(Clone, Copy)]
struct Latch {
    /// Where the branch goes: the header, or the block of copies just before it.
    start: usize,
    header: usize,
    block: usize,
    /// The counter's step, the first instruction of the test, and the branch.
    step: usize,
    test: usize,
    branch: usize,
    counter: PReg,
}

impl Latch {
    /// Whether an instruction is the step or the test.
    fn counts(&self, block: usize, at: usize) -> bool {
        block == self.block && (at == self.step || (self.test..=self.branch).contains(&at))
    }
}

/// What becomes of a loop.
struct Plan<'a> {
    latch: Latch,
    kind: &'a CountedLoop,
    /// What comes before the setup: it makes the count from the number of rounds, and undoes the copies.
    adjustment: Vec<Inst>,
}

impl Plan<'_> {
    /// Whether the way into the loop gets code.
    fn has_entry(&self) -> bool {
        !self.kind.setup.is_empty() || !self.adjustment.is_empty()
    }
}

struct Planner<'a, 'f> {
    subtarget: &'a Subtarget,
    options: &'a Options,
    function: &'f Function,
    liveness: Liveness,
    graph: Flowgraph,
    /// The registers that intrinsics read or write.
    named: FxHashSet<Register>,
}

pub(crate) fn count_loops(subtarget: &Subtarget, options: &Options, function: &mut Function) {
    if function.counted.is_empty() {
        return;
    }
    let planner = Planner::new(subtarget, options, function);
    let mut plans: Vec<Plan> = Vec::new();
    let (mut latches, mut headers) = (FxHashSet::default(), FxHashSet::default());
    for (block, Block { insts, .. }) in function.blocks.iter().enumerate() {
        for (at, inst) in insts.iter().enumerate().filter(|it| it.1.flow == Flow::Branch) {
            let Tag::Counts(number) = inst.tag else { continue };
            let plan = planner.plan(function.counted[usize::from(number)], block, at);
            plans.extend(plan.filter(|it| {
                latches.insert(block) && (!it.has_entry() || headers.insert(it.latch.header))
            }));
        }
    }
    apply(subtarget, function, plans);
}

impl<'a, 'f> Planner<'a, 'f> {
    fn new(subtarget: &'a Subtarget, options: &'a Options, function: &'f Function) -> Self {
        let insts = function.blocks.iter().flat_map(|it| &it.insts).filter(|it| it.is_primitive());
        let named = insts.flat_map(|it| subtarget.uses(it).chain(subtarget.defs(it))).collect();
        let at_exit = subtarget.registers.preserved_under(function.frame.convention);
        let liveness = Liveness::new(subtarget, function, at_exit);
        Self { subtarget, options, function, liveness, graph: Flowgraph::new(function), named }
    }

    fn plan(&self, counted: Counted, block: usize, branch: usize) -> Option<Plan<'a>> {
        let latch = self.latch(counted.header, block, branch)?;
        let all = &self.subtarget.machine.counted_loops;
        let chosen = &all[usize::from(counted.kind)];
        // Any count fits in a whole register.
        let word = self.subtarget.machine.word.bits();
        let others = all.iter().filter(|it| it.setup.is_empty() && it.wraps && it.bits == word);
        [chosen].into_iter().chain(others).find_map(|kind| self.plan_as(latch, kind))
    }

    /// Whether an instruction reads a register, or may change it.
    fn touches(&self, inst: &Inst, preg: PReg) -> bool {
        let (subtarget, register) = (self.subtarget, self.subtarget.registers.register(preg));
        match inst.flow {
            Flow::Call(call) => {
                self.function.calls[call.index()].clobbers.contains(preg)
                    || self.function.operands_of(inst).iter().any(|it| it.register == preg)
            }
            _ => {
                subtarget.use_def(inst).is_opaque
                    || subtarget.uses(inst).chain(subtarget.defs(inst)).any(|it| it == register)
            }
        }
    }

    /// Finds the counter that the branch at a position tests, and its step.
    fn latch(&self, header: Label, block: usize, branch: usize) -> Option<Latch> {
        let (subtarget, insts) = (self.subtarget, &self.function.blocks[block].insts);
        let [start, position] = [insts[branch].target()?, header].map(|it| self.graph.position(it));
        let has_copies = start + 1 == position
            && self.function.blocks[start].next == Some(header)
            && self.graph.predecessors[start] == [block];
        (start == position || has_copies).then_some(())?;
        let header = position;
        let tagged = insts[..branch].iter().rev().take_while(|it| it.tag == insts[branch].tag);
        let test = branch - tagged.count();
        let tested =
            subtarget.registers.set(insts[test..=branch].iter().flat_map(|it| subtarget.uses(it)));
        let after = self.liveness.through(subtarget, self.function, block)[branch + 1];
        (tested - after - self.function.reserved).iter().find_map(|counter| {
            let register = subtarget.registers.register(counter);
            let step = insts[..branch].iter().rposition(|it| subtarget.defs(it).any(|it| it == register))?;
            let (inst, footprint) = (&insts[step], subtarget.footprint(&insts[step]));
            let is_step = matches!(footprint.steps[..], [it] if (it.to, it.from, it.amount) == (register, register, -1))
                && subtarget.registers.set(footprint.defs.iter().copied()).len() == 1
                && footprint.accesses.is_empty()
                && inst.flow == Flow::Next
                && !(footprint.is_barrier || inst.is_primitive())
                && (step + 1 >= test || !subtarget.reads_flags(&insts[step + 1]));
            // The step moves down to the branch, so nothing between may see it.
            let sees = |it: &Inst| {
                self.touches(it, counter)
                    || self.liveness.elsewhere(subtarget, self.function, it).contains(counter)
            };
            let is_unseen = !insts.get(step + 1..test).unwrap_or_default().iter().any(sees);
            (is_step && is_unseen).then_some(Latch { start, header, block, step, test, branch, counter })
        })
    }

    /// The blocks of a loop that is entered only at its header, and goes round only by its latch.
    fn body(&self, latch: Latch) -> Option<FxHashSet<usize>> {
        let body = self.graph.body(latch.header, vec![latch.block, latch.start], |_| true)?;
        let back = self.graph.predecessors[latch.header].iter().filter(|it| body.contains(it));
        (back.count() == 1).then_some(body)
    }

    /// Whether the loop has no other use for its counter, nor for the special registers.
    fn is_undisturbed(&self, latch: Latch, kind: &CountedLoop, body: &FxHashSet<usize>) -> bool {
        let (subtarget, function) = (self.subtarget, self.function);
        let needs_counter = |label: Label| {
            !body.contains(&self.graph.position(label))
                && self.liveness.at(label).contains(latch.counter)
        };
        let takes_state = |inst: &Inst| {
            let mut touched = subtarget.uses(inst).chain(subtarget.defs(inst));
            matches!(inst.flow, Flow::Call(_))
                || inst.tag == Tag::Intrinsic(SideEffects::Any)
                || touched.any(|it| kind.state.contains(&it))
        };
        body.iter().all(|&position| {
            let block = &function.blocks[position];
            let mut insts =
                block.insts.iter().enumerate().filter(|it| !latch.counts(position, it.0));
            !block.next.is_some_and(needs_counter)
                && insts.all(|(_, inst)| {
                    let mut leaks = false;
                    function.for_each_target(inst, |label| leaks |= needs_counter(label));
                    !leaks
                        && !self.touches(inst, latch.counter)
                        && (kind.state.is_empty() || !takes_state(inst))
                })
        })
    }

    /// The least and the most bytes of the blocks from `first` to `last`, without the counter's
    /// instructions and what follows them.
    fn bytes(&self, latch: Latch, first: usize, last: usize) -> [u64; 2] {
        let (mut least, mut most) = (0, 0);
        for position in first..=last {
            let insts = self.function.blocks[position].insts.iter().enumerate();
            let is_kept =
                |at| !latch.counts(position, at) && (position != latch.block || at < latch.branch);
            for (_, inst) in insts.filter(|it| is_kept(it.0)) {
                let bytes = u64::from(self.subtarget.instruction(inst).bytes);
                let (shrunk, grown) =
                    inst.label().map_or((bytes, bytes), |_| (0, bytes + MOST_GROWTH));
                (least, most) = (least + shrunk, most + grown);
            }
        }
        [least, most]
    }

    /// Whether every label that sets up the loop will be in reach, and no jump within it is so far
    /// that it might go through a special register.
    fn is_in_reach(&self, latch: Latch, kind: &CountedLoop, body: &FxHashSet<usize>) -> Option<()> {
        let (machine, alignment) =
            (&self.subtarget.machine, u64::from(self.subtarget.code_alignment));
        let whole = self.bytes(latch, *body.iter().min()?, *body.iter().max()?)[1];
        let jumps = &machine.glue.jumps;
        let by_register = jumps.iter().flatten().any(|step| {
            let defs = &machine.use_defs[machine.forms[step.form.index()].instruction.index()].defs;
            defs.iter().any(|def| kind.state.iter().any(|it| it.file == def.register.0))
        });
        (!by_register || whole <= sequences::span(machine, jumps.first()?) / 2).then_some(())?;

        let insts = &self.function.blocks[latch.block].insts;
        let filler = u64::from(self.subtarget.instruction(&insts[latch.step]).bytes);
        let filler = if needs_filler(insts, latch) { filler } else { 0 };
        let mut to_start = 0;
        for step in kind.setup.iter().rev() {
            to_start += u64::from(machine.isa[step.instruction].bytes);
            let Some((boundary, target)) = &step.target else { continue };
            let [least, most] = match boundary {
                Boundary::Start => [to_start; 2],
                Boundary::End if latch.block < latch.header => return None,
                Boundary::End => {
                    self.bytes(latch, latch.start, latch.block).map(|it| to_start + it + filler)
                }
            };
            let mut distances = (least..=most).step_by(alignment as usize);
            distances.all(|it| target.reach.admits(it)).then_some(())?;
        }
        Some(())
    }

    fn plan_as(&self, latch: Latch, kind: &'a CountedLoop) -> Option<Plan<'a>> {
        let (subtarget, counter) =
            (self.subtarget, self.subtarget.registers.register(latch.counter));
        let mut operands = kind.setup.iter().chain(&kind.end).filter_map(|it| it.count);
        operands.all(|it| subtarget.machine.holds(it.class, counter)).then_some(())?;
        let mut plan = Plan { latch, kind, adjustment: Vec::new() };
        if kind.setup.is_empty() && kind.bias == 0 {
            return Some(plan);
        }
        let body = self.body(latch)?;
        let is_free = kind.state.iter().all(|it| !self.named.contains(it));
        (is_free && self.is_undisturbed(latch, kind, &body)).then_some(())?;
        if !kind.setup.is_empty() {
            self.is_in_reach(latch, kind, &body)?;
        }
        if kind.bias != 0 {
            let mut writer = Writer::new(subtarget, self.options, RegSet::EMPTY);
            let mut add = |it: &mut Writer| it.add(counter, counter, kind.bias.into());
            writer.attempt(RegSet::EMPTY, &mut add).ok()?;
            plan.adjustment = writer.insts;
        }
        let spoils =
            |inst| subtarget.defs(inst).any(|it| it != counter && self.named.contains(&it));
        (!plan.adjustment.iter().any(spoils)).then_some(())?;
        if latch.start != latch.header {
            let code = (self.function, &self.liveness);
            plan.adjustment.extend(back_edge::undoing(subtarget, self.options, code, latch.start)?);
        }
        Some(plan)
    }
}

/// Whether a loop that has no instruction for its end would lack a last one that only falls through.
fn needs_filler(insts: &[Inst], latch: Latch) -> bool {
    let last = (0..latch.test).rfind(|&at| at != latch.step);
    last.is_none_or(|at| insts[at].flow != Flow::Next)
}

fn apply(subtarget: &Subtarget, function: &mut Function, plans: Vec<Plan>) {
    // By a block's position: what goes before it and what comes after it, each with its label.
    let (mut before, mut after) = (FxHashMap::default(), FxHashMap::default());
    for plan in plans {
        let has_entry = plan.has_entry();
        let Plan { latch, kind, mut adjustment } = plan;
        let (fresh, end) = (function.new_label(), function.new_label());
        // The header's label goes to the entry, to which all but the way back lead.
        let entry = function.blocks[latch.header].label;
        if has_entry {
            function.blocks[latch.header].label = fresh;
            if latch.start != latch.header {
                function.blocks[latch.start].next = Some(fresh);
            }
        }
        let first = &function.blocks[latch.start];
        let frame = first.insts.first().map_or(first.frame, |it| it.frame);
        let target = function.blocks[latch.block].insts[latch.branch].target();
        let start = target.filter(|_| !has_entry).unwrap_or(first.label);
        let block = &mut function.blocks[latch.block];
        let Inst { frame: last_frame, location, .. } = block.insts[latch.branch];
        let inst = |step: &LoopStep| {
            let word = subtarget.machine.isa[step.instruction].word(&step.fields);
            let reference = step.target.as_ref().map(|(boundary, target)| {
                let label = if *boundary == Boundary::Start { start } else { end };
                Reference { fixup: target.fixup, place: Place::Label(label) }
            });
            let mut inst =
                Inst { word, instruction: step.instruction, reference, ..Inst::default() };
            let counter = subtarget.registers.register(latch.counter);
            step.count.into_iter().for_each(|operand| subtarget.name(&mut inst, operand, counter));
            inst
        };
        if has_entry {
            adjustment.extend(kind.setup.iter().map(inst));
            adjustment.iter_mut().for_each(|it| (it.frame, it.location) = (frame, location));
            before.insert(latch.start, (adjustment, entry));
        }
        let last = match &kind.end {
            Some(step) => {
                Some(Inst { flow: Flow::Branch, frame: last_frame, location, ..inst(step) })
            }
            None => needs_filler(&block.insts, latch).then(|| block.insts[latch.step]),
        };
        let rest = block.insts.split_off(latch.branch + 1);
        block.insts.truncate(latch.test);
        if latch.step < latch.test {
            block.insts.remove(latch.step);
        }
        block.insts.extend(last);
        match kind.end {
            Some(_) => block.insts.extend(rest),
            None => _ = after.insert(latch.block, (rest, end)),
        }
    }
    for (position, block) in std::mem::take(&mut function.blocks).into_iter().enumerate() {
        let Block { cold, loop_depth, frame, location, next, .. } = block;
        let like = Block { cold, loop_depth, frame, location, ..Block::default() };
        if let Some((insts, label)) = before.remove(&position) {
            // A jump over the copies now leads to the next instruction.
            let is_needless =
                |it: &mut Inst| it.flow == Flow::Jump && it.target() == Some(label) && !it.glued;
            if let Some(above) = function.blocks.last_mut()
                && above.insts.pop_if(is_needless).is_some()
            {
                above.next = Some(label);
            }
            function.blocks.push(Block { label, insts, next: Some(block.label), ..like.clone() });
        }
        match after.remove(&position) {
            Some((insts, label)) => function.blocks.extend([
                Block { next: Some(label), ..block },
                Block { label, insts, next, ..like },
            ]),
            None => function.blocks.push(block),
        }
    }
}
