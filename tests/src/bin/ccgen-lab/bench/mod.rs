//! Measures the quality of the code and the speed of the tools, and writes `docs/performance.md`.

mod code;
mod cost;
mod descriptions;
mod page;
mod times;

use anyhow::Result;
use ccgen_tests::{programs, repository};
use rayon::prelude::*;
use std::process::ExitCode;

/// Measures every figure of docs/performance.md, and writes that page
#[derive(clap::Args)]
pub struct Args {
    /// Only these benchmarks; the page is then printed
    programs: Vec<String>,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let names =
        if args.programs.is_empty() { programs::benchmarks()? } else { args.programs.clone() };
    let compilers = code::Compilers::load()?;
    let measure = |name: &String| code::Figures::measure(name, &compilers);
    let figures: Vec<_> = names.par_iter().with_max_len(1).map(measure).collect::<Result<_>>()?;
    // Times are taken afterwards, when nothing else runs.
    let times = times::Times::measure(&names)?;
    let text = page::write(&figures, &times, &descriptions::Descriptions::measure()?);
    if args.programs.is_empty() {
        std::fs::write(repository().join("docs/performance.md"), &text)?;
    }
    print!("{text}");
    Ok(ExitCode::SUCCESS)
}
