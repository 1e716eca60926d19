//! `poll_oneoff`, where there are no files. A stream is always ready, so the call only sleeps if
//! every subscription is to a clock.

use super::calls::Errno;
use super::pointers::{array, flags, put};
use super::{LAST_CLOCK, call_host, fail_above, fail_if, now, streams};
use crate::emitter::Emitter;
use crate::runtime::host::Host;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I32, I64};
use cranelift_codegen::ir::{InstBuilder, MemFlagsData, Value};

const SUBSCRIPTION_BYTES: u32 = 48;
const EVENT_BYTES: u32 = 32;
/// The places of a subscription's fields. The subject is a clock or a stream.
const KIND: i32 = 8;
const SUBJECT: i32 = 16;
const TIME: i32 = 24;
const IS_ABSOLUTE: i32 = 40;
/// A clock is kind 0; reading and writing follow.
const LAST_KIND: i64 = 2;

pub fn poll(e: &mut Emitter, [subscriptions, events, count, result]: [Value; 4]) {
    let is_empty = e.ins().icmp_imm_u(IntCC::Equal, count, 0);
    fail_if(e, is_empty, Errno::Invalid);
    let first = array(e, subscriptions, count, SUBSCRIPTION_BYTES);
    let first_event = array(e, events, count, EVENT_BYTES);
    let (flags, forever) = (flags(e), e.constant(I64, u64::MAX));
    let next = |e: &mut Emitter, at: Value, left: Value| {
        [e.ins().iadd_imm_u(at, i64::from(SUBSCRIPTION_BYTES)), e.ins().iadd_imm_s(left, -1)]
    };

    let has_more = |_: &mut Emitter, [_, left, _, _]: [Value; 4]| left;
    let start = [first, count, forever, first];
    let [.., least, soonest] = e.repeat(start, has_more, |e, [at, left, least, soonest]| {
        let delay = delay(e, at);
        let is_sooner = e.ins().icmp(IntCC::UnsignedLessThan, delay, least);
        let [next, left] = next(e, at, left);
        [
            next,
            left,
            e.ins().select(is_sooner, delay, least),
            e.ins().select(is_sooner, at, soonest),
        ]
    });
    e.when(least, |e| {
        let buffer = e.buffer(8);
        e.ins().store(MemFlagsData::trusted(), least, buffer, 0);
        call_host(e, Host::Sleep, &[buffer], Errno::NotSupported);
    });

    let start = [first, count, first_event, e.int(0)];
    let [.., total] = e.repeat(start, has_more, |e, [at, left, event, total]| {
        let kind = e.ins().uload8(I64, flags, at, KIND);
        let is_stream = e.ins().icmp_imm_u(IntCC::NotEqual, kind, 0);
        let is_soonest = e.ins().icmp(IntCC::Equal, at, soonest);
        let is_ready = e.ins().bor(is_stream, is_soonest);
        e.when(is_ready, |e| {
            // The caller's own data; no error, and the kind; the bytes that are ready; no flags.
            let own = e.ins().load(I64, flags, at, 0);
            let fields = [
                own,
                e.ins().ishl_imm_u(kind, 16),
                e.ins().uextend(I64, is_stream),
                e.constant(I64, 0),
            ];
            for (index, field) in (0..).zip(fields) {
                e.ins().store(flags, field, event, 8 * index);
            }
        });
        let added = e.ins().uextend(I32, is_ready);
        let step = e.ins().imul_imm_u(added, i64::from(EVENT_BYTES));
        let (step, [next, left]) = (e.widen_small(step), next(e, at, left));
        [next, left, e.ins().iadd(event, step), e.ins().iadd(total, added)]
    });
    put(e, result, &[total]);
}

/// The nanoseconds until a subscription is ready.
fn delay(e: &mut Emitter, at: Value) -> Value {
    let (flags, end) = (flags(e), e.create_block());
    let delay = e.append_block_param(end, I64);
    let (kind, subject) =
        (e.ins().uload8(I32, flags, at, KIND), e.ins().load(I32, flags, at, SUBJECT));
    fail_above(e, kind, LAST_KIND, Errno::Invalid);
    e.leave_if(kind, |e| {
        streams::require_open(e, subject);
        let none = e.constant(I64, 0);
        e.jump(end, &[none]);
    });
    fail_above(e, subject, LAST_CLOCK, Errno::Invalid);
    let (time, clock_flags) =
        (e.ins().load(I64, flags, at, TIME), e.ins().uload8(I32, flags, at, IS_ABSOLUTE));
    let is_absolute = e.ins().band_imm_u(clock_flags, 1);
    if e.plan.wasi.hosts.contains(&Host::Clock) {
        e.leave_if(is_absolute, |e| {
            let now = now(e, subject);
            let later = e.ins().umax(time, now);
            let left = e.ins().isub(later, now);
            e.jump(end, &[left]);
        });
    } else {
        // A module that cannot read a clock does not make the firmware supply one.
        fail_if(e, is_absolute, Errno::NotSupported);
    }
    e.jump(end, &[time]);
    e.switch_to_block(end);
    delay
}
