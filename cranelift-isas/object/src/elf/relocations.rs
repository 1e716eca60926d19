//! From ELF's relocation entries to references.
//!
//! Most entries are one reference each. The others come from toolchains that leave relaxation to the
//! linker. We shorten no code, but must still trim the padding, which was made for the worst case.

use super::{ElfError, damaged, in_place};
use crate::{Format, Object, Patch, Place, Reference, SectionKind};
use ccgen_model::{ForeignRelocation, RelocationKind};
use rustc_hash::FxHashMap;

#[derive(Clone, Copy)]
pub(super) struct Entry {
    /// Where its instruction or datum starts.
    pub offset: u64,
    pub number: u32,
    /// The index of the object's symbol, unless that was dropped with its section.
    pub symbol: Option<usize>,
    pub addend: i64,
    /// If its addend is in the bytes that it patches, its position in the table.
    pub in_place: Option<usize>,
}

fn foreign(format: &Format, number: u32) -> Option<ForeignRelocation> {
    let mut known = format.description().platform.elf_foreign.iter();
    known.rfind(|it| it.0 == number).map(|it| it.1)
}

fn out_of_bounds() -> ElfError {
    damaged("a relocation is out of bounds")
}

/// Gives each section the references that its table of entries stands for.
pub(super) fn resolve(
    format: &Format,
    object: &mut Object,
    mut tables: Vec<Vec<Entry>>,
) -> Result<(), ElfError> {
    for (index, entries) in tables.iter_mut().enumerate() {
        let is_idle =
            |number| number == 0 || foreign(format, number) == Some(ForeignRelocation::Ignored);
        entries.retain(|entry| !is_idle(entry.number));
        entries.sort_by_key(|entry| entry.offset);
        trim_padding(format, object, index, entries)?;
    }
    for (index, entries) in tables.iter().enumerate() {
        let references = references(format, object, index, entries);
        let section = &mut object.sections[index];
        match references {
            Ok(references) => section.references = references,
            // A program runs as well without what only a debugger reads.
            Err(_) if section.kind == SectionKind::Unloaded => section.bytes.clear(),
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

/// Cuts each padding down to what its place needs, and moves all that follows. Such a section has a
/// relocation for every distance within it, so nothing else has to change.
fn trim_padding(
    format: &Format,
    object: &mut Object,
    index: usize,
    entries: &mut Vec<Entry>,
) -> Result<(), ElfError> {
    let is_padding =
        |it: &mut Entry| foreign(format, it.number) == Some(ForeignRelocation::Padding);
    let paddings: Vec<Entry> = entries.extract_if(.., is_padding).collect();
    if paddings.is_empty() {
        return Ok(());
    }
    let section = &mut object.sections[index];
    // Where each padding used to end, and where it ends now.
    let (mut bytes, mut ends) = (Vec::new(), vec![(0, 0)]);
    for Entry { offset, addend, .. } in paddings {
        let (start, end) = (ends[ends.len() - 1].0, offset.checked_add(addend as u64));
        let end = end.filter(|&end| end <= section.size()).ok_or_else(out_of_bounds)?;
        let code = section.bytes.get(start as usize..offset as usize).ok_or_else(out_of_bounds)?;
        bytes.extend_from_slice(code);
        let alignment = (addend as usize + 1).next_power_of_two();
        let (kept, nop) =
            (bytes.len().wrapping_neg() % alignment, format.nop().unwrap_or_default());
        if kept > addend as usize || !kept.is_multiple_of(nop.len()) {
            return Err(ElfError::Unsupported("alignments that whole no-ops cannot reach"));
        }
        bytes.extend(nop.iter().cycle().take(kept));
        section.alignment = section.alignment.max(alignment as u64);
        ends.push((end, bytes.len() as u64));
    }
    bytes.extend(section.bytes.iter().skip(ends[ends.len() - 1].0 as usize));
    section.bytes = bytes;
    let moved = |offset: u64| {
        let next = ends.partition_point(|end| end.0 <= offset);
        let (old, new) = ends[next - 1];
        (offset - old + new).min(ends.get(next).map_or(u64::MAX, |end| end.1))
    };
    entries.iter_mut().for_each(|entry| entry.offset = moved(entry.offset));
    section.islands.iter_mut().for_each(|island| *island = moved(island.start)..moved(island.end));
    for symbol in &mut object.symbols {
        if let Place::Section(home, offset) = symbol.place
            && home == index
        {
            symbol.size = moved(offset.saturating_add(symbol.size)) - moved(offset);
            symbol.place = Place::Section(home, moved(offset));
        }
    }
    Ok(())
}

fn references(
    format: &Format,
    object: &mut Object,
    index: usize,
    entries: &[Entry],
) -> Result<Vec<Reference>, ElfError> {
    let subtracts = |first: &Entry, second: &Entry| {
        first.offset == second.offset
            && foreign(format, first.number) == Some(ForeignRelocation::Difference(second.number))
    };
    let (mut references, mut others) = (Vec::new(), Vec::new());
    for chunk in entries.chunk_by(subtracts) {
        match *chunk {
            [plus, minus] => references.extend(difference(format, object, index, plus, minus)?),
            _ => others.extend_from_slice(chunk),
        }
    }
    let (section, isa) = (&object.sections[index], format.description());
    let longest = isa.instructions.iter().map(|it| it.bytes.into()).max().unwrap_or(0);
    let mut patches = FxHashMap::default();
    let mut refer = |Entry { offset, number, symbol, addend, .. }: Entry| {
        let bytes = section.bytes.get(offset as usize..).unwrap_or_default();
        let key = (number, &bytes[..bytes.len().min(longest)]);
        let patch = *patches.entry(key).or_insert_with(|| format.patch(number, key.1));
        let unknown =
            || ElfError::UnknownRelocation { number, section: section.name.clone(), offset };
        let patch = patch.ok_or_else(unknown)?;
        let symbol = symbol.filter(|_| format.patch_bytes(patch) <= bytes.len());
        let symbol = symbol.ok_or_else(out_of_bounds)?;
        Ok::<_, ElfError>(Reference { offset, patch, symbol, addend, partner: None })
    };
    let mut without_addends = Vec::new();
    for entry in others {
        let pair = foreign(format, entry.number);
        let Some(ForeignRelocation::Pair(first, second)) = pair else {
            let reference = refer(entry)?;
            match entry.in_place {
                Some(position) => without_addends.push((position, (entry.number, reference))),
                None => {
                    let bias = format.addend_bias(reference.patch, entry.number);
                    references
                        .push(Reference { addend: entry.addend.wrapping_sub(bias), ..reference })
                }
            }
            continue;
        };
        if entry.in_place.is_some() {
            return Err(ElfError::Unsupported("relocations of two instructions without addends"));
        }
        let first = refer(Entry { number: first, ..entry })?;
        let offset = entry.offset + format.patch_bytes(first.patch) as u64;
        let second = refer(Entry { number: second, offset, ..entry })?;
        let is_paired = format.function_kind(second.patch) == Some(RelocationKind::Paired);
        references
            .extend([first, Reference { partner: is_paired.then_some(first.offset), ..second }]);
    }
    without_addends.sort_by_key(|it| it.0);
    let mut table = Vec::from_iter(without_addends.into_iter().map(|it| it.1));
    for (_, reference) in &mut table {
        let bytes = &mut object.sections[index].bytes[reference.offset as usize..];
        reference.addend = in_place::take(format, reference.patch, bytes);
    }
    in_place::join_parts(format, &mut table);
    references.extend(table.into_iter().map(|it| it.1));
    references.sort_by_key(|reference| reference.offset);
    find_partners(format, object, index, &mut references)?;
    Ok(references)
}

/// Works out the difference of two symbols in a 32-bit datum, or else gives the reference that will.
fn difference(
    format: &Format,
    object: &mut Object,
    index: usize,
    plus: Entry,
    minus: Entry,
) -> Result<Option<Reference>, ElfError> {
    let (offset, symbols) = (plus.offset, plus.symbol.zip(minus.symbol));
    let (symbol, base) = symbols.ok_or_else(out_of_bounds)?;
    let datum = object.sections[index].bytes.get_mut(offset as usize..);
    let datum = datum.and_then(|bytes| bytes.first_chunk_mut()).ok_or_else(out_of_bounds)?;
    let read =
        if format.description().big_endian { i32::from_be_bytes } else { i32::from_le_bytes };
    let addend = plus.addend.wrapping_sub(minus.addend).wrapping_add(read(*datum).into());
    match [symbol, base].map(|it| object.symbols[it].place) {
        [Place::Section(home, to), Place::Section(other, from)] if home == other => {
            format.store(to.wrapping_sub(from).wrapping_add_signed(addend), datum);
            Ok(None)
        }
        [_, Place::Section(home, from)] if home == index => {
            let addend = addend.wrapping_add_unsigned(offset.wrapping_sub(from));
            Ok(Some(Reference { offset, patch: Patch::Distance(4), symbol, addend, partner: None }))
        }
        _ => Err(ElfError::Unsupported("differences between the symbols of two other sections")),
    }
}

/// In ELF, the symbol of a paired relocation labels the instruction with the other part.
fn find_partners(
    format: &Format,
    object: &Object,
    index: usize,
    references: &mut [Reference],
) -> Result<(), ElfError> {
    for at in 0..references.len() {
        let own = references[at];
        if own.partner.is_some() || format.function_kind(own.patch) != Some(RelocationKind::Paired)
        {
            continue;
        }
        let partner = match object.symbols[own.symbol].place {
            Place::Section(section, offset) if section == index => {
                references.binary_search_by_key(&offset, |other| other.offset).ok()
            }
            _ => None,
        };
        let other = partner.map(|at| references[at]).filter(|other| {
            let kind = format.function_kind(other.patch);
            matches!(kind, Some(RelocationKind::Relative | RelocationKind::GlobalOffset))
        });
        let other = other.ok_or_else(|| damaged("a relocation has lost its pair"))?;
        let (addend, partner) = (other.addend.wrapping_add(own.addend), Some(other.offset));
        references[at] = Reference { symbol: other.symbol, addend, partner, ..own };
    }
    Ok(())
}
