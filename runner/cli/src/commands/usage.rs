//! Which instructions compiled code can hold, for `check` and `explain`.
//!
//! The generator's report knows only the rules and the glue. The rule file, and the passes after
//! selection, go by tables that are made later.

use crate::target::Companion;
use ccgen_model::{InstructionId, Timing};
use ccgen_rules::Derived;
use ccgen_tables::{Encoding, Machine};
use std::collections::BTreeSet;

/// How compiled code comes to hold an instruction, or why it never does.
#[derive(Clone, Copy)]
pub(super) enum Usage<'a> {
    /// A derived rule or the glue has it.
    Derived,
    /// Nothing derived has it, but this says what does.
    Otherwise(&'static str),
    Unused(&'a str),
}

/// Whether a line of a rule file applies a term.
pub(super) fn applies(line: &str, term: &str) -> bool {
    let code = line.split(';').next().unwrap_or_default();
    code.split('(').skip(1).any(|rest| rest.split([' ', '\t', ')']).next() == Some(term))
}

/// The usage of each instruction of the description.
pub(super) fn survey<'a>(derived: &'a Derived, rule_file: Option<&Companion>) -> Vec<Usage<'a>> {
    let machine = &derived.machine;
    let mut usages = vec![Usage::Derived; machine.isa.instructions.len()];
    derived.report.unused.iter().for_each(|(id, why)| usages[id.index()] = Usage::Unused(why));

    let lines = rule_file.into_iter().flat_map(|file| file.text.lines());
    let is_written = |term: &str| lines.clone().any(|line| applies(line, term));
    let written = machine.forms.iter().filter(|form| is_written(&form.name));
    note(&mut usages, written.map(|form| form.instruction), "a hand-written rule emits it");
    let steps = machine.frame.templates.iter().flat_map(|template| &template.code);
    let in_frames = steps.map(|step| machine.forms[step.form.index()].instruction);
    let lists = machine.frame.pushes.iter().chain(&machine.frame.pops).map(|it| it.instruction);
    note(&mut usages, in_frames.chain(lists), "it makes frames, or saves and restores registers");
    let pairs = machine.frame.exclusive_pairs.iter();
    let exclusive = pairs.flat_map(|pair| [pair.load.instruction, pair.store.instruction]);
    note(&mut usages, exclusive, "it is half of the loop for a compare-and-swap");
    let waits = machine
        .wait
        .iter()
        .filter(|_| machine.isa.instructions.iter().any(|it| is_late(&it.timing)));
    note(&mut usages, waits.map(|it| it.instruction), "it waits for late results and jumps");
    let steps = machine.counted_loops.iter().flat_map(|it| it.setup.iter().chain(&it.end));
    note(&mut usages, steps.map(|it| it.instruction), "it runs counted loops, where that pays");
    let ways = machine.accumulations.iter();
    let steps = ways.flat_map(|it| it.moves_in.iter().chain([&it.primitive]).chain(&it.moves_out));
    note(&mut usages, steps.map(|it| it.instruction), "it serves in sums of full products");

    // One replacement may open the way to another.
    while add_replacements(machine, &mut usages) {}
    credit_parts(machine, &mut usages);
    usages
}

/// Takes the compounds off the end of `usages`. An 8-bit machine's own instructions are as useful as
/// the compounds that they are parts of.
fn credit_parts(machine: &Machine, usages: &mut Vec<Usage>) {
    let count = machine.description().instructions.len();
    for (number, usage) in (count..).zip(usages.split_off(count)) {
        let variants = machine.variants(InstructionId::new(number)).unwrap_or_default();
        for part in variants.iter().flat_map(|it| &it.parts) {
            let own = &mut usages[part.instruction.index()];
            *own = match (usage, *own) {
                (Usage::Unused(_), Usage::Unused(_)) => usage,
                (Usage::Unused(_), known) | (_, known @ Usage::Derived) => known,
                _ => usage,
            };
        }
    }
}

/// The name of an instruction's intrinsic, or why it has none. `names` are those of them all.
pub(super) fn intrinsic(
    machine: &Machine,
    names: &[String],
    id: InstructionId,
) -> Result<String, &'static str> {
    ccgen_analysis::Intrinsic::of(machine, id).map(|_| format!("isa_{}", names[id.index()]))
}

fn is_late(timing: &Timing) -> bool {
    timing.result_delay > 0 || timing.branch_delay > 0
}

/// Notes that instructions are used, and tells whether that is news.
fn note(
    usages: &mut [Usage],
    used: impl IntoIterator<Item = InstructionId>,
    how: &'static str,
) -> bool {
    let mut is_news = false;
    for id in used {
        if let Usage::Unused(_) = usages[id.index()] {
            (usages[id.index()], is_news) = (Usage::Otherwise(how), true);
        }
    }
    is_news
}

/// Notes what can take the place of instructions that are used, and tells whether any of it is news.
fn add_replacements(machine: &Machine, usages: &mut [Usage]) -> bool {
    let (tables, isa) = (&machine.peepholes, &machine.isa);
    let is_used = |id: InstructionId| !matches!(usages[id.index()], Usage::Unused(_));
    let (mut shorter, mut alternates, mut meanings) = (Vec::new(), Vec::new(), BTreeSet::new());
    for alike in tables.encodings.chunk_by(|a, b| a.effects.meaning == b.effects.meaning) {
        for Encoding { instruction, effects, .. } in
            alike.iter().filter(|it| is_used(it.instruction))
        {
            let (old, others) = (&isa[*instruction], alike.iter().map(|it| it.instruction));
            meanings.insert(effects.meaning.index());
            shorter.extend(others.clone().filter(|&it| isa[it].bytes < old.bytes));
            let has_other_slot = |&it: &InstructionId| isa[it].timing.slot != old.timing.slot;
            alternates
                .extend(others.filter(has_other_slot).filter(|&it| isa[it].bytes <= old.bytes));
        }
    }
    let fusions = tables.fusions.iter();
    let fusions =
        fusions.filter(|it| [it.first, it.second].iter().all(|it| meanings.contains(&it.index())));
    let fused = BTreeSet::from_iter(fusions.map(|it| it.fused.index()));
    let fused = tables.encodings.iter().filter(|it| fused.contains(&it.effects.meaning.index()));
    let branches = machine.forms.iter().filter(|form| is_used(form.instruction));
    let inverses =
        branches.filter_map(|form| Some(machine.forms[form.inverse?.index()].instruction));
    let inverses = Vec::from_iter(inverses);
    note(usages, inverses, "it is the inverse of a branch")
        | note(usages, shorter, "it replaces a longer instruction whose operands it can hold")
        | note(usages, alternates, "it replaces an instruction whose issue slot is taken")
        | note(
            usages,
            fused.map(|it| it.instruction),
            "it replaces two instructions that do the same",
        )
}
