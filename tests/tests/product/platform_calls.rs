//! Calls agree with each platform's C convention, or are refused.

use ccgen_tests::programs::CLANG;
use ccgen_tests::signatures::{PLATFORMS, Toolchain};
use ccgen_tests::{Finished, Folder, Run, TARGETS, shared, small, tool};

#[test]
fn random_signatures_agree_with_gcc_and_clang() {
    for (platform, seed) in PLATFORMS.iter().zip([2, 0, 1, 0, 2].into_iter().cycle()) {
        let Some(toolchain) = Toolchain::find(platform) else { continue };
        let failures =
            toolchain.trial(seed, if small::TARGETS.contains(&platform.isa) { 12 } else { 60 });
        assert!(failures.is_empty(), "{}", failures.join("\n"));
    }
}

fn lower(isa: &str, clif: &str) -> Finished {
    Folder::with(&[("f.clif", clif)]).ccgen(&format!("lower --isa {isa} f.clif")).finish()
}

#[track_caller]
fn assembly(isa: &str, clif: &str) -> String {
    let finished = lower(isa, clif);
    assert_eq!(finished.status, Some(0), "{finished:?}");
    finished.stdout
}

#[track_caller]
fn assert_refused(isa: &str, clif: &str, message: &str) {
    let finished = lower(isa, clif);
    assert!(finished.status == Some(1) && finished.stderr.contains(message), "{finished:?}");
}

/// A function that returns the last of its `count` arguments.
fn last_of(count: usize, ty: &str, convention: &str) -> String {
    let parameters = Vec::from_iter((0..count).map(|n| format!("v{n}: {ty}"))).join(", ");
    let (types, last) = (vec![ty; count].join(", "), count - 1);
    format!(
        "function %f({types}) -> {ty} {convention} {{\nblock0({parameters}):\nreturn v{last}\n}}"
    )
}

#[test]
fn another_platforms_convention_is_refused_in_a_definition_and_in_a_call() {
    for convention in ["apple_aarch64", "windows_fastcall", "winch", "probestack"] {
        let message = format!("the calling convention `{convention}` is not supported");
        assert_refused("rv64im", &last_of(1, "i64", convention), &message);
        let caller =
            format!("function %f() {{\nfn0 = %g() {convention}\nblock0:\ncall fn0()\nreturn\n}}");
        assert_refused("rv32im", &caller, &message);
    }
}

#[test]
fn a_compatible_convention_is_accepted_only_in_single_registers() {
    let own = assembly("aarch64", &last_of(8, "i8", "system_v"));
    assert_eq!(assembly("aarch64", &last_of(8, "i8", "apple_aarch64")), own);
    // Apple packs these on the stack, and does not start this one at an even register.
    for clif in [last_of(10, "i8", "apple_aarch64"), last_of(1, "i128", "apple_aarch64")] {
        assert_refused("aarch64", &clif, "only where each argument and result takes one register");
    }
}

/// Exits with the last byte of a structure that is passed by value.
fn structure_program(word: &str, convention: &str) -> String {
    format!(
        "function %last({word} sarg(19)) -> i8 {convention} {{
        block0(v0: {word}):
            v1 = load.i8 v0+18
            return v1
        }}
        function %main() -> i8 {{
            ss0 = explicit_slot 19
            fn0 = %last({word} sarg(19)) -> i8 {convention}
        block0:
            v0 = stack_addr.{word} ss0
            v1 = iconst.i8 42
            store v1, v0+18
            v2 = call fn0(v0)
            return v2
        }}"
    )
}

#[test]
fn a_structure_on_the_stack_is_refused_only_where_c_has_it_elsewhere() {
    for isa in TARGETS {
        let word = ccgen_tests::targets::pointer_type(isa).to_string();
        assert_refused(
            isa,
            &structure_program(&word, "system_v"),
            "pass its fields or its address",
        );
        let folder = Folder::with(&[("f.clif", &structure_program(&word, "fast"))]);
        folder.ccgen(&format!("run --isa {isa} f.clif")).fails(42);
    }
    let folder = Folder::with(&[("f.clif", &structure_program("i32", "system_v"))]);
    folder.copy("tests/machines/eight.vadl");
    folder.ccgen("run --isa tests/machines/eight.vadl f.clif").fails(42);
}

#[test]
fn aarch64_leaves_the_platform_register_alone() {
    let loads = String::from_iter((1..=30).map(|n| format!("v{n} = load.i64 v0+{}\n", 8 * n)));
    let stores = String::from_iter((1..=30).map(|n| format!("store v{n}, v0+{}\n", 800 - 16 * n)));
    let clif = format!("function %f(i64) {{\nblock0(v0: i64):\n{loads}fence\n{stores}return\n}}");
    let text = assembly("aarch64", &clif);
    assert!(text.contains("x17") && text.contains("x28") && !text.contains("x18"), "{text}");
}

/// Stored objects may be at the other end, so reserving or freeing a register must not move these.
#[test]
fn fast_calls_keep_their_registers() {
    for (isa, count, register, stack) in
        [("aarch64", 14, "x14", "[sp]"), ("ftmx", 34, "r57", "*+ar9,")]
    {
        let text = assembly(isa, &last_of(count, "i64", "fast"));
        assert!(text.contains(register), "{text}");
        let text = assembly(isa, &last_of(count + 1, "i64", "fast"));
        assert!(text.contains(stack), "{text}");
    }
}

#[test]
fn calls_share_the_copies_of_their_indirect_arguments() {
    let frame_bytes = |count: usize| {
        let calls =
            String::from_iter((1..=count).map(|n| format!("v{} = call fn0(v{n})\n", n + 1)));
        let head = "function %f(i128) -> i128 {\nfn0 = %g(i128) -> i128\nblock0(v1: i128):";
        let text = assembly("rv32im", &format!("{head}\n{calls}return v{}\n}}", count + 1));
        let (_, rest) = text.split_once("addi sp, sp, -").expect("it has a frame");
        rest.lines().next().unwrap().parse::<u32>().unwrap()
    };
    assert_eq!(frame_bytes(20), frame_bytes(2));
}

#[test]
fn a_tricore_library_takes_and_returns_pointers_in_address_registers() {
    let library = r#"(module (memory 1) (data (i32.const 0) "\15")
        (func (export "add") (param i32 i32) (result i32) (i32.add (local.get 0) (local.get 1))))"#;
    // What a C compiler makes of the header, with `uext` for each pointer.
    let caller = "function %__ccgen_main() -> i32 {
        ss0 = explicit_slot 4
        fn0 = %wasm_init() -> i32
        fn1 = %wasm_memory(i32 uext) -> i32 uext
        fn2 = %wasm_add(i32, i32, i32 uext) -> i32
    block0:
        v0 = call fn0()
        v1 = stack_addr.i32 ss0
        v2 = call fn1(v1)
        v3 = uload8.i32 v2
        v4 = load.i32 aligned v1
        v5 = iconst.i32 65536
        v6 = isub v4, v5
        v7 = iadd v3, v6
        v8 = call fn2(v3, v7, v1)
        v9 = load.i32 aligned v1
        return v9
    }";
    let folder = Folder::with(&[("library.wat", library), ("caller.clif", caller)]);
    for input in ["library.wat -o library.o", "caller.clif -o caller.o"] {
        folder.ccgen(&format!("lower --isa tricore --emit obj {input}")).succeeds();
    }
    folder.ccgen("link --isa tricore caller.o library.o -o program").succeeds();
    folder.ccgen("run --isa tricore program").fails(42);
}

#[test]
fn a_header_declares_the_host_calls_in_use_with_integer_arguments() {
    let library = r#"(module
        (import "wasi_snapshot_preview1" "fd_write" (func $write (param i32 i32 i32 i32) (result i32)))
        (memory 1)
        (func (export "say") (result i32)
            (call $write (i32.const 1) (i32.const 0) (i32.const 1) (i32.const 8))))"#;
    let folder = Folder::with(&[("library.wat", library)]);
    folder.ccgen("lower --isa tricore library.wat -o library.s --header library.h").succeeds();
    let header = String::from_utf8(folder.read("library.h")).unwrap();
    let write = "intptr_t __ccgen_write(uintptr_t fd, uintptr_t address, uintptr_t length);";
    assert!(header.contains(write) && !header.contains("__ccgen_read"), "{header}");
}

#[test]
fn a_linkage_area_serves_as_the_home_area_of_mips() {
    let (Some(cases), Some(_), Some(_), Some(_)) =
        (shared("cases"), tool(CLANG), tool("ld.lld-19"), tool("qemu-mips"))
    else {
        return;
    };
    let read = |name: &str| std::fs::read_to_string(cases.join(name)).unwrap();
    let description = read("machines/mips32.vadl");
    let start = "int main(void);
        void __start(void) {
            register int status __asm__(\"$4\") = main();
            __asm__ volatile(\"li $2, 4246; syscall\" :: \"r\"(status));
        }";
    let folder = Folder::with(&[
        ("o32.vadl", &description.replace("[even pairs]", "[even pairs] [linkage area : 16]")),
        ("f.clif", &read("calls/mips-o32.clif")),
        ("main.c", &read("calls/mips-o32.c")),
        ("start.c", start),
    ]);
    let flags =
        "--target=mips-linux-gnu -O1 -mno-abicalls -fno-pic -ffreestanding -nostdlib -static";
    let script = format!(
        "set -e
        ccgen lower --isa o32.vadl f.clif --emit obj -o f.o
        {CLANG} {flags} -fuse-ld=lld start.c main.c f.o -o program
        qemu-mips program"
    );
    folder.shell(&script).fails(47);
}

#[test]
fn a_linkage_area_must_be_whole_words() {
    let description = "import rv32im::{RV32IM}
        instruction set architecture Mine extending RV32IM = {}
        [linkage area : 6] application binary interface Odd for Mine = { stack pointer = sp }";
    let errors =
        Folder::with(&[("mine.vadl", description)]).ccgen("check --isa mine.vadl").fails(1);
    assert!(errors.contains("a whole number of words of 4 bytes"), "{errors}");
}
