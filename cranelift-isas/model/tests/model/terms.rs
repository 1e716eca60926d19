//! Simplifying keeps a term's value, and a proof is never wrong.

use ccgen_model::BinaryOp::{self, *};
use ccgen_model::{Arguments, Expr, ExprId, FloatOp, Graph, Terms, UnaryOp, mask};
use fastrand::Rng;

const BINARY: [BinaryOp; 18] = [
    Add, Sub, Mul, UDiv, SDiv, URem, SRem, And, Or, Xor, Shl, LShr, AShr, Rotl, Rotr, Eq, ULt, SLt,
];
const UNARY: [UnaryOp; 6] = {
    use UnaryOp::*;
    [Not, Neg, LeadingZeros, TrailingZeros, LeadingSigns, CountOnes]
};

/// A term of two 4-bit parameters, with nothing simplified.
fn random(graph: &mut Graph, rng: &mut Rng, width: u8, depth: u8) -> ExprId {
    let choice = if depth == 0 { rng.u8(..3) } else { rng.u8(..12) };
    let (other, signed, op) = (rng.u8(1..=8), rng.bool(), BINARY[rng.usize(..BINARY.len())]);
    let (unary, constant) = (UNARY[rng.usize(..UNARY.len())], rng.i128(-2..6) as u128);
    let parameter = graph.push(Expr::Param(choice & 1), 4);
    let mut operand = |width| random(graph, rng, width, depth - 1);
    let resized = |a, from: u8| match from.checked_sub(width) {
        Some(spare) => Expr::Slice(a, if signed { spare } else { 0 }),
        None if signed => Expr::SignExtend(a),
        None => Expr::ZeroExtend(a),
    };
    let expr = match choice {
        0 | 1 => resized(parameter, 4),
        2 => Expr::Const(constant & mask(width)),
        3 => Expr::Unary(unary, operand(width)),
        4 => Expr::Select(operand(1), operand(width), operand(width)),
        5 if other < width => Expr::Concat(operand(other), operand(width - other)),
        5 | 6 => resized(operand(other), other),
        _ if op.compares() && width == 1 => Expr::Binary(op, operand(other), operand(other)),
        _ if op.compares() => Expr::ZeroExtend(operand(1)),
        _ => Expr::Binary(op, operand(width), operand(if op.shifts() { other } else { width })),
    };
    graph.push(expr, width)
}

fn table(graph: &Graph, root: ExprId) -> Vec<u128> {
    let mut values = Vec::new();
    let at = |n: u128| {
        graph.evaluate_all(&mut Arguments(&[n & 15, n >> 4]), &mut values);
        values[root.index()]
    };
    (0..256).map(at).collect()
}

#[test]
fn each_builder_keeps_the_value() {
    for seed in 0..2000 {
        let (mut graph, mut rng) = (Graph::default(), Rng::with_seed(seed));
        let root = random(&mut graph, &mut rng, 1 << (seed % 4), 4);
        let expected = table(&graph, root);
        for mut terms in [Terms::default(), Terms::normalising(), Terms::canonical()] {
            let built = terms.import(&graph, &[root], |_, _| None)[0];
            assert_eq!(table(&terms.graph, built), expected, "seed {seed}");
        }
    }
}

#[test]
fn a_term_is_proved_to_have_just_the_values_that_it_has() {
    let mut proved = 0;
    for seed in 0..2000 {
        let (mut graph, mut rng) = (Graph::default(), Rng::with_seed(seed));
        let width = 1 + seed as u8 % 8;
        let root = random(&mut graph, &mut rng, width, 3);
        let (values, at) = (table(&graph, root), rng.u128(..256));
        let [low, high] = [0, 1].map(|n| graph.push(Expr::Param(n), 4));
        let (both, point) =
            (graph.push(Expr::Concat(high, low), 8), graph.push(Expr::Const(at), 8));
        let there = graph.push(Expr::Binary(Eq, both, point), 1);
        let [right, wrong] =
            [0, 1].map(|n| graph.push(Expr::Const(values[at as usize] ^ n), width));
        proved += usize::from(graph.proves(Some(there), &[(root, right)]));
        assert!(!graph.proves(Some(there), &[(root, wrong)]), "seed {seed}");
        let is_constant = values.iter().all(|&value| value == values[0]);
        assert!(is_constant || !graph.proves(None, &[(root, right)]), "seed {seed}");
    }
    // Quotients, most products and shifts at odd widths are uninterpreted.
    assert!(proved > 1300, "{proved}");
}

#[test]
fn float_comparisons_are_worked_out() {
    let edges = [0.0, -0.0, 1.5, -1.5, 2.0, -2.0, f32::INFINITY, f32::NEG_INFINITY, f32::NAN];
    for op in [FloatOp::Eq, FloatOp::Lt, FloatOp::Le, FloatOp::Min, FloatOp::Max] {
        for pair in edges.iter().flat_map(|&a| edges.map(|b| [a, b])) {
            let (mut graph, width) =
                (Graph::default(), if matches!(op, FloatOp::Min | FloatOp::Max) { 32 } else { 1 });
            let [a, b] = pair.map(|x| graph.push(Expr::Const(x.to_bits().into()), 32));
            let root = graph.push(Expr::Float(op, [a, b, a]), width);
            let value = graph.push(Expr::Const(graph.evaluate(root, &mut Arguments(&[]))), width);
            assert!(graph.proves(None, &[(root, value)]), "{op:?} {pair:?}");
        }
    }
}

#[test]
fn one_special_value_among_all_of_128_bits_is_seen() {
    let mut terms = Terms::default();
    let [a, b] = [0, 1].map(|n| terms.node(Expr::Param(n), 64));
    let (sum, opposite) = (terms.binary(Add, a, b), terms.neg(b));
    let difference = terms.binary(Sub, a, opposite);
    assert!(terms.graph.proves(None, &[(sum, difference)]));
    let both = terms.concat(a, b);
    let special = terms.equals(both, 0x0123_4567_89ab_cdef_0f1e_2d3c_4b5a_6978);
    let (flawed, ordinary) = (terms.select(special, a, difference), terms.not(special));
    assert!(!terms.graph.proves(None, &[(sum, flawed)]));
    assert!(terms.graph.proves(Some(ordinary), &[(sum, flawed)]));
}

#[test]
fn a_wide_division_of_extended_values_is_the_narrow_one_but_for_its_exception() {
    for (op, signed, exact) in
        [(UDiv, false, false), (URem, false, true), (SDiv, true, false), (SRem, true, true)]
    {
        let mut terms = Terms::default();
        let [a, b] = [0, 1].map(|n| terms.node(Expr::Param(n), 32));
        let narrow = terms.binary(op, a, b);
        let [x, y, extended] = [a, b, narrow].map(|term| terms.resize(term, 64, signed));
        let (wide, exceptional) =
            (terms.binary(op, x, y), terms.equals(b, mask(32 * signed as u8)));
        let ordinary = terms.not(exceptional);
        assert_eq!(terms.graph.proves(None, &[(wide, extended)]), exact, "{op:?}");
        assert!(terms.graph.proves(Some(ordinary), &[(wide, extended)]), "{op:?}");
    }
}
