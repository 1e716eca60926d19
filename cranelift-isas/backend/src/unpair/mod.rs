//! On an 8-bit machine, replaces compounds by their parts, and deletes the parts that are not needed.
//!
//! Until here a byte has taken a whole pair, and each operation on it has worked on both halves. Most
//! of that work on the upper half is now seen to be dead, or to leave the half as it was.
//!
//! Dead code goes first, so that [`constants`] has only live results to preserve. It goes again at the
//! end, since [`copies`] leaves most copies without a reader.

mod constants;
mod copies;
mod liveness;
mod tracked;

use crate::mir::{Function, Subtarget};
use liveness::Liveness;
use tracked::Tracked;

pub(crate) fn run(subtarget: &Subtarget, function: &mut Function) {
    let Some(pairing) = &subtarget.machine.pairing else { return };
    let tracked = Tracked::new(subtarget, pairing);
    let expand = |block: &crate::mir::Block| {
        let mut items = Vec::with_capacity(2 * block.insts.len());
        block.insts.iter().for_each(|inst| tracked.expand(inst, &mut items));
        items
    };
    let mut blocks = Vec::from_iter(function.blocks.iter().map(expand));
    let live = Liveness::new(&tracked, function, &blocks).remove_dead(&mut blocks);
    constants::remove_redundant(&tracked, function, &mut blocks, &live);
    copies::propagate(&tracked, &mut blocks);
    Liveness::new(&tracked, function, &blocks).remove_dead(&mut blocks);
    for (block, items) in function.blocks.iter_mut().zip(blocks) {
        block.insts = items.into_iter().map(|it| it.inst).collect();
    }
}
