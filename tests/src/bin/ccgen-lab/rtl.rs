//! Checks the cycles that a description gives against those of a real core, under Verilator.

use anyhow::{Context, Result, ensure};
use ccgen::suite::Verdict;
use ccgen_tests::campaign::Tally;
use ccgen_tests::counting::{self, FLAT};
use ccgen_tests::programs::{self, cached, output};
use ccgen_tests::repository;
use rayon::prelude::*;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

/// The package on PyPI that has the core's Verilog, and the file in it.
const PACKAGE: &str = "pythondata-cpu-vexriscv==1.0.1.post407";
const CORE: &str = "pythondata_cpu_vexriscv/verilog/VexRiscv_Lite.v";
const TOLERANCE: f64 = 0.05;
/// A program that spends more of its cycles filling the instruction cache is shown, but not judged.
const MOST_FILLING: f64 = 0.02;

/// Compares the simulator's cycles for tests/rtl/vexriscv.vadl with those of VexRiscv's RTL
#[derive(clap::Args)]
pub struct Args {
    /// The benchmarks; by default all but the libraries
    programs: Vec<String>,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let (board, all) = (board()?, programs::programs_in("benchmarks")?);
    let names = if args.programs.is_empty() { &all } else { &args.programs };
    let measure = |name: &String| cycles(&board, name).with_context(|| name.clone());
    let rows: Vec<_> = names.par_iter().map(measure).collect::<Result<_>>()?;
    println!("| benchmark | simulator | RTL | difference | filling the cache |");
    println!("| --- | ---: | ---: | ---: | ---: |");
    let mut verdicts = Vec::new();
    for (name, Cycles { simulator, rtl, filling }) in names.iter().zip(rows) {
        let (difference, share) =
            (simulator as f64 / rtl as f64 - 1.0, filling as f64 / rtl as f64);
        let percent = 100.0 * difference;
        println!("| {name} | {simulator} | {rtl} | {percent:+.1}% | {:.1}% |", 100.0 * share);
        let verdict = if share > MOST_FILLING {
            Verdict::Skipped("it misses the instruction cache, which is not described".into())
        } else if difference.abs() > TOLERANCE {
            Verdict::Failed(format!("the cycles differ by {percent:+.1}%"))
        } else {
            Verdict::Passed
        };
        verdicts.push(Tally::of(name, verdict));
    }
    let tally: Tally = verdicts.into_iter().sum();
    println!("{tally}");
    Ok(if tally.failed.is_empty() && tally.passed > 0 {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}

struct Cycles {
    simulator: u64,
    rtl: u64,
    /// Those of the RTL's in which it fills its instruction cache.
    filling: u64,
}

/// The core and its memory, as a program.
fn board() -> Result<PathBuf> {
    let source = repository().join("tests/rtl/board.cpp");
    cached("board", &(PACKAGE, CORE, std::fs::read(&source)?), "host", |out| {
        let scratch = tempfile::tempdir()?;
        let mut pip = Command::new("python3");
        pip.args(["-m", "pip", "install", "--quiet", "--no-deps", "--target"]);
        output(pip.arg(scratch.path()).arg(PACKAGE))?;
        let mut verilator = Command::new("verilator");
        verilator.args("--cc --exe --build -O3 -Wno-fatal --top-module VexRiscv".split(' '));
        verilator.args(["--prefix", "VVexRiscv", "-Mdir"]).arg(scratch.path().join("build"));
        output(verilator.arg("-o").arg(out).arg(scratch.path().join(CORE)).arg(&source)).map(drop)
    })
}

/// The cycles of one executable in the simulator, and on the board.
fn cycles(board: &Path, name: &str) -> Result<Cycles> {
    let description = repository().join("tests/rtl/vexriscv.vadl").display().to_string();
    let scratch = tempfile::tempdir()?;
    let executable = scratch.path().join(name);
    counting::lower(
        &description,
        &programs::whole_program(name, None, "-O3")?,
        &FLAT,
        &executable,
    )?;
    let ours = counting::in_simulator(&description, &executable, &[])?;
    let theirs = Command::new(board).arg(&executable).output()?;
    let said = String::from_utf8_lossy(&theirs.stderr);
    ensure!(theirs.status.success(), "the board ended with {}: {said}", theirs.status);
    ensure!(theirs.stdout == ours.output.as_bytes(), "the board prints something else");
    let (rtl, filling) = said.trim().split_once(' ').context("the board gives two counts")?;
    Ok(Cycles { simulator: ours.cycles, rtl: rtl.parse()?, filling: filling.parse()? })
}
