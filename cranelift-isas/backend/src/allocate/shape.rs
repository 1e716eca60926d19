//! What the colouring knows of a function's blocks: how often each runs, and where a value's life
//! is best cut.

use super::lives::{Span, point};
use crate::vcode::{Kind, VCode, span};

/// How many times a loop is taken to go round.
const ROUNDS: f32 = 8.0;
/// How often cold code runs, for each entry to the function.
const COLD: f32 = 0.001;
/// The depth past which loops count as equally hot.
const DEEPEST: u8 = 10;

/// A way to sort blocks into groups. Each is tried when those before it have not helped.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Cut {
    /// The blocks from which the function may yet return without a call, and the others.
    EarlyExits,
    Cold,
    /// Each loop that is nested deeper than this, and what is left.
    Loops(u8),
    None,
}

pub(super) struct Shape {
    pub block_of: Vec<u32>,
    pub spans: Vec<Span>,
    pub frequencies: Vec<f32>,
    /// The point at which each call changes registers, in order.
    pub calls: Vec<u32>,
    /// Whether each block is before every call, and on a way out that has none.
    pub early: Vec<bool>,
    cold: Vec<bool>,
    /// For each depth, the number of the run of deeper blocks that each block is in, or 0.
    runs: Vec<Vec<u32>>,
}

impl Shape {
    pub fn new(code: &VCode, for_size: bool) -> Self {
        let mut block_of = vec![0; code.units.len()];
        let mut depths: Vec<u8> = Vec::with_capacity(code.blocks.len());
        for (index, block) in (0..).zip(&code.blocks) {
            block_of[span(&block.units)].fill(index);
            // An edge's block stands after its source, and must not break the source's loop in two.
            let source = depths.last().copied().filter(|_| block.edge);
            depths.push(source.unwrap_or(block.loop_depth.min(DEEPEST)));
        }
        let runs = (0..depths.iter().copied().max().unwrap_or(0)).map(|outer| {
            let mut run = 1;
            let number = |&depth: &u8| {
                run += u32::from(depth <= outer);
                if depth > outer { run } else { 0 }
            };
            depths.iter().map(number).collect()
        });
        let calls = (0..).zip(&code.units).filter(|unit| matches!(unit.1.kind, Kind::Call(_)));
        let calls: Vec<u32> = calls.map(|(unit, _)| point::late(unit)).collect();
        let whole =
            |units: &std::ops::Range<u32>| (point::before(units.start), point::before(units.end));
        Self {
            spans: code.blocks.iter().map(|block| whole(&block.units)).collect(),
            frequencies: if for_size { vec![1.0; depths.len()] } else { frequencies(code) },
            early: early_exits(code, calls.iter().map(|&at| block_of[point::unit(at)] as usize)),
            cold: code.blocks.iter().map(|block| block.cold).collect(),
            runs: runs.collect(),
            block_of,
            calls,
        }
    }

    pub fn block_at(&self, at: u32) -> usize {
        self.block_of[point::unit(at)] as usize
    }

    pub fn frequency(&self, unit: u32) -> f32 {
        self.frequencies[self.block_of[unit as usize] as usize]
    }

    pub fn crosses_call(&self, spans: &[Span]) -> bool {
        spans.iter().any(|&(from, to)| {
            self.calls.get(self.calls.partition_point(|&at| at < from)).is_some_and(|&at| at < to)
        })
    }

    /// The group of a block, and the cut to try on that group next.
    pub fn group(&self, cut: Cut, block: usize) -> (u32, Cut) {
        match cut {
            Cut::EarlyExits => (self.early[block].into(), Cut::Cold),
            Cut::Cold if self.cold[block] => (1, Cut::None),
            Cut::Cold => (0, Cut::Loops(0)),
            Cut::Loops(depth) => match self.runs.get(usize::from(depth)).map(|runs| runs[block]) {
                None | Some(0) => (0, Cut::None),
                Some(run) => (run, Cut::Loops(depth + 1)),
            },
            Cut::None => (0, Cut::None),
        }
    }
}

/// Guesses that a branch goes each way equally often, unless one way is cold or leaves a loop.
fn frequencies(code: &VCode) -> Vec<f32> {
    let mut frequencies = vec![0.0f32; code.blocks.len()];
    frequencies[0] = 1.0;
    for (index, block) in code.blocks.iter().enumerate() {
        let most = ROUNDS.powi(block.loop_depth.min(DEEPEST).into());
        let own = if block.cold {
            COLD * most.sqrt()
        } else {
            frequencies[index].clamp(most / 16.0, most)
        };
        frequencies[index] = own;
        let successors =
            block.successors.iter().map(|next| (next.index(), &code.blocks[next.index()]));
        let stays =
            successors.clone().filter(|next| !next.1.cold && next.1.loop_depth >= block.loop_depth);
        let ways = stays.count().max(1) as f32;
        for (next, successor) in successors.filter(|next| next.0 > index) {
            let deeper = i32::from(successor.loop_depth) - i32::from(block.loop_depth);
            frequencies[next] +=
                own * ROUNDS.powi(deeper.clamp(-4, 4)) / if deeper < 0 { 1.0 } else { ways };
        }
    }
    frequencies
}

fn early_exits(code: &VCode, calling: impl Iterator<Item = usize>) -> Vec<bool> {
    let blocks = &code.blocks;
    let mut after_call = vec![false; blocks.len()];
    let mut pending: Vec<usize> = calling.collect();
    while let Some(block) = pending.pop() {
        if !std::mem::replace(&mut after_call[block], true) {
            pending.extend(blocks[block].successors.iter().map(|next| next.index()));
        }
    }
    let returns = |&block: &usize| {
        matches!(
            code.units[blocks[block].units.end as usize - 1].kind,
            Kind::Return | Kind::TailCall(_)
        )
    };
    let mut early = vec![false; blocks.len()];
    pending.extend((0..blocks.len()).filter(returns));
    while let Some(block) = pending.pop() {
        if !after_call[block] && !std::mem::replace(&mut early[block], true) {
            pending.extend(blocks[block].predecessors.iter().map(|before| before.index()));
        }
    }
    early
}
