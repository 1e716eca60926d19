//! Random descriptions run random programs, interpreted and compiled.

mod author;
mod compiled;
mod evaluator;

/// The seeds of a test. `CCGEN_SEEDS=N` makes it so many times longer.
fn seeds(count: u64) -> std::ops::Range<u64> {
    0..count * std::env::var("CCGEN_SEEDS").map_or(1, |times| times.parse().unwrap())
}

/// Checks that compiled code was put to the test, on a host that has any.
fn assert_compiled(instructions: u64, least: u64) {
    if cfg!(any(target_arch = "x86_64", target_arch = "aarch64", target_arch = "riscv64")) {
        assert!(
            instructions >= least,
            "only {instructions} instructions ran compiled, not {least}"
        );
    } else {
        eprintln!("skipped: this host only interprets");
    }
}
