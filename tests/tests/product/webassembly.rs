//! WebAssembly against the specification, native code and other engines.

use ccgen::settings::Opt;
use ccgen_tests::campaign::c::{self, Source};
use ccgen_tests::campaign::{Subject, Tally, Way, smith};
use ccgen_tests::programs::{CLANG, source_folder};
use ccgen_tests::{Folder, Run, TARGETS, baseline, ccgen, repository, shapes, skip, tool};
use rayon::prelude::*;

const FLAT: Way = Way { flat: true, qemu: false, opt: Opt::Speed };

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

#[test]
fn the_specification_s_tests_pass() {
    let tally = Subject::new(TARGETS[0], Way::default()).unwrap().run_specification(|_| true);
    tally.assert_passed(25_000);
    assert!(
        tally.skipped.keys().all(|why| why.contains("links") || why.contains("SIMD")),
        "{tally}"
    );
}

#[test]
fn the_other_targets_pass_a_part_of_them() {
    let files = [
        "address",
        "call_indirect",
        "conversions",
        "endianness",
        "return_call",
        "return_call_indirect",
        "traps",
    ];
    for subject in &subjects(Way::default())[1..] {
        let is_wanted = |name: &str| files.contains(&name.trim_end_matches(".wast"));
        subject.run_specification(is_wanted).assert_passed(1000);
    }
}

#[test]
fn wrong_assertions_fail() {
    let script = r#"(module (func (export "one") (result i32) (i32.const 1))
                            (func (export "nan") (result f32) (f32.const nan:0x1))
                            (func (export "stop") unreachable))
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
    assert_eq!((tally.passed, tally.failed.len()), (0, 10), "{tally}");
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
    if !has_tools(&[CLANG, "csmith", "spectest-interp"]) {
        return;
    }
    let (Ok(torture), true) = (c::torture(), c::wasmtime_library().exists()) else {
        return skip("GCC's sources or Wasmtime are missing; scripts/install-tools installs them");
    };
    let all = subjects(Way::default());
    share_out(&Vec::from_iter(torture.into_iter().step_by(41)), &all).assert_passed(30);
    share_out(&Vec::from_iter((1..=6).map(Source::Csmith)), &all).assert_passed(4);
    smith::run(1..7, &all).assert_passed(36);
}

#[test]
fn a_module_that_goes_wrong_is_shrunk() {
    if !has_tools(&["spectest-interp"]) {
        return;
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
