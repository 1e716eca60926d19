//! The language, construct by construct.

mod abi;
mod amendments;
mod annotations;
mod builtins;
mod code_memory;
mod definitions;
mod diagnostics;
mod dialect;
mod expressions;
mod files;
mod limits;
mod macros;

mod statements;
mod support;
mod tensors;
