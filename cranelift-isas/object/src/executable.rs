//! A linked program.

use crate::{Object, Place, Section, SectionKind, Symbol, SymbolKind};
use std::ops::Range;

/// The unit in which a loader gives memory its permissions.
pub const PAGE_BYTES: u64 = 4096;

/// Sections with addresses, and no references left.
#[derive(Clone, Debug, PartialEq)]
pub struct Executable {
    /// The address of the first instruction.
    pub entry: u64,
    /// The sections and symbols.
    pub object: Object,
}

/// A stretch of memory that a loader fills.
#[derive(Clone, Debug, PartialEq)]
pub struct Segment {
    /// Where it is while the program runs.
    pub address: u64,
    /// Where a loader puts it. Start-up code copies it if this is not its address.
    pub load_address: u64,
    /// Its first bytes; the rest are zero.
    pub bytes: Vec<u8>,
    /// Its size in memory.
    pub size: u64,
    /// Whether the program may write to it.
    pub writable: bool,
    /// Whether it holds instructions.
    pub executable: bool,
}

impl Segment {
    fn can_take(&self, section: &Section) -> bool {
        let shift = |address: u64, load: u64| load.wrapping_sub(address);
        let is_zeros = section.kind == SectionKind::Zeros;
        let end = if is_zeros { self.size } else { self.bytes.len() as u64 };
        self.writable == section.kind.is_writable()
            && (section.address - self.address).saturating_sub(end) < PAGE_BYTES
            && shift(self.address, self.load_address)
                == shift(section.address, section.load_address)
    }
}

impl Executable {
    /// The memory that the program starts with, in order of address.
    pub fn segments(&self) -> Vec<Segment> {
        let is_loaded = |it: &&Section| it.kind != SectionKind::Unloaded && it.size() > 0;
        let mut sections: Vec<_> = self.object.sections.iter().filter(is_loaded).collect();
        sections.sort_by_key(|section| section.address);
        let mut segments: Vec<Segment> = Vec::new();
        for section in sections {
            let open = segments.pop_if(|last| last.can_take(section));
            let mut segment = open.unwrap_or(Segment {
                address: section.address,
                load_address: section.load_address,
                bytes: Vec::new(),
                size: 0,
                writable: section.kind.is_writable(),
                executable: false,
            });
            let offset = section.address - segment.address;
            if !section.bytes.is_empty() {
                segment.bytes.resize(offset as usize, 0);
                segment.bytes.extend(&section.bytes);
            }
            segment.size = segment.size.max(offset + section.size());
            segment.executable |= section.kind == SectionKind::Code;
            segments.push(segment);
        }
        segments
    }

    /// The address of one of this program's symbols, if it is defined.
    pub fn address_of(&self, symbol: &Symbol) -> Option<u64> {
        match symbol.place {
            Place::Undefined => None,
            Place::Absolute(address) => Some(address),
            Place::Section(index, offset) => {
                Some(self.object.sections[index].address.wrapping_add(offset))
            }
        }
    }

    /// The address of the symbol called `name`: the global one, else the first local one.
    pub fn symbol(&self, name: &str) -> Option<u64> {
        let named = self.object.symbols.iter().filter(|symbol| symbol.name == name);
        self.address_of(named.min_by_key(|symbol| symbol.binding == crate::Binding::Local)?)
    }

    /// The name and extent of each function, in order of address. A label in code that lies
    /// outside every function counts as one that runs to the next.
    pub fn functions(&self) -> Vec<(&str, Range<u64>)> {
        let mut found = Vec::new();
        for symbol in self.object.symbols.iter().filter(|it| it.kind != SymbolKind::Data) {
            let Place::Section(index, offset) = symbol.place else { continue };
            let section = &self.object.sections[index];
            if section.kind == SectionKind::Code && offset < section.size() {
                let start = section.address + offset;
                let size = if symbol.size == 0 { section.size() - offset } else { symbol.size };
                found.push((symbol, start..start.saturating_add(size)));
            }
        }
        found.sort_by_key(|(symbol, range)| (range.start, symbol.size == 0));
        found.dedup_by(|(_, next), (symbol, range)| {
            if symbol.size == 0 && range.start < next.start {
                range.end = range.end.min(next.start);
            }
            next.start < range.end
        });
        found.into_iter().map(|(symbol, range)| (symbol.name.as_str(), range)).collect()
    }

    /// The size of its instructions and the tables among them.
    pub fn code_bytes(&self) -> u64 {
        let code = self.object.sections.iter().filter(|it| it.kind == SectionKind::Code);
        code.map(Section::size).sum()
    }
}
