//! Constants, formats, instructions, pseudo instructions and relocations.

use crate::support::*;
use ccgen_model::{Expr, RelocationKind};

#[test]
fn definitions_may_follow_their_uses_and_keywords_are_names() {
    assert_values(
        "constant N = Later * 8  constant Later = 4  constant Typed : Bits<8> = 32
         using Wide = Bits<N>
         function twice(x : Wide) -> Wide = x + x
         function reads -> Bits<8> = B
         function type(register : Bits<8>, none : Bits<8>) -> Bits<8> = register - none
         function hides(B : Bits<8>) -> Bits<8> = let A = B in A
         enumeration Cc : Bits<2> = { A, B = 2, C }
         enumeration Free = { X = 1000, Y }",
        &[
            ("twice(N)", 64),
            ("Typed << 3", 0),
            ("reads + reads()", 6),
            ("reads(1)", 1),
            ("type(A, B)", 237),
            ("hides(9)", 9),
            ("(Cc::A, Cc::B, Cc::C)", 0b00_10_11),
            ("Free::Y", 1001),
        ],
    );
}

#[test]
fn fields_are_laid_out_from_the_top_or_by_ranges() {
    let isa = load(
        "format G : Bits<24> = { op [23..20, 12], n [0, 11..5] : Bits<8>, d [4..1], spare [19..13]
           , off = n as SInt<32> << 1, index = d ^ 1, n := off(8..1), off :- off(0) = 0 }
         instruction J : G = R(index) := off
         encoding J = { op = 0b1010'1, none }
         assembly J = mnemonic",
    );
    let found = named(&isa, "J");
    assert_eq!((found.bytes, found.fixed_mask, found.fixed_bits), (3, 0xf0_1000, 0xa0_1000));
    assert_eq!(found.word(&[0x81, 2, 0]), 0xa0_1025);
    assert_eq!(
        found.access_functions.iter().map(|f| &f.0[..]).collect::<Vec<_>>(),
        ["off", "index"]
    );
    assert_eq!(found.undefined_when, None);
    assert_eq!(run(&isa, "J", &[0x81, 2, 0], &State::default()).get("R", 3), 0xffff_ff02);
}

#[test]
fn predicates_and_annotations_exclude_operands() {
    let isa = load(
        "format G : Bits<8> = { op : Bits<4>, k : Bits<4>, small = k, other = k
           , k := small, k := other, small :- small < 8, other :- false }
         [undefined when : k = 1] [require : k != 2] instruction J : G = A := small as Bits<8>
         [select when : k != 3] encoding J = { op = 0 }
         assembly J = mnemonic",
    );
    let found = named(&isa, "J");
    let holds = |id: Option<_>, k| {
        found.graph.evaluate(id.unwrap(), &mut Before(&isa, &State::default(), &[k]))
    };
    assert_eq!([0, 1, 2, 3, 8].map(|k| holds(found.undefined_when, k)), [0, 1, 1, 0, 1]);
    assert_eq!([2, 3].map(|k| holds(found.selected_when, k)), [1, 0]);
}

#[test]
fn assembly_is_a_string_expression() {
    let isa = load(
        r#"register Q : Bits<4> -> Word
         function name(i : Bits<4>) -> String = if i = 0 then "zero" else 'q' + decimal(i)
         instruction J : F = Q(d) := 0   encoding J = { op = 1 }
         instruction K : F = R(d + 1) := 0   encoding K = { op = 2 }
         assembly J, K = (mnemonic, " ", register(d), ",", decimal(n), ",", name(d), ",", hex(n), octal(d),
           binary(d), match d with { 2 => "!", _ => "" }, hex(255), "\t\u00e9\"\'\\", register(Q(3)))"#,
    );
    assert_eq!(printed(&isa, "J", &[2, 0xff]), "J Q2,-1,q2r10,255r162r82r2!ff\té\"'\\Q3");
    assert!(printed(&isa, "K", &[0, 0]).starts_with("K R1,0,zero,"));
}

#[test]
fn pseudo_instructions_list_fields_access_functions_and_one_another() {
    let isa = load(
        r#"format G : Bits<16> = { op : Bits<4>, d : Bits<4>, n : Bits<8>, off = n as Word << 1 }
         instruction Inc : G = R(d) := R(d) + off   encoding Inc = { op = 3 }   assembly Inc = mnemonic
         [relative] relocation top(s : Word) -> Bits<8> = s(15..8)
         [global offset] relocation slot(s : Word) -> Bits<8> = s(7..0)
         pseudo instruction Up(r : Bits<4>) = { Inc{d = r, off = 2} }
         pseudo instruction Far(r : Bits<4>, s : Word) = { Up(r + 1)  Inc{d = r, n = top(s)} }
         compiler instruction Nothing = {}
         assembly Up, Far = (mnemonic, register(r))"#,
    );
    let [up, far, nothing] = &isa.pseudos[..] else { panic!("expected three") };
    let inc = named(&isa, "Inc");
    assert_eq!(up.body[0].arguments[1].0, inc.access_functions[0].1);
    assert_eq!(far.body.len(), 2);
    assert_eq!(
        far.graph
            .evaluate(far.body[0].arguments[0].1, &mut Before(&isa, &State::default(), &[4, 0])),
        5
    );
    assert!(matches!(far.graph[far.body[1].arguments[1].1].expr, Expr::Relocated(..)));
    assert!(nothing.body.is_empty() && nothing.assembly.is_none() && far.assembly.is_some());
    let top = &isa.relocations[0];
    assert_eq!(
        top.graph.evaluate(top.value, &mut Before(&isa, &State::default(), &[0x1234])),
        0x12
    );
    assert_eq!(
        [top.kind, isa.relocations[1].kind],
        [RelocationKind::Relative, RelocationKind::GlobalOffset]
    );
}

#[test]
fn bundles_and_processes_parse() {
    let isa = load(
        &("operation Alu = {I}  group Pack = Alu<1..2>.(Ld | St).{Br, Mul}  group counter Next : Word
           process Walk(a : Word) -> (b : Word) = { b := a }  [operation : Alu] "
            .to_owned()
            + &instruction("{}")),
    );
    assert!(named(&isa, "I").effects.is_empty());
}

#[test]
fn faulty_definitions_are_refused() {
    for (definitions, expected) in [
        ("format G : Bits<8> = { a : Bits<4> }", "have 4 of this format's 8 bits"),
        ("format G : Bits<8> = { a : Bits<4>, b : Bits<5> }", "`b` does not fit"),
        ("format G : Bits<8> = { a [7..3], b [3..0] }", "bit 3 is used twice"),
        ("format G : Bits<8> = { a [7..0] : Bits<4> }", "`a` has 8 bits, but"),
        ("format G : Bits<8> = { a [7..0], a = 1 }", "`a` is defined twice"),
        ("format G : Bits<8> = { a [7..0], b = b + 1 }", "uses itself"),
        ("format G : Bits<8> = { a [7..0], b = a, a := (b, b) }", "expected `Bits<8>`"),
        ("constant X = Y  constant Y = X", "`X` uses itself"),
        ("constant X = A", "must be a constant"),
        ("using T = T", "`T` uses itself"),
        ("constant F = 1", "`F` is defined twice"),
        ("enumeration E : Bits<1> = { X, Y, Z }", "`Z` is 2, which does not fit"),
        ("instruction J : F = {}  assembly J = mnemonic", "`J` has no encoding"),
        ("instruction J : F = {}  encoding J = {}", "`J` has no assembly"),
        ("instruction J : F = {}  encoding J = {}  encoding J = {}", "has a second encoding"),
        ("instruction J : F = {}  encoding J = { op = 16 }  assembly J = ''", "16 does not fit"),
        (
            "instruction J : F = {}  encoding J = { op = 1, op = 1 }  assembly J = ''",
            "encoded twice",
        ),
        ("instruction J : F = {}  encoding J = {}  assembly J = d", "expected a `String`"),
        (
            "format G : Bits<4> = { a [3..0] }  instruction J : G = {}  encoding J = {}  assembly J = ''",
            "whole bytes",
        ),
        ("pseudo instruction P = { P }  assembly P = ''", "`P` uses itself"),
        ("alias register X = Y  alias register Y = X", "uses itself"),
        ("alias register X : Bits<8> = R(1)", "not the alias's type"),
        ("[zero : R(0)] register Q : Bits<2> -> Word", "expected a register of `Q`"),
    ] {
        assert_error(&description(definitions), &[expected]);
    }
    let recursive = instruction("A := f(A)") + "function f(x : Bits<8>) -> Bits<8> = f(x)";
    assert_error(&description(&recursive), &["`f` uses itself"]);
    assert_error(&description("").replace("-> Bits<8>", "-> Word"), &["addressed in bytes"]);
    assert_warning(&description("function unused -> Word = A"), "expected `Bits<32>`");
}

#[test]
fn the_template_has_each_width_and_byte_order() {
    for (bits, big_endian) in [(32, false), (32, true), (64, false), (64, true)] {
        for name in ["mine", "8 é*/", "", "R"] {
            let isa = load_whole(&ccgen_vadl::template(name, bits, big_endian));
            assert_eq!((isa.address_width, isa.big_endian), (bits, big_endian));
            assert_eq!(isa.instructions.iter().any(|found| found.name == "LD"), bits == 64);
        }
    }
}
