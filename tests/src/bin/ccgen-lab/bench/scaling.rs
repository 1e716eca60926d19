//! How the compiler's time and memory grow with its input, and shrink with threads.

use super::cost::Cost;
use super::page::{Part, row, table, timed};
use anyhow::{Context, Result, ensure};
use ccgen_tests::Folder;
use ccgen_tests::programs::{self, NATIVE_TARGETS};
use ccgen_tests::shapes::{self, Growing};

/// The cost of `ccgen lower`, and the executable.
fn compile(wasm: &[u8], jobs: u32) -> Result<(Cost, Vec<u8>)> {
    let folder = Folder::default();
    folder.write("module", wasm);
    let line =
        format!("lower --emit exe --isa {} --jobs {jobs} module -o program", NATIVE_TARGETS[0]);
    Ok((Cost::of(&folder, &line, 0)?, folder.read("program")))
}

pub fn measure(names: &[String]) -> Result<Vec<Part>> {
    let read = |name| Ok((name, std::fs::read(programs::whole_program(name, None, "-O3")?)?));
    let modules: Vec<_> = names.iter().map(|name| read(name.as_str())).collect::<Result<_>>()?;
    let (name, wasm) = modules.iter().max_by_key(|it| it.1.len()).context("no benchmark")?;
    let ((one, bytes), (two, same_bytes)) = (compile(wasm, 1)?, compile(wasm, 2)?);
    ensure!(bytes == same_bytes, "two threads make other bytes of {name} than one");
    let faster = format!("{:.2} times as fast, the same bytes", one.0 / two.0);
    let mut rows = vec![row![format!("{name}, one thread and two"), one, two, faster]];

    let functions = Growing { name: "functions", text: shapes::many_functions, size: 1000 };
    for Growing { name, text, size } in [functions].into_iter().chain(shapes::GROWING) {
        let cost = |size| anyhow::Ok(compile(&shapes::binary(&text(size))?, 1)?.0);
        let (from, to) = (cost(size)?, cost(10 * size)?);
        let change =
            format!("{:.1} times the time, {:.1} times the memory", to.0 / from.0, to.1 / from.1);
        rows.push(row![format!("{size} {name}, and {}", 10 * size), from, to, change]);
    }
    let header = row!["input", "first", "second", "change"];
    Ok(vec![Part::of_performance("scaling", timed(table(header, rows)))])
}
