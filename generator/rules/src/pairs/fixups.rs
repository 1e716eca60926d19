//! Shares a compound's reference to a symbol out among its parts, which is all that a linker sees.

use ccgen_model::{
    Action, Expr, ExprId, FieldId, Fixup, Isa, Relocation, RelocationId, RelocationKind, Terms,
};
use ccgen_tables::{Input, Machine, Part, PartField, Source};

/// The relocation that gives `value`, which reads the symbol as parameter 0. It is made up if the
/// description has none.
fn relocation_for(isa: &mut Isa, terms: &mut Terms, value: ExprId) -> RelocationId {
    let is_same = |it: &Relocation| {
        let own = terms.import(&it.graph, &[it.value], |_, _| None)[0];
        it.kind == RelocationKind::Absolute
            && terms.width(own) == terms.width(value)
            && terms.graph.proves(None, &[(own, value)])
    };
    RelocationId::new(isa.relocations.iter().position(is_same).unwrap_or_else(|| {
        let (graph, roots) = terms.graph.extract([value]);
        let mut names = (0..).map(|number| format!("byte{number}"));
        let name = names.find(|name| isa.relocations.iter().all(|it| it.name != *name));
        let name = name.unwrap_or_default();
        isa.relocations.push(Relocation { name, graph, value: roots[0], ..Relocation::default() });
        isa.relocations.len() - 1
    }))
}

/// A part's share of a constant that is made from a symbol.
fn share_of_constant(isa: &mut Isa, fixup: Fixup, part: &Part) -> Option<Fixup> {
    let (field, computed) = part.fields.iter().enumerate().find_map(|(at, it)| match *it {
        PartField::Computed(id) => Some((FieldId::new(at), id)),
        _ => None,
    })?;
    let mut terms = Terms::default();
    let whole = match fixup.relocation.map(|id| &isa.relocations[id.index()]) {
        Some(it) => terms.import(&it.graph, &[it.value], |_, _| None)[0],
        None => terms.node(Expr::Param(0), isa.address_width),
    };
    let value = terms.import(&isa[fixup.instruction].graph, &[computed], |terms, node| {
        matches!(node.expr, Expr::Field(_)).then(|| terms.resize(whole, node.width, false))
    })[0];
    let is_whole = terms[value].expr == Expr::Param(0);
    let relocation = (!is_whole).then(|| relocation_for(isa, &mut terms, value));
    let graph = &mut isa.instructions[part.instruction.index()].graph;
    let known = graph.nodes.iter().position(|node| node.expr == Expr::Field(field));
    let operand =
        known.map_or_else(|| graph.push(Expr::Field(field), terms.width(value)), ExprId::new);
    Some(Fixup { instruction: part.instruction, operand, relocation })
}

/// The operand of a part that jumps to a place which its fields name.
fn share_of_target(isa: &Isa, part: &Part) -> Option<Fixup> {
    let instruction = &isa[part.instruction];
    let target = instruction.effects.iter().find_map(|effect| match effect.action {
        Action::Jump { target } => Some(target),
        _ => None,
    })?;
    let graph = &instruction.graph;
    let stateful = graph.dependents(|expr| matches!(expr, Expr::Register(..) | Expr::Memory(_)));
    let arms = if let Expr::Select(_, a, b) = graph[target].expr { vec![a, b] } else { Vec::new() };
    let mut places = [target].into_iter().chain(arms);
    let operand = places.find(|&it| !stateful[it.index()] && graph.fields_read(it) != 0)?;
    Some(Fixup { instruction: part.instruction, operand, relocation: None })
}

/// Fills in [`Part::fixups`], for every reference that compiled code makes through a compound.
pub fn share_fixups(machine: &mut Machine) {
    let Some(pairing) = &mut machine.pairing else { return };
    let first = machine.isa.instructions.len() - pairing.compounds.len();
    let inputs = machine.forms.iter().flat_map(|form| &form.inputs);
    let targets = inputs
        .filter_map(|it| if let Input::Target(it) = it { Some((it.fixup, true)) } else { None });
    let sources = machine.glue.address.iter().flat_map(|step| &step.inputs);
    let constants =
        sources.filter_map(|it| if let Source::Part(it) = it { Some((*it, false)) } else { None });
    for (fixup, is_target) in targets.chain(constants) {
        let Some(number) = fixup.instruction.index().checked_sub(first) else { continue };
        for part in pairing.compounds[number].iter_mut().flat_map(|it| &mut it.parts) {
            let share = match is_target {
                true => share_of_target(&machine.isa, part),
                false => share_of_constant(&mut machine.isa, fixup, part),
            };
            let new = share.map(|it| (fixup, it)).filter(|it| !part.fixups.contains(it));
            part.fixups.extend(new);
        }
    }
    // The linker must know of the operands that were added.
    let (isa, description) = (&machine.isa, &mut pairing.description);
    description.instructions = isa.instructions[..first].to_vec();
    description.platform = isa.platform.clone();
}
