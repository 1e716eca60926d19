//! Block layout: orders the blocks so that few jumps are executed.
//!
//! As in the method of Pettis and Hansen, edges join blocks into chains of fall-throughs, in order
//! of the jumps that each saves. The chains then follow the loops, with the cold ones last.

use crate::context::Context;
use crate::{OptLevel, Reason};
use ccgen_ir::{BlockId, Cfg, Exit, Function};

/// An edge that could fall through.
struct Candidate {
    /// The executed jumps that it would save.
    gain: f64,
    from: BlockId,
    to: BlockId,
}

/// A block's place in its chain.
#[derive(Clone, Copy)]
struct Link {
    next: Option<BlockId>,
    has_previous: bool,
    /// For the first and the last block of a chain, the other one.
    other_end: BlockId,
}

pub(crate) fn lay_out(
    function: &mut Function,
    cfg: &mut Cfg,
    context: Context,
) -> Result<(), Reason> {
    cfg.find_loops(function);
    function.clear_unreachable(cfg);
    mark_blocks(function, cfg);
    let alone = |block| Link { next: None, has_previous: false, other_end: BlockId::new(block) };
    let mut links: Vec<_> = (0..function.blocks.len()).map(alone).collect();
    for Candidate { from, to, .. } in candidates(function, cfg, context.options.opt_level) {
        let (end, start) = (links[from.index()], links[to.index()]);
        if end.next.is_none() && !start.has_previous && end.other_end != to {
            (links[from.index()].next, links[to.index()].has_previous) = (Some(to), true);
            links[end.other_end.index()].other_end = start.other_end;
            links[start.other_end.index()].other_end = end.other_end;
        }
    }
    let chain = |first: BlockId| std::iter::successors(Some(first), |it| links[it.index()].next);
    let firsts = cfg.order().iter().filter(|block| !links[block.index()].has_previous);
    let ranked = |&first: &BlockId| {
        (function[first].cold, chain(first).map(|it| cfg[it].loop_rank).min(), first)
    };
    let mut chains: Vec<_> = firsts.map(ranked).collect();
    chains.sort_unstable();
    function.layout = Vec::with_capacity(cfg.order().len());
    for (_, _, first) in chains {
        chain(first).for_each(|block| function.layout.push(block));
    }
    Ok(())
}

/// Records each block's loop depth, and marks as cold whatever only cold blocks lead to.
fn mark_blocks(function: &mut Function, cfg: &Cfg) {
    function[BlockId::ENTRY].cold = false;
    for &id in &cfg.order()[1..] {
        let mut sources = cfg.predecessors(id).iter().filter(|&&from| !cfg.dominates(id, from));
        let is_cold = function[id].exit.is_fatal() || sources.all(|&from| function[from].cold);
        let block = &mut function[id];
        block.cold |= is_cold;
        block.loop_depth = cfg[id].loop_depth.min(255) as u8;
    }
}

/// The edges that could fall through, the most useful first.
fn candidates(function: &Function, cfg: &Cfg, level: OptLevel) -> Vec<Candidate> {
    let mut edges = Vec::with_capacity(2 * cfg.order().len());
    for &from in cfg.order() {
        let (block, chances) = (&function[from], cfg.chances(from));
        let count = match block.exit {
            Exit::Jump(_) | Exit::TryCall { .. } => 1,
            Exit::Branch { .. } => 2,
            _ => continue,
        };
        // A branch needs a jump only if neither way falls through, and then on its rarer way.
        let saved = if count == 2 { chances[0].min(chances[1]) } else { 1.0 };
        let frequency = if level == OptLevel::Size { 1.0 } else { cfg[from].frequency };
        for (&to, &chance) in cfg.successors(from)[..count].iter().zip(chances) {
            let is_back = cfg[to].position <= cfg[from].position;
            if function[to].cold == block.cold && !(is_back && count == 2) {
                // Among equals, the likelier way and the way that the source went fall through.
                let preference = 1.0 + chance / 64.0 + if to.0 == from.0 + 1 { 1e-3 } else { 0.0 };
                let lone = if cfg.predecessors(to).len() == 1 { 1.02 } else { 1.0 };
                // Beside a cold way, which is out of line anyway, the hot one saves a real jump.
                let saved = if count == 2 && saved < 1e-3 { chance / 2.0 } else { saved };
                edges.push(Candidate { gain: frequency * saved * preference * lone, from, to });
            }
        }
    }
    edges.sort_by(|a, b| b.gain.total_cmp(&a.gain));
    edges
}
