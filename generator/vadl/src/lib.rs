//! Reads a VADL processor description into a checked [`Isa`].
//!
//! The phases are the lexer, the parser (which expands macros and follows imports) and the
//! elaborator (which resolves names and types, and builds one graph for each instruction).
#![allow(dead_code)]

mod diagnostics;
mod encoding;
mod limits;
mod source;

pub use diagnostics::{Diagnostics, Message};
pub use encoding::{TextError, decode_text};

use ccgen_model::Isa;
use source::Store;
use std::path::{Path, PathBuf};

/// A description that has no errors.
#[derive(Debug)]
pub struct Loaded {
    /// The model.
    pub isa: Isa,
    /// What is doubtful in it.
    pub warnings: Diagnostics,
    /// Every file that was read, the named one first.
    pub files: Vec<PathBuf>,
}

/// Reads the description at `path`. `abi` chooses among several ABI sections.
pub fn load_path(path: &Path, abi: Option<&str>) -> Result<Loaded, Diagnostics> {
    load(Store::Disk, path, abi)
}

/// Reads the description `root` from `files`, which pairs paths with their text.
pub fn load_files(
    root: &str,
    files: &[(&str, &str)],
    abi: Option<&str>,
) -> Result<Loaded, Diagnostics> {
    load(Store::Memory(files), Path::new(root), abi)
}

/// Reads a description that imports nothing.
pub fn load_text(name: &str, text: &str) -> Result<Loaded, Diagnostics> {
    load_files(name, &[(name, text)], None)
}

/// A small, commented description of a 32- or 64-bit machine, for a user to start from.
pub fn template(name: &str, bits: u8, big_endian: bool) -> String {
    format!("// {name} {bits} {big_endian}\n")
}

fn load(_: Store, _: &Path, _: Option<&str>) -> Result<Loaded, Diagnostics> {
    let mut problems = diagnostics::Problems::default();
    problems.error(diagnostics::Problem::unplaced("the parser is not written yet"));
    Err(Diagnostics::new(problems, Default::default()))
}
