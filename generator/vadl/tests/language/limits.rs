//! Descriptions past a limit are refused, and large ones below it load.

use crate::support::*;

/// `first`, then `count` definitions that each use the one before.
fn chain(first: &str, next: &str, count: usize) -> String {
    let links = (1..=count)
        .map(|n| next.replace("THIS", &n.to_string()).replace("LAST", &(n - 1).to_string()));
    links.fold(first.to_owned(), |all, link| all + "\n" + &link) + "\n"
}

#[test]
fn nesting() {
    let deep = 100_000;
    for definitions in [
        format!("constant X = {}1{}", "(".repeat(deep), ")".repeat(deep)),
        format!("constant X = {}1", "-".repeat(deep)),
        format!("constant X = 1{}", " + 1".repeat(deep)),
        format!("constant X = A{}", "(0)".repeat(deep)),
        format!("model-type T = {}", "(".repeat(deep)),
        instruction(&"{".repeat(deep)),
        chain("", "constant CLAST = CTHIS", 5000) + "constant C5000 = 1",
        chain("", "alias register XLAST = XTHIS", 5000) + "alias register X5000 = A",
        "model P () : Ex = { $Q() }  model Q () : Ex = { $P() }  constant X = $Q()".to_owned(),
    ] {
        assert_error(&description(&definitions), &["nested more than 2000 deep"]);
    }
    assert_values("", &[(&format!("{}B{}", "(1 + ".repeat(500), ")".repeat(500)), 503 % 256)]);
}

#[test]
fn expansion() {
    let doubling = |sort: &str, body: &str| format!("model D (x : {sort}) : {sort} = {{ {body} }}");
    let applied = |seed: &str| format!("{}{seed}{}", "$D(".repeat(70), ")".repeat(70));
    for (definitions, expected) in [
        (
            chain(
                "model M0 () : IsaDefs = {}",
                "model MTHIS () : IsaDefs = { $MLAST() $MLAST() }",
                70,
            ) + "$M70()",
            "tokens",
        ),
        (doubling("IsaDefs", "$x $x") + &applied("constant K = 1"), "tokens"),
        (
            doubling("Encs", "$x, $x") + &format!("encoding I = {{ {} }}", applied("a = 1")),
            "tokens",
        ),
        (doubling("Id", "AsId($x, $x)") + "constant K = " + &applied("a"), "over 4096 bytes"),
        (doubling("Ex", "$x + $x") + &instruction(&format!("A := {}", applied("A"))), "operations"),
        (doubling("Stats", "$x $x") + &instruction(&applied("A := 1")), "operations"),
        (doubling("Ex", "($x, $x)") + "constant K = " + &applied("'a'"), "over 4096 bytes"),
        (
            chain("function f0 -> Word = 1", "function fTHIS -> Word = fLAST + fLAST", 70)
                + "constant K = f70",
            "operations",
        ),
    ] {
        assert_error(&description(&definitions), &[expected]);
    }
}

#[test]
fn sizes() {
    for (definitions, expected) in [
        ("using T = Bits<4097>", "a value has 1 to 4096"),
        ("using T = Bits<0>", "a value has 1 to 4096"),
        (&format!("using T = Bits{}", "<1>".repeat(5000)), "at most 4 dimensions"),
        ("constant K = (Out as Bits<4096>, C)", "a value has 1 to 4096"),
        ("constant K = M<(1 << 126)>(0)", "a value has 1 to 4096"),
        ("constant K = 1 << 4000000000", "over 127 bits"),
        ("constant K = 0x1'0000'0000'0000'0000'0000'0000'0000'0000", "more than 128 bits"),
        ("register Q : Bits<64> -> Word", "1 to 65536 registers"),
        (&chain("", "register QTHIS : Bits<16> -> Word", 100), "over 262144 registers"),
    ] {
        assert_error(&description(definitions), &[expected]);
    }
    assert_error(&" ".repeat((16 << 20) + 1), &["at most 16 MiB"]);
    let importer = |n: usize| (format!("f{n}"), format!("import f{}::X", n + 1));
    let files: Vec<(String, String)> = (0..300).map(importer).collect();
    let files: Vec<(&str, &str)> = files.iter().map(|file| (&file.0[..], &file.1[..])).collect();
    assert!(
        ccgen_vadl::load_files("f0", &files, None)
            .unwrap_err()
            .to_string()
            .contains("more than 256 files")
    );
}

#[test]
fn ten_thousand_instructions_load() {
    let model = "format G : Bits<32> = { op : Bits<20>, d : Bits<4>, a : Bits<4>, b : Bits<4> }
        model Op (n : Int) : IsaDefs = {
          instruction AsId(I, $n) : G = let r, s = VADL::adds(R(a), R(b) << $n % 32) in { R(d) := r  C := s.carry }
          encoding AsId(I, $n) = { op = $n }
          assembly AsId(I, $n) = (mnemonic, ' ', register(d), ', ', register(a), ', ', register(b)) }";
    assert_eq!(load(&chain(model, "$Op(THIS)", 10_000)).instructions.len(), 10_000);
}
