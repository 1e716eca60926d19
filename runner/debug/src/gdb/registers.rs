//! Registers as gdb numbers them.
//!
//! gdb takes the architecture from the executable's header, and with it a fixed order of registers.
//! That is usually the general registers and then the program counter. `[gdb registers]` gives any other.

use ccgen_model::{DebugPart, Isa, Register, mask};
use ccgen_sim::Simulator;
use gdbstub::arch::{Arch, RegId, Registers};
use std::num::NonZeroUsize;

/// For each of gdb's registers, what it is made of, highest bits first.
pub struct Layout<'a> {
    isa: &'a Isa,
    registers: Vec<Vec<DebugPart>>,
    /// How many of them gdb reads at once, which is those up to the program counter.
    general: usize,
}

impl<'a> Layout<'a> {
    pub fn new(isa: &'a Isa, stack_pointer: Register) -> Self {
        let mut registers = isa.platform.outside.gdb_registers.clone();
        if registers.is_empty() {
            let indices = 0..isa[stack_pointer.file].names.len() as u16;
            let file =
                indices.map(|index| DebugPart::Register(Register { index, ..stack_pointer }));
            registers.extend(file.chain([DebugPart::Pc]).map(|part| vec![part]));
        }
        let pc = registers.iter().position(|parts| parts.contains(&DebugPart::Pc));
        Self { isa, general: pc.map_or(registers.len(), |at| at + 1), registers }
    }

    pub fn general(&self) -> std::ops::Range<usize> {
        0..self.general
    }

    fn width(&self, part: DebugPart) -> u8 {
        match part {
            DebugPart::Register(register) => self.isa[register.file].width,
            DebugPart::Pc => self.isa.address_width,
            DebugPart::Constant { width, .. } => width,
        }
    }

    /// The size of one of gdb's registers.
    pub fn bytes(&self, number: usize) -> Option<usize> {
        let bits: usize =
            self.registers.get(number)?.iter().map(|&it| usize::from(self.width(it))).sum();
        Some(bits.div_ceil(8).min(16))
    }

    pub fn read(&self, simulator: &Simulator, number: usize) -> Option<Vec<u8>> {
        let value = self.registers.get(number)?.iter().fold(0u128, |high, &part| {
            high.unbounded_shl(self.width(part).into())
                | match part {
                    DebugPart::Register(register) => simulator.register(register),
                    DebugPart::Pc => simulator.pc().into(),
                    DebugPart::Constant { value, .. } => value.into(),
                }
        });
        let mut bytes = value.to_le_bytes()[..self.bytes(number)?].to_vec();
        if self.isa.big_endian {
            bytes.reverse();
        }
        Some(bytes)
    }

    pub fn write(&self, simulator: &mut Simulator, number: usize, bytes: &[u8]) -> Option<()> {
        let join = |value: u128, &byte: &u8| value << 8 | u128::from(byte);
        let mut value = match self.isa.big_endian {
            true => bytes.iter().fold(0, join),
            false => bytes.iter().rev().fold(0, join),
        };
        for &part in self.registers.get(number)?.iter().rev() {
            let bits = value & mask(self.width(part));
            value = value.unbounded_shr(self.width(part).into());
            match part {
                DebugPart::Register(register) => simulator.set_register(register, bits).ok()?,
                // Setting it forgets a jump whose delay slot is next.
                DebugPart::Pc if simulator.pc() != bits as u64 => simulator.set_pc(bits as u64),
                DebugPart::Pc | DebugPart::Constant { .. } => {}
            }
        }
        Some(())
    }
}

/// A machine of which `gdbstub` knows nothing.
pub enum AnyMachine {}

impl Arch for AnyMachine {
    type Usize = u64;
    type Registers = General;
    type BreakpointKind = usize;
    type RegId = Number;
}

/// The bytes of [`Layout::general`].
#[derive(Clone, Debug, Default, PartialEq)]
pub struct General {
    pub bytes: Vec<u8>,
    pub pc: u64,
}

impl Registers for General {
    type ProgramCounter = u64;

    fn pc(&self) -> u64 {
        self.pc
    }

    fn gdb_serialize(&self, write_byte: impl FnMut(Option<u8>)) {
        self.bytes.iter().copied().map(Some).for_each(write_byte);
    }

    fn gdb_deserialize(&mut self, bytes: &[u8]) -> Result<(), ()> {
        self.bytes = bytes.into();
        Ok(())
    }
}

/// The number of a register.
#[derive(Debug)]
pub struct Number(pub usize);

impl RegId for Number {
    fn from_raw_id(id: usize) -> Option<(Self, Option<NonZeroUsize>)> {
        Some((Self(id), None))
    }
}
