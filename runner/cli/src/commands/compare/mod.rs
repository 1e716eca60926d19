//! `ccgen compare`.

mod page;

use crate::build::{Build, Purpose};
use crate::execute::{self, Captured};
use crate::input::Input;
use crate::program::{Runnable, TypedCall, WithoutMain};
use crate::settings::{Settings, parse_size};
use crate::simulate::{OnTrap, Report};
use crate::target::Target;
use crate::{messages, output};
use anyhow::{Context, Result, bail};
use rayon::prelude::*;
use serde::Serialize;
use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::process::ExitCode;

/// Runs programs on several targets, and tabulates instructions, cycles and code size
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  ccgen compare --isa rv32im --isa extended.vadl crc.wasm sort.wasm"
)]
pub struct Args {
    /// A built-in target or a .vadl file; give it once for each. The first is the baseline
    #[arg(long, value_name = "NAME|FILE", required = true)]
    isa: Vec<String>,
    /// The ABI section to use: give it once for all files, or once for each `--isa`
    #[arg(long, value_name = "NAME")]
    abi: Vec<String>,
    /// .wasm or .wat programs, or .clif files with a `%main` or `; run:` lines
    #[arg(value_name = "INPUT", required = true)]
    inputs: Vec<PathBuf>,
    /// Call this function of each input with the arguments
    #[arg(long, value_name = "NAME")]
    invoke: Option<String>,
    /// Give up on a program after this many instructions
    #[arg(long, value_name = "N", value_parser = parse_size)]
    max_steps: Option<u64>,
    /// Also write a page, with each program's functions and instructions side by side
    #[arg(short, long, value_name = "FILE.html")]
    output: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// The arguments of each program or function
    #[arg(value_name = "ARG", last = true)]
    arguments: Vec<String>,
    #[command(flatten)]
    settings: Settings,
}

#[derive(Serialize)]
struct Comparison {
    /// For each input, one run on each target.
    runs: Vec<Run>,
}

#[derive(Serialize)]
struct Run {
    input: String,
    isa: String,
    status: i32,
    #[serde(flatten)]
    report: Report,
    /// How often each instruction ran that the baseline does not have.
    new_instructions: BTreeMap<String, u64>,
}

type Measure = (&'static str, fn(&Report) -> u64);
const MEASURES: [Measure; 3] = [
    ("instructions", |report| report.instructions),
    ("cycles", |report| report.cycles),
    ("code bytes", |report| report.code_bytes),
];

pub fn run(args: Args) -> Result<ExitCode> {
    if args.abi.len() > 1 && args.abi.len() != args.isa.len() {
        super::usage_error("give `--abi` once, or once for each `--isa`");
    }
    for path in args.inputs.iter().cloned().chain(args.isa.iter().map(PathBuf::from)) {
        output::refuse_to_replace(args.output.as_deref(), [&path])?;
    }
    args.settings.start_threads()?;
    let inputs: Vec<_> = args.inputs.iter().map(|path| Input::read(path)).collect::<Result<_>>()?;
    let load = |(place, isa): (usize, &String)| {
        let applies = args.abi.len() > 1 || ccgen_isa_specs::find(isa).is_none();
        let abi = args.abi.get(place).or(args.abi.first()).filter(|_| applies);
        Target::load(isa, abi.map(String::as_str))
    };
    let targets: Vec<_> = args.isa.iter().enumerate().map(load).collect::<Result<_>>()?;
    let progress = output::progress("running", inputs.len() * targets.len(), 2);
    let on_every_target = |input| {
        let one = |target| measure(&args, target, input).inspect(|_| progress.inc(1));
        targets.par_iter().map(one).collect::<Vec<_>>()
    };
    let measured: Vec<_> = inputs.par_iter().map(on_every_target).collect();
    drop(progress);

    let mut runs = Vec::new();
    for (input, results) in inputs.iter().zip(measured) {
        let mut baseline = None;
        for ((isa, target), result) in args.isa.iter().zip(&targets).zip(results) {
            let place = || format!("`{}` on `{isa}`", input.name);
            let Captured { stdout, status, ending, report, .. } = result.with_context(place)?;
            let (Some(status), Some(report)) = (status, report) else {
                bail!("{}: {ending}", place())
            };
            let behaviour = (status, stdout);
            if *baseline.get_or_insert_with(|| behaviour.clone()) != behaviour {
                output::warning(format!(
                    "{} does not give what it does on `{}`",
                    place(),
                    args.isa[0]
                ));
            }
            let new_instructions = new_instructions(&targets[0], target, &report);
            runs.push(Run {
                input: input.name.clone(),
                isa: isa.clone(),
                status,
                report,
                new_instructions,
            });
        }
    }
    if let Some(path) = &args.output {
        let page = page::write(&runs, targets.len());
        output::write(Some(path), page.as_bytes(), output::Permission::Data)?;
    }
    output::print(match args.json {
        true => output::json(&Comparison { runs })?,
        false => costs(&runs, targets.len()) + &uses_of_new_instructions(&runs, targets.len()),
    })?;
    Ok(ExitCode::SUCCESS)
}

fn measure(args: &Args, target: &Target, input: &Input) -> Result<Captured> {
    let build = Build { target, settings: &args.settings, purpose: Purpose::Simulation };
    let call: Option<TypedCall> = args.invoke.as_deref().map(|name| (name, &args.arguments[..]));
    let runnable = Runnable::build(build, input.clone(), call, WithoutMain::RunAssertions)?;
    let limit = args.max_steps.unwrap_or(u64::MAX);
    execute::simulate(target, &runnable.executable, &args.arguments, limit, OnTrap::Stop)
}

/// Nothing is new in a target that is not mostly the baseline.
fn new_instructions(baseline: &Target, target: &Target, report: &Report) -> BTreeMap<String, u64> {
    // Unrelated machines share many names, but not their opcodes too.
    let opcodes = |target: &Target| -> HashMap<String, u128> {
        let instructions = target.backend.description().instructions.iter();
        instructions.map(|it| (it.name.clone(), it.fixed_bits)).collect()
    };
    let (old, all) = (opcodes(baseline), opcodes(target));
    let kept = old.iter().filter(|&(name, opcode)| all.get(name) == Some(opcode));
    let is_extension = 2 * kept.count() > old.len();
    let added = all.keys().filter(|&name| is_extension && !old.contains_key(name));
    added
        .map(|name| (name.clone(), report.by_instruction.get(name).copied().unwrap_or(0)))
        .collect()
}

fn change(ratio: f64) -> String {
    format!("{:+.1}%", 100.0 * (ratio - 1.0))
}

/// A measure of one of an input's runs, over that of its first.
fn ratio(of: fn(&Report) -> u64, group: &[Run], place: usize) -> f64 {
    of(&group[place].report).max(1) as f64 / of(&group[0].report).max(1) as f64
}

fn geometric_mean(of: fn(&Report) -> u64, runs: &[Run], targets: usize, place: usize) -> f64 {
    let logs: f64 = runs.chunks(targets).map(|group| ratio(of, group, place).ln()).sum();
    (logs / (runs.len() / targets) as f64).exp()
}

fn costs(runs: &[Run], targets: usize) -> String {
    let headings = MEASURES.iter().flat_map(|measure| [measure.0, ""]);
    let mut rows = vec![["input", "isa"].into_iter().chain(headings).map(String::from).collect()];
    for group in runs.chunks(targets) {
        for (place, run) in group.iter().enumerate() {
            let cells = MEASURES.iter().flat_map(|&(_, of)| {
                let change =
                    if place > 0 { change(ratio(of, group, place)) } else { String::new() };
                [of(&run.report).to_string(), change]
            });
            rows.push([run.input.clone(), run.isa.clone()].into_iter().chain(cells).collect());
        }
    }
    for place in (1..targets).filter(|_| runs.len() > targets) {
        let cells = MEASURES
            .iter()
            .flat_map(|&(_, of)| [String::new(), change(geometric_mean(of, runs, targets, place))]);
        rows.push(
            ["geometric mean".into(), runs[place].isa.clone()].into_iter().chain(cells).collect(),
        );
    }
    messages::table(&rows, |column| column > 1)
}

fn uses_of_new_instructions(runs: &[Run], targets: usize) -> String {
    let mut text = String::new();
    for place in (1..targets).filter(|&place| !runs[place].new_instructions.is_empty()) {
        let own: Vec<&Run> = runs.iter().skip(place).step_by(targets).collect();
        let heading = format!("new in {}", runs[place].isa);
        let mut rows =
            vec![[heading].into_iter().chain(own.iter().map(|it| it.input.clone())).collect()];
        for name in runs[place].new_instructions.keys() {
            let counts = own.iter().map(|run| run.new_instructions[name].to_string());
            rows.push([name.clone()].into_iter().chain(counts).collect());
        }
        text += &format!("\n{}", messages::table(&rows, |column| column > 0));
    }
    text
}
