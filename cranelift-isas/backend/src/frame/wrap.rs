//! Shrink-wrapping: a way out of the function that needs no frame does not make one.
//!
//! The frame exists in each block that needs it and in all that follow one. The prologue then goes
//! on each edge into that region, and every exit inside it has an epilogue.

use super::layout::Layout;
use crate::mir::{Block, BlockKind, Function, Pseudo, Subtarget};
use crate::{OptLevel, Options};

/// The most places in one function at which the frame is made.
const MOST_PROLOGUES: usize = 3;

/// How a block stands to the frame.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Wrap {
    Bare,
    /// The prologue is at its end.
    MakesAtEnd,
    /// The prologue is at its start.
    MakesAtStart,
    Framed,
}

fn needs_frame(subtarget: &Subtarget, function: &Function, block: &Block) -> bool {
    let preserved = subtarget.registers.preserved_under(function.frame.convention);
    let pointer = subtarget.machine.convention.stack_pointer;
    block.insts.iter().any(|inst| {
        function.operands_of(inst).iter().any(|operand| preserved.contains(operand.register))
            || match inst.pseudo {
                None => {
                    function.frame.reads_stack_pointer
                        && subtarget.uses(inst).any(|it| it == pointer)
                }
                Some(Pseudo::Call(_) | Pseudo::Load(_) | Pseudo::Store(_)) => true,
                Some(pseudo) => matches!(pseudo, Pseudo::ReturnAddress | Pseudo::StackAddress(_)),
            }
    })
}

pub(super) fn shrink_wrap(
    subtarget: &Subtarget,
    options: &Options,
    function: &Function,
    layout: &Layout<'_>,
) -> Vec<Wrap> {
    let blocks = &function.blocks;
    let mut wraps = vec![Wrap::Framed; blocks.len()];
    wraps[0] = Wrap::MakesAtStart;
    let preserved = subtarget.registers.preserved_under(function.frame.convention);
    let must_be_first = function.frame.pointer.is_some()
        || layout.is_guarded
        || !(function.scratch & preserved).is_empty();
    if layout.is_empty() || must_be_first || needs_frame(subtarget, function, &blocks[0]) {
        return wraps;
    }

    let (positions, count) =
        (function.positions(), blocks.partition_point(|it| it.kind != BlockKind::TrapStub));
    let for_each_successor = |block: &Block, visit: &mut dyn FnMut(usize)| {
        let mut visit = |label: crate::mir::Label| {
            Some(positions[label.index()] as usize)
                .filter(|&at| at < count)
                .into_iter()
                .for_each(&mut *visit);
        };
        let exits = block
            .insts
            .iter()
            .rev()
            .take_while(|inst| inst.pseudo.is_some() || inst.glued || inst.label().is_some());
        exits.for_each(|inst| function.for_each_target(inst, &mut visit));
        block.next.into_iter().for_each(visit);
    };
    let (mut is_framed, mut pending) = (vec![false; count], Vec::new());
    for start in 1..count {
        pending.extend(
            Some(start)
                .filter(|&it| !is_framed[it] && needs_frame(subtarget, function, &blocks[it])),
        );
        while let Some(at) = pending.pop() {
            if !std::mem::replace(&mut is_framed[at], true) {
                for_each_successor(&blocks[at], &mut |next| pending.push(next));
            }
        }
    }

    let (mut prologues, mut has_bare_exit) = (0, false);
    let mut wrapped = wraps.clone();
    for at in (0..count).filter(|&at| !is_framed[at]) {
        let mut successors = Vec::new();
        for_each_successor(&blocks[at], &mut |next| successors.push(next));
        has_bare_exit |= successors.is_empty();
        wrapped[at] = Wrap::Bare;
        // Critical edges are split, so an edge is either its source's only one, or its target's.
        match successors[..] {
            [next] if is_framed[next] && blocks[at].next.is_some() => {
                (wrapped[at], prologues) = (Wrap::MakesAtEnd, prologues + 1);
            }
            _ => {
                for next in successors.into_iter().filter(|&next| is_framed[next]) {
                    prologues += usize::from(wrapped[next] == Wrap::Framed);
                    wrapped[next] = Wrap::MakesAtStart;
                }
            }
        }
    }
    let most = if options.opt_level == OptLevel::Size { 1 } else { MOST_PROLOGUES };
    if has_bare_exit && prologues <= most { wrapped } else { wraps }
}
