//! `ccgen test`.

use crate::build::Build;
use crate::emulator::{self, Emulator};
use crate::execute::Executor;
use crate::input::Input;
use crate::output;
use crate::outside::CommandLine;
use crate::settings::{Settings, parse_size};
use crate::suite::{self, Bench, Outcome, Verdict};
use crate::target::TargetArgs;
use anyhow::{Context, Result, bail};
use rayon::prelude::*;
use serde::Serialize;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

/// Runs the `; run:` lines of .clif files and the directives of .wast files
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  ccgen test --isa my.vadl\n  ccgen test --isa rv32im tests/ --on qemu\n  \
    ccgen test --isa my.vadl --on qemu --emulator \"qemu-mips -cpu 24Kc\""
)]
pub struct Args {
    #[command(flatten)]
    target: TargetArgs,
    /// Files, or folders to search [default: the built-in conformance suite]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// What runs the tests
    #[arg(long, value_enum, default_value = "sim")]
    on: On,
    /// With `--on qemu`, the command that runs an executable; its path is added, or replaces {}
    #[arg(long, value_name = "CMD")]
    emulator: Option<CommandLine>,
    /// The most instructions to simulate for one file
    #[arg(long, value_name = "N", default_value = "10_000_000_000", value_parser = parse_size)]
    max_steps: u64,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    settings: Settings,
}

#[derive(clap::ValueEnum, Clone, Copy)]
enum On {
    /// ccgen's simulator
    Sim,
    /// QEMU for the built-in targets that it knows, or the command that `--emulator` gives
    Qemu,
}

#[derive(Default, Serialize)]
struct Summary {
    passed: usize,
    failed: usize,
    skipped: usize,
    /// Every assertion that did not simply pass.
    details: Vec<Detail>,
}

/// Neighbouring assertions of one file that came to the same.
#[derive(Serialize)]
struct Detail {
    file: String,
    lines: Vec<usize>,
    #[serde(flatten)]
    verdict: Verdict,
}

pub fn run(args: Args) -> Result<ExitCode> {
    if args.emulator.is_some() && matches!(args.on, On::Sim) {
        super::usage_error("`--emulator` needs `--on qemu`");
    }
    args.settings.start_threads()?;
    let target = &args.target.target()?;
    let executor = &match args.on {
        On::Sim => Executor::Simulator(args.max_steps),
        On::Qemu => {
            let emulator = Emulator::choose(args.emulator, &target.name, target.emulator)?;
            if target.startup.is_none() {
                bail!(emulator::NO_STARTUP);
            }
            Executor::Emulator(emulator)
        }
    };
    let build = Build { target, settings: &args.settings, purpose: executor.purpose() };
    let inputs = match args.paths.as_slice() {
        [] => suite::conformance_files(target.word()),
        paths => read_all(paths)?,
    };
    let progress = output::progress("testing", inputs.len(), 2);
    let run_file = |input| {
        let outcomes = Bench { build, executor }.run(input);
        progress.inc(1);
        outcomes.unwrap_or_else(|error| vec![(1, Verdict::Failed(format!("{error:#}")))])
    };
    let outcomes: Vec<_> = inputs.par_iter().with_max_len(1).map(run_file).collect();
    drop(progress);

    let mut summary = Summary::default();
    inputs.iter().zip(outcomes).for_each(|(input, outcomes)| summary.add(&input.name, outcomes));
    if summary.passed + summary.failed + summary.skipped + summary.details.len() == 0 {
        output::warning("the files hold no assertion");
    }
    output::print(if args.json { output::json(&summary)? } else { summary.text() })?;
    Ok(if summary.failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn read_all(paths: &[PathBuf]) -> Result<Vec<Input>> {
    let mut files = Vec::new();
    for path in paths {
        let before = files.len();
        if path.is_dir() {
            search(path, &mut files)
                .with_context(|| format!("cannot read `{}`", path.display()))?;
        } else {
            files.push(path.clone());
        }
        if files.len() == before {
            bail!("`{}` holds no .clif or .wast file", path.display());
        }
    }
    files.iter().map(|path| Input::read(path)).collect()
}

/// Links to folders are not followed, as they may form a loop.
fn search(folder: &Path, files: &mut Vec<PathBuf>) -> std::io::Result<()> {
    let mut entries = folder.read_dir()?.collect::<Result<Vec<_>, _>>()?;
    entries.retain(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    entries.sort_by_key(|entry| entry.file_name());
    for entry in entries {
        let path = entry.path();
        let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
        if entry.file_type()?.is_dir() {
            search(&path, files)?;
        } else if extension == "clif" || extension == "wast" {
            files.push(path);
        }
    }
    Ok(())
}

impl Summary {
    fn add(&mut self, file: &str, outcomes: Vec<Outcome>) {
        for (line, verdict) in outcomes {
            match verdict {
                Verdict::Passed => self.passed += 1,
                Verdict::Failed(_) => self.failed += 1,
                Verdict::Skipped(_) => self.skipped += 1,
                Verdict::Printed(_) => {}
            }
            match self.details.last_mut() {
                _ if verdict == Verdict::Passed => {}
                Some(last) if last.file == file && last.verdict == verdict => last.lines.push(line),
                _ => self.details.push(Detail { file: file.into(), lines: vec![line], verdict }),
            }
        }
    }

    fn text(&self) -> String {
        let mut text = String::new();
        for Detail { file, lines, verdict } in &self.details {
            let (label, reason) = match verdict {
                Verdict::Passed => continue,
                Verdict::Failed(reason) => ("FAILED", reason),
                Verdict::Skipped(reason) => ("skipped", reason),
                Verdict::Printed(results) => ("printed", results),
            };
            let more =
                if lines.len() > 1 { format!(" and {} more", lines.len() - 1) } else { "".into() };
            let line = format!("{label} {file}:{}{more}: {reason}", lines[0]);
            text += &output::printable(&line.replace('\n', "\n    "));
            text.push('\n');
        }
        text + &format!(
            "{} passed, {} failed, {} skipped\n",
            self.passed, self.failed, self.skipped
        )
    }
}
