//! Loads and stores. Their addresses and checks are settled once the whole function is known.

use super::Translator;
use crate::access::Access;
use crate::range::{constant, definition};
use crate::value::VECTOR;
use cranelift_codegen::ir::types::{F32, F64, I32, I64};
use cranelift_codegen::ir::{
    Inst, InstBuilder, InstructionData, MemFlags, Opcode, TrapCode, Type, Value,
};
use wasmparser::{MemArg, MemArgTarget, Operator};

/// The instruction and the type of a load or a store.
pub fn transfer(operator: &Operator) -> Option<(Opcode, Type, MemArg)> {
    use Operator::*;
    Some(match *operator {
        I32Load { memarg } => (Opcode::Load, I32, memarg),
        I64Load { memarg } => (Opcode::Load, I64, memarg),
        F32Load { memarg } => (Opcode::Load, F32, memarg),
        F64Load { memarg } => (Opcode::Load, F64, memarg),
        V128Load { memarg } => (Opcode::Load, VECTOR, memarg),
        I32Load8S { memarg } => (Opcode::Sload8, I32, memarg),
        I32Load8U { memarg } => (Opcode::Uload8, I32, memarg),
        I32Load16S { memarg } => (Opcode::Sload16, I32, memarg),
        I32Load16U { memarg } => (Opcode::Uload16, I32, memarg),
        I64Load8S { memarg } => (Opcode::Sload8, I64, memarg),
        I64Load8U { memarg } => (Opcode::Uload8, I64, memarg),
        I64Load16S { memarg } => (Opcode::Sload16, I64, memarg),
        I64Load16U { memarg } => (Opcode::Uload16, I64, memarg),
        I64Load32S { memarg } => (Opcode::Sload32, I64, memarg),
        I64Load32U { memarg } => (Opcode::Uload32, I64, memarg),
        I32Store { memarg } => (Opcode::Store, I32, memarg),
        I64Store { memarg } => (Opcode::Store, I64, memarg),
        F32Store { memarg } => (Opcode::Store, F32, memarg),
        F64Store { memarg } => (Opcode::Store, F64, memarg),
        V128Store { memarg } => (Opcode::Store, VECTOR, memarg),
        I32Store8 { memarg } => (Opcode::Istore8, I32, memarg),
        I32Store16 { memarg } => (Opcode::Istore16, I32, memarg),
        I64Store8 { memarg } => (Opcode::Istore8, I64, memarg),
        I64Store16 { memarg } => (Opcode::Istore16, I64, memarg),
        I64Store32 { memarg } => (Opcode::Istore32, I64, memarg),
        _ => return None,
    })
}

pub fn memory_of(memarg: MemArg) -> u32 {
    match memarg.target {
        MemArgTarget::Memory(index) => index,
        _ => unreachable!("only memories are accessed without GC"),
    }
}

impl Translator<'_> {
    /// Translates an operator, if it is a load or a store.
    pub(super) fn transfer(&mut self, operator: &Operator) -> bool {
        let Some((opcode, ty, memarg)) = transfer(operator) else { return false };
        let is_aligned = self.is_aligned(memarg);
        if opcode.can_store() {
            let value = self.pop();
            let address = self.pop_address();
            self.store(opcode, memarg, is_aligned, address, value);
        } else {
            let address = self.pop_address();
            let value = self.load(opcode, ty, memarg, is_aligned, address);
            self.stack.push(value);
        }
        true
    }

    pub(super) fn is_aligned(&self, memarg: MemArg) -> bool {
        let plan = self.e.plan;
        let is_promised =
            memarg.align == memarg.max_align && 1 << memarg.align <= plan.memory_alignment();
        memarg.max_align == 0 || is_promised && !plan.is_checked()
    }

    /// No memory reaches 2^32 bytes, so from here on every address is an `i32`.
    pub(super) fn pop_address(&mut self) -> Value {
        let address = self.pop();
        if self.e.type_of(address) == I32 {
            return address;
        }
        let dfg = &self.e.func.dfg;
        if let Some(address) = constant(dfg, address) {
            return self.e.int(u32::try_from(address).unwrap_or(u32::MAX));
        }
        if let Some(InstructionData::Unary { opcode: Opcode::Uextend, arg }) =
            definition(dfg, address)
            && dfg.value_type(arg) == I32
        {
            return arg;
        }
        if self.e.plan.is_checked() {
            let high = self.e.ins().ushr_imm_u(address, 32);
            self.e.ins().trapnz(high, TrapCode::HEAP_OUT_OF_BOUNDS);
        }
        self.e.ins().ireduce(I32, address)
    }

    pub(super) fn load(
        &mut self,
        opcode: Opcode,
        ty: Type,
        memarg: MemArg,
        is_aligned: bool,
        address: Value,
    ) -> Value {
        let flags = self.access_flags(is_aligned);
        let (inst, dfg) = self.e.ins().Load(opcode, ty, flags, 0.into(), address);
        let value = dfg.first_result(inst);
        self.note_access(inst, memarg);
        value
    }

    pub(super) fn store(
        &mut self,
        opcode: Opcode,
        memarg: MemArg,
        is_aligned: bool,
        address: Value,
        value: Value,
    ) {
        let (flags, ty) = (self.access_flags(is_aligned), self.e.type_of(value));
        let inst = self.e.ins().Store(opcode, ty, flags, 0.into(), value, address).0;
        self.note_access(inst, memarg);
    }

    fn access_flags(&mut self, is_aligned: bool) -> MemFlags {
        let flags = self.e.memory_flags(is_aligned);
        self.e.func.dfg.mem_flags.insert_unchecked(flags)
    }

    fn note_access(&mut self, inst: Inst, memarg: MemArg) {
        let variable = self.safe_limit.filter(|_| memory_of(memarg) == 0);
        let safe_limit = variable.map(|variable| self.e.use_var(variable));
        let (offset, bytes) = (memarg.offset.min(u32::MAX.into()) as i64, 1 << memarg.max_align);
        self.accesses.entry(memory_of(memarg)).or_default().push(Access {
            inst,
            offset,
            bytes,
            safe_limit,
        });
    }
}
