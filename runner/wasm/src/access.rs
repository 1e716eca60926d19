//! The machine's addresses of loads and stores.

use crate::emitter::{Anchor, Place};
use crate::plan::Plan;
use crate::{MAX_MEMORY_BYTES, bounds};
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{
    DataFlowGraph, Function, Inst, InstBuilder, InstructionData, Opcode, Value,
};

/// A load or a store whose address operand is still wasm's `i32`.
pub struct Access {
    pub inst: Inst,
    /// Wasm's offset, which does not wrap.
    pub offset: i64,
    pub bytes: i64,
    /// The value of [`Field::SafeLimit`](crate::layout::Field::SafeLimit) there.
    pub safe_limit: Option<Value>,
}

/// A function's accesses, with what it takes to resolve them.
pub struct Accesses {
    pub all: Vec<Access>,
    pub base: Option<Anchor>,
    pub size: Place,
}

impl Accesses {
    pub fn resolve(mut self, plan: &Plan, function: &mut Function) {
        for limit in self.all.iter_mut().filter_map(|access| access.safe_limit.as_mut()) {
            *limit = function.dfg.resolve_aliases(*limit);
        }
        function.dfg.resolve_all_aliases();
        if plan.is_checked() {
            bounds::check(plan, function, &self.all, self.size);
        }
        let mut cursor = FuncCursor::new(function);
        for access in &self.all {
            cursor.goto_inst(access.inst);
            cursor.set_srcloc(cursor.func.srcloc(access.inst));
            let (mut address, displacement) = displaced_address(plan, &mut cursor, access);
            if let Some(base) = self.base {
                let base = base.value(cursor.ins(), plan.pointer());
                address = cursor.ins().iadd(base, address);
            }
            if let InstructionData::Load { arg, offset, .. }
            | InstructionData::Store { args: [_, arg], offset, .. } =
                &mut cursor.func.dfg.insts[access.inst]
            {
                (*arg, *offset) = (address, displacement.into());
            }
        }
    }
}

/// The access's distance into the memory, as a word and a displacement.
///
/// On 64 bits, `extend(root + k)` becomes `sextend(root) + k`. Both are equal modulo 2^32, the
/// first is below 2^30, and the second is too near zero to be any other such number.
fn displaced_address(plan: &Plan, cursor: &mut FuncCursor, access: &Access) -> (Value, i32) {
    let (dfg, target) = (&cursor.func.dfg, &plan.options.target);
    let address = address_operand(dfg, access.inst);
    if let Some(address) = constant(dfg, address) {
        let sum = (i64::from(address as u32) + access.offset) as u32;
        return (cursor.ins().iconst(plan.pointer(), i64::from(sum)), 0);
    }
    let (root, added) = split_address(dfg, address);
    if !target.is_wide() {
        return (root, (added + access.offset) as i32);
    }
    if access.offset >= MAX_MEMORY_BYTES as i64 {
        let address = cursor.ins().uextend(I64, address);
        return (cursor.ins().iadd_imm_u(address, access.offset), 0);
    }
    let may_be_negative = added > 0 && upper_bound(dfg, root) > i32::MAX.into();
    let root = if target.sign_extends || may_be_negative {
        cursor.ins().sextend(I64, root)
    } else {
        cursor.ins().uextend(I64, root)
    };
    (root, (added + access.offset) as i32)
}

pub fn address_operand(dfg: &DataFlowGraph, inst: Inst) -> Value {
    *dfg.inst_args(inst).last().expect("the address is the last operand")
}

fn definition(dfg: &DataFlowGraph, value: Value) -> Option<InstructionData> {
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
    const ANY: i64 = u32::MAX as i64;
    let of = |operand| if depth == 0 { ANY } else { bound(dfg, operand, depth - 1) };
    let Some(data) = definition(dfg, value) else { return ANY };
    let most = match data {
        InstructionData::UnaryImm { imm, .. } => imm.bits() & ANY,
        InstructionData::Load { opcode: Opcode::Uload8, .. } => 0xff,
        InstructionData::Load { opcode: Opcode::Uload16, .. } => 0xffff,
        InstructionData::Unary { opcode: Opcode::Uextend, .. } => 0xff,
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
