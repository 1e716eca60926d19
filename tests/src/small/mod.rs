//! C programs for machines with 16-bit addresses.

pub mod benchmark;

use crate::programs::{CLANG, cached, output, source_folder};
use anyhow::Result;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

/// The built-in targets that have such addresses.
pub const TARGETS: [&str; 2] = ["msp430", "avr"];

/// The bytes of WebAssembly's memory that a program has there.
pub const MEMORY_BYTES: u64 = 8 << 10;

/// Data starts above the registers that a machine may have at the lowest addresses.
const LAYOUT: &str = "-Wl,--global-base=512,-z,stack-size=2048";

fn support(file: &str) -> PathBuf {
    source_folder().join("small/support").join(file)
}

/// One C file as a WASI program that keeps to [`MEMORY_BYTES`], if its own data lets it.
pub fn hosted(file: &Path, flags: &[&str]) -> Result<PathBuf> {
    let runtime = clang(&[support("wasi.c")], "--target=wasm32-wasi -Os -fno-builtin -c", "o")?;
    let flags = format!("--target=wasm32-wasi -nostartfiles {LAYOUT} {}", flags.join(" "));
    clang(&[file.into(), runtime], &flags, "wasm")
}

/// What clang makes of some files, which is named after the first.
fn clang(files: &[PathBuf], flags: &str, extension: &str) -> Result<PathBuf> {
    let header = source_folder().join("small/small.h");
    let contents = files.iter().chain([&header]).map(fs::read).collect::<Result<Vec<_>, _>>()?;
    let stem = files[0].file_stem().unwrap_or_default().to_string_lossy();
    cached(&stem, &(contents, flags), extension, |out| {
        output(Command::new(CLANG).args(flags.split_whitespace()).args(files).arg("-o").arg(out))
            .map(drop)
    })
}
