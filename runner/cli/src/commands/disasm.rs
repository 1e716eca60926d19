//! `ccgen disasm`.

use crate::input::Input;
use crate::output::{self, Permission};
use crate::target::TargetArgs;
use crate::toolchain::{Toolchain, unreadable};
use anyhow::Result;
use ccgen_object::{ElfError, Executable, Object, Section, SectionKind};
use std::path::PathBuf;
use std::process::ExitCode;

/// Prints an object or an executable as assembly
#[derive(clap::Args)]
#[command(after_help = "Example:\n  ccgen disasm --isa rv32im program.o")]
pub struct Args {
    #[command(flatten)]
    target: TargetArgs,
    /// An ELF file, or - for standard input
    input: PathBuf,
    /// Where to write [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Take the input as bare instructions, and not as ELF
    #[arg(long)]
    raw: bool,
}

pub fn run(args: Args) -> Result<ExitCode> {
    output::refuse_to_replace(
        args.output.as_deref(),
        [&args.input, &args.target.isa.clone().into()],
    )?;
    let Input { name, bytes } = Input::read(&args.input)?;
    let toolchain = Toolchain::load(&args.target)?;
    let format = toolchain.format();
    let linked = |executable| ccgen_link::disassemble_executable(&format, &executable);
    let text = if args.raw {
        let sections = vec![Section { bytes, ..Section::new(".text", SectionKind::Code) }];
        linked(Executable { entry: 0, object: Object { sections, symbols: Vec::new() } })
    } else {
        let text = match Object::from_elf(&format, &bytes) {
            Err(ElfError::OtherType { .. }) => Executable::from_elf(&format, &bytes).map(linked),
            object => object.map(|object| ccgen_link::disassemble(&format, &object)),
        };
        text.map_err(|error| unreadable(&name, &error))?
    };
    output::write(args.output.as_deref(), text.as_bytes(), Permission::Data)?;
    Ok(ExitCode::SUCCESS)
}
