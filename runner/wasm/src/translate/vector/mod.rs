//! SIMD. A `v128` has no lanes of its own, so every vector on the stack has the type [`VECTOR`], and is
//! cast for each instruction that cares. The back end chooses lanes such that most casts fall away.

mod operations;

use super::Translator;
use crate::emitter::Values;
use crate::range::definition;
use crate::value::VECTOR;
use cranelift_codegen::ir::types::{F64X2, I8X16, I16X8, I32, I32X4, I64X2};
use cranelift_codegen::ir::{InstBuilder, InstructionData, Opcode, Type, Value};
use operations::Operation;
use wasmparser::{MemArg, Operator};

/// An access to a part of a vector, or one that widens.
#[derive(Clone, Copy)]
pub enum Transfer {
    Widen(Opcode),
    Splat,
    Zero,
    LoadLane(u8),
    StoreLane(u8),
}

pub fn transfer(operator: &Operator) -> Option<(Transfer, MemArg)> {
    use Operator::*;
    Some(match *operator {
        V128Load8x8S { memarg } => (Transfer::Widen(Opcode::Sload8x8), memarg),
        V128Load8x8U { memarg } => (Transfer::Widen(Opcode::Uload8x8), memarg),
        V128Load16x4S { memarg } => (Transfer::Widen(Opcode::Sload16x4), memarg),
        V128Load16x4U { memarg } => (Transfer::Widen(Opcode::Uload16x4), memarg),
        V128Load32x2S { memarg } => (Transfer::Widen(Opcode::Sload32x2), memarg),
        V128Load32x2U { memarg } => (Transfer::Widen(Opcode::Uload32x2), memarg),
        V128Load8Splat { memarg }
        | V128Load16Splat { memarg }
        | V128Load32Splat { memarg }
        | V128Load64Splat { memarg } => (Transfer::Splat, memarg),
        V128Load32Zero { memarg } | V128Load64Zero { memarg } => (Transfer::Zero, memarg),
        V128Load8Lane { memarg, lane }
        | V128Load16Lane { memarg, lane }
        | V128Load32Lane { memarg, lane }
        | V128Load64Lane { memarg, lane } => (Transfer::LoadLane(lane), memarg),
        V128Store8Lane { memarg, lane }
        | V128Store16Lane { memarg, lane }
        | V128Store32Lane { memarg, lane }
        | V128Store64Lane { memarg, lane } => (Transfer::StoreLane(lane), memarg),
        _ => return None,
    })
}

impl Translator<'_> {
    /// Translates an operator, if it is one of SIMD other than a whole load or store.
    pub(super) fn vector(&mut self, operator: &Operator) -> bool {
        if let Some((ty, operation)) = operations::operation(operator) {
            let result = self.compute(ty, operation);
            let result = self.release(result);
            self.stack.push(result);
        } else if let Some((transfer, memarg)) = transfer(operator) {
            self.transfer_part(transfer, memarg);
        } else {
            return self.bitwise(operator);
        }
        true
    }

    fn bitwise(&mut self, operator: &Operator) -> bool {
        use Operator::*;
        let mut binary = |opcode| {
            let [x, y] = self.pop_array();
            let y = if matches!(operator, V128AndNot) { self.e.ins().bnot(y) } else { y };
            self.binary(opcode, x, y)
        };
        let result = match operator {
            V128And | V128AndNot => binary(Opcode::Band),
            V128Or => binary(Opcode::Bor),
            V128Xor => binary(Opcode::Bxor),
            V128Const { value } => self.e.vector(*value.bytes()),
            V128Not => {
                let x = self.pop();
                self.e.ins().bnot(x)
            }
            V128Bitselect
            | I8x16RelaxedLaneselect
            | I16x8RelaxedLaneselect
            | I32x4RelaxedLaneselect
            | I64x2RelaxedLaneselect => {
                let [x, y, mask] = self.pop_array();
                self.e.ins().bitselect(mask, x, y)
            }
            V128AnyTrue => {
                let x = self.pop();
                let ty = self.fixed_source(x).map_or(VECTOR, |it| self.e.type_of(it).as_int());
                let x = self.fix(x, ty);
                let truth = self.e.ins().vany_true(x);
                self.e.ins().uextend(I32, truth)
            }
            _ => return false,
        };
        self.stack.push(result);
        true
    }

    fn compute(&mut self, ty: Type, operation: Operation) -> Value {
        use Operation::*;
        let scalar = matches!(operation, Splat | Replace(_) | Shift(_)).then(|| self.pop());
        let addend = matches!(operation, DotAdd).then(|| self.pop());
        let operands = self.pop_many(match operation {
            Splat => 0,
            Pick(_) | Binary(_) | Compare(_) | CompareFloats(_) | WideProduct(_) => 2,
            Dot | DotAdd | SecondIf(_) => 2,
            Fused { .. } => 3,
            _ => 1,
        });
        let v: Values = operands.into_iter().map(|it| self.fix(it, ty)).collect();
        let scalar = || scalar.expect("the operation has a scalar operand");
        match operation {
            Splat => {
                let lane = self.lane_of(ty, scalar());
                self.e.ins().splat(ty, lane)
            }
            Extract(lane, extension) => {
                let value = self.e.ins().extractlane(v[0], lane);
                extension.map_or(value, |opcode| self.unary(opcode, I32, value))
            }
            Replace(lane) => {
                let value = self.lane_of(ty, scalar());
                self.e.ins().insertlane(v[0], value, lane)
            }
            Pick(lanes) => {
                let mask = self.e.func.dfg.immediates.push(lanes[..].into());
                self.e.ins().shuffle(v[0], v[1], mask)
            }
            Unary(opcode) => self.unary(opcode, ty, v[0]),
            Binary(opcode) => self.binary(opcode, v[0], v[1]),
            Shift(opcode) => self.binary(opcode, v[0], scalar()),
            Compare(condition) => self.e.ins().icmp(condition, v[0], v[1]),
            CompareFloats(condition) => self.e.ins().fcmp(condition, v[0], v[1]),
            AllTrue => {
                let truth = self.e.ins().vall_true(v[0]);
                self.e.ins().uextend(I32, truth)
            }
            Bitmask => self.e.ins().vhigh_bits(I32, v[0]),
            WideProduct(widening) => self.wide_product(widening, v[0], v[1]),
            PairSum(widenings) => self.pair_sum(widenings, v[0]),
            Dot => self.dot(v[0], v[1]),
            DotAdd => {
                let pairs = self.dot(v[0], v[1]);
                let sums = self.pair_sum([Opcode::SwidenLow, Opcode::SwidenHigh], pairs);
                let addend = self.fix(addend.expect("it has one"), I32X4);
                self.e.ins().iadd(sums, addend)
            }
            SecondIf(condition) => {
                let mask = self.e.ins().fcmp(condition, v[0], v[1]);
                let mask = self.e.relane(ty, mask);
                self.e.ins().bitselect(mask, v[1], v[0])
            }
            Fused { negates } => {
                let x = if negates { self.e.ins().fneg(v[0]) } else { v[0] };
                self.e.ins().fma(x, v[1], v[2])
            }
            Convert(opcode, to) => self.unary(opcode, to, v[0]),
            TruncateDoubles(conversion, narrowing) => {
                let (wide, zero) = (self.unary(conversion, I64X2, v[0]), self.e.vector([0; 16]));
                let zero = self.fix(zero, I64X2);
                self.binary(narrowing, wide, zero)
            }
            ConvertLow(widening, conversion) => {
                let wide = self.unary(widening, ty, v[0]);
                self.unary(conversion, F64X2, wide)
            }
        }
    }

    fn lane_of(&mut self, vector: Type, scalar: Value) -> Value {
        if vector.lane_bits() < 32 {
            self.e.ins().ireduce(vector.lane_type(), scalar)
        } else {
            scalar
        }
    }

    fn wide_product(&mut self, widening: Opcode, x: Value, y: Value) -> Value {
        let [x, y] = [x, y].map(|it| self.unary(widening, self.e.type_of(it), it));
        self.e.ins().imul(x, y)
    }

    fn pair_sum(&mut self, widenings: [Opcode; 2], x: Value) -> Value {
        let [low, high] = widenings.map(|opcode| self.unary(opcode, self.e.type_of(x), x));
        self.e.ins().iadd_pairwise(low, high)
    }

    fn dot(&mut self, x: Value, y: Value) -> Value {
        let [low, high] =
            [Opcode::SwidenLow, Opcode::SwidenHigh].map(|it| self.wide_product(it, x, y));
        self.e.ins().iadd_pairwise(low, high)
    }

    fn transfer_part(&mut self, transfer: Transfer, memarg: MemArg) {
        let ty = [I8X16, I16X8, I32X4, I64X2][usize::from(memarg.max_align)];
        let is_aligned = self.is_aligned(memarg);
        let has_vector = matches!(transfer, Transfer::LoadLane(_) | Transfer::StoreLane(_));
        let vector = has_vector.then(|| self.pop()).map(|it| self.fix(it, ty));
        let address = self.pop_address();
        let mut load = |opcode, ty| self.load(opcode, ty, memarg, is_aligned, address);
        let result = match (transfer, vector) {
            (Transfer::StoreLane(lane), Some(vector)) => {
                let value = self.e.ins().extractlane(vector, lane);
                return self.store(Opcode::Store, memarg, is_aligned, address, value);
            }
            (Transfer::LoadLane(lane), Some(vector)) => {
                let value = load(Opcode::Load, ty.lane_type());
                self.e.ins().insertlane(vector, value, lane)
            }
            // The type that controls such a load is that of its address.
            (Transfer::Widen(opcode), _) => load(opcode, I32),
            (Transfer::Zero, _) => {
                let value = load(Opcode::Load, ty.lane_type());
                self.e.ins().scalar_to_vector(ty, value)
            }
            _ => {
                let value = load(Opcode::Load, ty.lane_type());
                self.e.ins().splat(ty, value)
            }
        };
        let result = self.release(result);
        self.stack.push(result);
    }

    /// The value that was released as this one.
    fn fixed_source(&self, vector: Value) -> Option<Value> {
        match definition(&self.e.func.dfg, vector)? {
            InstructionData::LoadNoOffset { opcode: Opcode::Bitcast, arg, .. } => Some(arg),
            _ => None,
        }
    }

    /// A vector from the stack, with these lanes.
    fn fix(&mut self, vector: Value, ty: Type) -> Value {
        let source = self.fixed_source(vector).unwrap_or(vector);
        match definition(&self.e.func.dfg, source) {
            _ if self.e.type_of(source) == ty => source,
            Some(InstructionData::UnaryConst { constant_handle, .. }) => {
                self.e.ins().vconst(ty, constant_handle)
            }
            _ => self.e.relane(ty, source),
        }
    }

    /// A result for the stack.
    fn release(&mut self, value: Value) -> Value {
        let ty = self.e.type_of(value);
        if ty.is_vector() && ty != VECTOR { self.e.relane(VECTOR, value) } else { value }
    }
}
