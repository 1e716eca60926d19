//! C programs, each with what it does natively or in another engine.

use super::{Subject, Tally, engine, guarded};
use crate::programs::{self, NATIVE_TARGETS, cached, files_in, hosted, output, source_folder};
use crate::{Run, counting, small};
use anyhow::{Context, Result};
use ccgen::settings::MemoryMode;
use ccgen::suite::Verdict;
use rayon::prelude::*;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

/// Clang's levels of optimisation.
pub const LEVELS: [&str; 4] = ["-O0", "-O1", "-O2", "-O3"];

const GCC_SOURCES: &str = "/usr/src/gcc-12";
const TORTURE_FOLDER: &str = "gcc/testsuite/gcc.c-torture/execute";
const SMALL_CSMITH: [&str; 8] = [
    "--max-funcs",
    "3",
    "--max-block-depth",
    "3",
    "--max-array-dim",
    "2",
    "--max-array-len-per-dim",
    "4",
];
const TOO_LONG: i32 = 124;
const UNUSABLE: i32 = 125;
const TRAPPED: i32 = 134;

/// A way to make one case.
#[derive(Clone, Debug)]
pub enum Source {
    /// A file under `tests/programs` at a level, compared with its build for the host.
    Own(PathBuf, &'static str),
    /// A benchmark at a level, compared with its native build under QEMU.
    Benchmark(String, &'static str),
    /// One of GCC's tests at a level, compared with Wasmtime.
    Torture(PathBuf, &'static str),
    /// Csmith's program for a seed, compared with Wasmtime.
    Csmith(u64),
}

#[derive(Debug, PartialEq, Eq)]
struct Behaviour {
    status: Option<i32>,
    output: String,
}

/// A module and what it should do, or the reason why there is no case.
type Case = Result<(PathBuf, Behaviour), &'static str>;

/// The 20 kinds of small program, each at every level.
pub fn samples() -> Result<Vec<Source>> {
    let files = files_in(&source_folder().join("samples"), "c")?;
    Ok(files.iter().flat_map(|f| LEVELS.map(|level| Source::Own(f.clone(), level))).collect())
}

/// GCC's torture tests. The level changes from one to the next.
pub fn torture() -> Result<Vec<Source>> {
    let archives = files_in(Path::new(GCC_SOURCES), "xz")?;
    let archive = archives.first().context("the package gcc-12-source is missing")?;
    let folder = cached("torture", archive, "d", |folder| {
        fs::create_dir(folder)?;
        let mut tar = Command::new("tar");
        tar.arg("-xf")
            .arg(archive)
            .arg("-C")
            .arg(folder)
            .args(["--strip-components=1", "--wildcards"]);
        output(tar.arg(format!("*/{TORTURE_FOLDER}"))).map(drop)
    })?;
    let files = files_in(&folder.join(TORTURE_FOLDER), "c")?.into_iter();
    Ok(files
        .zip(LEVELS.into_iter().cycle())
        .map(|(file, level)| Source::Torture(file, level))
        .collect())
}

/// Runs each source on each subject.
pub fn run(sources: &[Source], subjects: &[Subject]) -> Tally {
    let run_one = |source: &Source| {
        let cases = [false, true].map(|is_small| LazyLock::new(move || source.prepare(is_small)));
        let tally = |subject: &Subject| {
            let (name, verdict) = match &*cases[usize::from(subject.target.is_small())] {
                Ok(Ok((wasm, wanted))) => {
                    (wasm.display().to_string(), judge(subject, wasm, wanted))
                }
                Ok(Err(reason)) => (String::new(), Verdict::Skipped((*reason).into())),
                Err(error) => (format!("{source:?}"), Verdict::Failed(format!("{error:#}"))),
            };
            Tally::of(&format!("{name} on {}", subject.name()), verdict)
        };
        subjects.iter().map(tally).sum::<Tally>()
    };
    sources.par_iter().with_max_len(1).map(run_one).sum()
}

fn judge(subject: &Subject, wasm: &Path, wanted: &Behaviour) -> Verdict {
    if subject.settings.memory == MemoryMode::Flat && wanted.status == Some(TRAPPED) {
        return Verdict::Skipped("it traps, and flat memory is for trusted programs".into());
    }
    match guarded(|| subject.run_program(&fs::read(wasm)?)) {
        Err(error)
            if subject.target.is_small()
                && matches!(error.downcast_ref(), Some(ccgen_wasm::Error::Limit(_))) =>
        {
            Verdict::Skipped("its data does not fit in the memory".into())
        }
        Err(error) => Verdict::unbuilt(&error, &subject.executor),
        Ok(done) => {
            let output = String::from_utf8_lossy(&done.stdout).into();
            let got = Behaviour { status: done.status, output };
            match got == *wanted {
                true => Verdict::Passed,
                false => Verdict::Failed(format!("{}: {got:?}, not {wanted:?}", done.ending)),
            }
        }
    }
}

impl Source {
    fn prepare(&self, is_small: bool) -> Result<Case> {
        let module = |file: &Path, flags: &[&str]| match is_small {
            true => small::hosted(file, flags),
            false => hosted(file, true, flags),
        };
        let behaviour = |command: &mut Command| {
            let finished = command.finish();
            Behaviour { status: finished.status, output: finished.stdout }
        };
        match self {
            Self::Own(file, level) => {
                let native = hosted(file, false, &["-ffp-contract=off"])?;
                Ok(Ok((module(file, &[level])?, behaviour(&mut Command::new(native)))))
            }
            Self::Benchmark(..) | Self::Torture(..) if is_small => {
                Ok(Err("it is not written for so little memory"))
            }
            Self::Benchmark(name, level) => {
                let native = programs::benchmark(name, Some(NATIVE_TARGETS[0]), level)?;
                let output = output(counting::qemu_user(NATIVE_TARGETS[0])?.arg(native))?;
                Ok(Ok((
                    programs::benchmark(name, None, level)?,
                    Behaviour { status: Some(0), output },
                )))
            }
            Self::Torture(file, level) => match hosted(file, true, &[level, "-std=gnu89", "-w"]) {
                Ok(wasm) => in_wasmtime(wasm),
                Err(_) => Ok(Err("clang cannot build it for WASI")),
            },
            Self::Csmith(seed) => {
                let limits: &[&str] = if is_small { &SMALL_CSMITH } else { &[] };
                let file = cached("csmith", &(seed, limits), "c", |file| {
                    let mut csmith = Command::new("csmith");
                    csmith.current_dir(file.with_file_name("")).arg("--seed").arg(seed.to_string());
                    output(csmith.args(limits).arg("-o").arg(file)).map(drop)
                })?;
                let level = LEVELS[*seed as usize % LEVELS.len()];
                in_wasmtime(module(&file, &[level, "-w", "-I/usr/include/csmith"])?)
            }
        }
    }
}

fn in_wasmtime(wasm: PathBuf) -> Result<Case> {
    let record = cached("behaviour", &wasm.file_name(), "json", |record| {
        let done = engine::command()?.stdin(File::open(&wasm)?).output()?;
        let seen = (done.status.code(), String::from_utf8_lossy(&done.stdout));
        Ok(fs::write(record, serde_json::to_vec(&seen)?)?)
    })?;
    let (status, output) = serde_json::from_slice(&fs::read(record)?)?;
    Ok(match status {
        Some(TOO_LONG) => Err("it runs too long in Wasmtime"),
        Some(UNUSABLE) => Err("Wasmtime refuses the module"),
        _ => Ok((wasm, Behaviour { status, output })),
    })
}
