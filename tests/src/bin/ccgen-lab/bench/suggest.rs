//! What the instructions that `ccgen suggest` proposes save on the benchmarks.

use super::page::{Part, row, table, timed};
use anyhow::{Context, Result, ensure};
use ccgen_tests::ccgen;
use ccgen_tests::counting::FLAT;
use ccgen_tests::programs::{self, NATIVE_TARGETS, output};
use std::path::PathBuf;
use std::time::Instant;

const FOR_EACH: &str = "4";
const FOR_ALL: &str = "8";

struct Measured {
    instructions: f64,
    cycles: f64,
    seconds: f64,
}

/// Has instructions proposed, and checks the description as a user would.
fn propose(modules: &[PathBuf], count: &str) -> Result<Measured> {
    let scratch = tempfile::tempdir()?;
    let (description, start) = (scratch.path().join("new.vadl"), Instant::now());
    let mut suggest = ccgen();
    suggest.args(["suggest", "--json", "--isa", NATIVE_TARGETS[0], "--count", count]).args(FLAT);
    let finished = suggest.args(modules).arg("-o").arg(&description).output()?;
    let seconds = start.elapsed().as_secs_f64();
    let messages = String::from_utf8_lossy(&finished.stderr);
    ensure!(finished.status.success() && messages.is_empty(), "{suggest:?}\n{messages}");
    output(ccgen().args(["test", "--isa"]).arg(&description))?;
    output(ccgen().args(["verify", "--rules-only", "--isa"]).arg(&description))?;
    let report: serde_json::Value = serde_json::from_slice(&finished.stdout)?;
    let share = |name: &str| report[name].as_f64().context("the report lacks a saving");
    Ok(Measured {
        instructions: share("instructions_saved")?,
        cycles: share("cycles_saved")?,
        seconds,
    })
}

fn percent(share: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}

pub fn measure(names: &[String]) -> Result<Vec<Part>> {
    let modules = names.iter().map(|name| programs::whole_program(name, None, "-O3"));
    let modules = modules.collect::<Result<Vec<_>>>()?;
    let mut each = Vec::new();
    for (name, module) in names.iter().zip(&modules) {
        let measured = propose(std::slice::from_ref(module), FOR_EACH)?;
        eprintln!("{name}: {} in {:.1} s", percent(measured.instructions), measured.seconds);
        each.push((name, measured));
    }
    each.sort_by(|a, b| a.1.instructions.total_cmp(&b.1.instructions));
    let mean = |of: fn(&Measured) -> f64| {
        percent(each.iter().map(|it| of(&it.1)).sum::<f64>() / each.len() as f64)
    };
    let [least, median, most] = [0, each.len() / 2, each.len() - 1]
        .map(|at| format!("{}, {}", percent(each[at].1.instructions), each[at].0));
    let slowest = each
        .iter()
        .max_by(|a, b| a.1.seconds.total_cmp(&b.1.seconds))
        .context("there is no program")?;
    let longest = format!("{:.0} s, {}", slowest.1.seconds, slowest.0);
    let all = propose(&modules, FOR_ALL)?;
    let (for_each, for_all) =
        (format!("{FOR_EACH} for each program"), format!("{FOR_ALL} for all together"));
    let rows = [
        row![
            for_each,
            names.len(),
            mean(|it| it.instructions),
            mean(|it| it.cycles),
            least,
            median,
            most,
            longest
        ],
        row![
            for_all,
            names.len(),
            percent(all.instructions),
            percent(all.cycles),
            "",
            "",
            "",
            format!("{:.0} s", all.seconds)
        ],
    ];
    let header = row![
        "proposals",
        "programs",
        "instructions saved",
        "cycles saved",
        "least",
        "median",
        "most",
        "longest search"
    ];
    Ok(vec![Part::of_page("docs/suggest.md", "suggest", timed(table(header, rows)))])
}
