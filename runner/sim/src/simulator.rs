//! A processor and its memory.

use crate::block::{Entry, Position};
use crate::cache::Cache;
use crate::execute::{Core, HOT, Interrupted, Reached};
use crate::jit::{Compiling, Jit, Left};
use crate::slots::{Slots, State};
use crate::translate::{MOST_INSTRUCTIONS, Processor};
use crate::{Cause, Cost, Fault, Memory};
use ccgen_model::{Decoded, InstructionId, Isa, Register, mask};

/// A processor whose registers start as zero, with no memory mapped.
///
/// Code in writable memory is decoded each time that it runs, which is slow.
pub struct Simulator<'a> {
    core: Core<'a>,
    slots: Box<Slots>,
    cache: Cache<'a>,
    jit: Jit,
    next: Entry,
    came_from: Option<u64>,
}

/// Why [`Simulator::run`] returned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// The next instruction is at a breakpoint.
    Breakpoint,
    /// The limit on instructions was reached.
    Limit,
}

/// What has been executed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    /// The number of instructions.
    pub instructions: u64,
    /// The number of cycles, as the description's timing gives them.
    pub cycles: u64,
    /// Each instruction that ran: its address, what it is, and how often. Sorted by address.
    pub by_address: Vec<(u64, InstructionId, u64)>,
    /// Where the cycles went, sorted by address. A bundle is under its first instruction.
    pub costs: Vec<(u64, Cost)>,
}

impl<'a> Simulator<'a> {
    /// A processor as `isa` describes it.
    pub fn new(isa: &'a Isa) -> Self {
        Self {
            core: Core::new(isa),
            slots: vec![0; size_of::<Slots>() / 8].try_into().expect("the length is the array's"),
            cache: Cache::new(Processor::new(isa)),
            jit: Jit::new(),
            next: Entry::default(),
            came_from: None,
        }
    }

    /// The address of the next instruction.
    pub fn pc(&self) -> u64 {
        self.next.pc
    }

    pub(crate) fn isa(&self) -> &'a Isa {
        self.core.isa
    }

    /// The address of the last instruction that ran.
    pub(crate) fn came_from(&self) -> Option<u64> {
        self.came_from
    }

    /// Continues at `pc`, with every delayed result arrived and no jump pending.
    pub fn set_pc(&mut self, pc: u64) {
        self.next = Entry { pc, jumps_due: 0 };
        self.core.in_flight.clear();
    }

    /// A register's content. After [`Self::run`] it is exact at a breakpoint; at the limit or a
    /// fault, a register that the program would not have read again may be out of date.
    pub fn register(&self, register: Register) -> u128 {
        let half =
            |state| self.cache.layout.find(state).map_or(0, |slot| self.slots[usize::from(slot)]);
        u128::from(half(State::High(register))) << 64 | u128::from(half(State::Low(register)))
    }

    /// Sets a register to the low bits of `value`.
    pub fn set_register(&mut self, register: Register, value: u128) -> Result<(), Cause> {
        let width = self.core.isa[register.file].width;
        let value = value & mask(width);
        self.cache.loop_ends.note(self.core.isa, register, Some(value as u64));
        self.slots[usize::from(self.cache.layout.slot(State::Low(register))?)] = value as u64;
        if width > 64 {
            let slot = self.cache.layout.slot(State::High(register))?;
            self.slots[usize::from(slot)] = (value >> 64) as u64;
        }
        Ok(())
    }

    /// The memory. Code that was translated is forgotten, since it may be about to change.
    pub fn memory_mut(&mut self) -> &mut Memory {
        self.forget_code();
        &mut self.core.memory
    }

    /// The memory, for a caller that leaves code alone.
    pub(crate) fn data(&mut self) -> &mut Memory {
        &mut self.core.memory
    }

    /// Sets the addresses before which [`Self::run`] stops.
    pub fn set_breakpoints(&mut self, addresses: Vec<u64>) {
        self.forget_code();
        self.cache.breakpoints = addresses;
    }

    /// Says when code is compiled for the host.
    pub fn set_compiling(&mut self, compiling: Compiling) {
        self.forget_code();
        self.jit.compiling = compiling;
        self.cache.patience = self.jit.patience();
    }

    fn forget_code(&mut self) {
        self.jit.clear(&mut self.cache, &mut self.core);
        self.cache.clear(&mut self.core.timer);
        self.cache.loop_ends.forget_blocks();
    }

    fn forget_stale_code(&mut self) {
        if self.cache.loop_ends.is_stale() {
            self.forget_code();
        }
    }

    /// The instructions that issue next, with their addresses: one, or a bundle.
    pub fn next_instructions(&mut self) -> Result<Vec<(u64, Decoded)>, Fault> {
        let bundle = self.cache.processor.fetch_bundle(&mut self.core.memory, self.next.pc)?;
        Ok(bundle.into_iter().map(|fetched| (fetched.pc, fetched.decoded)).collect())
    }

    /// Executes one instruction, or one bundle.
    pub fn step(&mut self) -> Result<(), Fault> {
        self.forget_stale_code();
        let memory = &mut self.core.memory;
        if !memory.code().is_writable(self.next.pc) {
            let block = self.cache.block(memory, self.next, true)?;
            return self.run_chain(Position { block, uop: 0 }, 0).map(drop);
        }
        let block = self.cache.translate(memory, self.next, true)?;
        let outcome = self.run_chain(Position { block, uop: 0 }, 0);
        self.cache.discard_last(&mut self.core.timer);
        outcome.map(drop)
    }

    /// Runs to a breakpoint, or until `limit` instructions have been executed in all.
    pub fn run(&mut self, limit: u64) -> Result<Stop, Fault> {
        loop {
            self.forget_stale_code();
            // A block that is known is neither at a breakpoint nor in writable memory.
            let known = self.cache.chained.get(&self.next).copied();
            if known.is_none() && self.cache.breakpoints.contains(&self.next.pc) {
                return Ok(Stop::Breakpoint);
            }
            let left = limit.saturating_sub(self.core.instructions);
            match known {
                _ if left == 0 => return Ok(Stop::Limit),
                _ if left <= MOST_INSTRUCTIONS as u64 => self.step()?,
                Some(block) => self.run_from(block, limit)?,
                None if self.core.memory.code().is_writable(self.next.pc) => self.step()?,
                None => {
                    let block = self.cache.block(&mut self.core.memory, self.next, false)?;
                    if !self.cache.loop_ends.is_stale() {
                        self.run_from(block, limit)?;
                    }
                }
            }
        }
    }

    /// Runs the next block and some that follow it, compiled or not.
    fn run_from(&mut self, block: usize, limit: u64) -> Result<(), Fault> {
        let Self { core, slots, cache, jit, .. } = self;
        let is_compiled = cache.blocks[block].is_compiled;
        let start =
            match is_compiled.then(|| jit.run(self.next, limit, cache, core, slots)).flatten() {
                None => Position { block, uop: 0 },
                Some(Left::Within(position)) => position,
                Some(Left::Before { next, from }) => {
                    self.next = next;
                    self.came_from = cache.blocks[from].instructions.last().map(|last| last.0);
                    if jit.is_scattered() {
                        jit.compile(cache, core);
                    }
                    return Ok(());
                }
            };
        let last = self.run_chain(start, limit)?;
        let block = &mut self.cache.blocks[last];
        if block.runs >= block.due {
            block.due = block.runs + self.cache.patience;
            let varies = block.details.timeline.varies;
            if block.runs >= HOT {
                self.cache.improve(&mut self.core.memory, last);
            }
            // Cycles that depend on values are counted only by the interpreter.
            if !varies {
                self.jit.compile(&mut self.cache, &mut self.core);
            }
        }
        Ok(())
    }

    /// Interprets from `start`, and returns the last block that ran.
    fn run_chain(&mut self, start: Position, limit: u64) -> Result<usize, Fault> {
        if self.core.timer.is_full() {
            self.jit.clear(&mut self.cache, &mut self.core);
            self.core.timer.forget_states(&mut self.cache.blocks);
        }
        let Cache { blocks, chained, .. } = &mut self.cache;
        let find = |entry| chained.get(&entry).copied();
        let Reached { block, outcome } =
            self.core.run_chain(&mut self.slots, blocks, start, limit, find);
        match outcome {
            Ok(next) => {
                self.next = next;
                self.came_from = self.cache.blocks[block].instructions.last().map(|last| last.0);
                Ok(block)
            }
            Err(Interrupted { completed, cause }) => {
                self.cache.count_partly(block, completed);
                self.core.timer.pass_partly(&self.cache.blocks[block], completed);
                self.core.instructions += completed as u64;
                self.core.cycles += self.cache.blocks[block].details.issue_cycles[completed];
                self.next.pc = self.cache.blocks[block].instructions[completed].0;
                Err(Fault { pc: self.next.pc, cause })
            }
        }
    }

    /// The number of instructions executed so far.
    pub fn instructions(&self) -> u64 {
        self.core.instructions
    }

    /// How many of those ran as code for the host.
    pub fn compiled_instructions(&self) -> u64 {
        self.jit.instructions
    }

    /// What has been executed so far.
    pub fn counts(&self) -> Counts {
        let mut runs: Vec<_> = self.cache.runs().collect();
        let mut costs = self.core.timer.costs(&self.cache.blocks);
        for (version, exit, times) in self.jit.edges() {
            let block = &self.cache.blocks[version.block];
            runs.extend(block.instructions.iter().map(|&instruction| (instruction, times)));
            self.core.timer.add_runs(block, exit, version.state, times, &mut costs);
        }
        runs.sort_unstable();
        let total = |same: &[((u64, InstructionId), u64)]| {
            (same[0].0.0, same[0].0.1, same.iter().map(|run| run.1).sum())
        };
        let by_address = runs.chunk_by(|a, b| a.0 == b.0).map(total).collect();
        let mut costs = Vec::from_iter(costs);
        costs.sort_unstable_by_key(|it| it.0);
        let cycles = costs.iter().map(|it| it.1).sum::<Cost>().cycles;
        Counts { instructions: self.core.instructions, cycles, by_address, costs }
    }
}
