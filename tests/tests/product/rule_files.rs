//! Hand-written rules beside a description.

use ccgen_tests::{Folder, Run};

const DESCRIPTION: &str = "isa-specs/riscv/rv32im.vadl";

const DOUBLE: &str = "function %double(i32) -> i32 {
block0(v0: i32):
    v1 = iconst.i32 1
    v2 = ishl v0, v1
    return v2
}
; run: %double(21) == 42
";

fn with_rules(rules: &str) -> Folder {
    let folder = Folder::with(&[("double.clif", DOUBLE)]);
    folder.copy("isa-specs/riscv");
    folder.write(DESCRIPTION.replace(".vadl", ".isle"), rules);
    folder
}

fn lowering(folder: &Folder) -> std::process::Command {
    folder.ccgen(&format!("lower --isa {DESCRIPTION} double.clif"))
}

#[test]
fn a_rule_adds_to_the_derived_ones_or_overrides_them() {
    assert!(lowering(&with_rules("")).succeeds().contains("slli"));
    let adding = "(rule 1 (lower (ishl $I32 x (iconst $I32 1))) (add x x))";
    let through_a_term = "(type Way (enum Once Twice))
        (decl times (Way Value) Gpr)
        (rule (times (Way.Twice) x) (add x x))
        (rule (times (Way.Once) x) x)
        (rule 1 (lower (ishl $I32 x (iconst $I32 1))) (times (Way.Twice) x))";
    for rules in [adding, through_a_term] {
        let folder = with_rules(rules);
        let assembly = lowering(&folder).succeeds();
        assert!(assembly.contains("add") && !assembly.contains("slli"), "{assembly}");
        let tested = folder.ccgen(&format!("test --isa {DESCRIPTION} double.clif")).succeeds();
        assert!(tested.ends_with("1 passed, 0 failed, 0 skipped\n"), "{tested}");
    }
    let overriding = with_rules("(rule 1 (lower (ishl $I32 x y)) (sll x y))");
    assert!(!lowering(&overriding).succeeds().contains("slli"));
}

#[test]
fn a_fault_is_reported_at_its_own_line() {
    let deep = "(".repeat(5000);
    let faults = [
        ("(rule 1 (lower (ishl $I32 x y)) (addi x y))", "SImm12"),
        ("(rule 1 (lower (ishl $I32 x y)) (no_such x y))", "no_such"),
        ("(rule 0 (lower (imul $I32 x y)) (add x y))", "overlaps"),
        ("(rule 1 (lower (ishl $I32 x y)) (add x 7))", "number"),
        ("(extern constructor lower emit_add)", "`extern`"),
        ("(rule 1 (lower", "Unexpected"),
        (&deep, "100 deep"),
    ];
    for (rule, cause) in faults {
        let message = lowering(&with_rules(&format!(";; mine\n\n{rule}"))).fails(1);
        assert!(message.contains("rv32im.isle:3:") && message.contains(cause), "{message}");
    }
}

#[test]
fn a_rule_that_cannot_work_stops_the_compilation() {
    let endless = "(decl rec spin (Value) Gpr) (rule (spin x) (spin x))
        (rule 1 (lower (ishl $I32 x _)) (spin x))";
    let too_wide = "(rule 1 (lower (ishl $I32 x _)) (addi x 4096))";
    for (rules, cause) in [(endless, "without end"), (too_wide, "12 bits")] {
        let message = lowering(&with_rules(rules)).fails(1);
        assert!(message.contains(cause), "{message}");
    }
}
