//! Cranelift's run tests and the built-in conformance suite, on every built-in target.

use ccgen_tests::{Run, ccgen, shared, tool};
use std::path::PathBuf;

/// Counted here, so that an assertion which ccgen overlooks is missed.
fn count_assertions(folders: &[PathBuf]) -> usize {
    let files = folders.iter().flat_map(|folder| folder.read_dir().unwrap());
    let texts = files.map(|file| std::fs::read_to_string(file.unwrap().path()).unwrap());
    let is_assertion = |line: &&str| line.trim_start_matches([';', ' ']).starts_with("run");
    texts.map(|text| text.lines().filter(is_assertion).count()).sum()
}

fn run_tests(isa: &str, bits: &str, on: &str) {
    let Some(root) = shared("runtests") else { return };
    let folders = [root.join("any"), root.join("vectors"), root.join(bits)];
    let expected = format!("{} passed, 0 failed, 0 skipped\n", count_assertions(&folders));
    for opt in ["none", "speed"] {
        let mut command = ccgen();
        command.args(["test", "--isa", isa, "--opt", opt, "--on", on]).args(&folders);
        command.args((on == "sim").then_some("--check-allocation"));
        assert_eq!(command.succeeds(), expected, "--opt {opt}");
    }
}

fn conformance(isa: &str) {
    let summary = ccgen().args(["test", "--isa", isa]).succeeds();
    let passed = summary.strip_suffix(" passed, 0 failed, 0 skipped\n").map(str::parse::<u32>);
    assert!(matches!(passed, Some(Ok(10_000..))), "{summary}");
}

macro_rules! target {
    ($isa:ident, $bits:literal $(, $emulator:literal)?) => {
        mod $isa {
            use super::*;

            #[test]
            fn passes_the_conformance_suite() {
                conformance(stringify!($isa));
            }

            #[test]
            fn passes_in_the_simulator() {
                run_tests(stringify!($isa), $bits, "sim");
            }

            $(#[test]
            fn passes_under_qemu() {
                let Some(_) = tool($emulator) else { return };
                run_tests(stringify!($isa), $bits, "qemu");
            })?
        }
    };
}

target!(rv32im, "32", "qemu-riscv32");
target!(rv64im, "64", "qemu-riscv64");
target!(aarch64, "64", "qemu-aarch64");
target!(tricore, "32", "qemu-system-tricore");
target!(reisc, "32");
target!(ftmx, "64");
