//! Proves that a target's rules compute what their patterns mean.
//!
//! The inputs are the ISLE text that ships and the [`Machine`] whose forms it names. Patterns get
//! their meaning here, and instructions theirs from the description; nothing of the rule generator's
//! reasoning is used. Z3 runs as a child process.

mod claim;
mod execute;
mod expansions;
mod forms;
mod glue;
mod isle;
mod meaning;
mod prove;
mod report;
mod rules;
mod samples;
mod smt;
mod solver;
mod terms;

pub use report::{Counterexample, Finding, Kind, Tally, Verdict};

use ccgen_expand::Plan;
use ccgen_tables::Machine;
use cranelift_isle::sema::Rule;
use isle::{Entry, RuleFiles};
use rayon::prelude::*;
use solver::Solver;
use std::path::{Path, PathBuf};

/// The work that the solver may spend on one question, unless told otherwise. It is counted in Z3's
/// own units and not in time, so the same things are proved on a busy machine.
pub const DEFAULT_EFFORT: u32 = 10_000_000;

/// An ISLE file.
#[derive(Clone, Copy, Debug)]
pub struct Source<'a> {
    /// What findings call it.
    pub name: &'a str,
    /// Its contents.
    pub text: &'a str,
}

/// Why nothing can be said.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The solver is not there.
    #[error(
        "cannot start the solver `{}`: {cause}\n  = help: install Z3, on Debian with `apt-get install z3`",
        program.display()
    )]
    NoSolver {
        /// The program that was tried.
        program: PathBuf,
        /// What the system said.
        cause: std::io::Error,
    },
    /// The solver does not work.
    #[error("the solver failed: {0}")]
    Solver(String),
    /// The files do not pass ISLE's own checks.
    #[error("the rule files are not valid ISLE")]
    Rules,
}

/// Told of each step of the work, with the number of steps in all.
pub type Progress<'a> = &'a (dyn Fn(usize) + Sync);

/// A machine and a running solver.
pub struct Verifier<'m> {
    machine: &'m Machine,
    solver: Solver,
}

impl<'m> Verifier<'m> {
    /// Starts the solver `z3`, which may spend `effort` on each question.
    pub fn new(machine: &'m Machine, z3: &Path, effort: u32) -> Result<Self, Error> {
        Ok(Self { machine, solver: Solver::new(z3, effort)? })
    }

    /// Checks each rule of the files, of which the first is the prelude.
    pub fn rules(&self, sources: &[Source], progress: Progress) -> Result<Vec<Finding>, Error> {
        let files = RuleFiles::new(self.machine, sources)?;
        each(files.entry_rules().collect(), progress, |(rule, entry)| {
            self.rule(&files, rule, entry).map(Some)
        })
    }

    fn rule(&self, files: &RuleFiles, rule: &Rule, entry: Entry) -> Result<Finding, Error> {
        let (name, text) = files.quote(rule);
        let mut finding = Finding {
            kind: Kind::IntegerRule,
            name,
            text: Some(text),
            operations: Vec::new(),
            verdict: Verdict::Proved,
        };
        let cases = rules::cases(files, rule, entry).and_then(|cases| {
            if cases.is_empty() { Err("it matches no program") } else { Ok(cases) }
        });
        let cases = match cases {
            Ok(cases) => cases,
            Err(reason) => {
                return Ok(Finding { verdict: Verdict::Unchecked(reason.to_owned()), ..finding });
            }
        };
        for case in cases {
            finding.operations.extend(
                case.operation.map(|(op, ty)| format!("{}.{ty:?}", op.name()).to_lowercase()),
            );
            let verdict = if case.has_floats {
                finding.kind = Kind::FloatRule;
                prove::test(case.claim, "it has floating point", None)
            } else {
                prove::prove(case.claim, &self.solver)?
            };
            finding.verdict = finding.verdict.and(verdict);
        }
        finding.operations.sort();
        finding.operations.dedup();
        Ok(finding)
    }

    /// Checks that no constructor depends on the registers that it is given, and lists those of which
    /// that is not proved.
    pub fn constructors(&self, progress: Progress) -> Result<Vec<Finding>, Error> {
        each(self.machine.forms.iter().collect(), progress, |form| {
            let verdict = prove::prove(forms::claim(self.machine, form), &self.solver)?;
            Ok((verdict != Verdict::Proved)
                .then(|| finding(Kind::Constructor, form.name.clone(), verdict)))
        })
    }

    /// Checks the copies, jumps and addresses.
    pub fn sequences(&self, progress: Progress) -> Result<Vec<Finding>, Error> {
        each(glue::claims(self.machine), progress, |(name, claim)| {
            Ok(Some(finding(Kind::Sequence, name, prove::prove(claim, &self.solver)?)))
        })
    }

    /// Checks the code with which the legaliser supplies integer operations and constants.
    pub fn expansions(&self, progress: Progress) -> Result<Vec<Finding>, Error> {
        let plan = Plan::new(self.machine, false);
        each(expansions::groups(self.machine), progress, |group| {
            let claims = group
                .requests
                .par_iter()
                .filter_map(|&request| expansions::claim(self.machine, &plan, request));
            let verdicts = claims.map(|claim| match group.sampled {
                true => Ok(prove::test(claim, "only some constants are tried", Some(64))),
                false => prove::prove(claim, &self.solver),
            });
            let verdict = verdicts.collect::<Result<Vec<_>, _>>()?.into_iter().reduce(Verdict::and);
            Ok(verdict.map(|verdict| finding(Kind::Expansion, group.name, verdict)))
        })
    }
}

fn finding(kind: Kind, name: String, verdict: Verdict) -> Finding {
    Finding { kind, name, text: None, operations: Vec::new(), verdict }
}

/// Checks things side by side.
fn each<T: Send>(
    things: Vec<T>,
    progress: Progress,
    check: impl Fn(T) -> Result<Option<Finding>, Error> + Sync,
) -> Result<Vec<Finding>, Error> {
    let count = things.len();
    let checked = things
        .into_par_iter()
        .with_max_len(1)
        .map(|thing| check(thing).inspect(|_| progress(count)));
    checked.filter_map(Result::transpose).collect()
}
