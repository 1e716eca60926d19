//! `ccgen run`.

use crate::build::{Build, Purpose};
use crate::clif::driver::TRAP_STATUS;
use crate::input::Input;
use crate::output::{self, Permission};
use crate::program::{Runnable, WithoutMain};
use crate::settings::{Settings, parse_size};
use crate::simulate::{self, Functions, OnTrap, Report};
use crate::target::TargetArgs;
use crate::{clif::values, messages};
use anyhow::{Context, Result};
use ccgen_model::{Decoded, Isa};
use ccgen_object::Executable;
use ccgen_sim::{Ending, Host, Process};
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::{BufWriter, IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;

/// How many instructions and functions `--stats` lists.
const MOST_LISTED: usize = 10;

/// Compiles a program, or loads an executable, and simulates it
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  ccgen run --isa rv32im program.wasm --stats -- input.txt\n  \
                        ccgen run --isa my.vadl gcd.clif --invoke gcd -- 48 18")]
pub struct Args {
    #[command(flatten)]
    target: TargetArgs,
    /// A .clif, .wasm or .wat file, an ELF executable, or - for standard input
    input: PathBuf,
    /// Call this function with the arguments, and print its results
    #[arg(long, value_name = "NAME")]
    invoke: Option<String>,
    /// Set a variable of the program's environment, which is otherwise empty
    #[arg(long, value_name = "NAME=VALUE")]
    env: Vec<OsString>,
    /// Give a WASI program this folder, under its own name or as GUEST, and nothing outside it
    #[arg(long, value_name = "HOST[::GUEST]")]
    dir: Vec<String>,
    /// Summarise the run on standard error
    #[arg(long)]
    stats: bool,
    /// Show each instruction on standard error
    #[arg(long)]
    trace: bool,
    /// Stop after this many instructions
    #[arg(long, value_name = "N", value_parser = parse_size)]
    max_steps: Option<u64>,
    /// Write the counts as JSON
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    /// The arguments of the program or the function
    #[arg(value_name = "ARG", allow_negative_numbers = true)]
    arguments: Vec<OsString>,
    #[command(flatten)]
    settings: Settings,
}

pub fn run(args: Args) -> Result<ExitCode> {
    output::refuse_to_replace(
        args.report.as_deref(),
        [&args.input, &args.target.isa.clone().into()],
    )?;
    args.settings.start_threads()?;
    let input = Input::read(&args.input)?;
    let target = &args.target.target()?;
    let build = Build { target, settings: &args.settings, purpose: Purpose::Simulation };
    let words = Vec::from_iter(args.arguments.iter().map(|it| it.to_string_lossy().into_owned()));
    let call = args.invoke.as_deref().map(|name| (name, words.as_slice()));
    let runnable = Runnable::build(build, input, call, WithoutMain::Refuse)?;
    let executable = &runnable.executable;

    let bytes = |word: &OsString| word.as_encoded_bytes().to_vec();
    let own_name = args.input.clone().into_os_string();
    let host = Host {
        arguments: std::iter::once(&own_name).chain(&args.arguments).map(bytes).collect(),
        environment: args.env.iter().map(bytes).collect(),
        stdin: &mut std::io::stdin(),
        stdout: &mut std::io::stdout(),
        stderr: &mut std::io::stderr(),
    };
    let mut process = simulate::load(target, executable, host, OnTrap::Stop)?;
    for folder in &args.dir {
        let (path, name) = folder.split_once("::").unwrap_or((folder, folder));
        let given = process.give_folder(path.as_ref(), name);
        given.with_context(|| format!("cannot open the folder `{path}`"))?;
    }
    process.set_terminals([
        std::io::stdin().is_terminal(),
        std::io::stdout().is_terminal(),
        std::io::stderr().is_terminal(),
    ]);
    let (isa, limit) = (target.backend.description(), args.max_steps.unwrap_or(u64::MAX));
    let ending = match args.trace {
        true => trace(&mut process, isa, executable, limit),
        false => process.run(limit, None),
    };

    if args.stats || args.report.is_some() {
        let report = Report::new(isa, executable, &process.simulator().counts());
        if args.stats {
            output::note(summary(&report).trim_end());
        }
        if let Some(path) = &args.report {
            output::write(Some(path), output::json(&report)?.as_bytes(), Permission::Data)?;
        }
    }
    let status = match ending {
        Ending::Exit(0) => {
            let results = runnable.results(isa, process.simulator().memory_mut())?;
            output::print(String::from_iter(results.iter().map(|it| values::show(it) + "\n")))?;
            return Ok(ExitCode::SUCCESS);
        }
        Ending::Exit(status) => return Ok(ExitCode::from(status as u8)),
        Ending::ClosedPipe(error) => return Err(error.into()),
        Ending::Trap { .. } | Ending::Fault(_) => ExitCode::from(TRAP_STATUS),
        Ending::Limit => ExitCode::FAILURE,
    };
    output::error(simulate::describe(&ending, executable));
    Ok(status)
}

fn trace(process: &mut Process, isa: &Isa, executable: &Executable, limit: u64) -> Ending {
    let functions = Functions::of(executable);
    let mut stderr = BufWriter::new(std::io::stderr());
    let mut current = None;
    let mut show = |pc, decoded: &Decoded| {
        let function = functions.at(pc);
        if std::mem::replace(&mut current, function) != function {
            writeln!(stderr, "{}:", output::printable(function.unwrap_or(simulate::HOST)))?;
        }
        let text = isa.print(decoded.instruction, &decoded.fields, pc);
        writeln!(stderr, "{pc:10x}  {}", output::printable(&text))
    };
    process.run(limit, Some(&mut show))
}

fn summary(report: &Report) -> String {
    let Report { instructions, cycles, code_bytes, .. } = *report;
    let lost =
        [("stalls", report.stall_cycles), ("branch penalties", report.branch_penalty_cycles)];
    let totals = [("instructions", instructions), ("cycles", cycles)].into_iter();
    let totals =
        totals.chain(lost.into_iter().filter(|it| it.1 > 0)).chain([("code bytes", code_bytes)]);
    let totals = totals.map(|(name, total)| vec![name.into(), total.to_string()]);
    let ranking = |heading: &str, counts: &BTreeMap<String, u64>| {
        let mut ranked = Vec::from_iter(counts);
        ranked.sort_by_key(|entry| std::cmp::Reverse(entry.1));
        let mut rows = vec![vec![heading.into(), "executed".into(), "share".into()]];
        rows.extend(ranked.into_iter().take(MOST_LISTED).map(|(name, &count)| {
            let share = format!("{:.1}%", 100.0 * count as f64 / instructions as f64);
            vec![name.clone(), count.to_string(), share]
        }));
        rows
    };
    let by_instruction = ranking("instruction", &report.by_instruction);
    let tables = [totals.collect(), by_instruction, ranking("function", &report.by_function)];
    tables.map(|rows| messages::table(&rows, |column| column > 0)).join("\n")
}
