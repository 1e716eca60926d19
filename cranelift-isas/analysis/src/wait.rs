//! Finds the instruction with which a scheduler lets time pass.

use crate::lists::is_valid;
use ccgen_model::{FieldValues, InstructionId, State, Terms, WithFields, unpack};
use ccgen_tables::{Condition, Input, Machine, Sequence, UseDef, Wait};

/// Prefers one that waits for a number of cycles. The last resort is a jump to the next instruction.
pub fn find(machine: &Machine, use_defs: &[UseDef]) -> Option<Wait> {
    let isa = &machine.isa;
    let ordinary = || {
        let ids = (0..isa.instructions.len()).map(InstructionId::new);
        ids.filter(|&id| {
            let traits = &isa[id].traits;
            !(traits.trap || traits.fence || traits.atomic || traits.assembly_only)
        })
    };
    let counting = ordinary()
        .filter(|&id| isa[id].effects.is_empty() && isa[id].timing.cycles.is_some())
        .find_map(|id| {
            let (instruction, cycles) = (&isa[id], use_defs[id.index()].cycles.clone());
            let solve = |it: &ccgen_tables::Formula| {
                it.solve(instruction, instruction.fixed_bits, 1, &Condition::default())
            };
            let fields =
                instruction.fields_of(cycles.as_ref().map_or(Some(instruction.fixed_bits), solve)?);
            is_valid(isa, id, &use_defs[id.index()], &fields).then_some(Wait {
                instruction: id,
                fields,
                cycles,
            })
        });
    // An empty body may stand for anything, but effects that come to nothing are a proof.
    let proved = || {
        let usual =
            machine.glue.nop.iter().flatten().map(|it| machine.forms[it.form.index()].instruction);
        usual
            .chain(ordinary())
            .filter(|&id| isa[id].timing.cycles.is_none() && isa[id].timing.branch_delay == 0)
            .find_map(|id| {
                let (fields, mut state) =
                    (FieldValues::from_elem(0, isa[id].fields.len()), State::default());
                state.run(isa, &mut Terms::canonical(), &isa[id], &mut WithFields(&fields));
                let is_idle = state.roots().next().is_none()
                    && state.reads.is_empty()
                    && state.loads.is_empty();
                (is_idle
                    && !state.opaque
                    && state.raises.is_empty()
                    && is_valid(isa, id, &use_defs[id.index()], &fields))
                .then_some(Wait { instruction: id, fields, cycles: None })
            })
    };
    let derived = || {
        let [step] = &machine.glue.nop.as_ref()?[..] else { return None };
        let form = &machine.forms[step.form.index()];
        (step.inputs.is_empty() && form.outputs.is_empty()).then(|| Wait {
            instruction: form.instruction,
            fields: form.fields.clone(),
            cycles: None,
        })
    };
    // Anything else would read or write a register, whose result may still be on its way.
    let jump_to_next = |steps: &Sequence| {
        let [step] = &steps[..] else { return None };
        let form = &machine.forms[step.form.index()];
        let (instruction, mut fields) = (&isa[form.instruction], form.fields.clone());
        let [Input::Target(target)] = &form.inputs[..] else { return None };
        let is_plain =
            form.outputs.is_empty() && !form.writes_flags && instruction.timing.branch_delay == 0;
        let packed = target
            .reach
            .solve(&[instruction.bytes.into()])
            .filter(|_| target.relative && is_plain)?;
        unpack(&target.reach.fields, packed)
            .for_each(|(field, value)| fields[field.index()] = value);
        Some(Wait { instruction: form.instruction, fields, cycles: None })
    };
    counting
        .or_else(proved)
        .or_else(derived)
        .or_else(|| machine.glue.jumps.iter().find_map(jump_to_next))
}
