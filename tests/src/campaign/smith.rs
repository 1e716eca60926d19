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

const FEATURES: [&str; 2] = ["--enable-tail-call", "--enable-extended-const"];
/// The loop turns and calls that a module may make in all. It also keeps recursion shallow.
const FUEL: u32 = 900;
const CALLS_OF_EACH: usize = 3;
const MOST_SHRINKING_TRIES: u32 = 400;
const DIGEST: &str = "memory digest";

/// A function that hashes the first page of memory: two locals, and a loop of
/// `hash = hash * 31 + load(at); at += 4`.
const DIGEST_BODY: &[u8] =
    b"\x01\x02\x7f\x03\x40\x20\x01\x41\x1f\x6c\x20\x00\x28\x02\x00\x6a\x21\x01\
    \x20\x00\x41\x04\x6a\x22\x00\x41\x80\x80\x04\x49\x0d\x00\x0b\x20\x01\x0b";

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
    guarded(|| compare(seed, &wasm, subject))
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
    with_digest(&module.to_bytes()).context("wasm-smith made a malformed module")
}

fn take_number(bytes: &mut &[u8]) -> Option<usize> {
    let digits = bytes.split_off(..=bytes.iter().position(|byte| byte & 0x80 == 0)?)?;
    Some(digits.iter().rev().fold(0, |value, digit| value << 7 | usize::from(digit & 0x7f)))
}

fn number(value: usize) -> [u8; 4] {
    [0, 7, 14, 21].map(|shift| (value >> shift) as u8 & 0x7f | u8::from(shift < 21) << 7)
}

/// Adds the digest of the memory as an export, to a module that imports nothing.
fn with_digest(module: &[u8]) -> Option<Vec<u8>> {
    let (header, mut rest) = module.split_at(8);
    let (mut result, mut counts) = (header.to_vec(), [0; 256]);
    while let Some(&id) = rest.split_off_first() {
        let size = take_number(&mut rest)?;
        let mut contents = rest.split_off(..size)?;
        let count = take_number(&mut contents)?;
        counts[usize::from(id)] = count;
        let added = match id {
            1 => vec![0x60, 0, 1, 0x7f],
            3 => number(counts[1]).into(),
            7 => [&number(DIGEST.len()), DIGEST.as_bytes(), &[0], &number(counts[3])].concat(),
            10 => [&number(DIGEST_BODY.len()), DIGEST_BODY].concat(),
            _ => Vec::new(),
        };
        let body = [&number(count + usize::from(!added.is_empty())), contents, &added].concat();
        result.extend([&[id][..], &number(body.len()), &body].concat());
    }
    Some(result)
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
    let quoted =
        |bytes: &[u8]| bytes.iter().map(|byte| format!("\\{byte:02x}")).collect::<String>();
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
    check_script(&script, &format!("{seed}-{}.wast", subject.target.name.replace('/', "-")))
}

fn global_names(wasm: &[u8]) -> Result<Vec<String>> {
    const GLOBAL: u8 = 3;
    let read = |mut rest: &[u8]| loop {
        let (&id, size) = (rest.split_off_first()?, take_number(&mut rest)?);
        let mut section = rest.split_off(..size)?;
        if id == 7 {
            let mut names = Vec::new();
            for _ in 0..take_number(&mut section)? {
                let length = take_number(&mut section)?;
                let name = String::from_utf8_lossy(section.split_off(..length)?);
                names.extend((*section.split_off_first()? == GLOBAL).then(|| name.into()));
                take_number(&mut section)?;
            }
            return Some(names);
        }
    };
    read(&wasm[8..]).context("the module has no exports")
}

/// Keeps the script under `target` if WABT disagrees with it.
fn check_script(script: &str, name: &str) -> Result<Verdict> {
    let scratch = tempfile::tempdir()?;
    fs::write(scratch.path().join("module.wast"), script)?;
    let wabt = |tool: &str, file: &str| {
        let mut command = Command::new(tool);
        command.current_dir(&scratch).args(FEATURES).arg(file);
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
