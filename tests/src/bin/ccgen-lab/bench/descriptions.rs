//! The time from a description to a running program, and to the refusal of an input past a limit.

use super::cost::Cost;
use super::page::{Part, Row, row, table, timed};
use anyhow::{Context, Result};
use ccgen_tests::Folder;
use ccgen_tests::targets::model;

pub fn measure() -> Result<Vec<Part>> {
    let folder = Folder::default();
    ["isa-specs", "examples/hello.wat"].into_iter().for_each(|path| folder.copy(path));
    let run = |name: &str, path: &str| {
        let count = model(&folder.path(path).to_string_lossy()).instructions.len();
        let cost = Cost::of(&folder, &format!("run --isa {path} examples/hello.wat"), 0)?;
        anyhow::Ok(row![name, count, cost])
    };
    let mut rows = Vec::new();
    for target in ccgen_isa_specs::TARGETS {
        let path = format!("isa-specs/{}/{}", target.family, target.description().name);
        rows.push(run(target.name, &path)?);
    }
    let original = String::from_utf8(folder.read("isa-specs/aarch64/aarch64.vadl"))?;
    let added = more_instructions(4_000);
    let larger = "isa-specs/aarch64/larger.vadl";
    let (before, after) = original.split_once("= { }").context("the instruction set has a body")?;
    folder.write(larger, format!("{before}= {{ {added} }}{after}"));
    rows.push(run("aarch64, with made-up ones added", larger)?);
    let descriptions = table(row!["description", "instructions", "cost"], rows);
    let refusals = table(row!["input", "cost"], refusals(&folder)?);
    Ok(vec![
        Part::of_performance("descriptions", timed(descriptions)),
        Part::of_performance("refusals", timed(refusals)),
    ])
}

/// Different instructions of three operations each, in the encodings that AArch64 keeps for SVE.
fn more_instructions(count: usize) -> String {
    const OPERATORS: [&str; 6] = ["+", "-", "&", "|", "^", "*"];
    const SHIFTS: [&str; 3] = ["<<", ">>", "<>>"];
    let instruction = |n: usize| {
        let (outer, inner, shift) = (OPERATORS[n % 6], OPERATORS[n / 6 % 6], SHIFTS[n / 36 % 3]);
        let (view, count) = (["$W32()", "$X64()"][n / 108 % 2], n / 216 + 1);
        format!("$Added({n}; {view}; (a {outer} ((a {inner} b) {shift} {count})))\n")
    };
    let model = "format Spare : Bits<32> = { code [31..29, 24..15], space [28..25], rm [14..10], rn [9..5], rd [4..0] }
        model Added (n : Int, v : View, value : Ex) : IsaDefs = {
          instruction AsId(ADDED, $n) : Spare =
            let a = $Get($v; X; rn) in let b = $Get($v; X; rm) in $Set($v; X; rd; $value)
          encoding AsId(ADDED, $n) = { code = $n, space = 2 }
          assembly AsId(ADDED, $n) = (mnemonic, ' ', $Zr($v; rd), ', ', $Zr($v; rn), ', ', $Zr($v; rm)) }\n";
    model.to_owned() + &String::from_iter((0..count).map(instruction))
}

fn refusals(folder: &Folder) -> Result<Vec<Row>> {
    let described = |text: String| {
        ("check --isa input.vadl", format!("instruction set architecture A = {{ {text} }}"))
    };
    let module = |text: &str| ("lower --isa rv32im input.vadl", format!("(module {text})"));
    let doubled = |n| format!("model M{} () : IsaDefs = {{ $M{n}() $M{n}() }}\n", n + 1);
    let inlined = |n| format!("function f{} -> Bits<8> = f{n} + f{n}\n", n + 1);
    let registers = |n| format!("register R{n} : Bits<16> -> Bits<32>\n");
    let cases = [
        ("a file of 300 MB", ("lower --isa rv32im input.vadl", " ".repeat(300 << 20))),
        (
            "a million nested parentheses",
            described(format!("constant K = {}", "(".repeat(1 << 20))),
        ),
        (
            "macros that double 70 times",
            described(format!(
                "model M0 () : IsaDefs = {{}} {} $M70()",
                String::from_iter((0..70).map(doubled))
            )),
        ),
        (
            "functions that double 70 times",
            described(format!(
                "function f0 -> Bits<8> = 1 {} constant K = f70",
                String::from_iter((0..70).map(inlined))
            )),
        ),
        ("a value of a billion bits", described("register R : Bits<1000000000>".into())),
        ("six million registers", described((0..100).map(registers).collect())),
        (
            "assembly repeated 10^18 times",
            (
                "asm --isa rv32im input.vadl -o output",
                ".rept 1000000000\n.rept 1000000000\nnop\n.endr\n.endr\n".into(),
            ),
        ),
        ("a memory of 4 GiB", module("(memory 65536)")),
        ("a table of four billion elements", module("(table 4000000000 funcref)")),
    ];
    let refuse = |(name, (line, text)): (&str, (&str, String))| {
        folder.write("input.vadl", text);
        Ok(row![name, Cost::of(folder, line, 1)?])
    };
    cases.into_iter().map(refuse).collect()
}
