//! Campaigns and benchmarks that are too long for the tests: one module a subcommand.

/// Takes the place of the standard macro, which panics when the reader of a pipe has gone.
macro_rules! println {
    ($($text:tt)*) => {
        if let Err(error) = ccgen::output::print(format!($($text)*) + "\n") {
            crate::stop_printing(&error)
        }
    };
}

mod arithmetic;
mod bench;
mod chips;
mod deletion;
mod faults;
mod fuzz;
mod mutants;
mod narrowing;
mod profile;
mod random_clif;
mod rtl;
mod schedule;
mod signatures;
mod toolchains;
mod wasm;
mod wasmtime;

use clap::Parser;
use std::ffi::OsString;
use std::process::ExitCode;

/// Long campaigns and benchmarks of ccgen.
#[derive(Parser)]
#[command(name = "ccgen-lab")]
enum Command {
    /// Compares every float and wide-integer operation with the host's
    Arithmetic(arithmetic::Args),
    /// Compares random CLIF functions with Cranelift's interpreter and back ends
    RandomClif(random_clif::Args),
    Bench(bench::Args),
    #[command(hide = true)]
    CompileSample(bench::compile_time::Sample),
    /// Records the instruction counts that the tests hold ccgen to
    Baseline,
    /// Deletes random sets of instructions from descriptions, and tests what is left
    Deletion(deletion::Args),
    /// Changes what instructions do, and tests each machine that results
    Mutants(mutants::Args),
    Faults(faults::Args),
    Chips(chips::Args),
    Narrowing(narrowing::Args),
    Profile(profile::Args),
    Rtl(rtl::Args),
    Schedule(schedule::Args),
    Signatures(signatures::Args),
    Toolchains(toolchains::Args),
    Wasm(wasm::Args),
    Wasmtime(wasmtime::Args),
    Fuzz(fuzz::Args),
    /// Acts as the ccgen command, so that a campaign never runs a stale one
    #[command(hide = true, disable_help_flag = true)]
    Ccgen {
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        words: Vec<OsString>,
    },
}

fn stop_printing(error: &anyhow::Error) -> ! {
    let kind = error.downcast_ref::<std::io::Error>().map(std::io::Error::kind);
    if kind == Some(std::io::ErrorKind::BrokenPipe) {
        // The status of a process that SIGPIPE ended.
        std::process::exit(141);
    }
    ccgen::output::error(format!("{error:#}"));
    std::process::exit(1)
}

fn main() -> anyhow::Result<ExitCode> {
    match Command::parse() {
        Command::Arithmetic(args) => arithmetic::run(args),
        Command::RandomClif(args) => random_clif::run(args),
        Command::Bench(args) => bench::run(&args),
        Command::CompileSample(sample) => sample.run(),
        Command::Baseline => ccgen_tests::baseline::record().map(|()| ExitCode::SUCCESS),
        Command::Rtl(args) => rtl::run(&args),
        Command::Schedule(args) => schedule::run(&args),
        Command::Signatures(args) => signatures::run(&args),
        Command::Toolchains(args) => toolchains::run(&args),
        Command::Wasm(args) => wasm::run(&args),
        Command::Deletion(args) => Ok(deletion::run(&args)),
        Command::Wasmtime(args) => wasmtime::run(args),
        Command::Faults(args) => faults::run(&args),
        Command::Fuzz(args) => fuzz::run(&args),
        Command::Mutants(args) => mutants::run(&args),
        Command::Chips(args) => chips::run(&args),
        Command::Narrowing(args) => Ok(narrowing::run(&args)),
        Command::Profile(args) => profile::run(&args),
        Command::Ccgen { words } => Ok(ccgen::main(["ccgen".into()].into_iter().chain(words))),
    }
}
