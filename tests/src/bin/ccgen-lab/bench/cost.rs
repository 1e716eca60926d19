//! The time and the memory that a run of ccgen takes.

use anyhow::{Context, Result, ensure};
use ccgen_tests::{Folder, Run};
use std::time::Instant;

const ROUNDS: usize = 3;

/// Seconds and megabytes.
#[derive(Clone, Copy)]
pub struct Cost(pub f64, pub f64);

impl std::fmt::Display for Cost {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "{:.2} s, {:.0} MB", self.0, self.1)
    }
}

impl Cost {
    /// The quickest of some runs of a command line in `folder`, which must exit with `status`.
    pub fn of(folder: &Folder, line: &str, status: i32) -> Result<Self> {
        let once = |_| {
            let ccgen = folder.ccgen(line);
            let mut timed = std::process::Command::new("time");
            timed.current_dir(folder.path("")).args(["--quiet", "--format=%M", "--output=usage"]);
            let start = Instant::now();
            let finished = timed.arg(ccgen.get_program()).args(ccgen.get_args()).finish();
            let seconds = start.elapsed().as_secs_f64();
            ensure!(finished.status == Some(status), "ccgen {line}: {:.2000}", finished.stderr);
            let kilobytes: f64 = String::from_utf8(folder.read("usage"))?.trim().parse()?;
            Ok(Self(seconds, kilobytes / 1024.0))
        };
        let costs = (0..ROUNDS).map(once).collect::<Result<Vec<_>>>()?;
        costs.into_iter().min_by(|a, b| a.0.total_cmp(&b.0)).context("there are no rounds")
    }
}
