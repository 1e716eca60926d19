//! Instruction words.

use crate::{Field, FieldValues, Instruction, mask};

impl Field {
    /// The lowest bit and the mask of the usual field: one piece, which needs no 128-bit shifts.
    #[inline]
    fn plain(&self) -> Option<(u8, u64)> {
        match self.pieces[..] {
            [(low, length @ 1..)] if low + length <= 64 => Some((low, u64::MAX >> (64 - length))),
            _ => None,
        }
    }

    /// The field's value in an instruction word.
    #[inline]
    pub fn extract(&self, word: u128) -> u64 {
        if let Some((low, bits)) = self.plain() {
            return word as u64 >> low & bits;
        }
        let pieces = self.pieces.iter();
        pieces.fold(0, |value, &(low, length)| value << length | word >> low & mask(length)) as u64
    }

    /// The bits of an instruction word that give the field this value.
    #[inline]
    pub fn place(&self, value: u64) -> u128 {
        if let Some((low, bits)) = self.plain() {
            return ((value & bits) << low).into();
        }
        let mut rest = value;
        self.pieces.iter().rev().fold(0, |word, &(low, length)| {
            let piece = rest & !u64::MAX.unbounded_shl(length.into());
            rest = rest.unbounded_shr(length.into());
            word | u128::from(piece) << low
        })
    }
}

impl Instruction {
    /// The instruction word with these fields.
    pub fn word(&self, fields: &[u64]) -> u128 {
        let placed = self.fields.iter().zip(fields).map(|(field, &value)| field.place(value));
        placed.fold(self.fixed_bits, |word, bits| word | bits)
    }

    /// The fields of an instruction word.
    pub fn fields_of(&self, word: u128) -> FieldValues {
        self.fields.iter().map(|field| field.extract(word)).collect()
    }

    /// Appends the instruction's bytes.
    pub fn encode(&self, fields: &[u64], big_endian: bool, out: &mut Vec<u8>) {
        let (word, end) = (self.word(fields), out.len() + usize::from(self.bytes));
        let aligned = if big_endian {
            word.unbounded_shl(128 - 8 * u32::from(self.bytes)).swap_bytes()
        } else {
            word
        };
        out.extend_from_slice(&aligned.to_le_bytes());
        out.truncate(end);
    }
}
