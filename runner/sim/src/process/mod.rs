//! A program in the simulator: how it gets its arguments, runs and ends.

mod convention;
mod host_calls;

pub use convention::Convention;
pub(crate) use host_calls::MOST_TRANSFERRED;
pub use host_calls::{HOST_SYMBOLS, MAIN_SYMBOL, TRAP_SYMBOL};

use crate::memory::PAGE;
use crate::wasi::Files;
use crate::{Cause, Fault, Memory, Simulator, Stop};
use ccgen_model::{Decoded, Isa, mask};
use host_calls::HostCall;
use std::io::{Read, Write};

const STACK_BYTES: u64 = 8 << 20;
/// With small addresses, a program that has its own stack leaves little room for another.
const SMALL_STACK_BYTES: u64 = 256;

/// What a program sees of the world.
pub struct Host<'a> {
    /// Its name and arguments.
    pub arguments: Vec<Vec<u8>>,
    /// Its environment, as `NAME=value`.
    pub environment: Vec<Vec<u8>>,
    /// Its standard input.
    pub stdin: &'a mut dyn Read,
    /// Its standard output.
    pub stdout: &'a mut dyn Write,
    /// Its standard error.
    pub stderr: &'a mut dyn Write,
}

/// How a program ended.
#[derive(Debug)]
pub enum Ending {
    /// It exited with this status.
    Exit(i32),
    /// It trapped.
    Trap {
        /// Cranelift's trap code.
        code: u8,
        /// The address of the last instruction before [`TRAP_SYMBOL`].
        from: Option<u64>,
    },
    /// An instruction could not be carried out.
    Fault(Fault),
    /// It reached the limit on instructions.
    Limit,
    /// Whoever read its output or its trace has gone.
    ClosedPipe(std::io::Error),
}

/// Is told of each instruction before it runs.
pub type Tracer<'a> = &'a mut dyn FnMut(u64, &Decoded) -> std::io::Result<()>;

/// A loaded program.
pub struct Process<'a> {
    simulator: Simulator<'a>,
    isa: &'a Isa,
    convention: Convention,
    host: Host<'a>,
    files: Files,
    calls: Vec<(u64, HostCall)>,
    argument_block: u64,
    return_code: u64,
    started: std::time::Instant,
}

impl<'a> Process<'a> {
    /// Prepares to run the program in `simulator`'s memory from its program counter. As under
    /// Linux, the stack pointer points at the argument count. `symbol` gives a symbol's address.
    pub fn new(
        mut simulator: Simulator<'a>,
        convention: Convention,
        host: Host<'a>,
        symbol: impl Fn(&str) -> Option<u64>,
    ) -> Result<Self, Cause> {
        let isa = simulator.isa();
        let calls = host_calls::find(symbol);
        simulator.set_breakpoints(calls.iter().map(|call| call.0).collect());
        let started = std::time::Instant::now();
        let (argument_block, return_code, files) = (0, 0, Files::default());
        let mut process = Self {
            simulator,
            isa,
            convention,
            host,
            files,
            calls,
            argument_block,
            return_code,
            started,
        };
        process.place_return_code()?;
        process.place_arguments()?;
        Ok(process)
    }

    /// The processor, for its counts and its memory.
    pub fn simulator(&mut self) -> &mut Simulator<'a> {
        &mut self.simulator
    }

    /// Lets a WASI program use a folder of the host's, which it knows as `name`, and nothing outside it.
    pub fn give_folder(&mut self, folder: &std::path::Path, name: &str) -> std::io::Result<()> {
        self.files.give(folder, name)
    }

    /// Says which of standard input, output and error are terminals. By default none is.
    pub fn set_terminals(&mut self, terminals: [bool; 3]) {
        self.files.terminals = terminals;
    }

    /// Maps `size` bytes as high as there is room, and gives their address.
    fn reserve(isa: &Isa, memory: &mut Memory, size: u64, writable: bool) -> Result<u64, Cause> {
        let end = mask(isa.address_width.min(47)) as u64;
        let start = match isa.has_small_addresses() {
            true => memory.find_gap(size, end),
            false => memory.find_room(size, end),
        };
        let start = start.ok_or(Cause::Unsupported(
            "a program that leaves no room in the address space for its arguments",
        ))?;
        memory.map(start, size, writable);
        Ok(start)
    }

    fn place_return_code(&mut self) -> Result<(), Cause> {
        let (code, memory) = (&self.convention.return_code, self.simulator.data().code());
        self.return_code = Self::reserve(self.isa, memory, code.len() as u64, false)?;
        memory.write(self.return_code, code)
    }

    /// Writes the argument block, with as much stack below it as there is room for.
    fn place_arguments(&mut self) -> Result<(), Cause> {
        let word = self.word_bytes();
        let lists = [&mut self.host.arguments, &mut self.host.environment].map(std::mem::take);
        // After the two lists and their ends comes an empty auxiliary vector.
        let words = lists.iter().flatten().count() as u64 + 5;
        let text: u64 = lists.iter().flatten().map(|text| text.len() as u64 + 1).sum();
        let size = words * word + text;
        let (mut stack, least) = if self.isa.has_small_addresses() {
            (SMALL_STACK_BYTES, 16)
        } else {
            (STACK_BYTES, PAGE)
        };
        self.argument_block = loop {
            match Self::reserve(self.isa, self.simulator.data(), stack + size, true) {
                Ok(start) => break start + stack,
                Err(_) if stack > least => stack /= 2,
                Err(cause) => return Err(cause),
            }
        };
        let mut next_word = self.argument_block;
        let mut next_text = next_word + words * word;
        self.write_integer(next_word, lists[0].len() as u64, word)?;
        for list in lists {
            for text in list {
                next_word += word;
                self.write_integer(next_word, next_text, word)?;
                self.simulator.data().write(next_text, &text)?;
                next_text += text.len() as u64 + 1;
            }
            next_word += word;
        }
        self.set_word(self.convention.stack_pointer, self.argument_block.into())
    }

    /// Runs to the end, or until `limit` instructions have been executed.
    pub fn run(&mut self, limit: u64, mut tracer: Option<Tracer>) -> Ending {
        loop {
            // With a tracer, `run` only looks for a breakpoint.
            let until = if tracer.is_some() { 0 } else { limit };
            let ending = match self.simulator.run(until) {
                Err(fault) => Some(Ending::Fault(fault)),
                Ok(Stop::Breakpoint) => {
                    let pc = self.simulator.pc();
                    self.serve(pc).unwrap_or_else(|cause| Some(Ending::Fault(Fault { pc, cause })))
                }
                Ok(Stop::Limit) => match &mut tracer {
                    Some(tracer) if self.simulator.instructions() < limit => self.trace(tracer),
                    _ => Some(Ending::Limit),
                },
            };
            if let Some(ending) = ending {
                return ending;
            }
        }
    }

    /// Makes one host call, or else executes one instruction or bundle, unless `limit` instructions
    /// have been executed. Every register is then exact.
    pub fn step(&mut self, limit: u64) -> Option<Ending> {
        let pc = self.simulator.pc();
        if self.calls.iter().any(|call| call.0 == pc) {
            let served = self.serve(pc);
            let ending = served.unwrap_or_else(|cause| Some(Ending::Fault(Fault { pc, cause })));
            if ending.is_some() || self.simulator.pc() != pc {
                return ending;
            }
        }
        if self.simulator.instructions() >= limit {
            return Some(Ending::Limit);
        }
        self.simulator.step().err().map(Ending::Fault)
    }

    fn trace(&mut self, tracer: Tracer) -> Option<Ending> {
        for (pc, decoded) in self.simulator.next_instructions().unwrap_or_default() {
            if let Err(error) = tracer(pc, &decoded) {
                return Some(Ending::ClosedPipe(error));
            }
        }
        self.simulator.step().err().map(Ending::Fault)
    }
}
