//! Calls random signatures both ways between ccgen's code and GCC's and clang's, under an emulator.

use anyhow::Context;
use ccgen_tests::signatures::{PLATFORMS, Toolchain};
use rayon::prelude::*;
use std::process::ExitCode;

/// The signatures of one seed.
const BATCH: usize = 100;
const FAILURES_SHOWN: usize = 10;

/// Calls random signatures both ways between our code and GCC's and clang's
#[derive(clap::Args)]
pub struct Args {
    /// The targets
    #[arg(long, default_values = PLATFORMS.map(|it| it.isa), value_parser = PLATFORMS.map(|it| it.isa))]
    isa: Vec<String>,
    /// The number of seeds, each of which gives 100 signatures
    #[arg(long, default_value_t = 10)]
    count: u64,
    /// The first seed
    #[arg(long, default_value_t = 0)]
    seed: u64,
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let mut clean = true;
    for platform in PLATFORMS.iter().filter(|it| args.isa.iter().any(|name| name == it.isa)) {
        let toolchain = Toolchain::find(platform).context("a tool is missing")?;
        let seeds = (0..args.count).into_par_iter().map(|n| args.seed.wrapping_add(n));
        let failures: Vec<_> = seeds.flat_map_iter(|seed| toolchain.trial(seed, BATCH)).collect();
        failures.iter().take(FAILURES_SHOWN).for_each(|line| println!("{line}"));
        let signatures = args.count * BATCH as u64;
        println!("{}: {signatures} signatures, {} failures", platform.isa, failures.len());
        clean &= failures.is_empty();
    }
    Ok(if clean { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
