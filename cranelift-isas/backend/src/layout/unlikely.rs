//! Moves code that is mostly skipped out of line, so that the likely way falls through.
//!
//! It goes to the next gap in the code, which is after a jump or a return. The end of a large function
//! might be out of a branch's reach.

use crate::mir::{Block, Function};

/// The most instructions between such code and the gap that it moves to.
const MOST_DISTANCE: usize = 400;

/// `penalty` is that of a taken branch.
pub(super) fn move_aside(function: &mut Function, penalty: u8) {
    // In line, the runs that skip the code pay the penalty. Out of line, the others pay it twice, and a jump.
    let break_even = f32::from(penalty) / (1.0 + 3.0 * f32::from(penalty));
    let blocks = &function.blocks;
    let leads = |from: usize, to: usize| {
        let label = blocks.get(to).map(|it| it.label);
        label.is_some() && [blocks[from].next, blocks[from].branch()].contains(&label)
    };
    let mut distances = vec![0; blocks.len() + 1];
    for at in (0..blocks.len()).rev() {
        distances[at] =
            blocks[at].insts.len() + if leads(at, at + 1) { distances[at + 1] } else { 0 };
    }
    let (mut order, mut waiting, mut at) = (Vec::with_capacity(blocks.len()), Vec::new(), 0);
    while at < blocks.len() {
        order.push(at);
        let (block, mut next) = (&blocks[at], at + 1);
        if block.branch().is_some() && leads(at, next) && !block.cold {
            let rare = block.frequency * break_even;
            let is_skipped = |&it: &usize| !leads(at, it) && !blocks[it].cold;
            let past = next
                + 1
                + (next + 1..blocks.len()).take(MOST_DISTANCE / 8).take_while(is_skipped).count();
            if leads(at, past)
                && blocks[next..past]
                    .iter()
                    .all(|it| it.frequency < rare && it.loop_depth <= block.loop_depth)
                && blocks[past].loop_depth >= block.loop_depth
                && !blocks[past].cold
                && distances[past] <= MOST_DISTANCE
            {
                waiting.extend(next..past);
                next = past;
            }
        }
        if !leads(at, next) {
            order.append(&mut waiting);
        }
        at = next;
    }
    if !order.is_sorted() {
        let take = |at: usize| std::mem::take(&mut function.blocks[at]);
        function.blocks = order.into_iter().map(take).collect::<Vec<Block>>();
    }
}
