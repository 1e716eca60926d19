//! The object's symbols, and the references to them.

use super::Fault;
use super::layout::{Output, Unfinished};
use super::values::{Meaning, Values};
use ccgen_model::RelocationKind;
use ccgen_object::{Binding, Format, Object, Place, Reference, SectionKind, Symbol};
use rustc_hash::FxHashMap;

pub(super) fn finish(
    format: &Format,
    values: &Values,
    mut output: Output,
) -> Result<Object, Vec<Fault>> {
    let mut faults = std::mem::take(&mut output.faults);
    let mut references = std::mem::take(&mut output.references);
    references.retain_mut(|it| {
        check(format, values, &output, it).map_err(|why| faults.push((it.line, why))).is_ok()
    });
    references.sort_by_key(|it| (it.section, it.reference.offset));
    pair(format, values, &mut references, &mut faults);
    if !faults.is_empty() {
        return Err(faults);
    }

    let mut used = vec![false; values.meanings.len()];
    references.iter().for_each(|it| used[it.reference.symbol] = true);
    let mut symbols = Vec::new();
    let mut numbers = vec![0; used.len()];
    for (index, declaration) in values.declarations.iter().enumerate() {
        let is_shared = declaration.global || declaration.weak;
        let place = match values.meanings[index] {
            Meaning::Constant(value) => Place::Absolute(value as u64),
            Meaning::At { section, offset } => Place::Section(section, offset),
            Meaning::External if used[index] || is_shared => Place::Undefined,
            _ => continue,
        };
        let binding = match is_shared || place == Place::Undefined {
            true => Binding::shared(declaration.weak, declaration.hidden),
            false => Binding::Local,
        };
        let (name, size) = (declaration.name.clone(), output.symbol_sizes[index]);
        let symbol = Symbol { name, binding, kind: declaration.kind, place, size };
        if used[index] || !symbol.is_temporary() {
            numbers[index] = symbols.len();
            symbols.push(symbol);
        }
    }
    for Unfinished { section, reference, .. } in references {
        output.sections[section]
            .references
            .push(Reference { symbol: numbers[reference.symbol], ..reference });
    }
    Ok(Object { sections: output.sections, symbols })
}

fn check(
    format: &Format,
    values: &Values,
    output: &Output,
    unfinished: &mut Unfinished,
) -> Result<(), String> {
    let (section, reference) = (&output.sections[unfinished.section], &mut unfinished.reference);
    let declaration = &values.declarations[reference.symbol];
    if declaration.defined.is_none() && declaration.name.starts_with(".L") && !declaration.global {
        return Err(format!("undefined label `{}`", declaration.written()));
    }
    if section.kind == SectionKind::Zeros {
        return Err(format!("`{}` can hold only zeros", section.name));
    }
    if let Some(number) = unfinished.number {
        let bytes = section.bytes.get(reference.offset as usize..).unwrap_or_default();
        let patch =
            format.patch(number, bytes).filter(|&patch| format.patch_bytes(patch) <= bytes.len());
        reference.patch =
            patch.ok_or(format!("relocation {number} does not apply to what is at that place"))?;
    }
    Ok(())
}

/// Finds the first part of each paired relocation: the one that its symbol labels, as GNU as has
/// it, or else the latest one of the same symbol.
fn pair(format: &Format, values: &Values, references: &mut [Unfinished], faults: &mut Vec<Fault>) {
    let is_first = |it: &Reference| {
        matches!(
            format.function_kind(it.patch),
            Some(RelocationKind::Relative | RelocationKind::GlobalOffset)
        )
    };
    let firsts = references.iter().filter(|it| is_first(&it.reference));
    let by_place: FxHashMap<_, _> =
        firsts.map(|it| ((it.section, it.reference.offset), it.reference)).collect();
    let mut latest = FxHashMap::default();
    for Unfinished { line, section, reference, .. } in references {
        let key = (*section, reference.symbol, reference.addend);
        if is_first(reference) {
            latest.insert(key, *reference);
        }
        if reference.partner.is_some()
            || format.function_kind(reference.patch) != Some(RelocationKind::Paired)
        {
            continue;
        }
        let label = values.offset_in(*section, reference.symbol);
        let labelled = label.and_then(|offset| by_place.get(&(*section, offset)));
        // An addend on the label is added to the first part's own.
        let labelled = labelled.map(|it| (it, it.addend.wrapping_add(reference.addend)));
        let same_symbol = latest.get(&key).map(|it| (it, it.addend));
        let found =
            if reference.addend == 0 { labelled.or(same_symbol) } else { same_symbol.or(labelled) };
        match found {
            Some((first, addend)) => {
                let (symbol, partner) = (first.symbol, Some(first.offset));
                *reference = Reference { symbol, addend, partner, ..*reference }
            }
            None => faults.push((
                *line,
                "this needs the label of the instruction that holds the other part of the address"
                    .into(),
            )),
        }
    }
}
