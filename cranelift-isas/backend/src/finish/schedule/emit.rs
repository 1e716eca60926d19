//! From rows back to instructions: bundles are marked, and empty rows become waits.

use super::Scheduler;
use super::region::{Op, Region};
use crate::Reason;
use crate::code::{Block, Code, Label};

/// The instructions so far, and the empty cycles that are still to write.
struct Writer<'a> {
    scheduler: &'a Scheduler<'a>,
    blocks: Vec<Block>,
    idle: usize,
    /// The bytes written since the last jump.
    bytes: i64,
    frame: u16,
}

impl Writer<'_> {
    fn push(&mut self, inst: crate::code::Inst) {
        self.bytes += i64::from(self.scheduler.isa()[inst.instruction].bytes);
        if let Some(block) = self.blocks.last_mut() {
            block.insts.push(inst);
        }
    }

    fn flush(&mut self) -> Result<(), Reason> {
        while self.idle > 0 {
            let (mut inst, cycles) = self.scheduler.tables.wait(self.idle).ok_or_else(|| {
                Reason::Unsupported(
                    "the machine has delays, but no instruction that does nothing".into(),
                )
            })?;
            inst.frame = self.frame;
            self.push(inst);
            self.idle -= cycles;
        }
        Ok(())
    }

    fn labels(&mut self, labels: &[Label]) -> Result<(), Reason> {
        for &label in labels {
            self.flush()?;
            self.blocks.push(Block { label, ..Block::default() });
        }
        Ok(())
    }

    fn bundle(&mut self, mut ops: Vec<Op>) -> Result<(), Reason> {
        self.flush()?;
        // A call comes last, since its return address counts from itself.
        ops.sort_by_key(Op::is_control);
        for (position, mut op) in ops.into_iter().enumerate() {
            if let Some(field) = self.scheduler.tables.bundle_field(op.inst.instruction) {
                op.inst.fields[field.index()] = (position > 0).into();
            }
            self.frame = op.inst.frame;
            self.push(op.inst);
        }
        Ok(())
    }
}

impl Scheduler<'_> {
    pub(super) fn emit(&self, regions: Vec<Region>, code: Code) -> Result<Code, Reason> {
        let mut writer =
            Writer { scheduler: self, blocks: Vec::new(), idle: 0, bytes: 0, frame: 0 };
        for region in regions {
            writer.idle += region.lead;
            writer.labels(&region.labels)?;
            // The last row of the open window, and the return address that it must end at.
            let mut window = None;
            for (position, row) in region.rows.into_iter().enumerate() {
                writer.labels(&row.labels)?;
                writer.idle += row.stall;
                let control = row.control().map(|op| (position + op.delay, op.facts().link_offset));
                if row.ops.is_empty() {
                    writer.idle += 1;
                } else {
                    writer.bundle(row.ops)?;
                }
                if control.is_some() {
                    (window, writer.bytes) = (control, 0);
                }
                if let Some((_, link)) = window.take_if(|window| window.0 == position) {
                    // A wait that went past the window would be cut short by the jump.
                    writer.flush()?;
                    if link.is_some_and(|offset| offset != writer.bytes) {
                        return Err(Reason::Unsupported(
                            "a call's return address must be the address after its delay cycles"
                                .into(),
                        ));
                    }
                }
            }
        }
        writer.flush()?;
        // A bundle ends only where the next one starts, and what follows the code may be data.
        if self.isa().pipeline.bundle_field.is_some() {
            writer.idle = 1;
            writer.flush()?;
        }
        Ok(Code { blocks: writer.blocks, ..code })
    }
}
