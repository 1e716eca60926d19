//! Vectors in memory, where lane 0 comes first in either byte order.

use super::registers::Operation;
use super::views::{Held, View};
use super::{VectorId, lane_of};
use crate::Reason;
use crate::translate::memory::access;
use crate::translate::{Parts, Translator};
use ccgen_ir::{LoadKind, Op, StoreKind, Ty, Value};
use cranelift_codegen::ir::{Endianness, MemFlagsData, Opcode, Type, types};

/// The scratch slot holds a register, or the table of a `swizzle` and the zero after it.
const LEAST_SCRATCH_BYTES: u64 = 32;

fn integer(bits: u32) -> Type {
    Type::int(bits as u16).expect("a piece is as wide as some integer")
}

impl Translator<'_> {
    /// Whether the bytes of a lane lie in the opposite order to the lanes.
    fn is_mixed_order(&self, ty: Type, flags: MemFlagsData) -> bool {
        self.is_swapped(flags) != self.context.machine.isa.big_endian && ty.lane_bits() > 8
    }

    /// Whether vector registers can make a little-endian access of `bits` bits.
    fn fills_registers(&self, bits: u32, flags: MemFlagsData, base: Value, offset: i64) -> bool {
        let machine = self.context.machine;
        let zeros =
            self.program.graph.known(base).zeros.trailing_ones().min(offset.trailing_zeros());
        machine.vectors.as_ref().is_some_and(|unit| {
            bits >= 8 * u32::from(unit.ty.bytes())
                && !machine.isa.big_endian
                && (flags.aligned() || zeros >= unit.alignment.trailing_zeros())
        })
    }

    /// Whether a vector that is in memory can be loaded as the pieces of a view.
    pub(super) fn reads_directly(&self, x: VectorId, view: View) -> bool {
        let vector = &self.vectors.all[x];
        let Held::Memory { base, offset, flags } = vector.held else { return false };
        view != View::Registers || self.fills_registers(vector.bits, flags, base, offset)
    }

    /// Loads `bits` little-endian bits.
    pub(super) fn read_pieces(
        &mut self,
        bits: u32,
        view: View,
        flags: MemFlagsData,
        base: Value,
        offset: i64,
    ) -> Vec<Value> {
        let (ty, count) = self.pieces_of(view, bits);
        let width = bits / count as u32;
        let pieces = (0..count as i64).map(|n| {
            let offset = offset + n * i64::from(width / 8);
            if view != View::Registers {
                let piece = self.read(integer(width), false, flags, base, offset)[0];
                return self.resize(piece, ty, false);
            }
            let address = self.with(Op::Iadd, base, offset as u64);
            self.effect(Op::Load(LoadKind::Full), ty, &[address], access(flags).into())
        });
        pieces.collect()
    }

    fn vector_in_memory(
        &mut self,
        ty: Type,
        flags: MemFlagsData,
        base: Value,
        offset: i64,
    ) -> VectorId {
        if self.is_mixed_order(ty, flags) {
            let lane = lane_of(ty);
            let places = (0..ty.lane_count()).map(|n| offset + i64::from(n * lane.bytes()));
            let lanes = places.map(|at| self.read(lane, false, flags, base, at)).collect();
            return self.hold_lanes(lane, lanes);
        }
        let flags = little_endian(flags);
        if flags.trap_code().is_none() {
            return self.hold(ty.bits(), Held::Memory { base, offset, flags });
        }
        // An access that may trap is made whether or not anything wants its value.
        let is_whole = self.fills_registers(ty.bits(), flags, base, offset);
        let view = if is_whole { View::Registers } else { self.words(ty.bits()) };
        let pieces = self.read_pieces(ty.bits(), view, flags, base, offset);
        self.hold(ty.bits(), Held::Pieces(view, pieces))
    }

    pub(super) fn load_vector(
        &mut self,
        opcode: Opcode,
        ty: Type,
        flags: MemFlagsData,
        base: Value,
        offset: i64,
    ) -> Result<VectorId, Reason> {
        let (stored, widen) = match opcode {
            Opcode::Uload8x8 => (types::I8X8, Opcode::UwidenLow),
            Opcode::Sload8x8 => (types::I8X8, Opcode::SwidenLow),
            Opcode::Uload16x4 => (types::I16X4, Opcode::UwidenLow),
            Opcode::Sload16x4 => (types::I16X4, Opcode::SwidenLow),
            Opcode::Uload32x2 => (types::I32X2, Opcode::UwidenLow),
            Opcode::Sload32x2 => (types::I32X2, Opcode::SwidenLow),
            _ => return Ok(self.vector_in_memory(ty, flags, base, offset)),
        };
        let half = self.vector_in_memory(stored, flags, base, offset);
        let widened = self.compute(&Operation::unary(widen, stored, ty, half))?;
        widened.ok_or_else(|| Reason::internal("lanes cannot be widened"))
    }

    pub(super) fn store_vector(
        &mut self,
        ty: Type,
        x: VectorId,
        flags: MemFlagsData,
        base: Value,
        offset: i64,
    ) {
        let is_mixed = self.is_mixed_order(ty, flags);
        let flags = if is_mixed { flags } else { little_endian(flags) };
        let piece = match self.common_view(&[x]) {
            _ if is_mixed => Some(lane_of(ty)),
            View::Registers if self.fills_registers(ty.bits(), flags, base, offset) => None,
            View::Registers => Some(integer(ty.bits().min(self.word.bits().into()))),
            View::Scalars(width) => Some(integer(width.min(ty.bits()))),
        };
        let pieces = match piece {
            Some(piece) => self.lanes(x, piece),
            None => self
                .view(x, View::Registers)
                .into_iter()
                .map(|it| Parts::from_elem(it, 1))
                .collect(),
        };
        let (count, is_descending) = (pieces.len(), flags.trap_code().is_some());
        // The last bytes go first, so that a store across the end of memory changes nothing.
        for n in (0..count).map(|step| if is_descending { count - 1 - step } else { step }) {
            let offset = offset + (n * ty.bytes() as usize / count) as i64;
            match piece {
                Some(piece) => self.write(piece, &pieces[n], flags, base, offset),
                None => {
                    let address = self.with(Op::Iadd, base, offset as u64);
                    self.store_register(pieces[n][0], address, flags);
                }
            }
        }
    }

    fn store_register(&mut self, register: Value, address: Value, flags: MemFlagsData) {
        let (op, ty) = (Op::Store(StoreKind::Full), self.ty(register));
        self.effect(op, ty, &[register, address], access(flags).into());
    }

    /// Loads a vector that a call passes by reference, as the words of an integer of its size.
    pub(in crate::translate) fn read_vector(
        &mut self,
        ty: Type,
        flags: MemFlagsData,
        base: Value,
    ) -> Parts {
        let vector = self.vector_in_memory(ty, flags, base, 0);
        self.view(vector, self.words(ty.bits())).into()
    }

    /// The reverse of [`Self::read_vector`].
    pub(in crate::translate) fn write_vector(
        &mut self,
        ty: Type,
        parts: &[Value],
        flags: MemFlagsData,
        base: Value,
    ) {
        let vector = self.hold_parts(ty.bits(), parts);
        self.store_vector(ty, vector, flags, base, 0);
    }

    pub(super) fn scratch_address(&mut self) -> Value {
        let bytes = self.register_type().map_or(0, Ty::bytes);
        let alignment = self.stack_alignment();
        let allocate = || self.frame.allocate(LEAST_SCRATCH_BYTES.max(bytes.into()), alignment);
        let offset = *self.vectors.scratch.get_or_insert_with(allocate);
        self.stack_address(offset)
    }

    /// Where piece `n` of a register lies once the machine has stored the register.
    fn place_in_register(&self, ty: Ty, width: u32, n: usize) -> i64 {
        let (size, low) = (i64::from(width / 8), n as i64 * i64::from(width / 8));
        if self.context.machine.isa.big_endian { i64::from(ty.bytes()) - size - low } else { low }
    }

    pub(super) fn extract_through_stack(
        &mut self,
        register: Value,
        to: u32,
        bits: u32,
    ) -> Vec<Value> {
        let (slot, flags, ty) =
            (self.scratch_address(), MemFlagsData::trusted(), self.ty(register));
        self.store_register(register, slot, flags);
        let pieces = (0..bits.div_ceil(to) as usize).map(|n| {
            self.read(integer(to), false, flags, slot, self.place_in_register(ty, to, n))[0]
        });
        pieces.collect()
    }

    pub(super) fn insert_through_stack(&mut self, ty: Ty, scalars: &[Value], from: u32) -> Value {
        let (slot, flags) = (self.scratch_address(), MemFlagsData::trusted());
        for (n, &scalar) in scalars.iter().enumerate() {
            self.write(integer(from), &[scalar], flags, slot, self.place_in_register(ty, from, n));
        }
        self.effect(Op::Load(LoadKind::Full), ty, &[slot], access(flags).into())
    }
}

/// The same access, in the order in which pieces are numbered.
fn little_endian(flags: MemFlagsData) -> MemFlagsData {
    let mut changed =
        MemFlagsData::new().with_endianness(Endianness::Little).with_trap_code(flags.trap_code());
    if flags.aligned() {
        changed.set_aligned();
    }
    if flags.readonly() {
        changed.set_readonly();
    }
    changed
}
