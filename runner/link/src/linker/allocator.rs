//! The memories for code and for data, and the handing out of their addresses.

use super::{LinkError, LinkOptions, Region};
use ccgen_model::{Isa, mask};
use ccgen_object::{PAGE_BYTES, Placement, Section};
use std::ops::Range;

/// The memories for code and for data, where they are known.
pub(super) fn memories(isa: &Isa, options: &LinkOptions) -> (Option<Region>, Option<Region>) {
    let described = |memory: Option<Region>| memory.filter(|_| !options.unbounded);
    let code = options.code_memory.or(described(isa.platform.code_memory));
    (code, options.data_memory.or(described(isa.platform.data_memory)))
}

/// The number of addresses, but no more than 2^63, so that the end of a range fits a `u64`.
pub(super) fn address_limit(isa: &Isa) -> u64 {
    mask(isa.address_width.min(63)) as u64 + 1
}

/// The addresses that a program may have if no memory is known. Nothing is at the null pointer.
pub(super) fn address_space(isa: &Isa) -> Region {
    let limit = address_limit(isa);
    let lowest = if limit > 1 << 20 { Placement::DEFAULT_CODE_ADDRESS } else { PAGE_BYTES / 16 };
    (lowest, limit.saturating_sub(lowest))
}

/// The unit in which memory gets its permissions. No loader gives any to the pages of a small
/// machine, and it has few to spare.
pub(super) fn page_bytes(isa: &Isa) -> u64 {
    if isa.has_small_addresses() { 1 } else { PAGE_BYTES }
}

fn code_range(isa: &Isa, (start, size): Region) -> Range<u64> {
    start..start.saturating_add(size).min(address_limit(isa))
}

/// Where executables have a region that programs see at these addresses of data.
pub(super) fn data_range(isa: &Isa, region: Region) -> Range<u64> {
    let Range { start, end } = code_range(isa, region);
    isa.data_base() + start..isa.data_base() + end
}

/// Hands out the addresses of one memory, in ascending order.
pub(super) struct Allocator<'a> {
    pub next: u64,
    pub memory: Range<u64>,
    /// What a message calls the memory.
    purpose: &'static str,
    /// What is never handed out, in ascending order.
    taken: &'a [Range<u64>],
    page: u64,
}

impl<'a> Allocator<'a> {
    pub fn for_code(isa: &Isa, known: Option<Region>, taken: &'a [Range<u64>]) -> Self {
        let purpose = match known.is_some() || isa.code_is_apart() {
            true => "the memory for code",
            false => "the address space",
        };
        let memory = code_range(isa, known.unwrap_or(address_space(isa)));
        Self { next: memory.start, memory, purpose, taken, page: page_bytes(isa) }
    }

    /// The allocator for data, once `code` has placed all the code. If the two share addresses,
    /// data starts on the next page.
    pub fn for_data(isa: &Isa, known: Option<Region>, code: Self) -> Self {
        let own_space = isa.code_is_apart().then(|| address_space(isa));
        let (memory, purpose) = match known.or(own_space) {
            Some((start, size)) => {
                // The start may be written as programs see it, or as ELF has it.
                let start = start.checked_sub(isa.data_base()).unwrap_or(start);
                (data_range(isa, (start, size)), "the memory for data")
            }
            None => (code.memory.clone(), code.purpose),
        };
        let is_shared = memory.start < code.next && code.memory.start < memory.end;
        let next = if is_shared { code.next.next_multiple_of(code.page) } else { memory.start };
        Self { next, memory, purpose, ..code }
    }

    /// The lowest address at which `size` bytes are clear of what is taken.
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

    /// The free ranges from `next` up to `end`, the lowest first.
    pub fn gaps(&self, end: u64) -> Vec<Range<u64>> {
        let (mut gaps, mut start) = (Vec::new(), self.next);
        for taken in self.taken.iter().filter(|it| self.next < it.end && it.start < end) {
            gaps.push(start..taken.start);
            start = start.max(taken.end.checked_next_multiple_of(self.page).unwrap_or(end));
        }
        gaps.push(start..end);
        gaps
    }

    /// Gives the address of room for a section's bytes.
    pub fn take(&mut self, section: &Section, alignment: u64) -> Result<u64, LinkError> {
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

    /// Places a section, to be loaded where it runs.
    pub fn place(&mut self, section: &mut Section) -> Result<(), LinkError> {
        section.address = self.take(section, section.alignment)?;
        section.load_address = section.address;
        Ok(())
    }
}
