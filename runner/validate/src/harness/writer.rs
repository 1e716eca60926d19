//! Writes the harness's code, and lays out the record that the code walks through.

use super::image::Image;
use super::search::{Direction, Indirect, Search};
use crate::step::Op;
use anyhow::{Context, Result, anyhow};
use ccgen_model::{InstructionId, Isa, Register};

/// The registers that the harness gives a job.
#[derive(Clone)]
pub struct Roles {
    /// Points into the record of the present case.
    pub base: Register,
    /// Holds the target of a jump, or a word on its way.
    pub scratch: Register,
    pub stack_pointer: Register,
    /// The three arguments of `__ccgen_write`.
    pub arguments: [Register; 3],
    /// The offset from the stack pointer of two words that no callee touches.
    pub frame: u64,
}

/// The bytes that a register takes in memory.
pub fn size_of(isa: &Isa, register: Register) -> u64 {
    u64::from(isa[register.file].width / 8)
}

/// A record is a chain of *pages*, each as long as the machine's offsets reach. A page starts with
/// the address of the next, so moving on takes a load and no addition.
pub struct Writer<'a> {
    pub search: &'a Search<'a>,
    roles: &'a Roles,
    pub start: u64,
    pub code: Vec<u8>,
    /// Each instruction that has been written, with its address.
    pub ops: Vec<(u64, Op)>,
    /// The offset in the record of each page.
    pub pages: Vec<u64>,
    /// The end of the record so far.
    pub end: u64,
}

impl<'a> Writer<'a> {
    pub fn new(search: &'a Search<'a>, roles: &'a Roles, image: &Image) -> Self {
        let (start, end) = (image.code.start, size_of(search.isa, roles.base));
        Self { search, roles, start, code: Vec::new(), ops: Vec::new(), pages: vec![0], end }
    }

    pub fn pc(&self) -> u64 {
        self.start + self.code.len() as u64
    }

    pub fn used(&self) -> Vec<InstructionId> {
        let mut used = Vec::new();
        for (_, op) in &self.ops {
            if !used.contains(&op.id) {
                used.push(op.id);
            }
        }
        used
    }

    /// The code that lets an instruction's results arrive and its delay slots pass.
    pub fn padding(&self, id: InstructionId) -> Result<Vec<u8>> {
        let timing = &self.search.isa[id].timing;
        Ok(match timing.result_delay.max(timing.branch_delay) {
            0 => Vec::new(),
            count => {
                let nop = self.search.nop().context("no instruction does nothing")?;
                nop.bytes(self.search.isa).repeat(count.into())
            }
        })
    }

    pub fn emit(&mut self, op: &Op) -> Result<()> {
        self.ops.push((self.pc(), op.clone()));
        self.code.extend(op.bytes(self.search.isa));
        self.code.extend(self.padding(op.id)?);
        Ok(())
    }

    /// Takes back the code that has been written since `pc`.
    pub fn split_off(&mut self, pc: u64) -> Vec<u8> {
        self.code.split_off((pc - self.start) as usize)
    }

    /// An access at `offset` from `base`. If one that the harness cannot do without is described
    /// wrongly, it is better to try what is there, and so to find the mistake.
    pub fn find(&self, access: (Direction, Register), base: Register, offset: u64) -> Option<Op> {
        let find = |offset, is_exact| self.search.access(access, (base, offset), is_exact);
        let is_doubtful = || {
            let word = (access.0, self.roles.scratch);
            access.1.file == self.roles.base.file
                && self.search.access(word, (self.roles.base, 0), true).is_none()
        };
        find(offset, true).or_else(|| is_doubtful().then(|| find(offset, false))?)
    }

    /// Writes an access at `offset` from `base`.
    pub fn access(
        &mut self,
        access: (Direction, Register),
        base: Register,
        offset: u64,
    ) -> Result<()> {
        let op = self.find(access, base, offset).ok_or_else(|| self.missing(access, base))?;
        self.emit(&op)
    }

    fn missing(
        &self,
        (direction, register): (Direction, Register),
        base: Register,
    ) -> anyhow::Error {
        let verb = if direction == Direction::Load { "loads" } else { "stores" };
        let [register, base] = [register, base].map(|it| self.search.isa.register_name(it));
        anyhow!("no instruction {verb} all of `{register}` at an offset from `{base}`")
    }

    pub fn turn_page(&mut self) -> Result<()> {
        let base = self.roles.base;
        self.access((Direction::Load, base), base, 0)?;
        self.pages.push(self.end.next_multiple_of(16));
        self.end = self.page() + size_of(self.search.isa, base);
        Ok(())
    }

    pub fn page(&self) -> u64 {
        self.pages[self.pages.len() - 1]
    }

    /// Gives out the next slot of the record, and the access to it, which is left to be written.
    pub fn reserve(&mut self, access: (Direction, Register)) -> Result<(u64, Op)> {
        let size = size_of(self.search.isa, access.1);
        for is_retry in [false, true] {
            if is_retry {
                self.turn_page()?;
            }
            let slot = self.end.next_multiple_of(size);
            if let Some(op) = self.find(access, self.roles.base, slot - self.page()) {
                self.end = slot + size;
                return Ok((slot, op));
            }
        }
        Err(self.missing(access, self.roles.base))
    }

    /// Loads a register from the next slot, or stores it there.
    pub fn transfer(&mut self, direction: Direction, register: Register) -> Result<u64> {
        let (slot, op) = self.reserve((direction, register))?;
        self.emit(&op).map(|()| slot)
    }

    /// The way to jump to the address in the scratch register.
    pub fn indirect(&self) -> Result<Indirect> {
        let found = self.search.indirect(self.roles.scratch, false);
        found.context("no instruction jumps to the address in a register")
    }

    pub fn jump(&mut self) -> Result<()> {
        self.indirect()?.ops.iter().try_for_each(|op| self.emit(op))
    }

    /// Calls `target`. If that takes a word of the record, it gives the slot and the word.
    pub fn call(&mut self, target: u64) -> Result<Option<(u64, u64)>> {
        let direct = self.search.call(self.pc(), target, true);
        let indirect = direct.is_none().then(|| self.search.indirect(self.roles.scratch, true));
        let Some(call) = indirect.flatten() else {
            let op = direct.or_else(|| self.search.call(self.pc(), target, false));
            return self.emit(&op.context("no instruction makes a call")?).map(|()| None);
        };
        let slot = self.transfer(Direction::Load, self.roles.scratch)?;
        call.ops.iter().try_for_each(|op| self.emit(op))?;
        Ok(Some((slot, target + call.tag)))
    }
}
