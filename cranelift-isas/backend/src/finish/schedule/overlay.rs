//! Copies the first rows at a branch's target over the last rows of its window, and moves the
//! target past them. Around a loop, this starts each iteration before the last has ended.

use super::dependence::{Addresses, distance};
use super::region::{Op, Path, Region};
use super::tables::Predicate;
use super::{Scheduler, target_of};
use crate::code::{Code, Flow, Label, Place};
use crate::{OptLevel, Options};

/// A branch: its region and row.
type Position = (usize, usize);

impl Scheduler<'_> {
    pub(super) fn overlay(&self, regions: &mut [Region], code: &mut Code, options: &Options) {
        let mut starts = vec![None; code.labels as usize];
        for (index, region) in regions.iter().enumerate() {
            region.labels.iter().for_each(|label| starts[label.index()] = Some(index));
        }
        for index in 0..regions.len() {
            for row in 0..regions[index].rows.len() {
                let control = regions[index].rows[row].control();
                let target = control.and_then(|op| starts[target_of(&op.inst)?.index()]);
                // Where size counts, only loops are worth the copies.
                let wanted =
                    |&target: &usize| options.opt_level != OptLevel::Size || target <= index;
                if let Some(target) = target.filter(wanted) {
                    self.overlay_branch(regions, (index, row), target, code);
                }
            }
        }
    }

    fn overlay_branch(&self, regions: &mut [Region], at: Position, target: usize, code: &mut Code) {
        let Some(control) = regions[at.0].rows[at.1].control() else { return };
        let predicate = self.tables.predicate(&control.inst).flatten();
        let conditional = control.inst.flow == Flow::Branch;
        if conditional && predicate.is_none_or(|it| self.writes_predicate(control, it)) {
            return;
        }
        let rows = &regions[target].rows;
        // The label needs a row to stand on, which must not lie in a window.
        let straight = rows.iter().position(|row| row.control().is_some());
        let straight = straight.unwrap_or(rows.len().saturating_sub(1));
        let room = control.delay + usize::from(self.isa().pipeline.bundle_field.is_some());
        let attempt = |count| {
            Some((count, self.copies(&regions[at.0], at.1, &regions[target], count, predicate)?))
        };
        let Some((count, filled)) = (1..=straight.min(room)).rev().find_map(attempt) else {
            return;
        };
        let first = at.1 + control.delay + 1 - count;
        let labels = &mut regions[target].rows[count].labels;
        let label: Label = labels.first().copied().unwrap_or_else(|| {
            labels.push(code.new_label());
            labels[0]
        });
        for (row, ops) in regions[at.0].rows[first..].iter_mut().zip(filled) {
            row.ops = ops;
        }
        for op in regions[at.0].rows[at.1].ops.iter_mut().filter(|op| op.is_control()) {
            op.inst.reference.iter_mut().for_each(|it| it.place = Place::Label(label));
        }
    }

    /// The last `count` rows of the window at `row`, with the first rows of `target` added.
    fn copies(
        &self,
        source: &Region,
        row: usize,
        target: &Region,
        count: usize,
        predicate: Option<Predicate>,
    ) -> Option<Vec<Vec<Op>>> {
        let control = source.rows[row].control()?;
        let end = row + control.delay + 1;
        let pointer = self.machine.convention.stack_pointer;
        // Rows are not in program order, so no address is known by its value.
        let places = |op: &Op| Addresses::default().step(op).into_iter().map(|it| it.anywhere());
        let earlier = source.rows[..end].iter().enumerate().flat_map(|(at, it)| {
            let skipped = if at < row { Path::Taken } else { Path::NotTaken };
            it.ops.iter().filter(move |op| op.path != skipped).map(move |op| (at, op))
        });
        let earlier: Vec<(usize, &Op, Vec<_>)> = earlier
            .filter(|(at, op)| at + op.latency + count >= end)
            .map(|(at, op)| (at, op, places(op).collect()))
            .collect();
        let mut filled = Vec::new();
        for (at, copied) in (end - count..end).zip(&target.rows) {
            let mut present = source.rows[at].ops.clone();
            for op in &copied.ops {
                let own: Vec<_> = places(op).collect();
                let in_time = earlier.iter().all(|(other_row, other, theirs)| {
                    let rows = distance((other, theirs), (op, &own), pointer);
                    rows.is_none_or(|rows| other_row + rows <= at)
                });
                let spoils = predicate.is_some_and(|it| self.writes_predicate(op, it));
                if !in_time || !self.fits_delay(control, op) || spoils && at + 1 < end {
                    return None;
                }
                let copy = self.fit(&present, op, predicate)?;
                present.push(Op { path: Path::Taken, ..copy });
            }
            filled.push(present);
        }
        Some(filled)
    }
}
