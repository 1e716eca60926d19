//! Constructs that ccgen 0.1 read differently from OpenVADL.

use crate::support::*;
use ccgen_model::Isa;

/// With `A` = 0xF0, `B` = 3 and `C` set.
fn out(isa: &Isa) -> i128 {
    let state = State::default().with("A", 0, 0xf0).with("B", 0, 3).with("C", 0, 1);
    run(isa, "I", &[0, 0], &state).get("Out", 0) as i128
}

fn computing(expression: &str) -> String {
    description(&instruction(&format!("Out := ({expression}) as Bits<128>")))
}

#[test]
fn a_changed_meaning_follows_openvadl_with_a_warning() {
    for (expression, value, warning) in [
        (
            "if C then A as SInt else B",
            0xf0,
            "is `Bits<8>`, as in OpenVADL; in ccgen 0.1 it is `SInt",
        ),
        ("if !C then B else A as SInt", 0xf0, "cast the arms"),
        ("(if C then A as UInt else B) as SInt<16>", -16, "in ccgen 0.1 it is `UInt<8>`"),
        ("(if !C then B(0) else C = 1) as SInt<8>", 1, "is `Bool`"),
        ("match B with { 3 => A, _ => B as SInt }", 0xf0, "is `Bits<8>`"),
        ("match B with { 0 => 7, 3 => A, _ => B as SInt }", 0xf0, "is `Bits<8>`"),
        ("(0 - 7) % 4", 1, "this is 1, as in OpenVADL; in ccgen 0.1 it is -3"),
        ("VADL::rrx(B, 2, C)", 0xc0, "fills every vacated bit"),
        ("VADL::rrx(B, B, !C)", 0, "fills every vacated bit"),
    ] {
        assert_eq!(out(&assert_warning(&computing(expression), warning)), value, "{expression}");
    }
}

#[test]
fn a_construct_whose_readings_come_to_the_same_gets_no_warning() {
    for (expression, value) in [
        ("(if C then A as SInt else B) as Bits", 0xf0),
        ("match B with { 3 => A as SInt, _ => B }", -16),
        ("if C then A as SInt else 0", -16),
        ("(0 - 8) % 4 + 7 % 4", 3),
        ("(0 - 7) as SInt<8> % 4", -3),
        ("VADL::rrx(B, 1, C)", 0x81),
    ] {
        assert_eq!(out(&load_whole(&computing(expression))), value, "{expression}");
    }
}

#[test]
fn only_the_construct_that_changes_an_instruction_is_blamed() {
    let other = "instruction J : F = A := if C then A as SInt else B
        encoding J = { op = 2 }  assembly J = mnemonic";
    let text = description(&(instruction("A := (0 - 7) % 4") + other));
    let warnings = try_load(&text).unwrap().warnings.messages();
    assert!(matches!(&warnings[..], [only] if only.text.contains("is -3")), "{warnings:?}");
}

#[test]
fn a_change_through_a_constant_is_not_crowded_out() {
    let noise = String::from_iter((0..40).map(|n| format!("[unknown{n}] constant K{n} = 0\n")));
    let text = description(&(noise + "constant N = -1 % 8\n" + &instruction("A := N")));
    assert_warning(&text, "this is 7, as in OpenVADL");
}

#[test]
fn dimensions_are_outermost_first() {
    let text = |ty: &str, behaviour: &str| {
        let fields = format!("register Cond : Bits<32>  alias register Field : {ty} = Cond\n");
        description(&(fields + &instruction(behaviour)))
    };
    let out = |isa: &Isa| {
        run(isa, "I", &[0, 0], &State::default().with("Cond", 0, 0x7654_3210)).get("Out", 0)
    };
    let second = "Out := Field(1) as Bits<128>";
    assert_eq!(out(&assert_warning(&text("Bits<8><4>", second), "is 8 registers of 4 bits")), 1);
    // Only OpenVADL's reading has this element, so nothing that loaded has changed.
    assert_eq!(out(&load_whole(&text("Bits<32><1>", "Out := Field(4) as Bits<128>"))), 1);
    // Only the old reading has bytes.
    let old = text("Bits<8><4>", "Out := (Field(1) | A) as Bits<128>");
    assert_eq!(out(&assert_warning(&old, "is 4 registers of 8 bits, as in ccgen 0.1")), 0x32);
    assert_warning(&old, "the first is: the widths differ");
    assert_error(&text("Bits<8><4>", "Out := Field(1)"), &["this is `Bits<4>`"]);
}
