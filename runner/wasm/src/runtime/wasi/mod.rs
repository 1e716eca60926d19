//! WASI preview 1. The image itself answers for the standard streams, arguments, environment,
//! clocks, sleeping, random bytes and exit, on the small host calls. Files are the host's matter: a
//! call that may concern one is first offered whole to an optional host call of the same name.

mod calls;
mod lists;
mod pointers;
mod poll;
mod streams;

use super::host::{Host, UNSERVED};
use crate::emitter::Emitter;
use crate::layout::Field;
use crate::module::{Code, Wasm};
use crate::plan::Routine;
use crate::survey::Survey;
use crate::{ExportType, ValueType, trap};
use calls::{Action, CALLS, Errno, Offer};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I32, I64};
use cranelift_codegen::ir::{InstBuilder, MemFlagsData, TrapCode, Value};
use pointers::{put, range};
use std::collections::BTreeSet;
pub use streams::error_table;

pub const MODULE: &str = "wasi_snapshot_preview1";

const LAST_CLOCK: i64 = 3;
const CLOCK_RESOLUTION_NS: u64 = 1000;

/// What the calls of a module need of the image.
#[derive(Default)]
pub struct Needs {
    pub hosts: BTreeSet<Host>,
    pub reads_arguments: bool,
    pub returns_on_exit: bool,
    pub closes: bool,
}

impl Needs {
    pub fn new(wasm: &Wasm, survey: &Survey, is_library: bool) -> Self {
        let call = |&function: &u32| match wasm.functions[function as usize].code {
            Code::Wasi(call) => Some(call),
            _ => None,
        };
        let calls = Vec::from_iter(survey.compiled.iter().filter_map(call));
        let has_files = calls.iter().any(|call| call.offer == Offer::Always);
        let mut needs = Self::default();
        needs.hosts.extend(survey.waits.then_some(Host::Sleep));
        for Call { name, offer, action } in calls {
            needs.hosts.extend((has_files && offer != Offer::Never).then_some(Host::Wasi(name)));
            match action {
                Action::Sizes(_) | Action::Strings(_) => needs.reads_arguments = !is_library,
                Action::Exit if is_library => needs.returns_on_exit = true,
                Action::Close => needs.closes = true,
                _ => {}
            }
            needs.hosts.extend(match action {
                Action::Transfer(host) => Some(host),
                Action::Time => Some(Host::Clock),
                Action::Random => Some(Host::Random),
                Action::Exit if !is_library => Some(Host::Exit),
                Action::Status | Action::FileStatus => Some(Host::IsTerminal),
                Action::Poll => Some(Host::Sleep),
                _ => None,
            });
        }
        needs
    }
}

/// A function of WASI.
#[derive(Clone, Copy, Debug)]
pub struct Call {
    name: &'static str,
    offer: Offer,
    action: Action,
}

impl Call {
    /// The function of this name, unless it has another type.
    pub fn find(name: &str, ty: &ExportType) -> Option<Self> {
        let unknown = Action::Answer(Errno::NotImplemented);
        let other = ("unsupported", &ty.parameters[..], Offer::Never, unknown);
        let (name, parameters, offer, action) =
            CALLS.into_iter().find(|call| call.0 == name).unwrap_or(other);
        let results: &[_] = if action == Action::Exit { &[] } else { &[ValueType::I32] };
        (ty.parameters == parameters && ty.results == results).then_some(Self {
            name,
            offer,
            action,
        })
    }

    /// The function by which a module starts a thread, unless it has another type.
    pub fn spawn(ty: &ExportType) -> Option<Self> {
        let call = Self { name: "thread_spawn", offer: Offer::Never, action: Action::Spawn };
        (ty.parameters == [ValueType::I32] && ty.results == [ValueType::I32]).then_some(call)
    }

    pub fn name(self) -> &'static str {
        self.name
    }

    pub fn build(self, e: &mut Emitter) {
        let p = e.parameters.clone();
        if e.plan.wasi.hosts.contains(&Host::Wasi(self.name)) {
            offer(e, Host::Wasi(self.name));
        }
        match self.action {
            Action::Exit if e.plan.is_library() => {
                e.store_field(Field::ExitStatus, p[0]);
                e.ins().trap(trap::EXIT);
                return;
            }
            Action::Exit => {
                let status = e.widen_small(p[0]);
                return e.exit(status);
            }
            Action::Spawn => {
                let failure = e.int((Errno::Again as u32).wrapping_neg());
                return e.return_through_exit(failure);
            }
            Action::Answer(errno) => return answer(e, errno),
            Action::OnStream(errno) => {
                streams::require_open(e, p[0]);
                return answer(e, errno);
            }
            Action::Transfer(host) => streams::transfer(e, host, [p[0], p[1], p[2], p[3]]),
            Action::Close => streams::close(e, p[0]),
            Action::Status => streams::status(e, p[0], p[1]),
            Action::FileStatus => streams::file_status(e, p[0], p[1]),
            Action::Poll => poll::poll(e, [p[0], p[1], p[2], p[3]]),
            Action::Sizes(list) => {
                let (count, bytes) = lists::measure(e, list);
                put(e, p[0], &[count]);
                put(e, p[1], &[bytes]);
            }
            Action::Strings(list) => lists::strings(e, list, p[0], p[1]),
            Action::Time => {
                let time = now(e, p[0]);
                put(e, p[2], &[time]);
            }
            Action::Resolution => {
                fail_above(e, p[0], LAST_CLOCK, Errno::Invalid);
                let resolution = e.constant(I64, CLOCK_RESOLUTION_NS);
                put(e, p[1], &[resolution]);
            }
            Action::Random => random(e, p[0], p[1]),
        }
        answer(e, Errno::Success);
    }
}

/// Returns the host's answer, if it has one. The host gets 64-bit numbers in the machine's byte
/// order: the memory's address, its size, and the arguments. It gives an error number, [`UNSERVED`],
/// or less than that for a pointer outside the memory.
fn offer(e: &mut Emitter, host: Host) {
    let start = e.int(0);
    let memory = [pointers::address(e, start), pointers::memory_size(e)];
    let values = Vec::from_iter(memory.into_iter().chain(e.parameters.clone()));
    let block = e.buffer(8 * values.len() as u32);
    for (index, value) in (0..).zip(values) {
        let value = if e.type_of(value) == I32 { e.ins().uextend(I64, value) } else { value };
        e.ins().store(MemFlagsData::trusted(), value, block, 8 * index);
    }
    let result = e.call_out(Routine::Host(host), &[block])[0];
    let (errno, unserved) = (e.narrow(result), e.int(UNSERVED as u32));
    let is_answered = e.ins().icmp(IntCC::SignedGreaterThan, errno, unserved);
    e.return_if(is_answered, errno);
    e.trap_if(IntCC::NotEqual, errno, unserved, TrapCode::HEAP_OUT_OF_BOUNDS);
}

fn answer(e: &mut Emitter, errno: Errno) {
    let errno = e.int(errno as u32);
    e.return_through_exit(errno);
}

fn fail_if(e: &mut Emitter, condition: Value, errno: Errno) {
    let errno = e.int(errno as u32);
    e.return_if(condition, errno);
}

fn fail_above(e: &mut Emitter, value: Value, most: i64, errno: Errno) {
    let is_above = e.ins().icmp_imm_u(IntCC::UnsignedGreaterThan, value, most);
    fail_if(e, is_above, errno);
}

/// Makes a host call of which every failure is `errno`.
fn call_host(e: &mut Emitter, host: Host, arguments: &[Value], errno: Errno) -> Value {
    let result = e.call_out(Routine::Host(host), arguments)[0];
    let failed = e.ins().icmp_imm_s(IntCC::SignedLessThan, result, 0);
    fail_if(e, failed, errno);
    result
}

fn now(e: &mut Emitter, clock: Value) -> Value {
    fail_above(e, clock, LAST_CLOCK, Errno::Invalid);
    let (clock, buffer) = (e.widen_small(clock), e.buffer(8));
    call_host(e, Host::Clock, &[clock, buffer], Errno::Io);
    e.ins().load(I64, MemFlagsData::trusted(), buffer, 0)
}

fn random(e: &mut Emitter, start: Value, bytes: Value) {
    let state = [range(e, start, bytes), e.widen_small(bytes)];
    let has_more = |e: &mut Emitter, [_, left]: [Value; 2]| {
        e.ins().icmp_imm_s(IntCC::SignedGreaterThan, left, 0)
    };
    e.repeat(state, has_more, |e, [at, left]| {
        // The host may fill a part and give its length, or fill all and give 0.
        let asked = e.transferable(left);
        let count = call_host(e, Host::Random, &[at, asked], Errno::Io);
        let count = e.ins().select(count, count, asked);
        [e.ins().iadd(at, count), e.ins().isub(left, count)]
    });
}
