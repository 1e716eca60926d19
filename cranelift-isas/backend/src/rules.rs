//! What selection rules, compiled or interpreted, are written against.

/// A machine's selection rules.
pub trait Rules: Send + Sync {}
