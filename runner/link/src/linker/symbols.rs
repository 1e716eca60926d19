//! Which definition each name stands for.

use super::layout::Layout;
use super::{Input, LinkError};
use ccgen_object::{Binding, Format, Object, Place, Section, SectionKind, Symbol, SymbolKind};
use rustc_hash::FxHashMap;

/// The index of an input, and of one of its symbols.
pub(super) type SymbolId = (usize, usize);

/// What a name that every object can see stands for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Global {
    Defined(SymbolId),
    /// An address that the linker defines.
    Provided(u64),
}

pub(super) struct Globals(FxHashMap<String, Global>);

/// The size of a symbol that names zeros.
fn zeroed_size(object: &Object, symbol: usize) -> Option<u64> {
    let Symbol { place: Place::Section(section, _), size, .. } = object.symbols[symbol] else {
        return None;
    };
    (object.sections[section].kind == SectionKind::Zeros).then_some(size)
}

impl Globals {
    pub fn collect(inputs: &[Input], errors: &mut Vec<LinkError>) -> Self {
        let mut found = FxHashMap::<String, SymbolId>::default();
        for (input, Input { name, object }) in inputs.iter().enumerate() {
            for (index, symbol) in object.symbols.iter().enumerate() {
                if symbol.binding == Binding::Local || symbol.place == Place::Undefined {
                    continue;
                }
                let holder = found.entry(symbol.name.clone()).or_insert((input, index));
                let held = &inputs[holder.0].object;
                if *holder == (input, index) {
                    continue;
                }
                if held.symbols[holder.1].binding.is_weak() {
                    // A common symbol is read as a weak one, and must have room for every user.
                    let sizes = zeroed_size(held, holder.1).zip(zeroed_size(object, index));
                    if !symbol.binding.is_weak() || sizes.is_some_and(|(old, new)| new > old) {
                        *holder = (input, index);
                    }
                } else if !symbol.binding.is_weak() {
                    let (symbol, first) = (symbol.name.clone(), inputs[holder.0].name.clone());
                    errors.push(LinkError::Duplicate { symbol, first, second: name.clone() });
                }
            }
        }
        Self(found.into_iter().map(|(name, id)| (name, Global::Defined(id))).collect())
    }

    /// Defines those of `names` that are used and undefined, in an object of their own.
    pub fn add_stubs(&mut self, format: &Format, inputs: &mut Vec<Input>, names: &[String]) {
        // Any call instruction can name an address that is aligned like this.
        let size = format.code_alignment().max(4);
        let mut section = Section { alignment: size, ..Section::new(".host", SectionKind::Code) };
        let mut symbols = Vec::new();
        for name in names {
            let mut all = inputs.iter().flat_map(|input| &input.object.symbols);
            if !self.0.contains_key(name)
                && all.any(|it| it.place == Place::Undefined && it.name == *name)
            {
                self.0.insert(name.clone(), Global::Defined((inputs.len(), symbols.len())));
                let (binding, kind) = (Binding::Global, SymbolKind::Function);
                let place = Place::Section(0, section.size());
                symbols.push(Symbol { name: name.clone(), binding, kind, place, size });
                section.grow_to(section.size() + size);
            }
        }
        if !symbols.is_empty() {
            section.add_island(0..section.size());
            let object = Object { sections: vec![section], symbols };
            inputs.push(Input { name: "the host".into(), object });
        }
    }

    /// Defines the linker's own symbols, except those that an object defines.
    pub fn provide(&mut self, symbols: &[(&str, u64)]) {
        for &(name, address) in symbols {
            self.0.entry(name.to_owned()).or_insert(Global::Provided(address));
        }
    }

    pub fn named(&self, name: &str) -> Option<Global> {
        self.0.get(name).copied()
    }

    pub fn resolve(&self, inputs: &[Input], id: SymbolId) -> Option<Global> {
        let symbol = &inputs[id.0].object.symbols[id.1];
        if symbol.binding == Binding::Local {
            Some(Global::Defined(id))
        } else {
            self.named(&symbol.name)
        }
    }

    /// The executable's symbol table.
    pub fn output_symbols(&self, inputs: &[Input], layout: &Layout) -> Vec<Symbol> {
        let mut symbols = Vec::new();
        for (input, Input { object, .. }) in inputs.iter().enumerate() {
            for (index, symbol) in object.symbols.iter().enumerate() {
                let id = (input, index);
                if symbol.is_temporary() || self.resolve(inputs, id) != Some(Global::Defined(id)) {
                    continue;
                }
                let place = match symbol.place {
                    Place::Section(section, offset) => layout.place(input, section, offset),
                    other => other,
                };
                symbols.push(Symbol { place, ..symbol.clone() });
            }
        }
        for &(name, address) in &layout.symbols {
            if let Some(Global::Provided(_)) = self.named(name) {
                let (binding, place) = (Binding::Global, Place::Absolute(address));
                symbols.push(Symbol { name: name.into(), binding, place, ..Symbol::default() });
            }
        }
        symbols
    }
}
