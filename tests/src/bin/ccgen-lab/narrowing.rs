//! Random programs, before and after narrowing.

use std::process::ExitCode;

/// Interprets random programs before and after they are narrowed to 16 bits
#[derive(clap::Args)]
pub struct Args {
    /// The number of programs
    #[arg(long, default_value_t = 20_000)]
    count: u64,
    /// The first seed
    #[arg(long, default_value_t = 0)]
    seed: u64,
}

pub fn run(args: &Args) -> ExitCode {
    let tally = ccgen_tests::narrowing::run(args.seed..args.seed + args.count);
    println!("{tally}");
    if tally.failed.is_empty() && tally.passed > 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
