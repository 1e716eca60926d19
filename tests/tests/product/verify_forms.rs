//! `ccgen verify` finds what a behaviour does only with certain registers or values.
//!
//! Each test derives the tables from a plain description, and then swaps in an instruction that
//! differs in one corner, as if the generator had overlooked it.

use ccgen_model::Isa;
use ccgen_tables::{Input, Machine};
use ccgen_tests::{Folder, Run, tool};
use ccgen_verify::{DEFAULT_EFFORT, Finding, Source, Verdict, Verifier};

const FLOATS: &str = "$Compute(FADD; 20; VADL::fadd(R(a), R(b)))
  $Compute(FLT; 21; VADL::flt(R(a), R(b)) as Word)";

struct Subject {
    text: String,
    machine: Machine,
    isle: String,
}

fn described(text: &str) -> Isa {
    ccgen_vadl::load_text("my.vadl", text).unwrap().isa
}

impl Subject {
    /// The template of `ccgen new`, with more instructions.
    fn new(more: &str) -> Option<Self> {
        tool("z3")?;
        let folder = Folder::default();
        folder.ccgen("new my.vadl").succeeds();
        let text = String::from_utf8(folder.read("my.vadl")).unwrap();
        let text = text.replace("// Your own instructions go here.", more);
        let loaded = ccgen_emit::load(described(&text), None).unwrap();
        Some(Self { text, machine: loaded.derived.machine, isle: loaded.isle })
    }

    /// The machine, with the behaviours of an edited description.
    #[track_caller]
    fn with(&self, old: &str, new: &str) -> Machine {
        assert!(self.text.contains(old), "{old}");
        let mut machine = self.machine.clone();
        let edited = described(&self.text.replacen(old, new, 1));
        machine.isa.instructions = edited.instructions;
        machine
    }

    fn rules(&self, machine: &Machine) -> Vec<Finding> {
        let sources = [ccgen_emit::PRELUDE, &self.isle].map(|text| Source { name: "it", text });
        Verifier::new(machine, "z3".as_ref(), DEFAULT_EFFORT)
            .unwrap()
            .rules(&sources, &|_| {})
            .unwrap()
    }
}

fn constructors(machine: &Machine) -> Vec<String> {
    let verifier = Verifier::new(machine, "z3".as_ref(), DEFAULT_EFFORT).unwrap();
    refutations(&verifier.constructors(&|_| {}).unwrap())
}

fn refutations(findings: &[Finding]) -> Vec<String> {
    let text = |finding: &Finding| match &finding.verdict {
        Verdict::Refuted(counterexample) => Some(format!("{}: {counterexample}", finding.name)),
        _ => None,
    };
    findings.iter().filter_map(text).collect()
}

#[track_caller]
fn assert_found(refutations: &[String], words: &[&str]) {
    let has_all = |text: &String| words.iter().all(|word| text.contains(word));
    assert!(refutations.iter().any(has_all), "{words:?} in {refutations:#?}");
}

#[test]
fn one_choice_of_registers_among_thousands_is_found() {
    let Some(subject) = Subject::new("") else { return };
    assert_eq!(constructors(&subject.machine), [""; 0]);
    for (condition, registers) in [
        ("d = 9 && a = 13 && b = 6", "[R9 <- R13 R6]"),
        ("d = a && a = b && b = 11", "[R11 <- R11 R11]"),
        ("d = b && a = 14", " <- R14 "),
    ] {
        let edit = format!("if {condition} then 1 else R(a) ^ R(b)");
        assert_found(&constructors(&subject.with("R(a) ^ R(b)", &edit)), &["xor: ", registers]);
    }
}

#[test]
fn a_base_that_is_written_back_needs_a_register_of_its_own() {
    let Some(subject) = Subject::new("") else { return };
    let load = "R(d) := M(address) as Word";
    let mut machine = subject.with(load, &format!("{{ {load}  R(a) := R(a) }}"));
    assert_eq!(refutations(&subject.rules(&machine)), [""; 0]);
    assert_found(&constructors(&machine), &["lbu: "]);
    machine.forms.iter_mut().flat_map(|form| &mut form.outputs).for_each(|it| it.early = true);
    assert_eq!(constructors(&machine), [""; 0]);

    let machine = subject.with(load, &format!("{{ {load}  R(a) := address }}"));
    assert_found(&refutations(&subject.rules(&machine)), &["that is no output"]);
}

#[test]
fn an_operand_may_share_the_register_of_one_that_is_overwritten() {
    let multiply_add = "instruction MAC : Registers = R(d) := R(d) + R(a) * R(b)
  encoding MAC = { op = 1, c = 0, code = 20 }
  assembly MAC = (mnemonic, \" \", register(d), \", \", register(a), \", \", register(b))";
    let Some(subject) = Subject::new(multiply_add) else { return };
    assert_eq!(constructors(&subject.machine), [""; 0]);
    let machine = subject.with("instruction MAC", "[undefined when : d = b] instruction MAC");
    assert_found(&constructors(&machine), &["mac: ", "make it unusable"]);
}

#[test]
fn a_class_with_a_register_that_reads_as_zero_is_refuted() {
    let Some(Subject { mut machine, .. }) = Subject::new("") else { return };
    let add = machine.forms.iter().find(|form| form.name == "add").unwrap();
    let Input::Register(operand) = add.inputs[0] else { panic!("it adds registers") };
    machine.classes[operand.class.index()].encodings[15] = Some(0);
    assert_found(&constructors(&machine), &["add: ", "R15"]);
}

#[test]
fn the_inverse_of_a_branch_must_reach_the_same_label() {
    let Some(Subject { mut machine, .. }) = Subject::new("") else { return };
    let beq = machine.forms.iter().position(|form| form.name == "beq").unwrap();
    let inverse = machine.forms[beq].inverse.unwrap().index();
    let Some(Input::Target(target)) = machine.forms[inverse].inputs.last_mut() else { panic!() };
    let ccgen_model::Method::Linear(lines) = &mut target.reach.method else { panic!() };
    lines[0].first = lines[0].first.wrapping_add(4);
    assert_found(&constructors(&machine), &["beq: ", "where its inverse jumps"]);
}

#[test]
fn one_special_value_is_found() {
    let Some(subject) = Subject::new(FLOATS) else { return };
    let findings = subject.rules(&subject.machine);
    assert!(findings.iter().any(|it| it.operations.contains(&"fadd.i32".to_owned())));
    assert!(findings.iter().all(|it| it.verdict == Verdict::Proved), "{findings:#?}");
    // No constant of these conditions is a value that meets them, so samples do not.
    let rare = "R(a) + R(b) = 0x12345678 && (R(a) ^ 0x55aa55aa) - 3 = 0x3f801234";
    for (old, new, value) in [
        ("R(d) := upper", "R(d) := if upper + 7 = 0x5a5a5007 then 1 else upper".into(), "5a5a5000"),
        ("R(a) - R(b)", format!("if {rare} then 0 else R(a) - R(b)"), "6a2a479d"),
        ("VADL::fadd(", format!("if {rare} then 0 else VADL::fadd("), "6a2a479d"),
        ("VADL::flt(", format!("if {rare} then 7 else VADL::flt("), "6a2a479d"),
    ] {
        let findings = subject.rules(&subject.with(old, &new));
        assert_found(&refutations(&findings), &[value]);
    }
}

/// That an addition is a subtraction of the negated operand is more than the solver is told.
#[test]
fn a_special_value_is_found_in_a_rule_that_is_only_tested() {
    let Some(subject) = Subject::new(FLOATS) else { return };
    let (sum, difference) = ("VADL::fadd(R(a), R(b))", "VADL::fsub(R(a), R(b) ^ 0x80000000)");
    let findings = subject.rules(&subject.with(sum, difference));
    assert!(findings.iter().any(|it| matches!(it.verdict, Verdict::Tested { .. })));
    assert_eq!(refutations(&findings), [""; 0]);
    let inner = format!("if R(b) - 9 = 0x3f801234 then 0 else {difference}");
    let edit = format!("if R(a) + 5 = 0x12345678 then ({inner}) else {difference}");
    let findings = subject.rules(&subject.with(sum, &edit));
    assert_found(&refutations(&findings), &["0x12345673", "0x3f80123d"]);
}
