//! Says why each instruction that compiled code never holds is of no use.

use crate::forms::{Forms, Split};
use ccgen_model::InstructionId;
use ccgen_tables::{FormId, Yield};
use rustc_hash::FxHashSet;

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
    let reason = match forms.unfit[split.instruction.index()] {
        _ if own.first().is_some_and(|&id| is_partial(id) && !candidates.contains(&id)) => {
            "it faults or is undefined for some operands that a program may give it"
        }
        _ if any(&|id| candidates.contains(&id)) => {
            "other instructions do the same at no more cost; it can still replace one that is longer"
        }
        _ if instruction.effects.is_empty() => {
            "its behaviour is empty, which does not prove that it does nothing"
        }
        _ if split.cases.is_empty() => "no operands satisfy its encoding's conditions",
        Some(unfit) if own.is_empty() => unfit,
        _ if !any(&|id| forms.is_usable(id)) => "it needs a register that holds no ordinary value",
        _ if any(&|id| matches!(forms.behaviour(id).jump, Some((None, _)))) => {
            "other jumps, calls and returns were chosen"
        }
        _ if any(&|id| forms.behaviour(id).jump.is_some() && forms.target(id).is_none()) => {
            "it branches on a condition to an address in a register, which compiled code never needs"
        }
        _ if any(&|id| forms[id].outputs.len() + usize::from(forms[id].stores) > 1) => {
            "it has several effects; it can still replace neighbouring instructions that have the same"
        }
        _ if any(&|id| forms.reads_flags(id)) => {
            "it reads flags or special registers, and no one instruction sets those to a comparison"
        }
        _ if own.iter().all(|&id| forms[id].yields == Yield::Flags) => {
            "it writes only flags or special registers, and no instruction reads those as a comparison"
        }
        _ => {
            "its behaviour is neither a Cranelift operation nor a tree of up to 8 of them on whole registers"
        }
    };
    reason.into()
}

/// The instructions that are not `used`, with the reason for each. The `candidates` gave a rule,
/// whether or not it was kept.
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
