//! A program in the simulator: its arguments, and the calls that it makes to its host.

use crate::memory::PAGE;
use crate::wasi::{self, Failure, Files, Guest};
use crate::{Cause, Fault, Memory, Simulator, Stop};
use ccgen_model::{Decoded, Isa, Register, mask};
use std::io::{Read, Write};

/// The symbol that start-up code calls with the address of the argument block.
pub const MAIN_SYMBOL: &str = "__ccgen_main";
/// The symbol that compiled code calls, with a trap code, in order to trap.
pub const TRAP_SYMBOL: &str = "__ccgen_trap";

#[derive(Clone, Copy, PartialEq, Eq)]
enum HostCall {
    Write,
    Read,
    Clock,
    Random,
    Exit,
    Trap,
    Main,
    Sleep,
    IsTerminal,
    /// The call of WASI with this place in [`wasi::CALLS`].
    Wasi(usize),
}

/// The functions that start-up code supplies on a real machine, and the simulator here.
pub const HOST_SYMBOLS: [&str; 5] =
    ["__ccgen_write", "__ccgen_read", "__ccgen_clock", "__ccgen_random", "__ccgen_exit"];
const HOST_CALLS: [HostCall; 5] =
    [HostCall::Write, HostCall::Read, HostCall::Clock, HostCall::Random, HostCall::Exit];

/// The host calls of which a program that wants them has a weak definition.
const OPTIONAL_CALLS: [(&str, HostCall); 2] =
    [("__ccgen_sleep", HostCall::Sleep), ("__ccgen_is_terminal", HostCall::IsTerminal)];
/// What a call of WASI gives for a pointer outside the module's memory.
const BAD_POINTER: i128 = -2;
/// Host calls give Linux's error numbers. These are for a bad descriptor, and for any other failure.
const EBADF: i32 = 9;
const EIO: i32 = 5;

const STACK_BYTES: u64 = 8 << 20;
/// With small addresses, a program that has its own stack leaves little room for another.
const SMALL_STACK_BYTES: u64 = 256;
/// One call moves no more than this; callers of `read` and `write` expect short counts.
pub(crate) const MOST_TRANSFERRED: u64 = 1 << 20;

/// How the program calls a function whose arguments and result are word-sized integers.
///
/// A register that is narrower than an address stands for a group: itself, with the lowest bits,
/// and the next ones of its file.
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
        let others = [(TRAP_SYMBOL, HostCall::Trap), (MAIN_SYMBOL, HostCall::Main)];
        let named = HOST_SYMBOLS.into_iter().zip(HOST_CALLS).chain(others).chain(OPTIONAL_CALLS);
        let named =
            named.chain(wasi::CALLS.iter().zip(0..).map(|(it, at)| (it.0, HostCall::Wasi(at))));
        let calls: Vec<_> = named.filter_map(|(name, call)| Some((symbol(name)?, call))).collect();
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

    fn word_bytes(&self) -> u64 {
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
    pub fn word(&self, register: Register) -> u64 {
        let parts = self.group(register).map(|(part, low)| self.simulator.register(part) << low);
        parts.sum::<u128>() as u64
    }

    /// Puts a word in a register of the convention.
    pub fn set_word(&mut self, register: Register, value: u128) -> Result<(), Cause> {
        self.group(register)
            .try_for_each(|(part, low)| self.simulator.set_register(part, value >> low))
    }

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

    fn write_integer(&mut self, address: u64, value: u64, size: u64) -> Result<(), Cause> {
        let bytes = &mut value.to_le_bytes()[..size as usize];
        if self.isa.big_endian {
            bytes.reverse();
        }
        self.simulator.data().store(address, bytes)
    }

    fn stack_argument(&self, index: usize) -> u64 {
        let stack_pointer = self.word(self.convention.stack_pointer);
        let before = (index - self.convention.arguments.len()) as u64 * self.word_bytes();
        stack_pointer.wrapping_add(self.convention.stack_arguments + before)
    }

    fn argument(&mut self, index: usize) -> Result<u64, Cause> {
        if let Some(&register) = self.convention.arguments.get(index) {
            return Ok(self.word(register));
        }
        self.read_integer(self.stack_argument(index), self.word_bytes() as usize)
    }

    fn read_integer(&mut self, address: u64, size: usize) -> Result<u64, Cause> {
        let mut bytes = [0; 8];
        self.simulator.data().read(address, &mut bytes[..size])?;
        if self.isa.big_endian {
            bytes[..size].reverse();
        }
        Ok(u64::from_le_bytes(bytes))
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

    fn serve(&mut self, pc: u64) -> Result<Option<Ending>, Cause> {
        let place = self.calls.iter().position(|call| call.0 == pc);
        let place = place.expect("every breakpoint is a host call");
        let outcome = match self.calls[place].1 {
            HostCall::Main => return self.enter_main(place).map(|()| None),
            HostCall::Exit => return Ok(Some(Ending::Exit(self.argument(0)? as i32))),
            HostCall::Trap => {
                let (code, from) = (self.argument(0)? as u8, self.simulator.came_from());
                return Ok(Some(Ending::Trap { code, from }));
            }
            HostCall::Write => self.write()?,
            HostCall::Read => self.read()?,
            HostCall::Clock => self.clock()?,
            HostCall::Random => self.random()?,
            HostCall::Sleep => self.sleep()?,
            HostCall::IsTerminal => {
                let stream = usize::try_from(self.argument(0)?).unwrap_or(usize::MAX);
                Ok((self.files.terminals.get(stream) == Some(&true)).into())
            }
            HostCall::Wasi(index) => match self.wasi(index) {
                Ok(()) => Ok(0),
                Err(Failure::Errno(errno)) => Ok(errno.into()),
                Err(Failure::Pointer) => return self.give_result(BAD_POINTER),
                Err(Failure::Fault(cause)) => return Err(cause),
                Err(Failure::ClosedPipe(error)) => Err(error),
            },
        };
        let result = match outcome {
            Ok(count) => count as i128,
            Err(error) if error.kind() == std::io::ErrorKind::BrokenPipe => {
                return Ok(Some(Ending::ClosedPipe(error)));
            }
            Err(error) => (-error.raw_os_error().unwrap_or(EIO)).into(),
        };
        self.give_result(result)
    }

    fn give_result(&mut self, result: i128) -> Result<Option<Ending>, Cause> {
        self.set_word(self.convention.result, result as u128)?;
        // The machine's own return undoes whatever its call did.
        self.simulator.set_pc(self.return_code);
        Ok(None)
    }

    /// Start-up code for a board has no arguments to pass, so ours replace whatever it passed.
    fn enter_main(&mut self, place: usize) -> Result<(), Cause> {
        self.calls.remove(place);
        self.simulator.set_breakpoints(self.calls.iter().map(|call| call.0).collect());
        match self.convention.arguments.first() {
            Some(&register) => self.set_word(register, self.argument_block.into()),
            None => {
                let stack_pointer = self.convention.stack_pointer;
                let room = self.word(stack_pointer).wrapping_sub(64);
                self.set_word(stack_pointer, room.into())?;
                self.write_integer(self.stack_argument(0), self.argument_block, self.word_bytes())
            }
        }
    }

    fn buffer(&mut self, first: usize) -> Result<(u64, Vec<u8>), Cause> {
        let (address, length) = (self.argument(first)?, self.argument(first + 1)?);
        // A count with its top bit set would read as an error.
        let most = MOST_TRANSFERRED.min(mask(self.word_bytes() as u8 * 8 - 1) as u64);
        Ok((address, vec![0; length.min(most) as usize]))
    }

    fn fill(&mut self, address: u64, bytes: &[u8]) -> Result<(), Cause> {
        let mut pages = (0..).map(|page| address.wrapping_add(page * PAGE));
        let mut chunks = bytes.chunks(PAGE as usize).zip(&mut pages);
        chunks.try_for_each(|(chunk, address)| self.simulator.data().store(address, chunk))
    }

    fn write(&mut self) -> Result<std::io::Result<usize>, Cause> {
        let (address, mut bytes) = self.buffer(1)?;
        self.simulator.data().read(address, &mut bytes)?;
        let stream = match self.argument(0)? {
            1 => &mut self.host.stdout,
            2 => &mut self.host.stderr,
            _ => return Ok(Err(std::io::Error::from_raw_os_error(EBADF))),
        };
        Ok(stream.write_all(&bytes).and_then(|()| stream.flush()).map(|()| bytes.len()))
    }

    fn read(&mut self) -> Result<std::io::Result<usize>, Cause> {
        if self.argument(0)? != 0 {
            return Ok(Err(std::io::Error::from_raw_os_error(EBADF)));
        }
        let (address, mut bytes) = self.buffer(1)?;
        let outcome = self.host.stdin.read(&mut bytes);
        self.fill(address, &bytes[..*outcome.as_ref().unwrap_or(&0)])?;
        Ok(outcome)
    }

    fn clock(&mut self) -> Result<std::io::Result<usize>, Cause> {
        let time = wasi::clock(self.argument(0)?, self.started);
        let address = self.argument(1)?;
        self.write_integer(address, time.as_nanos() as u64, 8).map(|()| Ok(0))
    }

    fn sleep(&mut self) -> Result<std::io::Result<usize>, Cause> {
        let address = self.argument(0)?;
        std::thread::sleep(std::time::Duration::from_nanos(self.read_integer(address, 8)?));
        Ok(Ok(0))
    }

    /// The argument is the address of 64-bit numbers: the start and the size of the module's memory,
    /// and then the call's own arguments.
    fn wasi(&mut self, index: usize) -> Result<(), Failure> {
        let ((_, count, handler), block) = (wasi::CALLS[index], self.argument(0)?);
        let numbers =
            (0..2 + count as u64).map(|at| self.read_integer(block.wrapping_add(8 * at), 8));
        let numbers = numbers.collect::<Result<Vec<_>, _>>()?;
        let size = numbers[1].min(u32::MAX.into());
        let guest = Guest { memory: self.simulator.data(), start: numbers[0], size };
        let (files, host, started) = (&mut self.files, &mut self.host, self.started);
        handler(&mut wasi::Call { guest, files, host, started }, &numbers[2..])
    }

    fn random(&mut self) -> Result<std::io::Result<usize>, Cause> {
        let (address, mut bytes) = self.buffer(0)?;
        let outcome = getrandom::fill(&mut bytes).map_err(std::io::Error::other);
        self.fill(address, &bytes)?;
        Ok(outcome.map(|()| bytes.len()))
    }
}
