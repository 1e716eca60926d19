//! ARMv6-M, and what machines like it need: literal pools, a mode bit, registers that only copies
//! can name, register lists, carry chains and conditional execution.

use ccgen_tests::programs::{self, CLANG};
use ccgen_tests::{Folder, Run, ccgen, repository, shared, tool};
use std::fmt::Write;
use std::process::Command;

const A32: &str = "tests/machines/a32.vadl";

#[track_caller]
fn assert_passes(command: &mut Command, least: u32) {
    let summary = command.succeeds();
    let passed = summary.strip_suffix(" passed, 0 failed, 0 skipped\n");
    assert!(passed.and_then(|it| it.parse::<u32>().ok()) >= Some(least), "{summary}");
}

/// The instructions of each function of `clif`, each as one text.
fn code(isa: &str, clif: &str) -> Vec<String> {
    let folder = Folder::with(&[("f.clif", clif)]);
    let mut lower = ccgen();
    lower.current_dir(repository()).args(["lower", "--isa", isa]).arg(folder.path("f.clif"));
    let instructions = |function: &str| {
        let lines = function.lines().map(str::trim);
        let lines = lines.filter(|it| it.starts_with(char::is_alphabetic) && !it.ends_with(':'));
        Vec::from_iter(lines).join("; ")
    };
    let text = lower.succeeds();
    text.split("%function").skip(1).map(instructions).collect()
}

const SAMPLES: &str = "
function %sum(i64, i64) -> i64 {
block0(v0: i64, v1: i64):
    v2 = iadd v0, v1
    return v2
}
function %difference(i64, i64) -> i64 {
block0(v0: i64, v1: i64):
    v2 = isub v0, v1
    return v2
}
function %calls(i32, i32) -> i32 {
    fn0 = %other(i32) -> i32
    ss0 = explicit_slot 8
block0(v0: i32, v1: i32):
    v2 = stack_addr.i32 ss0+4
    store notrap aligned v1, v2
    v3 = call fn0(v2)
    v4 = iconst.i32 0x1234_5678
    v5 = bxor v3, v4
    v6 = iadd v5, v0
    return v6
}
function %stores(i32, i32) -> i32 {
block0(v0: i32, v1: i32):
    brif v1, block1, block2
block1:
    store notrap aligned v1, v0
    jump block2
block2:
    v2 = load.i32 notrap aligned v0+4
    return v2
}
";

#[test]
fn thumb_code_is_what_a_reader_expects() {
    let [sum, difference, calls, _] = &code("armv6m", SAMPLES)[..] else { panic!() };
    assert_eq!(sum, "adds r0, r2, r0; adcs r1, r3; bx lr");
    assert_eq!(difference, "subs r0, r2; sbcs r1, r3; bx lr");
    for part in
        ["push {r4, lr}", "[sp, #4]", "add r0, sp, #4", "bl other", "[pc, #", "pop {r4, pc}"]
    {
        assert!(calls.contains(part), "{part} is not in {calls}");
    }
}

#[test]
fn a32_code_is_conditional_and_has_carry_chains() {
    let [sum, difference, calls, stores] = &code(A32, SAMPLES)[..] else { panic!() };
    assert_eq!(sum, "adds r0, r2, r0; adc r1, r1, r3; bx lr");
    assert_eq!(difference, "subs r0, r0, r2; sbc r1, r1, r3; bx lr");
    for part in ["stmdb sp!, {r4, lr}", "mov r4, r0", "ldm sp!, {r4, pc}"] {
        assert!(calls.contains(part), "{part} is not in {calls}");
    }
    assert!(stores.contains("strne r1, [r0, #0]; ldr"), "{stores}");
}

#[test]
fn a_list_of_registers_takes_the_frame_with_it() {
    let Some(zcmp) = shared("cases/machines/zcmp.vadl") else { return };
    let calls = &code(&zcmp.display().to_string(), SAMPLES)[2];
    assert!(calls.starts_with("cm.push") && calls.contains("cm.pop"), "{calls}");
    assert!(!calls.contains("addi sp") && !calls.contains("addi16sp"), "{calls}");
}

#[test]
fn copies_and_no_ops_are_those_that_the_description_names() {
    let Some(mips) = shared("cases/machines/mips32.vadl") else { return };
    let clif = "function %f(i32) -> i32 {\nblock0(v0: i32):\nreturn v0\n}\n\
        function %g() {\nblock0:\nreturn\n}";
    assert_eq!(
        code(&mips.display().to_string(), clif),
        ["move $2, $4; jr $31; nop", "jr $31; nop"]
    );
}

#[test]
fn armv6m_passes_the_suites_in_the_simulator_and_in_qemu() {
    let test = |arguments: &[&str]| {
        let mut command = ccgen();
        command.args(["test", "--isa", "armv6m"]).args(arguments);
        command
    };
    if tool("qemu-arm").is_some() {
        assert_passes(&mut test(&["--on", "qemu"]), 10_000);
    }
    if let Some(root) = shared("runtests") {
        assert_passes(test(&[]).args(["any", "32"].map(|it| root.join(it))), 5000);
    }
}

#[test]
fn a_description_without_our_annotations_runs_a_program() {
    let (Some(cases), Some(_)) = (shared("cases/machines"), tool(CLANG)) else { return };
    let command = |verb: &str| {
        let mut command = ccgen();
        command.args([verb, "--isa"]).arg(cases.join("armv6m.vadl"));
        command
    };
    command("lower").arg(cases.join("thumb-no-register.clif")).succeeds();
    let source = programs::source_folder().join("floats.c");
    let [wasm, native] = [true, false]
        .map(|wasi| programs::hosted(&source, wasi, &["-O2", "-ffp-contract=off"]).unwrap());
    assert_eq!(command("run").arg(wasm).succeeds(), Command::new(native).succeeds());
}

#[test]
fn a32_passes_the_run_tests() {
    let Some(root) = shared("runtests") else { return };
    let mut test = ccgen();
    test.current_dir(repository()).args(["test", "--isa", A32]);
    assert_passes(test.args(["any", "32"].map(|it| root.join(it))), 5000);
}

/// A loop of `steps` constants that no instruction holds, so that pools must go inside it and its
/// branches must grow. Every `gap` steps, a branch leaves it.
fn long_loop(name: &str, steps: u32, gap: u32) -> String {
    let mut text = format!(
        "function %{name}(i32) -> i32 {{\nblock0(v0: i32):\njump block1(v0, v0)\n\
         block1(v1: i32, v10: i32):\n"
    );
    let constant = |step: u32| (step % 700 + 1).wrapping_mul(0x9e37_79b9) | 1 << 31;
    for step in 0..steps {
        let v = 10 + 3 * step;
        let [k, mixed, next] = [v + 1, v + 2, v + 3];
        writeln!(text, "v{k} = iconst.i32 {}\nv{mixed} = bxor v{v}, v{k}", constant(step)).unwrap();
        writeln!(text, "v{next} = iadd v{mixed}, v1").unwrap();
        if step % gap == gap - 1 {
            writeln!(text, "brif v{next}, block{0}, block2(v1)\nblock{0}:", step + 3).unwrap();
        }
    }
    let last = 10 + 3 * steps;
    let pass = |value, count| {
        (0..steps).fold(value, |value: u32, step| (value ^ constant(step)).wrapping_add(count))
    };
    let expected = (1..=3).rev().fold(3, pass) as i32;
    text + &format!(
        "v2 = iconst.i32 1\nv3 = isub v1, v2\nbrif v3, block1(v3, v{last}), block2(v{last})\n\
         block2(v4: i32):\nreturn v4\n}}\n; run: %{name}(3) == {expected}\n"
    )
}

#[test]
fn literal_pools_stay_in_reach_while_branches_grow() {
    let shapes = [(150, 1000), (900, 1000), (400, 1), (500, 37)];
    let functions = shapes.map(|(steps, gap)| long_loop(&format!("f{steps}"), steps, gap));
    let folder = Folder::with(&[("long.clif", &functions.concat())]);
    for level in ["none", "speed", "size"] {
        assert_passes(&mut folder.ccgen(&format!("test --isa armv6m --opt {level} long.clif")), 4);
    }
}

#[test]
fn the_address_of_a_function_has_the_mode_bit_for_other_tools_too() {
    let tools = [CLANG, "ld.lld-19", "qemu-arm", "llvm-objdump-19"].map(tool);
    if tools.iter().any(Option::is_none) {
        return;
    }
    let ours = "function %twice(i32) -> i32 {\nblock0(v0: i32):\nv1 = iadd v0, v0\nreturn v1\n}\n\
        function %__ccgen_main() {\nfn0 = %apply(i32) -> i32\nfn1 = %__ccgen_exit(i32)\n\
        fn2 = colocated %twice(i32) -> i32\nblock0:\nv0 = func_addr.i32 fn2\nv1 = call fn0(v0)\n\
        call fn1(v1)\nreturn\n}";
    let theirs = "int twice(int); int (*volatile table)(int) = twice;\n\
        int apply(int (*f)(int)) { return f(10) + table(5) + twice(6); }";
    let startup = ccgen_isa_specs::find("armv6m").unwrap().startup().unwrap();
    let folder = Folder::with(&[("ours.clif", ours), ("theirs.c", theirs), ("start.s", startup)]);
    let printed = folder
        .shell(&format!(
            "{CLANG} --target=thumbv6m-none-eabi -O2 -c theirs.c
             ccgen lower --isa armv6m ours.clif --emit obj -o ours.o
             ccgen asm --isa armv6m start.s -o start.o
             ccgen link --isa armv6m ours.o theirs.o -o by-us
             ld.lld-19 start.o ours.o theirs.o --defsym=__stack_top=0x90000 -o by-lld
             qemu-arm by-us || echo $?
             ccgen run --isa armv6m by-us || echo $?
             llvm-objdump-19 -d --triple=thumbv6m by-lld | grep -c 'bl.*<\\(apply\\|twice\\)>'"
        ))
        .succeeds();
    assert_eq!(printed, "42\n42\n2\n");
}
