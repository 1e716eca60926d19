//! The blocks translated so far, and how often each ran.

use crate::block::{Block, Entry};
use crate::execute::HOT;
use crate::slots::{Layout, Slot, ZERO};
use crate::timing::Timer;
use crate::translate::{LoopEnds, Processor, Request};
use crate::{Fault, Memory};
use ccgen_model::InstructionId;
use rustc_hash::FxHashMap;

/// How many blocks are searched to show that nothing reads a slot.
const MOST_SEARCHED: usize = 24;

pub struct Cache<'a> {
    pub processor: Processor<'a>,
    pub layout: Layout,
    pub loop_ends: LoopEnds,
    pub blocks: Vec<Block>,
    /// The blocks that others may go straight on to.
    pub chained: FxHashMap<Entry, usize>,
    single_bundles: FxHashMap<Entry, usize>,
    pub breakpoints: Vec<u64>,
    /// The runs after which a new block is hot.
    pub patience: u64,
    /// The counts that no block holds.
    retired: FxHashMap<(u64, InstructionId), u64>,
}

impl<'a> Cache<'a> {
    pub fn new(processor: Processor<'a>) -> Self {
        let (layout, blocks, chained, single_bundles, breakpoints, retired) = Default::default();
        Self {
            processor,
            layout,
            loop_ends: LoopEnds::default(),
            blocks,
            chained,
            single_bundles,
            breakpoints,
            patience: HOT,
            retired,
        }
    }

    /// Adds a block that is not remembered; [`Self::discard_last`] removes it.
    pub fn translate(
        &mut self,
        memory: &mut Memory,
        entry: Entry,
        one_bundle: bool,
    ) -> Result<usize, Fault> {
        let request = Request { entry, one_bundle, breakpoints: &self.breakpoints, dead: &[] };
        let known = (&mut self.layout, &mut self.loop_ends);
        self.blocks.push(self.processor.translate(memory, known, &request)?);
        Ok(self.blocks.len() - 1)
    }

    /// The block at `entry`, which must be in read-only memory.
    pub fn block(
        &mut self,
        memory: &mut Memory,
        entry: Entry,
        one_bundle: bool,
    ) -> Result<usize, Fault> {
        let known = if one_bundle { &self.single_bundles } else { &self.chained };
        if let Some(&number) = known.get(&entry) {
            return Ok(number);
        }
        let number = self.translate(memory, entry, one_bundle)?;
        if one_bundle { &mut self.single_bundles } else { &mut self.chained }.insert(entry, number);
        self.blocks[number].due = self.patience;
        Ok(number)
    }

    /// Translates a block again without the results that its successors never read, such as flags.
    pub fn improve(&mut self, memory: &mut Memory, number: usize) {
        if std::mem::replace(&mut self.blocks[number].details.is_final, true) {
            return;
        }
        let mut dead = self.blocks[number].details.writes.clone();
        dead.retain(|&slot| self.is_dead_after(memory, number, slot));
        let entry = self.blocks[number].details.entry;
        let request =
            Request { entry, one_bundle: false, breakpoints: &self.breakpoints, dead: &dead };
        // A stale block would come out shorter.
        if !dead.is_empty()
            && !self.loop_ends.is_stale()
            && let Ok(better) =
                self.processor.translate(memory, (&mut self.layout, &mut self.loop_ends), &request)
        {
            let block = &mut self.blocks[number];
            (block.uops, block.test) = (better.uops, better.test);
            for (exit, better) in block.exits.iter_mut().zip(better.exits) {
                exit.base = better.base;
            }
            let (details, better) = (&mut block.details, *better.details);
            (details.rare, details.sources, details.reads) =
                (better.rare, better.sources, better.reads);
        }
    }

    fn is_dead_after(&mut self, memory: &mut Memory, first: usize, slot: Slot) -> bool {
        let mut passed = vec![first];
        let mut next = 0;
        while let Some(&number) = passed.get(next) {
            next += 1;
            let block = &self.blocks[number];
            let jumps_due = block.details.jumps_due;
            let exits = block.exits;
            for exit in exits {
                let pc = exit.offset;
                if exit.base != ZERO
                    || self.breakpoints.contains(&pc)
                    || memory.code().is_writable(pc)
                {
                    return false;
                }
                let Ok(after) = self.block(memory, Entry { pc, jumps_due }, false) else {
                    return false;
                };
                let details = &self.blocks[after].details;
                if details.reads.contains(&slot) || passed.len() > MOST_SEARCHED {
                    return false;
                }
                if !details.writes.contains(&slot) && !passed.contains(&after) {
                    passed.push(after);
                }
            }
        }
        true
    }

    /// Counts one run of the first `completed` instructions of a block.
    pub fn count_partly(&mut self, number: usize, completed: usize) {
        for &instruction in &self.blocks[number].instructions[..completed] {
            *self.retired.entry(instruction).or_default() += 1;
        }
    }

    pub fn discard_last(&mut self, timer: &mut Timer) {
        let Some(mut block) = self.blocks.pop() else { return };
        timer.settle(&mut block);
        for (instruction, runs) in runs_of(&block) {
            *self.retired.entry(instruction).or_default() += runs;
        }
    }

    pub fn clear(&mut self, timer: &mut Timer) {
        while !self.blocks.is_empty() {
            self.discard_last(timer);
        }
        self.chained.clear();
        self.single_bundles.clear();
    }

    /// Instructions by address, each with a number of runs; one may come several times.
    pub fn runs(&self) -> impl Iterator<Item = ((u64, InstructionId), u64)> {
        let retired = self.retired.iter().map(|(&instruction, &runs)| (instruction, runs));
        retired.chain(self.blocks.iter().flat_map(runs_of))
    }
}

fn runs_of(block: &Block) -> impl Iterator<Item = ((u64, InstructionId), u64)> {
    block.instructions.iter().map(|&instruction| (instruction, block.runs)).filter(|run| run.1 > 0)
}
