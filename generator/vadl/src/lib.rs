//! Reads a VADL processor description into a checked [`Isa`].
//!
//! The phases are the lexer, the parser (which expands macros and follows imports) and the
//! elaborator (which resolves names and types, and builds one graph for each instruction).

mod annotations;
mod diagnostics;
mod elaborate;
mod encoding;
mod lexer;
mod limits;
mod overlap;
mod parser;
mod source;
mod syntax;
mod template;

pub use diagnostics::{Diagnostics, FileError, Message, Position};
pub use encoding::{decode_text, encoding_help};
pub use template::template;

use ccgen_model::Isa;
use diagnostics::{Problem, Problems};
use elaborate::Elaborated;
use source::{Sources, Store};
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
    /// The names of the files that came from the library instead.
    pub library_files: Vec<String>,
    /// The name of the instruction set, then those of all that it extends, each before its bases.
    pub lineage: Vec<String>,
    /// The name of its memory, which an extension needs and the model does not.
    pub memory: Option<String>,
    /// Likewise, that of its program counter.
    pub program_counter: Option<String>,
}

/// Reads the description at `path`. `abi` chooses among several ABI sections.
pub fn load_path(path: &Path, abi: Option<&str>) -> Result<Loaded, Diagnostics> {
    load_path_with_library(path, &[], abi)
}

/// Like [`load_path`]. An import that is not beside its file is taken from `library`, which pairs
/// file names with their text.
pub fn load_path_with_library(
    path: &Path,
    library: &[(&str, &str)],
    abi: Option<&str>,
) -> Result<Loaded, Diagnostics> {
    load(Store::Disk(library), path, abi)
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

fn load(store: Store, path: &Path, abi: Option<&str>) -> Result<Loaded, Diagnostics> {
    let (mut sources, mut problems) = (Sources::default(), Problems::default());
    let isa = on_large_stack(|| {
        let mut syntax = parser::parse(store, path, &mut sources, &mut problems);
        if !problems.failed() {
            elaborate::amend(&mut syntax, abi, &mut problems);
        }
        if problems.failed() {
            return Err(Problem::reported());
        }
        elaborate::elaborate(&syntax, &sources, abi, &mut problems)
    });
    let isa = isa.map_err(|problem| problems.error(problem)).ok().filter(|_| !problems.failed());
    let (mut files, mut library_files) = (Vec::new(), Vec::new());
    for file in &sources.files {
        match file.path.strip_prefix(source::LIBRARY) {
            Ok(name) => library_files.push(name.to_string_lossy().into_owned()),
            Err(_) if files.contains(&file.path) => {}
            Err(_) => files.push(file.path.clone()),
        }
    }
    let warnings = Diagnostics::new(problems, sources);
    match isa {
        Some(Elaborated { isa, lineage, memory, program_counter }) => {
            Ok(Loaded { isa, warnings, files, library_files, lineage, memory, program_counter })
        }
        None => Err(warnings),
    }
}

/// The phases recurse as deeply as a description nests, whatever stack the caller has.
fn on_large_stack<T: Send>(work: impl FnOnce() -> Result<T, Problem> + Send) -> Result<T, Problem> {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(limits::STACK_BYTES);
        let running = thread.spawn_scoped(scope, work);
        let running =
            running.map_err(|why| Problem::unplaced(format!("cannot start a thread: {why}")))?;
        running.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}
