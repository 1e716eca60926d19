//! Block layout: removes the blocks that allocation left empty, makes as many as possible fall
//! through, and writes the jumps of the rest.
//!
//! The order of the blocks was chosen before selection. What is new here is which edges needed moves.

mod back_edge;
mod conditions;
mod counted;
mod flowgraph;
mod tails;
mod unlikely;
mod unroll;

pub(crate) use conditions::hoist_comparisons;
pub(crate) use counted::count_loops;

use crate::frame::Writer;
use crate::mir::{Block, BlockKind, Function, Handler, Label, Place, Subtarget};
use crate::{OptLevel, Options, Reason};

/// Of a branch's delay on an exposed pipeline, one cycle in so many is reckoned to stay empty.
const DELAY_PER_LOST_CYCLE: u8 = 3;

/// Afterwards a block's `next` is the block that follows it, if it has one.
pub(crate) fn lay_out(
    subtarget: &Subtarget,
    options: &Options,
    function: &mut Function,
) -> Result<(), Reason> {
    bypass_empty(function);
    place_edges(function);
    match options.opt_level {
        OptLevel::Speed if subtarget.is_exposed => {
            let delays = subtarget.machine.isa.instructions.iter().map(|it| it.timing.branch_delay);
            let delay = delays.max().unwrap_or(0);
            let penalty = delay / DELAY_PER_LOST_CYCLE;
            tails::duplicate(function, penalty);
            // A loop that fits in its branch's delay takes as long in each copy.
            unroll::unroll(subtarget, penalty, 2 * usize::from(delay), function);
        }
        OptLevel::Speed => {
            let penalty = subtarget.machine.branch_penalty();
            if penalty > 0 {
                unlikely::move_aside(function, penalty);
            }
            choose_polarities(subtarget, function);
            tails::duplicate(function, penalty);
            if penalty > 0 {
                unroll::unroll(subtarget, penalty, 0, function);
            }
        }
        OptLevel::Size => tails::merge(subtarget, function),
        OptLevel::None => {}
    }
    let mut writer = Writer::new(subtarget, options, function.scratch);
    for position in 0..function.blocks.len() {
        let following = function.blocks.get(position + 1).map(|block| block.label);
        let block = &mut function.blocks[position];
        if block.next != following && following.is_some() && block.branch() == following {
            invert(subtarget, block);
        }
        let Some(target) = block.next.take_if(|next| Some(*next) != following) else { continue };
        (writer.frame, writer.location) = (block.frame, block.location);
        writer.jump(target, 0)?;
        block.insts.append(&mut writer.insts);
    }
    Ok(())
}

/// Exchanges the target of a block's last branch with its `next`, if the branch has an inverse.
fn invert(subtarget: &Subtarget, block: &mut Block) {
    if let (Some(target), Some(next)) = (block.branch(), block.next)
        && let Some(last) = block.insts.last_mut()
        && let Some(inverse) = subtarget.inverted(last, next)
    {
        (*last, block.next) = (inverse, Some(target));
    }
}

/// Has each branch fall through if it can. One that needs a jump as well takes the hotter way itself.
fn choose_polarities(subtarget: &Subtarget, function: &mut Function) {
    let positions = function.positions();
    for position in 0..function.blocks.len() {
        let blocks = &mut function.blocks;
        let ways = blocks[position].branch().zip(blocks[position].next);
        let Some((target, next)) = ways else { continue };
        let [target, next] = [target, next].map(|label| positions[label.index()] as usize);
        let heat = |at: usize| (!blocks[at].cold, blocks[at].loop_depth);
        if next != position + 1 && (target == position + 1 || heat(next) > heat(target)) {
            invert(subtarget, &mut blocks[position]);
        }
    }
}

/// Sends every reference to an empty block on to where that leads, and drops the block.
fn bypass_empty(function: &mut Function) {
    let is_empty = |block: &&Block| {
        block.insts.is_empty() && block.next.is_some() && block.kind != BlockKind::AfterCall
    };
    if !function.blocks[1..].iter().any(|block| is_empty(&block)) {
        return;
    }
    let mut forward: Vec<Label> = (0..function.labels).map(Label).collect();
    fn find(forward: &mut [Label], mut label: Label) -> Label {
        while forward[label.index()] != label {
            forward[label.index()] = forward[forward[label.index()].index()];
            label = forward[label.index()];
        }
        label
    }
    for block in function.blocks[1..].iter().filter(is_empty) {
        forward[block.label.index()] = find(&mut forward, block.next.unwrap_or(block.label));
    }
    function.blocks.retain(|block| forward[block.label.index()] == block.label);
    let mut redirect = |label: &mut Label| *label = find(&mut forward, *label);
    for block in &mut function.blocks {
        block.next.iter_mut().for_each(&mut redirect);
        for reference in block.insts.iter_mut().filter_map(|inst| inst.reference.as_mut()) {
            if let Place::Label(label) = &mut reference.place {
                redirect(label);
            }
        }
    }
    function.tables.iter_mut().flat_map(|table| &mut table.entries).for_each(&mut redirect);
    for handler in function.calls.iter_mut().flat_map(|call| &mut call.handlers) {
        if let Handler::Catch(_, label) = handler {
            redirect(label);
        }
    }
}

/// Puts the moves of an edge right before their target, where that saves a jump.
fn place_edges(function: &mut Function) {
    let (blocks, is_edge) = (&function.blocks, |block: &Block| block.kind == BlockKind::Edge);
    if !blocks.iter().any(is_edge) {
        return;
    }
    let positions = function.positions();
    // A block goes where its key sorts it: with 0 before the block at that position, with 1 in its place.
    let mut keys: Vec<(usize, u8)> = (0..blocks.len()).map(|position| (position, 1)).collect();
    let mut has_guest = vec![false; blocks.len()];
    // The block before each that stays where it is.
    let mut anchors = vec![0; blocks.len()];
    for position in 1..blocks.len() {
        anchors[position] =
            if is_edge(&blocks[position - 1]) { anchors[position - 1] } else { position - 1 };
    }
    for (position, edge) in blocks.iter().enumerate().rev().filter(|it| is_edge(it.1)) {
        let Some(target) = edge.next.map(|next| positions[next.index()] as usize) else { continue };
        let (source, before) = (anchors[position], &blocks[anchors[target]]);
        let falls_in = before.next == edge.next || before.branch() == edge.next;
        let is_back_edge = target <= source && !edge.cold;
        let is_adjacent = anchors[target] == source && target > source;
        let is_vacant = !has_guest[target] && !is_edge(&blocks[target]);
        let is_beside_edges = target > 0 && is_edge(&blocks[target - 1]);
        if edge.cold && !blocks[source].cold && !blocks[target].cold {
            keys[position] = (blocks.len(), 1);
        } else if is_adjacent || is_vacant && (is_back_edge || !falls_in && !is_beside_edges) {
            keys[position] = (target, 0);
            has_guest[target] = true;
        }
    }
    if !keys.is_sorted() {
        let mut order: Vec<usize> = (0..keys.len()).collect();
        order.sort_by_key(|&position| keys[position]);
        function.blocks =
            order.into_iter().map(|at| std::mem::take(&mut function.blocks[at])).collect();
    }
}
