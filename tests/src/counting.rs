//! Counting the instructions that an executable runs, under QEMU or in the simulator.

use crate::ccgen;
use crate::programs::{CLANG, cached, output, source_folder};
use anyhow::{Context, Result, bail};
use object::{Object, ObjectSection, ObjectSymbol, SectionKind, SymbolKind};
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

/// The options of `ccgen` that the figures call flat.
pub const FLAT: [&str; 4] = ["--memory", "flat", "--memory-base", "0"];

/// Every instruction of the targets that `qemu-user` runs has this size.
const INSTRUCTION_BYTES: u64 = 4;

/// The targets that describe the five-stage core, for which a plugin counts cycles.
pub const FIVE_STAGE_TARGETS: [&str; 2] = ["rv32im", "rv64im"];

/// The cycles that the five-stage core takes beyond one for each instruction.
#[derive(Clone, Copy, Default)]
pub struct Lost {
    /// In waiting for loads and products.
    pub operands: u64,
    /// In dividing.
    pub divisions: u64,
    /// After jumps and taken branches.
    pub jumps: u64,
}

impl Lost {
    /// All of them.
    pub fn total(self) -> u64 {
        self.operands + self.divisions + self.jumps
    }
}

impl std::ops::AddAssign for Lost {
    fn add_assign(&mut self, other: Self) {
        self.operands += other.operands;
        self.divisions += other.divisions;
        self.jumps += other.jumps;
    }
}

/// What one run did.
#[derive(Default)]
pub struct Profile {
    /// Its standard output.
    pub output: String,
    /// The executed instructions.
    pub instructions: u64,
    /// The cycles. QEMU gives them only for the [`FIVE_STAGE_TARGETS`].
    pub cycles: u64,
    /// Where those targets lose cycles under QEMU, in all and at each instruction.
    pub lost: Lost,
    #[allow(missing_docs)]
    pub lost_by_address: BTreeMap<u64, Lost>,
    /// The size of the code.
    pub code_bytes: u64,
    /// The size of each function, which only QEMU's runs give.
    pub function_bytes: BTreeMap<String, u64>,
    /// The executed instructions of each function.
    pub by_function: BTreeMap<String, u64>,
    /// How often each instruction ran, which only QEMU tells.
    pub by_address: BTreeMap<u64, u64>,
}

/// The command that runs an executable under `qemu-user`, with address 0 free for wasm's memory.
pub fn qemu_user(target: &str) -> Result<Command> {
    let (program, relocates) = match target {
        _ if target.starts_with("rv32") => ("qemu-riscv32", false),
        _ if target.starts_with("rv64") => ("qemu-riscv64", true),
        "mips32" => ("qemu-mips", true),
        "armv6m" | "a32" => ("qemu-arm", true),
        "power" => ("qemu-ppc", true),
        "aarch64" => ("qemu-aarch64", true),
        _ => bail!("qemu-user does not run {target}"),
    };
    let mut qemu = Command::new(program);
    qemu.args(relocates.then_some(["-B", "0x100000000"]).into_iter().flatten());
    Ok(qemu)
}

/// Compiles a module to an executable.
pub fn lower(target: &str, wasm: &Path, options: &[&str], executable: &Path) -> Result<()> {
    let mut lower = ccgen();
    lower.args(["lower", "--emit", "exe", "--isa", target]).args(options);
    output(lower.arg(wasm).arg("-o").arg(executable)).map(drop)
}

/// The bytes of an executable's code.
pub fn code_bytes(executable: &Path) -> Result<u64> {
    let bytes = fs::read(executable)?;
    let file = object::File::parse(&*bytes)?;
    Ok(file.sections().filter(|s| s.kind() == SectionKind::Text).map(|s| s.size()).sum())
}

/// The bytes of the functions in one of our executables, without those that start it, serve WASI and report traps.
/// Jump tables are left out too, as clang keeps its own among the constants.
pub fn program_bytes(executable: &Path) -> Result<u64> {
    const ENTRIES: [&str; 3] = ["__ccgen_main", "__ccgen_trap", "__ccgen_wasm_copy"];
    let bytes = fs::read(executable)?;
    let file = object::File::parse(&*bytes)?;
    let tables = BTreeSet::from_iter(
        file.symbols().filter(|it| it.name() == Ok("$d")).map(|it| it.address()),
    );
    let is_start_up = |name: &str| ENTRIES.contains(&name) || name.starts_with("wasi_");
    // The start-up code in assembly has no sizes.
    let functions = file.symbols().filter(|it| it.kind() == SymbolKind::Text && it.size() > 0);
    let own = functions.filter(|it| !it.name().is_ok_and(is_start_up)).map(|it| {
        let (start, end) = (it.address(), it.address() + it.size());
        (start, tables.range(start..end).next().unwrap_or(&end) - start)
    });
    Ok(BTreeMap::from_iter(own).values().sum())
}

/// Runs an executable under QEMU, with a plugin that counts.
pub fn under_qemu(target: &str, executable: &Path) -> Result<Profile> {
    let is_timed = FIVE_STAGE_TARGETS.contains(&target);
    let mut profile = with_plugin(qemu_user(target)?, &[executable.into()], is_timed)?;
    let bytes = fs::read(executable)?;
    for symbol in object::File::parse(&*bytes)?.symbols().filter(|s| s.kind() == SymbolKind::Text) {
        let inside = profile.by_address.range(symbol.address()..symbol.address() + symbol.size());
        profile.function_bytes.insert(symbol.name()?.into(), symbol.size());
        let count: u64 = inside.map(|(_, runs)| runs).sum();
        *profile.by_function.entry(symbol.name()?.into()).or_default() += count;
    }
    Ok(Profile { code_bytes: code_bytes(executable)?, ..profile })
}

/// Runs a program and its arguments under `qemu`, and counts by address only.
pub fn with_plugin(mut qemu: Command, program: &[PathBuf], is_timed: bool) -> Result<Profile> {
    let source = source_folder().join(if is_timed { "cycles_plugin.c" } else { "count_plugin.c" });
    let plugin = cached("count", &fs::read(&source)?, "so", |out| {
        let mut clang = Command::new(CLANG);
        output(clang.args(["-O2", "-shared", "-fPIC"]).arg(&source).arg("-o").arg(out)).map(drop)
    })?;
    let log = tempfile::NamedTempFile::new()?;
    qemu.arg("-plugin").arg(plugin).args(["-d", "plugin", "-D"]).arg(log.path()).args(program);
    let mut profile = Profile { output: output(&mut qemu)?, ..Profile::default() };
    for line in fs::read_to_string(log.path())?.lines() {
        let numbers = line.split(' ').map(str::parse).collect::<Result<Vec<u64>, _>>()?;
        let (start, length, runs) = match numbers[..] {
            [start, length, runs] => (start, length, runs),
            [address, runs, operands, divisions, jumps] => {
                let lost = Lost { operands, divisions, jumps };
                *profile.lost_by_address.entry(address).or_default() += lost;
                profile.lost += lost;
                profile.cycles += runs + lost.total();
                (address, 1, runs)
            }
            _ => bail!("the plugin logged {line:?}"),
        };
        profile.instructions += length * runs;
        for index in 0..length {
            *profile.by_address.entry(start + index * INSTRUCTION_BYTES).or_default() += runs;
        }
    }
    Ok(profile)
}

/// Compiles a module and runs it in the simulator.
pub fn in_simulator(target: &str, wasm: &Path, options: &[&str]) -> Result<Profile> {
    let scratch = tempfile::tempdir()?;
    let (mut run, report) = (ccgen(), scratch.path().join("report.json"));
    run.args(["run", "--isa", target]).args(options).arg("--report").arg(&report).arg(wasm);
    let output = output(&mut run)?;
    let report: serde_json::Value = serde_json::from_slice(&fs::read(report)?)?;
    let number =
        |key: &str| report[key].as_u64().with_context(|| format!("no {key} in the report"));
    Ok(Profile {
        output,
        instructions: number("instructions")?,
        cycles: number("cycles")?,
        code_bytes: number("code_bytes")?,
        by_function: serde_json::from_value(report["by_function"].clone())?,
        ..Profile::default()
    })
}
