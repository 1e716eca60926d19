//! Copying, filling and growing. Callers have checked the ranges.

use crate::Goal;
use crate::bounds::GUARD;
use crate::emitter::Emitter;
use crate::layout::Field;
use crate::translate::storage::Area;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::I8;
use cranelift_codegen::ir::{InstBuilder, MemFlagsData, Type, Value};

/// The words that one turn of a fast loop moves.
const UNROLLED: i32 = 4;

/// A number of items of one type, moved together.
type Chunk = (Type, i32);

fn chunk_bytes((ty, count): Chunk) -> i64 {
    i64::from(ty.bytes()) * i64::from(count)
}

/// `(destination, source, bytes)`; the ranges may overlap.
pub fn copy(e: &mut Emitter) {
    let [to, from, bytes] = e.parameters[..] else { unreachable!("the signature is fixed") };
    let to_end = e.ins().iadd(to, bytes);
    // Instantiation alone copies only from segments, which overlap nothing.
    if e.plan.survey.copies {
        let (from_end, distance) = (e.ins().iadd(from, bytes), e.ins().isub(to, from));
        let overtakes = e.compare_words(IntCC::UnsignedLessThan, distance, bytes);
        e.leave_if(overtakes, |e| sweep(e, [to_end, from_end], to, -1, copy_chunk));
    }
    sweep(e, [to, from], to_end, 1, copy_chunk);
}

fn copy_chunk(e: &mut Emitter, [to, from]: [Value; 2], (ty, count): Chunk, offset: i32) {
    let offsets = (0..count).map(|index| offset + index * ty.bytes() as i32);
    let flags = chunk_flags(e);
    let items: Vec<_> = offsets.map(|at| (at, e.ins().load(ty, flags, from, at))).collect();
    for (at, item) in items {
        e.ins().store(flags, item, to, at);
    }
}

/// `(destination, byte, bytes)`.
pub fn fill(e: &mut Emitter) {
    let [to, byte, bytes] = e.parameters[..] else { unreachable!("the signature is fixed") };
    // Unless the module fills memory, this only clears it.
    let mask = if e.plan.survey.fills_memory { 0xff } else { 0 };
    let (end, byte) = (e.ins().iadd(to, bytes), e.ins().band_imm_u(byte, mask));
    let mut pattern = e.widen(byte);
    for shift in [8, 16, 32].into_iter().filter(|&shift| shift < e.plan.pointer().bits()) {
        let copy = e.ins().ishl_imm_u(pattern, i64::from(shift));
        pattern = e.ins().bor(pattern, copy);
    }
    sweep(e, [to], end, 1, |e, [to], (ty, count), offset| {
        let (item, flags) =
            (if ty == I8 { e.ins().ireduce(I8, byte) } else { pattern }, chunk_flags(e));
        for index in 0..count {
            e.ins().store(flags, item, to, offset + index * ty.bytes() as i32);
        }
    });
}

fn chunk_flags(e: &Emitter) -> MemFlagsData {
    let may_be_unaligned = e.plan.options.target.unaligned_access;
    if may_be_unaligned { MemFlagsData::new().with_notrap() } else { MemFlagsData::trusted() }
}

/// Moves the pointers together until the first is at `end`, by the largest chunks that their
/// alignment allows, and returns. `transfer` gets the chunk's offset from the pointers.
fn sweep<const N: usize>(
    e: &mut Emitter,
    mut pointers: [Value; N],
    end: Value,
    direction: i64,
    transfer: impl Fn(&mut Emitter, [Value; N], Chunk, i32),
) {
    let (word, options) = (e.word_type(), &e.plan.options);
    let advance = |e: &mut Emitter, pointers: [Value; N], chunk| {
        let step = direction * chunk_bytes(chunk);
        transfer(e, pointers, chunk, step.min(0) as i32);
        pointers.map(|pointer| e.ins().iadd_imm_s(pointer, step))
    };
    let run = |e: &mut Emitter, pointers: [Value; N], stop: Value, chunk| {
        let goes_on =
            |e: &mut Emitter, at: [Value; N]| e.compare_words(IntCC::NotEqual, at[0], stop);
        e.repeat(pointers, goes_on, |e, at| advance(e, at, chunk))
    };
    let only_instantiates = N == 2 && !e.plan.survey.copies;
    let is_bytewise = e.plan.is_small()
        || only_instantiates && (e.plan.is_library() || options.goal == Goal::Size);
    if options.goal == Goal::Speed && !options.target.unaligned_access && !is_bytewise {
        let goes_on = |e: &mut Emitter, at: [Value; N]| {
            let low = e.ins().band_imm_u(at[0], i64::from(word.bytes() - 1));
            let is_unaligned = e.ins().icmp_imm_u(IntCC::NotEqual, low, 0);
            let has_more = e.ins().icmp(IntCC::NotEqual, at[0], end);
            e.ins().band(is_unaligned, has_more)
        };
        pointers = e.repeat(pointers, goes_on, |e, at| advance(e, at, (I8, 1)));
    }
    let chunks: &[Chunk] = match options.goal {
        // Firmware instantiates seldom, and has little flash. A small machine has less still.
        _ if is_bytewise => &[],
        // What is cleared is whole pages.
        Goal::Speed if N == 1 && !e.plan.survey.fills_memory => &[(word, UNROLLED)],
        Goal::Speed => &[(word, UNROLLED), (word, 1)],
        _ => &[(word, 1)],
    };
    for &chunk in chunks {
        let (low, high) = if direction > 0 { (pointers[0], end) } else { (end, pointers[0]) };
        let left = e.ins().isub(high, low);
        let mut whole = e.ins().band_imm_s(left, -chunk_bytes(chunk));
        if !options.target.unaligned_access {
            let all = pointers.into_iter().reduce(|x, y| e.ins().bor(x, y)).unwrap_or(end);
            let (low, none) = (e.ins().band_imm_u(all, i64::from(word.bytes() - 1)), e.word(0));
            whole = e.ins().select(low, none, whole);
        }
        let stop = match direction {
            1 => e.ins().iadd(pointers[0], whole),
            _ => e.ins().isub(pointers[0], whole),
        };
        pointers = run(e, pointers, stop, chunk);
    }
    run(e, pointers, end, (I8, 1));
    e.ins().return_(&[]);
}

/// `(destination, reference, count)`.
pub fn fill_references(e: &mut Emitter) {
    let [to, reference, count] = e.parameters[..] else { unreachable!("the signature is fixed") };
    let (left, flags) = (|_: &mut Emitter, [_, left]: [Value; 2]| left, MemFlagsData::trusted());
    let step = i64::from(e.type_of(reference).bytes());
    e.repeat([to, count], left, |e, [at, left]| {
        e.ins().store(flags, reference, at, 0);
        [e.ins().iadd_imm_u(at, step), e.ins().iadd_imm_s(left, -1)]
    });
    e.ins().return_(&[]);
}

/// `memory.grow`.
pub fn grow(e: &mut Emitter, memory: u32) {
    let (plan, pages) = (e.plan, e.parameters[0]);
    let (layout, bits) = (
        &plan.layout.memories[memory as usize],
        i64::from(plan.wasm.memories[memory as usize].page_bits),
    );
    let (old_pages, failure) = (e.memory_pages(memory), e.int(u32::MAX));
    if !layout.grows() {
        let result = e.ins().select(pages, failure, old_pages);
        e.ins().return_(&[result]);
        return;
    }
    let (size, capacity) = (e.memory_size(memory), e.int(layout.capacity_bytes as u32));
    let room = e.ins().isub(capacity, size);
    let room = e.ins().ushr_imm_u(room, bits);
    let is_too_much = e.ins().icmp(IntCC::UnsignedGreaterThan, pages, room);
    e.return_if(is_too_much, failure);
    let added = e.ins().ishl_imm_u(pages, bits);
    let grown = e.ins().iadd(size, added);
    e.store_field(Field::MemorySize(memory), grown);
    if plan.is_checked() && memory == 0 && plan.has(Field::SafeLimit) {
        let mut limit = e.ins().iadd_imm_s(grown, -GUARD);
        if layout.initial_bytes < GUARD as u64 {
            let none = e.int(0);
            limit = e.ins().smax(limit, none);
        }
        e.store_field(Field::SafeLimit, limit);
    }
    if plan.clears_memory(memory) {
        let zero = e.int(0);
        e.fill(Area::Memory(memory), size, zero, added);
    }
    e.return_through_exit(old_pages);
}
