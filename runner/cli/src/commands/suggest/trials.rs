//! Compiles and runs the programs for a description that extends the target.
//!
//! Each description is read from a file, as the user's will be, so it inherits just what that will.

use super::Args;
use crate::build::{Build, Purpose};
use crate::execute;
use crate::input::Input;
use crate::output;
use crate::program::{Runnable, WithoutMain};
use crate::simulate::OnTrap;
use crate::source::Source;
use crate::target::{self, Description, Target};
use anyhow::{Context, Result, bail};
use ccgen_sim::Ending;
use ccgen_suggest::{Base, Run, Trial};
use cranelift_codegen::data_value::DataValue;
use rayon::prelude::*;
use std::path::{Component, Path, PathBuf};
use tempfile::TempDir;

/// How another description gets the target's instruction set.
pub enum Import {
    /// By this text, wherever it is.
    BuiltIn(String),
    /// From this file, by this name.
    File(PathBuf, String),
}

impl Import {
    pub fn of(target: &str, name: &str) -> Result<Self> {
        let path = Path::new(target);
        Ok(match (ccgen_isa_specs::find(target), ccgen_isa_specs::combine(target)) {
            (Some(built_in), _) => Self::BuiltIn(format!("import {}::{{{name}}}\n", built_in.name)),
            (None, Some(Ok(combination))) if !path.exists() => Self::BuiltIn(combination.text),
            _ => Self::File(std::path::absolute(path)?, name.into()),
        })
    }

    /// The text for a description at `output`, or for one that may be anywhere.
    pub fn text(&self, output: Option<&Path>) -> Result<String> {
        let folder = output.map(|path| {
            let path = std::path::absolute(path)?;
            path.parent().unwrap_or(&path).canonicalize()
        });
        let place = || format!("cannot write `{}`", output.unwrap_or(Path::new("")).display());
        let folder = folder.transpose().with_context(place)?;
        let (path, name) = match self {
            Self::BuiltIn(text) => return refuse_to_shadow(text, output).map(|()| text.clone()),
            Self::File(path, name) => (path, name),
        };
        let path = match (folder, path.parent(), path.file_name()) {
            (Some(folder), Some(parent), Some(file)) => {
                relative(&parent.canonicalize()?.join(file), &folder)
            }
            _ => path.clone(),
        };
        let path =
            path.to_str().with_context(|| format!("an import cannot name `{}`", path.display()))?;
        Ok(format!("import \"{}\"::{{{name}}}\n", path.replace('\\', "\\\\").replace('"', "\\\"")))
    }
}

/// An import is looked up beside its file first, so a file must not have the name of what it imports.
fn refuse_to_shadow(imports: &str, output: Option<&Path>) -> Result<()> {
    let stem = output.and_then(|path| path.file_stem()?.to_str());
    if let Some(stem) = stem.filter(|stem| imports.contains(&format!("import {stem}::"))) {
        bail!(
            "a file named `{stem}` would import itself, and not the built-in description\n  = help: choose another name"
        );
    }
    Ok(())
}

/// The way from `folder` to `path`, or `path` if they have only a root in common.
fn relative(path: &Path, folder: &Path) -> PathBuf {
    let shared =
        Vec::from_iter(path.components().zip(folder.components()).take_while(|it| it.0 == it.1));
    if !shared.iter().any(|it| matches!(it.0, Component::Normal(_))) {
        return path.into();
    }
    let up = folder.components().skip(shared.len()).map(|_| Component::ParentDir);
    up.chain(path.components().skip(shared.len())).collect()
}

/// What a program gave.
#[derive(PartialEq)]
struct Answer {
    status: i32,
    stdout: Vec<u8>,
    /// The bits of a call's results.
    results: Vec<u128>,
}

pub struct Trials<'a> {
    args: &'a Args,
    inputs: &'a [Input],
    folder: TempDir,
    import: String,
    /// For each program, the most instructions that it may run, and its answer if that is always the same.
    expected: Vec<(u64, Option<Answer>)>,
}

impl<'a> Trials<'a> {
    /// Runs the programs on an extension that adds nothing.
    pub fn start(
        args: &'a Args,
        import: &Import,
        inputs: &'a [Input],
    ) -> Result<(Self, Base, Trial)> {
        for input in inputs {
            if let Source::Elf(_) = Source::parse(input.clone())? {
                bail!(
                    "`{}` is an executable, which cannot be compiled again\n  = help: give the WebAssembly or CLIF that it was made from",
                    input.name
                );
            }
        }
        let folder = tempfile::tempdir().context("cannot make a temporary folder")?;
        let mut this =
            Self { args, inputs, folder, import: import.text(None)?, expected: Vec::new() };
        let target = this.target("")?;
        if target.backend.tables().pairing.is_some() {
            bail!(
                "cannot propose instructions for `{}`, whose registers have 8 bits\n  = compiled code works on pairs of them\n  = help: `ccgen profile` shows the code that runs most",
                args.target.isa
            );
        }
        let loaded = target::read(&this.path(), args.target.abi.as_deref())?;
        let (Some(memory), Some(program_counter)) = (loaded.memory, loaded.program_counter) else {
            bail!("`{}` needs a memory and a program counter", args.target.isa);
        };
        let limit = args.max_steps.unwrap_or(u64::MAX);
        let twice = |input| {
            let runnable = this.build(&target, input)?;
            let (run, answer) = this.run(&target, input, &runnable, limit)?;
            // A program that reads a clock need not give the same answer again.
            let is_steady = this.run(&target, input, &runnable, limit)?.1 == answer;
            let limit = run.counts.instructions.saturating_mul(2).saturating_add(1 << 16);
            Ok((run, (limit, is_steady.then_some(answer))))
        };
        let (runs, expected) =
            inputs.par_iter().map(twice).collect::<Result<(Vec<_>, Vec<_>)>>()?;
        this.expected = expected;
        Ok((this, Base { memory, program_counter }, Trial { backend: target.backend, runs }))
    }

    fn path(&self) -> PathBuf {
        self.folder.path().join("suggested.vadl")
    }

    fn target(&self, extension: &str) -> Result<Target> {
        std::fs::write(self.path(), format!("{}{extension}", self.import))?;
        let description =
            Description::load(&self.path().to_string_lossy(), self.args.target.abi.as_deref())?;
        let backend = description.derive_quietly()?.backend;
        let Description { name, startup, emulator, .. } = description;
        Ok(Target { name, backend, startup, emulator })
    }

    fn build(&self, target: &Target, input: &Input) -> Result<Runnable> {
        let Args { settings, invoke, arguments, .. } = self.args;
        let build = Build { target, settings, purpose: Purpose::Simulation };
        let call = invoke.as_deref().map(|name| (name, &arguments[..]));
        Runnable::build(build, input.clone(), call, WithoutMain::RunAssertions)
    }

    fn run(
        &self,
        target: &Target,
        input: &Input,
        runnable: &Runnable,
        limit: u64,
    ) -> Result<(Run, Answer)> {
        let executable = runnable.executable.clone();
        let observe = |ending: Ending, simulator: &mut ccgen_sim::Simulator| {
            let Ending::Exit(status) = ending else {
                bail!("`{}`: {}", input.name, crate::simulate::describe(&ending, &executable));
            };
            let results = runnable.results(target.backend.description(), simulator.memory_mut())?;
            let bits = |value: &DataValue| crate::clif::values::to_bits(value);
            Ok((status, results.iter().map(bits).collect(), simulator.counts()))
        };
        let (observed, [stdout, _]) = execute::observe(
            target,
            &executable,
            &self.args.arguments,
            limit,
            OnTrap::Stop,
            observe,
        )?;
        let (status, results, counts) = observed?;
        Ok((Run { executable, counts }, Answer { status, stdout, results }))
    }

    /// Runs the programs with an extension. A failure is ccgen's own fault, so the user hears of it.
    pub fn measure(&mut self, extension: &str) -> Option<Trial> {
        let trial = self.target(extension).and_then(|target| {
            let one = |(input, (limit, expected)): (&Input, &(u64, Option<Answer>))| {
                let (run, answer) =
                    self.run(&target, input, &self.build(&target, input)?, *limit)?;
                if expected.as_ref().is_some_and(|expected| *expected != answer) {
                    bail!("`{}` gives another result with it", input.name);
                }
                Ok(run)
            };
            let runs =
                self.inputs.par_iter().zip(&self.expected).map(one).collect::<Result<_>>()?;
            Ok(Trial { backend: target.backend, runs })
        });
        trial
            .inspect_err(|error| output::warning(format!("a candidate is left out: {error:#}")))
            .ok()
    }
}
