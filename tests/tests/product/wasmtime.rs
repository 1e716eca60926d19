//! Our aarch64 back end inside Wasmtime.

use ccgen_tests::wasmtime::Runtime;
use ccgen_tests::{programs, tool};
use rayon::prelude::*;

#[test]
fn the_stock_runtime_runs_what_wasmtime_compiles_with_our_back_end() {
    let tools = [programs::CLANG, "qemu-aarch64", "aarch64-linux-gnu-gcc", "python3"];
    if tools.iter().any(|name| tool(name).is_none()) {
        return;
    }
    let runtime = Runtime::build().unwrap();
    runtime.check_origin().unwrap();
    runtime.check_traps().unwrap();
    let own = programs::programs_in("benchmarks").unwrap();
    // These levels are those of the other tests, whose builds are kept.
    let mut all = vec![("sqlite", "-O0"), ("lua", "-O1")];
    all.extend(own.iter().map(|name| (name.as_str(), "-O3")));
    all.par_iter()
        .with_max_len(1)
        .for_each(|(name, level)| runtime.check_program(name, level).expect(name));
}
