//! Compares flat code with clang's on the machines that the main benchmark leaves out.

use crate::profile::geometric_mean;
use anyhow::{Result, ensure};
use ccgen_tests::counting::{self, FLAT};
use ccgen_tests::programs::{self, FLOAT_PROGRAMS, NATIVE_TARGETS};
use ccgen_tests::repository;
use rayon::prelude::*;
use std::process::ExitCode;

const MACHINES: [&str; 8] = [
    "armv6m",
    "a32",
    "mips32",
    "power",
    "rv32im",
    "rv32im_zba_zbb_zbs",
    "rv64im",
    "rv64im_zba_zbb_zbs",
];

/// Counts the instructions of the integer benchmarks under QEMU, ours and clang's
#[derive(clap::Args)]
pub struct Args {
    /// The machines; `a32` and `power` are those in tests/machines
    #[arg(long, default_values = MACHINES, value_parser = MACHINES)]
    isa: Vec<String>,
    /// Only these benchmarks
    programs: Vec<String>,
}

/// The instructions that one benchmark runs: ours, and clang's.
fn count(machine: &str, name: &str) -> Result<[f64; 2]> {
    let native =
        |target| counting::under_qemu(target, &programs::whole_program(name, Some(target), "-O3")?);
    let file = repository().join(format!("tests/machines/{machine}.vadl"));
    let isa = if file.exists() { file.display().to_string() } else { machine.to_owned() };
    let executable = tempfile::NamedTempFile::new()?.into_temp_path();
    counting::lower(&isa, &programs::whole_program(name, None, "-O3")?, &FLAT, &executable)?;
    let ours = counting::under_qemu(machine, &executable)?;
    // A checksum of words depends on the byte order, so this is held to a little-endian build.
    ensure!(ours.output == native(NATIVE_TARGETS[0])?.output, "{name} is wrong on {machine}");
    Ok([ours.instructions as f64, native(machine)?.instructions as f64])
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let mut names = args.programs.clone();
    if names.is_empty() {
        names = programs::programs_in("benchmarks")?;
        names.retain(|name| !FLOAT_PROGRAMS.contains(&name.as_str()));
    }
    println!(
        "| machine | ours | clang's | ratio | least | most |\n| --- | ---: | ---: | ---: | ---: | ---: |"
    );
    for machine in &args.isa {
        let counts: Vec<_> =
            names.par_iter().map(|it| count(machine, it)).collect::<Result<_>>()?;
        let [ours, theirs] =
            [0, 1].map(|side| geometric_mean(&Vec::from_iter(counts.iter().map(|it| it[side]))));
        let ratios = || counts.iter().map(|[ours, theirs]| ours / theirs);
        let (least, most) = (ratios().fold(f64::MAX, f64::min), ratios().fold(0.0, f64::max));
        println!(
            "| {machine} | {ours:.0} | {theirs:.0} | {:.2} | {least:.2} | {most:.2} |",
            ours / theirs
        );
    }
    Ok(ExitCode::SUCCESS)
}
