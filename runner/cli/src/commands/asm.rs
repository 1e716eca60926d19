//! `ccgen asm`.

use crate::input::Input;
use crate::output::{self, Permission};
use crate::target::TargetArgs;
use crate::toolchain::Toolchain;
use anyhow::Result;
use std::path::PathBuf;
use std::process::ExitCode;

/// Assembles a file into a relocatable ELF object
#[derive(clap::Args)]
#[command(after_help = "Example:\n  ccgen asm --isa rv32im start.s -o start.o")]
pub struct Args {
    #[command(flatten)]
    target: TargetArgs,
    /// An assembly file, or - for standard input
    input: PathBuf,
    /// Where to write [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    output::refuse_to_replace(
        args.output.as_deref(),
        [&args.input, &args.target.isa.clone().into()],
    )?;
    let input = Input::read(&args.input)?;
    let toolchain = Toolchain::load(&args.target)?;
    let format = toolchain.format();
    let file = crate::toolchain::assemble(&format, &input)?.to_elf(&format)?;
    output::refuse_terminal(args.output.as_deref())?;
    output::write(args.output.as_deref(), &file, Permission::Data)?;
    Ok(ExitCode::SUCCESS)
}
