//! Loads and stores of any type and byte order.

use super::{Parts, Translator};
use ccgen_ir::{Access, LoadKind, Op, StoreKind, Value};
use cranelift_codegen::ir::{self as clif, Endianness, MemFlagsData, Opcode, Type, types};

pub(super) fn access(flags: MemFlagsData) -> Access {
    let trap = flags.trap_code().map(|code| code.as_raw());
    Access { trap, aligned: flags.aligned(), readonly: flags.readonly() }
}

impl Translator<'_> {
    /// Whether an access has the byte order that the machine does not.
    pub(super) fn is_swapped(&self, flags: MemFlagsData) -> bool {
        let native =
            if self.context.machine.isa.big_endian { Endianness::Big } else { Endianness::Little };
        flags.endianness(native) != native
    }

    pub(super) fn address(&mut self, value: clif::Value) -> Value {
        self.resize(self.parts_of(value)[0], self.word, false)
    }

    /// The address of part `n` of `count`.
    fn part_address(&mut self, base: Value, offset: i64, n: usize, count: usize) -> Value {
        let position = if self.context.machine.isa.big_endian { count - 1 - n } else { n };
        let distance = position as i64 * i64::from(self.word.bits() / 8);
        self.with(Op::Iadd, base, offset.wrapping_add(distance) as u64)
    }

    /// Loads a value. One narrower than 32 bits is extended.
    pub(super) fn read(
        &mut self,
        ty: Type,
        signed: bool,
        flags: MemFlagsData,
        base: Value,
        offset: i64,
    ) -> Parts {
        let (part, count) = self.split(ty);
        let kind = LoadKind::of(ty.bytes() as u8, signed, part);
        let parts = super::parts(count, |n| {
            let address = self.part_address(base, offset, n, count);
            self.effect(Op::Load(kind), part, &[address], access(flags).into())
        });
        if !self.is_swapped(flags) {
            return parts;
        }
        let swapped = self.reversed(Op::Bswap, ty, &parts);
        self.extended(ty, &swapped, signed)
    }

    pub(super) fn write(
        &mut self,
        ty: Type,
        parts: &[Value],
        flags: MemFlagsData,
        base: Value,
        offset: i64,
    ) {
        let parts = if self.is_swapped(flags) {
            self.reversed(Op::Bswap, ty, parts)
        } else {
            Parts::from_slice(parts)
        };
        let (part, count) = self.split(ty);
        let kind = StoreKind::of(ty.bytes() as u8, part);
        // The last bytes go first, so that a store across the end of memory changes nothing.
        let descending = flags.trap_code().is_some() != self.context.machine.isa.big_endian;
        for step in 0..count {
            let n = if descending { count - 1 - step } else { step };
            let address = self.part_address(base, offset, n, count);
            self.effect(Op::Store(kind), part, &[parts[n], address], access(flags).into());
        }
    }

    pub(super) fn load(
        &mut self,
        opcode: Opcode,
        ty: Type,
        flags: clif::MemFlags,
        address: clif::Value,
        offset: i64,
    ) -> Option<Parts> {
        let (stored, signed) = match opcode {
            Opcode::Load => (ty, false),
            Opcode::Uload8 | Opcode::Sload8 => (types::I8, opcode == Opcode::Sload8),
            Opcode::Uload16 | Opcode::Sload16 => (types::I16, opcode == Opcode::Sload16),
            Opcode::Uload32 | Opcode::Sload32 => (types::I32, opcode == Opcode::Sload32),
            _ => return None,
        };
        let base = self.address(address);
        let parts = self.read(stored, signed, self.source.dfg.mem_flags[flags], base, offset);
        Some(self.convert(stored, &parts, ty, signed))
    }

    pub(super) fn store(
        &mut self,
        opcode: Opcode,
        flags: clif::MemFlags,
        value: clif::Value,
        address: clif::Value,
        offset: i64,
    ) {
        let ty = self.type_of(value);
        let stored = match opcode {
            Opcode::Istore8 => types::I8,
            Opcode::Istore16 => types::I16,
            Opcode::Istore32 => types::I32,
            _ => ty,
        };
        let (parts, base) =
            (self.convert(ty, &self.get(value), stored, false), self.address(address));
        self.write(stored, &parts, self.source.dfg.mem_flags[flags], base, offset);
    }
}
