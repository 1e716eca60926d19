//! WebAssembly against the specification, native code and other engines.

use ccgen::settings::Opt;
use ccgen_tests::campaign::c::{self, Source};
use ccgen_tests::campaign::{Subject, Tally, Way, engine, smith};
use ccgen_tests::programs::{CLANG, source_folder};
use ccgen_tests::{Folder, Run, TARGETS, baseline, ccgen, repository, shapes, skip, tool};
use rayon::prelude::*;

const FLAT: Way = Way { flat: true, qemu: false, opt: Opt::Speed, fuel: None };

fn subjects(way: Way) -> Vec<Subject> {
    TARGETS.par_iter().map(|target| Subject::new(target, way).unwrap()).collect()
}

fn has_tools(names: &[&str]) -> bool {
    names.iter().all(|name| tool(name).is_some())
}

/// Gives each source to one subject, in turn.
fn share_out(sources: &[Source], subjects: &[Subject]) -> Tally {
    let run = |(index, source)| {
        c::run(
            std::slice::from_ref(source),
            std::slice::from_ref(&subjects[index % subjects.len()]),
        )
    };
    sources.par_iter().enumerate().map(run).sum()
}

/// A SIMD file holds thousands of cases of a few operators, so most are left to the lab's campaign.
#[test]
fn the_specification_s_tests_pass() {
    let left_out = ["wasm-v3/", "simd/simd_f32x4.", "simd/simd_f64x2.", "pmin", "4_cmp", "2_cmp"];
    let is_wanted = |name: &str| !left_out.iter().any(|part| name.contains(part));
    let tally = Subject::new(TARGETS[0], Way::default()).unwrap().run_specification(is_wanted);
    tally.assert_passed(35_000);
    let excuses = ["links", "later version", "garbage collection"];
    assert!(tally.skipped.keys().all(|why| excuses.iter().any(|it| why.contains(it))), "{tally}");
}

#[test]
fn the_other_targets_pass_a_part_of_them() {
    let files = "wasm-v2/address wasm-v2/call_indirect wasm-v2/conversions wasm-v2/endianness \
                 wasm-v2/traps tail-call/return_call tail-call/return_call_indirect \
                 exceptions/throw_ref multi-memory/memory-multi memory64/address64 \
                 function-references/call_ref wide-arithmetic/wide-arithmetic simd/simd_splat";
    for subject in &subjects(Way::default())[1..] {
        let is_wanted = |name: &str| files.split(' ').any(|it| name == format!("{it}.wast"));
        subject.run_specification(is_wanted).assert_passed(1500);
    }
}

#[test]
fn exceptions_work_on_every_target() {
    let script = include_str!("../../programs/exceptions.wast");
    subjects(Way::default())
        .par_iter()
        .for_each(|it| it.run_script("it", script).assert_passed(12));
    // Where a trap ends the program, only the calls that may throw are tested.
    let program = r#"(module (import "wasi_snapshot_preview1" "proc_exit" (func $exit (param i32)))
        (tag (param i32)) (table funcref (elem $throw)) (func $throw (throw 0 (i32.const 42)))
        (func $middle (call_indirect (i32.const 0)) (unreachable))
        (func (export "_start") (call $exit (try_table (result i32) HANDLER (call $middle) (i32.const 1)))))"#;
    let caught = program
        .replace("(try_table", "(block (result i32) (try_table")
        .replace("HANDLER", "(catch 0 0)")
        + ")";
    for (text, wanted) in
        [(caught, (42, "")), (program.replace("HANDLER", ""), (134, "trap: uncaught exception\n"))]
    {
        let done = Subject::new(TARGETS[0], FLAT)
            .unwrap()
            .run_program(&shapes::binary(&text).unwrap())
            .unwrap();
        assert_eq!((done.status, &*done.stderr), (Some(wanted.0), wanted.1.as_bytes()));
    }
}

#[test]
fn what_is_not_compiled_is_named_with_a_way_out() {
    let cases: [(&[u8], _); 4] = [
        (b"(module (type (struct)))", ["garbage collection", "Wasmtime"]),
        (b"(module (func (drop (ref.i31 (i32.const 0)))))", ["garbage collection", "Wasmtime"]),
        (b"\0asm\x0d\0\x01\0", ["component", "Wasmtime"]),
        (b"(module (func try catch_all end))", ["legacy", "--translate-to-exnref"]),
    ];
    for (module, words) in cases {
        let folder = Folder::default();
        folder.write("module", module);
        let message = folder.ccgen("lower --isa rv32im module").fails(1);
        assert!(words.iter().all(|word| message.contains(word)), "{message}");
    }
}

#[test]
fn wrong_assertions_fail() {
    let script = r#"(module (func (export "one") (result i32) (i32.const 1))
                            (func (export "nan") (result f32) (f32.const nan:0x1))
                            (func (export "lanes") (result v128) (v128.const i32x4 1 2 3 4))
                            (func (export "stop") unreachable))
        (assert_return (invoke "lanes") (v128.const i32x4 1 2 3 5))
        (assert_return (invoke "lanes") (v128.const f32x4 nan:arithmetic 0 0 0))
        (assert_exception (invoke "stop"))
        (assert_invalid (module (memory 1)) "multiple memories")
        (assert_return (invoke "one") (i32.const 2))
        (assert_return (invoke "one") (i64.const 1))
        (assert_return (invoke "one"))
        (assert_return (invoke "nan") (f32.const nan:arithmetic))
        (assert_return (invoke "none"))
        (assert_trap (invoke "one") "unreachable")
        (assert_trap (invoke "stop") "integer overflow")
        (invoke "stop")
        (assert_invalid (module) "type mismatch")
        (assert_unlinkable (module) "unknown import")"#;
    let tally = Subject::new(TARGETS[0], Way::default()).unwrap().run_script("wrong", script);
    assert_eq!((tally.passed, tally.failed.len()), (0, 14), "{tally}");
}

#[test]
fn c_programs_print_what_they_print_natively() {
    if !has_tools(&[CLANG, "qemu-riscv32", "qemu-system-tricore"]) {
        return;
    }
    // An odd number of subjects, so that each meets every level.
    let mut all = subjects(Way::default());
    all.extend(subjects(FLAT));
    let on_qemu = [
        ("rv32im", true),
        ("rv32im", false),
        ("rv64im", true),
        ("aarch64", false),
        ("tricore", false),
    ];
    all.extend(
        on_qemu.map(|(name, flat)| Subject::new(name, Way { flat, qemu: true, ..FLAT }).unwrap()),
    );
    share_out(&c::samples().unwrap(), &all).assert_passed(80);
    c::run(&[Source::Own(source_folder().join("floats.c"), "-O2")], &all[..6]).assert_passed(6);
}

#[test]
fn real_programs_print_what_they_print_natively() {
    if !has_tools(&[CLANG, "qemu-riscv32"]) {
        return;
    }
    // Clang takes minutes to optimise the largest two, which the lab's campaign does.
    let levels = [("sqlite", "-O0"), ("zstd", "-O0"), ("lua", "-O1"), ("zlib", "-O3")];
    let sources = levels.map(|(name, level)| Source::Benchmark(name.into(), level));
    share_out(&sources, &subjects(Way::default())[..3]).assert_passed(4);
}

#[test]
fn a_sample_of_each_campaign_agrees_with_another_engine() {
    if !has_tools(&[CLANG, "csmith"]) {
        return;
    }
    let (Ok(torture), true) = (c::torture(), engine::library().exists()) else {
        return skip("GCC's sources or Wasmtime are missing; scripts/install-tools installs them");
    };
    let all = subjects(Way::default());
    share_out(&Vec::from_iter(torture.into_iter().step_by(41)), &all).assert_passed(30);
    share_out(&Vec::from_iter((1..=6).map(Source::Csmith)), &all).assert_passed(4);
    smith::run(10..16, &all).assert_passed(36);
}

#[test]
fn a_module_that_goes_wrong_is_shrunk() {
    if !has_tools(&[CLANG]) || !engine::library().exists() {
        return skip("clang or Wasmtime is missing; scripts/install-tools installs them");
    }
    let folder = Folder::with(&[("faulty.isle", "(rule 99 (lower (bxor $I32 x y)) (add x y))")]);
    folder.ccgen("new faulty.vadl").succeeds();
    let subject = Subject::new(folder.path("faulty.vadl").to_str().unwrap(), Way::default());
    let subjects = [subject.unwrap()];
    let mut tallies = (1..40).map(|seed| (seed, smith::run(seed..seed + 1, &subjects)));
    let (seed, tally) = tallies.find(|(_, tally)| !tally.failed.is_empty()).unwrap();
    let kept = repository().join(format!("target/smith/{seed}-faulty.wast"));
    assert!(tally.failed[0].contains(kept.to_str().unwrap()), "{tally}");
    assert!(kept.metadata().unwrap().len() < 8000, "{}", kept.metadata().unwrap().len());
}

#[test]
fn large_functions_frames_switches_and_calls_work() {
    let all = subjects(Way::default());
    let mut cases = Vec::new();
    for subject in &all {
        cases.push((subject, shapes::many_arguments(40)));
        cases.push((subject, shapes::long_function(300)));
    }
    cases.push((&all[0], shapes::wide_switch(10_000)));
    cases.push((&all[1], shapes::large_frame(13_000)));
    cases.par_iter().for_each(|(subject, text)| {
        let done = subject.run_program(&shapes::binary(text).unwrap()).unwrap();
        assert_eq!(done.status, Some(0), "{}: {text:.300}", done.ending);
    });
}

#[test]
fn a_function_of_over_a_megabyte_works() {
    let (subject, scratch) = (TARGETS[0], tempfile::tempdir().unwrap());
    let (module, report) = (scratch.path().join("long.wat"), scratch.path().join("report.json"));
    std::fs::write(&module, shapes::long_function(28_000)).unwrap();
    ccgen().args(["run", "--isa", subject, "--report"]).arg(&report).arg(module).succeeds();
    let report: serde_json::Value =
        serde_json::from_slice(&std::fs::read(report).unwrap()).unwrap();
    assert!(report["code_bytes"].as_u64().unwrap() > 1 << 20, "{}", report["code_bytes"]);
}

#[test]
fn no_benchmark_has_grown_by_over_two_percent() {
    if !has_tools(&[CLANG]) {
        return;
    }
    let (recorded, mut grown) = (baseline::recorded().unwrap(), Vec::new());
    for (way, counts) in baseline::measure().unwrap() {
        for (program, count) in counts {
            let before = recorded.get(&way).and_then(|counts| counts.get(&program)).unwrap_or(&0);
            if count * 100 > before * 102 {
                grown.push(format!("{program}, {way}: from {before} to {count}"));
            }
        }
    }
    assert!(grown.is_empty(), "{grown:#?}\nif that is meant, run `ccgen-lab baseline`");
}
