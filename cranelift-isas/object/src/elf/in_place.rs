//! Addends that lie in the bytes which a relocation patches, as in ELF's REL tables.
//!
//! A branch holds the target that it would have at address zero, which takes in any bias of the
//! program counter. Anything else holds the addend itself, as a signed number. A high part whose
//! field is too narrow for that holds only the upper bits, and the next low part in the table has
//! the rest.

use super::ElfError;
use crate::{Format, Object, Patch, Place, Reference, Section};
use ccgen_model::{Relocation, signed};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

fn function<'a>(format: &'a Format, patch: Patch) -> Option<&'a Relocation> {
    let Patch::Instruction(fixup) = patch else { return None };
    Some(&format.description().relocations[fixup.relocation?.index()])
}

/// The number of bits in the number that a patch's bytes hold.
fn width(format: &Format, patch: Patch) -> u8 {
    let isa = format.description();
    let bits = match (patch, function(format, patch)) {
        (Patch::Address(_) | Patch::Distance(_), _) => format.patch_bytes(patch) as u8 * 8,
        (_, Some(function)) => function.graph[function.value].width,
        (Patch::Instruction(fixup), None) => isa[fixup.instruction].graph[fixup.operand].width,
    };
    bits.min(isa.address_width)
}

/// The number that a patch's bytes hold.
fn held(format: &Format, patch: Patch, bytes: &[u8]) -> Option<i64> {
    let isa = format.description();
    let value = match patch {
        Patch::Instruction(fixup) => format.patcher_for(fixup)?.operand(isa, bytes)?,
        _ => {
            let datum = bytes.get(..format.patch_bytes(patch))?.iter();
            let join = |value: u64, &byte| value << 8 | u64::from(byte);
            if isa.big_endian { datum.fold(0, join) } else { datum.rfold(0, join) }
        }
    };
    Some(signed(value.into(), width(format, patch)) as i64)
}

/// Makes a patch's bytes hold the low bits of `value`, if they can.
fn hold(format: &Format, patch: Patch, bytes: &mut [u8], value: i64) -> bool {
    let Patch::Instruction(fixup) = patch else {
        format.store(value as u64, &mut bytes[..format.patch_bytes(patch)]);
        return true;
    };
    let (isa, width) = (format.description(), width(format, patch));
    format.patcher_for(fixup).is_some_and(|it| it.set_operand(isa, bytes, value as u128, width))
}

/// Takes the number out of a patch's bytes, and leaves them as an assembler does for RELA.
pub(super) fn take(format: &Format, patch: Patch, bytes: &mut [u8]) -> i64 {
    let value = held(format, patch, bytes).unwrap_or(0);
    match patch {
        Patch::Instruction(fixup) => {
            let isa = format.description();
            format.patcher_for(fixup).inspect(|it| it.clear(isa, bytes));
        }
        _ => bytes[..format.patch_bytes(patch)].fill(0),
    }
    value
}

/// Gives the high and the low parts among a table's references their whole addends. They are in
/// the table's order, each with its ELF number and the number that its bytes held.
pub(super) fn join_parts(format: &Format, table: &mut [(u32, Reference)]) {
    let layout = &format.description().platform.elf_layout;
    let mut next = FxHashMap::<(u32, usize), Reference>::default();
    // For each kind of low part and each symbol, the addends of its high parts by their low bits.
    let mut highs = FxHashMap::<(u32, usize), BTreeMap<i64, i64>>::default();
    for (number, reference) in table.iter_mut().rev() {
        if let Some(low) = layout.low_part(*number) {
            let rest = next.get(&(low, reference.symbol));
            let shift =
                rest.map_or(upper_shift(format, reference.patch), |it| width(format, it.patch));
            let rest = rest.map_or(0, |it| it.addend);
            reference.addend = reference.addend.unbounded_shl(shift.into()).wrapping_add(rest);
            highs.entry((low, reference.symbol)).or_default().insert(rest, reference.addend);
        }
        next.insert((*number, reference.symbol), *reference);
    }
    // The upper bits change nothing in a low part, but the linker checks by them that it fits a
    // high part. One high part may serve several, which then lie near it.
    for (number, reference) in table {
        let Some(highs) = highs.get(&(*number, reference.symbol)) else { continue };
        let (own, bits) = (reference.addend, width(format, reference.patch));
        let around = [highs.range(..=own).next_back(), highs.range(own..).next()];
        let ends = [highs.first_key_value(), highs.last_key_value()];
        let steps = around
            .into_iter()
            .chain(ends)
            .flatten()
            .map(|(_, &whole)| (signed(own.wrapping_sub(whole) as u128, bits) as i64, whole));
        let nearest = steps.min_by_key(|step| step.0.unsigned_abs());
        reference.addend = nearest.map_or(own, |(step, whole)| whole.wrapping_add(step));
    }
}

/// How many bits of an address lie below those of a high part.
fn upper_shift(format: &Format, patch: Patch) -> u8 {
    let bits =
        function(format, patch).and_then(|it| it.bits_read(format.description().address_width));
    bits.map_or(0, |(_, highest)| (highest + 1).saturating_sub(width(format, patch)))
}

/// For each high part among a section's references, the index of a low part with its addend.
fn low_parts(format: &Format, section: &Section) -> Vec<Option<usize>> {
    let layout = &format.description().platform.elf_layout;
    if layout.low_parts.is_empty() {
        return vec![None; section.references.len()];
    }
    let mut numbers = FxHashMap::default();
    let keys = section.references.iter().map(|it| {
        (*numbers.entry(it.patch).or_insert_with(|| format.number(it.patch)), it.symbol, it.addend)
    });
    let keys = Vec::from_iter(keys);
    let places = FxHashMap::from_iter(keys.iter().zip(0..));
    let low = |&(number, symbol, addend): &(Option<u32>, usize, i64)| {
        places.get(&(Some(layout.low_part(number?)?), symbol, addend)).copied()
    };
    keys.iter().map(low).collect()
}

/// The order in which a table lists a section's references: each high part right before its low
/// part or, if it has none, where it cannot be taken for another's.
pub(super) fn order(format: &Format, section: &Section) -> Vec<usize> {
    let (layout, lows) = (&format.description().platform.elf_layout, low_parts(format, section));
    let mut order = Vec::from_iter(0..lows.len());
    if !layout.low_parts.is_empty() {
        let is_high = |at: usize| {
            format.number(section.references[at].patch).and_then(|it| layout.low_part(it)).is_some()
        };
        order.sort_by_cached_key(|&at| match lows[at] {
            Some(low) => (low, false),
            None => (if is_high(at) { usize::MAX } else { at }, true),
        });
    }
    order
}

/// Puts an addend into a patch's bytes, and says whether a reader will get the same address.
fn put(format: &Format, patch: Patch, bytes: &mut [u8], addend: i64, low: Option<Patch>) -> bool {
    let isa = format.description();
    let is_high = format.number(patch).and_then(|it| isa.platform.elf_layout.low_part(it));
    let (shift, rest) = match low {
        Some(low) => (width(format, low), signed(addend as u128, width(format, low)) as i64),
        None => (is_high.map_or(0, |_| upper_shift(format, patch)), 0),
    };
    if !hold(format, patch, bytes, addend.wrapping_sub(rest).unbounded_shr(shift.into())) {
        return false;
    }
    // A function of the address's low bits does not see what is lost above them.
    let read = function(format, patch).and_then(|it| it.bits_read(isa.address_width));
    let seen = read.map_or(isa.address_width, |(_, highest)| highest + 1);
    held(format, patch, bytes).is_some_and(|value| {
        let lost = value.unbounded_shl(shift.into()).wrapping_add(rest) ^ addend;
        lost.trailing_zeros() >= seen.into()
    })
}

/// The object with each addend in its place. A reference whose addend has no room there gets a
/// label of its own, if it is certain where its symbol is.
pub(super) fn stow(format: &Format, object: &Object) -> Result<Object, ElfError> {
    let mut stowed = object.clone();
    for (index, section) in object.sections.iter().enumerate() {
        let lows = low_parts(format, section);
        for (at, reference) in section.references.iter().enumerate() {
            let &Reference { patch, offset, addend, .. } = reference;
            let bytes = &mut stowed.sections[index].bytes[offset as usize..];
            let written =
                reference.partner.map_or(addend, |_| section.addend_past_partner(reference));
            if put(format, patch, bytes, written, lows[at].map(|it| section.references[it].patch)) {
                continue;
            }
            let symbol = &object.symbols[reference.symbol];
            let is_certain = !symbol.binding.is_weak() && reference.partner.is_none();
            match symbol.place {
                Place::Section(home, start) if is_certain && put(format, patch, bytes, 0, None) => {
                    let symbol = stowed.add_label(home, start.wrapping_add_signed(addend));
                    stowed.sections[index].references[at] =
                        Reference { symbol, addend: 0, ..*reference };
                }
                _ => {
                    let (symbol, section) = (symbol.name.clone(), section.name.clone());
                    return Err(ElfError::AddendTooLarge { symbol, addend, section, offset });
                }
            }
        }
    }
    Ok(stowed)
}
