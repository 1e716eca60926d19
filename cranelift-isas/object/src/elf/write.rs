//! Writing ELF.

use super::{
    CODE_MARK, DATA_MARK, ElfError, IDENTITY_SECTION, UNWIND_SECTION, attributes, in_place,
};
use crate::{Binding, Executable, Format, Object, PAGE_BYTES, Patch, Place, Section, SectionKind};
use crate::{Segment, Symbol, SymbolKind};
use object::write::elf::{FileHeader, ProgramHeader, Rel, SectionHeader, Sym, Writer};
use object::{Endianness, elf};
use rustc_hash::FxHashMap;
use std::borrow::Cow;

impl Object {
    /// The bytes of a relocatable ELF file.
    pub fn to_elf(&self, format: &Format) -> Result<Vec<u8>, ElfError> {
        match format.description().platform.elf_layout.rel {
            true => write(format, &in_place::stow(format, self)?, None),
            false => write(format, self, None),
        }
    }
}

impl Executable {
    /// The bytes of a static ELF executable.
    pub fn to_elf(&self, format: &Format) -> Result<Vec<u8>, ElfError> {
        write(format, &self.object, Some(self))
    }
}

/// The symbol table, with local symbols first as ELF demands, and each section's relocations.
struct Tables<'a> {
    symbols: Vec<Cow<'a, Symbol>>,
    locals: usize,
    relocations: Vec<Vec<Rel>>,
}

fn label(name: String, section: usize, offset: u64) -> Cow<'static, Symbol> {
    Cow::Owned(Symbol { name, place: Place::Section(section, offset), ..Symbol::default() })
}

impl<'a> Tables<'a> {
    fn new(format: &Format, object: &'a Object) -> Result<Self, ElfError> {
        let mut symbols = Vec::new();
        // A machine with a mark of its own has several instruction sets, which only that tells apart.
        let own_mark = format.description().platform.elf_code_mark.as_deref();
        let code_mark = own_mark.unwrap_or(CODE_MARK);
        let mut partners = FxHashMap::default();
        let mut used = vec![false; object.symbols.len()];
        for (index, section) in object.sections.iter().enumerate() {
            let mut mark = |name: &str, at| symbols.push(label(name.into(), index, at));
            let starts_with_data = section.islands.first().is_some_and(|it| it.start == 0);
            let needs_mark = !section.islands.is_empty()
                || own_mark.is_some() && section.kind == SectionKind::Code && section.size() > 0;
            if needs_mark && !starts_with_data {
                mark(code_mark, 0);
            }
            for island in &section.islands {
                mark(DATA_MARK, island.start);
                if island.end < section.size() {
                    mark(code_mark, island.end);
                }
            }
            for reference in &section.references {
                used[reference.symbol] = true;
                // A paired relocation names the instruction that holds the other part.
                let Some(partner) = reference.partner else { continue };
                partners.entry((index, partner)).or_insert_with(|| {
                    symbols.push(label(format!(".Lpair{}", symbols.len()), index, partner));
                    symbols.len() as u32
                });
            }
        }
        let mut numbers = vec![0; object.symbols.len()];
        let mut locals = 0;
        for local in [true, false] {
            locals = symbols.len();
            for (index, symbol) in object.symbols.iter().enumerate() {
                let wanted = used[index] || !symbol.is_temporary();
                if wanted && (symbol.binding == Binding::Local) == local {
                    symbols.push(Cow::Borrowed(symbol));
                    numbers[index] = symbols.len() as u32;
                }
            }
        }
        let (mut types, mut as_data) = (FxHashMap::default(), FxHashMap::default());
        let mut relocations = Vec::new();
        for (index, section) in object.sections.iter().enumerate() {
            let entries = in_place::order(format, section).into_iter().map(|at| {
                let mut reference = section.references[at];
                // An operand that is two plain bytes of its instruction is relocated as data.
                if let Patch::Instruction(fixup) = reference.patch
                    && let Some((inside, patch)) =
                        *as_data.entry(fixup).or_insert_with(|| format.as_datum(fixup))
                {
                    (reference.offset, reference.patch) =
                        (reference.offset + u64::from(inside), patch);
                }
                let bytes = &section.bytes[reference.offset as usize..];
                let key = (reference.patch, &bytes[..format.patch_bytes(reference.patch)]);
                let number =
                    *types.entry(key).or_insert_with(|| readable_number(format, key.0, key.1));
                let name = || object.symbols[reference.symbol].name.clone();
                let r_type = number.ok_or_else(|| ElfError::Unnumbered {
                    symbol: name(),
                    section: section.name.clone(),
                    offset: reference.offset,
                })?;
                let (r_sym, r_addend) = match reference.partner {
                    Some(partner) => {
                        (partners[&(index, partner)], section.addend_past_partner(&reference))
                    }
                    None => (numbers[reference.symbol], reference.addend),
                };
                let inside = format.description().platform.elf_layout.offset(r_type);
                let r_addend = r_addend.wrapping_add(format.addend_bias(reference.patch, r_type));
                Ok(Rel { r_offset: reference.offset + u64::from(inside), r_sym, r_type, r_addend })
            });
            relocations.push(entries.collect::<Result<_, ElfError>>()?);
        }
        Ok(Self { symbols, locals, relocations })
    }
}

/// The number of a patch, provided that a reader would do the same thing with it.
fn readable_number(format: &Format, patch: Patch, bytes: &[u8]) -> Option<u32> {
    let number = format.number(patch).filter(|&it| it < 256 || format.address_bytes() == 8)?;
    let is_faithful = match (patch, format.patch(number, bytes)?) {
        (Patch::Instruction(ours), Patch::Instruction(read)) => {
            let bits =
                |it: ccgen_model::Fixup| format.description()[it.instruction].bits_read(it.operand);
            bits(ours) == bits(read)
        }
        (ours, read) => ours == read,
    };
    is_faithful.then_some(number)
}

fn check(format: &Format, object: &Object) -> Result<(), ElfError> {
    let sections = object.sections.iter().map(|section| &section.name);
    let mut names = sections.chain(object.symbols.iter().map(|symbol| &symbol.name));
    if let Some(name) = names.find(|name| name.contains('\0')) {
        return Err(ElfError::ZeroInName(name.clone()));
    }
    if object.sections.len() * 2 + 8 >= elf::SHN_LORESERVE.into() {
        return Err(ElfError::Unsupported("files of over 32,000 sections"));
    }
    let too_large = |it: &&Section| format.address_bytes() == 4 && it.size() > u32::MAX.into();
    object
        .sections
        .iter()
        .find(too_large)
        .map_or(Ok(()), |it| Err(ElfError::TooLarge(it.name.clone())))
}

fn header_of(section: &Section, linked: bool, is_retained: bool) -> SectionHeader {
    let flags = match section.kind {
        SectionKind::Code => elf::SHF_ALLOC | elf::SHF_EXECINSTR,
        SectionKind::ReadOnly => elf::SHF_ALLOC,
        SectionKind::Data | SectionKind::Zeros => elf::SHF_ALLOC | elf::SHF_WRITE,
        SectionKind::Unloaded if section.name == UNWIND_SECTION && !linked => elf::SHF_ALLOC,
        SectionKind::Unloaded => 0,
    };
    SectionHeader {
        name: None,
        sh_type: if section.kind == SectionKind::Zeros {
            elf::SHT_NOBITS
        } else {
            elf::SHT_PROGBITS
        },
        sh_flags: (flags | if is_retained { elf::SHF_GNU_RETAIN } else { 0 }).into(),
        sh_addr: section.address,
        sh_offset: 0,
        sh_size: section.size(),
        sh_link: 0,
        sh_info: 0,
        sh_addralign: section.alignment,
        sh_entsize: 0,
    }
}

fn program_header(segment: &Segment, offset: usize) -> ProgramHeader {
    let flag = |is_set, flag| if is_set { flag } else { 0 };
    ProgramHeader {
        p_type: elf::PT_LOAD,
        p_flags: elf::PF_R
            | flag(segment.writable, elf::PF_W)
            | flag(segment.executable, elf::PF_X),
        p_offset: offset as u64,
        p_vaddr: segment.address,
        p_paddr: segment.load_address,
        p_filesz: segment.bytes.len() as u64,
        p_memsz: segment.size,
        p_align: PAGE_BYTES,
    }
}

fn symbol_entry(symbol: &Symbol, object: &Object) -> Sym {
    let binding = match symbol.binding {
        Binding::Local => elf::STB_LOCAL,
        Binding::Global | Binding::Hidden => elf::STB_GLOBAL,
        Binding::Weak | Binding::WeakHidden => elf::STB_WEAK,
    };
    let kind = match symbol.kind {
        SymbolKind::Label => elf::STT_NOTYPE,
        SymbolKind::Function => elf::STT_FUNC,
        SymbolKind::Data => elf::STT_OBJECT,
    };
    let (st_shndx, st_value) = match symbol.place {
        Place::Undefined => (elf::SHN_UNDEF, 0),
        Place::Absolute(address) => (elf::SHN_ABS, address),
        Place::Section(index, at) => {
            (index as u16 + 1, object.sections[index].address.wrapping_add(at))
        }
    };
    let st_other = if symbol.binding.is_hidden() { elf::STV_HIDDEN } else { elf::STV_DEFAULT };
    let st_info = binding << 4 | kind;
    Sym { name: None, section: None, st_info, st_other, st_shndx, st_value, st_size: symbol.size }
}

/// The sections that describe the file itself.
fn notes(format: &Format, linked: bool) -> Vec<Section> {
    let note = |name| Section::new(name, SectionKind::Unloaded);
    let identity =
        Section { bytes: format.description().name.clone().into(), ..note(IDENTITY_SECTION) };
    let identity = format.description().platform.elf_machine.is_none().then_some(identity);
    // Without this empty section, GNU ld makes the whole program's stack executable.
    identity
        .into_iter()
        .chain(attributes::section(format.description()))
        .chain((!linked).then(|| note(".note.GNU-stack")))
        .collect()
}

fn write(
    format: &Format,
    object: &Object,
    program: Option<&Executable>,
) -> Result<Vec<u8>, ElfError> {
    check(format, object)?;
    let isa = format.description();
    let tables = Tables::new(format, object)?;
    let segments = program.map(Executable::segments).unwrap_or_default();
    let mut notes = notes(format, program.is_some());
    notes.retain(|note| object.section(&note.name).is_none());
    let sections: Vec<&Section> = object.sections.iter().chain(&notes).collect();
    let is_rela = !isa.platform.elf_layout.rel;
    let prefix = if is_rela { ".rela" } else { ".rel" };
    let relocated: Vec<_> = (tables.relocations.iter().enumerate())
        .filter(|(_, entries)| !entries.is_empty())
        .map(|(index, entries)| (index, entries, format!("{prefix}{}", sections[index].name)))
        .collect();

    let mut file = Vec::new();
    let endian = if isa.big_endian { Endianness::Big } else { Endianness::Little };
    let mut out = Writer::new(endian, format.address_bytes() == 8, &mut file);
    out.reserve_file_header();
    out.reserve_program_headers(segments.len() as u32);
    let mut blobs: Vec<(usize, &[u8])> = Vec::new();
    for segment in &segments {
        // Loaders map whole pages, so a segment shares none of the file with another.
        let page = out.reserved_len().next_multiple_of(PAGE_BYTES as usize);
        out.reserve_until(page + (segment.address % PAGE_BYTES) as usize);
        blobs.push((out.reserve(segment.bytes.len(), 1), &segment.bytes));
    }
    let mut headers = Vec::new();
    let (mut indices, retained) = (Vec::new(), object.retained());
    for section in &sections {
        let holder = segments.iter().rposition(|segment| segment.address <= section.address);
        let offset = match holder.filter(|_| section.kind != SectionKind::Unloaded) {
            Some(at) => {
                let within = (section.address - segments[at].address) as usize;
                blobs[at].0 + within.min(segments[at].bytes.len())
            }
            None => {
                let offset = out.reserve(section.bytes.len(), section.alignment.min(16) as usize);
                blobs.push((offset, &section.bytes));
                offset
            }
        };
        indices.push(out.reserve_section_index());
        let name = Some(out.add_section_name(section.name.as_bytes()));
        let header = header_of(section, program.is_some(), retained.contains(&(indices.len() - 1)));
        let has_attributes =
            isa.platform.outside.attribute_section.iter().any(|it| it.0 == section.name);
        let sh_type = if has_attributes { attributes::SECTION_TYPE } else { header.sh_type };
        headers.push(SectionHeader { name, sh_offset: offset as u64, sh_type, ..header });
    }
    let mut relocation_headers = Vec::new();
    for (_, entries, name) in &relocated {
        out.reserve_section_index();
        let offset = out.reserve_relocations(entries.len(), is_rela);
        relocation_headers.push((out.add_section_name(name.as_bytes()), offset));
    }
    out.reserve_null_symbol_index();
    let (mut entries, mode) = (Vec::new(), isa.mode_bits());
    for symbol in &tables.symbols {
        out.reserve_symbol_index(None);
        let name = (!symbol.name.is_empty()).then(|| out.add_string(symbol.name.as_bytes()));
        let entry = symbol_entry(symbol, object);
        let is_code = symbol.kind == SymbolKind::Function && symbol.place != Place::Undefined;
        entries.push(Sym {
            name,
            st_value: entry.st_value | if is_code { mode } else { 0 },
            ..entry
        });
    }
    let symbol_table = out.reserve_symtab_section_index();
    out.reserve_symtab();
    out.reserve_strtab_section_index();
    out.reserve_strtab();
    out.reserve_shstrtab_section_index();
    out.reserve_shstrtab();
    out.reserve_section_headers();

    let header = FileHeader {
        // GNU ld heeds its own flag for a section only in a file that claims its extensions.
        os_abi: isa.platform.outside.os_abi.unwrap_or(match retained[..] {
            [] => elf::ELFOSABI_NONE,
            _ => elf::ELFOSABI_GNU,
        }),
        abi_version: 0,
        e_type: if program.is_some() { elf::ET_EXEC } else { elf::ET_REL },
        e_machine: isa.platform.elf_machine.unwrap_or(elf::EM_NONE),
        e_entry: program.map_or(0, |program| program.entry | mode),
        e_flags: isa.platform.elf_flags,
    };
    out.write_file_header(&header).map_err(|_| ElfError::TooLarge("the file".into()))?;
    out.write_align_program_headers();
    for (segment, blob) in segments.iter().zip(&blobs) {
        out.write_program_header(&program_header(segment, blob.0));
    }
    for (offset, bytes) in blobs {
        out.pad_until(offset);
        out.write(bytes);
    }
    for (_, entries, _) in &relocated {
        out.write_align_relocation();
        entries.iter().for_each(|entry| out.write_relocation(is_rela, entry));
    }
    out.write_null_symbol();
    entries.iter().for_each(|entry| out.write_symbol(entry));
    out.write_strtab();
    out.write_shstrtab();
    out.write_null_section_header();
    headers.iter().for_each(|header| out.write_section_header(header));
    for ((index, entries, _), (name, offset)) in relocated.iter().zip(relocation_headers) {
        let (section, count) = (indices[*index], entries.len());
        out.write_relocation_section_header(name, section, symbol_table, offset, count, is_rela);
    }
    out.write_symtab_section_header(tables.locals as u32 + 1);
    out.write_strtab_section_header();
    out.write_shstrtab_section_header();
    Ok(file)
}
