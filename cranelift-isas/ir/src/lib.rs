//! The register-width IR of ccgen.
//!
//! The IR is Cranelift IR after legalisation: the same operations under the same names, on only
//! the widths that the machine's registers have. Programs and instruction behaviours are both
//! brought into it by one simplifier, so that the two meet in the same canonical forms.
//!
//! A [`Function`] prints with `Display`, parses with `FromStr`, and checks itself with
//! [`Function::verify`]. A [`Builder`] adds nodes in canonical form, and a [`Cfg`] describes control
//! flow.

mod access;
mod builder;
mod carries;
mod cfg;
mod evaluate;
mod function;
mod known;
mod lanes;
mod numbering;
mod op;
mod simplify;
mod swaps;
mod table;
mod text;
mod ty;
mod verify;
mod walk;

pub use access::*;
pub use builder::*;
pub use carries::LinkResult;
pub use cfg::*;
pub use evaluate::*;
pub use function::*;
pub use known::*;
pub use lanes::*;
pub use op::*;
pub use text::ParseError;
pub use ty::Ty;
pub use verify::VerifyError;
