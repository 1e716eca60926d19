//! How much of each memory exists, and whether the module can run in that.

use super::{Memory, Needs};
use crate::module::{Mode, Wasm};
use crate::survey::Survey;
use crate::{Entry, Error, MAX_MEMORY_BYTES, MemoryMode};

const PROGRAM_MEMORY: u64 = 256 << 20;
const LIBRARY_MEMORY_GROWTH: u64 = 1 << 20;
/// What 16-bit addresses leave beside the least state, stack and code.
const SMALL_MEMORY: u64 = 63 << 10;

const SMALLER_LAYOUT: &str = "link it with a smaller `--global-base` and `-z stack-size`";

pub fn place(needs: &Needs) -> Result<Vec<Memory>, Error> {
    let &Needs { wasm, survey, options, embedding, .. } = needs;
    let is_small = options.target.is_small();
    let mut left = if is_small { SMALL_MEMORY } else { MAX_MEMORY_BYTES };
    let limit = options.memory_limit.unwrap_or(u64::MAX).min(left);
    let bytes = |pages: u64, bits: u32| pages.saturating_mul(1 << bits);
    let mut memories = Vec::new();
    for memory in &wasm.memories {
        let declared = bytes(memory.size.initial, memory.page_bits);
        // Code counts pages in 32 bits, of which all ones is -1.
        let is_countable = memory.size.initial < u32::MAX.into();
        let is_cut = embedding.partial_memory && options.memory_limit.is_some() && is_countable;
        let cut = options.memory_limit.filter(|_| is_small).unwrap_or(limit);
        let initial = if is_cut { declared.min(cut) } else { declared };
        if initial > limit.min(left) && is_small {
            let used =
                segments(wasm, 0).map(|bytes| bytes.end).fold(stack_top(wasm, survey), u64::max);
            let limit = limit.min(left);
            let relink =
                if used > limit { format!("{SMALLER_LAYOUT}, and ") } else { String::new() };
            return Err(Error::Limit(format!(
                "the module starts with {declared} bytes of memory, and the limit is {limit}\n  \
                 = its initial data and its stack reach byte {used}\n  \
                 = help: {relink}give `--max-memory` the bytes that it uses, its heap included"
            )));
        }
        if initial > limit.min(left) {
            let raise = if initial <= left { ", or give `--max-memory` another limit" } else { "" };
            return Err(Error::Limit(format!(
                "the module starts with {declared} bytes of memory, and the limit is {}; link it \
                 with a smaller `--initial-memory` or `-z stack-size`{raise}",
                limit.min(left)
            )));
        }
        left -= initial;
        memories.push(Memory { initial_bytes: initial, capacity_bytes: initial, absent_bytes: 0 });
    }
    let growing = survey.grown_memories.len() as u64;
    for &index in &survey.grown_memories {
        let (declared, memory) = (&wasm.memories[index as usize], &mut memories[index as usize]);
        let (initial, bits) = (memory.initial_bytes, declared.page_bits);
        let usual = match options.entry {
            Entry::Library => initial + LIBRARY_MEMORY_GROWTH,
            _ => PROGRAM_MEMORY / growing,
        };
        let most = declared.size.maximum.map_or(u64::MAX, |pages| bytes(pages, bits));
        let wanted = options.memory_limit.unwrap_or(usual).min(most).min(initial + left / growing);
        if declared.foreign.is_none() {
            memory.capacity_bytes = (wanted >> bits << bits).max(initial);
        }
    }
    if let Some((base, first)) = options.memory_base.zip(memories.first()) {
        let (top, capacity) =
            (u64::MAX >> (64 - options.target.pointer.bits()), first.capacity_bytes);
        if !base.is_multiple_of(8) || base > top - capacity.saturating_sub(1) {
            return Err(Error::Limit(format!(
                "the memory base {base:#x} must be a multiple of 8, with room after it for \
                 {capacity} bytes"
            )));
        }
    }
    for segment in &wasm.data {
        let Mode::Active(index, offset) = &segment.mode else { continue };
        let (declared, memory) = (&wasm.memories[*index as usize], &memories[*index as usize]);
        let end =
            offset.offset().map_or(0, |start| start.saturating_add(segment.items.len() as u64));
        if end > memory.initial_bytes && end <= bytes(declared.size.initial, declared.page_bits) {
            return Err(Error::Limit(format!(
                "the module has data up to byte {end} of its memory, of which {} bytes exist; \
                 {SMALLER_LAYOUT}",
                memory.initial_bytes
            )));
        }
    }
    if let Some((declared, first)) =
        wasm.memories.first().zip(memories.first()).filter(|_| is_small)
        && let top = stack_top(wasm, survey)
        && top > first.initial_bytes
        && top <= bytes(declared.size.initial, declared.page_bits)
    {
        return Err(Error::Limit(format!(
            "the module's stack starts at byte {top} of its memory, of which {} bytes exist; {SMALLER_LAYOUT}, \
             or raise `--max-memory`",
            first.initial_bytes
        )));
    }
    if is_small {
        check_constants(needs)?;
    }
    if let Some((base, first)) = options.memory_base.zip(memories.first_mut()) {
        first.absent_bytes = absent_bytes(needs, base)?.min(first.initial_bytes);
    }
    Ok(memories)
}

/// Refuses segments, and a script, that 16 bits cannot address.
fn check_constants(needs: &Needs) -> Result<(), Error> {
    let calls = if let Entry::Script(calls) = &needs.options.entry { &calls[..] } else { &[] };
    let sizes = (needs.wasm.data.iter().map(|segment| segment.items.len()))
        .chain(needs.wasm.elements.iter().map(|it| it.items.len() * it.item.bytes() as usize))
        .chain(calls.iter().map(crate::runtime::script::record_bytes));
    match sizes.sum::<usize>() as u64 {
        ..=SMALL_MEMORY => Ok(()),
        bytes => Err(Error::Limit(format!(
            "the module has {bytes} bytes of initial data, and the limit is {SMALL_MEMORY}"
        ))),
    }
}

/// How much of a first memory at `base` lies below the RAM.
fn absent_bytes(needs: &Needs, base: u64) -> Result<u64, Error> {
    let ram = needs.embedding.first_ram_address;
    let absent = ram.saturating_sub(base);
    if absent > 0 && needs.options.memory == MemoryMode::Checked {
        return Err(Error::Limit(format!(
            "RAM starts at {ram:#x}, and a checked memory at {base:#x} would let the module reach the \
             machine's registers"
        )));
    }
    match segments(needs.wasm, 0).map(|bytes| bytes.start).min() {
        Some(start) if start < absent => Err(Error::Limit(format!(
            "the module has data at byte {start} of its memory, which is below the RAM at {ram:#x}; link it \
             with `--global-base={absent}`"
        ))),
        _ => Ok(absent),
    }
}

/// The bytes of a memory that each data segment fills, where that is known.
fn segments(wasm: &Wasm, memory: u32) -> impl Iterator<Item = std::ops::Range<u64>> {
    wasm.data.iter().filter_map(move |segment| match &segment.mode {
        Mode::Active(index, offset) if *index == memory => {
            offset.offset().map(|start| start..start.saturating_add(segment.items.len() as u64))
        }
        _ => None,
    })
}

/// Where the stack of a module from LLVM's linker starts, or 0 if it uses none.
fn stack_top(wasm: &Wasm, survey: &Survey) -> u64 {
    let named = wasm.stack_pointer.filter(|global| survey.read_globals.contains(global));
    let global = named.or(survey.makes_frames.then_some(0));
    global.and_then(|global| wasm.globals[global as usize].initial.offset()).unwrap_or(0)
}
