//! The line table of an object, with the least of other DWARF that a debugger wants beside it.

use super::{Line, LineTable, endian};
use ccgen_object::{Format, Object, Patch, Place, Reference, Section, SectionKind};
use gimli::write::{Address, AttributeValue, DwarfUnit, EndianVec, LineProgram, LineString};
use gimli::write::{RelocateWriter, Relocation, RelocationTarget, Sections};
use gimli::{Encoding, RunTimeEndian};
use rustc_hash::FxHashMap;

/// Where the code of a function came from.
pub struct Function {
    /// The name of its symbol.
    pub name: String,
    /// The bytes of its instructions.
    pub size: u32,
    /// By ascending offset in the function, the offset in the module of the code that starts there.
    pub origins: Vec<(u32, u32)>,
}

#[derive(Clone)]
struct Output(EndianVec<RunTimeEndian>, Vec<Relocation>);

impl RelocateWriter for Output {
    type Writer = EndianVec<RunTimeEndian>;

    fn writer(&self) -> &Self::Writer {
        &self.0
    }

    fn writer_mut(&mut self) -> &mut Self::Writer {
        &mut self.0
    }

    fn relocate(&mut self, relocation: Relocation) {
        self.1.push(relocation);
    }
}

/// Each offset at which the line changes. Code without a line continues the one before.
fn rows(function: &Function, source: &LineTable) -> Vec<(u32, Line)> {
    let line = |&(offset, origin): &(u32, u32)| Some((offset, source.at(origin.into())?));
    let mut rows = Vec::from_iter(function.origins.iter().filter_map(line));
    rows.dedup_by_key(|row| row.1);
    // The prologue belongs to the line that opens the function, which its first operator has.
    let first = function.origins.iter().filter(|it| line(it).is_some()).min_by_key(|it| it.1);
    if let Some((_, opening)) = first.and_then(line).filter(|_| rows[0].0 > 0) {
        rows.insert(0, (0, opening));
    }
    rows
}

/// Adds the DWARF of `functions`, which lie in the object's first section. `source` is the table of
/// the module that they were compiled from.
pub fn describe(
    object: &mut Object,
    format: &Format,
    source: &LineTable,
    functions: &[Function],
) -> gimli::write::Result<()> {
    let starts = FxHashMap::from_iter(object.symbols.iter().filter_map(|it| match it.place {
        Place::Section(0, start) => Some((it.name.as_str(), start)),
        _ => None,
    }));
    let described =
        functions.iter().filter_map(|it| Some((it, *starts.get(&*it.name)?, rows(it, source))));
    let described = Vec::from_iter(described.filter(|it| !it.2.is_empty()));
    let Some(first) = described.first() else { return Ok(()) };

    let text =
        |it: &str| if it.is_empty() { "?".into() } else { it.replace('\0', "?").into_bytes() };
    let address = |offset: u64| Address::Symbol { symbol: 0, addend: offset as i64 };
    let encoding = Encoding {
        address_size: format.address_bytes(),
        format: gimli::Format::Dwarf32,
        version: 4,
    };
    let name = text(&source.files[first.2[0].1.file]);
    let [folder, file] = [b".".to_vec(), name.clone()].map(LineString::String);
    let mut program = LineProgram::new(encoding, Default::default(), folder, None, file, None);
    let mut dwarf = DwarfUnit::new(encoding);
    let root = dwarf.unit.root();
    for (function, start, rows) in &described {
        program.begin_sequence(Some(address(*start)));
        for (number, &(offset, line)) in rows.iter().enumerate() {
            let path = LineString::String(text(&source.files[line.file]));
            let file = program.add_file(path, program.default_directory(), None);
            let row = program.row();
            (row.address_offset, row.file, row.line) = (offset.into(), file, line.number.into());
            row.prologue_end = number == 1;
            program.generate_row();
        }
        program.end_sequence(function.size.into());
        let entry = dwarf.unit.add(root, gimli::DW_TAG_subprogram);
        let entry = dwarf.unit.get_mut(entry);
        entry.set(gimli::DW_AT_name, AttributeValue::String(text(&function.name)));
        entry.set(gimli::DW_AT_external, AttributeValue::Flag(true));
        entry.set(gimli::DW_AT_low_pc, AttributeValue::Address(address(*start)));
        entry.set(gimli::DW_AT_high_pc, AttributeValue::Udata(function.size.into()));
    }
    dwarf.unit.line_program = program;
    let unit = dwarf.unit.get_mut(root);
    unit.set(gimli::DW_AT_producer, AttributeValue::String("ccgen".into()));
    unit.set(gimli::DW_AT_name, AttributeValue::String(name));
    unit.set(gimli::DW_AT_low_pc, AttributeValue::Address(address(0)));
    unit.set(gimli::DW_AT_high_pc, AttributeValue::Udata(object.sections[0].size()));

    let order = endian(format.description().big_endian);
    let mut sections = Sections::new(Output(EndianVec::new(order), Vec::new()));
    dwarf.write(&mut sections)?;
    let mut written = Vec::new();
    sections.for_each(|id, output| {
        written.extend((!output.0.slice().is_empty()).then_some((id, output)));
        gimli::write::Result::Ok(())
    })?;
    let (code, next) = (object.add_label(0, 0), object.sections.len());
    let labels = FxHashMap::from_iter(
        written.iter().zip(next..).map(|(it, at)| (it.0, object.add_label(at, 0))),
    );
    for (id, Output(bytes, relocations)) in written {
        let mut references = Vec::from_iter(relocations.iter().map(|it| Reference {
            offset: it.offset as u64,
            patch: Patch::Address(it.size),
            symbol: if let RelocationTarget::Section(id) = it.target { labels[&id] } else { code },
            addend: it.addend,
            partner: None,
        }));
        references.sort_by_key(|it| it.offset);
        let section = Section::new(id.name(), SectionKind::Unloaded);
        object.sections.push(Section { bytes: bytes.slice().into(), references, ..section });
    }
    Ok(())
}
