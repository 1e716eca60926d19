//! An object file in memory.

use crate::Format;
use ccgen_model::{Fixup, Site};
use std::ops::Range;

const FIXED_PREFIX: &str = ".at.0x";

/// A temporary label that marks its section, since the released [`Section`] can gain no field.
const RETAINED: &str = ".L retained";

/// The name of a section that ccgen's linker places at `address`.
pub fn section_at(address: u64) -> String {
    format!("{FIXED_PREFIX}{address:x}")
}

/// Sections and symbols.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Object {
    /// The sections, which [`Place::Section`] indexes.
    pub sections: Vec<Section>,
    /// The symbols, which [`Reference::symbol`] indexes.
    pub symbols: Vec<Symbol>,
}

/// Bytes that are placed together.
#[derive(Clone, Debug, PartialEq)]
pub struct Section {
    /// Its name. See [`section_at`] for those with a fixed address.
    pub name: String,
    /// What it holds.
    pub kind: SectionKind,
    /// The alignment of its start, a power of two.
    pub alignment: u64,
    /// Its contents, unless it is [`SectionKind::Zeros`].
    pub bytes: Vec<u8>,
    /// Its size, if it is [`SectionKind::Zeros`].
    pub zeros: u64,
    /// The places that the linker fills in, in order of offset.
    pub references: Vec<Reference>,
    /// The parts of a code section that are not instructions, in order.
    pub islands: Vec<Range<u64>>,
    /// Where it is while the program runs, once linked.
    pub address: u64,
    /// Where a loader puts it, once linked. Start-up code copies it if this is not its address.
    pub load_address: u64,
}

/// What a [`Section`] holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum SectionKind {
    /// Instructions.
    Code,
    /// Constants.
    ReadOnly,
    /// Variables with initial values.
    Data,
    /// Variables that start as zero, and take no room in the file.
    Zeros,
    /// Information for tools, which takes no memory.
    Unloaded,
}

/// A name for an address.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Symbol {
    /// The name.
    pub name: String,
    /// Who can see it.
    pub binding: Binding,
    /// What it names.
    pub kind: SymbolKind,
    /// Where it is.
    pub place: Place,
    /// The size of what it names, or zero.
    pub size: u64,
}

/// Who can see a [`Symbol`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Binding {
    /// Its own object.
    #[default]
    Local,
    /// Every object.
    Global,
    /// Every object of one program or shared library.
    Hidden,
    /// Every object, unless one has a definition that is not weak. Left undefined, it is zero.
    Weak,
    /// As [`Binding::Weak`], within one program or shared library.
    WeakHidden,
}

/// What a [`Symbol`] names.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum SymbolKind {
    #[default]
    Label,
    Function,
    Data,
}

/// Where a [`Symbol`] is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Place {
    /// In another object.
    #[default]
    Undefined,
    /// At this address.
    Absolute(u64),
    /// In the section with this index, at this offset.
    Section(usize, u64),
}

/// A use of a symbol's address: in ELF's terms, a relocation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reference {
    /// The offset of the instruction or datum in its section.
    pub offset: u64,
    /// How the address is written there.
    pub patch: Patch,
    /// The index of the symbol.
    pub symbol: usize,
    /// What is added to the symbol's address.
    pub addend: i64,
    /// For a paired relocation, the offset of the instruction that holds the other part.
    pub partner: Option<u64>,
}

/// How a [`Reference`] is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Patch {
    /// Into the fields of an instruction.
    Instruction(Fixup),
    /// As an address of 1, 2, 4 or 8 bytes, or as [`Patch::CODE_ADDRESS`].
    Address(u8),
    /// As a signed distance from the reference, of 1, 2, 4 or 8 bytes.
    Distance(u8),
}

impl Patch {
    /// Two bytes that hold a code address as a machine does which counts code in larger units than
    /// bytes. It is no variant of its own, since released programs match on those.
    pub const CODE_ADDRESS: Self = Self::Address(0x82);

    /// Its size, unless it is part of an instruction.
    pub fn datum_bytes(self) -> Option<u8> {
        match self {
            Self::Instruction(_) => None,
            Self::CODE_ADDRESS => Some(2),
            Self::Address(bytes) | Self::Distance(bytes) => Some(bytes),
        }
    }
}

impl Binding {
    /// Whether another definition may take its place.
    pub fn is_weak(self) -> bool {
        matches!(self, Self::Weak | Self::WeakHidden)
    }

    /// Whether it is kept out of a shared library's interface.
    pub fn is_hidden(self) -> bool {
        matches!(self, Self::Hidden | Self::WeakHidden)
    }

    /// The binding of a symbol that other objects can see.
    pub fn shared(weak: bool, hidden: bool) -> Self {
        [[Self::Global, Self::Hidden], [Self::Weak, Self::WeakHidden]][usize::from(weak)]
            [usize::from(hidden)]
    }
}

impl SectionKind {
    /// Whether a program may write to it.
    pub fn is_writable(self) -> bool {
        matches!(self, Self::Data | Self::Zeros)
    }

    /// The customary name of such a section.
    pub fn default_name(self) -> &'static str {
        match self {
            Self::Code => ".text",
            Self::ReadOnly => ".rodata",
            Self::Data => ".data",
            Self::Zeros => ".bss",
            Self::Unloaded => ".comment",
        }
    }
}

impl Section {
    /// An empty section.
    pub fn new(name: impl Into<String>, kind: SectionKind) -> Self {
        Self {
            name: name.into(),
            kind,
            alignment: 1,
            bytes: Vec::new(),
            zeros: 0,
            references: Vec::new(),
            islands: Vec::new(),
            address: 0,
            load_address: 0,
        }
    }

    /// Its size in memory.
    pub fn size(&self) -> u64 {
        self.bytes.len() as u64 + self.zeros
    }

    /// Extends it with zeros to `size` bytes.
    pub fn grow_to(&mut self, size: u64) {
        match self.kind {
            SectionKind::Zeros => self.zeros = size,
            _ => self.bytes.resize(size as usize, 0),
        }
    }

    /// The address that its name asks for.
    pub fn fixed_address(&self) -> Option<u64> {
        u64::from_str_radix(self.name.strip_prefix(FIXED_PREFIX)?, 16).ok()
    }

    /// Records that `range`, which follows every earlier island, is not instructions.
    pub fn add_island(&mut self, range: Range<u64>) {
        match self.islands.last_mut() {
            _ if range.is_empty() || self.kind != SectionKind::Code => {}
            Some(last) if last.end == range.start => last.end = range.end,
            _ => self.islands.push(range),
        }
    }

    /// The first reference at `offset`.
    pub fn reference_at(&self, offset: u64) -> Option<&Reference> {
        let index = self.references.partition_point(|reference| reference.offset < offset);
        self.references.get(index).filter(|reference| reference.offset == offset)
    }

    /// What a paired reference adds to the address that its first part refers to. This is its
    /// addend in ELF and in assembly, where its symbol is that first part.
    #[doc(hidden)]
    pub fn addend_past_partner(&self, reference: &Reference) -> i64 {
        let first = reference.partner.and_then(|offset| self.reference_at(offset));
        first.map_or(0, |first| reference.addend.wrapping_sub(first.addend))
    }
}

impl Symbol {
    /// Whether it is an assembler's temporary label, which is left out of symbol tables.
    pub fn is_temporary(&self) -> bool {
        self.binding == Binding::Local && self.name.starts_with(".L")
    }
}

impl Object {
    /// Adds a temporary label, and returns its index.
    pub fn add_label(&mut self, section: usize, offset: u64) -> usize {
        let name = format!(".L{}", self.symbols.len());
        self.symbols.push(Symbol {
            name,
            place: Place::Section(section, offset),
            ..Symbol::default()
        });
        self.symbols.len() - 1
    }

    /// Makes a linker keep a section that nothing refers to.
    pub(crate) fn retain(&mut self, section: usize) {
        let label = self.add_label(section, 0);
        self.symbols[label].name = RETAINED.into();
    }

    /// The sections that [`Object::retain`] has marked.
    pub(crate) fn retained(&self) -> Vec<usize> {
        let marks = self.symbols.iter().filter(|it| it.name == RETAINED);
        marks
            .filter_map(|it| if let Place::Section(at, _) = it.place { Some(at) } else { None })
            .collect()
    }

    /// Fills in the branches to local symbols of their own section, which need no linker.
    pub(crate) fn resolve_local_distances(&mut self, format: &Format) {
        for (index, Section { references, bytes, .. }) in self.sections.iter_mut().enumerate() {
            references.retain(|reference| {
                let symbol = &self.symbols[reference.symbol];
                let Place::Section(home, offset) = symbol.place else { return true };
                let target = offset.wrapping_add_signed(reference.addend);
                let place = &mut bytes[reference.offset as usize..];
                !(home == index
                    && symbol.binding == Binding::Local
                    && format.is_distance(reference.patch)
                    && format.apply(reference.patch, place, Site::new(target, reference.offset)))
            });
        }
    }

    /// The first section called `name`.
    pub fn section(&self, name: &str) -> Option<&Section> {
        self.sections.iter().find(|section| section.name == name)
    }
}
