//! Scheduling for machines that do not interlock.
//!
//! The code is cut into regions, which are entered only at the top, and each is scheduled into
//! cycles. A branch's *window* is its own cycle and those of its delay. The window holds what precedes
//! the branch, what follows it if that is harmless or can be predicated, and copies of the first
//! cycles at its target. Last, stalls are added for results that cross from one region to another.
//! Every result has arrived when a call, a return or an indirect jump does.
//!
//! Only [`rename`] changes registers. It runs earlier, so that the checker sees its work.

mod bundle;
mod delay_slots;
mod dependence;
mod if_convert;
mod list;
mod merge;
mod region;
mod rename;
mod stall;

pub(crate) use bundle::{close_last_bundle, pad};
pub(crate) use if_convert::{executes_conditionally, predicate_branches};
pub(crate) use rename::rename;

use crate::mir::{Function, Inst, Liveness, RegSet, Subtarget};
use crate::{Options, Reason};
use ccgen_model::{Isa, Register, RelocationKind};
use ccgen_tables::Predicate;
use region::{Known, Op, Path, Region};
use std::rc::Rc;

struct Scheduler<'a> {
    subtarget: &'a Subtarget,
    /// The registers whose liveness is known. Any other counts as live.
    tracked: RegSet,
    /// The stack pointer, if it is the only way to the frame.
    private: Option<Register>,
}

/// Puts the code in bundles, and fills or pads every wait. A block then ends with each window.
pub(crate) fn schedule(
    subtarget: &Subtarget,
    options: &Options,
    function: &mut Function,
) -> Result<(), Reason> {
    let scheduler = Scheduler::new(subtarget, function);
    let mut regions: Vec<Region> = if options.schedule {
        scheduler.fill(function, options)
    } else {
        scheduler
            .cut(function)
            .into_iter()
            .map(|(labels, ops)| Region::padded(labels, ops))
            .collect()
    };
    stall::insert(&mut regions, function.labels as usize);
    bundle::write(subtarget, regions, function)
}

impl<'a> Scheduler<'a> {
    fn new(subtarget: &'a Subtarget, function: &Function) -> Self {
        let pointer = subtarget.machine.convention.stack_pointer;
        let leaks = function
            .blocks
            .iter()
            .flat_map(|block| &block.insts)
            .any(|inst| subtarget.leaks(inst, pointer));
        Self {
            subtarget,
            tracked: subtarget.registers.all - function.reserved,
            private: (!leaks).then_some(pointer),
        }
    }

    fn liveness(&self, function: &Function) -> Liveness {
        let registers = &self.subtarget.registers;
        Liveness::new(
            self.subtarget,
            function,
            registers.preserved_under(function.frame.convention),
        )
    }

    fn is_live(&self, live: RegSet, register: Register) -> bool {
        self.subtarget
            .registers
            .preg(register)
            .is_none_or(|it| live.contains(it) || !self.tracked.contains(it))
    }

    fn fill(&self, function: &mut Function, options: &Options) -> Vec<Region> {
        if_convert::join_blocks(function);
        // Predication does not change what is live at a label.
        let liveness = self.liveness(function);
        self.merge_branches(function, &liveness);
        self.convert_branches(function);
        let elsewhere = |inst: &Inst| liveness.elsewhere(self.subtarget, function, inst);
        let schedule = |(labels, ops)| self.list_schedule(labels, ops, &elsewhere);
        let mut regions: Vec<Region> = self.cut(function).into_iter().map(schedule).collect();
        self.fill_from_targets(&mut regions, function, options);
        regions
    }

    fn isa(&self) -> &'a Isa {
        &self.subtarget.machine.isa
    }

    /// The registers that a predicate tests.
    fn tested(&self, predicate: Predicate) -> &'a [Register] {
        &self.subtarget.machine.predication.tests[predicate.test.index()].reads
    }

    fn op(&self, inst: &Inst) -> Op {
        let (instruction, use_def) =
            (self.subtarget.instruction(inst), self.subtarget.use_def(inst));
        let footprint = self.subtarget.footprint(inst);
        let cycles = use_def.cycles.as_ref().map_or(1, |it| it.evaluate(instruction, inst.word));
        let relocation = inst.reference.and_then(|reference| reference.fixup.relocation);
        let is_paired = relocation
            .is_some_and(|id| self.isa().relocations[id.index()].kind == RelocationKind::Paired);
        let extra_cycles = usize::try_from(cycles.saturating_sub(1)).unwrap_or(0);
        Op {
            inst: *inst,
            latency: usize::from(instruction.timing.result_delay) + 1,
            delay: usize::from(instruction.timing.branch_delay).saturating_sub(extra_cycles),
            link_offset: use_def.link_offset,
            is_barrier: footprint.is_barrier || footprint.is_pc_relative || is_paired,
            is_slow: cycles > 1,
            is_private: self.private.is_some()
                && footprint.accesses.first().is_some_and(|it| it.base == self.private),
            path: Path::Both,
            known: Rc::new(Known { footprint, alternates: Default::default() }),
        }
    }
}
