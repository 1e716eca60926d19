//! The code generator that every ccgen target shares.

pub mod helpers;
