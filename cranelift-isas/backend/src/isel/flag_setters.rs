//! Carry chains of two parts: lets one instruction give both a result and the flags of its operands.
//!
//! A rule has one result, so the two halves of a wide sum are selected apart, and the upper adds the
//! lower parts again for their carry. Here the two additions become one. The same goes for a
//! difference and the comparison that gives its borrow.

use crate::mir::{Block, Constraint, Flow, Function, Inst, Operand, Role, Span, Subtarget, VReg};
use ccgen_tables::{FlagSetter, Input};
use smallvec::SmallVec;
use std::ops::Range;

/// How far apart the two may stand.
const WINDOW: usize = 16;

struct Merger<'a> {
    subtarget: &'a Subtarget,
    operands: &'a mut Vec<Operand>,
    /// How often each virtual register is read.
    reads: Vec<u32>,
}

pub(super) fn merge(subtarget: &Subtarget, function: &mut Function) {
    let all = &subtarget.machine.peepholes.flag_setters;
    let setters = |inst: &Inst| {
        let rest = &all[all.partition_point(|it| Some(it.flags) < inst.form)..];
        &rest[..rest.iter().take_while(|it| Some(it.flags) == inst.form).count()]
    };
    // No spill could follow a branch, so its group gives no result.
    let computes = |pair: &[Inst]| {
        pair[1].glued && pair[1].flow == Flow::Next && !setters(&pair[0]).is_empty()
    };
    if all.is_empty() || !function.blocks.iter().any(|it| it.insts.windows(2).any(computes)) {
        return;
    }
    let mut reads = vec![0; function.banks.len()];
    let read = function.operands.iter().filter(|it| it.reads()).map(|it| it.vreg);
    let passed = function.blocks.iter().flat_map(|block| block.args.iter().copied());
    read.chain(passed).for_each(|vreg| reads[vreg.index()] += 1);
    let mut merger = Merger { subtarget, operands: &mut function.operands, reads };
    for block in &mut function.blocks {
        let (mut merged, mut start) = (vec![false; block.insts.len()], 0);
        while start < block.insts.len() {
            let end = start + 1 + block.insts[start + 1..].iter().take_while(|it| it.glued).count();
            // The first link of a longer chain may have a result of its own.
            let is_free =
                merger.result(&block.insts[start]).is_none_or(|it| merger.reads[it.index()] == 0);
            if end > start + 1
                && is_free
                && block.insts[start..end].iter().all(|it| it.flow == Flow::Next)
            {
                let mut setters = setters(&block.insts[start]).iter();
                let twin = setters
                    .find_map(|&it| Some((it, merger.twin(block, &merged, start..end, it)?)));
                if let Some((setter, twin)) = twin {
                    merger.join(block, start..end, twin, setter);
                    merged[twin] = true;
                }
            }
            start = end;
        }
        let mut merged = merged.into_iter();
        block.insts.retain(|_| merged.next() != Some(true));
    }
}

impl Merger<'_> {
    fn operands(&self, inst: &Inst) -> &[Operand] {
        &self.operands[inst.operands.range()]
    }

    /// The virtual register or the packed fields of each input, unless one is a fixed register.
    fn inputs(&self, inst: &Inst) -> Option<SmallVec<[u64; 4]>> {
        let mut uses = self.operands(inst).iter().filter(|it| it.reads());
        let inputs = self.subtarget.machine.forms[inst.form?.index()].inputs.iter();
        let input = |input: &Input| match input {
            Input::Immediate(layout) => Some(self.subtarget.immediate(inst, layout)),
            _ => uses.next().map(|it| it.vreg.0.into()),
        };
        inputs.map(input).collect()
    }

    fn result(&self, inst: &Inst) -> Option<VReg> {
        self.operands(inst).last().filter(|it| it.role == Role::Def).map(|it| it.vreg)
    }

    /// The position of an instruction that computes from the inputs of the group's first, and whose
    /// result is not needed before the group ends.
    fn twin(
        &self,
        block: &Block,
        merged: &[bool],
        group: Range<usize>,
        setter: FlagSetter,
    ) -> Option<usize> {
        let insts = &block.insts;
        let inputs = self.inputs(&insts[group.start])?;
        (group.start.saturating_sub(WINDOW)..insts.len().min(group.end + WINDOW)).find(|&at| {
            let inst = &insts[at];
            let is_alone = !inst.glued && insts.get(at + 1).is_none_or(|next| !next.glued);
            let is_unread = |result| {
                let between = insts.get(at + 1..group.end).unwrap_or_default().iter();
                between.flat_map(|it| self.operands(it)).all(|it| it.vreg != result)
            };
            inst.form == Some(setter.result)
                && is_alone
                && !merged[at]
                && self.inputs(inst).is_some_and(|own| {
                    own == inputs || setter.commutes && own.iter().rev().eq(&inputs)
                })
                && self.result(inst).is_some_and(is_unread)
        })
    }

    /// Whether a value of this block is read by the two instructions alone.
    fn dies(&self, block: &Block, before: usize, vreg: VReg) -> bool {
        let earlier = block.insts[..before].iter().rev().take(4 * WINDOW);
        let mut defined =
            earlier.flat_map(|it| self.operands(it)).chain(&self.operands[block.arrivals.range()]);
        self.reads[vreg.index()] == 2
            && (block.parameters.contains(&vreg) || defined.any(|it| it.vreg == vreg))
    }

    /// Gives the first of a group the result of the instruction at `twin`.
    fn join(&mut self, block: &mut Block, group: Range<usize>, twin: usize, setter: FlagSetter) {
        let (subtarget, old) = (self.subtarget, block.insts[group.start]);
        let (form, inputs) = (&subtarget.machine.forms[setter.both.index()], self.inputs(&old));
        let (Some(inputs), Some(result)) = (inputs, self.result(&block.insts[twin])) else {
            return;
        };
        let preferred = self.inputs(&block.insts[twin]).and_then(|it| it.first().copied());
        let operand = |role, vreg, of: ccgen_tables::RegisterOperand| Operand {
            class: Some(of.class),
            field: of.field,
            ..Operand::new(role, vreg, Constraint::Class)
        };
        let (mut inst, mut own) = (subtarget.blank(setter.both), SmallVec::<[Operand; 4]>::new());
        for (input, &value) in form.inputs.iter().zip(&inputs) {
            match input {
                Input::Register(of) => own.push(operand(Role::Use, VReg(value as u32), *of)),
                Input::Immediate(layout) => subtarget.set_immediate(&mut inst, layout, value),
                Input::Flags | Input::Target(_) => {}
            }
        }
        // The result must stay clear of what the rest of the group reads, and so of every input but
        // one that it is tied to. A running sum stays in its register only that way.
        let rest = &block.insts[group.start + 1..group.end];
        let is_read_later = rest.iter().flat_map(|it| self.operands(it)).any(Operand::reads);
        let (output, before) = (form.outputs[0], group.start.min(twin));
        let dying = || {
            let all = (0..own.len())
                .filter(|&at| is_read_later && self.dies(block, before, own[at].vreg));
            all.min_by_key(|&at| Some(own[at].vreg.0.into()) != preferred)
        };
        let tied = output.tied.map(usize::from).or_else(dying);
        if let Some(at) = tied {
            own[at].constraint = Constraint::Tied((own.len() - at) as u8);
        }
        let overlaps = is_read_later || output.early || tied.is_some();
        own.push(Operand { overlaps, ..operand(Role::Def, result, output.register) });

        // The operands of a group lie side by side.
        let first = self.operands.len();
        self.operands.extend(own);
        let operands = Span::new(first, self.operands.len());
        block.insts[group.start] = Inst { operands, location: old.location, ..inst };
        for later in &mut block.insts[group.start + 1..group.end] {
            let first = self.operands.len();
            self.operands.extend_from_within(later.operands.range());
            later.operands = Span::new(first, self.operands.len());
        }
    }
}
