//! What the benchmarks cost, in the simulator, on the targets that have no other compiler.

use super::code::Native;
use super::page::{Part, Row, ratio, row, table};
use crate::profile::geometric_mean;
use anyhow::{Result, ensure};
use ccgen_tests::TARGETS;
use ccgen_tests::counting::{self, FLAT};
use ccgen_tests::programs::{self, FLOAT_PROGRAMS, NATIVE_TARGETS};
use rayon::prelude::*;

/// Instructions, cycles and code bytes.
type Counts = [u64; 3];

/// The first native target, as a yardstick, and then the others.
fn targets() -> Vec<&'static str> {
    TARGETS.into_iter().filter(|target| !NATIVE_TARGETS[1..].contains(target)).collect()
}

fn simulate(name: &str) -> Result<Vec<Counts>> {
    eprintln!("simulating {name}");
    let module = programs::whole_program(name, None, "-O3")?;
    let expected = Native::of(name, NATIVE_TARGETS[0], "-O3")?.output;
    let on = |target| {
        let run = counting::in_simulator(target, &module, &FLAT)?;
        ensure!(run.output == expected, "{name} prints {:?} on {target}", run.output);
        Ok([run.instructions, run.cycles, run.code_bytes])
    };
    targets().into_iter().map(on).collect()
}

pub fn measure(names: &[String]) -> Result<Vec<Part>> {
    let all = names.par_iter().with_max_len(1).map(|name| Ok((name.as_str(), simulate(name)?)));
    let all: Vec<_> = all.collect::<Result<_>>()?;
    let each = all.iter().map(|(name, counts)| -> Row {
        let cell = |[a, b, c]: &Counts| format!("{} / {} / {c}", a / 1000, b / 1000);
        row![name].into_iter().chain(counts.iter().map(cell)).collect()
    });
    let means = [("integer", false), ("float", true)].into_iter().filter_map(|(kind, floats)| {
        let group = all.iter().filter(|it| FLOAT_PROGRAMS.contains(&it.0) == floats);
        let group = Vec::from_iter(group.map(|it| &it.1));
        let mean = |target: usize, which: usize| {
            let ratios = group.iter().map(|it| it[target][which] as f64 / it[0][which] as f64);
            ratio(geometric_mean(&Vec::from_iter(ratios)))
        };
        let cells =
            (0..targets().len()).map(|it| [0, 1, 2].map(|which| mean(it, which)).join(" / "));
        let label = format!("mean of {} {kind} programs, to {}", group.len(), targets()[0]);
        (!group.is_empty()).then(|| row![label].into_iter().chain(cells).collect())
    });
    let header = ["program"].into_iter().chain(targets()).map(String::from).collect();
    Ok(vec![Part::of_performance("targets", table(header, each.chain(means)))])
}
