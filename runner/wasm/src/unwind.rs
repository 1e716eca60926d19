//! Traps that return to the entry, and exceptions.
//!
//! Nothing portable jumps across frames. So such a trap stores its code and returns, and each
//! caller tests for a code after each call. An exception travels as a trap that a handler may clear.
//! Where traps end the program, only the calls that may throw are followed by the test.

use crate::emitter::{Emitter, Place};
use crate::layout::Field;
use crate::plan::Plan;
use crate::trap;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::types::{F32, F64, I32};
use cranelift_codegen::ir::{
    Block, Function, InstBuilder, InstructionData, Opcode, TrapCode, Type, Value,
};
use std::collections::BTreeMap;

/// Stands for a trap whose code is stored already.
pub const PASSED_ON: TrapCode = TrapCode::unwrap_user(100);

impl Emitter<'_> {
    /// Returns at once if the call before this trapped or threw.
    pub fn pass_on_trap(&mut self, may_throw: bool) {
        if may_throw || self.plan.returns_traps() {
            let code = self.load_field(I32, Field::Trap);
            self.ins().trapnz(code, PASSED_ON);
        }
    }

    /// Follows a call from an entry. Where traps do not return, an exception ends the program here.
    pub fn finish_outermost_call(&mut self, function: u32) {
        if self.plan.returns_traps() {
            self.pass_on_trap(false);
        } else if self.plan.survey.functions[&function].throws {
            let code = self.load_field(I32, Field::Trap);
            self.ins().trapnz(code, trap::EXCEPTION);
        }
    }

    /// The code of the trap that ended the last call, or 0. The next call starts without it.
    pub fn take_trap(&mut self) -> Value {
        let code = self.load_field(I32, Field::Trap);
        self.set_field(Field::Trap, 0);
        code
    }
}

/// Replaces each trap that returns with a jump to a block that stores its code and does so.
pub fn return_traps(plan: &Plan, function: &mut Function, field: Place) {
    let mut exits: BTreeMap<_, Block> = BTreeMap::new();
    let blocks: Vec<_> = function.layout.blocks().collect();
    for block in blocks {
        let insts: Vec<_> = function.layout.block_insts(block).collect();
        for inst in insts.into_iter().rev() {
            let data = function.dfg.insts[inst];
            let (InstructionData::Trap { code, .. } | InstructionData::CondTrap { code, .. }) =
                data
            else {
                continue;
            };
            if code != PASSED_ON && !plan.returns_traps() {
                continue;
            }
            let exit = *exits.entry(code.as_raw()).or_insert_with(|| function.dfg.make_block());
            let InstructionData::CondTrap { opcode, arg, .. } = data else {
                function.replace(inst).jump(exit, &[]);
                continue;
            };
            let rest = function.dfg.make_block();
            let next = function.layout.next_inst(inst).expect("a block ends in a terminator");
            function.layout.split_block(rest, next);
            let (nonzero, zero) =
                if opcode == Opcode::Trapnz { (exit, rest) } else { (rest, exit) };
            function.replace(inst).brif(arg, nonzero, &[], zero, &[]);
        }
    }
    let results: Vec<_> = function.signature.returns.iter().map(|ty| ty.value_type).collect();
    let mut cursor = FuncCursor::new(function);
    for (code, exit) in exits {
        cursor.func.layout.append_block(exit);
        cursor.func.layout.set_cold(exit);
        cursor.goto_bottom(exit);
        if code != PASSED_ON.as_raw() {
            let code = cursor.ins().iconst(I32, i64::from(code.get()));
            let state = field.anchor.value(cursor.ins(), plan.pointer());
            cursor.ins().store(field.flags, code, state, field.offset);
        }
        let zero = |&ty: &Type| match ty {
            F32 => cursor.ins().f32const(0.0),
            F64 => cursor.ins().f64const(0.0),
            _ if ty.is_vector() => {
                let zeros = cursor.func.dfg.constants.insert([0; 16][..].into());
                cursor.ins().vconst(ty, zeros)
            }
            _ => cursor.ins().iconst(ty, 0),
        };
        let zeros: Vec<_> = results.iter().map(zero).collect();
        cursor.ins().return_(&zeros);
    }
}
