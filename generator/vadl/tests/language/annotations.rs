//! Our own annotations.

use crate::support::*;
use ccgen_model::{Pipeline, Platform, RelocationKind, Traits, WideArguments};

#[test]
fn on_the_instruction_set() {
    let base = r##"[triple : "a-b-c"] [elf machine : 7] [elf flags : 8] [elf absolute32 : 1] [elf absolute64 : 2]
        [elf relative32 : 3] [comment string : "#"] [code memory : 0, 16] [data memory : 16, 4 * 8]
        [scratch memory : 64, 8] [call depth : 9] [issue slot : "alu", 2] [issue slot : "load", 1] [bundle field : "p"]"##;
    let text = description("").replace("memory M", "[alignment : 4] memory M");
    let isa = load_whole(&format!(
        "{base} {text} [elf machine : 70] instruction set architecture X extending Test = {{}}"
    ));
    let platform = Platform {
        triple: Some("a-b-c".into()),
        elf_machine: Some(70),
        elf_flags: 8,
        elf_absolute_32: Some(1),
        elf_absolute_64: Some(2),
        elf_relative_32: Some(3),
        comment: Some("#".into()),
        code_memory: Some((0, 16)),
        data_memory: Some((16, 32)),
        scratch_memory: Some((64, 8)),
        call_depth: Some(9),
        access_alignment: Some(4),
        ..isa.platform.clone()
    };
    assert_eq!(isa.platform, platform);
    assert_eq!(
        isa.pipeline,
        Pipeline {
            slots: vec![("alu".into(), 2), ("load".into(), 1)],
            bundle_field: Some("p".into()),
            ..Pipeline::default()
        }
    );
}

#[test]
fn on_instructions_also_from_before_a_model() {
    let annotations = r#"[trap] [fence] [atomic] [inexact float] [assigned encoding] [alignment : 2]
        [elf relocation : 9] [latency : 3] [delay cycles : 4] [slot : "b"] [cycles : d + 1]"#;
    let text = description(&format!(
        "model M () : IsaDefs = {{ {} }} {annotations} $M()",
        instruction("{}")
    ));
    let isa = load_whole(&format!(r#"[issue slot : "a", 1] [issue slot : "b", 1] {text}"#));
    let found = named(&isa, "I");
    let Traits {
        trap,
        fence,
        atomic,
        inexact_float,
        assigned_encoding,
        alignment,
        elf_relocation,
        ..
    } = found.traits;
    assert!(trap && fence && atomic && inexact_float && assigned_encoding);
    assert_eq!((alignment, elf_relocation), (Some(2), Some(9)));
    assert_eq!(
        (found.timing.result_delay, found.timing.branch_delay, found.timing.slot),
        (2, 4, Some(1))
    );
    assert_eq!(
        found
            .graph
            .evaluate(found.timing.cycles.unwrap(), &mut Before(&isa, &State::default(), &[5, 0])),
        6
    );
}

#[test]
fn on_registers_relocations_and_the_abi() {
    let text = description(
        r#"[dwarf : 32] [name prefix : "%q"] register Q : Bits<1> -> Word
           [paired] [elf relocation : 1] [elf relocation : 2, "F"] [syntax : ":lo:", ""]
           relocation low(s : Word, at : Word) -> Word = s - at"#,
    );
    let abi =
        "[even pairs] [backfill] [packed stack] [reserved : R(1), k{0..0}] [struct return : R(8)]
        application binary interface Abi for Test = { alias register k0 = R(2) }";
    let isa = load_whole(&(text + abi));
    let (file, low, abi) =
        (isa.files.last().unwrap(), &isa.relocations[0], isa.abi.as_ref().unwrap());
    assert_eq!(
        (file.dwarf_base, &file.names[1][..]),
        (Some(32), &["%q1".to_owned(), "Q1".to_owned()][..])
    );
    assert_eq!(
        (low.kind, &low.elf[..]),
        (RelocationKind::Paired, &[(None, 1), (Some("F".into()), 2)][..])
    );
    assert_eq!(low.syntax, Some((":lo:".into(), String::new())));
    assert_eq!(abi.wide, WideArguments { even: true, backfill: true, packed: true });
    assert_eq!((abi.reserved.len(), abi.struct_return.unwrap().index), (2, 8));
}

#[test]
fn unknown_ones_are_warnings_and_wrong_values_errors() {
    let annotated = |annotation: &str| description(&format!("{annotation} {}", instruction("{}")));
    assert_warning(&annotated("[latancy : 2]"), "did you mean `latency`?");
    assert_warning(&annotated("[anything at all : ? {1} ]"), "is unknown");
    assert_warning(&annotated("[relative]"), "means nothing here");
    load_whole(&annotated("[skip pruning] [add operands : d]"));
    assert_error(&annotated("[latency]"), &["takes 1 value"]);
    assert_error(&annotated("[latency : 300]"), &["300 is not an unsigned number of 8 bits"]);
    assert_error(&annotated("[alignment : 3]"), &["power of two"]);
    assert_error(&annotated("[slot : \"x\"]"), &["no issue slot `x`"]);
    assert_error(
        &format!("[code memory : 1, 1 << 32] {}", description("")),
        &["past the last address"],
    );
}

#[test]
fn a_relocation_s_syntax_may_be_a_template() {
    let text = description(r#"[syntax : "%{}({})"] relocation low(s : Word) -> Word = s"#);
    assert_eq!(load_whole(&text).relocations[0].syntax, Some(("%low(".into(), ")".into())));
}
