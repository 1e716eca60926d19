//! Code in a memory of its own, and code addresses that are shifted.

use crate::support::*;
use ccgen_model::{Expr, Fixup, InstructionId, Site};

/// A machine with 16-bit addresses and this indirect call, to which a test adds its own definitions.
fn small(target: &str, definitions: &str) -> String {
    let call = format!(
        "instruction Call : F = {{ R(0) := PC.next  PC := {target} }}
         encoding Call = {{ op = 2 }}  assembly Call = mnemonic"
    );
    description(&(call + "\n" + definitions)).replace("Bits<32>", "Bits<16>")
}

const CODE: &str = "[holds code] memory P : Word -> Bits<8>\n";

#[test]
fn only_assembly_reads_the_memory_for_code_and_nothing_writes_it() {
    let isa = load_whole(&small("R(d)", &(CODE.to_owned() + &instruction("A := P(R(d))"))));
    assert!(isa.code_is_apart() && named(&isa, "I").traits.assembly_only);
    assert_eq!(isa.data_base(), 0x1_0000);
    let plain = load_whole(&small("R(d)", &instruction("A := M(R(d))")));
    assert!(!plain.code_is_apart() && !named(&plain, "I").traits.assembly_only);
    let store = small("R(d)", &(CODE.to_owned() + &instruction("P(R(d)) := A")));
    assert_warning(&store, "a store to the memory for code");
}

#[test]
fn memories_that_no_executable_could_hold_are_refused() {
    let based = |base| format!("[elf data base : {base}] {}", small("R(d)", CODE));
    assert_eq!(load_whole(&based(0x80_0000)).data_base(), 0x80_0000);
    assert_error(&based(0x8000), &["a positive multiple of 2^16"]);
    assert_error(&format!("[elf data base : 0x10000] {}", small("R(d)", "")), &["[holds code]"]);
    assert_error(&small("R(d)", &CODE.replace("Word", "Bits<12>")), &["must have 16 bits"]);
    assert_error(&small("R(d)", &CODE.replace("Bits<8>", "Word")), &["addressed in bytes"]);
    assert_error(&description(CODE), &["at most 24 bits"]);
    assert_error(
        &small("R(d)", "").replace("memory M", "[holds code] memory M"),
        &["none holds data"],
    );
}

#[test]
fn the_indirect_call_shows_how_code_addresses_are_shifted() {
    for (target, shift) in [
        ("R(d)", 0),
        ("(R(d) + n as Word) & 0xfffe", 0),
        ("R(d) + R(n as Bits<4>)", 0),
        ("R(d) << 1", 1),
        ("(A, B) * 2", 1),
    ] {
        assert_eq!(load_whole(&small(target, "")).code_shift(), shift, "{target}");
    }
}

#[test]
fn a_shifted_relocation_is_found_or_made_up() {
    let relocations = "relocation low(s : Word) -> Bits<8> = s(7..0)
        relocation high(s : Word) -> Bits<8> = s(15..8)
        relocation word_low(s : Word) -> Bits<8> = s(8..1)\n";
    let mut isa =
        load_whole(&small("R(d) << 1", &(relocations.to_owned() + &instruction("A := n"))));
    let [low, high, word_low] = [0, 1, 2].map(|it| Some(ccgen_model::RelocationId(it)));
    assert_eq!([low, high, None].map(|it| isa.shifted_relocation(it, 1)), [word_low, None, None]);

    let instruction = InstructionId::new(1);
    let fields =
        isa[instruction].graph.nodes.iter().position(|it| matches!(it.expr, Expr::Field(_)));
    let operand = ccgen_model::ExprId::new(fields.unwrap());
    isa.add_shifted_relocations([low, high, None].map(|relocation| Fixup {
        instruction,
        operand,
        relocation,
    }));
    let values = [low, high, None].map(|plain| {
        isa.relocations[isa.shifted_relocation(plain, 1).unwrap().index()]
            .value_at(Site::new(0x8642, 0))
    });
    assert_eq!((values, isa.relocations.len()), ([0x21, 0x43, 0x4321], 5));
}
