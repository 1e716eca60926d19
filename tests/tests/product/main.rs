//! Tests of the whole product, one module a topic, in one binary so that it is linked once.

mod aarch64_forms;
mod arithmetic;
mod assembly;
mod awkward_names;
mod branch_ranges;
mod commands;
mod docs;
mod embedding;
mod files;
mod forms;
mod help;
mod instruction_oracles;
mod machines;
mod random_clif;
mod reisc;
mod renaming;
mod runtests;
mod sandbox;
mod scheduling;
mod simulator;
mod toolchain;
mod tricore;
mod verification;
mod webassembly;
