//! What messages show.

use crate::support::*;

fn errors(definitions: &str) -> Vec<String> {
    let messages = try_load(&description(definitions)).unwrap_err().messages();
    messages.into_iter().map(|message| message.text).collect()
}

#[test]
fn an_error_shows_its_line_and_the_trail_of_expansions() {
    let text = description(
        "model Inner (name : Id) : IsaDefs = {
  instruction $name : F = R(d) := Outt
  encoding $name = {}  assembly $name = mnemonic }
model Outer () : IsaDefs = { $Inner(X)  $Inner(Y) }
$Outer()",
    );
    let expected = "\
error: there is no value `Outt`
   --> test.vadl:9:35
   |
 9 |   instruction $name : F = R(d) := Outt
   |                                   ^^^^
10 |   encoding $name = {}  assembly $name = mnemonic }
11 | model Outer () : IsaDefs = { $Inner(X)  $Inner(Y) }
   |                              --------- in this expansion
12 | $Outer()
   | -------- in this expansion
   |
   = help: did you mean `Out`?";
    assert_eq!(try_load(&text).unwrap_err().to_string(), expected);
}

#[test]
fn several_errors_come_at_once() {
    let syntax = errors(
        "constant X = )\nformat G : Bits<8> = { a : Bits<8> b }\nregistr Q : Word\nconstant Y = 1",
    );
    assert_eq!(syntax.len(), 3, "{syntax:?}");
    let meaning =
        errors(&(instruction("A := R(0)") + "using T = Wrod  constant K = T2  constant L = K"));
    assert_eq!(meaning.len(), 3, "{meaning:?}");
}

#[test]
fn misspelt_names_get_suggestions() {
    for (definitions, suggestion) in [
        (instruction("R(dd) := 0"), "d"),
        (instruction("let total = A in B := totl"), "total"),
        (instruction("A := VADL::cls0(A)"), "cls"),
        (instruction("let r, s = VADL::adds(A, B) in C := s.cary"), "carry"),
        (instruction("A := E::Frist") + "enumeration E = { First }", "First"),
        (instruction("{}").replace("op =", "opp ="), "op"),
        ("using T = word".to_owned(), "Word"),
        ("using T = Sint<8>".to_owned(), "SInt"),
        ("instructoin X : F = {}".to_owned(), "instruction"),
        ("model Long () : IsaDefs = {}  $Lnog()".to_owned(), "Long"),
    ] {
        assert_error(&description(&definitions), &[&format!("did you mean `{suggestion}`?")]);
    }
}

#[test]
fn lexical_errors_are_placed() {
    for (text, expected) in [
        ("constant X = \"open", "never closed"),
        ("/* /* */", "never closed"),
        ("constant X = '\\q'", "unknown escape"),
        ("constant X = 0x", "not a number"),
        ("constant X = 12ab", "not a number"),
        ("constant X = é", "found `é`"),
        ("instruction set architecture X = {", "to match this"),
    ] {
        assert_error(text, &[expected, "test.vadl:1:"]);
    }
}

#[test]
fn encodings_must_be_told_apart() {
    let pair = |first: &str, second: &str| {
        description(&format!(
            "format Long : Bits<32> = {{ k : Bits<16>, op : Bits<4>, rest : Bits<12> }}
             instruction X : F = A := 1  encoding X = {{ {first} }}  assembly X, Y = mnemonic
             instruction Y : {second}"
        ))
    };
    assert_error(
        &pair("op = 1", "F = A := 2  encoding Y = { op = 1 }"),
        &["`Y` has the same encoding as `X`"],
    );
    assert_error(&pair("op = 1", "Long = A := 1  encoding Y = { op = 1 }"), &["the same encoding"]);
    assert_warning(
        &pair("op = 1, d = 0", "F = A := 2  encoding Y = { op = 1, n = 0 }"),
        "overlaps",
    );
    load_whole(&pair("op = 1", "F = A := 2  encoding Y = { op = 1, d = 0 }"));
    load_whole(&pair("op = 1", "F = A := 1  encoding Y = { op = 1 }"));
    load_whole(&pair("op = 1", "F = A := 2  [select when : d = n(3..0)] encoding Y = { op = 1 }"));
}

#[test]
fn a_description_cannot_steer_the_terminal() {
    for text in ["import \"\\u001b[2J\"::X", "constant \u{1b}[2J \u{9b}1m = 1"] {
        let shown = try_load(text).unwrap_err().render(false);
        assert!(!shown.contains(['\u{1b}', '\u{9b}']), "{shown:?}");
    }
    assert!(try_load("?").unwrap_err().render(true).contains('\u{1b}'));
}
