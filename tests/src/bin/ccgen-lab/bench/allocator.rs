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
    let own = Subject::new(target, way)?.run_program(&wasm)?;
    let other = Subject::new(target, way)?.with_regalloc2().run_program(&wasm)?;
    ensure!(
        (own.status, &own.stdout) == (other.status, &other.stdout),
        "{} differs",
        module.display()
    );
    let [own, other] = [own, other].map(|run| run.report.context("no report"));
    Ok(own?.instructions as f64 / other?.instructions as f64)
}

/// Whether every operand constraint of a module has a counterpart in regalloc2, on every target.
fn suits_regalloc2(module: &Path) -> bool {
    let outcomes = UPSTREAM_TARGETS.map(|target| instructions(target, module));
    let is_unsuited =
        |error: &anyhow::Error| format!("{error:#}").contains("regalloc2 cannot express");
    let is_left_out = outcomes.iter().any(|it| it.as_ref().is_err_and(is_unsuited));
    if is_left_out {
        eprintln!("leaving out {}: regalloc2 cannot express its constraints", module.display());
    }
    !is_left_out
}

pub fn measure(names: &[String]) -> Result<Vec<Part>> {
    let integer = names.iter().filter(|name| !FLOAT_PROGRAMS.contains(&name.as_str()));
    let modules = integer.map(|name| programs::whole_program(name, None, "-O3"));
    let modules: Vec<_> = modules.collect::<Result<_>>()?;
    let modules = Vec::from_iter(modules.into_iter().filter(|module| suits_regalloc2(module)));
    let mut rows = Vec::new();
    for target in UPSTREAM_TARGETS {
        eprintln!("comparing allocators on {target}");
        let counts = modules.par_iter().with_max_len(1).map(|module| instructions(target, module));
        let counts: Vec<f64> = counts.collect::<Result<_>>()?;
        let times = modules.iter().map(|module| {
            let seconds = |compiler| time(compiler, target, "speed", module).map(|it| it.compiling);
            Ok(seconds(Compiler::Crate)? / seconds(Compiler::Regalloc2)?)
        });
        let times: Vec<f64> = times.collect::<Result<_>>()?;
        let [counts, times] = [counts, times].map(|all| ratio(geometric_mean(&all)));
        rows.push(row![target, modules.len(), counts, times]);
    }
    let header = row!["target", "programs", "executed instructions", "compile time"];
    Ok(vec![Part::of_performance("allocator", timed(table(header, rows)))])
}
