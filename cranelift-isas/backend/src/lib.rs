//! The code generator that every ccgen target shares.
//!
//! A [`Backend`] is a machine's tables and its selection rules. It comes from a generated crate,
//! or from `ccgen_emit::load`, and compiles Cranelift functions to [`CompiledFunction`]s.

mod allocate;
mod arrange;
mod backend;
mod calling;
mod code;
mod compact;
mod compiled;
mod context;
mod copies;
mod encode;
mod error;
mod expand;
mod finish;
pub mod format1;
mod frame;
mod glue;
mod guard;
pub mod helpers;
mod layout;
mod legalise;
mod linearise;
mod lists;
mod memo;
#[doc(hidden)]
pub mod midend;
mod opt;
mod options;
mod registers;
pub mod rules;
mod select;
pub mod selection;
mod snippets;
mod tails;
mod translate;
mod triple;
mod vcode;
mod writer;

pub use backend::Backend;
pub use ccgen_ir::{Symbol, SymbolName};
pub use compiled::*;
pub use cranelift_codegen;
pub use error::{Error, Reason};
pub use format1::Machine;
pub use options::*;
pub use triple::runs_on;
