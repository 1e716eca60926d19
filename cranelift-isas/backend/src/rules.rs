//! What selection rules, compiled or interpreted, are written against.
//!
//! Every ISLE type but the enums is a `u64` here: a value's number, a register, a label, packed
//! fields. Only generated crates and the interpreter have a use for this module.

pub use crate::select::Selector;
pub use crate::stored::Stored;
pub use ccgen_ir::{Cond, FloatCond, LoadKind, Op, Rmw, StoreKind, Ty};
pub use ccgen_tables::{BankId, FormId, ImmediateId};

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
