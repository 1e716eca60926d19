//! `ccgen suggest`: what it proposes is within the limits, saves what it says, and is a sound description.

use ccgen_tests::counting::FLAT;
use ccgen_tests::targets::model;
use ccgen_tests::{Folder, Run, ccgen, programs, tool};
use serde_json::Value;

/// A table lookup, a rotation with two sums, a copy of adjacent words, and a test of bits.
const MIXER: &str = r#"(module (memory 1) (data (i32.const 0) "the quick brown fox jumps over the lazy dog")
  (func (export "mix") (param $n i32) (result i32) (local $h i32) (local $g i32) (local $at i32)
    (local.set $g (i32.mul (local.get $n) (local.get $n)))
    (loop $next
      (local.set $h (i32.add (i32.add (i32.rotl (local.get $h) (i32.const 5)) (local.get $n)) (local.get $g)))
      (local.set $g (i32.xor (local.get $g)
        (i32.load (i32.shl (i32.and (local.get $h) (i32.const 7)) (i32.const 2)))))
      (if (i32.and (local.get $g) (local.get $n)) (then
        (local.set $at (i32.and (local.get $h) (i32.const 12)))
        (i32.store offset=64 (local.get $at) (i32.load (local.get $at)))
        (local.set $h (i32.sub (i32.xor (local.get $h) (i32.load offset=16 (local.get $at)))
          (i32.load offset=20 (local.get $at))))))
      (br_if $next (local.tee $n (i32.sub (local.get $n) (i32.const 1)))))
    (i32.add (local.get $h) (local.get $g))))"#;
const CALL: &str = "mixer.wat --memory flat --invoke mix";

fn folder() -> Folder {
    Folder::with(&[("mixer.wat", MIXER)])
}

fn suggest(folder: &Folder, options: &str) -> Value {
    let finished = folder.ccgen(&format!("suggest --json {options} {CALL} -- 2000")).finish();
    assert_eq!((finished.status, finished.stderr.as_str()), (Some(0), ""), "{options}");
    serde_json::from_str(&finished.stdout).unwrap()
}

/// The result of the call, and the instructions that it took. Any warning about the description fails.
fn run(folder: &Folder, isa: &str) -> (String, Value) {
    let mut command = folder.ccgen(&format!("run {CALL} --report report.json --isa"));
    let finished = command.args([isa, "--", "2000"]).finish();
    assert_eq!((finished.status, finished.stderr.as_str()), (Some(0), ""), "{isa}");
    let report: Value = serde_json::from_slice(&folder.read("report.json")).unwrap();
    (finished.stdout, report["instructions"].clone())
}

fn proposals(report: &Value) -> &Vec<Value> {
    report["proposals"].as_array().unwrap()
}

#[test]
fn the_savings_are_those_of_the_description_that_is_written() {
    let folder = folder();
    let report = suggest(&folder, "--isa rv32im --count 3 -o new.vadl");
    let ((result, before), (same, after)) = (run(&folder, "rv32im"), run(&folder, "new.vadl"));
    assert_eq!(result, same);
    let program = &report["programs"][0];
    assert_eq!(
        (&program["before"]["instructions"], &program["after"]["instructions"]),
        (&before, &after)
    );
    assert!(report["instructions_saved"].as_f64() > Some(0.25), "{report:#}");

    let saved = Vec::from_iter(
        proposals(&report).iter().map(|it| it["instructions_saved"].as_f64().unwrap()),
    );
    assert!(saved.len() == 3 && saved.is_sorted_by(|a, b| a >= b), "{saved:?}");
    for (proposal, saved) in proposals(&report).iter().zip(saved) {
        let name = proposal["name"].as_str().unwrap();
        assert!(program["new_instructions"][name].as_u64() > Some(0), "{name}");
        let less = format!(
            "import new::{{RV32IM_Suggested}}
             instruction set architecture Less extending RV32IM_Suggested = {{ remove {name} }}"
        );
        folder.write("less.vadl", less);
        let [before, after, without] =
            [&before, &after, &run(&folder, "less.vadl").1].map(|it| it.as_f64().unwrap());
        assert!(((without - after) / before - saved).abs() < 1e-9, "{name}");
    }
    folder.ccgen("test --isa new.vadl").succeeds();
    if tool("z3").is_some() {
        let proved = folder.ccgen("verify --isa new.vadl --rules-only").succeeds();
        assert!(proved.ends_with(" 0 refuted\n"), "{proved}");
    }
}

#[test]
fn any_machine_gets_proposals() {
    let folder = folder();
    folder.ccgen("new wide.vadl --bits 64 --endian big").succeeds();
    for isa in ["wide.vadl", "reisc", "mips32", "armv6m", "rv32imc"] {
        let report = suggest(&folder, &format!("--isa {isa} --count 1 --tries 1 -o new.vadl"));
        assert!(report["instructions_saved"].as_f64() > Some(0.02), "{isa}: {report:#}");
        let (result, instructions) = run(&folder, "new.vadl");
        assert_eq!(instructions, report["programs"][0]["after"]["instructions"], "{isa}");
        assert_eq!(result, run(&folder, "rv32im").0, "{isa}");
    }
}

#[test]
fn proposals_keep_to_the_limits() {
    let folder = folder();
    let all = |options: &str| {
        proposals(&suggest(&folder, &format!("--isa rv32im --count 6 {options}"))).clone()
    };
    let has = |proposals: &[Value], text: &str| {
        proposals.iter().any(|it| it["behaviour"].as_str().unwrap().contains(text))
    };
    let most = |proposals: &[Value], what: &str| {
        proposals.iter().map(|it| it[what].as_u64().unwrap()).max()
    };
    let operators = |it: &Value| {
        let words = it["behaviour"].as_str().unwrap().split(' ');
        words.filter(|word| word.chars().all(|it| "+-*&|^<>".contains(it))).count()
    };

    let free = all("");
    assert!(has(&free, "MEM<4>") && has(&free, "branch"), "{free:#?}");
    assert_eq!(most(&free, "reads"), Some(3));
    assert!(free.iter().any(|it| operators(it) > 2));

    let bound = all(
        "--max-operands 2 --max-operations 2 --no-memory --no-branches --opcode 0x0b/0x7f -o new.vadl",
    );
    assert!(!has(&bound, "MEM") && !has(&bound, "branch"), "{bound:#?}");
    assert_eq!((most(&bound, "reads"), most(&bound, "writes")), (Some(2), Some(1)));
    assert!(bound.iter().all(|it| operators(it) <= 2), "{bound:#?}");
    let (base, extended) = (model("rv32im"), model(folder.path("new.vadl").to_str().unwrap()));
    let added = &extended.instructions[base.instructions.len()..];
    assert_eq!(added.len(), bound.len());
    for (at, new) in added.iter().enumerate() {
        assert_eq!((new.fixed_mask & 0x7f, new.fixed_bits & 0x7f), (0x7f, 0x0b));
        for old in base.instructions.iter().chain(&added[..at]) {
            let differ = (new.fixed_bits ^ old.fixed_bits) & new.fixed_mask & old.fixed_mask;
            assert_ne!(differ, 0, "{} overlaps {}", new.name, old.name);
        }
    }
}

#[test]
fn a_second_result_allows_a_load_that_steps_its_pointer() {
    let search = r#"(module (memory 1) (data (i32.const 4000) "x")
      (func (export "find") (param $at i32) (result i32) (local $byte i32)
        (loop $next
          (local.set $byte (i32.load8_u (local.get $at)))
          (local.set $at (i32.add (local.get $at) (i32.const 1)))
          (br_if $next (i32.eqz (local.get $byte))))
        (i32.add (local.get $at) (local.get $byte))))"#;
    let folder = Folder::with(&[("find.wat", search)]);
    let line =
        "suggest --isa rv32im find.wat --invoke find --memory flat --memory-base 0 --count 1";
    let [one, two] =
        [1, 2].map(|most| folder.ccgen(&format!("{line} --max-results {most} -- 8")).succeeds());
    assert!(two.contains("rd := MEM<1>(a) as Bits<32>; a := a + 1"), "{two}");
    assert!(!one.contains("; a :="), "{one}");
}

#[test]
fn a_description_in_another_folder_is_imported_and_can_be_extended_again() {
    let folder = folder();
    let base = "my \"cores\"/cpu.vadl";
    folder.ccgen("new cpu.vadl").succeeds();
    folder.write(base, folder.read("cpu.vadl"));
    folder.write("out/empty", "");
    let mut first = folder.ccgen(&format!("suggest --count 1 -o out/one.vadl {CALL} --isa"));
    assert!(first.args([base, "--", "2000"]).succeeds().starts_with("proposal"));
    assert!(String::from_utf8(folder.read("out/one.vadl")).unwrap().contains("import \"../my "));
    suggest(&folder, "--isa out/one.vadl --count 1 -o two.vadl");
    let runs = [base, "out/one.vadl", "two.vadl"].map(|isa| run(&folder, isa));
    assert!(runs.is_sorted_by(|a, b| a.0 == b.0 && a.1.as_u64() > b.1.as_u64()), "{runs:?}");
}

#[test]
fn what_cannot_be_done_is_refused_and_leaves_no_file() {
    let folder = folder();
    folder.write("trap.wat", r#"(module (func (export "_start") unreachable))"#);
    folder.write("idle.wat", r#"(module (func (export "_start")))"#);
    folder.ccgen("lower --isa rv32im --emit exe idle.wat -o idle.elf").succeeds();
    let before = folder.names();
    for (options, status, message) in [
        ("idle.elf -o new.vadl", 1, "cannot be compiled again"),
        ("trap.wat -o new.vadl", 1, "unreachable"),
        ("idle.wat --max-steps 3 -o new.vadl", 1, "--max-steps"),
        ("idle.wat --opcode 0x37/0x7f -o new.vadl", 1, "no free encodings"),
        ("idle.wat -o rv32im.vadl", 1, "would import itself"),
        ("idle.wat -o idle.wat", 1, "is an input"),
        ("idle.wat -o nowhere/new.vadl", 1, "cannot write"),
        ("idle.wat --opcode 3/1", 2, "outside the mask"),
        ("idle.wat --count 0", 2, "--count"),
    ] {
        let error = folder.ccgen(&format!("suggest --isa rv32im {options}")).fails(status);
        assert!(error.contains(message), "{options}: {error}");
    }
    assert_eq!(folder.names(), before);
    let nothing =
        folder.ccgen("suggest --isa rv32im idle.wat --max-operations 1 -o new.vadl").succeeds();
    assert!(nothing.starts_with("no instruction"), "{nothing}");
    folder.ccgen("run --isa new.vadl idle.wat").succeeds();
}

/// `ccgen-lab bench suggest` takes all the benchmarks.
#[test]
fn four_proposals_shorten_real_programs() {
    let Some(_) = tool(programs::CLANG) else { return };
    for (name, least) in [("sha256", 0.35), ("huffman", 0.2), ("sort", 0.12)] {
        let mut command = ccgen();
        command.args(["suggest", "--json", "--isa", "rv32im"]).args(FLAT);
        let printed = command.arg(programs::whole_program(name, None, "-O3").unwrap()).succeeds();
        let report: Value = serde_json::from_str(&printed).unwrap();
        assert!(report["instructions_saved"].as_f64() > Some(least), "{name}: {report:#}");
    }
}
