//! The simulator's time on long runs, against QEMU's.

use super::page::{Part, ratio, row, table, timed};
use crate::profile::geometric_mean;
use anyhow::{Result, ensure};
use ccgen_tests::ccgen;
use ccgen_tests::counting::{self, FLAT};
use ccgen_tests::programs::{self, NATIVE_TARGETS, output};
use std::path::Path;
use std::process::Command;
use std::time::Instant;

/// Benchmarks whose `main` can run again and again.
const REPEATABLE: [&str; 4] = ["fir", "sha256", "search", "lua"];
const LONG_RUN: u64 = 400_000_000;
const TARGET: &str = NATIVE_TARGETS[0];

fn seconds(command: &mut Command) -> Result<(f64, String)> {
    let start = Instant::now();
    let printed = output(command)?;
    Ok((start.elapsed().as_secs_f64(), printed))
}

fn simulate(name: &str) -> Result<f64> {
    let scratch = tempfile::tempdir()?;
    let executable = scratch.path().join(name);
    let lower = |wasm: &Path| counting::lower(TARGET, wasm, &FLAT, &executable);
    lower(&programs::benchmark(name, None, "-O3")?)?;
    let once = counting::under_qemu(TARGET, &executable)?.instructions;
    // A power of two, so that the build stays in the cache as the count changes a little.
    lower(&programs::repeated_benchmark(name, (LONG_RUN / once).next_power_of_two())?)?;
    let (ours, printed) = seconds(ccgen().args(["run", "--isa", TARGET]).arg(&executable))?;
    let (theirs, wanted) = seconds(counting::qemu_user(TARGET)?.arg(&executable))?;
    ensure!(printed == wanted, "the simulator and QEMU disagree on {name}");
    Ok(ours / theirs)
}

pub fn measure() -> Result<Vec<Part>> {
    let ratios: Vec<_> = REPEATABLE.into_iter().map(simulate).collect::<Result<_>>()?;
    let line = row![TARGET, "`qemu-user`", ratios.len(), ratio(geometric_mean(&ratios))];
    let text = table(row!["target", "against", "programs", "mean"], [line]);
    Ok(vec![Part::of_performance("simulator", timed(text))])
}
