//! Wasmtime on bare-metal 32-bit RISC-V, under QEMU.

mod specification;
#[path = "../../../embedders/steps.rs"]
mod steps;

use super::{command, embedders, mirror, stage, update};
use crate::programs::output;
use crate::{Folder, Run, ccgen, outside_target, repository};
use anyhow::{Context, Result, bail, ensure};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use steps::{Answer, Step};

const DEVICE: &str = "riscv32imac-unknown-none-elf";

/// Copies examples/wasmtime-rv32, with the runner and its host as further members.
fn staged() -> Result<PathBuf> {
    let folder = repository().join("target/wasmtime-rv32");
    stage("examples/wasmtime-rv32", &folder, |manifest| {
        manifest.replace("members = [", "members = [\"board-host\", \"board-runner\", ")
            + "\n[profile.runner]\ninherits = \"release\"\nlto = false\nopt-level = 1\n\
               \n[profile.runner.package.pulley-interpreter]\nopt-level = 3\ncodegen-units = 1\n"
    })?;
    for member in ["board-host", "board-runner"] {
        mirror(&embedders().join(member), &folder.join(member))?;
    }
    Ok(folder)
}

/// Runs the example, and gives what its firmware prints.
pub fn run_example() -> Result<String> {
    let folder = staged()?;
    // In `ccgen-lab`, the command is more than one word.
    let (own, script) = (ccgen(), folder.join("ccgen"));
    let words = std::iter::once(own.get_program()).chain(own.get_args());
    let words = String::from_iter(words.map(|it| format!("'{}' ", it.display())));
    fs::write(&script, format!("#!/bin/sh\nexec {words}\"$@\"\n"))?;
    fs::set_permissions(&script, fs::metadata(folder.join("run"))?.permissions())?;
    Ok(command(&folder, folder.join("run")).env("CCGEN", script).succeeds())
}

/// The example's firmware, once it has been run.
pub fn example_firmware() -> PathBuf {
    outside_target().join(DEVICE).join("release/firmware")
}

/// `tests/embedders/board-runner` and its host, built.
pub struct Board(());

/// Steps, and the modules that they instantiate.
#[derive(Default)]
struct Job {
    steps: Vec<Step>,
    /// An instance's `start` is its index here, until the modules are compiled.
    modules: Vec<Vec<u8>>,
}

impl Board {
    /// Patches Wasmtime and builds both.
    pub fn build() -> Result<Self> {
        let folder = staged()?;
        let lines = ccgen().arg("patch-wasmtime").current_dir(&folder).succeeds();
        let manifest = folder.join("Cargo.toml");
        update(&manifest, (fs::read_to_string(&manifest)? + &lines).as_bytes())?;
        command(&folder, "cargo").args(["build", "-p", "board-host"]).succeeds();
        let mut cargo = command(&folder, "cargo");
        // This is the faster of Pulley's two loops.
        let flags = format!("CARGO_TARGET_{}_RUSTFLAGS", DEVICE.to_uppercase().replace('-', "_"));
        cargo.env(flags, "--cfg=pulley_tail_calls");
        cargo.args(["build", "-p", "board-runner", "--profile", "runner", "--target", DEVICE]);
        cargo.arg("-Zbuild-std=core,alloc").succeeds();
        Ok(Self(()))
    }

    fn run(&self, Job { mut steps, modules }: Job, is_pulley: bool) -> Result<Vec<Answer>> {
        let (folder, mut code) = (Folder::default(), Vec::new());
        let names = Vec::from_iter((0..modules.len()).map(|it| format!("{it}.wasm")));
        names.iter().zip(modules).for_each(|(name, wasm)| folder.write(name, wasm));
        let mut host = Command::new(outside_target().join("debug/board-host"));
        output(
            host.arg(if is_pulley { "pulley" } else { "ours" })
                .args(names)
                .current_dir(folder.path("")),
        )?;
        for step in &mut steps {
            if let Step::Instantiate { start, bytes } = step {
                let module = folder.read(&format!("{start}.cwasm"));
                code.resize(code.len().next_multiple_of(16), 0);
                (*start, *bytes) = (code.len(), module.len());
                code.extend(module);
            }
        }
        folder.write("steps", postcard::to_stdvec(&(is_pulley, &steps))?);
        folder.write("modules", code);
        let mut qemu = Command::new("qemu-system-riscv32");
        qemu.args(
            "-M virt -m 2047M -bios none -icount 0 -display none -monitor none -serial stdio"
                .split(' '),
        );
        qemu.arg("-kernel").arg(outside_target().join(DEVICE).join("runner/board-runner"));
        for (file, address) in [("steps", steps::STEPS), ("modules", steps::MODULES)] {
            qemu.args(["-device", &format!("loader,file={file},addr={address},force-raw=on")]);
        }
        let answer = |line: &str| {
            let byte = |at| u8::from_str_radix(line.get(at..at + 2)?, 16).ok();
            let bytes: Option<Vec<u8>> = (0..line.len()).step_by(2).map(byte).collect();
            Ok(postcard::from_bytes(&bytes.with_context(|| format!("the board says {line:?}"))?)?)
        };
        let printed = qemu.current_dir(folder.path("")).finish().stdout;
        let answers = printed.lines().map(answer).collect::<Result<Vec<_>>>()?;
        ensure!(answers.len() == steps.len(), "the board stops after {} steps", answers.len());
        Ok(answers)
    }

    /// Runs a benchmark, and gives its output and the instructions of its `_start`.
    pub fn run_program(&self, wasm: &Path, is_pulley: bool) -> Result<(String, u64)> {
        let start = Step::Use { instance: 0, export: "_start".into(), arguments: Vec::new() };
        let steps = vec![Step::Instantiate { start: 0, bytes: 0 }, start];
        let answer = self.run(Job { steps, modules: vec![fs::read(wasm)?] }, is_pulley)?.remove(1);
        match answer.results {
            Err(message) if !message.contains("exit 0") => bail!("{message}"),
            _ => Ok((String::from_utf8(answer.printed)?, answer.instructions)),
        }
    }
}
