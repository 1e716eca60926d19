//! `ccgen isas`.

use crate::{messages, output};
use ccgen_isa_specs::{COMBINATION_GRAMMAR, COMMON_COMBINATIONS};
use std::process::ExitCode;

/// Lists the built-in targets, and some combinations of extensions
#[derive(clap::Args)]
#[command(after_help = "Example:\n  ccgen isas")]
pub struct Args {}

pub fn run(_: Args) -> anyhow::Result<ExitCode> {
    let targets = ccgen_isa_specs::targets().map(|it| (it.name, it.summary));
    let named = targets.chain(COMMON_COMBINATIONS.iter().copied());
    let rows: Vec<_> = named.map(|(name, summary)| vec![name.into(), summary.into()]).collect();
    output::print(messages::table(&rows, |_| false))?;
    // Scripts take the first word of each line as a target, so this is no part of the output.
    output::note(format_args!("extensions combine by name: {COMBINATION_GRAMMAR}"));
    Ok(ExitCode::SUCCESS)
}
