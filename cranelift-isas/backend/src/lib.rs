//! The code generator that every ccgen target shares.
//!
//! A [`Backend`] is a machine's tables and its selection rules. It comes from a generated crate,
//! or from `ccgen_emit::load`, and compiles Cranelift functions to [`CompiledFunction`]s.

mod backend;
mod code;
mod compiled;
mod error;
mod finish;
pub mod helpers;
mod options;
pub mod rules;

pub use backend::Backend;
pub use ccgen_ir::machine::Machine;
pub use ccgen_ir::{Symbol, SymbolName};
pub use compiled::*;
pub use error::{Error, Reason};
pub use options::*;
