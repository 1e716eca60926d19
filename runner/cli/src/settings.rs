//! The options of every command that compiles.

use clap::ValueEnum;
use std::num::NonZeroUsize;

/// Deeply nested inputs are walked recursively, here and in Cranelift.
pub(crate) const STACK_BYTES: usize = 64 << 20;

/// How to compile.
#[derive(clap::Args, Clone, Debug, Default)]
#[command(next_help_heading = "Compilation")]
pub struct Settings {
    /// What to optimise for
    #[arg(long, value_enum, default_value_t)]
    pub opt: Opt,
    /// How far WebAssembly is trusted
    #[arg(long, value_enum, default_value_t)]
    pub memory: MemoryMode,
    /// The address at which WebAssembly's memory starts
    #[arg(long, value_name = "ADDRESS", value_parser = parse_size)]
    pub memory_base: Option<u64>,
    /// The size to which WebAssembly's memory may grow, such as 64M; if it starts larger, only this much exists
    #[arg(long, value_name = "BYTES", value_parser = parse_size)]
    pub max_memory: Option<u64>,
    /// Make WebAssembly trap after about this many operations
    #[arg(long, value_name = "N", value_parser = parse_size)]
    pub fuel: Option<u64>,
    /// Use float instructions that depart from IEEE 754
    #[arg(long)]
    pub inexact_floats: bool,
    /// Keep instructions in their order; on an exposed pipeline, issue one at a time and pad every wait
    #[arg(long)]
    pub no_schedule: bool,
    /// Check the IR after each pass and the register allocation, which slows compilation
    #[arg(long)]
    pub check_allocation: bool,
    /// The number of threads [default: one a core]
    #[arg(long, short, value_name = "N")]
    pub jobs: Option<NonZeroUsize>,
    /// The phase after which to print each function. Only `lower` offers it.
    #[arg(skip)]
    pub dump: Option<String>,
}

/// What `--dump` takes for all phases.
pub(crate) const EVERY_PHASE: &str = "all";

/// What to optimise for.
#[derive(ValueEnum, Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Opt {
    /// Code that follows the input
    None,
    /// Few cycles
    #[default]
    Speed,
    /// Few bytes
    Size,
}

/// How far WebAssembly is trusted.
#[derive(ValueEnum, Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum MemoryMode {
    /// Keep every guarantee of WebAssembly
    #[default]
    Checked,
    /// Drop the checks on memory, stack and indirect calls
    Flat,
}

impl Settings {
    /// Starts the threads that compile.
    pub(crate) fn start_threads(&self) -> anyhow::Result<()> {
        const MOST_THREADS: usize = 256;
        let threads = self.jobs.map_or(0, |jobs| jobs.get().min(MOST_THREADS));
        // Dumps come in the order of the functions.
        let threads = if self.dump.is_some() { 1 } else { threads };
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).stack_size(STACK_BYTES);
        Ok(pool.build_global()?)
    }
}

/// A decimal or `0x` number, perhaps with `_` between digits and `K`, `M` or `G` after them.
pub(crate) fn parse_size(text: &str) -> Result<u64, String> {
    let digits = text.to_lowercase().replace('_', "");
    let units = [('k', 1 << 10), ('m', 1 << 20), ('g', 1 << 30)];
    let scaled = units.into_iter().find_map(|(unit, by)| Some((digits.strip_suffix(unit)?, by)));
    let (digits, scale) = scaled.unwrap_or((&digits, 1));
    let number = match digits.strip_prefix("0x") {
        Some(hex) => u64::from_str_radix(hex, 16),
        None => digits.parse(),
    };
    let number = number.ok().and_then(|number| number.checked_mul(scale));
    number.ok_or_else(|| "expected a number such as 4096, 0x1000 or 4K".into())
}
