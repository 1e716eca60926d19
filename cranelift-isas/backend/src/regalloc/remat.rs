//! The values that are rematerialised, and never spilled: constants and addresses.
//!
//! Such a value is made by a chain of instructions, each of which reads nothing but the one before
//! it and the stack pointer. The chain can be repeated anywhere, all in the register that is to
//! hold the value, so it needs neither a slot nor a second register.

use super::numbering::Numbering;
use crate::mir::{Function, Pseudo, RegSet, Subtarget, VReg};

/// The longest chain that is repeated. It is enough for any constant on ordinary machines.
const MOST_STEPS: u8 = 16;

/// How to make a value again.
#[derive(Clone, Copy)]
pub(super) struct Recipe {
    /// The group, of one instruction, that defines it.
    pub group: u32,
    /// What that instruction reads.
    pub input: Option<VReg>,
    /// About how many instructions the whole chain has.
    pub cost: u8,
}

pub(super) struct Recipes(Vec<Option<Recipe>>);

impl Recipes {
    pub fn new(
        subtarget: &Subtarget,
        function: &Function,
        numbering: &Numbering,
        usable: RegSet,
    ) -> Self {
        let mut this = Self(vec![None; function.banks.len()]);
        for (index, group) in (0..).zip(&numbering.groups) {
            let [inst] = &function.blocks[group.block as usize].insts[group.insts.range()] else {
                continue;
            };
            let Some((def, uses)) =
                function.operands_of(inst).split_last().filter(|_| inst.is_movable)
            else {
                continue;
            };
            let input = uses.first().map(|operand| operand.vreg);
            let Some(before) = input.map_or(Some(0), |input| Some(this.of(input)?.cost)) else {
                continue;
            };
            let bank = function.banks[def.vreg.index()];
            let takes_any_register = function.operands_of(inst).iter().all(|operand| {
                let class = operand.class.map_or(usable, |class| subtarget.registers.class(class));
                function.banks[operand.vreg.index()] == bank && (usable - class).mask(bank) == 0
            });
            let cost = before
                + match inst.pseudo {
                    Some(Pseudo::Address(_)) => subtarget.machine.glue.address.len().min(8) as u8,
                    Some(_) => 2,
                    None => 1,
                };
            if takes_any_register
                && cost <= MOST_STEPS
                && uses.iter().all(|it| Some(it.vreg) == input)
            {
                this.0[def.vreg.index()] = Some(Recipe { group: index, input, cost });
            }
        }
        this
    }

    pub fn of(&self, vreg: VReg) -> Option<Recipe> {
        self.0[vreg.index()]
    }
}
