//! Branch relaxation: replaces each instruction that does not reach its label by code that does.
//!
//! A branch is inverted to skip a jump, and a jump takes the machine's next longer sequence. In
//! scheduled code nothing may change its place, so there the instruction is pointed at an *island*
//! after its delay cycles, which makes the longer jump. An island only adds time, and that breaks
//! no schedule.
//!
//! A far jump takes no register that holds anything. It has the function's scratch register, or else
//! parks one, which a *landing pad* in front of the target takes back.

use super::offsets::{Offsets, Position, settle};
use crate::frame::{Binding, Writer};
use crate::mir::{Block, Flow, Function, Inst, Label, RegSet, Subtarget, sequences};
use crate::{Options, Reason, schedule};
use ccgen_model::Register;

/// The most replacements for each instruction that has a target. It needs one for each of the
/// machine's jumps, and so do the jumps around its islands and pads. But if the shortest jump cannot
/// even pass those, each replacement calls for more, without end.
const MOST_REPLACEMENTS: usize = 64;

fn beyond_reach() -> Reason {
    Reason::TooLarge("a jump cannot reach its label".into())
}

struct Pad {
    target: Label,
    label: Label,
    parked: Vec<Register>,
    frame: u16,
}

struct Relaxer<'a> {
    writer: Writer<'a>,
    function: &'a mut Function,
    /// The labels from this one on were made here, and are as near as a label can be.
    first_detour: u32,
    /// The label of the block that is being written.
    label: Label,
    pads: Vec<Pad>,
}

/// Makes every jump reach, and fills in the distances.
pub(crate) fn relax(
    subtarget: &Subtarget,
    options: &Options,
    function: &mut Function,
) -> Result<Offsets, Reason> {
    let first_detour = function.labels;
    let mut budget = None;
    loop {
        schedule::close_last_bundle(subtarget, function)?;
        let out_of_reach = match settle(subtarget, function, first_detour)? {
            Ok(offsets) => return Ok(offsets),
            Err(positions) => positions,
        };
        let left = budget.get_or_insert_with(|| {
            let insts = function.blocks.iter().flat_map(|block| &block.insts);
            MOST_REPLACEMENTS * insts.filter(|it| it.reference.is_some()).count()
        });
        *left = left.checked_sub(out_of_reach.len()).ok_or_else(beyond_reach)?;
        let writer = Writer::new(subtarget, options, function.scratch);
        Relaxer { writer, function, first_detour, label: Label(0), pads: Vec::new() }
            .run(&out_of_reach)?;
    }
}

impl Relaxer<'_> {
    fn run(mut self, mut out_of_reach: &[Position]) -> Result<(), Reason> {
        for (index, mut block) in std::mem::take(&mut self.function.blocks).into_iter().enumerate()
        {
            let own;
            (own, out_of_reach) =
                out_of_reach.split_at(out_of_reach.iter().take_while(|it| it.0 == index).count());
            self.label = block.label;
            match own {
                [] => self.function.blocks.push(block),
                // A scheduled block has one jump at most, and ends with its delay cycles.
                &[(_, position)] if self.writer.subtarget.is_exposed => {
                    let (inst, island) = (block.insts[position], self.function.new_label());
                    block.insts[position].retarget(island);
                    self.function.blocks.push(block);
                    self.island(&inst, island)?;
                }
                _ if self.writer.subtarget.is_exposed => return Err(beyond_reach()),
                _ => {
                    let mut own = own.iter().peekable();
                    for (position, inst) in block.insts.iter().enumerate() {
                        match own.next_if(|it| it.1 == position) {
                            Some(_) => self.lengthen(inst)?,
                            None => self.writer.insts.push(*inst),
                        }
                    }
                    self.end_block(block.label)?;
                }
            }
        }
        self.add_pads()
    }

    /// Ends the block that is being written, and starts the one with the label `next`.
    fn end_block(&mut self, next: Label) -> Result<(), Reason> {
        let (label, mut insts) =
            (std::mem::replace(&mut self.label, next), std::mem::take(&mut self.writer.insts));
        if self.writer.subtarget.is_exposed {
            insts = schedule::pad(self.writer.subtarget, insts)?;
        }
        self.function.blocks.push(Block { label, insts, ..Block::default() });
        Ok(())
    }

    /// The label of an instruction that is out of reach, and the first of the machine's jumps to try for it.
    fn prepare(&mut self, inst: &Inst) -> Result<(Label, usize), Reason> {
        (self.writer.frame, self.writer.location) = (inst.frame, inst.location);
        let mut jumps = self.writer.machine.glue.jumps.iter();
        let is_own = |steps: &ccgen_tables::Sequence| matches!(&steps[..], [step] if Some(step.form) == inst.form);
        match (inst.target(), inst.flow) {
            (Some(label), Flow::Jump) => {
                Ok((label, jumps.rposition(is_own).ok_or_else(beyond_reach)? + 1))
            }
            (Some(label), _) if label.0 < self.first_detour => Ok((label, 0)),
            _ => Err(beyond_reach()),
        }
    }

    fn lengthen(&mut self, inst: &Inst) -> Result<(), Reason> {
        if inst.flow == Flow::Next {
            return self.lengthen_address(inst);
        }
        let (target, first) = self.prepare(inst)?;
        if inst.flow == Flow::Jump {
            return self.far_jump(target, first);
        }
        let past = self.function.new_label();
        match self.writer.subtarget.inverted(inst, past) {
            Some(inverse) => self.writer.insts.push(inverse),
            None => {
                let (near, mut branch) = (self.function.new_label(), *inst);
                branch.retarget(near);
                self.writer.insts.push(branch);
                self.writer.jump(past, 0)?;
                self.end_block(near)?;
            }
        }
        self.far_jump(target, first)?;
        self.end_block(past)
    }

    fn lengthen_address(&mut self, inst: &Inst) -> Result<(), Reason> {
        let (subtarget, form) = (self.writer.subtarget, inst.form.ok_or_else(beyond_reach)?);
        let output = subtarget.machine.forms[form.index()].outputs.first();
        let result = output.and_then(|output| subtarget.named(inst, output.register));
        let steps = sequences::far_address(&subtarget.machine, self.writer.options)?;
        if result.is_none() || steps.iter().any(|step| step.form == form) {
            return Err(beyond_reach());
        }
        (self.writer.frame, self.writer.location) = (inst.frame, inst.location);
        let binding =
            Binding { result, place: inst.reference.map(|it| it.place), ..Binding::default() };
        let parkable =
            subtarget.registers.all - self.function.reserved - subtarget.registers.set(result);
        // The scratch register may hold the address of the callee meanwhile.
        let parked =
            self.writer.park_for(RegSet::EMPTY, parkable, &mut |it| it.sequence(steps, binding))?;
        Ok(self.writer.unpark_all(RegSet::EMPTY, &parked)?)
    }

    /// Writes the island for a scheduled jump, and a way around it if that is conditional.
    fn island(&mut self, inst: &Inst, island: Label) -> Result<(), Reason> {
        let (target, first) = self.prepare(inst)?;
        let past = self.function.new_label();
        self.label = self.function.new_label();
        if inst.flow == Flow::Branch {
            self.writer.jump(past, 0)?;
        }
        self.end_block(island)?;
        self.far_jump(target, first)?;
        self.end_block(past)?;
        self.end_block(past)
    }

    fn far_jump(&mut self, target: Label, first: usize) -> Result<(), Reason> {
        let (scratch, label) = (self.function.scratch, self.function.new_label());
        if self.writer.attempt(scratch, &mut |it| it.jump(target, first)).is_err() {
            let parkable = self.writer.subtarget.registers.all - self.function.reserved;
            let parked =
                self.writer.park_for(scratch, parkable, &mut |it| it.jump(label, first))?;
            self.pads.push(Pad { target, label, parked, frame: self.writer.frame });
        }
        Ok(())
    }

    fn add_pads(mut self) -> Result<(), Reason> {
        if self.pads.is_empty() {
            return Ok(());
        }
        let mut pads = std::mem::take(&mut self.pads);
        pads.sort_by_key(|pad| pad.target);
        for block in std::mem::take(&mut self.function.blocks) {
            let own = &pads[pads.partition_point(|pad| pad.target < block.label)..];
            for pad in own.iter().take_while(|pad| pad.target == block.label) {
                // Whatever came before must skip the pad.
                (self.label, self.writer.frame) = (self.function.new_label(), pad.frame);
                self.writer.jump(block.label, 0)?;
                self.end_block(pad.label)?;
                self.writer.unpark_all(self.function.scratch, &pad.parked)?;
                self.end_block(pad.label)?;
            }
            self.function.blocks.push(block);
        }
        Ok(())
    }
}
