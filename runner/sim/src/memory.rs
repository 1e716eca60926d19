//! Sparse memory: a page costs nothing until it is touched.

use crate::Cause;
use ccgen_model::Isa;
use memmap2::MmapMut;
use std::collections::BTreeMap;
use std::ops::RangeInclusive;

pub(crate) const PAGE: u64 = 4096;
const RECENT_PAGES: usize = 1024;
const MOST_GIB: usize = 8;
/// A span lies within an aligned run of so many pages, which is 256 MiB.
const SPAN_PAGES: u64 = 1 << 16;
/// Once spans add up to this many pages, which is 4 GiB, each new one is a single page. So a
/// program may be scattered over a 64-bit address space and stay within [`MOST_GIB`].
const GENEROUS_PAGES: u64 = 1 << 20;

/// The memory of a [`Simulator`](crate::Simulator). It is mapped in pages of 4 KiB.
pub struct Memory {
    regions: Vec<Region>,
    /// Bytes that are read-only, whatever their pages are.
    protected: Vec<RangeInclusive<u64>>,
    code: Option<CodeApart>,
    /// Runs of pages that are also adjacent on the host, which backs a page when it is touched.
    /// Compiled code points into them, so none moves or goes away.
    spans: Vec<MmapMut>,
    /// The place in `spans` of each, by its first page.
    starts: BTreeMap<u64, usize>,
    reserved_pages: u64,
    recent: Box<[Recent; RECENT_PAGES]>,
}

/// Addresses that a program may all use in one way, and the host's address of the first.
pub(crate) struct Window {
    pub first: u64,
    pub last: u64,
    pub host: usize,
}

/// The memory for code, on a machine where that has its own.
struct CodeApart {
    memory: Box<Memory>,
    /// What ELF adds to the addresses of the other memory.
    data_base: u64,
}

struct Region {
    bytes: RangeInclusive<u64>,
    pages: RangeInclusive<u64>,
    writable: bool,
}

/// A page that was used lately, by number: once if it may be read, twice if also written.
#[derive(Clone, Copy)]
struct Recent {
    readable: u64,
    writable: u64,
    span: u32,
    start: u32,
}

const NO_PAGE: u64 = u64::MAX;

impl Default for Memory {
    fn default() -> Self {
        let none = Recent { readable: NO_PAGE, writable: NO_PAGE, span: 0, start: 0 };
        let recent = Box::new([none; RECENT_PAGES]);
        let (regions, protected, code, spans, starts) = Default::default();
        Self { regions, protected, code, spans, starts, reserved_pages: 0, recent }
    }
}

impl Memory {
    /// The memory of a machine, with nothing mapped.
    pub(crate) fn of(isa: &Isa) -> Self {
        Self {
            code: isa
                .platform
                .elf_data_base
                .map(|data_base| CodeApart { memory: Box::default(), data_base }),
            ..Self::default()
        }
    }

    /// The memory from which instructions are fetched: this one, unless code has its own.
    pub fn code(&mut self) -> &mut Self {
        match self.code {
            Some(CodeApart { ref mut memory, .. }) => memory,
            None => self,
        }
    }

    /// The memory in which an address of an executable lies, and the address there.
    pub fn locate(&mut self, address: u64) -> (&mut Self, u64) {
        match self.code.as_ref().and_then(|code| address.checked_sub(code.data_base)) {
            Some(address) => (self, address),
            None => (self.code(), address),
        }
    }

    /// Makes `size` bytes from `start` read-only, though they share pages with writable ones. This
    /// must come before any access.
    pub fn protect(&mut self, start: u64, size: u64) {
        self.protected.extend((size > 0).then(|| start..=start.saturating_add(size - 1)));
    }

    /// Makes `size` bytes from `start` exist, as zeros. A page is writable if any mapping says so.
    pub fn map(&mut self, start: u64, size: u64, writable: bool) {
        if size > 0 {
            let last = start.saturating_add(size - 1);
            self.regions.push(Region {
                bytes: start..=last,
                pages: start / PAGE..=last / PAGE,
                writable,
            });
        }
    }

    /// Copies memory into `bytes`.
    pub fn read(&mut self, address: u64, bytes: &mut [u8]) -> Result<(), Cause> {
        let mut done = 0;
        while done < bytes.len() {
            let piece = self.piece(address.wrapping_add(done as u64), bytes.len() - done)?;
            bytes[done..done + piece.len()].copy_from_slice(piece);
            done += piece.len();
        }
        Ok(())
    }

    /// Copies `bytes` into memory, read-only or not.
    pub fn write(&mut self, address: u64, bytes: &[u8]) -> Result<(), Cause> {
        let mut done = 0;
        while done < bytes.len() {
            let piece = self.piece(address.wrapping_add(done as u64), bytes.len() - done)?;
            piece.copy_from_slice(&bytes[done..done + piece.len()]);
            done += piece.len();
        }
        Ok(())
    }

    /// Whether the program may write at `address`.
    pub(crate) fn is_writable(&self, address: u64) -> bool {
        self.regions.iter().any(|at| at.writable && at.pages.contains(&(address / PAGE)))
            && !self.protected.iter().any(|bytes| bytes.contains(&address))
    }

    /// The start of the highest `size` bytes below `end` that nothing has mapped, as a multiple of 16.
    pub(crate) fn find_gap(&self, size: u64, mut end: u64) -> Option<u64> {
        loop {
            let start = end.checked_sub(size)? & !15;
            let ranges = self.regions.iter().map(|region| &region.bytes);
            let in_the_way = ranges.filter(|it| *it.start() < start + size && *it.end() >= start);
            match in_the_way.map(|bytes| *bytes.start()).min() {
                Some(taken) => end = taken,
                None => return Some(start),
            }
        }
    }

    /// The start of the highest `size` free bytes below `end` with a free page on either side.
    pub(crate) fn find_room(&self, size: u64, end: u64) -> Option<u64> {
        let count = size.div_ceil(PAGE) + 2;
        let mut top = end / PAGE;
        loop {
            let bottom = top.checked_sub(count)?;
            let ranges = self.regions.iter().map(|region| &region.pages);
            let in_the_way = ranges.filter(|pages| *pages.start() < top && *pages.end() >= bottom);
            match in_the_way.map(|pages| *pages.start()).min() {
                Some(start) => top = start,
                None => return Some((bottom + 1) * PAGE),
            }
        }
    }

    /// The bytes at `address`, if they lie in one page that was used lately.
    #[inline(always)]
    pub(crate) fn load_recent<const N: usize>(&self, address: u64) -> Option<&[u8; N]> {
        let recent = &self.recent[(address / PAGE) as usize % RECENT_PAGES];
        // Comparing the last byte's page also rejects an access that crosses into the next.
        if recent.readable != address.wrapping_add(N as u64 - 1) / PAGE {
            return None;
        }
        let span = self.spans.get(recent.span as usize)?;
        span.get(recent.start as usize + (address % PAGE) as usize..)?.first_chunk()
    }

    /// The same, if the program may write them.
    #[inline(always)]
    pub(crate) fn store_recent<const N: usize>(&mut self, address: u64) -> Option<&mut [u8; N]> {
        let recent = &self.recent[(address / PAGE) as usize % RECENT_PAGES];
        if recent.writable != address.wrapping_add(N as u64 - 1) / PAGE {
            return None;
        }
        let span = self.spans.get_mut(recent.span as usize)?;
        span.get_mut(recent.start as usize + (address % PAGE) as usize..)?.first_chunk_mut()
    }

    /// Writes at most a page, as the program does.
    pub(crate) fn store(&mut self, address: u64, bytes: &[u8]) -> Result<(), Cause> {
        for end in [address, address.wrapping_add(bytes.len().saturating_sub(1) as u64)] {
            if self.page(end)?.writable == NO_PAGE && !self.is_writable(end) {
                return Err(Cause::ReadOnly(end));
            }
        }
        self.write(address, bytes)
    }

    /// Up to `most` bytes from `address`, as far as the end of its page.
    fn piece(&mut self, address: u64, most: usize) -> Result<&mut [u8], Cause> {
        let offset = (address % PAGE) as usize;
        let Recent { span, start, .. } = self.page(address)?;
        let bytes = &mut self.spans[span as usize][start as usize + offset..];
        Ok(&mut bytes[..most.min(PAGE as usize - offset)])
    }

    /// The largest window round `address`, if that has been touched and may be read, or written.
    pub(crate) fn window(&mut self, address: u64, writable: bool) -> Option<Window> {
        let (start, span) = self.span_at(address / PAGE)?;
        let mut pages = start..=start + self.pages_of(span) - 1;
        if writable {
            let allowed = self.mapped_round(address / PAGE, true)?;
            pages = start.max(*allowed.start())..=*pages.end().min(allowed.end());
        }
        let (mut first, mut last) = (pages.start() * PAGE, pages.end() * PAGE + (PAGE - 1));
        // A window for stores ends at the protected bytes on either side.
        for bytes in self.protected.iter().filter(|_| writable) {
            if *bytes.end() < address {
                first = first.max(bytes.end() + 1);
            } else if *bytes.start() > address {
                last = last.min(bytes.start() - 1);
            } else {
                return None;
            }
        }
        let bytes = &mut self.spans[span][(first - start * PAGE) as usize..];
        Some(Window { first, last, host: bytes.as_mut_ptr().expose_provenance() })
    }

    /// The longest run of pages that holds `page` and is mapped, or mapped as writable.
    fn mapped_round(&self, page: u64, writable: bool) -> Option<RangeInclusive<u64>> {
        let holding = |page: u64| {
            let regions = self.regions.iter().filter(|region| region.writable || !writable);
            regions.map(|region| &region.pages).find(|pages| pages.contains(&page))
        };
        let (mut first, mut last) = holding(page)?.clone().into_inner();
        while let Some(below) = first.checked_sub(1).and_then(holding) {
            first = *below.start();
        }
        while let Some(above) = holding(last + 1) {
            last = *above.end();
        }
        Some(first..=last)
    }

    fn pages_of(&self, span: usize) -> u64 {
        self.spans[span].len() as u64 / PAGE
    }

    /// The first page and the number of the span that holds `page`.
    fn span_at(&self, page: u64) -> Option<(u64, usize)> {
        let (&start, &span) = self.starts.range(..=page).next_back()?;
        (page - start < self.pages_of(span)).then_some((start, span))
    }

    fn page(&mut self, address: u64) -> Result<Recent, Cause> {
        let page = address / PAGE;
        let place = page as usize % RECENT_PAGES;
        if self.recent[place].readable != page {
            let (first, span) = self.span_at(page).map_or_else(|| self.allocate(address), Ok)?;
            // Each store to a page with protected bytes must be checked, so it is never noted as writable.
            let touches =
                |it: &RangeInclusive<u64>| (it.start() / PAGE..=it.end() / PAGE).contains(&page);
            let is_writable = self.is_writable(address) && !self.protected.iter().any(touches);
            let writable = if is_writable { page } else { NO_PAGE };
            let start = ((page - first) * PAGE) as u32;
            self.recent[place] = Recent { readable: page, writable, span: span as u32, start };
        }
        Ok(self.recent[place])
    }

    fn allocate(&mut self, address: u64) -> Result<(u64, usize), Cause> {
        let page = address / PAGE;
        let mapped = self.mapped_round(page, false).ok_or(Cause::Unmapped(address))?;
        if (self.reserved_pages * PAGE) >> 30 >= MOST_GIB as u64 {
            return Err(Cause::OutOfMemory(MOST_GIB));
        }
        let below = self.starts.range(..page).next_back().map(|(at, &it)| at + self.pages_of(it));
        let above = self.starts.range(page..).next().map(|(at, _)| at - 1);
        let free = below.unwrap_or(0).max(*mapped.start())..=above.unwrap_or(!0).min(*mapped.end());
        let largest = if self.reserved_pages < GENEROUS_PAGES { SPAN_PAGES } else { 1 };
        // A host that limits its address space may have room for the page alone.
        let reserve = |size: u64| {
            let (first, last) =
                (*free.start().max(&(page & !(size - 1))), *free.end().min(&(page | (size - 1))));
            Some((first, MmapMut::map_anon(((last - first + 1) * PAGE) as usize).ok()?))
        };
        let (first, bytes) =
            reserve(largest).or_else(|| reserve(1)).ok_or(Cause::OutOfMemory(MOST_GIB))?;
        self.reserved_pages += bytes.len() as u64 / PAGE;
        self.starts.insert(first, self.spans.len());
        self.spans.push(bytes);
        Ok((first, self.spans.len() - 1))
    }
}
