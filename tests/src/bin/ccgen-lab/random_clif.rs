//! Compares ccgen with Cranelift's interpreter and back ends on random functions.

use ccgen_tests::TARGETS;
use ccgen_tests::random_clif::{Program, Subject, Upstream, programs};
use std::path::PathBuf;
use std::process::ExitCode;

/// The programs in one run of `ccgen test`.
const BATCH: usize = 100;

#[derive(clap::Args)]
pub struct Args {
    /// The targets; a description's path will do
    #[arg(long, default_values = TARGETS)]
    isa: Vec<String>,
    /// The functions for each target
    #[arg(long, default_value_t = 20_000)]
    functions: usize,
    /// The first program's seed
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// The failures after which a target is given up
    #[arg(long, default_value_t = 3)]
    most_failures: usize,
    /// Where shrunk failures are written
    #[arg(long, default_value = "target/random-clif")]
    failures: PathBuf,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (programs, mut clean) = (programs(args.seed, args.functions), true);
    for target in &args.isa {
        let subjects = ["speed", "none", "speed", "size"].map(|level| {
            let upstream = Upstream::new(target);
            let place = if upstream.is_some() { "qemu" } else { "sim" };
            Subject::new(target, &["--opt", level, "--on", place], upstream)
        });
        let (mut functions, mut failures) = (0, 0);
        for (batch, subject) in programs.chunks(BATCH).zip(subjects.iter().cycle()) {
            functions += batch.iter().map(Program::function_count).sum::<usize>();
            let Some(failure) = subject.first_failure(batch) else { continue };
            let name = std::path::Path::new(target).file_stem().unwrap_or_default().display();
            let path = args.failures.join(format!("{name}-{}.clif", failure.seed));
            std::fs::create_dir_all(&args.failures)?;
            std::fs::write(&path, failure.clif)?;
            println!("{target}: see {}", path.display());
            failures += 1;
            if failures == args.most_failures {
                break;
            }
        }
        println!("{target}: {functions} functions, {failures} batches with a difference");
        clean &= failures == 0;
    }
    Ok(if clean { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
