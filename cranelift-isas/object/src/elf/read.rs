//! Reading ELF, ours or another toolchain's.

use super::relocations::{self, Entry};
use super::{DATA_MARK, ElfError, IDENTITY_SECTION, UNWIND_SECTION, damaged};
use crate::{Binding, Executable, Format, Object, Place, Section, SectionKind};
use crate::{Symbol, SymbolKind};
use ccgen_model::{ShortDatum, mask};
use object::read::elf::{FileHeader, ProgramHeader, Rela, SectionHeader, SectionTable, Sym};
use object::{Endian, Endianness, elf};

const OBJECT: &str = "an object";
const EXECUTABLE: &str = "an executable";

impl Object {
    /// Reads a relocatable ELF file.
    pub fn from_elf(format: &Format, file: &[u8]) -> Result<Self, ElfError> {
        Ok(read(format, file, OBJECT)?.object)
    }
}

impl Executable {
    /// Reads a static ELF executable.
    pub fn from_elf(format: &Format, file: &[u8]) -> Result<Self, ElfError> {
        read(format, file, EXECUTABLE)
    }
}

fn read(format: &Format, file: &[u8], expected: &'static str) -> Result<Executable, ElfError> {
    match file.strip_prefix(&elf::ELFMAG) {
        Some([elf::ELFCLASS64, ..]) => Reader::<elf::FileHeader64<_>>::read(format, file, expected),
        Some(_) => Reader::<elf::FileHeader32<_>>::read(format, file, expected),
        None => Err(ElfError::NotElf),
    }
}

struct Reader<'a, Elf: FileHeader> {
    format: &'a Format<'a>,
    file: &'a [u8],
    header: &'a Elf,
    endian: Endianness,
    table: SectionTable<'a, Elf>,
    /// Our index for each of the file's sections and symbols that is kept.
    sections: Vec<Option<usize>>,
    symbols: Vec<Option<usize>>,
    object: Object,
}

impl<'a, Elf: FileHeader<Endian = Endianness>> Reader<'a, Elf> {
    fn read(
        format: &'a Format,
        file: &'a [u8],
        expected: &'static str,
    ) -> Result<Executable, ElfError> {
        let header = Elf::parse(file)?;
        let endian = header.endian()?;
        let table = header.sections(endian, file)?;
        let (sections, symbols, object) = Default::default();
        let mut reader = Self { format, file, header, endian, table, sections, symbols, object };
        reader.check_machine()?;
        let found = match header.e_type(endian) {
            elf::ET_REL => OBJECT,
            elf::ET_EXEC => EXECUTABLE,
            elf::ET_DYN => "a shared library or a position-independent executable",
            _ => "another kind of ELF file",
        };
        if found != expected {
            return Err(ElfError::OtherType { found, expected });
        }
        reader.read_sections()?;
        reader.read_symbols()?;
        if found == OBJECT {
            reader.read_relocations()?
        } else {
            reader.read_segments()?
        }
        let entry = header.e_entry(endian).into() & !reader.format.description().mode_bits();
        Ok(Executable { entry, object: reader.object })
    }

    fn check_machine(&self) -> Result<(), ElfError> {
        let isa = self.format.description();
        let describe = |wide: bool, big: bool, machine: u16, name: Option<&str>| {
            let (bits, order) = (if wide { 64 } else { 32 }, if big { "big" } else { "little" });
            let machine = name.map_or(format!("machine {machine}"), |name| format!("`{name}`"));
            format!("{bits}-bit {order}-endian ELF for {machine}")
        };
        let identity = self.table.section_by_name(self.endian, IDENTITY_SECTION.as_bytes());
        let name = identity.map(|found| found.1.data(self.endian, self.file)).transpose()?;
        let name = name.map(String::from_utf8_lossy);
        let (wide, big) = (self.header.is_class_64(), self.endian.is_big_endian());
        let found = describe(wide, big, self.header.e_machine(self.endian), name.as_deref());
        let machine = isa.platform.elf_machine;
        let name = machine.is_none().then_some(isa.name.as_str());
        let expected =
            describe(self.format.address_bytes() == 8, isa.big_endian, machine.unwrap_or(0), name);
        if found == expected {
            return Ok(());
        }
        Err(ElfError::OtherMachine { isa: isa.name.clone(), found, expected })
    }

    fn read_sections(&mut self) -> Result<(), ElfError> {
        let endian = self.endian;
        let mut total = 0;
        let keeps_debugging = self.keeps_debugging();
        for header in self.table.iter() {
            let name = String::from_utf8_lossy(self.table.section_name(endian, header)?);
            let flags: u64 = header.sh_flags(endian).into();
            let has = |flag: u32| flags & u64::from(flag) != 0;
            let kind = match header.sh_type(endian) {
                _ if name == UNWIND_SECTION && self.header.e_type(endian) == elf::ET_REL => {
                    SectionKind::Unloaded
                }
                _ if name == ".debug_frame" => SectionKind::Unloaded,
                _ if name.starts_with(".debug_") && keeps_debugging => SectionKind::Unloaded,
                _ if !has(elf::SHF_ALLOC) => {
                    self.sections.push(None);
                    continue;
                }
                _ if has(elf::SHF_TLS) && self.header.e_type(endian) == elf::ET_REL => {
                    return Err(ElfError::Unsupported("thread-local variables"));
                }
                elf::SHT_NOBITS => SectionKind::Zeros,
                _ if has(elf::SHF_EXECINSTR) => SectionKind::Code,
                _ if has(elf::SHF_WRITE) => SectionKind::Data,
                _ => SectionKind::ReadOnly,
            };
            let mut section = Section::new(name, kind);
            let size: u64 = header.sh_size(endian).into();
            section.alignment = header.sh_addralign(endian).into().max(1);
            section.address = header.sh_addr(endian).into();
            section.load_address = section.address;
            if kind == SectionKind::Zeros {
                // Thread-local zeros take no room of their own.
                section.zeros = if has(elf::SHF_TLS) { 0 } else { size };
            } else {
                section.bytes = header.data(endian, self.file)?.to_vec();
                total += section.bytes.len();
            }
            if !section.alignment.is_power_of_two()
                || total > self.file.len()
                || !self.fits(section.address, size)
            {
                return Err(damaged("a section has an impossible size or alignment"));
            }
            self.sections.push(Some(self.object.sections.len()));
            self.object.sections.push(section);
        }
        Ok(())
    }

    /// Whether the DWARF can be passed on whole. It cannot if it is compressed, or has relocations
    /// other than plain addresses, as it has where a linker may shorten code.
    fn keeps_debugging(&self) -> bool {
        let (endian, platform) = (self.endian, &self.format.description().platform);
        let is_plain = |number| {
            [platform.elf_absolute_32, platform.elf_absolute_64].contains(&Some(number))
                || platform.elf_short_data.contains(&(ShortDatum::Absolute16, number))
        };
        self.table.iter().all(|header| {
            let name = self.table.section_name(endian, header).unwrap_or_default();
            match (header.rel(endian, self.file), header.rela(endian, self.file)) {
                _ if header.sh_flags(endian).into() & u64::from(elf::SHF_COMPRESSED) != 0 => false,
                (Ok(Some((entries, _))), _) if name.starts_with(b".rel.debug_") => {
                    entries.iter().all(|it| is_plain(object::read::elf::Rel::r_type(it, endian)))
                }
                (_, Ok(Some((entries, _)))) if name.starts_with(b".rela.debug_") => {
                    entries.iter().all(|it| is_plain(it.r_type(endian, false)))
                }
                _ => true,
            }
        })
    }

    fn fits(&self, address: u64, size: u64) -> bool {
        let limit = mask(self.format.address_bytes() * 8).min(u128::from(u64::MAX >> 1)) + 1;
        u128::from(address) + u128::from(size) <= limit
    }

    fn read_symbols(&mut self) -> Result<(), ElfError> {
        let endian = self.endian;
        let table = self.table.symbols(endian, self.file, elf::SHT_SYMTAB)?;
        let mut marks = Vec::new();
        let (mut name_bytes, mode) = (0, self.format.description().mode_bits());
        for (index, entry) in table.enumerate() {
            self.symbols.push(None);
            let mut name = String::from_utf8_lossy(table.symbol_name(endian, entry)?).into_owned();
            name_bytes += name.len();
            if name_bytes / 64 > self.file.len() {
                return Err(damaged("its symbols' names overlap"));
            }
            let (value, size): (u64, u64) =
                (entry.st_value(endian).into(), entry.st_size(endian).into());
            // In memory, a function's symbol is where its code is.
            let value = if entry.st_type() == elf::STT_FUNC { value & !mode } else { value };
            let place = match table.symbol_section(endian, entry, index)? {
                _ if index.0 == 0 => Place::Absolute(0),
                _ if entry.st_type() == elf::STT_FILE => continue,
                Some(section) => {
                    let Some(&Some(index)) = self.sections.get(section.0) else { continue };
                    Place::Section(index, value.wrapping_sub(self.object.sections[index].address))
                }
                None if entry.is_absolute(endian) => Place::Absolute(value),
                None if entry.is_common(endian) => self.add_common(value, size)?,
                None => Place::Undefined,
            };
            if let Place::Section(section, offset) = place
                && entry.is_local()
                && is_mapping_symbol(&name)
            {
                marks.push((section, offset, name.starts_with(DATA_MARK)));
                name.clear();
            }
            if name.is_empty() {
                name = format!(".Lsymbol{}", index.0);
            }
            let binding = match entry.is_local() && place != Place::Undefined {
                true => Binding::Local,
                false => Binding::shared(
                    entry.is_weak() || entry.is_common(endian),
                    entry.st_visibility() == elf::STV_HIDDEN,
                ),
            };
            let kind = match entry.st_type() {
                elf::STT_FUNC => SymbolKind::Function,
                elf::STT_OBJECT => SymbolKind::Data,
                _ => SymbolKind::Label,
            };
            self.symbols[index.0] = Some(self.object.symbols.len());
            self.object.symbols.push(Symbol { name, binding, kind, place, size });
        }
        marks.sort_unstable();
        for (at, &(index, start, is_data)) in marks.iter().enumerate() {
            let section = &mut self.object.sections[index];
            let end =
                marks.get(at + 1).filter(|next| next.0 == index).map_or(u64::MAX, |next| next.1);
            if is_data {
                section.add_island(start..end.min(section.size()));
            }
        }
        Ok(())
    }

    fn add_common(&mut self, alignment: u64, zeros: u64) -> Result<Place, ElfError> {
        if !alignment.is_power_of_two() || !self.fits(0, zeros) {
            return Err(damaged("a common symbol has an impossible size or alignment"));
        }
        self.object.sections.push(Section {
            alignment,
            zeros,
            ..Section::new(".bss", SectionKind::Zeros)
        });
        Ok(Place::Section(self.object.sections.len() - 1, 0))
    }

    fn read_relocations(&mut self) -> Result<(), ElfError> {
        let (endian, mut tables) = (self.endian, vec![Vec::new(); self.object.sections.len()]);
        for header in self.table.iter() {
            let target = self.sections.get(header.sh_info(endian) as usize).copied().flatten();
            let Some(index) = target else { continue };
            let (with_addends, in_place): (Vec<Elf::Rela>, _) =
                match (header.rela(endian, self.file)?, header.rel(endian, self.file)?) {
                    (Some((entries, _)), _) => (entries.to_vec(), false),
                    (_, Some((entries, _))) => {
                        (entries.iter().map(|&it| it.into()).collect(), true)
                    }
                    _ => continue,
                };
            if !tables[index].is_empty() {
                return Err(damaged("a section has two tables of relocations"));
            }
            let layout = &self.format.description().platform.elf_layout;
            tables[index].extend(with_addends.iter().enumerate().map(|(position, entry)| {
                let number = entry.r_type(endian, false);
                let symbol = self.symbols.get(entry.r_sym(endian, false) as usize);
                Entry {
                    offset: entry
                        .r_offset(endian)
                        .into()
                        .wrapping_sub(layout.offset(number).into()),
                    number,
                    symbol: symbol.copied().flatten(),
                    addend: entry.r_addend(endian).into(),
                    in_place: in_place.then_some(position),
                }
            }));
        }
        relocations::resolve(self.format, &mut self.object, tables)
    }

    /// Finds where each section is loaded. A file without sections gets one for each segment.
    fn read_segments(&mut self) -> Result<(), ElfError> {
        let endian = self.endian;
        let is_stripped = self.object.sections.is_empty();
        let mut total = 0;
        for header in self.header.program_headers(endian, self.file)? {
            match header.p_type(endian) {
                elf::PT_LOAD => {}
                elf::PT_INTERP => return Err(ElfError::Unsupported("dynamically linked programs")),
                _ => continue,
            }
            let (address, size) = (header.p_vaddr(endian).into(), header.p_memsz(endian).into());
            let load: u64 = header.p_paddr(endian).into();
            let bytes =
                header.data(endian, self.file).map_err(|()| damaged("a segment is cut short"))?;
            total += bytes.len();
            if !self.fits(address, size)
                || !self.fits(load, bytes.len() as u64)
                || bytes.len() as u64 > size
                || total / 2 > self.file.len()
            {
                return Err(damaged("a segment has an impossible size"));
            }
            if is_stripped {
                let flags = header.p_flags(endian);
                let kind =
                    if flags & elf::PF_W != 0 { SectionKind::Data } else { SectionKind::Code };
                let new = |kind: SectionKind, address| Section {
                    address,
                    ..Section::new(kind.default_name(), kind)
                };
                let filled = bytes.len() as u64;
                self.object.sections.push(Section { bytes: bytes.to_vec(), ..new(kind, address) });
                self.object.sections.push(Section {
                    zeros: size - filled,
                    ..new(SectionKind::Zeros, address + filled)
                });
            }
            for section in &mut self.object.sections {
                if (address..address + size).contains(&section.address) {
                    section.load_address = load.wrapping_add(section.address - address);
                }
            }
        }
        Ok(())
    }
}

/// Whether a name marks the start of code or data: `$`, a letter, and perhaps a suffix.
fn is_mapping_symbol(name: &str) -> bool {
    let is_letter = matches!(name.as_bytes(), [b'$', b'a'..=b'z'] | [b'$', b'a'..=b'z', b'.', ..]);
    is_letter || name.starts_with("$xrv")
}
