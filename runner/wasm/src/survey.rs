//! What the functions that can run actually use.

use crate::module::{Code, Wasm};
use crate::translate::atomic;
use crate::translate::numeric::{Partial, partial};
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
/// Far more than fit in 16-bit addresses, so a module with more is refused before it is compiled.
const MAX_SMALL_OPERATORS: u64 = 200_000;

/// The facts about one function.
#[derive(Clone, Default)]
pub struct Summary {
    /// Each direct call, and whether it is in a loop. Tail calls are not among them.
    pub calls: Vec<(u32, bool)>,
    pub tail_calls: Vec<u32>,
    pub calls_indirectly: bool,
    /// The locals whose value may come from before a join or from the start of the function.
    pub lasting_locals: BTreeSet<u32>,
    /// Whether an exception may leave it.
    pub throws: bool,
    pub has_loop: bool,
    pub operators: u32,
    /// The operators that are in no loop.
    pub outer_operators: u32,
    /// It has an operation whose time depends on an operand.
    pub is_bulky: bool,
    /// About how many blocks it has.
    blocks: u64,
    bytes: usize,
    /// It has an instruction whose purpose is to trap.
    aborts: bool,
    may_trap: bool,
    /// It has a direct tail call, if only of an intrinsic.
    makes_tail_calls: bool,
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
    pub read_globals: BTreeSet<u32>,
    /// Whether a function takes a frame from global 0 as optimised C does.
    pub makes_frames: bool,
    /// Whether it divides integers, which can trap.
    pub divides: bool,
    /// Whether it converts a float to an integer in a way that can trap.
    pub truncates: bool,
    pub grown_memories: BTreeSet<u32>,
    pub thrown_tags: BTreeSet<u32>,
    /// Whether it has any instruction that throws or catches.
    pub has_exceptions: bool,
    /// Whether an exception may leave a function to which a reference can be made.
    pub referenced_throws: bool,
    pub calls_references: bool,
    pub tests_references: bool,
    pub has_atomics: bool,
    /// Whether it has an atomic wait.
    pub waits: bool,
    pub copies: bool,
    pub fills_memory: bool,
    pub makes_tail_calls: bool,
}

impl Survey {
    /// Visits everything that `roots` or a reference can lead to.
    pub fn new(wasm: &Wasm, options: &Options, roots: &[u32]) -> Result<Self, Error> {
        let mut survey = Self::default();
        let items = wasm.elements.iter().flat_map(|segment| &segment.items);
        let items = items.chain(wasm.tables.iter().map(|table| &table.initial));
        let constants = items.chain(wasm.globals.iter().map(|global| &global.initial));
        survey.referenced.extend(constants.filter_map(|constant| constant.function()));
        let mut pending: Vec<u32> = roots.iter().chain(&survey.referenced).copied().collect();
        let widths = wasm.types.iter().map(|ty| ty.parameters.len().max(ty.results.len()));
        let widest_type = widths.max().unwrap_or(0);
        while let Some(function) = pending.pop() {
            if survey.functions.contains_key(&function) {
                continue;
            }
            let mut summary = match &wasm.functions[function as usize].code {
                Code::Body(body) => survey.visit(body, &mut pending)?,
                _ => Summary { bytes: usize::MAX, ..Summary::default() },
            };
            let code = |function: u32| &wasm.functions[function as usize].code;
            // A direct call of an intrinsic is just its instruction. Only by a reference does it get a body.
            summary.calls.retain(|call| !matches!(code(call.0), Code::Intrinsic(_)));
            summary.tail_calls.retain(|&callee| !matches!(code(callee), Code::Intrinsic(_)));
            if let Code::Intrinsic(import) = code(function)
                && import.result.is_some()
            {
                let reason = "an import of one of its results can only be called directly".into();
                return Err(Error::Intrinsic { name: import.name.clone(), reason });
            }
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
        let operators: u64 = survey.functions.values().map(|it| u64::from(it.operators)).sum();
        if options.target.is_small() && operators > MAX_SMALL_OPERATORS {
            return Err(Error::Limit(format!(
                "the module has {operators} instructions that can run, and the limit for a machine with \
                 16-bit addresses is {MAX_SMALL_OPERATORS}"
            )));
        }
        survey.find_throwers();
        Ok(Self { compiled, ..survey })
    }

    /// Marks each function that calls one which may throw.
    fn find_throwers(&mut self) {
        let throwers = self.functions.iter().filter(|(_, summary)| summary.throws);
        let mut pending: Vec<u32> = throwers.map(|(&function, _)| function).collect();
        if pending.is_empty() {
            return;
        }
        // `None` stands for a callee that is only known at run time.
        let mut callers: FxHashMap<Option<u32>, Vec<u32>> = FxHashMap::default();
        for (&caller, summary) in &self.functions {
            let direct = summary.calls.iter().map(|call| &call.0).chain(&summary.tail_calls);
            for callee in direct.copied().map(Some).chain(summary.calls_indirectly.then_some(None))
            {
                callers.entry(callee).or_default().push(caller);
            }
        }
        while let Some(callee) = pending.pop() {
            let is_referenced = self.referenced.contains(&callee);
            self.referenced_throws |= is_referenced;
            let keys = [Some(callee)].into_iter().chain(is_referenced.then_some(None));
            for caller in keys.filter_map(|key| callers.remove(&key)).flatten() {
                let summary = self.functions.get_mut(&caller).expect("every caller was visited");
                pending.extend((!std::mem::replace(&mut summary.throws, true)).then_some(caller));
            }
        }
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
            && !callee.makes_tail_calls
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
        let mut frame_steps = 0;
        for operator in body.get_operators_reader()? {
            let in_loop = nest.last() == Some(&true);
            let operator = operator?;
            frame_steps = frame_steps_after(frame_steps, &operator);
            self.makes_frames |= frame_steps == FRAME_STEPS;
            let is_join =
                matches!(operator, Operator::Loop { .. } | Operator::Else | Operator::End);
            joins += u32::from(is_join);
            summary.blocks += u64::from(is_join || matches!(operator, Operator::BrIf { .. }));
            summary.operators += 1;
            summary.outer_operators += u32::from(!in_loop);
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
                Operator::Loop { .. } => {
                    summary.has_loop = true;
                    nest.push(true);
                }
                Operator::TryTable { try_table } => {
                    self.has_exceptions = true;
                    summary.blocks += try_table.catches.len() as u64;
                    nest.push(in_loop);
                }
                Operator::Throw { .. } | Operator::ThrowRef => {
                    if let Operator::Throw { tag_index } = operator {
                        self.thrown_tags.insert(tag_index);
                    }
                    (self.has_exceptions, summary.throws, summary.aborts) = (true, true, true);
                }
                Operator::CallRef { .. } | Operator::ReturnCallRef { .. } => {
                    self.makes_tail_calls |= matches!(operator, Operator::ReturnCallRef { .. });
                    (self.calls_references, summary.calls_indirectly) = (true, true);
                }
                Operator::RefAsNonNull => (self.tests_references, summary.may_trap) = (true, true),
                Operator::End => drop(nest.pop()),
                Operator::Unreachable => summary.aborts = true,
                Operator::Call { function_index } => summary.calls.push((function_index, in_loop)),
                Operator::ReturnCall { function_index } => {
                    (self.makes_tail_calls, summary.makes_tail_calls) = (true, true);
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
                Operator::GlobalGet { global_index } => self.read_globals.extend([global_index]),
                Operator::GlobalSet { global_index } => {
                    *self.global_writes.entry(global_index).or_default() += 1;
                }
                operator => {
                    let uses_storage = self.note_storage(&operator);
                    let is_atomic = atomic::operation(&operator).is_some();
                    let is_single =
                        matches!(operator, Operator::TableGet { .. } | Operator::TableSet { .. });
                    self.divides |= matches!(partial(&operator), Some(Partial::Divide(_)));
                    self.truncates |= matches!(partial(&operator), Some(Partial::Truncate { .. }));
                    self.has_atomics |= is_atomic;
                    summary.is_bulky |= uses_storage && !is_single;
                    summary.may_trap |=
                        uses_storage || is_atomic || crate::translate::may_trap(&operator);
                }
            }
        }
        Ok(summary)
    }

    /// Notes an operation on a table or on a range of memory, and says whether this is one.
    fn note_storage(&mut self, operator: &Operator) -> bool {
        match *operator {
            Operator::MemoryGrow { mem } => self.grown_memories.extend([mem]),
            Operator::MemoryAtomicWait32 { .. } | Operator::MemoryAtomicWait64 { .. } => {
                self.waits = true
            }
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

/// Optimised C takes a frame by `global.get 0`, `i32.const` of a multiple of 16, and `i32.sub`.
const FRAME_STEPS: u32 = 3;

/// How many of those operators have just been seen, if `steps` had been before this one.
fn frame_steps_after(steps: u32, operator: &Operator) -> u32 {
    match (steps, operator) {
        (_, Operator::GlobalGet { global_index: 0 }) => 1,
        (1, &Operator::I32Const { value }) if value > 0 && value % 16 == 0 => 2,
        (2, Operator::I32Sub) => FRAME_STEPS,
        _ => 0,
    }
}
