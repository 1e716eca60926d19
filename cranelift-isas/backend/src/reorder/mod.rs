//! Scheduling for a pipeline that interlocks, before registers are allocated.
//!
//! Code motion has ordered each block so that few values are alive at once, and that order is kept
//! but for its stalls. A block is cut into *regions* at calls, and only one that stalls gets a
//! dependence graph. [`list`] then fills each stall with the nearest instruction that can issue and
//! has a register for its result: first from below, and then, for the stalls that remain, from above.

mod list;
mod pressure;
mod region;

use crate::mir::{Block, BlockKind, Flow, Function, Inst, Role, Subtarget};
use ccgen_tables::Machine;
use list::Clock;
use pressure::Pressure;
use region::{MOST_NODES, Region};

/// What an instruction asks of the pipeline.
#[derive(Clone, Copy)]
struct Timing {
    /// The cycles until its first result can be used, and until its others can.
    latencies: [u8; 2],
    /// The cycles for which nothing else issues.
    cycles: u8,
    /// Its kind of issue slot, and the cycles for which it keeps one.
    slot: Option<(u8, u8)>,
}

const PLAIN: Timing = Timing { latencies: [1; 2], cycles: 1, slot: None };

/// The timing of each instruction of a machine on which the order of the code matters.
pub(crate) struct Interlocks(Vec<Timing>);

impl Interlocks {
    /// An exposed pipeline has a scheduler of its own, which runs last.
    pub fn of(subtarget: &Subtarget) -> Option<Self> {
        let Machine { isa, use_defs, .. } = &*subtarget.machine;
        let timings = isa.instructions.iter().zip(use_defs).map(|(instruction, use_def)| {
            let (timing, loads) =
                (&instruction.timing, use_def.accesses.iter().any(|it| !it.writes));
            let cycles = use_def.cycles.as_ref().map_or(1, |it| it.evaluate(instruction, 0));
            Timing {
                latencies: [loads, false].map(|it| isa.pipeline.ready_after(timing, it)),
                cycles: cycles.clamp(1, 255) as u8,
                slot: timing.slot.map(|kind| (kind, timing.busy.unwrap_or(1))),
            }
        });
        let timings: Vec<Timing> = timings.collect();
        let may_stall = |it: &Timing| it.latencies[0] > 1 || it.slot.is_some_and(|slot| slot.1 > 1);
        let matters = isa.pipeline.width() > 1 || timings.iter().any(may_stall);
        (matters && !subtarget.is_exposed).then_some(Self(timings))
    }

    fn timing(&self, inst: &Inst) -> Timing {
        if inst.pseudo.is_some() { PLAIN } else { self.0[inst.instruction.index()] }
    }
}

struct Scheduler<'a> {
    subtarget: &'a Subtarget,
    interlocks: &'a Interlocks,
    function: &'a Function,
    is_trap_stub: Vec<bool>,
    /// The cycle in which each virtual register is ready. All blocks are timed on one clock.
    ready: Vec<u32>,
    clock: Clock,
    /// Made for the first region that stalls.
    pressure: Option<Pressure>,
    region: Region,
}

pub(crate) fn reorder(subtarget: &Subtarget, interlocks: &Interlocks, function: &mut Function) {
    let mut is_trap_stub = vec![false; function.labels as usize];
    let stubs = function.blocks.iter().rev().take_while(|it| it.kind == BlockKind::TrapStub);
    stubs.for_each(|stub| is_trap_stub[stub.label.index()] = true);
    let mut scheduler = Scheduler {
        subtarget,
        interlocks,
        function,
        is_trap_stub,
        ready: vec![0; function.banks.len()],
        clock: Clock::default(),
        pressure: None,
        region: Region::default(),
    };
    let mut changed = Vec::new();
    for (position, block) in function.blocks.iter().enumerate().filter(|it| !it.1.cold) {
        changed.extend(scheduler.block(position, block).map(|insts| (position, insts)));
    }
    changed.into_iter().for_each(|(position, insts)| function.blocks[position].insts = insts);
}

impl Scheduler<'_> {
    /// The block's instructions in a better order, if one is found.
    fn block(&mut self, position: usize, block: &Block) -> Option<Vec<Inst>> {
        let (insts, mut reordered, mut start) = (&block.insts, None, 0);
        while start < insts.len() {
            let (end, entry) = (self.region_end(insts, start), self.clock.clone());
            if self.time(&insts[start..end]) && end - start > 2 {
                let function = self.function;
                let pressure =
                    self.pressure.get_or_insert_with(|| Pressure::new(self.subtarget, function));
                pressure.move_to(position, start);
                self.describe(&insts[start..end], entry.cycle);
                if let Some(order) =
                    list::improve(&self.subtarget.machine.isa.pipeline, &self.region)
                {
                    let new = &mut reordered.get_or_insert_with(|| insts.clone())[start..end];
                    let groups = order.iter().map(|&it| self.region.nodes[usize::from(it)].insts);
                    let moved = groups.flat_map(|group| &insts[start..][group.range()]);
                    new.iter_mut().zip(moved).for_each(|(place, inst)| *place = *inst);
                    self.clock = entry;
                    self.time(new);
                }
            }
            start = end;
        }
        reordered
    }

    /// Whether nothing may pass an instruction.
    fn is_barrier(&self, inst: &Inst) -> bool {
        let Some(form) = inst.form.filter(|_| inst.pseudo.is_none()) else {
            return !inst.is_movable;
        };
        let use_def = self.subtarget.use_def(inst);
        // A result that is no operand goes to a register that the allocator does not manage.
        let writes_reserved = || {
            let defs = self.function.operands_of(inst).iter().filter(|it| it.role == Role::Def);
            defs.count() < self.subtarget.machine.forms[form.index()].outputs.len()
        };
        let checks = || inst.label().is_some_and(|label| self.is_trap_stub[label.index()]);
        use_def.is_barrier
            || use_def.is_opaque
            || inst.flow != Flow::Next && !checks()
            || !self.function.reserved.is_empty() && writes_reserved()
    }

    /// A region ends with the glued group of its first barrier.
    fn region_end(&self, insts: &[Inst], start: usize) -> usize {
        let (mut groups, mut is_closed) = (0, false);
        for (at, inst) in insts.iter().enumerate().skip(start) {
            if !inst.glued && (is_closed || groups == MOST_NODES) {
                return at;
            }
            groups += usize::from(!inst.glued);
            is_closed |= self.is_barrier(inst);
        }
        insts.len()
    }

    /// Issues instructions in their order. Says whether another order might be quicker.
    fn time(&mut self, insts: &[Inst]) -> bool {
        let (pipeline, mut stalls) = (&self.subtarget.machine.isa.pipeline, false);
        for inst in insts {
            let (timing, operands) =
                (self.interlocks.timing(inst), self.function.operands_of(inst));
            let read = operands.iter().filter(|it| it.reads() && reads_at_once(inst));
            let ready = read.map(|it| self.ready[it.vreg.index()]).max().unwrap_or(0);
            let cycle = self.clock.earliest(pipeline, timing, ready);
            stalls |= cycle > self.clock.cycle;
            self.clock.issue(pipeline, timing, cycle);
            for (number, def) in operands.iter().filter(|it| !it.reads()).enumerate() {
                self.ready[def.vreg.index()] = cycle + u32::from(timing.latencies[number.min(1)]);
            }
        }
        stalls
    }
}

/// The operands of a call or a return are only passed on, so it does not wait for them.
fn reads_at_once(inst: &Inst) -> bool {
    use crate::mir::Pseudo::{Call, Return, TailCall};
    !matches!(inst.pseudo, Some(Call(_) | TailCall(_) | Return))
}
