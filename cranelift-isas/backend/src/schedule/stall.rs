//! Stalls for the results that are still on their way when control enters a region.

use super::region::{Cycle, Op, Path, Region};
use crate::mir::Flow;
use ccgen_model::Register;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    Register(Register),
    /// A frame that only the stack pointer reaches, or all other memory.
    Memory {
        is_private: bool,
    },
}

/// For each place, the cycles until it may be used.
#[derive(Clone, Default)]
struct Pending(Vec<(Place, usize)>);

impl Pending {
    /// Says whether that is later than was known.
    fn raise(&mut self, place: Place, cycles: usize) -> bool {
        match self.0.iter_mut().find(|it| it.0 == place) {
            Some(known) if known.1 >= cycles => return false,
            Some(known) => known.1 = cycles,
            None => self.0.push((place, cycles)),
        }
        true
    }

    fn merge(&mut self, other: &Self) -> bool {
        other.0.iter().fold(false, |grew, it| self.raise(it.0, it.1) | grew)
    }

    fn pass(&mut self, cycles: usize) {
        self.0.retain_mut(|it| {
            it.1 = it.1.saturating_sub(cycles);
            it.1 > 0
        });
    }

    fn issue(&mut self, op: &Op) {
        let registers = op.footprint().defs.iter().copied().map(Place::Register);
        let memory = op.footprint().stores().then_some(Place::Memory { is_private: op.is_private });
        for place in registers.chain(memory) {
            self.raise(place, op.latency);
        }
    }

    /// The cycles that `op` must wait.
    fn wait(&self, op: &Op) -> usize {
        let footprint = op.footprint();
        let cycles = self.0.iter().map(|&(place, cycles)| match place {
            _ if footprint.is_barrier => cycles,
            Place::Register(register) if footprint.uses.contains(&register) => cycles,
            Place::Register(register) if footprint.defs.contains(&register) => {
                (cycles + 1).saturating_sub(op.latency)
            }
            Place::Memory { is_private } if is_private != op.is_private => 0,
            Place::Memory { .. } if footprint.loads() => cycles,
            Place::Memory { .. } if footprint.stores() => (cycles + 1).saturating_sub(op.latency),
            _ => 0,
        });
        let leaving =
            self.0.iter().filter(|_| op.leaves()).map(|it| it.1.saturating_sub(op.delay + 1));
        cycles.chain(leaving).max().unwrap_or(0)
    }
}

/// Sets every cycle's stall. A label's state only grows and is bounded, so this ends.
pub(super) fn insert(regions: &mut [Region], labels: usize) {
    let mut at_label = vec![Pending::default(); labels];
    loop {
        let mut grew = false;
        let mut incoming = Pending::default();
        for region in &mut *regions {
            region.lead = lead(&region.cycles, &incoming);
            incoming.pass(region.lead);
            for label in &region.labels {
                incoming.merge(&at_label[label.index()]);
            }
            incoming = walk(&mut region.cycles, incoming, &mut at_label, &mut grew);
        }
        if !grew {
            return;
        }
    }
}

/// How long code that falls into `cycles` must wait for the sake of those before the first branch.
/// Waiting ahead of the labels spares the code that jumps there.
fn lead(cycles: &[Cycle], incoming: &Pending) -> usize {
    let longest = incoming.0.iter().map(|it| it.1).max().unwrap_or(0);
    let straight = cycles.iter().position(|cycle| cycle.control().is_some());
    let end = straight
        .map_or(cycles.len(), |cycle| cycle + 1 + cycles[cycle].control().map_or(0, |op| op.delay));
    let cycles = cycles[..end.min(longest)].iter().enumerate();
    let waits = cycles.flat_map(|(later, cycle)| {
        cycle.ops.iter().map(move |op| incoming.wait(op).saturating_sub(later))
    });
    waits.max().unwrap_or(0)
}

/// Stalls `cycles` for what comes from elsewhere, and gives what is pending when they fall through.
/// Their own results are already timed.
fn walk(
    cycles: &mut [Cycle],
    mut foreign: Pending,
    at_label: &mut [Pending],
    grew: &mut bool,
) -> Pending {
    let mut own = Pending::default();
    let mut start = 0;
    while start < cycles.len() {
        for label in &cycles[start].labels {
            foreign.merge(&at_label[label.index()]);
        }
        // Nothing can be put inside a window, so its first cycle stalls for all.
        let control = cycles[start].control().map(|op| (op.delay, op.inst.flow, op.inst.target()));
        let end = start + 1 + control.map_or(0, |control| control.0);
        let waits = cycles[start..end].iter().enumerate().flat_map(|(later, cycle)| {
            let foreign = &foreign;
            cycle.ops.iter().map(move |op| foreign.wait(op).saturating_sub(later))
        });
        let stall = waits.max().unwrap_or(0);
        cycles[start].stall = stall;
        foreign.pass(stall + end - start);
        own.pass(stall);
        let after = |mut pending: Pending, skipped: Path| {
            for cycle in &cycles[start..end] {
                cycle.ops.iter().filter(|op| op.path != skipped).for_each(|op| pending.issue(op));
                pending.pass(1);
            }
            pending
        };
        if let Some((_, _, Some(label))) = control {
            *grew |= at_label[label.index()].merge(&after(own.clone(), Path::NotTaken));
            *grew |= at_label[label.index()].merge(&foreign);
        }
        own = after(own, Path::Taken);
        if control.is_some_and(|control| control.1 != Flow::Branch) {
            (own, foreign) = <_>::default();
        }
        start = end;
    }
    foreign.merge(&own);
    foreign
}
