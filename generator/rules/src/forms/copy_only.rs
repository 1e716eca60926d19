//! The general registers that a copy can name, but no load: the high registers of Thumb.

use super::Forms;
use super::banks::MOST_ALLOCATABLE;
use ccgen_model::{Expr, Register};
use ccgen_tables::{BankId, RegisterOperand};

/// Those that one instruction copies to and from the allocatable ones.
pub fn find(forms: &Forms) -> Vec<Register> {
    let (mut sources, mut destinations) = (Vec::new(), Vec::new());
    let is_ordinary = |operand: RegisterOperand| {
        let bank = &forms.datapath.banks[BankId::GENERAL.index()];
        let names = |&index: &u16| forms.encoding(operand, Register { file: bank.file, index });
        bank.allocatable.iter().all(|index| names(index).is_some())
    };
    for id in forms.ids() {
        let (form, behaviour) = (&forms[id], forms.behaviour(id));
        let copies = behaviour.result.is_some_and(|it| behaviour.terms[it].expr == Expr::Param(0));
        let ([output], Some(input)) = (&form.outputs[..], forms.registers(id).next()) else {
            continue;
        };
        if copies && behaviour.is_total() && is_ordinary(input) && is_ordinary(output.register) {
            sources.extend(forms.members(input));
            destinations.extend(forms.members(output.register));
        }
    }
    let reserved = forms.isa.abi.as_ref().map_or(&[][..], |abi| &abi.reserved);
    sources.retain(|it| {
        destinations.contains(it) && !forms.is_allocatable(*it) && !reserved.contains(it)
    });
    sources.sort_unstable();
    sources.dedup();
    let allocatable = forms.datapath.banks[BankId::GENERAL.index()].allocatable.len();
    sources.truncate(MOST_ALLOCATABLE - allocatable);
    sources
}
