//! The entry of a program that a trap ends.

use crate::Entry;
use crate::emitter::{Emitter, Values};
use crate::layout::Field;
use crate::plan::{Datum, Routine};
use crate::trap::TRAPS;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I32, I64};
use cranelift_codegen::ir::{InstBuilder, MemFlagsData, Value};

/// What a shell reports for a program that aborts.
const TRAP_STATUS: i64 = 134;
const STANDARD_ERROR: i64 = 2;

pub fn main(e: &mut Emitter) {
    let plan = e.plan;
    e.store_field(Field::Arguments, e.parameters[0]);
    e.call(Routine::Instantiate, &[]);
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

/// For each trap its code, the length of its message, and the message. The code 0 ends the list
/// and stands for any other.
pub fn trap_messages() -> Vec<u8> {
    let named =
        TRAPS.iter().map(|(code, _, name)| (code.as_raw().get(), format!("trap: {name}\n")));
    (named.chain([(0, "trap\n".into())]))
        .flat_map(|(code, message)| {
            [code, message.len() as u8].into_iter().chain(message.into_bytes())
        })
        .collect()
}

pub fn trap_handler(e: &mut Emitter) {
    let (code, word, flags) = (e.parameters[0], e.word_type(), MemFlagsData::trusted());
    let code = e.ins().band_imm_u(code, 0xff);
    let is_other = |e: &mut Emitter, [entry]: [Value; 1]| {
        let listed = e.ins().uload8(word, flags, entry, 0);
        let differs = e.ins().icmp(IntCC::NotEqual, listed, code);
        let has_next = e.ins().icmp_imm_u(IntCC::NotEqual, listed, 0);
        e.ins().band(differs, has_next)
    };
    let first = e.address_of(Datum::TrapMessages, 0);
    let message = |e: &mut Emitter, entry| {
        (e.ins().iadd_imm_u(entry, 2), e.ins().uload8(word, flags, entry, 1))
    };
    let [entry] = e.repeat([first], is_other, |e, [entry]| {
        let (text, length) = message(e, entry);
        [e.ins().iadd(text, length)]
    });
    let ((text, length), file) = (message(e, entry), e.word(STANDARD_ERROR));
    e.call(Routine::Host(super::host::Host::Write), &[file, text, length]);
    let status = e.word(TRAP_STATUS);
    e.exit(status);
}

impl Emitter<'_> {
    /// Calls an exported function, or reads an exported global.
    pub fn use_export(&mut self, export: u32, arguments: &[Value]) -> Values {
        match self.plan.wasm.exported_function(export) {
            Some(function) => self.call(Routine::Function(function), arguments),
            None => [self.global(self.plan.wasm.exports[export as usize].index)][..].into(),
        }
    }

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
