//! Gives the instructions their offsets, and lengthens the branches that do not reach.

use crate::backend::Tables;
use crate::code::{Block, Code, Flow, Inst, Label, Place};
use crate::writer::{Applied, Stop, Writer, inverted, named};
use crate::{Reason, glue};
use ccgen_model::Inverse;
use std::borrow::Cow;

/// The size, and the alignment, of an entry of a jump table.
pub(crate) const ENTRY_BYTES: u32 = 4;

/// The most bytes in a function.
const MOST_BYTES: u64 = 1 << 30;

/// Finished instructions, whose distances to labels are filled in.
pub(crate) struct Placed {
    pub code: Code,
    /// The offset of each label.
    pub offsets: Vec<u32>,
}

#[derive(Clone, Copy, PartialEq)]
enum Length {
    /// A shorter encoding is worth trying.
    Short,
    Normal,
    TooShort,
}

impl Tables {
    /// The label whose distance an instruction holds, and the fields for it.
    pub(crate) fn distance_of(&self, inst: &Inst) -> Option<(Label, &Inverse)> {
        let reference = inst.reference?;
        let Place::Label(label) = reference.place else { return None };
        let target = self.targets.get(&reference.fixup)?;
        target.relative.then_some((label, &target.reach))
    }
}

pub(crate) fn lay_out(writer: &mut Writer<'_>, mut code: Code) -> Result<Placed, Stop> {
    let (tables, first_detour) = (writer.tables, code.labels);
    // Number 0 stands for a reference that has no number yet.
    let mut lengths = vec![Length::Normal];
    loop {
        let insts = code.blocks.iter_mut().flat_map(|block| &mut block.insts);
        for reference in insts.filter_map(|inst| inst.reference.as_mut()).filter(|r| r.id == 0) {
            reference.id = lengths.len() as u32;
            lengths.push(Length::Short);
        }
        let mut scheduled = tables.finisher.schedule(&tables.machine, &code, writer.options)?;
        let trial = scheduled.as_ref().unwrap_or(&code);
        let (offsets, settled) = settle(tables, trial, &mut lengths)?;
        if lengths.contains(&Length::TooShort) {
            relax(writer, &mut code, &mut lengths, first_detour)?;
            continue;
        }
        let mut code = scheduled.take().unwrap_or(code);
        for (block, position, inst) in settled {
            code.blocks[block].insts[position] = inst;
        }
        return Ok(Placed { code, offsets });
    }
}

/// An instruction with its distance filled in, after its block's position and its own.
type Settled = (usize, usize, Inst);

/// Chooses between the encodings of each branch, and marks those that none will do for.
fn settle(
    tables: &Tables,
    code: &Code,
    lengths: &mut [Length],
) -> Result<(Vec<u32>, Vec<Settled>), Reason> {
    let isa = &tables.machine.isa;
    loop {
        let (mut offsets, mut end) = (vec![0; code.labels as usize], 0u64);
        let mut references = Vec::new();
        for (index, block) in code.blocks.iter().enumerate() {
            offsets[block.label.index()] = end as u32;
            for (position, inst) in block.insts.iter().enumerate() {
                let mut bytes = isa[inst.instruction].bytes;
                if let Some((label, reach)) = tables.distance_of(inst) {
                    let id = inst.reference.map_or(0, |reference| reference.id as usize);
                    let short = (lengths[id] == Length::Short)
                        .then(|| tables.finisher.short_branch(&tables.machine, inst));
                    let (inst, reach) = match short.flatten() {
                        Some((short, reach)) => (Cow::Owned(short), reach),
                        None => (Cow::Borrowed(inst), reach),
                    };
                    bytes = isa[inst.instruction].bytes;
                    references.push((index, position, inst, id, end, label, reach));
                }
                end += u64::from(bytes);
            }
        }
        for (label, entries) in &code.tables {
            end = end.next_multiple_of(ENTRY_BYTES.into());
            offsets[label.index()] = end as u32;
            end += entries.len() as u64 * u64::from(ENTRY_BYTES);
        }
        if end > MOST_BYTES {
            return Err(Reason::TooLarge(format!("its code is over {MOST_BYTES} bytes")));
        }
        let (mut settled, mut grew) = (Vec::with_capacity(references.len()), false);
        for (block, position, inst, id, offset, label, reach) in references {
            match reach.solve(&[u64::from(offsets[label.index()]).wrapping_sub(offset)]) {
                Some(packed) => {
                    let mut inst = inst.into_owned();
                    reach.store(packed, &mut inst.fields);
                    settled.push((block, position, inst));
                }
                None if matches!(inst, Cow::Owned(_)) => {
                    (lengths[id], grew) = (Length::Normal, true)
                }
                None => lengths[id] = Length::TooShort,
            }
        }
        if !grew {
            return Ok((offsets, settled));
        }
    }
}

/// Replaces each instruction that is too short by code that reaches farther. The labels from
/// `first_detour` on were made here, and are as near as a label can be.
fn relax(
    writer: &mut Writer<'_>,
    code: &mut Code,
    lengths: &mut [Length],
    first_detour: u32,
) -> Result<(), Stop> {
    let machine = writer.machine;
    let beyond_reach = || Reason::TooLarge("a jump cannot reach its label".into());
    for block in std::mem::take(&mut code.blocks) {
        let mut label = block.label;
        for inst in block.insts {
            let too_short = |id: u32| lengths[id as usize] == Length::TooShort;
            let Some(reference) = inst.reference.filter(|reference| too_short(reference.id)) else {
                writer.insts.push(inst);
                continue;
            };
            lengths[reference.id as usize] = Length::Normal;
            (writer.frame, writer.location) = (inst.frame, inst.location);
            let mut end_block = |writer: &mut Writer<'_>, code: &mut Code, next: Label| {
                let label = std::mem::replace(&mut label, next);
                code.blocks.push(Block { label, insts: std::mem::take(&mut writer.insts) });
            };
            let form = inst.form.ok_or_else(beyond_reach)?;
            match inst.flow {
                Flow::Branch => {
                    if matches!(reference.place, Place::Label(label) if label.0 >= first_detour) {
                        return Err(beyond_reach().into());
                    }
                    let past = code.new_label();
                    match inverted(machine, &inst, Place::Label(past)) {
                        Some(inverse) => writer.insts.push(inverse),
                        None => {
                            let near = code.new_label();
                            let place = Place::Label(near);
                            let reference = Some(crate::code::Reference { place, ..reference });
                            writer.insts.push(Inst { reference, ..inst });
                            writer.jump(Place::Label(past), 0, Flow::Jump)?;
                            end_block(writer, code, near);
                        }
                    }
                    writer.jump(reference.place, 0, Flow::Jump)?;
                    end_block(writer, code, past);
                }
                Flow::Jump => {
                    let mut jumps = machine.glue.jumps.iter();
                    let own = jumps.rposition(|steps| steps.len() == 1 && steps[0].form == form);
                    writer.jump(reference.place, own.ok_or_else(beyond_reach)? + 1, Flow::Jump)?;
                }
                _ => {
                    let output = machine.forms[form.index()].outputs.first();
                    let result = output.and_then(|output| named(machine, &inst, &output.register));
                    let steps = glue::far_address(machine, writer.options)?;
                    if result.is_none() || steps.iter().any(|step| step.form == form) {
                        return Err(beyond_reach().into());
                    }
                    let place = Some(reference.place);
                    writer.sequence(steps, Applied { result, place, ..Applied::default() })?;
                }
            }
        }
        code.blocks.push(Block { label, insts: std::mem::take(&mut writer.insts) });
    }
    match lengths.contains(&Length::TooShort) {
        true => Err(beyond_reach().into()),
        false => Ok(()),
    }
}
