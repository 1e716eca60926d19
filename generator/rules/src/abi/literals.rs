//! Finds the load with which code reads constants and addresses from a literal pool.

use super::control::Control;
use crate::forms::inverses::over_group;
use crate::forms::{Forms, is_code_address, span};
use ccgen_ir::Ty;
use ccgen_model::{BinaryOp, Expr, ExprId, Fixup};
use ccgen_tables::{BankId, Form, FormId, Input, LITERAL_BYTES, Target, Yield};

/// A load that reaches less far would need a pool every few instructions.
const LEAST_REACH: u32 = 248;
/// A pool this far away costs nothing to place, so the search ends here.
const MOST_REACH: u32 = 1 << 14;

/// A load from beside the code.
pub struct LiteralLoad {
    pub base: FormId,
    /// That form, with a target in the place of its immediate.
    pub form: Form,
    pub pc_alignment: u32,
    pub reach: u32,
}

fn as_literal_load(forms: &Forms, id: FormId) -> Option<LiteralLoad> {
    let (form, behaviour) = (&forms[id], forms.behaviour(id));
    let ([Input::Immediate(group)], [output]) = (&form.inputs[..], &form.outputs[..]) else {
        return None;
    };
    let Expr::Memory(address) = behaviour.terms[behaviour.result?].expr else { return None };
    let (mut terms, reads) = (behaviour.terms.clone(), behaviour.terms.reads(address));
    let is_plain = form.yields == Yield::Register
        && !form.stores
        && forms.is_usable(id)
        && forms.bank(output.register) == BankId::GENERAL
        && terms.value(behaviour.undefined) == Some(0);
    (is_plain && reads.pc && !reads.state).then_some(())?;

    let width = terms.width(address);
    let mut distance = [address];
    terms.substitute(&mut distance, |terms, id| {
        (terms[id].expr == Expr::Pc).then(|| terms.constant(0, terms.width(id)))
    });
    let pc = terms.node(Expr::Pc, width);
    let is_aligned = is_code_address(forms.isa, &mut terms, pc);
    let pc_alignment = [1, 2, LITERAL_BYTES].into_iter().find(|&unit| {
        let start = terms.with_constant(BinaryOp::And, pc, !u128::from(unit - 1));
        let moved = terms.binary(BinaryOp::Add, start, distance[0]);
        terms.graph.proves(Some(is_aligned), &[(address, moved)])
    })?;

    let condition = terms.all(behaviour.constraints.clone());
    let inverse = over_group(forms.inverses.get(&terms, &distance, condition)?, group);
    // At least one instruction stands between a load and its pool.
    let instruction = forms.instruction(id);
    let nearest = u32::from(instruction.bytes) + forms.isa.code_alignment() as u32;
    let step = pc_alignment.max(forms.isa.code_alignment() as u32).min(LITERAL_BYTES);
    let distances = (nearest.next_multiple_of(step)..=MOST_REACH).step_by(step as usize);
    let reach = distances.take_while(|&it| inverse.admits(it.into())).last()?;

    let mut nodes = instruction.graph.nodes.iter();
    let operand: ExprId =
        nodes.find_map(|node| if let Expr::Memory(at) = node.expr { Some(at) } else { None })?;
    let fixup = Fixup { instruction: form.instruction, operand, relocation: None };
    let target =
        Target { fixup, relative: false, region: Default::default(), reach: (*inverse).clone() };
    let form = Form { inputs: vec![Input::Target(target)], ..form.clone() };
    Some(LiteralLoad { base: id, form, pc_alignment, reach })
}

/// The load that reaches furthest, if the machine can have pools at all. They hold 32-bit words,
/// code must be able to jump over one, and nothing may be put into scheduled code.
pub fn find_literal_load(forms: &Forms, control: &Control) -> Option<LiteralLoad> {
    let isa = forms.isa;
    let is_exposed = isa.pipeline.bundle_field.is_some()
        || isa.instructions.iter().any(|it| it.timing.result_delay + it.timing.branch_delay > 0);
    (forms.datapath.word == Ty::I32 && !is_exposed).then_some(())?;
    let jump = forms.target(*control.jumps.first()?).filter(|target| target.relative)?;
    // The span counts both ways, and a pool is no longer than the reach.
    let longest_pool = 1 << span(jump).clamp(2, 20) >> 2;
    let loads = forms.ids().filter_map(|id| as_literal_load(forms, id));
    let best = loads.min_by_key(|it| (std::cmp::Reverse(it.reach), forms.cost(it.base)))?;
    Some(LiteralLoad { reach: best.reach.min(longest_pool), ..best })
        .filter(|it| it.reach >= LEAST_REACH)
}
