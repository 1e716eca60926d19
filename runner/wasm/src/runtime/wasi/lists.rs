//! The arguments and the environment.

use super::pointers::{address, array, checks_pointers, flags, range};
use crate::emitter::Emitter;
use crate::layout::Field;
use cranelift_codegen::ir::types::I8;
use cranelift_codegen::ir::{InstBuilder, MemFlagsData, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum List {
    Arguments,
    Environment,
}

fn load_word(e: &mut Emitter, address: Value) -> Value {
    e.load_word(MemFlagsData::trusted(), address)
}

/// Counts the strings of a list and their bytes, terminators included. `on_string` gets both counts
/// before each string, and `on_byte` the count before each byte. A library has empty lists.
fn walk(
    e: &mut Emitter,
    list: List,
    on_string: impl Fn(&mut Emitter, [Value; 2]),
    on_byte: impl Fn(&mut Emitter, Value, Value),
) -> (Value, Value) {
    let (word, zero) = (e.word_type(), e.int(0));
    if e.plan.is_library() {
        return (zero, zero);
    }
    let (block, step) =
        (e.load_field(word, Field::Arguments), i64::from(e.plan.stored_pointer().bytes()));
    let mut first = e.ins().iadd_imm_u(block, step);
    if list == List::Environment {
        let count = load_word(e, block);
        let skipped = e.ins().ishl_imm_u(count, i64::from(step.ilog2()));
        first = e.ins().iadd(first, skipped);
        first = e.ins().iadd_imm_u(first, step);
    }
    let string = |e: &mut Emitter, [entry, ..]: [Value; 3]| load_word(e, entry);
    let [_, count, bytes] = e.repeat([first, zero, zero], string, |e, [entry, count, bytes]| {
        on_string(e, [count, bytes]);
        let start = [load_word(e, entry), bytes, e.ins().iconst(I8, 1)];
        let last_byte = |_: &mut Emitter, [.., byte]: [Value; 3]| byte;
        let [_, bytes, _] = e.repeat(start, last_byte, |e, [at, bytes, _]| {
            let byte = e.ins().load(I8, MemFlagsData::trusted(), at, 0);
            on_byte(e, bytes, byte);
            [e.ins().iadd_imm_u(at, 1), e.ins().iadd_imm_u(bytes, 1), byte]
        });
        [e.ins().iadd_imm_u(entry, step), e.ins().iadd_imm_u(count, 1), bytes]
    });
    (count, bytes)
}

/// The number of a list's strings, and of their bytes.
pub fn measure(e: &mut Emitter, list: List) -> (Value, Value) {
    walk(e, list, |_, _| {}, |_, _, _| {})
}

pub fn strings(e: &mut Emitter, list: List, pointers: Value, buffer: Value) {
    let (pointers_at, buffer_at) = if checks_pointers(e) {
        let (count, bytes) = measure(e, list);
        (array(e, pointers, count, 4), range(e, buffer, bytes))
    } else {
        (address(e, pointers), address(e, buffer))
    };
    let store = |e: &mut Emitter, value: Value, start: Value, offset: Value| {
        let (offset, flags) = (e.widen_small(offset), flags(e));
        let address = e.ins().iadd(start, offset);
        e.ins().store(flags, value, address, 0);
    };
    let on_string = |e: &mut Emitter, [index, offset]: [Value; 2]| {
        let (pointer, place) = (e.ins().iadd(buffer, offset), e.ins().ishl_imm_u(index, 2));
        store(e, pointer, pointers_at, place);
    };
    walk(e, list, on_string, |e, offset, byte| store(e, byte, buffer_at, offset));
}
