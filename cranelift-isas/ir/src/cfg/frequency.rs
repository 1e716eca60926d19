//! How often each block runs, from the chances of the edges.
//!
//! Each loop is measured by itself first, for one run of its header. The share of that run which comes
//! back to the header says how many rounds the loop makes, and the rest leaves by its exits. A second
//! sweep then multiplies the nest out.

use super::{BlockInfo, Cfg, span};
use crate::BlockId;

/// Each exit is given the same chance, which is too great where a loop has many, and too small where
/// they are all in rare code.
const FEWEST_ROUNDS: f64 = 5.0;
const MOST_ROUNDS: f64 = 16.0;
/// A loop whose exits get less than this is taken never to end, so its traps stay rare.
const LEAST_LEAVING: f64 = 1e-3;

/// A loop that the sweep is in.
struct Open {
    header: BlockId,
    /// The runs that come back to the header.
    repeating: f64,
    /// Where its exits start among those that wait.
    first_exit: usize,
}

#[derive(Default)]
struct Nest {
    open: Vec<Open>,
    exits: Vec<(BlockId, f64)>,
}

impl Cfg {
    pub(super) fn estimate_frequencies(&mut self) {
        let mut ranked = self.order.clone();
        self.order.iter().for_each(|&block| ranked[self[block].loop_rank as usize] = block);
        let mut nest = Nest::default();
        self.blocks[0].frequency = 1.0;
        for (rank, &block) in (0..).zip(&ranked) {
            let mut runs = self[block].frequency;
            if self.is_header(block) {
                nest.open.push(Open {
                    header: block,
                    repeating: 0.0,
                    first_exit: nest.exits.len(),
                });
                runs = 1.0;
            }
            for edge in span(&self[block].successors) {
                self.send(&mut nest, rank, self.successors[edge], runs * self.chances[edge]);
            }
            let end = |it: &BlockInfo| it.loop_rank + it.loop_size;
            while let Some(open) = nest.open.pop_if(|it| end(&self[it.header]) == rank + 1) {
                self.close(&mut nest, rank, open);
            }
        }
        for block in ranked {
            let around = self.enclosing(block).map_or(1.0, |header| self[header].frequency);
            self.blocks[block.index()].frequency =
                (self[block].frequency * around).clamp(1e-100, 1e100);
        }
    }

    /// Passes runs along an edge from the block at `rank`. A cycle that is no loop adds nothing.
    fn send(&mut self, nest: &mut Nest, rank: u32, to: BlockId, runs: f64) {
        match nest.open.last_mut() {
            Some(open) if to == open.header => open.repeating += runs,
            Some(open) if !self.is_in_loop(to, open.header) => nest.exits.push((to, runs)),
            _ if self[to].loop_rank > rank => self.blocks[to.index()].frequency += runs,
            _ => {}
        }
    }

    /// Ends the innermost loop. What entered it is shared among its exits.
    fn close(&mut self, nest: &mut Nest, rank: u32, Open { header, repeating, first_exit }: Open) {
        let (entries, leaving) = (self[header].frequency, (1.0 - repeating).max(LEAST_LEAVING));
        self.blocks[header.index()].frequency *= leaving.recip().clamp(FEWEST_ROUNDS, MOST_ROUNDS);
        for (to, runs) in nest.exits.split_off(first_exit) {
            self.send(nest, rank, to, entries * runs / leaving);
        }
    }
}
