//! The caller's side of a call: binds arguments to their locations, and copies those that need it.

use super::VECTOR_COPY;
use crate::translate::abi::{Layout, PassMode};
use crate::translate::{Parts, Translator, integer_type};
use ccgen_ir::{Call, Location, Op, Value};
use cranelift_codegen::ir::{MemFlagsData, Signature, types};

/// The alignment of a value in a call's temporaries. It is that of the widest, an `i128`.
const TEMPORARY_ALIGNMENT: u32 = 16;

/// The offset in a call's temporaries at which the copies of indirect arguments start.
fn first_copy(layout: &Layout) -> u64 {
    layout.result_area.map_or(0, |(_, bytes)| bytes.next_multiple_of(TEMPORARY_ALIGNMENT).into())
}

impl Translator<'_> {
    /// Passes a structure as words, without reading past its last byte.
    fn copy_structure(&mut self, from: Value, bytes: u32, start: u32, call: &mut Call) {
        let (flags, word) = (MemFlagsData::new().with_notrap(), integer_type(self.word));
        for offset in (0..bytes).step_by(word.bytes() as usize) {
            let count = word.bytes().min(bytes - offset);
            let value = if count == word.bytes() {
                self.read(word, false, flags, from, offset.into())[0]
            } else {
                (0..count).fold(self.number(self.word, 0), |value, n| {
                    let byte = self.read(types::I8, false, flags, from, (offset + n).into())[0];
                    let byte = self.resize(byte, self.word, false);
                    let place =
                        if self.context.machine.isa.big_endian { word.bytes() - 1 - n } else { n };
                    let byte = self.with(Op::Ishl, byte, u64::from(place) * 8);
                    self.op(Op::Bor, value, byte)
                })
            };
            call.args.push((Location::Stack(start + offset), value));
        }
    }

    /// The address of a call's temporaries: its result area, then a copy of each indirect argument.
    pub(super) fn temporaries(&mut self, layout: &Layout, signature: &Signature) -> Value {
        let offset = *layout.temporaries.get_or_init(|| {
            let described = signature.params.iter().zip(&layout.parameters);
            let copies = described.filter(|(_, assigned)| assigned.mode == PassMode::Indirect);
            let copies = copies.map(|(parameter, _)| u64::from(parameter.value_type.bytes()));
            let alignment = self.stack_alignment().min(TEMPORARY_ALIGNMENT.into());
            let bytes = first_copy(layout) + copies.sum::<u64>();
            self.frame.allocate(bytes, alignment)
        });
        self.stack_address(offset)
    }

    pub(super) fn pass_arguments(
        &mut self,
        layout: &Layout,
        signature: &Signature,
        args: &[Parts],
        call: &mut Call,
    ) {
        let mut next_copy = first_copy(layout);
        let described = signature.params.iter().zip(&layout.parameters);
        for ((parameter, assigned), parts) in described.zip(args) {
            match assigned.mode {
                PassMode::Direct => {
                    for (&location, mut part) in assigned.iter().zip(self.leaving(parameter, parts))
                    {
                        if let shift @ 1.. = self.packed_shift(layout, parameter, location) {
                            part = self.with(Op::Ishl, part, shift);
                        }
                        call.args.push(self.send(location, part));
                    }
                }
                PassMode::Indirect => {
                    let temporaries = self.temporaries(layout, signature);
                    let address = self.with(Op::Iadd, temporaries, next_copy);
                    match parameter.value_type {
                        ty if ty.is_vector() => self.write_vector(ty, parts, VECTOR_COPY, address),
                        ty => self.write(ty, parts, MemFlagsData::trusted(), address, 0),
                    }
                    next_copy += u64::from(parameter.value_type.bytes());
                    call.args.push((assigned[0], address));
                }
                PassMode::Structure { bytes, offset } => {
                    self.copy_structure(parts[0], bytes, offset, call);
                }
            }
        }
    }
}
