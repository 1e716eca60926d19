//! Support for the whole-product tests, campaigns and benchmarks.

pub mod assembly_mutation;
pub mod baseline;
pub mod campaign;
pub mod command;
pub mod counting;
pub mod deletion;
pub mod description_mutation;
pub mod environment;
mod folder;
pub mod helper_oracle;
pub mod mutants;
pub mod narrowing;
pub mod planted;
pub mod programs;
pub mod random_clif;
pub mod scheduling;
pub mod shapes;
pub mod signatures;
pub mod small;
pub mod targets;
pub mod toolchains;
pub mod upstream;
pub mod validation;
pub mod wasmtime;

pub use command::{Finished, Run, ccgen};
pub use environment::{outside_target, repository, shared, skip, tool};
pub use folder::Folder;

/// The built-in targets.
pub const TARGETS: [&str; 6] = ["rv32im", "rv64im", "aarch64", "tricore", "reisc", "ftmx"];
