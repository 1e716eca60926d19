//! Reading and writing registers and memory in a block.

use super::Translator;
use super::bits::{Bits, half_masks};
use super::values::{FALSE, Kind, Value, low_bits};
use crate::Cause;
use crate::slots::State;
use crate::uop::Code;
use ccgen_model::{Instruction, Register};

/// A part of a memory access that one operation can do.
struct Piece {
    offset: u8,
    bytes: u8,
    /// Its lowest bit in the whole value.
    low: u8,
    misaligned_bits: u8,
}

const LOADS: [Code; 4] = [Code::Load8, Code::Load16, Code::Load32, Code::Load64];
const SIGNED_LOADS: [Code; 3] = [Code::LoadSigned8, Code::LoadSigned16, Code::LoadSigned32];
const STORES: [Code; 4] = [Code::Store8, Code::Store16, Code::Store32, Code::Store64];

impl Translator<'_> {
    pub(super) fn read_slot(&mut self, state: State, mask: u64) -> Result<Value, Cause> {
        let slot = self.layout.slot(state)?;
        let input = || self.values.push(Kind::Input(slot), &[], 0, mask);
        Ok(*self.current.entry(slot).or_insert_with(input))
    }

    pub(super) fn write_slot(&mut self, state: State, value: Value) -> Result<(), Cause> {
        let slot = self.layout.slot(state)?;
        if self.current.get(&slot) == Some(&value) {
            return Ok(());
        }
        // Each slot gets a node of its own, which can then compute straight into it.
        let is_own = matches!(value, Value::Node(index)
            if !matches!(self.values.nodes[index].kind, Kind::Input(_))
                && self.written.iter().all(|other| other.1 != value));
        let mask = self.values.possible(value);
        let node = match value {
            _ if is_own => value,
            Value::Const(_) => self.values.push(Kind::Code(Code::Add), &[FALSE, value], 0, mask),
            Value::Node(_) => self.values.push(Kind::Code(Code::Add), &[value, FALSE], 0, mask),
        };
        self.current.insert(slot, if let Value::Const(_) = value { value } else { node });
        self.written.retain(|other| other.0 != slot);
        self.written.push((slot, node));
        Ok(())
    }

    pub(super) fn read_register(&mut self, register: Register) -> Result<Bits, Cause> {
        let (low_mask, high_mask) = half_masks(self.isa[register.file].width);
        let low = self.read_slot(State::Low(register), low_mask)?;
        if high_mask == 0 {
            return Ok(low.into());
        }
        Ok(Bits { low, high: self.read_slot(State::High(register), high_mask)? })
    }

    pub(super) fn write_register(
        &mut self,
        guard: Value,
        register: Register,
        (low, width): (u8, u8),
        mut value: Bits,
    ) -> Result<(), Cause> {
        let old = self.read_register(register)?;
        let whole = self.isa[register.file].width;
        if width < whole {
            value = self.values.insert(old, value, low, width);
        }
        let new = self.values.choose(guard, value, old);
        if whole > 64 {
            self.write_slot(State::High(register), new.high)?;
        }
        self.write_slot(State::Low(register), new.low)
    }

    fn pieces(&self, whole: u8, instruction: &Instruction) -> impl Iterator<Item = Piece> + use<> {
        let big_endian = self.isa.big_endian;
        let natural = self.isa.platform.access_alignment.map(|most| most.min(whole));
        let alignment = instruction.traits.alignment.or(natural).unwrap_or(1).max(1);
        // A wider access arrives here in parts, which lie 16 bytes apart.
        let alignment = if whole == 16 { alignment.min(16) } else { alignment };
        let mut offset = 0;
        std::iter::from_fn(move || {
            let bytes = 1 << (whole - offset).min(8).checked_ilog2()?;
            let low = 8 * if big_endian { whole - offset - bytes } else { offset };
            let misaligned_bits = if offset == 0 { (1 << alignment.ilog2()) - 1 } else { 0 };
            let piece = Piece { offset, bytes, low, misaligned_bits };
            offset += bytes;
            Some(piece)
        })
    }

    fn address_of(&mut self, piece: &Piece, start: Value) -> Value {
        let offset = Value::Const(piece.offset.into());
        self.values.op(Code::Add, start, offset, low_bits(self.isa.address_width))
    }

    fn in_memory_order(&mut self, piece: &Piece, value: Value) -> Value {
        if !self.isa.big_endian || piece.bytes == 1 {
            return value;
        }
        self.values.sized(Code::Swap, value, FALSE, piece.bytes * 8, low_bits(piece.bytes * 8))
    }

    /// The `bytes` at `start` if `guard` is set, with the sign extended to `width` bits.
    pub(super) fn load(
        &mut self,
        guard: Value,
        start: Value,
        (bytes, width): (u8, u8),
        instruction: &Instruction,
    ) -> Bits {
        let extends = width > bytes * 8;
        let at_once = extends && width <= 64 && bytes.is_power_of_two() && !self.isa.big_endian;
        let mut whole = Bits::from(FALSE);
        for piece in self.pieces(bytes, instruction) {
            let size = piece.bytes.ilog2() as usize;
            let (code, width) =
                if at_once { (SIGNED_LOADS[size], width) } else { (LOADS[size], piece.bytes * 8) };
            let operands = [self.address_of(&piece, start), FALSE, guard];
            let value = self.values.push(
                Kind::Code(code),
                &operands,
                piece.misaligned_bits,
                low_bits(width),
            );
            let value = self.in_memory_order(&piece, value);
            whole = self.values.place(whole, value.into(), piece.low);
        }
        if extends && !at_once { self.values.sign_extend(whole, bytes * 8, width) } else { whole }
    }

    pub(super) fn store(
        &mut self,
        guard: Value,
        start: Value,
        bytes: u8,
        whole: Bits,
        instruction: &Instruction,
    ) {
        for piece in self.pieces(bytes, instruction) {
            let value = self.values.slice(whole, piece.low, 64).low;
            let value = self.values.agreeing(value, low_bits(piece.bytes * 8));
            let value = self.in_memory_order(&piece, value);
            let code = STORES[piece.bytes.ilog2() as usize];
            let operands = [self.address_of(&piece, start), value, guard];
            self.values.push(Kind::Code(code), &operands, piece.misaligned_bits, 0);
        }
    }
}
