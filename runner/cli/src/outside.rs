//! Running another program: an emulator or an assembler.

use anyhow::{Context, Result};
use std::ffi::OsString;
use std::fs::File;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

/// The word of a [`CommandLine`] that stands for the input file.
const PLACEHOLDER: &str = "{}";

/// A program and its arguments. No shell is involved.
#[derive(Clone, Debug)]
pub struct CommandLine {
    pub program: String,
    pub arguments: Vec<String>,
}

impl std::str::FromStr for CommandLine {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let mut words = shlex::split(text).ok_or("a quotation is not closed")?.into_iter();
        Ok(Self { program: words.next().ok_or("it names no program")?, arguments: words.collect() })
    }
}

/// When a program is stopped.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The longest that it may run.
    pub time: Duration,
    /// Whether that time starts again whenever it writes something.
    pub renewed_by_output: bool,
    /// The most that it may write.
    pub output_bytes: u64,
}

/// What a program left behind.
pub struct Finished {
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
    /// None, if it was stopped at a limit.
    pub status: Option<ExitStatus>,
    /// How it ended, in words.
    pub ending: String,
}

impl CommandLine {
    /// Fails if the program is not installed, which is better said once than for each run.
    pub fn require_program(&self) -> Result<()> {
        let program = &self.program;
        which::which(program).with_context(|| format!("cannot run `{program}`")).map(drop)
    }

    /// The arguments with `input` in place of each `{}`, or else after them.
    pub fn arguments_for(&self, input: &Path) -> Vec<OsString> {
        let fill = |word: &String| {
            let pieces = Vec::from_iter(word.split(PLACEHOLDER).map(std::ffi::OsStr::new));
            pieces.join(input.as_os_str())
        };
        let has_place = self.arguments.iter().any(|word| word.contains(PLACEHOLDER));
        self.arguments.iter().map(fill).chain((!has_place).then(|| input.into())).collect()
    }

    /// Runs the program with these arguments and no input. Its output passes through `folder`.
    pub fn run(&self, arguments: &[OsString], folder: &Path, limits: Limits) -> Result<Finished> {
        forbid_core_files();
        let (program, paths) = (&self.program, ["stdout", "stderr"].map(|it| folder.join(it)));
        let streams = [File::create(&paths[0])?, File::create(&paths[1])?];
        let mut command = Command::new(program);
        command.args(arguments).stdin(Stdio::null());
        command.stdout(streams[0].try_clone()?).stderr(streams[1].try_clone()?);
        let child = command.spawn().with_context(|| format!("cannot run `{program}`"))?;
        let outcome = wait(child, &streams, limits)?;
        let ending = match &outcome {
            Ok(status) => format!("`{program}` ended with {status}"),
            Err(limit) => format!("the program {limit}"),
        };
        let (stdout, stderr) = (std::fs::read(&paths[0])?, std::fs::read(&paths[1])?);
        Ok(Finished { stdout, stderr, status: outcome.ok(), ending })
    }
}

/// A guest that crashes would leave one in the user's folder. Children inherit the limit.
fn forbid_core_files() {
    #[cfg(target_os = "linux")]
    {
        use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
        let limit = Rlimit { current: Some(0), ..getrlimit(Resource::Core) };
        setrlimit(Resource::Core, limit).ok();
    }
}

/// The exit status, or the limit at which the child was stopped.
fn wait(mut child: Child, streams: &[File], limits: Limits) -> Result<Result<ExitStatus, String>> {
    let started = Instant::now();
    let (mut since, mut seen) = (started, 0);
    let limit = loop {
        if let Some(status) = child.try_wait()? {
            return Ok(Ok(status));
        }
        let written = streams.iter().flat_map(File::metadata).map(|it| it.len()).sum();
        if std::mem::replace(&mut seen, written) != written && limits.renewed_by_output {
            since = Instant::now();
        }
        if written > limits.output_bytes {
            break format!("wrote more than {} bytes", limits.output_bytes);
        }
        if since.elapsed() > limits.time {
            break format!("did not end within {} seconds", limits.time.as_secs());
        }
        let pause = started.elapsed() / 8;
        std::thread::sleep(pause.clamp(Duration::from_micros(500), Duration::from_millis(100)));
    };
    child.kill()?;
    child.wait()?;
    Ok(Err(limit))
}
