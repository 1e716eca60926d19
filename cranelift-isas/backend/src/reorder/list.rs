//! List scheduling that prefers the order which it is given, from either end of a region.
//!
//! Going up is going down with time reversed: a definition then waits for its readers. So one
//! routine serves for both, and indexes whatever comes in pairs by the direction.

use super::Timing;
use super::pressure::BANKS;
use super::region::{MOST_NODES, Region, Value, members};
use ccgen_model::Pipeline;
use smallvec::SmallVec;

/// The most instructions that are considered for one stall.
const MOST_CANDIDATES: usize = 12;

/// The numbers of a region's nodes.
pub(super) type Order = SmallVec<[u8; MOST_NODES]>;

const DOWN: usize = 0;
const UP: usize = 1;

/// The cycle in which the next instruction could issue, and the slots that are taken.
#[derive(Clone, Default)]
pub(super) struct Clock {
    pub cycle: u32,
    /// The instructions that have issued in it.
    issued: u8,
    /// The kind of each slot that is taken, and the cycle in which it is free again.
    taken: SmallVec<[(u8, u32); 4]>,
}

impl Clock {
    /// The first cycle in which an instruction can issue, if its operands are `ready` then.
    #[inline]
    pub fn earliest(&self, pipeline: &Pipeline, timing: Timing, ready: u32) -> u32 {
        let free = timing.slot.and_then(|(kind, _)| {
            let rivals = self.taken.iter().filter(|it| it.0 == kind).map(|it| it.1);
            let is_full = rivals.clone().count() >= pipeline.slots[usize::from(kind)].1.into();
            rivals.min().filter(|_| is_full)
        });
        self.cycle.max(ready).max(free.unwrap_or(0))
    }

    #[inline]
    pub fn issue(&mut self, pipeline: &Pipeline, timing: Timing, cycle: u32) {
        self.issued = if cycle > self.cycle { 1 } else { self.issued + 1 };
        self.cycle = cycle;
        if timing.cycles > 1 || self.issued == pipeline.width() {
            (self.cycle, self.issued) = (cycle + u32::from(timing.cycles), 0);
        }
        if let Some((kind, busy)) = timing.slot {
            self.taken.push((kind, cycle + u32::from(busy)));
        }
        if !self.taken.is_empty() {
            self.taken.retain(|it| it.1 > self.cycle);
        }
    }
}

/// A schedule in the making.
struct List<'a> {
    pipeline: &'a Pipeline,
    region: &'a Region,
    direction: usize,
    clock: Clock,
    done: u64,
    /// For each value, the cycle from which the nodes that wait for it may issue.
    ready: SmallVec<[u32; 2 * MOST_NODES]>,
    free: [i32; BANKS],
    /// Whether any node has had to wait.
    has_stalled: bool,
}

impl<'a> List<'a> {
    fn new(pipeline: &'a Pipeline, region: &'a Region, direction: usize) -> Self {
        let mut free = region.free;
        let ready = region.values.iter().map(|value| match (direction, value.writer) {
            (DOWN, 0) => value.latency,
            (DOWN, _) => 0,
            _ => {
                free[value.bank] += i32::from(value.writer == 0) - i32::from(value.is_live_out);
                // What follows the region is taken to need all its results at once.
                if value.is_live_out { value.latency.saturating_sub(1) } else { 0 }
            }
        });
        let (ready, clock) = (ready.collect(), Clock::default());
        Self { pipeline, region, direction, clock, done: 0, ready, free, has_stalled: false }
    }

    /// The values that a node reads, for `DOWN`, or defines.
    fn values(&self, node: usize, side: usize) -> impl Iterator<Item = usize> + use<'a> {
        let span = self.region.nodes[node].values[side];
        self.region.operands[span.range()].iter().map(|&index| index.into())
    }

    fn earliest(&self, node: usize) -> u32 {
        let it = &self.region.nodes[node];
        let awaited =
            self.values(node, self.direction).filter(|_| it.waits || self.direction == UP);
        let ready = awaited.map(|value| self.ready[value]).max().unwrap_or(0);
        self.clock.earliest(self.pipeline, it.timing, ready)
    }

    /// Whether a value holds a register between the nodes that are `done` and the others.
    fn is_live(&self, value: &Value, done: u64) -> bool {
        let (ends, nodes) = ([value.writer == 0, value.is_live_out], value.writer | value.readers);
        (ends[self.direction] || nodes & done != 0)
            && (ends[1 - self.direction] || nodes & !done != 0)
    }

    /// How many more registers of each bank are in use once a node has issued.
    fn demand(&self, node: usize) -> [i32; BANKS] {
        let mut demand = [0; BANKS];
        for value in self.values(node, DOWN).chain(self.values(node, UP)) {
            let value = &self.region.values[value];
            demand[value.bank] += i32::from(self.is_live(value, self.done | 1 << node))
                - i32::from(self.is_live(value, self.done));
        }
        demand
    }

    fn issue(&mut self, node: usize, cycle: u32) {
        let it = &self.region.nodes[node];
        self.has_stalled |= cycle > self.clock.cycle;
        self.clock.issue(self.pipeline, it.timing, cycle);
        for value in self.values(node, 1 - self.direction) {
            if it.waits || self.direction == DOWN {
                self.ready[value] = cycle + self.region.values[value].latency;
            }
        }
        self.done |= 1 << node;
    }

    /// The cycles that an order takes from the top, until the results that it leaves are ready.
    fn length(mut self, order: &[u8]) -> (u32, bool) {
        order.iter().for_each(|&node| self.issue(node.into(), self.earliest(node.into())));
        let results = self.region.values.iter().zip(&self.ready).filter(|it| it.0.is_live_out);
        let end = self.clock.cycle + u32::from(self.clock.issued > 0);
        (results.map(|it| *it.1).fold(end, u32::max), self.has_stalled)
    }

    /// For each node of `given`, in the order of work, how many more registers it has in use.
    fn demands(&mut self, given: &[u8]) -> SmallVec<[[i32; BANKS]; MOST_NODES]> {
        let each = given.iter().map(|&node| {
            let demand = self.demand(node.into());
            self.done |= 1 << node;
            demand
        });
        let demands = each.collect();
        self.done = 0;
        demands
    }

    /// Whether a node can issue ahead of those at the positions `passed`.
    /// Its result needs a register all the way back to its old place.
    fn has_room(&self, node: usize, passed: u64, demands: &[[i32; BANKS]]) -> bool {
        let demand = self.demand(node);
        (0..BANKS).filter(|&bank| demand[bank] > 0).all(|bank| {
            let mut free = self.free[bank] - demand[bank];
            free >= 0
                && members(passed).all(|position| {
                    free -= demands[position][bank];
                    free >= 0
                })
        })
    }

    /// Takes the nodes in the order given, but fills each stall with the next that can issue sooner.
    fn run(mut self, mut given: Order) -> Order {
        if self.direction == UP {
            given.reverse();
        }
        let (demands, mut order) = (self.demands(&given), Order::new());
        // The positions in `given` that are still to issue.
        let mut left = u64::MAX >> (MOST_NODES - given.len());
        while let Some(first) = members(left).next() {
            let (mut best, mut cycle) = (first, self.earliest(given[first].into()));
            let mut candidates = MOST_CANDIDATES;
            for position in members(left & (left - 1)) {
                let node = usize::from(given[position]);
                if cycle == self.clock.cycle || candidates == 0 {
                    break;
                } else if self.region.nodes[node].neighbours[self.direction] & !self.done == 0 {
                    candidates -= 1;
                    let (earliest, passed) = (self.earliest(node), left & ((1 << position) - 1));
                    if earliest < cycle && self.has_room(node, passed, &demands) {
                        (best, cycle) = (position, earliest);
                    }
                }
            }
            let demand = self.demand(given[best].into());
            self.free.iter_mut().zip(demand).for_each(|(free, more)| *free -= more);
            self.issue(given[best].into(), cycle);
            order.push(given[best]);
            left &= !(1 << best);
        }
        if self.direction == UP {
            order.reverse();
        }
        order
    }
}

/// An order of a region's nodes that takes fewer cycles than their own, if one is found.
pub(super) fn improve(pipeline: &Pipeline, region: &Region) -> Option<Order> {
    let list = |direction| List::new(pipeline, region, direction);
    let mut order: Order = (0..region.nodes.len() as u8).collect();
    let (original, mut has_stalls) = list(DOWN).length(&order);
    let mut least = original;
    for direction in [DOWN, UP] {
        if has_stalls {
            let new = list(direction).run(order.clone());
            let (length, stalls) = list(DOWN).length(&new);
            if length < least {
                (order, least, has_stalls) = (new, length, stalls);
            }
        }
    }
    (least < original).then_some(order)
}
