//! Instructions and bytes on the machines with 16-bit addresses, against clang's native code.

use super::page::{Part, Row, ratio, row, table};
use crate::profile::geometric_mean;
use anyhow::Result;
use ccgen_tests::programs::programs_in;
use ccgen_tests::small::TARGETS;
use ccgen_tests::small::benchmark::{Costs, Machine};
use rayon::prelude::*;

/// Measures the programs that are `chosen`, and then also shows each function; or else all of them.
pub fn measure(chosen: &[String]) -> Result<Vec<Part>> {
    let names = if chosen.is_empty() { programs_in("small")? } else { chosen.into() };
    let mut rows = Vec::from_iter(names.iter().map(|name| row![name]));
    let (mut header, mut means) = (row!["program"], row![format!("mean of {}", names.len())]);
    for target in TARGETS {
        let machine = Machine::new(target)?;
        let costs =
            names.par_iter().map(|name| machine.measure(name)).collect::<Result<Vec<_>>>()?;
        for (name, costs) in chosen.iter().zip(&costs) {
            println!("{name} on {target}\n{}", by_function(costs));
        }
        let totals = Vec::from_iter(costs.iter().map(|it| it.each_ref().map(Costs::total)));
        let instructions = Vec::from_iter(totals.iter().map(|it| it.map(|it| it.instructions)));
        let bytes = Vec::from_iter(totals.iter().map(|it| it.map(|it| it.bytes)));
        for (measure, counts) in [("instructions", instructions), ("bytes", bytes)] {
            let ratios =
                Vec::from_iter(counts.iter().map(|&[ours, native]| ours as f64 / native as f64));
            for ((row, &own), [_, native]) in rows.iter_mut().zip(&ratios).zip(counts) {
                row.push(format!("{} of {native}", ratio(own)));
            }
            header.push(format!("{target} {measure}"));
            means.push(ratio(geometric_mean(&ratios)));
        }
    }
    Ok(vec![Part::of_performance("small machines", table(header, rows.into_iter().chain([means])))])
}

fn by_function(sides: &[Costs; 2]) -> String {
    let rows = ["ccgen", "clang"].into_iter().zip(sides).flat_map(|(side, costs)| {
        costs
            .0
            .iter()
            .map(move |(name, cost)| -> Row { row![side, name, cost.instructions, cost.bytes] })
    });
    table(row!["compiler", "function", "instructions", "bytes"], rows)
}
