//! Running ccgen and other programs.

use std::process::{Command, Stdio};

/// The `ccgen` command, built from this checkout.
pub fn ccgen() -> Command {
    let own = std::env::current_exe().expect("the running program has a path");
    if own.file_stem().is_some_and(|name| name == "ccgen-lab") {
        let mut command = Command::new(own);
        command.arg("ccgen");
        return command;
    }
    // A test runs from `deps`, inside the folder of the package's binaries.
    Command::new(own.ancestors().nth(2).expect("a test is in `deps`").join("ccgen-under-test"))
}

/// What a program left behind.
#[derive(Debug, PartialEq, Eq)]
pub struct Finished {
    /// Its exit status; none if a signal ended it.
    pub status: Option<i32>,
    /// Its standard output.
    pub stdout: String,
    /// Its standard error.
    pub stderr: String,
}

/// Ways to run a command to its end, with empty standard input.
pub trait Run {
    /// Runs it, whatever its status.
    fn finish(&mut self) -> Finished;
    /// Its standard output. Panics unless it exits with 0.
    fn succeeds(&mut self) -> String;
    /// Its standard error. Panics unless it exits with `status`.
    fn fails(&mut self, status: i32) -> String;
}

impl Run for Command {
    #[track_caller]
    fn finish(&mut self) -> Finished {
        match self.stdin(Stdio::null()).output() {
            Ok(output) => Finished {
                status: output.status.code(),
                stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
                stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
            },
            Err(error) => panic!("cannot start {self:?}: {error}"),
        }
    }

    #[track_caller]
    fn succeeds(&mut self) -> String {
        expect_status(self, 0).stdout
    }

    #[track_caller]
    fn fails(&mut self, status: i32) -> String {
        expect_status(self, status).stderr
    }
}

#[track_caller]
fn expect_status(command: &mut Command, status: i32) -> Finished {
    let finished = command.finish();
    let Finished { stdout, stderr, .. } = &finished;
    assert_eq!(finished.status, Some(status), "{command:?}\n{stdout}\n{stderr}");
    finished
}
