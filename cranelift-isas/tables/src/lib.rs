//! All that the back end knows of a machine, beside its selection rules.
//!
//! The generator works these tables out once, and a generated crate stores them.

mod convention;
mod machine;
mod plan;
mod stored;

pub use ccgen_ir::BankId;
pub use convention::{CallingConvention, Link};
pub use machine::*;
pub use plan::*;
pub use stored::Stored;
