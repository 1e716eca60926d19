//! Orders the blocks so that few jumps are executed.
//!
//! Edges become fall-throughs in order of the jumps that each saves (Pettis and Hansen's chains).

use super::Target;
use super::cfg::Cfg;
use crate::OptLevel;
use ccgen_ir::{BlockId, Exit, Function};

/// Marks as cold whatever only cold blocks lead to.
fn spread_cold(function: &mut Function, cfg: &Cfg) {
    function.blocks[0].cold = false;
    for &id in &cfg.order[1..] {
        let is_fatal =
            matches!(function.blocks[id.index()].exit, Exit::Trap(_) | Exit::Unreachable);
        let mut sources = cfg[id].predecessors.iter().filter(|&&from| !cfg.dominates(id, from));
        let is_cold = is_fatal || sources.all(|from| function.blocks[from.index()].cold);
        let block = &mut function.blocks[id.index()];
        block.cold |= is_cold;
        block.loop_depth = cfg[id].loop_depth.min(255) as u8;
    }
}

/// The edges that could fall through, the most useful first.
fn candidates(function: &Function, cfg: &Cfg, target: Target) -> Vec<(f64, BlockId, BlockId)> {
    let mut edges = Vec::new();
    for &from in &cfg.order {
        let block = &function.blocks[from.index()];
        let count = match block.exit {
            Exit::Jump(_) | Exit::TryCall { .. } => 1,
            Exit::Branch { .. } => 2,
            _ => continue,
        };
        let chances = cfg.chances(function, from);
        // A branch needs a jump only if neither way falls through, and then on its rarer way.
        let saved = if count == 2 { chances[0].min(chances[1]) } else { 1.0 };
        let frequency =
            if target.options.opt_level == OptLevel::Size { 1.0 } else { cfg[from].frequency };
        for (&to, chance) in cfg[from].successors.iter().zip(chances).take(count) {
            let is_back = cfg[to].position <= cfg[from].position;
            if function.blocks[to.index()].cold == block.cold && !(is_back && count == 2) {
                // Among equals, the likelier way and the way that the source went fall through.
                let preference = 1.0 + chance / 64.0 + if to.0 == from.0 + 1 { 1e-3 } else { 0.0 };
                let lone = if cfg[to].predecessors.len() == 1 { 1.02 } else { 1.0 };
                let saved = if count == 2 && saved < 1e-3 { chance / 2.0 } else { saved };
                edges.push((frequency * saved * preference * lone, from, to));
            }
        }
    }
    edges.sort_by(|a, b| b.0.total_cmp(&a.0));
    edges
}

pub(super) fn lay_out(function: &mut Function, cfg: &Cfg, target: Target) {
    spread_cold(function, cfg);
    let count = function.blocks.len();
    let (mut next, mut has_previous) = (vec![None; count], vec![false; count]);
    // For the first and the last block of a chain, the other one.
    let mut other_end: Vec<_> = (0..count).map(BlockId::new).collect();
    for (_, from, to) in candidates(function, cfg, target) {
        let (first, last) = (other_end[from.index()], other_end[to.index()]);
        if next[from.index()].is_none() && !has_previous[to.index()] && first != to {
            (next[from.index()], has_previous[to.index()]) = (Some(to), true);
            (other_end[first.index()], other_end[last.index()]) = (last, first);
        }
    }
    let chain = |first: BlockId| std::iter::successors(Some(first), |block| next[block.index()]);
    let ranks = loop_order(cfg, count);
    let mut firsts: Vec<_> =
        cfg.order.iter().copied().filter(|it| !has_previous[it.index()]).collect();
    firsts.sort_by_cached_key(|&first| {
        (function.blocks[first.index()].cold, chain(first).map(|it| ranks[it.index()]).min())
    });
    function.layout = firsts.into_iter().flat_map(chain).collect();
}

/// The place of each block in a reverse postorder in which every loop is contiguous.
fn loop_order(cfg: &Cfg, count: usize) -> Vec<u32> {
    let around = |block: BlockId| match cfg[block].header {
        Some(header) if header == block => cfg[block].outer,
        header => header,
    };
    let mut sizes = vec![1u32; count];
    for &block in cfg.order.iter().rev() {
        if let Some(header) = around(block) {
            sizes[header.index()] += sizes[block.index()];
        }
    }
    let (mut ranks, mut free, mut free_outside) = (vec![0; count], vec![0; count], 0);
    for &block in &cfg.order {
        let slot = around(block).map_or(&mut free_outside, |header| &mut free[header.index()]);
        ranks[block.index()] = *slot;
        *slot += sizes[block.index()];
        free[block.index()] = ranks[block.index()] + 1;
    }
    ranks
}
