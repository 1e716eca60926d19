//! Loads and stores of vector registers, and of their lowest lane.

use crate::forms::Forms;
use crate::patterns::{Fill, Lifter, rule_for, specialised};
use crate::prove::{proved, width_of};
use crate::rule::Rule;
use ccgen_ir::{Lane, LaneOp, LoadKind, Op, StoreKind, Ty};
use ccgen_model::Expr;
use ccgen_tables::{BankId, FormId};
use rayon::prelude::*;

/// The rule for a form if it moves a whole register, or else if it does `op` with a scalar in memory.
fn proposed(forms: &Forms, id: FormId, ty: Ty, op: Option<LaneOp>) -> Option<Rule> {
    let (behaviour, word) = (forms.behaviour(id), forms.datapath.word);
    let terms = &behaviour.terms;
    let read = terms.graph.nodes.iter().find_map(|node| {
        if let Expr::Memory(address) = node.expr { Some((address, node.width)) } else { None }
    });
    let (address, bits) = behaviour.store.map(|it| (it.address, terms.width(it.value))).or(read)?;
    // Narrower lanes have no type of their own, and seldom go to memory alone.
    let lane = Lane::of(bits.into())
        .filter(|&it| it >= Lane::B32 && it.scalar() <= word && bits < width_of(ty));
    let scalar = op.zip(lane).map(|(op, lane)| (Op::Lanes(op, lane), lane.scalar()));
    let is_whole = op.is_none() && bits == width_of(ty);
    (behaviour.is_alike_in_parts && (is_whole || scalar.is_some())).then_some(())?;
    let mut lifter = Lifter::new(terms.clone(), behaviour.constraints.clone(), word);
    let address = lifter.value(address, word, Fill::Any)?;
    let builder = &mut lifter.builder;
    let root = if let Some(store) = behaviour.store {
        let operand = terms.graph.reachable([store.value]).into_iter().find_map(|id| {
            if let Expr::Param(number) = terms[id].expr { Some(number) } else { None }
        });
        let mut value = builder.node(Op::Param, ty, &[], operand?.into());
        if let Some((op, scalar)) = scalar {
            let lowest = builder.constant(Ty::I32, 0);
            value = builder.node(op, scalar, &[value, lowest], 0);
        }
        builder.node(Op::Store(StoreKind::Full), builder[value].ty, &[value, address], 0)
    } else {
        let loaded =
            builder.node(Op::Load(LoadKind::Full), scalar.map_or(ty, |it| it.1), &[address], 0);
        scalar.map_or(loaded, |(op, _)| builder.node(op, ty, &[loaded], 0))
    };
    rule_for(forms, id, &mut lifter, root)
}

/// The rules of the forms that load or store a register of `bank`.
pub fn accesses(forms: &Forms, bank: BankId, ty: Ty) -> Vec<Rule> {
    let of_form = |&id: &FormId| {
        let ops: &[_] = match (forms[id].loads, forms[id].stores) {
            (true, false) => &[None, Some(LaneOp::Splat), Some(LaneOp::ScalarToVector)],
            (false, true) => &[None, Some(LaneOp::Extractlane)],
            _ => &[],
        };
        let suited = ops.iter().filter(|op| ty.bytes() <= 16 || op.is_none_or(LaneOp::is_local));
        let all = suited.filter_map(|&op| proposed(forms, id, ty, op));
        Vec::from_iter(
            all.flat_map(|rule| specialised(forms, rule)).filter_map(|rule| proved(forms, rule)),
        )
    };
    let is_plain = |&id: &FormId| {
        forms.has_registers(id)
            && forms.operands(id).any(|operand| forms.bank(operand) == bank)
            && !forms.reads_flags(id)
            && !forms.instruction(id).traits.atomic
    };
    let mut rules: Vec<Rule> =
        Vec::from_iter(forms.ids().filter(is_plain)).par_iter().flat_map_iter(of_form).collect();
    // The back end knows of one alignment, so an access that needs more than another of its kind goes.
    let least = |op| {
        rules
            .iter()
            .filter(|it| it.pattern.top().op == op)
            .map(|it| it.vector_alignment)
            .filter(|&it| it > 0)
            .min()
    };
    let needed = least(Op::Load(LoadKind::Full)).max(least(Op::Store(StoreKind::Full)));
    rules.retain(|rule| rule.vector_alignment <= needed.unwrap_or(0) && !rule.needs_alignment);
    rules
}
