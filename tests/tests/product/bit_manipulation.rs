//! The example that extends rv32im: an unchanged program uses the new instructions.

use ccgen_tests::{Run, ccgen, repository, tool};
use std::process::Command;

/// The digest that the example program exits with.
const DIGEST: i32 = 51;

#[test]
fn the_extensions_are_used_and_run_under_qemu() {
    let example = repository().join("examples/bit-manipulation");
    let (description, program) = (example.join("rv32im-zb.vadl"), example.join("hash.wat"));
    let folder = tempfile::tempdir().unwrap();
    let [report, executable] = ["report.json", "hash"].map(|name| folder.path().join(name));
    let run = |isa: &std::ffi::OsStr| {
        ccgen()
            .args(["run", "--isa"])
            .arg(isa)
            .arg(&program)
            .arg("--report")
            .arg(&report)
            .fails(DIGEST);
        serde_json::from_slice::<serde_json::Value>(&std::fs::read(&report).unwrap()).unwrap()
    };
    let (base, extended) = (run("rv32im".as_ref()), run(description.as_ref()));
    assert!(extended["instructions"].as_u64() < base["instructions"].as_u64());
    for name in ["ANDN", "CPOP", "RORI", "SH2ADD"] {
        assert!(extended["by_instruction"][name].as_u64() >= Some(1000), "{name}");
    }

    let Some(qemu) = tool("qemu-riscv32") else { return };
    let lower = ["lower", "--emit", "exe", "--isa"];
    ccgen().args(lower).args([&description, &program]).arg("-o").arg(&executable).succeeds();
    Command::new(qemu).arg(&executable).fails(DIGEST);
}
