//! The calls that a program makes to its host.
//!
//! Each is a breakpoint on a symbol. The simulator does the function's work, and then runs the code of
//! a function that only returns.

use super::{Ending, Process};
use crate::Cause;
use crate::memory::PAGE;
use crate::wasi::{self, Failure, Guest};
use ccgen_model::mask;

/// The symbol that start-up code calls with the address of the argument block.
pub const MAIN_SYMBOL: &str = "__ccgen_main";
/// The symbol that compiled code calls, with a trap code, in order to trap.
pub const TRAP_SYMBOL: &str = "__ccgen_trap";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum HostCall {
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
/// One call moves no more than this; callers of `read` and `write` expect short counts.
pub(crate) const MOST_TRANSFERRED: u64 = 1 << 20;

/// The address of each host call whose symbol the program has.
pub(super) fn find(symbol: impl Fn(&str) -> Option<u64>) -> Vec<(u64, HostCall)> {
    let others = [(TRAP_SYMBOL, HostCall::Trap), (MAIN_SYMBOL, HostCall::Main)];
    let named = HOST_SYMBOLS.into_iter().zip(HOST_CALLS).chain(others).chain(OPTIONAL_CALLS);
    let of_wasi = wasi::CALLS.iter().zip(0..).map(|(it, at)| (it.0, HostCall::Wasi(at)));
    named.chain(of_wasi).filter_map(|(name, call)| Some((symbol(name)?, call))).collect()
}

impl Process<'_> {
    /// Makes the host call at `pc`.
    pub(super) fn serve(&mut self, pc: u64) -> Result<Option<Ending>, Cause> {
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

    /// The address in argument `first`, and room for as many bytes as the next one asks for.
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
