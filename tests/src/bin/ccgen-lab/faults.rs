//! Plants faults in descriptions, for `ccgen validate` to find.

use anyhow::{Context, Result};
use ccgen_tests::planted::Fault;
use ccgen_tests::validation::Oracles;
use std::process::ExitCode;

/// Plants random faults in built-in descriptions, and counts those that `ccgen validate` names
#[derive(clap::Args)]
pub struct Args {
    /// The built-in targets, which take turns
    #[arg(long, default_values = ["rv32im", "rv64im", "mips32"])]
    isa: Vec<String>,
    /// The number of faults
    #[arg(long, default_value_t = 50)]
    count: u64,
    /// The seed of the first
    #[arg(long, default_value_t = 0)]
    seed: u64,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let (mut named, mut blameless, mut baselines) = (0, 0, std::collections::HashMap::new());
    for (seed, isa) in (args.seed..args.seed + args.count).zip(args.isa.iter().cycle()) {
        let target = ccgen_isa_specs::find(isa).context("the target is not built in")?.name;
        let fault = Fault::random(target, seed);
        let oracles = Oracles::of(target).context("an outside tool is missing")?;
        let validation = fault.validate(&oracles, &[]);
        // What differs without a fault is not blamed for one.
        let usual =
            baselines.entry(target).or_insert_with(|| oracles.validate(target, &[])).differing();
        let (right, wrong): (Vec<_>, Vec<_>) = validation
            .differing()
            .into_iter()
            .filter(|name| !usual.contains(name))
            .partition(|&name| fault.changed.iter().any(|it| it == name));
        named += u64::from(!right.is_empty());
        blameless += u64::from(!wrong.is_empty());
        let verdict = if right.is_empty() { "MISSED" } else { "named" };
        println!(
            "{seed} {target} {verdict} {} of {}: {}",
            right.len(),
            fault.changed.len(),
            fault.edit
        );
        if !wrong.is_empty() || right.is_empty() {
            println!(
                "    changed {:?}, also blamed {wrong:?} {}",
                fault.changed,
                validation.errors.trim()
            );
        }
    }
    println!(
        "{named} of {} faults named; {blameless} also had an unchanged instruction blamed",
        args.count
    );
    Ok(if named == args.count { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
