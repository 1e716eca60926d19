//! What passes between the functions of a program.
//!
//! An `i32` parameter or result of a private function is a *cell*, and so is a variable. Every instruction
//! that writes or reads one is in sight. So a cell's range is the join of what is written to it, and it needs
//! its upper half only if some reader demands that. Each function is solved again until the cells settle.

use crate::Unit;
use crate::demand::Demand;
use crate::graph::{Graph, bypass_trivial_parameters};
use crate::range::{Range, join_all};
use crate::rewrite::{self, before, low_half};
use crate::solve::Ranges;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::types::{I16, I32};
use cranelift_codegen::ir::{
    AbiParam, ExternalName, FuncRef, Function, Inst, InstBuilder, InstructionData, Opcode,
    Signature, UserExternalName, Value,
};
use rustc_hash::{FxHashMap, FxHashSet};

/// How often a cell's range may grow before it is widened, and before nothing is known of it.
const GROWTHS_TO_WIDEN: u32 = 3;
const MOST_GROWTHS: u32 = 16;
const DESCENDING_ROUNDS: u32 = 3;
/// A round carries news across one call. If the cells have not settled after this many, nothing is assumed of
/// them, so that a long chain of calls takes linear time.
const MOST_ROUNDS: u32 = 100;

/// A private function is known by its number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Cell {
    Parameter(usize, usize),
    Result(usize, usize),
    Variable(u32),
}

/// Where one function touches cells.
#[derive(Default)]
pub struct Cells {
    /// The values that are read from one.
    sources: FxHashMap<Value, Cell>,
    /// The operands that are written to one, by their instruction and their index.
    sinks: FxHashMap<(Inst, usize), Cell>,
}

impl Cells {
    pub fn source(&self, value: Value) -> Option<Cell> {
        self.sources.get(&value).copied()
    }

    pub fn sink(&self, inst: Inst, index: usize) -> Option<Cell> {
        self.sinks.get(&(inst, index)).copied()
    }
}

/// The ranges and the widths of a program's cells. The default knows of no cell, so it narrows a function
/// within itself alone.
#[derive(Clone, Default)]
pub struct Interfaces {
    private: FxHashMap<UserExternalName, usize>,
    /// The private functions whose results must stay, as a tail call shares them with another.
    sharing_results: FxHashSet<usize>,
    /// A cell that is never written has none.
    ranges: FxHashMap<Cell, Range>,
    wide: FxHashSet<Cell>,
}

impl Interfaces {
    /// Solves a whole program.
    pub fn infer(mut units: Vec<Unit>) -> Self {
        units.iter_mut().for_each(prepare);
        let mut interfaces = Self::of_names(&units);
        let cells = Vec::from_iter(units.iter().map(|unit| interfaces.cells(unit)));
        interfaces.find_ranges(&units, &cells);
        for (unit, cells) in units.iter_mut().zip(&cells) {
            interfaces.show_ranges(unit, cells);
        }
        interfaces.find_widths(&units, &cells);
        interfaces
    }

    /// Narrows a function. It must be one that [`Self::infer`] was given, but for constants that reach no cell.
    pub fn narrow(&self, mut unit: Unit) -> Function {
        prepare(&mut unit);
        let cells = self.cells(&unit);
        let short_shifts = self.show_ranges(&mut unit, &cells);
        let mut function = unit.function;
        let demand = Demand::solve(&function, &cells, &|cell| self.wide.contains(&cell));
        demand.narrow_operations(&mut function, &short_shifts);
        self.narrow_cells(&mut function, &cells);
        function
    }

    fn of_names(units: &[Unit]) -> Self {
        let names = units
            .iter()
            .filter(|unit| unit.is_private)
            .filter_map(|it| it.function.name.get_user());
        let mut interfaces = Self { private: names.cloned().zip(0..).collect(), ..Self::default() };
        for Unit { function, .. } in units {
            for (inst, _) in Graph::new(function).insts(function) {
                let data = function.dfg.insts[inst];
                let callee = match data {
                    InstructionData::Call { func_ref, .. } => interfaces.callee(function, func_ref),
                    InstructionData::FuncAddr { func_ref, .. }
                    | InstructionData::TryCall { func_ref, .. } => {
                        name_of(function, func_ref).and_then(|name| interfaces.private.remove(name))
                    }
                    _ => None,
                };
                if matches!(data.opcode(), Opcode::ReturnCall | Opcode::ReturnCallIndirect) {
                    interfaces
                        .sharing_results
                        .extend(callee.into_iter().chain(interfaces.own(function)));
                }
            }
        }
        interfaces
    }

    fn own(&self, function: &Function) -> Option<usize> {
        self.private.get(function.name.get_user()?).copied()
    }

    fn callee(&self, function: &Function, callee: FuncRef) -> Option<usize> {
        self.private.get(name_of(function, callee)?).copied()
    }

    fn result(&self, function: usize, index: usize) -> Option<Cell> {
        (!self.sharing_results.contains(&function)).then_some(Cell::Result(function, index))
    }

    /// Unreachable code is included, as it must match the new signatures too.
    fn cells(&self, unit: &Unit) -> Cells {
        let (function, dfg, mut cells) = (&unit.function, &unit.function.dfg, Cells::default());
        let mut read = |values: &[Value], cell: &dyn Fn(usize) -> Option<Cell>| {
            let integers = values.iter().enumerate().filter(|it| dfg.value_type(*it.1) == I32);
            cells
                .sources
                .extend(integers.filter_map(|(index, &value)| Some((value, cell(index)?))));
        };
        let mut write = |inst: Inst, cell: &dyn Fn(usize) -> Option<Cell>| {
            let integers =
                dfg.inst_args(inst).iter().enumerate().filter(|it| dfg.value_type(*it.1) == I32);
            cells
                .sinks
                .extend(integers.filter_map(|(index, _)| Some(((inst, index), cell(index)?))));
        };
        let own = self.own(function);
        if let Some((own, entry)) = own.zip(function.layout.entry_block()) {
            read(dfg.block_params(entry), &|index| Some(Cell::Parameter(own, index)));
        }
        for inst in function.layout.blocks().flat_map(|block| function.layout.block_insts(block)) {
            if let InstructionData::Call { func_ref, .. } = dfg.insts[inst]
                && let Some(callee) = self.callee(function, func_ref)
            {
                write(inst, &|index| Some(Cell::Parameter(callee, index)));
                read(dfg.inst_results(inst), &|index| self.result(callee, index));
            } else if dfg.insts[inst].opcode() == Opcode::Return {
                write(inst, &|index| self.result(own?, index));
            }
        }
        for &(inst, variable) in &unit.variables {
            let is_store = dfg.insts[inst].opcode().can_store();
            write(inst, &|index| (is_store && index == 0).then_some(Cell::Variable(variable)));
            read(dfg.inst_results(inst), &|_| Some(Cell::Variable(variable)));
        }
        cells
    }

    fn find_ranges(&mut self, units: &[Unit], cells: &[Cells]) {
        let mut writes = vec![Vec::new(); units.len()];
        let mut growths = FxHashMap::<Cell, u32>::default();
        // The cells that the last round changed, of which there is none before the first.
        let (mut changed, mut descents) = (None::<FxHashSet<Cell>>, 0);
        for round in 0.. {
            if descents > DESCENDING_ROUNDS {
                break;
            }
            if descents == 0 && round == MOST_ROUNDS {
                self.ranges.extend(all_read(cells).map(|cell| (cell, Range::any(32))));
                (changed, descents) = (None, 1);
            }
            for ((unit, cells), writes) in units.iter().zip(cells).zip(&mut writes) {
                if changed
                    .as_ref()
                    .is_none_or(|changed| cells.sources.values().any(|it| changed.contains(it)))
                {
                    *writes = self.writes(unit, cells);
                }
            }
            let mut written = FxHashMap::<Cell, Range>::default();
            for &(cell, range) in writes.iter().flatten() {
                written.entry(cell).and_modify(|all| *all = all.join(range, 32)).or_insert(range);
            }
            let changed = changed.insert(FxHashSet::default());
            for (cell, range) in written {
                let old = self.ranges.get(&cell).copied();
                let new = match (old, join_all([old, Some(range)], 32).unwrap_or(range)) {
                    (Some(old), _) if descents > 0 => old.meet(range, 32).unwrap_or(old),
                    (Some(old), grown) if grown != old => {
                        let growths = growths.entry(cell).or_default();
                        *growths += 1;
                        match *growths {
                            ..GROWTHS_TO_WIDEN => grown,
                            GROWTHS_TO_WIDEN..MOST_GROWTHS => grown.widened(old, 32),
                            _ => Range::any(32),
                        }
                    }
                    (_, joined) => joined,
                };
                changed.extend((self.ranges.insert(cell, new) != Some(new)).then_some(cell));
            }
            descents += u32::from(descents > 0 || changed.is_empty());
        }
    }

    fn solve<'a>(&self, unit: &'a Unit, cells: &Cells) -> Ranges<'a> {
        Ranges::solve(unit, cells, &|cell| self.ranges.get(&cell).copied())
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

    fn show_ranges(&self, unit: &mut Unit, cells: &Cells) -> FxHashSet<Inst> {
        let edits = rewrite::plan(&self.solve(unit, cells));
        rewrite::apply(&mut unit.function, edits)
    }

    fn find_widths(&mut self, units: &[Unit], cells: &[Cells]) {
        let mut pending = Vec::from_iter(units.iter().zip(cells));
        for _ in 0..MOST_ROUNDS {
            if pending.is_empty() {
                return;
            }
            let mut widened = FxHashSet::default();
            for (unit, cells) in pending {
                let demand =
                    Demand::solve(&unit.function, cells, &|cell| self.wide.contains(&cell));
                let demanded = cells.sources.iter().filter(|it| demand.is_wide(*it.0));
                widened.extend(demanded.map(|it| *it.1).filter(|&cell| self.wide.insert(cell)));
            }
            let is_stale =
                |it: &(&Unit, &Cells)| it.1.sinks.values().any(|cell| widened.contains(cell));
            pending = units.iter().zip(cells).filter(is_stale).collect();
        }
        self.wide.extend(all_read(cells));
    }

    /// Passes and keeps only the low half of each cell that is not wide.
    fn narrow_cells(&self, function: &mut Function, cells: &Cells) {
        let is_narrow = |cell: &Cell| !self.wide.contains(cell);
        let insts = function.layout.blocks().flat_map(|block| function.layout.block_insts(block));
        let insts = Vec::from_iter(insts);
        if let Some((own, entry)) = self.own(function).zip(function.layout.entry_block()) {
            function.signature = self.signature(own, &function.signature);
            for old in function.dfg.block_params(entry).to_vec() {
                if cells.source(old).as_ref().is_some_and(is_narrow) {
                    let new = function.dfg.replace_block_param(old, I16);
                    FuncCursor::new(function)
                        .at_first_insertion_point(entry)
                        .ins()
                        .with_result(old)
                        .uextend(I32, new);
                }
            }
        }
        for callee in Vec::from_iter(function.dfg.ext_funcs.keys()) {
            if let Some(number) = self.callee(function, callee) {
                let old = &function.dfg.signatures[function.dfg.ext_funcs[callee].signature];
                let new = self.signature(number, old);
                function.dfg.ext_funcs[callee].signature = function.import_signature(new);
            }
        }
        for inst in insts {
            let cursor = &mut before(function, inst);
            for (index, value) in cursor.func.dfg.inst_args(inst).to_vec().into_iter().enumerate() {
                if cells.sink(inst, index).as_ref().is_some_and(is_narrow) {
                    cursor.func.dfg.inst_args_mut(inst)[index] = low_half(cursor, value);
                }
            }
            for old in cursor.func.dfg.inst_results(inst).to_vec() {
                if cells.source(old).as_ref().is_some_and(is_narrow) {
                    let new = cursor.func.dfg.replace_result(old, I16);
                    cursor.goto_after_inst(inst);
                    cursor.ins().with_result(old).uextend(I32, new);
                }
            }
        }
    }

    fn signature(&self, function: usize, old: &Signature) -> Signature {
        let narrowed = |list: &[AbiParam], cell: &dyn Fn(usize) -> Option<Cell>| {
            let is_narrow = |index| cell(index).is_some_and(|cell| !self.wide.contains(&cell));
            let item = |(index, &old): (usize, &AbiParam)| {
                if old.value_type == I32 && is_narrow(index) { AbiParam::new(I16) } else { old }
            };
            list.iter().enumerate().map(item).collect()
        };
        Signature {
            params: narrowed(&old.params, &|index| Some(Cell::Parameter(function, index))),
            returns: narrowed(&old.returns, &|index| self.result(function, index)),
            call_conv: old.call_conv,
        }
    }
}

fn all_read(cells: &[Cells]) -> impl Iterator<Item = Cell> {
    cells.iter().flat_map(|it| it.sources.values().copied())
}

fn prepare(unit: &mut Unit) {
    for assumption in &mut unit.assumptions {
        assumption.value = unit.function.dfg.resolve_aliases(assumption.value);
    }
    let source = bypass_trivial_parameters(&mut unit.function);
    unit.assumptions.iter_mut().for_each(|it| it.value = source(it.value));
}

fn name_of(function: &Function, callee: FuncRef) -> Option<&UserExternalName> {
    let ExternalName::User(name) = function.dfg.ext_funcs[callee].name else { return None };
    function.params.user_named_funcs().get(name)
}
