//! The built-in targets: their models, and ways to run their executables.

use crate::{Run, ccgen, tool};
use ccgen_isa_specs::{Console, Output};
use ccgen_model::Isa;
use cranelift_codegen::ir::Type;
use std::path::{Path, PathBuf};
use std::process::Command;
use tempfile::{NamedTempFile, TempPath};

/// The model of a built-in target or combination, or of the description at a path.
pub fn model(target: &str) -> Isa {
    let loaded = match ccgen_isa_specs::find(target) {
        Some(target) => {
            let files: Vec<_> = target.files.iter().map(|file| (file.name, file.text)).collect();
            ccgen_vadl::load_files(files[0].0, &files, None)
        }
        None => {
            let mut library: Vec<_> =
                ccgen_isa_specs::library().map(|file| (file.name, file.text)).collect();
            match ccgen_isa_specs::combine(target).map(Result::unwrap) {
                Some(combination) => {
                    library.push(("root.vadl", &combination.text));
                    ccgen_vadl::load_files("root.vadl", &library, None)
                }
                None => ccgen_vadl::load_path_with_library(Path::new(target), &library, None),
            }
        }
    };
    loaded.unwrap_or_else(|error| panic!("{error}")).isa
}

/// The CLIF type of a target's addresses.
pub fn pointer_type(target: &str) -> Type {
    Type::int(model(target).address_width.max(32).into()).expect("32 or 64 bits")
}

/// The standard output of a command that must succeed, which need not be text.
pub fn output(command: &mut Command) -> Vec<u8> {
    let output = command.output().unwrap();
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{command:?}: {}\n{errors}", output.status);
    output.stdout
}

/// A target, and the simulator or the emulator for its executables.
#[derive(Clone, Debug)]
pub struct Runner {
    /// What `--isa` takes.
    pub target: String,
    emulator: Option<(PathBuf, ccgen_isa_specs::Emulator)>,
}

impl Runner {
    /// Runs executables with `ccgen run`.
    pub fn simulator(target: &str) -> Self {
        Self { target: target.to_owned(), emulator: None }
    }

    /// Runs them with the emulator of the built-in target `like`, if that is installed.
    pub fn emulator(target: &str, like: &str) -> Option<Self> {
        Self::under(target, ccgen_isa_specs::find(like)?.emulator?)
    }

    /// Runs them with this emulator, if it is installed.
    pub fn under(target: &str, emulator: ccgen_isa_specs::Emulator) -> Option<Self> {
        Some(Self {
            target: target.to_owned(),
            emulator: Some((tool(emulator.program)?, emulator)),
        })
    }

    /// Compiles a program that defines `__ccgen_main`.
    pub fn executable(&self, clif: &str) -> TempPath {
        let [source, executable] = [(); 2].map(|()| NamedTempFile::new().unwrap().into_temp_path());
        std::fs::write(&source, clif).unwrap();
        let lower = ["lower", "--isa", &self.target, "--emit", "exe"];
        ccgen().args(lower).arg(&source).arg("-o").arg(&executable).succeeds();
        executable
    }

    /// The standard output of an executable that must succeed.
    pub fn output(&self, executable: &Path) -> Vec<u8> {
        let Output { stdout, stderr, status } = self.finish(executable);
        let (command, errors) = (self.command(executable), String::from_utf8_lossy(&stderr));
        assert_eq!(status, Some(0), "{command:?}\n{errors}");
        stdout
    }

    /// What an executable leaves behind.
    pub fn finish(&self, executable: &Path) -> Output {
        let console = self.emulator.as_ref().map_or(Console::Direct, |it| it.1.console);
        let mut command = self.command(executable);
        if matches!(console, Console::Records) {
            // A chip's simulator outlives a program that crashes, waiting for a debugger.
            let unlimited = std::mem::replace(&mut command, Command::new("timeout"));
            command.arg("120").arg(unlimited.get_program()).args(unlimited.get_args());
        }
        let std::process::Output { stdout, stderr, status } = command.output().unwrap();
        console.decode(Output { stdout, stderr, status: status.code() })
    }

    /// The command that runs an executable.
    pub fn command(&self, executable: &Path) -> Command {
        let mut command =
            self.emulator.as_ref().map_or_else(ccgen, |emulator| Command::new(&emulator.0));
        let own = ["run", "--isa", &self.target];
        let words = self.emulator.as_ref().map_or(&own[..], |it| it.1.arguments);
        command.args(words.iter().map(|word| word.replace("{}", &executable.to_string_lossy())));
        command.args(words.iter().all(|word| !word.contains("{}")).then_some(executable));
        command
    }
}
