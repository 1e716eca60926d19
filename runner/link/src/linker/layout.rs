//! Joining sections and giving them addresses.
//!
//! Code and constants go in one memory. In the other go variables, zeros, the stack, and last the
//! `.noinit` sections, which start-up code does not clear. With no memory for data, they follow
//! the code.
//!
//! Where code has an address space of its own, constants go with the variables, since no load could
//! reach them among the code. The addresses of data then start at [`Isa::data_base`].

use super::{Input, LinkError, LinkOptions, Region};
use ccgen_model::{Isa, mask};
use ccgen_object::{Format, PAGE_BYTES, Place, Placement, Section, SectionKind};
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

pub(super) struct Layout {
    pub sections: Vec<Section>,
    /// The symbols that the linker defines.
    pub symbols: Vec<(&'static str, u64)>,
    parts: Vec<Part>,
    /// For each section of each input, the index of its output section and its offset there.
    homes: Vec<Vec<(usize, u64)>>,
}

/// The memories for code and for data, where they are known.
pub(super) fn memories(isa: &Isa, options: &LinkOptions) -> (Option<Region>, Option<Region>) {
    let described = |memory: Option<Region>| memory.filter(|_| !options.unbounded);
    let code = options.code_memory.or(described(isa.platform.code_memory));
    (code, options.data_memory.or(described(isa.platform.data_memory)))
}

/// The addresses that a program may have if no memory is known. Nothing is at the null pointer.
pub(super) fn address_space(isa: &Isa) -> Region {
    let limit = mask(isa.address_width.min(63)) as u64 + 1;
    let lowest = if limit > 1 << 20 { Placement::DEFAULT_CODE_ADDRESS } else { PAGE_BYTES / 16 };
    (lowest, limit.saturating_sub(lowest))
}

/// The part that a section belongs to, and the kind and the name of the section that it joins.
fn destination<'a>(
    isa: &Isa,
    section: &'a Section,
    options: &LinkOptions,
) -> (Part, SectionKind, &'a str) {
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
    (part, kind, if is_merged { kind.default_name() } else { &section.name })
}

/// Hands out the addresses of one memory, in ascending order.
struct Allocator<'a> {
    next: u64,
    memory: Range<u64>,
    purpose: &'static str,
    taken: &'a [Range<u64>],
    /// The unit in which memory gets its permissions.
    page: u64,
}

impl Allocator<'_> {
    /// The lowest address at which `size` bytes are clear of the fixed sections.
    fn find(&self, size: u64, alignment: u64) -> Option<u64> {
        let mut start = self.next.checked_next_multiple_of(alignment)?;
        for taken in self.taken {
            if start < taken.end && taken.start < start.checked_add(size.max(1))? {
                start = taken.end.checked_next_multiple_of(alignment.max(self.page))?;
            }
        }
        Some(start)
            .filter(|start| start.checked_add(size).is_some_and(|end| end <= self.memory.end))
    }

    fn take(&mut self, section: &Section, alignment: u64) -> Result<u64, LinkError> {
        let size = section.size();
        let start = self.find(size, alignment).ok_or_else(|| {
            let Range { start, end } = self.memory;
            let free = end.saturating_sub(self.next);
            let memory = format!("{} ({start:#x} to {end:#x}, {free} bytes free)", self.purpose);
            LinkError::DoesNotFit { section: section.name.clone(), size, memory }
        })?;
        self.next = start + size;
        Ok(start)
    }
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
        let key = |section: &Section| {
            let (part, kind, name) = destination(isa, section, options);
            (part, kind, name != kind.default_name(), name.to_owned())
        };
        let mut keys: Vec<_> = inputs.iter().flat_map(|it| &it.object.sections).map(key).collect();
        keys.extend(
            [SectionKind::Data, SectionKind::Zeros]
                .map(|it| key(&Section::new(it.default_name(), it))),
        );
        keys.push((Part::Stack, SectionKind::Zeros, true, ".stack".into()));
        keys.sort_unstable();
        keys.dedup();
        let mut sections: Vec<_> = keys.iter().map(|key| Section::new(&key.3, key.1)).collect();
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
            parts: keys.iter().map(|key| key.0).collect(),
            homes,
        })
    }

    /// Places the fixed sections, and returns the pages that they take.
    fn place_fixed(&mut self, isa: &Isa, page: u64) -> Result<Vec<Range<u64>>, LinkError> {
        let limit = mask(isa.address_width.min(63)) as u64 + 1;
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

    fn assign_addresses(&mut self, isa: &Isa, options: &LinkOptions) -> Result<(), LinkError> {
        let limit = mask(isa.address_width.min(63)) as u64 + 1;
        // No loader gives the pages of a small machine permissions, and it has few to spare.
        let (is_small, base) = (isa.has_small_addresses(), isa.data_base());
        let page = if is_small { 1 } else { PAGE_BYTES };
        let mut taken = self.place_fixed(isa, page)?;
        let (code_memory, data_memory) = memories(isa, options);
        let range = |(start, size): Region| start..start.saturating_add(size).min(limit);
        let scratch = isa.platform.scratch_memory.filter(|_| is_small).map(range);
        taken.extend(scratch.map(|it| base + it.start..base + it.end));
        taken.sort_by_key(|it| it.start);
        let allocator = |memory: Range<u64>, purpose| Allocator {
            next: memory.start,
            memory,
            purpose,
            taken: &taken,
            page,
        };
        let mut code = match code_memory {
            Some(memory) => allocator(range(memory), "the memory for code"),
            None if isa.code_is_apart() => {
                allocator(range(address_space(isa)), "the memory for code")
            }
            None => allocator(range(address_space(isa)), "the address space"),
        };
        let [variables, zeros, stack] = [Part::Variables, Part::Zeros, Part::Stack]
            .map(|part| self.parts.partition_point(|&other| other < part));
        for index in [variables, zeros, stack] {
            let section = &mut self.sections[index];
            section.alignment = section.alignment.max(BLOCK_ALIGNMENT);
            section.grow_to(section.size().next_multiple_of(BLOCK_ALIGNMENT));
        }
        for index in self.parts.partition_point(|&part| part < Part::Code)..variables {
            if isa.code_is_apart() {
                // Some loaders take the initial values to follow such code without a gap.
                let section = &mut self.sections[index];
                let end = section.size().next_multiple_of(isa.code_alignment());
                section.add_island(section.size()..end);
                section.grow_to(end);
            }
            self.put(index, &mut code)?;
        }
        let alignment = match isa.code_is_apart() {
            true => Some(isa.code_alignment()),
            false => options.rom.then_some(self.sections[variables].alignment),
        };
        let stored_at = alignment.map(|it| code.take(&self.sections[variables], it)).transpose()?;

        let own_space = isa.code_is_apart().then(|| address_space(isa));
        let mut data = match data_memory.or(own_space) {
            Some((start, size)) => {
                let memory = range((start.checked_sub(base).unwrap_or(start), size));
                allocator(base + memory.start..base + memory.end, "the memory for data")
            }
            None => allocator(code.memory.clone(), code.purpose),
        };
        if data.memory.start < code.next && code.memory.start < data.memory.end {
            data.next = code.next.next_multiple_of(page);
        }
        let mut stack_end = data.memory.end;
        if is_small {
            // The end of each block must be an address too.
            data.memory.end = data.memory.end.min((base + limit).saturating_sub(BLOCK_ALIGNMENT));
            stack_end = stack_end.min((base + limit).saturating_sub(SMALL_TOP_BYTES));
        }
        let uncleared = stack + 1..self.parts.partition_point(|&part| part < Part::Unloaded);
        self.put(variables, &mut data)?;
        self.put(zeros, &mut data)?;
        let later = self.sections[uncleared.clone()]
            .iter()
            .map(|it| it.size().saturating_add(it.alignment));
        let spare = stack_end.saturating_sub(later.fold(data.next, u64::saturating_add));
        let per_call = u64::from(ccgen_model::STACK_BYTES_PER_CALL);
        let useful = isa.platform.call_depth.map_or(u64::MAX, |depth| u64::from(depth) * per_call);
        let spare = spare.min(useful);
        let eighth = data.memory.end.saturating_sub(data.memory.start) / 8;
        let least = match is_small {
            true => eighth.clamp(BLOCK_ALIGNMENT, LEAST_SMALL_STACK_BYTES),
            false => LEAST_STACK_BYTES,
        };
        let fitting = spare.clamp(least, DEFAULT_STACK_BYTES) / BLOCK_ALIGNMENT * BLOCK_ALIGNMENT;
        let asked =
            options.stack_size.map(|size| size.min(limit).next_multiple_of(BLOCK_ALIGNMENT));
        self.sections[stack].zeros = asked.unwrap_or(fitting);
        for index in stack..uncleared.end {
            self.put(index, &mut data)?;
        }
        if let Some(address) = stored_at {
            self.sections[variables].load_address = address;
        }

        for (index, start, end) in [
            (variables, "__data_start", "__data_end"),
            (zeros, "__bss_start", "__bss_end"),
            (stack, "__stack_bottom", "__stack_top"),
        ] {
            let section = &self.sections[index];
            self.symbols
                .extend([(start, section.address), (end, section.address + section.size())]);
        }
        self.symbols.push(("__data_load", self.sections[variables].load_address));
        Ok(())
    }

    fn put(&mut self, index: usize, memory: &mut Allocator) -> Result<(), LinkError> {
        let section = &mut self.sections[index];
        section.address = memory.take(section, section.alignment)?;
        section.load_address = section.address;
        Ok(())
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
