//! From objects to an executable.

mod allocator;
mod archive;
mod errors;
mod layout;
mod parts;
mod pinned;
mod symbols;
mod unused;

pub use archive::{Archive, add_members};
pub use errors::{LinkError, LinkErrors};

use ccgen_model::{RelocationKind, Site, mask};
use ccgen_object::{
    Executable, Format, Object, Patch, Place, Placement, Reference, SectionKind, SymbolKind,
};
use layout::Layout;
use parts::{Parts, Resolved};
use rustc_hash::FxHashMap;
use symbols::{Global, Globals, SymbolId};

/// The names that a program starts at, unless it is told another.
const ENTRIES: [&str; 2] = ["_start", "__ccgen_main"];

/// The size of the largest raw image.
const MOST_IMAGE_BYTES: u64 = 1 << 30;

/// An object, and the name by which messages call it.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Input {
    pub name: String,
    pub object: Object,
}

/// A start address and a size in bytes.
pub type Region = (u64, u64);

/// The settings of a link. Start from [`LinkOptions::default`].
#[derive(Clone, Debug, Default)]
pub struct LinkOptions {
    /// The symbol to start at; by default `_start`, else `__ccgen_main`.
    pub entry: Option<String>,
    /// The size of the stack; by default 8 MiB, or what is left of the memory for data.
    pub stack_size: Option<u64>,
    /// The memory for code and constants, if not the description's.
    pub code_memory: Option<Region>,
    /// The memory for variables and the stack, if not the description's.
    pub data_memory: Option<Region>,
    /// Whether to ignore the description's memory map, and use the whole address space.
    pub unbounded: bool,
    /// Whether initial values are stored after the code, for start-up code to copy from
    /// `__data_load`. Where code has a memory of its own, they always are.
    pub rom: bool,
    /// Whether to leave out sections such as `.text.name` that nothing uses.
    pub drop_unused: bool,
    /// Sections to put at given addresses. Everything else keeps out of their way.
    pub section_addresses: Vec<(String, u64)>,
    /// Symbols that, if no object defines them, each get an address for a simulator to intercept.
    pub host_stubs: Vec<String>,
}

impl LinkOptions {
    /// What a module may assume if it is linked in this way with start-up code alone.
    pub fn placement(&self, format: &Format) -> Placement {
        let memory = allocator::memories(format.description(), self).0;
        let start = memory.unwrap_or(allocator::address_space(format.description())).0;
        if format.description().has_small_addresses() {
            // Every address is within reach of a whole operand, and start-up code is short.
            return Placement { code_address: start, other_code: 1024 };
        }
        // A fixed section may push the code anywhere that it is still allowed to be.
        let may_move =
            memory.is_none() && self.section_addresses.iter().any(|fixed| fixed.1 < 1 << 28);
        Placement { code_address: if may_move { 0x7000_0000 } else { start }, other_code: 4096 }
    }
}

/// Joins objects into a static executable.
pub fn link(
    format: &Format,
    mut inputs: Vec<Input>,
    options: &LinkOptions,
) -> Result<Executable, LinkErrors> {
    let wanted = options.entry.as_deref().map_or(ENTRIES.to_vec(), |name| vec![name]);
    if options.drop_unused {
        unused::drop_unused(&mut inputs, &wanted);
    }
    let mut errors = Vec::new();
    let mut globals = Globals::collect(&inputs, &mut errors);
    globals.add_stubs(format, &mut inputs, &options.host_stubs);
    let table = add_offset_table(format, &mut inputs);
    let pins = pinned::find(&inputs);
    let options = &pinned::place(&pins, &inputs, options);
    let mut layout =
        Layout::new(format, &mut inputs, options).map_err(|error| LinkErrors(vec![error]))?;
    errors.extend(pinned::check(&pins, &inputs, &layout, format.description().data_base()));
    globals.provide(&layout.symbols);
    let mode = format.description().mode_bits();
    let linker = Linker { format, inputs: &inputs, globals: &globals, table: &table, mode };
    linker.relocate(&mut layout, &mut errors);

    let entry = wanted.iter().find_map(|name| linker.address(&layout, globals.named(name)?));
    if entry.is_none() {
        errors.push(LinkError::NoEntry(wanted[0].to_owned()));
    }
    let symbols = globals.output_symbols(&inputs, &layout);
    match entry.filter(|_| errors.is_empty()) {
        Some(entry) => Ok(Executable {
            entry: entry & !mode,
            object: Object { sections: layout.sections, symbols },
        }),
        None => Err(LinkErrors(errors)),
    }
}

/// The bytes that a ROM must hold, from the lowest load address to the highest.
pub fn raw_image(executable: &Executable) -> Result<Vec<u8>, LinkError> {
    let mut segments = executable.segments();
    segments.retain(|segment| !segment.bytes.is_empty());
    let start = segments.iter().map(|segment| segment.load_address).min().unwrap_or(0);
    let end = segments.iter().map(|it| it.load_address + it.bytes.len() as u64).max().unwrap_or(0);
    if end - start > MOST_IMAGE_BYTES {
        return Err(LinkError::SparseImage { start, end });
    }
    let mut image = vec![0; (end - start) as usize];
    for segment in segments {
        image[(segment.load_address - start) as usize..][..segment.bytes.len()]
            .copy_from_slice(&segment.bytes);
    }
    Ok(image)
}

fn uses_offset_table(format: &Format, reference: &Reference) -> bool {
    format.function_kind(reference.patch) == Some(RelocationKind::GlobalOffset)
}

/// The symbol of the table entry that holds each address.
type OffsetTable = FxHashMap<(SymbolId, i64), SymbolId>;

/// Gives each object a section of the addresses which its position-independent code loads.
fn add_offset_table(format: &Format, inputs: &mut [Input]) -> OffsetTable {
    let size = format.address_bytes();
    let mut entries = OffsetTable::default();
    for (index, input) in inputs.iter_mut().enumerate() {
        let object = &mut input.object;
        let references = object.sections.iter().flat_map(|section| &section.references);
        let wanted: Vec<_> =
            references.filter(|it| uses_offset_table(format, it)).copied().collect();
        let mut table = ccgen_object::Section::new(".rodata.got", SectionKind::ReadOnly);
        for Reference { symbol, addend, .. } in wanted {
            entries.entry(((index, symbol), addend)).or_insert_with(|| {
                let (offset, patch) = (table.size(), Patch::Address(size));
                table.references.push(Reference { offset, patch, symbol, addend, partner: None });
                table.grow_to(offset + u64::from(size));
                (index, object.add_label(object.sections.len(), offset))
            });
        }
        if table.size() > 0 {
            object.sections.push(ccgen_object::Section { alignment: size.into(), ..table });
        }
    }
    entries
}

struct Linker<'a> {
    format: &'a Format<'a>,
    inputs: &'a [Input],
    globals: &'a Globals,
    table: &'a OffsetTable,
    /// The bits that are set in the address of a function.
    mode: u64,
}

impl Linker<'_> {
    fn address(&self, layout: &Layout, symbol: Global) -> Option<u64> {
        match symbol {
            Global::Provided(address) => Some(address),
            Global::Defined((input, index)) => match self.inputs[input].object.symbols[index].place
            {
                Place::Section(section, offset) => {
                    Some(layout.address(input, section).wrapping_add(offset))
                }
                Place::Absolute(address) => Some(address),
                Place::Undefined => None,
            },
        }
    }

    /// The address that a reference in section `home` of an input stands for.
    fn target(&self, layout: &Layout, home: (usize, usize), reference: &Reference) -> Option<u64> {
        let (input, object) = (home.0, &self.inputs[home.0].object);
        let first = reference.partner.and_then(|at| object.sections[home.1].reference_at(at));
        let first = first.unwrap_or(reference);
        if uses_offset_table(self.format, first) {
            let entry = self.table.get(&((input, first.symbol), first.addend))?;
            let past = reference.addend.wrapping_sub(first.addend);
            return Some(self.address(layout, Global::Defined(*entry))?.wrapping_add_signed(past));
        }
        let found = self.globals.resolve(self.inputs, (input, reference.symbol));
        let weak = object.symbols[reference.symbol].binding.is_weak().then_some(0);
        let address = found.and_then(|symbol| self.address(layout, symbol)).or(weak)?;
        let is_function = matches!(found, Some(Global::Defined((input, index)))
            if self.inputs[input].object.symbols[index].kind == SymbolKind::Function);
        // A branch holds the distance to the code itself.
        let is_branch =
            matches!(reference.patch, Patch::Instruction(it) if it.relocation.is_none());
        let mode = if is_function && !is_branch { self.mode } else { 0 };
        Some(
            (address.wrapping_add_signed(reference.addend) | mode)
                & mask(self.format.description().address_width) as u64,
        )
    }

    fn relocate(&self, layout: &mut Layout, errors: &mut Vec<LinkError>) {
        let mut undefined = rustc_hash::FxHashSet::default();
        let parts = Parts::new(self.format);
        for (input, Input { name, object }) in self.inputs.iter().enumerate() {
            let mut resolved = Vec::new();
            for (index, section) in object.sections.iter().enumerate() {
                let base = layout.address(input, index);
                for reference in &section.references {
                    let symbol = &object.symbols[reference.symbol].name;
                    let user = || errors::user(name, object, index, reference.offset);
                    let is_reported =
                        section.kind != SectionKind::Unloaded && errors.len() <= errors::MOST_SHOWN;
                    let Some(target) = self.target(layout, (input, index), reference) else {
                        if is_reported && undefined.insert(symbol) {
                            errors.push(LinkError::Undefined {
                                symbol: symbol.clone(),
                                user: user(),
                            });
                        }
                        continue;
                    };
                    let pc = base + reference.offset;
                    let site = Site {
                        symbol: target,
                        pc,
                        partner: reference.partner.map_or(pc, |at| base + at),
                    };
                    let this = Resolved { section: index, reference, site };
                    let overflows = parts.overflows(&this);
                    resolved.push(this);
                    let bytes = layout.bytes_from(input, index, reference.offset);
                    let fits = self.format.apply(reference.patch, bytes, site) && !overflows;
                    if !fits && is_reported {
                        let through = errors::describe(self.format, reference.patch);
                        errors.push(LinkError::OutOfRange {
                            symbol: symbol.clone(),
                            user: user(),
                            through,
                            target,
                            pc,
                        });
                    }
                }
            }
            let mismatched = parts.mismatched(&resolved).into_iter().take(errors::MOST_SHOWN + 1);
            errors.extend(mismatched.map(|&Resolved { section, reference, site }| {
                LinkError::LowPart {
                    symbol: object.symbols[reference.symbol].name.clone(),
                    user: errors::user(name, object, section, reference.offset),
                    through: errors::describe(self.format, reference.patch),
                    target: site.symbol,
                    pc: site.pc,
                }
            }));
        }
    }
}
