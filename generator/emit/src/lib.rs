//! Writes derived rules as ISLE and as a crate, and interprets that ISLE.

mod checked;
mod declarations;
mod interpreter;
mod load;

pub use declarations::declarations;
pub use load::*;

/// The ISLE terms that every machine's rules are written in.
pub const PRELUDE: &str = include_str!("prelude.isle");
