//! `ccgen verify` proves what is right, and refutes planted faults.

use ccgen_model::Method;
use ccgen_tables::Machine;
use ccgen_tests::targets::model;
use ccgen_tests::{Run, ccgen, repository, tool};
use ccgen_verify::{DEFAULT_EFFORT, Finding, Source, Verdict, Verifier};

/// Everything is proved or tested, and all but a few integer rules are proved.
fn assert_verified(isa: &str) {
    let Some(_) = tool("z3") else { return };
    let printed =
        ccgen().current_dir(repository()).args(["verify", "--json", "--isa", isa]).succeeds();
    let report: serde_json::Value = serde_json::from_str(&printed).unwrap();
    assert_eq!([&report["refuted"], &report["unchecked"]], [0, 0]);
    let [proved, tested] =
        ["proved", "tested"].map(|key| report["integer_rules"][key].as_u64().unwrap());
    assert!(proved >= 25 && 25 * tested <= proved + tested, "{proved} proved, {tested} tested");
    assert_eq!(report["by_operation"]["iadd.i32"]["tested"], 0);
    let findings = report["findings"].as_array().unwrap();
    for kind in ["sequence", "use_def", "template", "expansion"] {
        assert!(
            findings.iter().any(|it| it["kind"] == kind && it["verdict"] == "proved"),
            "{kind}"
        );
    }
}

macro_rules! proved {
    ($($target:ident),*) => {
        mod is_proved {
            $(#[test]
            fn $target() {
                super::assert_verified(stringify!($target));
            })*
        }

        #[test]
        fn no_built_in_target_is_left_out() {
            let names = Vec::from_iter(ccgen_isa_specs::TARGETS.iter().map(|target| target.name));
            assert_eq!(names, [$(stringify!($target)),*]);
        }
    };
}

proved!(rv32im, rv64im, aarch64, tricore, reisc, ftmx);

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
    isle: String,
    rules: Vec<String>,
}

impl Target {
    fn new(isa: &str) -> Self {
        let loaded = ccgen_emit::load(model(isa), None).unwrap();
        let rules = loaded.isle.lines().filter(|line| line.starts_with("(rule "));
        let rules = rules.filter(|rule| rule.contains(" (lower")).map(str::to_owned).collect();
        Self { rules, machine: loaded.derived.machine, isle: loaded.isle }
    }

    fn verify(&self, rules: &[String]) -> Vec<Finding> {
        let text = rules.join("\n");
        let sources = [
            Source { name: "prelude", text: ccgen_emit::PRELUDE },
            Source { name: "derived", text: &self.isle },
            Source { name: "planted", text: &text },
        ];
        let verifier = Verifier::new(&self.machine, "z3".as_ref(), DEFAULT_EFFORT).unwrap();
        let findings = verifier.rules_of("planted", &sources, &|_| {}).unwrap();
        assert_eq!(findings.len(), rules.len());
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
