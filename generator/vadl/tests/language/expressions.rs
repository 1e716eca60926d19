//! Literals, operators and types. `A` is 0xF0, `B` is 3 and `C` is set.

use crate::support::*;

#[test]
fn literals_and_comments() {
    assert_values(
        "",
        &[
            ("12 + 0x1F + 0b101", 48),
            ("1'000 + 0x'F''F + 0b1'0", 1257),
            ("1 /* a /* nested */ b */ + // c\n 2", 3),
            ("(true, false, true)", 5),
            ("0xffff'ffff'ffff'ffff'ffff'ffff'ffff'ffff", -1),
            ("(1 << 100) >> 98", 4),
            ("-7 / 2 * 10 + 7 % 2", -29),
        ],
    );
}

#[test]
fn precedence() {
    assert_values(
        "",
        &[
            ("1 + 2 * 3", 7),
            ("10 - 3 - 2", 5),
            ("B << B + 1", 48),
            ("-1 as Bits<4>", 15),
            ("A + 0x1ff as Bits<8>", 0xef),
            ("A as Bits<16> << 4", 0xf00),
            ("B < 4 = C", 1),
            ("1 | 6 ^ 4 & 12", 3),
            ("C & B = 3", 1),
            ("true || false && false", 1),
            ("!C || B in {1, 3}", 1),
            ("(B !in {1, 3}, B ∈ {3}, B ∉ {4})", 3),
            ("1 + if C then 1 else 2 + 10", 2),
            ("let x = B in let y = x + 1 in x * y", 12),
        ],
    );
}

#[test]
fn a_size_is_told_from_a_comparison() {
    assert_values(
        "enumeration E = { W = 16 }",
        &[
            ("A as SInt < B", 1),
            ("A < B", 0),
            ("B < A >> 1", 1),
            ("A as Bits<E::W> >> 4", 15),
            ("A as Bits<16>>>4", 15),
            ("A as Bits<(2 * 2)>", 0),
            ("if B < A then A > B else false", 1),
            ("A >= 240", 1),
        ],
    );
}

#[test]
fn casts_widen_by_both_types() {
    assert_values(
        "",
        &[
            ("A as SInt as Bits<12>", 0xff0),
            ("A as SInt as UInt<12>", 0xff0),
            ("A as Bits<12>", 0xf0),
            ("A as SInt<12>", -16),
            ("A as UInt as SInt<12>", 0xf0),
            ("(B = 3) as SInt<12>", 1),
            ("C as SInt<12>", -1),
            ("A as Bool", 1),
            ("A as Bits<1>", 0),
            ("A as Bits<6>", 0x30),
            ("300 as Bits<8>", 44),
            ("255 as SInt<8>", -1),
        ],
    );
}

#[test]
fn signedness_follows_the_unified_type() {
    assert_values(
        "",
        &[
            ("A / B", 80),
            ("A / B as SInt", -5),
            ("A as SInt % B", -1),
            ("A > B", 1),
            ("A > B as SInt", 0),
            ("A < -1", 1),
            ("A + -1", -17),
            ("B(1..0) < 4", 1),
            ("A >> 4", 15),
            ("A as SInt >> 4", -1),
            ("A *# B", 720),
            ("A as SInt *# A as UInt", -16 * 240),
            ("A *# A as SInt", -16 * 240),
            ("A +| A", 255),
            ("B -| A", 0),
            ("A as SInt -| 120", -128),
            ("B as SInt +| 126", 127),
            ("~B", 252),
            ("-B", 253),
        ],
    );
}

#[test]
fn shift_counts_are_taken_modulo_the_width() {
    assert_values(
        "",
        &[
            ("B << 9", 6),
            ("B << A", 3),
            ("B << 0x103 as Word", 24),
            ("B << -1 as SInt<3>", 128),
            ("A <<> B", 0x87),
            ("B <>> 1", 0x81),
            ("B(4..0) << 7 as Word", 12),
            ("1 << B as Word", 8),
        ],
    );
}

#[test]
fn slices_concatenation_and_choices() {
    assert_values(
        "function twice(x : Bits<8>) -> Bits<16> = (x, x)",
        &[
            ("A(7..4)", 15),
            ("A(3)", 0),
            ("B(0, 1, 2)", 6),
            ("A(4..3, 7)", 5),
            ("twice(B)(9..1)", 0x181),
            ("(B, C, A)", 0x7f0),
            ("match B with { 1 => 10, {2, 3} => 20, 3 => 30, _ => 40 }", 20),
            ("match A with { 1 => B, _ => 9 }", 9),
            ("(if C then -1 else 1) * 3", -3),
            ("if C then -1 else B", -1),
            ("if 0 = 0 then 5 else 1 / 0", 5),
        ],
    );
}

#[test]
fn ill_typed_expressions_are_refused() {
    for (behaviour, expected) in [
        ("R(d) := A", "expected `Bits<32>`, but this is `Bits<8>`"),
        ("A := A + R(0)", "the widths differ"),
        ("A := A as SInt + B as UInt", "the signs differ"),
        ("A := 256", "256 does not fit"),
        ("A := ~1", "expected a value with a width"),
        ("A := 1 << B", "expected a value with a width"),
        ("C := !A", "expected `Bool`"),
        ("if A then {}", "compare it with 0"),
        ("C := A(8)", "there is no bit 8 among 8 bits"),
        ("C := A(B)", "must be a constant"),
        ("A := R(0)(0..7)", "write `7..0`"),
        ("A := (1, B)", "expected a value with a width"),
        ("A := match B with { 1 => A }", "needs a `_` arm"),
        ("A := A + \"s\"", "a string is joined with `Bits<8>`"),
        ("A := 1 / 0", "divides by zero"),
        ("R(16) := 0", "numbered 0 to 15"),
        ("R(A) := 0", "expected `Bits<4>`"),
        ("n := 1", "this is a value, not a register"),
        ("A := VADL::adds(A, B)", "let result, status"),
    ] {
        assert_error(&description(&instruction(behaviour)), &[expected]);
    }
}

#[test]
fn unsigned_values_of_another_width_pass_into_bits_with_a_warning() {
    let isa = assert_warning(&description(&instruction("R(1) := A as UInt")), "nothing widens");
    assert_eq!(run(&isa, "I", &[0, 0], &State::default().with("A", 0, 200)).get("R", 1), 200);
}

#[test]
fn equal_expressions_are_one_node_and_constants_fold() {
    let isa = load(&instruction("{ A := (B + 1) * (B + 1)  R(1) := (op + 2) as Word << 1 }"));
    let nodes = &named(&isa, "I").graph.nodes;
    let operations = nodes.iter().filter(|node| matches!(node.expr, ccgen_model::Expr::Binary(..)));
    assert_eq!(operations.count(), 2);
    assert_eq!(run(&isa, "I", &[0, 0], &State::default()).get("R", 1), 6);
}

/// A random expression of bytes and casts, with its value and width worked out on the host.
fn random_expression(rng: &mut fastrand::Rng, depth: u32, a: u8) -> (String, u128, u8) {
    use ccgen_model::{mask, signed};
    if depth == 0 {
        let constant = rng.choice([0, 1, 0xff, 0x5a]).unwrap();
        return match rng.bool() {
            true => ("A".to_owned(), a.into(), 8),
            false => (format!("({constant} as Bits<8>)"), constant, 8),
        };
    }
    let (x, value, width) = random_expression(rng, depth - 1, a);
    let (y, other, other_width) = random_expression(rng, depth / 2, a);
    let (to, low) = (rng.u8(1..=24), rng.u8(..width));
    let (y_fitted, fitted) = (format!("{y} as Bits<{width}>"), other & mask(width));
    let (text, result, width) = match rng.u8(..10) {
        0 => (format!("{x} as Bits<{to}>"), value, to),
        1 => (format!("{x} as SInt<{to}> as Bits"), signed(value, width) as u128, to),
        2 | 3 => {
            let high = rng.u8(low..width);
            (format!("{x}({high}..{low})"), value >> low, high - low + 1)
        }
        4 if width + other_width <= 64 => {
            (format!("{x}, {y}"), value << other_width | other, width + other_width)
        }
        5 => (format!("{x} << {low}"), value << low, width),
        6 => (format!("{x} & {y_fitted}"), value & fitted, width),
        7 => (format!("~{x} | {y_fitted}"), !value | fitted, width),
        8 => (format!("({x} = {y_fitted}) as Bits"), (value == fitted).into(), 1),
        _ => (
            format!("if !{y}(0) then {x} else {y_fitted}"),
            if other & 1 == 0 { value } else { fitted },
            width,
        ),
    };
    (format!("({text})"), result & mask(width), width)
}

#[test]
fn simplification_keeps_every_value() {
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..1500 {
        let a = rng.u8(..);
        let (text, expected, _) = random_expression(&mut rng, 5, a);
        assert_eq!(function_of("", &text)(a, 0, false), expected as i128, "{text} with A = {a}");
    }
}
