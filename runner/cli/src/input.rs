//! Reading the files that a command is given.

use anyhow::{Context, Result, bail};
use std::io::Read;
use std::path::Path;

/// The size of the largest input file.
const MAX_BYTES: u64 = 256 << 20;

/// A file's contents, with the name by which messages call it.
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

    /// The contents as text with `\n` line ends, however an editor encoded it.
    pub fn text(&self) -> Result<String> {
        let text = match self.bytes.as_slice() {
            [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
            [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
            all @ [1..0x80, 0, 1..0x80, 0, ..] => utf16(all, u16::from_le_bytes),
            all @ [0, 1..0x80, 0, 1..0x80, ..] => utf16(all, u16::from_be_bytes),
            [0xef, 0xbb, 0xbf, rest @ ..] | rest => Some(utf8_or_latin1(rest)),
        };
        match text {
            Some(text) if !text.contains('\0') => {
                Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
            }
            _ => bail!("`{}` is not text in UTF-8, UTF-16 or Latin-1", self.name),
        }
    }
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Option<String> {
    let (pairs, []) = bytes.as_chunks() else { return None };
    char::decode_utf16(pairs.iter().copied().map(unit)).collect::<Result<_, _>>().ok()
}

fn utf8_or_latin1(bytes: &[u8]) -> String {
    match str::from_utf8(bytes) {
        Ok(text) => text.to_owned(),
        Err(_) => bytes.iter().copied().map(char::from).collect(),
    }
}
