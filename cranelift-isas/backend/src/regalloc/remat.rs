//! The values that are rematerialised in place of being spilled: constants and addresses.
//!
//! Such a value is made by a chain of instructions, each of which reads nothing but the one before
//! it and the stack pointer. The chain can be repeated anywhere, all in the register that is to
//! hold the value, so it needs neither a slot nor a second register.

use super::numbering::Numbering;
use super::ranges::{LiveRanges, Need};
use crate::mir::{Function, Pseudo, RegSet, Subtarget, VReg};

/// The longest chain that is repeated. It is enough for any constant on ordinary machines.
const MOST_STEPS: u8 = 16;

/// The most constants of one function that may be spilled, which bounds what they add to its frame.
const MOST_SPILLED: usize = 16;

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

#[derive(Default)]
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
                    Some(_) if subtarget.machine.frame.literals.is_some() => 1,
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
        *self.0.get(vreg.index())?
    }

    /// What it costs to rematerialise each web; 0 if it is to be spilled. A web is rematerialised
    /// only if all its members can be, and none must be on the stack.
    pub fn costs(
        &self,
        subtarget: &Subtarget,
        numbering: &Numbering,
        ranges: &LiveRanges,
    ) -> Vec<u8> {
        let cost = |vreg: usize| self.of(VReg::new(vreg)).map_or(0, |recipe| recipe.cost);
        let mut costs: Vec<u8> = (0..ranges.webs.len()).map(cost).collect();
        for (vreg, &web) in ranges.web_of.iter().enumerate().filter(|it| it.0 != *it.1 as usize) {
            let (own, all) = (cost(vreg), &mut costs[web as usize]);
            *all = if own == 0 || *all == 0 { 0 } else { own.max(*all) };
        }
        let on_stack = ranges.occurrences.iter().filter(|it| it.need == Need::Stack);
        on_stack.for_each(|it| costs[ranges.web_of[it.vreg as usize] as usize] = 0);
        // Where a load's result is late, it gains nothing on a short chain.
        if !subtarget.is_exposed {
            prefer_reloads(numbering, ranges, &mut costs);
        }
        costs
    }
}

/// Lets the hottest constants of several instructions be spilled, as a loop reloads each with one.
fn prefer_reloads(numbering: &Numbering, ranges: &LiveRanges, costs: &mut [u8]) {
    let mut gains = Vec::new();
    for (web, &cost) in costs.iter().enumerate().filter(|it| *it.1 > 1) {
        let (mut used, mut made) = (0.0, 0.0);
        for it in ranges.webs[web].occurrences.iter().map(|&it| &ranges.occurrences[it as usize]) {
            *(if it.is_def { &mut made } else { &mut used }) += numbering.frequency(it.group);
        }
        // With a slot the definition stays, and is followed by a store.
        let gain = used * f32::from(cost - 1) - made * f32::from(cost + 1);
        gains.extend((gain > 0.0).then_some((gain, web)));
    }
    gains.sort_by(|a, b| b.0.total_cmp(&a.0));
    gains.into_iter().take(MOST_SPILLED).for_each(|(_, web)| costs[web] = 0);
}
