//! Registers outside the banks that hold a return address, the target of a jump, or the stack pointer.

use super::control::{CALLEE, CALLER, jumps_always};
use super::world::World;
use crate::forms::Forms;
use ccgen_model::{Expr, Register};
use ccgen_tables::FormId;

/// The forms that copy between a register outside the banks and a general one.
#[derive(Clone, Copy)]
pub struct SpecialMoves {
    pub read: FormId,
    pub write: FormId,
}

/// Whether a form runs whatever its operands are, and writes no more registers than `outputs`.
fn is_plain(forms: &Forms, id: FormId, outputs: usize) -> bool {
    let behaviour = forms.behaviour(id);
    forms.is_usable(id) && forms[id].outputs.len() == outputs && behaviour.is_total()
}

/// The register outside the banks to which the form copies its operand.
fn special_written(forms: &Forms, id: FormId) -> Option<Register> {
    let behaviour = forms.behaviour(id);
    let [(register, value)] = behaviour.flags[..] else { return None };
    (is_plain(forms, id, 0) && behaviour.terms[value].expr == Expr::Param(0)).then_some(register)
}

/// For a jump to the address in a register outside the banks: that register, and the form that
/// writes it. A register that a call writes may hold a return address, so it does not count.
pub fn relay(forms: &Forms, id: FormId) -> Option<(Register, FormId)> {
    if forms.target(id).is_some() || forms.registers(id).next().is_some() {
        return None;
    }
    let is_link = |special: Register| {
        forms.ids().filter(|&call| jumps_always(forms, call)).any(|call| {
            let mut world = World::new(forms.isa, 0, CALLER);
            world.run(forms.instruction(call), &forms.fields(call, []))
                && world.written().contains(&special)
        })
    };
    let mut writers = forms.ids().filter_map(|form| Some((special_written(forms, form)?, form)));
    writers.find(|&(special, _)| {
        let mut world = World::new(forms.isa, 0, CALLER);
        world.set(special, CALLEE.into());
        world.run(forms.instruction(id), &forms.fields(id, []))
            && world.pc == CALLEE
            && !is_link(special)
    })
}

/// The copies of `special` to and from a general register, which is `other` if that is given.
pub fn special_moves(
    forms: &Forms,
    special: Register,
    other: Option<Register>,
) -> Option<SpecialMoves> {
    let names_other = |&id: &FormId| {
        other.is_none_or(|other| forms.operands(id).all(|it| forms.encoding(it, other).is_some()))
    };
    let read = forms.ids().filter(names_other).find(|&id| {
        let behaviour = forms.behaviour(id);
        let source = behaviour.result.and_then(|result| behaviour.terms.as_register(result));
        source == Some(special) && is_plain(forms, id, 1)
    })?;
    Some(SpecialMoves {
        read,
        write: forms
            .ids()
            .filter(names_other)
            .find(|&id| special_written(forms, id) == Some(special))?,
    })
}
