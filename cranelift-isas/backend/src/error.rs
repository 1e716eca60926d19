//! Why a function was not compiled.

/// A function that could not be compiled.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("cannot compile `{function}`: {reason}")]
pub struct Error {
    /// The function's name, as Cranelift prints it.
    pub function: String,
    /// What stood in the way.
    pub reason: Reason,
}

/// What stopped a compilation.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Reason {
    /// The function is not valid Cranelift IR.
    #[error("{0}")]
    Invalid(String),
    /// The function uses something that ccgen, or this machine, does not have.
    #[error("{0}")]
    Unsupported(String),
    /// The function is past a limit on size.
    #[error("{0}")]
    TooLarge(String),
    /// The back end or a hand-written rule is at fault.
    #[error("internal error: {0}")]
    Internal(String),
}

impl Reason {
    pub(crate) fn internal(message: impl Into<String>) -> Self {
        Self::Internal(message.into())
    }
}
