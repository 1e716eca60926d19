//! Replaces instructions by fewer or shorter ones that do the same, by the machine's tables.
//!
//! Jumps are left to emission, which knows their distances.

mod clears;
mod comparisons;
mod fuse;

pub(crate) use clears::{drop_needless_clears, merges_load};
pub(crate) use comparisons::drop_repeated_comparisons;

use crate::mir::{Function, Inst, Operand, Span, Subtarget};
use crate::{OptLevel, Options};

pub(crate) fn run(subtarget: &Subtarget, options: &Options, function: &mut Function) {
    if subtarget.machine.peepholes.encodings.is_empty() {
        return;
    }
    let mut fuser = fuse::Fuser::new(subtarget, options);
    for block in &mut function.blocks {
        compress(subtarget, options, &mut block.insts, &mut function.operands);
        if options.opt_level != OptLevel::None {
            fuser.fuse(&mut block.insts, &mut function.operands);
        }
    }
}

/// The checker's operands for an instruction that replaces others. It need not read a register that
/// they only seem to, as a product with zero does.
fn inherit(subtarget: &Subtarget, replaced: &[Inst], operands: &mut Vec<Operand>) -> Span {
    let start = operands.len();
    for inst in replaced {
        for at in inst.operands.range() {
            let (operand, registers) = (operands[at], &subtarget.registers);
            if !(operand.reads() && subtarget.ignores(inst, registers.register(operand.register))) {
                operands.push(operand);
            }
        }
    }
    Span::new(start, operands.len())
}

/// Whether nothing reads the flags that the instruction at `position` leaves. Flags live only from
/// one instruction to the next.
fn flags_are_dead(subtarget: &Subtarget, insts: &[Inst], position: usize) -> bool {
    !insts.get(position + 1).is_some_and(|next| subtarget.reads_flags(next))
}

/// Gives each instruction the shortest encoding that holds its operands.
fn compress(
    subtarget: &Subtarget,
    options: &Options,
    insts: &mut [Inst],
    operands: &mut Vec<Operand>,
) {
    for position in 0..insts.len() {
        let inst = &insts[position];
        if !subtarget.has_shorter(inst) || inst.reference.is_some() {
            continue;
        }
        let old = subtarget.instruction(inst);
        let admits = |new: &ccgen_model::Instruction| {
            let is_slow = |it: &ccgen_model::Instruction| it.timing.cycles.is_some();
            let slows = options.opt_level == OptLevel::Speed && is_slow(new) && !is_slow(old);
            !slows && new.bytes < old.bytes && new.timing.result_delay <= old.timing.result_delay
        };
        let shorter =
            subtarget.equivalents(*inst, flags_are_dead(subtarget, insts, position), admits);
        if let Some((mut short, _)) = shorter.min_by_key(|it| subtarget.instruction(&it.0).bytes) {
            if options.checks_itself() {
                short.operands = inherit(subtarget, &[*inst], operands);
            }
            insts[position] = short;
        }
    }
}
