//! Which bytes and flags are still to be read. An instruction whose results are all dead reads nothing.

use super::{Followed, Item, Units};
use crate::mir::{Constraint, Flow, Function, RegSet};

pub(super) struct Liveness<'a> {
    followed: &'a Followed<'a>,
    function: &'a Function,
    at_label: Vec<Units>,
}

impl<'a> Liveness<'a> {
    pub fn new(followed: &'a Followed<'a>, function: &'a Function, blocks: &[Vec<Item>]) -> Self {
        let mut this = Self { followed, function, at_label: vec![0; function.labels as usize] };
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

    fn at_end(&self, position: usize) -> Units {
        let next = self.function.blocks[position].next;
        next.map_or(0, |it| self.at_label[it.index()]) | self.followed.zero
    }

    fn of_set(&self, set: RegSet) -> Units {
        self.followed.units(set.iter().map(|it| self.followed.subtarget.registers.register(it)))
    }

    fn before(&self, item: &Item, mut live: Units) -> Units {
        let (function, inst) = (self.function, &item.inst);
        let (registers, convention) =
            (&self.followed.subtarget.registers, &self.followed.subtarget.machine.convention);
        if item.is_removable && item.defs & live == 0 {
            return live & !if item.starts_flags { self.followed.flags } else { 0 };
        }
        let operands = |reads: bool| {
            let all =
                function.operands_of(inst).iter().filter(|it| it.constraint != Constraint::Stack);
            self.of_set(all.filter(|it| it.reads() == reads).map(|it| it.register).collect())
        };
        // Any other code may count on the stack pointer, and on the registers that hold no values.
        let unmanaged = !(self.of_set(registers.all - function.reserved)
            | self.followed.flags
            | self.followed.scratch);
        let fixed = unmanaged | self.followed.units([convention.stack_pointer]);
        live = match inst.flow {
            Flow::Next | Flow::Branch => live,
            // A far jump's label is on an earlier instruction.
            Flow::Jump if inst.target().is_none() => !self.followed.flags,
            Flow::Jump | Flow::Switch(_) | Flow::Stop => self.followed.zero,
            Flow::Call(call) => {
                let lost = self.of_set(function.calls[call.index()].clobbers) | self.followed.flags;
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
        live & !if item.starts_flags { self.followed.flags } else { 0 }
    }

    /// Deletes what is dead, and gives what is live after each instruction that is left.
    pub fn remove_dead(&self, blocks: &mut [Vec<Item>]) -> Vec<Vec<Units>> {
        let sweep = |(position, items): (usize, &mut Vec<Item>)| {
            let (mut live, mut kept) = (self.at_end(position), Vec::<(Item, Units)>::new());
            for item in items.iter().rev() {
                if !item.is_removable || item.defs & live != 0 {
                    kept.push((*item, live));
                } else if let Some(next) = kept.last_mut().filter(|_| item.starts_flags) {
                    next.0.starts_flags = true;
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
