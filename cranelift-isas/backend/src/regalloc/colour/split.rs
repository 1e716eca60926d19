//! Splitting an interval at the borders of regions, each of which is a set of whole blocks.

use super::{Colourer, Interval, Kind};
use crate::regalloc::numbering::{Numbering, Segment, Split};
use crate::regalloc::ranges::{Segments, append, covers};
use smallvec::SmallVec;

/// What an interval has in one region.
struct Part {
    region: u32,
    segments: Segments,
    occurrences: SmallVec<[u32; 4]>,
    /// The split to try on it next.
    split: Split,
}

type Parts = SmallVec<[Part; 4]>;

impl Colourer<'_, '_> {
    /// Replaces an interval by its parts under the next split that gives several, if there is one.
    pub(super) fn split(&mut self, id: u32, kind: Kind) -> bool {
        loop {
            let interval = &self.out.intervals[id as usize];
            let split = interval.split;
            if split == Split::None {
                return false;
            }
            let parts = self.divide(interval, split);
            let [only] = &parts[..] else {
                self.replace(id, parts, kind);
                return true;
            };
            self.out.intervals[id as usize].split = only.split;
            if split == Split::EarlyExits {
                return false;
            }
        }
    }

    /// Takes the blocks that call out of an interval, so that any register will do for the rest. It does
    /// so if the loads and stores in and around those blocks come to less than `budget`.
    pub(super) fn split_at_calls(&mut self, id: u32, budget: f32) -> bool {
        let (numbering, ranges) = (self.out.numbering, self.out.ranges);
        let interval = &self.out.intervals[id as usize];
        if !numbering.crosses_call(&interval.segments) {
            return false;
        }
        let mut parts = self.divide(interval, Split::Calls);
        let [free, calling] = &mut parts[..] else { return false };
        let often = |part: &Part, only_definitions: bool| -> f32 {
            let all = part.occurrences.iter().map(|&it| &ranges.occurrences[it as usize]);
            all.filter(|it| it.is_def || !only_definitions)
                .map(|it| numbering.frequency(it.group))
                .sum()
        };
        let reloads = self.border(interval.web, &free.segments) + often(calling, false);
        let cost = match self.out.remat_costs[interval.web as usize] {
            0 => reloads + self.border(interval.web, &calling.segments).min(often(free, true)),
            cost => reloads * f32::from(cost),
        };
        free.split = interval.split;
        let pays = cost < budget;
        if pays {
            self.replace(id, parts, Kind::Part);
        }
        pays
    }

    fn divide(&self, interval: &Interval, split: Split) -> Parts {
        let numbering = self.out.numbering;
        let mut parts = divide_segments(numbering, &interval.segments, split);
        for &index in interval.occurrences.iter() {
            let group = self.out.ranges.occurrences[index as usize].group;
            let region = numbering.region(split, numbering.groups[group as usize].block as usize).0;
            if let Ok(at) = parts.binary_search_by_key(&region, |part| part.region) {
                parts[at].occurrences.push(index);
            }
        }
        parts
    }

    fn replace(&mut self, id: u32, parts: Parts, kind: Kind) {
        let interval = &mut self.out.intervals[id as usize];
        interval.kind = Kind::Gone;
        let web = interval.web;
        for Part { segments, occurrences, split, .. } in parts {
            let border = self.border(web, &segments);
            let part = self.add(web, segments, occurrences, kind, split);
            self.out.intervals[part as usize].border = border;
            self.enqueue(part);
        }
    }

    /// How often control enters `segments` from elsewhere in the web.
    fn border(&self, web: u32, segments: &[Segment]) -> f32 {
        let (numbering, whole) = (self.out.numbering, &self.out.ranges.webs[web as usize].segments);
        let mut often = 0.0;
        for &(from, to) in segments {
            for block in numbering.blocks_entered((from, to)) {
                for before in numbering.predecessors(block).iter().map(|&before| before as usize) {
                    let end = numbering.extent(before).1 - 1;
                    if !(from..to).contains(&end) && !covers(segments, end) && covers(whole, end) {
                        often += numbering.edge_frequency(before, block);
                    }
                }
            }
        }
        often
    }
}

/// Sorts segments by region, into parts without occurrences.
fn divide_segments(numbering: &Numbering, segments: &[Segment], by: Split) -> Parts {
    let mut parts = Parts::new();
    for &(from, to) in segments {
        let (mut block, last) = (numbering.block_at(from), numbering.block_at(to - 1));
        while block <= last {
            let (region, split) = numbering.region(by, block);
            let is_alike = |&next: &usize| numbering.region(by, next).0 == region;
            let end = block + (block + 1..=last).take_while(is_alike).count();
            // After the first, the regions come up in order, so this inserts near the end.
            let at = parts.binary_search_by_key(&region, |part| part.region).unwrap_or_else(|at| {
                let (segments, occurrences) = Default::default();
                parts.insert(at, Part { region, segments, occurrences, split });
                at
            });
            let run = (from.max(numbering.extent(block).0), to.min(numbering.extent(end).1));
            append(&mut parts[at].segments, run);
            block = end + 1;
        }
    }
    parts
}
