//! Results and messages: whole files or none, and nothing that a terminal would obey.

use anyhow::{Context, Result};
use std::io::{ErrorKind, IsTerminal, Write};
use std::path::Path;
use std::process::ExitCode;

/// Writes to standard output. Unlike `print!`, it does not panic on a closed pipe.
pub fn print(bytes: impl AsRef<[u8]>) -> Result<()> {
    let mut stdout = std::io::stdout().lock();
    let written = stdout.write_all(bytes.as_ref()).and_then(|()| stdout.flush());
    written.context("cannot write to standard output")
}

/// Writes a line to standard error, made [`printable`].
pub fn note(message: impl std::fmt::Display) {
    // There is nowhere left to report a failure of standard error.
    let _ = writeln!(std::io::stderr(), "{}", printable(&message.to_string()));
}

/// `text` with every control character but newline and tab spelt out.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        let reorders = matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if reorders || character.is_control() && !matches!(character, '\n' | '\t') {
            shown.extend(character.escape_unicode());
        } else {
            shown.push(character);
        }
    }
    shown
}

/// Whether a new file may be run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Permission {
    /// It is only read.
    Data,
    /// It is a program.
    Executable,
}

/// Writes a file whole or not at all. No path, or `-`, means standard output.
pub fn write(path: Option<&Path>, bytes: &[u8], permission: Permission) -> Result<()> {
    match path.filter(|&path| path != Path::new("-")) {
        None => print(bytes),
        Some(path) => replace(path, bytes, permission)
            .with_context(|| format!("cannot write `{}`", path.display())),
    }
}

fn replace(path: &Path, bytes: &[u8], permission: Permission) -> std::io::Result<()> {
    // Renaming over a device or a pipe would remove it, and over a link would break it.
    if path.metadata().is_ok_and(|old| !old.is_file()) {
        return std::fs::write(path, bytes);
    }
    let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty());
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(match permission {
        Permission::Data => 0o666,
        Permission::Executable => 0o777,
    }));
    let mut file = builder.tempfile_in(folder.unwrap_or(Path::new(".")))?;
    file.as_file_mut().write_all(bytes)?;
    file.persist(&path).map(drop).map_err(|failure| failure.error)
}

/// Reports an error that ends the command, and gives the exit status.
pub(crate) fn fail(error: &anyhow::Error) -> ExitCode {
    let mut causes = error.chain().filter_map(|cause| cause.downcast_ref::<std::io::Error>());
    if causes.any(|cause| cause.kind() == ErrorKind::BrokenPipe) {
        // The status of a process that SIGPIPE ended: the reader has seen all that it wants.
        return ExitCode::from(141);
    }
    let message = printable(&format!("{error:#}"));
    let message = message.strip_prefix("error: ").unwrap_or(&message).trim_end();
    let coloured = std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
    let label = if coloured { "\x1b[1;31merror\x1b[0m" } else { "error" };
    let _ = writeln!(std::io::stderr(), "{label}: {message}");
    ExitCode::FAILURE
}
