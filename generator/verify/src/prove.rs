//! Decides a claim.

use crate::claim::{Claim, Table, Trial};
use crate::solver::{Answer, Solver};
use crate::terms::{Assignment, Term, Terms};
use crate::{Counterexample, Error, Verdict, samples, smt};
use ccgen_model::{BinaryOp, Expr, Graph};
use rustc_hash::FxHashMap;

/// Enough to refute most false claims without the solver.
const FIRST_TRIES: usize = 48;
/// For a claim that is not proved.
const TRIES: usize = 20_000;
/// The most combinations of table rows that are spelt out.
const MOST_CASES: usize = 1 << 16;

pub fn prove(mut claim: Claim, solver: &Solver) -> Result<Verdict, Error> {
    if claim.terms.overflowed() {
        return Ok(Verdict::Unchecked("it has too many unknowns".to_owned()));
    }
    claim.settle();
    if claim.goals.is_empty() {
        return Ok(Verdict::Proved);
    }
    if let Err(counterexample) = samples::test(&claim, FIRST_TRIES) {
        return Ok(refuted(&claim, counterexample));
    }
    let violation = claim.violation();
    let (graph, roots) = claim.terms.graph.extract([violation]);
    if graph.nodes.iter().any(|node| matches!(node.expr, Expr::Float(..))) {
        return Ok(tested(&claim, "it has floating point", TRIES));
    }
    let ask = |(terms, root): &(Terms, Term)| match terms.value(*root) {
        Some(0) => Ok(Answer::Impossible),
        _ => solver.ask(smt::query(&terms.graph, *root)),
    };
    if !claim.tables.is_empty()
        && matches!(ask(&generalised(&claim, &graph, roots[0]))?, Answer::Impossible)
    {
        return Ok(Verdict::Proved);
    }
    let count =
        claim.tables.iter().try_fold(1usize, |count, table| count.checked_mul(table.rows().len()));
    let Some(count) = count.filter(|&count| count <= MOST_CASES) else {
        return Ok(tested(&claim, "its immediates have too many combinations", TRIES));
    };
    match ask(&by_cases(&claim, &graph, roots[0], count))? {
        Answer::Impossible => Ok(Verdict::Proved),
        Answer::Unknown => Ok(tested(&claim, "the solver gave up", TRIES)),
        Answer::Possible(values) => {
            let mut assignment = vec![0; claim.terms.variables.len() + 1];
            values.into_iter().for_each(|(number, value)| assignment[usize::from(number)] = value);
            let case = assignment[claim.terms.variables.len()] as usize;
            cells(&claim.tables, case).for_each(|(variable, value)| assignment[variable] = value);
            match claim.try_on(&assignment, &mut Vec::new()) {
                Trial::Failed(counterexample) => Ok(refuted(&claim, counterexample)),
                _ => Err(Error::Solver("its counterexample does not hold".to_owned())),
            }
        }
    }
}

/// Only tests a claim, for the given reason.
pub fn test(mut claim: Claim, reason: &str, tries: Option<usize>) -> Verdict {
    if claim.terms.overflowed() {
        return Verdict::Unchecked("it has too many unknowns".to_owned());
    }
    claim.settle();
    tested(
        &claim,
        reason,
        tries.unwrap_or(if claim.goals.is_empty() { FIRST_TRIES } else { TRIES }),
    )
}

fn tested(claim: &Claim, reason: &str, tries: usize) -> Verdict {
    match samples::test(claim, tries) {
        Ok(0) => Verdict::Unchecked(format!("{reason}, and no sample met its conditions")),
        Ok(samples) => Verdict::Tested { reason: reason.to_owned(), samples },
        Err(counterexample) => refuted(claim, counterexample),
    }
}

fn refuted(claim: &Claim, counterexample: Counterexample) -> Verdict {
    match claim.approximate {
        true => Verdict::Unchecked(
            "it is right only if an earlier rule of a helper term takes some cases".to_owned(),
        ),
        false => Verdict::Refuted(counterexample),
    }
}

/// The value of each table's variables, in the combination of rows with this number.
fn cells<'t>(tables: &'t [Table], mut case: usize) -> impl Iterator<Item = (usize, u128)> + 't {
    tables.iter().flat_map(move |table| {
        let count = table.rows().len().max(1);
        let row = table.rows().nth(case % count).unwrap_or_default();
        case /= count;
        table.variables.iter().zip(row).map(|(&variable, &cell)| (variable, cell.into()))
    })
}

/// The condition once for each combination of rows. A further variable says which holds.
fn by_cases(claim: &Claim, graph: &Graph, root: Term, count: usize) -> (Terms, Term) {
    let mut terms = claim.terms.emptied();
    let (which, mut seen, mut cases) =
        (terms.variable(17), rustc_hash::FxHashSet::default(), Vec::new());
    for case in 0..count {
        let fixed: Vec<(usize, u128)> = cells(&claim.tables, case).collect();
        let violated = terms.import(graph, |terms, _, node| {
            let Expr::Param(number) = node.expr else { return None };
            fixed
                .iter()
                .find(|cell| cell.0 == usize::from(number))
                .map(|cell| terms.constant(cell.1, node.width))
        })[root.index()];
        if count == 1 {
            return (terms, violated);
        }
        if seen.insert(violated) {
            let chosen = terms.with(BinaryOp::Eq, which, case as u128);
            cases.push(terms.and(chosen, violated));
        }
    }
    let any = terms.any(cases);
    (terms, any)
}

/// A weaker condition without tables. Each term that depends on one table alone is evaluated in all
/// its rows, and becomes a constant if it never changes, or else a variable that is as wide as its
/// values. Terms that agree in every row share one.
fn generalised(claim: &Claim, graph: &Graph, root: Term) -> (Terms, Term) {
    let mut terms = claim.terms.emptied();
    let mut replaced = FxHashMap::default();
    for table in &claim.tables {
        let outermost = outermost_terms(graph, table, root);
        let (cone, places) = graph.extract(outermost.iter().copied());
        let (mut assignment, mut values) = (vec![0; claim.terms.variables.len()], Vec::new());
        let mut columns = vec![Vec::new(); places.len()];
        for row in table.rows() {
            table
                .variables
                .iter()
                .zip(row)
                .for_each(|(&variable, &cell)| assignment[variable] = cell.into());
            cone.evaluate_all(&mut Assignment(&assignment), &mut values);
            columns
                .iter_mut()
                .zip(&places)
                .for_each(|(column, place)| column.push(values[place.index()]));
        }
        let mut shared = FxHashMap::default();
        for (&term, column) in outermost.iter().zip(&columns) {
            let (width, first) = (graph[term].width, column.first().copied().unwrap_or(0));
            let value = if column.iter().all(|&value| value == first) {
                terms.constant(first, width)
            } else {
                let bits = column.iter().fold(1, |all, value| all | value).ilog2() as u8 + 1;
                *shared.entry(column).or_insert_with(|| terms.variable(bits))
            };
            replaced.insert(term, terms.resize(value, width, false));
        }
    }
    let root = terms.import(graph, |_, place, _| replaced.get(&place).copied())[root.index()];
    let root = if terms.overflowed() { terms.truth(true) } else { root };
    (terms, root)
}

/// The terms that depend on a table and nothing else, and that some other kind of term reads.
fn outermost_terms(graph: &Graph, table: &Table, root: Term) -> Vec<Term> {
    let (mut settled, mut outermost): (Vec<bool>, Vec<Term>) = Default::default();
    for node in &graph.nodes {
        let is_settled = match node.expr {
            Expr::Param(number) => table.variables.contains(&number.into()),
            expr => expr.operands().all(|operand| settled[operand.index()]),
        };
        outermost
            .extend(node.expr.operands().filter(|operand| !is_settled && settled[operand.index()]));
        settled.push(is_settled);
    }
    outermost.extend(settled[root.index()].then_some(root));
    outermost.retain(|&term| !matches!(graph[term].expr, Expr::Const(_)));
    outermost.sort_unstable();
    outermost.dedup();
    outermost
}
