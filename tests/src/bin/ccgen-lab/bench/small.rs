//! Instructions and bytes on the machines with 16-bit addresses, against clang's native code.

use super::page::{Part, Row, ratio, row, table};
use crate::profile::geometric_mean;
use anyhow::Result;
use ccgen::target::Target;
use ccgen_tests::programs::programs_in;
use ccgen_tests::small::TARGETS;
use ccgen_tests::small::benchmark::{Cost, Costs, Machine};
use rayon::prelude::*;

type Count = fn(Cost) -> u64;

const MEASURES: [(&str, Count); 2] =
    [("instructions", |it| it.instructions), ("bytes", |it| it.bytes)];

/// Measures the programs that are `chosen`, and then also shows each function; or else all of them.
pub fn measure(chosen: &[String]) -> Result<Vec<Part>> {
    let names = if chosen.is_empty() { programs_in("small")? } else { chosen.into() };
    let mut rows = Vec::from_iter(names.iter().map(|name| row![name]));
    let (mut header, mut means) =
        (row!["program"], [row![format!("mean of {}", names.len())], row!["mean without helpers"]]);
    for target in TARGETS {
        let machine = Machine::new(Target::load(target, None)?)?;
        let costs =
            names.par_iter().map(|name| machine.measure(name)).collect::<Result<Vec<_>>>()?;
        for (name, costs) in chosen.iter().zip(&costs) {
            println!("{name} on {target}\n{}", by_function(costs));
        }
        for (measure, count) in MEASURES {
            let ratios = |part: fn(&Costs) -> Cost| {
                let of = |[ours, native]: &[Costs; 2]| {
                    count(part(ours)) as f64 / count(part(native)) as f64
                };
                Vec::from_iter(costs.iter().map(of))
            };
            for ((row, own), [_, native]) in rows.iter_mut().zip(ratios(Costs::total)).zip(&costs) {
                row.push(format!("{} of {}", ratio(own), count(native.total())));
            }
            header.push(format!("{target} {measure}"));
            means[0].push(ratio(geometric_mean(&ratios(Costs::total))));
            means[1].push(ratio(geometric_mean(&ratios(Costs::without_helpers))));
        }
    }
    Ok(vec![Part::of_performance("small machines", table(header, rows.into_iter().chain(means)))])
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
