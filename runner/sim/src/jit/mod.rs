//! Compiles hot blocks with the host's Cranelift, and runs them.
//!
//! When a block becomes hot, all that are warm are compiled as one [`Region`]. Compiled code does only
//! what is usual. At anything else, such as a fault, it hands the rest of its block to the interpreter,
//! so that the two cannot disagree there. Once control has passed between regions often enough to pay
//! for it, they are compiled again as one.

mod arithmetic;
mod body;
mod budget;
mod checks;
mod emit;
mod helpers;
mod native;
mod region;

use crate::block::{Entry, Position};
use crate::cache::Cache;
use crate::execute::{Core, HOT};
use crate::slots::Slots;
use crate::translate::MOST_INSTRUCTIONS;
use budget::Budget;
use cranelift_codegen::isa::OwnedTargetIsa;
use emit::{CYCLE, FUEL, LEAF, LeafKind, PC, Tables};
use helpers::Helpers;
use native::Native;
use region::{Destination, Profile, Region, Version};
use rustc_hash::FxHashMap;
use std::time::Instant;

/// Nothing is compiled before so many instructions have run.
const WARM_UP: u64 = 2_000_000;
/// A block that has run this often is compiled along with a hot one.
const WARM: u64 = HOT / 4;
/// The most micro-operations in a region, and the fewest that are worth taking of a larger one.
const MOST_IN_REGION: usize = 1 << 14;
const LEAST_IN_PART: usize = 256;
/// Past this many micro-operations in all regions, they are dropped, to bound the memory for code.
const MOST_COMPILED: usize = 1 << 20;
/// Compiling a micro-operation takes about as long as passing between regions so many times.
const CROSSINGS_PER_UOP: u64 = 500;

/// When a [`Simulator`](crate::Simulator) compiles for the host. Results and counts do not depend on it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Compiling {
    /// It only interprets.
    Never,
    /// It compiles what has run often enough to repay that, on the hosts that Cranelift knows.
    #[default]
    WhenHot,
    /// It compiles what has run this many times, whatever that costs. This is for tests.
    After(u64),
}

/// Where compiled code has stopped.
pub enum Left {
    /// At the end of block `from`.
    Before { next: Entry, from: usize },
    /// At a place from which the interpreter must finish a block.
    Within(Position),
}

/// The head of a tree, by the numbers of its region and of itself.
#[derive(Clone, Copy)]
pub struct Head(u32, u32);

struct Compiled {
    region: Region,
    native: Native,
    tables: Tables,
    /// The instructions of all its nodes, which is the most that run without a test of the fuel.
    instructions: u64,
}

pub struct Jit {
    pub compiling: Compiling,
    /// The instructions that have run as compiled code.
    pub instructions: u64,
    host: Option<OwnedTargetIsa>,
    budget: Budget,
    regions: Vec<Compiled>,
    heads: FxHashMap<Destination, Head>,
    /// The size of the regions, and how often control has passed from one to another.
    uops: usize,
    crossings: u64,
    /// How often the regions have been merged. Each time, the next waits twice as long.
    merges: u32,
}

impl Jit {
    pub fn new() -> Self {
        let (compiling, instructions, host, regions, heads, uops, crossings, merges) =
            Default::default();
        let budget = Budget::new();
        Self { compiling, instructions, host, budget, regions, heads, uops, crossings, merges }
    }

    /// The runs after which a block asks for [`Self::compile`].
    pub fn patience(&self) -> u64 {
        if let Compiling::After(runs) = self.compiling { runs.max(1) } else { HOT }
    }

    /// Whether [`Self::compile`] would merge the regions.
    pub fn is_scattered(&self) -> bool {
        self.crossings >> self.merges.min(63) > self.uops as u64 * CROSSINGS_PER_UOP
    }

    /// Compiles what is warm, as far as there is time for it.
    pub fn compile(&mut self, cache: &mut Cache, core: &mut Core) {
        let (least_runs, affordable) = match self.compiling {
            Compiling::WhenHot if core.instructions >= WARM_UP => (WARM, self.budget.affordable()),
            Compiling::After(runs) => (runs.div_ceil(4).max(1), usize::MAX),
            _ => return,
        };
        let is_merge = self.is_scattered();
        if is_merge {
            self.crossings = 0;
        }
        if affordable < if is_merge { self.uops.min(MOST_IN_REGION) } else { LEAST_IN_PART } {
            return;
        }
        let started = Instant::now();
        let mut profile = Profile::default();
        if is_merge {
            self.merges += 1;
            for (version, way, runs) in self.edges() {
                profile.entry(version).or_default()[way] += runs;
            }
        }
        if is_merge || self.uops > MOST_COMPILED {
            self.clear(cache, core);
        }
        let often = |block: &&usize| cache.blocks[**block].runs >= least_runs;
        for &block in cache.chained.values().filter(often) {
            for (way, passage) in cache.blocks[block].passages() {
                let version = Version { block, state: passage.before };
                // What has a head was interpreted only after a failed check, or near the limit.
                if !self.heads.contains_key(&(cache.blocks[block].details.entry, version.state)) {
                    profile.entry(version).or_default()[way] += passage.runs;
                }
            }
        }
        let (mut versions, mut uops) = (region::warm(profile, least_runs), 0);
        let room = affordable.min(MOST_IN_REGION);
        versions.retain(|(version, _)| {
            let fits = uops < room;
            uops += if fits { cache.blocks[version.block].uops.len() + 1 } else { 0 };
            fits
        });
        if !versions.is_empty() && self.add_region(&versions, cache, core).is_none() {
            self.compiling = Compiling::Never;
        }
        self.uops += uops;
        self.budget.charge(uops, started.elapsed());
    }

    fn add_region(
        &mut self,
        versions: &[(Version, [u64; 2])],
        cache: &mut Cache,
        core: &mut Core,
    ) -> Option<()> {
        if self.host.is_none() {
            self.host = native::host(self.compiling != Compiling::WhenHot);
        }
        let mut instructions = 0;
        for &(Version { block, .. }, _) in versions {
            if self.compiling == Compiling::WhenHot {
                cache.improve(&mut core.memory, block);
            }
            let block = &mut cache.blocks[block];
            // The interpreter must find the same micro-operations when it takes over.
            block.details.is_final = true;
            // From now on, its passages tell what the compiled code has missed.
            core.timer.settle(block);
            block.due = block.runs + self.patience();
            instructions += block.instructions.len() as u64;
        }
        let region = Region::new(versions, cache, &mut core.timer);
        let (native, tables) = Native::compile(self.host.as_ref()?, &region, cache)?;
        for (node, number) in region.heads().zip(0..) {
            self.heads.insert(region.start(node, cache), Head(self.regions.len() as u32, number));
            cache.blocks[region.nodes[node].version.block].is_compiled = true;
        }
        self.regions.push(Compiled { region, native, tables, instructions });
        Some(())
    }

    /// Runs the compiled code at `entry`, if there is any and it cannot pass `limit` instructions.
    pub fn run(
        &mut self,
        entry: Entry,
        limit: u64,
        cache: &Cache,
        core: &mut Core,
        slots: &mut Slots,
    ) -> Option<Left> {
        let mut head = *self.heads.get(&(entry, core.timer.state))?;
        let (before, mut left) = (core.instructions, None);
        loop {
            let Compiled { native, tables, instructions, .. } = &mut self.regions[head.0 as usize];
            // Like the interpreter, it starts no block within the longest one of the limit.
            let margin = *instructions + MOST_INSTRUCTIONS as u64;
            let Some(fuel) = (limit - core.instructions).checked_sub(margin) else { break };
            let fuel = fuel.min(i64::MAX as u64);
            (native.cells[FUEL], native.cells[CYCLE]) = (fuel, core.cycles);
            let helpers = &mut Helpers { calls: &tables.calls, in_flight: &mut core.in_flight };
            native.run(slots, helpers, head.1);
            let cells = &mut native.cells;
            let leaf = &mut tables.leaves[cells[LEAF] as usize];
            let (block, spent) = (leaf.block as usize, leaf.uncounted.unwrap_or_default());
            cells[leaf.counter as usize] += u64::from(leaf.uncounted.is_some());
            core.instructions += fuel.wrapping_sub(cells[FUEL]) + u64::from(spent.instructions);
            core.cycles = cells[CYCLE].wrapping_add(spent.cycles);
            core.timer.state = leaf.state;
            match &mut leaf.kind {
                LeafKind::Exit { is_computed, next, link, .. } => {
                    if *is_computed && next.pc != cells[PC] {
                        (next.pc, *link) = (cells[PC], None);
                    }
                    *link = link.or_else(|| self.heads.get(&(*next, leaf.state)).copied());
                    left = Some(Left::Before { next: *next, from: block });
                    let Some(linked) = *link else { break };
                    head = linked;
                }
                LeafKind::Within { uop, failed } => {
                    if let Some((check, first)) = failed.as_deref() {
                        let mask = cache.processor.address_mask();
                        check.refill(&mut cells[*first..], slots, &mut core.memory, mask);
                    }
                    left = Some(Left::Within(Position { block, uop: *uop }));
                    break;
                }
            }
            self.crossings += 1;
            if self.is_scattered() {
                break;
            }
        }
        self.instructions += core.instructions - before;
        left
    }

    /// How often compiled code has taken each exit of each version. One may come several times.
    pub fn edges(&self) -> impl Iterator<Item = (Version, usize, u64)> {
        self.regions.iter().flat_map(|Compiled { region, native, tables, .. }| {
            let mut runs = vec![[0; 2]; region.nodes.len()];
            for leaf in &tables.leaves {
                let (node, count) = (leaf.node as usize, native.cells[leaf.counter as usize]);
                if let LeafKind::Exit { way, .. } = leaf.kind {
                    runs[node][usize::from(way)] += count;
                }
                region.path_to(node).for_each(|(node, way)| runs[node][way] += count);
            }
            let ways = |(node, runs): (&region::Node, [u64; 2])| {
                [0, 1].map(|way| (node.version, way, runs[way]))
            };
            region.nodes.iter().zip(runs).flat_map(ways).filter(|edge| edge.2 > 0)
        })
    }

    /// Drops all compiled code, and keeps what it has counted.
    pub fn clear(&mut self, cache: &mut Cache, core: &mut Core) {
        for (Version { block, state }, way, runs) in self.edges() {
            let block = &mut cache.blocks[block];
            core.timer.charge(block, way, state, runs);
            block.runs += runs;
            block.due += runs;
        }
        for node in self.regions.drain(..).flat_map(|compiled| compiled.region.nodes) {
            cache.blocks[node.version.block].is_compiled = false;
        }
        self.heads.clear();
        (self.uops, self.crossings) = (0, 0);
    }
}
