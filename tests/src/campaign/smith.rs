//! Random modules from `wasm-smith`. What ccgen makes of each is written as a script of
//! assertions, which WABT's interpreter must pass.

use super::{Subject, Tally, guarded};
use crate::programs::output;
use crate::{Run, repository};
use anyhow::{Context, Result, anyhow, ensure};
use arbitrary::Unstructured;
use ccgen::simulate::OnTrap;
use ccgen::suite::Verdict;
use ccgen_wasm::{Entry, ExportType, Invocation, Program, ValueType, trap_name};
use rayon::prelude::*;
use std::fmt::Write;
use std::fs;
use std::ops::Range;
use std::process::Command;
use wasm_smith::{Config, MemoryOffsetChoices, Module};
use wasmparser::{ExternalKind, Parser, Payload};

/// The loop turns and calls that a module may make in all. It also keeps recursion shallow.
const FUEL: u32 = 900;
const CALLS_OF_EACH: usize = 3;
const MOST_SHRINKING_TRIES: u32 = 400;
const DIGEST: &str = "memory digest";

/// The digest hashes the first page of memory. A conversion between float widths may give any NaN,
/// and `wasm-smith` does not settle which, so modules convert through the other two functions.
const ADDITIONS: &str = r#"
  (func (export "memory digest") (result i32) (local $at i32) (local $hash i32)
    (loop
      (local.set $hash (i32.add (i32.mul (local.get $hash) (i32.const 31)) (i32.load (local.get $at))))
      (br_if 0 (i32.lt_u (local.tee $at (i32.add (local.get $at) (i32.const 4))) (i32.const 65536))))
    (local.get $hash))
  (func $f64.promote_f32 (param $x f32) (result f64)
    (select (f64.promote_f32 (local.get $x)) (f64.const nan) (f32.eq (local.get $x) (local.get $x))))
  (func $f32.demote_f64 (param $x f64) (result f32)
    (select (f32.demote_f64 (local.get $x)) (f32.const nan) (f64.eq (local.get $x) (local.get $x))))
"#;

/// Runs the module of each seed on each subject.
pub fn run(seeds: Range<u64>, subjects: &[Subject]) -> Tally {
    let run_one = |seed, subject: &Subject| {
        let mut random = fastrand::Rng::with_seed(seed);
        let choices = Vec::from_iter(std::iter::repeat_with(|| random.u8(..)).take(16 << 10));
        let mut verdict = judge(seed, &choices, subject);
        if matches!(verdict, Verdict::Failed(_)) {
            let fails =
                |choices: &[u8]| matches!(judge(seed, choices, subject), Verdict::Failed(_));
            verdict = judge(seed, &shrink(choices, fails), subject);
        }
        Tally::of(&format!("seed {seed} on {}", subject.name()), verdict)
    };
    let run_all = |seed| subjects.iter().map(|subject| run_one(seed, subject)).sum::<Tally>();
    seeds.into_par_iter().map(run_all).sum()
}

fn judge(seed: u64, choices: &[u8], subject: &Subject) -> Verdict {
    let Ok(wasm) = generate(seed, choices) else {
        return Verdict::Skipped("wasm-smith makes no module of it".into());
    };
    let settle = |line: &str| {
        matches!(line, "f64.promote_f32" | "f32.demote_f64").then(|| format!("call ${line}"))
    };
    guarded(|| compare(seed, &rewrite(&wasm, ADDITIONS, settle)?, subject))
        .unwrap_or_else(|e| Verdict::unbuilt(&e, subject.executor))
}

/// Drops ever smaller runs of the bytes from which wasm-smith takes its choices. Fewer make a
/// smaller module, which is valid all the same.
fn shrink(mut choices: Vec<u8>, fails: impl Fn(&[u8]) -> bool) -> Vec<u8> {
    let (mut length, mut tries) = (choices.len() / 2, 0..MOST_SHRINKING_TRIES);
    while length > 0 {
        for (start, _) in (0..choices.len()).step_by(length).rev().zip(&mut tries) {
            let fewer =
                [&choices[..start], &choices[(start + length).min(choices.len())..]].concat();
            if fails(&fewer) {
                choices = fewer;
            }
        }
        length /= 2;
    }
    choices
}

fn generate(seed: u64, choices: &[u8]) -> Result<Vec<u8>> {
    let config = Config {
        canonicalize_nans: true,
        disallow_traps: !seed.is_multiple_of(3),
        export_everything: true,
        max_imports: 0,
        min_types: 3,
        min_funcs: 3,
        max_funcs: 10,
        max_types: 10,
        max_globals: 8,
        max_data_segments: 3,
        max_element_segments: 3,
        max_elements: 8,
        max_instructions: 600,
        min_memories: 1,
        max_memory32_bytes: 4 << 16,
        memory_max_size_required: true,
        memory_offset_choices: MemoryOffsetChoices(98, 1, 1),
        max_tables: 3,
        max_table_elements: 64,
        table_max_size_required: true,
        compact_imports_enabled: false,
        exceptions_enabled: false,
        gc_enabled: false,
        memory64_enabled: false,
        relaxed_simd_enabled: false,
        simd_enabled: false,
        threads_enabled: false,
        wide_arithmetic_enabled: false,
        ..Config::default()
    };

    let mut module = Module::new(config, &mut Unstructured::new(choices))?;
    module.ensure_termination(FUEL).map_err(|error| anyhow!("{error}"))?;
    Ok(module.to_bytes())
}

/// The module with some instructions replaced, and with more definitions.
fn rewrite(wasm: &[u8], more: &str, replace: impl Fn(&str) -> Option<String>) -> Result<Vec<u8>> {
    let text = wasmprinter::print_bytes(wasm)?;
    let open = text.trim_end().strip_suffix(')').context("the module does not end")?;
    let lines = open.lines().map(|line| replace(line.trim()).unwrap_or_else(|| line.into()));
    let text = format!("{}{more})", Vec::from_iter(lines).join("\n"));
    let buffer = wast::parser::ParseBuffer::new(&text)?;
    Ok(wast::parser::parse::<wast::Wat<'_>>(&buffer)?.encode()?)
}

/// WABT 1.0.32 leaves a function's operands on the stack when it makes a tail call. The fuel keeps
/// recursion shallow, so a call and a return mean the same.
fn without_tail_calls(wasm: &[u8]) -> Result<Vec<u8>> {
    rewrite(wasm, "", |line| Some(format!("call{} return", line.strip_prefix("return_call")?)))
}

fn argument(ty: ValueType, random: &mut fastrand::Rng) -> u64 {
    let integer =
        [random.u64(..), random.u64(..70), random.u64(..70).wrapping_neg(), 1 << random.u8(..64)];
    let integer = integer[random.usize(..integer.len())];
    match ty {
        ValueType::I32 => integer & 0xffff_ffff,
        ValueType::I64 => integer,
        ValueType::F32 => (integer as i64 as f32 / 8.0).to_bits().into(),
        ValueType::F64 => (integer as i64 as f64 / 8.0).to_bits(),
        ValueType::FuncRef | ValueType::ExternRef => 0,
    }
}

fn literal(ty: ValueType, bits: u64) -> String {
    let float = |name, fraction_bits: u32, width: u32, number: String| {
        let sign = if bits >> (width - 1) == 1 { "-" } else { "" };
        match number.as_str() {
            "NaN" => format!("({name}.const {sign}nan:{:#x})", bits & ((1 << fraction_bits) - 1)),
            _ => format!("({name}.const {number})"),
        }
    };
    match ty {
        ValueType::I32 => format!("(i32.const {bits})"),
        ValueType::I64 => format!("(i64.const {bits})"),
        ValueType::F32 => float("f32", 23, 32, format!("{:e}", f32::from_bits(bits as u32))),
        ValueType::F64 => float("f64", 52, 64, format!("{:e}", f64::from_bits(bits))),
        ValueType::FuncRef if bits == 0 => "(ref.null func)".into(),
        ValueType::FuncRef => "(ref.func)".into(),
        ValueType::ExternRef if bits == 0 => "(ref.null extern)".into(),
        ValueType::ExternRef => format!("(ref.extern {})", bits - 1),
    }
}

fn quoted(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("\\{byte:02x}")).collect()
}

fn literals(types: &[ValueType], values: &[u64]) -> String {
    types.iter().zip(values).map(|(&ty, &bits)| literal(ty, bits)).collect()
}

fn compare(seed: u64, wasm: &[u8], subject: &Subject) -> Result<Verdict> {
    let random = &mut fastrand::Rng::with_seed(seed);
    // The functions come first; the digest and the globals then show the state that they left.
    let mut exports = ccgen_wasm::export_types(wasm)?;
    let globals = global_names(wasm)?;
    exports.sort_by_key(|(name, _)| name == DIGEST || globals.contains(name));
    let mut calls: Vec<(Invocation, &ExportType)> = Vec::new();
    for (name, ty) in &exports {
        for _ in 0..if ty.parameters.is_empty() { 1 } else { CALLS_OF_EACH } {
            let arguments = ty.parameters.iter().map(|&ty| argument(ty, random)).collect();
            calls.push((Invocation { export: name.clone(), arguments }, ty));
        }
    }
    let build = subject.build();
    let mut options = build.wasm_options();
    options.entry = Entry::Script(calls.iter().map(|(call, _)| call.clone()).collect());
    let executable = build.wasm_executable("it", &Program::new(wasm, options)?)?;
    let done = subject.executor.run(&subject.target, &executable, OnTrap::Stop)?;
    ensure!(done.status == Some(0), "it {}", done.ending);

    let numbers: Vec<u64> =
        done.stdout.as_chunks().0.iter().map(|&n| u64::from_le_bytes(n)).collect();
    let (&start, mut rest) = numbers.split_first().context("it wrote nothing")?;
    let mut script = format!("(module binary \"{}\")\n", quoted(wasm));
    let trap = |code: u64| trap_name(code as u8).unwrap_or_default();
    if start != 0 {
        script = format!("(assert_trap {script} \"{}\")\n", trap(start));
        calls.clear();
    }
    for (call, ty) in calls {
        let record = rest.split_off(..1 + ty.results.len()).context("it wrote too little")?;
        let verb = if globals.contains(&call.export) { "get" } else { "invoke" };
        let arguments = literals(&ty.parameters, &call.arguments);
        let action = format!("({verb} \"{}\" {arguments})", quoted(call.export.as_bytes()));
        match record[0] {
            0 => writeln!(
                script,
                "(assert_return {action} {})",
                literals(&ty.results, &record[1..])
            )?,
            code => writeln!(script, "(assert_trap {action} \"{}\")", trap(code))?,
        }
    }
    check_script(&script, wasm, &format!("{seed}-{}.wast", subject.target.name.replace('/', "-")))
}

fn global_names(wasm: &[u8]) -> Result<Vec<String>> {
    for payload in Parser::new(0).parse_all(wasm) {
        if let Payload::ExportSection(exports) = payload? {
            let exports: Vec<_> = exports.into_iter().collect::<Result<_, _>>()?;
            let globals = exports.iter().filter(|export| export.kind == ExternalKind::Global);
            return Ok(globals.map(|export| export.name.into()).collect());
        }
    }
    Ok(Vec::new())
}

/// Keeps the script under `target` if WABT disagrees with it.
fn check_script(script: &str, wasm: &[u8], name: &str) -> Result<Verdict> {
    let scratch = tempfile::tempdir()?;
    let for_wabt = script.replacen(&quoted(wasm), &quoted(&without_tail_calls(wasm)?), 1);
    fs::write(scratch.path().join("module.wast"), for_wabt)?;
    let wabt = |tool: &str, file: &str| {
        let mut command = Command::new(tool);
        command.current_dir(&scratch).args(["--enable-extended-const", file]);
        command
    };
    output(wabt("wast2json", "module.wast").arg("--no-check"))?;
    // WABT 1.0.32 leaves out the commas between the result types of a call that traps.
    let json = scratch.path().join("module.json");
    fs::write(&json, fs::read_to_string(&json)?.replace("\"}{\"type", "\"}, {\"type"))?;
    let checked = wabt("spectest-interp", "module.json").finish();
    if checked.status == Some(0) {
        return Ok(Verdict::Passed);
    }
    let kept = repository().join("target/smith").join(name);
    fs::create_dir_all(kept.with_file_name(""))?;
    fs::write(&kept, script)?;
    let mut lines = checked.stdout.lines().chain(checked.stderr.lines());
    let first = lines.find(|line| !line.contains(" passed")).unwrap_or_default();
    Ok(Verdict::Failed(format!("WABT disagrees with {}: {first:.200}", kept.display())))
}
