//! The calls that start-up code or the simulator supplies.

use crate::emitter::Emitter;
use crate::plan::Routine;

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{InstBuilder, StackSlotData, StackSlotKind, Value};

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
}

impl Host {
    pub fn symbol(self) -> &'static str {
        match self {
            Self::Write => "__ccgen_write",
            Self::Read => "__ccgen_read",
            Self::Clock => "__ccgen_clock",
            Self::Random => "__ccgen_random",
            Self::Exit => "__ccgen_exit",
        }
    }

    /// What its arguments are.
    pub fn parameters(self) -> &'static [&'static str] {
        match self {
            Self::Write | Self::Read => &["fd", "address", "length"],
            Self::Clock => &["id", "address"],
            Self::Random => &["address", "length"],
            Self::Exit => &["status"],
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

    /// The address of a new buffer on the stack.
    pub fn buffer(&mut self, bytes: u32) -> Value {
        let word = self.word_type();
        let slot =
            StackSlotData::new(StackSlotKind::ExplicitSlot, bytes, word.bytes().ilog2() as u8);
        let slot = self.create_sized_stack_slot(slot);
        self.ins().stack_addr(word, slot, 0)
    }
}
