//! The signatures of an image's functions.

use super::{Control, Plan, Routine};
use crate::ValueType;
use crate::value::FunctionType;
use cranelift_codegen::ir::types::{I32, I64};
use cranelift_codegen::ir::{AbiParam, Signature, Type};
use cranelift_codegen::isa::CallConv;

impl Plan<'_> {
    /// The signature of one of the module's own functions.
    pub fn internal_signature(&self, ty: &FunctionType) -> Signature {
        let convention = if self.survey.makes_tail_calls { CallConv::Tail } else { CallConv::Fast };
        let results = ty.results.iter().map(|ty| ty.clif());
        signature(ty.parameters.iter().map(|ty| ty.clif()), results, convention)
    }

    pub fn signature(&self, routine: Routine) -> Signature {
        let (word, stored) = (self.pointer(), self.stored_pointer());
        let c = |parameters: &[Type], results: &[Type]| {
            extended(signature(
                parameters.iter().copied(),
                results.iter().copied(),
                CallConv::SystemV,
            ))
        };
        // `uext` marks a pointer, which some conventions pass in an address register.
        let pointer = AbiParam::new(stored).uext();
        let clif = |types: &[ValueType]| Vec::from_iter(types.iter().map(|ty| ty.clif()));
        // Adds the instance in front, if there may be several, and so many pointers at the end.
        let of_instance = |mut signature: Signature, pointers: usize| {
            signature.params.splice(..0, self.embedding.instances.then_some(pointer));
            signature.params.extend(std::iter::repeat_n(pointer, pointers));
            signature
        };
        match routine {
            Routine::Function(index) => self.internal_signature(self.wasm.function_type(index)),
            Routine::Foreign(index) => {
                let inside = self.wasm.function_type(index);
                let ty = inside.outside();
                match inside.returns_by_pointer() {
                    true => of_instance(c(&clif(&ty.parameters), &[]), ty.results.len()),
                    false => of_instance(c(&clif(&ty.parameters), &clif(&ty.results)), 0),
                }
            }
            Routine::Export(export) => {
                let ty = self.wasm.export_type(export);
                of_instance(c(&clif(&ty.parameters), &[I32]), ty.results.len())
            }
            Routine::LibraryMemory | Routine::Control(Control::Memory(_)) => {
                of_instance(Signature { returns: vec![pointer], ..c(&[], &[]) }, 1)
            }
            Routine::Control(Control::Trap) => of_instance(c(&[I32], &[]), 0),
            Routine::Control(Control::SetFuel) => of_instance(c(&[word], &[]), 0),
            Routine::Control(Control::Fuel) => of_instance(c(&[], &[word]), 0),
            Routine::Main | Routine::TrapHandler => c(&[stored], &[]),
            Routine::LibraryInit | Routine::Control(Control::ExitStatus) => {
                of_instance(c(&[], &[I32]), 0)
            }
            Routine::Step(_) => c(&[word], &[word]),
            Routine::Instantiate => c(&[], &[]),
            Routine::Copy => c(&[word, word, word], &[]),
            Routine::Fill | Routine::FillReferences => c(&[word, I32, word], &[]),
            Routine::FillExceptions => c(&[word, I64, word], &[]),
            Routine::Grow(_) => c(&[I32], &[I32]),
            Routine::Host(host) => {
                let results = if host.returns() { &[stored][..] } else { &[] };
                c(&vec![stored; host.parameters().len()], results)
            }
        }
    }
}

fn signature(
    parameters: impl IntoIterator<Item = Type>,
    results: impl IntoIterator<Item = Type>,
    call_conv: CallConv,
) -> Signature {
    Signature {
        params: parameters.into_iter().map(AbiParam::new).collect(),
        returns: results.into_iter().map(AbiParam::new).collect(),
        call_conv,
    }
}

/// C sees an `i32` as an `int32_t`.
fn extended(mut signature: Signature) -> Signature {
    let values = signature.params.iter_mut().chain(&mut signature.returns);
    values.filter(|value| value.value_type == I32).for_each(|value| *value = value.sext());
    signature
}
