//! The functions through which C uses a module.
//!
//! A call from within an import shares the stack and the fuel of the call that it is within. Nothing
//! tells the image of a `longjmp` out of an import, so a call counts as one from within only if its
//! stack pointer is below that of the import's call, and by no more than the import could have used.

use crate::emitter::{Emitter, Values};
use crate::layout::{Field, Pinned};
use crate::plan::{Control, Routine};
use crate::stack::StackBudget;
use crate::trap;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::I32;
use cranelift_codegen::ir::{InstBuilder, MemFlagsData, TrapCode, Value};

pub fn init(e: &mut Emitter, stack: StackBudget) {
    e.take_instance();
    if e.plan.calls_out {
        let none = e.word(0);
        e.store_field(Field::CallOut, none);
    }
    if let Some(tank) = e.plan.tank() {
        let fuel = e.word(tank.first as i64);
        e.store_field(Field::Allowance, fuel);
    }
    enter(e, stack, false, &[], |e| e.call(Routine::Instantiate, &[]));
}

pub fn export(e: &mut Emitter, export: u32, stack: StackBudget) {
    let parameters = e.take_instance();
    let count = e.plan.wasm.export_type(export).parameters.len();
    let (arguments, result_pointers) = parameters.split_at(count);
    enter(e, stack, e.plan.calls_out, result_pointers, |e| e.use_export(export, arguments));
}

/// The body of an entry. It stores what `call` gives, unless that traps, and returns the trap's code.
fn enter(
    e: &mut Emitter,
    stack: StackBudget,
    may_nest: bool,
    result_pointers: &[Value],
    call: impl FnOnce(&mut Emitter) -> Values,
) {
    let (plan, word) = (e.plan, e.word_type());
    let pointer = e.ins().get_stack_pointer(word);
    // The call of the firmware that this call is within, or 0.
    let outer = may_nest.then(|| {
        let (call_out, none) = (e.load_field(word, Field::CallOut), e.word(0));
        let depth = e.ins().isub(call_out, pointer);
        let most = e.word(stack.usable.max(stack.import_stack));
        let is_within = e.ins().icmp(IntCC::UnsignedLessThanOrEqual, depth, most);
        e.ins().select(is_within, call_out, none)
    });
    let mut saved = Vec::from_iter(outer.map(|outer| (Field::CallOut, outer)));
    let inherit = |e: &mut Emitter, field, own| match outer {
        Some(outer) => {
            let old = e.load_field(word, field);
            (e.ins().select(outer, old, own), Some(old))
        }
        None => (own, None),
    };
    if plan.is_checked() {
        let usable = e.word(stack.usable);
        let top = e.ins().umax(pointer, usable);
        let own = e.ins().isub(top, usable);
        let (limit, old) = inherit(e, Field::StackLimit, own);
        if may_nest {
            let is_full = e.ins().icmp(IntCC::UnsignedLessThan, pointer, limit);
            let code = e.int(trap::number(TrapCode::STACK_OVERFLOW));
            e.return_if(is_full, code);
        }
        e.store_field(Field::StackLimit, limit);
        saved.extend(old.map(|old| (Field::StackLimit, old)));
    }
    if plan.tank().is_some() {
        let allowance = e.load_field(word, Field::Allowance);
        let (fuel, _) = inherit(e, Field::Fuel, allowance);
        e.store_field(Field::Fuel, fuel);
    }
    if may_nest {
        // An import may have asked for a trap, and then left by `longjmp`.
        e.set_field(Field::Trap, 0);
    }
    let selection = e.selection();
    e.select_instance();

    let results = call(e);

    if let Some(Pinned::Global(global)) = plan.layout.pinned {
        let value = e.global(global);
        e.store_field(Field::Global(global), value);
    }
    if let Some(selection) = selection {
        e.restore_selection(selection);
    }
    saved.into_iter().for_each(|(field, value)| e.store_field(field, value));
    let code = e.take_trap();
    if plan.tank().is_some() {
        // A trap leaves a function before it has stored its fuel.
        let has_fuel = e.ins().iadd_imm_s(code, -i64::from(trap::number(trap::OUT_OF_FUEL)));
        let (fuel, none) = (e.load_field(word, Field::Fuel), e.word(0));
        let fuel = e.ins().select(has_fuel, fuel, none);
        e.store_field(Field::Fuel, fuel);
    }
    if !results.is_empty() {
        e.return_if(code, code);
    }
    for (&result, &pointer) in results.iter().zip(result_pointers) {
        e.ins().store(MemFlagsData::trusted(), result, pointer, 0);
    }
    e.return_through_exit(code);
}

pub fn memory(e: &mut Emitter, memory: u32) {
    let size_pointer = e.take_instance()[0];
    e.when(size_pointer, |e| {
        let size = e.memory_size(memory);
        e.ins().store(MemFlagsData::trusted(), size, size_pointer, 0);
    });
    let start = e.int(0);
    let address = e.memory_address(memory, start);
    let address = e.stored(address);
    e.ins().return_(&[address]);
}

pub fn control(e: &mut Emitter, control: Control) {
    if let Control::Memory(index) = control {
        return memory(e, index);
    }
    let (parameters, word) = (e.take_instance(), e.word_type());
    let result = match control {
        Control::Trap => {
            // The firmware cannot make up an exception, nor a trap that is none.
            let (code, plain) = (parameters[0], e.int(trap::number(trap::IMPORT)));
            let other = e.ins().iadd_imm_s(code, -i64::from(trap::number(trap::EXCEPTION)));
            let code = e.ins().select(code, code, plain);
            let code = e.ins().select(other, code, plain);
            e.store_field(Field::Trap, code);
            None
        }
        Control::SetFuel => {
            let none = e.word(0);
            let fuel = e.ins().smax(parameters[0], none);
            e.store_field(Field::Allowance, fuel);
            e.store_field(Field::Fuel, fuel);
            None
        }
        Control::Fuel => {
            let (fuel, none) = (e.load_field(word, Field::Fuel), e.word(0));
            Some(e.ins().smax(fuel, none))
        }
        Control::ExitStatus | Control::Memory(_) => Some(e.load_field(I32, Field::ExitStatus)),
    };
    e.ins().return_(result.as_slice());
}
