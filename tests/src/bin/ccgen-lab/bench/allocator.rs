//! Our register allocator against regalloc2, in a back end that is otherwise the same.

use super::compile_time::{Compiler, time};
use super::page::{Part, ratio, row, table, timed};
use crate::profile::geometric_mean;
use anyhow::{Context, Result, ensure};
use ccgen_tests::campaign::{Subject, Way};
use ccgen_tests::programs::{self, FLOAT_PROGRAMS};
use ccgen_tests::upstream::UPSTREAM_TARGETS;
use rayon::prelude::*;
use std::path::Path;

/// The instructions that a module executes with our allocator, over those with regalloc2.
fn instructions(target: &str, module: &Path) -> Result<f64> {
    let (wasm, way) = (std::fs::read(module)?, Way { flat: true, ..Way::default() });
    let run = |regalloc2| Subject::new(target, way)?.for_comparison(regalloc2).run_program(&wasm);
    let (own, other) = (run(false)?, run(true)?);
    ensure!(
        (own.status, &own.stdout) == (other.status, &other.stdout),
        "{} differs",
        module.display()
    );
    let [own, other] = [own, other].map(|run| run.report.context("no report"));
    Ok(own?.instructions as f64 / other?.instructions as f64)
}

pub fn measure(names: &[String]) -> Result<Vec<Part>> {
    let integer = names.iter().filter(|name| !FLOAT_PROGRAMS.contains(&name.as_str()));
    let modules = integer.map(|name| programs::whole_program(name, None, "-O3"));
    let modules: Vec<_> = modules.collect::<Result<_>>()?;
    let mut rows = Vec::new();
    for target in UPSTREAM_TARGETS {
        eprintln!("comparing allocators on {target}");
        let counts = modules.par_iter().with_max_len(1).map(|module| instructions(target, module));
        let counts: Vec<f64> = counts.collect::<Result<_>>()?;
        let times = modules.iter().map(|module| {
            let compilers = [Compiler::Spilling, Compiler::Regalloc2];
            let [own, other] = time(compilers, target, "speed", module)?;
            Ok(own.compiling / other.compiling)
        });
        let times: Vec<f64> = times.collect::<Result<_>>()?;
        let [counts, times] = [counts, times].map(|all| ratio(geometric_mean(&all)));
        rows.push(row![target, modules.len(), counts, times]);
    }
    let header = row!["target", "programs", "executed instructions", "compile time"];
    Ok(vec![Part::of_performance("allocator", timed(table(header, rows)))])
}
