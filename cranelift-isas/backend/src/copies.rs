//! Which registers and spill slots are known to hold the same value, within straight-line code.

use regalloc2::{Allocation, PRegSet};
use smallvec::SmallVec;

/// The most pairs that are remembered.
const MOST_PAIRS: usize = 16;

#[derive(Default)]
pub(crate) struct Copies(SmallVec<[(Allocation, Allocation); MOST_PAIRS]>);

impl Copies {
    /// Notes a move, and tells whether it changes anything.
    pub fn note(&mut self, from: Allocation, to: Allocation) -> bool {
        if self.0.iter().any(|&pair| pair == (from, to) || pair == (to, from)) {
            return false;
        }
        self.overwrite(to);
        if self.0.len() == MOST_PAIRS {
            self.0.remove(0);
        }
        self.0.push((from, to));
        true
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn overwrite(&mut self, place: Allocation) {
        self.0.retain(|pair| pair.0 != place && pair.1 != place);
    }

    pub fn clobber(&mut self, registers: PRegSet) {
        let survives = |place: Allocation| place.as_reg().is_none_or(|it| !registers.contains(it));
        self.0.retain(|pair| survives(pair.0) && survives(pair.1));
    }
}
