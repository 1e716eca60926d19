//! What the programs of `tests/programs/small` cost through WebAssembly and ccgen, and natively by clang.
//!
//! Both sides run in the simulator. Each counts all its code, run-time helpers included, but for what
//! starts the program and writes its result: the functions that an idle benchmark has too.

use super::{LAYOUT, MEMORY_BYTES, clang, support};
use crate::programs::{output, source_folder};
use anyhow::{Context, Result, bail, ensure};
use ccgen::build::{Build, Purpose};
use ccgen::execute::Executor;
use ccgen::settings::{MemoryMode, Opt, Settings};
use ccgen::simulate::OnTrap;
use ccgen::target::Target;
use ccgen_object::Executable;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::process::Command;

/// clang keeps a jump table among the constants, where it would not be counted.
const FLAGS: &str = "-Os -fno-jump-tables -ffunction-sections -fdata-sections -nostdlibinc";
const ENTRY: &str = "benchmark";
const MOST_STEPS: u64 = 100_000_000;

/// Executed instructions, and bytes of code.
#[derive(Clone, Copy, Debug, Default)]
#[allow(missing_docs)]
pub struct Cost {
    pub instructions: u64,
    pub bytes: u64,
}

/// What each function of a program costs.
pub struct Costs(pub BTreeMap<String, Cost>);

impl Costs {
    /// What they all do.
    pub fn total(&self) -> Cost {
        let sum = |of: fn(&Cost) -> u64| self.0.values().map(of).sum();
        Cost { instructions: sum(|it| it.instructions), bytes: sum(|it| it.bytes) }
    }
}

/// A target, ready to be measured.
pub struct Machine {
    target: Target,
    /// The functions of the idle benchmark: in our executable, and in clang's.
    start_up: [BTreeSet<String>; 2],
}

impl Machine {
    /// One of [`super::TARGETS`].
    pub fn new(name: &str) -> Result<Self> {
        let mut machine = Self { target: Target::load(name, None)?, start_up: Default::default() };
        machine.start_up = machine.executables(&support("idle.c"))?.map(|executable| {
            let names = executable.functions().into_iter().map(|function| function.0);
            names.filter(|&name| name != ENTRY).map(String::from).collect()
        });
        Ok(machine)
    }

    /// Our costs, and clang's. Fails unless both give the host's checksum.
    pub fn measure(&self, program: &str) -> Result<[Costs; 2]> {
        let source = source_folder().join(format!("small/{program}.c"));
        let host = clang(&[source.clone(), support("driver.c")], "-O1", "host")?;
        let checksum = Command::new(host).output()?.stdout;
        let executables = self.executables(&source)?;
        let [ours, native] = [0, 1].map(|side| {
            let (executable, who) = (&executables[side], ["ccgen", "clang"][side]);
            let run =
                Executor::Simulator(MOST_STEPS).run(&self.target, executable, OnTrap::Stop)?;
            ensure!(
                run.status == Some(0) && run.stdout == checksum,
                "{who}'s {program} on {} gives {:?}, not {checksum:?}: {}",
                self.target.name,
                run.stdout,
                run.ending
            );
            let executed = run.report.context("the simulator counts")?.by_function;
            let mut costs = BTreeMap::<String, Cost>::new();
            for (name, bytes) in executable.functions() {
                if !self.start_up[side].contains(name) {
                    let cost = costs.entry(name.into()).or_default();
                    cost.instructions = executed.get(name).copied().unwrap_or(0);
                    cost.bytes += bytes.end - bytes.start;
                }
            }
            Ok(Costs(costs))
        });
        Ok([ours?, native?])
    }

    fn executables(&self, source: &Path) -> Result<[Executable; 2]> {
        Ok([self.ours(source)?, self.native(source)?])
    }

    fn ours(&self, source: &Path) -> Result<Executable> {
        let objects = objects(source, "--target=wasm32", &[])?;
        let module = clang(&objects, &format!("--target=wasm32 -nostdlib {LAYOUT}"), "wasm")?;
        let settings = &Settings {
            opt: Opt::Size,
            memory: MemoryMode::Flat,
            memory_base: Some(0),
            max_memory: Some(MEMORY_BYTES),
            ..Settings::default()
        };
        let build = Build { target: &self.target, settings, purpose: Purpose::Simulation };
        let wasm = std::fs::read(&module)?;
        build.wasm_executable(
            &module.to_string_lossy(),
            &build.wasm_program(&wasm, build.wasm_options())?,
        )
    }

    fn native(&self, source: &Path) -> Result<Executable> {
        let inputs = match self.target.name.as_str() {
            "msp430" => objects(source, "--target=msp430", &["msp430.c"])?,
            "avr" => {
                let mut inputs = objects(source, "--target=avr -mmcu=atmega1284p", &[])?;
                let libgcc = output(
                    Command::new("avr-gcc").args(["-mmcu=atmega1284p", "-print-libgcc-file-name"]),
                )?;
                inputs.push(libgcc.trim().into());
                inputs
            }
            other => bail!("clang cannot compile for {other}"),
        };
        let file = tempfile::NamedTempFile::new()?;
        let mut link = crate::ccgen();
        link.args(["link", "--gc-sections", "--isa", &self.target.name]).args(inputs);
        output(link.arg("-o").arg(file.path()))?;
        Ok(Executable::from_elf(&self.target.format(), &std::fs::read(file.path())?)?)
    }
}

/// The objects of a program, its driver and its libraries.
fn objects(source: &Path, target: &str, libraries: &[&str]) -> Result<Vec<PathBuf>> {
    // A library's loops must not become calls of itself.
    let libraries =
        ["driver.c", "string.c"].iter().chain(libraries).map(|it| (support(it), "-fno-builtin"));
    let compile = |(file, more)| clang(&[file], &format!("{target} {FLAGS} {more} -c"), "o");
    [(source.to_owned(), "")].into_iter().chain(libraries).map(compile).collect()
}
