//! The names, types and helper terms of generated ISLE, and rule files in those of format 1.

use ccgen_emit::{HandWritten, Loaded};
use ccgen_rules::Dialect;
use ccgen_tests::targets::model;
use std::collections::HashSet;

fn load(target: &str, rules: &str) -> Result<Loaded, String> {
    let file = HandWritten { name: "mine.isle".into(), text: rules.into() };
    ccgen_emit::load(model(target), Some(&file)).map_err(|error| error.to_string())
}

#[test]
fn generated_rules_read_like_the_assembly_and_share_their_comparisons() {
    let Loaded { isle, derived, .. } = ccgen_emit::load(model("aarch64"), None).unwrap();
    for expected in [
        "(decl csinv_w_lt (Gpr Gpr Flags) Gpr)",
        "(decl add_sx_asr (Gpr Gpr UImm6) Gpr)",
        "(decl cmp_iw (Gpr UImm12) Flags)",
        "(decl ldr_x (Gpr UImm12x8) Gpr)",
        "(lower_branch (icmp $I32 cond x y) target) (b_cond_if cond (cmp_w x y) target))",
        "(select $I64 (icmp $I32 cond x y) z u)) (csel_x_if cond z u (compare_i32 x y)))",
    ] {
        assert!(isle.contains(expected), "{expected}");
    }
    let selects = derived.rules.iter().filter(|rule| rule.pattern.top().op == ccgen_ir::Op::Select);
    assert!(isle.matches("(select $").count() * 8 < selects.count());
}

#[test]
fn a_rule_file_gets_the_dialect_that_it_is_written_in() {
    for (rules, dialect) in [
        ("(rule 1 (lower (ishl $I32 x (iconst $I32 1))) (add x x))", Dialect::Current),
        (
            "(rule 1 (lower (iadd $I32 x (iconst $I32 (i32_simm12 k)))) (addi x k))",
            Dialect::Current,
        ),
        (
            "(rule 1 (lower (iadd $I32 x (iconst $I32 8))) (if-let k (to_i32_simm12 8)) (addi x k))",
            Dialect::Current,
        ),
        ("(rule 1 (lower (iadd $I32 x (iconst $I32 (addi_imm k)))) (addi x k))", Dialect::Format1),
        ("(rule 1 (lower (isub $I32 (iconst $I32 0) x)) (sub_rs1_0 x))", Dialect::Format1),
        // Only the type tells this one's dialect.
        ("(rule 1 (lower (ishl $I32 x (iconst $I32 k))) (slli x k))", Dialect::Format1),
    ] {
        assert_eq!(load("rv32im", rules).map(|it| it.derived.dialect), Ok(dialect), "{rules}");
    }
}

#[test]
fn a_count_is_no_offset() {
    let rules = "(rule 1 (lower (iadd $I32 x (iconst $I32 (i32_uimm5 k)))) (addi x k))";
    let message = load("rv32im", rules).err().unwrap();
    assert!(message.contains("UImm5") && message.contains("SImm12"), "{message}");
}

#[test]
fn a_fault_in_an_old_rule_file_is_reported_in_its_own_dialect() {
    let rules = "(rule 1 (lower (iadd $I32 x (iconst $I32 (addi_imm k)))) (addi x k))
        (rule 1 (lower (isub $I32 x y)) (no_such x y))";
    let message = load("rv32im", rules).err().unwrap();
    assert!(message.contains("no_such") && !message.contains("addi_imm"), "{message}");
}

/// The list holds what the first release's generated crates declare.
#[test]
fn every_term_of_format_1_is_still_declared() {
    for section in include_str!("format1_terms.txt").split("# ").skip(1) {
        let mut words = section.split_whitespace();
        let target = words.next().unwrap();
        let derived = ccgen_rules::derive(&model(target), Dialect::Format1).unwrap();
        let isle = ccgen_emit::isle::text(&derived);
        let declarations = isle.lines().filter(|line| line.starts_with("(decl "));
        let declared: HashSet<_> = declarations.flat_map(str::split_whitespace).collect();
        let missing = Vec::from_iter(words.filter(|name| !declared.contains(name)));
        assert!(missing.is_empty(), "{target}: {missing:?}");
    }
}
