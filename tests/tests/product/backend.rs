//! The back end as a whole: its dumps, its checker and its frames.

use ccgen_backend::{Backend, Options};
use ccgen_tables::{Def, Formula, RegisterName};
use ccgen_tests::campaign::{Subject, Way};
use ccgen_tests::programs::{self, CLANG};
use ccgen_tests::targets::model;
use ccgen_tests::{Folder, Run, TARGETS, shared, tool};
use std::sync::Arc;

const PRODUCT: &str = "function %product(i32, i32, i32) -> i32 system_v {
block0(v0: i32, v1: i32, v2: i32):
    v3 = bxor v0, v1
    v4 = imul v3, v2
    return v4
}
";

#[test]
fn a_function_is_dumped_after_one_phase_or_after_all() {
    let folder = Folder::with(&[("f.clif", PRODUCT)]);
    let phases = |line: &str| {
        let text = folder.ccgen(line).succeeds();
        let headings = text.lines().filter_map(|line| line.strip_prefix("; product after "));
        Vec::from_iter(headings.map(String::from))
    };
    assert_eq!(phases("lower --isa rv32im f.clif --dump isel"), ["isel"]);
    let idle = ["merge-returns", "reorder", "unpair"];
    let all = Vec::from_iter(Backend::phases().filter(|it| !idle.contains(it)));
    assert_eq!(phases("lower --isa ftmx f.clif --dump all -o f.s"), all);
    assert_eq!(folder.read("f.s"), folder.ccgen("lower --isa ftmx f.clif").succeeds().as_bytes());
    assert!(folder.ccgen("lower --isa rv32im f.clif --dump nothing").fails(2).contains("regalloc"));
}

#[test]
fn the_checker_finds_a_register_that_the_allocator_took_to_be_safe() {
    let loaded = ccgen_emit::load(model("rv32im"), None).unwrap();
    let function = &cranelift_reader::parse_functions(PRODUCT).unwrap()[0];
    let options = Options { check_allocation: true, ..Options::default() };
    loaded.backend.compile(function, &options).unwrap();

    // Now the exclusive or also overwrites the third argument, which its rule does not say.
    let mut machine = loaded.derived.machine;
    let xor = machine.isa.instructions.iter().position(|it| it.name == "XOR").unwrap();
    let defs = &mut machine.use_defs[xor].defs;
    let register = RegisterName(defs[0].register.0, Formula::Constant(12));
    defs.push(Def { register, when: Default::default() });
    let backend = ccgen_emit::interpret(Arc::new(machine), &loaded.isle, None).unwrap();
    let error = backend.compile(function, &options).unwrap_err().to_string();
    assert!(error.contains("a2 does not hold"), "{error}");
}

/// The size of the largest frame of a library, as its header gives it away.
fn largest_frame(folder: &Folder, target: &str) -> u32 {
    let line = format!("lower --isa {target} m.wat --library-stack 1 --header m.h -o m.s");
    folder.ccgen(&line).succeeds();
    let header = String::from_utf8(folder.read("m.h")).unwrap();
    let stack = header.lines().find_map(|it| it.strip_prefix("#define WASM_STACK_BYTES ")).unwrap();
    // An entry takes 128 bytes, and an import may call back. The rest is two frames, or one and 256 bytes.
    let entries = if header.contains("IMPORT_STACK_BYTES") { 2 } else { 1 };
    let frames = stack.trim_end_matches('u').parse::<u32>().unwrap() - 128 * entries;
    (frames / 2).min(frames - 256)
}

/// A module whose function runs `body` until its first parameter is zero.
fn module(locals: usize, body: impl Iterator<Item = String>) -> Folder {
    let text = format!(
        r#"(module (import "env" "g" (func $g (param i32) (result i32)))
          (func (export "f") (param i32) (result i32) (local {})
            (loop {} (br_if 0 (local.get 0))) (local.get 0)))"#,
        "i32 ".repeat(locals),
        String::from_iter(body)
    );
    Folder::with(&[("m.wat", &text)])
}

/// Calls `g` for each of `count` locals, and then adds them up.
fn live_across_calls(count: usize) -> String {
    let calls = (1..=count).map(|n| format!("(local.set {n} (call $g (local.get 0)))"));
    let sums = (1..=count)
        .map(|n| format!("(local.set 0 (call $g (i32.add (local.get 0) (local.get {n}))))"));
    calls.chain(sums).collect()
}

#[test]
fn constants_take_no_room_in_the_frame() {
    let step = |n| {
        format!(
            "(local.set 0 (call $g (i32.xor (local.get 0) (i32.const {}))))",
            100_000 + 7919 * n
        )
    };
    let folder = module(0, (0..200).map(step));
    for target in TARGETS {
        assert!(largest_frame(&folder, target) <= 256, "{target}");
    }
}

#[test]
fn values_that_are_never_live_together_share_their_slots() {
    let (once, often) = (
        module(60, [live_across_calls(60)].into_iter()),
        module(60, (0..8).map(|_| live_across_calls(60))),
    );
    for target in TARGETS {
        assert!(largest_frame(&often, target) <= largest_frame(&once, target) + 64, "{target}");
    }
}

#[test]
fn the_stack_check_follows_the_real_frame() {
    let unused = module(20_000, std::iter::empty());
    assert!(largest_frame(&unused, "rv32im") <= 64);
    let used = module(400, [live_across_calls(400)].into_iter());
    assert!((1500..1800).contains(&largest_frame(&used, "rv32im")));
}

#[test]
fn no_valid_module_is_refused_for_its_frame() {
    for (name, most) in [("frame-refused", 1024), ("frame-refused-divs", 256)] {
        let Some(path) = shared(&format!("cases/wasm/{name}.wat")) else { return };
        let folder = Folder::default();
        folder.write("m.wat", std::fs::read(path).unwrap());
        for target in TARGETS {
            assert!(largest_frame(&folder, target) <= most, "{name} on {target}");
        }
    }
}

#[test]
fn regalloc2_can_stand_in_for_our_allocator() {
    if tool(CLANG).is_none() {
        return;
    }
    let wasm = std::fs::read(programs::benchmark("json", None, "-O3").unwrap()).unwrap();
    let subject = || Subject::new("aarch64", Way::default()).unwrap();
    let [own, other] =
        [false, true].map(|it| subject().for_comparison(it).run_program(&wasm).unwrap());
    assert_eq!((other.status, other.stdout), (Some(0), own.stdout));
    assert_ne!(own.report.unwrap().instructions, other.report.unwrap().instructions);
}
