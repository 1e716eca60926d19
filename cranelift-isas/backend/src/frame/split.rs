//! Starts blocks at the labels that frame code has put among the instructions.

use crate::mir::{Block, BlockKind, Flow, Function, Label};

/// A label before the instruction at `position` of the block with the index `block`.
#[derive(Clone, Copy)]
pub(super) struct Start {
    pub block: usize,
    pub position: usize,
    pub label: Label,
}

/// Starts a block at each of `starts`, which are in order, and at each label that a call returns to.
pub(super) fn split_blocks(function: &mut Function, starts: Vec<Start>) {
    if starts.is_empty() && function.calls.iter().all(|call| call.returns_to.is_none()) {
        return;
    }
    let mut blocks = Vec::with_capacity(function.blocks.len() + function.calls.len());
    let mut starts = starts.into_iter().peekable();
    for (index, mut block) in std::mem::take(&mut function.blocks).into_iter().enumerate() {
        let mut insts = std::mem::take(&mut block.insts).into_iter();
        for position in 0.. {
            let inst = insts.next();
            while let Some(start) =
                starts.next_if(|it| (it.block, it.position) == (index, position))
            {
                let frame = inst.map_or(block.frame, |it| it.frame);
                blocks
                    .push(Block { frame, ..split_off(&mut block, start.label, BlockKind::Plain) });
            }
            let Some(inst) = inst else { break };
            block.insts.push(inst);
            if let Flow::Call(call) = inst.flow
                && let Some(label) = function.calls[call.index()].returns_to
            {
                blocks.push(split_off(&mut block, label, BlockKind::AfterCall));
            }
        }
        blocks.push(block);
    }
    function.blocks = blocks;
}

/// Gives the block so far, and leaves an empty one with the new label to go on in.
fn split_off(block: &mut Block, label: Label, kind: BlockKind) -> Block {
    let Block { next, cold, loop_depth, frequency, frame, location, .. } = *block;
    let args = std::mem::take(&mut block.args);
    let rest = Block {
        label,
        next,
        args,
        kind,
        cold,
        loop_depth,
        frequency,
        frame,
        location,
        ..Block::default()
    };
    // An edge's block may be moved, which would part it from the rest.
    let kind = if block.kind == BlockKind::Edge { BlockKind::Plain } else { block.kind };
    Block { next: Some(label), kind, ..std::mem::replace(block, rest) }
}
