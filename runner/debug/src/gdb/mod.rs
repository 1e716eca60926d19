//! A server for gdb's remote protocol.
//!
//! The program runs one instruction at a time, as only then is every register exact wherever it stops.

mod file;
mod registers;

use ccgen_model::{Isa, Register, mask};
use ccgen_sim::{Cause, Ending, Process};
use gdbstub::common::Signal;
use gdbstub::conn::ConnectionExt;
use gdbstub::stub::run_blocking::{BlockingEventLoop, Event, WaitForStopReasonError};
use gdbstub::stub::{DisconnectReason, GdbStub, SingleThreadStopReason};
use gdbstub::target::ext::base::single_register_access::{
    SingleRegisterAccess, SingleRegisterAccessOps,
};
use gdbstub::target::ext::base::{BaseOps, singlethread as thread};
use gdbstub::target::ext::{breakpoints, exec_file, host_io};
use gdbstub::target::{Target, TargetError, TargetResult};
use registers::{AnyMachine, General, Layout, Number};
use rustc_hash::FxHashSet;
use std::convert::Infallible;
use std::net::TcpStream;

/// How many instructions run between two looks for an interrupt from gdb.
const STEPS_BETWEEN_POLLS: usize = 1 << 16;

type Stop = SingleThreadStopReason<u64>;

/// A loaded program, and what gdb must know of it.
pub struct Program<'a, 'p> {
    /// The machine.
    pub isa: &'a Isa,
    /// Its stack pointer.
    pub stack_pointer: Register,
    /// The program, before its first instruction.
    pub process: &'a mut Process<'p>,
    /// Its executable.
    pub elf: &'a [u8],
    /// The most instructions that it may run.
    pub limit: u64,
}

/// Serves gdb until the program ends, and says how it did. If gdb detaches, the program runs on; if gdb
/// kills it, there is no ending.
pub fn serve(connection: TcpStream, program: Program) -> std::io::Result<Option<Ending>> {
    let Program { isa, stack_pointer, process, elf, limit } = program;
    let mut debuggee = Debuggee {
        layout: Layout::new(isa, stack_pointer),
        address_mask: mask(if isa.code_is_apart() { 32 } else { isa.address_width }) as u64,
        process,
        elf,
        limit,
        breakpoints: FxHashSet::default(),
        is_stepping: false,
        ending: None,
    };
    let outcome = GdbStub::new(connection).run_blocking::<Debuggee>(&mut debuggee);
    let reason = outcome.map_err(|error| std::io::Error::other(error.to_string()));
    Ok(match (debuggee.ending, reason) {
        (Some(ending), _) => Some(ending),
        (None, Ok(DisconnectReason::Kill)) => None,
        (None, reason) => reason.map(|_| Some(debuggee.process.run(limit, None)))?,
    })
}

struct Debuggee<'a, 'p> {
    layout: Layout<'a>,
    /// gdb extends the sign of some machines' addresses.
    address_mask: u64,
    process: &'a mut Process<'p>,
    elf: &'a [u8],
    limit: u64,
    breakpoints: FxHashSet<u64>,
    is_stepping: bool,
    /// A program that has trapped first stops, so that it can be looked at, and ends when it is resumed.
    ending: Option<Ending>,
}

fn signal(ending: &Ending) -> Signal {
    match ending {
        Ending::Fault(fault) => match fault.cause {
            Cause::Unmapped(_) | Cause::ReadOnly(_) => Signal::SIGSEGV,
            Cause::Misaligned { .. } => Signal::SIGBUS,
            _ => Signal::SIGILL,
        },
        Ending::Limit => Signal::SIGXCPU,
        Ending::ClosedPipe(_) => Signal::SIGPIPE,
        Ending::Trap { .. } | Ending::Exit(_) => Signal::SIGABRT,
    }
}

impl Debuggee<'_, '_> {
    fn advance(&mut self) -> Option<Stop> {
        if let Some(ending) = &self.ending {
            return Some(Stop::Terminated(signal(ending)));
        }
        self.ending = self.process.step(self.limit);
        match &self.ending {
            Some(Ending::Exit(status)) => Some(Stop::Exited(*status as u8)),
            Some(ending) => Some(Stop::Signal(signal(ending))),
            None if self.is_stepping => Some(Stop::DoneStep),
            None => self
                .breakpoints
                .contains(&self.process.simulator().pc())
                .then_some(Stop::SwBreak(())),
        }
    }
}

impl BlockingEventLoop for Debuggee<'_, '_> {
    type Target = Self;
    type Connection = TcpStream;
    type StopReason = Stop;

    fn wait_for_stop_reason(
        target: &mut Self,
        connection: &mut TcpStream,
    ) -> Result<Event<Stop>, WaitForStopReasonError<Infallible, std::io::Error>> {
        loop {
            if let Some(stop) = (0..STEPS_BETWEEN_POLLS).find_map(|_| target.advance()) {
                return Ok(Event::TargetStopped(stop));
            }
            if ConnectionExt::peek(connection)
                .map_err(WaitForStopReasonError::Connection)?
                .is_some()
            {
                return connection
                    .read()
                    .map(Event::IncomingData)
                    .map_err(WaitForStopReasonError::Connection);
            }
        }
    }

    fn on_interrupt(_: &mut Self) -> Result<Option<Stop>, Infallible> {
        Ok(Some(Stop::Signal(Signal::SIGINT)))
    }
}

impl Target for Debuggee<'_, '_> {
    type Arch = AnyMachine;
    type Error = Infallible;

    fn base_ops(&mut self) -> BaseOps<'_, AnyMachine, Infallible> {
        BaseOps::SingleThread(self)
    }

    fn support_breakpoints(&mut self) -> Option<breakpoints::BreakpointsOps<'_, Self>> {
        Some(self)
    }

    fn support_exec_file(&mut self) -> Option<exec_file::ExecFileOps<'_, Self>> {
        Some(self)
    }

    fn support_host_io(&mut self) -> Option<host_io::HostIoOps<'_, Self>> {
        Some(self)
    }
}

impl thread::SingleThreadBase for Debuggee<'_, '_> {
    fn read_registers(&mut self, registers: &mut General) -> TargetResult<(), Self> {
        let simulator = self.process.simulator();
        let values = self.layout.general().filter_map(|number| self.layout.read(simulator, number));
        *registers = General { bytes: values.flatten().collect(), pc: simulator.pc() };
        Ok(())
    }

    fn write_registers(&mut self, registers: &General) -> TargetResult<(), Self> {
        let mut rest = &registers.bytes[..];
        for number in self.layout.general() {
            let bytes =
                self.layout.bytes(number).and_then(|size| rest.split_off(..size)).ok_or(())?;
            self.layout.write(self.process.simulator(), number, bytes).ok_or(())?;
        }
        Ok(())
    }

    fn read_addrs(&mut self, start: u64, bytes: &mut [u8]) -> TargetResult<usize, Self> {
        let (memory, start) =
            self.process.simulator().memory_mut().locate(start & self.address_mask);
        let mut each = bytes.chunks_mut(1).zip(0..);
        match each.position(|(byte, at)| memory.read(start.wrapping_add(at), byte).is_err()) {
            Some(0) => Err(TargetError::NonFatal),
            count => Ok(count.unwrap_or(bytes.len())),
        }
    }

    fn write_addrs(&mut self, start: u64, bytes: &[u8]) -> TargetResult<(), Self> {
        let (memory, start) =
            self.process.simulator().memory_mut().locate(start & self.address_mask);
        memory.write(start, bytes).map_err(|_| TargetError::NonFatal)
    }

    fn support_single_register_access(&mut self) -> Option<SingleRegisterAccessOps<'_, (), Self>> {
        Some(self)
    }

    fn support_resume(&mut self) -> Option<thread::SingleThreadResumeOps<'_, Self>> {
        Some(self)
    }
}

impl SingleRegisterAccess<()> for Debuggee<'_, '_> {
    fn read_register(
        &mut self,
        (): (),
        number: Number,
        buffer: &mut [u8],
    ) -> TargetResult<usize, Self> {
        let bytes = self.layout.read(self.process.simulator(), number.0).ok_or(())?;
        buffer.get_mut(..bytes.len()).ok_or(())?.copy_from_slice(&bytes);
        Ok(bytes.len())
    }

    fn write_register(&mut self, (): (), number: Number, bytes: &[u8]) -> TargetResult<(), Self> {
        Ok(self.layout.write(self.process.simulator(), number.0, bytes).ok_or(())?)
    }
}

impl thread::SingleThreadResume for Debuggee<'_, '_> {
    fn resume(&mut self, _: Option<Signal>) -> Result<(), Infallible> {
        self.is_stepping = false;
        Ok(())
    }

    fn support_single_step(&mut self) -> Option<thread::SingleThreadSingleStepOps<'_, Self>> {
        Some(self)
    }
}

impl thread::SingleThreadSingleStep for Debuggee<'_, '_> {
    fn step(&mut self, _: Option<Signal>) -> Result<(), Infallible> {
        self.is_stepping = true;
        Ok(())
    }
}

impl breakpoints::Breakpoints for Debuggee<'_, '_> {
    fn support_sw_breakpoint(&mut self) -> Option<breakpoints::SwBreakpointOps<'_, Self>> {
        Some(self)
    }
}

impl breakpoints::SwBreakpoint for Debuggee<'_, '_> {
    fn add_sw_breakpoint(&mut self, address: u64, _: usize) -> TargetResult<bool, Self> {
        self.breakpoints.insert(address & self.address_mask);
        Ok(true)
    }

    fn remove_sw_breakpoint(&mut self, address: u64, _: usize) -> TargetResult<bool, Self> {
        Ok(self.breakpoints.remove(&(address & self.address_mask)))
    }
}
