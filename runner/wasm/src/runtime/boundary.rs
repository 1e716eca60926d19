//! Calls into and out of the image, where a vector is two `i64`.

use crate::emitter::{Emitter, Values};
use crate::layout::Field;
use crate::plan::Routine;
use crate::value::{Ty, VECTOR};
use cranelift_codegen::ir::types::I64X2;
use cranelift_codegen::ir::{InstBuilder, MemFlagsData, Value};

impl Emitter<'_> {
    /// Calls an exported function, or reads an exported global.
    pub fn use_export(&mut self, export: u32, arguments: &[Value]) -> Values {
        let wasm = &self.plan.wasm;
        let Some(function) = wasm.exported_function(export) else {
            let value = self.global(wasm.exports[export as usize].index);
            return self.going_out(&[value]);
        };
        let arguments = self.coming_in(&wasm.function_type(function).parameters, arguments);
        let results = self.call(Routine::Function(function), &arguments);
        if !self.plan.returns_traps() {
            self.finish_outermost_call(function);
        }
        self.going_out(&results)
    }

    /// The body of an imported function, which calls the firmware's.
    pub fn call_import(&mut self, function: u32) {
        let ty = self.plan.wasm.function_type(function);
        let mut arguments = self.going_out(&self.parameters.clone());
        arguments.insert_many(0, self.instance());
        let types = ty.outside().results;
        let places = types.iter().filter(|_| ty.returns_by_pointer()).map(|_| self.buffer(8));
        let places: Values = places.collect();
        arguments.extend(places.iter().copied());
        let mut results = self.call_out(Routine::Foreign(function), &arguments);
        for (place, ty) in places.into_iter().zip(types) {
            results.push(self.ins().load(ty.clif(), MemFlagsData::trusted(), place, 0));
        }
        let results = self.coming_in(&ty.results, &results);
        self.ins().return_(&results);
    }

    /// Calls the firmware. A library notes where, so that it [knows a call back](super::library).
    pub fn call_out(&mut self, routine: Routine, arguments: &[Value]) -> Values {
        if !self.plan.calls_out {
            return self.call(routine, arguments);
        }
        let word = self.word_type();
        let pointer = self.ins().get_stack_pointer(word);
        self.store_field(Field::CallOut, pointer);
        let (results, none) = (self.call(routine, arguments), self.word(0));
        self.store_field(Field::CallOut, none);
        results
    }

    fn going_out(&mut self, values: &[Value]) -> Values {
        let mut outside = Values::new();
        for &value in values {
            if self.type_of(value).is_vector() {
                let halves = self.relane(I64X2, value);
                outside.extend([0, 1].map(|lane| self.ins().extractlane(halves, lane)));
            } else {
                outside.push(value);
            }
        }
        outside
    }

    fn coming_in(&mut self, types: &[Ty], values: &[Value]) -> Values {
        let mut values = values.iter().copied();
        let mut next = || values.next().expect("the values are those of the types");
        let join = |&ty: &Ty| {
            if ty != Ty::Vector {
                return next();
            }
            let low = self.ins().splat(I64X2, next());
            let halves = self.ins().insertlane(low, next(), 1);
            self.relane(VECTOR, halves)
        };
        types.iter().map(join).collect()
    }
}
