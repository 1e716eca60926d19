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
