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

/// A run has at least half as many instructions as this, and at most twice as many.
const LONG_RUN: u64 = 400_000_000;
const TRIES: usize = 3;

fn seconds(command: &mut Command) -> Result<(f64, String)> {
    let start = Instant::now();
    let printed = output(command)?;
    Ok((start.elapsed().as_secs_f64(), printed))
}

/// Builds a benchmark that runs for long, unless it fails under QEMU when its `main` is repeated.
fn build(name: &str, target: &str, executable: &Path) -> Result<bool> {
    let lower = |wasm: &Path, target| counting::lower(target, wasm, &FLAT, executable);
    lower(&programs::benchmark(name, None, "-O3")?, NATIVE_TARGETS[0])?;
    let once = counting::under_qemu(NATIVE_TARGETS[0], executable)?.instructions;
    // A power of two, so that the build stays in the cache as the count changes a little.
    lower(&programs::repeated_benchmark(name, (LONG_RUN / once).next_power_of_two())?, target)?;
    Ok(counting::qemu_user(target)?.arg(executable).output()?.status.success())
}

/// Our time over QEMU's, each the best of some runs, which take turns.
fn compare(name: &str, target: &str, executable: &Path) -> Result<f64> {
    let (mut ours, mut theirs) = (f64::MAX, f64::MAX);
    for _ in 0..TRIES {
        let (time, printed) = seconds(ccgen().args(["run", "--isa", target]).arg(executable))?;
        let (qemu_time, wanted) = seconds(counting::qemu_user(target)?.arg(executable))?;
        ensure!(printed == wanted, "the simulator and QEMU disagree on {name}");
        (ours, theirs) = (ours.min(time), theirs.min(qemu_time));
    }
    eprintln!("{target} {name}: {ours:.3} s against {theirs:.3} s");
    Ok(ours / theirs)
}

pub fn measure(names: &[String]) -> Result<Vec<Part>> {
    let scratch = tempfile::tempdir()?;
    let mut lines = Vec::new();
    for target in NATIVE_TARGETS {
        let mut ratios = Vec::new();
        for name in names {
            let executable = scratch.path().join(name);
            if build(name, target, &executable)? {
                ratios.push((compare(name, target, &executable)?, name));
            } else {
                eprintln!("{target} {name}: skipped, as its `main` cannot be repeated");
            }
        }
        ensure!(!ratios.is_empty(), "no program can be repeated");
        ratios.sort_by(|a, b| a.0.total_cmp(&b.0));
        let mean = geometric_mean(&Vec::from_iter(ratios.iter().map(|it| it.0)));
        let [best, worst] = [ratios[0], ratios[ratios.len() - 1]]
            .map(|(it, name)| format!("{}, {name}", ratio(it)));
        lines.push(row![
            target,
            ratios.len(),
            names.len() - ratios.len(),
            ratio(mean),
            best,
            worst
        ]);
    }
    let text = table(row!["target", "programs", "skipped", "mean", "best", "worst"], lines);
    Ok(vec![Part::of_performance("simulator", timed(text))])
}
