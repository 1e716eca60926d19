//! Which cells a program has, and the instructions that read and write them.

use crate::Unit;
use crate::graph::Graph;
use cranelift_codegen::ir::types::I32;
use cranelift_codegen::ir::{
    ExternalName, FuncRef, Function, Inst, InstructionData, Opcode, UserExternalName, Value,
};
use rustc_hash::{FxHashMap, FxHashSet};

/// An `i32` that passes between functions. A private function is known by its number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Cell {
    Parameter { function: usize, index: usize },
    Result { function: usize, index: usize },
    Variable(u32),
}

/// Where one function touches cells.
#[derive(Default)]
pub struct Cells {
    /// The values that are read from one.
    pub(super) sources: FxHashMap<Value, Cell>,
    /// The operands that are written to one, by their instruction and their index.
    pub(super) sinks: FxHashMap<(Inst, usize), Cell>,
}

impl Cells {
    pub fn source(&self, value: Value) -> Option<Cell> {
        self.sources.get(&value).copied()
    }

    pub fn sink(&self, inst: Inst, index: usize) -> Option<Cell> {
        self.sinks.get(&(inst, index)).copied()
    }
}

/// The cells that any of these functions reads.
pub fn all_read(cells: &[Cells]) -> impl Iterator<Item = Cell> {
    cells.iter().flat_map(|it| it.sources.values().copied())
}

/// The functions whose signatures may change, since every use of one is a plain direct call.
#[derive(Clone, Default)]
pub struct PrivateFunctions {
    numbers: FxHashMap<UserExternalName, usize>,
    /// Those whose results must stay, as a tail call shares them with another function.
    sharing_results: FxHashSet<usize>,
}

impl PrivateFunctions {
    /// The private units, less those whose address is taken or that a `try_call` names.
    pub fn find(units: &[Unit]) -> Self {
        let private = units.iter().filter(|unit| unit.is_private);
        let names = private.filter_map(|unit| unit.function.name.get_user());
        let mut found = Self { numbers: names.cloned().zip(0..).collect(), ..Self::default() };
        for Unit { function, .. } in units {
            for (inst, _) in Graph::new(function).insts(function) {
                let data = function.dfg.insts[inst];
                let callee = match data {
                    InstructionData::Call { func_ref, .. } => found.callee(function, func_ref),
                    InstructionData::FuncAddr { func_ref, .. }
                    | InstructionData::TryCall { func_ref, .. } => {
                        name_of(function, func_ref).and_then(|name| found.numbers.remove(name))
                    }
                    _ => None,
                };
                if matches!(data.opcode(), Opcode::ReturnCall | Opcode::ReturnCallIndirect) {
                    found.sharing_results.extend(callee.into_iter().chain(found.own(function)));
                }
            }
        }
        found
    }

    /// A function's number, if it is private.
    pub fn own(&self, function: &Function) -> Option<usize> {
        self.numbers.get(function.name.get_user()?).copied()
    }

    /// The same for one that it calls.
    pub fn callee(&self, function: &Function, callee: FuncRef) -> Option<usize> {
        self.numbers.get(name_of(function, callee)?).copied()
    }

    /// A result's cell, unless it must stay as it is.
    pub fn result(&self, function: usize, index: usize) -> Option<Cell> {
        (!self.sharing_results.contains(&function)).then_some(Cell::Result { function, index })
    }

    /// The cells that a function touches. Unreachable code is included, as it must match the new
    /// signatures too.
    pub fn cells(&self, unit: &Unit) -> Cells {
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
            read(dfg.block_params(entry), &|index| Some(Cell::Parameter { function: own, index }));
        }
        for inst in function.layout.blocks().flat_map(|block| function.layout.block_insts(block)) {
            if let InstructionData::Call { func_ref, .. } = dfg.insts[inst]
                && let Some(callee) = self.callee(function, func_ref)
            {
                write(inst, &|index| Some(Cell::Parameter { function: callee, index }));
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
}

fn name_of(function: &Function, callee: FuncRef) -> Option<&UserExternalName> {
    let ExternalName::User(name) = function.dfg.ext_funcs[callee].name else { return None };
    function.params.user_named_funcs().get(name)
}
