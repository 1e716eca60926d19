//! Standard input, output and error.

use super::calls::Errno;
use super::pointers::{array, flags, put, range};
use super::{fail_above, fail_if};
use crate::emitter::Emitter;
use crate::layout::Field;
use crate::plan::{Datum, Routine};
use crate::runtime::host::Host;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I32, I64};
use cranelift_codegen::ir::{InstBuilder, MemFlagsData, Value};

const LAST_STREAM: i64 = 2;
const UNKNOWN_TYPE: u64 = 0;
const CHARACTER_DEVICE: u64 = 2;
const RIGHT_TO_READ: u64 = 1 << 1;
const RIGHT_TO_WRITE: u64 = 1 << 6;

/// Linux's numbers for the ways in which reading or writing a stream can fail, with WASI's.
const ERRORS: [(u8, Errno); 9] = [
    (4, Errno::Interrupted),
    (9, Errno::BadFile),
    (11, Errno::Again),
    (21, Errno::IsFolder),
    (22, Errno::Invalid),
    (27, Errno::TooBig),
    (28, Errno::NoSpace),
    (32, Errno::BrokenPipe),
    (122, Errno::Quota),
];

/// The pairs of [`ERRORS`], and last a zero with the number of every other error.
pub fn error_table() -> Vec<u8> {
    ERRORS.iter().chain(&[(0, Errno::Io)]).flat_map(|&(host, errno)| [host, errno as u8]).collect()
}

pub fn require_open(e: &mut Emitter, file: Value) {
    fail_above(e, file, LAST_STREAM, Errno::BadFile);
    require_not_closed(e, file);
}

fn require_not_closed(e: &mut Emitter, file: Value) {
    if e.plan.has(Field::ClosedStreams) {
        let closed = e.load_field(I32, Field::ClosedStreams);
        let closed = e.ins().ushr(closed, file);
        let is_closed = e.ins().band_imm_u(closed, 1);
        fail_if(e, is_closed, Errno::BadFile);
    }
}

pub fn close(e: &mut Emitter, file: Value) {
    require_open(e, file);
    let (closed, one) = (e.load_field(I32, Field::ClosedStreams), e.int(1));
    let bit = e.ins().ishl(one, file);
    let closed = e.ins().bor(closed, bit);
    e.store_field(Field::ClosedStreams, closed);
}

/// A host that cannot tell is taken to have a console.
fn file_type(e: &mut Emitter, file: Value) -> Value {
    require_open(e, file);
    let file = e.widen_small(file);
    let is_terminal = e.call_out(Routine::Host(Host::IsTerminal), &[file])[0];
    let [device, unknown] = [CHARACTER_DEVICE, UNKNOWN_TYPE].map(|it| e.constant(I64, it));
    e.ins().select(is_terminal, device, unknown)
}

pub fn status(e: &mut Emitter, file: Value, result: Value) {
    let kind = file_type(e, file);
    let [read, write] = [RIGHT_TO_READ, RIGHT_TO_WRITE].map(|it| e.constant(I64, it));
    let rights = e.ins().select(file, write, read);
    put(e, result, &[kind, rights, rights]);
}

pub fn file_status(e: &mut Emitter, file: Value, result: Value) {
    let mut fields = [e.constant(I64, 0); 8];
    fields[2] = file_type(e, file);
    put(e, result, &fields);
}

/// Stops at the first buffer that is not filled or emptied. Reading stops at the first that gets
/// anything, as more might block.
pub fn transfer(e: &mut Emitter, host: Host, [file, vectors, count, result]: [Value; 4]) {
    let rank = if host == Host::Write { e.ins().iadd_imm_s(file, -1) } else { file };
    fail_above(e, rank, i64::from(host == Host::Write), Errno::BadFile);
    require_not_closed(e, file);
    let (first, flags, none) = (array(e, vectors, count, 8), flags(e), e.int(0));
    let has_more = |_: &mut Emitter, [_, left, _]: [Value; 3]| left;
    let [.., total] = e.repeat([first, count, none], has_more, |e, [vector, left, total]| {
        let [start, length] = [0, 4].map(|offset| e.ins().load(I32, flags, vector, offset));
        let mut arguments = [e.widen_small(file), range(e, start, length), e.widen_small(length)];
        arguments[2] = e.transferable(arguments[2]);
        let moved = e.call_out(Routine::Host(host), &arguments)[0];
        let (moved, left) = (e.narrow(moved), e.ins().iadd_imm_s(left, -1));
        let failed = e.ins().icmp_imm_s(IntCC::SignedLessThan, moved, 0);
        e.leave_if(failed, |e| fail_as_host(e, moved));
        let stops = if host == Host::Read { length } else { e.ins().isub(length, moved) };
        let left = e.ins().select(stops, none, left);
        [e.ins().iadd_imm_u(vector, 8), left, e.ins().iadd(total, moved)]
    });
    put(e, result, &[total]);
}

/// Returns WASI's number for the negative `result` of a host call.
fn fail_as_host(e: &mut Emitter, result: Value) {
    let (error, table) = (e.ins().ineg(result), e.address_of(Datum::ErrorNumbers, 0));
    let is_another = |e: &mut Emitter, [pair]: [Value; 1]| {
        let listed = e.ins().uload8(I32, MemFlagsData::trusted(), pair, 0);
        let difference = e.ins().bxor(listed, error);
        e.ins().select(listed, difference, listed)
    };
    let [pair] = e.repeat([table], is_another, |e, [pair]| [e.ins().iadd_imm_u(pair, 2)]);
    let errno = e.ins().uload8(I32, MemFlagsData::trusted(), pair, 1);
    e.leave_with(errno);
}
