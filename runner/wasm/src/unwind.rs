//! Traps that return to the entry, and exceptions.
//!
//! Nothing portable jumps across frames. So such a trap stores its code and returns, and each
//! caller tests for a code after each call. An exception travels as a trap that a handler may clear.
//! Where traps end the program, only the calls that may throw are followed by the test.

use crate::emitter::{Emitter, FieldAddress, Values, block_arguments};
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
pub fn return_traps(plan: &Plan, function: &mut Function, field: FieldAddress) {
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
    if exits.is_empty() {
        return;
    }
    // All of them share one store and one epilogue, since flash is dear and traps are rare.
    let epilogue = split_off_last_return(function);
    let (store, leave) = (function.dfg.make_block(), function.dfg.make_block());
    let stored = function.dfg.append_block_param(store, I32);
    let results: Vec<_> = function.signature.returns.iter().map(|ty| ty.value_type).collect();
    let mut cursor = FuncCursor::new(function);
    let start = |cursor: &mut FuncCursor, block| {
        cursor.func.layout.append_block(block);
        cursor.func.layout.set_cold(block);
        cursor.goto_bottom(block);
    };
    for (&code, &exit) in &exits {
        start(&mut cursor, exit);
        if code == PASSED_ON.as_raw() {
            cursor.ins().jump(leave, &[]);
        } else {
            let code = cursor.ins().iconst(I32, i64::from(code.get()));
            cursor.ins().jump(store, &[code.into()]);
        }
    }
    if exits.keys().any(|&code| code != PASSED_ON.as_raw()) {
        start(&mut cursor, store);
        let state = field.anchor.value(cursor.ins(), plan.pointer());
        field.store(cursor.ins(), stored, state);
        cursor.ins().jump(leave, &[]);
    }
    start(&mut cursor, leave);
    let zeros: Values = results.into_iter().map(|ty| zero(&mut cursor, ty)).collect();
    match epilogue {
        Some(epilogue) => cursor.ins().jump(epilogue, &block_arguments(&zeros)),
        None => cursor.ins().return_(&zeros),
    };
}

/// Makes the last `return` a block that takes the results.
fn split_off_last_return(function: &mut Function) -> Option<Block> {
    let ends = function.layout.blocks().filter_map(|it| Some((it, function.layout.last_inst(it)?)));
    let (block, end) =
        ends.filter(|it| function.dfg.insts[it.1].opcode() == Opcode::Return).last()?;
    let (results, epilogue) =
        (Values::from(function.dfg.inst_args(end)), function.dfg.make_block());
    let dfg = &mut function.dfg;
    let received: Values =
        results.iter().map(|&it| dfg.append_block_param(epilogue, dfg.value_type(it))).collect();
    function.replace(end).jump(epilogue, &block_arguments(&results));
    function.layout.insert_block_after(epilogue, block);
    FuncCursor::new(function).at_bottom(epilogue).ins().return_(&received);
    Some(epilogue)
}

fn zero(cursor: &mut FuncCursor, ty: Type) -> Value {
    match ty {
        F32 => cursor.ins().f32const(0.0),
        F64 => cursor.ins().f64const(0.0),
        _ if ty.is_vector() => {
            let zeros = cursor.func.dfg.constants.insert([0; 16][..].into());
            cursor.ins().vconst(ty, zeros)
        }
        _ => cursor.ins().iconst(ty, 0),
    }
}
