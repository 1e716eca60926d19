//! Regions, cycles and the operations in them.

use super::Scheduler;
use crate::mir::{Flow, Footprint, Function, Inst, Label};
use ccgen_model::Instruction;
use ccgen_tables::Enabled;
use ccgen_tables::Predicate;
use std::cell::OnceCell;
use std::rc::Rc;

/// The most operations in a region, which bounds the quadratic steps.
const MOST_OPS: usize = 192;

/// The way out of a branch's window on which an operation takes effect.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Path {
    Both,
    Taken,
    NotTaken,
}

/// What the copies of one operation share.
pub(super) struct Known {
    pub footprint: Footprint,
    /// The instructions that do the same in other issue slots.
    pub alternates: OnceCell<Vec<Inst>>,
}

/// An instruction to schedule.
#[derive(Clone)]
pub(super) struct Op {
    pub inst: Inst,
    /// What it does when it takes effect. The predicate that `path` adds does not show here.
    pub known: Rc<Known>,
    /// The cycles after which its results can be read.
    pub latency: usize,
    /// The cycles that still issue after it, if it jumps.
    pub delay: usize,
    /// For a call, how far past its own end it returns.
    pub link_offset: Option<i64>,
    /// Nothing may pass it.
    pub is_barrier: bool,
    /// It takes several cycles to issue.
    pub is_slow: bool,
    /// It accesses memory through the stack pointer, and nothing else reaches the frame.
    pub is_private: bool,
    pub path: Path,
}

impl Op {
    pub fn footprint(&self) -> &Footprint {
        &self.known.footprint
    }

    pub fn is_control(&self) -> bool {
        self.inst.flow != Flow::Next
    }

    /// Whether it goes to code that expects every result to have arrived.
    pub fn leaves(&self) -> bool {
        self.is_control() && self.inst.target().is_none()
    }

    /// Whether its result or its store is still on the way after its own cycle.
    pub fn pending_cycles(&self) -> usize {
        let has_result = !self.footprint().defs.is_empty() || self.footprint().stores();
        if has_result { self.latency - 1 } else { 0 }
    }
}

/// What issues in one cycle.
#[derive(Clone, Default)]
pub(super) struct Cycle {
    pub labels: Vec<Label>,
    /// The empty cycles between the labels and the operations.
    pub stall: usize,
    pub ops: Vec<Op>,
}

impl Cycle {
    pub fn control(&self) -> Option<&Op> {
        self.ops.iter().find(|op| op.is_control())
    }
}

/// Cycles that were scheduled together.
#[derive(Default)]
pub(super) struct Region {
    /// The empty cycles before the labels, for the code that falls into the region.
    pub lead: usize,
    pub labels: Vec<Label>,
    pub cycles: Vec<Cycle>,
}

impl Region {
    /// One operation a cycle, each followed by its whole latency or delay.
    pub fn padded(labels: Vec<Label>, ops: Vec<Op>) -> Self {
        let mut cycles = Vec::new();
        for op in ops {
            let empty = op.pending_cycles().max(op.delay);
            cycles.push(Cycle { ops: vec![op], ..Cycle::default() });
            cycles.resize_with(cycles.len() + empty, Cycle::default);
        }
        Self { lead: 0, labels, cycles }
    }

    pub fn cycle_mut(&mut self, cycle: usize) -> &mut Cycle {
        if self.cycles.len() <= cycle {
            self.cycles.resize_with(cycle + 1, Cycle::default);
        }
        &mut self.cycles[cycle]
    }

    pub fn ops_at(&self, cycle: usize) -> &[Op] {
        self.cycles.get(cycle).map_or(&[], |cycle| &cycle.ops)
    }
}

impl Scheduler<'_> {
    /// The labels and operations of each region.
    pub(super) fn cut(&self, function: &Function) -> Vec<(Vec<Label>, Vec<Op>)> {
        let uses = function.count_references();
        let mut regions: Vec<(Vec<Label>, Vec<Op>)> = vec![<_>::default()];
        let mut current = 0;
        let is_closed = |ops: &[Op]| ops.last().is_some_and(|op| !op.inst.flow.falls_through());
        for block in &function.blocks {
            let ops = &regions[current].1;
            let is_entry = uses[block.label.index()] > 0 || is_closed(ops);
            if is_entry && !ops.is_empty() {
                regions.push(<_>::default());
                current += 1;
            }
            // A label that nothing names ends up at the top of the region that swallows it.
            regions[current].0.push(block.label);
            for inst in &block.insts {
                let ops = &regions[current].1;
                if is_closed(ops) || ops.len() >= MOST_OPS {
                    regions.push(<_>::default());
                    current += 1;
                }
                regions[current].1.push(self.op(inst));
            }
        }
        regions
    }

    fn has_room(&self, present: &[Op], inst: &Inst) -> bool {
        let isa = self.isa();
        let joins = |inst: &Inst| self.subtarget.use_def(inst).bundle_field.is_some();
        let slot = isa[inst.instruction].timing.slot;
        let rivals = present.iter().filter(|op| isa[op.inst.instruction].timing.slot == slot);
        present.is_empty()
            || joins(inst)
                && present.iter().all(|op| joins(&op.inst) && !op.is_slow && !op.is_barrier)
                && slot
                    .is_none_or(|it| rivals.count() < isa.pipeline.slots[usize::from(it)].1.into())
    }

    fn alternates<'o>(&self, op: &'o Op) -> &'o [Inst] {
        op.known.alternates.get_or_init(|| {
            let (subtarget, old) = (self.subtarget, self.subtarget.instruction(&op.inst));
            let admits = |new: &Instruction| {
                new.timing.slot != old.timing.slot
                    && new.timing.result_delay == old.timing.result_delay
                    && new.timing.cycles.is_none()
                    && new.bytes <= old.bytes
            };
            // The tables know only the instructions that always take effect.
            let predicate = subtarget.predicate(&op.inst);
            let plain = predicate
                .map_or(Some(op.inst), |_| subtarget.with_guard(&op.inst, Enabled::Always));
            let plain = plain.filter(|_| old.timing.slot.is_some() && !op.is_control());
            let others =
                plain.into_iter().flat_map(|inst| subtarget.equivalents(inst, false, admits));
            others
                .filter_map(|(it, _)| {
                    predicate.map_or(Some(it), |predicate| subtarget.predicated(&it, predicate))
                })
                .collect()
        })
    }

    /// `op` or an alternate opcode, as it can join `present`, and predicated if there is a `predicate`.
    pub(super) fn fit(&self, present: &[Op], op: &Op, predicate: Option<Predicate>) -> Option<Op> {
        if !present.is_empty() && (op.is_slow || op.is_barrier) {
            return None;
        }
        let inst = if self.has_room(present, &op.inst) {
            op.inst
        } else {
            self.isa().pipeline.bundle_field.as_ref()?;
            let other = self.alternates(op).iter().find(|it| self.has_room(present, it))?;
            // A copy in a delay slot has gained a predicate since its alternates were looked up.
            self.subtarget
                .predicate(&op.inst)
                .map_or(Some(*other), |it| self.subtarget.predicated(other, it))?
        };
        let inst = match predicate {
            Some(predicate) => self.subtarget.predicated(&inst, predicate)?,
            None => inst,
        };
        Some(Op { inst, ..op.clone() })
    }

    /// Whether `op` may issue during the delay of `control`.
    pub(super) fn fits_delay(&self, control: &Op, op: &Op) -> bool {
        // A return address that is a fixed distance away needs delay cycles of a fixed size.
        let bytes = i64::from(self.isa()[op.inst.instruction].bytes);
        let keeps_link = control.link_offset.is_none_or(|offset| {
            self.isa().pipeline.bundle_field.is_none() && bytes * control.delay as i64 == offset
        });
        keeps_link && !op.is_slow && !op.is_barrier && !op.is_control()
    }

    /// Whether `op` only writes registers, whatever its operands hold. The frame can always be read.
    pub(super) fn is_pure(&self, op: &Op) -> bool {
        (op.footprint().accesses.is_empty() || op.is_private && !op.footprint().stores())
            && op.inst.trap.is_none()
            && !op.is_barrier
            && self.isa()[op.inst.instruction].undefined_when.is_none()
    }

    pub(super) fn writes_predicate(&self, op: &Op, predicate: Predicate) -> bool {
        self.tested(predicate).iter().any(|it| op.footprint().defs.contains(it))
    }
}
