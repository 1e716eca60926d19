//! Loads and stores. Their addresses and checks are settled once the whole function is known.

use super::Translator;
use crate::access::Access;
use cranelift_codegen::ir::types::{F32, F64, I32, I64};
use cranelift_codegen::ir::{InstBuilder, Opcode, Type};
use wasmparser::{MemArg, Operator};

/// The instruction and the type of a load or a store.
pub fn transfer(operator: &Operator) -> Option<(Opcode, Type, MemArg)> {
    use Operator::*;
    Some(match *operator {
        I32Load { memarg } => (Opcode::Load, I32, memarg),
        I64Load { memarg } => (Opcode::Load, I64, memarg),
        F32Load { memarg } => (Opcode::Load, F32, memarg),
        F64Load { memarg } => (Opcode::Load, F64, memarg),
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
        I32Store8 { memarg } => (Opcode::Istore8, I32, memarg),
        I32Store16 { memarg } => (Opcode::Istore16, I32, memarg),
        I64Store8 { memarg } => (Opcode::Istore8, I64, memarg),
        I64Store16 { memarg } => (Opcode::Istore16, I64, memarg),
        I64Store32 { memarg } => (Opcode::Istore32, I64, memarg),
        _ => return None,
    })
}

impl Translator<'_> {
    /// Translates an operator, if it is a load or a store.
    pub(super) fn transfer(&mut self, operator: &Operator) -> bool {
        let Some((opcode, ty, memarg)) = transfer(operator) else { return false };
        let is_trusted = !self.e.plan.is_checked() && memarg.align == memarg.max_align;
        let flags = self.e.memory_flags(is_trusted || memarg.max_align == 0);
        let flags = self.e.func.dfg.mem_flags.insert_unchecked(flags);
        let safe_limit = self.safe_limit.map(|variable| self.e.use_var(variable));
        let inst = if opcode.can_store() {
            let [address, value] = self.pop_array();
            self.e.ins().Store(opcode, ty, flags, 0.into(), value, address).0
        } else {
            let address = self.pop();
            let (inst, dfg) = self.e.ins().Load(opcode, ty, flags, 0.into(), address);
            self.stack.push(dfg.first_result(inst));
            inst
        };
        let (offset, bytes) = (memarg.offset as i64, 1 << memarg.max_align);
        self.accesses.push(Access { inst, offset, bytes, safe_limit });
        true
    }
}
