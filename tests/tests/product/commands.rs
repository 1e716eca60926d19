//! What `run`, `test`, `compare`, `check` and `explain` print, and their exit statuses.

use ccgen_tests::{Folder, Run, TARGETS, ccgen, tool};
use serde_json::{Value, json};

const FUNCTIONS: &str = "
function %divide(i32, i32) -> i32 {
block0(v0: i32, v1: i32):
    v2 = sdiv v0, v1
    return v2
}
; run: %divide(-6, 3) == -2
; run: %divide(1, 0) == 0
; run: %divide(6, 3) == 3
; run: %divide(6, 3) != 3
; print: %divide(8, 2)

function %swap(i128, f64, i8) -> i8, f64, i128 {
block0(v0: i128, v1: f64, v2: i8):
    return v2, v1, v0
}

function %zero() -> i32 {
block0:
    v0 = iconst.i32 0
    return v0
}
; run

function %half() -> i8 {
block0:
    v0 = f16const 0x1.0
    v1 = bitcast.i16 v0
    v2 = ireduce.i8 v1
    return v2
}
; run

function %wide_address() -> i8 {
    ss0 = explicit_slot 8
block0:
    v0 = stack_addr.i64 ss0
    v1 = load.i8 v0
    return v1
}
; run

function %forever() {
block0:
    jump block1
block1:
    jump block1
}
";

const EXPORTS: &str = r#"(module
  (func (export "mix") (param i64 f32) (result f32 i64) (local.get 1) (local.get 0))
  (func $fall (export "fall") unreachable))"#;

fn workplace() -> Folder {
    let folder = Folder::with(&[("f.clif", FUNCTIONS), ("exports.wat", EXPORTS)]);
    folder.copy("examples");
    folder
}

fn parse(text: impl AsRef<[u8]>) -> Value {
    let document: Value = serde_json::from_slice(text.as_ref()).unwrap();
    assert_eq!(document["format_version"], 1);
    document
}

#[test]
fn isas_lists_the_targets() {
    let listing = ccgen().arg("isas").succeeds();
    let names = listing.lines().filter_map(|line| line.split(' ').next());
    let names = Vec::from_iter(names);
    assert_eq!(names[..TARGETS.len()], TARGETS);
    assert!(["mips32", "rv32ec", "rv64gc"].iter().all(|name| names.contains(name)), "{listing}");
}

#[test]
fn a_program_prints_on_every_target() {
    let folder = workplace();
    for isa in TARGETS.map(str::to_uppercase) {
        let printed = folder.ccgen(&format!("run --isa {isa} examples/hello.wat")).succeeds();
        assert_eq!(printed, "Hello, world!\n");
    }
}

#[test]
fn the_clif_of_a_module_can_be_compiled_again() {
    let folder = workplace();
    folder.ccgen("lower --isa rv32im examples/hello.wat --emit clif -o hello.clif").succeeds();
    let assembly = folder.ccgen("lower --isa rv32im hello.clif").succeeds();
    assert!(assembly.contains("__ccgen_main:") && assembly.contains("__ccgen_write"), "{assembly}");
}

#[test]
fn numbered_functions_call_one_another() {
    let text = "function u0:7() -> i8 {\nblock0:\nv0 = iconst.i8 5\nreturn v0\n}\n\
                function u0:0() -> i8 {\nfn0 = u0:7() -> i8\nblock0:\nv0 = call fn0()\nreturn v0\n}";
    let folder = Folder::with(&[("numbered.clif", text)]);
    assert_eq!(folder.ccgen("run --isa rv32im numbered.clif --invoke u0:0").succeeds(), "5\n");
}

#[test]
fn invoke_prints_one_result_a_line() {
    let folder = workplace();
    let invoke = |rest: &str| folder.ccgen(&format!("run --isa rv32im {rest}"));
    assert_eq!(invoke("f.clif --invoke divide -- -0x10 4").succeeds(), "-4\n");
    let swapped = invoke("f.clif --invoke %swap -- 0x10000000000000001 2.5 255").succeeds();
    assert_eq!(swapped, "-1\n2.5\n18446744073709551617\n");
    assert_eq!(invoke("exports.wat --invoke mix -- -7 0.25").succeeds(), "0.25\n-7\n");
    assert!(invoke("f.clif --invoke divide -- 1").fails(1).contains("takes 2 argument"));
    assert!(invoke("f.clif --invoke divide -- 1 4294967296").fails(1).contains("4294967296"));
    assert!(invoke("f.clif --invoke divid").fails(1).contains("did you mean `divide`?"));
}

#[test]
fn a_trap_is_named_with_its_function() {
    let folder = workplace();
    let message = folder.ccgen("run --isa rv32im f.clif --invoke divide -- 1 0").fails(134);
    assert!(message.contains("divide by zero") && message.contains("`divide`"), "{message}");
    let message = folder.ccgen("run --isa rv32im exports.wat --invoke fall").fails(134);
    assert!(message.contains("unreachable") && message.contains("fall"), "{message}");
}

#[test]
fn main_gets_its_arguments_and_gives_the_status() {
    let main = "function %main(i32, i32) -> i32 {\nblock0(v0: i32, v1: i32):\n\
                v2 = load.i32 v1+4\nv3 = uload8.i32 v2\nv4 = iadd v0, v3\nreturn v4\n}";
    let folder = Folder::with(&[("main.clif", main)]);
    let status = i32::from(b'A') + 3;
    folder.ccgen("run --isa rv32im main.clif -- A B").fails(status);
    folder.ccgen("lower --isa rv32im main.clif --emit exe -o main").succeeds();
    folder.ccgen("run --isa rv32im main -- A B").fails(status);
    let Some(qemu) = tool("qemu-riscv32") else { return };
    std::process::Command::new(qemu).arg(folder.path("main")).args(["A", "B"]).fails(status);
}

#[test]
fn the_report_the_trace_and_the_limit_count_alike() {
    let folder = workplace();
    let run = |options: &str| {
        folder.ccgen(&format!("run --isa rv32im examples/gcd.clif --invoke gcd {options} -- 48 18"))
    };
    let trace = run("--trace --report report.json").finish().stderr;
    let report = parse(folder.read("report.json"));
    let total = report["instructions"].as_u64().unwrap();
    assert_eq!(trace.lines().filter(|line| line.starts_with(' ')).count() as u64, total);
    assert_eq!(report["by_instruction"]["REMU"], 3);
    for key in ["by_instruction", "by_function"] {
        let counts = report[key].as_object().unwrap().values();
        assert_eq!(counts.filter_map(Value::as_u64).sum::<u64>(), total);
    }
    assert_eq!(run(&format!("--max-steps {total} --report again.json")).succeeds(), "6\n");
    assert_eq!(parse(folder.read("again.json")), report);
    assert!(run(&format!("--max-steps {}", total - 1)).fails(1).contains("--max-steps"));

    let endless =
        "run --isa rv32im f.clif --invoke forever --max-steps 100000 --report endless.json";
    folder.ccgen(endless).fails(1);
    assert_eq!(parse(folder.read("endless.json"))["instructions"], 100_000);
}

#[test]
fn test_counts_each_assertion_and_goes_on_after_a_trap() {
    let folder = workplace();
    for on in
        ["sim", "qemu"].into_iter().filter(|&on| on == "sim" || tool("qemu-riscv32").is_some())
    {
        let finished = folder.ccgen(&format!("test --isa rv32im f.clif --on {on}")).finish();
        let printed = finished.stdout;
        assert_eq!(finished.status, Some(1));
        assert!(printed.ends_with("\n2 passed, 4 failed, 1 skipped\n"), "{printed}");
        for part in ["f.clif:9: run: %divide(6, 3) == 3, but the result is 2", "-> 4", "64-bit"] {
            assert!(printed.contains(part), "{printed}");
        }
    }
    let summary = parse(folder.ccgen("test --isa rv32im f.clif --json").finish().stdout);
    assert_eq!([&summary["passed"], &summary["failed"], &summary["skipped"]], [2, 4, 1]);
    assert_eq!(summary["details"][0]["lines"], json!([8]));
    assert!(folder.ccgen("test --isa reisc f.clif --on qemu").fails(1).contains("no emulator"));
    assert!(
        folder.ccgen("test --isa rv32im f.clif --emulator true").fails(2).contains("--on qemu")
    );
    let under = |emulator: &str| {
        let mut command = folder.ccgen("test --isa rv32im good.clif --on qemu --emulator");
        command.arg(emulator).finish()
    };
    folder.write(
        "good.clif",
        "function %f() -> i8 {\nblock0:\nv0 = iconst.i8 1\nreturn v0\n}\n; run",
    );
    assert!(under("no-such-emulator").stderr.contains("cannot run `no-such-emulator`"));
    assert!(under("true").stdout.ends_with("0 passed, 1 failed, 0 skipped\n"));
    if let Some(qemu) = tool("qemu-riscv32") {
        let command = format!("sh -c 'exec \"$1\" \"$0\"' {{}} '{}'", qemu.display());
        assert_eq!(under(&command).stdout, "1 passed, 0 failed, 0 skipped\n");
    }
}

#[test]
fn compare_reports_what_run_does() {
    let folder = workplace();
    let both = "compare --isa rv32im --isa aarch64 examples/hello.wat examples/gcd.clif";
    let runs = parse(folder.ccgen(both).arg("--json").succeeds())["runs"].take();
    folder.ccgen("run --isa aarch64 examples/hello.wat --report report.json").succeeds();
    let report = parse(folder.read("report.json"));
    assert_eq!(runs[1]["isa"], "aarch64");
    for key in ["instructions", "cycles", "code_bytes"] {
        assert_eq!(runs[1][key], report[key]);
    }
    let table = folder.ccgen(both).succeeds();
    assert!(
        table.contains(&report["instructions"].to_string()) && table.contains("geometric mean")
    );
}

#[test]
fn check_says_what_is_unused_and_what_is_assigned() {
    let findings = parse(ccgen().args(["check", "--isa", "rv32im", "--json"]).succeeds());
    assert_eq!((&findings["ok"], &findings["errors"]), (&json!(true), &json!([])));
    let mut unused = findings["unused"].as_array().unwrap().iter();
    assert!(unused.any(|entry| entry["instruction"] == "ECALL" && entry["reason"] != ""));
    assert!(findings["helpers"].as_array().unwrap().contains(&json!("fadd")));
    for isa in ["reisc", "ftmx"] {
        assert!(ccgen().args(["check", "--isa", isa]).succeeds().contains("silicon"));
    }
    let folder = Folder::with(&[("bad.vadl", "\ninstruction set architecture = {")]);
    let finished = folder.ccgen("check --isa bad.vadl --json").finish();
    assert_eq!(finished.status, Some(1));
    assert_eq!(parse(finished.stdout)["errors"][0]["line"], 2);
}

#[test]
fn explain_takes_an_instruction_or_an_opcode() {
    let explain = |name: &str| Folder::default().ccgen("explain --isa rv32im").arg(name).finish();
    let instruction = explain("addi").stdout;
    for part in ["ADDI (riscv.vadl:", "cost: 1 instruction(s), 4 bytes", "(iadd "] {
        assert!(instruction.contains(part), "{instruction}");
    }
    let opcode = explain("popcnt").stdout;
    assert!(opcode.contains("No rule selects it") && opcode.contains("srli"), "{opcode}");
    assert!(explain("sltiuu").stderr.contains("did you mean `SLTIU`?"));
}
