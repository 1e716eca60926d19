//! WASI preview 1, on the host calls: the standard streams, arguments, environment, clocks,
//! random bytes and exit.

use super::host::Host;
use crate::ExportType;
use crate::ValueType::{self, I32 as Int, I64 as Long};
use crate::emitter::Emitter;
use crate::layout::Field;
use crate::plan::Routine;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I8, I32, I64};
use cranelift_codegen::ir::{InstBuilder, MemFlagsData, Type, Value};

pub const MODULE: &str = "wasi_snapshot_preview1";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Errno {
    Success = 0,
    BadFile = 8,
    Fault = 21,
    Invalid = 28,
    Io = 29,
    NotImplemented = 52,
    IllegalSeek = 70,
}

const LAST_STREAM: i64 = 2;
const LAST_CLOCK: i64 = 3;
const CLOCK_RESOLUTION_NS: u64 = 1000;
const CHARACTER_DEVICE: u64 = 2;
const RIGHT_TO_READ: u64 = 1 << 1;
const RIGHT_TO_WRITE: u64 = 1 << 6;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum List {
    Arguments,
    Environment,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Action {
    Transfer(Host),
    Sizes(List),
    Strings(List),
    Time,
    Resolution,
    Random,
    Exit,
    Status,
    /// Gives this for a standard stream, and `BadFile` for any other.
    OnStream(Errno),
    Answer(Errno),
}

const CALLS: [(&str, &[ValueType], Action); 16] = [
    ("fd_write", &[Int; 4], Action::Transfer(Host::Write)),
    ("fd_read", &[Int; 4], Action::Transfer(Host::Read)),
    ("args_sizes_get", &[Int; 2], Action::Sizes(List::Arguments)),
    ("args_get", &[Int; 2], Action::Strings(List::Arguments)),
    ("environ_sizes_get", &[Int; 2], Action::Sizes(List::Environment)),
    ("environ_get", &[Int; 2], Action::Strings(List::Environment)),
    ("clock_time_get", &[Int, Long, Int], Action::Time),
    ("clock_res_get", &[Int; 2], Action::Resolution),
    ("random_get", &[Int; 2], Action::Random),
    ("proc_exit", &[Int], Action::Exit),
    ("fd_fdstat_get", &[Int; 2], Action::Status),
    ("fd_close", &[Int], Action::OnStream(Errno::Success)),
    ("fd_seek", &[Int, Long, Int, Int], Action::OnStream(Errno::IllegalSeek)),
    ("fd_tell", &[Int; 2], Action::OnStream(Errno::IllegalSeek)),
    // The C library looks for open directories until it gets this answer.
    ("fd_prestat_get", &[Int; 2], Action::Answer(Errno::BadFile)),
    ("sched_yield", &[], Action::Answer(Errno::Success)),
];

/// A function of WASI.
#[derive(Clone, Copy, Debug)]
pub struct Call {
    name: &'static str,
    action: Action,
}

impl Call {
    /// The function of this name, unless it has another type.
    pub fn find(name: &str, ty: &ExportType) -> Option<Self> {
        let other = ("unsupported", &ty.parameters[..], Action::Answer(Errno::NotImplemented));
        let (name, parameters, action) = CALLS.into_iter().find(|c| c.0 == name).unwrap_or(other);
        let results: &[_] = if action == Action::Exit { &[] } else { &[Int] };
        (ty.parameters == parameters && ty.results == results).then_some(Self { name, action })
    }

    pub fn name(self) -> &'static str {
        self.name
    }

    pub fn reads_arguments(self) -> bool {
        matches!(self.action, Action::Sizes(_) | Action::Strings(_))
    }

    /// The host call that it rests on.
    pub fn host(self) -> Option<Host> {
        match self.action {
            Action::Transfer(host) => Some(host),
            Action::Time => Some(Host::Clock),
            Action::Random => Some(Host::Random),
            Action::Exit => Some(Host::Exit),
            _ => None,
        }
    }

    pub fn build(self, e: &mut Emitter) {
        e.read_pinned_address();
        let p = e.parameters.clone();
        match self.action {
            Action::Exit => {
                let status = e.widen_small(p[0]);
                return e.exit(status);
            }
            Action::Answer(errno) => return answer(e, errno),
            Action::OnStream(errno) => {
                fail_above(e, p[0], LAST_STREAM, Errno::BadFile);
                return answer(e, errno);
            }
            Action::Transfer(host) => transfer(e, host, [p[0], p[1], p[2], p[3]]),
            Action::Sizes(list) => {
                let (count, bytes) = measure(e, list);
                put(e, p[0], &[count]);
                put(e, p[1], &[bytes]);
            }
            Action::Strings(list) => strings(e, list, p[0], p[1]),
            Action::Time => {
                fail_above(e, p[0], LAST_CLOCK, Errno::Invalid);
                let (clock, buffer) = (e.widen_small(p[0]), e.buffer(8));
                call_host(e, Host::Clock, &[clock, buffer]);
                let time = e.ins().load(I64, MemFlagsData::trusted(), buffer, 0);
                put(e, p[2], &[time]);
            }
            Action::Resolution => {
                fail_above(e, p[0], LAST_CLOCK, Errno::Invalid);
                let resolution = e.constant(I64, CLOCK_RESOLUTION_NS);
                put(e, p[1], &[resolution]);
            }
            Action::Random => random(e, p[0], p[1]),
            Action::Status => {
                fail_above(e, p[0], LAST_STREAM, Errno::BadFile);
                let [kind, read, write, none] =
                    [CHARACTER_DEVICE, RIGHT_TO_READ, RIGHT_TO_WRITE, 0]
                        .map(|n| e.constant(I64, n));
                let rights = e.ins().select(p[0], write, read);
                put(e, p[1], &[kind, rights, none]);
            }
        }
        answer(e, Errno::Success);
    }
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

fn call_host(e: &mut Emitter, host: Host, arguments: &[Value]) -> Value {
    let result = e.call(Routine::Host(host), arguments)[0];
    let failed = e.ins().icmp_imm_s(IntCC::SignedLessThan, result, 0);
    fail_if(e, failed, Errno::Io);
    result
}

/// The machine's address of a range of wasm's memory. Every pointer of the module's passes here.
fn range(e: &mut Emitter, start: Value, bytes: Value) -> Value {
    if e.plan.is_checked() || e.plan.wasm.memory.is_none() {
        let size = e.memory_size();
        let is_outside = e.is_outside(start, bytes, size);
        fail_if(e, is_outside, Errno::Fault);
    }
    e.memory_address(start)
}

/// The same for an array whose items have `1 << shift` bytes.
fn array(e: &mut Emitter, start: Value, count: Value, shift: i64) -> Value {
    if e.plan.is_checked() {
        fail_above(e, count, i64::from(u32::MAX >> shift), Errno::Fault);
    }
    let bytes = e.ins().ishl_imm_u(count, shift);
    range(e, start, bytes)
}

fn flags(e: &mut Emitter) -> MemFlagsData {
    e.memory_flags(!e.plan.is_checked())
}

/// Stores values of one type, one after another.
fn put(e: &mut Emitter, pointer: Value, values: &[Value]) {
    let size = e.func.dfg.value_type(values[0]).bytes();
    let bytes = e.int(size * values.len() as u32);
    let (address, flags) = (range(e, pointer, bytes), flags(e));
    for (index, &value) in (0..).zip(values) {
        e.ins().store(flags, value, address, index * size as i32);
    }
}

/// Stops at the first buffer that is not filled or emptied. Reading stops at the first that gets
/// anything, as more might block.
fn transfer(e: &mut Emitter, host: Host, [file, vectors, count, result]: [Value; 4]) {
    let rank = if host == Host::Write { e.ins().iadd_imm_s(file, -1) } else { file };
    fail_above(e, rank, i64::from(host == Host::Write), Errno::BadFile);
    let (first, flags, none) = (array(e, vectors, count, 3), flags(e), e.int(0));
    let has_more = |_: &mut Emitter, [_, left, _]: [Value; 3]| left;
    let [.., total] = e.repeat([first, count, none], has_more, |e, [vector, left, total]| {
        let [start, length] = [0, 4].map(|offset| e.ins().load(I32, flags, vector, offset));
        let arguments = [e.widen_small(file), range(e, start, length), e.widen_small(length)];
        let moved = call_host(e, host, &arguments);
        let (moved, left) = (e.narrow(moved), e.ins().iadd_imm_s(left, -1));
        let stops = if host == Host::Read { length } else { e.ins().isub(length, moved) };
        let left = e.ins().select(stops, none, left);
        [e.ins().iadd_imm_u(vector, 8), left, e.ins().iadd(total, moved)]
    });
    put(e, result, &[total]);
}

fn random(e: &mut Emitter, start: Value, bytes: Value) {
    let state = [range(e, start, bytes), e.widen_small(bytes)];
    let has_more = |e: &mut Emitter, [_, left]: [Value; 2]| {
        e.ins().icmp_imm_s(IntCC::SignedGreaterThan, left, 0)
    };
    e.repeat(state, has_more, |e, [at, left]| {
        // The host may fill a part and give its length, or fill all and give 0.
        let count = call_host(e, Host::Random, &[at, left]);
        let count = e.ins().select(count, count, left);
        [e.ins().iadd(at, count), e.ins().isub(left, count)]
    });
}

fn load(e: &mut Emitter, ty: Type, address: Value) -> Value {
    e.ins().load(ty, MemFlagsData::trusted(), address, 0)
}

/// Counts the strings of a list and their bytes, terminators included. `on_string` gets both counts
/// before each string, and `on_byte` the count before each byte. A library has empty lists.
fn walk(
    e: &mut Emitter,
    list: List,
    on_string: impl Fn(&mut Emitter, [Value; 2]),
    on_byte: impl Fn(&mut Emitter, Value, Value),
) -> (Value, Value) {
    let (word, zero) = (e.word_type(), e.int(0));
    if e.plan.is_library() {
        return (zero, zero);
    }
    let (block, step) = (e.load_field(word, Field::Arguments), i64::from(word.bytes()));
    let mut first = e.ins().iadd_imm_u(block, step);
    if list == List::Environment {
        let count = load(e, word, block);
        let skipped = e.ins().ishl_imm_u(count, i64::from(step.ilog2()));
        first = e.ins().iadd(first, skipped);
        first = e.ins().iadd_imm_u(first, step);
    }
    let string = |e: &mut Emitter, [entry, ..]: [Value; 3]| load(e, word, entry);
    let [_, count, bytes] = e.repeat([first, zero, zero], string, |e, [entry, count, bytes]| {
        on_string(e, [count, bytes]);
        let start = [load(e, word, entry), bytes, e.ins().iconst(I8, 1)];
        let last_byte = |_: &mut Emitter, [.., byte]: [Value; 3]| byte;
        let [_, bytes, _] = e.repeat(start, last_byte, |e, [at, bytes, _]| {
            let byte = load(e, I8, at);
            on_byte(e, bytes, byte);
            [e.ins().iadd_imm_u(at, 1), e.ins().iadd_imm_u(bytes, 1), byte]
        });
        [e.ins().iadd_imm_u(entry, step), e.ins().iadd_imm_u(count, 1), bytes]
    });
    (count, bytes)
}

/// The number of a list's strings, and of their bytes.
fn measure(e: &mut Emitter, list: List) -> (Value, Value) {
    walk(e, list, |_, _| {}, |_, _, _| {})
}

fn strings(e: &mut Emitter, list: List, pointers: Value, buffer: Value) {
    let (pointers_at, buffer_at) = if e.plan.is_checked() || e.plan.wasm.memory.is_none() {
        let (count, bytes) = measure(e, list);
        (array(e, pointers, count, 2), range(e, buffer, bytes))
    } else {
        (e.memory_address(pointers), e.memory_address(buffer))
    };
    let store = |e: &mut Emitter, value: Value, start: Value, offset: Value| {
        let (offset, flags) = (e.widen_small(offset), flags(e));
        let address = e.ins().iadd(start, offset);
        e.ins().store(flags, value, address, 0);
    };
    let on_string = |e: &mut Emitter, [index, offset]: [Value; 2]| {
        let (pointer, place) = (e.ins().iadd(buffer, offset), e.ins().ishl_imm_u(index, 2));
        store(e, pointer, pointers_at, place);
    };
    walk(e, list, on_string, |e, offset, byte| store(e, byte, buffer_at, offset));
}
