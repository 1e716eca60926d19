//! Models, records and the other macro forms.

use crate::support::*;

/// Checks expressions that come after the macros' definitions.
#[track_caller]
fn assert_expansions(macros: &str, cases: &[(&str, i128)]) {
    for &(expression, expected) in cases {
        let definitions =
            format!("{macros}\nfunction it -> SInt<128> = ({expression}) as SInt<128>");
        assert_eq!(function_of(&definitions, "it")(0xf0, 3, true), expected, "{expression}");
    }
}

#[test]
fn records_and_models_are_arguments() {
    let isa = load(
        r#"record Op (id : Id, code : Int)
         model-type Maker = (Op, BinOp) -> IsaDefs
         model Alu (o : Op, f : BinOp) : IsaDefs = {
           instruction AsId($o.id, "_I") : F = A := A $f n
           encoding ExtendId($o.id, "_", "", I) = { op = $o.code }
           assembly AsId($o.id, "_I") = (AsStr($o.id), IdToStr(x)) }
         model Both (m : Maker) : IsaDefs = { $m((Plus; 1); +)  $m((Minus; 2); -) }
         $Both(Alu)"#,
    );
    let before = State::default().with("A", 0, 10);
    assert_eq!(
        ["Plus_I", "Minus_I"].map(|name| run(&isa, name, &[0, 3], &before).get("A", 0)),
        [13, 7]
    );
    assert_eq!(
        (named(&isa, "Minus_I").fixed_bits, &printed(&isa, "Plus_I", &[0, 0])[..]),
        (0x2000, "Plusx")
    );
}

#[test]
fn an_expression_is_one_operand_but_an_operator_has_its_precedence() {
    assert_expansions(
        "model Twice (e : Ex) : Ex = { $e * 2 }
         model Chain (f : BinOp, g : BinOp) : Ex = { 2 $f 3 $g 4 }
         model Apply (u : UnOp, e : Ex) : Ex = { $u $e }
         model Plus () : BinOp = { + }",
        &[
            ("$Twice(1 + 2)", 6),
            ("$Chain(+; *)", 14),
            ("$Chain(*; +)", 10),
            ("$Chain(<<; >>)", 1),
            ("$Apply(~; B)", -4),
            ("$Apply(-; 1 + 2)", -3),
            ("1 $Plus() 2 $Plus 3", 6),
        ],
    );
}

#[test]
fn a_parameter_stands_for_names_types_callees_and_segments() {
    assert_expansions(
        "enumeration E = { X = 5, Y = 12 }
         record Inner (id : Id)  record Outer (inner : Inner, m : (Ex) -> Ex)  record Same (other : Id)
         model Inc (e : Ex) : Ex = { $e + 1 }
         model Make (id : Id) : Outer = { (($id); Inc) }
         model Use (o : Outer) : Ex = { $o.m(VADL::$o.inner.id(A, B)) }
         model Other (s : Same) : Id = { $s.other }
         model Pass (i : Inner) : Id = { $Other($i) }
         model Cast (t : Id, e : Ex) : Ex = { A as $t<E::$e> }
         model Slice (c : CallEx, s : SymEx) : Ex = { ($c(7..4), $s(0)) }
         model Flag (s : Id) : Ex = { let r, flags = VADL::adds(A, A) in $s.carry }
         model Free () : Ex = { x }",
        &[
            ("$Use($Make(or)) as Word", 0xf4),
            ("$Make(B).inner.id", 3),
            ("$Pass((B))", 3),
            ("$Cast(SInt; Y)", -16),
            ("$Cast(UInt; X)", 16),
            ("$Slice(A; M<2>) as Word", 0xf_0000),
            ("$Flag(flags)", 1),
            ("let x = 7 in $Free() + $Free", 14),
        ],
    );
}

#[test]
fn match_compares_syntax_and_drops_the_other_arms() {
    assert_expansions(
        r#"model Width () : Id = { W64 }
         model Pick (a : Ex, f : BinOp, s : Str) : Ex = {
           match : Ex ($a = 1 + 1 => 1; $f = /, $s = "s" => 2; $a != X => 3; _ => missing(;)) }
         function oneA -> Word = 5"#,
        &[
            (r#"$Pick(1 + 1; /; "")"#, 1),
            (r#"$Pick(2; /; "")"#, 2),
            (r#"$Pick(2; *; "s")"#, 2),
            (r#"$Pick(2; *; "t")"#, 3),
            ("match : Id ($Width() = W64 => B; _ => A)(1) as UInt", 1),
            (r#"AsId(one, match : Str ($Width() = W32 => "B"; _ => "A"))"#, 5),
        ],
    );
}

#[test]
fn lists_splice_and_models_define_models() {
    let isa = load(
        "model Fixed (more : Encs) : Encs = { op = 1, $more }
         model Both (a : Stats, b : Stat) : Stats = { $a $b }
         model First (kept : IsaDefs, dropped : IsaDefs) : IsaDefs = { $kept }
         model Outer (name : Id, k : Int) : Defs = { model $name (e : Ex) : Ex = { $e + $k } }
         $First($Outer(Add; 10); $Outer(Add; 20) constant F = unknown)
         $First(;)
         model Issue (i : Id) : IsaDefs = { compiler instruction P = { $i{n = 1} } }
         instruction I : F = $Both(A := $Add(1)  B := 2; $Both(; C := 1))
         encoding I = { $Fixed(d = 2, none) }
         assembly I = mnemonic
         $Issue(I)",
    );
    let state = run(&isa, "I", &[0], &State::default());
    assert_eq!(["A", "B", "C"].map(|name| state.get(name, 0)), [11, 2, 1]);
    assert_eq!((named(&isa, "I").fixed_bits, isa.pseudos[0].body.len()), (0x1200, 1));
}

#[test]
fn a_record_needs_no_value_for_a_last_member_that_is_never_read() {
    let with = |values: &str| {
        load(&format!(
            "record P (id : Id, code : Int, spare : Id)
             model M (p : P) : IsaDefs = {{
               instruction $p.id : F = A := A + n
               encoding $p.id = {{ op = $p.code }}
               assembly $p.id = mnemonic }}
             $M(({values}))"
        ))
    };
    assert_eq!(with("Plus; 1").instructions, with("Plus; 1; x").instructions);
}

#[test]
fn faulty_macros_are_refused() {
    for (definitions, expected) in [
        ("$Later()  model Later () : IsaDefs = {}", "must be defined before it is used"),
        ("model M () : IsaDefs = { $M() }  $M()", "model `M` uses itself"),
        ("model M () : Ex = { 1 }  model M () : Ex = { 2 }", "`M` is defined twice"),
        ("model M (a : Id, b : Id) : IsaDefs = {}  $M(x, y)", "separated by `;`"),
        ("model M (a : Id) : IsaDefs = {}  $M(x; y)", "this is the last"),
        ("model M () : Ex = { 1 }  $M()", "expected a definition, but this is an expression"),
        ("model M (a : Exx) : Ex = { 1 }", "did you mean `Ex`?"),
        (
            "record P (name : Id)  model M (p : P) : Ex = { $p.nmae }  constant K = $M((x))",
            "did you mean `name`?",
        ),
        (
            "record P (a : Ex, b : Ex)  model M (p : P) : Ex = { $p.b }  constant K = $M((1))",
            "was given no value",
        ),
        ("model M (a : Id) : Ex = { match : Ex ($a = X => 1) }  constant K = $M(X)", "no `_` arm"),
        ("constant AsId(\"a b\") = 1", "`a b` is not a name"),
    ] {
        assert_error(&description(definitions), &[expected]);
    }
}
