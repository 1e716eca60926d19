//! `ccgen completions`.

use crate::output;
use clap::CommandFactory;
use std::process::ExitCode;

/// Prints a script that completes ccgen's commands in a shell
#[derive(clap::Args)]
#[command(after_help = "Example:\n  source <(ccgen completions bash)")]
pub struct Args {
    /// The shell
    shell: clap_complete::Shell,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut super::CommandLine::command(), "ccgen", &mut script);
    output::print(script)?;
    Ok(ExitCode::SUCCESS)
}
