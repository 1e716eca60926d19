//! Dividing a section into instructions and data, and finding the places that need labels.

use super::instruction::{Speller, Use};
use ccgen_model::Decoded;
use ccgen_object::{Format, Object, Patch, Reference, Section, SectionKind};
use std::borrow::Cow;
use std::collections::BTreeSet;

/// A stretch of a section that is printed as one.
pub(super) struct Unit {
    pub offset: u64,
    pub size: u64,
    pub what: What,
}

pub(super) enum What {
    Instruction(Use),
    /// An entry of a jump table: the distance between two labels.
    Entry {
        target: u64,
        base: u64,
    },
}

/// The instructions and jump tables of a section, in order. None spans one of `boundaries`.
/// The places that they name are added to `labels`.
pub(super) fn survey(
    format: &Format,
    speller: &mut Speller,
    section: &Section,
    boundaries: &BTreeSet<u64>,
    labels: &mut BTreeSet<u64>,
) -> Vec<Unit> {
    if section.kind != SectionKind::Code {
        return Vec::new();
    }
    let mut units = instructions(format, section, boundaries);
    let starts: Vec<(u64, u64)> = units.iter().map(|unit| (unit.offset, unit.size)).collect();
    let is_start = |at: u64| starts.binary_search_by_key(&at, |unit| unit.0).is_ok();
    let is_inside = |at: u64| {
        let before = starts[..starts.partition_point(|unit| unit.0 < at)].last();
        before.is_some_and(|unit| at < unit.0 + unit.1)
    };
    for unit in &mut units {
        if let What::Instruction(used @ Use { fixup: None, .. }) = &mut unit.what
            && let Some((fixup, distance)) = speller.branch(&used.decoded)
            && let Some(target) = unit.offset.checked_add_signed(distance)
            && target <= section.size()
            && !is_inside(target)
        {
            (used.fixup, used.distance) = (Some(fixup), Some(distance));
            labels.insert(target);
        }
    }
    for island in &section.islands {
        let bases: Vec<u64> = labels.range(island.clone()).copied().collect();
        for (index, &base) in bases.iter().enumerate() {
            let end = bases.get(index + 1).copied().unwrap_or(island.end);
            for (bytes, offset) in section.bytes[base as usize..end as usize]
                .as_chunks()
                .0
                .iter()
                .zip((base..).step_by(4))
            {
                let distance = if format.description().big_endian {
                    i32::from_be_bytes(*bytes)
                } else {
                    i32::from_le_bytes(*bytes)
                };
                let target = base.wrapping_add_signed(distance.into());
                if !is_start(target) || !references_in(section, offset, 4).is_empty() {
                    break;
                }
                labels.insert(target);
                units.push(Unit { offset, size: 4, what: What::Entry { target, base } });
            }
        }
    }
    units.sort_by_key(|unit| unit.offset);
    units
}

/// The object, with each relocation of data that lies inside an instruction given to its operand.
pub(super) fn with_operands<'a>(format: &Format, object: &'a Object) -> Cow<'a, Object> {
    let (isa, mut result) = (format.description(), Cow::Borrowed(object));
    let has_such =
        |it: &Section| it.kind == SectionKind::Code && !isa.platform.elf_short_data.is_empty();
    for (index, section) in object.sections.iter().enumerate().filter(|it| has_such(it.1)) {
        for Unit { offset, size, what } in instructions(format, section, &BTreeSet::new()) {
            let What::Instruction(Use { decoded, fixup: None, .. }) = what else { continue };
            let [inner] = references_in(section, offset, size) else { continue };
            let datum = Some(((inner.offset - offset) as u8, inner.patch));
            let fixups = format.fixups(decoded.instruction, None);
            let Some(&fixup) = fixups.iter().find(|&&it| format.as_datum(it) == datum) else {
                continue;
            };
            let at = section.references.partition_point(|it| it.offset < offset);
            result.to_mut().sections[index].references[at] =
                Reference { offset, patch: Patch::Instruction(fixup), ..*inner };
        }
    }
    result
}

pub(super) fn references_in(section: &Section, offset: u64, size: u64) -> &[Reference] {
    let before = |end: u64| section.references.partition_point(|reference| reference.offset < end);
    &section.references[before(offset)..before(offset + size)]
}

fn instructions(format: &Format, section: &Section, labels: &BTreeSet<u64>) -> Vec<Unit> {
    let (isa, step) = (format.description(), format.code_alignment());
    let mut units = Vec::new();
    let mut islands = section.islands.iter().peekable();
    let mut offset = 0;
    while offset < section.size() {
        if let Some(island) = islands.next_if(|island| island.start <= offset) {
            offset = offset.max(island.end);
            continue;
        }
        let label = labels.range(offset + 1..).next().copied().unwrap_or(u64::MAX);
        let end = islands.peek().map_or(section.size(), |island| island.start).min(label);
        let bytes = &section.bytes[offset as usize..end as usize];
        let (decoded, fixup) = match section.reference_at(offset).map(|reference| reference.patch) {
            Some(Patch::Instruction(fixup)) => {
                let instruction = &isa[fixup.instruction];
                let fields = instruction
                    .read_word(bytes, isa.big_endian)
                    .map(|word| instruction.fields_of(word));
                (
                    fields.map(|fields| Decoded { instruction: fixup.instruction, fields }),
                    Some(fixup),
                )
            }
            Some(datum) => {
                offset += format.patch_bytes(datum) as u64;
                continue;
            }
            None => (format.instruction_decoder().decode(isa, bytes), None),
        };
        let Some(decoded) = decoded else {
            offset = end.min(offset + step);
            continue;
        };
        let size = isa[decoded.instruction].bytes.into();
        units.push(Unit {
            offset,
            size,
            what: What::Instruction(Use { decoded, fixup, distance: None }),
        });
        offset += size;
    }
    units
}
