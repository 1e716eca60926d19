//! Wasmtime with our back end, against Wasmtime with upstream's and with its interpreter.

use super::page::{Part, ratio, row, table};
use crate::profile::geometric_mean;
use anyhow::{Result, ensure};
use ccgen_tests::programs::{self, output};
use ccgen_tests::wasmtime::board::{self, Board};
use ccgen_tests::wasmtime::in_process::{ARCHITECTURES, Embedder};
use ccgen_tests::{Folder, counting};
use object::{Object, ObjectSection, SectionKind};
use rayon::prelude::*;
use std::path::Path;

/// What a program prints, and its instructions.
type Outcome = (String, u64);

/// The instructions of loading and instantiating the module are taken off.
fn in_process(embedder: &Embedder, wasm: &Path, side: &str) -> Result<Outcome> {
    let folder = Folder::default();
    let code = folder.path("it.cwasm");
    output(embedder.command(side, "compile").arg(wasm).arg(&code))?;
    let count = |command| {
        let arguments = [&embedder.arguments(side, command)[..], std::slice::from_ref(&code)];
        counting::with_plugin(embedder.qemu(), &arguments.concat(), false)
    };
    let (run, load) = (count("run")?, count("load")?);
    Ok((run.output, run.instructions - load.instructions))
}

/// Our instructions over the other side's, for each program. `run` is told whether it is for ours.
fn compare(
    names: &[String],
    run: impl Fn(&Path, bool) -> Result<Outcome> + Sync,
) -> Result<Vec<f64>> {
    let one = |name: &String| {
        let wasm = programs::whole_program(name, None, "-O3")?;
        let (ours, theirs) = (run(&wasm, true)?, run(&wasm, false)?);
        ensure!(!ours.0.is_empty() && ours.0 == theirs.0, "{name} prints {ours:?} and {theirs:?}");
        eprintln!("{name}: {} over {}", ours.1, theirs.1);
        Ok(ours.1 as f64 / theirs.1 as f64)
    };
    names.par_iter().with_max_len(1).map(one).collect()
}

/// The flash and the RAM of the example's firmware.
fn firmware() -> Result<String> {
    let printed = board::run_example()?;
    let heap = printed.rsplit("heap: ").next().unwrap_or_default().trim();
    let bytes = std::fs::read(board::example_firmware())?;
    let file = object::File::parse(&*bytes)?;
    let size = |name| file.section_by_name(name).map_or(0, |it| it.size());
    let loaded =
        file.sections().filter(|it| matches!(it.kind(), SectionKind::Text | SectionKind::Data));
    let flash = loaded.map(|it| it.size()).sum::<u64>().div_ceil(1024);
    let (stack, variables) = (size(".stack") / 1024, size(".data") + size(".bss"));
    Ok(format!(
        "The firmware takes {flash} KiB of flash, its module included. In RAM it has {variables} bytes of variables, a stack of\n\
         {stack} KiB, and {heap} of heap, of which the module's memory is 64 KiB.\n"
    ))
}

pub fn measure(names: &[String]) -> Result<Vec<Part>> {
    let mut rows = Vec::new();
    let mut add = |heading: String, ratios: Vec<f64>| {
        let mut ranked = Vec::from_iter(ratios.into_iter().zip(names));
        ranked.sort_by(|x, y| x.0.total_cmp(&y.0));
        let (floats, integers): (Vec<_>, Vec<_>) =
            ranked.iter().partition(|it| programs::FLOAT_PROGRAMS.contains(&it.1.as_str()));
        let precise = |it: f64| if it < 0.1 { format!("{it:.3}") } else { ratio(it) };
        let mean = |all: Vec<(f64, _)>| {
            let ratios = Vec::from_iter(all.iter().map(|it| it.0));
            format!("{} ({})", precise(geometric_mean(&ratios)), ratios.len())
        };
        let named = |(it, name): (f64, &String)| format!("{} (`{name}`)", precise(it));
        let (best, worst) = (named(ranked[0]), named(ranked[ranked.len() - 1]));
        rows.push(row![heading, mean(integers), mean(floats), best, worst]);
    };
    for architecture in ARCHITECTURES {
        let embedder = Embedder::build(architecture, true)?;
        let side = |is_ours| if is_ours { "ours" } else { "upstream" };
        let ratios = compare(names, |wasm, is_ours| in_process(&embedder, wasm, side(is_ours)))?;
        add(format!("upstream's back end, on {architecture}"), ratios);
    }
    let board = Board::build()?;
    let ratios = compare(names, |wasm, is_ours| board.run_program(wasm, !is_ours))?;
    add("Pulley, on bare-metal RV32".into(), ratios);
    let header =
        row!["our instructions over", "integer programs", "programs of floats", "best", "worst"];
    let page = "docs/embedding.md";
    Ok(vec![
        Part::of_page(page, "wasmtime", table(header, rows)),
        Part::of_page(page, "rv32", firmware()?),
    ])
}
