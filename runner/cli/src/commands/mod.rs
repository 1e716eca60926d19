//! The command line: one module a subcommand, each with an `Args` and a `run`.

mod completions;

use crate::output;
use clap::{Parser, Subcommand};
use std::ffi::OsString;
use std::process::ExitCode;

/// Turns a processor description into a compiler, an assembler, a linker and a simulator.
#[derive(Parser)]
#[command(name = "ccgen", bin_name = "ccgen", version)]
#[command(after_help = "Example:\n  ccgen run --isa rv32im program.wasm")]
struct CommandLine {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Completions(completions::Args),
}

impl Command {
    fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Completions(args) => completions::run(args),
        }
    }
}

/// Runs a command line, whose first word is the program's name, and returns its exit status.
pub fn main(words: impl IntoIterator<Item = OsString>) -> ExitCode {
    CommandLine::parse_from(words).command.run().unwrap_or_else(|error| output::fail(&error))
}
