//! The shape of control flow: order, dominators, loops and how often each block runs.

mod frequency;
mod predict;

use crate::{BlockId, Function};
use std::ops::Range;

const UNREACHABLE: u32 = u32::MAX;

/// What a [`Cfg`] knows of one block.
#[derive(Clone, Default)]
pub struct BlockInfo {
    successors: Range<u32>,
    predecessors: Range<u32>,
    /// Its place in [`Cfg::order`].
    pub position: u32,

    /// The immediate dominator; the entry's own is itself.
    pub dominator: BlockId,
    /// Its depth in the dominator tree.
    pub depth: u32,
    /// An ancestor, chosen so that any other is a logarithmic number of steps away.
    ancestor: BlockId,
    /// Its number in a preorder walk of the dominator tree.
    pub preorder: u32,
    /// How many blocks it dominates, itself included. They have the numbers that follow.
    dominated: u32,

    /// The header of the innermost loop that holds it, which for a header is itself.
    pub header: Option<BlockId>,
    /// For a header, that of the loop around its own.
    pub outer: Option<BlockId>,
    /// The number of loops that hold it.
    pub loop_depth: u32,
    /// Its place in a reverse postorder in which every loop is contiguous.
    pub loop_rank: u32,
    /// For a header, the number of blocks in its loop; otherwise 1.
    loop_size: u32,
    /// The estimated number of runs for each call of the function.
    pub frequency: f64,
}

/// How much of a [`Cfg`] is up to date. Each level includes those before it.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Level {
    #[default]
    Stale,
    Edges,
    Dominators,
    Loops,
}

/// The control-flow graph of a function, with analyses that are made when first asked for.
///
/// One value serves a function through all passes. A pass calls the `find` method for what it
/// needs, which costs nothing if that is up to date, and [`Cfg::invalidate`] if it changes an edge.
#[derive(Clone, Default)]
pub struct Cfg {
    level: Level,
    order: Vec<BlockId>,
    blocks: Vec<BlockInfo>,
    successors: Vec<BlockId>,
    predecessors: Vec<BlockId>,
    /// Beside `successors`.
    chances: Vec<f64>,
    /// Room for the analyses to work in.
    numbers: Vec<u32>,
    stack: Vec<(BlockId, u32)>,
}

impl std::ops::Index<BlockId> for Cfg {
    type Output = BlockInfo;

    #[inline]
    fn index(&self, block: BlockId) -> &BlockInfo {
        &self.blocks[block.index()]
    }
}

#[inline]
fn span(range: &Range<u32>) -> Range<usize> {
    range.start as usize..range.end as usize
}

impl Cfg {
    /// The order and the edges of a function.
    pub fn new(function: &Function) -> Self {
        let mut cfg = Self::default();
        cfg.find_edges(function);
        cfg
    }

    /// Forgets everything, as the function's edges have changed.
    pub fn invalidate(&mut self) {
        self.level = Level::Stale;
    }

    /// The reachable blocks in reverse postorder.
    #[inline]
    pub fn order(&self) -> &[BlockId] {
        &self.order
    }

    /// Whether a path leads from the entry to a block.
    #[inline]
    pub fn is_reachable(&self, block: BlockId) -> bool {
        self[block].position != UNREACHABLE
    }

    /// As [`Function::successors`].
    #[inline]
    pub fn successors(&self, block: BlockId) -> &[BlockId] {
        &self.successors[span(&self[block].successors)]
    }

    /// One for each edge from a reachable block, the latest in [`Cfg::order`] first.
    #[inline]
    pub fn predecessors(&self, block: BlockId) -> &[BlockId] {
        &self.predecessors[span(&self[block].predecessors)]
    }

    /// The share of a block's runs that each of its successors gets.
    #[inline]
    pub fn chances(&self, block: BlockId) -> &[f64] {
        &self.chances[span(&self[block].successors)]
    }

    /// Whether every path to `b` goes through `a`. A block dominates itself.
    #[inline]
    pub fn dominates(&self, a: BlockId, b: BlockId) -> bool {
        let a = &self[a];
        self[b].preorder.wrapping_sub(a.preorder) < a.dominated
    }

    /// The nearest block that dominates both.
    #[inline]
    pub fn common_dominator(&self, mut a: BlockId, b: BlockId) -> BlockId {
        while !self.dominates(a, b) {
            let far = self[a].ancestor;
            a = if self.dominates(far, b) { self[a].dominator } else { far };
        }
        a
    }

    /// The reachable blocks, each directly before those that it dominates.
    pub fn dominator_order(&self) -> Vec<BlockId> {
        let mut blocks = self.order.clone();
        self.order.iter().for_each(|&block| blocks[self[block].preorder as usize] = block);
        blocks
    }

    /// Whether a block is the header of a loop.
    #[inline]
    pub fn is_header(&self, block: BlockId) -> bool {
        self[block].header == Some(block)
    }

    /// The headers of the loops, each before those inside it.
    pub fn headers(&self) -> impl DoubleEndedIterator<Item = BlockId> {
        self.order.iter().copied().filter(|&block| self.is_header(block))
    }

    /// Whether a block is in the loop with this header.
    #[inline]
    pub fn is_in_loop(&self, block: BlockId, header: BlockId) -> bool {
        let header = &self[header];
        self[block].loop_rank.wrapping_sub(header.loop_rank) < header.loop_size
    }

    /// Whether the edge leaves the innermost loop of its source.
    #[inline]
    pub fn leaves_loop(&self, from: BlockId, to: BlockId) -> bool {
        self[from].header.is_some_and(|header| !self.is_in_loop(to, header))
    }

    /// Brings the order and the edges up to date.
    pub fn find_edges(&mut self, function: &Function) {
        if self.level >= Level::Edges {
            return;
        }
        self.level = Level::Edges;
        let Self { order, blocks, successors, predecessors, stack, .. } = self;
        let count = function.blocks.len();
        blocks.clear();
        blocks.resize(count, BlockInfo { position: UNREACHABLE, ..BlockInfo::default() });
        order.clear();
        order.reserve(count);
        successors.clear();
        successors.reserve(2 * count);
        stack.reserve(count);

        // A depth-first walk that takes the last successor first, so the first leads the order.
        let enter = |block: BlockId, blocks: &mut [BlockInfo], successors: &mut Vec<_>| {
            let start = successors.len() as u32;
            function.for_each_successor(block, |next| successors.push(next));
            let info = &mut blocks[block.index()];
            (info.position, info.successors) = (0, start..successors.len() as u32);
            (block, info.successors.end)
        };
        let (mut block, mut unvisited) = enter(BlockId::ENTRY, blocks, successors);
        loop {
            if unvisited == blocks[block.index()].successors.start {
                order.push(block);
                let Some(parent) = stack.pop() else { break };
                (block, unvisited) = parent;
                continue;
            }
            unvisited -= 1;
            let next = successors[unvisited as usize];
            blocks[next.index()].predecessors.end += 1;
            if blocks[next.index()].position == UNREACHABLE {
                stack.push((block, unvisited));
                (block, unvisited) = enter(next, blocks, successors);
            }
        }
        order.reverse();

        // So far each range's end is a count. The ranges are now filled from their ends.
        let mut end = 0;
        for (position, block) in order.iter().enumerate() {
            let info = &mut blocks[block.index()];
            end += info.predecessors.end;
            (info.position, info.predecessors) = (position as u32, end..end);
        }
        predecessors.resize(successors.len(), BlockId::ENTRY);
        for &block in order.iter() {
            for next in &successors[span(&blocks[block.index()].successors)] {
                let start = &mut blocks[next.index()].predecessors.start;
                *start -= 1;
                predecessors[*start as usize] = block;
            }
        }
    }

    /// Brings the dominators up to date, by the iteration of Cooper, Harvey and Kennedy. Its first
    /// round is exact unless a cycle has two entries, and only then are more made.
    pub fn find_dominators(&mut self, function: &Function) {
        if self.level >= Level::Dominators {
            return;
        }
        self.find_edges(function);
        self.level = Level::Dominators;
        let mut dominators = std::mem::take(&mut self.numbers);
        dominators.clear();
        dominators.resize(self.order.len(), UNREACHABLE);
        dominators[0] = 0;
        self.improve_dominators(&mut dominators);
        self.number_tree(&dominators);
        let is_reducible = |&block: &BlockId| {
            let sources = self.predecessors(block).iter();
            let mut later =
                sources.take_while(|&&from| self[from].position >= self[block].position);
            later.all(|&from| self.dominates(block, from))
        };
        if !self.order.iter().all(is_reducible) {
            while self.improve_dominators(&mut dominators) {}
            self.number_tree(&dominators);
        }
        self.numbers = dominators;
    }

    /// One round, on positions in the order. Says whether it changed anything.
    fn improve_dominators(&self, dominators: &mut [u32]) -> bool {
        let mut changed = false;
        for (position, &block) in self.order.iter().enumerate().skip(1) {
            let mut common = UNREACHABLE;
            for &from in self.predecessors(block) {
                let mut other = self[from].position;
                if dominators[other as usize] == UNREACHABLE {
                    continue;
                }
                while common != other && common != UNREACHABLE {
                    let later = if common > other { &mut common } else { &mut other };
                    *later = dominators[*later as usize];
                }
                common = other;
            }
            changed |= std::mem::replace(&mut dominators[position], common) != common;
        }
        changed
    }

    fn number_tree(&mut self, dominators: &[u32]) {
        let Self { order, blocks, .. } = self;
        for (block, &dominator) in order.iter().zip(dominators) {
            let info = &mut blocks[block.index()];
            (info.dominator, info.dominated) = (order[dominator as usize], 1);
        }
        for block in order[1..].iter().rev() {
            let BlockInfo { dominator, dominated, .. } = blocks[block.index()];
            blocks[dominator.index()].dominated += dominated;
        }
        // Each count starts again from 1, and grows back as the children take their numbers.
        blocks[0].dominated = 1;
        for block in &order[1..] {
            let BlockInfo { dominator, dominated, .. } = blocks[block.index()];
            let parent = &mut blocks[dominator.index()];
            let (preorder, depth, once) =
                (parent.preorder + parent.dominated, parent.depth, parent.ancestor);
            parent.dominated += dominated;
            // Myers's skew-binary jump pointers.
            let twice = blocks[once.index()].ancestor;
            let even = depth + blocks[twice.index()].depth == 2 * blocks[once.index()].depth;
            let info = &mut blocks[block.index()];
            (info.preorder, info.dominated, info.depth) = (preorder, 1, depth + 1);
            info.ancestor = if even { twice } else { dominator };
        }
    }

    /// Brings the loops and the frequencies up to date. A cycle with two entries is not a loop.
    pub fn find_loops(&mut self, function: &Function) {
        if self.level >= Level::Loops {
            return;
        }
        self.find_dominators(function);
        self.level = Level::Loops;
        self.collect_loops();
        self.rank_loops();
        self.predict_branches(function);
        self.estimate_frequencies();
    }

    /// Walks back from each back edge to its header, the inner loops first. A union-find merges
    /// each finished loop into its header, so that no block is walked twice.
    fn collect_loops(&mut self) {
        let (mut leaders, mut work) = (std::mem::take(&mut self.numbers), Vec::new());
        leaders.clear();
        leaders.extend(0..self.blocks.len() as u32);
        for position in (0..self.order.len()).rev() {
            let header = self.order[position];
            for &from in self.predecessors(header) {
                if self.dominates(header, from) {
                    work.push(from);
                }
            }
            if !work.is_empty() {
                self.blocks[header.index()].header = Some(header);
            }
            while let Some(BlockId(mut block)) = work.pop() {
                while leaders[block as usize] != block {
                    leaders[block as usize] = leaders[leaders[block as usize] as usize];
                    block = leaders[block as usize];
                }
                if block == header.0 {
                    continue;
                }
                leaders[block as usize] = header.0;
                let info = &mut self.blocks[block as usize];
                *if info.header.is_some() { &mut info.outer } else { &mut info.header } =
                    Some(header);
                work.extend_from_slice(self.predecessors(BlockId(block)));
            }
        }
        self.numbers = leaders;
    }

    /// The header of the innermost loop around a block, other than its own.
    fn enclosing(&self, block: BlockId) -> Option<BlockId> {
        if self.is_header(block) { self[block].outer } else { self[block].header }
    }

    /// Numbers the tree of loops as [`Cfg::number_tree`] does that of dominators.
    fn rank_loops(&mut self) {
        for position in (0..self.order.len()).rev() {
            let block = self.order[position];
            self.blocks[block.index()].loop_size += 1;
            if let Some(header) = self.enclosing(block) {
                self.blocks[header.index()].loop_size += self[block].loop_size;
            }
        }
        let mut outside = 0;
        for position in 0..self.order.len() {
            let block = self.order[position];
            let (size, is_header) = (self[block].loop_size, self.is_header(block));
            let (first, taken, depth) = match self.enclosing(block) {
                Some(header) => {
                    let info = &mut self.blocks[header.index()];
                    (info.loop_rank, &mut info.loop_size, info.loop_depth)
                }
                None => (0, &mut outside, 0),
            };
            let rank = first + *taken;
            *taken += size;
            let info = &mut self.blocks[block.index()];
            (info.loop_rank, info.loop_size) = (rank, 1);
            info.loop_depth = depth + u32::from(is_header);
        }
    }
}
