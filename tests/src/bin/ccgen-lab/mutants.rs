//! Mutates the behaviours of the test machines.

use anyhow::Result;
use ccgen_tests::mutants::{Mutant, Outcome, Programs};
use std::path::PathBuf;
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Args {
    /// The number of mutants
    #[arg(long, default_value_t = 500)]
    count: u64,
    /// The first seed
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Where the mutants that go wrong are written
    #[arg(long, default_value = "target/mutants")]
    output: PathBuf,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let programs = Programs::build()?;
    let (mut pass, mut refused, mut wrong) = (0, 0, 0);
    for seed in args.seed..args.seed + args.count {
        let mutant = Mutant::new(seed);
        let outcome = mutant.judge(&programs);
        let (count, verdict, lines) = match &outcome {
            Outcome::Passes => (&mut pass, "passes", Vec::new()),
            Outcome::Refused(advice) => (&mut refused, "refused", advice.lines().take(1).collect()),
            Outcome::Wrong(output) => {
                std::fs::create_dir_all(&args.output)?;
                std::fs::write(args.output.join(format!("{seed}.vadl")), &mutant.text)?;
                (&mut wrong, "WRONG", output.lines().take(4).collect())
            }
        };
        *count += 1;
        println!("{verdict} {seed} {}", mutant.summary);
        lines.iter().for_each(|line| println!("    {line}"));
    }
    println!("{pass} pass, {refused} refused, {wrong} wrong");
    Ok(if wrong == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
