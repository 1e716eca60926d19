//! Legalisation: leaves only operations that the machine's rules cover in their context.
//!
//! The expansions themselves are in `ccgen_expand`, and the generator has chosen among them.

mod bounds;
mod chains;
mod expand;
mod tiles;

pub(crate) use chains::join_chains;
pub(crate) use expand::expand;
