//! `ccgen verify` refutes faults planted in each kind of table that the late passes go by.

use ccgen_model::FieldId;
use ccgen_tables::{
    Chains, Condition, Enabled, Formula, FrameTemplates, Job, Machine, Outcome, Peepholes,
    Requirement, Right, Second, UseDef,
};
use ccgen_tests::targets::model;
use ccgen_tests::tool;
use ccgen_verify::{DEFAULT_EFFORT, Finding, Verdict, Verifier};

/// A target's tables, and a copy without any of the entries that are verified here.
fn tables(isa: &str) -> Option<(Machine, Machine)> {
    tool("z3")?;
    let whole = ccgen_emit::load(model(isa), None).unwrap().derived.machine;
    let peepholes = Peepholes {
        encodings: Vec::new(),
        fusions: Vec::new(),
        flag_setters: Vec::new(),
        ..whole.peepholes.clone()
    };
    let frame = FrameTemplates::default();
    let empty = Machine {
        use_defs: Vec::new(),
        chains: Chains::default(),
        peepholes,
        wait: None,
        frame,
        ..whole.clone()
    };
    Some((whole, empty))
}

fn verify(machine: &Machine) -> Vec<Finding> {
    Verifier::new(machine, "z3".as_ref(), DEFAULT_EFFORT).unwrap().tables(&|_| {}).unwrap()
}

fn is_refuted(finding: &Finding) -> bool {
    matches!(finding.verdict, Verdict::Refuted(_))
}

#[track_caller]
fn assert_all_refuted(machine: &Machine, at_least: usize) {
    let findings = verify(machine);
    let missed = Vec::from_iter(findings.iter().filter(|finding| !is_refuted(finding)));
    assert!(findings.len() >= at_least && missed.is_empty(), "{}: {missed:#?}", findings.len());
}

/// An entry that claims nothing of an instruction's behaviour.
fn silent(entry: &UseDef) -> UseDef {
    UseDef {
        is_opaque: true,
        is_barrier: true,
        is_partial: true,
        is_pc_relative: true,
        shadowed_by: entry.shadowed_by.clone(),
        bundle_field: entry.bundle_field,
        ..UseDef::default()
    }
}

#[test]
fn wrong_uses_and_definitions_are_refuted() {
    type Fault = fn(&mut UseDef);
    let faults: [(&str, Fault, &str); 13] = [
        ("ADD", |it| it.uses.truncate(1), "not its uses"),
        ("MUL", |it| it.uses[0].when.0[0].ranges[0].1 -= 1, "not its uses"),
        ("SUB", |it| it.defs.clear(), "not among its definitions"),
        ("OR", |it| it.defs[0].when = Condition::default(), "not its uses"),
        ("LW", |it| it.accesses.clear(), "an access that is not listed"),
        ("SW", |it| it.accesses.iter_mut().for_each(|it| it.bytes = 2), "an access"),
        ("SB", |it| it.uses.iter_mut().for_each(|it| it.is_base = true), "another base"),
        ("ADDI", |it| it.sums[0].value.offset = Formula::Constant(0), "a sum"),
        ("XOR", |it| it.renamable[0].ranges = vec![(0, 31)], "renamed"),
        ("JAL", |it| it.link_offset = Some(4), "its link"),
        ("AUIPC", |it| it.is_pc_relative = false, "at another address"),
        ("FENCE", |it| it.is_barrier = false, "a barrier"),
        ("AND", |it| it.bundle_field = Some(FieldId::new(0)), "bundle field"),
    ];
    let Some((whole, mut machine)) = tables("rv32im") else { return };
    machine.use_defs = whole.use_defs;
    let mut expected = vec![None; machine.use_defs.len()];
    for (name, plant, words) in faults {
        let place = machine.isa.instructions.iter().position(|it| it.name == name).unwrap();
        plant(&mut machine.use_defs[place]);
        expected[place] = Some(words);
    }
    for (finding, words) in verify(&machine).iter().zip(expected) {
        let agrees = match (&finding.verdict, words) {
            (Verdict::Refuted(found), Some(words)) => found.what.contains(words),
            (verdict, words) => *verdict == Verdict::Proved && words.is_none(),
        };
        assert!(agrees, "{words:?}: {finding:?}");
    }
}

#[test]
fn an_unlisted_overlap_of_encodings_is_refuted() {
    let Some((whole, mut machine)) = tables("aarch64") else { return };
    let unshadowed = |entry| UseDef { shadowed_by: Vec::new(), ..silent(entry) };
    machine.use_defs = whole.use_defs.iter().map(unshadowed).collect();
    let findings = verify(&machine);
    assert!(findings.iter().any(is_refuted));
    let mut unaffected =
        findings.iter().zip(&whole.use_defs).filter(|it| it.1.shadowed_by.is_empty());
    assert!(unaffected.all(|it| it.0.verdict == Verdict::Proved));
}

#[test]
fn wrong_short_forms_are_refuted() {
    let Some((whole, mut machine)) = tables("tricore") else { return };
    let (mut moved, mut flagless, mut unconditional) = (Vec::new(), Vec::new(), Vec::new());
    for encoding in whole.peepholes.encodings.iter().step_by(5) {
        let meaning = &whole.peepholes.meanings[encoding.effects.meaning.index()];
        if let Outcome::Write { operand, .. } = meaning.effects[0]
            && let Formula::Field(_) = encoding.effects.operands[usize::from(operand)]
        {
            moved.push(encoding.clone());
            let operands = &mut moved.last_mut().unwrap().effects.operands;
            operands[usize::from(operand)] = Formula::Constant(1);
        }
        let (flags, when) = (None, Condition::default());
        flagless.extend(
            encoding.flags.as_ref().map(|_| ccgen_tables::Encoding { flags, ..encoding.clone() }),
        );
        if !encoding.when.is_always() {
            unconditional.push(ccgen_tables::Encoding { when, ..encoding.clone() });
        }
    }
    machine.peepholes.encodings = [moved, flagless].concat();
    assert_all_refuted(&machine, 20);
    machine.peepholes.encodings = unconditional;
    assert!(verify(&machine).iter().any(is_refuted));
}

#[test]
fn wrong_fusions_are_refuted() {
    let Some((whole, mut machine)) = tables("aarch64") else { return };
    let fusions = || whole.peepholes.fusions.iter().step_by(4).cloned();
    // The second's offset forgets that the first has moved its base.
    let displaced = fusions().filter(|it| it.operands.iter().any(|parts| parts.len() > 1));
    machine.peepholes.fusions = displaced.collect();
    let operands = machine.peepholes.fusions.iter_mut().flat_map(|it| &mut it.operands);
    operands.for_each(|parts| parts.truncate(1));
    assert_all_refuted(&machine, 3);

    // The second may read what the first has written.
    machine.peepholes.fusions = fusions().collect();
    let is_different = |it: &Requirement| matches!(it, Requirement::Different(..));
    machine.peepholes.fusions.retain(|it| it.requires.iter().any(is_different));
    machine.peepholes.fusions.truncate(8);
    machine.peepholes.fusions.iter_mut().for_each(|it| it.requires.retain(|it| !is_different(it)));
    assert!(verify(&machine).iter().filter(|it| is_refuted(it)).count() >= 3);
}

#[test]
fn wrong_predicates_and_waits_are_refuted() {
    let Some((whole, mut machine)) = tables("ftmx") else { return };
    machine.wait = whole.wait.clone();
    machine.wait.as_mut().unwrap().cycles = Some(Formula::Constant(3));
    assert_all_refuted(&machine, 1);

    machine.wait = None;
    let guarded = |entry: &UseDef| UseDef { guard: entry.guard, ..silent(entry) };
    machine.use_defs = whole.use_defs.iter().take(12).map(guarded).collect();
    for guard in &mut machine.predication.guards {
        let is_tested = |it: &&mut Enabled| matches!(it, Enabled::If(_));
        if let Some(Enabled::If(predicate)) = guard.settings.iter_mut().find(is_tested) {
            *predicate = !*predicate;
        }
    }
    let mut findings = verify(&machine);
    findings.retain(|finding| finding.name.starts_with("predicates of"));
    assert!(findings.len() >= 5 && findings.iter().all(is_refuted), "{findings:#?}");
}

#[test]
fn wrong_templates_are_refuted() {
    let Some((whole, mut machine)) = tables("rv64im") else { return };
    for template in &whole.frame.templates {
        let job = match template.job {
            Job::Add | Job::Or | Job::ShiftLeft => Some(Job::Subtract),
            Job::Subtract | Job::Load => Some(Job::Add),
            Job::Store => Some(Job::Load),
            Job::BranchBelow => Some(Job::BranchNotBelow),
            Job::BranchNotBelow | Job::BranchUnequal => Some(Job::BranchBelow),
            Job::Constant => None,
        };
        // With zero, an addition is a subtraction.
        let (job, right) = match template.right {
            Right::Constant(value) => (template.job, Right::Constant(value ^ 8)),
            right if let Some(job) = job => (job, right),
            _ => (template.job, Right::Constant(12345)),
        };
        machine.frame.templates.push(ccgen_tables::Template { job, right, ..template.clone() });
    }
    assert_all_refuted(&machine, 8);
}

#[test]
fn wrong_register_lists_are_refuted() {
    let Some((whole, mut machine)) = tables("reisc") else { return };
    let lists = [
        (&whole.frame.pushes, &mut machine.frame.pushes),
        (&whole.frame.pops, &mut machine.frame.pops),
    ];
    for (right, wrong) in lists {
        for list in right.iter().filter(|list| list.registers.len() > 1).step_by(10) {
            wrong.extend([list.clone(), list.clone(), list.clone()]);
            let [.., longer, reversed, shorter] = &mut wrong[..] else { unreachable!() };
            longer.bytes += 4;
            reversed.registers.reverse();
            shorter.registers.remove(0);
        }
    }
    assert_all_refuted(&machine, 12);
}

#[test]
fn wrong_carry_chains_are_refuted() {
    let isa = ccgen_tests::repository().join("tests/machines/small/bitwise.vadl");
    let Some((whole, empty)) = tables(isa.to_str().unwrap()) else { return };
    let with = |fault: fn(&mut Chains)| {
        let mut machine = Machine { chains: whole.chains.clone(), ..empty.clone() };
        fault(&mut machine.chains);
        machine
    };
    let findings = verify(&with(|_| {}));
    assert!(
        findings.len() >= 11 && findings.iter().all(|it| matches!(it.verdict, Verdict::Proved)),
        "{findings:#?}"
    );
    assert_all_refuted(
        &with(|it| it.links.iter_mut().for_each(|it| it.flag.is_inverted ^= true)),
        11,
    );
    let forgets_its_carry = |chains: &mut Chains| {
        chains.links.retain(|it| it.continues);
        chains.links.iter_mut().for_each(|it| it.continues = false);
    };
    assert_all_refuted(&with(forgets_its_carry), 5);
    let subtracts_backwards = |chains: &mut Chains| {
        chains
            .links
            .retain(|it| it.second == Second::Register && it.job.carry() == ccgen_ir::Op::Borrow);
        chains.links.iter_mut().for_each(|it| it.first ^= 1);
    };
    assert_all_refuted(&with(subtracts_backwards), 4);
    let branches_the_other_way = |chains: &mut Chains| {
        chains.links.retain(|it| it.continues && it.job.carry() == ccgen_ir::Op::Borrow);
        chains.branches.retain(|it| it.test == ccgen_ir::Op::SignedBorrow);
        chains.branches.iter_mut().for_each(|it| it.forms.reverse());
    };
    assert_all_refuted(&with(branches_the_other_way), 3);
}
