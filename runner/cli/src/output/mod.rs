//! Results and messages, with nothing in them that a terminal would obey.

mod files;

pub use files::{Permission, create, refuse_terminal, refuse_to_replace, write};

use anyhow::{Context, Result};
use ccgen_vadl::Diagnostics;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle, WeakProgressBar};
use serde::Serialize;
use std::io::{ErrorKind, IsTerminal, Write};
use std::process::ExitCode;
use std::sync::{Mutex, PoisonError};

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
        if is_obeyed(character) {
            shown.extend(character.escape_unicode());
        } else {
            shown.push(character);
        }
    }
    shown
}

fn is_obeyed(character: char) -> bool {
    let reorders = matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    reorders || character.is_control() && !matches!(character, '\n' | '\t')
}

/// Reports an error that ends the command, and gives the exit status.
pub(crate) fn fail(error: &anyhow::Error) -> ExitCode {
    let mut causes = error.chain().filter_map(|cause| cause.downcast_ref::<std::io::Error>());
    if causes.any(|cause| cause.kind() == ErrorKind::BrokenPipe) {
        // The status of a process that SIGPIPE ended: the reader has seen all that it wants.
        return ExitCode::from(141);
    }
    if let Some(problems) = error.downcast_ref::<Diagnostics>() {
        diagnostics(problems);
    } else {
        self::error(format!("{error:#}"));
    }
    ExitCode::FAILURE
}

fn is_coloured() -> bool {
    std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|it| it.is_empty())
}

/// Shows a description's errors and warnings.
pub fn diagnostics(problems: &Diagnostics) {
    let _ = std::io::stderr().write_all(problems.render(is_coloured()).as_bytes());
}

/// Shows an error.
pub fn error(message: impl std::fmt::Display) {
    labelled("error", 31, &message.to_string());
}

/// Shows a warning.
pub fn warning(message: impl std::fmt::Display) {
    labelled("warning", 33, &message.to_string());
}

fn labelled(label: &str, colour: u8, message: &str) {
    // Whatever read the file, a line that it quotes shows whether that was text.
    let help = ccgen_vadl::encoding_help(message).filter(|&help| !message.contains(help));
    let help = help.map(|help| format!("\n  = help: {help}"));
    let message = printable(message.strip_prefix("error: ").unwrap_or(message).trim_end());
    let message = message + help.as_deref().unwrap_or_default();
    let label =
        if is_coloured() { format!("\x1b[1;{colour}m{label}\x1b[0m") } else { label.into() };
    let _ = writeln!(std::io::stderr(), "{label}: {message}");
}

/// A bar on a terminal's standard error, if there are at least `worth_showing` steps. Work that
/// is part of other work with a bar gets none.
pub fn progress(activity: &'static str, steps: usize, worth_showing: usize) -> ProgressBar {
    static SHOWN: Mutex<Option<WeakProgressBar>> = Mutex::new(None);
    let mut shown = SHOWN.lock().unwrap_or_else(PoisonError::into_inner);
    if steps < worth_showing || shown.as_ref().is_some_and(|bar| bar.upgrade().is_some()) {
        return ProgressBar::hidden();
    }
    let style = ProgressStyle::with_template("{prefix} [{bar:30}] {pos}/{len}");
    let style = style.expect("the template is valid").progress_chars("=> ");
    let bar = ProgressBar::new(steps as u64).with_style(style).with_prefix(activity);
    *shown = Some(bar.downgrade());
    bar.with_finish(ProgressFinish::AndClear)
}

/// A JSON document: the members of `value`, after the version of its format.
pub fn json(value: &impl Serialize) -> Result<String> {
    #[derive(Serialize)]
    struct Versioned<T> {
        format_version: u32,
        #[serde(flatten)]
        value: T,
    }
    // Outside strings JSON has none of the characters that a terminal obeys, and inside it may
    // escape any.
    let text = serde_json::to_string_pretty(&Versioned { format_version: 1, value })?;
    let escape = |character: char| match is_obeyed(character) {
        true => format!("\\u{:04x}", u32::from(character)),
        false => character.into(),
    };
    Ok(text.chars().chain(['\n']).map(escape).collect())
}
