//! Delay-slot filling from the target: copies the first cycles at a branch's target over the last cycles of its window, and moves the
//! target past them. Around a loop, this starts each iteration before the last has ended.

use super::Scheduler;
use super::dependence::{Addresses, distance};
use super::region::{Op, Path, Region};
use crate::mir::{Flow, Function, Label};
use crate::{OptLevel, Options};
use ccgen_tables::Predicate;

/// A branch: its region and cycle.
type Position = (usize, usize);

impl Scheduler<'_> {
    pub(super) fn fill_from_targets(
        &self,
        regions: &mut [Region],
        function: &mut Function,
        options: &Options,
    ) {
        let mut starts = vec![None; function.labels as usize];
        for (index, region) in regions.iter().enumerate() {
            region.labels.iter().for_each(|label| starts[label.index()] = Some(index));
        }
        for index in 0..regions.len() {
            for cycle in 0..regions[index].cycles.len() {
                let control = regions[index].cycles[cycle].control();
                let target = control.and_then(|op| starts[op.inst.target()?.index()]);
                // Where size counts, only loops are worth the copies.
                let wanted =
                    |&target: &usize| options.opt_level != OptLevel::Size || target <= index;
                if let Some(target) = target.filter(wanted) {
                    self.fill_window(regions, (index, cycle), target, function);
                }
            }
        }
    }

    fn fill_window(
        &self,
        regions: &mut [Region],
        at: Position,
        target: usize,
        function: &mut Function,
    ) {
        let Some(control) = regions[at.0].cycles[at.1].control() else { return };
        let predicate = self.subtarget.predicate(&control.inst);
        let conditional = control.inst.flow == Flow::Branch;
        if conditional && predicate.is_none_or(|it| self.writes_predicate(control, it)) {
            return;
        }
        let cycles = &regions[target].cycles;
        // The label needs a cycle to stand on, which must not lie in a window.
        let straight = cycles.iter().position(|cycle| cycle.control().is_some());
        let straight = straight.unwrap_or(cycles.len().saturating_sub(1));
        let room = control.delay + usize::from(self.isa().pipeline.bundle_field.is_some());
        let attempt = |count| {
            Some((count, self.copies(&regions[at.0], at.1, &regions[target], count, predicate)?))
        };
        let Some((count, filled)) = (1..=straight.min(room)).rev().find_map(attempt) else {
            return;
        };
        let first = at.1 + control.delay + 1 - count;
        let labels = &mut regions[target].cycles[count].labels;
        let label: Label = labels.first().copied().unwrap_or_else(|| {
            labels.push(function.new_label());
            labels[0]
        });
        for (cycle, ops) in regions[at.0].cycles[first..].iter_mut().zip(filled) {
            cycle.ops = ops;
        }
        for op in regions[at.0].cycles[at.1].ops.iter_mut().filter(|op| op.is_control()) {
            op.inst.retarget(label);
        }
    }

    /// The last `count` cycles of the window at `cycle`, with the first cycles of `target` added.
    fn copies(
        &self,
        source: &Region,
        cycle: usize,
        target: &Region,
        count: usize,
        predicate: Option<Predicate>,
    ) -> Option<Vec<Vec<Op>>> {
        let control = source.cycles[cycle].control()?;
        let end = cycle + control.delay + 1;
        let pointer = self.subtarget.machine.convention.stack_pointer;
        // Cycles are not in program order, so no address is known by its value.
        let places = |op: &Op| Addresses::default().step(op).into_iter().map(|it| it.anywhere());
        let earlier = source.cycles[..end].iter().enumerate().flat_map(|(at, it)| {
            let skipped = if at < cycle { Path::Taken } else { Path::NotTaken };
            it.ops.iter().filter(move |op| op.path != skipped).map(move |op| (at, op))
        });
        let earlier: Vec<(usize, &Op, Vec<_>)> = earlier
            .filter(|(at, op)| at + op.latency + count >= end)
            .map(|(at, op)| (at, op, places(op).collect()))
            .collect();
        let mut filled = Vec::new();
        for (at, copied) in (end - count..end).zip(&target.cycles) {
            let mut present = source.cycles[at].ops.clone();
            for op in &copied.ops {
                let own: Vec<_> = places(op).collect();
                let in_time = earlier.iter().all(|(other_cycle, other, theirs)| {
                    let cycles = distance((other, theirs), (op, &own), pointer);
                    cycles.is_none_or(|cycles| other_cycle + cycles <= at)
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
