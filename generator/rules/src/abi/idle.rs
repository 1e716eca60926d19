//! The instructions that trap and that do nothing.

use crate::forms::Split;
use ccgen_model::{Expr, Isa};
use ccgen_tables::{Form, Yield};

/// A case as a form with no operands.
fn bare(split: &Split, case: usize) -> Form {
    let domains = split.cases[case].domains.iter();
    let fields = domains.map(|values| values.as_ref().map_or(0, |values| values[0].into()));
    Form {
        instruction: split.instruction,
        fields: fields.collect(),
        yields: Yield::Effect,
        ..Form::default()
    }
}

pub fn find_trap(isa: &Isa, splits: &[Split]) -> Option<Form> {
    let traps = |split: &&Split| isa[split.instruction].traits.trap && !split.cases.is_empty();
    splits.iter().find(traps).map(|split| bare(split, 0))
}

pub fn find_nop(isa: &Isa, splits: &[Split]) -> Option<Form> {
    let idle = splits.iter().filter_map(|split| {
        let instruction = &isa[split.instruction];
        let timing = &instruction.timing;
        // An empty body proves nothing: system calls are described that way too.
        let known = !instruction.effects.is_empty() || timing.cycles.is_some();
        let loads = instruction.graph.nodes.iter().any(|node| matches!(node.expr, Expr::Memory(_)));
        let case = split.cases.iter().position(|case| {
            case.effects.is_empty()
                && case.constraints.is_empty()
                && split.terms.value(case.undefined) == Some(0)
        })?;
        // One that is there to wait comes first, and a slow one whose result is dropped last.
        let rank = (
            timing.cycles.is_none() || !instruction.effects.is_empty(),
            timing.cycles.is_some() || timing.ready_after.is_some(),
            instruction.bytes,
            timing.result_delay,
            instruction.fields.len() < 2,
        );
        (known && !loads && timing.branch_delay == 0).then_some((rank, split, case))
    });
    idle.min_by_key(|found| found.0).map(|(_, split, case)| bare(split, case))
}
