//! All that the back end knows of a machine, beside its selection rules.
//!
//! The generator works these tables out once, and a generated crate stores them.

mod chains;
mod convention;
mod formula;
mod frame;
mod machine;
mod pairing;
mod peephole;
mod pipeline;
mod plan;
mod primitive;
mod query;
mod stored;
mod use_def;

pub use ccgen_ir::BankId;
pub use chains::*;
pub use convention::{CallingConvention, Link};
pub use formula::*;
pub use frame::*;
pub use machine::*;
pub use pairing::*;
pub use peephole::*;
pub use pipeline::*;
pub use plan::*;
pub use primitive::*;
pub use stored::Stored;
pub use use_def::*;
