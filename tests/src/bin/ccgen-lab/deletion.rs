//! Deletes random sets of instructions from descriptions.

use ccgen_tests::deletion::{Outcome, trial};
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Args {
    /// The number of descriptions
    #[arg(long, default_value_t = 200)]
    count: u64,
    /// The first seed
    #[arg(long, default_value_t = 0)]
    seed: u64,
}

pub fn run(args: &Args) -> ExitCode {
    let (mut compile, mut refused, mut wrong) = (0, 0, 0);
    for (case, outcome) in (args.seed..args.seed + args.count).map(trial) {
        let (count, verdict, lines) = match &outcome {
            Outcome::Compiles => (&mut compile, "compiles", Vec::new()),
            Outcome::Refused(message) => {
                (&mut refused, "refused", message.lines().take(1).collect())
            }
            Outcome::Wrong(output) => (&mut wrong, "WRONG", output.lines().take(6).collect()),
        };
        *count += 1;
        println!("{verdict} {case}");
        lines.iter().for_each(|line| println!("    {line}"));
    }
    println!("{compile} compile, {refused} refused, {wrong} wrong");
    if wrong == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
