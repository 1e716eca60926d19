//! Spill slots, which webs share if they are never live together.

use super::numbering::{Numbering, Segment};
use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

/// The most slots that one web is tried in, by each of the two ways of choosing them.
const MOST_TRIES: usize = 16;

struct Slot {
    offset: u32,
    bytes: u32,
    /// The end of each segment in which it is taken, by the start.
    taken: BTreeMap<u32, u32>,
}

impl Slot {
    fn fits(&self, bytes: u32, segments: &[Segment]) -> bool {
        let is_free = |&(from, to): &Segment| {
            self.taken.range(..to).next_back().is_none_or(|it| *it.1 <= from)
        };
        self.bytes == bytes && segments.iter().all(is_free)
    }
}

#[derive(Default)]
pub(super) struct Slots {
    slots: Vec<Slot>,
    /// Each slot, by the point at which its latest web leaves the code that is not cold.
    leases: BinaryHeap<Reverse<(u32, usize)>>,
    /// The slot from which the next search in turn starts.
    cursor: usize,
    pub bytes: u32,
}

impl Slots {
    /// The offset of a slot that nothing shares.
    pub fn private(&mut self, bytes: u32) -> u32 {
        let offset = self.bytes.next_multiple_of(bytes);
        self.bytes = offset + bytes;
        offset
    }

    /// The offset of a slot that is free during `segments`. Webs must come in order of their starts.
    ///
    /// The likeliest slots are those whose lease has run out. Cold blocks stand at the function's end,
    /// so they are left out of the lease, or hardly any would run out. Failing those, some slots are
    /// tried in turn, for the gaps in their webs.
    pub fn shared(&mut self, numbering: &Numbering, bytes: u32, segments: &[Segment]) -> u32 {
        let mut unfit = Vec::new();
        let mut found = None;
        while let Some(&Reverse((end, slot))) = self.leases.peek().filter(|_| found.is_none()) {
            if end > segments[0].0 || unfit.len() == MOST_TRIES {
                break;
            }
            self.leases.pop();
            match self.slots[slot].fits(bytes, segments) {
                true => found = Some(slot),
                false => unfit.push(Reverse((segments[0].0, slot))),
            }
        }
        self.leases.extend(unfit);
        let count = self.slots.len();
        let mut in_turn = (self.cursor..).take(count.min(MOST_TRIES)).map(|at| at % count);
        let in_gap = found
            .is_none()
            .then(|| in_turn.find(|&it| self.slots[it].fits(bytes, segments)))
            .flatten();
        self.cursor = in_gap.unwrap_or(self.cursor + MOST_TRIES);
        let slot = found.or(in_gap).unwrap_or_else(|| {
            let offset = self.private(bytes);
            self.slots.push(Slot { offset, bytes, taken: BTreeMap::new() });
            count
        });
        if in_gap.is_none() {
            let is_warm =
                |segment: &&Segment| !numbering.blocks[numbering.block_at(segment.0)].cold;
            let last = segments.iter().rfind(is_warm).unwrap_or(&segments[0]);
            self.leases.push(Reverse((last.1, slot)));
        }
        self.slots[slot].taken.extend(segments.iter().copied());
        self.slots[slot].offset
    }
}
