//! Every RISC-V and AArch64 instruction, against `llvm-mc` and `qemu-user`.

use ccgen_tests::instruction_oracle::{self as oracle, Findings, Harness};
use ccgen_tests::targets::{Runner, model};
use ccgen_tests::{repository, tool};

/// The random cases of each instruction.
const CASES: usize = 40;

fn require_agreement(findings: &Findings, instructions: usize) {
    let shown = &findings.differences[..findings.differences.len().min(40)];
    assert!(shown.is_empty(), "{} differences:\n{}", findings.differences.len(), shown.join("\n"));
    assert_eq!(findings.compared, CASES * (instructions - findings.skipped.len()));
}

fn check_encodings(target: &str, arguments: &[&str]) {
    let Some(llvm_mc) = tool("llvm-mc-19") else { return };
    let isa = model(target);
    let cases = oracle::encodings(&isa, 1, CASES);
    require_agreement(
        &oracle::compare_encodings(&llvm_mc, arguments, &cases),
        isa.instructions.len(),
    );
}

fn check_behaviour(target: &str, like: &str, harness: &Harness, raising: &[&str]) {
    let Some(emulator) = Runner::emulator(target, like) else { return };
    let findings = oracle::compare_behaviour(&emulator, harness, 1, CASES);
    require_agreement(&findings, model(target).instructions.len());
    assert_eq!(findings.skipped.iter().map(|skip| &skip.0).collect::<Vec<_>>(), raising);
}

fn bit_manipulation() -> String {
    repository().join("examples/bit-manipulation/rv32im-zb.vadl").display().to_string()
}

const RISCV_RAISING: &[&str] = &["ECALL", "EBREAK", "UNIMP"];

#[test]
fn riscv_encodes_as_llvm_does() {
    check_encodings("rv32im", &["-triple=riscv32", "-mattr=+m"]);
    check_encodings("rv64im", &["-triple=riscv64", "-mattr=+m"]);
    check_encodings(&bit_manipulation(), &["-triple=riscv32", "-mattr=+m,+zba,+zbb"]);
}

const EXTENDED: [(&str, u8); 2] =
    [("rv32gc_zba_zbb_zbs_zicond", 32), ("rv64gc_zba_zbb_zbs_zicond", 64)];

#[test]
fn riscv_extensions_encode_as_llvm_does() {
    let Some(llvm_mc) = tool("llvm-mc-19") else { return };
    for (name, bits) in EXTENDED {
        let (isa, triple) = (model(name), format!("-triple=riscv{bits}"));
        // Given the C extension, LLVM shortens whatever it can.
        let (short, long): (Vec<_>, Vec<_>) =
            oracle::encodings(&isa, 1, CASES).into_iter().partition(|case| case.1.len() == 2);
        for (cases, features) in [(short, "+c,+f,+d"), (long, "+m,+a,+f,+d,+zba,+zbb,+zbs,+zicond")]
        {
            let findings = oracle::compare_encodings(
                &llvm_mc,
                &[&triple, &format!("-mattr={features}")],
                &cases,
            );
            require_agreement(&findings, cases.len() / CASES);
        }
    }
}

#[test]
fn riscv_extensions_behave_as_in_qemu() {
    for (name, bits) in EXTENDED {
        let conditional = if bits == 64 { &["SC_W", "SC_D"][..] } else { &["SC_W"] };
        let skipped =
            [RISCV_RAISING, conditional, &["C_EBREAK", "C_UNIMP", "CZERO_EQZ", "CZERO_NEZ"]]
                .concat();
        check_behaviour(name, &format!("rv{bits}im"), &oracle::riscv(bits, true), &skipped);
    }
}

#[test]
fn aarch64_encodes_as_llvm_does() {
    check_encodings("aarch64", &["-triple=aarch64", "-mattr=+lse"]);
}

#[test]
fn riscv_behaves_as_in_qemu() {
    check_behaviour("rv32im", "rv32im", &oracle::riscv(32, false), RISCV_RAISING);
    check_behaviour("rv64im", "rv64im", &oracle::riscv(64, false), RISCV_RAISING);
    check_behaviour(&bit_manipulation(), "rv32im", &oracle::riscv(32, false), RISCV_RAISING);
}

#[test]
fn aarch64_behaves_as_in_qemu() {
    check_behaviour("aarch64", "aarch64", &oracle::aarch64(), &["SVC", "BRK", "UDF"]);
}

#[test]
fn a_mistake_in_a_description_is_found() {
    let folder = tempfile::tempdir().unwrap();
    for file in ccgen_isa_specs::find("rv32im").unwrap().files {
        let text =
            file.text.replace("a as Signed >> b", "a >> b").replace("0b110; a | b", "0b100; a | b");
        std::fs::write(folder.path().join(file.name), text.replace("0b100; a ^ b", "0b110; a ^ b"))
            .unwrap();
    }
    let path = folder.path().join("rv32im.vadl").display().to_string();
    let mnemonics = |findings: Findings| {
        let mut all: Vec<_> = findings
            .differences
            .iter()
            .map(|line| line.split(' ').next().unwrap().to_owned())
            .collect();
        all.dedup();
        all
    };
    let (Some(llvm_mc), Some(qemu)) = (tool("llvm-mc-19"), Runner::emulator(&path, "rv32im"))
    else {
        return;
    };
    let cases = oracle::encodings(&model(&path), 1, CASES);
    let encodings = oracle::compare_encodings(&llvm_mc, &["-triple=riscv32", "-mattr=+m"], &cases);
    assert_eq!(mnemonics(encodings), ["xor", "xori", "or", "ori"]);
    let behaviours = oracle::compare_behaviour(&qemu, &oracle::riscv(32, false), 1, CASES);
    assert_eq!(mnemonics(behaviours), ["xor", "xori", "or", "ori", "sra", "srai"]);
}
