//! Dropping the sections that nothing uses.

use super::Input;
use super::symbols::{Global, Globals};
use ccgen_object::{Place, Section, SectionKind, Symbol};
use rustc_hash::FxHashSet;

/// A section such as `.text.name` holds one thing, and asks to be left out if that is unused.
fn is_optional(section: &Section) -> bool {
    let rest = section.name.strip_prefix(section.kind.default_name());
    section.kind != SectionKind::Unloaded && rest.is_some_and(|rest| rest.starts_with('.'))
}

/// Empties the optional sections that neither the others nor `entries` lead to.
pub(super) fn drop_unused(inputs: &mut [Input], entries: &[&str]) {
    let globals = Globals::collect(inputs, &mut Vec::new());
    let home = |symbol: Option<Global>| {
        let Global::Defined((input, index)) = symbol? else { return None };
        let Place::Section(section, _) = inputs[input].object.symbols[index].place else {
            return None;
        };
        Some((input, section))
    };
    let mut pending: Vec<_> = entries.iter().filter_map(|name| home(globals.named(name))).collect();
    for (input, Input { object, .. }) in inputs.iter().enumerate() {
        let sections = object.sections.iter().enumerate();
        let roots = sections.filter(|(_, it)| !is_optional(it) && it.kind != SectionKind::Unloaded);
        pending.extend(roots.map(|(index, _)| (input, index)));
    }
    let mut used = FxHashSet::default();
    while let Some((input, section)) = pending.pop() {
        if used.insert((input, section)) {
            let references = &inputs[input].object.sections[section].references;
            pending.extend(
                references
                    .iter()
                    .filter_map(|it| home(globals.resolve(inputs, (input, it.symbol)))),
            );
        }
    }
    for (input, Input { object, .. }) in inputs.iter_mut().enumerate() {
        let is_dropped =
            |index, section: &Section| is_optional(section) && !used.contains(&(input, index));
        for symbol in &mut object.symbols {
            if matches!(symbol.place, Place::Section(index, _) if is_dropped(index, &object.sections[index]))
            {
                *symbol = Symbol { name: ".Ldropped".into(), ..Symbol::default() };
            }
        }
        for (index, section) in object.sections.iter_mut().enumerate() {
            if is_dropped(index, section) {
                *section = Section::new(section.kind.default_name(), section.kind);
            }
        }
    }
}
