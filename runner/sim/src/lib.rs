//! A simulator driven by a processor description.
//!
//! A block of instructions is translated once: fields become constants, what remains of each
//! behaviour becomes a few micro-operations on 64-bit slots, and results that nothing reads are
//! dropped. These are interpreted, and compiled for the host once they are hot. [`Simulator`] is the
//! bare processor; [`Process`] adds a program's arguments and host calls.

mod block;
mod cache;
mod execute;
mod fault;
mod in_flight;
mod jit;
mod memory;
mod process;
mod simulator;
mod slots;
mod timing;
mod translate;
mod uop;
mod wasi;

pub use fault::{Cause, Fault};
pub use jit::Compiling;
pub use memory::Memory;
pub use process::*;
pub use simulator::{Counts, Simulator, Stop};
pub use timing::Cost;
