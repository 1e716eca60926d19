//! Running an executable to its end and keeping its output, in the simulator or an emulator.

use crate::build::Purpose;
use crate::emulator::{self, Emulator};
use crate::simulate::{self, OnTrap, Report};
use crate::target::Target;
use anyhow::Result;
use ccgen_object::Executable;
use ccgen_sim::{Ending, Host, Simulator};

/// Where executables run.
#[derive(Clone, Debug)]
pub enum Executor {
    /// In the simulator, for at most this many instructions.
    Simulator(u64),
    /// Under an outside program.
    Emulator(Emulator),
}

/// What a program left behind.
#[derive(Clone, Debug)]
pub struct Captured {
    /// Its standard output.
    pub stdout: Vec<u8>,
    /// Its standard error.
    pub stderr: Vec<u8>,
    /// Its exit status, if it exited.
    pub status: Option<i32>,
    /// How it ended, in words.
    pub ending: String,
    /// What it cost, if it was simulated.
    pub report: Option<Report>,
}

impl Executor {
    /// What executables must be built for.
    pub fn purpose(&self) -> Purpose {
        match self {
            Self::Simulator(_) => Purpose::Simulation,
            Self::Emulator(_) => Purpose::Executable,
        }
    }

    /// Runs an executable with no input and no argument but its name.
    pub fn run(
        &self,
        target: &Target,
        executable: &Executable,
        on_trap: OnTrap,
    ) -> Result<Captured> {
        match self {
            Self::Simulator(limit) => simulate(target, executable, &[], *limit, on_trap),
            Self::Emulator(emulator) => {
                emulator.run(&target.format(), executable, emulator::LIMITS)
            }
        }
    }
}

/// Simulates at most `limit` instructions of an executable that has no input.
pub fn simulate(
    target: &Target,
    executable: &Executable,
    arguments: &[String],
    limit: u64,
    on_trap: OnTrap,
) -> Result<Captured> {
    let inspect = |ending, simulator: &mut Simulator| (ending, simulator.counts());
    let ((ending, counts), [stdout, stderr]) =
        observe(target, executable, arguments, limit, on_trap, inspect)?;
    let report = Report::new(target.backend.description(), executable, &counts);
    let status = if let Ending::Exit(status) = ending { Some(status) } else { None };
    let ending = simulate::describe(&ending, executable);
    Ok(Captured { stdout, stderr, status, ending, report: Some(report) })
}

/// The same, for a caller that inspects the simulator afterwards. It also gives the standard output and error.
pub(crate) fn observe<T>(
    target: &Target,
    executable: &Executable,
    arguments: &[String],
    limit: u64,
    on_trap: OnTrap,
    inspect: impl FnOnce(Ending, &mut Simulator) -> T,
) -> Result<(T, [Vec<u8>; 2])> {
    let words = ["program"].into_iter().chain(arguments.iter().map(String::as_str));
    let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
    let host = Host {
        arguments: words.map(Vec::from).collect(),
        environment: Vec::new(),
        stdin: &mut std::io::empty(),
        stdout: &mut stdout,
        stderr: &mut stderr,
    };
    let mut process = simulate::load(target, executable, host, on_trap)?;
    let ending = process.run(limit, None);
    let inspected = inspect(ending, process.simulator());
    Ok((inspected, [stdout, stderr]))
}
