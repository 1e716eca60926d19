//! Atomic accesses, for the only thread that there is. They differ from others in that they must be
//! aligned.

use super::Translator;
use super::memory::memory_of;
use crate::plan::Routine;
use crate::runtime::host::Host;
use crate::trap;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I32, I64};
use cranelift_codegen::ir::{InstBuilder, MemFlagsData, Opcode, Type, Value};
use wasmparser::{MemArg, Operator};

/// What a wait gives.
const NOT_EQUAL: u32 = 1;
const TIMED_OUT: u32 = 2;

#[derive(Clone, Copy)]
pub enum Atomic {
    Load,
    Store,
    Update(Opcode),
    Exchange,
    CompareExchange,
    Wait,
    Notify,
}

/// What an atomic operator does, and the type of its values.
pub fn operation(operator: &Operator) -> Option<(Atomic, Type, MemArg)> {
    use Atomic::*;
    use Operator::*;
    Some(match *operator {
        I32AtomicLoad { memarg } | I32AtomicLoad8U { memarg } | I32AtomicLoad16U { memarg } => {
            (Load, I32, memarg)
        }
        I64AtomicLoad { memarg }
        | I64AtomicLoad8U { memarg }
        | I64AtomicLoad16U { memarg }
        | I64AtomicLoad32U { memarg } => (Load, I64, memarg),
        I32AtomicStore { memarg } | I32AtomicStore8 { memarg } | I32AtomicStore16 { memarg } => {
            (Store, I32, memarg)
        }
        I64AtomicStore { memarg }
        | I64AtomicStore8 { memarg }
        | I64AtomicStore16 { memarg }
        | I64AtomicStore32 { memarg } => (Store, I64, memarg),
        I32AtomicRmwAdd { memarg }
        | I32AtomicRmw8AddU { memarg }
        | I32AtomicRmw16AddU { memarg } => (Update(Opcode::Iadd), I32, memarg),
        I64AtomicRmwAdd { memarg }
        | I64AtomicRmw8AddU { memarg }
        | I64AtomicRmw16AddU { memarg }
        | I64AtomicRmw32AddU { memarg } => (Update(Opcode::Iadd), I64, memarg),
        I32AtomicRmwSub { memarg }
        | I32AtomicRmw8SubU { memarg }
        | I32AtomicRmw16SubU { memarg } => (Update(Opcode::Isub), I32, memarg),
        I64AtomicRmwSub { memarg }
        | I64AtomicRmw8SubU { memarg }
        | I64AtomicRmw16SubU { memarg }
        | I64AtomicRmw32SubU { memarg } => (Update(Opcode::Isub), I64, memarg),
        I32AtomicRmwAnd { memarg }
        | I32AtomicRmw8AndU { memarg }
        | I32AtomicRmw16AndU { memarg } => (Update(Opcode::Band), I32, memarg),
        I64AtomicRmwAnd { memarg }
        | I64AtomicRmw8AndU { memarg }
        | I64AtomicRmw16AndU { memarg }
        | I64AtomicRmw32AndU { memarg } => (Update(Opcode::Band), I64, memarg),
        I32AtomicRmwOr { memarg } | I32AtomicRmw8OrU { memarg } | I32AtomicRmw16OrU { memarg } => {
            (Update(Opcode::Bor), I32, memarg)
        }
        I64AtomicRmwOr { memarg }
        | I64AtomicRmw8OrU { memarg }
        | I64AtomicRmw16OrU { memarg }
        | I64AtomicRmw32OrU { memarg } => (Update(Opcode::Bor), I64, memarg),
        I32AtomicRmwXor { memarg }
        | I32AtomicRmw8XorU { memarg }
        | I32AtomicRmw16XorU { memarg } => (Update(Opcode::Bxor), I32, memarg),
        I64AtomicRmwXor { memarg }
        | I64AtomicRmw8XorU { memarg }
        | I64AtomicRmw16XorU { memarg }
        | I64AtomicRmw32XorU { memarg } => (Update(Opcode::Bxor), I64, memarg),
        I32AtomicRmwXchg { memarg }
        | I32AtomicRmw8XchgU { memarg }
        | I32AtomicRmw16XchgU { memarg } => (Exchange, I32, memarg),
        I64AtomicRmwXchg { memarg }
        | I64AtomicRmw8XchgU { memarg }
        | I64AtomicRmw16XchgU { memarg }
        | I64AtomicRmw32XchgU { memarg } => (Exchange, I64, memarg),
        I32AtomicRmwCmpxchg { memarg }
        | I32AtomicRmw8CmpxchgU { memarg }
        | I32AtomicRmw16CmpxchgU { memarg } => (CompareExchange, I32, memarg),
        I64AtomicRmwCmpxchg { memarg }
        | I64AtomicRmw8CmpxchgU { memarg }
        | I64AtomicRmw16CmpxchgU { memarg }
        | I64AtomicRmw32CmpxchgU { memarg } => (CompareExchange, I64, memarg),
        MemoryAtomicWait32 { memarg } => (Wait, I32, memarg),
        MemoryAtomicWait64 { memarg } => (Wait, I64, memarg),
        MemoryAtomicNotify { memarg } => (Notify, I32, memarg),
        _ => return None,
    })
}

impl Translator<'_> {
    /// Translates an operator, if it is atomic.
    pub(super) fn atomic(&mut self, operator: &Operator) -> bool {
        let Some((atomic, ty, memarg)) = operation(operator) else {
            return matches!(operator, Operator::AtomicFence { .. });
        };
        let operands = self.pop_many(match atomic {
            Atomic::Load => 0,
            Atomic::CompareExchange | Atomic::Wait => 2,
            _ => 1,
        });
        let address = self.pop_address();
        let bytes = 1 << memarg.max_align;
        if bytes > 1 && self.e.plan.is_checked() {
            let sum = self.e.ins().iadd_imm_u(address, memarg.offset as i64 & (bytes - 1));
            let excess = self.e.ins().band_imm_u(sum, bytes - 1);
            self.e.ins().trapnz(excess, trap::UNALIGNED);
        }
        let (load, store) = match bytes {
            _ if bytes == i64::from(ty.bytes()) => (Opcode::Load, Opcode::Store),
            1 => (Opcode::Uload8, Opcode::Istore8),
            2 => (Opcode::Uload16, Opcode::Istore16),
            _ => (Opcode::Uload32, Opcode::Istore32),
        };
        if let Atomic::Store = atomic {
            self.store(store, memarg, true, address, operands[0]);
            return true;
        }
        let old = self.load(load, ty, memarg, true, address);
        let (new, result) = match atomic {
            Atomic::Load | Atomic::Store => (None, old),
            Atomic::Update(opcode) => (Some(self.binary(opcode, old, operands[0])), old),
            Atomic::Exchange => (Some(operands[0]), old),
            Atomic::CompareExchange => {
                let mask = self.e.constant(ty, u64::MAX >> (64 - 8 * bytes));
                let expected = self.e.ins().band(operands[0], mask);
                let is_equal = self.e.ins().icmp(IntCC::Equal, old, expected);
                (Some(self.e.ins().select(is_equal, operands[1], old)), old)
            }
            Atomic::Wait => (None, self.wait(memory_of(memarg), old, operands[0], operands[1])),
            Atomic::Notify => (None, self.e.int(0)),
        };
        if let Some(new) = new {
            self.store(store, memarg, true, address, new);
        }
        self.stack.push(result);
        true
    }

    /// Nobody can wake the thread, so it sleeps for all of the time, and traps if that has no end.
    fn wait(&mut self, memory: u32, found: Value, expected: Value, time: Value) -> Value {
        let is_private = self.e.int((!self.e.plan.wasm.memories[memory as usize].shared).into());
        self.e.ins().trapnz(is_private, trap::BAD_WAIT);
        let waits = self.e.ins().icmp(IntCC::Equal, found, expected);
        self.e.when(waits, |e| {
            let none = e.constant(I64, 0);
            e.trap_if(IntCC::SignedLessThan, time, none, trap::BAD_WAIT);
            let buffer = e.buffer(8);
            e.ins().store(MemFlagsData::trusted(), time, buffer, 0);
            e.call_out(Routine::Host(Host::Sleep), &[buffer]);
            e.pass_on_trap(false);
        });
        let [timed_out, not_equal] = [TIMED_OUT, NOT_EQUAL].map(|result| self.e.int(result));
        self.e.ins().select(waits, timed_out, not_equal)
    }
}
