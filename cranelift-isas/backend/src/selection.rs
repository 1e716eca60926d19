//! What selection rules, compiled or interpreted, are written against.
//!
//! Every ISLE type but the enums is a `u64` here: a value's number, a register, a label, packed
//! fields. Only generated crates and the interpreter have a use for this module, which changes
//! with the format of the tables.

pub use crate::isel::Selector;
pub use ccgen_ir::{Cond, FloatCond, Lane, LaneOp, LoadKind, Op, Rmw, StoreKind, Ty};
pub use ccgen_tables::{BankId, FormId, ImmediateId};
use ccgen_tables::{Machine, Stored};

/// A machine's selection rules.
pub trait Rules: Send + Sync {
    /// Runs the first rule of `entry` that matches `value`, and gives its result.
    fn lower(&self, selector: &mut Selector<'_>, entry: Entry, value: u64) -> Option<u64>;
}

/// An ISLE term at which selection starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Entry {
    /// `lower`, or its twin for another bank.
    Value(BankId),
    /// `lower_effect`.
    Effect,
    /// `lower_branch`, to this label.
    Branch(u64),
}

/// The tables in the image that a generated crate's build script makes of its `machine.json`.
pub fn read_tables(image: &[u8]) -> Result<Machine, String> {
    ccgen_image::unpack::<Stored>(image)?.into_machine()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tables_of_another_format_are_refused() {
        let json = serde_json::to_string(&Stored::new(Machine::default())).unwrap();
        let read = |json: &str| read_tables(&ccgen_image::pack(json).unwrap());
        assert_eq!(read(&json), Ok(Machine::default()));
        let later = json.replace("\"format_version\":2", "\"format_version\":3");
        assert!(read(&later).unwrap_err().contains("format 3"));
    }
}
