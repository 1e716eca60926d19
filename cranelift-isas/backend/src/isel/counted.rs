//! Selection of the loops that count down to zero. They get an ordinary counter and an ordinary branch,
//! which is tagged so that [layout](crate::layout) can put the machine's own loop in their place.

use super::Selector;
use crate::mir::{Counted, Flow, Label, Tag};
use ccgen_ir::{BankId, BlockId, Cond, Exit, Op, Value};

impl Selector<'_> {
    /// The header, the counter and its next value, if an exit goes round a counted loop.
    fn counter(&self, exit: &Exit) -> Option<(BlockId, [Value; 2])> {
        let (function, Exit::Branch { condition, taken, otherwise }) = (&*self.function, exit)
        else {
            return None;
        };
        let edge = match function[*condition].op {
            Op::Icmp(Cond::Ne) => taken,
            Op::Icmp(Cond::Eq) => otherwise,
            _ => return None,
        };
        function[edge.block].counted?;
        let [next, zero, _] = function[*condition].args;
        let (counter, step) = function.as_with_constant(Op::Iadd, next)?;
        let position = function[edge.block].parameters.iter().position(|&it| it == counter)?;
        let is_down = step == self.machine.word.mask() && function[next].ty == self.machine.word;
        (is_down && function.as_constant(zero) == Some(0) && edge.args[position] == next)
            .then_some((edge.block, [counter, next]))
    }

    /// Puts each counter in the bank in which its loop wants it.
    pub(super) fn place_counters(&mut self) {
        if self.machine.counted_loops.iter().all(|it| it.bank == BankId::GENERAL) {
            return;
        }
        for position in 0..self.function.layout.len() {
            let exit = &self.function[self.function.layout[position]].exit;
            let Some((header, values)) = self.counter(exit) else { continue };
            let kind = self.function[header].counted.unwrap_or(0);
            let bank = self.machine.counted_loops[usize::from(kind)].bank;
            values.iter().for_each(|value| self.function.banks[value.index()] = bank);
        }
    }

    /// Tags the branch that has just been selected for `exit`, if it goes round a counted loop.
    pub(super) fn tag_counted(&mut self, exit: &Exit) -> Option<()> {
        let (header, _) = self.counter(exit)?;
        let number = u16::try_from(self.code.counted.len()).ok()?;
        // The last instruction is first, and is followed by what it is glued to.
        let length = 1 + self.insts.iter().take_while(|it| it.glued).count();
        let branches = self.insts.iter().filter(|it| it.flow == Flow::Branch).count();
        (branches == 1 && self.insts[0].flow == Flow::Branch).then_some(())?;
        self.insts[..length].iter_mut().for_each(|inst| inst.tag = Tag::Counts(number));
        let kind = self.function[header].counted?;
        let counted = &self.machine.counted_loops[usize::from(kind)];
        let is_in_place = counted.setup.is_empty() && counted.bias == 0;
        self.code.counted.push(Counted { header: Label(header.0), kind, is_in_place });
        Some(())
    }
}
