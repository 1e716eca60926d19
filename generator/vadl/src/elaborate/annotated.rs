//! Reads the annotations of definitions.

use super::Elaborator;
use super::names::contents;
use crate::annotations::{KNOWN, Site, is_irrelevant};
use crate::diagnostics::{Checked, Problem};
use crate::syntax::{Annotation, Body, Definition, Tree};

impl Elaborator<'_> {
    /// Warns of annotations that mean nothing where they stand, and checks the others' values.
    pub(super) fn check_annotations(&mut self) {
        let names = &self.names;
        let in_abi = names
            .abi
            .iter()
            .flat_map(|&abi| &self.syntax.scopes[contents(self.syntax, abi)].definitions);
        let all = names.lineage.iter().chain(&names.members).chain(&names.abi).chain(in_abi);
        for definition in all.map(|&id| &self.syntax.definitions[id]) {
            if matches!(definition.body, Body::Ignored) {
                continue;
            }
            let site = Site::of(&definition.body);
            for Annotation { name, known, values } in &definition.annotations {
                let words = &self.syntax.symbols[name.symbol];
                let fault = |what: &str| {
                    Problem::new(name.span, format!("the annotation `{words}` {what}"))
                };
                match KNOWN.iter().find(|entry| entry.1 == site && Some(entry.0) == *known) {
                    Some(&(_, _, least, most)) if values.len() < least || values.len() > most => {
                        let wanted = if values.len() < least { least } else { most };
                        let plural = if wanted == 1 { "" } else { "s" };
                        self.problems.error(fault(&format!("takes {wanted} value{plural}")));
                    }
                    Some(_) => {}
                    None if is_irrelevant(words) || self.problems.has_enough_warnings() => {}
                    None if known.is_some() => {
                        self.problems.warn(fault("means nothing here, and is ignored"))
                    }
                    None => {
                        let fitting =
                            KNOWN.iter().filter(|entry| entry.1 == site).map(|entry| entry.0);
                        self.problems
                            .warn(fault("is unknown, and is ignored").suggest(words, fitting));
                    }
                }
            }
        }
    }

    /// The values of each annotation with this name.
    pub(super) fn annotations<'d>(
        &self,
        definition: &'d Definition,
        name: &'static str,
    ) -> impl Iterator<Item = &'d [Tree]> + use<'d> {
        debug_assert!(KNOWN.iter().any(|entry| entry.0 == name));
        definition
            .annotations
            .iter()
            .filter(move |found| found.known == Some(name))
            .map(|found| &*found.values)
    }

    pub(super) fn is_annotated(&self, definition: &Definition, name: &'static str) -> bool {
        self.annotations(definition, name).next().is_some()
    }

    pub(super) fn annotation_value(
        &self,
        definition: &Definition,
        name: &'static str,
    ) -> Option<Tree> {
        self.annotations(definition, name).last()?.first().copied()
    }

    pub(super) fn annotated_number<T: TryFrom<i128>>(
        &mut self,
        definition: &Definition,
        name: &'static str,
    ) -> Checked<Option<T>> {
        self.annotation_value(definition, name).map(|tree| self.bounded(tree)).transpose()
    }

    pub(super) fn annotated_string(
        &mut self,
        definition: &Definition,
        name: &'static str,
    ) -> Checked<Option<String>> {
        self.annotation_value(definition, name).map(|tree| self.string(tree)).transpose()
    }

    pub(super) fn annotated_alignment<T: TryFrom<i128>>(
        &mut self,
        definition: &Definition,
    ) -> Checked<Option<T>> {
        let Some(tree) = self.annotation_value(definition, "alignment") else { return Ok(None) };
        if !self.bounded::<u16>(tree)?.is_power_of_two() {
            return Err(self.fault(tree, "an alignment is a power of two, in bytes"));
        }
        self.bounded(tree).map(Some)
    }

    /// A constant that fits in `T`.
    pub(super) fn bounded<T: TryFrom<i128>>(&mut self, tree: Tree) -> Checked<T> {
        let number = self.number(tree)?;
        let bits = 8 * size_of::<T>();
        number.try_into().map_err(|_| {
            self.fault(tree, format!("{number} is not an unsigned number of {bits} bits"))
        })
    }

    /// A constant string of one line.
    pub(super) fn string(&mut self, tree: Tree) -> Checked<String> {
        match self.evaluate_text(tree)?.literal() {
            Some(text) if !text.contains(char::is_control) => Ok(text.to_owned()),
            _ => Err(self.fault(tree, "this must be a constant string without control characters")),
        }
    }
}
