//! A module's calls on a machine with 16-bit addresses.
//!
//! Not even one page fits there, so each memory is cut, as by `--max-memory`. The calls are made by as
//! many images as it takes. If the module keeps state, an image repeats the calls before its own.

use super::script::Instance;
use super::{Judged, execute, is_refused_growth, judge};
use crate::build::Build;
use crate::settings::{MemoryMode, Settings};
use crate::suite::{Bench, MACHINE_IS_SMALL, NO_VECTORS, Verdict, batches};
use ccgen_wasm::Invocation;
use cranelift_codegen::ir::TrapCode;
use std::ops::Range;
use wasmparser::{Operator, Parser, Payload, Validator, WasmFeatures};

/// The verdicts on the instantiation and on each call.
pub fn verdicts(bench: Bench, name: &str, instance: &Instance) -> Vec<Verdict> {
    let scalar = WasmFeatures::all() - WasmFeatures::SIMD - WasmFeatures::RELAXED_SIMD;
    let Ok(types) = Validator::new_with_features(scalar).validate_all(&instance.binary) else {
        return vec![Verdict::Skipped(NO_VECTORS.into()); 1 + instance.calls.len()];
    };
    let given = bench.build.settings;
    let max_memory = given.max_memory.or(bench.build.data_bytes().map(|bytes| bytes / 4));
    let types = types.as_ref();
    let is_cut = (0..types.memory_count()).map(|index| types.memory_at(index)).any(|memory| {
        let bytes = memory.initial.saturating_mul(1 << memory.page_size_log2.unwrap_or(16));
        max_memory.is_some_and(|most| bytes > most)
    });
    let cannot_grow = (0..types.memory_count()).map(|index| types.memory_at(index)).any(|memory| {
        max_memory.is_some_and(|most| 1 << memory.page_size_log2.unwrap_or(16) > most)
    });
    let hides_growth = cannot_grow && drops_growth(&instance.binary);
    let keeps_state = keeps_state(&instance.binary);
    let run = |memory, calls: Vec<usize>| {
        let settings = &Settings { memory, max_memory, ..given.clone() };
        let bench = Bench { build: Build { settings, ..bench.build }, ..bench };
        let verdicts = vec![too_small(); 1 + instance.calls.len()];
        Run { bench, name, instance, calls, is_cut, hides_growth, keeps_state, verdicts }.all()
    };
    let checked = run(MemoryMode::Checked, (0..instance.calls.len()).collect());
    if given.memory == MemoryMode::Checked || checked[0] == too_small() {
        return checked;
    }
    // Only checks tell which calls keep to the memory and the stack that exist.
    run(
        given.memory,
        (0..instance.calls.len()).filter(|it| checked[1 + it] != too_small()).collect(),
    )
}

fn too_small() -> Verdict {
    Verdict::Skipped(MACHINE_IS_SMALL.into())
}

/// The calls of one module, in one mode of memory.
struct Run<'a> {
    bench: Bench<'a>,
    name: &'a str,
    instance: &'a Instance,
    /// The calls to make, as indices of the instance's.
    calls: Vec<usize>,
    /// Whether a memory may start smaller than the script expects.
    is_cut: bool,
    /// Whether a memory may fail to grow, with no result to show it.
    hides_growth: bool,
    keeps_state: bool,
    /// On the instantiation, and then on each of the instance's calls. One that is never made stays skipped.
    verdicts: Vec<Verdict>,
}

impl Run<'_> {
    fn all(mut self) -> Vec<Verdict> {
        // A script's table has eight bytes for a call's code address, and for each argument.
        let size = |&call: &usize| 8 + 8 * self.instance.calls[call].arguments.len();
        let most = if self.keeps_state { usize::MAX } else { self.bench.most_table_bytes() };
        for batch in batches(&self.calls, most, size) {
            self.bisect(batch);
        }
        self.verdicts
    }

    /// Makes those calls of a batch that fit, and says whether the last did.
    fn bisect(&mut self, batch: Range<usize>) -> bool {
        let Range { start, end } = batch;
        if self.attempt(batch) {
            return true;
        }
        // Halving is of no use if not even an image without calls fits.
        if end - start < 2 || self.verdicts[0] == too_small() && !self.attempt(0..0) {
            return false;
        }
        let middle = start.midpoint(end);
        (self.bisect(start..middle) || !self.keeps_state) && self.bisect(middle..end)
    }

    /// Makes the calls of a batch with one image, and says whether that fits.
    fn attempt(&mut self, batch: Range<usize>) -> bool {
        let instance = self.instance;
        let calls = &self.calls[if self.keeps_state { 0 } else { batch.start }..batch.end];
        let invocations: Vec<Invocation> =
            calls.iter().map(|&it| instance.calls[it].clone()).collect();
        let places = std::iter::once(0).chain(calls.iter().map(|call| 1 + call));
        match execute(self.bench, self.name, instance, invocations) {
            Ok(captured) => {
                let expectations = calls.iter().map(|&call| &instance.expectations[call]);
                let judged = judge(std::iter::once(&instance.start).chain(expectations), &captured);
                // After a call that had too little room, the state is not what later ones expect.
                let mut has_diverged = false;
                for (place, judged) in places.zip(judged) {
                    let is_cramped = self.is_cramped(&judged);
                    has_diverged |= is_cramped && (self.keeps_state || place == 0);
                    let is_excused =
                        (is_cramped || has_diverged) && judged.verdict != Verdict::Passed;
                    self.verdicts[place] = if is_excused { too_small() } else { judged.verdict };
                }
            }
            Err(error) => {
                let verdict = Verdict::unbuilt(&error, self.bench.executor);
                let is_limit = matches!(error.downcast_ref(), Some(ccgen_wasm::Error::Limit(_)));
                if is_limit || matches!(verdict, Verdict::Skipped(_)) {
                    return false;
                }
                places.for_each(|place| self.verdicts[place] = verdict.clone());
            }
        }
        true
    }

    /// Whether a call may have gone otherwise with more memory or stack.
    fn is_cramped(&self, judged: &Judged) -> bool {
        let is_trap = |trap: TrapCode| u64::from(trap.as_raw().get()) == judged.trap;
        is_trap(TrapCode::STACK_OVERFLOW)
            || is_trap(TrapCode::HEAP_OUT_OF_BOUNDS) && self.is_cut
            || (is_refused_growth(&judged.results) || self.hides_growth)
                && judged.verdict != Verdict::Passed
    }
}

/// Whether a module drops the result of a `memory.grow`.
fn drops_growth(binary: &[u8]) -> bool {
    Parser::new(0).parse_all(binary).flatten().any(|payload| {
        let Payload::CodeSectionEntry(body) = payload else { return false };
        let code = Vec::from_iter(body.get_operators_reader().into_iter().flatten().flatten());
        code.windows(2).any(|it| matches!(it, [Operator::MemoryGrow { .. }, Operator::Drop]))
    })
}

/// Whether one call may change what another does.
fn keeps_state(binary: &[u8]) -> bool {
    use Operator::*;
    Parser::new(0).parse_all(binary).flatten().any(|payload| match payload {
        Payload::MemorySection(_) | Payload::ImportSection(_) => true,
        Payload::CodeSectionEntry(body) => {
            body.get_operators_reader().into_iter().flatten().flatten().any(|operator| {
                matches!(
                    operator,
                    GlobalSet { .. }
                        | TableSet { .. }
                        | TableGrow { .. }
                        | TableFill { .. }
                        | TableCopy { .. }
                        | TableInit { .. }
                        | ElemDrop { .. }
                )
            })
        }
        _ => false,
    })
}
