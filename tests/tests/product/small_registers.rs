//! 8-bit machines: their compounds, their frames, and what they are refused for.

use ccgen_tests::{Folder, Run, ccgen, repository, shared, tool};

const SLOT_AND_CALL: &str = "function %f(i16) -> i16 {
    ss0 = explicit_slot 200
    fn0 = colocated %g(i16) -> i16
block0(v0: i16):
    v1 = stack_addr.i32 ss0+150
    store notrap v0, v1
    v2 = call fn0(v0)
    v3 = load.i16 notrap v1
    v4 = iadd v2, v3
    return v4
}";

const ONLY_CALL: &str = "function %f(i16) -> i16 {
    fn0 = colocated %g(i16) -> i16
block0(v0: i16):
    v1 = call fn0(v0)
    v2 = iadd v0, v1
    return v2
}";

/// The instructions of a function for AVR, without their operands' spaces.
fn on_avr(function: &str) -> Vec<String> {
    let text = Folder::with(&[("f.clif", function)]).ccgen("lower --isa avr f.clif").succeeds();
    let lines = text.lines().map(|line| line.trim().to_lowercase().replace(", ", ","));
    lines.filter(|it| it.starts_with(char::is_alphabetic) && !it.ends_with(':')).collect()
}

#[test]
fn the_stack_pointer_is_written_with_interrupts_off_and_only_where_there_is_a_frame() {
    let code = on_avr(SLOT_AND_CALL);
    let guarded = ["in r0,63", "cli", "out 62,r29", "out 63,r0", "out 61,r28"];
    assert_eq!(code.windows(5).filter(|it| *it == guarded).count(), 2, "{code:?}");
    assert_eq!(code.iter().filter(|it| it.starts_with("out 62")).count(), 2, "{code:?}");

    let code = on_avr(ONLY_CALL);
    assert_eq!(code.iter().filter(|it| it.starts_with("push")).count(), 2, "{code:?}");
    assert!(code.iter().all(|it| !it.contains("r28") && !it.starts_with("out")), "{code:?}");
}

#[test]
fn unlike_8_bit_machines_run_cranelifts_tests() {
    let Some(root) = shared("runtests") else { return };
    let files = ["arithmetic", "br_table", "icmp", "return-call", "rotr", "i128-icmp", "fibonacci"];
    for name in ["plain8", "pointers8", "flagless8"] {
        let mut command = ccgen();
        command.args(["test", "--check-allocation", "--isa"]);
        command.arg(repository().join(format!("tests/machines/small/{name}.vadl")));
        let summary = command.args(files.map(|it| root.join(format!("any/{it}.clif")))).succeeds();
        let passed = summary.strip_suffix(" passed, 0 failed, 0 skipped\n").map(str::parse::<u32>);
        assert!(matches!(passed, Some(Ok(500..))), "{name}: {summary}");
    }
}

#[test]
fn a_new_small_description_passes_the_suite() {
    let folder = Folder::default();
    for (bits, order) in [(8, "little"), (16, "big")] {
        folder.ccgen(&format!("new m{bits}.vadl --bits {bits} --endian {order}")).succeeds();
        let summary = folder.ccgen(&format!("test --isa m{bits}.vadl")).succeeds();
        let passed = summary.strip_suffix(" passed, 0 failed, 0 skipped\n").map(str::parse::<u32>);
        assert!(matches!(passed, Some(Ok(10_000..))), "{summary}");
    }
}

#[test]
fn a_new_8_bit_description_is_verified_with_its_compounds() {
    let folder = Folder::default();
    folder.ccgen("new tiny.vadl --bits 8 --endian big").succeeds();
    if tool("z3").is_some() {
        let report = folder.ccgen("verify --isa tiny.vadl --json").succeeds();
        assert!(report.contains("ADD_ADC_PAIR as ADD, ADC"), "{report}");
    }
}

#[test]
fn no_tile_takes_the_flag_of_a_wide_comparison_for_a_register() {
    let text = "function %mask(i32, i32) -> i8 {
        block0(v0: i32, v1: i32):
            v2 = icmp sle v0, v1
            v3 = ineg v2
            return v3
        }
        ; run: %mask(-65537, 1) == -1
        ; run: %mask(65536, 65535) == 0
        ; run: %mask(7, 7) == -1\n";
    let folder = Folder::with(&[("mask.clif", text)]);
    let summary = folder.ccgen("test --isa msp430 mask.clif").succeeds();
    assert_eq!(summary, "3 passed, 0 failed, 0 skipped\n");
}

#[test]
fn a_compound_reads_no_operand_that_it_lacks() {
    let loaded = ccgen_emit::load(ccgen_tests::targets::model("avr"), None).unwrap();
    for instruction in &loaded.derived.machine.isa.instructions {
        for node in &instruction.graph.nodes {
            if let ccgen_model::Expr::Field(field) = node.expr {
                assert!(field.index() < instruction.fields.len(), "{}", instruction.name);
            }
        }
    }
}

#[test]
fn check_speaks_of_the_machines_own_instructions() {
    let report = Folder::default().ccgen("check --isa avr --json").succeeds();
    let report: serde_json::Value = serde_json::from_str(&report).unwrap();
    let text = report.to_string();
    let is_unused = |name: &str| text.contains(&format!("\"instruction\":\"{name}\""));
    assert!(
        is_unused("FMUL") && !["ADC", "MUL", "PUSH", "CLI"].into_iter().any(is_unused),
        "{text}"
    );
    assert!(!text.contains("_PAIR"), "{text}");
}

#[test]
fn an_8_bit_machine_is_told_what_it_lacks() {
    let path = repository().join("tests/machines/small/plain8.vadl");
    let text = std::fs::read_to_string(path).unwrap();
    for (removed, cause) in
        [("LD", "no load takes its address"), ("GETSP", "no load can use the stack pointer")]
    {
        let marked = text.lines().map(|line| match line.contains(&format!("({removed};")) {
            true => format!("[assembly only] {line}\n"),
            false => format!("{line}\n"),
        });
        let folder = Folder::with(&[("a.vadl", &marked.collect::<String>())]);
        let message = folder.ccgen("check --isa a.vadl").fails(1);
        assert!(message.contains(cause), "{message}");
    }
}

/// A small test machine, in which each line that defines the named instruction is replaced.
fn changed(machine: &str, changes: &[(&str, &str)]) -> Folder {
    let path = repository().join(format!("tests/machines/small/{machine}.vadl"));
    let mut text = std::fs::read_to_string(path).unwrap();
    for (name, new) in changes {
        let old = text.lines().find(|line| line.contains(&format!("({name};"))).unwrap();
        text = text.replace(old, new);
    }
    Folder::with(&[("a.vadl", &text)])
}

#[test]
fn any_right_shift_or_rotation_by_one_bit_will_do() {
    let mut text = String::new();
    for (name, count) in [("ushr", 1), ("sshr", 1), ("ushr", 5), ("sshr", 9)] {
        text += &format!(
            "function %{name}{count}(i16) -> i16 {{
            block0(v0: i16):
                v1 = iconst.i16 {count}
                v2 = {name} v0, v1
                return v2
            }}\n"
        );
        for x in [0x0181, 0x7efe, -0x7f01, -0x0180, -1_i16] {
            let y = if name == "ushr" { (x as u16 >> count) as i16 } else { x >> count };
            text += &format!("; run: %{name}{count}({x}) == {y}\n");
        }
    }
    let cases: [(&str, &[(&str, &str)]); 6] = [
        // Only through the carry, which no instruction clears by itself.
        ("bitwise", &[("LSR", ""), ("ASR", "")]),
        ("plain8", &[("SHR", "")]),
        // Nothing takes in the carry, which a borrow clears on the first machine and sets on the second.
        ("plain8", &[("RRC", "")]),
        (
            "plain8",
            &[
                ("RRC", ""),
                (
                    "SBC",
                    "$Binary(SBC; 5; let r, f = VADL::subb(R(d), R(s), F.C) in { R(d) := r  F.C := f.carry })",
                ),
                (
                    "SUB",
                    "$Binary(SUB; 4; let r, f = VADL::subsb(R(d), R(s)) in { R(d) := r  F.C := f.carry })",
                ),
            ],
        ),
        ("plain8", &[("RRC", ""), ("SHR", "$Unary(SAR; 16; $Shift(R(d)(7)))")]),
        ("plain8", &[("RRC", ""), ("SHR", "$Unary(ROR; 16; $Shift(R(d)(0)))")]),
    ];
    for (machine, changes) in cases {
        let folder = changed(machine, changes);
        folder.write("shifts.clif", &text);
        let summary = folder.ccgen("test --isa a.vadl --check-allocation shifts.clif").succeeds();
        assert_eq!(summary, "20 passed, 0 failed, 0 skipped\n", "{machine}: {changes:?}");
    }
}

#[test]
fn an_8_bit_machine_that_cannot_add_pairs_is_told_so() {
    let folder = changed("plain8", &[("ADC", ""), ("SBC", ""), ("ACI", "")]);
    let message = folder.ccgen("check --isa a.vadl").fails(1);
    assert!(message.contains("`iadd`") && message.contains("takes in a carry"), "{message}");
}

#[test]
fn a_function_is_invoked_where_code_has_a_memory_of_its_own() {
    let mut command = ccgen();
    command.args(["run", "--isa", "avr"]).arg(repository().join("examples/gcd.clif"));
    assert_eq!(command.args(["--invoke", "gcd", "--", "48", "18"]).succeeds(), "6\n");
}

#[test]
fn no_instruction_is_proposed_for_8_bit_registers() {
    let folder = changed("plain8", &[]);
    let mut command = folder.ccgen("suggest --isa a.vadl");
    let message = command.arg(repository().join("examples/gcd.clif")).fails(1);
    assert!(message.contains("whose registers have 8 bits"), "{message}");
}

#[test]
fn slots_are_aligned_where_the_stack_pointer_points_below_the_stack() {
    let folder = Folder::default();
    folder.ccgen("new a.vadl --bits 8").succeeds();
    let text = String::from_utf8(folder.read("a.vadl")).unwrap();
    let biased = text.replace("M<2>(P(15) - 2) :=", "M<2>(P(15) - 1) :=");
    let biased = biased.replace("PC := M<2>(P(15))", "PC := M<2>(P(15) + 1)");
    assert_eq!(biased.len(), text.len() + " + 1".len());
    folder.write("a.vadl", biased);
    let function = |bytes: u32| {
        format!(
            "function %low{bytes}() -> i32 {{
                ss0 = explicit_slot {bytes}, align = {bytes}
            block0:
                v0 = stack_addr.i32 ss0
                v1 = iconst.i32 {bytes}
                v2 = urem v0, v1
                return v2
            }}
            ; run: %low{bytes}() == 0\n"
        )
    };
    folder.write("slots.clif", [2, 8].map(function).concat());
    let summary = folder.ccgen("test --isa a.vadl slots.clif").succeeds();
    assert_eq!(summary, "2 passed, 0 failed, 0 skipped\n");
}

#[test]
fn an_intrinsic_that_only_writes_a_flag_is_kept() {
    let code = on_avr(
        "function %f(i16, i16) -> i16 {
            fn0 = %__ccgen_isa_sec()
        block0(v0: i16, v1: i16):
            call fn0()
            v2 = iadd v0, v1
            return v2
        }",
    );
    assert!(code.iter().any(|it| it == "sec"), "{code:?}");
}

#[test]
fn address_registers_that_no_rule_writes_give_no_error_of_isle() {
    let description = ccgen_tests::deletion::Description::of("tests/machines/small/pointers8.vadl");
    description.delete("LEA");
    let outcome = description.judge();
    assert!(!matches!(outcome, ccgen_tests::deletion::Outcome::Wrong(_)), "{outcome:?}");
}
