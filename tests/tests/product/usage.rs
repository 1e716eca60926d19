//! What `check` and `explain` say of each instruction, beside the instructions that run.

use ccgen_tests::programs::{self, CLANG};
use ccgen_tests::{Folder, Run, TARGETS, repository, shared, tool};
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

/// The instructions that `check` calls unused, with its reasons.
fn unused(isa: &str) -> BTreeMap<String, String> {
    let printed = Folder::default().ccgen("check --json --isa").arg(isa).succeeds();
    let findings: Value = serde_json::from_str(&printed).unwrap();
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let entries = findings["unused"].as_array().unwrap().iter();
    entries.map(|it| (text(&it["instruction"]), text(&it["reason"]))).collect()
}

fn executed(isa: &str, program: &Path) -> BTreeSet<String> {
    let folder = Folder::default();
    folder.ccgen("run --report r.json --isa").arg(isa).arg(program).succeeds();
    let report: Value = serde_json::from_slice(&folder.read("r.json")).unwrap();
    report["by_instruction"].as_object().unwrap().keys().cloned().collect()
}

fn machine(name: &str) -> Option<String> {
    Some(shared(&format!("cases/machines/{name}.vadl"))?.to_str()?.into())
}

#[test]
fn no_instruction_that_runs_is_called_unused() {
    let (Some(_), Some(zcmp), Some(xcv)) = (tool(CLANG), machine("zcmp"), machine("xcv")) else {
        return;
    };
    let program = programs::benchmark("huffman", None, "-O2").unwrap();
    for isa in TARGETS.into_iter().chain([&*zcmp, &*xcv]) {
        // The start-up code is written by hand, and may hold any instruction.
        let start_up = executed(isa, &repository().join("examples/hello.wat"));
        let (unused, compiled) = (unused(isa), &executed(isa, &program) - &start_up);
        assert!(compiled.len() > 8, "{isa}: {compiled:?}");
        let wrong = Vec::from_iter(compiled.iter().filter(|name| unused.contains_key(*name)));
        assert!(wrong.is_empty(), "{isa}: {wrong:?}");
    }
}

#[test]
fn a_reason_names_the_cause_and_a_way_out() {
    let Some(accel) = machine("accel") else { return };
    let reasons = unused(&accel);
    for name in ["CRC32B", "AESMIX"] {
        assert!(
            reasons[name].contains("a tree of up to 8")
                && reasons[name].contains("hand-written rule"),
            "{reasons:?}"
        );
    }
    assert!(unused("ftmx")["SMOVI_LOGIC"].contains("[assembly only]"));
}

#[test]
fn an_instruction_with_no_derived_rule_is_used_if_anything_emits_it() {
    let folder = Folder::with(&[
        (
            "my.vadl",
            "import rv32im::{RV32IM}\ninstruction set architecture My extending RV32IM = { }",
        ),
        ("my.isle", "(rule 9 (lower (umulhi $I32 x (ushr $I32 y (iconst $I32 1)))) (mulhsu y x))"),
    ]);
    let isa = folder.path("my.vadl");
    assert!(unused("rv32im").contains_key("MULHSU"));
    assert!(!unused(isa.to_str().unwrap()).contains_key("MULHSU"));
    assert!(
        folder
            .ccgen("explain --isa my.vadl MULHSU")
            .succeeds()
            .contains("a hand-written rule emits it")
    );
    assert!(folder.ccgen("explain --isa reisc MPUSHW").succeeds().contains("saves and restores"));
}
