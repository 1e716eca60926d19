//! What `run` and `profile` share: the options that name a program, and loading it.

use crate::build::{Build, Purpose};
use crate::clif::driver::TRAP_STATUS;
use crate::input::Input;
use crate::output;
use crate::program::{Runnable, WithoutMain};
use crate::settings::{Settings, parse_size};
use crate::simulate::{self, OnTrap};
use crate::target::{Target, TargetArgs};
use anyhow::{Context, Result};
use ccgen_object::Executable;
use ccgen_sim::{Ending, Host, Process};
use std::ffi::OsString;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Launch {
    #[command(flatten)]
    target: TargetArgs,
    /// A .clif, .wasm or .wat file, an ELF executable, or - for standard input
    pub input: PathBuf,
    /// Call this function with the arguments, and print its results
    #[arg(long, value_name = "NAME")]
    invoke: Option<String>,
    /// Set a variable of the program's environment, which is otherwise empty
    #[arg(long, value_name = "NAME=VALUE")]
    env: Vec<OsString>,
    /// Give a WASI program this folder, under its own name or as GUEST, and nothing outside it
    #[arg(long, value_name = "HOST[::GUEST]")]
    dir: Vec<String>,
    /// Stop after this many instructions
    #[arg(long, value_name = "N", value_parser = parse_size)]
    max_steps: Option<u64>,
    /// The arguments of the program or the function
    #[arg(value_name = "ARG", allow_negative_numbers = true)]
    arguments: Vec<OsString>,
    #[command(flatten)]
    settings: Settings,
}

impl Launch {
    /// Compiles the program. `output` is a file that the command will write.
    pub fn build(&self, output: Option<&Path>) -> Result<(Target, Runnable)> {
        output::refuse_to_replace(output, [&self.input, &self.target.isa.clone().into()])?;
        self.settings.start_threads()?;
        let input = Input::read(&self.input)?;
        let target = self.target.target()?;
        let build =
            Build { target: &target, settings: &self.settings, purpose: Purpose::Simulation };
        let words =
            Vec::from_iter(self.arguments.iter().map(|it| it.to_string_lossy().into_owned()));
        let call = self.invoke.as_deref().map(|name| (name, words.as_slice()));
        let runnable = Runnable::build(build, input, call, WithoutMain::Refuse)?;
        Ok((target, runnable))
    }

    /// Loads it, with its standard input, output and error.
    pub fn load<'a>(
        &self,
        target: &'a Target,
        executable: &Executable,
        (stdin, stdout, stderr): (&'a mut dyn Read, &'a mut dyn Write, &'a mut dyn Write),
    ) -> Result<Process<'a>> {
        let bytes = |word: &OsString| word.as_encoded_bytes().to_vec();
        let own_name = self.input.clone().into_os_string();
        let arguments = std::iter::once(&own_name).chain(&self.arguments).map(bytes).collect();
        let environment = self.env.iter().map(bytes).collect();
        let host = Host { arguments, environment, stdin, stdout, stderr };
        let mut process = simulate::load(target, executable, host, OnTrap::Stop)?;
        for folder in &self.dir {
            let (path, name) = folder.split_once("::").unwrap_or((folder, folder));
            let given = process.give_folder(path.as_ref(), name);
            given.with_context(|| format!("cannot open the folder `{path}`"))?;
        }
        Ok(process)
    }

    /// The most instructions that it may run.
    pub fn limit(&self) -> u64 {
        self.max_steps.unwrap_or(u64::MAX)
    }
}

/// The command's status for how a program ended. Unless it exited, this also says why.
pub fn conclude(ending: Ending, executable: &Executable) -> Result<ExitCode> {
    let status = match ending {
        Ending::Exit(status) => return Ok(ExitCode::from(status as u8)),
        Ending::ClosedPipe(error) => return Err(error.into()),
        Ending::Trap { .. } | Ending::Fault(_) => ExitCode::from(TRAP_STATUS),
        Ending::Limit => ExitCode::FAILURE,
    };
    output::error(simulate::describe(&ending, executable));
    Ok(status)
}
