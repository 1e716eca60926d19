//! Tests and WebAssembly on machines with 16-bit addresses.

use ccgen::settings::Opt;
use ccgen::target::Target;
use ccgen_tests::campaign::c::{self, Source};
use ccgen_tests::campaign::{Subject, Way, smith};
use ccgen_tests::programs::{CLANG, source_folder};
use ccgen_tests::small::TARGETS;
use ccgen_tests::small::benchmark::{Costs, Machine};
use ccgen_tests::{Folder, Run, narrowing, tool};
use std::sync::LazyLock;

/// Each takes seconds to derive.
static LOADED: LazyLock<[Target; 2]> =
    LazyLock::new(|| TARGETS.map(|it| Target::load(it, None).unwrap()));

fn subjects(way: Way) -> Vec<Subject> {
    LOADED.iter().map(|target| Subject::of(target.clone(), way).unwrap()).collect()
}

#[test]
fn narrowing_changes_no_result() {
    narrowing::run(0..400).assert_passed(300);
}

#[test]
fn narrowing_crosses_calls_globals_and_loops_only_where_values_fit() {
    let module = r#"(module (memory 1)
        (global $small (mut i32) (i32.const 0)) (global $large (mut i32) (i32.const 0))
        (func $fits (param i32 i32) (result i32) (local $i i32)
          (loop (global.set $small (local.get $i))
                (br_if 0 (i32.ne (local.tee $i (i32.add (local.get $i) (i32.const 1))) (local.get 0))))
          (i32.store (local.get 1) (global.get $small))
          (i32.sub (global.get $small) (i32.const 300)))
        (func $outgrows (param i32) (result i32)
          (global.set $large (i32.add (global.get $large) (local.get 0)))
          (i32.div_u (global.get $large) (i32.const 3)))
        (func (export "f") (param i32) (result i32)
          (i32.add (call $fits (i32.add (i32.and (local.get 0) (i32.const 255)) (i32.const 1)) (local.get 0))
                   (call $outgrows (local.get 0)))))"#;
    let folder = Folder::with(&[("m.wat", module)]);
    let lower = |memory: &str| {
        let line = format!(
            "lower --isa msp430 m.wat --emit clif --opt size --max-memory 1K --memory {memory}"
        );
        folder.ccgen(&line).succeeds()
    };
    let (flat, checked) = (lower("flat"), lower("checked"));
    assert!(flat.contains("function %fits(i16, i16) -> i16"), "{flat}");
    assert!(flat.contains("function %outgrows(i32) -> i32"), "{flat}");
    // The check needs all of an address.
    assert!(checked.contains("function %fits(i16, i32) -> i16"), "{checked}");
}

#[test]
fn a_value_stays_whole_down_a_chain_of_calls_too_long_to_follow() {
    let link = |it| {
        format!(
            "(func (param i32) (result i32) (call {it} (i32.add (local.get 0) (i32.const 500))))"
        )
    };
    let module = format!(
        r#"(module (func (export "f") (result i32) (call 1 (i32.const 1))) {}
             (func (param i32) (result i32) (i32.div_u (local.get 0) (i32.const 1))))
           (assert_return (invoke "f") (i32.const 75001))"#,
        String::from_iter((2..152).map(link))
    );
    subjects(Way::default())[0].run_script("chain.wast", &module).assert_passed(1);
}

#[test]
fn no_index_wraps_round_to_pass_a_check() {
    let text = std::fs::read_to_string(source_folder().join("small_sandbox.wast")).unwrap();
    for opt in [Opt::None, Opt::Size] {
        for subject in subjects(Way { opt, ..Way::default() }) {
            subject
                .run_script("small_sandbox.wast", &text)
                .assert_passed(text.matches("(assert_").count());
        }
    }
}

#[test]
fn flat_memory_uses_the_low_half_of_an_address() {
    let module = r#"(module (memory 1) (data (i32.const 4) "\2a")
        (func (export "f") (param i32) (result i32) (i32.load8_u (local.get 0))))"#;
    let folder = Folder::with(&[("m.wat", module)]);
    let line = "run --isa msp430 m.wat --max-memory 100 --invoke f";
    assert_eq!(folder.ccgen(&format!("{line} --memory flat -- 0x30004")).succeeds(), "42\n");
    assert!(
        folder.ccgen(&format!("{line} -- 0x30004")).fails(134).contains("out of bounds memory")
    );
}

#[test]
fn a_program_that_does_not_fit_is_refused_with_its_sizes() {
    let module = |inside: &str| {
        format!(r#"(module (memory 2) {inside} (func (export "_start") (drop (global.get 0))))"#)
    };
    let stack =
        |top: u32| module(&format!("(global $__stack_pointer (mut i32) (i32.const {top}))"));
    let frame = |name: &str, callee: &str| {
        format!(
            "function %{name}() {{\nss0 = explicit_slot 30000\nfn0 = %{callee}()\nblock0:\n\
             v0 = stack_addr.i32 ss0\ncall fn0()\nstore v0, v0\nreturn\n}}\n"
        )
    };
    let long = "(i64.store (i32.const 0) (i64.const 0x1111222233334444))".repeat(1700);
    let folder = Folder::with(&[
        ("high.wat", &stack(66560)),
        ("low.wat", &stack(1024)),
        ("long.wat", &format!(r#"(module (memory 1) (func (export "_start") {long}))"#)),
        ("data.wat", &module(r#"(global i32 (i32.const 0)) (data (i32.const 16) "x")"#)),
        (
            "frame.clif",
            &(frame("main", "second") + &frame("second", "third") + &frame("third", "third")),
        ),
    ]);
    let cases: [(&str, &[&str]); 8] = [
        ("long.wat --max-memory 1K --opt none", &["the code does not fit", "`_start_2` takes"]),
        ("low.wat", &["131072 bytes of memory", "reach byte 1024", "--max-memory"]),
        (
            "high.wat --max-memory 8K",
            &["byte 66560", "8192 bytes exist", "-z stack-size", "--global-base"],
        ),
        (
            "low.wat --max-memory 63K",
            &["does not fit", "bytes of code", "64528 of WebAssembly's memory"],
        ),
        ("low.wat --max-memory 1M", &["limit is 64512"]),
        ("low.wat --max-memory 1K --memory-base 0", &["RAM starts at 0x200", "registers"]),
        (
            "data.wat --max-memory 1K --memory-base 0 --memory flat",
            &["byte 16", "--global-base=512"],
        ),
        ("frame.clif", &["left for the stack", "needs 900"]),
    ];
    for (input, parts) in cases {
        let message =
            folder.ccgen(&format!("lower --isa msp430 --emit exe -o out {input}")).fails(1);
        assert!(parts.iter().all(|part| message.contains(part)), "{input}: {message}");
        assert!(!folder.path("out").exists());
    }
}

#[test]
fn tests_run_in_pieces_and_only_what_cannot_fit_is_skipped() {
    let mut clif = String::new();
    // Their frames fit one at a time, and the calls of the first are more than the address space holds.
    for (name, bytes, calls) in [("many", 8, 5000), ("large", 30_000, 2), ("vast", 70_000, 1)] {
        clif += &format!(
            "function %{name}(i16) -> i16 {{\nss0 = explicit_slot {bytes}\nblock0(v0: i16):\n\
             v1 = stack_addr.i32 ss0\nstore v0, v1\nv2 = iadd v0, v0\nreturn v2\n}}\n"
        );
        clif.extend((0..calls).map(|it| format!("; run: %{name}({it}) == {}\n", 2 * it)));
    }
    clif += "function %nested(i16) -> i16 {\nss0 = explicit_slot 32000\nfn1 = %large(i16) -> i16\nblock0(v0: i16):\nv1 = stack_addr.i32 ss0\n\
         store v0, v1\nv2 = call fn1(v0)\nv3 = load.i16 v1\nv4 = iadd v2, v3\nreturn v4\n}\n\
         function %too_deep(i16) -> i16 {\nss0 = explicit_slot 9000\nfn0 = %nested(i16) -> i16\nblock0(v0: i16):\n\
         v1 = stack_addr.i32 ss0\nstore v0, v1\nv2 = call fn0(v0)\nv3 = load.i16 v1\nv4 = iadd v2, v3\nreturn v4\n}\n\
         ; run: %too_deep(1) == 4\n; run: %too_deep(2) == 8\n";
    let twice = |it| {
        format!("(assert_return (invoke \"twice\" (i32.const {it})) (i32.const {}))\n", 2 * it)
    };
    let wast = format!(
        r#"(module (func (export "twice") (param i32) (result i32) (i32.add (local.get 0) (local.get 0))))
           {}
           (module (memory 1) (func (export "load") (param i32) (result i32) (i32.load8_u (local.get 0))))
           (assert_return (invoke "load" (i32.const 9)) (i32.const 0))
           (assert_return (invoke "load" (i32.const 65535)) (i32.const 0))
           (assert_return (invoke "load" (i32.const 9)) (i32.const 0))"#,
        String::from_iter((0..5000).map(twice))
    );
    let folder = Folder::with(&[("a.clif", &clif), ("b.wast", &wast)]);
    let report = folder.ccgen("test --isa msp430 a.clif").succeeds();
    assert!(report.ends_with("5002 passed, 0 failed, 3 skipped\n"), "{report}");
    assert!(
        report.contains("70000 bytes needs 32-bit addresses")
            && report.contains("memory is too small")
    );
    for memory in ["checked", "flat"] {
        let report =
            folder.ccgen(&format!("test --isa msp430 b.wast --memory {memory}")).succeeds();
        assert!(report.ends_with("5002 passed, 0 failed, 1 skipped\n"), "{report}");
    }
}

#[test]
fn c_with_16_bit_pointers_governs_a_library() {
    let Some(_) = tool(CLANG) else { return };
    let sources = source_folder().join("firmware");
    for (target, flags) in TARGETS.into_iter().zip(["", "-mmcu=atmega1284p"]) {
        let script = format!(
            "set -e
             ccgen lower --isa {target} {sources:?}/small.wat --emit obj -o library.o --header small.h \
               --import-prefix offered_ --max-memory 256 --fuel 100000
             {CLANG} --target={target} {flags} -Os -nostdlibinc -I. -c {sources:?}/small.c
             ccgen link --isa {target} small.o library.o -o program
             ccgen run --isa {target} program"
        );
        Folder::default().shell(&script).succeeds();
    }
}

#[test]
fn random_modules_and_c_programs_agree_with_other_engines() {
    let (Some(_), Some(_)) = (tool(CLANG), tool("csmith")) else { return };
    let mut sources = Vec::from_iter(c::samples().unwrap().into_iter().step_by(21));
    sources.extend((1..4).map(Source::Csmith));
    let checked = subjects(Way::default());
    smith::run(0..8, &checked).assert_passed(10);
    c::run(&sources, &checked).assert_passed(10);
    c::run(&sources, &subjects(Way { flat: true, opt: Opt::Size, ..Way::default() }))
        .assert_passed(10);
}

#[test]
fn code_stays_near_clangs() {
    let (Some(_), Some(_)) = (tool(CLANG), tool("avr-gcc")) else { return };
    for (target, loaded) in TARGETS.iter().zip(&*LOADED) {
        let machine = Machine::new(loaded.clone()).unwrap();
        for program in ["crc", "filter", "sort"] {
            let [ours, native] = machine.measure(program).unwrap().each_ref().map(Costs::total);
            let is_near = 2 * ours.instructions <= 3 * native.instructions
                && 2 * ours.bytes <= 3 * native.bytes;
            assert!(is_near, "{program} on {target}: {ours:?}, and clang {native:?}");
        }
    }
}

#[test]
fn the_stack_takes_the_larger_side_of_a_memory_at_a_fixed_address() {
    for base in ["0x2000", "0xe000"] {
        let mut command = ccgen_tests::ccgen();
        command.args(["run", "--isa", "msp430", "--max-memory", "1K", "--memory-base", base]);
        let printed = command.arg(ccgen_tests::repository().join("examples/hello.wat")).succeeds();
        assert_eq!(printed, "Hello, world!\n");
    }
}

#[test]
fn a_module_calls_an_intrinsic_on_16_bit_registers() {
    let module = r#"(module (import "ccgen:isa" "swpb_r" (func $swap (param i32) (result i32)))
        (func (export "f") (param i32) (result i32) (call $swap (local.get 0))))"#;
    let folder = Folder::with(&[("m.wat", module)]);
    let printed = folder.ccgen("run --isa msp430 m.wat --invoke f -- 0x701ff").succeeds();
    assert_eq!(printed, format!("{}\n", 0xff01));
    let header = folder.ccgen("intrinsics --isa msp430").succeeds();
    assert!(header.contains("uint16_t isa_swpb_r(uint16_t);"), "{header}");
}

#[test]
fn a_script_that_counts_on_a_page_of_growth_is_skipped() {
    let script = r#"(module (memory 0)
            (func (export "grow") (drop (memory.grow (i32.const 1))))
            (func (export "size") (result i32) (memory.size)))
        (assert_return (invoke "size") (i32.const 0))
        (assert_return (invoke "grow"))
        (assert_return (invoke "size") (i32.const 1))
        (module (memory i64 0) (func (export "grow") (result i64) (memory.grow (i64.const 1))))
        (assert_return (invoke "grow") (i64.const 0))"#;
    let summary = Folder::with(&[("s.wast", script)]).ccgen("test --isa msp430 s.wast").succeeds();
    assert!(summary.ends_with(" passed, 0 failed, 2 skipped\n"), "{summary}");
}
