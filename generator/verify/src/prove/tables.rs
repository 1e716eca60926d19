//! Takes the tables of irregular immediates out of a condition, as they are too large for the solver.

use crate::claim::Table;
use crate::terms::{Assignment, Term, Terms};
use ccgen_model::{BinaryOp, Expr, Graph, mask};
use rustc_hash::{FxHashMap, FxHashSet};

/// The value of each table's variables, in the combination of rows with this number.
pub fn cells<'t>(tables: &'t [Table], mut case: usize) -> impl Iterator<Item = (usize, u128)> + 't {
    tables.iter().flat_map(move |table| {
        let count = table.rows().len().max(1);
        let row = table.rows().nth(case % count).unwrap_or_default();
        case /= count;
        table.variables.iter().zip(row).map(|(&variable, &cell)| (variable, cell.into()))
    })
}

/// The condition once for each combination of rows. A further variable says which holds.
pub fn by_cases(
    source: &Terms,
    tables: &[Table],
    graph: &Graph,
    root: Term,
    count: usize,
) -> (Terms, Term) {
    let mut terms = source.emptied();
    let (which, mut seen, mut cases) = (terms.variable(17), FxHashSet::default(), Vec::new());
    for case in 0..count {
        let fixed: Vec<(usize, u128)> = cells(tables, case).collect();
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
/// its rows, and becomes a constant if it never changes, or else a variable within the range of its
/// values. Terms that are the same distance apart in every row share one.
pub fn generalised(source: &Terms, tables: &[Table], graph: &Graph, root: Term) -> (Terms, Term) {
    let mut terms = source.emptied();
    let (mut replaced, mut outside) = (FxHashMap::default(), Vec::new());
    for table in tables {
        let outermost = outermost_terms(graph, table, root);
        let (cone, places) = graph.extract(outermost.iter().copied());
        let (mut assignment, mut values) = (vec![0; source.variables.len()], Vec::new());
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
        let mut shared: Vec<(Term, &[u128])> = Vec::new();
        for (&term, column) in outermost.iter().zip(&columns) {
            let (width, first) = (graph[term].width, column.first().copied().unwrap_or(0));
            let follows = |&(other, values): &(Term, &[u128])| {
                let distance = |(a, b): (&u128, &u128)| a.wrapping_sub(*b) & mask(width);
                let mut distances = column.iter().zip(values).map(distance);
                let step = distances.next()?;
                distances.all(|it| it == step).then_some((other, step))
            };
            let value = if column.iter().all(|&value| value == first) {
                terms.constant(first, width)
            } else if let Some((other, step)) = shared.iter().find_map(follows) {
                let other = terms.resize(other, width, false);
                terms.with(BinaryOp::Add, other, step)
            } else {
                let bits = column.iter().fold(1, |all, value| all | value).ilog2() as u8 + 1;
                let variable = terms.variable(bits);
                shared.push((variable, column));
                terms.resize(variable, width, false)
            };
            // Flipping the sign bit turns the unsigned order into the signed one.
            for flip in [0, 1 << (width - 1)] {
                let flipped = || column.iter().map(|value| value ^ flip);
                let (least, most) = (flipped().min().unwrap_or(0), flipped().max().unwrap_or(0));
                let (own, span) = (terms.with(BinaryOp::Xor, value, flip), most - least);
                let (offset, span) =
                    (terms.with(BinaryOp::Sub, own, least), terms.constant(span, width));
                outside.push(terms.binary(BinaryOp::ULt, span, offset));
            }
            replaced.insert(term, value);
        }
    }
    let root = terms.import(graph, |_, place, _| replaced.get(&place).copied())[root.index()];
    let outside = terms.any(outside);
    let within = terms.not(outside);
    let root = terms.and(root, within);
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
