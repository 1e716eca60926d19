//! `ccgen validate`: every built-in instruction against `llvm-mc` and QEMU, and mistakes that it finds.

use ccgen_tests::planted::Fault;
use ccgen_tests::validation::{Oracles, Validation};
use ccgen_tests::{Folder, Run, repository, shared, tool};

/// Requires that only the `known` instructions differ, and only the `unrun` ones were not run.
#[track_caller]
fn require(validation: &Validation, known: &[&str], unrun: &[&str]) {
    let unknown = validation.differences().filter(|it| !known.contains(&it.0));
    let shown = Vec::from_iter(unknown.take(20).map(|(name, case)| format!("{name}: {case}")));
    assert!(shown.is_empty(), "{}", shown.join("\n"));
    assert_eq!(validation.names(&["emulator"], "skipped"), unrun, "{}", validation.errors);
    assert!(validation.names(&["emulator"], "agrees").len() > 40, "{}", validation.errors);
}

const RISCV_RAISING: &[&str] = &["ECALL", "EBREAK", "UNIMP"];

#[test]
fn built_in_targets_agree_with_llvm_and_qemu() {
    for (target, cases, unrun) in [
        ("rv32im", "100", RISCV_RAISING),
        ("rv64im", "100", RISCV_RAISING),
        ("aarch64", "24", &["SVC", "BRK", "UDF", "STXR_X", "STXR_W"]),
        ("mips32", "100", &["SC", "SYSCALL", "BREAK"]),
        ("armv6m", "100", &["SVC", "BKPT", "UDF"]),
    ] {
        let Some(oracles) = Oracles::of(target) else { return };
        // A conditional store depends on an earlier load.
        let skip = if target == "mips32" { &["--skip", "SC"][..] } else { &[] };
        let validation = oracles.validate(target, &[&["--cases", cases], skip].concat());
        require(&validation, &[], unrun);
        assert_eq!(validation.names(&["assembler"], "skipped"), skip.get(1..).unwrap_or_default());
        assert_eq!(validation.status, Some(0));
    }
}

#[test]
fn riscv_extensions_agree_with_llvm_and_qemu() {
    // QEMU 7.2 lacks Zicond, so only the assembler has a say on that.
    const LACKING: [&str; 2] = ["CZERO_EQZ", "CZERO_NEZ"];
    for (bits, conditional) in [(32, &["SC_W"][..]), (64, &["SC_W", "SC_D"])] {
        let flags = format!("-triple=riscv{bits} -mattr=+m,+a,+f,+d,+c,+zba,+zbb,+zbs,+zicond");
        let Some(oracles) = Oracles::new(&format!("rv{bits}im"), Some(&flags)) else { return };
        let validation =
            oracles.validate(&format!("rv{bits}gc_zba_zbb_zbs_zicond"), &["--cases", "40"]);
        let unrun = [RISCV_RAISING, conditional, &["C_EBREAK", "C_UNIMP"]].concat();
        require(&validation, &[&LACKING[..], &["CTZW"]].concat(), &unrun);
        assert_eq!(validation.names(&["assembler"], "differs"), [""; 0]);
        // Its `ctzw` counts on into the upper half.
        for (_, case) in validation.differences().filter(|it| it.0 == "CTZW") {
            assert_eq!(case["results"][0]["described"], "0x20", "{case}");
        }
    }
    let Some(oracles) = Oracles::new("rv32im", Some("-triple=riscv32 -mattr=+m,+zba,+zbb")) else {
        return;
    };
    let example = repository().join("examples/bit-manipulation/rv32im-zb.vadl");
    require(
        &oracles.validate(&example.display().to_string(), &["--cases", "40"]),
        &[],
        RISCV_RAISING,
    );
}

#[test]
fn planted_faults_are_named() {
    for (seed, target) in (0..6).zip(["rv32im", "rv64im", "mips32"].into_iter().cycle()) {
        let Some(oracles) = Oracles::of(target) else { return };
        let fault = Fault::random(target, seed);
        let validation = fault.validate(&oracles, &["--cases", "100"]);
        assert_eq!(validation.status, Some(1), "{}", fault.edit);
        let is_named = |name: &String| validation.differing().contains(&name.as_str());
        assert!(fault.changed.iter().any(is_named), "{}: {:?}", fault.edit, validation.differing());
    }
}

/// The emulator alone must tell these from the instructions that merely suffer from them.
#[test]
fn a_fault_in_an_instruction_of_the_harness_is_pinned_on_it() {
    for (target, old, new, expected) in [
        ("rv32im", "\"lw\";  0b010; 4", "\"lw\";  0b010; 2", "LW"),
        ("rv32im", "\"sw\"; 0b010; 4", "\"sw\"; 0b011; 4", "SW"),
        ("rv32im", "PC := (X(rs1) + offset) &", "PC := (X(rs1) + offset + 4) &", "JALR"),
        ("rv32im", "\"sw\"; 0b010; 4", "\"sw\"; 0b010; 2", "SW"),
        ("rv64im", "\"ld\";  0b011; 8", "\"ld\";  0b011; 4", "LD"),
        ("aarch64", "flags(31); flags(30)", "flags(30); flags(31)", "MSR_NZCV"),
        ("aarch64", "(N, Z, C, V) as Word << 28", "(N, Z, V, C) as Word << 28", "MRS_NZCV"),
    ] {
        let Some(oracles) = Oracles::new(target, None) else { return };
        // Of the larger machine, only those that write and read flags, and one of each that uses them.
        let only = ["--cases", "60", "--only", "MSR_NZCV,MRS_NZCV,ADDS_X,CSEL_X"];
        let options = if target == "aarch64" { &only[..] } else { &["--cases", "8"] };
        let validation = Fault::exactly(target, old, new).validate(&oracles, options);
        assert_eq!(validation.differing(), [expected], "{new}");
    }
}

/// Each of these hides from plain cases, or takes away what the harness is built from.
#[test]
fn faults_that_hide_themselves_are_named() {
    for (target, old, new, expected) in [
        ("mips32", "address & ~(3 as Word)", "address & ~(2 as Word)", "LWL"),
        ("mips32", "address & ~(3 as Word)", "address", "SWR"),
        ("mips32", "\"divu\"; 0x1b", "\"divu\"; 0x1a", "DIVU"),
        ("rv64im", "MEM<$bytes>(X(rs1) + offset) as", "MEM<$bytes>(X(rs1) + 64) as", "LD"),
        ("rv32im", "MEM<$bytes>(X(rs1) + offset) as", "MEM<$bytes>(X(rd) + offset) as", "LW"),
        ("rv32im", "MEM<$bytes>(X(rs1) + offset) :=", "MEM<$bytes>(X(rs2) + offset) :=", "SW"),
        ("rv32im", "[zero : X(0)]", "[zero : X(1)]", "ADDI"),
        ("rv64im", "[zero : X(0)]", "", "LD"),
        ("mips32", "[zero : R(0)]", "", "LW"),
        ("avr", "SF := $negative ^ $overflow", "SF := $negative | $overflow", "ADD"),
    ] {
        let Some(oracles) = Oracles::of(target) else { return };
        let options = ["--cases", "60", "--only", expected];
        let validation = Fault::exactly(target, old, new).validate(&oracles, &options);
        assert_eq!(validation.differing(), [expected], "{new}: {}", validation.errors);
    }
}

#[test]
fn a_difference_is_shown_with_its_operands_and_both_results() {
    let Some(assembler) = tool("riscv64-unknown-elf-as").filter(|_| tool("qemu-riscv32").is_some())
    else {
        return;
    };
    let wrong = "import rv32im::{RV32IM}
        instruction set architecture Wrong extending RV32IM = {
          remove OR
          instruction OR : Rtype = X(rd) := X(rs1) ^ X(rs2)
          encoding OR = { opcode = 0x33, funct3 = 6, funct7 = 0 }
          assembly OR = (\"or \", register(rd), \", \", register(rs1), \", \", register(rs2)) }";
    let folder = Folder::with(&[("wrong.vadl", wrong)]);
    let finished = folder.ccgen("validate --isa wrong.vadl --cases 40 --skip mul").finish();
    let lines = Vec::from_iter(finished.stdout.lines());
    assert!(lines[0].starts_with("DIFFERS OR (wrong.vadl:4): from the emulator"), "{finished:?}");
    assert!(lines[1].starts_with("    or ") && lines[2].contains(" = 0x"), "{finished:?}");
    assert!(
        lines[3].contains(": description 0x") && lines[3].contains("; emulator 0x"),
        "{finished:?}"
    );
    assert_eq!((lines.last(), finished.status), (Some(&"44 agree, 1 differ, 4 skipped"), Some(1)));

    // GNU as takes a branch's target only as a label.
    let command = format!("'{}' -march=rv32im -mabi=ilp32", assembler.display());
    let report =
        folder.ccgen("validate --isa rv32im --cases 20 --assembler").arg(command).succeeds();
    assert_eq!(report, "49 agree, 0 differ, 0 skipped\n");

    assert!(folder.ccgen("validate --isa reisc").fails(1).contains("--emulator"));
    assert!(folder.ccgen("validate --isa rv32im --only addd").fails(1).contains("`ADD`"));
    assert!(
        folder
            .ccgen("validate --isa rv32im --assembler false")
            .fails(1)
            .contains("assembler fails")
    );
    let silent = folder.ccgen("validate --isa rv32im --emulator true").finish();
    assert!(silent.status == Some(1) && silent.stdout.contains("\n0 agree"), "{silent:?}");
}

/// Thumb has short offsets, flags that no instruction copies, and high registers that none loads.
#[test]
fn a_harness_is_derived_for_a_description_that_is_not_built_in() {
    let (Some(machines), Some(qemu)) = (shared("cases/machines"), tool("qemu-arm")) else { return };
    let read = |name| std::fs::read_to_string(machines.join(name)).unwrap();
    let write =
        ".globl __ccgen_write\n__ccgen_write: push {r7, lr}\nmovs r7, #4\nsvc #0\npop {r7, pc}\n";
    let wrong =
        read("armv6m.vadl").replace("VADL::subc(R(rd), R(rm), C)", "VADL::subb(R(rd), R(rm), C)");
    let folder = Folder::with(&[("thumb.vadl", &wrong), ("thumb.s", &(read("armv6m.s") + write))]);
    let oracles = Oracles(vec!["--emulator".into(), qemu.display().to_string()]);
    let validation =
        oracles.validate(&folder.path("thumb.vadl").display().to_string(), &["--cases", "40"]);
    require(&validation, &["SBCS"], &["SVC", "BKPT", "UDF"]);
    assert_eq!(validation.differing(), ["SBCS"]);
}
