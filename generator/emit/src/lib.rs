//! Writes derived rules as ISLE and as a crate, and interprets that ISLE.

mod checked;
mod declarations;
mod hand_written;
mod interpreter;
pub mod isle;
mod load;
mod package;
mod tiles;

pub use declarations::declarations;
pub use load::*;
pub use package::{Dependency, Package, WriteError};

/// The ISLE terms that every machine's rules are written in.
pub const PRELUDE: &str = include_str!("prelude.isle");
