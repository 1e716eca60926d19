//! The entry of an image that makes a list of calls and reports on each.

use crate::Invocation;
use crate::emitter::{Emitter, Values};
use crate::layout::Field;
use crate::plan::{Datum, Plan, Routine};
use crate::stack::StackBudget;
use cranelift_codegen::ir::{InstBuilder, MemFlagsData, Value};

const STANDARD_OUTPUT: i64 = 1;
const SLOT: usize = 8;

/// What a call takes in the table.
pub fn record_bytes(call: &Invocation) -> usize {
    SLOT * (1 + call.arguments.len())
}

/// For each call, the address of its step and then its arguments; and a null address. Gives the
/// bytes, and the places of the addresses.
pub fn table(plan: &Plan, calls: &[Invocation]) -> (Vec<u8>, Vec<(u32, Routine)>) {
    let (mut bytes, mut steps) = (Vec::new(), Vec::new());
    for (call, &export) in calls.iter().zip(&plan.used_exports) {
        steps.push((bytes.len() as u32, Routine::Step(export)));
        bytes.extend([0; SLOT]);
        bytes.extend(call.arguments.iter().flat_map(|bits| bits.to_le_bytes()));
    }
    bytes.extend([0; SLOT]);
    (bytes, steps)
}

pub fn main(e: &mut Emitter, stack: StackBudget) {
    if e.plan.has(Field::Arguments) {
        e.store_field(Field::Arguments, e.parameters[0]);
    }
    e.fill_tank();
    stack.set_for_program(e);
    e.call(Routine::Instantiate, &[]);
    let trapped = report(e, &[]);
    let end = e.create_block();
    e.branch(trapped, end, &[]);

    let signature = e.plan.signature(Routine::Step(0));
    let signature = e.import_signature(signature);
    let step = |e: &mut Emitter, [entry]: [Value; 1]| e.load_word(MemFlagsData::trusted(), entry);
    let first = e.address_of(Datum::Script, 0);
    e.repeat([first], step, |e, [entry]| {
        let code = step(e, [entry]);
        let call = e.ins().call_indirect(signature, code, &[entry]);
        [e.inst_results(call)[0]]
    });
    e.jump(end, &[]);
    e.switch_to_block(end);
    let success = e.word(0);
    e.exit(success);
}

/// Makes the call of one entry in the table, and returns the next entry.
pub fn step(e: &mut Emitter, export: u32) {
    let (entry, flags) = (e.parameters[0], e.little_endian(MemFlagsData::trusted()));
    let types = e.plan.wasm.export_type(export).parameters;
    let arguments: Values = ((1..).zip(&types))
        .map(|(slot, ty)| e.ins().load(ty.clif(), flags, entry, slot * SLOT as i32))
        .collect();
    e.fill_tank();
    let results = e.use_export(export, &arguments);
    report(e, &results);
    let next = e.ins().iadd_imm_u(entry, ((1 + types.len()) * SLOT) as i64);
    e.ins().return_(&[next]);
}

/// Writes the trap's code and the results. Gives the code, which it clears.
fn report(e: &mut Emitter, results: &[Value]) -> Value {
    let code = e.take_trap();
    let numbers: Values = [code].iter().chain(results).copied().collect();
    let bytes = numbers.len() * SLOT;
    let (buffer, length) = (e.buffer(bytes as u32), e.word(bytes as i64));
    e.store_numbers(buffer, &numbers);
    e.write_all(STANDARD_OUTPUT, buffer, length);
    code
}
