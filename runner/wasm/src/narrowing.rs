//! What the narrowing of a small machine's values is told about a function of the image.

use crate::emitter::Region;
use crate::layout::Field;
use crate::plan::{Plan, Routine};
use ccgen_narrow::{Assumption, Unit};
use cranelift_codegen::ir::{Function, InstructionData};
use rustc_hash::FxHashMap;

/// The globals that are kept in the state, by their offsets there.
pub type Globals = FxHashMap<i32, u32>;

pub fn globals(plan: &Plan) -> Globals {
    let global = |(field, slot): (&Field, &crate::layout::Slot)| match *field {
        Field::Global(index) => Some((slot.offset, index)),
        _ => None,
    };
    plan.layout.fields.iter().filter_map(global).collect()
}

/// `assumptions` are those that its accesses to memory allow.
pub fn unit(
    plan: &Plan,
    globals: &Globals,
    routine: Routine,
    function: Function,
    assumptions: Vec<Assumption>,
) -> Unit {
    let is_private = match routine {
        Routine::Function(index) => !plan.survey.referenced.contains(&index),
        Routine::Copy | Routine::Fill | Routine::FillReferences | Routine::Grow(_) => true,
        _ => false,
    };
    let mut unit = Unit { is_private, assumptions, ..Unit::new(function) };
    let Function { stencil, .. } = &unit.function;
    for inst in stencil.layout.blocks().flat_map(|block| stencil.layout.block_insts(block)) {
        let dfg = &stencil.dfg;
        let (flags, offset, value) = match dfg.insts[inst] {
            InstructionData::Load { flags, offset, .. } => (flags, offset, dfg.first_result(inst)),
            InstructionData::Store { flags, offset, args: [value, _], .. } => {
                (flags, offset, value)
            }
            _ => continue,
        };
        // Only fields have negative offsets in that region.
        let region = dfg.mem_flags[flags].alias_region().map(|it| dfg.alias_regions[it].user_id);
        let Some(&global) =
            globals.get(&offset.into()).filter(|_| region == Some(Region::State as u32))
        else {
            continue;
        };
        unit.variables.push((inst, global));
        // A trusted program's stack does not overflow.
        if let Some(memory) = plan.layout.memories.first()
            && plan.wasm.stack_pointer == Some(global)
            && !plan.is_checked()
            && dfg.value_type(value) == cranelift_codegen::ir::types::I32
            && plan.wasm.globals[global as usize]
                .initial
                .offset()
                .is_some_and(|it| it <= memory.capacity_bytes)
        {
            unit.assumptions.push(Assumption { inst, value, most: memory.capacity_bytes as u32 });
        }
    }
    unit
}
