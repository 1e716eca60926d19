//! An architect's new instruction is used by unchanged wasm, however its behaviour is spelled.

use ccgen_tests::{Folder, Run};
use std::fmt::Write;

/// A behaviour, and wasm that computes the same. Both read `a`, `b` and `c`; `k` and `n` are
/// 5-bit fields.
const CASES: &[(&str, &str)] = &[
    ("a * b + c", "(i32.add (local.get $c) (i32.mul (local.get $a) (local.get $b)))"),
    ("c - (a *# b)(31..0)", "(i32.sub (local.get $c) (i32.mul (local.get $a) (local.get $b)))"),
    ("(a <<> k) ^ b", "(i32.xor (i32.rotl (local.get $a) (i32.const 7)) (local.get $b))"),
    ("(a ^ b) <>> k", "(i32.rotl (i32.xor (local.get $a) (local.get $b)) (i32.const 12))"),
    (
        "((a << 13) | (a >> 19)) + b",
        "(i32.add (local.get $b) (i32.rotl (local.get $a) (i32.const 13)))",
    ),
    ("(a(7..0), a(31..8)) & b", "(i32.and (i32.rotr (local.get $a) (i32.const 8)) (local.get $b))"),
    ("(a <<> b) | c", "(i32.or (local.get $c) (i32.rotl (local.get $a) (local.get $b)))"),
    ("~a & b", "(i32.and (local.get $b) (i32.xor (local.get $a) (i32.const -1)))"),
    ("b + (a << k)", "(i32.add (i32.shl (local.get $a) (i32.const 3)) (local.get $b))"),
    ("a * 4 - b", "(i32.sub (i32.shl (local.get $a) (i32.const 2)) (local.get $b))"),
    (
        "if a as Signed <= b as Signed then a else b",
        "(select (local.get $a) (local.get $b) (i32.lt_s (local.get $a) (local.get $b)))",
    ),
    (
        "(a >> k) & ((1 as Word << n) - 1)",
        "(i32.and (i32.shr_u (local.get $a) (i32.const 5)) (i32.const 0x1fff))",
    ),
    (
        "((a << k) >> n) ^ b",
        "(i32.xor (local.get $b) (i32.and (i32.shr_u (local.get $a) (i32.const 9)) (i32.const 63)))",
    ),
    (
        "a(15..8) as UInt<32> + b",
        "(i32.add (local.get $b) (i32.and (i32.shr_u (local.get $a) (i32.const 8)) (i32.const 255)))",
    ),
    (
        "MEM<4>(b + (c << 2))",
        "(i32.load (i32.add (local.get $b) (i32.shl (local.get $c) (i32.const 2))))",
    ),
    ("MEM(b + c) as UInt<32>", "(i32.load8_u (i32.add (local.get $b) (local.get $c)))"),
    ("if c != 0 then a else b", "(select (local.get $a) (local.get $b) (local.get $c))"),
    ("if c = 0 then 0 as Word else a", "(select (local.get $a) (i32.const 0) (local.get $c))"),
    (
        "(a & b) | (~a & c)",
        "(i32.or (i32.and (local.get $a) (local.get $b))
                 (i32.and (i32.xor (local.get $a) (i32.const -1)) (local.get $c)))",
    ),
    (
        "(a & b) ^ (a & c) ^ (b & c)",
        "(i32.xor (i32.xor (i32.and (local.get $a) (local.get $b)) (i32.and (local.get $a) (local.get $c)))
                  (i32.and (local.get $b) (local.get $c)))",
    ),
    (
        "a + b + c",
        "(i32.add (local.get $a) (i32.add (local.get $b) (local.get $c)))",
    ),
    (
        "(a(15..0) as Signed) * (b(15..0) as Signed) + c",
        "(i32.add (i32.mul (i32.extend16_s (local.get $a)) (i32.extend16_s (local.get $b))) (local.get $c))",
    ),
];

fn description() -> String {
    let mut text = String::from(
        "import rv32im::{RV32IM}
         instruction set architecture Extended extending RV32IM = {
           format Long : Bits<64> = { number : Bits<27>, k : Bits<5>, n : Bits<5>,
             rs3 : Index, rs2 : Index, rs1 : Index, rd : Index, opcode : Bits<7> }\n",
    );
    for (number, (behaviour, _)) in CASES.iter().enumerate() {
        let _ = writeln!(
            text,
            r#"instruction NEW{number} : Long =
                 let a = X(rs1) in let b = X(rs2) in let c = X(rs3) in X(rd) := ({behaviour}) as Word
               encoding NEW{number} = {{ opcode = 0x3f, number = {number} }}
               assembly NEW{number} = (mnemonic, " ", register(rd), ", ", register(rs1), ", ",
                 register(rs2), ", ", register(rs3), ", ", decimal(k), ", ", decimal(n))"#
        );
    }
    text + "}"
}

/// One function for each case, called through a table so that none is inlined, and a sum of all.
fn program() -> String {
    let mut text = String::from(
        r#"(module (memory 1) (data (i32.const 1024) "the quick brown fox jumps")
           (type $case (func (param i32 i32 i32) (result i32)))"#,
    );
    let mut names = String::new();
    for (number, (_, body)) in CASES.iter().enumerate() {
        let parameters = "(param $a i32) (param $b i32) (param $c i32) (result i32)";
        let _ = writeln!(text, "(func $f{number} {parameters} {body})");
        let _ = write!(names, " $f{number}");
    }
    let count = CASES.len();
    text + &format!(
        r#"(table funcref (elem{names}))
           (func (export "all") (result i32) (local $at i32) (local $sum i32)
             (loop $next
               (local.set $sum (i32.add (i32.mul (local.get $sum) (i32.const 31))
                 (call_indirect (type $case) (i32.const 0x9e3779b9) (i32.const 1028) (i32.const 3) (local.get $at))))
               (br_if $next (i32.ne (local.tee $at (i32.add (local.get $at) (i32.const 1))) (i32.const {count}))))
             (local.get $sum)))"#
    )
}

#[test]
fn new_instructions_are_used_by_unchanged_wasm() {
    let folder = Folder::with(&[("new.vadl", &description()), ("cases.wat", &program())]);
    let run = |isa: &str| {
        let line = format!("run --isa {isa} cases.wat --invoke all --report report.json");
        folder.ccgen(&line).args(["--memory", "flat", "--memory-base", "0"]).succeeds()
    };
    assert_eq!(run("rv32im"), run("new.vadl"));
    let report: serde_json::Value = serde_json::from_slice(&folder.read("report.json")).unwrap();
    let ran = |number: usize| report["by_instruction"][format!("NEW{number}")].as_u64() >= Some(1);
    let unused: Vec<_> = (0..CASES.len()).filter(|&n| !ran(n)).map(|n| CASES[n].0).collect();
    assert!(unused.is_empty(), "never ran: {unused:#?}");
}
