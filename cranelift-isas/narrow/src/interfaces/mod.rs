//! What passes between the functions of a program.
//!
//! An `i32` parameter or result of a private function is a *cell*, and so is a variable. Every instruction
//! that writes or reads one is in sight. So a cell's range is the join of what is written to it, and it needs
//! its upper half only if some reader demands that. Each function is solved again until the cells settle.

mod cells;
mod ranges;
mod signatures;

pub use cells::{Cell, Cells};

use crate::Unit;
use crate::demand::Demand;
use crate::graph::bypass_trivial_parameters;
use crate::range::Range;
use crate::rewrite;
use crate::solve::Ranges;
use cells::{PrivateFunctions, all_read};
use cranelift_codegen::ir::{Function, Inst};
use rustc_hash::{FxHashMap, FxHashSet};

/// A round carries news across one call. If the cells have not settled after this many, nothing is assumed of
/// them, so that a long chain of calls takes linear time.
const MOST_ROUNDS: u32 = 100;

/// The ranges and the widths of a program's cells. The default knows of no cell, so it narrows a function
/// within itself alone.
#[derive(Clone, Default)]
pub struct Interfaces {
    private: PrivateFunctions,
    /// A cell that is never written has none.
    ranges: FxHashMap<Cell, Range>,
    /// The cells of which some reader demands the upper half.
    wide: FxHashSet<Cell>,
}

impl Interfaces {
    /// Solves a whole program.
    pub fn infer(mut units: Vec<Unit>) -> Self {
        units.iter_mut().for_each(prepare);
        let mut interfaces = Self { private: PrivateFunctions::find(&units), ..Self::default() };
        let cells = Vec::from_iter(units.iter().map(|unit| interfaces.private.cells(unit)));
        interfaces.find_ranges(&units, &cells);
        // Demand is found on the rewritten functions, as `narrow` finds it again.
        for (unit, cells) in units.iter_mut().zip(&cells) {
            interfaces.rewrite(unit, cells);
        }
        interfaces.find_widths(&units, &cells);
        interfaces
    }

    /// Narrows a function. It must be one that [`Self::infer`] was given, but for constants that reach no cell.
    pub fn narrow(&self, mut unit: Unit) -> Function {
        prepare(&mut unit);
        let cells = self.private.cells(&unit);
        let short_shifts = self.rewrite(&mut unit, &cells);
        let mut function = unit.function;
        self.demand(&function, &cells).narrow_operations(&mut function, &short_shifts);
        self.narrow_cells(&mut function, &cells);
        function
    }

    fn solve<'a>(&self, unit: &'a Unit, cells: &Cells) -> Ranges<'a> {
        Ranges::solve(unit, cells, &|cell| self.ranges.get(&cell).copied())
    }

    fn demand(&self, function: &Function, cells: &Cells) -> Demand {
        Demand::solve(function, cells, &|cell| self.wide.contains(&cell))
    }

    /// Rewrites a function by its ranges, and gives its left shifts by less than a word.
    fn rewrite(&self, unit: &mut Unit, cells: &Cells) -> FxHashSet<Inst> {
        let edits = rewrite::plan(&self.solve(unit, cells));
        rewrite::apply(&mut unit.function, edits)
    }

    /// Finds the wide cells. All start narrow, and when one widens, its writers are solved again.
    fn find_widths(&mut self, units: &[Unit], cells: &[Cells]) {
        let mut pending = Vec::from_iter(units.iter().zip(cells));
        for _ in 0..MOST_ROUNDS {
            if pending.is_empty() {
                return;
            }
            let mut widened = FxHashSet::default();
            for (unit, cells) in pending {
                let demand = self.demand(&unit.function, cells);
                let demanded = cells.sources.iter().filter(|it| demand.is_wide(*it.0));
                widened.extend(demanded.map(|it| *it.1).filter(|&cell| self.wide.insert(cell)));
            }
            let is_stale =
                |it: &(&Unit, &Cells)| it.1.sinks.values().any(|cell| widened.contains(cell));
            pending = units.iter().zip(cells).filter(is_stale).collect();
        }
        self.wide.extend(all_read(cells));
    }
}

/// Bypasses trivial block parameters, in the function and in its assumptions.
fn prepare(unit: &mut Unit) {
    for assumption in &mut unit.assumptions {
        assumption.value = unit.function.dfg.resolve_aliases(assumption.value);
    }
    let source = bypass_trivial_parameters(&mut unit.function);
    unit.assumptions.iter_mut().for_each(|it| it.value = source(it.value));
}
