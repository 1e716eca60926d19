//! `ccgen validate`.

use crate::emulator::{self, Emulator};
use crate::outside::{CommandLine, Limits};
use crate::target::{Description, TargetArgs};
use crate::{assembler, messages, output};
use anyhow::{Context, Result, bail};
use ccgen_model::{InstructionId, Isa};
use ccgen_object::{Executable, Format};
use ccgen_validate::{Difference, Options, Ran, Verdict};
use serde::Serialize;
use std::collections::BTreeMap;
use std::process::ExitCode;
use std::time::Duration;

/// Checks each instruction against an outside emulator and assembler
///
/// Each instruction gets random operands. Its results are compared with the emulator's, and its
/// bytes with the assembler's. With neither option, a built-in target's own emulator is used.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  ccgen validate --isa rv32im\n  \
    ccgen validate --isa my.vadl --emulator qemu-mips --assembler \"llvm-mc -triple=mips\"")]
pub struct Args {
    #[command(flatten)]
    target: TargetArgs,
    /// The command that runs an ELF executable; its path is added, or replaces {}
    #[arg(long, value_name = "CMD")]
    emulator: Option<CommandLine>,
    /// The command that assembles a file; its path is added, or replaces {}, and then `-o FILE`
    #[arg(long, value_name = "CMD")]
    assembler: Option<CommandLine>,
    /// Check only these instructions
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    only: Vec<String>,
    /// Count these instructions as skipped, such as those that the emulator lacks
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    skip: Vec<String>,
    /// The number of cases of each instruction
    #[arg(long, value_name = "N", default_value_t = 200, value_parser = clap::value_parser!(u16).range(1..))]
    cases: u16,
    /// Another number gives other cases
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,
    /// How long the emulator may write nothing before it is taken to hang
    #[arg(long, value_name = "SECONDS", default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
    timeout: u32,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Default, Serialize)]
struct Summary {
    agree: usize,
    differ: usize,
    skipped: usize,
    instructions: Vec<Row>,
}

/// The verdicts on one instruction, of the tools that were given.
#[derive(Serialize)]
struct Row {
    name: String,
    origin: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    assembler: Option<Verdict>,
    #[serde(skip_serializing_if = "Option::is_none")]
    emulator: Option<Verdict>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let mut description = args.target.description()?;
    if let Some((startup, emulator)) = description.of_redefined_base.take() {
        description.startup.get_or_insert(startup);
        description.emulator = description.emulator.or(emulator);
    }
    output::diagnostics(&description.warnings);
    let (isa, format) = (&description.isa, &Format::for_description(&description.isa));
    let emulator = (args.emulator.is_some() || args.assembler.is_none())
        .then(|| Emulator::choose(args.emulator.clone(), &description.name, description.emulator))
        .transpose()?;
    args.assembler.iter().try_for_each(CommandLine::require_program)?;
    let (only, skip) = (named(isa, &args.only)?, named(isa, &args.skip)?);
    let all = (0..isa.instructions.len()).map(InstructionId::new);
    let listed = Vec::from_iter(all.filter(|id| only.is_empty() || only.contains(id)));
    let instructions = listed.iter().copied().filter(|id| !skip.contains(id)).collect();
    let options = &Options { instructions, cases: args.cases.into(), seed: args.seed };
    let by_instruction =
        |verdicts| BTreeMap::from_iter(options.instructions.iter().copied().zip(verdicts));

    let encodings = args.assembler.as_ref().map(|command| {
        ccgen_validate::encodings(format, &assembler::outside(command)?, options)
            .map(by_instruction)
    });
    let mut encodings = encodings.transpose()?;
    let wrong = encodings.iter().flatten().filter(|it| matches!(it.1, Verdict::Differs { .. }));
    let wrong = Vec::from_iter(wrong.map(|it| *it.0).chain(skip));
    let timeout = Duration::from_secs(args.timeout.into());
    let behaviours =
        emulator.map(|it| behaviours(&description, format, &it, timeout, options, &wrong));
    // What the assembler found is worth showing even so, and may be the cause.
    let (mut behaviours, error) = match behaviours.transpose() {
        Ok(verdicts) => (verdicts.map(by_instruction), None),
        Err(error) if encodings.is_some() => (None, Some(error)),
        Err(error) => return Err(error),
    };

    let mut summary = Summary::default();
    for id in listed {
        let left_out = || Verdict::Skipped { reason: "`--skip` names it".into() };
        let [assembler, emulator] = [&mut encodings, &mut behaviours]
            .map(|verdicts| Some(verdicts.as_mut()?.remove(&id).unwrap_or_else(left_out)));
        let (name, origin) = (isa[id].name.clone(), &isa[id].origin);
        summary.add(Row {
            name,
            origin: format!("{}:{}", origin.file, origin.line),
            assembler,
            emulator,
        });
    }
    output::print(if args.json { output::json(&summary)? } else { summary.text() })?;
    if summary.agree + summary.differ == 0 && error.is_none() {
        bail!("no instruction was compared");
    }
    error.map_or(Ok(if summary.differ == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }), Err)
}

fn named(isa: &Isa, names: &[String]) -> Result<Vec<InstructionId>> {
    let all = || isa.instructions.iter().map(|it| it.name.as_str());
    let find = |name: &String| {
        let exact = all().position(|it| it == name);
        let found = exact.or_else(|| all().position(|it| it.eq_ignore_ascii_case(name)));
        found.map(InstructionId::new).with_context(|| {
            let help = messages::did_you_mean(name, all()).map(|it| format!("\n  = help: {it}"));
            format!("`{}` has no instruction `{name}`{}", isa.name, help.unwrap_or_default())
        })
    };
    names.iter().map(find).collect()
}

fn behaviours(
    description: &Description,
    format: &Format,
    emulator: &Emulator,
    timeout: Duration,
    options: &Options,
    wrong: &[InstructionId],
) -> Result<Vec<Verdict>> {
    let startup = description.startup.as_ref().context(emulator::NO_STARTUP)?;
    let object = ccgen_link::assemble(format, &startup.name, &startup.text)?;
    let startup = ccgen_link::Input { name: startup.name.clone(), object };
    let run = |executable: &Executable, expected: u64| {
        // A board without a serial port logs a line for every few bytes.
        let output_bytes = 64 * expected + (1 << 20);
        let limits = Limits { time: timeout, renewed_by_output: true, output_bytes };
        let ran = emulator.run(format, executable, limits)?;
        let errors = String::from_utf8_lossy(&ran.stderr);
        let said = errors.lines().next().map(|line| format!(" (\"{line:.200}\")"));
        Ok(Ran {
            ending: ran.ending + &said.unwrap_or_default(),
            status: ran.status,
            stdout: ran.stdout,
        })
    };
    ccgen_validate::behaviours(format, startup, &run, options, wrong)
        .context("cannot run instructions under the emulator")
}

impl Row {
    fn verdicts(&self) -> impl Iterator<Item = (&'static str, &Verdict)> {
        let all = [("assembler", &self.assembler), ("emulator", &self.emulator)];
        all.into_iter().filter_map(|(tool, verdict)| Some((tool, verdict.as_ref()?)))
    }
}

impl Summary {
    fn add(&mut self, row: Row) {
        if row.verdicts().any(|it| matches!(it.1, Verdict::Differs { .. })) {
            self.differ += 1;
        } else if row.verdicts().any(|it| matches!(it.1, Verdict::Agrees { .. })) {
            self.agree += 1;
        } else {
            self.skipped += 1;
        }
        self.instructions.push(row);
    }

    fn text(&self) -> String {
        let (mut text, mut notes_on) = (String::new(), BTreeMap::<_, Vec<&str>>::new());
        for row in &self.instructions {
            for (tool, verdict) in row.verdicts() {
                match verdict {
                    Verdict::Agrees { unseen, .. } => {
                        let notes = unseen
                            .iter()
                            .map(|it| format!("the {tool}'s `{it}` cannot be seen after"));
                        notes.for_each(|note| notes_on.entry(note).or_default().push(&row.name));
                    }
                    Verdict::Skipped { reason } => {
                        let note = format!("not compared with the {tool}, as {reason}");
                        notes_on.entry(note).or_default().push(&row.name);
                    }
                    Verdict::Differs { cases, differences } => {
                        let (Row { name, origin, .. }, count) = (row, differences.len());
                        text += &format!(
                            "DIFFERS {name} ({origin}): from the {tool}, in {count} of {cases} cases\n"
                        );
                        text.extend(differences.first().map(|first| example(first, tool)));
                    }
                }
            }
        }
        for (note, names) in notes_on {
            text += &match names.len() {
                count if 2 * count > self.instructions.len().max(24) => {
                    format!("{note}: {count} instructions\n")
                }
                _ => format!("{note}: {}\n", names.join(", ")),
            };
        }
        let Self { agree, differ, skipped, .. } = self;
        output::printable(&text) + &format!("{agree} agree, {differ} differ, {skipped} skipped\n")
    }
}

fn example(Difference { text, inputs, results }: &Difference, tool: &str) -> String {
    const MOST_SHOWN: usize = 4;
    let mut lines = format!("    {text}\n");
    if !inputs.is_empty() {
        let values =
            Vec::from_iter(inputs.iter().map(|(place, value)| format!("{place} = {value}")));
        lines += &format!("    with {}\n", values.join(", "));
    }
    for it in results.iter().take(MOST_SHOWN) {
        lines += &format!("    {}: description {}; {tool} {}\n", it.place, it.described, it.found);
    }
    if results.len() > MOST_SHOWN {
        lines += &format!("    and {} more\n", results.len() - MOST_SHOWN);
    }
    lines
}
