//! The form in which a value crosses a call: its type there, its extension, and its stack slot.

use crate::translate::abi::{self, Assignment, Layout};
use crate::translate::{Parts, Translator};
use ccgen_ir::{Location, Ty, Value};
use ccgen_tables::Extension;
use cranelift_codegen::ir::{self as clif, AbiParam, ArgumentExtension};
use smallvec::smallvec;

impl Translator<'_> {
    /// The type in which a part arrives. An `I32` in a wider register must be extended in the
    /// machine's own way, so one that foreign code need not have extended arrives as a whole word,
    /// and is then reduced. So is everything on the stack.
    pub(super) fn arriving_type(
        &self,
        value: &AbiParam,
        location: Location,
        is_foreign: bool,
    ) -> Ty {
        let machine = self.context.machine;
        let is_whole = match location {
            Location::Stack(_) => true,
            Location::Register(register) => {
                is_foreign
                    && register.file == machine.banks[0].file
                    && !abi::arrives_extended(value, machine)
            }
        };
        if is_whole { self.word } else { self.passed_type(value, location) }
    }

    /// The type of the part of a value that travels at `location`.
    pub(super) fn passed_type(&self, value: &AbiParam, location: Location) -> Ty {
        let machine = self.context.machine;
        match (machine.vectors, location) {
            (Some(unit), Location::Register(register))
                if value.value_type.is_vector()
                    && register.file == machine.banks[unit.bank.index()].file =>
            {
                unit.ty
            }
            (_, Location::Register(register))
                if self.is_double(value.value_type) && register.file != machine.banks[0].file =>
            {
                Ty::I64
            }
            _ => self.split(value.value_type).0,
        }
    }

    /// The parts of the values that a call or a return passes.
    pub(super) fn passed(
        &mut self,
        values: &[clif::Value],
        list: &[AbiParam],
        assigned: &[Assignment],
    ) -> Vec<Parts> {
        let all = values.iter().zip(list).zip(assigned).map(|((&value, described), assigned)| {
            match described.value_type.is_vector() {
                true => self.vector_parts(value, self.passed_type(described, assigned[0])),
                false if assigned.locations.len() == 1 && self.is_double(described.value_type) => {
                    smallvec![self.whole(&self.get(value))]
                }
                false => self.get(value),
            }
        });
        all.collect()
    }

    /// The whole stack slot around a location. On a big-endian machine a narrow value is at its end.
    pub(super) fn whole_slot(&self, location: Location) -> Location {
        match location {
            Location::Stack(at) if self.word == Ty::I64 => Location::Stack(at - at % 8),
            _ => location,
        }
    }

    /// The bit at which a value starts in the word at its location. On a stack that is packed by bytes,
    /// a byte is the first of that word, which on a big-endian machine is the upper one.
    pub(super) fn packed_shift(
        &self,
        layout: &Layout,
        value: &AbiParam,
        location: Location,
    ) -> u64 {
        let is_packed = layout.packs_bytes && matches!(location, Location::Stack(_));
        if is_packed && self.context.machine.isa.big_endian {
            self.unused_bits(value.value_type).into()
        } else {
            0
        }
    }

    /// Adds the upper part, which is zero, to a pointer that has crossed a call as one 16-bit word.
    pub(super) fn with_upper_zeros(&mut self, value: &AbiParam, mut parts: Parts) -> Parts {
        if self.is_small() {
            parts.resize(self.split(value.value_type).1, self.number(self.word, 0));
        }
        parts
    }

    /// Extends a value to the narrowest type as its flag asks. The machine's way of holding an `I32`
    /// does the rest, flag or no flag.
    pub(super) fn leaving(&mut self, value: &AbiParam, parts: &[Value]) -> Parts {
        match value.extension {
            _ if value.value_type.is_vector() => Parts::from_slice(parts),
            ArgumentExtension::None => Parts::from_slice(parts),
            kind => self.extended(value.value_type, parts, kind == ArgumentExtension::Sext),
        }
    }

    /// Binds a part to its location. A stack slot is filled as a register would be, since a C callee
    /// may load all of it and rely on the extension.
    pub(super) fn send(&mut self, location: Location, part: Value) -> (Location, Value) {
        let Location::Stack(_) = location else { return (location, part) };
        let is_signed = self.context.machine.narrow == Extension::Sign;
        (self.whole_slot(location), self.resize(part, self.word, is_signed))
    }
}
