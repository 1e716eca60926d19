//! Running an executable under the target's outside emulator.

use crate::execute::Captured;
use crate::output::{self, Permission};
use crate::target::Target;
use anyhow::{Context, Result, anyhow};
use ccgen_isa_specs::Emulator;
use ccgen_object::{Executable, PAGE_BYTES};
use std::fs::File;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

const TIME_LIMIT: Duration = Duration::from_secs(120);

/// The target's emulator, once it is known to be installed.
pub fn find(target: &Target) -> Result<Emulator> {
    let name = &target.name;
    let emulator = target
        .emulator
        .ok_or_else(|| anyhow!("no emulator is known for `{name}`\n  = help: use `--on sim`"))?;
    let Emulator { program, package, .. } = emulator;
    match Command::new(program).arg("--version").stdin(Stdio::null()).output() {
        Ok(_) => Ok(emulator),
        Err(error) => {
            Err(anyhow!("cannot run `{program}`: {error}\n  = help: install `{package}`"))
        }
    }
}

/// Runs an executable with no arguments and no input.
pub fn run(target: &Target, emulator: Emulator, executable: &Executable) -> Result<Captured> {
    let folder = tempfile::tempdir().context("cannot make a temporary folder")?;
    let [program, stdout, stderr] =
        ["program", "stdout", "stderr"].map(|it| folder.path().join(it));
    output::write(Some(&program), &executable.to_elf(&target.format())?, Permission::Executable)?;
    let mut command = Command::new(emulator.program);
    if executable.segments().iter().any(|segment| segment.address < 16 * PAGE_BYTES) {
        command.args(emulator.address_zero);
    }
    // A guest that crashes may leave a core file in the working folder.
    command.args(emulator.arguments).arg(&program).current_dir(folder.path());
    command.stdin(Stdio::null()).stdout(File::create(&stdout)?).stderr(File::create(&stderr)?);
    let child = command.spawn().with_context(|| format!("cannot run `{}`", emulator.program))?;
    let status = wait(child)?;
    let (stdout, stderr) = emulator.streams(std::fs::read(stdout)?, std::fs::read(stderr)?);
    let ending = match status {
        None => format!("the program did not end within {} seconds", TIME_LIMIT.as_secs()),
        Some(status) => format!("`{}` ended with {status}", emulator.program),
    };
    Ok(Captured { stdout, stderr, status: status.and_then(|it| it.code()), ending, report: None })
}

fn wait(mut child: Child) -> Result<Option<ExitStatus>> {
    let started = Instant::now();
    while started.elapsed() < TIME_LIMIT {
        if let Some(status) = child.try_wait()? {
            return Ok(Some(status));
        }
        std::thread::sleep((started.elapsed() / 8).max(Duration::from_micros(500)));
    }
    child.kill()?;
    child.wait()?;
    Ok(None)
}
