//! Machines that are unlike the built-in ones, the template, and descriptions that lack things.

mod small_calls;

use ccgen_tests::deletion::{Description, Outcome, trial};
use ccgen_tests::programs::{self, CLANG};
use ccgen_tests::random_clif::{self, Subject};
use ccgen_tests::{Folder, Run, ccgen, repository, shared, tool};
use std::path::Path;
use std::process::Command;

#[track_caller]
fn assert_passes(command: &mut Command, least: u32) {
    let summary = command.succeeds();
    let passed =
        summary.strip_suffix(" passed, 0 failed, 0 skipped\n").and_then(|n| n.parse::<u32>().ok());
    assert!(passed >= Some(least), "{summary}");
}

/// The conformance suite, Cranelift's run tests, and a C program with floats.
fn assert_works(name: &str, bits: &str) {
    let isa = repository().join(format!("tests/machines/{name}.vadl"));
    let command = |verb: &str| {
        let mut command = ccgen();
        command.args([verb, "--isa"]).arg(&isa);
        command
    };
    assert_passes(&mut command("test"), 10_000);
    if let Some(root) = shared("runtests") {
        assert_passes(
            command("test")
                .arg("--check-allocation")
                .args(["any", "vectors", bits].map(|it| root.join(it))),
            1000,
        );
    }
    if tool(CLANG).is_some() {
        let source = programs::source_folder().join("floats.c");
        let [wasm, native] = [true, false]
            .map(|wasi| programs::hosted(&source, wasi, &["-O2", "-ffp-contract=off"]).unwrap());
        assert_eq!(command("run").arg(wasm).succeeds(), Command::new(native).succeeds());
    }
}

macro_rules! machines {
    ($($name:ident: $bits:literal),*) => {
        $(#[test]
        fn $name() {
            assert_works(stringify!($name), $bits);
        })*
    };
}

machines!(power: "32", backwards: "64", upper: "64", views: "64");
machines!(eight: "32", lengths: "32", relayed: "32", rotated: "32", status: "32", stepwise: "32");

/// The conformance suite, and random functions at each level.
fn assert_small_works(name: &str) {
    let isa = repository().join(format!("tests/machines/small/{name}.vadl"));
    assert_passes(ccgen().args(["test", "--check-allocation", "--isa"]).arg(&isa), 10_000);
    for (level, seed) in [("speed", 0), ("size", 100), ("none", 200)] {
        let subject = Subject::new(isa.to_str().unwrap(), &["--opt", level], None);
        if let Some(failure) = subject.first_failure(&random_clif::small_programs(seed, 6)) {
            panic!("{}", failure.clif);
        }
    }
}

#[test]
fn bitwise() {
    assert_small_works("bitwise");
}

#[test]
fn halves() {
    assert_small_works("halves");
}

#[test]
fn a_new_description_passes_in_each_width_and_byte_order() {
    let folder = Folder::default();
    for (bits, order) in [(32, "little"), (32, "big"), (64, "little"), (64, "big")] {
        folder.ccgen(&format!("new {order}{bits}.vadl --bits {bits} --endian {order}")).succeeds();
        assert_passes(&mut folder.ccgen(&format!("test --isa {order}{bits}.vadl")), 10_000);
    }
}

#[test]
fn an_abi_is_inferred_and_reported() {
    let mut check = ccgen();
    let finished = check
        .current_dir(repository())
        .args(["check", "--isa", "tests/machines/lengths.vadl"])
        .finish();
    let printed = finished.stdout + &finished.stderr;
    assert!(
        finished.status == Some(0)
            && printed.contains("inferred")
            && printed.contains("stack pointer"),
        "{printed}"
    );
}

#[test]
fn an_inferred_stack_pointer_is_the_register_that_only_addresses_can_use() {
    let text = std::fs::read_to_string(repository().join("tests/machines/views.vadl")).unwrap();
    let (without_abi, _) = text.split_once("application binary interface").unwrap();
    let printed =
        Folder::with(&[("mine.vadl", without_abi)]).ccgen("check --isa mine.vadl").succeeds();
    assert!(printed.contains("stack pointer: S31,"), "{printed}");
}

#[test]
fn a_description_extends_a_built_in_one_from_anywhere() {
    let text = "import rv32im::RV32IM\ninstruction set architecture Mine extending RV32IM = {}";
    let folder = Folder::with(&[("mine.vadl", text)]);
    folder.copy(Path::new("examples/gcd.clif"));
    let [mine, built_in] = ["mine.vadl", "rv32im"]
        .map(|isa| folder.ccgen(&format!("lower --isa {isa} examples/gcd.clif")).succeeds());
    assert_eq!(mine, built_in);
}

fn without(path: &str, names: &str) -> Outcome {
    let description = Description::of(path);
    names.split(' ').for_each(|name| description.delete(name));
    description.judge()
}

#[test]
fn multiply_divide_signed_loads_or_one_logic_operation_may_be_missing() {
    let (narrow, wide) = ("isa-specs/riscv/rv32im.vadl", "isa-specs/riscv/rv64im.vadl");
    for (path, names) in [
        (narrow, "MUL MULH MULHSU MULHU"),
        (narrow, "DIV DIVU REM REMU"),
        (narrow, "LB LH"),
        (narrow, "AND"),
        (narrow, "XOR"),
        (wide, "OR"),
    ] {
        assert_eq!(without(path, names), Outcome::Compiles, "{path} without {names}");
    }
}

#[test]
fn a_stack_argument_may_take_many_registers_to_load() {
    assert_eq!(without("tests/machines/backwards.vadl", "FETCH4 FETCH1 SIGN"), Outcome::Compiles);
}

#[test]
fn a_tail_call_restores_registers_without_a_load_of_words() {
    assert_eq!(without("tests/machines/eight.vadl", "LDW ADDI"), Outcome::Compiles);
}

/// Five pairs are left, and a carry takes four inputs and a result that is written among them.
#[test]
fn a_glued_group_may_take_every_register() {
    let text = std::fs::read_to_string(repository().join("tests/machines/small/pointers8.vadl"));
    let is_kept = |line: &&str| !["SAR", "LEA", "XOR"].iter().any(|name| line.contains(name));
    let description = String::from_iter(text.unwrap().split_inclusive('\n').filter(is_kept));
    let root = "function %root(f64) -> f64 {
        block0(v0: f64):
            v1 = sqrt v0
            return v1
        }
        ; run: %root(0x1.9p4) == 0x1.4p2";
    let folder = Folder::with(&[("mine.vadl", &description), ("root.clif", root)]);
    assert_passes(&mut folder.ccgen("test --isa mine.vadl root.clif"), 1);
}

#[test]
fn what_cannot_be_supplied_is_named() {
    let outcome = without("isa-specs/riscv/rv32im.vadl", "BEQ BNE BLT BGE BLTU BGEU");
    assert!(
        matches!(&outcome, Outcome::Refused(message) if message.contains("`brif`") && message.contains("would do")),
        "{outcome:?}"
    );
}

#[test]
fn random_deletions_compile_or_are_refused() {
    let outcomes = Vec::from_iter((0..8).map(trial));
    assert!(
        outcomes.iter().all(|outcome| !matches!(outcome.1, Outcome::Wrong(_))),
        "{outcomes:#?}"
    );
    assert!(outcomes.iter().any(|outcome| outcome.1 == Outcome::Compiles));
}

#[test]
fn a_small_machine_refuses_vectors_by_name() {
    let clif = "function %f(i32) -> i32 {\nblock0(v0: i32):\nv1 = splat.i32x4 v0\nv2 = extractlane v1, 1\nreturn v2\n}";
    let mut lower = ccgen();
    let folder = Folder::with(&[("f.clif", clif)]);
    let isa = repository().join("tests/machines/small/halves.vadl");
    let finished = lower.args(["lower", "--isa"]).args([isa, folder.path("f.clif")]).finish();
    let message = "`v1` has the type `i32x4`, and vectors need registers of at least 32 bits";
    assert!(finished.status == Some(1) && finished.stderr.contains(message), "{finished:?}");
}
