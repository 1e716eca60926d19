//! Takes a register from the intervals that hold it, for one that is denser than all of them.

use super::{Colourer, length};
use crate::regalloc::occupancy::Owners;
use smallvec::SmallVec;

/// The points past which an interval counts as long.
const LONG: u32 = 8192;

impl Colourer<'_, '_> {
    /// Takes the register whose holders use it least, if they all use it less than this interval.
    pub(super) fn evict_for(&mut self, id: u32) -> bool {
        let intervals = &self.out.intervals;
        let owners = self.owners.take().unwrap_or_else(|| {
            let mut owners = Owners::new(&self.out.taken);
            for (id, it) in (0..).zip(intervals) {
                it.register.into_iter().for_each(|preg| owners.insert(preg, &it.segments, id));
            }
            owners
        });
        let interval = &intervals[id as usize];
        // Among thousands of long intervals that are nearly alike, each would evict the last, at a
        // cost of its length. So a long one must be much denser, and is not scanned until it has won.
        let is_long = length(&interval.segments) > LONG;
        let (mut best, mut least) = (None, interval.density / if is_long { 1.5 } else { 1.0 });
        for preg in self.choices(interval.bank, interval.allowed) {
            let mut densest = 0f32;
            let yields = |owner: u32| {
                densest = densest.max(intervals[owner as usize].density);
                densest < least
            };
            let is_unclaimed = || self.fixed.is_free(preg, &interval.segments);
            let all_yield =
                (is_long || is_unclaimed()) && owners.all(preg, &interval.segments, yields);
            if all_yield && densest < least && (!is_long || is_unclaimed()) {
                (best, least) = (Some(preg), densest);
            }
        }
        let mut evicted = SmallVec::<[u32; 16]>::new();
        if let Some(preg) = best {
            owners.all(preg, &interval.segments, |owner| {
                evicted.push(owner);
                true
            });
        }
        self.owners = Some(owners);
        let Some(preg) = best else { return false };
        for other in evicted {
            let interval = &mut self.out.intervals[other as usize];
            if interval.register.take().is_some() {
                self.out.taken.mark(preg, &interval.segments, false);
                self.owners.iter_mut().for_each(|owners| owners.remove(preg, &interval.segments));
                self.enqueue(other);
            }
        }
        self.assign(id, preg);
        true
    }
}
