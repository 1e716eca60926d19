//! What a caller may choose about a compilation.

use ccgen_ir::{SymbolName, Ty};
use ccgen_model::Instruction;
use ccgen_tables::Machine;

/// What the optimiser aims at.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum OptLevel {
    /// The shortest time to compile.
    None,
    /// The fewest cycles.
    #[default]
    Speed,
    /// The fewest bytes.
    Size,
}

/// How compiled code traps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Traps {
    /// With the machine's trap instruction and a [`Trap`](crate::Trap) record. A machine without
    /// such an instruction makes the call instead.
    #[default]
    Instruction,
    /// By calling [`TRAP_SYMBOL`] with Cranelift's trap code. That function must not return.
    Call,
}

/// The function that [`Traps::Call`] calls.
pub const TRAP_SYMBOL: &str = "__ccgen_trap";

/// The settings of a compilation. Start from [`Options::default`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Options {
    /// What the optimiser aims at.
    pub opt_level: OptLevel,
    /// Whether the code must run at any address.
    pub pic: bool,
    /// Whether every call must reach the whole address space.
    pub far_calls: bool,
    /// Callees that are known to be close, each with the most bytes between it and any call of it. Such
    /// a call may take a shorter instruction than one that reaches all of an object.
    pub near_callees: Vec<(SymbolName, u32)>,
    /// How the code traps.
    pub traps: Traps,
    /// Whether every function links its frame into the chain of frame pointers.
    pub preserve_frame_pointers: bool,
    /// Whether a register is set aside for `get_pinned_reg` and `set_pinned_reg`.
    pub pinned_register: bool,
    /// Whether every call leaves that register as it was. A function that does not set it then reads
    /// it in place, and keeps no copy.
    pub calls_keep_pinned_register: bool,
    /// Whether every 32-bit value that is used as an address is below 2^31, as in WebAssembly's memory at
    /// address 0. A step of such a pointer cannot wrap, so a 64-bit access may make it.
    pub small_addresses: bool,
    /// Whether float instructions that depart from IEEE 754 may be used.
    pub inexact_floats: bool,
    /// On a machine with an exposed pipeline, whether to fill bundles and delays. Otherwise each
    /// instruction issues alone, and every wait is padded.
    pub schedule: bool,
    /// The size of a guard page. A frame that is as large touches each page before it is made.
    pub stack_probes: Option<u32>,
    /// Whether other threads may run. An atomic operation that the machine cannot make atomic is
    /// then an error. Otherwise it becomes plain accesses.
    pub threads: bool,
    /// The ISA flags that are off. No instruction is used whose `[cranelift needs]` names one.
    pub absent_flags: Vec<String>,
    /// Whether Cranelift's optimiser has run on the function already.
    pub is_optimised: bool,
    /// Whether Cranelift's verifier checks the input.
    pub verify: bool,
    /// Whether the back end checks its own work: the IR after each pass, and the registers after the
    /// last pass that changes one. A build with debug assertions always does.
    pub check_allocation: bool,
    /// Whether to fill in [`CompiledFunction::listing`](crate::CompiledFunction::listing).
    pub listing: bool,
    /// Whether to fill in [`CompiledFunction::rules`](crate::CompiledFunction::rules).
    pub log_rules: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            opt_level: OptLevel::default(),
            pic: false,
            far_calls: false,
            near_callees: Vec::new(),
            traps: Traps::default(),
            preserve_frame_pointers: false,
            pinned_register: false,
            calls_keep_pinned_register: false,
            small_addresses: false,
            inexact_floats: false,
            schedule: true,
            stack_probes: None,
            threads: false,
            absent_flags: Vec::new(),
            is_optimised: false,
            verify: true,
            check_allocation: false,
            listing: false,
            log_rules: false,
        }
    }
}

impl Options {
    pub(crate) fn checks_itself(&self) -> bool {
        self.check_allocation || cfg!(debug_assertions)
    }

    /// The ISA flag that an instruction needs, if that is off.
    pub(crate) fn absent_flag<'a>(&self, instruction: &'a Instruction) -> Option<&'a String> {
        instruction.traits.cranelift_needs.as_ref().filter(|&flag| self.absent_flags.contains(flag))
    }

    /// Whether the 32-bit entries of a jump table are addresses, and not signed distances from
    /// the table's start.
    pub(crate) fn absolute_tables(&self, machine: &Machine) -> bool {
        machine.word == Ty::I32 && !self.pic
    }
}
