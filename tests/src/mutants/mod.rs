//! Mutates the behaviours of the test machines. Each mutant must compile correctly, or be refused
//! with a reason, and it may be refused only if its instructions do not suffice.
//!
//! A harmless mutation leaves an instruction able to do its job, given a copy or a wait, so the
//! mutant must compile. Any other may cost the instruction, so the mutant must compile if the
//! machine does with that instruction deleted.

mod mutation;
mod proof;
mod source;

use crate::{Finished, Folder, Run, programs, repository};
use anyhow::Result;
use mutation::{Change, Mutation};
use std::path::PathBuf;

/// The machines that are mutated: templates of `ccgen new`, and files of `tests/machines`.
const MACHINES: [&str; 11] = [
    "new32",
    "eight",
    "backwards",
    "status",
    "stepwise",
    "new64",
    "rotated",
    "lengths",
    "upper",
    "relayed",
    "delayed",
];
/// Each mutant runs one of these benchmarks.
const PROGRAMS: [&str; 4] = ["protocol", "lists", "json", "huffman"];
const MOST_STEPS: &str = "--max-steps 400000000";

/// What became of a mutant.
#[derive(Debug, PartialEq, Eq)]
pub enum Outcome {
    /// It passes the conformance suite, a C program and `verify`.
    Passes,
    /// `check` refuses it with this advice, as it may.
    Refused(String),
    /// Anything else, with what was printed.
    Wrong(String),
}

/// A description with one or two instructions changed.
pub struct Mutant {
    /// The machine, and what was changed in it.
    pub summary: String,
    /// The description.
    pub text: String,
    /// The original without the instructions that the mutations may cost, if there are any.
    without: Option<String>,
    /// The names of the instructions that were changed.
    changed: Vec<String>,
    seed: u64,
}

/// The C programs as modules, each with what it prints.
pub struct Programs(Vec<(PathBuf, String)>);

impl Programs {
    /// Builds them, and runs them on a built-in target.
    pub fn build() -> Result<Self> {
        let build = |name| {
            let module = programs::benchmark(name, None, "-O2")?;
            let printed =
                programs::output(crate::ccgen().args(["run", "--isa", "rv32im"]).arg(&module))?;
            Ok((module, printed))
        };
        Ok(Self(PROGRAMS.into_iter().map(build).collect::<Result<_>>()?))
    }
}

impl Mutant {
    /// The mutant that a seed stands for.
    pub fn new(seed: u64) -> Self {
        let name = MACHINES[seed as usize % MACHINES.len()];
        let original = match name {
            "new32" => ccgen_vadl::template("Mine", 32, false),
            "new64" => ccgen_vadl::template("Mine", 64, true),
            _ => std::fs::read_to_string(repository().join(format!("tests/machines/{name}.vadl")))
                .expect("it is a test machine"),
        };
        let isa = ccgen_vadl::load_text(name, &original).expect("the original loads").isa;
        let derived = ccgen_emit::load(isa, None).expect("the original compiles").derived;
        let mutations = mutation::draw(&derived, &mut fastrand::Rng::with_seed(seed));
        let costly = mutations.iter().filter(|mutation| !mutation.is_harmless);
        let deletions = Vec::from_iter(costly.map(|mutation| Mutation {
            change: Change::Undefined("true".into()),
            ..mutation.clone()
        }));
        Self {
            summary: format!(
                "{name}: {}",
                Vec::from_iter(mutations.iter().map(Mutation::to_string)).join("; ")
            ),
            text: source::apply(&original, &mutations),
            without: (!deletions.is_empty()).then(|| source::apply(&original, &deletions)),
            changed: mutations.iter().map(|it| it.instruction.clone()).collect(),
            seed,
        }
    }

    /// Checks it, and runs everything if it is accepted.
    pub fn judge(&self, programs: &Programs) -> Outcome {
        let folder = Folder::with(&[("mutant.vadl", &self.text)]);
        let wrong = |what: &str, finished: Finished| {
            Outcome::Wrong(format!("{what}: {}{}", finished.stdout, finished.stderr))
        };
        let checked = folder.ccgen("check --isa mutant.vadl").finish();
        if checked.status != Some(0) {
            let may_refuse = self.without.as_ref().is_some_and(|text| {
                folder.write("without.vadl", text);
                folder.ccgen("check --isa without.vadl").finish().status == Some(1)
            });
            let advice = checked.stderr.split_once("error: ").map_or("", |parts| parts.1);
            return match checked.status {
                Some(1) if may_refuse && advice.contains("= help: ") => {
                    Outcome::Refused(advice.into())
                }
                _ => Outcome::Wrong(format!("check: {advice}")),
            };
        }
        let tested = folder
            .ccgen(&format!("test --isa mutant.vadl --check-allocation {MOST_STEPS}"))
            .finish();
        if tested.status != Some(0) || !tested.stdout.ends_with(" passed, 0 failed, 0 skipped\n") {
            return wrong("test", tested);
        }
        let (module, printed) = &programs.0[self.seed as usize % programs.0.len()];
        let ran = folder.ccgen(&format!("run --isa mutant.vadl {MOST_STEPS}")).arg(module).finish();
        if ran.status != Some(0) || ran.stdout != *printed {
            return wrong("run", ran);
        }
        match proof::verify(&self.text, &self.changed) {
            Ok(()) => Outcome::Passes,
            Err(error) => Outcome::Wrong(format!("verify: {error}")),
        }
    }
}
