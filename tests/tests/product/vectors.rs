//! Vectors, on machines with and without instructions for them.

use ccgen_tests::counting::{FLAT, in_simulator};
use ccgen_tests::programs::{self, CLANG, Vectors};
use ccgen_tests::random_clif::{Subject, Upstream, vector_programs};
use ccgen_tests::{Folder, Run, TARGETS, ccgen, repository, shared, tool};
use std::process::Command;

fn test_machine(name: &str) -> String {
    repository().join(format!("tests/machines/vector/{name}.vadl")).display().to_string()
}

fn assert_agrees_with_upstream(isa: &str, seed: u64) {
    let Some(_) = Upstream::for_vectors() else { return };
    for (level, seed) in [("speed", seed), ("none", seed + 500)] {
        let subject = Subject::new(isa, &["--opt", level], None);
        if let Some(failure) = subject.first_failure(&vector_programs(seed, 6)) {
            panic!("{}", failure.clif);
        }
    }
}

#[test]
fn random_functions_agree_with_upstream() {
    TARGETS
        .into_iter()
        .zip((0..).step_by(1000))
        .for_each(|(isa, seed)| assert_agrees_with_upstream(isa, seed));
}

/// The mnemonics of a function that computes `v2` from two vectors in memory, and stores it.
fn mnemonics(isa: &str, ty: &str, body: &str) -> Vec<String> {
    let (pointer, flags) = (ccgen_tests::targets::pointer_type(isa), "notrap aligned");
    let clif = format!(
        "function %f({pointer}, {pointer}) {{\nblock0(v8: {pointer}, v9: {pointer}):\n\
         v0 = load.{ty} {flags} v8\nv1 = load.{ty} {flags} v9\n{body}\nstore {flags} v2, v8\nreturn\n}}"
    );
    let assembly =
        Folder::with(&[("f.clif", &clif)]).ccgen("lower f.clif --isa").arg(isa).succeeds();
    let words = assembly.lines().filter_map(|line| line.split_whitespace().next());
    words
        .filter(|word| !word.starts_with('.') && !word.ends_with(':'))
        .map(str::to_lowercase)
        .collect()
}

#[test]
fn a_machine_with_few_vector_instructions_uses_them_and_goes_by_lanes_for_the_rest() {
    for (name, ty, instruction) in [("few", "i32x16", "vaddw"), ("sliced", "i32x4", "wadd")] {
        let isa = test_machine(name);
        let sum = mnemonics(&isa, ty, "v2 = iadd v0, v1");
        assert_eq!(sum.iter().filter(|it| *it == instruction).count(), 2, "{sum:?}");
        assert_agrees_with_upstream(&isa, 0);
        if let Some(folder) = shared("runtests/vectors") {
            let summary = ccgen().args(["test", "--isa", &isa]).arg(folder).succeeds();
            assert!(summary.ends_with(" passed, 0 failed, 0 skipped\n"), "{summary}");
        }
        if tool("z3").is_some() {
            ccgen().args(["verify", "--isa", &isa]).succeeds();
        }
    }
}

#[test]
fn vector_registers_that_cannot_be_used_get_a_warning() {
    let text = std::fs::read_to_string(test_machine("few")).unwrap();
    let finished = Folder::with(&[("m.vadl", &text.replace("$Whole(VSTORE", "// "))])
        .ccgen("check --isa m.vadl")
        .finish();
    let expected = ["the registers `V` cannot hold vectors", "none stores one"];
    assert!(
        finished.status == Some(0) && expected.iter().all(|it| finished.stderr.contains(it)),
        "{finished:?}"
    );
}

#[test]
fn verify_refutes_a_rule_for_the_wrong_lanes_or_the_wrong_part() {
    let Some(_) = tool("z3") else { return };
    let text = std::fs::read_to_string(test_machine("few")).unwrap();
    for (lanes, status) in [("B32", 0), ("B16", 1)] {
        let rule =
            format!("(rule 9 (lower_vpr (lanes.iadd $V256 (Lane.{lanes}) x y)) (vaddw y x))");
        let finished = Folder::with(&[("m.vadl", &text), ("m.isle", &rule)])
            .ccgen("verify --isa m.vadl")
            .finish();
        assert_eq!(finished.status, Some(status), "{finished:?}");
    }
    // An instruction that is wrong only in its highest lane gives no rule.
    let changed = text.replace("V(a)(i) + V(b)(i))", "V(a)(i) + V(b)(i % 7))");
    let folder = Folder::with(&[("m.vadl", &changed)]);
    let isa = folder.path("m.vadl").display().to_string();
    assert!(!mnemonics(&isa, "i32x8", "v2 = iadd v0, v1").contains(&"vaddw".into()));
}

#[test]
fn packed_instructions_serve_for_vectors() {
    let sum = mnemonics("tricore", "i16x8", "v2 = sadd_sat v0, v1");
    assert_eq!(sum.iter().filter(|it| *it == "adds.h").count(), 4, "{sum:?}");
    // Without any, four bytes are still added at a time.
    assert!(mnemonics("rv32im", "i8x16", "v2 = iadd v0, v1").len() < 48);
}

#[test]
fn packed_dot_products_double_the_speed_of_a_vectorised_convolution() {
    let (Some(cases), Some(_)) = (shared("cases/machines"), tool(CLANG)) else { return };
    let build = |flags: &[&str]| {
        programs::hosted(
            &cases.join("kernels.c"),
            true,
            &[&["-O3", "-DKERNEL=conv"], flags].concat(),
        )
        .unwrap()
    };
    let full = std::fs::read_to_string(cases.join("xcv.vadl")).unwrap();
    let (without, _) = full.split_once("// ---- XCVsimd").unwrap();
    let folder = Folder::with(&[("with.vadl", &full), ("without.vadl", &format!("{without}}}"))]);
    let run = |isa: &str, module: &std::path::Path| {
        let status = folder
            .ccgen(&format!("run --isa {isa} --report report.json"))
            .args(FLAT)
            .arg(module)
            .finish()
            .status;
        let report: serde_json::Value =
            serde_json::from_slice(&folder.read("report.json")).unwrap();
        (status, report["by_function"]["conv_int8"].as_u64().unwrap())
    };
    let (scalar, vector) = (build(&[]), build(&["-msimd128"]));
    let (status, packed) = run("with.vadl", &vector);
    for (other, instructions) in [run("without.vadl", &scalar), run("without.vadl", &vector)] {
        println!("{instructions} instructions without packed ones, and {packed} with");
        assert_eq!(other, status);
        assert!(2 * packed <= instructions);
    }
}

#[test]
fn a_unit_of_sixteen_doubles_takes_an_eighth_of_the_cycles() {
    let template =
        std::fs::read_to_string(programs::source_folder().join("kernels/blas.clif")).unwrap();
    let run = |bytes: &str, ty: &str, splat: &str| {
        let text = template.replace("TYPE", ty).replace("BYTES", bytes).replace("= SPLAT", splat);
        let folder = Folder::with(&[("blas.clif", &text)]);
        let [none, one, both] = [0, 1, 2].map(|kernels| {
            let line =
                format!("run --isa ftmx blas.clif --invoke run --report report.json -- {kernels}");
            let sum = folder.ccgen(&line).succeeds();
            let report: serde_json::Value =
                serde_json::from_slice(&folder.read("report.json")).unwrap();
            (sum, report["cycles"].as_u64().unwrap())
        });
        (both.0, [one.1 - none.1, both.1 - one.1])
    };
    let ((expected, scalar), (sum, vector)) =
        (run("8", "f64", "->"), run("128", "f64x16", "= splat.f64x16"));
    println!("{scalar:?} cycles with scalars, and {vector:?} with vectors");
    assert_eq!(sum, expected);
    assert!(scalar.iter().zip(vector).all(|(&scalar, vector)| 8 * vector <= scalar));
}

#[test]
fn vectors_are_passed_as_clang_passes_them() {
    let sources = programs::source_folder().join("kernels");
    for (isa, emulator, flags) in [
        ("aarch64", "qemu-aarch64", "--target=aarch64-none-elf"),
        ("rv64im", "qemu-riscv64", "--target=riscv64-unknown-elf -march=rv64im -mabi=lp64"),
        ("rv32im", "qemu-riscv32", "--target=riscv32-unknown-elf -march=rv32im -mabi=ilp32"),
    ] {
        let (Some(clang), Some(emulator), folder) =
            (tool(CLANG), tool(emulator), Folder::default())
        else {
            continue;
        };
        folder
            .ccgen(&format!("lower --isa {isa} --emit obj -o calls.o"))
            .arg(sources.join("calls.clif"))
            .succeeds();
        let mut link = Command::new(clang);
        link.args(flags.split(' ')).args([
            "-O1",
            "-nostdlib",
            "-static",
            "-fuse-ld=lld",
            "-Wl,--no-relax",
            "-o",
        ]);
        link.args([folder.path("calls"), folder.path("calls.o"), sources.join("calls.c")])
            .succeeds();
        assert_eq!(
            Command::new(emulator).arg(folder.path("calls")).finish().status,
            Some(0),
            "{isa}"
        );
    }
}

#[test]
fn the_vector_programs_print_the_same_however_they_are_built() {
    let Some(_) = tool(CLANG) else { return };
    for name in programs::programs_in("vectors").unwrap() {
        let [explicit, vectorised] = [Vectors::Explicit, Vectors::Automatic]
            .map(|it| programs::vector_program(&name, None, it).unwrap());
        let expected = in_simulator("aarch64", &vectorised, &FLAT).unwrap().output;
        for isa in ["aarch64", "rv32im"] {
            assert_eq!(
                in_simulator(isa, &explicit, &[]).unwrap().output,
                expected,
                "{name} on {isa}"
            );
        }
    }
}

#[test]
fn faults_that_random_programs_found_are_gone() {
    let file = repository().join("tests/tests/product/vector_faults.clif");
    let report = ccgen().args(["test", "--isa", "aarch64"]).arg(file).succeeds();
    assert_eq!(report, "2 passed, 0 failed, 0 skipped\n");
}
