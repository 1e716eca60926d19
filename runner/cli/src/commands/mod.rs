//! The command line: one module a subcommand, each with an `Args` and a `run`.

mod asm;
mod check;
mod compare;
mod completions;
mod disasm;
mod explain;
mod generate;
mod intrinsics;
mod isas;
mod launch;
mod link;
mod lower;
mod new;
mod patch;
mod profile;
mod run;
mod suggest;
mod test;
mod usage;
mod validate;
mod verify;

use crate::output;
use crate::settings::STACK_BYTES;
use clap::{CommandFactory, Parser, Subcommand};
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
    Isas(isas::Args),
    Lower(lower::Args),
    Run(run::Args),
    Profile(profile::Args),
    Suggest(suggest::Args),
    Test(test::Args),
    Check(check::Args),
    Explain(explain::Args),
    Verify(verify::Args),
    Validate(validate::Args),
    Compare(compare::Args),
    Generate(generate::Args),
    New(new::Args),
    Intrinsics(intrinsics::Args),
    Asm(asm::Args),
    Disasm(disasm::Args),
    Link(link::Args),
    PatchCranelift(patch::cranelift::Args),
    PatchWasmtime(patch::wasmtime::Args),
    Completions(completions::Args),
}

impl Command {
    fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Isas(args) => isas::run(args),
            Self::Lower(args) => lower::run(args),
            Self::Run(args) => run::run(args),
            Self::Profile(args) => profile::run(args),
            Self::Suggest(args) => suggest::run(args),
            Self::Test(args) => test::run(args),
            Self::Check(args) => check::run(args),
            Self::Explain(args) => explain::run(args),
            Self::Verify(args) => verify::run(args),
            Self::Validate(args) => validate::run(args),
            Self::Compare(args) => compare::run(args),
            Self::Generate(args) => generate::run(args),
            Self::New(args) => new::run(args),
            Self::Intrinsics(args) => intrinsics::run(args),
            Self::Asm(args) => asm::run(args),
            Self::Disasm(args) => disasm::run(args),
            Self::Link(args) => link::run(args),
            Self::PatchCranelift(args) => patch::cranelift::run(args),
            Self::PatchWasmtime(args) => patch::wasmtime::run(args),
            Self::Completions(args) => completions::run(args),
        }
    }
}

/// Runs a command line, whose first word is the program's name, and returns its exit status.
pub fn main(words: impl IntoIterator<Item = OsString>) -> ExitCode {
    let command = CommandLine::parse_from(words).command;
    let worker = std::thread::Builder::new().name("ccgen".into()).stack_size(STACK_BYTES);
    let finished = worker.spawn(|| command.run()).map(|worker| worker.join());
    let outcome = finished
        .map_err(anyhow::Error::from)
        .and_then(|joined| joined.unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
    outcome.unwrap_or_else(|error| output::fail(&error))
}

/// Ends the process as any other bad command line does.
fn usage_error(message: &str) -> ! {
    CommandLine::command().error(clap::error::ErrorKind::ArgumentConflict, message).exit()
}
