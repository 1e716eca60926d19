//! `ccgen-lab fuzz`.

use anyhow::Result;
use ccgen::target::Description;
use ccgen_object::Format;
use ccgen_tests::assembly_mutation;
use ccgen_tests::description_mutation::{self, Stage};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::ExitCode;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::{Duration, Instant};

const ASSEMBLY_BATCH: usize = 50;
const MOST_SEED_TIME: Duration = Duration::from_secs(30);

/// Feeds damaged inputs to what reads them, and looks for panics and hangs
#[derive(clap::Args)]
pub struct Args {
    /// What to damage
    input: Input,
    /// How long to run
    #[arg(long, default_value = "600")]
    seconds: u64,
    /// The first seed
    #[arg(long, default_value = "10000")]
    seed: u64,
}

#[derive(clap::ValueEnum, Clone, Copy)]
enum Input {
    /// Assembly and ELF, for the assembler, the disassembler and the linker
    Assembly,
    /// VADL, for the front end, the generator and the back end
    Descriptions,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let (mut tried, mut accepted) = (0, 0);
    let panics = match args.input {
        Input::Assembly => {
            let load = |name| Description::load(name, None);
            let names = Vec::from_iter(ccgen_isa_specs::targets().map(|it| it.name));
            let descriptions = names.iter().copied().map(load).collect::<Result<Vec<_>>>()?;
            let formats =
                Vec::from_iter(descriptions.iter().map(|it| Format::for_description(&it.isa)));
            each_seed(args, |seed| {
                let index = seed as usize % names.len();
                accepted +=
                    assembly_mutation::run(&formats[index], names[index], seed, ASSEMBLY_BATCH).0;
                tried += ASSEMBLY_BATCH;
            })
        }
        Input::Descriptions => each_seed(args, |seed| {
            let text = description_mutation::mutant(seed);
            accepted +=
                usize::from(description_mutation::exercise(&text, Stage::Compiler) != Stage::Text);
            tried += 1;
        }),
    };
    println!("{tried} mutants, of which {accepted} were accepted; {panics} panics and no hang");
    Ok(if panics == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Gives the number of seeds that panic. One that hangs ends the process.
fn each_seed(args: &Args, mut exercise: impl FnMut(u64)) -> usize {
    let (announce, announced) = channel();
    std::thread::spawn(move || {
        let mut current = 0;
        loop {
            match announced.recv_timeout(MOST_SEED_TIME) {
                Ok(seed) => current = seed,
                Err(RecvTimeoutError::Disconnected) => return,
                Err(RecvTimeoutError::Timeout) => {
                    println!("seed {current} hangs");
                    std::process::exit(1);
                }
            }
        }
    });
    let start = Instant::now();
    let seeds = (args.seed..).take_while(|_| start.elapsed().as_secs() < args.seconds);
    let panics = |&seed: &u64| {
        announce.send(seed).expect("the watcher lives");
        catch_unwind(AssertUnwindSafe(|| exercise(seed))).is_err()
    };
    seeds.filter(panics).inspect(|seed| println!("seed {seed} panics")).count()
}
