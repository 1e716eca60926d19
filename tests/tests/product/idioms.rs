//! Plain C that a machine can do in one instruction, and wide arithmetic on small values.

use ccgen_tests::counting::FLAT;
use ccgen_tests::programs::{self, CLANG};
use ccgen_tests::{Folder, Run, shared, tool};
use serde_json::Value;
use std::process::Command;

/// Calls each function, out of line, on all triples of some edge values.
const DRIVER: &str = r#"
#include <stdio.h>
#define CALL(f, ...) do { __typeof__(f) *volatile p = f; hash = hash * 31 + p(__VA_ARGS__); } while (0)
int main(void) {
  static const int edges[] = {0, 1, -1, 127, 128, -128, -129, 255, 256, 0x8000, 0x3fff8001, -0x3fff0001};
  unsigned long long hash = 0;
  for (int i = 0; i < 12 * 12 * 12; i++) {
    int a = edges[i % 12], b = edges[i / 12 % 12], c = edges[i / 144];
    CALL(f_abs, a); CALL(f_clip, a); CALL(f_clip2, a); CALL(f_clipu, a);
    CALL(f_dot2, a, b); CALL(f_sdot2, a, b, c); CALL(f_addh, a, b); CALL(f_macsn, a, b, c);
    CALL(f_cz, a, b); CALL(f_cz2, a, b, c); CALL(f_sel, a, b, c); CALL(f_cadd, a, b, c);
    CALL(f_mulsn, (short *)&a, (short *)&b); CALL(sum, (signed char *)&a, (signed char *)&b);
  }
  printf("%llx\n", hash);
}
"#;
const CALLS: u64 = 12 * 12 * 12;

/// The report of a run that prints what the host's build does.
fn report(machine: &str) -> Option<Value> {
    let (cases, _) = (shared("cases/machines")?, tool(CLANG)?);
    let text = |name| std::fs::read_to_string(cases.join(name)).unwrap();
    let folder = Folder::with(&[("all.c", &(text("idioms.c") + &text("narrow-sum.c") + DRIVER))]);
    let [host, module] =
        [false, true].map(|wasi| programs::hosted(&folder.path("all.c"), wasi, &["-O2"]).unwrap());
    let mut run = folder.ccgen("run --report r.json --isa");
    let printed = run.arg(cases.join(machine)).args(FLAT).arg(module).succeeds();
    assert_eq!(printed, programs::output(&mut Command::new(host)).unwrap());
    Some(serde_json::from_slice(&folder.read("r.json")).unwrap())
}

/// The instructions of one call, with its return.
fn length(report: &Value, function: &str) -> u64 {
    report["by_function"][function].as_u64().unwrap().div_ceil(CALLS)
}

#[test]
fn a_wide_product_of_bytes_takes_one_multiplication() {
    let Some(report) = report("zicond.vadl") else { return };
    // Four terms of two loads, an addition and a product; three additions, the sign and the return.
    assert!(length(&report, "sum") <= 4 * 4 + 5, "{}", report["by_function"]);
}

#[test]
fn c_reaches_clips_dot_products_and_packed_sums() {
    let Some(report) = report("xcv.vadl") else { return };
    // A sum that arrives as the last argument is copied to the result.
    let one = ["f_abs", "f_clip", "f_clip2", "f_clipu", "f_dot2", "f_addh"].map(|it| (it, 2));
    for (function, most) in one.into_iter().chain([("f_sdot2", 3), ("f_macsn", 3), ("f_mulsn", 4)])
    {
        assert!(length(&report, function) <= most, "{function}: {}", report["by_function"]);
    }
}

#[test]
fn c_reaches_conditional_zeroing() {
    let Some(report) = report("zicond.vadl") else { return };
    for (function, most) in [("f_cz", 2), ("f_cz2", 3), ("f_sel", 4), ("f_cadd", 3)] {
        assert!(length(&report, function) <= most, "{function}: {}", report["by_function"]);
    }
}

#[test]
fn a_slow_instruction_replaces_quick_ones_only_for_size() {
    let Some(case) = shared("cases/generator/slow_instruction.vadl") else { return };
    let is_used = |level| {
        let mut lower = ccgen_tests::ccgen();
        lower
            .args(["lower", "--opt", level, "--isa"])
            .arg(&case)
            .arg(case.with_extension("clif"))
            .succeeds()
            .contains("sh2add")
    };
    assert_eq!(["speed", "size"].map(is_used), [false, true]);
}
