//! Dividing a section into instructions and data, and finding the places that need labels.

use super::instruction::{Speller, Use};
use ccgen_model::Decoded;
use ccgen_object::{Format, Patch, Reference, Section, SectionKind};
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
