//! A quick look at some benchmarks on one target, beside native code.

use anyhow::{Result, ensure};
use ccgen_tests::counting::{self, FLAT, Profile};
use ccgen_tests::programs::{self, NATIVE_TARGETS, output};
use rayon::prelude::*;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

const FUNCTIONS_SHOWN: usize = 12;

/// Counts the instructions of benchmarks beside native code; of a single one, for each function
#[derive(clap::Args)]
pub struct Args {
    /// A built-in target
    #[arg(long, default_value = "rv32im")]
    isa: String,
    /// Keep the bounds checks
    #[arg(long)]
    checked: bool,
    /// Optimise both sides for size, and compare bytes
    #[arg(long)]
    size: bool,
    /// Compare the cycles of the five-stage core, and show where each side loses them
    #[arg(long, conflicts_with = "size")]
    cycles: bool,
    /// List this function from both builds, with how often each instruction ran
    #[arg(long, value_name = "FUNCTION")]
    list: Option<String>,
    /// The benchmarks; by default all but the libraries
    programs: Vec<String>,
}

struct Build {
    executable: Option<PathBuf>,
    profile: Profile,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let all = programs::programs_in("benchmarks")?;
    let names = if args.programs.is_empty() { &all } else { &args.programs };
    let results: Vec<_> = names.par_iter().map(|name| measure(args, name)).collect();
    let figure = |Build { profile, .. }: &Build| match (args.size, args.cycles) {
        (true, _) => profile.code_bytes,
        (_, true) => profile.cycles,
        _ => profile.instructions,
    };
    let mut ratios = Vec::new();
    println!("{:24} {:>11} {:>11}  ratio", "", "ccgen", "native");
    for (name, result) in names.iter().zip(&results) {
        match result {
            Ok(both @ [ours, native]) => {
                let note = if args.cycles { shares(both) } else { String::new() };
                ratios.push(row(name, figure(ours), figure(native), &note));
            }
            Err(error) => println!("{name:24} failed: {error:#}"),
        }
    }
    match &results[..] {
        [Ok(builds)] => details(args, builds)?,
        _ => println!("{:49} {:6.3}", "geometric mean", geometric_mean(&ratios)),
    }
    Ok(if ratios.len() == names.len() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

pub fn geometric_mean(ratios: &[f64]) -> f64 {
    (ratios.iter().map(|ratio| ratio.ln()).sum::<f64>() / ratios.len() as f64).exp()
}

/// What the cycles of each side go to, in hundredths of the native ones.
fn shares(both: &[Build; 2]) -> String {
    let share = |cycles: u64| 100.0 * cycles as f64 / both[1].profile.cycles as f64;
    let pair = |name: &str, of: fn(&Profile) -> u64| {
        format!("  {name} {:4.1}/{:4.1}", share(of(&both[0].profile)), share(of(&both[1].profile)))
    };
    pair("issue", |it| it.instructions)
        + &pair("stalls", |it| it.lost.operands)
        + &pair("division", |it| it.lost.divisions)
        + &pair("jumps", |it| it.lost.jumps)
}

fn row(name: &str, ours: u64, native: u64, note: &str) -> f64 {
    let ratio = ours as f64 / native as f64;
    println!("{name:24} {ours:11} {native:11} {ratio:6.3}{note}");
    ratio
}

/// Ours and the native one. A target that clang lacks stands beside the first that it has.
fn measure(args: &Args, name: &str) -> Result<[Build; 2]> {
    let (level, goal) = if args.size { ("-Os", "size") } else { ("-O3", "speed") };
    let options = [&["--opt", goal][..], if args.checked { &[][..] } else { &FLAT }].concat();
    let wasm = programs::whole_program(name, None, level)?;
    let has_native = counting::qemu_user(&args.isa).is_ok();
    let target = if has_native { &args.isa } else { NATIVE_TARGETS[0] };
    let counted = |executable: PathBuf| {
        let profile = counting::under_qemu(target, &executable)?;
        anyhow::Ok(Build { executable: Some(executable), profile })
    };
    let native = counted(programs::whole_program(name, Some(target), level)?)?;
    let ours = if has_native {
        let folder = ccgen_tests::repository().join("target/profile");
        std::fs::create_dir_all(&folder)?;
        let executable = folder.join(format!("{name}.{target}"));
        std::fs::copy(&wasm, executable.with_extension("wasm"))?;
        counting::lower(target, &wasm, &options, &executable)?;
        counted(executable)?
    } else {
        Build { executable: None, profile: counting::in_simulator(&args.isa, &wasm, &options)? }
    };
    let (got, wanted) = (&ours.profile.output, &native.profile.output);
    ensure!(got == wanted, "it prints {got:?}, and natively {wanted:?}");
    Ok([ours, native])
}

fn details(args: &Args, [ours, native]: &[Build; 2]) -> Result<()> {
    let mut functions: Vec<_> = ours.profile.by_function.iter().filter(|f| *f.1 > 0).collect();
    functions.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
    for (name, &count) in functions.into_iter().take(FUNCTIONS_SHOWN) {
        let theirs = native.profile.by_function.get(native_name(name));
        row(&format!("  {name}"), count, theirs.copied().unwrap_or(0), "");
    }
    if let (Some(name), Some(own), Some(other)) = (&args.list, &ours.executable, &native.executable)
    {
        list(own, name, &ours.profile)?;
        list(other, native_name(name), &native.profile)?;
    }
    Ok(())
}

/// For wasm, clang renames a `main` without parameters.
fn native_name(name: &str) -> &str {
    if name == "__original_main" { "main" } else { name }
}

/// Prints the instructions of a function that ran: how often, and how many cycles each lost.
fn list(executable: &Path, function: &str, profile: &Profile) -> Result<()> {
    println!("\n{function} in {}:", executable.display());
    let mut objdump = Command::new("llvm-objdump-19");
    objdump.args(["--no-show-raw-insn", "--mattr=+all,+m"]);
    let listing = output(objdump.arg(format!("--disassemble-symbols={function}")).arg(executable))?;
    for (address, text) in listing.lines().filter_map(|line| line.trim().split_once(':')) {
        let Ok(at) = u64::from_str_radix(address, 16) else { continue };
        let lost = profile.lost_by_address.get(&at).map(|it| it.total()).filter(|&it| it > 0);
        let lost = lost.map(|it| format!("+{it}")).unwrap_or_default();
        let text = text.split(['<', '/']).next().unwrap_or(text).trim().replace('\t', " ");
        if let Some(runs) = profile.by_address.get(&at) {
            println!("{runs:9} {lost:9} {address}: {text}");
        }
    }
    Ok(())
}
