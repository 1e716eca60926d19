//! The names by which assembly calls each register.

use super::Elaborator;
use super::names::contents;
use super::places::Place;
use super::registers::{Source, index_width};
use crate::diagnostics::Checked;
use crate::syntax::{Body, DefinitionId};
use ccgen_model::Register;

/// Where a name comes from. The first that a register has is printed.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    Preferred,
    Prefixed,
    AbiAlias,
    Own,
    Alias,
}

impl Elaborator<'_> {
    pub(super) fn name_registers(&mut self) {
        let syntax = self.syntax;
        let in_abi = self
            .names
            .abi
            .into_iter()
            .flat_map(|abi| &syntax.scopes[contents(syntax, abi)].definitions);
        let members = self.names.members.clone().into_iter().map(|id| (id, Rank::Alias));
        let mut names = Vec::new();
        for (id, rank) in members.chain(in_abi.map(|&id| (id, Rank::AbiAlias))) {
            match self.definition(id).body {
                Body::Register(_) => {
                    self.attempt(id, |this| this.names_from(id, Rank::Own, &mut names))
                }
                Body::Alias { .. } => {
                    self.attempt(id, |this| this.names_from(id, rank, &mut names))
                }
                _ => None,
            };
        }
        names.sort_by_key(|name| name.1);
        // Assembly may name the counter's register after it, but is never printed so.
        names.extend(self.counter_register.map(|(register, id)| {
            (register, Rank::Alias, self.spelling(self.definition(id).name.symbol).to_owned())
        }));
        let mut taken = rustc_hash::FxHashSet::default();
        for (Register { file, index }, _, name) in names {
            let list = &mut self.isa.files[file.index()].names[usize::from(index)];
            if taken.insert(name.clone()) || list.is_empty() {
                list.push(name);
            }
        }
        for part in 0..self.isa.files.len() {
            if let Some(whole) = self.isa.files[part].part_of {
                let printed = self.isa[whole]
                    .names
                    .iter()
                    .map(|names| Vec::from_iter(names.first().cloned()));
                self.isa.files[part].names = printed.collect();
            }
        }
        // Only an error leaves a register without a name, and its message may need one.
        let lists = self.isa.files.iter_mut().flat_map(|file| &mut file.names);
        lists.filter(|list| list.is_empty()).for_each(|list| list.push("?".to_owned()));
    }

    fn names_from(
        &mut self,
        id: DefinitionId,
        rank: Rank,
        names: &mut Vec<(Register, Rank, String)>,
    ) -> Checked<()> {
        let (definition, shape) = (self.definition(id), self.shape_of(id)?);
        let own = self.spelling(definition.name.symbol);
        let prefix = self.annotated_string(definition, "name prefix")?;
        let rank =
            if self.is_annotated(definition, "preferred alias") { Rank::Preferred } else { rank };
        let tree = match definition.body {
            Body::Register(ty) => ty.element,
            Body::Alias { target, .. } => target,
            _ => return Ok(()),
        };
        for number in 0..shape.count.unwrap_or(1) {
            self.charge(
                definition.name.span,
                4 + (own.len() + prefix.as_ref().map_or(0, String::len)) / 16,
            )?;
            let register = if let Source::File(file) = shape.source {
                Register { file, index: number as u16 }
            } else {
                let index =
                    self.build.constant(number.into(), index_width(shape.count.unwrap_or(1)));
                let place = self.element(id, index, tree)?.place;
                match self.register_at(&place) {
                    Some(register) if is_whole(&place) => register,
                    _ => continue,
                }
            };
            let suffix = shape.count.map_or(String::new(), |_| number.to_string());
            match &prefix {
                Some(prefix) if shape.count.is_some() => {
                    names.push((register, Rank::Prefixed, format!("{prefix}{suffix}")))
                }
                Some(prefix) => names.push((register, Rank::Prefixed, format!("{prefix}{own}"))),
                None => {}
            }
            names.push((register, rank, format!("{own}{suffix}")));
        }
        Ok(())
    }
}

fn is_whole(place: &Place) -> bool {
    match place {
        Place::Either { otherwise, .. } => is_whole(otherwise),
        _ => matches!(place, Place::Register { .. }),
    }
}
