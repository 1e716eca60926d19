//! Takes the copies on a loop's way back into the loop.
//!
//! Allocation leaves them in a block before the header, which the way in passes over. A loop
//! instruction knows only one start, so the way in must run them too. It does so after the same
//! copies made backwards, which together change nothing.

use crate::Options;
use crate::frame::Writer;
use crate::mir::{Flow, Function, Inst, Liveness, RegSet, Subtarget};
use ccgen_model::Register;

/// The code that undoes the block at `position` beforehand, if that only moves values to other registers.
pub(super) fn undoing(
    subtarget: &Subtarget,
    options: &Options,
    (function, liveness): (&Function, &Liveness),
    position: usize,
) -> Option<Vec<Inst>> {
    let copy = |from: Register, to: Register| {
        let mut writer = Writer::new(subtarget, options, RegSet::EMPTY);
        writer.copy(from, to).ok()?;
        writer.insts.pop().filter(|_| writer.insts.is_empty())
    };
    let live = liveness.through(subtarget, function, position);
    let undo = |(at, inst): (usize, &Inst)| {
        let footprint = subtarget.footprint(inst);
        let is_copy = |&(from, to): &(Register, Register)| {
            matches!(footprint.steps[..], [it] if (it.from, it.to, it.amount) == (from, to, 0))
                && footprint.accesses.is_empty()
                && footprint.defs.len() == 1
                || copy(from, to)
                    .is_some_and(|it| (it.instruction, it.word) == (inst.instruction, inst.word))
        };
        let mut pairs = footprint
            .uses
            .iter()
            .flat_map(|&from| footprint.defs.iter().map(move |&to| (from, to)));
        let (from, to) =
            pairs.find(is_copy).filter(|_| inst.flow == Flow::Next && inst.reference.is_none())?;
        let source = subtarget.registers.set([from]) - live[at + 1] - function.reserved;
        let is_plain = source.len() == 1 && !inst.is_primitive();
        copy(to, from).filter(|_| is_plain)
    };
    function.blocks[position].insts.iter().enumerate().rev().map(undo).collect()
}
