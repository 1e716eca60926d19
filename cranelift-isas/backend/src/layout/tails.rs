//! Tail duplication, which saves a jump, and tail merging, which saves bytes.

use crate::mir::{Block, BlockKind, Flow, Function, Inst, Label, RegSet, Subtarget};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

/// The most instructions that are copied to save a jump, outside loops.
const MOST_COPIED: usize = 4;
/// The same in a loop, for each cycle that the jump takes beyond the first.
const MOST_COPIED_PER_CYCLE: usize = 3;

/// The most blocks that each is compared with, which keeps the work linear.
const MOST_COMPARED: usize = 24;

/// Replaces a jump by a copy of the code that it leads to, up to a point where that code leaves,
/// comes back here, or takes a jump or a loop's branch anyway. `penalty` is that of a taken branch.
pub(super) fn duplicate(function: &mut Function, penalty: u8) {
    let positions = function.positions();
    let blocks = &mut function.blocks;
    for position in 0..blocks.len() {
        let (block, following) = (&blocks[position], blocks.get(position + 1).map(|it| it.label));
        let Some(next) = block.next.filter(|&next| Some(next) != following) else { continue };
        if block.cold || block.branch().is_some() {
            continue;
        }
        let first = positions[next.index()] as usize;
        let in_loop = (blocks[first].loop_depth > 0).then_some(penalty);
        let mut room = in_loop.map_or(MOST_COPIED, |penalty| {
            2 * MOST_COPIED + MOST_COPIED_PER_CYCLE * usize::from(penalty.min(4))
        });
        let mut end = None;
        for (at, tail) in blocks.iter().enumerate().skip(first).take(room) {
            let is_unique = tail
                .insts
                .iter()
                .any(|it| matches!(it.flow, Flow::Call(_)) || it.counts_alone(&function.counted));
            if tail.insts.len() > room || is_unique || at == position {
                break;
            }
            room -= tail.insts.len();
            let leaves = tail.next.is_none() && !tail.insts.is_empty();
            let returns_here = following.is_some()
                && tail.branch().is_some()
                && [tail.branch(), tail.next].contains(&following);
            let jumps = tail.next.is_some_and(|it| positions[it.index()] as usize != at + 1);
            let goes_round = tail.branch().is_some_and(|it| positions[it.index()] as usize <= at);
            if leaves || returns_here || in_loop.is_some() && (jumps || goes_round) {
                end = Some(at);
                break;
            } else if in_loop.is_none() || tail.next.is_none() {
                break;
            }
        }
        let Some(last) = end else { continue };
        let insts = Vec::from_iter(blocks[first..=last].iter().flat_map(|it| &it.insts).copied());
        let Block { next, frame, .. } = blocks[last];
        let block = &mut blocks[position];
        block.insts.extend(insts);
        (block.next, block.frame) = (next, frame);
    }
}

/// The number of instructions at the end of `own` that a jump into `other` can stand for.
fn common_length(
    subtarget: &Subtarget,
    function: &Function,
    own: &[Inst],
    other: &[Inst],
) -> usize {
    let is_plain = |it: &Inst| match it.flow {
        Flow::Next => it.reference.is_none() && it.trap.is_none(),
        Flow::Call(call) => {
            let call = &function.calls[call.index()];
            let is_whole = it.reference.is_none_or(|it| it.fixup.relocation.is_none());
            is_whole && !(call.may_throw || call.has_stack_map) && call.returns_to.is_none()
        }
        _ => false,
    };
    let is_same = |&(a, b): &(&Inst, &Inst)| {
        (a.instruction, a.word, a.frame, a.reference)
            == (b.instruction, b.word, b.frame, b.reference)
            && is_plain(a)
            && is_plain(b)
    };
    let (mut live, mut longest) = (RegSet::EMPTY, 0);
    for (length, (inst, _)) in
        (1..).zip(own.iter().rev().zip(other.iter().rev()).take_while(is_same))
    {
        live = (live - subtarget.registers.set(subtarget.defs(inst)))
            | subtarget.registers.set(subtarget.uses(inst));
        // Neither flags nor a scratch register, which a far jump takes, may live across a label.
        if !subtarget.reads_flags(inst) && (live & function.scratch).is_empty() {
            longest = length;
        }
    }
    longest
}

/// Keeps one copy of the instructions with which several blocks end on their way to one place.
pub(super) fn merge(subtarget: &Subtarget, function: &mut Function) {
    let mut blocks = std::mem::take(&mut function.blocks);
    let falls = |at: usize| blocks.get(at + 1).map(|next| next.label) == blocks[at].next;
    let (falling, jumping): (Vec<_>, Vec<_>) = (0..blocks.len()).partition(|&at| falls(at));
    // For each place, the blocks that keep their way to it. One that falls there needs no jump.
    let mut kept: FxHashMap<Label, Vec<usize>> = FxHashMap::default();
    kept.extend(falling.into_iter().filter_map(|at| Some((blocks[at].next?, vec![at]))));
    // The labels to put in each block, by the number of instructions after them.
    let mut entries: Vec<BTreeMap<usize, Label>> = vec![BTreeMap::new(); blocks.len()];
    for at in jumping {
        let Some(next) = blocks[at].next else { continue };
        let rivals = kept.entry(next).or_default();
        let common = |&rival: &usize| {
            (common_length(subtarget, function, &blocks[at].insts, &blocks[rival].insts), rival)
        };
        match rivals.iter().take(MOST_COMPARED).map(common).max().filter(|best| best.0 > 0) {
            Some((length, rival)) => {
                let label = *entries[rival].entry(length).or_insert_with(|| function.new_label());
                let block = &mut blocks[at];
                let start = block.insts.len() - length;
                (block.next, block.frame) = (Some(label), block.insts[start].frame);
                block.insts.truncate(start);
            }
            None => rivals.push(at),
        }
    }
    for (mut block, entries) in blocks.into_iter().zip(entries) {
        for (length, label) in entries.into_iter().rev() {
            let Block { next, cold, frame, location, .. } = block;
            let insts = block.insts.split_off(block.insts.len() - length);
            let rest = Block {
                label,
                insts,
                next,
                kind: BlockKind::Plain,
                cold,
                frame,
                location,
                ..Block::default()
            };
            function
                .blocks
                .push(Block { next: Some(label), ..std::mem::replace(&mut block, rest) });
        }
        function.blocks.push(block);
    }
}
