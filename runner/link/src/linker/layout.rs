//! Joining sections and giving them addresses.
//!
//! Code and constants go in one memory. In the other go variables, zeros, the stack, and last the
//! `.noinit` sections, which start-up code does not clear. With no memory for data, they follow
//! the code.

use super::{Input, LinkError, LinkOptions, Region};
use ccgen_model::{Isa, mask};
use ccgen_object::{Format, PAGE_BYTES, Place, Placement, Section, SectionKind};
use rustc_hash::FxHashMap;
use std::ops::Range;

const DEFAULT_STACK_BYTES: u64 = 8 << 20;
const LEAST_STACK_BYTES: u64 = 1024;
/// Enough for any stack pointer, and for start-up code that copies and clears by words.
const BLOCK_ALIGNMENT: u64 = 16;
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

/// The part that a section belongs to, and the name of the section that it joins.
fn destination<'a>(section: &'a Section, options: &LinkOptions) -> (Part, &'a str) {
    let given = options.section_addresses.iter().rfind(|fixed| fixed.0 == section.name);
    let fixed = given.map(|fixed| fixed.1).or(section.fixed_address());
    let part = match (fixed, section.kind) {
        (_, SectionKind::Unloaded) => Part::Unloaded,
        (Some(address), _) => Part::Fixed(address),
        (_, SectionKind::Code) => Part::Code,
        (_, SectionKind::ReadOnly) => Part::Constants,
        (_, SectionKind::Data) => Part::Variables,
        (_, SectionKind::Zeros) if section.name.starts_with(".noinit") => Part::Uncleared,
        (_, SectionKind::Zeros) => Part::Zeros,
    };
    let is_merged = matches!(part, Part::Code | Part::Constants | Part::Variables | Part::Zeros);
    (
        part,
        if is_merged && section.name != ".host" {
            section.kind.default_name()
        } else {
            &section.name
        },
    )
}

/// Hands out the addresses of one memory, in ascending order.
struct Allocator<'a> {
    next: u64,
    memory: Range<u64>,
    purpose: &'static str,
    taken: &'a [Range<u64>],
}

impl Allocator<'_> {
    /// The lowest address at which `size` bytes are clear of the fixed sections.
    fn find(&self, size: u64, alignment: u64) -> Option<u64> {
        let mut start = self.next.checked_next_multiple_of(alignment)?;
        for taken in self.taken {
            if start < taken.end && taken.start < start.checked_add(size.max(1))? {
                start = taken.end.checked_next_multiple_of(alignment.max(PAGE_BYTES))?;
            }
        }
        Some(start)
            .filter(|start| start.checked_add(size).is_some_and(|end| end <= self.memory.end))
    }

    fn take(&mut self, section: &Section) -> Result<u64, LinkError> {
        let size = section.size();
        let start = self.find(size, section.alignment).ok_or_else(|| {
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
        let mut layout = Self::join(inputs, options)?;
        layout.assign_addresses(format.description(), options)?;
        Ok(layout)
    }

    fn join(inputs: &mut [Input], options: &LinkOptions) -> Result<Self, LinkError> {
        let key = |section: &Section| {
            let (part, name) = destination(section, options);
            (part, section.kind, name != section.kind.default_name(), name.to_owned())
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
    fn place_fixed(&mut self, limit: u64) -> Result<Vec<Range<u64>>, LinkError> {
        let mut taken = Vec::new();
        let mut last: Option<(u64, String)> = None;
        for (section, part) in self.sections.iter_mut().zip(&self.parts) {
            let &Part::Fixed(address) = part else { continue };
            let end = address.saturating_add(section.size());
            let why = match &last {
                _ if end > limit => {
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
            taken.push(address / PAGE_BYTES * PAGE_BYTES..end.next_multiple_of(PAGE_BYTES));
            last = Some((end, section.name.clone()));
        }
        Ok(taken)
    }

    fn assign_addresses(&mut self, isa: &Isa, options: &LinkOptions) -> Result<(), LinkError> {
        let limit = mask(isa.address_width.min(63)) as u64 + 1;
        let taken = self.place_fixed(limit)?;
        let (code_memory, data_memory) = memories(isa, options);
        let range = |(start, size): Region| start..start.saturating_add(size).min(limit);
        let lowest =
            if limit > 1 << 20 { Placement::DEFAULT_CODE_ADDRESS } else { PAGE_BYTES / 16 };
        let allocator = |memory: Range<u64>, purpose| Allocator {
            next: memory.start,
            memory,
            purpose,
            taken: &taken,
        };
        let mut code = match code_memory {
            Some(memory) => allocator(range(memory), "the memory for code"),
            None => allocator(lowest..limit, "the address space"),
        };
        let [variables, zeros, stack] = [Part::Variables, Part::Zeros, Part::Stack]
            .map(|part| self.parts.partition_point(|&other| other < part));
        for index in [variables, zeros, stack] {
            let section = &mut self.sections[index];
            section.alignment = section.alignment.max(BLOCK_ALIGNMENT);
            section.grow_to(section.size().next_multiple_of(BLOCK_ALIGNMENT));
        }
        for index in self.parts.partition_point(|&part| part < Part::Code)..variables {
            self.put(index, &mut code)?;
        }
        let stored_at = options.rom.then(|| code.take(&self.sections[variables])).transpose()?;

        let mut data = match data_memory.map(range) {
            Some(memory) => allocator(memory, "the memory for data"),
            None => allocator(code.memory.clone(), code.purpose),
        };
        if data.memory.start < code.next && code.memory.start < data.memory.end {
            data.next = code.next.next_multiple_of(PAGE_BYTES);
        }
        let uncleared = stack + 1..self.parts.partition_point(|&part| part < Part::Unloaded);
        self.put(variables, &mut data)?;
        self.put(zeros, &mut data)?;
        let later = self.sections[uncleared.clone()]
            .iter()
            .map(|it| it.size().saturating_add(it.alignment));
        let spare = data.memory.end.saturating_sub(later.fold(data.next, u64::saturating_add));
        let per_call = u64::from(ccgen_model::STACK_BYTES_PER_CALL);
        let useful = isa.platform.call_depth.map_or(u64::MAX, |depth| u64::from(depth) * per_call);
        let spare = spare.min(useful);
        let fitting =
            spare.clamp(LEAST_STACK_BYTES, DEFAULT_STACK_BYTES) / BLOCK_ALIGNMENT * BLOCK_ALIGNMENT;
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
        section.address = memory.take(section)?;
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
