//! What the selection rules of [format 1](crate::format1) are written against.

pub use crate::format1::{BankId, Entry, FormId, ImmediateId, Rules, Selector, Stored};
pub use crate::format1::{Cond, FloatCond, LoadKind, Op, Rmw, StoreKind, Ty};
