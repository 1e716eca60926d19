//! Joining sections and giving them addresses.
//!
//! Code and constants go in one memory. In the other go variables, zeros, the stack, and last the
//! `.noinit` sections, which start-up code does not clear. With no memory for data, they follow
//! the code.
//!
//! Where code has an address space of its own, constants go with the variables, since no load could
//! reach them among the code. The addresses of data then start at [`Isa::data_base`].

use super::allocator::{Allocator, address_limit, data_range, memories, page_bytes};
use super::{Input, LinkError, LinkOptions};
use ccgen_model::Isa;
use ccgen_object::{Format, Place, Section, SectionKind};
use rustc_hash::FxHashMap;
use std::ops::Range;

const DEFAULT_STACK_BYTES: u64 = 8 << 20;
const LEAST_STACK_BYTES: u64 = 1024;
/// Enough for any stack pointer, and for start-up code that copies and clears by words.
const BLOCK_ALIGNMENT: u64 = 16;
/// With small addresses, the stack needs no more than this, or an eighth of its memory.
const LEAST_SMALL_STACK_BYTES: u64 = 256;
/// With small addresses, the stack leaves this much at the top of the address space to interrupt
/// vectors, and to the simulator for a program's arguments.
const SMALL_TOP_BYTES: u64 = 512;
/// The most that all sections together may store, padding included.
const MOST_STORED_BYTES: u64 = 1 << 30;

/// The parts of a program, in the order in which they are placed.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Part {
    Fixed(u64),
    Code,
    Constants,
    Variables,
    Zeros,
    Stack,
    Uncleared,
    Unloaded,
}

/// What tells one output section from another. The fields are in the order by which sections are sorted.
#[derive(PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Key {
    part: Part,
    kind: SectionKind,
    /// The section with the kind's usual name comes first.
    has_own_name: bool,
    name: String,
}

pub(super) struct Layout {
    pub sections: Vec<Section>,
    /// The symbols that the linker defines.
    pub symbols: Vec<(&'static str, u64)>,
    parts: Vec<Part>,
    /// For each section of each input, the index of its output section and its offset there.
    homes: Vec<Vec<(usize, u64)>>,
}

/// The output section that a section joins.
fn destination(isa: &Isa, section: &Section, options: &LinkOptions) -> Key {
    let given = options.section_addresses.iter().rfind(|fixed| fixed.0 == section.name);
    let fixed = given.map(|fixed| fixed.1).or(section.fixed_address());
    let mut with_code = isa.platform.outside.code_sections.iter();
    let kind = match section.kind {
        SectionKind::ReadOnly if with_code.any(|it| section.name.starts_with(it)) => {
            SectionKind::Code
        }
        SectionKind::ReadOnly if isa.code_is_apart() => SectionKind::Data,
        kind => kind,
    };
    let part = match (fixed, kind) {
        (_, SectionKind::Unloaded) => Part::Unloaded,
        // An address of data may be written as programs see it, or as ELF has it.
        (Some(address), _) if kind != SectionKind::Code && address < isa.data_base() => {
            Part::Fixed(address + isa.data_base())
        }
        (Some(address), _) => Part::Fixed(address),
        (_, SectionKind::Code) => Part::Code,
        (_, SectionKind::ReadOnly) => Part::Constants,
        (_, SectionKind::Data) => Part::Variables,
        (_, SectionKind::Zeros) if section.name.starts_with(".noinit") => Part::Uncleared,
        (_, SectionKind::Zeros) => Part::Zeros,
    };
    let is_merged = matches!(part, Part::Code | Part::Constants | Part::Variables | Part::Zeros);
    let is_merged = is_merged && section.name != ".host";
    let name = if is_merged { kind.default_name() } else { &section.name };
    Key { part, kind, has_own_name: name != kind.default_name(), name: name.into() }
}

/// The size of a stack that comes next in `data`: the largest gap between the sections that have fixed
/// addresses, less what the `later` ones need, within limits.
fn default_stack_bytes(isa: &Isa, data: &Allocator, later: &[Section]) -> u64 {
    let (end, least) = match isa.has_small_addresses() {
        true => {
            let top = (isa.data_base() + address_limit(isa)).saturating_sub(SMALL_TOP_BYTES);
            let eighth = data.memory.end.saturating_sub(data.memory.start) / 8;
            (data.memory.end.min(top), eighth.clamp(BLOCK_ALIGNMENT, LEAST_SMALL_STACK_BYTES))
        }
        false => (data.memory.end, LEAST_STACK_BYTES),
    };
    let later = later.iter().map(|it| it.size().saturating_add(it.alignment));
    let later = later.fold(0, u64::saturating_add);
    let room = |gap: &Range<u64>| {
        let start = gap.start.checked_next_multiple_of(BLOCK_ALIGNMENT).unwrap_or(gap.end);
        gap.end.saturating_sub(start).saturating_sub(later)
    };
    let spare = data.gaps(end).iter().map(room).max().unwrap_or(0);
    let per_call = u64::from(ccgen_model::STACK_BYTES_PER_CALL);
    let useful = isa.platform.call_depth.map_or(u64::MAX, |depth| u64::from(depth) * per_call);
    spare.min(useful).clamp(least, DEFAULT_STACK_BYTES) / BLOCK_ALIGNMENT * BLOCK_ALIGNMENT
}

impl Layout {
    /// Moves the inputs' bytes into output sections, and places those.
    pub fn new(
        format: &Format,
        inputs: &mut [Input],
        options: &LinkOptions,
    ) -> Result<Self, LinkError> {
        let mut layout = Self::join(format.description(), inputs, options)?;
        match layout.assign_addresses(format.description(), options) {
            Err(LinkError::DoesNotFit { section, size, memory }) => {
                let memory = format!("{memory}\n  = note: {}", layout.sizes());
                Err(LinkError::DoesNotFit { section, size, memory })
            }
            placed => placed.map(|()| layout),
        }
    }

    /// What the program needs, for a message.
    fn sizes(&self) -> String {
        use SectionKind::{Code, Data, ReadOnly, Zeros};
        let [code, constants, variables, zeros] = [Code, ReadOnly, Data, Zeros].map(|kind| {
            let sections = self.sections.iter().zip(&self.parts);
            let counted = sections.filter(|it| it.0.kind == kind && *it.1 != Part::Stack);
            counted.fold(0, |sum, it| it.0.size().saturating_add(sum))
        });
        let stored = constants + variables;
        format!(
            "the program has {code} bytes of code, {stored} of constants and initial values, and \
             {zeros} of other data, beside its stack"
        )
    }

    fn join(isa: &Isa, inputs: &mut [Input], options: &LinkOptions) -> Result<Self, LinkError> {
        let key = |section: &Section| destination(isa, section, options);
        let mut keys: Vec<_> = inputs.iter().flat_map(|it| &it.object.sections).map(key).collect();
        keys.extend(
            [SectionKind::Data, SectionKind::Zeros]
                .map(|it| key(&Section::new(it.default_name(), it))),
        );
        keys.push(Key {
            part: Part::Stack,
            kind: SectionKind::Zeros,
            has_own_name: true,
            name: ".stack".into(),
        });
        keys.sort_unstable();
        keys.dedup();
        let mut sections: Vec<_> =
            keys.iter().map(|key| Section::new(&key.name, key.kind)).collect();
        let indices: FxHashMap<_, _> = keys.iter().zip(0..).collect();
        let mut stored = 0u64;
        let mut homes = Vec::new();
        for input in inputs {
            let mut places = Vec::new();
            for section in &mut input.object.sections {
                let index: usize = indices[&key(section)];
                let output = &mut sections[index];
                let start =
                    output.size().checked_next_multiple_of(section.alignment).unwrap_or(u64::MAX);
                let end = start.saturating_add(section.size());
                if section.kind != SectionKind::Zeros {
                    stored = stored.saturating_add(end - output.size());
                }
                if stored > MOST_STORED_BYTES || end > u64::MAX / 2 {
                    let (section, memory) = (output.name.clone(), "an executable".to_owned());
                    return Err(LinkError::DoesNotFit { section, size: end, memory });
                }
                output.alignment = output.alignment.max(section.alignment);
                output.add_island(output.size()..start);
                output.grow_to(start);
                output.bytes.append(&mut section.bytes);
                output.grow_to(end);
                if section.kind != SectionKind::Code {
                    output.add_island(start..end);
                }
                section
                    .islands
                    .iter()
                    .for_each(|it| output.add_island(start + it.start..start + it.end));
                places.push((index, start));
            }
            homes.push(places);
        }
        Ok(Self {
            sections,
            symbols: Vec::new(),
            parts: keys.iter().map(|key| key.part).collect(),
            homes,
        })
    }

    /// Places the fixed sections, and returns the pages that they take.
    fn place_fixed(&mut self, isa: &Isa) -> Result<Vec<Range<u64>>, LinkError> {
        let (limit, page) = (address_limit(isa), page_bytes(isa));
        let mut taken = Vec::new();
        let mut last: Option<(u64, String)> = None;
        for (section, part) in self.sections.iter_mut().zip(&self.parts) {
            let &Part::Fixed(address) = part else { continue };
            let end = address.saturating_add(section.size());
            let base = if section.kind == SectionKind::Code { 0 } else { isa.data_base() };
            let why = match &last {
                _ if end > base + limit => {
                    Some(format!("its {} bytes end past the address space", section.size()))
                }
                _ if address % section.alignment != 0 => {
                    Some(format!("it is aligned to {} bytes", section.alignment))
                }
                Some((last_end, name)) if address < *last_end => Some(format!("`{name}` is there")),
                _ => None,
            };
            if let Some(why) = why {
                return Err(LinkError::Misplaced { section: section.name.clone(), address, why });
            }
            (section.address, section.load_address) = (address, address);
            taken.push(address / page * page..end.next_multiple_of(page));
            last = Some((end, section.name.clone()));
        }
        Ok(taken)
    }

    /// The index of a part's first section, or of the next part's if it has none.
    fn first(&self, part: Part) -> usize {
        self.parts.partition_point(|&other| other < part)
    }

    fn assign_addresses(&mut self, isa: &Isa, options: &LinkOptions) -> Result<(), LinkError> {
        let mut taken = self.place_fixed(isa)?;
        let scratch = isa.platform.scratch_memory.filter(|_| isa.has_small_addresses());
        taken.extend(scratch.map(|region| data_range(isa, region)));
        taken.sort_by_key(|it| it.start);
        for index in [Part::Variables, Part::Zeros, Part::Stack].map(|part| self.first(part)) {
            let section = &mut self.sections[index];
            section.alignment = section.alignment.max(BLOCK_ALIGNMENT);
            section.grow_to(section.size().next_multiple_of(BLOCK_ALIGNMENT));
        }
        let (code_memory, data_memory) = memories(isa, options);
        let mut code = Allocator::for_code(isa, code_memory, &taken);
        let initial_values = self.place_code(isa, options, &mut code)?;
        self.place_data(isa, options, Allocator::for_data(isa, data_memory, code))?;
        if let Some(address) = initial_values {
            let variables = self.first(Part::Variables);
            self.sections[variables].load_address = address;
        }
        self.define_symbols();
        Ok(())
    }

    /// Places code and constants. If the variables' initial values are stored after them, it gives
    /// that address.
    fn place_code(
        &mut self,
        isa: &Isa,
        options: &LinkOptions,
        code: &mut Allocator,
    ) -> Result<Option<u64>, LinkError> {
        let (first, variables) = (self.first(Part::Code), self.first(Part::Variables));
        for section in &mut self.sections[first..variables] {
            if isa.code_is_apart() {
                // Some loaders take the initial values to follow such code without a gap.
                let end = section.size().next_multiple_of(isa.code_alignment());
                section.add_island(section.size()..end);
                section.grow_to(end);
            }
            code.place(section)?;
        }
        let variables = &self.sections[variables];
        let alignment = match isa.code_is_apart() {
            true => Some(isa.code_alignment()),
            false => options.rom.then_some(variables.alignment),
        };
        alignment.map(|alignment| code.take(variables, alignment)).transpose()
    }

    /// Places the variables, the zeros, the stack and the uncleared sections.
    fn place_data(
        &mut self,
        isa: &Isa,
        options: &LinkOptions,
        mut data: Allocator,
    ) -> Result<(), LinkError> {
        let limit = address_limit(isa);
        if isa.has_small_addresses() {
            // The end of each block must be an address too.
            let top = (isa.data_base() + limit).saturating_sub(BLOCK_ALIGNMENT);
            data.memory.end = data.memory.end.min(top);
        }
        for index in [Part::Variables, Part::Zeros].map(|part| self.first(part)) {
            data.place(&mut self.sections[index])?;
        }
        let (stack, end) = (self.first(Part::Stack), self.first(Part::Unloaded));
        self.sections[stack].zeros = match options.stack_size {
            Some(size) => size.min(limit).next_multiple_of(BLOCK_ALIGNMENT),
            None => default_stack_bytes(isa, &data, &self.sections[stack + 1..end]),
        };
        self.sections[stack..end].iter_mut().try_for_each(|section| data.place(section))
    }

    fn define_symbols(&mut self) {
        for (part, start, end) in [
            (Part::Variables, "__data_start", "__data_end"),
            (Part::Zeros, "__bss_start", "__bss_end"),
            (Part::Stack, "__stack_bottom", "__stack_top"),
        ] {
            let section = &self.sections[self.first(part)];
            self.symbols
                .extend([(start, section.address), (end, section.address + section.size())]);
        }
        let variables = &self.sections[self.first(Part::Variables)];
        self.symbols.push(("__data_load", variables.load_address));
    }

    /// The address of an input's section.
    pub fn address(&self, input: usize, section: usize) -> u64 {
        let (index, offset) = self.homes[input][section];
        self.sections[index].address + offset
    }

    /// The place in the output of a place in an input's section.
    pub fn place(&self, input: usize, section: usize, offset: u64) -> Place {
        let (index, start) = self.homes[input][section];
        Place::Section(index, start.wrapping_add(offset))
    }

    /// The output's bytes from a place in an input's section onwards.
    pub fn bytes_from(&mut self, input: usize, section: usize, offset: u64) -> &mut [u8] {
        let (index, start) = self.homes[input][section];
        self.sections[index].bytes.get_mut((start + offset) as usize..).unwrap_or_default()
    }
}
