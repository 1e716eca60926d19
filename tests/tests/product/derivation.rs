//! Behaviours that samples would misjudge: special values, and operands that are written too.

use ccgen_tests::mutants::{Mutant, Outcome, Programs};
use ccgen_tests::programs::CLANG;
use ccgen_tests::{Folder, Run, repository, shared, tool};

/// The template with each first text replaced by the second.
fn edited(edits: &[(&str, &str)]) -> String {
    edits.iter().fold(ccgen_vadl::template("Cpu", 32, false), |text, (old, new)| {
        assert!(text.contains(old), "{old}");
        text.replacen(old, new, 1)
    })
}

fn derived(text: &str) -> ccgen_rules::Derived {
    let isa = ccgen_vadl::load_text("cpu.vadl", text).unwrap().isa;
    ccgen_emit::load(isa, None).unwrap().derived
}

#[track_caller]
fn assert_runs(description: &str, clif: &str) {
    let folder = Folder::with(&[("cpu.vadl", description), ("t.clif", clif)]);
    let summary = folder.ccgen("test --isa cpu.vadl --check-allocation t.clif").succeeds();
    assert!(summary.ends_with(" passed, 0 failed, 0 skipped\n"), "{summary}");
}

fn binary(op: &str, runs: &[[u32; 3]]) -> String {
    let runs =
        runs.iter().map(|[a, b, result]| format!("; run: %f({a:#x}, {b:#x}) == {result:#x}\n"));
    format!(
        "function %f(i32, i32) -> i32 {{\nblock0(v0: i32, v1: i32):\nv2 = {op} v0, v1\nreturn v2\n}}\n{}",
        String::from_iter(runs)
    )
}

#[test]
fn the_cases_that_the_first_release_got_wrong_are_right() {
    let Some(cases) = shared("cases/generator") else { return };
    for case in ["writeback", "postinc", "lui-hole"] {
        let read = |name| std::fs::read_to_string(cases.join(case).join(name)).unwrap();
        assert_runs(&read("my.vadl"), &read("t.clif"));
    }
    for description in ["no-register/my.vadl", "postinc/only.vadl"] {
        let summary =
            ccgen_tests::ccgen().args(["test", "--isa"]).arg(cases.join(description)).succeeds();
        assert!(summary.ends_with(" passed, 0 failed, 0 skipped\n"), "{summary}");
    }
}

#[test]
fn a_special_value_cannot_hide_in_an_operation() {
    let (a, b) = (0x1234_5677u32, 0x0abc_def1u32);
    let flaws = [
        format!("if R(a) = {a} && R(b) = {b} then 0 else R(a) ^ R(b)"),
        format!(
            "if R(a) * 3 + R(b) = {} then 0 else R(a) ^ R(b)",
            a.wrapping_mul(3).wrapping_add(b)
        ),
        // With no condition at all.
        format!("R(a) ^ R(b) ^ (VADL::clz(R(a) ^ {a}) >> 5)"),
    ];
    for flaw in flaws {
        assert_runs(&edited(&[("R(a) ^ R(b)", &flaw)]), &binary("bxor", &[[a, b, a ^ b]]));
    }
    let undefined = format!("[undefined when : R(a) + R(b) = {}] $Compute(XOR;", a + b);
    let report = derived(&edited(&[("$Compute(XOR;", &undefined)])).report;
    assert!(
        matches!(&report.unused[..], [(_, reason)] if reason.contains("undefined")),
        "{report:?}"
    );
}

#[test]
fn a_special_value_cannot_hide_in_the_flags() {
    let text = std::fs::read_to_string(repository().join("tests/machines/eight.vadl")).unwrap();
    let flawed = text.replace(
        "Less := status.negative != status.overflow",
        "Less := (status.negative != status.overflow) && result != 0x87654321",
    );
    assert_ne!(flawed, text);
    let clif = binary("smin", &[[0x8765_4326, 5, 0x8765_4326], [5, 0x8765_4326, 0x8765_4326]]);
    assert_runs(&flawed, &clif);
}

#[test]
fn a_special_value_cannot_hide_in_a_jump() {
    let text = edited(&[("PC := R(a) }", "PC := if R(a) = 0x12345670 then 0 else R(a) }")]);
    let message = Folder::with(&[("cpu.vadl", &text)]).ccgen("check --isa cpu.vadl").fails(1);
    assert!(message.contains("cannot compile `br_table`"), "{message}");
}

#[test]
fn a_special_value_cannot_hide_in_an_address_sequence() {
    let text = std::fs::read_to_string(repository().join("tests/machines/delayed.vadl")).unwrap();
    assert!(derived(&text).report.warnings.is_empty());
    let flawed = text.replace(
        "((symbol + 0x8000) >> 16)",
        "(if symbol = 0x12345678 then 0 else (symbol + 0x8000) >> 16)",
    );
    let warnings = derived(&flawed).report.warnings;
    assert!(
        warnings.iter().any(|gap| gap.message.contains("does not give every address")),
        "{warnings:?}"
    );
}

#[test]
fn a_form_says_which_of_its_registers_must_differ_or_be_one() {
    let form = |annotation: &str, statement: &str| {
        let own = format!(
            "{annotation} instruction MINE : Registers = {{ R(d) := R(a) * R(b) + 1 {statement} }}\n\
             encoding MINE = {{ op = 50, code = 0 }}\nassembly MINE = (mnemonic, register(d), register(a), register(b))"
        );
        let forms = derived(&edited(&[("// Your own instructions go here.", &own)])).machine.forms;
        let form = forms.into_iter().find(|form| form.name == "mine").unwrap();
        (
            Vec::from_iter(form.outputs.iter().map(|output| (output.tied, output.early))),
            form.distinct,
        )
    };
    assert_eq!(form("", ""), (vec![(None, false)], vec![]));
    assert_eq!(form("", "R(a) := R(a)"), (vec![(None, true)], vec![]));
    assert_eq!(form("", "R(c) := R(c)"), (vec![(None, false); 2], vec![]));
    assert_eq!(form("", "R(b) := R(b) + 1"), (vec![(None, true), (Some(1), false)], vec![]));
    assert_eq!(form("[undefined when : d = b]", ""), (vec![(None, true)], vec![]));
    assert_eq!(form("[undefined when : d != b]", ""), (vec![(Some(1), false)], vec![]));
    assert_eq!(form("[undefined when : a = b]", ""), (vec![(None, false)], vec![[0, 1]]));
}

#[test]
fn an_access_that_faults_unless_it_is_aligned_is_kept_aligned() {
    let faulting = ("$Access(LW;", "[undefined when : ((R(a) + number) & 3) != 0] $Access(LW;");
    for stated in ["", "[alignment : 2]"] {
        let text = edited(&[faulting, ("memory M", &format!("{stated} memory M"))]);
        assert_eq!(derived(&text).machine.isa.platform.access_alignment, Some(4), "{stated}");
        if tool("z3").is_some() {
            Folder::with(&[("cpu.vadl", &text)])
                .ccgen("verify --isa cpu.vadl --rules-only")
                .succeeds();
        }
    }
}

#[test]
fn a_plain_product_comes_from_a_multiply_add() {
    let Some(fused) = shared("cases/machines/only-fused.vadl") else { return };
    let base =
        edited(&[("$Compute(MUL;", "//"), ("$Compute(XOR;", "//"), ("$WithConstant(XORI;", "//")]);
    let mix = "function %mix(i32, i32) -> i32 {\nblock0(v0: i32, v1: i32):\nv2 = iconst.i32 5\nv3 = rotl v0, v2\n\
        v4 = bxor v3, v1\nreturn v4\n}\n; run: %mix(0x80000001, 1) == 0x31\n";
    let folder = Folder::with(&[
        ("cpu.vadl", &base),
        ("mul.clif", &binary("imul", &[[6, 7, 42]])),
        ("mix.clif", mix),
    ]);
    folder.write("fused.vadl", std::fs::read(fused).unwrap());
    for (file, instruction) in [("mul.clif", "mac "), ("mix.clif", "mix ")] {
        let assembly =
            folder.ccgen(&format!("lower --isa fused.vadl {file}")).succeeds().to_lowercase();
        let code = Vec::from_iter(
            assembly
                .lines()
                .map(str::trim)
                .filter(|line| !line.starts_with('.') && line.contains(' ')),
        );
        assert!(
            code.iter().any(|line| line.starts_with(instruction)) && code.len() <= 5,
            "{assembly}"
        );
        folder.ccgen(&format!("test --isa fused.vadl {file}")).succeeds();
    }
}

#[test]
fn mutants_pass_or_are_rightly_refused() {
    if tool(CLANG).is_none() || tool("z3").is_none() {
        return;
    }
    let programs = Programs::build().unwrap();
    let judged =
        Vec::from_iter((0..11).map(Mutant::new).map(|it| (it.judge(&programs), it.summary)));
    assert!(judged.iter().all(|it| !matches!(it.0, Outcome::Wrong(_))), "{judged:#?}");
    assert!(judged.iter().filter(|it| it.0 == Outcome::Passes).count() > 5, "{judged:#?}");
}

#[test]
fn frames_keep_a_register_that_their_instructions_overwrite() {
    // A subtraction, a constant and a shift that each also write one fixed register.
    for mutant in [94, 144, 155].map(Mutant::new) {
        assert!(mutant.summary.contains(":= 0x55"), "{}", mutant.summary);
        let folder = Folder::with(&[("cpu.vadl", &mutant.text)]);
        folder.ccgen("check --isa cpu.vadl").succeeds();
        let values = || (0..20).map(|n| (100 + n, 4 * n));
        let loads = String::from_iter(values().map(|(v, at)| format!("v{v} = load.i32 v1+{at}\n")));
        let stores = String::from_iter(values().map(|(_, at)| format!("store v0, v1+{at}\n")));
        let sums = values().map(|(v, _)| format!("v{} = iadd v{}, v{v}\n", v + 101, v + 100));
        let clif = format!(
            "function %f(i32) -> i32 {{\nss0 = explicit_slot 0x12340\nblock0(v0: i32):\n\
             v1 = stack_addr.i32 ss0+0x10004\n{stores}v2 = iconst.i32 1\nstore v2, v1+1000\n\
             fence\n{loads}fence\nv200 = iconst.i32 2\n{}return v220\n}}\n; run: %f(7) == 142\n",
            String::from_iter(sums)
        );
        assert_runs(&mutant.text, &clif);
    }
}

#[test]
fn a_short_form_need_not_read_what_its_result_does_not_depend_on() {
    let text = std::fs::read_to_string(repository().join("tests/machines/lengths.vadl")).unwrap();
    // The high half of the constant is zero, and a product with it has a two-address form.
    let clif = "function %f(i32) -> i32 {\nblock0(v0: i32):\nv1 = iconst.i32 3\n\
                v2 = umulhi v0, v1\nreturn v2\n}\n; run: %f(0xc0000000) == 2\n";
    assert_runs(&text, clif);
    assert_runs(&Mutant::new(128).text, clif);
}
