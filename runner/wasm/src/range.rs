//! What can be told of a value from the instructions that compute it.

use crate::MAX_MEMORY_BYTES;
use cranelift_codegen::ir::{DataFlowGraph, InstructionData, Opcode, Value};

const ANY: i64 = u32::MAX as i64;

pub fn definition(dfg: &DataFlowGraph, value: Value) -> Option<InstructionData> {
    dfg.value_def(value).inst().map(|inst| dfg.insts[inst])
}

/// The signed value of an integer constant.
pub fn constant(dfg: &DataFlowGraph, value: Value) -> Option<i64> {
    let InstructionData::UnaryImm { imm, .. } = definition(dfg, value)? else { return None };
    let unused = 64 - dfg.value_type(value).bits();
    Some(imm.bits() << unused >> unused)
}

/// An address as `root + k` modulo 2^32, where the size of `k` is below half the largest memory.
pub fn split_address(dfg: &DataFlowGraph, address: Value) -> (Value, i64) {
    const MAX_STEPS: usize = 16;
    let step = |value| match definition(dfg, value)? {
        InstructionData::Binary { opcode: Opcode::Iadd, args: [x, y] } => {
            constant(dfg, y).map(|k| (x, k)).or_else(|| Some((y, constant(dfg, x)?)))
        }
        InstructionData::Binary { opcode: Opcode::Isub, args: [x, y] } => {
            Some((x, -constant(dfg, y)?))
        }
        _ => None,
    };
    let (mut root, mut added) = (address, 0);
    for _ in 0..MAX_STEPS {
        match step(root) {
            Some((next, k)) if (added + k).unsigned_abs() < MAX_MEMORY_BYTES / 2 => {
                (root, added) = (next, added + k);
            }
            _ => break,
        }
    }
    (root, added)
}

/// A number that an unsigned `i32` never exceeds.
pub fn upper_bound(dfg: &DataFlowGraph, value: Value) -> i64 {
    const MAX_DEPTH: u32 = 5;
    bound(dfg, value, MAX_DEPTH)
}

fn bound(dfg: &DataFlowGraph, value: Value, depth: u32) -> i64 {
    bound_from(dfg, value, |operand| if depth == 0 { ANY } else { bound(dfg, operand, depth - 1) })
}

/// The same, from such numbers for its operands.
pub fn bound_from(dfg: &DataFlowGraph, value: Value, mut of: impl FnMut(Value) -> i64) -> i64 {
    let Some(data) = definition(dfg, value) else { return ANY };
    let most = match data {
        InstructionData::UnaryImm { imm, .. } => imm.bits() & ANY,
        InstructionData::Load { opcode: Opcode::Uload8, .. } => 0xff,
        InstructionData::Load { opcode: Opcode::Uload16, .. } => 0xffff,
        InstructionData::Unary { opcode: Opcode::Uextend, arg } => {
            (1 << dfg.value_type(arg).bits()) - 1
        }
        InstructionData::Unary { opcode: Opcode::Clz | Opcode::Ctz | Opcode::Popcnt, .. } => 32,
        InstructionData::Ternary { opcode: Opcode::Select, args: [_, x, y] } => of(x).max(of(y)),
        InstructionData::Binary { opcode, args: [x, y] } => match (opcode, constant(dfg, y)) {
            (Opcode::Band, _) => of(x).min(of(y)),
            (Opcode::Iadd, _) => of(x) + of(y),
            (Opcode::Bor | Opcode::Bxor, _) => {
                ((of(x) | of(y)) as u64 + 1).next_power_of_two() as i64 - 1
            }
            (Opcode::Imul, _) => of(x).saturating_mul(of(y)),
            (Opcode::Ishl, Some(count)) => of(x) << (count & 31),
            (Opcode::Ushr, Some(count)) => of(x) >> (count & 31),
            (Opcode::Urem, Some(divisor)) if divisor > 0 => divisor - 1,
            _ => ANY,
        },
        _ => ANY,
    };
    most.min(ANY)
}
