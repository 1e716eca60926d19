//! Machines that do not interlock. The simulator stops at any result that is read too early, so a
//! program that runs to its end was scheduled correctly.

use ccgen_tests::scheduling::{FLAT, cycles, mean_ratio};
use ccgen_tests::{Folder, Run, programs, tool};

const DELAYED: &str = include_str!("../../machines/delayed.vadl");

fn passes_the_conformance_suite(description: &str, options: &str) {
    let folder = Folder::with(&[("machine.vadl", description)]);
    let summary = folder.ccgen(&format!("test --isa machine.vadl {options}")).succeeds();
    let passed = summary.strip_suffix(" passed, 0 failed, 0 skipped\n").map(str::parse::<u32>);
    assert!(matches!(passed, Some(Ok(10_000..))), "{summary}");
}

#[test]
fn a_machine_with_one_delay_slot_and_one_load_delay() {
    passes_the_conformance_suite(DELAYED, "");
}

#[test]
fn a_machine_with_a_deeper_pipeline() {
    let deeper = (DELAYED.replace("[delay cycles : 1]", "[delay cycles : 3]"))
        .replace("PC + 8", "PC + 16")
        .replace("[latency : $latency]", "[latency : $latency * 3]")
        .replace(
            "    instruction $id : Registers = let",
            "    [latency : 2] instruction $id : Registers = let",
        );
    passes_the_conformance_suite(&deeper, "");
}

#[test]
fn a_jump_that_links_into_its_delay_is_not_used_as_a_call() {
    let folder = Folder::with(&[("machine.vadl", &DELAYED.replace("PC + 8", "PC + 4"))]);
    folder.copy("tests/forms/reisc.clif");
    let summary = folder.ccgen("test --isa machine.vadl tests/forms/reisc.clif").succeeds();
    assert_eq!(summary, "2 passed, 0 failed, 0 skipped\n");
    let assembly = folder.ccgen("lower --isa machine.vadl tests/forms/reisc.clif").succeeds();
    assert!(!assembly.contains("jal"), "{assembly}");
}

#[test]
fn scheduling_ftmx_halves_its_cycles() {
    let Some(_) = tool(programs::CLANG) else { return };
    let names = programs::programs_in("benchmarks").unwrap();
    let rows: Vec<_> = names.iter().map(|name| cycles("ftmx", name, FLAT).unwrap()).collect();
    assert!(mean_ratio(&rows) <= 0.5, "{}: {rows:?}", mean_ratio(&rows));
}

/// The unscheduled method is the paper's: its listings pad a load with `snop 6`, a store with
/// `snop 3` and a jump with `snop 6`.
#[test]
fn unscheduled_ftmx_code_pads_as_the_paper_does() {
    let folder = Folder::default();
    folder.copy("tests/forms/ftmx.clif");
    let assembly = folder.ccgen("lower --isa ftmx --no-schedule tests/forms/ftmx.clif").succeeds();
    let lines: Vec<&str> = assembly.lines().map(str::trim).collect();
    for (mnemonic, padding) in [("sld", "snop 6"), ("sst", "snop 3"), ("sbr ", "snop 6")] {
        let next: Vec<_> =
            lines.windows(2).filter(|it| it[0].contains(mnemonic)).map(|it| it[1]).collect();
        assert!(!next.is_empty() && next.iter().all(|&line| line == padding), "{assembly}");
    }
    assert!(!assembly.contains('|'), "{assembly}");
}

fn run_ftmx(body: &str) -> ccgen_tests::Finished {
    let source = format!(".globl __ccgen_main\n__ccgen_main:\n{body}\nsbr __ccgen_exit\nsnop 6\n");
    let folder = Folder::with(&[("main.s", &source)]);
    folder.ccgen("asm --isa ftmx main.s -o main.o").succeeds();
    folder.ccgen("link --isa ftmx main.o -o main").succeeds();
    folder.ccgen("run --isa ftmx main").finish()
}

#[test]
fn the_papers_syntax_assembles_and_runs() {
    let finished = run_ftmx(
        "smvaaa.M1 ar9, ar8\nsmovi24 3, r50\nssth r50,*-ar8[12]\nsnop 3\nsmovi 39, r51\n\
         sldh *-ar8[12],r10\nsnop 6\nslt r50,r51,r50\nsmov.M1 r50, r0\n[!r0] sbr .LBB0_4\nsnop 6\n\
         sadd.M1 r10,r51, r10\n.LBB0_4:",
    );
    assert_eq!(finished.status, Some(42), "{finished:?}");
}

#[test]
fn hazards_stop_the_simulator() {
    for (body, message) in [
        ("sldw *-ar9[1],r1\nsnop 5\nsmov.M1 r1, r10", "`r1` is read 1 cycle(s) before"),
        ("smulis.M1 r1,r2, r3\n| sadd.M1 r1,r2, r4", "the slot `M1`"),
    ] {
        let finished = run_ftmx(body);
        assert!(finished.status != Some(0) && finished.stderr.contains(message), "{finished:?}");
    }
}

/// A table, or the padding before another function, could look like a part of the last bundle.
#[test]
fn an_instruction_that_never_runs_closes_a_function_s_last_bundle() {
    let clif = "function %f(i64) -> i64 {\nblock0(v0: i64):\n return v0\n}";
    let assembly = Folder::with(&[("f.clif", clif)]).ccgen("lower --isa ftmx f.clif").succeeds();
    let code = assembly.lines().map(str::trim).skip_while(|line| !line.starts_with("sbr"));
    assert_eq!(Vec::from_iter(code.take(3)), ["sbr r63", "snop 6", "snop 1"]);
}
