//! Compares every float and wide-integer operation with the host's.

use ccgen_tests::helper_oracle::{Calculator, arithmetic_helpers};
use ccgen_tests::targets::Runner;
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Args {
    /// The targets
    #[arg(long, default_values = ["rv32im", "rv64im"])]
    isa: Vec<String>,
    /// The random cases of each operation, beside every pair of edge values
    #[arg(long, default_value_t = 1_000_000)]
    cases: usize,
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Runs under the target's emulator, and not in the simulator
    #[arg(long)]
    qemu: bool,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let mut clean = true;
    for target in &args.isa {
        let runner = if args.qemu {
            Runner::emulator(target, target)
        } else {
            Some(Runner::simulator(target))
        };
        let calculator =
            Calculator::new(runner.ok_or_else(|| anyhow::anyhow!("{target} has no emulator"))?);
        let (helpers, mut total, mut failed) = (arithmetic_helpers(), 0, 0);
        for &helper in &helpers {
            let (compared, wrong) = calculator.compare(&[helper], args.seed, args.cases);
            wrong.iter().take(3).for_each(|line| println!("{target}: {line}"));
            total += compared;
            failed += wrong.len();
        }
        println!("{target}: {} operations, {total} cases, {failed} differ", helpers.len());
        clean &= failed == 0;
    }
    Ok(if clean { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
