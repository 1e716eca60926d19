//! The assembler, the disassembler and the linker, as libraries.

use ccgen_link::{Input, LinkOptions, assemble, disassemble, link, raw_image};
use ccgen_model::{Isa, Placed};
use ccgen_object::{
    Binding, Executable, Format, Object, Patch, Place, Reference, Section, SectionKind, Symbol,
};
use ccgen_tests::{TARGETS, repository};
use std::sync::LazyLock;

fn built_in(name: &str) -> Isa {
    let target = ccgen_isa_specs::find(name).unwrap();
    let files = Vec::from_iter(target.files.iter().map(|file| (file.name, file.text)));
    ccgen_vadl::load_files(target.description().name, &files, None).unwrap().isa
}

static BUILT_IN: LazyLock<[Isa; 6]> = LazyLock::new(|| TARGETS.map(built_in));

fn format_of(name: &str) -> Format<'static> {
    Format::for_description(&BUILT_IN[TARGETS.iter().position(|&it| it == name).unwrap()])
}

fn test_machines() -> Vec<Isa> {
    let paths = std::fs::read_dir(repository().join("tests/machines"))
        .unwrap()
        .map(|it| it.unwrap().path());
    let paths = paths.filter(|path| path.extension().is_some_and(|it| it == "vadl"));
    paths.filter_map(|path| Some(ccgen_vadl::load_path(&path, None).ok()?.isa)).collect()
}

#[track_caller]
fn assembled(format: &Format, text: &str) -> Object {
    assemble(format, "test.s", text).unwrap_or_else(|errors| panic!("{errors}"))
}

#[track_caller]
fn code(format: &Format, text: &str) -> Vec<u8> {
    assembled(format, text).sections.swap_remove(0).bytes
}

#[track_caller]
fn refusal(format: &Format, text: &str) -> String {
    assemble(format, "test.s", text).expect_err(text).to_string()
}

fn linked(format: &Format, texts: &[&str], options: &LinkOptions) -> Result<Executable, String> {
    let inputs = texts
        .iter()
        .zip(1..)
        .map(|(text, n)| Input { name: format!("{n}.o"), object: assembled(format, text) });
    link(format, inputs.collect(), options).map_err(|errors| errors.to_string())
}

/// Every instruction, a few times over, with fields that are random, small or extreme.
fn random_code(isa: &Isa, rng: &mut fastrand::Rng) -> Object {
    let mut section = Section::new(".text", SectionKind::Code);
    for instruction in &isa.instructions {
        for _ in 0..6 {
            let mut value = |width| {
                [rng.u64(..), rng.u64(..), rng.u64(..4), u64::MAX][rng.usize(..4)]
                    & ccgen_model::mask(width) as u64
            };
            let fields =
                Vec::from_iter(instruction.fields.iter().map(|field| value(field.width())));
            let holds =
                |id| instruction.graph.evaluate(id, &mut Placed { fields: &fields, pc: 0 }) != 0;
            if instruction.is_selected(&fields) && !instruction.undefined_when.is_some_and(holds) {
                instruction.encode(&fields, isa.big_endian, &mut section.bytes);
            }
        }
    }
    Object { sections: vec![section], symbols: Vec::new() }
}

#[test]
fn every_instruction_assembles_from_its_own_text() {
    let mut rng = fastrand::Rng::with_seed(8);
    let machines = test_machines();
    assert!(machines.len() >= 5);
    for (index, isa) in BUILT_IN.iter().chain(&machines).enumerate() {
        let (format, object) = (Format::for_description(isa), random_code(isa, &mut rng));
        let text = disassemble(&format, &object);
        assert!(code(&format, &text) == object.sections[0].bytes, "{}", isa.name);
        // Only bits that the text does not show need raw bytes. The test machines have many.
        let raw = Vec::from_iter(text.lines().filter(|line| line.contains(".byte")));
        assert!(
            index >= TARGETS.len() || raw.len() * 10 < text.lines().count(),
            "{}: {raw:#?}",
            isa.name
        );
    }
}

#[test]
fn an_offset_with_a_separate_sign_may_be_negative() {
    let isa =
        ccgen_vadl::load_path(&repository().join("tests/machines/status.vadl"), None).unwrap().isa;
    assert_eq!(code(&Format::for_description(&isa), "ldrb r8, [r0, #-3]"), [3, 0, 0x18, 0x20]);
}

#[test]
fn any_bytes_come_back_from_their_disassembly() {
    let mut rng = fastrand::Rng::with_seed(9);
    for isa in BUILT_IN.iter() {
        let bytes = Vec::from_iter((0..1001).map(|_| rng.u8(..)));
        let object = Object {
            sections: vec![Section { bytes, ..Section::new(".text", SectionKind::Code) }],
            symbols: Vec::new(),
        };
        let format = Format::for_description(isa);
        assert!(
            code(&format, &disassemble(&format, &object)) == object.sections[0].bytes,
            "{}",
            isa.name
        );
    }
}

#[test]
fn start_up_code_survives_elf_and_text() {
    for name in TARGETS {
        let format = format_of(name);
        let object = assembled(&format, ccgen_isa_specs::find(name).unwrap().startup().unwrap());
        let options = LinkOptions {
            host_stubs: vec!["__ccgen_main".into()],
            rom: true,
            ..LinkOptions::default()
        };
        let image =
            |object| link(&format, vec![Input { name: name.into(), object }], &options).unwrap();
        let read = Object::from_elf(&format, &object.to_elf(&format).unwrap()).unwrap();
        let rewritten = assembled(&format, &disassemble(&format, &read));
        let program = image(object);
        let reread = Executable::from_elf(&format, &program.to_elf(&format).unwrap()).unwrap();
        for other in [image(read), image(rewritten), reread] {
            assert_eq!(
                (other.entry, other.segments()),
                (program.entry, program.segments()),
                "{name}"
            );
        }
    }
}

#[test]
fn a_branch_is_short_until_its_label_is_too_far() {
    let format = format_of("tricore");
    let size = |gap: usize, hint| {
        code(&format, &format!("j .Lend {hint}\n.zero {gap}\n.Lend:")).len() - gap
    };
    assert_eq!([size(252, ""), size(254, "")], [2, 4]);
    let long = Object {
        sections: vec![Section {
            bytes: vec![0x1d, 0, 2, 0],
            ..Section::new(".text", SectionKind::Code)
        }],
        symbols: Vec::new(),
    };
    let text = disassemble(&format, &long);
    assert!(text.contains("j .L1") && text.contains("[as "), "{text}");
    assert_eq!(code(&format, &text), long.sections[0].bytes);
}

#[test]
fn faults_in_assembly_are_named_at_their_lines() {
    let format = format_of("rv64im");
    for (text, expected) in [
        ("nop\nadi a0, a0, 1", "did you mean `add`?\n  --> test.s:2\n   | adi a0, a0, 1"),
        ("addi a0, a0", "it is written `addi <register>, <register>, <number>`"),
        ("addi a0, a0, 2048", "2048 is out of range"),
        ("slli a0, a0, -1", "-1 is out of range"),
        ("li a0, 0x80000000", "2147483648 is out of range"),
        ("beq a0, a1, 3", "3 is out of range, or misaligned"),
        ("beqz a0, far\n.zero 2000000\nfar:", "`far` is 2000004 bytes away"),
        ("a:\na:", "duplicate symbol `a`, first defined on line 1"),
        ("j .Lnowhere", "undefined label `.Lnowhere`"),
        ("j 1f", "undefined label `1`"),
        (".byte 256", "256 does not fit in 8 bits"),
        (".word 1 / 0", "divides by zero"),
        (".set a, b\n.set b, a", "in terms of itself"),
        (".bss\n.byte 1", "`.bss` can hold only zeros"),
        (".frob", "unknown directive `.frob`"),
        ("addi a0, a0, %pcrel_lo(x)", "the other part"),
        (".rept 2\nnop", "never closed"),
        (".macro m\nm\n.endm\nm", "limit of 64 levels"),
        (".rept 1000000\n.rept 1000000\n.endr\n.endr", "limit of 64 levels or 16 MiB"),
        (".zero 1 << 40", "limit of 256 MiB"),
        ("a: .zero 1 + b - a\nb:", "still changing"),
    ] {
        let message = refusal(&format, text);
        assert!(message.contains(expected), "{text}\n{message}");
    }
    assert!(
        refusal(&format, &format!(".word {}1", "(".repeat(100_000))).contains("at most 200 terms")
    );
}

#[test]
fn faults_in_a_link_are_named() {
    let format = format_of("rv64im");
    let fixed = ".section .at.0x7ffff800, \"aw\", @nobits\nhigh: .zero 4";
    for (texts, expected) in [
        (
            &[".globl _start\n_start: nop\ncall missing"][..],
            "undefined symbol `missing`, used by `_start`+0x4 of 1.o",
        ),
        (
            &[".globl _start\n_start:", ".globl _start\n_start:"],
            "duplicate symbol `_start`, defined in 1.o and in 2.o",
        ),
        (&["nop"], "undefined entry symbol `_start`"),
        (
            &[".globl _start\n_start: j far", ".zero 1 << 20\n.globl far\nfar:"],
            "`far` at 0x110004 is out of range",
        ),
        // The upper part would wrap to a negative address.
        (
            &[&format!(".globl _start\n_start: lui a0, %hi(high)\n{fixed}")],
            "`high` at 0x7ffff800 is out of range, or misaligned, for the relocation `hi` of LUI",
        ),
        (&[".globl _start\n_start: .half _start"], "for the 16-bit address"),
    ] {
        let message = linked(&format, texts, &LinkOptions::default()).expect_err(expected);
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn a_strong_definition_beats_a_weak_one_and_a_missing_weak_one_is_zero() {
    let texts = [".globl _start\n.weak f, g\n_start: .word f, g + 1\nf: nop", ".globl f\nf: nop"];
    let program = linked(&format_of("rv32im"), &texts, &LinkOptions::default()).unwrap();
    assert_eq!(program.segments()[0].bytes[..8], [0x0c, 0, 1, 0, 1, 0, 0, 0]);
}

#[test]
fn only_unused_sections_of_one_thing_are_dropped() {
    let parts =
        ["a", "b", "c"].map(|name| format!(".section .text.{name}\n.globl {name}\n{name}: "));
    let text = format!(
        ".globl _start\n_start: j a\nkept: nop\n{}j b\n{}ret\n{}j missing",
        parts[0], parts[1], parts[2]
    );
    let options = LinkOptions { drop_unused: true, ..LinkOptions::default() };
    let program = linked(&format_of("rv32im"), &[&text], &options).unwrap();
    assert_eq!(
        ["kept", "b", "c"].map(|name| program.symbol(name)),
        [Some(0x1_0004), Some(0x1_000c), None]
    );
    assert_eq!(program.code_bytes(), 16);
}

const VARIABLES: &str = ".globl _start\n_start: nop\n.data\nfirst: .byte 7\n.bss\n.zero 100\n.section .noinit.big\nbig: .zero 1 << 30";

#[test]
fn code_keeps_clear_of_a_section_at_a_fixed_address() {
    let format = format_of("rv64im");
    for base in [0, 0x8000, 0x2_0000, 0x9000_0000] {
        let options = LinkOptions {
            section_addresses: vec![(".noinit.big".into(), base)],
            ..LinkOptions::default()
        };
        let program = linked(&format, &[VARIABLES], &options).unwrap();
        assert_eq!(program.symbol("big"), Some(base));
        assert!(program.symbol("__stack_top").unwrap() < 1 << 31);
        assert!(
            program
                .segments()
                .windows(2)
                .all(|pair| pair[0].address + pair[0].size <= pair[1].address)
        );
        assert!(program.to_elf(&format).unwrap().len() < 30_000);
    }
}

#[test]
fn a_rom_holds_the_initial_values_and_memories_have_limits() {
    let format = format_of("rv32im");
    let (code_memory, data_memory) = (Some((0x2000_0000, 0x1000)), Some((0x8000_0000, 0x1000)));
    let options = LinkOptions { code_memory, data_memory, rom: true, ..LinkOptions::default() };
    let program = linked(&format, &[&VARIABLES.replace("1 << 30", "64")], &options).unwrap();
    let at = |name| program.symbol(name).unwrap();
    assert_eq!(
        [at("first"), at("__data_start"), at("__data_load")],
        [0x8000_0000, 0x8000_0000, 0x2000_0010]
    );
    assert!(
        at("__bss_end") <= at("__stack_bottom")
            && at("__stack_top") <= at("big")
            && at("big") + 64 <= 0x8000_1000
    );
    assert_eq!(
        raw_image(&program).unwrap()[..17],
        [0x13, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 7]
    );
    let message = linked(&format, &[VARIABLES], &options).unwrap_err();
    assert!(
        message.contains("`.noinit.big` of 1073741824 bytes does not fit in the memory for data"),
        "{message}"
    );
}

#[test]
fn hostile_names_stay_names() {
    let names = [
        "a b",
        "q\"\\",
        "x\n.byte 1",
        "#;//",
        "/*",
        "\x1b[31m",
        "é",
        "sp",
        "a0",
        "x0",
        "d15",
        "R10",
        "1f",
        ".",
        "",
        ".L1",
        "lsl",
        "twice",
        "twice",
    ];
    for isa in BUILT_IN.iter() {
        let format = Format::for_description(isa);
        let mut object = Object {
            sections: vec![Section::new("odd \"name\"\n", SectionKind::Data)],
            symbols: Vec::new(),
        };
        for (symbol, name) in names.into_iter().enumerate() {
            let offset = 4 * symbol as u64;
            let binding = if name == "twice" { Binding::Local } else { Binding::Global };
            object.symbols.push(Symbol {
                name: name.into(),
                binding,
                place: Place::Section(0, offset),
                ..Symbol::default()
            });
            object.sections[0].bytes.extend([0; 4]);
            object.sections[0].references.push(Reference {
                offset,
                patch: Patch::Address(4),
                symbol,
                addend: -3,
                partner: None,
            });
        }
        let text = disassemble(&format, &object);
        assert!(text.chars().all(|it| it == '\n' || matches!(it, ' '..='~')), "{text}");
        let again = assembled(&format, &text);
        let section = again.section("odd \"name\"\n").unwrap();
        assert_eq!(section.references.len(), names.len());
        for (reference, name) in section.references.iter().zip(names) {
            let symbol = &again.symbols[reference.symbol];
            assert_eq!((symbol.place, reference.addend), (Place::Section(1, reference.offset), -3));
            assert!(symbol.name == name || name == "twice", "{name:?} became {:?}", symbol.name);
        }
    }
}

#[test]
fn mutated_assembly_and_elf_never_panic() {
    let (mut accepted, mut refused) = (0, 0);
    for (seed, name) in TARGETS.into_iter().enumerate() {
        let counts = ccgen_tests::assembly_mutation::run(&format_of(name), name, seed as u64, 150);
        (accepted, refused) = (accepted + counts.0, refused + counts.1);
    }
    assert!(accepted > 50 && refused > 50, "{accepted} accepted, {refused} refused");
}
