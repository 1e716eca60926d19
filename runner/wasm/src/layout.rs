//! Where an instance keeps its memory, tables and other state.

mod memories;

use crate::module::{Code, Mode, Wasm};
use crate::plan::Datum;
use crate::survey::Survey;
use crate::translate::exception::Boxes;
use crate::translate::fuel::Tank;
use crate::value::Ty;
use crate::{Embedding, Entry, Error, MAX_TABLE_ELEMENTS, MemoryMode, Options, ValueType};
use cranelift_codegen::ir::types::I32;
use rustc_hash::FxHashMap;

/// The elements by which a table may grow.
const TABLE_GROWTH: u64 = 4096;
const SMALL_TABLE_GROWTH: u64 = 64;
/// About as many references, of four bytes each, as 16 bits address.
const SMALL_TABLE_ELEMENTS: u64 = 16_000;

/// A variable of the instance.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Field {
    /// The bytes of a memory that exist.
    MemorySize(u32),
    /// The first memory's size less [`GUARD`](crate::bounds::GUARD), or 0.
    SafeLimit,
    /// The code of the trap that is being returned, or 0.
    Trap,
    /// The exception that is being returned, if that code says so.
    Exception,
    /// The serial number of the next payload that needs a box.
    NextBox,
    /// The lowest stack pointer from which a call may be made.
    StackLimit,
    /// The stack pointer at which a library has called the firmware, or 0.
    CallOut,
    /// The fuel at hand, which is negative once it has run out.
    Fuel,
    /// The refills that are left, where the fuel does not fit in a word.
    Refills,
    /// The fuel with which each call of a library starts.
    Allowance,
    /// What a library gave to `proc_exit`.
    ExitStatus,
    /// A bit for each standard stream that has been closed.
    ClosedStreams,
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
    /// The address of the first memory.
    Memory,
    /// The address at which the state ends.
    State,
    Global(u32),
}

pub struct Memory {
    /// The bytes that exist at first. A partial memory declares more.
    pub initial_bytes: u64,
    /// The bytes that are set aside for it.
    pub capacity_bytes: u64,
    /// The bytes at its start that lie below the machine's RAM.
    pub absent_bytes: u64,
}

impl Memory {
    pub fn grows(&self) -> bool {
        self.capacity_bytes > self.initial_bytes
    }
}

pub struct Table {
    /// The elements that are set aside for it.
    pub capacity: u64,
    /// Its references, if they never change.
    pub constant: Option<Vec<u32>>,
}

/// Where a field is.
#[derive(Clone, Copy)]
pub struct Slot {
    /// From the end of the state, so it is negative.
    pub offset: i32,
    /// Its size. An `i32` that has only two bytes is always below 2^16.
    pub bytes: u32,
}

pub struct Layout {
    pub memories: Vec<Memory>,
    pub fields: FxHashMap<Field, Slot>,
    pub state_bytes: u32,
    /// The state ends where the first memory starts, so that one register reaches both.
    pub state_before_memory: bool,
    pub pinned: Option<Pinned>,
    pub tables: Vec<Table>,
    pub boxes: Option<Boxes>,
    /// The function that each reference stands for, from 1 on. They are ordered by type, so that a
    /// check of the type is a check of a range.
    pub referenced: Vec<u32>,
    pub references: FxHashMap<u32, u32>,
    /// Where the caller supplies instances, the offset of each of their objects from the state's end.
    pub in_instance: FxHashMap<Datum, i64>,
    /// How far into such an instance its state ends.
    pub state_end: u64,
}

/// All that a layout follows from.
pub struct Needs<'a> {
    pub wasm: &'a Wasm<'a>,
    pub survey: &'a Survey,
    /// Its entry is never `Detect`.
    pub options: &'a Options,
    pub embedding: &'a Embedding,
    /// The fields that the entry and the imports use, with their sizes.
    pub fields: Vec<(Field, u32)>,
}

impl Layout {
    pub fn new(needs: &Needs) -> Result<Self, Error> {
        let &Needs { wasm, survey, options, embedding, .. } = needs;
        let mut referenced: Vec<u32> = survey.referenced.iter().copied().collect();
        referenced.sort_by_key(|&function| wasm.functions[function as usize].ty);
        let references = referenced.iter().copied().zip(1..).collect();
        let boxes =
            Boxes::new(wasm, survey, options.entry == Entry::Library || options.target.is_small());
        let (fields, state_bytes) = place_fields(needs, boxes.is_some());
        let own_memory = wasm.memories.first().is_some_and(|memory| memory.foreign.is_none());
        let mut layout = Self {
            memories: memories::place(needs)?,
            fields,
            state_bytes,
            state_before_memory: own_memory && options.memory_base.is_none(),
            pinned: match embedding.instances {
                true => options.target.pinned_register.then_some(Pinned::State),
                false => choose_pinned(wasm, survey, options),
            },
            tables: place_tables(needs, &references)?,
            boxes,
            referenced,
            references,
            in_instance: FxHashMap::default(),
            state_end: state_bytes.into(),
        };
        if embedding.instances {
            for (datum, bytes) in layout.variable_objects(wasm) {
                layout.state_end += bytes.next_multiple_of(16);
                layout.in_instance.insert(datum, -(layout.state_end as i64));
            }
        }
        Ok(layout)
    }

    /// What an instance owns besides its state and its first memory, with the size of each.
    pub fn variable_objects(&self, wasm: &Wasm) -> Vec<(Datum, u64)> {
        let memories = (0..).zip(wasm.memories.iter().zip(&self.memories)).skip(1);
        let memories = (memories.filter(|(_, (declared, _))| declared.foreign.is_none()))
            .map(|(index, (_, memory))| (Datum::Memory(index), memory.capacity_bytes));
        let tables = (0..).zip(wasm.tables.iter().zip(&self.tables));
        let tables = tables.filter_map(|(index, (declared, table))| {
            let bytes = table.capacity * u64::from(declared.element.bytes());
            let varies = declared.foreign.is_none() && table.constant.is_none();
            varies.then_some((Datum::Table(index), bytes))
        });
        let boxes = self.boxes.map(|boxes| (Datum::Boxes, boxes.bytes()));
        boxes.into_iter().chain(tables).chain(memories).collect()
    }

    /// The size of an instance that the caller supplies.
    pub fn instance_bytes(&self) -> u64 {
        let first = self.memories.first().filter(|_| self.state_before_memory);
        self.state_end + first.map_or(0, |memory| memory.capacity_bytes)
    }
}

fn place_fields(needs: &Needs, has_boxes: bool) -> (FxHashMap<Field, Slot>, u32) {
    let &Needs { wasm, survey, options, embedding, .. } = needs;
    let (word, is_small) = (options.target.pointer.bytes(), options.target.is_small());
    let has_limit = !wasm.memories.is_empty() && !is_small;
    let mut sized = Vec::from_iter(has_limit.then_some((Field::SafeLimit, 4)));
    sized.extend((0..wasm.memories.len() as u32).map(|it| (Field::MemorySize(it), word.min(4))));
    sized.extend(&needs.fields);
    sized.extend(survey.has_exceptions.then_some((Field::Exception, 8)));
    sized.extend(has_boxes.then_some((Field::NextBox, 4)));
    if let Some(fuel) = embedding.fuel {
        sized.push((Field::Fuel, word.max(4)));
        sized.extend((options.entry == Entry::Library).then_some((Field::Allowance, word.max(4))));
        sized.extend((Tank::new(fuel, &options.target).refills > 0).then_some((Field::Refills, 4)));
    }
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
        (field, Slot { offset: -(bytes as i32), bytes: size })
    };
    (sized.into_iter().map(place).collect(), bytes.next_multiple_of(16))
}

fn choose_pinned(wasm: &Wasm, survey: &Survey, options: &Options) -> Option<Pinned> {
    if !options.target.pinned_register || wasm.memories.is_empty() {
        return None;
    }
    if options.memory_base != Some(0) || wasm.memories[0].foreign.is_some() {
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
        global.ty == Ty::Scalar(ValueType::I32) && global.foreign.is_none()
    };
    let busiest = survey.global_writes.iter().filter(fits).max_by_key(|&(_, &writes)| writes);
    busiest.map(|(&index, _)| Pinned::Global(index))
}

fn place_tables(needs: &Needs, references: &FxHashMap<u32, u32>) -> Result<Vec<Table>, Error> {
    let &Needs { wasm, survey, options, .. } = needs;
    let (most, most_growth) = match options.target.is_small() {
        true => (SMALL_TABLE_ELEMENTS, SMALL_TABLE_GROWTH),
        false => (MAX_TABLE_ELEMENTS, TABLE_GROWTH),
    };
    let total = wasm.tables.iter().map(|table| table.size.initial).fold(0, u64::saturating_add);
    if total > most {
        return Err(Error::Limit(format!(
            "the module's tables start with {total} elements, and the limit is {most}"
        )));
    }
    let mut tables = Vec::new();
    for (index, table) in (0..).zip(&wasm.tables) {
        let (initial, is_own) = (table.size.initial, table.foreign.is_none());
        let growth = if is_own && survey.grown_tables.contains(&index) { most_growth } else { 0 };
        let is_constant = is_own
            && !survey.written_tables.contains(&index)
            && table.element == I32
            && table.initial.known().is_some();
        let first = table.initial.function().map_or(0, |function| references[&function]);
        tables.push(Table {
            capacity: (initial + growth).min(table.size.maximum.unwrap_or(u64::MAX)),
            constant: is_constant.then(|| vec![first; initial as usize]),
        });
    }
    for segment in &wasm.elements {
        let Mode::Active(table, offset) = &segment.mode else { continue };
        let table = &mut tables[*table as usize];
        let fill = |contents: &mut Vec<u32>| {
            let start = usize::try_from(offset.offset()?).ok()?;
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
