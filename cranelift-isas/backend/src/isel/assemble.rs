//! Puts the selected blocks in order, and settles which virtual registers are the same.

use super::Selector;
use crate::mir::{Block, BlockKind, Function, Inst, Pseudo, Role, Subtarget, VReg};
use ccgen_model::Register;
use ccgen_tables::RegisterOperand;

/// The register that a virtual register turned out to be.
pub(super) fn resolve(aliases: &[VReg], mut vreg: VReg) -> VReg {
    while aliases[vreg.index()] != VReg::NONE {
        vreg = aliases[vreg.index()];
    }
    vreg
}

impl Selector<'_> {
    pub(super) fn assemble(&mut self) {
        let mut selected = std::mem::take(&mut self.code.blocks);
        self.code.labels = selected.len() as u32;
        let mut blocks: Vec<Block> = Vec::with_capacity(selected.len());
        let mut stubs = Vec::new();
        self.links[self.function.layout[0].index()].entries += 1;
        let mut last_ends_in_jump = false;
        // A block that only traps or returns has no entry if each way to it got a copy.
        for id in self.function.layout.iter().filter(|id| self.links[id.index()].entries > 0) {
            let (links, mut block) =
                (self.links[id.index()], std::mem::take(&mut selected[id.index()]));
            let continues = |before: &mut Block| {
                let is_sole_way = links.entries == 1 && before.next == Some(block.label);
                last_ends_in_jump
                    && is_sole_way
                    && before.args.is_empty()
                    && before.cold == block.cold
            };
            if let Some(mut before) = blocks.pop_if(continues) {
                before.insts.append(&mut block.insts);
                let Block { label, insts, parameters, arrivals, .. } = before;
                block = Block { label, insts, parameters, arrivals, ..block };
            }
            blocks.push(block);
            last_ends_in_jump = links.ends_in_jump;
            for made in selected[links.made.range()].iter_mut().map(std::mem::take) {
                if made.kind == BlockKind::Edge { blocks.push(made) } else { stubs.push(made) }
            }
        }
        blocks.append(&mut stubs);
        self.code.blocks = blocks;
        renumber(&mut self.code, &self.aliases);
        super::twins::merge_twins(self.machine, &mut self.code);
        if !self.code.reserved.is_empty() {
            write_reserved_directly(self.subtarget, &mut self.code);
        }
    }
}

/// Replaces the aliases, and closes the gaps that they leave. They are half of all virtual registers,
/// and the allocator has several tables with a row for each.
fn renumber(function: &mut Function, aliases: &[VReg]) {
    let (mut numbers, mut count) = (Vec::with_capacity(aliases.len()), 0);
    for (vreg, &alias) in aliases.iter().enumerate() {
        numbers.push(VReg::new(count));
        function.banks[count] = function.banks[vreg];
        count += usize::from(alias == VReg::NONE);
    }
    function.banks.truncate(count);
    let rename = |vreg: &mut VReg| *vreg = numbers[resolve(aliases, *vreg).index()];
    function.operands.iter_mut().for_each(|operand| rename(&mut operand.vreg));
    for block in &mut function.blocks {
        block.args.iter_mut().for_each(rename);
        block.parameters.iter_mut().for_each(rename);
    }
}

/// Where a value is made only to be copied to a reserved register, makes it there.
fn write_reserved_directly(subtarget: &Subtarget, function: &mut Function) {
    let is_copy = |inst: &Inst| matches!(inst.pseudo, Some(Pseudo::CopyTo(_)));
    if !function.blocks.iter().flat_map(|block| &block.insts).any(is_copy) {
        return;
    }
    let mut occurrences = vec![0u32; function.banks.len()];
    let passed = function.blocks.iter().flat_map(|block| block.args.iter().copied());
    let named = function.operands.iter().map(|operand| operand.vreg);
    passed.chain(named).for_each(|vreg| occurrences[vreg.index()] += 1);
    let (operands, machine) = (&function.operands, &subtarget.machine);
    let redirect = |maker: &mut Inst, vreg: VReg, to: Register| -> Option<()> {
        let [output] = machine.forms[maker.form?.index()].outputs[..] else { return None };
        let result = operands[maker.operands.range()].last().filter(|it| it.role == Role::Def)?;
        let is_free = output.tied.is_none() && !output.early;
        let RegisterOperand { class, field } = output.register;
        let fits = field.is_some() && machine.holds(class, to);
        (result.vreg == vreg && occurrences[vreg.index()] == 2 && is_free && fits).then(|| {
            subtarget.name(maker, output.register, to);
            maker.operands.end -= 1;
            maker.is_movable = false;
        })
    };
    for block in &mut function.blocks {
        block.insts.dedup_by(|copy, maker| match copy.pseudo {
            Some(Pseudo::CopyTo(to)) => {
                redirect(maker, operands[copy.operands.start as usize].vreg, to).is_some()
            }
            _ => false,
        });
    }
}
