//! Reading the files that a command is given.

use anyhow::{Context, Result, bail};
use std::io::Read;
use std::path::Path;

/// The size of the largest input file.
const MAX_BYTES: u64 = 256 << 20;

/// A file's contents, with the name by which messages call it.
#[derive(Clone)]
pub struct Input {
    /// The path as given, or `<stdin>`.
    pub name: String,
    /// The contents.
    pub bytes: Vec<u8>,
}

impl Input {
    /// Reads a file, or standard input for `-`.
    pub fn read(path: &Path) -> Result<Self> {
        let from_stdin = path == Path::new("-");
        let name = if from_stdin { "<stdin>".into() } else { path.display().to_string() };
        let mut bytes = Vec::new();
        let read = if from_stdin {
            std::io::stdin().take(MAX_BYTES + 1).read_to_end(&mut bytes)
        } else {
            std::fs::File::open(path)
                .and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes))
        };
        read.with_context(|| format!("cannot read `{name}`"))?;
        if bytes.len() as u64 > MAX_BYTES {
            bail!("`{name}` is larger than the limit of {} MiB", MAX_BYTES >> 20);
        }
        Ok(Self { name, bytes })
    }

    /// The contents as text, with `\n` line ends.
    pub fn text(&self) -> Result<String> {
        let text = ccgen_vadl::decode_text(&self.bytes);
        // A comment of WebAssembly may hold a zero byte, and its lexer refuses any other.
        if text.contains('\0') && !crate::source::is_wat(&text) {
            bail!(
                "cannot read `{}`: it holds NUL bytes, so it is not a text file that ccgen reads\n  \
                 = help: if it is text, save it as UTF-8",
                self.name
            );
        }
        Ok(text)
    }
}
