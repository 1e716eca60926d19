//! Running an executable in the simulator, and saying what it did.

use crate::target::Target;
use anyhow::{Result, anyhow};
use ccgen_debug::profile::HOST;
use ccgen_model::Isa;
use ccgen_object::Executable;
use ccgen_sim::{Convention, Cost, Counts, Ending, Host, Memory, Process, Simulator, TRAP_SYMBOL};
use ccgen_tables::{BankId, Link};
use cranelift_codegen::ir::TrapCode;
use serde::Serialize;
use std::collections::BTreeMap;
use std::num::NonZeroU8;
use std::ops::Range;

/// Who deals with a trap.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OnTrap {
    /// The simulation stops, with [`Ending::Trap`].
    Stop,
    /// The program's own handler runs.
    Continue,
}

/// How the simulator passes arguments and results on a target.
pub(crate) fn convention(target: &Target) -> Result<Convention> {
    let convention = &target.backend.tables().described_convention();
    let empty = crate::clif::ClifFile::parse("<host>", "function %empty() {\nblock0:\nreturn\n}")?;
    let compiled = target.backend.compile(&empty.functions[0].ir, &Default::default())?;
    let general = BankId::GENERAL.index();
    let result = convention.results[general].first();
    let pushed = if let Link::Stack(bytes) = convention.link { bytes.into() } else { 0 };
    Ok(Convention {
        arguments: convention.arguments[general].clone(),
        stack_arguments: pushed
            + u64::from(convention.linkage_bytes)
            + u64::from(convention.stack_bias),
        result: *result.ok_or_else(|| anyhow!("the ABI has no register for a result"))?,
        stack_pointer: convention.stack_pointer,
        return_code: compiled.bytes,
    })
}

/// Loads an executable as its start-up code expects to find it.
pub fn load<'a>(
    target: &'a Target,
    executable: &Executable,
    host: Host<'a>,
    on_trap: OnTrap,
) -> Result<Process<'a>> {
    let (isa, convention) = (target.backend.description(), convention(target)?);
    let mut simulator = Simulator::new(isa);
    simulator.set_pc(executable.entry);
    let memory = simulator.memory_mut();
    if let Some((start, size)) = isa.platform.scratch_memory {
        memory.map(start, size, true);
    }
    let segments = executable.segments();
    for segment in &segments {
        if segment.load_address != segment.address {
            map(isa, memory, segment.load_address, segment.bytes.len() as u64, false);
        }
        map(isa, memory, segment.address, segment.size, segment.writable);
    }
    let in_data =
        |name| executable.symbol(name).map(|it| it.checked_sub(isa.data_base()).unwrap_or(it));
    let stack = in_data("__stack_bottom").zip(in_data("__stack_top"));
    if let Some((bottom, top)) = stack {
        memory.map(bottom, top.saturating_sub(bottom), true);
    }
    // Memory that is all mapped before it is touched is adjacent on the host too, which is faster.
    for segment in &segments {
        for address in [segment.address, segment.load_address] {
            let (memory, address) = memory.locate(address);
            memory.write(address, &segment.bytes)?;
        }
    }
    let intercepted = |name: &str| name != TRAP_SYMBOL || on_trap == OnTrap::Stop;
    let symbol = |name: &str| executable.symbol(name).filter(|_| intercepted(name));
    let stack_pointer = convention.stack_pointer;
    let mut process = Process::new(simulator, convention, host, symbol)?;
    // Without start-up code, nothing else moves to the stack that the checks are written for.
    if let Some((_, top)) = stack
        && executable.symbol(ccgen_sim::MAIN_SYMBOL) == Some(executable.entry)
    {
        // The stack pointer of a small machine may point at the byte that the next push writes.
        let top = if isa.has_small_addresses() { top.saturating_sub(16) } else { top };
        process.set_word(stack_pointer, top.into())?;
    }
    Ok(process)
}

/// Maps bytes at an address of an executable.
fn map(isa: &Isa, memory: &mut Memory, address: u64, size: u64, writable: bool) {
    let (memory, address) = memory.locate(address);
    memory.map(address, size, writable);
    // On a small machine, code and variables share pages.
    if !writable && isa.has_small_addresses() {
        memory.protect(address, size);
    }
}

/// The functions of an executable, by address.
pub(crate) struct Functions<'a>(Vec<(&'a str, Range<u64>)>);

impl<'a> Functions<'a> {
    pub fn of(executable: &'a Executable) -> Self {
        Self(executable.functions())
    }

    pub fn at(&self, address: u64) -> Option<&'a str> {
        let before = self.0.partition_point(|function| function.1.start <= address);
        self.0[..before].last().filter(|function| function.1.contains(&address)).map(|it| it.0)
    }
}

/// Why a program stopped, in words.
pub fn describe(ending: &Ending, executable: &Executable) -> String {
    let place = |address: Option<u64>| {
        let function = address.and_then(|address| Functions::of(executable).at(address));
        function.map(|name| format!(" in `{name}`")).unwrap_or_default()
    };
    match ending {
        Ending::Exit(status) => format!("the program exited with status {status}"),
        Ending::Trap { code, from } => {
            let clif = NonZeroU8::new(*code).map(|code| TrapCode::from_raw(code).to_string());
            let wasm = ccgen_wasm::trap_name(*code);
            let clif = clif.unwrap_or_else(|| "code 0".into());
            let name = wasm.map_or(clif.clone(), |meaning| format!("{meaning} ({clif})"));
            format!("trap: {name}{}", place(*from))
        }
        Ending::Fault(fault) => format!("trap: {fault}{}", place(Some(fault.pc))),
        Ending::Limit => "the program did not end within the limit that `--max-steps` sets".into(),
        Ending::ClosedPipe(error) => error.to_string(),
    }
}

/// What a run cost.
#[derive(Clone, Debug, Serialize)]
pub struct Report {
    /// The instructions executed.
    pub instructions: u64,
    /// The cycles that they took.
    pub cycles: u64,
    /// Those of them in which an instruction waited for an operand or an issue slot.
    pub stall_cycles: u64,
    /// Those of them that were lost after jumps and taken branches.
    pub branch_penalty_cycles: u64,
    /// The size of the program's code.
    pub code_bytes: u64,
    /// The instructions executed, by their names in the description.
    pub by_instruction: BTreeMap<String, u64>,
    /// The instructions executed in each function.
    pub by_function: BTreeMap<String, u64>,
}

impl Report {
    /// Sums a simulator's counts.
    pub fn new(isa: &Isa, executable: &Executable, counts: &Counts) -> Self {
        let functions = Functions::of(executable);
        let mut by_name = [BTreeMap::<&str, u64>::new(), BTreeMap::new()];
        for &(address, instruction, runs) in &counts.by_address {
            *by_name[0].entry(&isa[instruction].name).or_default() += runs;
            *by_name[1].entry(functions.at(address).unwrap_or(HOST)).or_default() += runs;
        }
        let [by_instruction, by_function] =
            by_name.map(|sums| sums.into_iter().map(|(name, sum)| (name.into(), sum)).collect());
        let total: Cost = counts.costs.iter().map(|it| it.1).sum();
        Self {
            instructions: counts.instructions,
            cycles: counts.cycles,
            stall_cycles: total.stalls,
            branch_penalty_cycles: total.branch_penalties,
            code_bytes: executable.code_bytes(),
            by_instruction,
            by_function,
        }
    }
}
