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
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::time::Instant;

/// The quickest of this many samples counts.
const MOST_SAMPLES: usize = 5;
/// Noise matters less in a long compilation, so sampling stops after this many seconds of it.
const ENOUGH_SECONDS: f64 = 1.0;

#[derive(ValueEnum, Clone, Copy, Debug)]
pub enum Compiler {
    Upstream,
    Crate,
    Interpreted,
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

impl Sample {
    pub fn run(&self) -> Result<ExitCode> {
        let (target, wasm) = (self.target.as_str(), std::fs::read(&self.module)?);
        let mut functions = SameClif::new(target, &wasm)?.functions()?;
        let (start, made);
        if let Compiler::Upstream = self.compiler {
            start = Instant::now();
            let (isa, mut context) = (upstream::isa(target, &self.level)?, Context::new());
            made = Instant::now();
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
            start = Instant::now();
            let backend = match self.compiler {
                Compiler::Interpreted => Description::load(target, None)?.derive()?.backend,
                Compiler::Regalloc2 => Target::load(target, None)?.backend.with_regalloc2(),
                _ => Target::load(target, None)?.backend,
            };
            made = Instant::now();
            for function in &functions {
                backend.compile(function, &options)?;
            }
        }
        println!("{} {}", (made - start).as_secs_f64(), made.elapsed().as_secs_f64());
        Ok(ExitCode::SUCCESS)
    }
}

/// Seconds.
#[derive(Clone, Copy)]
pub struct Time {
    making: f64,
    pub compiling: f64,
}

pub fn time(compiler: Compiler, target: &str, level: &str, module: &Path) -> Result<Time> {
    let mut sample = Command::new(std::env::current_exe()?);
    sample.args(["compile-sample", &format!("{compiler:?}"), target, level]).arg(module);
    let mut samples: Vec<Time> = Vec::new();
    while samples.len() < MOST_SAMPLES
        && samples.iter().map(|it| it.making + it.compiling).sum::<f64>() < ENOUGH_SECONDS
    {
        let printed = output(&mut sample)?;
        let (making, compiling) = printed.trim().split_once(' ').context("no times")?;
        samples.push(Time { making: making.parse()?, compiling: compiling.parse()? });
    }
    samples.into_iter().min_by(|a, b| a.compiling.total_cmp(&b.compiling)).context("no sample")
}

pub fn measure(names: &[String]) -> Result<Vec<Part>> {
    use Compiler::{Crate, Interpreted, Upstream};
    // Where a machine has no FPU, upstream and ccgen do different work for floats.
    let integer = names.iter().filter(|name| !FLOAT_PROGRAMS.contains(&name.as_str()));
    let modules = integer.map(|name| programs::whole_program(name, None, "-O3"));
    let modules: Vec<_> = modules.collect::<Result<_>>()?;
    let (mut rows, mut headline) = (Vec::new(), Vec::new());
    for target in UPSTREAM_TARGETS {
        eprintln!("timing {target}");
        let times = |compiler, level| -> Result<Vec<_>> {
            modules.iter().map(|module| time(compiler, target, level, module)).collect()
        };
        let mut compare = |what: &str, against: &str, ours: &[Time], theirs: &[Time]| {
            let ratios = ours.iter().zip(theirs).map(|(a, b)| a.compiling / b.compiling);
            let mean = geometric_mean(&Vec::from_iter(ratios));
            let total = |all: &[Time]| all.iter().map(|it| it.compiling).sum::<f64>();
            let making = |all: &[Time]| all.iter().map(|it| it.making).fold(f64::NAN, f64::min);
            let making = format!("{:.1} ms, {:.1} ms", making(ours) * 1e3, making(theirs) * 1e3);
            let totals = ratio(total(ours) / total(theirs));
            rows.push(row![target, what, against, ours.len(), ratio(mean), totals, making]);
            mean
        };
        let speed = times(Crate, "speed")?;
        let mean = compare("`speed`", "upstream's `speed`", &speed, &times(Upstream, "speed")?);
        compare("`none`", "upstream's `none`", &times(Crate, "none")?, &times(Upstream, "none")?);
        compare("`--isa FILE.vadl`", "the crate", &times(Interpreted, "speed")?, &speed);
        headline.push(format!("{mean:.2} times as long on {target}"));
    }
    let header =
        row!["target", "ccgen", "against", "programs", "mean", "total", "start-up of each"];
    let headline = headline.join(" and ");
    Ok(vec![
        Part::of_performance("compile time", timed(table(header, rows))),
        Part::of_readme(
            "compile time",
            format!("Against upstream Cranelift, compiling takes {headline}.\n"),
        ),
    ])
}
