//! Unrolling of short loops, where a taken branch costs more than one that falls through.
//!
//! A loop is here a run of blocks whose last one goes back to the first. Each copy keeps every test,
//! so the same instructions run whatever the number of rounds, in the same registers. Only the way
//! back now falls through to the next copy.

use crate::mir::{Block, BlockKind, Flow, Function, Label, Subtarget};

/// The most instructions in all the copies of a loop, for each cycle that a taken branch loses.
const INSTS_PER_CYCLE: usize = 24;
/// The most instructions in all the copies, whatever the penalty.
const MOST_INSTS: usize = 64;

/// Leaves alone the loops of under `fewest` instructions.
pub(super) fn unroll(subtarget: &Subtarget, penalty: u8, fewest: usize, function: &mut Function) {
    let budget = (INSTS_PER_CYCLE * usize::from(penalty)).min(MOST_INSTS);
    let mut loops = find_loops(subtarget, function, budget / 2);
    loops.retain(|it| it.insts >= fewest);
    if loops.is_empty() {
        return;
    }
    let mut old = std::mem::take(&mut function.blocks).into_iter();
    let mut taken = 0;
    for Loop { first, last, insts } in loops {
        function.blocks.extend(old.by_ref().take(first - taken));
        let body: Vec<Block> = old.by_ref().take(last + 1 - first).collect();
        taken = last + 1;
        // The second copy halves the penalty, and two more save only half as much again.
        let copies = if 6 * insts <= budget { 4 } else { 2 };
        append_copies(subtarget, function, &body, copies);
    }
    function.blocks.extend(old);
}

/// The positions of a loop's first and last blocks, and its size.
struct Loop {
    first: usize,
    last: usize,
    insts: usize,
}

/// The innermost loops of at most `most` instructions, in order.
fn find_loops(subtarget: &Subtarget, function: &Function, most: usize) -> Vec<Loop> {
    let (blocks, positions) = (&function.blocks, function.positions());
    let mut loops: Vec<Loop> = Vec::new();
    // A loop that starts before this has a call, or another loop, in it.
    let mut floor = 0;
    for (last, block) in blocks.iter().enumerate() {
        // An exclusive store seldom fails, and its loop must stay short to be sure of progress.
        let is_plain = |inst: &crate::mir::Inst| {
            matches!(inst.flow, Flow::Next | Flow::Branch)
                && !subtarget.instruction(inst).traits.exclusive
                && !inst.counts()
        };
        let is_copyable = block.kind != BlockKind::AfterCall && !block.cold;
        if !is_copyable || !block.insts.iter().all(is_plain) {
            floor = last + 1;
        }
        let ways = block.branch().into_iter().chain(block.next);
        let starts = ways.map(|label| positions[label.index()] as usize);
        let Some(first) = starts.filter(|&it| it <= last).max() else { continue };
        // An earlier way back to the same start is a `continue`, and the loop goes on to here.
        let extends = loops.last().is_some_and(|it| it.first == first && it.last + 1 == floor);
        if (first >= floor || extends) && last - first < most && block.loop_depth > 0 {
            let insts = blocks[first..=last].iter().map(|it| it.insts.len()).sum();
            let are_copyable = floor <= last;
            if insts <= most && are_copyable {
                loops.pop_if(|_| extends);
                loops.push(Loop { first, last, insts });
            }
        }
        floor = last + 1;
    }
    loops
}

/// Appends `body`, and so many copies of it that there are `copies` in all.
fn append_copies(subtarget: &Subtarget, function: &mut Function, body: &[Block], copies: usize) {
    let header = body[0].label;
    function.blocks.extend_from_slice(body);
    for _ in 1..copies {
        let (start, latch) = (Label(function.labels), function.blocks.len() - 1);
        let latch = &mut function.blocks[latch];
        if latch.next != Some(header) {
            let leave = |exit| subtarget.inverted(latch.insts.last()?, exit);
            let (Some(inverse), last) = (latch.next.and_then(leave), latch.insts.len() - 1) else {
                return;
            };
            latch.insts[last] = inverse;
        }
        latch.next = Some(start);
        function.labels += body.len() as u32;
        let renamed = |label: Label| {
            let inside = body.iter().position(|block| block.label == label);
            inside.map_or(label, |position| Label(start.0 + position as u32))
        };
        let destination = |label: Label| if label == header { label } else { renamed(label) };
        for block in body {
            let (label, next) = (renamed(block.label), block.next.map(destination));
            let mut copy = Block { label, next, ..block.clone() };
            for inst in copy.insts.iter_mut().filter(|inst| inst.flow == Flow::Branch) {
                inst.label().into_iter().for_each(|label| inst.retarget(destination(label)));
            }
            function.blocks.push(copy);
        }
    }
}
