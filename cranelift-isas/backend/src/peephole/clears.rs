//! Drops a constant of which no bit is ever read.
//!
//! Where a narrow load keeps the rest of its register, that is cleared first. A sign extension or a narrow
//! store then ignores the cleared bits. The checker follows whole registers, so this runs after it.

use crate::mir::{Flow, Function, Inst, Liveness, RegSet, Subtarget};
use ccgen_model::{Action, Expr, ExprId, Instruction, Placed, Register, mask};

/// How far ahead the bits are followed.
const MOST_FOLLOWED: usize = 12;

/// Whether an instruction loads into a part of a register.
pub(crate) fn merges_load(instruction: &Instruction) -> bool {
    instruction.effects.iter().any(|effect| {
        matches!(effect.action, Action::Register { value, low: 0, .. }
            if matches!(instruction.graph[value].expr, Expr::Memory(_)) && instruction.graph[value].width < 32)
    })
}

pub(crate) fn drop_needless_clears(subtarget: &Subtarget, function: &mut Function) {
    let registers = &subtarget.registers;
    let liveness =
        Liveness::new(subtarget, function, registers.preserved_under(function.frame.convention));
    for position in 0..function.blocks.len() {
        let (live, insts) =
            (liveness.through(subtarget, function, position), &function.blocks[position].insts);
        let is_needless = |at: usize| {
            let (inst, footprint) = (&insts[at], subtarget.footprint(&insts[at]));
            let mut defs = footprint
                .defs
                .iter()
                .filter(|it| !subtarget.machine.peepholes.flag_files.contains(&it.file));
            let (Some(&register), None) = (defs.next(), defs.next()) else { return false };
            (inst.flow, inst.reference) == (Flow::Next, None)
                && footprint.uses.is_empty()
                && footprint.accesses.is_empty()
                && !footprint.is_barrier
                && super::flags_are_dead(subtarget, insts, at)
                && registers
                    .preg(register)
                    .is_some_and(|it| (registers.all - function.reserved).contains(it))
                && is_unread(subtarget, register, &insts[at + 1..], &live[at + 1..])
        };
        let kept = (0..insts.len()).filter(|&at| !is_needless(at)).map(|at| insts[at]);
        function.blocks[position].insts = kept.collect();
    }
}

/// Whether `insts` read none of the bits that `register` has before them. `live` is what is live before each.
fn is_unread(subtarget: &Subtarget, register: Register, insts: &[Inst], live: &[RegSet]) -> bool {
    let (mut left, set) = (u128::MAX, subtarget.registers.set([register]));
    for (at, inst) in insts.iter().enumerate().take(MOST_FOLLOWED) {
        if inst.flow != Flow::Next || subtarget.footprint(inst).is_barrier {
            return false;
        }
        let (read, written) = bits_touched(subtarget.instruction(inst), inst.word, register);
        if read & left != 0 {
            return false;
        }
        if (live[at + 1] & set).is_empty() {
            return true;
        }
        left &= !written;
        if left & mask(subtarget.machine.isa.files[register.file.index()].width) == 0 {
            return true;
        }
    }
    false
}

/// The bits of a register that an instruction may read, and those that it is sure to write.
fn bits_touched(instruction: &Instruction, word: u128, register: Register) -> (u128, u128) {
    let (graph, fields) = (&instruction.graph, instruction.fields_of(word));
    let is_it = |file, index| {
        file == register.file
            && graph.evaluate(index, &mut Placed { fields: &fields, pc: 0 })
                == register.index.into()
    };
    let names_it =
        |id: ExprId| matches!(graph[id].expr, Expr::Register(file, index) if is_it(file, index));
    let roots = || {
        let inputs = instruction.effects.iter().flat_map(|it| match it.action {
            Action::Register { index: a, value: b, .. }
            | Action::Memory { address: a, value: b } => [it.guard, Some(a), Some(b)],
            Action::Jump { target } => [it.guard, Some(target), None],
            Action::Raise { .. } => [it.guard, None, None],
        });
        inputs.flatten().chain(instruction.undefined_when)
    };
    let mut read = if roots().any(names_it) { u128::MAX } else { 0 };
    for id in graph.reachable(roots()) {
        read |= match graph[id].expr {
            Expr::Slice(whole, low) if names_it(whole) => mask(graph[id].width) << low,
            expr if expr.operands().any(names_it) => u128::MAX,
            _ => 0,
        };
    }
    let written =
        instruction.effects.iter().filter(|it| it.guard.is_none()).map(|it| match it.action {
            Action::Register { file, index, low, value } if is_it(file, index) => {
                mask(graph[value].width) << low
            }
            _ => 0,
        });
    (read, written.fold(0, |all, bits| all | bits))
}
