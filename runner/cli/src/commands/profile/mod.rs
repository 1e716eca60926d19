//! `ccgen profile`.

mod page;

use super::launch::{self, Launch};
use crate::clif::values;
use crate::messages::{self, percentage};
use crate::output::{self, Permission};
use anyhow::Result;
use ccgen_debug::lines::LineTable;
use ccgen_debug::profile::{Cost, Costed, Instruction, Loop, Profile, Source};
use ccgen_sim::Ending;
use std::path::PathBuf;
use std::process::ExitCode;

/// How many rows each table of the text has.
const MOST_LISTED: usize = 10;

/// Runs a program, and shows where its cycles go
///
/// What the program itself prints goes to standard error.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  ccgen profile --isa rv32im program.wasm\n  \
                        ccgen profile --isa my.vadl program.wasm -o profile.html -- input.txt")]
pub struct Args {
    #[command(flatten)]
    launch: Launch,
    /// Also write a page with a flame graph and the hot loops
    #[arg(short, long, value_name = "FILE.html")]
    output: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let (target, runnable) = &args.launch.build(args.output.as_deref())?;
    let (isa, executable) = (target.backend.description(), &runnable.executable);
    let lines = LineTable::of_executable(executable, isa.big_endian).unwrap_or_else(|error| {
        output::warning(format!("the program's line table cannot be read: {error}"));
        LineTable::default()
    });
    let (mut stdin, mut stdout, mut stderr) =
        (std::io::stdin(), std::io::stderr(), std::io::stderr());
    let mut process =
        args.launch.load(target, executable, (&mut stdin, &mut stdout, &mut stderr))?;
    let (profile, ending) =
        Profile::record(isa, executable, &lines, &mut process, args.launch.limit());
    if let Some(path) = &args.output {
        let name = args.launch.input.file_name().unwrap_or_default().to_string_lossy();
        let page = page::write(&format!("{name} on {}", target.name), &profile);
        output::write(Some(path), page.as_bytes(), Permission::Data)?;
    }
    output::print(if args.json { output::json(&profile)? } else { text(&profile) })?;
    match ending {
        Ending::Exit(0) => {
            let results = runnable.results(isa, process.simulator().memory_mut())?;
            results.iter().for_each(|it| output::note(values::show(it)));
        }
        Ending::Exit(status) => output::warning(format!("the program exited with status {status}")),
        _ => return launch::conclude(ending, executable),
    }
    Ok(ExitCode::SUCCESS)
}

const COSTS: [&str; 5] = ["share", "cycles", "stalls", "branch penalties", "instructions"];
const NO_LINES: &str =
    "The program has no DWARF line table. Compile it with `-g` to see its source lines.";

fn figures(cost: Cost) -> [u64; 4] {
    [cost.cycles, cost.stall_cycles, cost.branch_penalty_cycles, cost.instructions]
}

/// A line, by its file's name alone.
fn short(source: &Source) -> String {
    format!("{}:{}", source.file.rsplit(['/', '\\']).next().unwrap_or_default(), source.line)
}

fn loop_name(it: &Loop) -> String {
    format!("{} at {}", it.function, it.source.as_ref().map_or(format!("{:#x}", it.header), short))
}

fn instruction_text(it: &Instruction) -> String {
    it.target.map_or(it.text.clone(), |target| format!("{} -> {target:x}", it.text))
}

fn text(profile: &Profile) -> String {
    fn table<T>(
        heading: &str,
        all: &[Costed<T>],
        total: Cost,
        name: impl Fn(&T) -> String,
    ) -> String {
        let mut rows = vec![COSTS.into_iter().chain([heading]).map(String::from).collect()];
        rows.extend(all.iter().take(MOST_LISTED).map(|Costed { what, cost }| {
            let figures = figures(*cost).map(|it| it.to_string());
            [percentage(cost.cycles, total.cycles)]
                .into_iter()
                .chain(figures)
                .chain([name(what)])
                .collect()
        }));
        if all.is_empty() {
            String::new()
        } else {
            messages::table(&rows, |column| column < COSTS.len()) + "\n"
        }
    }
    let total = profile.total;
    let mut hottest = profile.addresses.clone();
    hottest.sort_by_key(|it| std::cmp::Reverse(it.cost.cycles));
    let [cycles, stalls, penalties, instructions] = figures(total);
    let tables = [
        format!(
            "{cycles} cycles for {instructions} instructions, with {stalls} in stalls and {penalties} in branch penalties\n\n"
        ),
        table("function", &profile.functions, total, |it| it.name.clone()),
        table("loop", &profile.loops, total, |it| {
            format!("{}, {} iterations", loop_name(it), it.iterations)
        }),
        table("source line", &profile.lines, total, short),
        table("address", &hottest, total, |it| {
            format!("{:x} in {}: {}", it.address, it.function, instruction_text(it))
        }),
        table("instruction", &profile.mix, total, |it| it.name.clone()),
        if profile.lines.is_empty() { NO_LINES.into() } else { String::new() },
    ];
    tables.concat().trim_end().to_owned() + "\n"
}
