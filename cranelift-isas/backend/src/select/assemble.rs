//! Puts the selected blocks in order, and settles which virtual registers are the same.

use super::{NONE, Selector};
use crate::Reason;
use crate::vcode::{Block, Kind, Reg, Step, span};
use ccgen_tables::Input;
use regalloc2::{Operand, VReg};

impl Selector<'_> {
    pub(super) fn resolve(&self, mut number: u32) -> u32 {
        while self.aliases[number as usize] != NONE {
            number = self.aliases[number as usize];
        }
        number
    }

    fn resolve_vreg(&self, vreg: VReg) -> VReg {
        self.vreg(self.resolve(vreg.vreg() as u32))
    }

    pub(super) fn resolve_step(&self, step: &mut Step) {
        for (input, arg) in self.machine.forms[step.form.index()].inputs.iter().zip(&mut step.args)
        {
            if let (Input::Register(_), Reg::Virtual(number)) = (input, Reg::from(*arg)) {
                *arg = self.resolve(number).into();
            }
        }
    }

    pub(super) fn assemble(&mut self) -> Result<(), Reason> {
        let mut parts = std::mem::take(&mut self.code.blocks);
        self.code.labels = parts.len() as u32;
        let mut entries = vec![0u32; parts.len()];
        entries[self.function.layout[0].index()] = 1;
        parts.iter().flat_map(|part| &part.successors).for_each(|next| entries[next.index()] += 1);

        let mut order = Vec::with_capacity(parts.len());
        for id in self.function.layout.iter().filter(|id| entries[id.index()] > 0) {
            order.push(id.index());
            let edges = parts[id.index()].successors.iter().map(|next| next.index());
            order.extend(edges.filter(|&next| parts[next].edge));
        }

        let units = std::mem::take(&mut self.code.units);
        let mut ordered = Vec::with_capacity(units.len());
        let mut blocks: Vec<Block> = Vec::with_capacity(order.len());
        let mut positions = vec![regalloc2::Block::invalid(); parts.len()];
        for label in order {
            let mut part = std::mem::take(&mut parts[label]);
            let own = &units[span(&part.units)];
            let before = blocks.pop_if(|before| {
                let falls =
                    matches!(ordered.last(), Some(crate::vcode::Unit { kind: Kind::Jump, .. }));
                let alone = entries[label] == 1 && before.args.is_empty();
                let alike = before.cold == part.cold && !before.edge;
                falls && alone && alike && before.successors[0].index() == label
            });
            part.units.start = ordered.len() as u32;
            if let Some(before) = before {
                ordered.pop();
                (part.label, part.parameters) = (before.label, before.parameters);
                part.units.start = before.units.start;
            }
            ordered.extend_from_slice(own);
            part.units.end = ordered.len() as u32;
            positions[label] = regalloc2::Block::new(blocks.len());
            blocks.push(part);
        }

        for position in 0..blocks.len() {
            for index in 0..blocks[position].successors.len() {
                let next = positions[blocks[position].successors[index].index()];
                if next.is_invalid() {
                    return Err(Reason::internal("a reachable block is not in the layout"));
                }
                blocks[position].successors[index] = next;
                blocks[next.index()].predecessors.push(regalloc2::Block::new(position));
            }
            blocks[position].args.iter_mut().for_each(|arg| *arg = self.resolve_vreg(*arg));
        }
        for index in 0..self.code.operands.len() {
            let old = self.code.operands[index];
            let vreg = self.resolve_vreg(old.vreg());
            self.code.operands[index] = Operand::new(vreg, old.constraint(), old.kind(), old.pos());
        }
        let mut steps = std::mem::take(&mut self.code.steps);
        steps.iter_mut().for_each(|step| self.resolve_step(step));
        (self.code.steps, self.code.units, self.code.blocks) = (steps, ordered, blocks);
        self.find_private_sets();
        Ok(())
    }

    fn find_private_sets(&mut self) {
        let code = &mut self.code;
        if !code.units.iter().any(|unit| matches!(unit.kind, Kind::Set(..))) {
            return;
        }
        let mut mentions = vec![0u32; code.banks.len()];
        let passed = code.blocks.iter().flat_map(|block| &block.args).copied();
        code.operands
            .iter()
            .map(|it| it.vreg())
            .chain(passed)
            .for_each(|it| mentions[it.vreg()] += 1);
        for unit in &mut code.units {
            if let Kind::Set(_, is_private) = &mut unit.kind {
                *is_private =
                    mentions[code.operands[unit.operands.start as usize].vreg().vreg()] == 2;
            }
        }
    }
}
