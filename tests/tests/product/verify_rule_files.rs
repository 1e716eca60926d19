//! `ccgen verify` on hand-written rules: helper terms, priorities, recursion and circular rules.

use ccgen_tests::targets::model;
use ccgen_tests::{Folder, Run, tool};
use ccgen_verify::{DEFAULT_EFFORT, Source, Verdict, Verifier};

/// Verifies a file in which each rule of an entry term ends with its verdict in a comment: `proved`,
/// `tested`, `unchecked`, or words of the counterexample.
#[track_caller]
fn assert_verdicts(isa: &str, text: &str) {
    let Some(_) = tool("z3") else { return };
    let loaded = ccgen_emit::load(model(isa), None).unwrap();
    let sources = [
        Source { name: "prelude.isle", text: ccgen_emit::PRELUDE },
        Source { name: "rules.isle", text: &loaded.isle },
        Source { name: "my.isle", text },
    ];
    let verifier = Verifier::new(&loaded.derived.machine, "z3".as_ref(), DEFAULT_EFFORT).unwrap();
    let findings = verifier.rules_of("my.isle", &sources, &|_| {}).unwrap();
    let expected = text.lines().filter_map(|line| Some((line, line.split_once(" ;; ")?.1)));
    let expected = Vec::from_iter(expected);
    assert_eq!(findings.len(), expected.len());
    let mut wrong = Vec::new();
    for (finding, (line, words)) in findings.iter().zip(expected) {
        let agrees = match &finding.verdict {
            Verdict::Proved => words == "proved",
            Verdict::Tested { .. } => words == "tested",
            Verdict::Unchecked(_) => words == "unchecked",
            Verdict::Refuted(counterexample) => counterexample.to_string().contains(words),
        };
        wrong.extend((!agrees).then(|| format!("{line}\n    {:?}", finding.verdict)));
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn a_rule_may_not_use_the_value_that_it_lowers() {
    let rules = "
(rule 1 (lower v @ (isub $I32 x y)) (or v v)) ;; the value that it lowers
(rule 2 (lower v) v) ;; the value that it lowers
(rule 3 (lower v @ (iconst _ _)) (addi v 0)) ;; the value that it lowers
(rule 4 (lower v @ (isub _ x y)) (add (sub x y) (sub v v))) ;; the value that it lowers
(decl pure same (Value) Value)
(rule (same v) v)
(decl copy (Value) Gpr)
(rule (copy v) (if-let w (same v)) (or w w))
(rule 5 (lower v @ (bor _ _ _)) (copy v)) ;; the value that it lowers
(rule 6 (lower (bor _ x x)) (copy x)) ;; proved
(rule 7 (lower (isub _ x v @ (iadd _ _ _))) (sub x v)) ;; proved
(rule 8 (lower_effect v @ (store _ (StoreKind.Full) _ p)) (sw v p 0)) ;; the value that it lowers
(rule 9 (lower_branch c label) (bne c (sub c c) label)) ;; proved
(rule 10 (lower_branch c label) (beq c (sub c c) label)) ;; whether it branches
(rule 11 (lower (node (Op.Clz) _ _ _ y _)) y) ;; an operand that its node lacks
";
    assert_verdicts("rv32im", rules);
}

#[test]
fn a_helper_rule_is_held_to_the_cases_that_reach_it() {
    let rules = "
(decl shift (u64 Value) Gpr)
(rule 2 (shift 1 x) (add x x))
(rule 1 (shift _ x) (slli x 2))
(rule 1 (lower (ishl $I32 x (iconst $I32 k))) (shift k x)) ;; the result
(rule 2 (lower (ishl $I32 x (iconst $I32 k))) (if-let true (one_or_two k)) (shift k x)) ;; proved
(decl pure partial one_or_two (u64) bool)
(rule (one_or_two 1) true)
(rule (one_or_two 2) true)

(decl divide (Value u64 Value) Gpr)
(rule 2 (divide x 1 _) x)
(rule 1 (divide x _ y) (and_insn (divu x y) (sub (sub y y) (sltu (addi (sub y y) 1) y))))
(rule 3 (lower (udiv _ x @ (iconst _ 77) y @ (iconst _ k))) (divide x k y)) ;; proved

(decl by_node (Value Value) Gpr)
(rule 2 (by_node x (iconst _ 0)) x)
(rule 1 (by_node x y @ (iconst _ _)) (and_insn (add x y) (sub (sub y y) (sltu (sub y y) y))))
(rule 0 (by_node x y) (add x y))
(rule 4 (lower (iadd _ x y)) (by_node x y)) ;; proved

(decl by_operand (Value Value) Gpr)
(rule 2 (by_operand x (iconst _ 0)) x)
(rule 1 (by_operand x y) (and_insn (add x y) (sub (sub y y) (sltu (sub y y) y))))
(rule 5 (lower (iadd _ x y)) (by_operand x y)) ;; y = 0x0, the result

(decl by_name (Value Value) Gpr)
(rule 2 (by_name x x) x)
(rule 1 (by_name x y) (and_insn (or x y) (sub (sub y y) (sltu (sub y y) (xor x y)))))
(rule 6 (lower (bor _ x y)) (by_name x y)) ;; the result

(decl small (u64 Value Value) Gpr)
(rule 2 (small (i32_simm12 k) x _) (addi x k))
(rule 1 (small _ x y) (add (add x y) (sltiu (srli y 1) 1024)))
(rule 7 (lower (iadd _ x y @ (iconst _ k))) (small k x y)) ;; proved
(decl almost_small (u64 Value Value) Gpr)
(rule 2 (almost_small (i32_simm12 k) x _) (addi x k))
(rule 1 (almost_small _ x y) (add (add x y) (sltiu (srli y 1) 1025)))
(rule 8 (lower (iadd _ x y @ (iconst _ k))) (almost_small k x y)) ;; constant = 0x80

(decl pure is_zero (u64) bool)
(rule 1 (is_zero 0) true)
(rule 0 (is_zero _) false)
(decl guarded (u64 Value Value) Gpr)
(rule 2 (guarded k x _) (if-let true (is_zero k)) x)
(rule 1 (guarded _ x y) (and_insn (xor x y) (sub (sub y y) (sltu (sub y y) y))))
(rule 9 (lower (bxor _ x y @ (iconst _ k))) (guarded k x y)) ;; proved

(decl pure is_constant (Value) bool)
(rule 1 (is_constant (iconst _ _)) true)
(rule 0 (is_constant _) false)
(decl unless_constant (Value Value) Gpr)
(rule 2 (unless_constant x y) (if-let false (is_constant y)) (xor x y))
(rule 1 (unless_constant x _) x)
(rule 10 (lower (bxor _ x y)) (unless_constant x y)) ;; the result
";
    assert_verdicts("rv32im", rules);
}

#[test]
fn a_helper_that_must_not_fail_needs_a_rule_for_everything() {
    let rules = "
(decl only_one (u64 Value) Gpr)
(rule (only_one 1 x) (add x x))
(rule 1 (lower (ishl _ x (iconst _ k))) (only_one k x)) ;; has no rule for it
(rule 2 (lower (ishl _ x (iconst _ k @ 1))) (only_one k x)) ;; proved
(decl partial if_one (u64 Value) Gpr)
(rule (if_one 1 x) (add x x))
(rule 3 (lower (ishl _ x (iconst _ k))) (if_one k x)) ;; proved

(decl branch (Cond Gpr Gpr Label) Effect)
(rule (branch (Cond.Eq) x y l) (beq x y l))
(rule (branch (Cond.Ne) x y l) (bne x y l))
(rule (branch (Cond.Slt) x y l) (blt x y l))
(rule (branch (Cond.Sge) x y l) (bge x y l))
(rule (branch (Cond.Ult) x y l) (bltu x y l))
(rule 4 (lower_branch (icmp _ cond x y) l) (branch cond x y l)) ;; has no rule for it
(decl any_branch (Cond Gpr Gpr Label) Effect)
(rule 1 (any_branch (Cond.Uge) x y l) (bgeu x y l))
(rule 0 (any_branch cond x y l) (branch cond x y l))
(rule 5 (lower_branch (icmp _ cond x y) l) (any_branch cond x y l)) ;; proved
(rule 6 (lower_branch (icmp _ cond x y) l) (any_branch cond y x l)) ;; whether it branches

(decl partial whole (Value) Gpr)
(rule (whole (iadd _ x y)) (add x y))
(rule (whole (isub _ x y)) (sub x y))
(rule 7 (lower v) (whole v)) ;; proved
(decl partial slip (Value) Gpr)
(rule (slip (iadd _ x y)) (add x y))
(rule (slip (isub _ x y)) (sub y x))
(rule 8 (lower v) (slip v)) ;; the result
(rule 9 (lower_effect _) (fence_insn)) ;; the byte at
";
    assert_verdicts("rv32im", rules);
}

#[test]
fn recursion_is_followed() {
    let rules = "
(decl rec stripped (Value) Gpr)
(rule 1 (stripped (bor _ x x)) (stripped x))
(rule 0 (stripped x) x)
(rule 1 (lower (isub _ x y)) (sub (stripped x) y)) ;; tested
(decl rec wrongly (Value) Gpr)
(rule 1 (wrongly (bxor _ x x)) (wrongly x))
(rule 0 (wrongly x) x)
(rule 2 (lower (isub _ x y)) (sub (wrongly x) y)) ;; the result
(decl rec stuck (u64 Value Value) Gpr)
(rule 1 (stuck k @ 12345 x y) (stuck k x y))
(rule 0 (stuck _ x y) (add x y))
(rule 3 (lower (iadd _ x y @ (iconst _ k))) (stuck k x y)) ;; without end

(type Count (enum A B C D E F))
(decl rec counted (Count Gpr) Gpr)
(rule (counted (Count.A) x) (counted (Count.B) (add x x)))
(rule (counted (Count.B) x) (counted (Count.C) (add x x)))
(rule (counted (Count.C) x) (counted (Count.D) (add x x)))
(rule (counted (Count.D) x) (counted (Count.E) (add x x)))
(rule (counted (Count.E) x) (counted (Count.F) (add x x)))
(rule (counted (Count.F) x) x)
(rule 4 (lower (ishl _ x (iconst _ 5))) (counted (Count.A) x)) ;; proved
(rule 5 (lower (ishl _ x (iconst _ 6))) (counted (Count.A) x)) ;; the result
(rule 6 (lower (iadd $I64 x y)) (add x y)) ;; unchecked
";
    assert_verdicts("rv32im", rules);
}

#[test]
fn memory_is_followed_through_a_rule() {
    let rules = "
(rule 1 (lower (load _ (LoadKind.U16) p)) (or (lbu p 0) (slli (lbu p 1) 8))) ;; proved
(rule 2 (lower (load _ (LoadKind.U16) p)) (or (lbu p 1) (slli (lbu p 0) 8))) ;; the result
(rule 3 (lower (load _ (LoadKind.U8) p)) (andi (lw p 0) 255)) ;; only the bytes that it should
(rule 4 (lower_effect (store _ (StoreKind.Low8) x p)) (let ((_ Effect (sb x p 0))) (sb (lbu p 0) p 0))) ;; only the bytes that it should
(rule 5 (lower (atomic_load _ (LoadKind.Full) p)) (lw p 0)) ;; whether it is atomic
(rule 6 (lower (atomic_load _ (LoadKind.Full) p)) (let ((x Gpr (lw p 0)) (_ Effect (fence_insn))) x)) ;; proved
(rule 7 (lower (atomic_rmw _ (Rmw.Swap) (StoreKind.Full) p x)) (let ((old Gpr (lw p 0)) (_ Effect (sw x p 0))) old)) ;; whether it is atomic
";
    assert_verdicts("rv32im", rules);
}

fn verify(rules: &str) -> ccgen_tests::Finished {
    let folder = Folder::with(&[("my.isle", rules)]);
    folder.ccgen("new my.vadl").succeeds();
    folder.ccgen("verify --rules-only --isa my.vadl").finish()
}

#[test]
fn a_wrong_rule_is_shown_with_its_values_and_its_helpers() {
    let Some(_) = tool("z3") else { return };
    let finished = verify(
        "(decl twice (Gpr) Gpr)
(rule (twice x) (add x x))
(rule 50 (lower (imul ty x (iconst ty 4))) (twice (twice x)))
(rule 51 (lower (udiv _ x (iconst _ 1))) ;; (not quite
  (almost x))
(decl almost (Gpr) Gpr)
(rule (almost x) (add x (ltu (xori x 1234) (addi (sub x x) 1))))",
    );
    let expected = "\
REFUTED my.isle:4: with constant = 0x1, x = 0x4d2, the result should be 0x4d2, but is 0x4d3
    (rule 51 (lower (udiv _ x (iconst _ 1))) (almost x))
    through my.isle:7
";
    assert!(finished.stdout.contains(expected), "{finished:?}");
    assert!(finished.status == Some(1) && finished.stdout.ends_with(" 0 tested, 1 refuted\n"));
}

#[test]
fn a_rule_that_cannot_be_checked_fails_the_command() {
    let Some(_) = tool("z3") else { return };
    let finished = verify("(rule 1 (lower (iadd $I64 x y)) (sub x y))");
    assert!(finished.stdout.contains("UNCHECKED my.isle:1: it matches no program"), "{finished:?}");
    assert!(finished.status == Some(1) && finished.stdout.ends_with(" 0 tested, 0 refuted\n"));
}
