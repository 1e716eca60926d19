//! `ccgen suggest`.

mod report;
mod trials;

use crate::input::Input;
use crate::output;
use crate::settings::{Settings, parse_size};
use crate::target::TargetArgs;
use anyhow::{Context, Result};
use ccgen_suggest::Limits;
use clap::value_parser;
use std::path::PathBuf;
use std::process::ExitCode;
use trials::{Import, Trials};

/// Proposes new instructions that make programs shorter, and measures what each saves
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  ccgen suggest --isa rv32im crc.wasm sort.wasm --count 4 -o extended.vadl"
)]
pub struct Args {
    #[command(flatten)]
    target: TargetArgs,
    /// .wasm or .wat programs, or .clif files with a `%main` or `; run:` lines
    #[arg(value_name = "INPUT", required = true)]
    inputs: Vec<PathBuf>,
    /// Write the description that extends the target with the proposals
    #[arg(short, long, value_name = "FILE.vadl")]
    output: Option<PathBuf>,
    /// The most instructions to propose
    #[arg(long, value_name = "N", default_value_t = 4, value_parser = value_parser!(u8).range(1..=64))]
    count: u8,
    /// The most registers that one reads
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = value_parser!(u8).range(1..=6))]
    max_operands: u8,
    /// The most registers that one writes
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u8).range(1..=2))]
    max_results: u8,
    /// The most operations in one
    #[arg(long, value_name = "N", default_value_t = 6, value_parser = value_parser!(u8).range(1..=8))]
    max_operations: u8,
    /// Propose nothing that loads or stores
    #[arg(long)]
    no_memory: bool,
    /// Propose nothing that branches
    #[arg(long)]
    no_branches: bool,
    /// Use only instruction words that have these bits under this mask, such as 0x0b/0x1f
    #[arg(long, value_name = "BITS/MASK", value_parser = parse_opcode)]
    opcode: Option<(u128, u128)>,
    /// The candidates to measure for each proposal [default: 6, or as few as 2 for much code]
    #[arg(long, value_name = "N", value_parser = value_parser!(u8).range(1..))]
    tries: Option<u8>,
    /// Call this function of each input with the arguments
    #[arg(long, value_name = "NAME")]
    invoke: Option<String>,
    /// Give up on a program after this many instructions
    #[arg(long, value_name = "N", value_parser = parse_size)]
    max_steps: Option<u64>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// The arguments of each program or function
    #[arg(value_name = "ARG", last = true)]
    arguments: Vec<String>,
    #[command(flatten)]
    settings: Settings,
}

/// By default, the trials for one proposal compile about this many bytes of code together.
const BYTES_FOR_A_PROPOSAL: u64 = 2 << 20;

/// Gives the mask first.
fn parse_opcode(text: &str) -> Result<(u128, u128), String> {
    let (bits, mask) = text.split_once('/').ok_or("expected two numbers, such as 0x0b/0x1f")?;
    match (parse_size(bits)?, parse_size(mask)?) {
        (bits, mask) if bits & !mask == 0 => Ok((mask.into(), bits.into())),
        _ => Err("a bit is set outside the mask".into()),
    }
}

pub fn run(args: Args) -> Result<ExitCode> {
    let path = args.output.as_deref();
    if path == Some("-".as_ref()) {
        super::usage_error("the report goes to standard output, so `-o` needs a file");
    }
    output::refuse_to_replace(path, args.inputs.iter().chain([&args.target.isa.clone().into()]))?;
    args.settings.start_threads()?;
    let inputs: Vec<_> = args.inputs.iter().map(|path| Input::read(path)).collect::<Result<_>>()?;
    let description = args.target.description()?;
    output::diagnostics(&description.warnings);
    let import = Import::of(&args.target.isa, &description.isa.name)?;
    let header = import.text(path)?;
    let (mut trials, base, baseline) = Trials::start(&args, &import, &inputs)?;
    let code_bytes: u64 = baseline.runs.iter().map(|run| run.executable.code_bytes()).sum();
    let limits = Limits {
        count: args.count.into(),
        operands: args.max_operands.into(),
        results: args.max_results.into(),
        operations: args.max_operations.into(),
        memory: !args.no_memory,
        branches: !args.no_branches,
        opcode: args.opcode.unwrap_or_default(),
        tries: args
            .tries
            .map_or((BYTES_FOR_A_PROPOSAL / code_bytes.max(1)).clamp(2, 6) as usize, usize::from),
    };

    let progress = output::progress("measuring", limits.count * (limits.tries + 1), 0);
    let outcome = ccgen_suggest::suggest(&base, &baseline, &limits, |extension| {
        progress.inc(1);
        trials.measure(extension)
    });
    drop(progress);
    let outcome = outcome.context("cannot propose instructions\n  = help: ask for fewer with `--count`, give `--opcode` more room, or `remove` some")?;
    if path.is_some() {
        let text =
            format!("// Instructions that `ccgen suggest` proposes.\n\n{header}\n{}", outcome.text);
        output::write(path, text.as_bytes(), output::Permission::Data)?;
    }
    let report = report::Report::new(&inputs, &baseline, &outcome);
    output::print(if args.json { output::json(&report)? } else { report.text() })?;
    Ok(ExitCode::SUCCESS)
}
