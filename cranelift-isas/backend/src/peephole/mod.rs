//! Replaces instructions by fewer or shorter ones that do the same, by the machine's tables.
//!
//! Jumps are left to emission, which knows their distances.

mod fuse;

use crate::Options;
use crate::mir::{Function, Inst, Subtarget};

pub(crate) fn run(subtarget: &Subtarget, options: &Options, function: &mut Function) {
    if subtarget.machine.peepholes.encodings.is_empty() {
        return;
    }
    let mut fuser = fuse::Fuser::new(subtarget, options);
    for block in &mut function.blocks {
        compress(subtarget, &mut block.insts);
        fuser.fuse(&mut block.insts, &mut function.operands);
    }
}

/// Whether nothing reads the flags that the instruction at `position` leaves. Flags live only from
/// one instruction to the next.
fn flags_are_dead(subtarget: &Subtarget, insts: &[Inst], position: usize) -> bool {
    !insts.get(position + 1).is_some_and(|next| subtarget.reads_flags(next))
}

/// Gives each instruction the shortest encoding that holds its operands.
fn compress(subtarget: &Subtarget, insts: &mut [Inst]) {
    for position in 0..insts.len() {
        let inst = &insts[position];
        if !subtarget.has_shorter(inst) || inst.reference.is_some() {
            continue;
        }
        let old = subtarget.instruction(inst);
        let admits = |new: &ccgen_model::Instruction| {
            new.bytes < old.bytes && new.timing.result_delay <= old.timing.result_delay
        };
        let shorter =
            subtarget.equivalents(*inst, flags_are_dead(subtarget, insts, position), admits);
        if let Some((short, _)) = shorter.min_by_key(|it| subtarget.instruction(&it.0).bytes) {
            insts[position] = short;
        }
    }
}
