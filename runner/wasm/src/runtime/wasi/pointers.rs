//! The module's pointers. One that is outside its memory is a trap.

use crate::emitter::Emitter;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{InstBuilder, MemFlagsData, TrapCode, Value};

pub fn checks_pointers(e: &Emitter) -> bool {
    e.plan.is_checked() || e.plan.wasm.memories.is_empty()
}

pub fn memory_size(e: &mut Emitter) -> Value {
    match e.plan.wasm.main_memory() {
        Some(memory) => e.memory_size(memory),
        None => e.int(0),
    }
}

/// The machine's address of a place in the memory, unchecked.
pub fn address(e: &mut Emitter, pointer: Value) -> Value {
    match e.plan.wasm.main_memory() {
        Some(memory) => e.memory_address(memory, pointer),
        None => e.word(0),
    }
}

/// The machine's address of a range of the memory. Every pointer of the module's passes here.
pub fn range(e: &mut Emitter, start: Value, bytes: Value) -> Value {
    if checks_pointers(e) {
        let size = memory_size(e);
        e.check_range(start, bytes, size, TrapCode::HEAP_OUT_OF_BOUNDS);
    }
    address(e, start)
}

/// The same for an array whose items have `size` bytes.
pub fn array(e: &mut Emitter, start: Value, count: Value, size: u32) -> Value {
    if checks_pointers(e) {
        let most = e.int(u32::MAX / size);
        e.trap_if(IntCC::UnsignedGreaterThan, count, most, TrapCode::HEAP_OUT_OF_BOUNDS);
    }
    let bytes = e.ins().imul_imm_u(count, i64::from(size));
    range(e, start, bytes)
}

pub fn flags(e: &mut Emitter) -> MemFlagsData {
    e.memory_flags(!e.plan.is_checked())
}

/// Stores values of one type, one after another.
pub fn put(e: &mut Emitter, pointer: Value, values: &[Value]) {
    let size = e.type_of(values[0]).bytes();
    let bytes = e.int(size * values.len() as u32);
    let (address, flags) = (range(e, pointer, bytes), flags(e));
    for (index, &value) in (0..).zip(values) {
        e.ins().store(flags, value, address, index * size as i32);
    }
}
