//! The stack's limit, and traps that return to the entry.
//!
//! Nothing portable jumps across frames. So such a trap stores its code and returns, and each
//! caller tests for a code after each call.

use crate::emitter::{Emitter, Place};
use crate::layout::Field;
use crate::plan::{Datum, Plan};
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{F32, F64, I32};
use cranelift_codegen::ir::{
    Block, Function, InstBuilder, InstructionData, Opcode, TrapCode, Type,
};
use std::collections::BTreeMap;

/// The stack under the limit: for a small frame, helpers, host calls and the report of the trap.
pub const STACK_RESERVE: i64 = 4096;

/// What the stack's checks allow for, where a trap returns.
#[derive(Clone, Copy, Debug)]
pub struct StackBudget {
    /// The bytes that are kept for any one function's frame.
    pub largest_frame: i64,
    /// The bytes of its caller's stack that a call into a library may use.
    pub library_stack: i64,
}

impl StackBudget {
    /// For functions that are not compiled yet.
    pub fn estimated(plan: &Plan) -> Self {
        let values =
            plan.survey.functions.keys().map(|&f| plan.wasm.functions[f as usize].most_values);
        Self::new(plan, 512 + BYTES_PER_VALUE * i64::from(values.max().unwrap_or(0)))
    }

    /// For compiled functions, of whose frames the largest takes `bytes`.
    pub fn measured(plan: &Plan, bytes: u32) -> Self {
        // The entries are compiled after the budget is set. They only pass values on.
        let types = plan.used_exports.iter().map(|&export| plan.wasm.export_type(export));
        let values = types.map(|ty| ty.parameters.len() + ty.results.len()).max().unwrap_or(0);
        Self::new(plan, i64::from(bytes).max(BYTES_PER_VALUE * values as i64))
    }

    fn new(plan: &Plan, largest_frame: i64) -> Self {
        // One frame may lie below the limit, and there must be room to run in above it.
        let needed = STACK_RESERVE + largest_frame + largest_frame.max(LEAST_USABLE);
        let least = if plan.is_checked() { needed } else { 0 };
        Self { largest_frame, library_stack: least.max(plan.options.library_stack.into()) }
    }
}

/// The stack above the limit that a library has, however little it is given.
const LEAST_USABLE: i64 = 1024;

/// Twice the size of any value.
const BYTES_PER_VALUE: i64 = 16;

/// Stands for a trap whose code is stored already.
const PASSED_ON: TrapCode = TrapCode::unwrap_user(100);

/// Makes a checked function trap rather than overrun the stack.
pub fn limit_stack(e: &mut Emitter, makes_calls: bool) {
    let (plan, word) = (e.plan, e.word_type());
    if !plan.is_checked() {
        return;
    }
    if !plan.returns_traps() {
        e.func.stack_limit = Some(e.symbol(Datum::StackBottom, STACK_RESERVE));
    } else if makes_calls {
        // The back end's check could not return. This one follows the prologue, so the limit leaves
        // room for the largest frame.
        let limit = e.load_field(word, Field::StackLimit);
        let pointer = e.ins().get_stack_pointer(word);
        e.trap_if(IntCC::UnsignedLessThan, pointer, limit, TrapCode::STACK_OVERFLOW);
    }
}

impl Emitter<'_> {
    /// Returns at once if the call before this trapped.
    pub fn pass_on_trap(&mut self) {
        if self.plan.returns_traps() {
            let code = self.load_field(I32, Field::Trap);
            self.ins().trapnz(code, PASSED_ON);
        }
    }
}

/// Replaces each trap instruction with a jump to a block that stores its code and returns.
pub fn return_traps(function: &mut Function, field: Place, word: Type) {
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
            let state = field.anchor.value(cursor.ins(), word);
            cursor.ins().store(field.flags, code, state, field.offset);
        }
        let zero = |&ty: &Type| match ty {
            F32 => cursor.ins().f32const(0.0),
            F64 => cursor.ins().f64const(0.0),
            _ => cursor.ins().iconst(ty, 0),
        };
        let zeros: Vec<_> = results.iter().map(zero).collect();
        cursor.ins().return_(&zeros);
    }
}
