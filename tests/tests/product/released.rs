//! What users stored with the first release: see `tests/released/format-1`.

use ccgen::build::{Build, Purpose};
use ccgen::execute::Executor;
use ccgen::input::Input;
use ccgen::suite::{self, Bench, Verdict};
use ccgen::target::Target;
use ccgen_tests::{Folder, Run, TARGETS, repository};
use std::path::PathBuf;
use std::process::Command;

fn released(relative: &str) -> PathBuf {
    repository().join("tests/released/format-1").join(relative)
}

#[test]
fn nothing_was_edited() {
    Command::new("sha256sum").args(["--check", "SHA256SUMS"]).current_dir(released("")).succeeds();
}

#[test]
fn objects_link_and_run() {
    let sample = released("descriptions/sample.vadl");
    let others =
        [("sample", sample.to_str().unwrap(), ""), ("rv32im-base-0", "rv32im", "--memory-base 0")];
    for (name, isa, options) in TARGETS.map(|it| (it, it, "")).into_iter().chain(others) {
        let (folder, object) = (Folder::default(), released(&format!("objects/{name}.o")));
        folder.ccgen(&format!("link {options} -o program --isa")).arg(isa).arg(object).succeeds();
        let ran = folder.ccgen("run program --isa").args([isa, "--", "first"]).finish();
        assert_eq!((ran.status, &*ran.stdout), (Some(42), "first3649\n"), "{name}: {ran:?}");
    }
}

#[test]
fn descriptions_load_and_their_rule_files_fire() {
    for name in ["sample", "extension", "conditional"] {
        let path = released(&format!("descriptions/{name}.vadl"));
        let target = Target::load(path.to_str().unwrap(), None).unwrap();
        let file = Input::read(&released("descriptions/rules.clif")).unwrap();
        let double = cranelift_reader::parse_functions(&file.text().unwrap()).unwrap().remove(0);
        let options = ccgen_backend::Options { log_rules: true, ..Default::default() };
        let fired = target.backend.compile(&double, &options).unwrap().rules;
        assert!(fired.iter().any(|rule| rule.hand_written), "{name}");
        assert_eq!(passes(&target, &[file]), 4, "{name}");
    }
}

#[test]
fn a_generated_crate_passes_the_conformance_suite() {
    let backend = ccgen_isa_sample::backend();
    let target = Target { name: "sample".into(), backend, startup: None, emulator: None };
    let mut files = suite::conformance_files(target.pointer());
    files.push(Input::read(&released("descriptions/rules.clif")).unwrap());
    assert!(passes(&target, &files) > 10_000);
}

#[test]
fn a_description_that_is_nested_deeply_has_a_view_that_upgrades() {
    let mut live = ccgen_tables::Machine::clone(ccgen_isa_sample::backend().tables());
    let first = &mut live.isa.instructions[0].assembly;
    (0..1000).for_each(|_| *first = ccgen_model::Text::Sequence(vec![std::mem::take(first)]));
    struct NoRules;
    use ccgen_backend::selection::{Entry, Rules, Selector};
    impl Rules for NoRules {
        fn lower(&self, _: &mut Selector<'_>, _: Entry, _: u64) -> Option<u64> {
            None
        }
    }
    let backend = ccgen_backend::Backend::from_tables(live.into(), std::sync::Arc::new(NoRules));
    assert!(backend.isa().upgrade() == *backend.description());
}

/// The number of assertions that hold. Panics if any fails.
fn passes(target: &Target, files: &[Input]) -> usize {
    let settings = &ccgen::settings::Settings { check_allocation: true, ..Default::default() };
    let build = Build { target, settings, purpose: Purpose::Simulation };
    let bench = Bench { build, executor: &Executor::Simulator(1 << 32) };
    let mut passed = 0;
    for file in files {
        for (line, verdict) in bench.run(file).unwrap() {
            assert!(!matches!(verdict, Verdict::Failed(_)), "{}:{line}: {verdict:?}", file.name);
            passed += usize::from(verdict == Verdict::Passed);
        }
    }
    passed
}
