//! Pairs each conditional branch with the one that takes the same operands the other way.

use crate::forms::Forms;
use crate::patterns::samples::Samples;
use ccgen_model::{ExprId, Terms};
use ccgen_tables::{FormId, Input};
use rustc_hash::FxHashMap;

/// The inverse of each branch that has one.
pub fn inverse_branches(forms: &Forms) -> FxHashMap<FormId, FormId> {
    let mut families: FxHashMap<_, Vec<(FormId, ExprId)>> = FxHashMap::default();
    for id in forms.ids() {
        let (form, behaviour) = (&forms[id], forms.behaviour(id));
        let Some((Some(guard), _)) = behaviour.jump else { continue };
        let mut inputs = form.inputs.clone();
        let Some(Input::Target(target)) = inputs.last_mut() else { continue };
        (target.fixup.instruction, target.fixup.operand) = Default::default();
        let keeps_link = !forms.changes_protected(id);
        if form.outputs.is_empty() && !form.stores && behaviour.is_total() && keeps_link {
            families.entry((inputs, &form.distinct, form.loads)).or_default().push((id, guard));
        }
    }
    let mut inverses = FxHashMap::default();
    for mut family in families.into_values() {
        let mut terms = Terms::normalising();
        for (id, guard) in &mut family {
            *guard = terms.import(&forms.behaviour(*id).terms.graph, &[*guard], |_, _| None)[0];
        }
        let samples = Samples::new(&terms, &[]);
        for &(id, guard) in &family {
            let negated = terms.not(guard);
            let opposes = |&&(_, other): &&(FormId, ExprId)| {
                samples[guard].iter().zip(&samples[other]).all(|(a, b)| a != b)
                    && terms.graph.proves(None, &[(negated, other)])
            };
            let best = family.iter().filter(opposes).min_by_key(|other| other.1 != negated);
            inverses.extend(best.map(|other| (id, other.0)));
        }
    }
    inverses
}
