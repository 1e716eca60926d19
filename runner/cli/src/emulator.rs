//! Running an executable under an outside emulator.

use crate::execute::Captured;
use crate::output::{self, Permission};
use crate::outside::{CommandLine, Finished, Limits};
use crate::target::Target;
use anyhow::{Context, Result, anyhow};
use ccgen_isa_specs::{Console, Emulator as BuiltIn, Output};
use ccgen_object::{Executable, Format, PAGE_BYTES};
use std::path::Path;
use std::time::Duration;

/// The limits on a test program.
pub(crate) const LIMITS: Limits =
    Limits { time: Duration::from_secs(120), renewed_by_output: false, output_bytes: 1 << 30 };

/// The message for a description whose programs could tell an emulator nothing.
pub(crate) const NO_STARTUP: &str = "a program needs start-up code to run under an emulator\n  = help: \
    define `_start`, `__ccgen_write` and `__ccgen_exit` in a `.s` file beside the description";

/// A command that runs executables.
#[derive(Clone, Debug)]
pub struct Emulator {
    command: CommandLine,
    /// The one that the target's start-up code was written for, which says how that code writes.
    built_in: Option<BuiltIn>,
}

/// The target's own emulator, once it is known to be installed.
pub fn find(target: &Target) -> Result<Emulator> {
    Emulator::choose(None, &target.name, target.emulator)
}

impl Emulator {
    /// The command that the user gave, or else the built-in one of the target `name`.
    pub(crate) fn choose(
        given: Option<CommandLine>,
        name: &str,
        built_in: Option<BuiltIn>,
    ) -> Result<Self> {
        if let Some(command) = given {
            command.require_program()?;
            return Ok(Self { command, built_in });
        }
        let BuiltIn { program, package, arguments, .. } = built_in.ok_or_else(|| {
            anyhow!("no emulator is known for `{name}`\n  = help: name one with `--emulator`")
        })?;
        let arguments = arguments.iter().map(|&word| word.into()).collect();
        let command = CommandLine { program: program.into(), arguments };
        let found = command.require_program();
        found.map_err(|error| anyhow!("{error:#}\n  = help: install `{package}`"))?;
        Ok(Self { command, built_in })
    }

    /// Runs an executable with no arguments and no input.
    pub(crate) fn run(
        &self,
        format: &Format,
        executable: &Executable,
        limits: Limits,
    ) -> Result<Captured> {
        let folder = tempfile::tempdir().context("cannot make a temporary folder")?;
        let path = folder.path().join("program");
        output::write(Some(&path), &executable.to_elf(format)?, Permission::Executable)?;
        let mut arguments = self.command.arguments_for(&path);
        let is_same = |it: &BuiltIn| Path::new(&self.command.program).ends_with(it.program);
        if let Some(built_in) = self.built_in.filter(is_same)
            && executable.segments().iter().any(|segment| segment.address < 16 * PAGE_BYTES)
        {
            arguments.splice(..0, built_in.address_zero.iter().map(Into::into));
        }
        let Finished { stdout, stderr, status, ending } =
            self.command.run(&arguments, folder.path(), limits)?;
        let console = self.built_in.map_or(Console::Direct, |it| it.console);
        let (is_stopped, own) = (status.is_none(), status.and_then(|it| it.code()));
        let Output { stdout, stderr, status } =
            console.decode(Output { stdout, stderr, status: own });
        let ending = match (console, status) {
            (Console::Records, Some(status)) => format!("the program exited with status {status}"),
            (Console::Records, None) if !is_stopped => {
                format!("the program did not exit, but {ending}")
            }
            _ => ending,
        };
        Ok(Captured { stdout, stderr, status, ending, report: None })
    }
}
