//! Where an instance keeps its memory, tables and other state.

use crate::module::{Code, Mode, ValueType, Wasm};
use crate::survey::Survey;
use crate::{Error, MAX_MEMORY_BYTES, MAX_TABLE_ELEMENTS, MemoryMode, Options};
use rustc_hash::FxHashMap;

pub const PAGE_BITS: i64 = 16;
pub const PAGE: u64 = 1 << PAGE_BITS;
/// The bytes of a reference.
pub const REFERENCE: i64 = 4;

const PROGRAM_MEMORY: u64 = 256 << 20;
const LIBRARY_MEMORY_GROWTH: u64 = 1 << 20;
/// The elements by which a table may grow.
const TABLE_GROWTH: u64 = 4096;

/// A variable of the instance.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Field {
    /// The memory's size in bytes.
    MemorySize,
    /// The memory's size less [`GUARD`](crate::bounds::GUARD).
    SafeLimit,
    /// The code of the trap that is being returned, or 0.
    Trap,
    /// The lowest stack pointer from which a call may be made.
    StackLimit,
    /// The address of the arguments and the environment.
    Arguments,
    Global(u32),
    TableSize(u32),
    /// The length of a passive data segment, which is 0 once it is dropped.
    DataLength(u32),
    /// The same of an element segment.
    ElementsLength(u32),
}

/// What the pinned register holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pinned {
    Memory,
    /// The address at which the state ends.
    State,
    Global(u32),
}

pub struct Table {
    /// The elements that are set aside for it.
    pub capacity: u64,
    /// Its references, if they never change.
    pub constant: Option<Vec<u32>>,
}

pub struct Layout {
    pub initial_bytes: u64,
    /// The bytes that are set aside for the memory.
    pub capacity_bytes: u64,
    /// Each field's offset from the end of the state, which is negative.
    pub fields: FxHashMap<Field, i32>,
    pub state_bytes: u32,
    /// The state ends where the memory starts, so that one register reaches both.
    pub state_before_memory: bool,
    pub pinned: Option<Pinned>,
    pub tables: Vec<Table>,
    /// The function that each reference stands for, from 1 on. They are ordered by type, so that a
    /// check of the type is a check of a range.
    pub referenced: Vec<u32>,
    pub references: FxHashMap<u32, u32>,
}

impl Layout {
    pub fn new(
        wasm: &Wasm,
        survey: &Survey,
        options: &Options,
        is_library: bool,
    ) -> Result<Self, Error> {
        let (initial_bytes, capacity_bytes) = memory_bytes(wasm, survey, options, is_library)?;
        let mut referenced: Vec<u32> = survey.referenced.iter().copied().collect();
        referenced.sort_by_key(|&function| wasm.functions[function as usize].ty);
        let references = referenced.iter().copied().zip(1..).collect();
        let (fields, state_bytes) = place_fields(wasm, survey);
        let own_memory = wasm.memory.as_ref().is_some_and(|memory| memory.foreign.is_none());
        Ok(Self {
            initial_bytes,
            capacity_bytes,
            fields,
            state_bytes,
            state_before_memory: own_memory && options.memory_base.is_none(),
            pinned: choose_pinned(wasm, survey, options),
            tables: place_tables(wasm, survey, &references)?,
            referenced,
            references,
        })
    }

    pub fn memory_grows(&self) -> bool {
        self.capacity_bytes > self.initial_bytes
    }
}

fn memory_bytes(
    wasm: &Wasm,
    survey: &Survey,
    options: &Options,
    is_library: bool,
) -> Result<(u64, u64), Error> {
    let Some(memory) = &wasm.memory else { return Ok((0, 0)) };
    let initial = memory.size.initial * PAGE;
    let most = options.memory_limit.unwrap_or(u64::MAX).min(MAX_MEMORY_BYTES);
    if initial > most {
        return Err(Error::Limit(format!(
            "the module starts with {initial} bytes of memory, and the limit is {most}; link it \
             with a smaller `--initial-memory` or `-z stack-size`"
        )));
    }
    let usual = if is_library { initial + LIBRARY_MEMORY_GROWTH } else { PROGRAM_MEMORY };
    let declared = memory.size.maximum.map_or(u64::MAX, |pages| pages * PAGE);
    let wanted = options.memory_limit.unwrap_or(usual).min(declared).min(most) / PAGE * PAGE;
    let grows = survey.grows_memory && memory.foreign.is_none();
    let capacity = if grows { wanted.max(initial) } else { initial };
    if let Some(base) = options.memory_base {
        let top = u64::MAX >> (64 - options.target.pointer.bits());
        if !base.is_multiple_of(8) || base > top - capacity.saturating_sub(1) {
            return Err(Error::Limit(format!(
                "the memory base {base:#x} must be a multiple of 8, with room after it for \
                 {capacity} bytes"
            )));
        }
    }
    Ok((initial, capacity))
}

fn place_fields(wasm: &Wasm, survey: &Survey) -> (FxHashMap<Field, i32>, u32) {
    let mut sized = vec![
        (Field::SafeLimit, 4),
        (Field::MemorySize, 4),
        (Field::StackLimit, 8),
        (Field::Arguments, 8),
        (Field::Trap, 4),
    ];
    for (index, global) in (0..).zip(&wasm.globals) {
        let varies = survey.global_writes.contains_key(&index) || global.initial.known().is_none();
        if varies && global.foreign.is_none() {
            sized.push((Field::Global(index), global.ty.clif().bytes()));
        }
    }
    sized.extend(survey.grown_tables.iter().map(|&table| (Field::TableSize(table), 4)));
    let data = (0..).zip(&wasm.data).filter(|(_, data)| matches!(data.mode, Mode::Passive));
    sized.extend(data.map(|(index, _)| (Field::DataLength(index), 4)));
    let elements = (0..).zip(&wasm.elements).filter(|(_, e)| matches!(e.mode, Mode::Passive));
    sized.extend(elements.map(|(index, _)| (Field::ElementsLength(index), 4)));

    let mut bytes = 0u32;
    let place = |(field, size): (Field, u32)| {
        bytes = (bytes + size).next_multiple_of(size);
        (field, -(bytes as i32))
    };
    (sized.into_iter().map(place).collect(), bytes.next_multiple_of(16))
}

fn choose_pinned(wasm: &Wasm, survey: &Survey, options: &Options) -> Option<Pinned> {
    if !options.target.pinned_register || wasm.memory.is_none() {
        return None;
    }
    if options.memory_base != Some(0) {
        return Some(Pinned::Memory);
    }
    if options.memory == MemoryMode::Checked {
        return Some(Pinned::State);
    }
    // Firmware that calls back into the module would not see a global that is in a register.
    let is_foreign = |&f: &u32| matches!(wasm.functions[f as usize].code, Code::Foreign(_));
    if survey.compiled.iter().any(is_foreign) {
        return None;
    }
    // In compiled C, the global that is written most is the stack pointer.
    let fits = |&(&index, _): &(&u32, &usize)| {
        let global = &wasm.globals[index as usize];
        global.ty == ValueType::I32 && global.foreign.is_none()
    };
    let busiest = survey.global_writes.iter().filter(fits).max_by_key(|&(_, &writes)| writes);
    busiest.map(|(&index, _)| Pinned::Global(index))
}

fn place_tables(
    wasm: &Wasm,
    survey: &Survey,
    references: &FxHashMap<u32, u32>,
) -> Result<Vec<Table>, Error> {
    let total: u64 = wasm.tables.iter().map(|table| table.size.initial).sum();
    if total > MAX_TABLE_ELEMENTS {
        return Err(Error::Limit(format!(
            "the module's tables start with {total} elements, and the limit is {MAX_TABLE_ELEMENTS}"
        )));
    }
    let mut tables = Vec::new();
    for (index, table) in (0..).zip(&wasm.tables) {
        let (initial, is_own) = (table.size.initial, table.foreign.is_none());
        let growth = if is_own && survey.grown_tables.contains(&index) { TABLE_GROWTH } else { 0 };
        let is_constant = is_own && !survey.written_tables.contains(&index);
        tables.push(Table {
            capacity: (initial + growth).min(table.size.maximum.unwrap_or(u64::MAX)),
            constant: is_constant.then(|| vec![0; initial as usize]),
        });
    }
    for segment in &wasm.elements {
        let Mode::Active(table, offset) = &segment.mode else { continue };
        let table = &mut tables[*table as usize];
        let fill = |contents: &mut Vec<u32>| {
            let start = offset.offset()? as usize;
            let slots = contents.get_mut(start..)?.get_mut(..segment.items.len())?;
            for (slot, item) in slots.iter_mut().zip(&segment.items) {
                item.known()?;
                *slot = item.function().map_or(0, |function| references[&function]);
            }
            Some(())
        };
        // A segment that is unknown or out of bounds is left to instantiation.
        if table.constant.as_mut().and_then(fill).is_none() {
            table.constant = None;
        }
    }
    Ok(tables)
}
