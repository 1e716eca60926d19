//! What `suggest` prints.

use crate::input::Input;
use crate::messages;
use ccgen_suggest::{Outcome, Run, Trial};
use serde::Serialize;
use std::collections::BTreeMap;

#[derive(Serialize)]
pub struct Report {
    /// The one that saves most comes first.
    proposals: Vec<Proposal>,
    programs: Vec<Program>,
    /// What all proposals save together, as a mean share.
    instructions_saved: f64,
    cycles_saved: f64,
    /// The number of descriptions for which the programs were compiled and run.
    trials: usize,
}

#[derive(Serialize)]
struct Proposal {
    name: String,
    behaviour: String,
    instructions_saved: f64,
    cycles_saved: f64,
    gates: u32,
    depth: u32,
    reads: usize,
    writes: usize,
}

#[derive(Serialize)]
struct Program {
    input: String,
    before: Costs,
    after: Costs,
    /// How often each proposal ran.
    new_instructions: BTreeMap<String, u64>,
}

#[derive(Serialize)]
struct Costs {
    instructions: u64,
    cycles: u64,
    code_bytes: u64,
}

impl Costs {
    fn of(Run { executable, counts }: &Run) -> Self {
        Self {
            instructions: counts.instructions,
            cycles: counts.cycles,
            code_bytes: executable.code_bytes(),
        }
    }
}

impl Program {
    fn saved(&self, of: fn(&Costs) -> u64) -> f64 {
        1.0 - of(&self.after).max(1) as f64 / of(&self.before).max(1) as f64
    }
}

fn percent(share: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}

impl Report {
    pub fn new(inputs: &[Input], baseline: &Trial, outcome: &Outcome) -> Self {
        let last = outcome.trial.as_ref().unwrap_or(baseline);
        let isa = last.backend.description();
        let program = |(at, input): (usize, &Input)| {
            let runs = |name: &String| {
                let all = last.runs[at].counts.by_address.iter();
                (name.clone(), all.filter(|it| isa[it.1].name == *name).map(|it| it.2).sum())
            };
            Program {
                input: input.name.clone(),
                before: Costs::of(&baseline.runs[at]),
                after: Costs::of(&last.runs[at]),
                new_instructions: outcome.proposals.iter().map(|it| runs(&it.name)).collect(),
            }
        };
        let proposal = |it: &ccgen_suggest::Proposal| Proposal {
            name: it.name.clone(),
            behaviour: it.behaviour.clone(),
            instructions_saved: it.instructions_saved,
            cycles_saved: it.cycles_saved,
            gates: it.hardware.gates,
            depth: it.hardware.depth,
            reads: it.hardware.reads,
            writes: it.hardware.writes,
        };
        let programs = Vec::from_iter(inputs.iter().enumerate().map(program));
        let mean = |of| programs.iter().map(|it| it.saved(of)).sum::<f64>() / programs.len() as f64;
        Self {
            proposals: outcome.proposals.iter().map(proposal).collect(),
            instructions_saved: mean(|it| it.instructions),
            cycles_saved: mean(|it| it.cycles),
            programs,
            trials: outcome.trials,
        }
    }

    pub fn text(&self) -> String {
        if self.proposals.is_empty() {
            return "no instruction within the limits makes the programs shorter\n".into();
        }
        let headings = |names: &[&str]| Vec::from_iter(names.iter().map(|name| name.to_string()));
        let mut proposals =
            vec![headings(&["proposal", "saves", "of cycles", "gates", "depth", "behaviour"])];
        proposals.extend(self.proposals.iter().map(|it| {
            let saved = [it.instructions_saved, it.cycles_saved].map(percent);
            let hardware = [it.gates, it.depth].map(|it| it.to_string());
            [it.name.clone()]
                .into_iter()
                .chain(saved)
                .chain(hardware)
                .chain([it.behaviour.clone()])
                .collect()
        }));
        let mut programs =
            vec![headings(&["input", "instructions", "with all", "saved", "of cycles"])];
        programs.extend(self.programs.iter().map(|it| {
            let counts = [it.before.instructions, it.after.instructions].map(|it| it.to_string());
            let saved = [it.saved(|it| it.instructions), it.saved(|it| it.cycles)].map(percent);
            [it.input.clone()].into_iter().chain(counts).chain(saved).collect()
        }));
        if self.programs.len() > 1 {
            programs.push(headings(&[
                "mean",
                "",
                "",
                &percent(self.instructions_saved),
                &percent(self.cycles_saved),
            ]));
        }
        messages::table(&proposals, |column| (1..5).contains(&column))
            + "\n"
            + &messages::table(&programs, |column| column > 0)
    }
}
