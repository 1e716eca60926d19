//! What the narrowing of a small machine's values may take for granted about a function of the image.

use crate::plan::{Plan, Routine};
use ccgen_narrow::{Assumption, Unit};
use cranelift_codegen::ir::types::I32;

/// Adds to a routine's unit who may call it, and where the stack pointer is.
pub fn complete(plan: &Plan, routine: Routine, mut unit: Unit) -> Unit {
    unit.is_private = match routine {
        Routine::Function(index) => !plan.survey.referenced.contains(&index),
        Routine::Copy | Routine::Fill | Routine::FillReferences | Routine::Grow(_) => true,
        _ => false,
    };
    let Some((stack_pointer, most)) = stack_pointer(plan) else { return unit };
    for &(inst, _) in unit.variables.iter().filter(|access| access.1 == stack_pointer) {
        let dfg = &unit.function.dfg;
        // What a load gives, or else what a store stores.
        let value = *dfg.inst_results(inst).first().unwrap_or(&dfg.inst_args(inst)[0]);
        unit.assumptions.push(Assumption { inst, value, most });
    }
    unit
}

/// The global that is a trusted program's stack pointer, and the end of the memory that it stays in.
fn stack_pointer(plan: &Plan) -> Option<(u32, u32)> {
    let index = plan.wasm.stack_pointer.filter(|_| !plan.is_checked())?;
    let (global, end) =
        (plan.wasm.globals.get(index as usize)?, plan.layout.memories.first()?.capacity_bytes);
    (global.ty.clif() == I32 && global.initial.offset()? <= end).then_some((index, end as u32))
}
