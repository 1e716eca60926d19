//! `ccgen new`.

use crate::output;
use std::path::PathBuf;
use std::process::ExitCode;

/// Writes a small, commented description to start from
#[derive(clap::Args)]
#[command(after_help = "Example:\n  ccgen new my.vadl --bits 64 --endian big")]
pub struct Args {
    /// The file to create; it must not exist
    #[arg(value_name = "FILE.vadl")]
    file: PathBuf,
    /// The width of its registers; an address has as many bits, and at least 16
    #[arg(long, value_enum, default_value = "32")]
    bits: Bits,
    /// Its byte order
    #[arg(long, value_enum, default_value = "little")]
    endian: Endian,
}

#[derive(clap::ValueEnum, Clone, Copy)]
enum Bits {
    #[value(name = "8")]
    Byte = 8,
    #[value(name = "16")]
    Half = 16,
    #[value(name = "32")]
    Narrow = 32,
    #[value(name = "64")]
    Wide = 64,
}

#[derive(clap::ValueEnum, Clone, Copy, PartialEq, Eq)]
enum Endian {
    Little,
    Big,
}

pub fn run(Args { file, bits, endian }: Args) -> anyhow::Result<ExitCode> {
    let name = file.file_stem().unwrap_or_default().to_string_lossy();
    output::create(
        &file,
        ccgen_vadl::template(&name, bits as u8, endian == Endian::Big).as_bytes(),
    )?;
    output::note(format!("wrote `{0}`; next: ccgen test --isa {0}", file.display()));
    Ok(ExitCode::SUCCESS)
}
