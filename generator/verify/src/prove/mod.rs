//! Decides a claim: by samples if they refute it, then by the solver, and failing that by tests.

mod abstraction;
mod congruence;
mod coverage;
mod samples;
mod smt;
mod solver;
mod tables;

pub use congruence::discharge;
pub use coverage::observed;
pub use solver::{Answer, Effort, Solver};

use crate::claim::Claim;
use crate::terms::{Term, Terms};
use crate::{Error, Verdict};
use samples::Tester;

/// Enough to refute most false claims without the solver.
const FIRST_TRIES: usize = 48;
/// For a claim that is not proved.
const TRIES: usize = 20_000;
/// For a case that the solver found, with other values in the variables that it left free.
const DIRECTED_TRIES: usize = 64;
/// The most cases that the solver is asked to find for the tests of one claim.
const MOST_DIRECTED: usize = 32;
/// The most combinations of table rows that are spelt out.
const MOST_CASES: usize = 1 << 16;

const TOO_LARGE: &str = "it has too many unknowns";

pub fn prove(mut claim: Claim, solver: &Solver) -> Result<Verdict, Error> {
    if claim.terms.overflowed() {
        return Ok(Verdict::Unchecked(TOO_LARGE.to_owned()));
    }
    claim.settle();
    if claim.goals.is_empty() {
        return Ok(Verdict::Proved);
    }
    if let Err(counterexample) = Tester::new(&claim, 0).trials(FIRST_TRIES, &[]) {
        return Ok(Verdict::Refuted(counterexample));
    }
    let violation = claim.violation();
    let (graph, _) = claim.terms.graph.extract([violation]);
    if graph.nodes.iter().any(|node| abstraction::is_nonlinear(&graph, node.expr))
        && let (terms, weaker) = abstraction::abstracted(&claim.terms, violation, true)
        && let Search::Impossible = search_in(&claim, terms, weaker, solver, Effort::Slight)?
    {
        return Ok(Verdict::Proved);
    }
    let reason = match search(&claim, violation, solver, Effort::Full)? {
        Search::Impossible => return Ok(Verdict::Proved),
        Search::Unknown(reason) => reason,
        Search::Found { values, exact } => {
            match Tester::new(&claim, 0).trials(DIRECTED_TRIES, &values) {
                Err(counterexample) => return Ok(Verdict::Refuted(counterexample)),
                Ok(()) if exact => {
                    return Err(Error::Solver("its counterexample does not hold".to_owned()));
                }
                Ok(()) => "it depends on floating-point arithmetic",
            }
        }
    };
    test_every_branch(claim, reason, solver)
}

/// Only tests a claim, for the given reason.
pub fn test(mut claim: Claim, reason: &str, tries: Option<usize>) -> Verdict {
    if claim.terms.overflowed() {
        return Verdict::Unchecked(TOO_LARGE.to_owned());
    }
    claim.settle();
    let mut tester = Tester::new(&claim, 0);
    match tester.trials(tries.unwrap_or(TRIES), &[]) {
        Ok(()) => tested(reason, tester.held),
        Err(counterexample) => Verdict::Refuted(counterexample),
    }
}

fn tested(reason: &str, samples: usize) -> Verdict {
    match samples {
        0 => Verdict::Unchecked(format!("{reason}, and no sample met its conditions")),
        _ => Verdict::Tested { reason: reason.to_owned(), samples },
    }
}

/// Tests on samples, and then on values from the solver for each case that no sample reached. That a
/// special value exists is an easy question, even where the whole claim is a hard one.
fn test_every_branch(mut claim: Claim, reason: &str, solver: &Solver) -> Result<Verdict, Error> {
    let mut unreached = coverage::cases(&mut claim);
    let mut tester = Tester::new(&claim, 1);
    let mut try_on = |count, given: &[(usize, u128)], unreached: &mut Vec<Term>| {
        (0..count).try_for_each(|_| {
            let counts = tester.trial(given)?;
            unreached.retain(|case| !counts || tester.values[case.index()] == 0);
            Ok(())
        })
    };
    let mut outcome = try_on(TRIES, &[], &mut unreached);
    for _ in 0..MOST_DIRECTED {
        let Some(case) = unreached.pop().filter(|_| outcome.is_ok()) else { break };
        if let Search::Found { values, .. } = search(&claim, case, solver, Effort::Slight)? {
            outcome = try_on(DIRECTED_TRIES, &values, &mut unreached);
        }
    }
    Ok(outcome.map_or_else(Verdict::Refuted, |()| tested(reason, tester.held)))
}

/// Whether a condition on a claim's variables can hold.
enum Search {
    Impossible,
    /// The values of the variables that matter. Unless `exact`, it may hold only for floating-point
    /// results that the operations do not give.
    Found {
        values: Vec<(usize, u128)>,
        exact: bool,
    },
    Unknown(&'static str),
}

fn search(
    claim: &Claim,
    condition: Term,
    solver: &Solver,
    effort: Effort,
) -> Result<Search, Error> {
    let (terms, condition) = abstraction::abstracted(&claim.terms, condition, false);
    search_in(claim, terms, condition, solver, effort)
}

/// Decides a condition that is abstracted from a claim's.
fn search_in(
    claim: &Claim,
    terms: Terms,
    condition: Term,
    solver: &Solver,
    effort: Effort,
) -> Result<Search, Error> {
    if terms.overflowed() {
        return Ok(Search::Unknown(TOO_LARGE));
    }
    let (own, all) = (claim.terms.variables.len(), terms.variables.len());
    let (graph, roots) = terms.graph.extract([condition]);
    if !claim.tables.is_empty() {
        let (weaker, root) = tables::generalised(&terms, &claim.tables, &graph, roots[0]);
        if matches!(ask(&weaker, root, solver, effort)?, Answer::Impossible) {
            return Ok(Search::Impossible);
        }
    }
    let count = claim.tables.iter().try_fold(1usize, |all, it| all.checked_mul(it.rows().len()));
    let Some(count) = count.filter(|&count| count <= MOST_CASES) else {
        return Ok(Search::Unknown("its immediates have too many combinations"));
    };
    let (spelt, root) = tables::by_cases(&terms, &claim.tables, &graph, roots[0], count);
    Ok(match ask(&spelt, root, solver, effort)? {
        Answer::Impossible => Search::Impossible,
        Answer::Unknown => Search::Unknown("the solver gave up"),
        Answer::Possible(found) => {
            let found = found.into_iter().map(|(number, value)| (usize::from(number), value));
            let mut values: Vec<(usize, u128)> = found.collect();
            let case = values.iter().find(|it| it.0 == all).map_or(0, |it| it.1 as usize);
            values.retain(|it| it.0 < own);
            values.extend(tables::cells(&claim.tables, case));
            Search::Found { values, exact: own == all }
        }
    })
}

/// Asks whether a condition without floats or tables can hold.
pub fn ask(terms: &Terms, root: Term, solver: &Solver, effort: Effort) -> Result<Answer, Error> {
    if terms.value(root) == Some(0) {
        return Ok(Answer::Impossible);
    }
    let (query, variables) = smt::query(&terms.graph, root);
    let mut answer = solver.ask(query, effort)?;
    if let Answer::Possible(values) = &mut answer {
        values.iter_mut().for_each(|value| value.0 = variables[usize::from(value.0)]);
    }
    Ok(answer)
}
