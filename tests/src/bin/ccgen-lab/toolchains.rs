//! Every benchmark, between our tools and those of GCC and LLVM.

use anyhow::Result;
use ccgen_tests::programs;
use ccgen_tests::toolchains::{self, TOOLCHAINS};
use std::process::ExitCode;

/// Assembles and links what GCC and clang write, and gives our text and objects to LLVM's tools
#[derive(clap::Args)]
pub struct Args {
    /// How GCC and clang optimise
    #[arg(long, default_value = "-O2", allow_hyphen_values = true)]
    level: String,
    /// Only these targets
    #[arg(long)]
    isa: Vec<String>,
    /// The benchmarks; by default all but the libraries
    programs: Vec<String>,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let all = programs::programs_in("benchmarks")?;
    let names = if args.programs.is_empty() { &all } else { &args.programs };
    let names = Vec::from_iter(names.iter().map(String::as_str));
    let is_wanted = |isa: &str| args.isa.is_empty() || args.isa.iter().any(|it| it == isa);
    let mut failures = 0;
    let mut report =
        |what: String, check: &(dyn Fn() -> Option<()> + std::panic::RefUnwindSafe)| {
            let passes = matches!(std::panic::catch_unwind(check), Ok(Some(())));
            println!(
                "{what}: {}",
                if passes { format!("{} programs pass", names.len()) } else { "FAILED".into() }
            );
            failures += u32::from(!passes);
        };
    for it in TOOLCHAINS.iter().filter(|it| is_wanted(it.isa)) {
        report(format!("{} from {} {}", it.isa, it.compiler, it.flags), &|| {
            it.check(&args.level, &names)
        });
    }
    for (isa, flags) in toolchains::machines().filter(|it| is_wanted(it.0)) {
        let check =
            || names.iter().try_for_each(|name| toolchains::llvm_reads_ours(isa, flags, name));
        report(format!("{isa} to LLVM"), &check);
    }
    Ok(if failures == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
