//! The code generator that every ccgen target shares.
//!
//! A [`Backend`] is a machine's tables and its selection rules. It comes from a generated crate,
//! or from `ccgen_emit::load`, and compiles Cranelift functions to [`CompiledFunction`]s.

mod backend;
mod compiled;
mod context;
mod emit;
mod error;
pub mod format1;
mod frame;
pub mod helpers;
mod isel;
mod layout;
mod legalise;
mod linearise;
mod lists;
#[doc(hidden)]
pub mod midend;
mod mir;
mod opt;
mod options;
mod peephole;
mod prepare;
mod regalloc;
mod reorder;
pub mod rules;
mod schedule;
pub mod selection;
mod translate;
mod triple;
mod unpair;

pub use backend::Backend;
pub use ccgen_analysis::INTRINSIC_PREFIX;
pub use ccgen_ir::{Symbol, SymbolName};
pub use compiled::*;
pub use cranelift_codegen;
pub use error::{Error, Reason};
pub use format1::Machine;
pub use options::*;
#[doc(hidden)]
pub use prepare::prepare;
pub use triple::runs_on;
