//! An estimate of the registers in use, and of the values that are meant to share one.
//!
//! As in linear scan, a value counts as live from its definition to its last use in the order of the
//! code, and through the whole of a loop that uses it. Cold code is left out, as the allocator splits
//! a live range there. So is a value that only passes through an innermost loop, which it would spill
//! first. An error costs a spill or a stall, and never a wrong result.

use crate::mir::{Function, Subtarget, VReg};

/// The most banks that hold values.
pub(super) const BANKS: usize = 3;
/// How many block parameters are followed from a value.
const MOST_PASSINGS: usize = 4;

#[derive(Clone, Copy)]
struct Range {
    /// The point of its definition, and the last at which it is live. Each instruction is a point,
    /// and so are the start and the end of a block.
    birth: u32,
    death: u32,
    /// The last point so far that names it.
    touched: u32,
    /// The parameter that it is passed to.
    passed_to: VReg,
}

pub(super) struct Pressure {
    ranges: Vec<Range>,
    /// The point at which each block starts.
    starts: Vec<u32>,
    /// By how much the number of live values of each bank changes after each point.
    changes: Vec<[i16; BANKS]>,
    /// The point of the current region's first instruction.
    pub point: u32,
    /// The registers of each bank that are free before it.
    pub free: [i32; BANKS],
}

impl Pressure {
    pub fn new(subtarget: &Subtarget, function: &Function) -> Self {
        let mut starts = Vec::with_capacity(function.blocks.len() + 1);
        starts.push(0);
        for block in &function.blocks {
            starts.push(starts[starts.len() - 1] + block.insts.len() as u32 + 2);
        }
        let unseen = Range { birth: u32::MAX, death: 0, touched: 0, passed_to: VReg::NONE };
        let (mut ranges, positions) = (vec![unseen; function.banks.len()], function.positions());
        let mut loops = Loops::new(function, &starts);
        for (at, block) in function.blocks.iter().enumerate().filter(|it| !it.1.cold) {
            let (start, end) = (starts[at], starts[at + 1] - 1);
            loops.enter(at);
            let mut touch = |vreg: VReg, point: u32| {
                let range = &mut ranges[vreg.index()];
                range.birth = range.birth.min(point);
                range.death = range.death.max(loops.death(range.birth, point));
                loops.count_use(range, point, function.banks[vreg.index()].index());
                range.touched = point;
            };
            let arrivals = function.operands[block.arrivals.range()].iter().map(|it| it.vreg);
            arrivals.chain(block.parameters.iter().copied()).for_each(|vreg| touch(vreg, start));
            for (point, inst) in (start + 1..).zip(&block.insts) {
                function.operands_of(inst).iter().for_each(|it| touch(it.vreg, point));
            }
            block.args.iter().for_each(|&arg| touch(arg, end));
            if let Some(next) = block.next.filter(|_| !block.args.is_empty()) {
                let target = &function.blocks[positions[next.index()] as usize];
                for (arg, &parameter) in block.args.iter().zip(&target.parameters) {
                    // A copy on the way out of a loop matters less than one on the way round.
                    let passed_to = &mut ranges[arg.index()].passed_to;
                    if *passed_to == VReg::NONE || positions[next.index()] as usize <= at {
                        *passed_to = parameter;
                    }
                }
            }
        }
        let mut changes = vec![[0i16; BANKS]; starts[starts.len() - 1] as usize];
        for (range, bank) in ranges.iter().zip(&function.banks).filter(|it| it.0.birth < it.0.death)
        {
            for (point, change) in [(range.birth, 1), (range.death, -1)] {
                let count = &mut changes[point as usize][bank.index()];
                *count = count.saturating_add(change);
            }
        }
        loops.discount_idle(&mut changes);
        let usable = subtarget.registers.all - function.reserved - function.scratch;
        let free = std::array::from_fn(|it| usable.in_bank(ccgen_ir::BankId::new(it)).len() as i32);
        Self { ranges, starts, changes, point: 0, free }
    }

    /// Goes on to an instruction of the block at `position`.
    pub fn move_to(&mut self, position: usize, inst: usize) {
        let point = self.starts[position] + 1 + inst as u32;
        for changes in &self.changes[self.point as usize..point as usize] {
            self.free.iter_mut().zip(changes).for_each(|(free, &it)| *free -= i32::from(it));
        }
        self.point = point;
    }

    /// Whether a value is still live after the current region, which has `length` instructions.
    pub fn outlives(&self, vreg: VReg, length: usize) -> bool {
        self.ranges[vreg.index()].death >= self.point + length as u32
    }

    /// The parameters that a value becomes. Coalescing will try to give it their register.
    pub fn parameters(&self, vreg: VReg) -> impl Iterator<Item = VReg> {
        let next =
            |it: &VReg| Some(self.ranges[it.index()].passed_to).filter(|&it| it != VReg::NONE);
        std::iter::successors(next(&vreg), next).take(MOST_PASSINGS)
    }
}

/// The loops around a block, each taken to be a run of blocks that are at least so deep.
struct Loops {
    /// The first block, the first point and the last point of each run, outer before inner.
    runs: Vec<(usize, u32, u32)>,
    entered: usize,
    /// The first and last points of those around the current block.
    around: Vec<(u32, u32)>,
    /// For each run, the values of each bank that it reads from outside.
    inputs: Vec<[i16; BANKS]>,
}

impl Loops {
    fn new(function: &Function, starts: &[u32]) -> Self {
        let (mut runs, mut open) = (Vec::new(), Vec::<usize>::new());
        for (at, block) in function.blocks.iter().enumerate() {
            // The block of an edge stands after its source, and does not end the source's loop.
            if block.kind != crate::mir::BlockKind::Edge {
                let depth = if block.cold { 0 } else { block.loop_depth.into() };
                open.truncate(depth);
                while open.len() < depth {
                    open.push(runs.len());
                    runs.push((at, starts[at], 0));
                }
            }
            open.iter().for_each(|&run| runs[run].2 = starts[at + 1] - 1);
        }
        Self { inputs: vec![[0; BANKS]; runs.len()], runs, entered: 0, around: Vec::new() }
    }

    fn enter(&mut self, block: usize) {
        while let Some(&(_, first, last)) = self.runs.get(self.entered).filter(|it| it.0 <= block) {
            self.around.retain(|outer| outer.1 >= first);
            self.around.push((first, last));
            self.entered += 1;
        }
    }

    /// Counts a value among the inputs of the latest loop, if that has not yet named it.
    fn count_use(&mut self, range: &Range, point: u32, bank: usize) {
        let Some(run) = self.entered.checked_sub(1) else { return };
        let (_, first, last) = self.runs[run];
        if range.birth < first && range.touched < first && point <= last {
            self.inputs[run][bank] = self.inputs[run][bank].saturating_add(1);
        }
    }

    /// Takes out of the count, for the length of each innermost loop, the values that it does not read.
    fn discount_idle(&self, changes: &mut [[i16; BANKS]]) {
        let (mut live, mut point) = ([0i16; BANKS], 0);
        for (run, &(_, first, last)) in self.runs.iter().enumerate() {
            if self.runs.get(run + 1).is_some_and(|inner| inner.1 <= last) {
                continue;
            }
            for bank in 0..BANKS {
                let passed = changes[point..first as usize].iter();
                live[bank] = passed.fold(live[bank], |sum, it| sum.saturating_add(it[bank]));
                let idle = live[bank].saturating_sub(self.inputs[run][bank]).max(0);
                for (at, change) in [(first, -idle), (last, idle)] {
                    let count = &mut changes[at as usize][bank];
                    *count = count.saturating_add(change);
                }
            }
            point = first as usize;
        }
    }

    /// How long a value must live for a use at `point`.
    fn death(&self, birth: u32, point: u32) -> u32 {
        if self.around.last().is_none_or(|innermost| innermost.0 <= birth) {
            return point;
        }
        let outermost = self.around.iter().find(|run| run.0 > birth && run.1 >= point);
        outermost.map_or(point, |run| run.1)
    }
}
