//! Runs the verifier on what a mutation bears on. The other rules are those of the original machine,
//! and on a machine with flags they would take minutes.

use anyhow::{Result, anyhow, ensure};
use ccgen_tables::{Form, FormId, Machine};
use ccgen_verify::{DEFAULT_EFFORT, Source, Tally, Verdict, Verifier};
use std::path::Path;

/// The machine with only the forms that `keep` accepts, and their inverses.
fn with_forms(machine: &Machine, keep: impl Fn(FormId) -> bool) -> Machine {
    let mut kept: Vec<FormId> = (0..machine.forms.len()).map(FormId::new).collect();
    kept.retain(|&id| keep(id) || machine.forms[id.index()].inverse.is_some_and(&keep));
    let renumbered = |id: FormId| kept.iter().position(|&other| other == id).map(FormId::new);
    let forms = kept.iter().map(|id| &machine.forms[id.index()]);
    let forms =
        forms.map(|form| Form { inverse: form.inverse.and_then(renumbered), ..form.clone() });
    Machine { forms: forms.collect(), ..machine.clone() }
}

/// Checks the constructors of some instructions of a description, and each rule that emits one.
pub fn verify(text: &str, instructions: &[String]) -> Result<()> {
    let described = ccgen_vadl::load_text("mutant.vadl", text).map_err(|it| anyhow!("{it}"))?;
    let loaded = ccgen_emit::load(described.isa, None).map_err(|it| anyhow!("{it}"))?;
    let machine = &loaded.derived.machine;
    let is_mutated = |id: FormId| {
        instructions.contains(&machine.isa[machine.forms[id.index()].instruction].name)
    };
    let rules = loaded
        .derived
        .rules
        .iter()
        .filter(|rule| rule.code.iter().any(|step| is_mutated(step.form)));
    let rules: String = rules.map(|rule| ccgen_emit::isle::rule_text(machine, rule)).collect();
    let sources = [
        Source { name: "prelude", text: ccgen_emit::PRELUDE },
        Source { name: "derived", text: &loaded.isle },
        Source { name: "mutated", text: &rules },
    ];
    // What the solver cannot settle with this much work is tested on samples.
    let (z3, effort) = (Path::new("z3"), DEFAULT_EFFORT / 10);
    let mut findings =
        Verifier::new(machine, z3, effort)?.rules_of("mutated", &sources, &|_| {})?;
    let narrowed = with_forms(machine, is_mutated);
    findings.extend(Verifier::new(&narrowed, z3, effort)?.constructors(&|_| {})?);
    findings.retain(|finding| finding.verdict != Verdict::Proved);
    ensure!(Tally::of(&findings).passes(), "{findings:?}");
    Ok(())
}
