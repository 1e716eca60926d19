//! `ccgen-lab wasmtime`.

use anyhow::{Context, Result};
use ccgen_tests::campaign::Tally;
use ccgen_tests::programs;
use ccgen_tests::wasmtime::board::Board;
use ccgen_tests::wasmtime::in_process::{ARCHITECTURES, Embedder};
use ccgen_tests::wasmtime::precompiled::Runtime;
use rayon::prelude::*;
use std::process::ExitCode;

/// Runs campaigns in Wasmtime, with our back end
#[derive(clap::Args)]
pub struct Args {
    campaign: Campaign,
    /// Run only the programs or scripts whose names contain one of these
    names: Vec<String>,
    /// For `spec`, only this architecture
    #[arg(long, value_parser = ARCHITECTURES)]
    on: Option<String>,
}

#[derive(clap::ValueEnum, Clone, Copy)]
enum Campaign {
    /// The benchmarks at -O3, precompiled for the stock runtime
    Programs,
    /// The runtime's checks and the specification's scripts, compiled in process under QEMU
    Spec,
    /// The specification's scripts on bare-metal 32-bit RISC-V
    Board,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let is_wanted =
        |name: &str| args.names.is_empty() || args.names.iter().any(|it| name.contains(it));
    let mut tallies = Vec::new();
    match args.campaign {
        Campaign::Programs => {
            let runtime = Runtime::build()?;
            runtime.check_origin()?;
            let mut names = programs::benchmarks()?;
            names.retain(|it| is_wanted(it));
            let check = |it: &String| runtime.check_program(it, "-O3").with_context(|| it.clone());
            names.par_iter().try_for_each(check)?;
            tallies.push(Tally { passed: names.len(), ..Tally::default() });
        }
        Campaign::Spec => {
            for name in
                ARCHITECTURES.into_iter().filter(|&it| args.on.as_ref().is_none_or(|on| on == it))
            {
                let embedder = Embedder::build(name, true)?;
                embedder.check_runtime()?;
                tallies.push(embedder.run_specification(is_wanted));
            }
        }
        Campaign::Board => tallies.push(Board::build()?.run_specification(is_wanted)),
    }
    tallies.iter().for_each(|tally| println!("{tally}"));
    let is_clean = tallies.iter().all(|it| it.failed.is_empty() && it.passed > 0);
    Ok(if is_clean { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
