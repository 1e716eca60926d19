//! The ABI section.

use crate::support::*;
use ccgen_model::{Callable, InstructionId, PseudoId, Register};

fn with_abi(lines: &str) -> String {
    let own = instruction("R(d) := n as Word")
        + "[zero : Z(0)] alias register Z = R  pseudo instruction Call = {}  assembly Call = ''";
    format!("{}\napplication binary interface Abi for Test = {{\n{lines}\n}}", description(&own))
}

fn indices(registers: &[Register]) -> Vec<u16> {
    registers.iter().map(|register| register.index).collect()
}

#[test]
fn every_line_is_read() {
    let isa = load_whole(&with_abi(
        "size_t type = unsigned long  int max type = signed int  long width = 64  pointer width = 32
         pointer align = 32  long align = 32
         alias register a0 = R(2)  alias register a1 = R(3)  alias register s0 = Z(8)  alias register s1 = R(9)
         [preferred alias] alias register fp = R(8)
         callee saved = [R(10), fp, s{0..1}]  caller saved = [a{1..0}]
         function argument = a{0..1}  return value = a0
         [alignment : 16] stack pointer = R(15)  frame pointer = fp  return address = R(1)
         global pointer = R(4)  thread pointer = R(5)
         special call instruction = Call  special return instruction = I
         special absolute address load instruction = Call  special local address load instruction = Call
         pseudo global address load instruction = Call
         constant sequence (d : Bits<4>, v : SInt<8>) = { I{d = d, n = v} }
         constant sequence (d : Bits<4>, v : UInt<8>) = {}
         register adjustment sequence (d : Bits<4>, s : Bits<4>, v : SInt<8>) = {}",
    ));
    let abi = isa.abi.as_ref().unwrap();
    let roles = [abi.stack_pointer, abi.frame_pointer, abi.return_address].map(Option::unwrap);
    assert_eq!((indices(&roles), abi.stack_alignment), (vec![15, 8, 1], Some(16)));
    let lists = [&abi.callee_saved, &abi.caller_saved, &abi.arguments, &abi.results, &abi.reserved];
    assert_eq!(lists.map(|list| indices(list)), [&[10, 8, 9][..], &[3, 2], &[2, 3], &[2], &[4, 5]]);
    assert_eq!(
        [abi.call, abi.absolute_address, abi.local_address, abi.global_address],
        [Some(Callable::Pseudo(PseudoId(0))); 4]
    );
    assert_eq!(abi.ret, Some(Callable::Instruction(InstructionId(0))));
    assert_eq!((abi.constant_sequences.len(), abi.adjustment_sequences.len()), (2, 1));
    assert!(isa.pseudos[abi.constant_sequences[0].index()].parameters[1].signed);
    assert_eq!(isa.files[0].names[8], ["fp", "s0", "R8", "Z8"]);
}

#[test]
fn the_section_and_each_line_are_optional() {
    assert_eq!(load("").abi, None);
    assert_eq!(load_whole(&with_abi("")).abi.unwrap().stack_pointer, None);
}

#[test]
fn the_abi_picks_the_instruction_set() {
    let text = with_abi("") + "instruction set architecture More extending Test = {}";
    assert_eq!(load_whole(&text).name, "Test");
    let two = text.clone() + "application binary interface Other for More = {}";
    assert_error(&two, &["several ABIs", "`Abi`, `Other` with `--abi NAME`"]);
    let chosen = |abi| ccgen_vadl::load_files("t", &[("t", &two)], Some(abi));
    assert_eq!(chosen("Other").unwrap().isa.name, "More");
    assert!(chosen("None").unwrap_err().to_string().contains("has no ABI `None`"));

    let extension = "import base::Test  instruction set architecture Mine extending Test = {}";
    let isa = ccgen_vadl::load_files("t", &[("t", extension), ("base", &text)], None).unwrap().isa;
    assert_eq!((&isa.name[..], &isa.abi.unwrap().name[..]), ("Mine", "Abi"));
}

#[test]
fn contradictions_are_reported() {
    for (lines, expected) in [
        ("stack pointer = Z(0)", "always reads as 0"),
        ("function argument = [R(1), Z(0)]", "always reads as 0"),
        (
            "stack pointer = R(2)  return value = [R(1), R(2)]",
            "`R2` is listed as both stack pointer and return value",
        ),
        ("stack pointer = R(2)  stack pointer = R(3)", "given twice"),
        ("stack pointer = M(0)", "not one fixed register"),
        ("special call instruction = Cal", "did you mean `Call`?"),
        ("special call instruction = R", "not an instruction"),
        ("constant sequence (d : Bits<4>) = { I{op = 1} }", "no open field `op`"),
    ] {
        assert_error(&with_abi(lines), &[expected]);
    }
    let isa = assert_warning(
        &with_abi("caller saved = R(1)  callee saved = [R(1), R(2)]"),
        "listed as both",
    );
    assert_eq!(indices(&isa.abi.unwrap().callee_saved), [2]);
    assert_warning(&with_abi("stack pionter = R(1)"), "did you mean `stack pointer`?");
    assert_warning(&with_abi("pointer width = 64"), "pointers have 32 bits");
}
