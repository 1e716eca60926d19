//! Drops a comparison whose flags are still there from an equal one.
//!
//! Every earlier phase counts on flags living only from one instruction to the next, so this runs last.

use crate::mir::{Flow, Footprint, Function, Inst, Subtarget};

pub(crate) fn drop_repeated_comparisons(subtarget: &Subtarget, function: &mut Function) {
    let flag_files = &subtarget.machine.peepholes.flag_files;
    if flag_files.is_empty() {
        return;
    }
    let (references, mut latest) = (function.count_references(), None::<(Inst, Footprint)>);
    for block in &mut function.blocks {
        latest.take_if(|_| references[block.label.index()] > 0);
        let mut kept = 0;
        for position in 0..block.insts.len() {
            let inst = block.insts[position];
            if let Some((known, footprint)) = &latest {
                if (known.instruction, known.word, inst.reference)
                    == (inst.instruction, inst.word, None)
                {
                    continue;
                }
                let goes_on = matches!(inst.flow, Flow::Next | Flow::Branch)
                    && !subtarget.use_def(&inst).is_opaque;
                if !goes_on || subtarget.defs(&inst).any(|it| footprint.touches(it)) {
                    latest = None;
                }
            }
            if block.insts.get(position + 1).is_some_and(|next| next.glued)
                && inst.reference.is_none()
            {
                let footprint = subtarget.footprint(&inst);
                let only_compares = footprint.defs.iter().all(|it| flag_files.contains(&it.file))
                    && !subtarget.reads_flags(&inst)
                    && footprint.accesses.is_empty()
                    && !(footprint.is_barrier || footprint.is_pc_relative);
                latest = (only_compares && inst.flow == Flow::Next).then_some((inst, footprint));
            }
            block.insts[kept] = inst;
            kept += 1;
        }
        block.insts.truncate(kept);
    }
}
