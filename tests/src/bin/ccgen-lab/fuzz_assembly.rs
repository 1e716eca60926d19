//! `ccgen-lab fuzz-assembly`.

use anyhow::{Result, ensure};
use ccgen::target::Description;
use ccgen_object::Format;
use ccgen_tests::{TARGETS, assembly_mutation};
use std::process::ExitCode;
use std::time::{Duration, Instant};

const BATCH: usize = 50;
const MOST_BATCH_TIME: Duration = Duration::from_secs(30);

/// Feeds mutated assembly and ELF to the assembler, the disassembler and the linker
#[derive(clap::Args)]
pub struct Args {
    /// How long to run
    #[arg(long, default_value = "600")]
    seconds: u64,
    /// The first seed
    #[arg(long, default_value = "1000")]
    seed: u64,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let descriptions = TARGETS
        .into_iter()
        .map(|name| Description::load(name, None))
        .collect::<Result<Vec<_>>>()?;
    let formats = Vec::from_iter(descriptions.iter().map(|it| Format::new(&it.isa)));
    let (start, mut accepted, mut tried) = (Instant::now(), 0, 0);
    for seed in (args.seed..).take_while(|_| start.elapsed().as_secs() < args.seconds) {
        let (index, begun) = (seed as usize % TARGETS.len(), Instant::now());
        let batch = || assembly_mutation::run(&formats[index], TARGETS[index], seed, BATCH);
        let counts = std::panic::catch_unwind(std::panic::AssertUnwindSafe(batch));
        ensure!(counts.is_ok() && begun.elapsed() < MOST_BATCH_TIME, "seed {seed} panics or hangs");
        (accepted, tried) = (accepted + counts.map_or(0, |counts| counts.0), tried + BATCH);
    }
    println!("{tried} mutants, of which {accepted} assembled; no panic and no hang");
    Ok(ExitCode::SUCCESS)
}
