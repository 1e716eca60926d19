//! The words that a program passes to its host, in registers and in memory.

use super::Process;
use crate::Cause;
use ccgen_model::Register;

/// How the program calls a function whose arguments and result are word-sized integers.
///
/// A register that is narrower than an address stands for a pair: itself, with the low bits,
/// and the register whose index differs in the last bit.
#[derive(Clone, Debug)]
pub struct Convention {
    /// The registers of the first arguments.
    pub arguments: Vec<Register>,
    /// The distance from the stack pointer to the other arguments, on entry to a function.
    pub stack_arguments: u64,
    /// The register of the result.
    pub result: Register,
    /// The stack pointer.
    pub stack_pointer: Register,
    /// The code of a function that only returns.
    pub return_code: Vec<u8>,
}

impl Process<'_> {
    pub(super) fn word_bytes(&self) -> u64 {
        let result = self.convention.result;
        let bits = self.group(result).count() as u64 * u64::from(self.isa[result.file].width);
        (bits / 8).min(8)
    }

    /// The registers that hold a word together with `low`, each with the place of its lowest bit.
    fn group(&self, low: Register) -> impl Iterator<Item = (Register, u32)> + use<> {
        let file = &self.isa[low.file];
        let count = if self.isa.has_small_addresses() { 16u8.div_ceil(file.width) } else { 1 };
        // Either register of a pair may be its low one.
        let (indices, end) = ((0..count.into()).map(move |n: u16| low.index ^ n), file.names.len());
        let indices = indices.filter(move |&index| usize::from(index) < end);
        let places = (0..).step_by(file.width.into());
        indices.map(move |index| Register { index, ..low }).zip(places)
    }

    /// The word in a register of the convention.
    pub(super) fn word(&self, register: Register) -> u64 {
        let parts = self.group(register).map(|(part, low)| self.simulator.register(part) << low);
        parts.sum::<u128>() as u64
    }

    /// Puts a word in a register of the convention.
    pub fn set_word(&mut self, register: Register, value: u128) -> Result<(), Cause> {
        self.group(register)
            .try_for_each(|(part, low)| self.simulator.set_register(part, value >> low))
    }

    pub(super) fn write_integer(
        &mut self,
        address: u64,
        value: u64,
        size: u64,
    ) -> Result<(), Cause> {
        let bytes = &mut value.to_le_bytes()[..size as usize];
        if self.isa.big_endian {
            bytes.reverse();
        }
        self.simulator.data().store(address, bytes)
    }

    pub(super) fn stack_argument(&self, index: usize) -> u64 {
        let stack_pointer = self.word(self.convention.stack_pointer);
        let before = (index - self.convention.arguments.len()) as u64 * self.word_bytes();
        stack_pointer.wrapping_add(self.convention.stack_arguments + before)
    }

    pub(super) fn argument(&mut self, index: usize) -> Result<u64, Cause> {
        if let Some(&register) = self.convention.arguments.get(index) {
            return Ok(self.word(register));
        }
        self.read_integer(self.stack_argument(index), self.word_bytes() as usize)
    }

    pub(super) fn read_integer(&mut self, address: u64, size: usize) -> Result<u64, Cause> {
        let mut bytes = [0; 8];
        self.simulator.data().read(address, &mut bytes[..size])?;
        if self.isa.big_endian {
            bytes[..size].reverse();
        }
        Ok(u64::from_le_bytes(bytes))
    }
}
