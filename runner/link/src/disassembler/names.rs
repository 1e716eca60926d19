//! How symbols and labels are written.

use crate::syntax::Syntax;
use crate::syntax::expression::quote;
use ccgen_object::{Binding, Object, Place};
use rustc_hash::{FxHashMap, FxHashSet};

pub(super) struct Names {
    /// The text of each symbol. Temporary ones in a section have none until they are labelled.
    symbols: Vec<String>,
    taken: FxHashSet<String>,
    labels: FxHashMap<(usize, u64), String>,
    next_label: usize,
}

/// A name as assembly writes it: in quotes, unless it can be mistaken for nothing else.
pub(super) fn spelt(syntax: &Syntax, name: &str) -> String {
    let is_plain = name.starts_with(|it: char| it.is_ascii_alphabetic() || it == '_' || it == '.')
        && name.chars().all(|it| it.is_ascii_alphanumeric() || matches!(it, '_' | '.' | '$'))
        && name != "."
        && !syntax.could_be_operand(name);
    if is_plain { name.to_owned() } else { quote(name.as_bytes()) }
}

impl Names {
    pub fn new(syntax: &Syntax, object: &Object) -> Self {
        let mut taken = FxHashSet::default();
        let mut symbols = vec![String::new(); object.symbols.len()];
        let mut copies = FxHashMap::<&str, usize>::default();
        for local in [false, true] {
            for (symbol, text) in object.symbols.iter().zip(&mut symbols) {
                let is_label = symbol.is_temporary() && matches!(symbol.place, Place::Section(..));
                if (symbol.binding == Binding::Local) != local || is_label {
                    continue;
                }
                // Local symbols may share a name in an object, but not in its text.
                let mut name = symbol.name.clone();
                while !taken.insert(name.clone()) && local {
                    let count = copies.entry(&symbol.name).or_default();
                    *count += 1;
                    name = format!("{}.{count}", symbol.name);
                }
                *text = spelt(syntax, &name);
            }
        }
        Self { symbols, taken, labels: FxHashMap::default(), next_label: 0 }
    }

    /// Gives a place a label: that of `symbol`, or a new one.
    pub fn add_label(&mut self, section: usize, offset: u64, symbol: Option<usize>) {
        let name = symbol.map(|symbol| self.symbols[symbol].clone()).unwrap_or_else(|| {
            loop {
                self.next_label += 1;
                let name = format!(".L{}", self.next_label);
                if !self.taken.contains(&name) {
                    break name;
                }
            }
        });
        self.labels.insert((section, offset), name);
    }

    pub fn label(&self, section: usize, offset: u64) -> Option<&str> {
        self.labels.get(&(section, offset)).map(String::as_str)
    }

    /// The text of a symbol, unless it is only a label.
    pub fn symbol(&self, index: usize) -> Option<&str> {
        Some(self.symbols[index].as_str()).filter(|text| !text.is_empty())
    }
}
