//! The functions through which C uses a module.

use crate::emitter::Emitter;
use crate::layout::{Field, Pinned};
use crate::plan::Routine;
use crate::unwind::{STACK_RESERVE, StackBudget};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{InstBuilder, MemFlagsData, Value};

/// What a call changes, and puts back for its caller.
struct Saved {
    pinned: Option<Value>,
    stack_limit: Option<Value>,
}

pub fn init(e: &mut Emitter, stack: StackBudget) {
    let no_limit = e.word(0);
    e.store_field(Field::StackLimit, no_limit);
    let saved = enter(e, stack);
    e.call(Routine::Instantiate, &[]);
    let code = leave(e, saved);
    e.ins().return_(&[code]);
}

pub fn memory(e: &mut Emitter) {
    let (size_pointer, end) = (e.parameters[0], e.create_block());
    let is_null = e.ins().icmp_imm_u(IntCC::Equal, size_pointer, 0);
    e.branch(is_null, end, &[]);
    let size = e.memory_size();
    e.ins().store(MemFlagsData::trusted(), size, size_pointer, 0);
    e.jump(end, &[]);
    e.switch_to_block(end);
    let start = e.int(0);
    let address = e.memory_address(start);
    e.ins().return_(&[address]);
}

pub fn export(e: &mut Emitter, export: u32, stack: StackBudget) {
    let parameters = e.parameters.clone();
    let count = e.plan.wasm.export_type(export).parameters.len();
    let (arguments, result_pointers) = parameters.split_at(count);
    let saved = enter(e, stack);
    e.set_up_pinned();
    let results = e.use_export(export, arguments);
    let code = leave(e, saved);
    let end = e.create_block();
    e.branch(code, end, &[]);
    for (&result, &pointer) in results.iter().zip(result_pointers) {
        e.ins().store(MemFlagsData::trusted(), result, pointer, 0);
    }
    e.jump(end, &[]);
    e.switch_to_block(end);
    e.ins().return_(&[code]);
}

fn enter(e: &mut Emitter, stack: StackBudget) -> Saved {
    let (plan, word) = (e.plan, e.word_type());
    let pinned = plan.layout.pinned.map(|_| e.ins().get_pinned_reg(word));
    let stack_limit = plan.is_checked().then(|| {
        // A call from an import keeps the limit of the call that it is within.
        let outer = e.load_field(word, Field::StackLimit);
        let pointer = e.ins().get_stack_pointer(word);
        let usable = e.word(stack.library_stack - STACK_RESERVE - stack.largest_frame);
        let lowest = e.ins().isub(pointer, usable);
        let (fits, floor) = (e.ins().icmp(IntCC::UnsignedGreaterThan, pointer, usable), e.word(1));
        let own = e.ins().select(fits, lowest, floor);
        let limit = e.ins().select(outer, outer, own);
        e.store_field(Field::StackLimit, limit);
        outer
    });
    Saved { pinned, stack_limit }
}

/// Gives the code of the call's trap, or 0.
fn leave(e: &mut Emitter, saved: Saved) -> Value {
    if let Some(Pinned::Global(global)) = e.plan.layout.pinned {
        let value = e.global(global);
        e.store_field(Field::Global(global), value);
    }
    if let Some(value) = saved.pinned {
        e.ins().set_pinned_reg(value);
    }
    if let Some(limit) = saved.stack_limit {
        e.store_field(Field::StackLimit, limit);
    }
    e.take_trap()
}
