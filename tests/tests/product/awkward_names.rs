//! Names stay text in assembly, C, JSON and the terminal.

use ccgen_tests::{Folder, Run, tool};

/// As they are written in a WAT string.
const NAMES: [&str; 8] =
    [r#"a\"b"#, r"a\nb", r"a\1b[31m", "*/ // # ;", r"back\\", "while", "a0", r"\u{202e}x"];

fn module(start: &str) -> String {
    let function = |(number, name)| {
        format!(
            "(func $f{number} (@name \"{name}\") (export \"{name}\") (param i32) (result i32)
               (if (i32.eqz (local.get 0)) (then unreachable))
               (if (i32.gt_u (local.get 0) (i32.const 1))
                 (then (drop (call $f{number} (i32.sub (local.get 0) (i32.const 1))))))
               (i32.const {number}))"
        )
    };
    format!("(module {} {start})", String::from_iter(NAMES.iter().enumerate().map(function)))
}

fn assert_inert(text: &str) {
    assert!(!text.contains(['\x1b', '\u{202e}']), "{text:?}");
}

#[test]
fn in_assembly_and_a_c_header() {
    let folder = Folder::with(&[("library.wat", &module(""))]);
    folder.ccgen("lower --isa rv32im library.wat -o library.s --header library.h").succeeds();
    folder.ccgen("lower --isa rv32im library.wat --emit obj -o direct.o").succeeds();
    folder.ccgen("asm --isa rv32im library.s -o assembled.o").succeeds();
    let code = |name: &str| {
        use object::{Object, ObjectSection};
        let bytes = folder.read(name);
        let file = object::File::parse(&*bytes).unwrap();
        file.section_by_name(".text").unwrap().data().unwrap().to_vec()
    };
    assert!(code("direct.o") == code("assembled.o"));
    for name in ["library.s", "library.h"] {
        assert_inert(&String::from_utf8(folder.read(name)).unwrap());
    }
    let Some(clang) = tool("clang-19") else { return };
    let mut compile = std::process::Command::new(clang);
    compile.args(["-fsyntax-only", "-Werror", "-xc"]).arg(folder.path("library.h")).succeeds();
}

#[test]
fn in_a_report_a_trace_and_a_trap() {
    let call = |number| format!("(drop (call $f{number} (i32.const 3)))");
    let calls = String::from_iter((0..NAMES.len()).map(call));
    let start = format!("(func (export \"_start\") {calls} (drop (call $f2 (i32.const 0))))");
    let folder = Folder::with(&[("program.wat", &module(&start))]);
    let run = "run --isa rv32im program.wat --opt none --trace --stats --report report.json";
    assert_inert(&folder.ccgen(run).fails(134));
    let report = String::from_utf8(folder.read("report.json")).unwrap();
    assert_inert(&report);
    let report: serde_json::Value = serde_json::from_str(&report).unwrap();
    assert!(report["by_function"].as_object().unwrap().len() > NAMES.len());
}

#[test]
fn in_messages_about_files() {
    let name = "a\x1b[2J\"b";
    let folder = Folder::with(&[(name, "function %f() {\n\x1b[31m oops")]);
    for command in ["lower --isa rv32im", "test --isa rv32im", "check --isa", "check --json --isa"]
    {
        let finished = folder.ccgen(command).arg(name).finish();
        assert_eq!(finished.status, Some(1));
        assert_inert(&(finished.stdout + &finished.stderr));
    }
}

#[test]
fn in_the_rules_and_the_crate_of_a_description() {
    let folder = Folder::default();
    folder.copy("examples/gcd.clif");
    let name = "rule \"x\"\n;) fn.vadl";
    folder.ccgen("new").arg(name).succeeds();
    let tested = folder.ccgen("test examples/gcd.clif --isa").arg(name).succeeds();
    assert_eq!(tested, "2 passed, 0 failed, 0 skipped\n");
    folder.ccgen("generate -o crate --isa").arg(name).succeeds();
    let manifest = String::from_utf8(folder.read("crate/Cargo.toml")).unwrap();
    assert!(manifest.contains("name = \"ccgen-isa-rule-x-fn\""), "{manifest}");
}
