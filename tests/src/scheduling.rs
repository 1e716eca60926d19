//! What scheduling gains on a machine with an exposed pipeline.

use crate::{ccgen, programs};
use anyhow::{Context, Result, ensure};

/// The cycles that a benchmark takes with every wait padded, and scheduled.
pub fn cycles(target: &str, benchmark: &str, options: &[&str]) -> Result<(u64, u64)> {
    let module = programs::benchmark(benchmark, None, "-O3")?;
    let run = |mode: &[&str]| -> Result<(String, u64)> {
        let report = tempfile::NamedTempFile::new()?;
        let mut command = ccgen();
        command.args(["run", "--isa", target]).args(options).args(mode).arg(&module);
        let output = programs::output(command.arg("--report").arg(report.path()))?;
        let report: serde_json::Value = serde_json::from_slice(&std::fs::read(report)?)?;
        Ok((output, report["cycles"].as_u64().context("the report has no cycles")?))
    };
    let (padded, scheduled) = (run(&["--no-schedule"])?, run(&[])?);
    ensure!(padded.0 == scheduled.0, "`{benchmark}` prints something else when it is scheduled");
    Ok((padded.1, scheduled.1))
}

/// The geometric mean of scheduled over padded cycles.
pub fn mean_ratio(cycles: &[(u64, u64)]) -> f64 {
    let logarithms =
        cycles.iter().map(|&(padded, scheduled)| (scheduled as f64 / padded as f64).ln());
    (logarithms.sum::<f64>() / cycles.len() as f64).exp()
}

/// The options of the benchmarks' flat mode.
pub const FLAT: &[&str] = &["--memory", "flat", "--memory-base", "0"];
