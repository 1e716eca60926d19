//! `ccgen verify`.

use crate::output;
use crate::target::{Companion, TargetArgs};
use anyhow::Result;
use ccgen_emit::HandWritten;
use ccgen_verify::{
    Counterexample, DEFAULT_EFFORT, Error, Finding, Kind, Progress, Source, Tally, Verdict,
    Verifier,
};
use serde::Serialize;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::ExitCode;

/// Proves with Z3 that each rule's instructions compute what its pattern means
#[derive(clap::Args)]
#[command(after_help = "Example:\n  ccgen verify --isa my.vadl")]
pub struct Args {
    #[command(flatten)]
    target: TargetArgs,
    /// The Z3 program
    #[arg(long, value_name = "PATH", default_value = "z3")]
    solver: PathBuf,
    /// The work that Z3 may spend on one question, in its own resource units
    #[arg(long, value_name = "N", default_value_t = DEFAULT_EFFORT, value_parser = clap::value_parser!(u32).range(1..))]
    effort: u32,
    /// Leave out the expansions, the fixed sequences, the peepholes and the templates
    #[arg(long)]
    rules_only: bool,
    /// Print JSON, with every rule
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Report<'a> {
    #[serde(flatten)]
    total: Tally,
    integer_rules: Tally,
    by_operation: BTreeMap<&'a str, Tally>,
    findings: &'a [Finding],
}

pub fn run(args: Args) -> Result<ExitCode> {
    let description = args.target.description()?;
    output::diagnostics(&description.warnings);
    let loaded = description.derive()?;
    let mut sources = vec![
        Source { name: "prelude.isle", text: ccgen_emit::PRELUDE },
        Source { name: "rules.isle", text: &loaded.isle },
    ];
    let rules = description.rules.map(|Companion { name, text }| HandWritten { name, text });
    let files = rules.iter().flat_map(HandWritten::parts);
    sources.extend(files.map(|(name, _, text)| Source { name, text }));
    let verifier = Verifier::new(&loaded.derived.machine, &args.solver, args.effort)?;
    let mut findings = with_progress("rules", |progress| verifier.rules(&sources, progress))?;
    findings.extend(with_progress("constructors", |progress| verifier.constructors(progress))?);
    if !args.rules_only {
        findings.extend(with_progress("sequences", |progress| verifier.sequences(progress))?);
        findings.extend(with_progress("tables", |progress| verifier.tables(progress))?);
        findings.extend(with_progress("expansions", |progress| verifier.expansions(progress))?);
    }

    let report = Report {
        total: Tally::of(&findings),
        integer_rules: of_kind(&findings, Kind::IntegerRule),
        by_operation: Tally::by_operation(&findings),
        findings: &findings,
    };
    output::print(if args.json { output::json(&report)? } else { report.text() })?;
    Ok(if report.total.passes() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn with_progress(
    activity: &'static str,
    check: impl FnOnce(Progress) -> Result<Vec<Finding>, Error>,
) -> Result<Vec<Finding>, Error> {
    let bar = output::progress(activity, 1, 1);
    check(&|steps| {
        bar.set_length(steps as u64);
        bar.inc(1);
    })
}

fn of_kind(findings: &[Finding], kind: Kind) -> Tally {
    Tally::of(findings.iter().filter(|finding| finding.kind == kind))
}

impl Report<'_> {
    fn text(&self) -> String {
        let mut findings = Vec::from_iter(self.findings);
        // What needs attention comes last, where it stays on the screen.
        findings.sort_by_key(|finding| match finding.verdict {
            Verdict::Proved | Verdict::Tested { .. } => 0,
            Verdict::Unchecked(_) => 1,
            Verdict::Refuted(_) => 2,
        });
        let mut lines: Vec<String> = findings.into_iter().flat_map(describe).collect();

        let (complete, partial): (Vec<_>, Vec<_>) =
            self.by_operation.iter().partition(|(_, tally)| tally.proved == tally.total());
        let complete = complete.iter().map(|(name, _)| name.to_string());
        let partial = partial
            .iter()
            .map(|(name, tally)| format!("{name} ({}/{})", tally.proved, tally.total()));
        for (heading, names) in [
            ("all rules proved", Vec::from_iter(complete)),
            ("not all rules proved", partial.collect()),
        ] {
            lines.extend((!names.is_empty()).then(|| format!("{heading}:")));
            lines.extend(names.chunks(6).map(|row| format!("  {}", row.join("  "))));
        }
        for (kind, name) in [
            (Kind::IntegerRule, "integer rules"),
            (Kind::FloatRule, "float rules"),
            (Kind::Constructor, "constructors"),
            (Kind::Sequence, "sequences"),
            (Kind::UseDef, "uses and definitions"),
            (Kind::Peephole, "peepholes"),
            (Kind::Template, "templates"),
            (Kind::Expansion, "expansions"),
        ] {
            let tally = of_kind(self.findings, kind);
            let unchecked = if tally.unchecked > 0 {
                format!(", {} unchecked", tally.unchecked)
            } else {
                String::new()
            };
            lines.extend((tally.total() > 0).then(|| format!("{name}: {tally}{unchecked}")));
        }
        if self.total.unchecked > 0 {
            let count = self.total.unchecked;
            lines.push(format!("{count} could be neither proved nor tested, and may be wrong"));
        }
        lines.push(self.total.to_string());
        lines.iter().map(|line| output::printable(line) + "\n").collect()
    }
}

/// The lines for whatever is not proved.
fn describe(Finding { name, text, verdict, .. }: &Finding) -> Vec<String> {
    let heading = match verdict {
        Verdict::Proved => return Vec::new(),
        Verdict::Tested { reason, samples } => {
            format!("tested {name}: {reason}; {samples} samples agree")
        }
        Verdict::Unchecked(reason) => format!("UNCHECKED {name}: {reason}"),
        Verdict::Refuted(counterexample) => format!("REFUTED {name}: {counterexample}"),
    };
    let mut lines = vec![heading];
    lines.extend(text.iter().map(|text| format!("    {text}")));
    if let Verdict::Refuted(Counterexample { through, .. }) = verdict
        && !through.is_empty()
    {
        lines.push(format!("    through {}", through.join(", ")));
    }
    lines
}
