//! The register-width IR of ccgen, and the tables that describe a machine in its terms.
//!
//! The IR is Cranelift IR after legalisation: the same operations under the same names, on only
//! the widths that the machine's registers have. Programs and instruction behaviours are both
//! brought into it by one simplifier, so that the two meet in the same canonical forms.

mod function;
pub mod machine;
mod op;

pub use function::*;
pub use op::*;
