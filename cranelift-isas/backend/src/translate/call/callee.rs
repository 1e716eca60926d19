//! The callee's side of a call: receives the function's parameters, and returns its results.

use super::VECTOR_COPY;
use crate::translate::abi::PassMode;
use crate::translate::{Parts, Translator, integer_type};
use ccgen_ir::{BlockId, Exit, Location, Op, Ty, Value};
use ccgen_model::Register;
use cranelift_codegen::ir::{self as clif, MemFlagsData};
use smallvec::smallvec;

impl Translator<'_> {
    /// A new parameter of the function, which arrives at `location`.
    fn receive(&mut self, location: Location, ty: Ty) -> Value {
        let location = self.whole_slot(location);
        self.program.function.parameters.push(location);
        self.program.parameter(BlockId(0), ty, 0)
    }

    pub(in crate::translate) fn receive_parameters(&mut self, entry: clif::Block) {
        let (source, layout) = (self.source, self.signature);
        self.program.function.convention = layout.convention;
        self.program.function.incoming_bytes = layout.stack_bytes;
        if let Some((location, _)) = layout.result_area {
            self.result_area = self.receive(location, self.word);
        }
        // Only a register wider than an `I32` can hold one wrongly.
        let is_foreign = layout.is_public && self.word == Ty::I64 && !self.is_helper;
        let described = source.signature.params.iter().zip(&layout.parameters);
        for (&value, (parameter, assigned)) in source.dfg.block_params(entry).iter().zip(described)
        {
            let parts = match assigned.mode {
                PassMode::Direct => {
                    let ty = self.passed_type(parameter, assigned[0]);
                    let parts = assigned.iter().map(|&location| {
                        let arriving = self.arriving_type(parameter, location, is_foreign);
                        let mut part = self.receive(location, arriving);
                        if let shift @ 1.. = self.packed_shift(layout, parameter, location) {
                            part = self.with(Op::Ushr, part, shift);
                        }
                        self.resize(part, ty, false)
                    });
                    parts.collect()
                }
                PassMode::Indirect => {
                    let address = self.receive(assigned[0], self.word);
                    match parameter.value_type {
                        ty if ty.is_vector() => self.read_vector(ty, VECTOR_COPY, address),
                        ty => self.read(ty, false, MemFlagsData::trusted(), address, 0),
                    }
                }
                PassMode::Structure { offset, .. } => {
                    let start = self.leaf(Op::IncomingArguments, 0);
                    smallvec![self.with(Op::Iadd, start, offset.into())]
                }
            };
            let parts = self.with_upper_zeros(parameter, parts);
            self.define(value, parts);
        }
    }

    /// Ends the block with a return of `values`.
    pub(super) fn leave(&mut self, values: &[Parts]) {
        let described = self.source.signature.returns.iter().zip(&self.signature.results);
        let mut results: Vec<(Register, Value)> = Vec::new();
        for ((result, assigned), parts) in described.zip(values) {
            for (&location, part) in assigned.iter().zip(self.leaving(result, parts)) {
                match location {
                    Location::Register(register) => results.push((register, part)),
                    Location::Stack(offset) => {
                        let (ty, flags) = (integer_type(self.ty(part)), MemFlagsData::trusted());
                        self.write(ty, &[part], flags, self.result_area, offset.into());
                    }
                }
            }
        }
        let convention = &self.context.machine.convention;
        if convention.passing.returns_struct_address
            && self.signature.is_public
            && values.is_empty()
            && let Some(address) = self.source.special_param(clif::ArgumentPurpose::StructReturn)
            && let Some(&register) = convention.results[0].first()
        {
            results.push((register, self.get(address)[0]));
        }
        self.finish(Exit::Return(results));
    }
}
