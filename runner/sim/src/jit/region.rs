//! Chooses the blocks that are compiled together, and joins them into trees.
//!
//! A block is compiled once for each state in which it often finds the pipeline. Its cycles are then
//! the same on every run, so the code need only count runs. A node with one predecessor hangs under
//! that one, and every other is the *head* of a tree. One count for each leaf of a tree tells how
//! often all its edges were taken.

use crate::block::Entry;
use crate::cache::Cache;
use crate::slots::ZERO;
use crate::timing::Timer;
use rustc_hash::FxHashMap;
use std::cmp::Reverse;

/// A node is a head if more than one in so many of its runs come from elsewhere.
const FEW: u64 = 16;

/// A block, and the state in which it finds the pipeline.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Version {
    pub block: usize,
    pub state: u32,
}

/// How often each version was left by each of its exits.
pub type Profile = FxHashMap<Version, [u64; 2]>;

/// Where control goes, and the state of the pipeline there.
pub type Destination = (Entry, u32);

pub struct Node {
    pub version: Version,
    pub edges: [Edge; 2],
    /// The node that it hangs under, and the exit of that one. A head has none.
    pub parent: Option<(usize, usize)>,
    /// Whether it is often reached by a computed jump, or from outside the region.
    pub is_entered: bool,
}

#[derive(Clone, Copy)]
pub struct Edge {
    pub runs: u64,
    /// The state in which it leaves the pipeline.
    pub after: u32,
    /// The node that it always leads to.
    pub to: Option<usize>,
}

/// Versions of blocks, the hottest first.
pub struct Region {
    pub nodes: Vec<Node>,
}

/// The versions that ran at least `least` times, the hottest first.
pub fn warm(profile: Profile, least: u64) -> Vec<(Version, [u64; 2])> {
    let mut warm = Vec::from_iter(profile.into_iter().filter(|(_, [a, b])| a + b >= least));
    warm.sort_unstable_by_key(|&(version, [a, b])| (Reverse(a + b), version));
    warm
}

impl Region {
    pub fn new(versions: &[(Version, [u64; 2])], cache: &Cache, timer: &mut Timer) -> Self {
        let places: FxHashMap<_, _> = versions.iter().map(|it| it.0).zip(0..).collect();
        let node = |&(version, runs): &(Version, [u64; 2])| {
            let block = &cache.blocks[version.block];
            let edges = [0, 1].map(|way| {
                let (exit, after) = (&block.exits[way], timer.after(block, way, version.state));
                let entry = Entry { pc: exit.offset, jumps_due: block.details.jumps_due };
                let next = cache.chained.get(&entry).filter(|_| exit.base == ZERO && runs[way] > 0);
                let to = next.and_then(|&block| places.get(&Version { block, state: after }));
                Edge { runs: runs[way], after, to: to.copied() }
            });
            Node { version, edges, parent: None, is_entered: false }
        };
        let mut region = Self { nodes: versions.iter().map(node).collect() };
        region.grow_trees();
        region
    }

    fn grow_trees(&mut self) {
        let mut incoming = vec![Vec::new(); self.nodes.len()];
        for (from, node) in self.nodes.iter().enumerate() {
            for (way, edge) in node.edges.iter().enumerate() {
                edge.to.into_iter().for_each(|to| incoming[to].push((from, way)));
            }
        }
        // The coldest first, so that a cycle of single predecessors is cut at its hottest node.
        for (at, incoming) in incoming.iter().enumerate().rev() {
            let runs: u64 = self.nodes[at].edges.iter().map(|edge| edge.runs).sum();
            let known: u64 = incoming.iter().map(|it| self.nodes[it.0].edges[it.1].runs).sum();
            self.nodes[at].is_entered = runs.saturating_sub(known) > runs / FEW;
            if let [parent] = incoming[..]
                && !self.nodes[at].is_entered
                && parent.0 != at
                && self.path_to(parent.0).all(|edge| edge.0 != at)
            {
                self.nodes[at].parent = Some(parent);
            }
        }
    }

    /// The edges between a node and its head, as a node and an exit, the nearest first.
    pub fn path_to(&self, node: usize) -> impl Iterator<Item = (usize, usize)> {
        std::iter::successors(self.nodes[node].parent, |edge| self.nodes[edge.0].parent)
    }

    pub fn heads(&self) -> impl Iterator<Item = usize> {
        (0..self.nodes.len()).filter(|&at| self.nodes[at].parent.is_none())
    }

    /// The destination that leads to a node.
    pub fn start(&self, node: usize, cache: &Cache) -> Destination {
        let Version { block, state } = self.nodes[node].version;
        (cache.blocks[block].details.entry, state)
    }
}
