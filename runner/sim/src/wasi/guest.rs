//! The memory of the module that makes a call.

use super::errno::{Failure, ILSEQ, NAMETOOLONG, Outcome, fail};
use crate::Memory;

/// No system takes a longer path.
const LONGEST_PATH: u64 = 1 << 16;

/// A module's memory, as a part of the machine's. Its numbers are little-endian.
pub struct Guest<'a> {
    pub memory: &'a mut Memory,
    pub start: u64,
    pub size: u64,
}

impl Guest<'_> {
    /// The machine's address of a range. Every pointer of the module's passes here.
    pub fn check(&self, pointer: u64, length: u64) -> Outcome<u64> {
        match pointer.checked_add(length) {
            Some(end) if end <= self.size => Ok(self.start.wrapping_add(pointer)),
            _ => Err(Failure::Pointer),
        }
    }

    pub fn read(&mut self, pointer: u64, length: u64) -> Outcome<Vec<u8>> {
        let address = self.check(pointer, length)?;
        let mut bytes = vec![0; length as usize];
        self.memory.read(address, &mut bytes)?;
        Ok(bytes)
    }

    pub fn write(&mut self, pointer: u64, bytes: &[u8]) -> Outcome {
        let address = self.check(pointer, bytes.len() as u64)?;
        Ok(self.memory.write(address, bytes)?)
    }

    /// A number of up to eight bytes.
    pub fn number(&mut self, pointer: u64, bytes: u64) -> Outcome<u64> {
        Ok(self.read(pointer, bytes)?.iter().rfold(0, |high, &byte| high << 8 | u64::from(byte)))
    }

    pub fn put_u32(&mut self, pointer: u64, value: usize) -> Outcome {
        self.write(pointer, &(value as u32).to_le_bytes())
    }

    /// Writes 64-bit numbers. A narrower field of a structure shares one with its padding.
    pub fn put(&mut self, pointer: u64, numbers: &[u64]) -> Outcome {
        self.write(pointer, &Vec::from_iter(numbers.iter().flat_map(|it| it.to_le_bytes())))
    }

    pub fn path(&mut self, pointer: u64, length: u64) -> Outcome<String> {
        self.check(pointer, length)?;
        if length > LONGEST_PATH {
            return fail(NAMETOOLONG);
        }
        String::from_utf8(self.read(pointer, length)?).or(fail(ILSEQ))
    }
}
