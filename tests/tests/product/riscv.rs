//! RISC-V's extensions, combined by name.

use ccgen_tests::targets::model;
use ccgen_tests::{Folder, Run, ccgen, repository, shared, tool};

#[test]
fn a_combination_runs_a_program_in_the_simulator_and_under_qemu() {
    let hello = repository().join("examples/hello.wat");
    for (isa, emulator) in [("rv32ec", "qemu-riscv32"), ("RV64GC_zba_zbb_zbs", "qemu-riscv64")] {
        let folder = tempfile::tempdir().unwrap();
        let program = folder.path().join("hello");
        ccgen()
            .args(["lower", "--emit", "exe", "--isa", isa])
            .arg(&hello)
            .arg("-o")
            .arg(&program)
            .succeeds();
        assert_eq!(ccgen().args(["run", "--isa", isa]).arg(&program).succeeds(), "Hello, world!\n");
        let Some(emulator) = tool(emulator) else { continue };
        assert_eq!(
            std::process::Command::new(emulator).arg(&program).succeeds(),
            "Hello, world!\n"
        );
    }
}

#[test]
fn a_name_gives_the_convention_and_the_elf_flags() {
    for (name, abi, flags) in [
        ("rv32i", "ILP32", 0),
        ("rv32imac", "ILP32", 1),
        ("rv32ec", "ILP32E", 9),
        ("rv32imafc_zbb", "ILP32F", 3),
        ("rv32gc", "ILP32D", 5),
        ("rv64imaf", "LP64", 0),
        ("rv64gc", "LP64D", 5),
    ] {
        let isa = model(name);
        assert_eq!((&*isa.abi.unwrap().name, isa.platform.elf_flags), (abi, flags), "{name}");
        assert_eq!(isa.instructions.iter().any(|it| it.name == "MUL"), name.contains(['m', 'g']));
    }
}

#[test]
fn a_bad_name_says_how_names_are_formed() {
    for (name, help) in
        [("rv32cim", "in that order"), ("rv32imd", "`d` needs `f`"), ("rv64im_zfh", "`_zba`")]
    {
        assert!(ccgen().args(["check", "--isa", name]).fails(1).contains(help), "{name}");
    }
}

#[test]
fn the_ninth_float_travels_in_a_general_register() {
    let parameters = Vec::from_iter((0..9).map(|n| format!("v{n}: f64"))).join(", ");
    let clif = format!(
        "function %f({}) -> f64 system_v {{\nblock0({parameters}):\nreturn v8\n}}",
        ["f64"; 9].join(", ")
    );
    let text = Folder::with(&[("f.clif", &clif)]).ccgen("lower --isa rv64gc f.clif").succeeds();
    assert!(text.contains("fmv.d.x fa0, a0"), "{text}");
}

#[test]
fn doubles_are_computed_in_registers_wider_than_the_general_ones() {
    let clif = "function %f(f64, f64, i32) -> f64 {\nblock0(v0: f64, v1: f64, v2: i32):\n\
                v3 = load.f64 v2\nv4 = fma v0, v1, v3\nstore v4, v2+8\nreturn v4\n}";
    let text = Folder::with(&[("f.clif", clif)]).ccgen("lower --isa rv32imfd f.clif").succeeds();
    let words = text.lines().filter_map(|line| line.strip_prefix("    ")?.split(' ').next());
    let mnemonics = Vec::from_iter(words.filter(|word| !word.starts_with('.')));
    assert_eq!(mnemonics, ["fld", "fmadd.d", "fsd", "ret"]);
    let summary = ccgen().args(["test", "--isa", "rv32gc", "--check-allocation"]).succeeds();
    assert!(summary.ends_with(" passed, 0 failed, 0 skipped\n"), "{summary}");
}

#[test]
fn a_single_without_its_box_is_read_as_a_nan() {
    let text = ".globl __ccgen_main\n__ccgen_main: li a0, 0x3f800000\nfmv.d.x fa0, a0\nfmv.w.x fa1, a0\n\
                feq.s a0, fa0, fa0\nfeq.s a1, fa1, fa1\nslli a1, a1, 1\nor a0, a0, a1\ntail __ccgen_exit\n";
    let folder = Folder::with(&[("a.s", text)]);
    folder.ccgen("link --isa rv64gc a.s -o program").succeeds();
    folder.ccgen("run --isa rv64gc program").fails(2);
}

#[test]
fn a_float_convention_that_extends_the_base_agrees_with_gcc() {
    let (Some(cases), Some(gcc)) = (shared("cases/calls"), tool("riscv64-unknown-elf-gcc")) else {
        return;
    };
    let folder = Folder::default();
    for (name, extensions) in [("ilp32d", "fd"), ("ilp32f", "f")] {
        let isa = cases.join(format!("{name}.vadl"));
        let mut lower = folder.ccgen("lower --emit obj -o ours.o --isa");
        lower.arg(&isa).arg(cases.join("float_abi.clif")).succeeds();
        let start = ".globl _start\n_start: call main\nli a7, 93\necall\n";
        folder.write("start.s", start);
        let flags = format!("-march=rv32im{extensions} -mabi={name} -O2 -nostdlib -Wl,--no-relax");
        let mut gcc = std::process::Command::new(&gcc);
        gcc.current_dir(folder.path(".")).args(flags.split(' ')).arg(cases.join("float_abi.c"));
        gcc.args(["start.s", "ours.o", "-lgcc", "-o", "program"]).succeeds();
        let Some(emulator) = tool("qemu-riscv32") else { return };
        std::process::Command::new(emulator).arg(folder.path("program")).succeeds();
    }
}

#[test]
fn a_convention_may_keep_doubles_out_of_float_registers_and_save_only_singles() {
    let description = "import rv32im::{RV32IM}\nimport riscv_f::{D}\n\
        instruction set architecture Both extending RV32IM, D = { }\n\
        [float width : 32] [saved width : 32, FR(8), FR(9)]\n\
        application binary interface ILP32F for Both = { stack pointer = sp  return address = ra\n\
        function argument = [a{0..7}, fa{0..7}]  return value = [a{0..1}, fa{0..1}]\n\
        callee saved = [s{0..11}, fs{0..1}] }";
    let clif = "function %f(f64) -> f64 system_v {\nfn0 = %g()\nblock0(v0: f64):\nv1 = fmul v0, v0\n\
                v3 = iconst.i32 64\nstore v1, v3\ncall fn0()\nv2 = fadd v1, v1\nreturn v2\n}";
    let folder = Folder::with(&[("both.vadl", description), ("f.clif", clif)]);
    let text = folder.ccgen("lower --isa both.vadl f.clif").succeeds();
    assert!(text.contains("sw a1, ") && text.contains("fadd.d") && !text.contains("fs0"), "{text}");
}

#[test]
fn for_size_a_near_call_is_compressed_and_a_far_one_is_not() {
    let filler = "(global.set 0 (i32.mul (global.get 0) (call $near (global.get 0))))".repeat(400);
    let module = format!(
        r#"(module (global (mut i32) (i32.const 1))
          (func $near (param i32) (result i32) (i32.add (local.get 0) (i32.const 2)))
          (func $short (result i32) (i32.mul (call $near (i32.const 3)) (global.get 0)))
          (func (export "f") (result i32) {filler} (call $short)))"#
    );
    let folder = Folder::with(&[("m.wat", &module)]);
    let run = |level| {
        folder
            .ccgen(&format!("run --isa rv32imac --opt {level} --report r.json m.wat --invoke f"))
            .succeeds()
    };
    assert_eq!(run("speed"), run("size"));
    let report: serde_json::Value = serde_json::from_slice(&folder.read("r.json")).unwrap();
    let count = |name| report["by_instruction"][name].as_u64().unwrap_or(0);
    assert!(count("C_JAL") >= 1 && count("JAL") >= 400, "{}", report["by_instruction"]);
}
