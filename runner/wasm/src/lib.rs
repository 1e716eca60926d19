//! Translates WebAssembly to Cranelift IR for one static image, which needs no operating system,
//! memory management unit or allocator.
//!
//! [`Program::new`] validates a module and plans the image. [`Program::define`] then compiles it
//! into any [`cranelift_module::Module`]; or [`Program::declare`] yields the functions one at a
//! time, so that they can be compiled in parallel.
//!
//! ```
//! use ccgen_wasm::{Options, Program, Target};
//! use cranelift_codegen::ir::types::I32;
//!
//! let program = Program::new(b"\0asm\x01\0\0\0", Options::new(Target::new(I32)))?;
//! assert!(program.c_header().contains("int32_t wasm_init(void);"));
//! # Ok::<(), ccgen_wasm::Error>(())
//! ```

mod access;
mod bounds;
mod constant;
mod data;
mod emitter;
mod error;
mod header;
mod induction;
mod intrinsic;
mod layout;
mod module;
mod names;
mod narrowing;
mod options;
mod plan;
mod program;
mod range;
mod runtime;
mod stack;
mod survey;
mod translate;
mod trap;
mod unwind;
mod validate;
mod value;
mod widening;

pub use error::Error;
pub use intrinsic::{INTRINSIC_MODULE, Intrinsic, IntrinsicType, Intrinsics};
pub use module::{Provided, Size, export_type, export_types, import_names};
pub use options::{Embedding, Entry, Goal, Invocation, MemoryMode, Options, Target};
pub use program::{Declared, Import, Program};
pub use stack::Frames;
pub use trap::trap_name;
pub use value::{ExportType, ValueType};

/// The section that holds wasm's memory. It has no bytes in the file, and start-up code need not
/// clear it.
pub const MEMORY_SECTION: &str = ".noinit.wasm";

/// Where [`Entry::Invoke`] leaves its results, as little-endian 64-bit numbers.
pub const RESULTS_SYMBOL: &str = "__ccgen_results";

/// The most bytes that a module's memories may have, in all. Address arithmetic relies on this bound.
pub const MAX_MEMORY_BYTES: u64 = 1 << 30;

/// The most elements that a module's tables may start with, in all.
pub const MAX_TABLE_ELEMENTS: u64 = 10_000_000;
