//! What the shared legaliser does for every target.

use ccgen_tests::{Run, TARGETS, ccgen, repository};

#[test]
fn loops_keep_their_values_when_their_variables_are_rewritten() {
    let path = repository().join("tests/tests/product/loops.clif");
    for target in TARGETS {
        let output = ccgen().args(["test", "--isa", target]).arg(&path).succeeds();
        assert_eq!(output.lines().last(), Some("15 passed, 0 failed, 0 skipped"), "{target}");
    }
}

fn lower(clif: &str, level: &str) -> ccgen_tests::Finished {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("input.clif");
    std::fs::write(&path, clif).unwrap();
    ccgen().args(["lower", "--isa", "rv32im", "--opt", level]).arg(&path).finish()
}

#[test]
fn an_unsupported_type_is_refused_with_its_function_and_instruction() {
    for (ty, opcode) in [("i32x4", "iadd"), ("f16", "fadd"), ("f128", "fadd")] {
        let body = format!("block0(v0: {ty}):\n v1 = {opcode} v0, v0\n return v1");
        let run = lower(&format!("function %twice({ty}) -> {ty} {{\n{body}\n}}\n"), "speed");
        assert_eq!(run.status, Some(1));
        for part in ["twice", &format!("v1 = {opcode}"), ty] {
            assert!(run.stderr.contains(part), "{}", run.stderr);
        }
    }
}

#[test]
fn a_long_chain_of_masked_bits_does_not_exhaust_the_stack() {
    let link = |n| {
        format!(
            " v{} = band v{n}, v1\n v{} = ushr v{}, v2\n v{} = bor v{n}, v{}\n",
            n + 1,
            n + 2,
            n + 1,
            n + 3,
            n + 2
        )
    };
    let chain: String = (10..60_010).step_by(3).map(link).collect();
    let clif = format!(
        "function %chain(i32) -> i32 {{
block0(v10: i32):
 v1 = iconst.i32 0xff00
 v2 = iconst.i32 1
 v3 = iconst.i32 15
{chain} v4 = band v60010, v3
 return v4
}}
"
    );
    let run = lower(&clif, "none");
    assert_eq!((run.status, &*run.stderr), (Some(0), ""));
}
