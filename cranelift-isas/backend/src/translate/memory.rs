//! Loads and stores of any type and byte order.

use super::{Parts, Translator};
use ccgen_ir::{Access, LoadKind, Op, StoreKind, Ty, Value};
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

    /// Whether an access need not be split for its alignment.
    pub(super) fn may_access_whole(&self, flags: MemFlagsData) -> bool {
        flags.aligned()
            || self.context.machine.isa.platform.access_alignment.is_none_or(|it| it <= 1)
    }

    /// Whether an access is in the other byte order, and is best made by the reversing one `op`.
    fn reverses(&self, op: Op, ty: Ty, flags: MemFlagsData) -> bool {
        self.is_swapped(flags)
            && self.may_access_whole(flags)
            && self.context.legality.covers(op, ty)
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

    /// Loads a value. One that does not fill its part is extended.
    pub(super) fn read(
        &mut self,
        ty: Type,
        signed: bool,
        flags: MemFlagsData,
        base: Value,
        offset: i64,
    ) -> Parts {
        if let Some(parts) = self.read_double(ty, flags, base, offset) {
            return parts;
        }
        let ((part, count), is_swapped) =
            (self.split(ty), self.is_swapped(flags) && ty.bytes() > 1);
        let bytes = ty.bytes().min(part.bytes().into()) as u8;
        let reversed =
            LoadKind::reversed(bytes, part).filter(|&it| self.reverses(Op::Load(it), part, flags));
        let kind = reversed.unwrap_or(LoadKind::of(bytes, signed && !is_swapped, part));
        let parts = super::parts(count, |n| {
            let address = self.part_address(base, offset, n, count);
            self.effect(Op::Load(kind), part, &[address], access(flags).into())
        });
        let swapped = match reversed {
            _ if !is_swapped => return parts,
            Some(_) => parts.into_iter().rev().collect(),
            None => self.reversed(Op::Bswap, ty, &parts),
        };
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
        if self.write_double(ty, parts, flags, base, offset).is_some() {
            return;
        }
        let (part, count) = self.split(ty);
        let bytes = ty.bytes().min(part.bytes().into()) as u8;
        let reversed = StoreKind::reversed(bytes, part)
            .filter(|&it| self.reverses(Op::Store(it), part, flags));
        let parts = match reversed {
            Some(_) => parts.iter().rev().copied().collect(),
            None if self.is_swapped(flags) => self.reversed(Op::Bswap, ty, parts),
            None => Parts::from_slice(parts),
        };
        let kind = reversed.unwrap_or(StoreKind::of(bytes, part));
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
