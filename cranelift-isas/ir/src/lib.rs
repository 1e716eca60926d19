//! The register-width IR of ccgen.
//!
//! The IR is Cranelift IR after legalisation: the same operations under the same names, on only
//! the widths that the machine's registers have. Programs and instruction behaviours are both
//! brought into it by one simplifier, so that the two meet in the same canonical forms.

mod builder;
mod evaluate;
mod function;
mod known;
mod op;
mod simplify;

pub use builder::*;
pub use evaluate::*;
pub use function::*;
pub use known::*;
pub use op::*;
