//! The directives of `.wast` files. Each module becomes one image, which makes all of its calls, or
//! on a [small machine](small) as many images as it takes.

pub mod expectation;
mod script;
mod small;

use super::{BOARD_IS_SMALL, Bench, Outcome, Verdict};
use crate::execute::{Captured, Executor};
use crate::settings::MemoryMode;
use crate::simulate::OnTrap;
use anyhow::Result;
use ccgen_wasm::{Entry, Invocation, Provided, Size, ValueType};
use expectation::Expectation;
use rayon::prelude::*;
use script::{Instance, Script};
use std::collections::BTreeMap;

/// The module of the specification's test harness.
const HARNESS: &str = "spectest";

pub fn run(bench: Bench, name: &str, text: &str) -> Result<Vec<Outcome>> {
    let is_flat = bench.build.settings.memory == MemoryMode::Flat;
    let Script { instances, mut outcomes } = Script::read(name, text, is_flat)?;
    let results: Vec<_> = instances.par_iter().map(|it| run_instance(bench, name, it)).collect();
    outcomes.extend(results.into_iter().flatten());
    outcomes.sort_by_key(|&(line, _)| line);
    Ok(outcomes)
}

fn run_instance(bench: Bench, name: &str, instance: &Instance) -> Vec<Outcome> {
    let expectations = || std::iter::once(&instance.start).chain(&instance.expectations);
    let verdicts = match bench.build.target.is_small() {
        true => small::verdicts(bench, name, instance),
        false => verdicts(bench, name, instance),
    };
    // A module or a call that asserts nothing counts only when it fails.
    (expectations().zip(verdicts))
        .filter(|(wanted, verdict)| wanted.is_assertion() || matches!(verdict, Verdict::Failed(_)))
        .map(|(wanted, verdict)| (wanted.line, verdict))
        .collect()
}

/// The verdicts on the instantiation and on each call.
fn verdicts(bench: Bench, name: &str, instance: &Instance) -> Vec<Verdict> {
    let expectations = std::iter::once(&instance.start).chain(&instance.expectations);
    let captured = match execute(bench, name, instance, instance.calls.clone()) {
        Ok(captured) => captured,
        Err(error) => {
            let verdict = match (error.downcast_ref(), bench.executor) {
                (Some(ccgen_wasm::Error::Limit(_)), Executor::Emulator(_)) => {
                    Verdict::Skipped(BOARD_IS_SMALL.into())
                }
                _ => Verdict::unbuilt(&error, bench.executor),
            };
            return expectations.map(|_| verdict.clone()).collect();
        }
    };
    // A board may keep a memory from growing as far as usual.
    let is_cramped = bench.build.wasm_options().memory_limit != bench.build.settings.max_memory;
    let mut has_not_grown = false;
    let excuse = |Judged { verdict, results, .. }| {
        has_not_grown |= is_cramped && verdict != Verdict::Passed && is_refused_growth(&results);
        if has_not_grown { Verdict::Skipped(BOARD_IS_SMALL.into()) } else { verdict }
    };
    judge(expectations, &captured).into_iter().map(excuse).collect()
}

/// Runs an image that instantiates the module and makes these calls.
fn execute(
    bench: Bench,
    name: &str,
    instance: &Instance,
    calls: Vec<Invocation>,
) -> Result<Captured> {
    let mut options = bench.build.wasm_options();
    options.entry = Entry::Script(calls);
    options.provided = harness();
    let program = bench.build.wasm_program(&instance.binary, options)?;
    let executable = bench.build.wasm_executable(name, &program)?;
    bench.executor.run(bench.build.target, &executable, OnTrap::Stop)
}

/// A verdict, and what it is on.
struct Judged {
    verdict: Verdict,
    /// The code of the trap, or 0.
    trap: u64,
    results: Vec<u64>,
}

fn judge<'a>(
    expectations: impl Iterator<Item = &'a Expectation>,
    captured: &Captured,
) -> Vec<Judged> {
    let (numbers, _) = captured.stdout.as_chunks();
    let numbers: Vec<u64> = numbers.iter().map(|&bytes| u64::from_le_bytes(bytes)).collect();
    let mut rest = &numbers[..];
    let judged = |wanted: &Expectation| {
        let Some(&[trap, ref results @ ..]) = rest.split_off(..1 + wanted.result_types.len())
        else {
            rest = &[];
            let verdict = Verdict::Failed(format!("no result: {}", captured.ending));
            return Judged { verdict, trap: 0, results: Vec::new() };
        };
        Judged { verdict: wanted.judge(trap, results), trap, results: results.into() }
    };
    expectations.map(judged).collect()
}

/// What the specification's tests may import from their harness.
fn harness() -> BTreeMap<(String, String), Provided> {
    use ValueType::{F32, F64, I32, I64};
    let print = |parameters: &[_]| Provided::Function(parameters.into());
    let items = [
        ("print", print(&[])),
        ("print_i32", print(&[I32])),
        ("print_i64", print(&[I64])),
        ("print_f32", print(&[F32])),
        ("print_f64", print(&[F64])),
        ("print_i32_f32", print(&[I32, F32])),
        ("print_f64_f64", print(&[F64, F64])),
        ("global_i32", Provided::Global(I32, 666)),
        ("global_i64", Provided::Global(I64, 666)),
        ("global_f32", Provided::Global(F32, 666.6f32.to_bits().into())),
        ("global_f64", Provided::Global(F64, 666.6f64.to_bits())),
        ("table", Provided::Table(Size { initial: 10, maximum: Some(20) })),
        ("memory", Provided::Memory(Size { initial: 1, maximum: Some(2) })),
    ];
    items.into_iter().map(|(name, item)| ((HARNESS.into(), name.into()), item)).collect()
}

/// Whether a call gave the -1 of a memory that did not grow, in either width of address.
fn is_refused_growth(results: &[u64]) -> bool {
    results == [u64::from(u32::MAX)] || results == [u64::MAX]
}
