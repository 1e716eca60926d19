//! The result of a compilation. Every offset is in bytes from the function's start.

use ccgen_ir::{Symbol, SymbolName};
use ccgen_model::{FieldValues, Fixup, InstructionId, Register};
use cranelift_codegen::ir::{SourceLoc, TrapCode, Type};
use std::ops::Range;

/// The machine code of a function, with what a linker, a runtime and a debugger need.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct CompiledFunction {
    /// The instructions, and after them the jump tables.
    pub bytes: Vec<u8>,
    /// How many of the bytes are instructions and their literal pools.
    pub code_size: u32,
    /// The runs of those bytes that hold constants and addresses, by ascending offset. The listing
    /// has no lines for them.
    pub literal_pools: Vec<Range<u32>>,
    /// The alignment that the first byte needs.
    pub alignment: u32,
    /// What the linker must fill in, by ascending offset.
    pub relocations: Vec<Relocation>,
    /// The instructions that may trap, by ascending offset.
    pub traps: Vec<Trap>,
    /// The runs of code that have a source location, by ascending offset.
    pub locations: Vec<(Range<u32>, SourceLoc)>,
    /// The calls that return here, by ascending offset.
    pub call_sites: Vec<CallSite>,
    /// Call-frame information: each state holds from its offset to the next one's.
    pub frames: Vec<(u32, FrameState)>,
    /// The bytes of stack that the function itself takes.
    pub frame_size: u32,
    /// How far the frame pointer is above the stack pointer, if the function keeps one.
    pub frame_pointer_offset: Option<u32>,
    /// The offset of each sized stack slot from the stack pointer. One that is more aligned than the
    /// stack has none.
    pub stack_slots: Vec<Option<u32>>,
    /// The stack maps of the calls that have one, by ascending offset.
    pub stack_maps: Vec<StackMap>,
    /// What the bytes were encoded from, if [`Options::listing`](crate::Options::listing) is set.
    pub listing: Vec<Line>,
    /// The rules that fired, if [`Options::log_rules`](crate::Options::log_rules) is set and the
    /// rules are interpreted.
    pub rules: Vec<RulePlace>,
}

impl CompiledFunction {
    /// The helpers that the function refers to, which must be linked with it. Names may repeat.
    pub fn helpers(&self) -> impl Iterator<Item = &'static str> {
        self.relocations.iter().filter_map(|relocation| match relocation.target {
            RelocationTarget::Symbol(Symbol { name: SymbolName::Helper(name), .. }) => Some(name),
            _ => None,
        })
    }
}

/// A place in the bytes that depends on an address. Until it is filled in, its bits are zero.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Relocation {
    /// The start of the instruction or data word.
    pub offset: u32,
    /// How it is filled in.
    pub kind: RelocationKind,
    /// Whose address it depends on.
    pub target: RelocationTarget,
}

/// How a [`Relocation`] is filled in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RelocationKind {
    /// As an operand of an instruction.
    Instruction(Fixup),
    /// As a 32-bit address, in the machine's byte order.
    Address32,
}

/// What a [`Relocation`] refers to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RelocationTarget {
    /// A symbol.
    Symbol(Symbol),
    /// This offset in the function itself.
    Local(u32),
}

/// An instruction that may trap.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Trap {
    pub offset: u32,
    pub code: TrapCode,
}

/// A call.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CallSite {
    /// Where the callee returns to.
    pub return_offset: u32,
    /// How far the stack pointer is below the frame pointer, if the function keeps one.
    pub frame_offset: Option<u32>,
    /// The exception table of a `try_call`, in order.
    pub handlers: Vec<ExceptionHandler>,
}

/// Where the references of a garbage collector are during a call.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct StackMap {
    /// Where the callee returns to.
    pub return_offset: u32,
    /// The type of each, and its offset from the stack pointer.
    pub references: Vec<(Type, u32)>,
}

/// An entry in the exception table of a [`CallSite`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExceptionHandler {
    /// The code at `offset` catches exceptions with this tag, or all.
    #[allow(missing_docs)]
    Catch { tag: Option<u32>, offset: u32 },
    /// The context for the tags that follow is this many bytes above the stack pointer.
    Context(u32),
}

/// How to find the caller's frame. The *canonical frame address* is the stack pointer's value
/// before the call.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FrameState {
    /// How far the canonical frame address is above the stack pointer. It is negative once a
    /// function has popped its arguments.
    pub depth: i32,
    /// The registers that are saved, each with its slot's distance from that address.
    pub saved: Vec<(Register, i32)>,
}

/// A line of a listing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Line {
    /// Something in the function refers to this offset, where the next line starts.
    Label(u32),
    /// An instruction.
    Instruction {
        /// Where it starts.
        offset: u32,
        /// Which it is.
        instruction: InstructionId,
        /// Its fields, as they are encoded.
        fields: FieldValues,
        /// The operand that names a label or a symbol, whether or not it needs a relocation.
        reference: Option<(Fixup, RelocationTarget)>,
    },
    /// Zero bytes up to a multiple of this many.
    Align(u32),
    /// A 32-bit entry of a jump table.
    Entry {
        /// The label that it leads to.
        target: u32,
        /// The label that is subtracted, if the entry is a distance.
        base: Option<u32>,
    },
}

/// Where a rule is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RulePlace {
    /// Whether it is in the hand-written file, and not the generated one.
    pub hand_written: bool,
    /// Its line, from 1.
    pub line: u32,
}
