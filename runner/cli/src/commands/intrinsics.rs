//! `ccgen intrinsics`.

use crate::intrinsics::{Catalogue, header};
use crate::output::{self, Permission};
use crate::target::TargetArgs;
use anyhow::Result;
use std::path::PathBuf;
use std::process::ExitCode;

/// Writes a C header with a function for each instruction
#[derive(clap::Args)]
#[command(after_help = "Example:\n  ccgen intrinsics --isa rv32im -o isa.h")]
pub struct Args {
    #[command(flatten)]
    target: TargetArgs,
    /// Where to write [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    output::refuse_to_replace(args.output.as_deref(), [&PathBuf::from(&args.target.isa)])?;
    let catalogue = Catalogue::new(args.target.target()?.backend.tables().clone());
    output::write(args.output.as_deref(), header(&catalogue).as_bytes(), Permission::Data)?;
    Ok(ExitCode::SUCCESS)
}
