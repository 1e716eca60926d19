//! Proves that a target's rules compute what their patterns mean.
//!
//! The inputs are the ISLE text that ships and the [`Machine`] whose forms it names. Patterns get
//! their meaning here, and instructions theirs from the description; nothing of the rule generator's
//! reasoning is used. Z3 runs as a child process.

mod aliasing;
mod claim;
mod encoder;
mod execute;
mod expansions;
mod forms;
mod glue;
mod isle;
mod lanes;
mod meaning;
mod placement;
mod prove;
mod report;
mod rules;
mod sequence;
mod tables;
mod terms;
mod wide;

pub use report::{Counterexample, Finding, Kind, Tally, Verdict};

use ccgen_expand::Legality;
use ccgen_tables::Machine;
use isle::RuleFiles;
use prove::Solver;
use rayon::prelude::*;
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
        self.rules_among(sources, |_| true, progress)
    }

    /// Checks only the rules of the file with this name, and the helper rules that they reach.
    pub fn rules_of(
        &self,
        name: &str,
        sources: &[Source],
        progress: Progress,
    ) -> Result<Vec<Finding>, Error> {
        self.rules_among(sources, |source| source.name == name, progress)
    }

    fn rules_among(
        &self,
        sources: &[Source],
        wanted: impl Fn(&Source) -> bool,
        progress: Progress,
    ) -> Result<Vec<Finding>, Error> {
        let files = RuleFiles::new(self.machine, sources)?;
        let rules = files.entry_rules().filter(|(rule, _)| wanted(&sources[rule.pos.file]));
        each(rules.collect(), progress, |(rule, entry)| {
            rules::check(&files, rule, entry, &self.solver).map(Some)
        })
    }

    /// Checks that no constructor depends on the registers that it is given, and lists those of which
    /// that is not proved.
    pub fn constructors(&self, progress: Progress) -> Result<Vec<Finding>, Error> {
        let placements = aliasing::Placements::default();
        each(self.machine.forms.iter().collect(), progress, |form| {
            let verdict = forms::check(self.machine, form, &placements, &self.solver)?;
            Ok((verdict != Verdict::Proved)
                .then(|| Finding::new(Kind::Constructor, form.name.clone(), verdict)))
        })
    }

    /// Checks the copies, jumps and addresses.
    pub fn sequences(&self, progress: Progress) -> Result<Vec<Finding>, Error> {
        each(glue::claims(self.machine), progress, |(name, claim)| {
            Ok(Some(Finding::new(Kind::Sequence, name, prove::prove(claim, &self.solver)?)))
        })
    }

    /// Checks what the passes after selection are told: the uses and definitions of instructions,
    /// the peepholes and predicates, and the templates of frames and spills.
    pub fn tables(&self, progress: Progress) -> Result<Vec<Finding>, Error> {
        each(tables::entries(self.machine), progress, |entry| {
            tables::check(self.machine, entry, &self.solver).map(Some)
        })
    }

    /// Checks the code with which the legaliser supplies integer operations and constants.
    pub fn expansions(&self, progress: Progress) -> Result<Vec<Finding>, Error> {
        let legality = Legality::new(self.machine, false);
        each(expansions::groups(self.machine), progress, |group| {
            let claims = group
                .requests
                .par_iter()
                .filter_map(|&request| expansions::claim(self.machine, &legality, request));
            let verdicts = claims.map(|claim| match group.sampled {
                true => Ok(prove::test(claim, "only some constants are tried", Some(64))),
                false => prove::prove(claim, &self.solver),
            });
            let verdict = verdicts.collect::<Result<Vec<_>, _>>()?.into_iter().reduce(Verdict::and);
            Ok(verdict.map(|verdict| Finding::new(Kind::Expansion, group.name, verdict)))
        })
    }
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
