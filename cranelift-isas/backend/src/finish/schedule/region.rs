//! Regions, rows and the operations in them.

use super::tables::Predicate;
use super::{Scheduler, count_uses, target_of};
use crate::code::{Code, Flow, Inst, Label};
use crate::finish::Knowledge;
use crate::finish::facts::Facts;
use ccgen_model::InstructionId;
use std::sync::Arc;

/// The most operations in a region, which bounds the quadratic steps.
const MOST_OPS: usize = 192;

/// The way out of a branch's window on which an operation takes effect.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Path {
    Both,
    Taken,
    NotTaken,
}

/// An instruction to schedule.
#[derive(Clone)]
pub(super) struct Op {
    pub inst: Inst,
    /// What it does when it takes effect. The predicate that `path` adds does not show here.
    pub known: Arc<Knowledge>,
    /// The rows after which its results can be read.
    pub latency: usize,
    /// The rows that still issue after it, if it jumps.
    pub delay: usize,
    /// Nothing may pass it.
    pub is_barrier: bool,
    /// It takes several cycles to issue.
    pub is_slow: bool,
    /// It accesses memory through the stack pointer, and nothing else reaches the frame.
    pub is_private: bool,
    pub path: Path,
}

impl Op {
    pub fn facts(&self) -> &Facts {
        &self.known.facts
    }

    pub fn is_control(&self) -> bool {
        self.inst.flow != Flow::Next
    }

    /// Whether it goes to code that expects every result to have arrived.
    pub fn leaves(&self) -> bool {
        self.is_control() && target_of(&self.inst).is_none()
    }

    /// Whether its result or its store is still on the way after its own row.
    pub fn pending_rows(&self) -> usize {
        let has_result = !self.facts().writes.is_empty() || self.facts().stores();
        if has_result { self.latency - 1 } else { 0 }
    }
}

/// What issues in one cycle.
#[derive(Clone, Default)]
pub(super) struct Row {
    pub labels: Vec<Label>,
    /// The empty cycles between the labels and the operations.
    pub stall: usize,
    pub ops: Vec<Op>,
}

impl Row {
    pub fn control(&self) -> Option<&Op> {
        self.ops.iter().find(|op| op.is_control())
    }
}

/// Rows that were scheduled together.
#[derive(Default)]
pub(super) struct Region {
    /// The empty cycles before the labels, for the code that falls into the region.
    pub lead: usize,
    pub labels: Vec<Label>,
    pub rows: Vec<Row>,
}

impl Region {
    /// One operation a row, each followed by its whole latency or delay.
    pub fn padded(labels: Vec<Label>, ops: Vec<Op>) -> Self {
        let mut rows = Vec::new();
        for op in ops {
            let empty = op.pending_rows().max(op.delay);
            rows.push(Row { ops: vec![op], ..Row::default() });
            rows.resize_with(rows.len() + empty, Row::default);
        }
        Self { lead: 0, labels, rows }
    }

    pub fn row_mut(&mut self, row: usize) -> &mut Row {
        if self.rows.len() <= row {
            self.rows.resize_with(row + 1, Row::default);
        }
        &mut self.rows[row]
    }

    pub fn ops_at(&self, row: usize) -> &[Op] {
        self.rows.get(row).map_or(&[], |row| &row.ops)
    }
}

impl Scheduler<'_> {
    /// The labels and operations of each region.
    pub(super) fn cut(&self, code: &Code) -> Vec<(Vec<Label>, Vec<Op>)> {
        let uses = count_uses(code);
        let mut regions: Vec<(Vec<Label>, Vec<Op>)> = vec![<_>::default()];
        let mut current = 0;
        let is_closed = |ops: &[Op]| {
            ops.last().is_some_and(|op| !matches!(op.inst.flow, Flow::Next | Flow::Branch))
        };
        for block in &code.blocks {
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

    fn has_room(&self, present: &[Op], instruction: InstructionId) -> bool {
        let isa = self.isa();
        let joins = |instruction| self.tables.bundle_field(instruction).is_some();
        let slot = isa[instruction].timing.slot;
        let rivals = present.iter().filter(|op| isa[op.inst.instruction].timing.slot == slot);
        present.is_empty()
            || joins(instruction)
                && present
                    .iter()
                    .all(|op| joins(op.inst.instruction) && !op.is_slow && !op.is_barrier)
                && slot
                    .is_none_or(|it| rivals.count() < isa.pipeline.slots[usize::from(it)].1.into())
    }

    /// `op` or a twin, as it can join `present`, and predicated if there is a `predicate`.
    pub(super) fn fit(&self, present: &[Op], op: &Op, predicate: Option<Predicate>) -> Option<Op> {
        if !present.is_empty() && (op.is_slow || op.is_barrier) {
            return None;
        }
        let inst = if self.has_room(present, op.inst.instruction) {
            op.inst.clone()
        } else {
            self.isa().pipeline.bundle_field.as_ref()?;
            let mut twins = self.twins(op).iter();
            twins.find(|twin| self.has_room(present, twin.instruction))?.replacing(&op.inst)
        };
        let inst = match predicate {
            Some(predicate) => self.tables.predicated(self.isa(), &inst, predicate)?,
            None => inst,
        };
        Some(Op { inst, ..op.clone() })
    }

    /// Whether `op` may issue during the delay of `control`.
    pub(super) fn fits_delay(&self, control: &Op, op: &Op) -> bool {
        // A return address that is a fixed distance away needs delay rows of a fixed size.
        let bytes = i64::from(self.isa()[op.inst.instruction].bytes);
        let keeps_link = control.facts().link_offset.is_none_or(|offset| {
            self.isa().pipeline.bundle_field.is_none() && bytes * control.delay as i64 == offset
        });
        keeps_link && !op.is_slow && !op.is_barrier && !op.is_control()
    }

    /// Whether `op` only writes registers, whatever its operands hold. The frame can always be read.
    pub(super) fn is_pure(&self, op: &Op) -> bool {
        (op.facts().accesses.is_empty() || op.is_private && !op.facts().stores())
            && op.inst.trap.is_none()
            && !op.is_barrier
            && self.isa()[op.inst.instruction].undefined_when.is_none()
    }

    pub(super) fn writes_predicate(&self, op: &Op, predicate: Predicate) -> bool {
        self.tables.reads(predicate).iter().any(|it| op.facts().writes.contains(it))
    }
}
