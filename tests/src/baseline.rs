//! The recorded instruction counts of the benchmarks, which a change must not worsen.

use crate::TARGETS;
use crate::campaign::{Subject, Way};
use crate::programs::{self, source_folder};
use anyhow::{Context, Result, ensure};
use rayon::prelude::*;
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::PathBuf;

/// Executed instructions, by way of compiling and then by program.
pub type Counts = BTreeMap<String, BTreeMap<String, u64>>;

/// The libraries that clang builds quickly enough for every run of the tests.
const QUICK_LIBRARIES: [&str; 2] = ["lz4", "zlib"];

fn file() -> PathBuf {
    source_folder().join("baseline.json")
}

/// Counts in the simulator: flat on every target, and checked on the first. All must agree on each
/// program's output.
pub fn measure() -> Result<Counts> {
    let ways = TARGETS.map(|target| (target, true)).into_iter().chain([(TARGETS[0], false)]);
    let load = |(target, flat): (&str, bool)| {
        let name = format!("{target} {}", if flat { "flat" } else { "checked" });
        Ok((name, Subject::new(target, Way { flat, ..Way::default() })?))
    };
    let subjects: Vec<_> = Vec::from_iter(ways).into_par_iter().map(load).collect::<Result<_>>()?;
    let mut names = programs::programs_in("benchmarks")?;
    names.extend(QUICK_LIBRARIES.map(String::from));
    let count = |name: &String| {
        let wasm = fs::read(programs::benchmark(name, None, "-O3")?)?;
        let (mut counts, mut outputs) = (Vec::new(), BTreeSet::new());
        for (way, subject) in &subjects {
            let done = subject.run_program(&wasm).with_context(|| format!("{name} on {way}"))?;
            ensure!(done.status == Some(0), "{name} on {way}: {}", done.ending);
            counts.push((way, name.clone(), done.report.context("no report")?.instructions));
            outputs.insert(done.stdout);
        }
        ensure!(outputs.len() == 1, "the targets disagree on what {name} prints");
        Ok(counts)
    };
    let mut all = Counts::new();
    for (way, name, count) in names.par_iter().map(count).collect::<Result<Vec<_>>>()?.concat() {
        all.entry(way.clone()).or_default().insert(name, count);
    }
    Ok(all)
}

/// The counts that were last recorded.
pub fn recorded() -> Result<Counts> {
    Ok(serde_json::from_slice(&fs::read(file())?)?)
}

/// Records the present counts.
pub fn record() -> Result<()> {
    Ok(fs::write(file(), serde_json::to_string_pretty(&measure()?)? + "\n")?)
}
