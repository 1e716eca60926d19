//! `ccgen run`.

use super::launch::{self, Launch};
use crate::clif::values;
use crate::messages;
use crate::output::{self, Permission};
use crate::simulate::{Functions, Report};
use crate::target::Target;
use anyhow::{Context, Result};
use ccgen_debug::gdb;
use ccgen_debug::profile::HOST;
use ccgen_model::{Decoded, Isa};
use ccgen_object::Executable;
use ccgen_sim::{Compiling, Ending, Process};
use std::collections::BTreeMap;
use std::io::{BufWriter, IsTerminal, Write};
use std::net::{Ipv4Addr, TcpListener};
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
    launch: Launch,
    /// Summarise the run on standard error
    #[arg(long)]
    stats: bool,
    /// Show each instruction on standard error
    #[arg(long)]
    trace: bool,
    /// Only interpret, and compile nothing for the host
    #[arg(long)]
    no_jit: bool,
    /// Write the counts as JSON
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    /// Wait for gdb on this port of 127.0.0.1; 0 takes a free one
    #[arg(long, value_name = "PORT", conflicts_with = "trace")]
    gdb: Option<u16>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let (target, runnable) = &args.launch.build(args.report.as_deref())?;
    let executable = &runnable.executable;
    let (mut stdin, mut stdout, mut stderr) =
        (std::io::stdin(), std::io::stdout(), std::io::stderr());
    let mut process =
        args.launch.load(target, executable, (&mut stdin, &mut stdout, &mut stderr))?;
    process.set_terminals([
        std::io::stdin().is_terminal(),
        std::io::stdout().is_terminal(),
        std::io::stderr().is_terminal(),
    ]);
    if args.no_jit {
        process.simulator().set_compiling(Compiling::Never);
    }
    let (isa, limit) = (target.backend.description(), args.launch.limit());
    let ending = match args.gdb {
        Some(port) => debug(&mut process, target, executable, limit, port)?,
        None if args.trace => Some(trace(&mut process, isa, executable, limit)),
        None => Some(process.run(limit, None)),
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
    let Some(ending) = ending else {
        output::note("gdb has killed the program");
        return Ok(ExitCode::SUCCESS);
    };
    if let Ending::Exit(0) = ending {
        let results = runnable.results(isa, process.simulator().memory_mut())?;
        output::print(String::from_iter(results.iter().map(|it| values::show(it) + "\n")))?;
    }
    launch::conclude(ending, executable)
}

/// Runs the program as the first gdb to connect says.
fn debug(
    process: &mut Process,
    target: &Target,
    executable: &Executable,
    limit: u64,
    port: u16,
) -> Result<Option<Ending>> {
    let elf = &executable.to_elf(&target.format())?;
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port));
    let listener = listener.with_context(|| format!("cannot listen on port {port}"))?;
    output::note(format!("waiting for gdb: target remote {}", listener.local_addr()?));
    let (connection, _) = listener.accept().context("cannot accept gdb's connection")?;
    drop(listener);
    let (isa, stack_pointer) = (
        target.backend.description(),
        target.backend.tables().described_convention().stack_pointer,
    );
    let program = gdb::Program { isa, stack_pointer, process, elf, limit };
    gdb::serve(connection, program).context("the connection to gdb has failed")
}

fn trace(process: &mut Process, isa: &Isa, executable: &Executable, limit: u64) -> Ending {
    let functions = Functions::of(executable);
    let mut stderr = BufWriter::new(std::io::stderr());
    let mut current = None;
    let mut show = |pc, decoded: &Decoded| {
        let function = functions.at(pc);
        if std::mem::replace(&mut current, function) != function {
            writeln!(stderr, "{}:", output::printable(function.unwrap_or(HOST)))?;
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
            let share = messages::percentage(count, instructions);
            vec![name.clone(), count.to_string(), share]
        }));
        rows
    };
    let by_instruction = ranking("instruction", &report.by_instruction);
    let tables = [totals.collect(), by_instruction, ranking("function", &report.by_function)];
    tables.map(|rows| messages::table(&rows, |column| column > 0)).join("\n")
}
