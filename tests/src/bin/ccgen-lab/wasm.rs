//! Campaigns on WebAssembly.

use anyhow::{Result, bail, ensure};
use ccgen::settings::Opt;
use ccgen_tests::campaign::c::{self, Source};
use ccgen_tests::campaign::{Subject, Way, published, smith};
use ccgen_tests::{TARGETS, programs};
use std::process::ExitCode;

/// Compares compiled WebAssembly with native code, another engine or the specification
#[derive(clap::Args)]
pub struct Args {
    /// What to run
    campaign: Campaign,
    /// Only the files or programs whose names contain one of these
    filters: Vec<String>,
    /// The targets
    #[arg(long, value_delimiter = ',', default_values = TARGETS)]
    isa: Vec<String>,
    /// The first seed
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// The number of seeds [default: 500 for Csmith, 2000 for wasm-smith]
    #[arg(long)]
    count: Option<u64>,
    /// Run only every Nth C program
    #[arg(long, value_name = "N", default_value = "1")]
    every: std::num::NonZeroUsize,
    #[command(flatten)]
    way: Way,
}

#[derive(clap::ValueEnum, Clone, Copy)]
enum Campaign {
    /// The specification's tests
    Spec,
    /// The 20 small C programs at -O0 to -O3, against the host
    Samples,
    /// The benchmarks and libraries, against native builds
    Benchmarks,
    /// GCC's torture tests, against Wasmtime
    Torture,
    /// Csmith's programs, against Wasmtime
    Csmith,
    /// wasm-smith's modules, against Wasmtime
    Smith,
    /// Programs from PyPI and npm, and in Go and Rust, against Wasmtime
    Published,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let subjects: Vec<_> =
        args.isa.iter().map(|isa| Subject::new(isa, args.way)).collect::<Result<_>>()?;
    let seeds = |usual| args.seed..args.seed + args.count.unwrap_or(usual);
    let is_wanted =
        |name: &str| args.filters.is_empty() || args.filters.iter().any(|f| name.contains(f));
    let run_c = |mut sources: Vec<Source>| {
        sources.retain(|source| is_wanted(&format!("{source:?}")));
        c::run(&Vec::from_iter(sources.into_iter().step_by(args.every.get())), &subjects)
    };
    let tally = match args.campaign {
        Campaign::Spec => subjects.iter().map(|subject| subject.run_specification(is_wanted)).sum(),
        Campaign::Samples => run_c(c::samples()?),
        Campaign::Benchmarks => run_c(
            programs::benchmarks()?
                .into_iter()
                .map(|name| Source::Benchmark(name, "-O3"))
                .collect(),
        ),
        Campaign::Torture => run_c(c::torture()?),
        Campaign::Csmith => run_c(seeds(500).map(Source::Csmith).collect()),
        Campaign::Published => {
            let Way { flat: false, qemu: false, opt: Opt::Speed, fuel: None } = args.way else {
                bail!("published programs are run with ccgen's defaults");
            };
            published::run(is_wanted, &args.isa)
        }
        Campaign::Smith => {
            ensure!(!args.way.flat, "random modules are not trusted programs");
            smith::run(seeds(2000), &subjects)
        }
    };
    println!("{tally}");
    Ok(if tally.failed.is_empty() && tally.passed > 0 {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}
