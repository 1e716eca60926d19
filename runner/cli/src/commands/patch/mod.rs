//! The commands that patch a user's own copies of Cranelift and Wasmtime.

mod copies;
pub mod cranelift;
pub mod wasmtime;
