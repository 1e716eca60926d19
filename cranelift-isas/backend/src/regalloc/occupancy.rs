//! When each register is taken, and by what.

use super::numbering::Segment;
use crate::mir::{PReg, RegSet};

/// For each register, a bit for each point.
#[derive(Clone)]
pub(super) struct Timetable {
    /// The start of each register's row.
    rows: [u32; PReg::COUNT],
    /// The words in a row.
    length: u32,
    words: Vec<u64>,
}

/// The first and the last word that a segment touches, and its bits in each.
fn ends((from, to): Segment) -> (usize, usize, u64, u64) {
    (
        from as usize / 64,
        (to as usize - 1) / 64,
        u64::MAX << (from % 64),
        u64::MAX >> (63 - (to - 1) % 64),
    )
}

impl Timetable {
    pub fn new(registers: RegSet, points: u32) -> Self {
        let (mut rows, length) = ([0; PReg::COUNT], points.div_ceil(64));
        // Row 0 stands for every register that is not allocated.
        (1..).zip(registers.iter()).for_each(|(row, preg)| rows[preg.index()] = row * length);
        Self { rows, length, words: vec![0; ((registers.len() + 1) * length) as usize] }
    }

    pub fn is_free(&self, preg: PReg, segments: &[Segment]) -> bool {
        let row = &self.words[self.rows[preg.index()] as usize..];
        segments.iter().all(|&(from, to)| {
            let (first, last, low, high) = ends((from, to));
            match &row[first..=last] {
                [only] => only & low & high == 0,
                [start, between @ .., end] => {
                    start & low == 0 && end & high == 0 && between.iter().all(|&word| word == 0)
                }
                [] => true,
            }
        })
    }

    /// Takes several registers at one point.
    pub fn mark_all(&mut self, registers: RegSet, at: u32) {
        for preg in registers.iter() {
            self.words[(self.rows[preg.index()] + at / 64) as usize] |= 1 << (at % 64);
        }
    }

    pub fn mark(&mut self, preg: PReg, segments: &[Segment], taken: bool) {
        let row = &mut self.words[self.rows[preg.index()] as usize..];
        for &segment in segments {
            let (first, last, mut bits, high) = ends(segment);
            let set = |word: &mut u64, bits: u64| {
                *word = if taken { *word | bits } else { *word & !bits }
            };
            for word in &mut row[first..last] {
                set(word, std::mem::replace(&mut bits, u64::MAX));
            }
            set(&mut row[last], bits & high);
        }
    }
}

/// The points that share a list of [`Owners`], a whole number of words.
const STRETCH: u32 = 2048;

/// Who holds each register when.
pub(super) struct Owners {
    /// The index of each register's first list.
    rows: [u32; PReg::COUNT],
    /// For each register and stretch, the segments that reach into it with their owners, in order.
    lists: Vec<Vec<(Segment, u32)>>,
}

impl Owners {
    pub fn new(timetable: &Timetable) -> Self {
        let (length, stretches) = (timetable.length, timetable.length.div_ceil(STRETCH / 64));
        let count = timetable.words.len() / length as usize * stretches as usize;
        Self {
            rows: timetable.rows.map(|row| row / length * stretches),
            lists: vec![Vec::new(); count],
        }
    }

    fn lists_of(&self, preg: PReg, (from, to): Segment) -> std::ops::Range<usize> {
        let row = self.rows[preg.index()];
        (row + from / STRETCH) as usize..(row + to.div_ceil(STRETCH)) as usize
    }

    pub fn insert(&mut self, preg: PReg, segments: &[Segment], owner: u32) {
        for &segment in segments {
            for index in self.lists_of(preg, segment) {
                let list = &mut self.lists[index];
                list.insert(list.partition_point(|held| held.0 < segment), (segment, owner));
            }
        }
    }

    pub fn remove(&mut self, preg: PReg, segments: &[Segment]) {
        for &segment in segments {
            for index in self.lists_of(preg, segment) {
                let list = &mut self.lists[index];
                list.remove(list.partition_point(|held| held.0 < segment));
            }
        }
    }

    /// Visits those who hold the register during `segments`, perhaps more than once each, for as long
    /// as `visit` gives true. Tells whether it always did.
    pub fn all(
        &self,
        preg: PReg,
        segments: &[Segment],
        mut visit: impl FnMut(u32) -> bool,
    ) -> bool {
        segments.iter().all(|&(from, to)| {
            self.lists[self.lists_of(preg, (from, to))].iter().all(|list| {
                let later = &list[list.partition_point(|held| held.0.1 <= from)..];
                later.iter().take_while(|held| held.0.0 < to).all(|held| visit(held.1))
            })
        })
    }
}
