//! Inverting an access function finds exactly the values that it can give.

use ccgen_model::{
    BinaryOp, Expr, ExprId, FieldId, Graph, Inverse, Method, Placed, Terms, UnaryOp, signed,
};
use fastrand::Rng;
use std::collections::HashSet;

const WIDTHS: [u8; 2] = [7, 2];

/// A 12-bit function of a value field and a mode field, of the kinds that formats use.
fn access_function(rng: &mut Rng) -> (Graph, ExprId) {
    let mut graph = Graph::default();
    let [value, mode] = [0, 1].map(|n| graph.push(Expr::Field(FieldId::new(n)), WIDTHS[n]));
    let wide_mode = graph.push(Expr::ZeroExtend(mode), 12);
    let extended = if rng.bool() { Expr::SignExtend(value) } else { Expr::ZeroExtend(value) };
    let mut root = graph.push(extended, 12);
    for _ in 0..rng.u8(..4) {
        let constant = graph.push(Expr::Const(rng.u128(1..6)), 12);
        let other = if rng.u8(..3) == 0 { wide_mode } else { constant };
        let ops = [BinaryOp::Add, BinaryOp::Shl, BinaryOp::Mul, BinaryOp::Xor, BinaryOp::Rotr];
        let step = match rng.u8(..7) {
            0 => Expr::Unary(UnaryOp::Not, root),
            1 => Expr::Unary(UnaryOp::Neg, root),
            _ => Expr::Binary(ops[rng.usize(..ops.len())], root, other),
        };
        root = graph.push(step, 12);
    }
    (graph, root)
}

#[test]
fn an_inverse_is_sound_and_complete() {
    for seed in 0..150 {
        let (graph, root) = access_function(&mut Rng::with_seed(seed));
        let at = |fields: &[u64]| graph.evaluate(root, &mut Placed { fields, pc: 0 }) as u64;
        let reachable: HashSet<u64> = (0..1 << 9).map(|n| at(&[n & 127, n >> 7])).collect();
        let inverse = Inverse::new(&graph, &[root], None).expect("nine bits can be enumerated");
        for value in 0..1 << 12 {
            let found = inverse.solve(&[value]).map(|packed| {
                let mut fields = [0; 2];
                inverse.store(packed, &mut fields);
                at(&fields)
            });
            assert_eq!(found, reachable.get(&value).copied(), "seed {seed}: {graph:?}");
        }
    }
}

#[test]
fn a_special_value_of_a_wide_operand_leaves_only_a_hole() {
    for (bits, special) in [(12, 7), (20, 0x5a5a5), (20, 0), (26, 0x3ff_ffff), (32, 0x1234_5678)] {
        for forbidden in [false, true] {
            let mut terms = Terms::default();
            let field = terms.node(Expr::Field(FieldId(0)), bits);
            let plain = terms.resize(field, 64, true);
            let (is_special, other) = (terms.equals(field, special), terms.constant(1 << 40, 64));
            let (root, condition) = match forbidden {
                true => (plain, Some(terms.not(is_special))),
                false => (terms.select(is_special, other, plain), None),
            };
            let inverse = Inverse::new(&terms.graph, &[root], condition).unwrap();
            for field in (0..bits).map(|bit| special ^ 1 << bit).chain([special]) {
                let found = inverse.solve(&[signed(field, bits) as u64]);
                assert_eq!(found, (field != special).then_some(field as u64), "{special:#x}");
            }
            assert!(!forbidden || matches!(inverse.method, Method::Linear(_)));
        }
    }
}
