//! What the caller says about the machine and about the image that it wants.

use crate::{Intrinsics, Provided};
use cranelift_codegen::ir::{Endianness, Type, types};
use std::collections::BTreeMap;
use std::sync::Arc;

/// The facts about a machine that shape the IR.
#[derive(Clone, Copy, Debug)]
pub struct Target {
    /// `I16`, `I32` or `I64`. With `I16` the IR's addresses are `i32`, of which only the low half counts,
    /// and they are `i16` in data and to and from C.
    pub pointer: Type,
    /// The machine's byte order. Wasm's memory is little-endian on every machine.
    pub endianness: Endianness,
    /// Whether a 64-bit register holds an `i32` sign-extended, so that `sextend` is free.
    pub sign_extends: bool,
    /// Whether loads and stores work at any address.
    pub unaligned_access: bool,
    /// Whether the back end can spare a pinned register. None is used with 16-bit addresses.
    pub pinned_register: bool,
}

impl Target {
    /// A little-endian machine with pointers of this type, of which nothing more is assumed.
    pub fn new(pointer: Type) -> Self {
        Self {
            pointer,
            endianness: Endianness::Little,
            sign_extends: false,
            unaligned_access: false,
            pinned_register: false,
        }
    }

    pub(crate) fn is_wide(&self) -> bool {
        self.pointer == types::I64
    }

    pub(crate) fn is_small(&self) -> bool {
        self.pointer == types::I16
    }
}

/// How far the program is trusted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum MemoryMode {
    /// Keeps every guarantee of WebAssembly by explicit checks.
    #[default]
    Checked,
    /// Does not check memory, stack or indirect calls, and trusts alignment hints.
    Flat,
}

/// What the translation favours.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Goal {
    /// Code that follows the module closely.
    None,
    /// Few executed instructions.
    #[default]
    Speed,
    /// Few bytes.
    Size,
}

/// A use of an export.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Invocation {
    /// The name of a function to call, or of a global to read.
    pub export: String,
    /// The bits of each argument, as [`export_type`](crate::export_type) lists them. A null
    /// reference is 0.
    pub arguments: Vec<u64>,
}

/// How the image is entered.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Entry {
    /// `Command` if the module exports `_start`, else `Library`.
    #[default]
    Detect,
    /// `__ccgen_main` runs `_start` and exits. A trap ends the program.
    Command,
    /// `__ccgen_main` makes one call, leaves its results at [`RESULTS_SYMBOL`](crate::RESULTS_SYMBOL)
    /// and exits. A trap ends the program.
    Invoke(Invocation),
    /// `__ccgen_main` instantiates the module and makes each call, whether or not earlier ones
    /// trap. For the instantiation and then for each call it writes little-endian 64-bit numbers
    /// to standard output: the trap's code or 0, and then one for each result.
    Script(Vec<Invocation>),
    /// C calls the exports, which return a trap's code or 0. See
    /// [`Program::c_header`](crate::Program::c_header).
    Library,
}

/// The choices for one module.
#[derive(Clone, Debug)]
pub struct Options {
    /// The machine.
    pub target: Target,
    /// How far the program is trusted.
    pub memory: MemoryMode,
    /// The address of wasm's memory, a multiple of 8. The linker must then put
    /// [`MEMORY_SECTION`](crate::MEMORY_SECTION) there.
    pub memory_base: Option<u64>,
    /// The bytes that are set aside for a memory that grows. By default 256 MiB in a program, and
    /// 1 MiB past the initial size in a library. The module's own maximum is never passed.
    pub memory_limit: Option<u64>,
    /// Whether the memory is in [`MEMORY_SECTION`](crate::MEMORY_SECTION), and not with the other
    /// zeroed data. `cranelift-object` cannot make such a section.
    pub memory_section: bool,
    /// Whether the loader clears [`MEMORY_SECTION`](crate::MEMORY_SECTION), as one for ELF does.
    /// A library clears its memory regardless.
    pub zeroed_by_loader: bool,
    /// The bytes of its caller's stack that a call into a checked library may use. It is raised
    /// if the largest function needs more; the C header gives the final figure.
    pub library_stack: u32,
    /// What the translation favours.
    pub goal: Goal,
    /// How the image is entered.
    pub entry: Entry,
    /// The start of a library's C names.
    pub prefix: String,
    /// Imports that the image itself supplies, by module and name.
    pub provided: BTreeMap<(String, String), Provided>,
}

impl Options {
    /// The defaults for a machine: checked, fast, and placed by the linker.
    pub fn new(target: Target) -> Self {
        Self {
            target,
            memory: MemoryMode::default(),
            memory_base: None,
            memory_limit: None,
            memory_section: true,
            zeroed_by_loader: false,
            library_stack: if target.is_small() { 512 } else { 64 << 10 },
            goal: Goal::default(),
            entry: Entry::default(),
            prefix: "wasm".into(),
            provided: BTreeMap::new(),
        }
    }
}

/// What the host of a module grants it and asks of it, beyond the [`Options`]. Start from the
/// default, which changes nothing.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Embedding {
    /// About how many operations a program, or each call of a library or script, may carry out.
    pub fuel: Option<u64>,
    /// The start of the symbol of every import. It must be able to start a C identifier.
    pub import_prefix: Option<String>,
    /// Whether a library keeps its instances in memory that its caller supplies. Each of its
    /// functions and imports then takes the instance first.
    pub instances: bool,
    /// Whether [`Options::memory_limit`] may be below a memory's initial size. Only that much of
    /// the memory then exists.
    pub partial_memory: bool,
    /// The address below which the machine has registers, and no RAM. A flat memory may start there if
    /// the module leaves that part unused, and it is then not cleared.
    pub first_ram_address: u64,
    /// The instructions that the module may import from [`INTRINSIC_MODULE`](crate::INTRINSIC_MODULE).
    /// Without any, those are imports like the others.
    pub intrinsics: Option<Arc<dyn Intrinsics>>,
}
