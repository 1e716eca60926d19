//! `ccgen-lab wasmtime`.

use anyhow::{Context, Result};
use ccgen_tests::programs;
use ccgen_tests::wasmtime::Runtime;
use rayon::prelude::*;
use std::process::ExitCode;

/// Runs the benchmarks at -O3, as Wasmtime compiles them with our back end
#[derive(clap::Args)]
pub struct Args {
    /// The benchmarks to run [default: all]
    programs: Vec<String>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let runtime = Runtime::build()?;
    runtime.check_origin()?;
    let names = if args.programs.is_empty() { programs::benchmarks()? } else { args.programs };
    let check = |name: &String| runtime.check_program(name, "-O3").with_context(|| name.clone());
    names.par_iter().try_for_each(check)?;
    println!("{} programs print what they print natively", names.len());
    Ok(ExitCode::SUCCESS)
}
