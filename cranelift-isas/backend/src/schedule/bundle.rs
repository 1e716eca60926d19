//! From cycles back to instructions: bundles are marked, and empty cycles become waits.

use super::region::{Op, Region};
use crate::Reason;
use crate::mir::{Block, Function, Inst, Label, NO_LOCATION, Subtarget};
use ccgen_tables::{Condition, with_field};

/// The longest wait that one instruction is tried for.
const MOST_WAITED: usize = 255;

/// Appends instructions that let `cycles` pass.
fn wait(
    subtarget: &Subtarget,
    mut cycles: usize,
    frame: u16,
    insts: &mut Vec<Inst>,
) -> Result<(), Reason> {
    let lacking = || {
        Reason::Unsupported("the machine has delays, but no instruction that does nothing".into())
    };
    while cycles > 0 {
        let wait = subtarget.machine.wait.as_ref().ok_or_else(lacking)?;
        let instruction = &subtarget.machine.isa[wait.instruction];
        let one = instruction.word(&wait.fields);
        let longer = |count: usize| {
            let word = wait.cycles.as_ref()?.solve(
                instruction,
                one,
                count as i64,
                &Condition::default(),
            )?;
            subtarget.is_valid(wait.instruction, word).then_some((word, count))
        };
        let most = if wait.cycles.is_some() { cycles.min(MOST_WAITED) } else { 1 };
        let (word, count) = (2..=most).rev().find_map(longer).unwrap_or((one, 1));
        insts.push(Inst {
            instruction: wait.instruction,
            word,
            frame,
            location: NO_LOCATION,
            ..Inst::default()
        });
        cycles -= count;
    }
    Ok(())
}

/// Straight code that is safe between any two scheduled blocks: it waits for whatever is on its way,
/// and each instruction issues alone and is followed by its whole latency or delay.
pub(crate) fn pad(subtarget: &Subtarget, insts: Vec<Inst>) -> Result<Vec<Inst>, Reason> {
    let longest = subtarget.machine.isa.instructions.iter().map(|it| it.timing.result_delay).max();
    let mut padded = Vec::new();
    if let Some(first) = insts.iter().find(|inst| inst.target().is_none()) {
        wait(subtarget, longest.unwrap_or(0).into(), first.frame, &mut padded)?;
    }
    for inst in insts {
        let timing = &subtarget.instruction(&inst).timing;
        padded.push(inst);
        wait(
            subtarget,
            timing.result_delay.max(timing.branch_delay).into(),
            inst.frame,
            &mut padded,
        )?;
    }
    Ok(padded)
}

/// Ends the code with a wait that never runs. A bundle ends only where the next one starts, and what
/// follows the code may be data.
pub(crate) fn close_last_bundle(
    subtarget: &Subtarget,
    function: &mut Function,
) -> Result<(), Reason> {
    if subtarget.machine.isa.pipeline.bundle_field.is_some() {
        let last = function.blocks.iter().rev().find_map(|block| block.insts.last());
        let (frame, mut insts) = (last.map_or(0, |inst| inst.frame), Vec::new());
        wait(subtarget, 1, frame, &mut insts)?;
        let label = function.new_label();
        function.blocks.push(Block { label, insts, ..Block::default() });
    }
    Ok(())
}

/// The instructions so far, and the empty cycles that are still to write.
struct Bundler<'a> {
    subtarget: &'a Subtarget,
    function: &'a mut Function,
    insts: Vec<Inst>,
    idle: usize,
    frame: u16,
}

impl Bundler<'_> {
    fn flush(&mut self) -> Result<(), Reason> {
        wait(self.subtarget, std::mem::take(&mut self.idle), self.frame, &mut self.insts)
    }

    fn end_block(&mut self) -> Result<(), Reason> {
        self.flush()?;
        self.function
            .blocks
            .last_mut()
            .into_iter()
            .for_each(|block| block.insts.append(&mut self.insts));
        Ok(())
    }

    fn start_blocks(&mut self, labels: &[Label]) -> Result<(), Reason> {
        for &label in labels {
            self.end_block()?;
            self.function.blocks.push(Block { label, ..Block::default() });
        }
        Ok(())
    }

    fn bundle(&mut self, mut ops: Vec<Op>) -> Result<(), Reason> {
        self.flush()?;
        // A call comes last, since its return address counts from itself.
        ops.sort_by_key(Op::is_control);
        for (position, Op { mut inst, .. }) in ops.into_iter().enumerate() {
            if let Some(field) = self.subtarget.use_def(&inst).bundle_field {
                inst.word = with_field(
                    self.subtarget.instruction(&inst),
                    inst.word,
                    field,
                    (position > 0).into(),
                );
            }
            self.frame = inst.frame;
            self.insts.push(inst);
        }
        Ok(())
    }

    /// Ends a window, whose jump is the instruction before position `start`.
    fn close_window(&mut self, start: usize, link_offset: Option<i64>) -> Result<(), Reason> {
        // A wait that went past the window would be cut short by the jump.
        self.flush()?;
        let bytes: i64 = self.insts[start..]
            .iter()
            .map(|it| i64::from(self.subtarget.instruction(it).bytes))
            .sum();
        if link_offset.is_some_and(|offset| offset != bytes) {
            return Err(Reason::Unsupported(
                "a call's return address must be the address after its delay cycles".into(),
            ));
        }
        let label = self.function.new_label();
        self.start_blocks(&[label])
    }
}

/// Replaces the function's blocks by those of the regions.
pub(super) fn write(
    subtarget: &Subtarget,
    regions: Vec<Region>,
    function: &mut Function,
) -> Result<(), Reason> {
    function.blocks.clear();
    let mut bundler = Bundler { subtarget, function, insts: Vec::new(), idle: 0, frame: 0 };
    for region in regions {
        bundler.idle += region.lead;
        bundler.start_blocks(&region.labels)?;
        // The last cycle of the open window, where its delay starts, and its call's link.
        let mut window = None;
        for (position, cycle) in region.cycles.into_iter().enumerate() {
            bundler.start_blocks(&cycle.labels)?;
            bundler.idle += cycle.stall;
            let control = cycle.control().map(|op| (position + op.delay, op.link_offset));
            if cycle.ops.is_empty() {
                bundler.idle += 1;
            } else {
                bundler.bundle(cycle.ops)?;
            }
            if let Some((last, link_offset)) = control {
                window = Some((last, bundler.insts.len(), link_offset));
            }
            if let Some((_, start, link_offset)) = window.take_if(|window| window.0 == position) {
                bundler.close_window(start, link_offset)?;
            }
        }
    }
    bundler.end_block()
}
