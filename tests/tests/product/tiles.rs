//! Hand-written rules that see an operation before it is expanded.

use ccgen_tests::{Folder, Run};

const DESCRIPTION: &str = "isa-specs/riscv/rv32im.vadl";

/// A folder with RV32IM, a rule file, and a function `v9` of `v0` and `v1` that gives 7 for -7 and 14.
fn with_rule(rule: &str, body: &str) -> Folder {
    let clif = format!(
        "function %f(i32, i32) -> i32 {{\nblock0(v0: i32, v1: i32):\n{body}\nreturn v9\n}}\n; run: %f(-7, 14) == 7\n"
    );
    let folder = Folder::with(&[("f.clif", &clif)]);
    folder.copy("isa-specs/riscv");
    folder.write(DESCRIPTION.replace(".vadl", ".isle"), rule);
    folder
}

/// The mnemonics of the function, once it has been seen to run without a warning.
fn mnemonics(folder: &Folder, isa: &str) -> Vec<String> {
    let options = format!("--isa {isa} --opt none --check-allocation f.clif");
    let tested = folder.ccgen(&format!("test {options}")).finish();
    assert_eq!((&*tested.stdout, &*tested.stderr), ("1 passed, 0 failed, 0 skipped\n", ""));
    let assembly = folder.ccgen(&format!("lower {options}")).succeeds();
    let code = assembly.lines().filter(|line| line.starts_with(char::is_whitespace));
    let words = code.filter_map(|line| line.split_whitespace().next());
    words.filter(|word| !word.starts_with('.')).map(str::to_lowercase).collect()
}

#[test]
fn a_hand_written_rule_fires_for_an_operation_that_has_no_derived_one() {
    let sign_times = "(rule 1 (lower (iabs _ x)) (mul x (ori (srai x 31) 1)))";
    let code = mnemonics(&with_rule(sign_times, "v9 = iabs v0"), DESCRIPTION);
    assert_eq!(code, ["srai", "ori", "mul", "ret"]);
}

#[test]
fn a_hand_written_rule_takes_such_operations_inside_its_pattern() {
    let rule = "(rule 1 (lower (iadd $I32 (smax $I32 x y) (smin $I32 x y))) (add x y))";
    let extremes = "v2 = smax v0, v1\nv3 = smin v0, v1";
    let matching = with_rule(rule, &format!("{extremes}\nv9 = iadd v2, v3"));
    assert_eq!(mnemonics(&matching, DESCRIPTION), ["add", "ret"]);
    // Elsewhere, and for a second user, the operation is still expanded.
    for rest in ["v4 = smin v0, v0\nv9 = iadd v2, v4", "v4 = iadd v2, v3\nv9 = isub v2, v4"] {
        let code = mnemonics(&with_rule(rule, &format!("{extremes}\n{rest}")), DESCRIPTION);
        assert!(code.iter().any(|mnemonic| mnemonic.starts_with('b')), "{code:?}");
    }
}

#[test]
fn a_hand_written_rule_that_may_never_fire_gets_a_warning() {
    for (rule, cause) in [
        (
            "(rule 1 (lower_effect (store $I32 (StoreKind.Full) (bswap $I32 x) _)) (sw x x 0))",
            "`bswap` is expanded",
        ),
        (
            "(rule 1 (lower (iadd $I32 inner @ (iabs $I32 _) y)) (add inner y))",
            "only the pattern's leaves",
        ),
        ("(rule 1 (lower (isub $I32 x (iconst $I32 1))) x)", "the simplifier rewrites this `isub`"),
        (
            "(decl partial odd (Value) Gpr) (rule (odd (iconst _ 1)) (lui 1)) (rule 1 (lower (iabs $I32 x)) (odd x))",
            "no partial term",
        ),
    ] {
        let folder = with_rule(&format!("\n{rule}"), "v9 = iabs v0");
        let message = folder.ccgen(&format!("test --isa {DESCRIPTION} f.clif")).finish().stderr;
        assert!(message.contains("rv32im.isle:2:") && message.contains(cause), "{rule}: {message}");
    }
}

#[test]
fn a_hand_written_rule_may_pack_a_constant_of_its_own() {
    let Some(cases) = ccgen_tests::shared("cases/machines") else { return };
    let folder = with_rule(
        "",
        "v2 = bswap v0\nv3 = iconst.i32 0xffff_fffe\nv4 = bswap v3\nv5 = bxor v2, v4\nv6 = iconst.i32 24\nv9 = ushr v5, v6",
    );
    for (from, to) in [
        ("mips32.vadl", "mips32.vadl"),
        ("mips32.s", "mips32.s"),
        ("mips-bswap.isle", "mips32.isle"),
    ] {
        folder.write(to, std::fs::read(cases.join(from)).unwrap());
    }
    assert!(mnemonics(&folder, "mips32.vadl").contains(&"wsbh".into()));
}
