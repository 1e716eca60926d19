//! The code generator that every ccgen target shares.
