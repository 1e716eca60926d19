//! The entry of a program that a trap ends.

use crate::Entry;
use crate::emitter::{Emitter, Values};
use crate::layout::Field;
use crate::plan::{Datum, Plan, Routine};
use crate::stack::{self, StackBudget};
use crate::trap::{self, TRAPS};
use cranelift_codegen::ir::types::{I32, I64};
use cranelift_codegen::ir::{InstBuilder, MemFlagsData, TrapCode, Value};

/// What a shell reports for a program that aborts.
const TRAP_STATUS: i64 = 134;
const STANDARD_ERROR: i64 = 2;

pub fn main(e: &mut Emitter, stack: StackBudget) {
    let plan = e.plan;
    if plan.has(Field::Arguments) {
        e.store_field(Field::Arguments, e.parameters[0]);
    }
    e.fill_tank();
    if plan.has(Field::StackLimit) {
        stack.set_for_program(e);
        stack::limit(e, true);
    }
    super::instantiate::instantiate(e);
    let export = plan.used_exports[0];
    if let Entry::Invoke(call) = &plan.options.entry {
        let types = plan.wasm.export_type(export).parameters;
        let arguments = types.iter().zip(&call.arguments);
        let arguments: Values = arguments.map(|(ty, &bits)| e.constant(ty.clif(), bits)).collect();
        let results = e.use_export(export, &arguments);
        let place = e.address_of(Datum::Results, 0);
        e.store_numbers(place, &results);
    } else {
        e.use_export(export, &[]);
    }
    let success = e.word(0);
    e.exit(success);
}

/// The low bits of a trap's code tell it from the others.
const MESSAGES: usize = 16;

/// For each message its start and its length, as little-endian 16-bit numbers; then the messages.
pub fn trap_messages(plan: &Plan) -> Vec<u8> {
    let survey = &plan.survey;
    let can_happen = |code| match code {
        trap::NULL_REFERENCE => {
            survey.calls_references || survey.tests_references || survey.has_exceptions
        }
        trap::EXCEPTION => survey.has_exceptions,
        trap::EXPIRED => plan.layout.boxes.is_some(),
        trap::OUT_OF_FUEL => plan.embedding.fuel.is_some(),
        trap::UNALIGNED => survey.has_atomics,
        trap::BAD_WAIT => survey.waits,
        trap::EXIT | trap::IMPORT => false,
        // Where constants may take RAM, each message counts.
        _ if !plan.is_small() => true,
        trap::TABLE_OUT_OF_BOUNDS => !plan.wasm.tables.is_empty(),
        trap::NULL_ELEMENT | trap::BAD_SIGNATURE => {
            plan.is_checked() && !survey.called_tables.is_empty() || survey.calls_references
        }
        TrapCode::STACK_OVERFLOW => plan.is_checked(),
        TrapCode::INTEGER_DIVISION_BY_ZERO => survey.divides,
        TrapCode::INTEGER_OVERFLOW => survey.divides || survey.truncates,
        TrapCode::BAD_CONVERSION_TO_INTEGER => survey.truncates,
        _ => true,
    };
    let (mut places, mut text) = (Vec::new(), String::new());
    for index in 0..MESSAGES {
        let trap = TRAPS
            .iter()
            .find(|it| trap::number(it.0) as usize % MESSAGES == index && can_happen(it.0));
        let message = trap.map_or(String::new(), |(.., name)| format!("trap: {name}\n"));
        places.extend([4 * MESSAGES + text.len(), message.len()].map(|n| (n as u16).to_le_bytes()));
        text += &message;
    }
    [places.as_flattened(), text.as_bytes()].concat()
}

pub fn trap_handler(e: &mut Emitter) {
    let (code, word) = (e.parameters[0], e.word_type());
    let index = e.ins().band_imm_u(code, MESSAGES as i64 - 1);
    let (table, offset) = (e.address_of(Datum::TrapMessages, 0), e.ins().ishl_imm_u(index, 2));
    let (place, flags) = (e.ins().iadd(table, offset), e.little_endian(MemFlagsData::trusted()));
    let [start, length] = [0, 2].map(|offset| e.ins().uload16(word, flags, place, offset));
    let (text, file) = (e.ins().iadd(table, start), e.word(STANDARD_ERROR));
    e.call(Routine::Host(super::host::Host::Write), &[file, text, length]);
    let status = e.word(TRAP_STATUS);
    e.exit(status);
}

impl Emitter<'_> {
    /// Stores each value's bits as a little-endian 64-bit number.
    pub fn store_numbers(&mut self, place: Value, values: &[Value]) {
        let flags = self.little_endian(MemFlagsData::new().with_notrap());
        for (index, &value) in (0..).zip(values) {
            let ty = self.func.dfg.value_type(value);
            let mut bits = value;
            if ty.is_float() {
                bits = self.ins().bitcast(ty.as_int(), MemFlagsData::new(), value);
            }
            if ty.as_int() == I32 {
                bits = self.ins().uextend(I64, bits);
            }
            self.ins().store(flags, bits, place, 8 * index);
        }
    }
}
