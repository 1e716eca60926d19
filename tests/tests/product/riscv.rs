//! RISC-V's extensions, combined by name.

use ccgen_tests::targets::model;
use ccgen_tests::{Folder, Run, ccgen, repository, tool};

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
        ("rv32gc", "ILP32", 1),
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
