//! The time to compile the same CLIF, against upstream Cranelift's.
//!
//! Each sample is a process of its own, so that neither compiler has met any function before.

use super::page::{Part, ratio, row, table, timed};
use crate::profile::geometric_mean;
use anyhow::{Context as _, Result};
use ccgen::target::{Description, Target};
use ccgen_backend::{OptLevel, Options};
use ccgen_tests::programs::{self, FLOAT_PROGRAMS, output};
use ccgen_tests::upstream::{self, SameClif, UPSTREAM_TARGETS};
use clap::ValueEnum;
use cranelift_codegen::Context;
use rustix::time::{ClockId, clock_gettime};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::time::Duration;

/// The quickest of this many samples counts.
const MOST_SAMPLES: usize = 5;
/// Noise matters less in a long compilation, so sampling stops after this many seconds of it.
const ENOUGH_SECONDS: f64 = 1.0;

#[derive(ValueEnum, Clone, Copy, Debug)]
pub enum Compiler {
    Upstream,
    Crate,
    Interpreted,
    /// The crate, with an allocator that does not rematerialise
    Spilling,
    /// The crate, with regalloc2 as its allocator
    Regalloc2,
}

/// Compiles every function of a module once, and prints the seconds that it took to make the
/// compiler and to run it
#[derive(clap::Args)]
pub struct Sample {
    #[arg(value_enum, ignore_case = true)]
    compiler: Compiler,
    target: String,
    #[arg(value_parser = ["speed", "none"])]
    level: String,
    module: PathBuf,
}

/// The processor time that this process has had, which other work on the machine hardly disturbs.
fn now() -> Duration {
    clock_gettime(ClockId::ProcessCPUTime).try_into().expect("it is not negative")
}

impl Sample {
    pub fn run(&self) -> Result<ExitCode> {
        let (target, wasm) = (self.target.as_str(), std::fs::read(&self.module)?);
        let mut functions = SameClif::new(target, &wasm)?.functions()?;
        let (start, made);
        if let Compiler::Upstream = self.compiler {
            start = now();
            let (isa, mut context) = (upstream::isa(target, &self.level)?, Context::new());
            made = now();
            for function in &mut functions {
                context.clear();
                std::mem::swap(&mut context.func, function);
                context.compile(&*isa, &mut Default::default()).map_err(|error| error.inner)?;
                // Freeing the function is not part of compiling it.
                std::mem::swap(&mut context.func, function);
            }
        } else {
            let opt_level = if self.level == "none" { OptLevel::None } else { OptLevel::Speed };
            let options = Options { opt_level, verify: false, ..Options::default() };
            start = now();
            let backend = match self.compiler {
                Compiler::Interpreted => Description::load(target, None)?.derive()?.backend,
                Compiler::Spilling => Target::load(target, None)?.backend.for_comparison(false),
                Compiler::Regalloc2 => Target::load(target, None)?.backend.for_comparison(true),
                _ => Target::load(target, None)?.backend,
            };
            made = now();
            for function in &functions {
                backend.compile(function, &options)?;
            }
        }
        println!("{} {}", (made - start).as_secs_f64(), (now() - made).as_secs_f64());
        Ok(ExitCode::SUCCESS)
    }
}

/// Seconds of processor time.
#[derive(Clone, Copy)]
pub struct Time {
    making: f64,
    pub compiling: f64,
}

impl Time {
    fn whole(&self) -> f64 {
        self.making + self.compiling
    }
}

/// Samples the compilers in turn, so that a change in the machine's pace falls on all alike.
pub fn time<const N: usize>(
    compilers: [Compiler; N],
    target: &str,
    level: &str,
    module: &Path,
) -> Result<[Time; N]> {
    let (mut best, mut spent) = ([Time { making: f64::NAN, compiling: f64::NAN }; N], 0.0);
    for _ in 0..MOST_SAMPLES {
        for (compiler, best) in compilers.iter().zip(&mut best) {
            let mut sample = Command::new(std::env::current_exe()?);
            sample.args(["compile-sample", &format!("{compiler:?}"), target, level]).arg(module);
            let printed = output(&mut sample)?;
            let (making, compiling) = printed.trim().split_once(' ').context("no times")?;
            let time = Time { making: making.parse()?, compiling: compiling.parse()? };
            best.making = best.making.min(time.making);
            best.compiling = best.compiling.min(time.compiling);
            spent += time.whole();
        }
        if spent > ENOUGH_SECONDS * N as f64 {
            break;
        }
    }
    Ok(best)
}

/// The mean of the ratios of one part of the time, and the ratio of its sums.
fn compare(pairs: &[[Time; 2]], part: fn(&Time) -> f64) -> [String; 2] {
    let ratios = pairs.iter().map(|[ours, theirs]| part(ours) / part(theirs));
    let total = |side: usize| pairs.iter().map(|pair| part(&pair[side])).sum::<f64>();
    [geometric_mean(&Vec::from_iter(ratios)), total(0) / total(1)].map(ratio)
}

pub fn measure(names: &[String]) -> Result<Vec<Part>> {
    use Compiler::{Crate, Interpreted, Upstream};
    // Where a machine has no FPU, upstream and ccgen do different work for floats.
    let integer = names.iter().filter(|name| !FLOAT_PROGRAMS.contains(&name.as_str()));
    let modules = integer.map(|name| programs::whole_program(name, None, "-O3"));
    let modules: Vec<_> = modules.collect::<Result<_>>()?;
    let (mut rows, mut headline, mut start_ups) = (Vec::new(), Vec::new(), Vec::new());
    for target in UPSTREAM_TARGETS {
        eprintln!("timing {target}");
        let mut measure = |what: &str, against: &str, compilers, level| -> Result<_> {
            let pairs = modules.iter().map(|module| time(compilers, target, level, module));
            let pairs: Vec<[Time; 2]> = pairs.collect::<Result<_>>()?;
            let [mean, total] = compare(&pairs, |it| it.compiling);
            let [cold_mean, cold_total] = compare(&pairs, Time::whole);
            let [ours, theirs] = [0, 1].map(|side| {
                pairs.iter().map(|pair| pair[side].making * 1e3).fold(f64::NAN, f64::min)
            });
            let making = format!("{ours:.1} ms, {theirs:.1} ms");
            rows.push(row![
                target,
                what,
                against,
                pairs.len(),
                mean,
                total,
                making,
                cold_mean,
                cold_total
            ]);
            Ok((mean, ours))
        };
        let (mean, start_up) =
            measure("`speed`", "upstream's `speed`", [Crate, Upstream], "speed")?;
        measure("`none`", "upstream's `none`", [Crate, Upstream], "none")?;
        measure("`--isa FILE.vadl`", "the crate", [Interpreted, Crate], "speed")?;
        headline.push(format!("{mean} times as long on {target}"));
        start_ups.push(format!("{start_up:.1} ms"));
    }
    let header = row![
        "target",
        "ccgen",
        "against",
        "programs",
        "mean",
        "total",
        "start-up of each",
        "mean with start-up",
        "total with start-up"
    ];
    let [headline, start_ups] = [headline, start_ups].map(|parts| parts.join(" and "));
    Ok(vec![
        Part::of_performance("compile time", timed(table(header, rows))),
        Part::of_readme(
            "compile time",
            format!(
                "Against upstream Cranelift, compiling takes {headline}, after a start-up of {start_ups}.\n"
            ),
        ),
    ])
}
