//! How long the compiler and the simulator take, and how much memory.

use super::cost::Cost;
use crate::profile::geometric_mean;
use anyhow::{Context, Result, ensure};
use ccgen::target::{Description, Target};
use ccgen_tests::counting::{self, FLAT};
use ccgen_tests::programs::{self, NATIVE_TARGETS, output};
use ccgen_tests::upstream::{SameClif, UPSTREAM_TARGETS};
use ccgen_tests::{Folder, ccgen, shapes};
use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Instant;

const ROUNDS: usize = 3;
/// Benchmarks whose `main` can run again and again, for long runs of the simulator.
const REPEATABLE: [&str; 4] = ["fir", "sha256", "search", "lua"];
const LONG_RUN: u64 = 400_000_000;

pub struct Times {
    /// For each of [`UPSTREAM_TARGETS`]: our time over upstream's in the best round and in the first,
    /// and interpreted over compiled rules.
    pub compiling: Vec<[f64; 3]>,
    /// The simulator's time over QEMU's.
    pub simulating: f64,
    /// The largest benchmark, and its cost on one and on two threads.
    pub largest: (String, Cost, Cost),
    /// The costs before and after growing tenfold, by more functions and by one longer function.
    pub growth: [(Cost, Cost); 2],
}

impl Times {
    pub fn measure(names: &[String]) -> Result<Self> {
        eprintln!("timing");
        let read = |name: &String| Ok(fs::read(programs::benchmark(name, None, "-O3")?)?);
        let modules: Vec<_> = names.iter().map(read).collect::<Result<_>>()?;
        let mut compiling = Vec::new();
        for target in UPSTREAM_TARGETS {
            let compiled = Target::load(target, None)?;
            let interpreted = Description::load(target, None)?.derive()?.backend;
            let mut ratios = [(); 3].map(|()| Vec::new());
            for wasm in &modules {
                let backends = [&compiled.backend, &interpreted];
                let times = SameClif::new(target, wasm)?.compile_times(&backends, ROUNDS)?;
                let best = |index: usize| times[index].iter().copied().min().unwrap_or_default();
                let pairs = [(best(1), best(0)), (times[1][0], times[0][0]), (best(2), best(1))];
                ratios
                    .iter_mut()
                    .zip(pairs)
                    .for_each(|(all, pair)| all.push(pair.0.div_duration_f64(pair.1)));
            }
            compiling.push(ratios.map(|all| geometric_mean(&all)));
        }
        let (name, wasm) =
            names.iter().zip(&modules).max_by_key(|m| m.1.len()).context("no benchmark")?;
        let ((one, bytes), (two, same_bytes)) = (compile(wasm, "1")?, compile(wasm, "2")?);
        ensure!(bytes == same_bytes, "two threads make other bytes of {name} than one");
        let grow = |shape: fn(usize) -> String, size| {
            anyhow::Ok((
                compile(&shapes::binary(&shape(size))?, "1")?.0,
                compile(&shapes::binary(&shape(10 * size))?, "1")?.0,
            ))
        };
        Ok(Self {
            compiling,
            simulating: geometric_mean(
                &REPEATABLE.into_iter().map(simulate).collect::<Result<Vec<_>>>()?,
            ),
            largest: (name.clone(), one, two),
            growth: [grow(shapes::many_functions, 1000)?, grow(shapes::long_function, 2000)?],
        })
    }
}

fn seconds(command: &mut Command) -> Result<(f64, String)> {
    let start = Instant::now();
    let printed = output(command)?;
    Ok((start.elapsed().as_secs_f64(), printed))
}

/// The cost of `ccgen lower`, and the executable.
fn compile(wasm: &[u8], jobs: &str) -> Result<(Cost, Vec<u8>)> {
    let folder = Folder::default();
    folder.write("module", wasm);
    let line =
        format!("lower --emit exe --isa {} --jobs {jobs} module -o program", NATIVE_TARGETS[0]);
    Ok((Cost::of(&folder, &line, 0)?, folder.read("program")))
}

fn simulate(name: &str) -> Result<f64> {
    let (target, scratch) = (NATIVE_TARGETS[0], tempfile::tempdir()?);
    let executable = scratch.path().join(name);
    let lower = |wasm: &Path| counting::lower(target, wasm, &FLAT, &executable);
    lower(&programs::benchmark(name, None, "-O3")?)?;
    let once = counting::under_qemu(target, &executable)?.instructions;
    // A power of two, so that the build stays in the cache as the count changes a little.
    lower(&programs::repeated_benchmark(name, (LONG_RUN / once).next_power_of_two())?)?;
    let (ours, printed) = seconds(ccgen().args(["run", "--isa", target]).arg(&executable))?;
    let (theirs, wanted) = seconds(counting::qemu_user(target)?.arg(&executable))?;
    ensure!(printed == wanted, "the simulator and QEMU disagree on {name}");
    Ok(ours / theirs)
}
