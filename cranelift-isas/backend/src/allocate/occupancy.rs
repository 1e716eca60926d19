//! When each register is taken, and by what.

use super::lives::Span;
use regalloc2::{PReg, PRegSet};
use std::collections::BTreeMap;

/// For each register, a bit for each point.
pub(super) struct Timetable {
    /// The start of each register's row.
    rows: [u32; PReg::NUM_INDEX],
    words: Vec<u64>,
}

/// The words that a span touches, with its bits in each.
fn words((from, to): Span) -> impl Iterator<Item = (usize, u64)> {
    let (first, last) = (from / 64, (to - 1) / 64);
    (first..last + 1).map(move |word| {
        let low = if word == first { u64::MAX << (from % 64) } else { u64::MAX };
        let high = if word == last { u64::MAX >> (63 - (to - 1) % 64) } else { u64::MAX };
        (word as usize, low & high)
    })
}

impl Timetable {
    pub fn new(registers: PRegSet, points: u32) -> Self {
        let (mut rows, length) = ([0; PReg::NUM_INDEX], points.div_ceil(64));
        // Row 0 stands for every register that is not allocated.
        (1..).zip(registers).for_each(|(row, preg)| rows[preg.index()] = row * length);
        Self { rows, words: vec![0; ((registers.len() + 1) * length) as usize] }
    }

    pub fn is_free(&self, preg: PReg, spans: &[Span]) -> bool {
        let row = &self.words[self.rows[preg.index()] as usize..];
        spans.iter().all(|&span| words(span).all(|(word, bits)| row[word] & bits == 0))
    }

    pub fn mark(&mut self, preg: PReg, spans: &[Span], taken: bool) {
        let row = &mut self.words[self.rows[preg.index()] as usize..];
        for (word, bits) in spans.iter().flat_map(|&span| words(span)) {
            row[word] = if taken { row[word] | bits } else { row[word] & !bits };
        }
    }
}

/// For each register, the end and the owner of the span that starts at each point.
pub(super) struct Owners(Vec<BTreeMap<u32, (u32, u32)>>);

impl Owners {
    pub fn new() -> Self {
        Self(vec![BTreeMap::new(); PReg::NUM_INDEX])
    }

    pub fn insert(&mut self, preg: PReg, spans: &[Span], owner: u32) {
        self.0[preg.index()].extend(spans.iter().map(|&(from, to)| (from, (to, owner))));
    }

    pub fn remove(&mut self, preg: PReg, spans: &[Span]) {
        for span in spans {
            self.0[preg.index()].remove(&span.0);
        }
    }

    /// Those who hold the register during `spans`, perhaps more than once each.
    pub fn during(&self, preg: PReg, spans: &[Span]) -> impl Iterator<Item = u32> {
        let held = &self.0[preg.index()];
        spans.iter().flat_map(move |&(from, to)| {
            let earlier = held.range(..to).rev().map(|entry| *entry.1);
            earlier.take_while(move |&(end, _)| end > from).map(|(_, owner)| owner)
        })
    }
}
