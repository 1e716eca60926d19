//! Random modules from `wasm-smith`. What Wasmtime makes of each is written as a script of
//! assertions, which ccgen must pass.

use super::{Subject, Tally, engine};
use crate::programs::output;
use crate::{Folder, repository, shapes};
use anyhow::{Context, Result, anyhow};
use arbitrary::Unstructured;
use ccgen::suite::Verdict;
use rayon::prelude::*;
use std::fmt::Write;
use std::fs::{self, File};
use std::ops::Range;
use wasm_smith::{Config, MemoryOffsetChoices, Module};
use wasmparser::{FuncType, RefType, ValType, Validator, WasmFeatures};

/// The loop turns and calls that a module may make in all. It also keeps recursion shallow.
const FUEL: u32 = 900;
const SMALL_MEMORY: u64 = 2000;
const CALLS_OF_EACH: usize = 3;
const MOST_SHRINKING_TRIES: u32 = 400;

/// Instructions that may give any NaN, where `wasm-smith` does not settle which, with their types.
/// Modules use them through functions that do.
const ANY_NAN: [(&str, &str, &str); 12] = [
    ("f64.promote_f32", "f32", "f64"),
    ("f32.demote_f64", "f64", "f32"),
    ("f64x2.promote_low_f32x4", "v128", "v128"),
    ("f32x4.demote_f64x2_zero", "v128", "v128"),
    ("f32x4.relaxed_min", "v128 v128", "v128"),
    ("f32x4.relaxed_max", "v128 v128", "v128"),
    ("f64x2.relaxed_min", "v128 v128", "v128"),
    ("f64x2.relaxed_max", "v128 v128", "v128"),
    ("f32x4.relaxed_madd", "v128 v128 v128", "v128"),
    ("f32x4.relaxed_nmadd", "v128 v128 v128", "v128"),
    ("f64x2.relaxed_madd", "v128 v128 v128", "v128"),
    ("f64x2.relaxed_nmadd", "v128 v128 v128", "v128"),
];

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
    let Ok(wasm) = generate(seed, choices, subject.target.is_small()) else {
        return Verdict::Skipped("wasm-smith makes no module of it".into());
    };
    compare(seed, &wasm, subject).unwrap_or_else(|error| Verdict::Failed(format!("{error:#}")))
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

/// The seed also picks the features, so that each is met often, both alone and with the others. A
/// small machine has no vectors, and memories with pages of one byte.
fn generate(seed: u64, choices: &[u8], is_small: bool) -> Result<Vec<u8>> {
    let has = |bit: u64| seed >> bit & 1 == 1 && !(bit == 0 && is_small);
    let config = Config {
        canonicalize_nans: true,
        disallow_traps: !seed.is_multiple_of(3),
        max_imports: 0,
        max_exports: 0,
        min_types: 3,
        min_funcs: 3,
        max_funcs: 10,
        max_types: 10,
        max_globals: 8,
        max_data_segments: 3,
        max_element_segments: 3,
        max_elements: 8,
        max_instructions: if is_small { 150 } else { 600 },
        min_memories: 1,
        max_memories: if has(2) { 3 } else { 1 },
        max_memory32_bytes: 4 << 16,
        max_memory64_bytes: 4 << 16,
        memory_max_size_required: true,
        memory_offset_choices: MemoryOffsetChoices(98, 1, 1),
        max_tables: 3,
        max_table_elements: 64,
        table_max_size_required: true,
        max_tags: 4,
        compact_imports_enabled: false,
        gc_enabled: false,
        simd_enabled: has(0),
        relaxed_simd_enabled: has(0),
        exceptions_enabled: has(1),
        memory64_enabled: has(2),
        custom_page_sizes_enabled: has(2) && has(3),
        threads_enabled: has(3),
        wide_arithmetic_enabled: has(3),
        ..Config::default()
    };
    let config = match is_small {
        true => Config {
            max_memory32_bytes: SMALL_MEMORY,
            max_memory64_bytes: SMALL_MEMORY.into(),
            custom_page_sizes_enabled: true,
            allow_floats: seed & 1 == 1,
            ..config
        },
        false => config,
    };
    let mut module = Module::new(config, &mut Unstructured::new(choices))?;
    module.ensure_termination(FUEL).map_err(|error| anyhow!("{error}"))?;
    Ok(module.to_bytes())
}

/// The module with its results made definite, and the functions that it then exports, as `f0` and
/// on. Its own come first; those that read the globals and hash the memories then show what is left.
fn observable(wasm: &[u8], hashed_bytes: u64) -> Result<(Vec<u8>, Vec<FuncType>)> {
    let types = Validator::new_with_features(WasmFeatures::all()).validate_all(wasm)?;
    let types = types.as_ref();
    let printed = wasmprinter::print_bytes(wasm)?;
    let mut text = String::new();
    for line in printed.trim_end().strip_suffix(')').context("the module does not end")?.lines() {
        match line.trim() {
            // It would wait for as long as it likes.
            it if it.starts_with("memory.atomic.wait") => text += "drop drop drop i32.const 1\n",
            it if ANY_NAN.iter().any(|row| row.0 == it) => writeln!(text, "call ${it}")?,
            it => writeln!(text, "{it}")?,
        }
    }
    let mut exported = Vec::new();
    for function in 0..types.function_count() {
        writeln!(text, "(export \"f{function}\" (func {function}))")?;
        exported.push(types[types.core_function_at(function)].unwrap_func().clone());
    }
    let mut export = |result: ValType, body: String| {
        exported.push(FuncType::new([], [result]));
        writeln!(text, "(func (export \"f{}\") (result {result}) {body})", exported.len() - 1)
    };
    for global in 0..types.global_count() {
        match types.global_at(global).content_type {
            ValType::Ref(_) => {
                export(ValType::I32, format!("(ref.is_null (global.get {global}))"))?
            }
            ty => export(ty, format!("(global.get {global})"))?,
        }
    }
    for index in 0..types.memory_count() {
        let memory = types.memory_at(index);
        let (ty, bits) = (memory.index_type(), memory.page_size_log2.unwrap_or(16));
        let digest = format!(
            "(local $at {ty}) (local $hash i32) (local.set $hash (i32.const 1))
             (loop (if ({ty}.le_u ({ty}.add (local.get $at) ({ty}.const 4))
                                  ({ty}.shl (memory.size {index}) ({ty}.const {bits})))
               (then (local.set $hash (i32.add (i32.mul (local.get $hash) (i32.const 31))
                                               (i32.load {index} (local.get $at))))
                     (local.set $at ({ty}.add (local.get $at) ({ty}.const 4)))
                     (br_if 1 ({ty}.lt_u (local.get $at) ({ty}.const {hashed_bytes}))))))
             (local.get $hash)"
        );
        export(ValType::I32, digest)?;
    }
    // A machine without vectors must not meet them here.
    let used = ANY_NAN.into_iter().filter(|row| printed.contains(row.0));
    for (name, parameters, result) in used {
        let operands = (0..parameters.split(' ').count()).map(|it| format!("(local.get {it})"));
        let (operands, shape) = (String::from_iter(operands), &name[..name.find('.').unwrap_or(0)]);
        let (choose, nan) = match result {
            "v128" => ("v128.bitselect", format!("({shape}.splat ({}.const nan))", &shape[..3])),
            _ => ("select", format!("({shape}.const nan)")),
        };
        writeln!(
            text,
            "(func ${name} (param {parameters}) (result {result}) (local $x {result})
               ({choose} (local.tee $x ({name} {operands})) {nan} ({shape}.eq (local.get $x) (local.get $x))))"
        )?;
    }
    Ok((shapes::binary(&(text + ")"))?, exported))
}

fn argument(ty: ValType, random: &mut fastrand::Rng) -> u128 {
    let integer =
        [random.u64(..), random.u64(..70), random.u64(..70).wrapping_neg(), 1 << random.u8(..64)];
    let integer = integer[random.usize(..integer.len())];
    match ty {
        ValType::I32 | ValType::I64 => integer.into(),
        ValType::F32 => (integer as i64 as f32 / 8.0).to_bits().into(),
        ValType::F64 => (integer as i64 as f64 / 8.0).to_bits().into(),
        ValType::V128 => {
            let lane = [ValType::I64, ValType::F64, ValType::F32][random.usize(..3)];
            let width = if lane == ValType::F32 { 32 } else { 64 };
            (0..128 / width).map(|index| argument(lane, random) << (index * width)).sum()
        }
        ValType::Ref(_) => 0,
    }
}

/// A value as a script has it. There is no way to write an exception that is not null.
fn literal(ty: ValType, bits: u128) -> Option<String> {
    let float = |fraction_bits: u32, width: u32, number: String| {
        let sign = if bits >> (width - 1) & 1 == 1 { "-" } else { "" };
        match number.as_str() {
            "NaN" => format!("({ty}.const {sign}nan:{:#x})", bits & ((1 << fraction_bits) - 1)),
            _ => format!("({ty}.const {number})"),
        }
    };
    let (low, half) = (bits as u32, bits as u64);
    Some(match ty {
        ValType::I32 => format!("(i32.const {low})"),
        ValType::I64 => format!("(i64.const {half})"),
        ValType::F32 => float(23, 32, format!("{:e}", f32::from_bits(low))),
        ValType::F64 => float(52, 64, format!("{:e}", f64::from_bits(half))),
        ValType::V128 => format!("(v128.const i64x2 {half:#x} {:#x})", bits >> 64),
        ValType::Ref(RefType::FUNCREF) if half == 0 => "(ref.null func)".into(),
        ValType::Ref(RefType::FUNCREF) => "(ref.func)".into(),
        ValType::Ref(RefType::EXTERNREF) if low == 0 => "(ref.null extern)".into(),
        ValType::Ref(RefType::EXNREF) if low == 0 => "(ref.null exn)".into(),
        ValType::Ref(_) => return None,
    })
}

fn literals(types: &[ValType], values: &[u128]) -> Option<String> {
    types.iter().zip(values).map(|(&ty, &bits)| literal(ty, bits)).collect()
}

/// The module and its calls, with what Wasmtime gives for each. Any trap matches any other, since
/// engines may test in different orders.
fn script(seed: u64, wasm: &[u8], exported: &[FuncType]) -> Result<String> {
    let (random, mut calls, mut requests) =
        (&mut fastrand::Rng::with_seed(seed), Vec::new(), String::new());
    for (index, ty) in exported.iter().enumerate() {
        for _ in 0..if ty.params().is_empty() { 1 } else { CALLS_OF_EACH } {
            let values = Vec::from_iter(ty.params().iter().map(|&ty| argument(ty, random)));
            let Some(arguments) = literals(ty.params(), &values) else { continue };
            let halves = String::from_iter(
                values.iter().map(|it| format!(" {:x} {:x}", *it as u64, it >> 64)),
            );
            writeln!(requests, "f{index} {} {}{halves}", values.len(), ty.results().len())?;
            calls.push((format!("(invoke \"f{index}\" {arguments})"), ty.results()));
        }
    }
    let folder = Folder::with(&[("calls", &requests)]);
    folder.write("module", wasm);
    let mut engine = engine::command()?;
    let answers = output(
        engine.arg("--calls").arg(folder.path("module")).stdin(File::open(folder.path("calls"))?),
    )?;

    let quoted = String::from_iter(wasm.iter().map(|byte| format!("\\{byte:02x}")));
    let (mut script, mut answers) = (format!("(module binary \"{quoted}\")\n"), answers.lines());
    if answers.next() == Some("trap") {
        return Ok(format!("(assert_trap {script} \"\")\n"));
    }
    for (call, types) in calls {
        let Some(results) =
            answers.next().context("Wasmtime printed too little")?.strip_prefix("ok")
        else {
            writeln!(script, "(assert_trap {call} \"\")")?;
            continue;
        };
        let halves = results.split_whitespace().map(|half| u128::from_str_radix(half, 16));
        let halves = halves.collect::<Result<Vec<_>, _>>()?;
        match literals(types, &Vec::from_iter(halves.chunks(2).map(|it| it[1] << 64 | it[0]))) {
            Some(results) => writeln!(script, "(assert_return {call} {results})")?,
            None => writeln!(script, "{call}")?,
        }
    }
    Ok(script)
}

/// Keeps the script under `target` if ccgen fails it.
fn compare(seed: u64, wasm: &[u8], subject: &Subject) -> Result<Verdict> {
    let (wasm, exported) = observable(wasm, subject.settings.max_memory.unwrap_or(1 << 16))?;
    let script = script(seed, &wasm, &exported)?;
    let name = format!("{seed}-{}.wast", subject.target.name.replace('/', "-"));
    let kept = repository().join("target/smith").join(name);
    let mut tally = subject.run_script(&kept.to_string_lossy(), &script);
    let Some(failure) = tally.failed.first() else {
        return Ok(tally
            .skipped
            .pop_first()
            .map_or(Verdict::Passed, |(why, _)| Verdict::Skipped(why)));
    };
    fs::create_dir_all(kept.with_file_name(""))?;
    fs::write(&kept, script)?;
    Ok(Verdict::Failed(format!("{failure:.600}")))
}
