//! The ranges of cells.
//!
//! They are solved as a function's values are. Rounds start from empty ranges, and widen them until
//! all that is written to each cell lies in its range, so that every range holds. A few more rounds
//! then take back what widening overshot.

use super::cells::all_read;
use super::{Cell, Cells, Interfaces, MOST_ROUNDS};
use crate::Unit;
use crate::range::Range;
use cranelift_codegen::ir::Inst;
use rustc_hash::{FxHashMap, FxHashSet};

/// How often a cell's range may grow before it is widened, and before nothing is known of it.
const GROWTHS_TO_WIDEN: u32 = 3;
const MOST_GROWTHS: u32 = 16;
const DESCENDING_ROUNDS: u32 = 3;

/// What one round leaves for the next.
struct Progress<'a> {
    units: &'a [Unit],
    cells: &'a [Cells],
    /// What each unit wrote to cells when it was last solved.
    writes: Vec<Vec<(Cell, Range)>>,
    /// The cells that have changed since, or `None` if every unit must be solved.
    changed: Option<FxHashSet<Cell>>,
}

impl Interfaces {
    pub(super) fn find_ranges(&mut self, units: &[Unit], cells: &[Cells]) {
        let writes = vec![Vec::new(); units.len()];
        let mut progress = Progress { units, cells, writes, changed: None };
        let mut growths = FxHashMap::<Cell, u32>::default();
        let mut grow = |cell, old: Range, written| {
            let grown = old.join(written, 32);
            if grown == old {
                return old;
            }
            let growths = growths.entry(cell).or_default();
            *growths += 1;
            match *growths {
                ..GROWTHS_TO_WIDEN => grown,
                GROWTHS_TO_WIDEN..MOST_GROWTHS => grown.widened(old, 32),
                _ => Range::any(32),
            }
        };
        if (0..MOST_ROUNDS).all(|_| self.round(&mut progress, &mut grow)) {
            self.ranges.extend(all_read(cells).map(|cell| (cell, Range::any(32))));
            progress.changed = None;
        }
        for _ in 0..DESCENDING_ROUNDS {
            self.round(&mut progress, |_, old, written| old.meet(written, 32).unwrap_or(old));
        }
    }

    /// Solves the units that read a changed cell, and says whether that changes any. `update` makes
    /// a cell's range from its old one and the join of what is now written to it.
    fn round(
        &mut self,
        progress: &mut Progress,
        mut update: impl FnMut(Cell, Range, Range) -> Range,
    ) -> bool {
        let Progress { units, cells, writes, changed } = progress;
        for ((unit, cells), writes) in units.iter().zip(*cells).zip(&mut *writes) {
            let reads_any =
                |set: &FxHashSet<Cell>| cells.sources.values().any(|it| set.contains(it));
            if changed.as_ref().is_none_or(reads_any) {
                *writes = self.writes(unit, cells);
            }
        }
        let mut written = FxHashMap::<Cell, Range>::default();
        for &(cell, range) in writes.iter().flatten() {
            written.entry(cell).and_modify(|all| *all = all.join(range, 32)).or_insert(range);
        }
        let changed = changed.insert(FxHashSet::default());
        for (cell, range) in written {
            let new = self.ranges.get(&cell).map_or(range, |&old| update(cell, old, range));
            if self.ranges.insert(cell, new) != Some(new) {
                changed.insert(cell);
            }
        }
        !changed.is_empty()
    }

    /// What a function writes to cells.
    fn writes(&self, unit: &Unit, cells: &Cells) -> Vec<(Cell, Range)> {
        let (function, ranges) = (&unit.function, self.solve(unit, cells));
        let write = |(&(inst, index), &cell): (&(Inst, usize), &Cell)| {
            let at = Some(ranges.graph.before(function, inst))
                .filter(|it| ranges.graph.is_reachable(it.block))?;
            Some((cell, ranges.at(function.dfg.inst_args(inst)[index], at)?))
        };
        cells.sinks.iter().filter_map(write).collect()
    }
}
