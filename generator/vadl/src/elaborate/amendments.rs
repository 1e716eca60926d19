//! What an extension changes in the instruction sets before it: `annotate`, `remove`, and the
//! instructions that give way to its own.
//!
//! These act on the syntax, and only for the chosen instruction set, so all later work sees
//! definitions as if they had been written that way.

use super::Elaborator;
use super::names::Names;
use crate::diagnostics::{Problem, Problems};
use crate::syntax::{Body, Definition, DefinitionId, Kind, Symbol, Syntax, Tree};
use ccgen_model::{Expr, Instruction};
use rustc_hash::FxHashMap;

fn is_instruction(definition: &Definition) -> bool {
    matches!(definition.body, Body::Instruction { .. } | Body::Pseudo { .. })
}

fn is_replaceable(definition: &Definition) -> bool {
    definition.annotations.iter().any(|it| it.known == Some("replaceable"))
}

/// Applies the amendments of the chosen instruction set and of its bases, in order.
pub fn amend(syntax: &mut Syntax, abi: Option<&str>, problems: &mut Problems) {
    // Elaboration reports whatever is wrong with the names.
    let Ok(names) = Names::new(syntax, abi, &mut Problems::default()) else { return };
    // Each name's definitions so far: an instruction's encoding and assembly share its name.
    let mut earlier = FxHashMap::<Symbol, Vec<DefinitionId>>::default();
    let mut removed = Vec::new();
    for &id in &names.members {
        let Definition { name, ref annotations, ref body, scope } = syntax.definitions[id];
        let same = earlier.entry(name.symbol).or_default();
        let is_part = |id: &DefinitionId| {
            matches!(syntax.definitions[*id].body, Body::Encoding(_) | Body::Assembly(_))
        };
        let target = same.iter().copied().find(|id| !is_part(id));
        let fault = |what: &str| {
            Problem::new(
                name.span,
                format!("no base has {what} `{}`", &syntax.symbols[name.symbol]),
            )
        };
        let removes = match (body, target.map(|id| &syntax.definitions[id])) {
            (Body::Annotate, _) => {
                let added = annotations.clone();
                match target {
                    Some(target) => syntax.definitions[target].annotations.extend(added),
                    None => problems.error(fault("a definition")),
                }
                syntax.definitions[id].body = Body::Ignored;
                continue;
            }
            (Body::Remove, old) => {
                if !old.is_some_and(is_instruction) {
                    problems.error(fault("an instruction"));
                }
                same.push(id);
                true
            }
            (_, old) => old.is_some_and(|old| is_replaceable(old) && old.scope != scope),
        };
        if removes {
            removed.push(name.symbol);
            same.drain(..).for_each(|old| syntax.definitions[old].body = Body::Ignored);
        }
        same.extend((!matches!(syntax.definitions[id].body, Body::Ignored)).then_some(id));
    }
    // A replaceable pseudo instruction goes with the instructions that it stands for.
    for id in names.members {
        let definition = &syntax.definitions[id];
        if let Body::Pseudo { body, .. } = definition.body
            && is_replaceable(definition)
            && lists_any(syntax, body, &removed)
        {
            for &part in &earlier[&definition.name.symbol] {
                syntax.definitions[part].body = Body::Ignored;
            }
        }
    }
}

/// Whether the body of a pseudo instruction lists an instruction with one of these names.
fn lists_any(syntax: &Syntax, body: Tree, names: &[Symbol]) -> bool {
    let mut pending = vec![body];
    while let Some(tree) = pending.pop().filter(|_| !names.is_empty()) {
        match syntax.parts(tree) {
            (Kind::Issue, &[callee, ..])
                if syntax.name(callee).is_some_and(|it| names.contains(&it.symbol)) =>
            {
                return true;
            }
            (Kind::Block | Kind::Let(..), parts) => pending.extend(parts),
            _ => {}
        }
    }
    false
}

impl Elaborator<'_> {
    /// Takes its encoding from each replaceable instruction whose words an extension's may match.
    /// `definitions` are those of the instructions so far.
    pub(super) fn give_way(&mut self, definitions: &[&Definition]) {
        let numbers = 0..definitions.len();
        let (yielding, firm): (Vec<_>, Vec<_>) =
            numbers.partition(|&at| is_replaceable(definitions[at]));
        let big_endian = self.isa.big_endian;
        let leading = |it: &Instruction| {
            let shift = if big_endian { 128 - 8 * u32::from(it.bytes) } else { 0 };
            (it.fixed_mask << shift, it.fixed_bits << shift)
        };
        for old in yielding {
            let (mask, bits) = leading(&self.isa.instructions[old]);
            let overlaps = |&new: &usize| {
                let other = leading(&self.isa.instructions[new]);
                definitions[new].scope != definitions[old].scope
                    && (bits ^ other.1) & mask & other.0 == 0
            };
            if firm[firm.partition_point(|&new| new < old)..].iter().any(overlaps) {
                let instruction = &mut self.isa.instructions[old];
                instruction.selected_when = Some(instruction.graph.push(Expr::Const(0), 1));
            }
        }
    }
}
