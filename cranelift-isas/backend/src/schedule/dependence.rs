//! How far apart two operations must issue.

use super::region::Op;
use crate::mir::Access;
use ccgen_model::Register;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// An access whose base is known as a value, whichever register holds it.
#[derive(Clone, Copy)]
pub(super) struct Located {
    value: Option<u32>,
    /// It goes through the stack pointer, and nothing else reaches the frame.
    is_private: bool,
    access: Access,
}

impl Located {
    /// The same access, at an address of which nothing is known.
    pub fn anywhere(self) -> Self {
        Self { value: None, ..self }
    }

    fn may_overlap(&self, other: &Self) -> bool {
        match self.value.is_some() && self.value == other.value {
            true => self.access.overlaps(&other.access),
            false => self.is_private == other.is_private,
        }
    }
}

/// Follows copies and constant offsets through straight code.
#[derive(Default)]
pub(super) struct Addresses {
    values: FxHashMap<Register, (u32, i64)>,
    count: u32,
}

impl Addresses {
    fn value(&mut self, register: Register) -> (u32, i64) {
        self.count += 1;
        *self.values.entry(register).or_insert((self.count, 0))
    }

    /// Where the next operation accesses memory.
    pub fn step(&mut self, op: &Op) -> SmallVec<[Located; 1]> {
        let footprint = op.footprint();
        let located = footprint.accesses.iter().map(|&access| {
            let value = access.base.map(|base| self.value(base));
            let offset = access.offset.wrapping_add(value.map_or(0, |value| value.1));
            let is_private = op.is_private;
            Located { value: value.map(|it| it.0), is_private, access: Access { offset, ..access } }
        });
        let located = located.collect();
        let sums: SmallVec<[_; 2]> =
            footprint.steps.iter().map(|sum| (sum.to, self.value(sum.from), sum.amount)).collect();
        if footprint.is_barrier {
            self.values.clear();
        }
        for register in &footprint.defs {
            self.values.remove(register);
        }
        for (register, (value, offset), more) in sums {
            self.values.insert(register, (value, offset.wrapping_add(more)));
        }
        located
    }
}

/// The cycles by which `later` must follow `earlier`, if their order matters. A bundle reads all
/// that it needs before it writes, so 0 lets the two issue together.
pub(super) fn distance(
    (earlier, earlier_places): (&Op, &[Located]),
    (later, later_places): (&Op, &[Located]),
    stack_pointer: Register,
) -> Option<usize> {
    let (first, second) = (earlier.footprint(), later.footprint());
    let mut cycles = None;
    let mut need = |least: usize| cycles = cycles.max(Some(least));
    if first.is_barrier || second.is_barrier {
        need(earlier.latency);
    } else if earlier.is_barrier || later.is_barrier {
        need(1);
    }
    for register in &first.defs {
        if second.uses.contains(register) {
            need(earlier.latency);
        } else if second.defs.contains(register) {
            need((earlier.latency + 1).saturating_sub(later.latency).max(1));
        }
    }
    if second.defs.iter().any(|register| first.uses.contains(register)) {
        need(0);
    }
    for a in earlier_places {
        for b in later_places.iter().filter(|b| a.may_overlap(b)) {
            match (a.access.writes, b.access.writes) {
                (true, false) => need(earlier.latency),
                (true, true) => need((earlier.latency + 1).saturating_sub(later.latency).max(1)),
                (false, true) => need(0),
                (false, false) => {}
            }
        }
    }
    // A trap sees the stores before it and none after, and the frame that its record describes.
    let moves_stack = |op: &Op| op.footprint().defs.contains(&stack_pointer);
    let shows = |op: &Op| op.inst.trap.is_some() || op.footprint().stores() || moves_stack(op);
    if earlier.inst.trap.is_some() && shows(later) || later.inst.trap.is_some() && shows(earlier) {
        need(1);
    }
    // An interrupt may overwrite whatever lies below the stack pointer.
    if moves_stack(earlier) && !second.accesses.is_empty() {
        need(earlier.latency);
    } else if moves_stack(later) && !first.accesses.is_empty() {
        need(0);
    }
    cycles
}
