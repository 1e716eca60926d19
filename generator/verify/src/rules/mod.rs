//! From an ISLE rule to its verdict.
//!
//! The rule is run on an unknown program. Where the back end would look at a node, a pattern decides
//! what that node is. Where a pattern leaves an operation or a type open, or a helper term has several
//! rules, the run forks, and each path to the end is one claim.
//!
//! The proof is an induction over the program: a rule may assume that its operands are in their
//! registers, but not the value that it lowers.

mod code;
mod interpret;
mod paths;
mod priority;
mod program;

use crate::isle::{Entry, RuleFiles};
use crate::prove::{self, Solver};
use crate::terms::Term;
use crate::{Error, Finding, Kind, Verdict};
use ccgen_ir::Ty;
use cranelift_isle::sema::{Rule, TermId};
use interpret::{DEEPEST_RECURSION, Run};
use paths::Path;
use program::NodeId;
use rayon::prelude::*;

/// The most paths through one rule, those that match nothing included.
const MOST_PATHS: usize = 100_000;
/// How many paths are proved side by side, before looking whether one is refuted.
const BATCH: usize = 32;

/// The value of an ISLE expression.
#[derive(Clone, PartialEq)]
enum Value {
    Node(NodeId),
    /// A number in 64 bits, or a `bool` in one.
    Bits(Term),
    Type(Ty),
    Variant(TermId, Vec<Value>),
    Register(Term),
    /// An instruction that waits for the reader of its flags, by its place among those.
    Flags(usize),
    /// A label or an effect.
    Token,
    /// An operand that a node does not have.
    Absent,
}

/// Why a run ends before the rule has given its result.
enum Stop {
    /// The rule does not fire on this path.
    NoMatch,
    /// Compilation fails on this path, and the claim has a goal that says so.
    Fault,
    /// A term recurs over the program more deeply than is followed.
    TooDeep,
    /// Nothing can be said, for this reason.
    Unsupported(&'static str),
}

type Step<T> = Result<T, Stop>;

fn require(holds: bool) -> Step<()> {
    if holds { Ok(()) } else { Err(Stop::NoMatch) }
}

/// The ways for a rule to fire.
struct Firings {
    paths: Vec<Path>,
    /// Whether there are no others.
    complete: bool,
}

fn firings(files: &RuleFiles, rule: &Rule, entry: Entry) -> Result<Firings, &'static str> {
    let (mut found, mut path) = (Firings { paths: Vec::new(), complete: true }, Path::default());
    for _ in 0..MOST_PATHS {
        let mut run = Run::new(files, entry, path);
        match run.fire(rule) {
            Ok(()) | Err(Stop::Fault) => found.paths.push(run.path.rewound()),
            Err(Stop::NoMatch) => {}
            Err(Stop::TooDeep) => found.complete = false,
            Err(Stop::Unsupported(reason)) => return Err(reason),
        }
        match run.path.next() {
            Some(next) => path = next,
            None if found.paths.is_empty() => return Err("it matches no program"),
            None => return Ok(found),
        }
    }
    Err("it matches too many different programs")
}

/// Checks a rule of an entry term, with every rule of a helper term that it can reach.
pub fn check(
    files: &RuleFiles,
    rule: &Rule,
    entry: Entry,
    solver: &Solver,
) -> Result<Finding, Error> {
    let mut finding = Finding::new(Kind::IntegerRule, files.place(rule), Verdict::Proved);
    finding.text = Some(files.quote(rule));
    let firings = match firings(files, rule, entry) {
        Ok(firings) => firings,
        Err(reason) => {
            return Ok(Finding { verdict: Verdict::Unchecked(reason.into()), ..finding });
        }
    };
    for batch in firings.paths.chunks(BATCH) {
        let checked = batch.par_iter().map(|path| {
            let mut run = Run::new(files, entry, path.clone());
            // Whichever way it ended, it left a claim.
            let _ = run.fire(rule);
            let (operation, has_floats) = (run.program.root_operation(), run.program.has_floats);
            Ok((operation, has_floats, decide(run, firings.complete, solver)?))
        });
        for (operation, has_floats, verdict) in checked.collect::<Result<Vec<_>, Error>>()? {
            let name = operation.map(|(op, ty)| format!("{}.{ty:?}", op.name()).to_lowercase());
            finding.operations.extend(name);
            if has_floats {
                finding.kind = Kind::FloatRule;
            }
            finding.verdict = finding.verdict.and(verdict);
        }
        if matches!(finding.verdict, Verdict::Refuted(_)) {
            break;
        }
    }
    finding.operations.sort();
    finding.operations.dedup();
    Ok(finding)
}

/// The verdict on one path. Most rules of helper terms are right whatever their priority, so the
/// larger claim that takes priorities into account is made only when the smaller one fails.
fn decide(mut run: Run, complete: bool, solver: &Solver) -> Result<Verdict, Error> {
    let mut verdict = prove::prove(run.claim.clone(), solver)?;
    if matches!(verdict, Verdict::Refuted(_)) && !run.passed_over.is_empty() {
        let exact = priority::assume_passed_over(&mut run);
        verdict = prove::prove(run.claim.clone(), solver)?;
        if matches!(verdict, Verdict::Refuted(_)) && !exact {
            let reason = "it is right only if an earlier rule of a helper term takes some cases";
            return Ok(Verdict::Unchecked(reason.into()));
        }
    }
    match &mut verdict {
        Verdict::Refuted(counterexample) => counterexample.through = run.helper_rules(),
        Verdict::Proved if !complete => {
            let reason = format!("it recurs, and is proved only {DEEPEST_RECURSION} levels deep");
            // A path that no sample takes is proved all the same.
            if let tested @ Verdict::Tested { .. } = prove::test(run.claim, &reason, Some(64)) {
                verdict = tested;
            } else {
                verdict = Verdict::Tested { reason, samples: 0 };
            }
        }
        _ => {}
    }
    Ok(verdict)
}
