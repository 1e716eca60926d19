//! `ccgen isas`.

use crate::{messages, output};
use std::process::ExitCode;

/// Lists the built-in targets
#[derive(clap::Args)]
#[command(after_help = "Example:\n  ccgen isas")]
pub struct Args {}

pub fn run(_: Args) -> anyhow::Result<ExitCode> {
    let targets = ccgen_isa_specs::TARGETS.iter();
    let rows: Vec<_> = targets.map(|it| vec![it.name.into(), it.summary.into()]).collect();
    output::print(messages::table(&rows, |_| false))?;
    Ok(ExitCode::SUCCESS)
}
