//! Constants, arithmetic, comparisons and conversions.

use super::Translator;
use crate::value::Ty;
use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::types::{F32, F64, I8, I16, I32, I64};
use cranelift_codegen::ir::{
    InstBuilder, InstructionData, MemFlagsData, Opcode, TrapCode, Type, Value,
};
use wasmparser::Operator;

/// An operation that traps on some operands.
#[derive(Clone, Copy)]
pub enum Partial {
    Divide(Opcode),
    Truncate { to: Type, signed: bool },
}

pub fn partial(operator: &Operator) -> Option<Partial> {
    use Operator::*;
    Some(match operator {
        I32DivS | I64DivS => Partial::Divide(Opcode::Sdiv),
        I32DivU | I64DivU => Partial::Divide(Opcode::Udiv),
        I32RemS | I64RemS => Partial::Divide(Opcode::Srem),
        I32RemU | I64RemU => Partial::Divide(Opcode::Urem),
        I32TruncF32S | I32TruncF64S => Partial::Truncate { to: I32, signed: true },
        I32TruncF32U | I32TruncF64U => Partial::Truncate { to: I32, signed: false },
        I64TruncF32S | I64TruncF64S => Partial::Truncate { to: I64, signed: true },
        I64TruncF32U | I64TruncF64U => Partial::Truncate { to: I64, signed: false },
        _ => return None,
    })
}

/// How an operation that never traps is translated.
enum Total {
    Constant(Type, u64),
    Unary(Opcode),
    Binary(Opcode),
    Convert(Opcode, Type),
    Reinterpret(Type),
    /// Extends the sign of the low part.
    ExtendLow(Type),
    IsZero,
    Compare(IntCC),
    CompareFloats(FloatCC),
}

fn total(operator: &Operator) -> Option<Total> {
    use Operator::*;
    use Total::*;
    Some(match *operator {
        I32Const { value } => Constant(I32, value as u64),
        I64Const { value } => Constant(I64, value as u64),
        F32Const { value } => Constant(F32, value.bits().into()),
        F64Const { value } => Constant(F64, value.bits()),
        RefNull { hty } => Constant(Ty::of_reference(hty).clif(), 0),
        I32Eqz | I64Eqz | RefIsNull => IsZero,
        I32Eq | I64Eq => Compare(IntCC::Equal),
        I32Ne | I64Ne => Compare(IntCC::NotEqual),
        I32LtS | I64LtS => Compare(IntCC::SignedLessThan),
        I32LtU | I64LtU => Compare(IntCC::UnsignedLessThan),
        I32GtS | I64GtS => Compare(IntCC::SignedGreaterThan),
        I32GtU | I64GtU => Compare(IntCC::UnsignedGreaterThan),
        I32LeS | I64LeS => Compare(IntCC::SignedLessThanOrEqual),
        I32LeU | I64LeU => Compare(IntCC::UnsignedLessThanOrEqual),
        I32GeS | I64GeS => Compare(IntCC::SignedGreaterThanOrEqual),
        I32GeU | I64GeU => Compare(IntCC::UnsignedGreaterThanOrEqual),
        F32Eq | F64Eq => CompareFloats(FloatCC::Equal),
        F32Ne | F64Ne => CompareFloats(FloatCC::NotEqual),
        F32Lt | F64Lt => CompareFloats(FloatCC::LessThan),
        F32Gt | F64Gt => CompareFloats(FloatCC::GreaterThan),
        F32Le | F64Le => CompareFloats(FloatCC::LessThanOrEqual),
        F32Ge | F64Ge => CompareFloats(FloatCC::GreaterThanOrEqual),
        I32Clz | I64Clz => Unary(Opcode::Clz),
        I32Ctz | I64Ctz => Unary(Opcode::Ctz),
        I32Popcnt | I64Popcnt => Unary(Opcode::Popcnt),
        F32Abs | F64Abs => Unary(Opcode::Fabs),
        F32Neg | F64Neg => Unary(Opcode::Fneg),
        F32Ceil | F64Ceil => Unary(Opcode::Ceil),
        F32Floor | F64Floor => Unary(Opcode::Floor),
        F32Trunc | F64Trunc => Unary(Opcode::Trunc),
        F32Nearest | F64Nearest => Unary(Opcode::Nearest),
        F32Sqrt | F64Sqrt => Unary(Opcode::Sqrt),
        I32Add | I64Add => Binary(Opcode::Iadd),
        I32Sub | I64Sub => Binary(Opcode::Isub),
        I32Mul | I64Mul => Binary(Opcode::Imul),
        I32And | I64And => Binary(Opcode::Band),
        I32Or | I64Or => Binary(Opcode::Bor),
        I32Xor | I64Xor => Binary(Opcode::Bxor),
        I32Shl | I64Shl => Binary(Opcode::Ishl),
        I32ShrS | I64ShrS => Binary(Opcode::Sshr),
        I32ShrU | I64ShrU => Binary(Opcode::Ushr),
        I32Rotl | I64Rotl => Binary(Opcode::Rotl),
        I32Rotr | I64Rotr => Binary(Opcode::Rotr),
        F32Add | F64Add => Binary(Opcode::Fadd),
        F32Sub | F64Sub => Binary(Opcode::Fsub),
        F32Mul | F64Mul => Binary(Opcode::Fmul),
        F32Div | F64Div => Binary(Opcode::Fdiv),
        F32Min | F64Min => Binary(Opcode::Fmin),
        F32Max | F64Max => Binary(Opcode::Fmax),
        F32Copysign | F64Copysign => Binary(Opcode::Fcopysign),
        I32WrapI64 => Convert(Opcode::Ireduce, I32),
        I64ExtendI32S => Convert(Opcode::Sextend, I64),
        I64ExtendI32U => Convert(Opcode::Uextend, I64),
        F32DemoteF64 => Convert(Opcode::Fdemote, F32),
        F64PromoteF32 => Convert(Opcode::Fpromote, F64),
        F32ConvertI32S | F32ConvertI64S => Convert(Opcode::FcvtFromSint, F32),
        F32ConvertI32U | F32ConvertI64U => Convert(Opcode::FcvtFromUint, F32),
        F64ConvertI32S | F64ConvertI64S => Convert(Opcode::FcvtFromSint, F64),
        F64ConvertI32U | F64ConvertI64U => Convert(Opcode::FcvtFromUint, F64),
        I32TruncSatF32S | I32TruncSatF64S => Convert(Opcode::FcvtToSintSat, I32),
        I32TruncSatF32U | I32TruncSatF64U => Convert(Opcode::FcvtToUintSat, I32),
        I64TruncSatF32S | I64TruncSatF64S => Convert(Opcode::FcvtToSintSat, I64),
        I64TruncSatF32U | I64TruncSatF64U => Convert(Opcode::FcvtToUintSat, I64),
        I32ReinterpretF32 => Reinterpret(I32),
        I64ReinterpretF64 => Reinterpret(I64),
        F32ReinterpretI32 => Reinterpret(F32),
        F64ReinterpretI64 => Reinterpret(F64),
        I32Extend8S | I64Extend8S => ExtendLow(I8),
        I32Extend16S | I64Extend16S => ExtendLow(I16),
        I64Extend32S => ExtendLow(I32),
        _ => return None,
    })
}

impl Translator<'_> {
    /// Translates an operator, if it only computes a value.
    pub(super) fn numeric(&mut self, operator: &Operator) -> bool {
        let result = match (total(operator), partial(operator)) {
            (Some(operation), _) => self.total(operation),
            (_, Some(Partial::Divide(opcode))) => self.divide(opcode),
            (_, Some(Partial::Truncate { to, signed })) => self.truncate(to, signed),
            _ => return false,
        };
        self.stack.push(result);
        true
    }

    /// Translates an operator, if it is one of 128-bit arithmetic.
    pub(super) fn wide(&mut self, operator: &Operator) -> bool {
        let (low, high) = match operator {
            Operator::I64Add128 | Operator::I64Sub128 => {
                let [x_low, x_high, y_low, y_high] = self.pop_array();
                let (x, y) =
                    (self.e.ins().iconcat(x_low, x_high), self.e.ins().iconcat(y_low, y_high));
                let adds = matches!(operator, Operator::I64Add128);
                let result = self.binary(if adds { Opcode::Iadd } else { Opcode::Isub }, x, y);
                self.e.ins().isplit(result)
            }
            Operator::I64MulWideS | Operator::I64MulWideU => {
                let [x, y] = self.pop_array();
                let is_signed = matches!(operator, Operator::I64MulWideS);
                let high = if is_signed { Opcode::Smulhi } else { Opcode::Umulhi };
                (self.e.ins().imul(x, y), self.binary(high, x, y))
            }
            _ => return false,
        };
        self.stack.extend([low, high]);
        true
    }

    /// Pops a condition, as a value and whether the condition holds when that is not zero.
    pub(super) fn pop_condition(&mut self) -> (Value, bool) {
        let (mut value, mut holds) = (self.pop(), true);
        let dfg = &self.e.func.dfg;
        let definition = |value| dfg.value_def(value).inst().map(|inst| dfg.insts[inst]);
        loop {
            match definition(value) {
                Some(InstructionData::Unary { opcode: Opcode::Uextend, arg }) => value = arg,
                Some(InstructionData::IntCompare { cond: IntCC::Equal, args: [x, y], .. })
                    if crate::range::constant(dfg, y) == Some(0) =>
                {
                    (value, holds) = (x, !holds);
                }
                _ => return (value, holds),
            }
        }
    }

    fn total(&mut self, operation: Total) -> Value {
        let truth = match operation {
            Total::Constant(ty, bits) => return self.e.constant(ty, bits),
            Total::Unary(opcode) => {
                let x = self.pop();
                return self.unary(opcode, self.e.type_of(x), x);
            }
            Total::Binary(opcode) => {
                let [x, y] = self.pop_array();
                return self.binary(opcode, x, y);
            }
            Total::Convert(opcode, ty) => {
                let x = self.pop();
                return self.unary(opcode, ty, x);
            }
            Total::Reinterpret(ty) => {
                let x = self.pop();
                return self.e.ins().bitcast(ty, MemFlagsData::new(), x);
            }
            Total::ExtendLow(low) => {
                let x = self.pop();
                let low = self.e.ins().ireduce(low, x);
                return self.unary(Opcode::Sextend, self.e.type_of(x), low);
            }
            Total::IsZero => {
                let x = self.pop();
                self.e.ins().icmp_imm_u(IntCC::Equal, x, 0)
            }
            Total::Compare(condition) => {
                let [x, y] = self.pop_array();
                self.e.ins().icmp(condition, x, y)
            }
            Total::CompareFloats(condition) => {
                let [x, y] = self.pop_array();
                self.e.ins().fcmp(condition, x, y)
            }
        };
        self.e.ins().uextend(I32, truth)
    }

    /// Where traps return, each must be an instruction of its own that can become a branch.
    fn divide(&mut self, opcode: Opcode) -> Value {
        let [x, y] = self.pop_array();
        let is_harmless = crate::range::constant(&self.e.func.dfg, y).is_some_and(|y| y > 0);
        if self.e.plan.returns_traps() && !is_harmless {
            self.e.ins().trapz(y, TrapCode::INTEGER_DIVISION_BY_ZERO);
            if opcode == Opcode::Sdiv {
                let least = i64::MIN >> (64 - self.e.type_of(x).bits());
                let is_least = self.e.ins().icmp_imm_s(IntCC::Equal, x, least);
                let negates = self.e.ins().icmp_imm_s(IntCC::Equal, y, -1);
                let overflows = self.e.ins().band(is_least, negates);
                self.e.ins().trapnz(overflows, TrapCode::INTEGER_OVERFLOW);
            }
        }
        self.binary(opcode, x, y)
    }

    fn truncate(&mut self, to: Type, signed: bool) -> Value {
        let x = self.pop();
        if !self.e.plan.returns_traps() {
            return self.unary(if signed { Opcode::FcvtToSint } else { Opcode::FcvtToUint }, to, x);
        }
        let is_nan = self.e.ins().fcmp(FloatCC::Unordered, x, x);
        self.e.ins().trapnz(is_nan, TrapCode::BAD_CONVERSION_TO_INTEGER);
        let end = (1u128 << (to.bits() - u32::from(signed))) as f64;
        let least = if signed { -end } else { 0.0 };
        // Where a float cannot tell `least - 1` from `least`, the next one down is out of range.
        let below = match self.e.type_of(x) {
            F32 => f64::from((least as f32 - 1.0).min((least as f32).next_down())),
            _ => (least - 1.0).min(least.next_down()),
        };
        for (condition, bound) in
            [(FloatCC::LessThanOrEqual, below), (FloatCC::GreaterThanOrEqual, end)]
        {
            let bound = match self.e.type_of(x) {
                F32 => self.e.ins().f32const(bound as f32),
                _ => self.e.ins().f64const(bound),
            };
            let is_outside = self.e.ins().fcmp(condition, x, bound);
            self.e.ins().trapnz(is_outside, TrapCode::INTEGER_OVERFLOW);
        }
        self.unary(if signed { Opcode::FcvtToSintSat } else { Opcode::FcvtToUintSat }, to, x)
    }

    pub(super) fn unary(&mut self, opcode: Opcode, ty: Type, x: Value) -> Value {
        let (inst, dfg) = self.e.ins().Unary(opcode, ty, x);
        dfg.first_result(inst)
    }

    pub(super) fn binary(&mut self, opcode: Opcode, x: Value, y: Value) -> Value {
        let ty = self.e.type_of(x);
        let (inst, dfg) = self.e.ins().Binary(opcode, ty, x, y);
        dfg.first_result(inst)
    }
}
