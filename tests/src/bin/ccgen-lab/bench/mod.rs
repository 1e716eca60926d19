//! Measures the quality of the code and the speed of the tools, for `docs/performance.md` and the
//! README.

mod allocator;
mod code;
pub mod compile_time;
mod cost;
mod descriptions;
mod page;
mod scaling;
mod simulator;
mod small;
mod suggest;
mod targets;
mod vectors;
mod wasm2c;
mod wasmtime;

use anyhow::Result;
use ccgen_tests::programs;
use clap::ValueEnum;
use std::process::ExitCode;

/// Measures the figures of docs/performance.md and the README, and writes them there
#[derive(clap::Args)]
pub struct Args {
    /// What to measure [default: everything]
    #[arg(value_enum)]
    sections: Vec<Section>,
    /// Use only this benchmark, and print the figures without writing them; may be repeated
    #[arg(long = "program", value_name = "NAME")]
    programs: Vec<String>,
}

#[derive(ValueEnum, Clone, Copy)]
enum Section {
    /// Instructions and bytes, against clang and upstream Cranelift
    Code,
    /// Instructions, cycles and bytes on the targets that have no other compiler
    Targets,
    /// Instructions and bytes on the machines with 16-bit addresses, against clang
    Small,
    /// A checked library against wasm2c, and the cost of fuel
    Wasm2c,
    /// Wasmtime with our back end, against upstream's and Pulley
    Wasmtime,
    /// Instructions of the vector programs, against clang and upstream Cranelift
    Vectors,
    /// Compile time, against upstream Cranelift
    CompileTime,
    /// Instructions and compile time with our register allocator, against regalloc2
    Allocator,
    /// The simulator's time, against QEMU
    Simulator,
    /// What proposed instructions save
    Suggest,
    /// The cost of large inputs
    Scaling,
    /// The cost of making a compiler from a description, and of refusing an input
    Descriptions,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let is_whole = args.programs.is_empty();
    let names = &if is_whole { programs::benchmarks()? } else { args.programs.clone() };
    let sections =
        if args.sections.is_empty() { Section::value_variants() } else { &args.sections };
    for section in sections {
        // It has programs of its own.
        if matches!(section, Section::Small) && !is_whole && args.sections.is_empty() {
            continue;
        }
        let parts = match section {
            Section::Code => code::measure(names),
            Section::Targets => targets::measure(names),
            Section::Small => small::measure(&args.programs),
            Section::Wasm2c => wasm2c::measure(names),
            Section::Wasmtime => wasmtime::measure(names),
            Section::Vectors => vectors::measure(),
            Section::CompileTime => compile_time::measure(names),
            Section::Allocator => allocator::measure(names),
            Section::Simulator => simulator::measure(names),
            Section::Suggest => suggest::measure(names),
            Section::Scaling => scaling::measure(names),
            Section::Descriptions => descriptions::measure(),
        };
        for part in parts? {
            println!("{}", part.text);
            if is_whole {
                part.write()?;
            }
        }
    }
    Ok(ExitCode::SUCCESS)
}
