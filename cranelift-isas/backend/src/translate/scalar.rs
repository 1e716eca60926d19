//! The common instructions, on values that fit one register.
//!
//! These are nine in ten of a program's instructions, and each is one node or little more. The
//! other files give the same results for any width, at several times the cost.

use super::Translator;
use super::memory::access;
use ccgen_ir::{Cond, LoadKind, Op, StoreKind, Ty, Value};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{self as clif, InstructionData as Data, Opcode, types};

impl Translator<'_> {
    /// Translates an instruction if it is one of these, and says whether it was.
    #[inline]
    pub(super) fn scalar(&mut self, inst: clif::Inst) -> bool {
        let dfg = &self.source.dfg;
        let data = &dfg.insts[inst];
        let [result] = *dfg.inst_results(inst) else { return self.scalar_store(data).is_some() };
        let Some(value) = self.scalar_value(data, result) else { return false };
        self.values[result].push(value);
        true
    }

    /// The type of an integer that has all the bits of its one part.
    #[inline]
    fn whole_type(&self, value: clif::Value) -> Option<Ty> {
        match self.type_of(value) {
            types::I16 if self.word == Ty::I16 => Some(Ty::I16),
            types::I32 if self.word != Ty::I16 => Some(Ty::I32),
            types::I64 if self.word == Ty::I64 => Some(Ty::I64),
            _ => None,
        }
    }

    #[inline]
    fn low_part(&self, value: clif::Value) -> Value {
        self.parts_of(value)[0]
    }

    #[inline]
    fn scalar_value(&mut self, data: &Data, result: clif::Value) -> Option<Value> {
        if let Data::IntCompare { cond, args: [x, y], .. } = *data {
            self.whole_type(x)?;
            return Some(self.scalar_comparison(cond, self.low_part(x), self.low_part(y)));
        }
        let ty = self.whole_type(result)?;
        Some(match *data {
            Data::UnaryImm { imm, .. } => self.number(ty, imm.bits() as u64),
            Data::Binary { opcode, args: [x, y] } => {
                let op = binary_op(opcode)?;
                let (x, mut y) = (self.low_part(x), self.low_part(y));
                if matches!(op, Op::Ishl | Op::Ushr | Op::Sshr | Op::Rotl | Op::Rotr) {
                    if self.shifts_in_loop(op, y)
                        || self.is_small() && matches!(op, Op::Rotl | Op::Rotr)
                    {
                        return None;
                    }
                    y = self.shift_count(y, ty, ty.bits().into());
                }
                self.node(op, ty, &[x, y])
            }
            Data::Unary {
                opcode: opcode @ (Opcode::Uextend | Opcode::Sextend | Opcode::Ireduce),
                arg,
            } => {
                self.whole_type(arg)?;
                self.resize(self.low_part(arg), ty, opcode == Opcode::Sextend)
            }
            Data::Load { opcode, arg, flags, offset } => {
                let (bytes, signed) = match opcode {
                    Opcode::Load => (ty.bits() / 8, false),
                    Opcode::Uload8 | Opcode::Sload8 if ty <= Ty::I32 => {
                        (1, opcode == Opcode::Sload8)
                    }
                    Opcode::Uload16 | Opcode::Sload16 if ty == Ty::I32 => {
                        (2, opcode == Opcode::Sload16)
                    }
                    _ => return None,
                };
                let (address, access) = self.scalar_access(arg, offset.into(), flags)?;
                self.effect(Op::Load(LoadKind::of(bytes, signed, ty)), ty, &[address], access)
            }
            _ => return None,
        })
    }

    fn scalar_store(&mut self, data: &Data) -> Option<Value> {
        let Data::Store { opcode, args: [value, base], flags, offset } = *data else { return None };
        let ty = self.whole_type(value)?;
        let kind = match (opcode, ty) {
            (Opcode::Store, _) => StoreKind::Full,
            (Opcode::Istore8, Ty::I16 | Ty::I32) => StoreKind::Low8,
            (Opcode::Istore16, Ty::I32) => StoreKind::Low16,
            _ => return None,
        };
        let (address, access) = self.scalar_access(base, offset.into(), flags)?;
        Some(self.effect(Op::Store(kind), ty, &[self.low_part(value), address], access))
    }

    /// The address and the `imm` of an access in the machine's own byte order.
    fn scalar_access(
        &mut self,
        base: clif::Value,
        offset: i64,
        flags: clif::MemFlags,
    ) -> Option<(Value, u64)> {
        let flags = Some(self.source.dfg.mem_flags[flags]).filter(|&it| !self.is_swapped(it))?;
        let base = self.address(base);
        let address = if offset == 0 { base } else { self.with(Op::Iadd, base, offset as u64) };
        Some((address, access(flags).into()))
    }

    fn scalar_comparison(&mut self, cond: IntCC, x: Value, y: Value) -> Value {
        let (cond, x, y) = match cond {
            IntCC::Equal => (Cond::Eq, x, y),
            IntCC::NotEqual => (Cond::Ne, x, y),
            IntCC::SignedLessThan => (Cond::Slt, x, y),
            IntCC::SignedGreaterThanOrEqual => (Cond::Sge, x, y),
            IntCC::SignedGreaterThan => (Cond::Slt, y, x),
            IntCC::SignedLessThanOrEqual => (Cond::Sge, y, x),
            IntCC::UnsignedLessThan => (Cond::Ult, x, y),
            IntCC::UnsignedGreaterThanOrEqual => (Cond::Uge, x, y),
            IntCC::UnsignedGreaterThan => (Cond::Ult, y, x),
            IntCC::UnsignedLessThanOrEqual => (Cond::Uge, y, x),
        };
        self.op(Op::Icmp(cond), x, y)
    }

    /// A count as a `ty`, modulo the `bits` of the value that is shifted.
    pub(super) fn shift_count(&mut self, count: Value, ty: Ty, bits: u64) -> Value {
        if let Some(k) = self.as_number(count) {
            let is_ready = k < bits && self.ty(count) == ty;
            return if is_ready { count } else { self.number(ty, k & (bits - 1)) };
        }
        let count = self.resize(count, ty, self.context.legality.free_extension() == Op::Sextend);
        self.with(Op::Band, count, bits - 1)
    }
}

fn binary_op(opcode: Opcode) -> Option<Op> {
    Some(match opcode {
        Opcode::Iadd => Op::Iadd,
        Opcode::Isub => Op::Isub,
        Opcode::Imul => Op::Imul,
        Opcode::Band => Op::Band,
        Opcode::Bor => Op::Bor,
        Opcode::Bxor => Op::Bxor,
        Opcode::Ishl => Op::Ishl,
        Opcode::Ushr => Op::Ushr,
        Opcode::Sshr => Op::Sshr,
        Opcode::Rotl => Op::Rotl,
        Opcode::Rotr => Op::Rotr,
        _ => return None,
    })
}
