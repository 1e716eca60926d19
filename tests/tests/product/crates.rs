//! The crates that `ccgen generate` writes.

use ccgen::target::Target;
use ccgen_emit::Package;
use ccgen_tests::{Folder, Run, repository};
use std::process::Command;

const FILES: [&str; 5] =
    ["Cargo.toml", "src/lib.rs", "src/rules.rs", "src/machine.json", "isle/rules.isle"];

#[test]
fn a_crate_is_formatted_and_the_same_on_every_run() {
    let folder = Folder::with(&[]);
    folder.ccgen("new my.vadl").succeeds();
    for output in ["first", "second", "first"] {
        folder.ccgen("generate --isa my.vadl -o").arg(output).succeeds();
    }
    for file in FILES {
        assert_eq!(folder.read(&format!("first/{file}")), folder.read(&format!("second/{file}")));
    }
    let sources = ["first/build.rs", "first/src/lib.rs"].map(|file| folder.path(file));
    Command::new("rustfmt").args(["--check", "--edition", "2024"]).args(sources).succeeds();
}

#[test]
fn a_file_that_was_changed_by_hand_is_kept() {
    let folder = Folder::with(&[]);
    folder.ccgen("generate --isa rv32im -o crate").succeeds();
    folder.ccgen("generate --isa rv64im -o crate").succeeds();
    let rules = folder.read("crate/isle/rules.isle");
    folder.write("crate/src/lib.rs", "// mine\n");
    assert!(folder.ccgen("generate --isa rv32im -o crate").fails(1).contains("lib.rs"));
    assert_eq!(std::fs::read_to_string(folder.path("crate/src/lib.rs")).unwrap(), "// mine\n");
    assert_eq!(folder.read("crate/isle/rules.isle"), rules);
}

#[test]

fn a_crate_builds_elsewhere_without_warnings_and_compiles_a_function() {
    let folder = Folder::with(&[("my.isle", "(rule 1 (lower (iadd $I32 x y)) (add y x))")]);
    folder.ccgen("new my.vadl").succeeds();
    folder.ccgen("generate --isa my.vadl -o crate --backend").arg(repository()).succeeds();
    std::fs::copy(repository().join("Cargo.lock"), folder.path("crate/Cargo.lock")).unwrap();
    let mut cargo = ccgen_tests::wasmtime::command(&folder.path("crate"), env!("CARGO"));
    cargo.args(["test", "--offline"]);
    // The profile of examples/wasmtime, whose builds of the dependencies then serve here too.
    for setting in ["DEBUG", "DEBUG_ASSERTIONS", "OVERFLOW_CHECKS", "INCREMENTAL"] {
        cargo.env(format!("CARGO_PROFILE_DEV_{setting}"), "false");
    }
    let finished = cargo.finish();
    assert_eq!(finished.status, Some(0), "{finished:?}");
    assert!(
        finished.stdout.contains("2 passed") && !finished.stderr.contains("warning"),
        "{finished:?}"
    );
}

#[test]
fn no_checked_in_crate_is_stale() {
    let targets = ccgen_isa_specs::TARGETS.iter();
    let packages = targets.map(|target| (target.name, Package::built_in(target).unwrap()));
    for (name, package) in packages.chain([("index", Package::index())]) {
        let stale = package.differences(&repository().join("cranelift-isas").join(name));
        assert!(
            stale.is_empty(),
            "{name} {stale:?}: cargo run -p ccgen-emit --bin ccgen-regenerate"
        );
    }
}

#[test]
fn a_description_by_path_and_its_crate_give_the_same_code() {
    let Some(folder) = ccgen_tests::shared("runtests/any") else { return };
    let texts = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let texts = texts.map(|path| std::fs::read_to_string(path).unwrap());
    let functions: Vec<_> =
        texts.flat_map(|text| cranelift_reader::parse_functions(&text)).flatten().collect();
    for target in ccgen_isa_specs::TARGETS {
        let path =
            repository().join("isa-specs").join(target.family).join(target.description().name);
        let by_path = Target::load(path.to_str().unwrap(), None).unwrap().backend;
        let compiled = ccgen_isas::lookup(target.name).unwrap();
        assert!(by_path.tables() == compiled.tables(), "{}", target.name);
        let mut successes = 0;
        for function in &functions {
            let [ours, theirs] =
                [&by_path, &compiled].map(|it| it.compile(function, &Default::default()));
            assert_eq!(ours, theirs, "{} {}", target.name, function.name);
            successes += u32::from(ours.is_ok());
        }
        assert!(successes > 500, "{}: {successes}", target.name);
    }
}
