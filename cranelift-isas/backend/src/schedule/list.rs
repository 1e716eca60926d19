//! The list scheduler. It takes a region one branch at a time: places the operations before the
//! branch, longest chain first, and then the branch so that its window ends as they do.

use super::Scheduler;
use super::dependence::{Addresses, distance};
use super::region::{Cycle, Op, Path, Region};
use crate::mir::{Flow, Inst, Label, RegSet};
use ccgen_tables::Predicate;
use std::ops::Range;

/// A branch that is placed.
#[derive(Clone, Copy)]
struct Window {
    op: usize,
    cycle: usize,
    /// The first cycle after it.
    end: usize,
    /// What holds if the branch is not taken.
    not_taken: Option<Predicate>,
}

struct List<'a> {
    scheduler: &'a Scheduler<'a>,
    ops: Vec<Op>,
    /// For each operation, the earlier ones that it depends on, with the distance.
    before: Vec<Vec<(usize, usize)>>,
    cycle_of: Vec<usize>,
    region: Region,
    /// The branches that are placed.
    windows: Vec<Window>,
    /// What is live where an instruction goes, if not to the next.
    elsewhere: &'a dyn Fn(&Inst) -> RegSet,
}

impl Scheduler<'_> {
    pub(super) fn list_schedule(
        &self,
        labels: Vec<Label>,
        ops: Vec<Op>,
        elsewhere: &dyn Fn(&Inst) -> RegSet,
    ) -> Region {
        let pointer = self.subtarget.machine.convention.stack_pointer;
        let mut addresses = Addresses::default();
        let places: Vec<_> = ops.iter().map(|op| addresses.step(op)).collect();
        let at = |index: usize| (&ops[index], &places[index][..]);
        let edges = |later| {
            (0..later).filter_map(move |it| Some((it, distance(at(it), at(later), pointer)?)))
        };
        let before = (0..ops.len()).map(|later| edges(later).collect()).collect();
        let region = Region { labels, ..Region::default() };
        let cycle_of = vec![0; ops.len()];
        List { scheduler: self, ops, before, cycle_of, region, windows: Vec::new(), elsewhere }
            .run()
    }
}

impl List<'_> {
    fn run(mut self) -> Region {
        let heights = self.heights();
        let mut start = 0;
        while start < self.ops.len() {
            let control = (start..self.ops.len()).find(|&index| self.ops[index].is_control());
            let body = start..control.unwrap_or(self.ops.len());
            // No operation is higher than one that it depends on, and the sort is stable.
            let mut order: Vec<usize> = body.clone().collect();
            order.sort_by_key(|&index| std::cmp::Reverse(heights[index]));
            order.into_iter().for_each(|index| self.place(index));
            if let Some(control) = control {
                self.place_control(control, body.clone());
                self.sink_condition(control, body.clone());
            }
            start = body.end + 1;
        }
        self.region
    }

    /// For each operation, the cycles from it to the end of its longest chain.
    fn heights(&self) -> Vec<usize> {
        let mut heights: Vec<usize> = self.ops.iter().map(|op| op.latency + op.delay).collect();
        let mut next_control = 0;
        for index in (0..self.ops.len()).rev() {
            if self.ops[index].is_control() {
                heights[index] += next_control;
                next_control = heights[index];
            }
            for &(earlier, cycles) in &self.before[index] {
                heights[earlier] = heights[earlier].max(heights[index] + cycles);
            }
        }
        heights
    }

    /// The first cycle in which the operands of an operation are ready.
    fn ready(&self, index: usize) -> usize {
        self.before[index].iter().map(|&(it, cycles)| self.cycle_of[it] + cycles).max().unwrap_or(0)
    }

    /// A loop's last window is kept for its next iteration, and not for the way out.
    fn closes_loop(&self, branch: &Op) -> bool {
        branch.inst.target().is_some_and(|label| self.region.labels.contains(&label))
    }

    fn floor(&self) -> usize {
        self.windows.last().map_or(0, |window| window.end)
    }

    /// The first cycle from which an operation may run whichever way the branches after that cycle go.
    fn harmless_from(&self, op: &Op) -> usize {
        let footprint = op.footprint();
        let pure = self.scheduler.is_pure(op);
        let stops = |window: &&Window| {
            let branch = &self.ops[window.op];
            let live = (self.elsewhere)(&branch.inst);
            !pure
                || self.closes_loop(branch)
                || branch.leaves()
                || footprint.defs.iter().any(|&it| self.scheduler.is_live(live, it))
        };
        self.windows.iter().rev().find(stops).map_or(0, |window| window.end)
    }

    /// The operation as it can issue in `cycle`. Before `harmless`, it needs a predicate.
    fn fitted(&self, op: &Op, cycle: usize, harmless: usize) -> Option<Op> {
        let present = self.region.ops_at(cycle);
        let window =
            self.windows.iter().rev().find(|window| (window.cycle..window.end).contains(&cycle));
        if let Some(window) = window {
            let spoils = window.not_taken.is_some_and(|it| self.scheduler.writes_predicate(op, it));
            if !self.scheduler.fits_delay(&self.ops[window.op], op)
                || spoils && cycle + 1 < window.end
            {
                return None;
            }
        }
        if cycle >= harmless {
            return self.scheduler.fit(present, op, None);
        }
        let open =
            |window: &&Window| window.end == harmless && !self.closes_loop(&self.ops[window.op]);
        let predicate = window.filter(open)?.not_taken?;
        let guarded = self.scheduler.fit(present, op, Some(predicate))?;
        Some(Op { path: Path::NotTaken, ..guarded })
    }

    fn place(&mut self, index: usize) {
        let op = &self.ops[index];
        let harmless = self.harmless_from(op);
        let stop = self.windows.iter().find(|window| window.end == harmless);
        let mut cycle = self.ready(index).max(stop.map_or(0, |window| window.cycle));
        let op = loop {
            match self.fitted(op, cycle, harmless) {
                Some(op) => break op,
                None => cycle += 1,
            }
        };
        self.region.cycle_mut(cycle).ops.push(op);
        self.cycle_of[index] = cycle;
    }

    fn place_control(&mut self, index: usize, body: Range<usize>) {
        let control = &self.ops[index];
        let delay = control.delay;
        let mut cycle = self.ready(index).max(self.floor());
        for (earlier, op) in self.ops[..index].iter().enumerate() {
            let at = self.cycle_of[earlier];
            // A store that is still on its way at a join would stall every way into it.
            let settles =
                control.leaves() || op.footprint().stores() && control.inst.flow == Flow::Jump;
            let arrival = if settles { op.pending_cycles() } else { 0 };
            let may_follow = self.scheduler.fits_delay(control, op);
            cycle = cycle.max((at + arrival).saturating_sub(delay)).max(if may_follow {
                0
            } else {
                at + 1
            });
        }
        let fit = |cycle| self.scheduler.fit(self.region.ops_at(cycle), control, None);
        let mut op = fit(cycle);
        if op.is_none() {
            cycle += 1;
            op = fit(cycle);
        }
        if op.is_none() {
            // A cycle of its own stretches every distance, and the window moves with what follows.
            self.region.cycles.insert(cycle, Cycle::default());
            body.for_each(|it| self.cycle_of[it] += usize::from(self.cycle_of[it] >= cycle));
        }
        let not_taken = self.scheduler.subtarget.predicate(&control.inst).map(|it| !it);
        // A branch that changes its own condition leaves nothing to predicate on.
        let not_taken = not_taken.filter(|&it| !self.scheduler.writes_predicate(control, it));
        let arrival = if control.leaves() { control.pending_cycles() } else { 0 };
        self.region.cycle_mut(cycle).ops.push(op.unwrap_or_else(|| control.clone()));
        self.region.cycle_mut(cycle + delay.max(arrival));
        self.cycle_of[index] = cycle;
        self.windows.push(Window { op: index, cycle, end: cycle + delay + 1, not_taken });
    }

    /// Computes a branch's condition as late as it can be. Until then its register holds the
    /// condition of the branch that led here, so that the cycles above can be copied to that window.
    fn sink_condition(&mut self, control: usize, body: Range<usize>) {
        let Some(&window) = self.windows.last() else { return };
        let Some(predicate) = window.not_taken else { return };
        let writes = |&it: &usize| self.scheduler.writes_predicate(&self.ops[it], predicate);
        let Some(index) = body.rev().find(writes) else { return };
        let floor = self.windows.iter().rev().nth(1).map_or(0, |earlier| earlier.end);
        let limit = |later: usize| {
            let edge = self.before[later].iter().find(|edge| edge.0 == index)?;
            Some(self.cycle_of[later] - edge.1)
        };
        let (from, op) = (self.cycle_of[index], &self.ops[index]);
        let latest = (index + 1..=control).filter_map(limit).min().unwrap_or(from);
        let is_it = |it: &Op| std::rc::Rc::ptr_eq(&it.known, &op.known);
        let position =
            self.region.ops_at(from).iter().position(|it| is_it(it) && it.path == Path::Both);
        let fit = |cycle| Some((cycle, self.scheduler.fit(self.region.ops_at(cycle), op, None)?));
        if let Some(position) = position
            && let Some((cycle, op)) = (floor.max(from + 1)..=latest).rev().find_map(fit)
        {
            self.region.cycles[from].ops.remove(position);
            self.region.cycles[cycle].ops.push(op);
            self.cycle_of[index] = cycle;
        }
    }
}
