//! Which registers hold something that is still to be read, once registers are allocated.
//!
//! This is the usual backward dataflow, iterated until nothing changes. A register counts as live
//! at an exit only if an operand names it or it is in `at_exit`.

use super::{Block, Constraint, Flow, Function, Inst, Label, Pseudo, RegSet, Subtarget};

pub(crate) struct Liveness {
    at_label: Vec<RegSet>,
    at_exit: RegSet,
}

impl Liveness {
    pub fn new(subtarget: &Subtarget, function: &Function, at_exit: RegSet) -> Self {
        let mut this = Self { at_label: vec![RegSet::EMPTY; function.labels as usize], at_exit };
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for (position, block) in function.blocks.iter().enumerate().rev() {
                let before = |live, inst| this.before(subtarget, function, inst, live);
                let live = block.insts.iter().rev().fold(this.at_end(function, position), before);
                changed |= std::mem::replace(&mut this.at_label[block.label.index()], live) != live;
            }
        }
        this
    }

    pub fn at(&self, label: Label) -> RegSet {
        // Only trap stubs, in which nothing is live, are added while this is in use.
        self.at_label.get(label.index()).copied().unwrap_or_default()
    }

    fn at_end(&self, function: &Function, position: usize) -> RegSet {
        function.blocks[position].next.map_or(RegSet::EMPTY, |next| self.at(next))
    }

    /// What is live where `inst` goes, if not to the next instruction.
    pub fn elsewhere(&self, subtarget: &Subtarget, function: &Function, inst: &Inst) -> RegSet {
        let mut live = match (inst.pseudo, inst.flow) {
            (None, Flow::Next) => return RegSet::EMPTY,
            // A far jump's label is on an earlier instruction.
            (None, Flow::Jump) if inst.target().is_none() => return subtarget.registers.all,
            (Some(Pseudo::Return | Pseudo::TailCall(_)), _) | (_, Flow::Leave) => self.at_exit,
            // A call that is a plain jump finds its return address in the link register.
            (_, Flow::Call(_)) => subtarget.registers.link,
            _ => RegSet::EMPTY,
        };
        function.for_each_target(inst, |label| live |= self.at(label));
        if inst.pseudo.is_some() || matches!(inst.flow, Flow::Call(_) | Flow::Leave) {
            let read = function.operands_of(inst).iter().filter(|it| it.reads());
            live |= read
                .filter(|it| it.constraint != Constraint::Stack)
                .map(|it| it.register)
                .collect();
        }
        live
    }

    fn before(
        &self,
        subtarget: &Subtarget,
        function: &Function,
        inst: &Inst,
        mut live: RegSet,
    ) -> RegSet {
        let registers = &subtarget.registers;
        if let (Some(Pseudo::Call(call)), _) | (_, Flow::Call(call)) = (inst.pseudo, inst.flow) {
            live = live - function.calls[call.index()].clobbers;
        } else if !inst.flow.falls_through() {
            live = RegSet::EMPTY;
        }
        if inst.pseudo.is_some() || matches!(inst.flow, Flow::Call(_)) {
            let written = function.operands_of(inst).iter().filter(|it| !it.reads());
            written.for_each(|operand| live.remove(operand.register));
        }
        live |= self.elsewhere(subtarget, function, inst);
        if inst.pseudo.is_some() {
            return live;
        }
        if subtarget.use_def(inst).is_opaque {
            return registers.all;
        }
        (live - registers.set(subtarget.defs(inst))) | registers.set(subtarget.uses(inst))
    }

    /// What is live before each instruction of the block at `position`, and last at its end.
    pub fn through(
        &self,
        subtarget: &Subtarget,
        function: &Function,
        position: usize,
    ) -> Vec<RegSet> {
        let Block { insts, .. } = &function.blocks[position];
        let mut sets = vec![self.at_end(function, position); insts.len() + 1];
        for (at, inst) in insts.iter().enumerate().rev() {
            sets[at] = self.before(subtarget, function, inst, sets[at + 1]);
        }
        sets
    }
}
