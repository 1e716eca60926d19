//! What the functions that can run actually use.

use crate::module::{Code, Wasm};
use crate::{Error, Goal, MemoryMode, Options};
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, BTreeSet};
use wasmparser::{FunctionBody, Operator};

/// The most bytes of a function that is inlined anywhere, and of one that is inlined in loops.
const TINY_BYTES: usize = 48;
const SMALL_BYTES: usize = 320;
/// A body of this many bytes is no larger than a call of it.
const CALL_BYTES: usize = 10;
/// Bounds on what inlining can add to one function.
const MAX_INLINING_CALLS: usize = 400;
const MAX_INLINED_LOCALS: usize = 24;
/// Building SSA form takes memory for each variable in each block.
const MAX_VALUES_BY_BLOCKS: u64 = 200_000_000;

/// The facts about one function.
#[derive(Clone, Default)]
pub struct Summary {
    /// Each direct call, and whether it is in a loop. Tail calls are not among them.
    pub calls: Vec<(u32, bool)>,
    pub tail_calls: Vec<u32>,
    pub calls_indirectly: bool,
    /// The locals whose value may come from before a join or from the start of the function.
    pub lasting_locals: BTreeSet<u32>,
    /// About how many blocks it has.
    blocks: u64,
    bytes: usize,
    /// It has an instruction whose purpose is to trap.
    aborts: bool,
    may_trap: bool,
}

impl Summary {
    pub fn is_leaf(&self) -> bool {
        self.calls.is_empty() && self.tail_calls.is_empty() && !self.calls_indirectly
    }
}

#[derive(Default)]
pub struct Survey {
    /// The functions that can run, inlined or not.
    pub functions: BTreeMap<u32, Summary>,
    /// The functions that need code of their own.
    pub compiled: BTreeSet<u32>,
    /// The functions to which a reference can be made.
    pub referenced: BTreeSet<u32>,
    pub written_tables: BTreeSet<u32>,
    pub grown_tables: BTreeSet<u32>,
    pub read_tables: BTreeSet<u32>,
    pub called_tables: BTreeSet<u32>,
    /// How many instructions write each global.
    pub global_writes: BTreeMap<u32, usize>,
    pub grows_memory: bool,
    pub copies: bool,
    pub fills_memory: bool,
    pub makes_tail_calls: bool,
}

impl Survey {
    /// Visits everything that `roots` or a reference can lead to.
    pub fn new(wasm: &Wasm, options: &Options, roots: &[u32]) -> Result<Self, Error> {
        let mut survey = Self::default();
        let items = wasm.elements.iter().flat_map(|segment| &segment.items);
        let constants = items.chain(wasm.globals.iter().map(|global| &global.initial));
        survey.referenced.extend(constants.filter_map(|constant| constant.function()));
        let mut pending: Vec<u32> = roots.iter().chain(&survey.referenced).copied().collect();
        let widths = wasm.types.iter().map(|ty| ty.parameters.len().max(ty.results.len()));
        let widest_type = widths.max().unwrap_or(0);
        while let Some(function) = pending.pop() {
            if survey.functions.contains_key(&function) {
                continue;
            }
            let summary = match &wasm.functions[function as usize].code {
                Code::Body(body) => survey.visit(body, &mut pending)?,
                _ => Summary { bytes: usize::MAX, ..Summary::default() },
            };
            let values = (summary.lasting_locals.len() + widest_type) as u64;
            if values * summary.blocks > MAX_VALUES_BY_BLOCKS {
                return Err(Error::Limit(format!(
                    "function {function} carries {values} values through {} blocks, and the limit \
                     of their product is {MAX_VALUES_BY_BLOCKS}; optimise it, or split it",
                    summary.blocks
                )));
            }
            pending.extend(summary.calls.iter().map(|&(callee, _)| callee));
            pending.extend(&summary.tail_calls);
            survey.functions.insert(function, summary);
        }
        let mut compiled: BTreeSet<_> = roots.iter().chain(&survey.referenced).copied().collect();
        for (&caller, summary) in &survey.functions {
            let kept = |call: &&(u32, bool)| !survey.inlines(options, caller, call.0, call.1);
            compiled.extend(summary.calls.iter().filter(kept).map(|&(callee, _)| callee));
            compiled.extend(&summary.tail_calls);
        }
        Ok(Self { compiled, ..survey })
    }

    /// Whether a call is replaced by the callee's body. Only leaves are, so this never nests.
    pub fn inlines(&self, options: &Options, caller: u32, callee: u32, in_loop: bool) -> bool {
        let callee = &self.functions[&callee];
        // A trap is reported with its function's name, which is worth a call outside loops.
        let keeps_name = callee.may_trap && options.memory == MemoryMode::Checked;
        let most = match options.goal {
            Goal::Speed if in_loop => SMALL_BYTES,
            Goal::Speed if !keeps_name => TINY_BYTES,
            Goal::Size if !keeps_name => CALL_BYTES,
            _ => 0,
        };
        callee.is_leaf()
            && !callee.aborts
            && callee.bytes <= most
            && callee.lasting_locals.len() <= MAX_INLINED_LOCALS
            && self.functions[&caller].calls.len() <= MAX_INLINING_CALLS
    }

    fn visit(&mut self, body: &FunctionBody, pending: &mut Vec<u32>) -> Result<Summary, Error> {
        let mut summary = Summary { bytes: body.as_bytes().len(), ..Summary::default() };
        // The joins so far, and their number when each local was last set.
        let (mut joins, mut last_set) = (0u32, FxHashMap::default());
        // For each open construct, whether it is a loop or inside one.
        let mut nest = vec![false];
        for operator in body.get_operators_reader()? {
            let in_loop = nest.last() == Some(&true);
            let operator = operator?;
            let is_join =
                matches!(operator, Operator::Loop { .. } | Operator::Else | Operator::End);
            joins += u32::from(is_join);
            summary.blocks += u64::from(is_join || matches!(operator, Operator::BrIf { .. }));
            match operator {
                Operator::LocalSet { local_index } | Operator::LocalTee { local_index } => {
                    last_set.insert(local_index, joins);
                }
                Operator::LocalGet { local_index }
                    if last_set.get(&local_index) != Some(&joins) =>
                {
                    summary.lasting_locals.insert(local_index);
                }
                Operator::BrTable { targets } => {
                    summary.blocks += u64::from(targets.len()).min(nest.len() as u64);
                }
                Operator::Block { .. } | Operator::If { .. } => nest.push(in_loop),
                Operator::Loop { .. } => nest.push(true),
                Operator::End => drop(nest.pop()),
                Operator::Unreachable => summary.aborts = true,
                Operator::Call { function_index } => summary.calls.push((function_index, in_loop)),
                Operator::ReturnCall { function_index } => {
                    self.makes_tail_calls = true;
                    summary.tail_calls.push(function_index);
                }
                Operator::CallIndirect { table_index, .. } => {
                    summary.calls_indirectly = true;
                    self.called_tables.insert(table_index);
                }
                Operator::ReturnCallIndirect { table_index, .. } => {
                    self.makes_tail_calls = true;
                    summary.calls_indirectly = true;
                    self.called_tables.insert(table_index);
                }
                Operator::RefFunc { function_index } => {
                    self.referenced.insert(function_index);
                    pending.push(function_index);
                }
                Operator::GlobalSet { global_index } => {
                    *self.global_writes.entry(global_index).or_default() += 1;
                }
                operator => {
                    let uses_storage = self.note_storage(&operator);
                    summary.may_trap |= uses_storage || crate::translate::may_trap(&operator);
                }
            }
        }
        Ok(summary)
    }

    /// Notes an operation on a table or on a range of memory, and says whether this is one.
    fn note_storage(&mut self, operator: &Operator) -> bool {
        match *operator {
            Operator::MemoryGrow { .. } => self.grows_memory = true,
            Operator::MemoryCopy { .. } | Operator::MemoryInit { .. } => self.copies = true,
            Operator::MemoryFill { .. } => self.fills_memory = true,
            Operator::TableGet { table } => self.read_tables.extend([table]),
            Operator::TableSet { table } | Operator::TableFill { table } => {
                self.written_tables.insert(table);
            }
            Operator::TableGrow { table } => {
                self.written_tables.insert(table);
                self.grown_tables.insert(table);
            }
            Operator::TableInit { table, .. } => {
                self.copies = true;
                self.written_tables.insert(table);
            }
            Operator::TableCopy { dst_table, src_table } => {
                self.copies = true;
                self.written_tables.insert(dst_table);
                self.read_tables.insert(src_table);
            }
            _ => return false,
        }
        true
    }
}
