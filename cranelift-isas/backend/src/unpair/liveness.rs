//! Which bytes and flags are live, and the removal of dead code.
//!
//! This is strong liveness: an instruction whose results are all dead reads nothing. So a value that
//! only feeds itself round a loop, as the upper half of a byte counter does, is dead too.

use super::tracked::{RegMask, Summary, Tracked};
use crate::mir::{Constraint, Flow, Function, RegSet, Subtarget};

pub(super) struct Liveness<'a> {
    tracked: &'a Tracked<'a>,
    function: &'a Function,
    /// What is live on entry to each block, by its label.
    at_label: Vec<RegMask>,
    /// What any other code may count on: the stack pointer, and the registers that hold no values.
    fixed: RegMask,
}

impl<'a> Liveness<'a> {
    pub fn new(tracked: &'a Tracked<'a>, function: &'a Function, blocks: &[Vec<Summary>]) -> Self {
        let at_label = vec![0; function.labels as usize];
        let mut this = Self { tracked, function, at_label, fixed: 0 };
        let Subtarget { registers, machine, .. } = tracked.subtarget;
        let managed =
            this.of_set(registers.all - function.reserved) | tracked.flags | tracked.scratch;
        this.fixed = !managed | tracked.mask([machine.convention.stack_pointer]);
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for (position, items) in blocks.iter().enumerate().rev() {
                let live = items
                    .iter()
                    .rev()
                    .fold(this.at_end(position), |live, it| this.before(it, live));
                let known = &mut this.at_label[function.blocks[position].label.index()];
                changed |= std::mem::replace(known, live) != live;
            }
        }
        this
    }

    /// What is live where a block falls through. The zero register always is.
    fn at_end(&self, position: usize) -> RegMask {
        let next = self.function.blocks[position].next;
        next.map_or(0, |it| self.at_label[it.index()]) | self.tracked.zero
    }

    fn of_set(&self, set: RegSet) -> RegMask {
        self.tracked.mask(set.iter().map(|it| self.tracked.subtarget.registers.register(it)))
    }

    /// What is live before an instruction, given what is live after it.
    fn before(&self, item: &Summary, mut live: RegMask) -> RegMask {
        let (function, inst) = (self.function, &item.inst);
        let (registers, fixed) = (&self.tracked.subtarget.registers, self.fixed);
        if item.is_removable && item.defs & live == 0 {
            return live & !if item.kills_flags { self.tracked.flags } else { 0 };
        }
        let operands = |reads: bool| {
            let all =
                function.operands_of(inst).iter().filter(|it| it.constraint != Constraint::Stack);
            self.of_set(all.filter(|it| it.reads() == reads).map(|it| it.register).collect())
        };
        live = match inst.flow {
            Flow::Next | Flow::Branch => live,
            // A far jump's label is on an earlier instruction, so its target may read anything but flags.
            Flow::Jump if inst.target().is_none() => !self.tracked.flags,
            Flow::Jump | Flow::Switch(_) | Flow::Stop => self.tracked.zero,
            Flow::Call(call) => {
                let lost = self.of_set(function.calls[call.index()].clobbers) | self.tracked.flags;
                live & !(lost | operands(false))
                    | operands(true)
                    | self.of_set(registers.link) & !item.defs
                    | fixed
            }
            Flow::Leave => {
                operands(true)
                    | self.of_set(registers.preserved_under(function.frame.convention))
                    | fixed
            }
        };
        function.for_each_target(inst, |label| live |= self.at_label[label.index()]);
        let live = live & !item.defs | item.uses;
        live & !if item.kills_flags { self.tracked.flags } else { 0 }
    }

    /// Deletes what is dead, and gives what is live after each instruction that is left.
    pub fn remove_dead(&self, blocks: &mut [Vec<Summary>]) -> Vec<Vec<RegMask>> {
        let sweep = |(position, items): (usize, &mut Vec<Summary>)| {
            let (mut live, mut kept) = (self.at_end(position), Vec::<(Summary, RegMask)>::new());
            for item in items.iter().rev() {
                if !item.is_removable || item.defs & live != 0 {
                    kept.push((*item, live));
                } else if let Some(next) = kept.last_mut().filter(|_| item.kills_flags) {
                    // The next instruction now starts the group.
                    next.0.kills_flags = true;
                }
                live = self.before(item, live);
            }
            let after;
            (*items, after) = kept.into_iter().rev().unzip();
            after
        };
        blocks.iter_mut().enumerate().map(sweep).collect()
    }
}
