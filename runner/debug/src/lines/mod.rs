//! DWARF line tables.
//!
//! A module's table maps offsets in its code to lines of source, and the compiler says which offset
//! each stretch of machine code came from. Joining the two gives the table of our object.

mod write;

pub use write::{Function, describe};

use ccgen_object::Executable;
use gimli::{EndianSlice, RunTimeEndian};
use rustc_hash::FxHashMap;
use std::path::PathBuf;
use wasmparser::Payload;

/// A line of a source file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Line {
    /// An index into [`LineTable::files`].
    pub file: usize,
    /// Counted from 1.
    pub number: u32,
}

/// The source line of each address.
#[derive(Debug, Default)]
pub struct LineTable {
    /// The paths of the source files.
    pub files: Vec<String>,
    /// Each holds from its address to the next one's.
    rows: Vec<(u64, Option<Line>)>,
}

impl LineTable {
    /// The table of a binary module, by offsets in it. It is empty if the module has no DWARF.
    pub fn of_module(wasm: &[u8]) -> Result<Self, gimli::Error> {
        let (mut sections, mut code) = (FxHashMap::default(), 0);
        for payload in wasmparser::Parser::new(0).parse_all(wasm).map_while(Result::ok) {
            match payload {
                Payload::CodeSectionStart { unchecked_range, .. } => code = unchecked_range.start,
                Payload::CustomSection(it) => drop(sections.insert(it.name(), it.data())),
                _ => {}
            }
        }
        let mut table = Self::read(|name| sections.get(name).copied(), RunTimeEndian::Little)?;
        table.rows.iter_mut().for_each(|row| row.0 = row.0.saturating_add(code));
        Ok(table)
    }

    /// The table of an executable, from ccgen or from another toolchain.
    pub fn of_executable(executable: &Executable, big_endian: bool) -> Result<Self, gimli::Error> {
        Self::read(|name| Some(&executable.object.section(name)?.bytes), endian(big_endian))
    }

    fn read<'a>(
        section: impl Fn(&str) -> Option<&'a [u8]>,
        endian: RunTimeEndian,
    ) -> Result<Self, gimli::Error> {
        let load = |id: gimli::SectionId| {
            Ok::<_, gimli::Error>(EndianSlice::new(section(id.name()).unwrap_or_default(), endian))
        };
        let dwarf = gimli::Dwarf::load(load)?;
        let (mut table, mut numbers) = (Self::default(), FxHashMap::default());
        let (mut headers, mut programs) = (dwarf.units(), rustc_hash::FxHashSet::default());
        while let Some(header) = headers.next()? {
            let unit = dwarf.unit(header)?;
            let is_new =
                |it: &gimli::IncompleteLineProgram<_>| programs.insert(it.header().offset().0);
            let Some(program) = unit.line_program.clone().filter(is_new) else { continue };
            let (mut rows, mut files) = (program.rows(), FxHashMap::default());
            // A linker leaves the rows of code that it has dropped, from address 0.
            let mut is_dropped = None;
            while let Some((header, row)) = rows.next_row()? {
                let file = *files.entry(row.file_index()).or_insert_with(|| {
                    let (entry, mut path) = (row.file(header)?, PathBuf::new());
                    let parts = entry.directory(header).into_iter().chain([entry.path_name()]);
                    let parts = parts.map(|it| dwarf.attr_string(&unit, it).ok());
                    for part in unit.comp_dir.map(Some).into_iter().chain(parts) {
                        path.push(&*part?.to_string_lossy());
                    }
                    let path = PathBuf::from_iter(path.components()).to_string_lossy().into_owned();
                    Some(*numbers.entry(path).or_insert_with_key(|path| {
                        table.files.push(path.clone());
                        table.files.len() - 1
                    }))
                });
                let number = row.line().and_then(|it| u32::try_from(it.get()).ok());
                let line = file.zip(number).map(|(file, number)| Line { file, number });
                if !*is_dropped.get_or_insert(row.address() == 0) {
                    table.rows.push((row.address(), line.filter(|_| !row.end_sequence())));
                }
                is_dropped = is_dropped.filter(|_| !row.end_sequence());
            }
        }
        // Where one sequence ends and another starts, the start counts.
        table.rows.sort_by_key(|row| (row.0, row.1.is_some()));
        Ok(table)
    }

    /// Whether no address has a line.
    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// The line that the code at `address` came from.
    pub fn at(&self, address: u64) -> Option<Line> {
        self.rows[..self.rows.partition_point(|row| row.0 <= address)].last()?.1
    }
}

fn endian(is_big: bool) -> RunTimeEndian {
    if is_big { RunTimeEndian::Big } else { RunTimeEndian::Little }
}
