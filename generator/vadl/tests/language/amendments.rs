//! What an extension changes in its bases.

use crate::support::*;
use ccgen_model::Decoder;

fn extension(base: &str, own: &str) -> String {
    description(base) + &format!("\ninstruction set architecture More extending Test = {{ {own} }}")
}

#[test]
fn an_extension_annotates_what_it_inherits() {
    let base = format!("[latency : 2] {}", instruction("A := 1"));
    let isa = load_whole(&extension(
        &base,
        "constant SLOW = 5  [latency : SLOW] annotate I  [alignment : 4] annotate M",
    ));
    assert_eq!((named(&isa, "I").timing.result_delay, isa.platform.access_alignment), (4, Some(4)));
    assert_error(&extension(&base, "[trap] annotate J"), &["no base has a definition `J`"]);
    assert_warning(&extension(&base, "[dwarf : 1] annotate I"), "means nothing here");
}

#[test]
fn an_extension_removes_an_instruction_and_may_define_it_anew() {
    let base = instruction("A := 1");
    assert!(load_whole(&extension(&base, "remove I")).instructions.is_empty());
    let isa = load_whole(&extension(&base, &format!("remove I {}", instruction("A := 2"))));
    assert_eq!(run(&isa, "I", &[0, 0], &State::default()).get("A", 0), 2);
    assert_error(&extension(&base, "remove R"), &["no base has an instruction `R`"]);
}

#[test]
fn an_extension_that_is_not_chosen_changes_nothing() {
    let text = extension(&instruction("A := 1"), "remove I")
        + "application binary interface Abi for Test = { }";
    assert_eq!(load_whole(&text).instructions.len(), 1);
}

#[test]
fn a_replaceable_instruction_gives_up_its_name_or_its_encoding() {
    let base = format!("[replaceable] {} model Own () : Ex = {{ 1 }}", instruction("A := 1"));
    let same_name = format!("model Own () : Ex = {{ 2 }} {}", instruction("A := $Own()"));
    for own in [same_name.clone(), same_name.replace(" I ", " J ")] {
        let isa = load_whole(&extension(&base, &own));
        let decoded = Decoder::new(&isa).decode(&isa, &[0, 0x10]).unwrap();
        assert_eq!(
            run(&isa, &isa[decoded.instruction].name, &[0, 0], &State::default()).get("A", 0),
            2
        );
    }
    assert_error(&extension(&instruction("A := 1"), &instruction("A := 2")), &["defined twice"]);
}
