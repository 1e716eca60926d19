//! Unmodified Wasmtime and `cranelift-jit`, cross-built and run under QEMU.

use super::{MODULE_RESULT, command, embedders, parse_buffer, scripts, stage};
use crate::campaign::Tally;
use crate::{Folder, Run, outside_target};
use anyhow::{Result, ensure};
use ccgen::suite::Verdict;
use rayon::prelude::*;
use std::path::PathBuf;
use std::process::Command;
use wast::{Wast, WastDirective};

/// The architectures, as QEMU and GCC name them.
pub const ARCHITECTURES: [&str; 2] = ["aarch64", "riscv64"];

const CHECKS: &str =
    "copies fuel epochs async backtraces unwinding collections threads nans veneers";

/// `tests/embedders/linux`, built for one architecture.
pub struct Embedder {
    architecture: &'static str,
    program: PathBuf,
}

impl Embedder {
    /// Without optimisation it builds much sooner, and is fast enough for a few scripts.
    pub fn build(architecture: &'static str, optimises: bool) -> Result<Self> {
        let folder = embedders().join("linux");
        stage("tests/embedders/linux", &folder, |manifest| manifest)?;
        let triple = architecture.replace("riscv64", "riscv64gc") + "-unknown-linux-gnu";
        let linker = format!("CARGO_TARGET_{}_LINKER", triple.to_uppercase().replace('-', "_"));
        let mut cargo = command(&folder, "cargo");
        cargo.env(linker, format!("{architecture}-linux-gnu-gcc"));
        cargo.args(["build", "-Zbuild-std", "--target", &triple]);
        cargo.args(optimises.then_some("--release")).succeeds();
        let profile = if optimises { "release" } else { "debug" };
        let program = outside_target().join(triple).join(profile).join("embedder");
        Ok(Self { architecture, program })
    }

    /// QEMU, still without its program.
    pub fn qemu(&self) -> Command {
        let mut qemu = Command::new(format!("qemu-{}", self.architecture));
        qemu.args(["-L", &format!("/usr/{}-linux-gnu", self.architecture)]);
        qemu
    }

    /// What follows QEMU's options to run a command. `side` is `ours` or `upstream`.
    pub fn arguments(&self, side: &str, command: &str) -> [PathBuf; 3] {
        [self.program.clone(), side.into(), command.into()]
    }

    /// One of its commands, under QEMU.
    pub fn command(&self, side: &str, command: &str) -> Command {
        let mut qemu = self.qemu();
        qemu.args(self.arguments(side, command));
        qemu
    }

    /// Checks fuel, epochs, async calls, backtraces, collections, threads and `cranelift-jit`.
    pub fn check_runtime(&self) -> Result<()> {
        let passed = self.command("ours", "runtime").succeeds();
        ensure!(passed.split_whitespace().eq(CHECKS.split(' ')), "only these passed: {passed}");
        let results = self.command("ours", "jit").succeeds();
        ensure!(results.lines().eq([MODULE_RESULT; 2]), "the JIT's code gives {results}");
        Ok(())
    }

    /// Runs scripts of the specification. One that upstream's back end fails in the same way is skipped.
    pub fn run_specification(&self, is_wanted: impl Fn(&str) -> bool) -> Tally {
        let run = |(name, text): &(String, &str)| {
            let folder = Folder::with(&[("it.wast", &without_refusals(text))]);
            let [ours, upstream] = ["ours", "upstream"].map(|side| {
                let mut qemu = self.command(side, "wast");
                qemu.arg("it.wast").current_dir(folder.path(""));
                move || {
                    let it = qemu.finish();
                    if it.status == Some(0) { it.stdout } else { format!("{it:?}") }
                }
            });
            let verdict = match { ours }() {
                outcome if outcome == "passed\n" => Verdict::Passed,
                outcome if outcome == { upstream }() => {
                    eprint!("{name} fails with both: {outcome}");
                    Verdict::Skipped("Wasmtime fails it alike with upstream's back end".into())
                }
                outcome => Verdict::Failed(outcome),
            };
            Tally::of(&format!("{name} on {}", self.architecture), verdict)
        };
        scripts(is_wanted).par_iter().with_max_len(1).map(run).sum()
    }
}

/// A script without the modules that are to be refused. They never reach a back end, and a later
/// proposal allows many of them, which would end the script there. Lines keep their numbers.
fn without_refusals(text: &str) -> String {
    let Ok(buffer) = parse_buffer(text) else { return text.into() };
    let Ok(script) = wast::parser::parse::<Wast>(&buffer) else { return text.into() };
    let start = |it: &WastDirective| text[..it.span().offset()].rfind("\n(").map_or(0, |at| at + 1);
    let (mut kept, mut done) = (String::new(), 0);
    for (at, directive) in script.directives.iter().enumerate() {
        if let WastDirective::AssertInvalid { .. } | WastDirective::AssertMalformed { .. } =
            directive
        {
            let end = script.directives.get(at + 1).map_or(text.len(), start);
            kept += &text[done..start(directive)];
            kept.extend(text[start(directive)..end].matches('\n'));
            done = end;
        }
    }
    // A script may not be empty.
    kept + &text[done..] + if done > 0 { "\n(module)" } else { "" }
}
