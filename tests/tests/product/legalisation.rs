//! What the shared legaliser does for every target.

use ccgen_tests::{Folder, Run, TARGETS, ccgen, repository, shapes};

#[test]
fn loops_keep_their_values_when_their_variables_are_rewritten() {
    let path = repository().join("tests/tests/product/loops.clif");
    for target in TARGETS {
        let output = ccgen().args(["test", "--isa", target]).arg(&path).succeeds();
        assert_eq!(output.lines().last(), Some("15 passed, 0 failed, 0 skipped"), "{target}");
    }
}

#[test]
fn a_load_sees_every_store_that_may_reach_its_place() {
    for target in TARGETS {
        let pointer = ccgen_tests::targets::pointer_type(target).to_string();
        let folder =
            Folder::with(&[("f.clif", &include_str!("forwarding.clif").replace("PTR", &pointer))]);
        let summary = folder.ccgen(&format!("test --isa {target} f.clif")).succeeds();
        assert_eq!(summary, "7 passed, 0 failed, 0 skipped\n", "{target}");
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
    for (ty, opcode) in [("f16x8", "fadd"), ("f16", "fadd"), ("f128", "fadd")] {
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

#[test]
fn a_block_that_simplification_cuts_off_is_forgotten() {
    let clif = "function %cut(i64) -> i64 {
    fn0 = colocated %cut(i64) -> i64
block0(v0: i64):
    v1 = f64const -0.0
    v2 = fneg v1
    v3 = f64const 0.0
    v4 = fcmp ge v2, v3
    v5 = select v4, v2, v1
    v6 = bitcast.i64 v5
    v7 = iconst.i64 0
    v8 = icmp slt v6, v7
    brif v8, block1, block2
block1:
    v9 = call fn0(v0)
    v10 = load.i64 v9
    trapz v10, user1
    trap user2
block2:
    return v0
}
; run: %cut(7) == 7
";
    let folder = Folder::with(&[("cut.clif", clif)]);
    let summary = folder.ccgen("test --isa rv64im cut.clif").succeeds();
    assert_eq!(summary, "1 passed, 0 failed, 0 skipped\n");
}

/// The stack's limit is the first argument, and the function fills a slot of `bytes` from its start.
fn limited(pointer: &str, bytes: u32) -> String {
    let types = "i32, ".repeat(11);
    let parameters = String::from_iter((1..=12).map(|n| format!(", v{n}: i32")));
    let sum =
        String::from_iter((2..=12).map(|n| format!("v{} = iadd v{}, v{n}\n", 100 + n, 99 + n)));
    let constants = String::from_iter((1..=12).map(|n| format!("v{} = iconst.i32 {n}\n", 10 + n)));

    let arguments = String::from_iter((11..=22).map(|n| format!(", v{n}")));
    format!(
        "function %limited({pointer} vmctx, {types}i32) -> i32 {{
    gv0 = vmctx
    stack_limit = gv0
    ss0 = explicit_slot {bytes}
block0(v0: {pointer}{parameters}):
    v50 = stack_addr.{pointer} ss0
    store notrap v1, v50
    v101 = load.i32 notrap v50
    {sum}
    return v112
}}
function %with_room({pointer}) -> i32 {{
    fn0 = colocated %limited({pointer} vmctx, {types}i32) -> i32
block0(v0: {pointer}):
    v1 = get_stack_pointer.{pointer}
    v2 = isub v1, v0
    {constants}
    v3 = call fn0(v2{arguments})
    return v3
}}
"
    )
}

#[test]
fn a_stack_limit_holds_for_small_and_large_frames() {
    for (target, bytes) in TARGETS.into_iter().flat_map(|it| [(it, 256), (it, 40_000)]) {
        let pointer = ccgen_tests::targets::pointer_type(target).to_string();
        let folder = Folder::with(&[("limited.clif", &limited(&pointer, bytes))]);
        let run = |room: u32| {
            folder.ccgen(&format!("run --isa {target} limited.clif --invoke with_room -- {room}"))
        };
        assert_eq!(run(bytes + 512).succeeds(), "78\n", "{target}");
        assert!(run(bytes - 32).fails(134).contains("stack"), "{target}");
    }
}

#[test]
fn a_large_frame_is_not_made_before_its_limit_is_checked() {
    let folder = Folder::with(&[("limited.clif", &limited("i32", 2000))]);
    let assembly = folder.ccgen("lower --isa rv32im limited.clif").succeeds();
    let (check, frame) =
        (assembly.find("bltu").or(assembly.find("bgeu")), assembly.find("addi sp"));
    assert!(check.is_some() && check < frame, "{assembly}");
}

#[test]
fn a_late_call_of_a_helper_leaves_the_stack_slots_alone() {
    let clif = "function %keep(i64, f64) -> i64 {
    ss0 = explicit_slot 32
block0(v0: i64, v1: f64):
    v2 = stack_addr.i64 ss0
    store v0, v2
    fence
    v3 = fadd v1, v1
    store v3, v2+24
    fence
    v4 = load.i64 v2
    return v4
}
; run: %keep(1, 0x1.0) == 1
";
    let folder = Folder::with(&[("keep.clif", clif)]);
    folder.copy("isa-specs/riscv");
    let (path, abi) = ("isa-specs/riscv/rv64im.vadl", "application binary interface");
    let usual = String::from_utf8(folder.read(path)).unwrap();
    let scarce = usual.replace("function argument = a{0..7}", "function argument = a0");
    assert_ne!(usual, scarce);
    folder.write(path, scarce.replace(abi, &format!("[linkage area : 16] {abi}")));
    let summary = folder.ccgen(&format!("test --isa {path} keep.clif")).succeeds();
    assert_eq!(summary, "1 passed, 0 failed, 0 skipped\n");
}

/// At these sizes the early exits and the nested loops are too deep for Cranelift's optimiser.
#[test]
fn the_shapes_that_strain_the_passes_give_their_results() {
    for shape in shapes::GROWING {
        let folder = Folder::with(&[("shape.wat", &(shape.text)(shape.size * 5 / 2))]);
        let run = folder.ccgen("run --isa rv64im shape.wat").finish();
        assert_eq!(run.status, Some(0), "{}: {}", shape.name, run.stderr);
    }
}
