//! How the host governs a module: small memories, fuel, imports and instances.

use ccgen_tests::programs::source_folder;
use ccgen_tests::{Folder, Run, TARGETS, repository, shared, tool};
use object::{Object, ObjectSymbol};
use rayon::prelude::*;

const GCC: &str = "aarch64-linux-gnu-gcc";

#[test]
fn firmware_governs_one_instance_or_several() {
    let (Some(_), Some(_)) = (tool(GCC), tool("qemu-aarch64")) else { return };
    for (options, define) in
        [("", ""), ("--instances", "-DSEVERAL"), ("--instances --opt size", "-DSEVERAL")]
    {
        let sources = source_folder().join("firmware");
        let script = format!(
            "set -e
             ccgen lower --isa aarch64 {sources:?}/control.wat --emit obj -o control.o --header control.h \
               --import-prefix offered_ --max-memory 1K --library-stack 4K --fuel 100000 {options}
             {GCC} -O1 -static -Wall -Werror -I. {define} {sources:?}/control.c control.o -o program
             qemu-aarch64 program"
        );
        let finished = Folder::default().shell(&script).finish();
        assert_eq!((finished.status, &*finished.stderr), (Some(0), ""), "{options}");
    }
}

/// A machine with eight registers has none to pin.
#[test]
fn instances_keep_apart_on_every_machine() {
    let library = r#"(module (memory 1) (memory 16 (pagesize 1)) (global (mut i32) (i32.const 0))
        (func (export "add") (param i32) (result i32)
          (global.set 0 (i32.add (global.get 0) (local.get 0)))
          (i32.store8 (i32.const 3) (i32.add (i32.load8_u (i32.const 3)) (local.get 0)))
          (i32.store8 1 (i32.const 3) (i32.add (i32.load8_u 1 (i32.const 3)) (local.get 0)))
          (i32.add (global.get 0) (i32.add (i32.load8_u (i32.const 3)) (i32.load8_u 1 (i32.const 3))))))"#;
    let eight = repository().join("tests/machines/eight.vadl").display().to_string();
    TARGETS.par_iter().copied().chain([eight.as_str()]).for_each(|target| {
        let word = if ["rv64im", "aarch64", "ftmx"].contains(&target) { "i64" } else { "i32" };
        let caller = format!(
            "function %__ccgen_main() {{
                ss0 = explicit_slot 128, align = 8
                ss1 = explicit_slot 128, align = 8
                ss2 = explicit_slot 8, align = 8
                fn0 = %wasm_init({word} uext) -> i32 sext
                fn1 = %wasm_add({word} uext, i32 sext, {word} uext) -> i32 sext
                fn2 = %__ccgen_exit(i32 sext)
            block0:
                v0 = stack_addr.{word} ss0
                v1 = stack_addr.{word} ss1
                v2 = stack_addr.{word} ss2
                v3 = call fn0(v0)
                v4 = call fn0(v1)
                v5 = iconst.i32 7
                v6 = call fn1(v0, v5, v2)
                v7 = call fn1(v1, v5, v2)
                v8 = call fn1(v0, v5, v2)
                v9 = load.i32 aligned v2
                call fn2(v9)
                return
            }}"
        );
        let folder = Folder::with(&[("library.wat", library), ("caller.clif", &caller)]);
        let script = format!(
            "set -e
             ccgen lower --isa {target} library.wat --instances --max-memory 16 --library-stack 1K --emit obj -o library.o
             ccgen lower --isa {target} caller.clif --emit obj -o caller.o
             ccgen link --isa {target} caller.o library.o -o program
             ccgen run --isa {target} program"
        );
        folder.shell(&script).fails(42);
    });
}

#[test]
fn fuel_stops_every_way_of_running_on() {
    let doubling = String::from_iter(
        (0..60).map(|n| format!("(func $f{n} (call $f{0}) (call $f{0}))", n + 1)),
    );
    let bodies = [
        ("", "(loop (br 0))"),
        ("", "(loop (loop (br_table 0 1 (i32.load (i32.const 0)))))"),
        ("(func $f (return_call $f))", "(call $f)"),
        ("(table funcref (elem $f)) (func $f (return_call_indirect (i32.const 0)))", "(call $f)"),
        (&format!("{doubling} (func $f60)"), "(call $f0)"),
        ("(tag) (func $f (throw 0))", "(loop (try_table (catch_all 0) (call $f)))"),
        ("", "(loop (memory.fill (i32.const 0) (i32.const 1) (i32.const 65536)) (br 0))"),
    ];
    bodies.par_iter().zip(TARGETS.par_iter().chain(&TARGETS)).for_each(
        |((items, body), target)| {
            let text = format!("(module (memory 1) {items} (func (export \"_start\") {body}))");
            let line = format!("run --isa {target} m.wat --fuel 10000 --max-steps 300000");
            let message = Folder::with(&[("m.wat", &text)]).ccgen(&line).fails(134);
            assert!(message.contains("out of fuel"), "{text}: {message}");
        },
    );
}

#[test]
fn fuel_is_about_the_number_of_operations_even_past_a_word() {
    // A turn has 5 operators, and with `pad` 20,005.
    let counts = |pad: usize| {
        let padding = "(drop (i32.const 0))".repeat(pad);
        format!(
            "(module (func (export \"f\") (param i32)
           (loop {padding} (br_if 0 (local.tee 0 (i32.sub (local.get 0) (i32.const 1)))))))"
        )
    };
    let folder = Folder::with(&[("short.wat", &counts(0)), ("long.wat", &counts(10_000))]);
    for (file, turns, operations) in [("short", 1000, 5000u64), ("long", 500_000, 10_002_500_000)] {
        let run = |fuel| {
            folder.ccgen(&format!("run --isa rv32im {file}.wat --fuel {fuel} --invoke f {turns}"))
        };
        run(operations + operations / 100).succeeds();
        run(operations - operations / 100).fails(134);
    }
    // A loop of a known length pays when it is entered.
    let known = counts(0).replace("(loop", "(local.set 0 (i32.const 1000)) (loop");
    folder.write("known.wat", known);
    folder.ccgen("run --isa rv32im known.wat --fuel 5050 --invoke f 0").succeeds();
    folder.ccgen("run --isa rv32im known.wat --fuel 4950 --invoke f 0 --max-steps 200").fails(134);
    let refusal = folder.ccgen("lower --isa rv32im short.wat --fuel 3G").fails(1);
    assert!(refusal.contains("at most 2147483647"), "{refusal}");
    folder.copy("examples/gcd.clif");
    assert!(
        folder
            .ccgen("lower --isa rv32im examples/gcd.clif --fuel 9")
            .fails(1)
            .contains("--max-steps")
    );
}

#[test]
fn only_as_much_memory_exists_as_is_given() {
    let script = r#"(module (memory 2) (data (i32.const 99) "a")
          (func (export "load") (param i32) (result i32) (i32.load8_u (local.get 0)))
          (func (export "far") (result i32) (i32.load8_u (i32.const 100)))
          (func (export "fill") (param i32) (memory.fill (i32.const 0) (i32.const 0) (local.get 0)))
          (func (export "grow") (param i32) (result i32) (memory.grow (local.get 0))))
        (assert_return (invoke "load" (i32.const 99)) (i32.const 97))
        (assert_trap (invoke "load" (i32.const 100)) "out of bounds memory access")
        (assert_trap (invoke "far") "out of bounds memory access")
        (assert_trap (invoke "fill" (i32.const 101)) "out of bounds memory access")
        (assert_return (invoke "grow" (i32.const 0)) (i32.const 2))
        (assert_return (invoke "grow" (i32.const 1)) (i32.const -1))"#;
    let folder = Folder::with(&[
        ("small.wast", script),
        ("data.wat", "(module (memory 1) (data (i32.const 1024) \"a\"))"),
    ]);
    let summary = folder.ccgen("test --isa rv32im small.wast --max-memory 100").succeeds();
    assert_eq!(summary, "6 passed, 0 failed, 0 skipped\n");
    assert!(
        folder
            .ccgen("lower --isa rv32im data.wat --max-memory 1K")
            .fails(1)
            .contains("--global-base")
    );
}

#[test]
fn a_memory_that_is_larger_than_the_board_can_be_allowed() {
    let folder = Folder::with(&[("large.wat", "(module (memory 100))")]);
    let lower = "lower --isa tricore large.wat --emit obj -o large.o";
    let refusal = folder.ccgen(lower).fails(1);
    assert!(refusal.contains("6553600 bytes") && refusal.contains("--max-memory"), "{refusal}");
    folder.ccgen(&format!("{lower} --max-memory 7M")).succeeds();
}

#[test]
fn a_prefix_confines_imports_and_its_absence_is_warned_of() {
    let Some(cases) = shared("cases/wasm") else { return };
    let folder = Folder::default();
    let lower = |options| {
        let mut lower = folder.ccgen(&format!("lower --isa aarch64 --emit obj -o m.o {options}"));
        lower.arg(cases.join("import-capture.wat")).finish()
    };
    let warnings = lower("").stderr;
    assert!(warnings.contains("`putchar`") && warnings.contains("`unlocked`"), "{warnings}");
    assert_eq!(lower("--import-prefix my_").stderr, "");
    assert_eq!(undefined_symbols(&folder.read("m.o")), ["my_putchar", "my_unlocked"]);
    assert_eq!(lower("--import-prefix a-b").status, Some(1));
}

fn undefined_symbols(object: &[u8]) -> Vec<String> {
    let object = object::File::parse(object).unwrap();
    let undefined = object.symbols().filter(|symbol| symbol.is_undefined());
    let mut names = Vec::from_iter(undefined.map(|symbol| symbol.name().unwrap().to_owned()));
    names.sort();
    names
}

#[test]
fn the_header_declares_every_undefined_symbol() {
    let Some(cases) = shared("cases/wasm") else { return };
    TARGETS.par_iter().for_each(|target| {
        for case in ["header-hostcalls.wat", "frame-refused-divs.wat"] {
            let folder = Folder::default();
            let line =
                format!("lower --isa {target} --emit obj -o m.o --header m.h --import-prefix my_");
            folder.ccgen(&line).arg(cases.join(case)).succeeds();
            let header = String::from_utf8(folder.read("m.h")).unwrap();
            for symbol in undefined_symbols(&folder.read("m.o")) {
                assert!(header.contains(&format!(" {symbol}(")), "{target}, {symbol}: {header}");
            }
        }
    });
}
