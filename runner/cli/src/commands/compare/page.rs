//! A comparison as a page.

use super::{MEASURES, Run, change, geometric_mean, ratio};
use crate::page::{Cell, Page};
use std::collections::BTreeMap;

/// How many functions, and how many instructions, are listed for each program.
const MOST_ROWS: usize = 12;

/// `runs` has, for each input, one run on each of so many targets.
pub fn write(runs: &[Run], targets: usize) -> String {
    let names = Vec::from_iter(runs[..targets].iter().map(|run| run.isa.as_str()));
    let mut page = Page::new(&names.join(" against "));
    page.section("Costs", "Changes are against the first target. Each bar is as long as its figure, within one program.");
    let mut rows = Vec::new();
    for group in runs.chunks(targets) {
        rows.push(vec![Cell::Code(group[0].input.clone())]);
        rows.extend(group.iter().enumerate().map(|(place, run)| {
            let cells = MEASURES.iter().flat_map(|&(_, of)| {
                let most = group.iter().map(|it| of(&it.report)).max().unwrap_or(0).max(1);
                let label = if place > 0 { change(ratio(of, group, place)) } else { String::new() };
                [
                    Cell::Number(of(&run.report)),
                    Cell::Bar(of(&run.report) as f64 / most as f64, label),
                ]
            });
            [Cell::Code(run.isa.clone())].into_iter().chain(cells).collect()
        }));
    }
    rows.extend(
        (runs.len() > targets && targets > 1).then(|| vec![Cell::Code("geometric mean".into())]),
    );
    for place in (1..targets).filter(|_| runs.len() > targets) {
        let mean = |of| Cell::Figure(change(geometric_mean(of, runs, targets, place)));
        let cells = MEASURES.iter().flat_map(|&(_, of)| [Cell::Figure(String::new()), mean(of)]);
        rows.push([Cell::Code(names[place].into())].into_iter().chain(cells).collect());
    }
    let headings = MEASURES.iter().flat_map(|measure| [measure.0, ""]);
    page.table(&Vec::from_iter(["target"].into_iter().chain(headings)), rows);

    for group in runs.chunks(targets) {
        page.section(&group[0].input, "The instructions executed on each target.");
        breakdown(&mut page, "function", &names, group, |run| &run.report.by_function);
        breakdown(&mut page, "instruction", &names, group, |run| &run.report.by_instruction);
        breakdown(&mut page, "new instruction", &names, group, |run| &run.new_instructions);
    }
    page.finish()
}

/// The largest counts of any target, side by side.
fn breakdown(
    page: &mut Page,
    heading: &str,
    names: &[&str],
    group: &[Run],
    of: impl Fn(&Run) -> &BTreeMap<String, u64>,
) {
    let count = |run, key: &str| of(run).get(key).copied().unwrap_or(0);
    let most = |key: &str| group.iter().map(|run| count(run, key)).max().unwrap_or(0);
    let mut keys = Vec::from_iter(group.iter().flat_map(|run| of(run).keys()));
    keys.sort_by_key(|&key| (std::cmp::Reverse(most(key)), key));
    keys.dedup();
    let Some(largest) = keys.first().map(|key| most(key).max(1)) else { return };
    let row = |key: &&String| {
        let bar = |run| {
            Cell::Bar(
                count(run, key) as f64 / largest as f64,
                crate::page::grouped(count(run, key)),
            )
        };
        [Cell::Code(key.to_string())].into_iter().chain(group.iter().map(bar)).collect()
    };
    page.table(&[&[heading], names].concat(), keys.iter().take(MOST_ROWS).map(row));
}
