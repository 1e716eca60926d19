//! `poll_oneoff`. Files and streams are always ready, so the call only sleeps for clocks.

use super::errno::{BADF, INVAL, Outcome, fail};
use super::{Call, Descriptor};
use std::io::Seek;
use std::time::{Duration, Instant, UNIX_EPOCH};

const SUBSCRIPTION_BYTES: u64 = 48;
const EVENT_BYTES: u64 = 32;
const LAST_CLOCK: u64 = 3;

/// The kinds of subscription.
const CLOCK: u64 = 0;
const READ: u64 = 1;
const WRITE: u64 = 2;

/// Clock 0 counts from 1970, and the others from the start of the program.
pub fn clock(id: u64, started: Instant) -> Duration {
    if id == 0 { UNIX_EPOCH.elapsed().unwrap_or_default() } else { started.elapsed() }
}

pub fn poll(call: &mut Call, subscriptions: u64, events: u64, count: u64, result: u64) -> Outcome {
    if count == 0 {
        return fail(INVAL);
    }
    call.guest.check(subscriptions, count.saturating_mul(SUBSCRIPTION_BYTES))?;
    call.guest.check(events, count.saturating_mul(EVENT_BYTES))?;
    let places = (0..count).map(|index| subscriptions + index * SUBSCRIPTION_BYTES);
    let awaited = places.map(|at| event(call, at)).collect::<Outcome<Vec<_>>>()?;
    let least = awaited.iter().map(|it| it.0).min().unwrap_or_default();
    std::thread::sleep(least);
    let ready = Vec::from_iter(awaited.into_iter().filter(|it| it.0 == least).map(|it| it.1));
    call.guest.put(events, ready.as_flattened())?;
    call.guest.put_u32(result, ready.len())
}

/// How long it is until a subscription is ready, and its event.
fn event(call: &mut Call, at: u64) -> Outcome<(Duration, [u64; 4])> {
    let mut field = |offset, bytes| call.guest.number(at + offset, bytes);
    let (own, kind, subject) = (field(0, 8)?, field(8, 1)?, field(16, 4)?);
    if kind == CLOCK && subject <= LAST_CLOCK {
        let (time, is_absolute) = (Duration::from_nanos(field(24, 8)?), field(40, 2)? & 1 != 0);
        let passed = if is_absolute { clock(subject, call.started) } else { Duration::ZERO };
        return Ok((time.saturating_sub(passed), [own, 0, 0, 0]));
    }
    if kind != READ && kind != WRITE {
        return fail(INVAL);
    }
    let bytes = match (kind, call.files.get(subject)?) {
        (READ, Descriptor::File { file, reads: true, .. }) => {
            file.metadata()?.len().saturating_sub(file.stream_position().unwrap_or(0))
        }
        (READ, Descriptor::Stream(0))
        | (WRITE, Descriptor::Stream(1 | 2) | Descriptor::File { writes: true, .. }) => 1,
        _ => return fail(BADF),
    };
    // An event says that a file has ended by this flag.
    Ok((Duration::ZERO, [own, kind << 16, bytes, u64::from(bytes == 0)]))
}
