//! Conditional branches on both sides of the edge of their range, forwards and backwards.

use ccgen_tests::targets::pointer_type;
use ccgen_tests::{Run, ccgen};

/// A loop that skips `stores` stores on its odd turns, and counts its even ones. Each store is one
/// instruction, so both branches' distances grow in the smallest steps.
fn function(name: &str, pointer: &str, stores: usize) -> String {
    let store = "    store notrap aligned v3, v10\n    store notrap aligned v4, v10\n";
    let padding: String = store.split_inclusive('\n').cycle().take(stores).collect();
    format!(
        "function %{name}(i32) -> i32 {{
    ss0 = explicit_slot 4, align = 4
block0(v0: i32):
    v1 = iconst.i32 1
    v2 = iconst.i32 0
    v10 = stack_addr.{pointer} ss0
    jump block1(v0, v2)
block1(v3: i32, v4: i32):
    v5 = band v3, v1
    brif v5, block3(v4), block2
block2:
{padding}    v6 = iadd v4, v1
    jump block3(v6)
block3(v7: i32):
    v8 = isub v3, v1
    v11 = iconst.i32 8
    v9 = band v8, v11
    brif v9, block4, block1(v8, v7)
block4:
    return v7
}}
; run: %{name}(5) == 3
"
    )
}

/// Tries every size within a few instructions of each of the `edges`, which count instructions.
fn check(target: &str, edges: &[usize]) {
    let pointer = pointer_type(target).to_string();
    let sizes: Vec<usize> =
        edges.iter().flat_map(|edge| edge.saturating_sub(12)..=edge + 1).collect();
    let functions = sizes
        .iter()
        .enumerate()
        .map(|(index, &size)| function(&format!("f{index}"), &pointer, size));
    let file = tempfile::Builder::new().suffix(".clif").tempfile().unwrap();
    std::fs::write(&file, functions.collect::<String>()).unwrap();
    let report =
        ccgen().args(["test", "--isa", target, "--opt", "none"]).arg(file.path()).succeeds();
    assert_eq!(
        report.lines().last().unwrap(),
        format!("{} passed, 0 failed, 0 skipped", sizes.len())
    );
}

#[test]
fn riscv() {
    check("rv32im", &[1024]);
    check("rv64im", &[1024]);
}

#[test]
fn aarch64() {
    check("aarch64", &[8192]);
}

#[test]
fn machines_with_several_short_ranges() {
    for target in ["tricore", "reisc", "ftmx"] {
        check(target, &[8, 16, 32, 64, 128, 256, 512, 1024]);
    }
    check("tricore", &[8192, 16384]);
}
