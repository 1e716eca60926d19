//! Inputs as people save them, wrong inputs, and outputs that appear whole or not at all.

use ccgen_tests::{Folder, Run, repository};

const RULES: &str = ";; Only a comment, with an accent: é.\n";

/// What `clang -c` makes: it imports its memory, and has a section for the linker.
const UNLINKED: &[u8] =
    b"\0asm\x01\0\0\0\x02\x18\x01\x03env\x0f__linear_memory\x02\0\0\0\x09\x07linking\x02";

fn original(path: &str) -> String {
    std::fs::read_to_string(repository().join(path)).unwrap()
}

/// The same text as several editors save it. `comment` starts a comment in its language.
fn saved_forms(text: &str, comment: &str) -> Vec<(&'static str, Vec<u8>)> {
    let accented = format!("{comment} Grüße, café\n{text}");
    let windows = accented.replace('\n', "\r\n");
    let units = || "\u{feff}".encode_utf16().chain(windows.encode_utf16());
    vec![
        ("CRLF", windows.clone().into()),
        ("byte order mark", format!("\u{feff}{text}").into()),
        ("UTF-16 LE", units().flat_map(u16::to_le_bytes).collect()),
        ("UTF-16 BE", units().flat_map(u16::to_be_bytes).collect()),
        ("Latin-1", accented.chars().map(|letter| letter as u8).collect()),
        ("tabs, no final newline", text.replace("\n  ", "\n\t").trim_end().into()),
    ]
}

#[test]
fn programs_give_the_same_however_they_are_saved() {
    let folder = Folder::default();
    let assembly =
        folder.ccgen("lower --isa rv32im").arg(repository().join("examples/gcd.clif")).succeeds();
    let programs = [
        (original("examples/gcd.clif"), ";", "MY FILE.CLIF", "lower --emit obj"),
        (original("examples/hello.wat"), ";;", "MY FILE.WAT", "lower --emit obj"),
        (assembly, "#", "MY FILE.S", "asm"),
    ];
    for (text, comment, name, command) in programs {
        let build = |bytes: &[u8]| {
            folder.write(name, bytes);
            folder.ccgen(command).args(["--isa", "rv32im", name, "-o", "out put.o"]).succeeds();
            folder.read("out put.o")
        };
        let plain = build(text.as_bytes());
        for (form, bytes) in saved_forms(&text, comment) {
            assert!(build(&bytes) == plain, "{name} with {form}");
        }
    }
}

#[test]
fn a_description_and_its_rules_give_the_same_however_they_are_saved() {
    let folder = Folder::default();
    folder.copy("examples/gcd.clif");
    folder.ccgen("new plain.vadl").succeeds();
    let lower = |isa: &str| folder.ccgen("lower examples/gcd.clif --isa").arg(isa).succeeds();
    let (plain, text) =
        (lower("plain.vadl"), String::from_utf8(folder.read("plain.vadl")).unwrap());
    for ((form, bytes), (_, rules)) in
        saved_forms(&text, "//").into_iter().zip(saved_forms(RULES, ";;"))
    {
        folder.write("my chip/MY CHIP.VADL", bytes);
        folder.write("my chip/MY CHIP.ISLE", rules);
        assert_eq!(lower("my chip/MY CHIP.VADL"), plain, "{form}");
    }
    folder.write("my chip/MY CHIP.ISLE", "\r\n(rule");
    let message = folder.ccgen("check --isa").arg("my chip/MY CHIP.VADL").fails(1);
    assert!(message.contains("MY CHIP.ISLE:2"), "{message}");
}

#[test]
fn standard_input_is_told_apart_by_content() {
    let folder = Folder::default();
    folder.copy("examples");
    assert_eq!(
        folder.shell("ccgen run --isa rv32im - < examples/hello.wat").succeeds(),
        "Hello, world!\n"
    );
    let tested = folder.shell("ccgen test --isa rv32im - < examples/gcd.clif").succeeds();
    assert_eq!(tested, "2 passed, 0 failed, 0 skipped\n");
}

#[test]
fn a_wrong_input_gets_a_message_with_its_place_and_no_output() {
    let cases: [(&[u8], &str); 12] = [
        (b"function %f() {\nblock0:\n    v4000000000 = iconst.i8 0\n}", "limit"),
        (b"function %f() {\nblock0:\n    v0 = frobnicate\n}", "input:3"),
        (b"\nfunction %f() -> i32 {\nblock0:\n    return\n}", "input:2"),
        (b"function %f() {\nblock0:\n    return v7\n}", "input:"),
        (b"(module\n  (func i32.frobnicate))", "input:2"),
        (b"(module (func (result i32)))", "at byte"),
        (b"\0asm\x01\0\0\0\x01\x7f", "at byte"),
        (b"\0asm\x0d\0\x01\0", "component"),
        (UNLINKED, "link"),
        (b"#include <stdio.h>\nint main(void) { return 0; }\n", "clang --target=wasm32-wasi"),
        (b"", "has no function"),
        (b"\x89PNG\r\n\x1a\n\0\0\0", "not a text file"),
    ];
    let folder = Folder::default();
    for (bytes, expected) in cases {
        folder.write("input", bytes);
        let message = folder.ccgen("lower --isa rv32im input -o out").fails(1);
        assert!(message.contains(expected) && !message.contains("panicked"), "{message}");
        assert_eq!(folder.names(), ["input"]);
    }
    folder.write("bad.vadl", "instruction set architecture A = {\n  register X : Bots<8>\n}");
    folder.copy("examples/gcd.clif");
    let message = folder.ccgen("lower --isa bad.vadl examples/gcd.clif -o out").fails(1);
    assert!(message.contains("bad.vadl:2"), "{message}");
    assert!(folder.ccgen("lower --isa rv32 examples/gcd.clif").fails(1).contains("rv32im"));
    assert!(!folder.path("out").exists());
}

#[test]
fn an_executable_for_another_machine_is_recognised() {
    let folder = Folder::default();
    folder.copy("examples/hello.wat");
    folder.ccgen("lower --isa aarch64 examples/hello.wat --emit exe -o hello").succeeds();
    assert!(folder.ccgen("run --isa rv64im hello").fails(1).contains("machine"));
}

#[test]
fn a_write_that_fails_keeps_the_old_file() {
    let folder = Folder::with(&[("out", "old")]);
    folder.copy("examples/hello.wat");
    let lower = "ccgen lower --isa rv32im examples/hello.wat";
    // Past the size limit a write fails as on a full disk or, by default, raises a signal.
    let message = folder.shell(&format!("trap '' XFSZ; ulimit -f 1; {lower} -o out")).fails(1);
    assert!(message.contains("cannot write `out`"), "{message}");
    let killed = folder.shell(&format!("ulimit -c 0 -f 1; {lower} -o out; exit $?")).finish();
    assert!(killed.status > Some(128), "{killed:?}");
    assert_eq!(folder.read("out"), b"old");
    assert_eq!(folder.names(), ["examples", "out"]);
    assert!(folder.shell(&format!("{lower} > /dev/full")).fails(1).contains("standard output"));
}

#[test]
fn an_interrupt_at_any_time_leaves_the_old_file_or_the_whole_new_one() {
    let folder = Folder::with(&[("long.wat", &ccgen_tests::shapes::many_functions(300))]);
    let lower = "lower --isa rv32im long.wat -o out";
    let start = std::time::Instant::now();
    folder.ccgen(lower).succeeds();
    let (time, whole) = (start.elapsed().as_secs_f64(), folder.read("out"));
    let interrupt = |tenths: u32| {
        folder.write("out", "old");
        let delay = time * f64::from(tenths) / 10.0;
        folder.shell(&format!("timeout --signal INT {delay:.4} \"$CCGEN\" {lower}")).finish();
        assert_eq!(folder.names(), ["long.wat", "out"]);
        let left = folder.read("out");
        assert!(left == b"old" || left == whole);
        left != whole
    };
    assert!((1..=10).map(interrupt).filter(|&was_in_time| was_in_time).count() > 0);
}

#[test]
fn a_closed_pipe_ends_a_command_quietly() {
    let folder = Folder::default();
    folder.copy("examples/hello.wat");
    for command in ["lower", "run"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut command = folder.ccgen(&format!("{command} --isa rv32im examples/hello.wat"));
        assert_eq!(command.stdout(writer).fails(141), "");
    }
}

#[test]
fn nothing_of_the_users_is_overwritten() {
    let text = original("examples/gcd.clif");
    let folder =
        Folder::with(&[("my.vadl", "mine"), ("gcd.clif", &text), ("crate/Cargo.toml", "mine")]);
    assert!(folder.ccgen("new my.vadl").fails(1).contains("exists"));
    assert!(
        folder.ccgen("lower --isa rv32im gcd.clif -o ./gcd.clif").fails(1).contains("is an input")
    );
    assert!(folder.ccgen("generate --isa rv32im -o crate").fails(1).contains("Cargo.toml"));
    assert_eq!([folder.read("my.vadl"), folder.read("crate/Cargo.toml")], [b"mine"; 2]);
    assert_eq!(folder.read("gcd.clif"), text.as_bytes());
}
