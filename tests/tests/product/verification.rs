//! `ccgen verify` proves what is right, and refutes planted faults.

use ccgen_model::Method;
use ccgen_tables::{Input, Machine};
use ccgen_tests::targets::model;
use ccgen_tests::{Folder, Run, ccgen, repository, tool};
use ccgen_verify::{DEFAULT_EFFORT, Finding, Source, Verdict, Verifier};

fn assert_verified(isa: &str) {
    let Some(_) = tool("z3") else { return };
    let printed = ccgen()
        .current_dir(repository())
        .args(["verify", "--json", "--rules-only", "--isa", isa])
        .succeeds();
    let report: serde_json::Value = serde_json::from_str(&printed).unwrap();
    assert_eq!([&report["refuted"], &report["unchecked"]], [0, 0]);
    let [proved, tested] =
        ["proved", "tested"].map(|key| report["integer_rules"][key].as_u64().unwrap());
    assert!(proved >= 25 && 50 * tested <= proved + tested, "{proved} proved, {tested} tested");
    assert_eq!(report["by_operation"]["iadd.i32"]["tested"], 0);
}

#[test]
fn rv32im_is_proved() {
    assert_verified("rv32im");
    let Some(_) = tool("z3") else { return };
    let printed = ccgen().args(["verify", "--isa", "rv32im"]).succeeds();
    assert!(
        printed.contains("\nexpansions: ") && printed.ends_with(" tested, 0 refuted\n"),
        "{printed}"
    );
}

#[test]
fn a_machine_with_flags_and_two_addresses_is_proved() {
    assert_verified("tests/machines/eight.vadl");
}

#[test]
fn a_missing_solver_is_explained() {
    let error = ccgen().args(["verify", "--isa", "rv32im", "--solver", "no-such-z3"]).fails(1);
    assert!(error.contains("`no-such-z3`") && error.contains("install Z3"), "{error}");
}

/// A machine, and each of its rules.
struct Target {
    machine: Machine,
    rules: Vec<String>,
}

impl Target {
    fn new(isa: &str) -> Self {
        let loaded = ccgen_emit::load(model(isa), None).unwrap();
        let rules = loaded.isle.lines().filter(|line| line.starts_with("(rule "));
        Self { rules: rules.map(str::to_owned).collect(), machine: loaded.derived.machine }
    }

    fn verify(&self, rules: &[String]) -> Vec<Finding> {
        // ISLE wants a rule for each entry term.
        let mut entries = std::collections::BTreeSet::new();
        let others = self.rules.iter().filter(|rule| entries.insert(rule.split(' ').nth(2)));
        let all = Vec::from_iter(rules.iter().chain(others).map(String::as_str));
        let text = ccgen_emit::declarations(&self.machine) + &all.join("\n");
        let sources = [ccgen_emit::PRELUDE, &text].map(|text| Source { name: "it", text });
        let verifier = Verifier::new(&self.machine, "z3".as_ref(), DEFAULT_EFFORT).unwrap();
        let mut findings = verifier.rules(&sources, &|_| {}).unwrap();
        findings.truncate(rules.len());
        findings
    }

    /// The rules that have `old`, with `new` in its place. Only those of one operation on registers,
    /// constants and an address are taken, as in them each of our faults changes the behaviour.
    fn mutants(&self, old: &str, new: &str) -> Vec<String> {
        let is_simple = |rule: &&String| {
            let accesses = rule.contains("(load ") || rule.contains("(store ");
            rule.matches('$').count() - rule.matches("(iconst $").count()
                <= 1 + usize::from(accesses && rule.contains("(iadd "))
                && !rule.contains("(store $I32 (StoreKind.Low8) (iconst")
        };
        let found = self.rules.iter().filter(|rule| rule.contains(old)).filter(is_simple);
        found.take(4).map(|rule| rule.replacen(old, new, 1)).collect()
    }
}

#[track_caller]
fn assert_all_refuted(findings: &[Finding]) {
    let missed = Vec::from_iter(
        findings.iter().filter(|found| !matches!(found.verdict, Verdict::Refuted(_))),
    );
    assert!(missed.is_empty(), "{missed:#?}");
}

#[test]
fn planted_faults_are_refuted_and_harmless_changes_are_not() {
    let Some(_) = tool("z3") else { return };
    let swapped = |op: &str, ty: &str| (format!("({op} {ty} x y)"), format!("({op} {ty} y x)"));
    let mut planted = 0;
    for isa in ["rv64im", "aarch64"] {
        let target = Target::new(isa);
        let (mut faults, mut harmless) = (Vec::new(), Vec::new());
        for ty in ["$I32", "$I64"] {
            faults.extend(
                ["isub", "udiv", "sdiv", "urem", "srem", "ishl", "ushr", "sshr"]
                    .map(|op| swapped(op, ty)),
            );
            faults.extend(
                ["(Cond.Slt)", "(Cond.Uge)"].map(|cond| swapped("icmp", &format!("{ty} {cond}"))),
            );
            harmless.extend(["iadd", "imul", "band", "bxor"].map(|op| swapped(op, ty)));
        }
        let signs =
            [("(sdiv", "(udiv"), ("(srem", "(urem"), ("(smulhi", "(umulhi"), ("(sshr", "(ushr")];
        let signs = signs.into_iter().chain([
            ("Cond.Slt", "Cond.Ult"),
            ("Cond.Sge", "Cond.Uge"),
            ("Kind.S8", "Kind.U8"),
            ("Kind.S16", "Kind.U16"),
        ]);
        let others = [
            ("(Cond.Eq", "(Cond.Ne"),
            ("Kind.Low8", "Kind.Low16"),
            ("(bor $I64 x y", "(bxor $I64 x y"),
        ];
        faults.extend(
            signs
                .chain(others)
                .flat_map(|(a, b)| [(a, b), (b, a)])
                .map(|(a, b)| (a.to_owned(), b.to_owned())),
        );
        let mut mutants =
            Vec::from_iter(faults.iter().flat_map(|(old, new)| target.mutants(old, new)));
        // A 64-bit instruction for a 32-bit operation leaves its result unextended.
        for op in ["iadd", "isub", "imul", "ishl"] {
            mutants.extend(
                target
                    .mutants(&format!("(lower ({op} $I64 x y"), &format!("(lower ({op} $I32 x y")),
            );
        }
        assert_all_refuted(&target.verify(&mutants));
        planted += mutants.len();

        let harmless =
            Vec::from_iter(harmless.iter().flat_map(|(old, new)| target.mutants(old, new)));
        let findings = target.verify(&harmless);
        assert!(
            findings.len() >= 8 && findings.iter().all(|found| found.verdict == Verdict::Proved),
            "{findings:#?}"
        );
    }
    assert!(planted >= 100, "{planted}");
    println!("{planted} faults were refuted");
}

#[test]
fn an_encoder_that_is_off_by_one_is_refuted() {
    let Some(_) = tool("z3") else { return };
    let mut target = Target::new("rv64im");
    let mut names = Vec::new();
    for immediate in &mut target.machine.immediates {
        if let Method::Linear(lines) = &mut immediate.encoder.method {
            lines.iter_mut().for_each(|line| line.first = line.first.wrapping_add(line.step));
            names.push(format!("({} k)", immediate.name));
        }
    }
    let rules = Vec::from_iter(names.iter().flat_map(|name| target.mutants(name, name)));
    assert!(rules.len() >= 10);
    assert_all_refuted(&target.verify(&rules));
}

/// Sampling all but never finds one wrong row among thousands, so this is the solver's catch.
#[test]
fn one_wrong_row_of_a_table_is_refuted() {
    let Some(_) = tool("z3") else { return };
    let mut target = Target::new("aarch64");
    let mut names = Vec::new();
    for immediate in &mut target.machine.immediates {
        if let (Method::Table(cells), [_]) =
            (&mut immediate.encoder.method, &immediate.encoder.widths[..])
            && cells.len() > 2000
        {
            cells[1001] = cells[1003];
            names.push(format!("({} k)", immediate.name));
        }
    }
    let mut rules = Vec::from_iter(names.iter().flat_map(|name| target.mutants(name, name)));
    rules.retain(|rule| rule.contains("(lower (b"));
    assert!(!rules.is_empty());
    assert_all_refuted(&target.verify(&rules));
}

#[test]
fn a_class_with_a_register_that_reads_as_zero_is_refuted() {
    let Some(_) = tool("z3") else { return };
    let mut machine = Target::new("rv32im").machine;
    let constructors = |machine: &Machine| {
        Verifier::new(machine, "z3".as_ref(), DEFAULT_EFFORT)
            .unwrap()
            .constructors(&|_| {})
            .unwrap()
    };
    assert!(constructors(&machine).is_empty());
    let add = machine.forms.iter().find(|form| form.name == "add").unwrap();
    let Input::Register(operand) = add.inputs[0] else { panic!("it adds registers") };
    machine.classes[operand.class.index()].encodings[31] = Some(0);
    assert!(
        constructors(&machine)
            .iter()
            .any(|found| found.name == "add" && matches!(found.verdict, Verdict::Refuted(_)))
    );
}

#[test]
fn hand_written_rules_are_checked_with_their_helpers() {
    let Some(_) = tool("z3") else { return };
    let rules = "(decl twice (Gpr) Gpr)
(rule (twice x) (add x x))
(rule 50 (lower (imul ty x (iconst ty 4))) (twice (twice x)))
(rule 51 (lower (udiv _ x (iconst _ 1))) (almost x))
(decl almost (Gpr) Gpr)
(rule (almost x) (add x (ltu (xori x 1234) (addi (sub x x) 1))))";
    let folder = Folder::with(&[("my.isle", rules)]);
    folder.ccgen("new my.vadl").succeeds();
    let finished = folder.ccgen("verify --rules-only --isa my.vadl").finish();
    let refuted =
        Vec::from_iter(finished.stdout.lines().filter(|line| line.starts_with("REFUTED")));
    assert_eq!(
        refuted,
        [
            "REFUTED my.isle:4: with constant = 0x1, x = 0x4d2, the result should be 0x4d2, but is 0x4d3"
        ],
        "{finished:?}"
    );
    assert!(
        finished.status == Some(1)
            && finished.stdout.ends_with(" 1 refuted\n")
            && !finished.stdout.contains("my.isle:3")
    );
}
