//! Sparse memory: a page costs nothing until it is touched.

use crate::Cause;
use rustc_hash::FxHashMap;
use std::ops::RangeInclusive;

pub(crate) const PAGE: u64 = 4096;
const RECENT_PAGES: usize = 1024;
const MOST_GIB: usize = 8;

/// The memory of a [`Simulator`](crate::Simulator). It is mapped in pages of 4 KiB.
pub struct Memory {
    regions: Vec<Region>,
    /// Where in `bytes` each touched page is.
    pages: FxHashMap<u64, usize>,
    bytes: Vec<u8>,
    recent: Box<[Recent; RECENT_PAGES]>,
}

struct Region {
    pages: RangeInclusive<u64>,
    writable: bool,
}

/// A page that was used lately, by number: once if it may be read, twice if also written.
#[derive(Clone, Copy)]
struct Recent {
    readable: u64,
    writable: u64,
    start: usize,
}

const NO_PAGE: u64 = u64::MAX;

impl Default for Memory {
    fn default() -> Self {
        let none = Recent { readable: NO_PAGE, writable: NO_PAGE, start: 0 };
        let recent = Box::new([none; RECENT_PAGES]);
        Self { regions: Vec::new(), pages: FxHashMap::default(), bytes: Vec::new(), recent }
    }
}

impl Memory {
    /// Makes `size` bytes from `start` exist, as zeros. A page is writable if any mapping says so.
    pub fn map(&mut self, start: u64, size: u64, writable: bool) {
        if size > 0 {
            let pages = start / PAGE..=start.saturating_add(size - 1) / PAGE;
            self.regions.push(Region { pages, writable });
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
        self.bytes.get(recent.start + (address % PAGE) as usize..)?.first_chunk()
    }

    /// The same, if the program may write them.
    #[inline(always)]
    pub(crate) fn store_recent<const N: usize>(&mut self, address: u64) -> Option<&mut [u8; N]> {
        let recent = &self.recent[(address / PAGE) as usize % RECENT_PAGES];
        if recent.writable != address.wrapping_add(N as u64 - 1) / PAGE {
            return None;
        }
        self.bytes.get_mut(recent.start + (address % PAGE) as usize..)?.first_chunk_mut()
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
        let start = self.page(address)?.start + offset;
        Ok(&mut self.bytes[start..start + most.min(PAGE as usize - offset)])
    }

    fn page(&mut self, address: u64) -> Result<Recent, Cause> {
        let page = address / PAGE;
        let place = page as usize % RECENT_PAGES;
        if self.recent[place].readable != page {
            let start = match self.pages.get(&page) {
                Some(&start) => start,
                None => self.allocate(address)?,
            };
            let writable = if self.is_writable(address) { page } else { NO_PAGE };
            self.recent[place] = Recent { readable: page, writable, start };
        }
        Ok(self.recent[place])
    }

    fn allocate(&mut self, address: u64) -> Result<usize, Cause> {
        if !self.regions.iter().any(|region| region.pages.contains(&(address / PAGE))) {
            return Err(Cause::Unmapped(address));
        }
        let start = self.bytes.len();
        if start >> 30 >= MOST_GIB || self.bytes.try_reserve(PAGE as usize).is_err() {
            return Err(Cause::OutOfMemory(MOST_GIB));
        }
        self.bytes.resize(start + PAGE as usize, 0);
        self.pages.insert(address / PAGE, start);
        Ok(start)
    }
}
