//! Source files, and places in them.

use crate::{decode_text, limits};
use ccgen_model::Origin;
use std::io::Read;
use std::path::{Component, Path, PathBuf};

/// A stretch of one file, as seen through one chain of macro expansions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Span {
    pub file: u32,
    pub start: u32,
    pub end: u32,
    /// One more than an index into [`Sources::expansions`], or zero outside any macro.
    pub expansion: u32,
}

/// One file's text.
#[derive(Clone, Debug)]
pub struct File {
    pub path: PathBuf,
    pub text: String,
    pub line_starts: Vec<u32>,
}

impl File {
    /// The line that holds a byte, from zero.
    pub fn line_of(&self, offset: u32) -> usize {
        self.line_starts.partition_point(|&start| start <= offset) - 1
    }
}

/// Everything that a [`Span`] can refer to.
#[derive(Clone, Debug, Default)]
pub struct Sources {
    pub files: Vec<File>,
    /// The place of each use of a model.
    pub expansions: Vec<Span>,
}

impl Sources {
    pub fn add(&mut self, path: PathBuf, text: String) -> u32 {
        let breaks = text.match_indices('\n').map(|(at, _)| at as u32 + 1);
        let line_starts = std::iter::once(0).chain(breaks).collect();
        self.files.push(File { path, text, line_starts });
        self.files.len() as u32 - 1
    }

    /// The uses of models that led to `span`, innermost first.
    pub fn trail(&self, span: Span) -> impl Iterator<Item = Span> {
        let caller = |span: &Span| Some(self.expansions[span.expansion.checked_sub(1)? as usize]);
        std::iter::successors(caller(&span), caller)
    }

    /// Where a definition comes from: its own place, or that of the outermost model use.
    pub fn origin(&self, span: Span) -> Origin {
        self.place(self.trail(span).last().unwrap_or(span))
    }

    /// Where a span is written, even if that is inside a model.
    pub fn place(&self, span: Span) -> Origin {
        let file = &self.files[span.file as usize];
        let line = file.line_of(span.start);
        let before = &file.text[file.line_starts[line] as usize..span.start as usize];
        Origin {
            file: file.path.file_name().unwrap_or_default().to_string_lossy().into_owned(),
            line: line as u32 + 1,
            column: before.chars().count() as u32 + 1,
        }
    }
}

/// The folder in which the library's files appear.
pub const LIBRARY: &str = "<built-in>";

/// Paths with their text.
pub type Texts<'a> = &'a [(&'a str, &'a str)];

/// Where files come from.
#[derive(Clone, Copy)]
pub enum Store<'a> {
    /// With a library, for imports that are not on the disk.
    Disk(Texts<'a>),
    Memory(Texts<'a>),
}

impl<'a> Store<'a> {
    /// A name that is the same for every path to one file, if that file exists.
    pub fn identify(self, path: &Path) -> Option<PathBuf> {
        match (self.held(path), self) {
            (Some(_), _) => Some(tidy(path)),
            (None, Self::Disk(_)) => path.canonicalize().ok().filter(|found| found.is_file()),
            (None, Self::Memory(_)) => None,
        }
    }

    fn held(self, path: &Path) -> Option<&'a str> {
        let (files, path) = match self {
            Self::Disk(library) => (library, tidy(path.strip_prefix(LIBRARY).ok()?)),
            Self::Memory(files) => (files, tidy(path)),
        };
        files.iter().find(|file| tidy(Path::new(file.0)) == path).map(|file| file.1)
    }

    /// A file's text, or why there is none. At most `room` bytes are accepted.
    pub fn read(self, path: &Path, room: usize) -> Result<String, String> {
        let mut bytes = Vec::new();
        match (self.held(path), self) {
            (Some(text), _) => bytes.extend(text.bytes()),
            (None, Self::Memory(_)) => return Err("no such file".to_owned()),
            (None, Self::Disk(_)) => {
                let file = std::fs::File::open(path).map_err(|error| error.to_string())?;
                let read = file.take(room as u64 + 1).read_to_end(&mut bytes);
                read.map_err(|error| error.to_string())?;
            }
        }
        if bytes.len() > room {
            let most = limits::SOURCE_BYTES >> 20;
            return Err(format!("a description's files may have at most {most} MiB together"));
        }
        Ok(decode_text(&bytes))
    }
}

/// The path without `.` and, where possible, `..`.
fn tidy(path: &Path) -> PathBuf {
    let mut tidied = PathBuf::new();
    for part in path.components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir if tidied.file_name().is_some() => drop(tidied.pop()),
            _ => tidied.push(part),
        }
    }
    tidied
}
