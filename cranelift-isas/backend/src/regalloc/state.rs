//! Checks that what one intrinsic leaves in a special register reaches the next.
//!
//! Nothing allocates those registers, and compiled code uses some of them itself: flags, or where a
//! product goes. This forward dataflow finds a primitive that reads such a register after another has
//! set it, with the compiler's own code or a call having changed it between.

use crate::Reason;
use crate::mir::{Flow, Function, Inst, Subtarget};
use ccgen_model::{Expr, InstructionId, Register};
use std::collections::{BTreeMap, BTreeSet};

/// What has become of a register that a primitive has written. Paths meet in the greater.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fate {
    Kept,
    Called,
    Overwritten(InstructionId),
}

type State = BTreeMap<Register, Fate>;

pub(crate) fn check_state(subtarget: &Subtarget, function: &Function) -> Result<(), Reason> {
    let mut insts = function.blocks.iter().flat_map(|block| &block.insts);
    if subtarget.machine.scratch_files.is_empty() || !insts.any(Inst::is_primitive) {
        return Ok(());
    }
    let positions = function.positions();
    let mut states = vec![State::new(); function.blocks.len()];
    let mut pending = BTreeSet::from_iter(0..function.blocks.len());
    while let Some(position) = pending.pop_first() {
        let (block, mut state) = (&function.blocks[position], states[position].clone());
        let mut reach = |label: crate::mir::Label, state: &State| {
            let position = positions[label.index()] as usize;
            for (&register, &fate) in state {
                if states[position].get(&register).is_none_or(|&known| known < fate) {
                    states[position].insert(register, fate);
                    pending.insert(position);
                }
            }
        };
        for inst in &block.insts {
            step(subtarget, inst, &mut state)?;
            function.for_each_target(inst, |label| reach(label, &state));
        }
        block.next.into_iter().for_each(|label| reach(label, &state));
    }
    Ok(())
}

fn step(subtarget: &Subtarget, inst: &Inst, state: &mut State) -> Result<(), Reason> {
    let machine = &subtarget.machine;
    let special = subtarget.defs(inst).filter(|&it| subtarget.registers.bank(it).is_err());
    if !inst.is_primitive() {
        for register in special {
            state.entry(register).and_modify(|fate| *fate = Fate::Overwritten(inst.instruction));
        }
        if let Flow::Call(_) = inst.flow {
            let lost = state.iter_mut().filter(|it| machine.scratch_files.contains(&it.0.file));
            lost.for_each(|(_, fate)| *fate = Fate::Called);
        }
        return Ok(());
    }
    let instruction = subtarget.instruction(inst);
    // A register that is written in part counts as used, but its other bits only stay as they are.
    let is_read = |register: &Register| {
        let mut nodes = instruction.graph.nodes.iter();
        nodes.any(|it| matches!(it.expr, Expr::Register(file, _) if file == register.file))
    };
    for register in subtarget.uses(inst).filter(is_read) {
        let culprit = match state.get(&register) {
            None | Some(Fate::Kept) => continue,
            Some(Fate::Called) => "a call may change".into(),
            Some(&Fate::Overwritten(id)) => {
                format!("the compiler's own `{}` changes", machine.isa[id].name)
            }
        };
        return Err(Reason::Unsupported(format!(
            "the intrinsic for `{}` reads {}, which {culprit} after an earlier intrinsic has set it; \
             compiled code uses that register too, so leave no other work between the two",
            instruction.name,
            machine.isa.register_name(register)
        )));
    }
    state.extend(special.map(|register| (register, Fate::Kept)));
    Ok(())
}
