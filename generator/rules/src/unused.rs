//! Says why each instruction that no rule and no glue holds is of no use, and what would change that.
//! The tables that are made later may yet use it, as a short form or a fusion.

use crate::Rule;
use crate::forms::{Forms, Split};
use ccgen_model::InstructionId;
use ccgen_tables::{FormId, Input, Source, Yield};
use rustc_hash::FxHashSet;

/// The forms to which a rule gives each operand once. One that has an operand twice shows only a
/// special case of what it does.
pub fn general_forms(rule: &Rule) -> impl Iterator<Item = FormId> {
    let repeats = |inputs: &[Source], at: usize| {
        matches!(inputs[at], Source::Operand(_)) && inputs[..at].contains(&inputs[at])
    };
    let steps = rule.code.iter();
    steps
        .filter(move |it| !(0..it.inputs.len()).any(|at| repeats(&it.inputs, at)))
        .map(|it| it.form)
}

fn why_unused(
    forms: &Forms,
    split: &Split,
    own: &[FormId],
    candidates: &FxHashSet<FormId>,
) -> String {
    let instruction = &forms.isa[split.instruction];
    let any = |test: &dyn Fn(FormId) -> bool| own.iter().any(|&id| test(id));
    let is_partial = |id: FormId| {
        let behaviour = forms.behaviour(id);
        let only_computes = forms[id].yields == Yield::Register && !forms[id].loads;
        only_computes && behaviour.terms.value(behaviour.undefined).is_none()
    };
    // A form with the zero register for an operand may be a mere copy or a constant.
    let registers =
        |id: FormId| forms[id].inputs.iter().filter(|it| matches!(it, Input::Register(_))).count();
    let most = own.iter().map(|&id| registers(id)).max();
    let is_beaten = |id| Some(registers(id)) == most && candidates.contains(&id);
    let reason = match forms.unfit[split.instruction.index()] {
        _ if instruction.traits.assembly_only => {
            "it is marked `[assembly only]`; without that, it would be considered"
        }
        _ if own.first().is_some_and(|&id| is_partial(id) && !candidates.contains(&id)) => {
            "it faults or is undefined for some operands that a program may give it; it would be used if it gave any result for those"
        }
        _ if instruction.effects.is_empty() => {
            "its behaviour is empty, which does not prove that it does nothing; with `[cycles]`, `[fence]` or `[trap]` it would have a job"
        }
        _ if split.cases.is_empty() => {
            "no operands satisfy its encoding's conditions; see its `[select when]` and `[undefined when]`"
        }
        _ if any(&|id| {
            forms.behaviour(id).jump.is_some()
                && !forms[id].outputs.is_empty()
                && !matches!(forms.behaviour(id).jump, Some((None, _)))
        }) =>
        {
            "it both branches and writes a register; it would be used if a sum and a branch in a row did just the same"
        }
        _ if any(&|id| {
            forms.behaviour(id).is_for_vectors
                && forms[id].outputs.len() + usize::from(forms[id].stores) == 1
        }) =>
        {
            "what it does to vectors is no operation of Cranelift's on whole registers, nor a usual fusion of them; a hand-written rule can still choose it"
        }
        _ if any(&|id| forms[id].outputs.len() + usize::from(forms[id].stores) > 1) => {
            "it has several effects; it would be used if two instructions in a row did just the same"
        }
        _ if any(&is_beaten) => {
            "other instructions do the same at no more cost; it would be used if it were shorter, or were the only one"
        }
        Some(unfit) if own.is_empty() => unfit,
        _ if !any(&|id| forms.has_registers(id)) => {
            "it needs a register that holds no ordinary value, such as the stack pointer; it would be used as a shorter form of another instruction"
        }
        _ if any(&|id| matches!(forms.behaviour(id).jump, Some((None, _)))) => {
            "other jumps, calls and returns were chosen; it would be if it were shorter, or reached further"
        }
        _ if any(&|id| forms.behaviour(id).jump.is_some() && forms.target(id).is_none()) => {
            "it branches on a condition to an address in a register, which compiled code never needs; with a distance in a field it would be used"
        }
        _ if any(&|id| forms.reads_flags(id)) => {
            "it reads flags or special registers; it would be used if one instruction set those to a comparison of registers"
        }
        _ if own.iter().all(|&id| forms[id].yields == Yield::Flags) => {
            "it writes only flags or special registers; it would be used if a branch or a selection read those as a comparison"
        }
        _ if any(&|id| forms[id].loads && forms.target(id).is_some()) => {
            "it loads from beside the code, where compiled code keeps no constants"
        }
        _ => {
            "its behaviour is neither a Cranelift operation nor a tree of up to 8 of them on whole registers; a hand-written rule can still choose it"
        }
    };
    reason.into()
}

/// The instructions that are not `used`, with the reason for each. The `candidates` gave a rule
/// for all their operands, whether or not it was kept.
pub fn unused(
    forms: &Forms,
    splits: &[Split],
    candidates: &FxHashSet<FormId>,
    used: &FxHashSet<InstructionId>,
) -> Vec<(InstructionId, String)> {
    let mut forms_of = vec![Vec::new(); splits.len()];
    forms.ids().for_each(|id| forms_of[forms[id].instruction.index()].push(id));
    let unused =
        splits.iter().zip(forms_of).filter(|(split, _)| !used.contains(&split.instruction));
    let reason = |split: &Split, own: &[FormId]| why_unused(forms, split, own, candidates);
    unused.map(|(split, own)| (split.instruction, reason(split, &own))).collect()
}
