//! The interpreter.

use crate::block::{Block, Comparison, Entry, NO_BLOCK, Position};
use crate::in_flight::InFlight;
use crate::slots::{Slot, Slots};
use crate::timing::{Timer, Variation};
use crate::translate::MOST_INSTRUCTIONS;
use crate::uop::{Code, Rare, Uop};
use crate::{Cause, Memory};
use ccgen_model::Isa;

/// A block that has run this often is worth translating again with more care, and compiling.
pub const HOT: u64 = 2000;

/// The state that a program changes, but for the slots: apart, their address stays in a register.
pub struct Core<'a> {
    pub isa: &'a Isa,
    pub memory: Memory,
    pub instructions: u64,
    /// The cycle in which the current block started, as an exposed pipeline counts: without stalls.
    pub cycles: u64,
    pub timer: Timer<'a>,
    pub in_flight: InFlight,
    address_mask: u64,
}

/// How far a block got.
pub struct Interrupted {
    /// The number of its instructions that were completed.
    pub completed: usize,
    pub cause: Cause,
}

/// The last block that a chain ran, and what came of it.
pub struct Reached {
    pub block: usize,
    pub outcome: Result<Entry, Interrupted>,
}

impl<'a> Core<'a> {
    pub fn new(isa: &'a Isa) -> Self {
        Self {
            isa,
            memory: Memory::of(isa),
            instructions: 0,
            cycles: 0,
            timer: Timer::new(&isa.pipeline),
            in_flight: InFlight::default(),
            address_mask: ccgen_model::mask(isa.address_width) as u64,
        }
    }

    /// Runs a block from `start`. Unless it has become hot, goes on while the next one is known,
    /// is not compiled, and cannot take the count of instructions past `limit`.
    pub fn run_chain(
        &mut self,
        slots: &mut Slots,
        blocks: &mut [Block],
        start: Position,
        limit: u64,
        find: impl Fn(Entry) -> Option<usize>,
    ) -> Reached {
        let limit = limit.saturating_sub(MOST_INSTRUCTIONS as u64);
        let Position { block: mut number, uop: mut first } = start;
        loop {
            let block = &mut blocks[number];
            if let Err(interrupted) = self.run_uops(slots, block, first) {
                return Reached { block: number, outcome: Err(interrupted) };
            }
            block.runs += 1;
            self.instructions += block.instructions.len() as u64;
            self.cycles = self.cycles.wrapping_add(block.cycles);

            let test = block.test;
            let a = slots[usize::from(test.a)];
            let b = slots[usize::from(test.b)].wrapping_add(test.imm);
            let holds = match test.comparison {
                Comparison::Eq => Code::Eq.compute(a, b, test.extra) != 0,
                Comparison::ULt => Code::ULt.compute(a, b, test.extra) != 0,
                Comparison::SLt => Code::SLt.compute(a, b, test.extra) != 0,
            };
            // Kept as a branch, so that the host predicts the next block and need not wait for it.
            let exit = if holds {
                std::hint::black_box(());
                &mut block.exits[1]
            } else {
                &mut block.exits[0]
            };
            let pc = slots[usize::from(exit.base)].wrapping_add(exit.offset);
            if exit.last.0 != pc || exit.last.1 == NO_BLOCK {
                let entry = Entry { pc, jumps_due: block.details.jumps_due };
                exit.last = (pc, find(entry).unwrap_or(NO_BLOCK));
            }
            let (next, mut stops) = (exit.last.1, block.runs == block.due);
            if exit.passage.before == self.timer.state {
                exit.passage.runs += 1;
                self.timer.state = exit.passage.after;
            } else {
                self.timer.pass(block, holds.into());
                stops |= self.timer.is_full();
            }
            if stops
                || self.instructions >= limit
                || blocks.get(next).is_none_or(|it| it.is_compiled)
            {
                let entry = Entry { pc, jumps_due: blocks[number].details.jumps_due };
                return Reached { block: number, outcome: Ok(entry) };
            }
            (number, first) = (next, 0);
        }
    }

    #[inline(always)]
    fn run_uops(
        &mut self,
        slots: &mut Slots,
        block: &Block,
        first: usize,
    ) -> Result<(), Interrupted> {
        let mut uops = block.uops[first..].iter();
        while let Some(uop) = uops.next() {
            let a = slots[usize::from(uop.a)];
            let b = slots[usize::from(uop.b)];
            macro_rules! attempt {
                ($result:expr) => {
                    match $result {
                        Ok(value) => value,
                        Err(cause) => return Err(interrupted(block, uops.len(), *cause)),
                    }
                };
            }
            // Naming the code again in each arm lets the compiler specialise `compute` for it.
            macro_rules! dispatch {
                ($($arithmetic:ident)*; $($rest:tt)*) => {
                    match uop.code {
                        $(Code::$arithmetic => {
                            Code::$arithmetic.compute(a, b.wrapping_add(uop.imm), uop.extra)
                        })*
                        $($rest)*
                    }
                };
            }
            let result = dispatch! {
                Add AddSigned32 Sub Mul MulHigh UDiv And Or Xor Shl LShr AShr Rotr Rotr32 Eq ULt SLt Swap;
                Code::AddShifted => a.wrapping_add(uop.shifted(b)),
                Code::SubShifted => a.wrapping_sub(uop.shifted(b)),
                Code::AndShifted => a & uop.shifted(b),
                Code::OrShifted => a | uop.shifted(b),
                Code::XorShifted => a ^ uop.shifted(b),
                Code::Select => {
                    let otherwise = slots[usize::from(uop.imm as Slot)];
                    std::hint::select_unpredictable(a != 0, b, otherwise)
                }
                Code::Load8 => attempt!(self.load::<1>(uop, a, b)),
                Code::Load16 => attempt!(self.load::<2>(uop, a, b)),
                Code::Load32 => attempt!(self.load::<4>(uop, a, b)),
                Code::Load64 => attempt!(self.load::<8>(uop, a, b)),
                Code::LoadSigned8 => attempt!(self.load::<1>(uop, a, b)) as i8 as u64,
                Code::LoadSigned16 => attempt!(self.load::<2>(uop, a, b)) as i16 as u64,
                Code::LoadSigned32 => attempt!(self.load::<4>(uop, a, b)) as i32 as u64,
                Code::Store8 => attempt!(self.store::<1>(uop, a, b)),
                Code::Store16 => attempt!(self.store::<2>(uop, a, b)),
                Code::Store32 => attempt!(self.store::<4>(uop, a, b)),
                Code::Store64 => attempt!(self.store::<8>(uop, a, b)),
                Code::Guard if a != 0 => continue,
                Code::Guard => {
                    uops.next();
                    0
                }
                Code::Rare => {
                    let result = attempt!(self.rare(slots, block, uop, uops.len()));
                    slots[usize::from(uop.d)] = result;
                    continue;
                }
            };
            slots[usize::from(uop.d)] = result & uop.mask;
        }
        Ok(())
    }

    #[inline(always)]
    fn load<const N: usize>(&mut self, uop: &Uop, a: u64, b: u64) -> Result<u64, Box<Cause>> {
        let address = a.wrapping_add(b).wrapping_add(uop.imm) & self.address_mask;
        match self.memory.load_recent::<N>(address) {
            Some(found) if address as u8 & uop.extra == 0 => {
                let mut bytes = [0; 8];
                bytes[..N].copy_from_slice(found);
                Ok(u64::from_le_bytes(bytes))
            }
            _ => self.load_slowly(address, N, uop.extra),
        }
    }

    #[inline(always)]
    fn store<const N: usize>(&mut self, uop: &Uop, a: u64, value: u64) -> Result<u64, Box<Cause>> {
        let address = a.wrapping_add(uop.imm) & self.address_mask;
        match self.memory.store_recent::<N>(address) {
            Some(found) if address as u8 & uop.extra == 0 => {
                found.copy_from_slice(&value.to_le_bytes()[..N]);
            }
            _ => self.store_slowly(address, value, N, uop.extra)?,
        }
        Ok(0)
    }

    #[cold]
    fn load_slowly(&mut self, address: u64, size: usize, low_bits: u8) -> Result<u64, Box<Cause>> {
        check_alignment(address, low_bits)?;
        let mut bytes = [0; 8];
        self.memory.read(address, &mut bytes[..size])?;
        Ok(u64::from_le_bytes(bytes))
    }

    #[cold]
    fn store_slowly(
        &mut self,
        address: u64,
        value: u64,
        size: usize,
        low_bits: u8,
    ) -> Result<(), Box<Cause>> {
        check_alignment(address, low_bits)?;
        Ok(self.memory.store(address, &value.to_le_bytes()[..size])?)
    }

    #[inline(never)]
    fn rare(
        &mut self,
        slots: &Slots,
        block: &Block,
        uop: &Uop,
        uops_left: usize,
    ) -> Result<u64, Box<Cause>> {
        let operands @ [guard, address, ..] = uop.reads().map(|slot| slots[usize::from(slot)]);
        match block.details.rare[uop.mask as usize] {
            Rare::Compute(reference) => return Ok(reference.compute(operands)),
            _ if guard == 0 => {}
            Rare::LoadCode => {
                let mut byte = [0];
                self.memory.code().read(address, &mut byte)?;
                return Ok(byte[0].into());
            }
            Rare::Fail(ref cause) => return Err(cause.clone().into()),
            Rare::CutShort(cycles) => {
                self.cycles = self.cycles.wrapping_sub(cycles);
                self.timer.variations.push(Variation::CutShort(cycles));
            }
            Rare::Takes(issue) => {
                let cycles = (operands[1] as u32).into();
                self.timer.variations.push(Variation::Takes { issue, cycles });
            }
            Rare::Promise(access) => {
                let writer = block.instructions[source(block, uops_left)].0;
                self.in_flight.promise(self.cycles, access, address, writer);
            }
            Rare::Await { access, writing } => {
                self.in_flight.check(self.isa, self.cycles, access, address, writing)?;
            }
        }
        Ok(0)
    }
}

fn check_alignment(address: u64, low_bits: u8) -> Result<(), Cause> {
    if address as u8 & low_bits != 0 {
        return Err(Cause::Misaligned { address, alignment: low_bits + 1 });
    }
    Ok(())
}

/// The instruction of the micro-operation that has `uops_left` after it.
fn source(block: &Block, uops_left: usize) -> usize {
    block.details.sources[block.uops.len() - uops_left - 1].into()
}

#[cold]
fn interrupted(block: &Block, uops_left: usize, cause: Cause) -> Interrupted {
    Interrupted { completed: source(block, uops_left), cause }
}
