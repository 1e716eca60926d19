//! Tabulates what scheduling gains on the benchmarks.

use anyhow::Result;
use ccgen_tests::programs;
use ccgen_tests::scheduling::{FLAT, cycles, mean_ratio};
use rayon::prelude::*;
use std::process::ExitCode;

/// Compares the cycles of scheduled code with those of the same code padded
#[derive(clap::Args)]
pub struct Args {
    /// A target with an exposed pipeline
    #[arg(long, default_value = "ftmx")]
    isa: String,
    /// Keep the checks on memory
    #[arg(long)]
    checked: bool,
    /// Only these benchmarks
    programs: Vec<String>,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let names =
        if args.programs.is_empty() { programs::benchmarks()? } else { args.programs.clone() };
    let options = if args.checked { &[] } else { FLAT };
    let rows: Vec<_> =
        names.par_iter().map(|name| cycles(&args.isa, name, options)).collect::<Result<_>>()?;
    println!("| benchmark | padded | scheduled | ratio |\n| --- | ---: | ---: | ---: |");
    for (name, &row) in names.iter().zip(&rows) {
        println!("| {name} | {} | {} | {:.3} |", row.0, row.1, mean_ratio(&[row]));
    }
    println!("| geometric mean | | | {:.3} |", mean_ratio(&rows));
    Ok(ExitCode::SUCCESS)
}
