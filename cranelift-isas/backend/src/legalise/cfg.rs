//! The shape of control flow: order, dominators, loops and how often each block runs.

use super::program::successors;
use ccgen_ir::{BlockId, Exit, Function};
use smallvec::{SmallVec, smallvec};

/// How many times a loop is taken to repeat.
const ITERATIONS: f64 = 10.0;
const COLD: f64 = 1e-4;
const UNREACHABLE: u32 = u32::MAX;

/// What is known of one block.
#[derive(Clone, Default)]
pub(super) struct Facts {
    pub successors: SmallVec<[BlockId; 4]>,
    /// One for each edge, the latest in [`Cfg::order`] first.
    pub predecessors: SmallVec<[BlockId; 4]>,
    /// Its place in [`Cfg::order`].
    pub position: u32,
    /// The immediate dominator; the entry's own is itself.
    pub dominator: BlockId,
    pub depth: u32,
    /// An ancestor, chosen so that any other is a logarithmic number of steps away.
    ancestor: BlockId,
    /// Its number in a walk of the dominator tree, and the first number past its subtree.
    pub subtree: (u32, u32),
    /// The header of the innermost loop that holds it, which for a header is itself.
    pub header: Option<BlockId>,
    /// For a header, that of the loop around its own.
    pub outer: Option<BlockId>,
    pub loop_depth: u32,
    /// The estimated number of runs for each call of the function.
    pub frequency: f64,
}

pub(super) struct Cfg {
    /// The reachable blocks in reverse postorder.
    pub order: Vec<BlockId>,
    blocks: Vec<Facts>,
}

impl std::ops::Index<BlockId> for Cfg {
    type Output = Facts;

    fn index(&self, block: BlockId) -> &Facts {
        &self.blocks[block.index()]
    }
}

impl std::ops::IndexMut<BlockId> for Cfg {
    fn index_mut(&mut self, block: BlockId) -> &mut Facts {
        &mut self.blocks[block.index()]
    }
}

impl Cfg {
    /// The order and the edges alone. The entry is block 0.
    pub fn edges_only(function: &Function) -> Self {
        let unseen = |_| Facts { position: UNREACHABLE, ..Facts::default() };
        let blocks: Vec<_> = function.blocks.iter().map(unseen).collect();
        let mut cfg = Self { order: Vec::with_capacity(blocks.len()), blocks };
        let mut stack: SmallVec<[_; 32]> = smallvec![(BlockId(0), 0)];
        (cfg.blocks[0].position, cfg.blocks[0].successors) = (0, successors(function, BlockId(0)));
        while let Some((block, visited)) = stack.last_mut() {
            let Some(&next) = cfg[*block].successors.iter().nth_back(*visited) else {
                cfg.order.push(*block);
                stack.pop();
                continue;
            };
            *visited += 1;
            if cfg[next].position == UNREACHABLE {
                (cfg[next].position, cfg[next].successors) = (0, successors(function, next));
                stack.push((next, 0));
            }
        }
        cfg.order.reverse();
        for position in (0..cfg.order.len()).rev() {
            let block = cfg.order[position];
            cfg[block].position = position as u32;
            for index in 0..cfg[block].successors.len() {
                let next = cfg[block].successors[index];
                cfg[next].predecessors.push(block);
            }
        }
        cfg
    }

    /// Also the dominators.
    pub fn with_dominators(function: &Function) -> Self {
        let mut cfg = Self::edges_only(function);
        let order = std::mem::take(&mut cfg.order);
        cfg.find_dominators(&order);

        Self { order, ..cfg }
    }

    /// Everything.
    pub fn new(function: &Function) -> Self {
        let mut cfg = Self::with_dominators(function);
        let order = std::mem::take(&mut cfg.order);
        cfg.find_loops(&order);
        cfg.estimate_frequencies(&order, function);
        Self { order, ..cfg }
    }

    pub fn dominates(&self, a: BlockId, b: BlockId) -> bool {
        (self[a].subtree.0..self[a].subtree.1).contains(&self[b].subtree.0)
    }

    /// The nearest block that dominates both.
    pub fn common_dominator(&self, mut a: BlockId, b: BlockId) -> BlockId {
        while !self.dominates(a, b) {
            let far = self[a].ancestor;
            a = if self.dominates(far, b) { self[a].dominator } else { far };
        }
        a
    }

    /// Whether a block is in the loop with this header.
    pub fn is_in_loop(&self, block: BlockId, header: BlockId) -> bool {
        let depth = self[header].loop_depth;
        let mut headers = std::iter::successors(self[block].header, |&inner| self[inner].outer);
        self.dominates(header, block)
            && headers.find(|&around| self[around].loop_depth <= depth) == Some(header)
    }

    /// Whether the edge leaves the innermost loop of its source.
    pub fn leaves_loop(&self, from: BlockId, to: BlockId) -> bool {
        self[from].header.is_some_and(|header| !self.is_in_loop(to, header))
    }

    /// Whether an edge leads to a loop that its source is not in, at once or through one block.
    fn enters_loop(&self, from: BlockId, to: BlockId) -> bool {
        let target = if let [only] = self[to].successors[..] { only } else { to };
        [to, target].into_iter().any(|it| self[it].header == Some(it) && !self.dominates(it, from))
    }

    /// The iteration of Cooper, Harvey and Kennedy. Its first round is exact unless a cycle has
    /// two entries, and the later ones are slow where loops nest deeply.
    fn find_dominators(&mut self, order: &[BlockId]) {
        let mut dominators = vec![UNREACHABLE; order.len()];
        dominators[0] = 0;
        self.improve_dominators(order, &mut dominators);
        self.number_tree(order, &dominators);
        let is_orderly = |&block: &BlockId| {
            let mut sources = self[block].predecessors.iter();
            sources.all(|&from| {
                self[from].position < self[block].position || self.dominates(block, from)
            })
        };
        if !order.iter().all(is_orderly) {
            while self.improve_dominators(order, &mut dominators) {}
            self.number_tree(order, &dominators);
        }
    }

    /// One round, on positions in `order`. Says whether it changed anything.
    fn improve_dominators(&self, order: &[BlockId], dominators: &mut [u32]) -> bool {
        let mut changed = false;
        for (position, &block) in order.iter().enumerate().skip(1) {
            let sources = self[block].predecessors.iter().map(|&from| self[from].position);
            let done = sources.filter(|&from| dominators[from as usize] != UNREACHABLE);
            let common = done.reduce(|mut a, mut b| {
                while a != b {
                    let later = if a > b { &mut a } else { &mut b };
                    *later = dominators[*later as usize];
                }
                a
            });
            let common = common.unwrap_or(0);
            changed |= std::mem::replace(&mut dominators[position], common) != common;
        }
        changed
    }

    fn number_tree(&mut self, order: &[BlockId], dominators: &[u32]) {
        for (&block, &dominator) in order.iter().zip(dominators) {
            self[block].dominator = order[dominator as usize];
        }
        let mut sizes = vec![1; self.blocks.len()];
        for &block in order[1..].iter().rev() {
            sizes[self[block].dominator.index()] += sizes[block.index()];
        }
        self.blocks[0].subtree = (0, 1);
        for &block in &order[1..] {
            let parent = self[block].dominator;
            let start = self[parent].subtree.1;
            self[parent].subtree.1 += sizes[block.index()];
            self[block].subtree = (start, start + 1);
            self[block].depth = self[parent].depth + 1;
            let (once, twice) = (self[parent].ancestor, self[self[parent].ancestor].ancestor);
            let even = self[parent].depth + self[twice].depth == 2 * self[once].depth;
            self[block].ancestor = if even { twice } else { parent };
        }
    }

    /// Finds the natural loops, the inner ones first. A cycle with two entries is not a loop.
    fn find_loops(&mut self, order: &[BlockId]) {
        // For each block, one that stands for a loop around it, or itself.
        let mut leaders: Vec<_> = (0..self.blocks.len()).map(BlockId::new).collect();
        let mut work: Vec<BlockId> = Vec::new();
        for &header in order.iter().rev() {
            work.extend(
                self[header].predecessors.iter().filter(|&&from| self.dominates(header, from)),
            );
            if !work.is_empty() {
                self[header].header = Some(header);
            }
            while let Some(mut block) = work.pop() {
                while leaders[block.index()] != block {
                    leaders[block.index()] = leaders[leaders[block.index()].index()];
                    block = leaders[block.index()];
                }
                if block == header {
                    continue;
                }
                leaders[block.index()] = header;
                match self[block].header {
                    Some(_) => self[block].outer = Some(header),
                    None => self[block].header = Some(header),
                }
                work.extend(self[block].predecessors.iter().copied());
            }
        }
        for &block in order {
            let is_header = self[block].header == Some(block);
            let around = if is_header { self[block].outer } else { self[block].header };
            self[block].loop_depth =
                around.map_or(0, |it| self[it].loop_depth) + u32::from(is_header);
        }
    }

    /// The share of a block's runs that each successor gets.
    pub fn chances(&self, function: &Function, block: BlockId) -> SmallVec<[f64; 4]> {
        let weight = |&next: &BlockId| {
            let target = &function.blocks[next.index()];
            let is_fatal = matches!(target.exit, Exit::Trap(_) | Exit::Unreachable);
            if is_fatal || target.cold && !function.blocks[block.index()].cold {
                COLD
            } else if self.leaves_loop(block, next) {
                1.0 / (ITERATIONS - 1.0)
            } else if self.enters_loop(block, next) {
                2.0
            } else {
                1.0
            }
        };
        if self[block].successors.len() == 1 {
            return smallvec![1.0];
        }
        let mut weights: SmallVec<[f64; 4]> = self[block].successors.iter().map(weight).collect();
        let total: f64 = weights.iter().sum();
        weights.iter_mut().for_each(|weight| *weight /= total);
        weights
    }

    fn estimate_frequencies(&mut self, order: &[BlockId], function: &Function) {
        self.blocks[0].frequency = 1.0;
        for &block in order {
            let is_header = self[block].header == Some(block);
            // The flows out of a loop's exits do not add up, so none may exceed what encloses it.
            let around = if is_header { self[block].outer } else { self[block].header };
            let most = around.map_or(1.0, |header| self[header].frequency);
            let entries = self[block].frequency.clamp(most.min(1e-100), most);
            let frequency = if is_header { (entries * ITERATIONS).min(1e100) } else { entries };
            self[block].frequency = frequency;
            for (index, chance) in self.chances(function, block).into_iter().enumerate() {
                let next = self[block].successors[index];
                if self[next].position > self[block].position {
                    self[next].frequency += frequency * chance;
                }
            }
        }
    }

    /// The reachable blocks, each directly before those that it dominates.
    pub fn tree_order(&self) -> Vec<BlockId> {
        let mut blocks = self.order.clone();
        self.order.iter().for_each(|&block| blocks[self[block].subtree.0 as usize] = block);
        blocks
    }
}
