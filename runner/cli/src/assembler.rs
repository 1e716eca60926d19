//! Running an outside assembler.

use crate::outside::{CommandLine, Limits};
use anyhow::{Context, Result};
use ccgen_validate::Assembled;
use std::time::Duration;

const LIMITS: Limits =
    Limits { time: Duration::from_secs(120), renewed_by_output: false, output_bytes: 1 << 28 };
const SOURCE: &str = "cases.s";

/// A function that assembles a text with `command`.
pub fn outside(command: &CommandLine) -> Result<impl Fn(&str) -> Result<Assembled> + Sync> {
    const PROBE: &str = " .byte 0\n";
    let mut command = command.clone();
    // By default `llvm-mc` writes assembly again, in which there is no zero byte.
    if matches!(assemble(&command, PROBE)?, Assembled::Output(bytes) if !bytes.contains(&0)) {
        command.arguments.push("-filetype=obj".into());
    }
    Ok(move |text: &str| assemble(&command, text))
}

fn assemble(command: &CommandLine, text: &str) -> Result<Assembled> {
    let folder = tempfile::tempdir().context("cannot make a temporary folder")?;
    let [source, object] = [SOURCE, "cases.o"].map(|name| folder.path().join(name));
    std::fs::write(&source, text)?;
    let arguments = [command.arguments_for(&source), vec!["-o".into(), object.clone().into()]];
    let finished = command.run(&arguments.concat(), folder.path(), LIMITS)?;
    if finished.status.is_some_and(|status| status.success()) {
        let bytes = std::fs::read(object);
        return bytes
            .map(Assembled::Output)
            .with_context(|| format!("`{}` wrote no file", command.program));
    }
    let said = String::from_utf8_lossy(&[finished.stderr, finished.stdout].concat()).into_owned();
    let message =
        said.lines().find(|line| !line.ends_with(':')).map_or(finished.ending, String::from);
    Ok(Assembled::Refused { lines: said.lines().filter_map(error_at).collect(), message })
}

/// The line and the message of `cases.s:LINE: error: MESSAGE`, with or without a column.
fn error_at(line: &str) -> Option<(usize, String)> {
    let (number, rest) = line.split_once(SOURCE)?.1.strip_prefix(':')?.split_once(':')?;
    let (_, message) = rest.split_once("rror: ")?;
    Some((number.parse().ok()?, message.trim().into()))
}
