//! Compares ccgen with Cranelift's interpreter and back ends on random functions.

use ccgen_backend::{OptLevel, Options};
use ccgen_tests::TARGETS;
use ccgen_tests::random_clif::{
    Program, Subject, Upstream, programs, small_programs, vector_programs,
};
use ccgen_tests::targets::{model, pointer_type};
use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::ExitCode;

/// The programs in one run of `ccgen test`.
const BATCH: usize = 50;
/// The optimisation levels that batches take in turn.
const LEVELS: [(&str, OptLevel); 4] = [
    ("speed", OptLevel::Speed),
    ("none", OptLevel::None),
    ("speed", OptLevel::Speed),
    ("size", OptLevel::Size),
];

#[derive(clap::Args)]
pub struct Args {
    /// The targets; a description's path will do
    #[arg(long, default_values = TARGETS)]
    isa: Vec<String>,
    /// The functions for each target
    #[arg(long, default_value_t = 20_000)]
    functions: usize,
    /// The further functions for each target that compute with vectors
    #[arg(long, default_value_t = 2_000)]
    vector_functions: usize,
    /// The first program's seed
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// The failures after which a target is given up
    #[arg(long, default_value_t = 3)]
    most_failures: usize,
    /// Where shrunk failures and the lists of idle rules are written
    #[arg(long, default_value = "target/random-clif")]
    output: PathBuf,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    anyhow::ensure!(Upstream::for_vectors().is_some(), "the oracle for vectors needs its tools");
    let kinds =
        [programs(args.seed, args.functions), vector_programs(args.seed, args.vector_functions)];

    let mut clean = true;
    std::fs::create_dir_all(&args.output)?;
    for target in &args.isa {
        let small = model(target)
            .has_small_addresses()
            .then(|| [small_programs(args.seed, args.functions)]);
        let kinds = small.as_ref().map_or(&kinds[..], |it| it);
        let batches = || kinds.iter().flat_map(|programs| programs.chunks(BATCH));
        let name = std::path::Path::new(target).file_stem().unwrap_or_default().display();
        let subjects = LEVELS.map(|(level, _)| {
            let upstream = Upstream::new(target);
            let place = if upstream.is_some() { "qemu" } else { "sim" };
            Subject::new(target, &["--opt", level, "--on", place], upstream)
        });
        let (mut functions, mut failures) = (0, 0);
        for (batch, subject) in batches().zip(subjects.iter().cycle()) {
            functions += batch.iter().map(Program::function_count).sum::<usize>();
            let Some(failure) = subject.first_failure(batch) else { continue };
            let path = args.output.join(format!("{name}-{}.clif", failure.seed));
            std::fs::write(&path, failure.clif)?;
            println!("{target}: see {}", path.display());
            failures += 1;
            if failures == args.most_failures {
                break;
            }
        }
        println!("{target}: {functions} functions, {failures} batches with a difference");
        clean &= failures == 0;
        let (idle, rules) = idle_rules(target, batches())?;
        let path = args.output.join(format!("{name}-idle-rules.txt"));
        std::fs::write(&path, idle.concat())?;
        println!("{target}: {} of {rules} rules never fired; see {}", idle.len(), path.display());
    }
    Ok(if clean { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// The derived rules that no program uses, each with its line's number, and the number of all rules.
fn idle_rules<'a>(
    target: &str,
    batches: impl Iterator<Item = &'a [Program]>,
) -> anyhow::Result<(Vec<String>, usize)> {
    let loaded =
        ccgen_emit::load(model(target), None).map_err(|error| anyhow::anyhow!("{error:?}"))?;
    let (pointer, mut fired) = (pointer_type(target), BTreeSet::new());
    for (batch, &(_, opt_level)) in batches.zip(LEVELS.iter().cycle()) {
        let options = Options { opt_level, log_rules: true, verify: false, ..Options::default() };
        let text: String = batch.iter().map(|program| program.clif(pointer)).collect();
        for function in cranelift_reader::parse_functions(&text)? {
            // A function that does not compile has been reported already.
            let compiled = loaded.backend.compile(&function, &options);
            fired
                .extend(compiled.iter().flat_map(|compiled| &compiled.rules).map(|rule| rule.line));
        }
    }
    let rules: Vec<_> =
        (1..).zip(loaded.isle.lines()).filter(|(_, text)| text.starts_with("(rule")).collect();
    let idle = rules.iter().filter(|(line, _)| !fired.contains(line));
    Ok((idle.map(|(line, text)| format!("{line}: {text}\n")).collect(), rules.len()))
}
