//! The description's own way to write the stack pointer.
//!
//! A stack pointer that is written a byte at a time is nowhere between the two. Only the description
//! knows how to keep interrupts away meanwhile, so a pseudo instruction that does the job replaces the
//! plain two writes.

use super::Bytes;
use super::compound::{self, Draft};
use super::run::{Operand, Run};
use ccgen_model::{
    Action, Arguments, FieldValues, Pseudo, Register, Solver, State, Terms, WithFields,
};
use ccgen_tables::{Part, PartField};

/// The pair that a pseudo instruction without parameters copies to the stack pointer, and its parts.
/// It may change nothing else but the scratch register.
fn stack_write(bytes: &Bytes, pseudo: &Pseudo) -> Option<(u16, Vec<Part>)> {
    let (isa, pointer) = (bytes.isa, bytes.stack_pointer.filter(|_| pseudo.parameters.is_empty())?);
    let (mut terms, mut state, mut parts) = (Terms::default(), State::default(), Vec::new());
    for step in &pseudo.body {
        let instruction = &isa[step.instruction];
        let mut fields: FieldValues = instruction.fields.iter().map(|_| 0).collect();
        for &(operand, value) in &step.arguments {
            let value = pseudo.graph.evaluate(value, &mut Arguments(&[])) as u64;
            Solver::new(&instruction.graph, operand)?.solve(value, &mut fields, 0).then_some(())?;
        }
        state.run(isa, &mut terms, instruction, &mut WithFields(&fields));
        let fields = fields.into_iter().map(PartField::Fixed).collect();
        parts.push(Part { instruction: step.instruction, fields, fixups: Vec::new() });
    }
    let written = state.written(pointer)?;
    let byte = |index| Register { file: bytes.file, index };
    let scratch = bytes.zero.map(|(pair, is_high)| byte(bytes.half(pair, !is_high)));
    let others = state.writes.iter().filter(|it| it.0 != pointer && Some(it.0) != scratch);
    let kept = Vec::from_iter(others.map(|it| (it.1, terms.register(it.0, isa[it.0.file].width))));
    let is_plain = !state.opaque && state.stores.is_empty() && state.jumps.is_empty();
    (is_plain && terms.graph.proves(None, &kept)).then_some(())?;
    let pair = (0..64).filter(|pair| bytes.usable >> pair & 1 == 1).find(|&pair| {
        let [high, low] = [true, false].map(|it| terms.register(byte(bytes.half(pair, it)), 8));
        let whole = terms.concat(high, low);
        terms.graph.proves(None, &[(written, whole)])
    })?;
    Some((pair, parts))
}

/// The drafts, in which the description's writes of the stack pointer replace those that were found.
pub fn with_stack_writes(bytes: &Bytes, mut drafts: Vec<Draft>) -> Vec<Draft> {
    let found = bytes.isa.pseudos.iter().find_map(|pseudo| stack_write(bytes, pseudo));
    let Some(((pair, parts), pointer)) = found.zip(bytes.stack_pointer) else { return drafts };
    let mut run = Run::new(bytes);
    let value = run.first(Operand::Left);
    run.state.push((pointer, value));
    run.classes[Operand::Left as usize] = 1 << pair;
    run.length = parts.iter().map(|it| bytes.isa[it.instruction].bytes).fold(0, u8::saturating_add);
    let mut own = compound::draft_on(bytes, &run, vec![Operand::Left], &[]);
    own.variant.parts = parts;
    drafts.retain(|it| {
        !matches!(&it.instruction.effects[..], [only] if matches!(only.action, Action::Register { file, .. } if file == pointer.file))
    });
    drafts.push(own);
    drafts
}
