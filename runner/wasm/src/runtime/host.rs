//! The calls that start-up code or the simulator supplies.

use crate::emitter::Emitter;
use crate::plan::Routine;

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{InstBuilder, StackSlotData, StackSlotKind, Value};

/// What an optional host call gives where nothing has replaced the image's own.
pub const UNSERVED: i64 = -1;

/// A host call. A negative result is an error.
///
/// Every argument is an integer of a pointer's width, addresses too: start-up code and stored
/// objects expect them in the integer registers, even where pointers have registers of their own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Host {
    Write,
    Read,
    Clock,
    Random,
    Exit,
    Sleep,
    IsTerminal,
    /// All of the WASI call with this name.
    Wasi(&'static str),
}

impl Host {
    pub fn symbol(self) -> String {
        let name = match self {
            Self::Write => "write",
            Self::Read => "read",
            Self::Clock => "clock",
            Self::Random => "random",
            Self::Exit => "exit",
            Self::Sleep => "sleep",
            Self::IsTerminal => "is_terminal",
            Self::Wasi(call) => &format!("wasi_{call}"),
        };
        format!("__ccgen_{name}")
    }

    /// Whether the image has a weak definition, so that nothing else needs one.
    pub fn is_optional(self) -> bool {
        matches!(self, Self::Sleep | Self::IsTerminal | Self::Wasi(_))
    }

    /// What its arguments are.
    pub fn parameters(self) -> &'static [&'static str] {
        match self {
            Self::Write | Self::Read => &["fd", "address", "length"],
            Self::Clock => &["id", "address"],
            Self::Random => &["address", "length"],
            Self::Exit => &["status"],
            Self::Sleep | Self::Wasi(_) => &["address"],
            Self::IsTerminal => &["fd"],
        }
    }

    pub fn returns(self) -> bool {
        self != Self::Exit
    }
}

impl Emitter<'_> {
    /// Ends the program, and the block.
    pub fn exit(&mut self, status: Value) {
        self.call(Routine::Host(Host::Exit), &[status]);
        // It does not return, and nothing is shorter than this.
        let halt = self.create_block();
        self.jump(halt, &[]);
        self.switch_to_block(halt);
        self.jump(halt, &[]);
    }

    /// Writes all the bytes, unless the host fails.
    pub fn write_all(&mut self, file: i64, start: Value, length: Value) {
        let goes_on = |e: &mut Self, [_, left]: [Value; 2]| {
            e.ins().icmp_imm_s(IntCC::SignedGreaterThan, left, 0)
        };
        self.repeat([start, length], goes_on, |e, [at, left]| {
            let file = e.word(file);
            let count = e.call(Routine::Host(Host::Write), &[file, at, left])[0];
            let failed = e.ins().icmp_imm_s(IntCC::SignedLessThanOrEqual, count, 0);
            let count = e.ins().select(failed, left, count);
            [e.ins().iadd(at, count), e.ins().isub(left, count)]
        });
    }

    /// As much of a length as one host call can report without seeming to fail.
    pub fn transferable(&mut self, length: Value) -> Value {
        let most = i16::MAX as u64;
        if !self.plan.is_small() || self.plan.memory_bytes() <= most {
            return length;
        }
        let most = self.word(most as i64);
        self.ins().umin(length, most)
    }

    /// The address of a new buffer on the stack.
    pub fn buffer(&mut self, bytes: u32) -> Value {
        let word = self.word_type();
        // It holds 64-bit numbers, which a small machine moves by words.
        let alignment_bits = if self.plan.is_small() { 1 } else { 3 };
        let slot = StackSlotData::new(StackSlotKind::ExplicitSlot, bytes, alignment_bits);
        let slot = self.create_sized_stack_slot(slot);
        self.ins().stack_addr(word, slot, 0)
    }
}
