//! Copying, filling and comparing memory.
//!
//! Words that may be misaligned are accessed as such, and the legaliser splits them on a machine
//! that needs it.

use super::code::{Code, Value};
use cranelift_codegen::ir::{MemFlagsData, Type, types};

/// The number of words that one turn of a main loop moves.
const UNROLLED: i128 = 4;

fn flags(aligned: bool) -> MemFlagsData {
    if aligned { MemFlagsData::trusted() } else { MemFlagsData::new().with_notrap() }
}

/// The type and count of the accesses of each loop, largest first.
fn strides(word: Type) -> [(Type, i128); 2] {
    [(word, UNROLLED), (word, 1)]
}

pub fn copy(c: &Code, may_overlap: bool) {
    let [to, from, length] = c.parameters();
    if may_overlap {
        c.when((to - from).lt(length), || {
            copy_run(to + length, from + length, length, -1);
            c.ret(to);
        });
    }
    copy_run(to, from, length, 1);
    c.ret(to);
}

/// Copies upwards from the two addresses, or downwards from just below them.
fn copy_run<'c>(to: Value<'c>, from: Value<'c>, length: Value<'c>, direction: i128) {
    let c = to.code;
    let word = i128::from(c.word.bytes());
    let end = if direction > 0 { to + length } else { to - length };
    let left = |to: Value<'c>| if direction > 0 { end - to } else { to - end };
    let advance = |[to, from]: [Value<'c>; 2], ty: Type, count: i128, aligned: bool| {
        let size = i128::from(ty.bytes());
        let offsets = (0..count).map(|n| if direction > 0 { n * size } else { -(n + 1) * size });
        for offset in offsets {
            to.store(from.load(ty, flags(aligned), offset), flags(aligned), offset);
        }
        [to, from].map(|at| at + direction * count * size)
    };
    let byte = |at| advance(at, types::I8, 1, true);
    let words = |start: [Value<'c>; 2], aligned: bool| {
        strides(c.word).into_iter().fold(start, |start, (ty, count)| {
            let span = left(start[0]) & -(count * word);
            let stop = if direction > 0 { start[0] + span } else { start[0] - span };
            c.repeat(start, |[to, _]| to.ne(stop), |at| advance(at, ty, count, aligned))
        })
    };
    let tail = c.update(length.ge(word), [to, from], || {
        let join = c.label([c.word; 2]);
        c.when(((to ^ from) & (word - 1)).ne(0), || c.goto(join, words([to, from], false)));
        let start = c.repeat([to, from], |[to, _]| (to & (word - 1)).ne(0), byte);
        c.goto(join, words(start, true));
        c.place(join)
    });
    c.repeat(tail, |[to, _]| to.ne(end), byte);
}

pub fn fill(c: &Code) {
    let [start, value, length] = c.parameters();
    let word = i128::from(c.word.bytes());
    let end = start + length;
    let byte = |[at]: [_; 1]| {
        Value::store(at, value.to(types::I8), flags(true), 0);
        [at + 1]
    };
    let tail = c.update(length.ge(word), [start], || {
        let shifts = [8, 16, 32].into_iter().filter(|&shift| shift < 8 * word);
        let pattern = shifts.fold((value & 0xff).to(c.word), |low, shift| low | low << shift);
        let aligned = c.repeat([start], |[at]| (at & (word - 1)).ne(0), byte);
        strides(c.word).into_iter().fold(aligned, |[at], (_, count)| {
            let stop = at + ((end - at) & -(count * word));
            let step = |[at]: [_; 1]| {
                (0..count).for_each(|n| Value::store(at, pattern, flags(true), n * word));
                [at + count * word]
            };
            c.repeat([at], |[at]| at.ne(stop), step)
        })
    });
    c.repeat(tail, |[at]| at.ne(end), byte);
    c.ret(start);
}

pub fn compare(c: &Code) {
    let [first, second, length] = c.parameters();
    let end = first + length;
    let step = |both: [_; 2]| {
        let [a, b] = both.map(|at| Value::load(at, types::I8, flags(true), 0).to(c.result_type()));
        c.when(a.ne(b), || c.ret(a - b));
        both.map(|at| at + 1)
    };
    c.repeat([first, second], |[at, _]| at.ne(end), step);
    c.ret(c.constant(c.result_type(), 0));
}
