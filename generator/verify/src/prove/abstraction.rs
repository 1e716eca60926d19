//! Takes out of a condition what a solver of bit vectors cannot decide, or only slowly.
//!
//! Comparisons of floats, their minimum and their maximum are spelt out on the bits. Each other float
//! operation becomes an uninterpreted function: a new variable, equal to that of an earlier use with
//! equal operands. What cannot hold for any such function cannot hold for the real one. The same can
//! be done to products and quotients, which proves a claim whose two sides multiply the same values
//! without ever building a multiplier.

use crate::terms::{Term, Terms};
use ccgen_model::{BinaryOp, Expr, FloatOp, Graph, mask};

#[derive(Clone, Copy, PartialEq)]
enum Function {
    Float(FloatOp),
    Integer(BinaryOp),
}

/// A use of an uninterpreted function.
struct Application {
    function: Function,
    operands: Vec<Term>,
    result: Term,
}

/// Whether an expression multiplies or divides two unknowns.
pub fn is_nonlinear(graph: &Graph, expr: Expr) -> bool {
    use BinaryOp::{Mul, SDiv, SRem, UDiv, URem};
    matches!(expr, Expr::Binary(Mul | UDiv | SDiv | URem | SRem, ..))
        && expr.operands().all(|operand| !matches!(graph[operand].expr, Expr::Const(_)))
}

/// The condition without floats and, if so asked, without `nonlinear` arithmetic. Its first variables
/// are those of `source`.
pub fn abstracted(source: &Terms, condition: Term, nonlinear: bool) -> (Terms, Term) {
    let (graph, roots) = source.graph.extract([condition]);
    let (mut terms, mut earlier) = (source.emptied(), Vec::new());
    let copied = terms.import(&graph, |terms, _, node| {
        let mut apply = |terms: &mut Terms, function, operands: &[Term]| {
            application(terms, &mut earlier, function, operands, node.width)
        };
        match node.expr {
            Expr::Float(op, operands @ [a, b, _]) => on_bits(terms, op, a, b).or_else(|| {
                let arity = match op {
                    FloatOp::MulAdd => 3,
                    FloatOp::Add | FloatOp::Sub | FloatOp::Mul | FloatOp::Div => 2,
                    _ => 1,
                };
                Some(apply(terms, Function::Float(op), &operands[..arity]))
            }),
            Expr::Binary(op, a, b) if nonlinear && is_nonlinear(&terms.graph, node.expr) => {
                let divide = match op {
                    BinaryOp::URem => BinaryOp::UDiv,
                    BinaryOp::SRem => BinaryOp::SDiv,
                    _ => return Some(apply(terms, Function::Integer(op), &[a, b])),
                };
                // A remainder is `a - a / b * b`, for a divisor of zero too.
                let quotient = apply(terms, Function::Integer(divide), &[a, b]);
                let product = apply(terms, Function::Integer(BinaryOp::Mul), &[quotient, b]);
                Some(terms.binary(BinaryOp::Sub, a, product))
            }
            _ => None,
        }
    });
    (terms, copied[roots[0].index()])
}

fn application(
    terms: &mut Terms,
    earlier: &mut Vec<Application>,
    function: Function,
    operands: &[Term],
    width: u8,
) -> Term {
    // All NaN results are one NaN, so the order of a float's operands shows nowhere.
    let commutes = matches!(
        function,
        Function::Integer(BinaryOp::Mul)
            | Function::Float(FloatOp::Add | FloatOp::Mul | FloatOp::MulAdd)
    );
    let mut orders = vec![operands.to_vec(); 1 + usize::from(commutes)];
    orders[1..].iter_mut().for_each(|order| order.swap(0, 1));
    let mut result = terms.variable(width);
    for other in earlier.iter().filter(|other| other.function == function) {
        if terms.width(other.operands[0]) != terms.width(operands[0])
            || terms.width(other.result) != width
        {
            continue;
        }
        for order in &orders {
            let pairs = order.iter().zip(&other.operands);
            let equal = Vec::from_iter(pairs.map(|(&a, &b)| terms.equal(a, b)));
            let same = terms.all(equal);
            result = terms.select(same, other.result, result);
        }
    }
    earlier.push(Application { function, operands: operands.to_vec(), result });
    result
}

fn on_bits(terms: &mut Terms, op: FloatOp, a: Term, b: Term) -> Option<Term> {
    use FloatOp::{Eq, Le, Lt, Max, Min};
    if !matches!(op, Eq | Lt | Le | Min | Max) {
        return None;
    }
    let width = terms.width(a);
    let fraction = if width == 32 { 23 } else { 52 };
    let infinity = mask(width - 1) & !mask(fraction);
    let magnitudes = [a, b].map(|x| terms.with(BinaryOp::And, x, mask(width - 1)));
    let numbers = magnitudes.map(|x| terms.with(BinaryOp::ULt, x, infinity + 1));
    let ordered = terms.all(numbers);
    // With the magnitude of a negative number complemented, floats order as signed integers do, and
    // -0 comes just below +0.
    let [left, right] = [a, b].map(|x| {
        let negative = terms.slice(x, width - 1, 1);
        let complemented = terms.with(BinaryOp::Xor, x, mask(width - 1));
        terms.select(negative, complemented, x)
    });
    let below = terms.binary(BinaryOp::SLt, left, right);
    let zeros = magnitudes.map(|x| terms.with(BinaryOp::Eq, x, 0));
    let (both_zero, identical) = (terms.all(zeros), terms.equal(a, b));
    let equal = terms.or(both_zero, identical);
    let holds = match op {
        Eq => equal,
        Le => terms.or(below, equal),
        Lt => {
            let unequal = terms.not(equal);
            terms.and(below, unequal)
        }
        _ => {
            let chosen =
                if op == Min { terms.select(below, a, b) } else { terms.select(below, b, a) };
            let nan = terms.constant(infinity | 1 << (fraction - 1), width);
            return Some(terms.select(ordered, chosen, nan));
        }
    };
    Some(terms.and(ordered, holds))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::terms::Assignment;

    /// The model's evaluator uses the host's floats.
    #[test]
    fn operations_on_bits_agree_with_the_host() {
        let edges = [0.0, 5e-324, 1e-45, 1.0, 1.5, f64::MAX, f64::INFINITY, f64::NAN];
        for width in [32, 64] {
            let bits = |x: f64| if width == 32 { (x as f32).to_bits().into() } else { x.to_bits() };
            let near = |x: u64| [x, x + 1, x.wrapping_sub(1)].map(|x| u128::from(x) & mask(width));
            let values =
                Vec::from_iter(edges.iter().flat_map(|&x| [x, -x]).map(bits).flat_map(near));
            for op in [FloatOp::Eq, FloatOp::Lt, FloatOp::Le, FloatOp::Min, FloatOp::Max] {
                let mut terms = Terms::default();
                let [a, b] = [width; 2].map(|width| terms.variable(width));
                let spelt = on_bits(&mut terms, op, a, b).unwrap();
                let real = terms.make(Expr::Float(op, [a, b, a]), terms.width(spelt));
                for pair in values.iter().flat_map(|&x| values.iter().map(move |&y| [x, y])) {
                    let value = |term| terms.graph.evaluate(term, &mut Assignment(&pair));
                    assert_eq!(value(spelt), value(real), "{op:?} of {pair:x?}");
                }
            }
        }
    }
}
