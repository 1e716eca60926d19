//! The instructions of the vector programs, against those of native clang and upstream Cranelift.

use super::page::{Part, Row, ratio, row, table};
use crate::profile::geometric_mean;
use anyhow::{Context, Result, ensure};
use ccgen::target::Target;
use ccgen_tests::counting::{self, FLAT, Profile};
use ccgen_tests::programs::{self, Vectors};
use ccgen_tests::upstream::SameClif;
use rayon::prelude::*;

/// The target with a vector unit, and one without.
const TARGETS: [&str; 2] = ["aarch64", "rv32im"];

/// Ours over theirs, once both are seen to print what they should.
fn compared(ours: Profile, theirs: Profile, expected: &str) -> Result<f64> {
    for output in [&ours.output, &theirs.output] {
        ensure!(output == expected, "it prints {output:?}, and not {expected:?}");
    }
    Ok(ours.instructions as f64 / theirs.instructions as f64)
}

/// Against native code on each of [`TARGETS`], and then against upstream on the first.
fn ratios(name: &str, vectors: Vectors) -> Result<Vec<f64>> {
    let native = |target, vectors| {
        counting::under_qemu(target, &programs::vector_program(name, Some(target), vectors)?)
    };
    let (expected, scratch) =
        (native(TARGETS[1], Vectors::Automatic)?.output, tempfile::tempdir()?);
    let (module, executable) =
        (programs::vector_program(name, None, vectors)?, scratch.path().join(name));
    let mut all = Vec::new();
    for target in TARGETS {
        counting::lower(target, &module, &FLAT, &executable)?;
        all.push(
            compared(
                counting::under_qemu(target, &executable)?,
                native(target, vectors)?,
                &expected,
            )
            .context(target)?,
        );
    }
    let (wasm, backend) = (std::fs::read(module)?, Target::load(TARGETS[0], None)?.backend);
    let clif = SameClif::new(TARGETS[0], &wasm)?;
    all.push(compared(clif.run_ours(&backend)?, clif.run_upstream()?, &expected)?);
    Ok(all)
}

pub fn measure() -> Result<Vec<Part>> {
    let names = programs::programs_in("vectors")?;
    let part = |(title, vectors)| {
        let each = names.par_iter().map(|name| ratios(name, vectors).with_context(|| name.clone()));
        let each: Vec<Vec<f64>> = each.collect::<Result<_>>()?;
        let line = |name: &str, ratios: &[f64]| -> Row {
            row![name].into_iter().chain(ratios.iter().copied().map(ratio)).collect()
        };
        let means = Vec::from_iter(
            (0..=TARGETS.len())
                .map(|column| geometric_mean(&Vec::from_iter(each.iter().map(|it| it[column])))),
        );
        let lines = names.iter().zip(&each).map(|(name, ratios)| line(name, ratios));
        let [first, second] = TARGETS.map(|target| format!("to native, {target}"));
        let header = row!["program", first, second, format!("to upstream, {}", TARGETS[0])];
        Ok(Part::of_performance(
            title,
            table(header, lines.chain([line(&format!("mean of {}", names.len()), &means)])),
        ))
    };
    [("explicit vectors", Vectors::Explicit), ("vectorised", Vectors::Automatic)]
        .into_iter()
        .map(part)
        .collect()
}
