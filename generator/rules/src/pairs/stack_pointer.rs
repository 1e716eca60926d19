//! Keeps the stack pointer valid for an interrupt.
//!
//! One that is written a byte at a time points anywhere between the two writes. If it is a pair, only
//! instructions that write a whole pair may write it. If it is a register of its own, only the
//! description knows how to keep interrupts away meanwhile, so a pseudo instruction that does the job
//! replaces the two plain writes.

use super::bytes::Bytes;
use super::candidates::Candidate;
use super::compound::{self, Draft};
use super::run::{Operand, Run};
use ccgen_model::{
    Action, Arguments, Expr, FieldValues, Pseudo, Register, Solver, State, Terms, WithFields,
};
use ccgen_tables::{Part, PartField};

/// Keeps a stack pointer that is a pair from being written a byte at a time, if one instruction can
/// copy to it.
pub fn forbid_byte_writes(bytes: &Bytes, candidates: &mut [Candidate]) {
    let pointer = bytes.isa.abi.as_ref().and_then(|abi| abi.stack_pointer);
    let Some(pointer) = pointer.filter(|it| it.file == bytes.file) else { return };
    let bit = 1u64.unbounded_shl((pointer.index / 2).into());
    let copies = |run: &Run, to: Operand| {
        matches!(run.terms[run.values[to as usize]].expr, Expr::Param(from) if from != to as u8)
            && run.classes[to as usize] & bit != 0
    };
    let copies_at_once =
        |run: &Run| run.steps.len() == 1 && Operand::ALL.iter().any(|&it| copies(run, it));
    if !candidates.iter().any(|it| copies_at_once(&it.run)) {
        return;
    }
    for Candidate { run, .. } in candidates {
        for step in &run.steps {
            let ports = step.primitive.ports.iter().zip(&step.halves);
            let written = Vec::from_iter(ports.filter(|it| it.0.is_written).map(|it| *it.1));
            for half in &written {
                if half.operand != Operand::Wide && !written.contains(&half.other()) {
                    run.classes[half.operand as usize] &= !bit;
                }
            }
        }
    }
}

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
    let scratch = bytes.zero.map(|it| byte(bytes.half(it.pair, !it.half.is_high)));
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
pub fn with_described_write(bytes: &Bytes, mut drafts: Vec<Draft>) -> Vec<Draft> {
    let found = bytes.isa.pseudos.iter().find_map(|pseudo| stack_write(bytes, pseudo));
    let Some(((pair, parts), pointer)) = found.zip(bytes.stack_pointer) else { return drafts };
    let mut run = Run::new(bytes);
    let value = run.initial(Operand::Left);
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
