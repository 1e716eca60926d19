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
use ccgen_link::{Archive, Input, LinkOptions};
use ccgen_object::{Executable, Object};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::process::Command;

/// clang keeps a jump table among the constants, where it would not be counted.
const FLAGS: &str = "-Os -fno-jump-tables -ffunction-sections -fdata-sections -nostdlibinc";
const AVR: &str = "-mmcu=atmega1284p";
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
        self.sum(|_| true)
    }

    /// The same without the run-time helpers, whose names both compilers start with two underscores.
    pub fn without_helpers(&self) -> Cost {
        self.sum(|name| !name.starts_with("__"))
    }

    fn sum(&self, is_counted: fn(&str) -> bool) -> Cost {
        let counted = || self.0.iter().filter(|it| is_counted(it.0)).map(|it| it.1);
        let sum = |of: fn(&Cost) -> u64| counted().map(of).sum();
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
    pub fn new(target: Target) -> Result<Self> {
        let mut machine = Self { target, start_up: Default::default() };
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
        let (objects, archives) = match self.target.name.as_str() {
            "msp430" => (objects(source, "--target=msp430", &["msp430.s"])?, Vec::new()),
            "avr" => {
                let name = output(Command::new("avr-gcc").args([AVR, "-print-libgcc-file-name"]))?;
                let libgcc = Archive { bytes: std::fs::read(name.trim())?, name };
                (objects(source, &format!("--target=avr {AVR}"), &[])?, vec![libgcc])
            }
            other => bail!("clang cannot compile for {other}"),
        };
        let (format, startup) = (self.target.format(), self.target.startup.as_ref());
        let startup = startup.context("a built-in target has start-up code")?;
        let object = ccgen_link::assemble(&format, &startup.name, &startup.text)?;
        let mut inputs = vec![Input { name: startup.name.clone(), object }];
        for path in objects {
            let object = Object::from_elf(&format, &std::fs::read(&path)?)?;
            inputs.push(Input { name: path.display().to_string(), object });
        }
        ccgen_link::add_members(&format, &mut inputs, &archives, None)?;
        Ok(ccgen_link::link(
            &format,
            inputs,
            &LinkOptions { drop_unused: true, ..Default::default() },
        )?)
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
