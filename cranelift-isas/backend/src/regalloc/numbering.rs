//! The function as a line of glued groups, with its control flow: how often each block runs, and
//! where a live range is best split.

use crate::mir::{BlockKind, CallId, Function, Pseudo, Span};

/// The depth past which loops are not told apart.
const DEEPEST: u8 = 10;

/// The points from one up to, and without, another.
pub(super) type Segment = (u32, u32);

/// Each group has four points: for the moves before it, its reads, its writes, and the moves after.
pub(super) mod point {
    pub fn before(group: u32) -> u32 {
        4 * group
    }

    pub fn early(group: u32) -> u32 {
        4 * group + 1
    }

    pub fn late(group: u32) -> u32 {
        4 * group + 2
    }

    pub fn after(group: u32) -> u32 {
        4 * group + 3
    }

    pub fn group(point: u32) -> u32 {
        point / 4
    }
}

/// What the allocator takes for one instruction. Moves may land between any two. A block's
/// arrivals and its plain jump are groups without instructions.
#[derive(Clone, Copy)]
pub(super) struct Group {
    pub block: u32,
    /// Its range of the block's instructions.
    pub insts: Span,
    pub operands: Span,
}

/// A block that is not a trap stub. It has the same position as in the function.
pub(super) struct BlockFlow {
    pub groups: Span,
    successors: Span,
    predecessors: Span,
    /// Whether its last group is a plain jump, before which the moves of its edge can go. Otherwise
    /// each successor has no other predecessor, and they go there.
    pub ends_in_jump: bool,
    pub frequency: f32,
    /// Whether it is before every call, and on a way out that has none.
    pub is_early: bool,
    pub cold: bool,
    pub has_call: bool,
}

/// A way to sort blocks into regions. Each is tried when those before it have not helped.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Split {
    /// The blocks from which the function may yet return without a call, and the others.
    EarlyExits,
    Cold,
    /// Each loop that is nested deeper than this, and what is left.
    Loops(u8),
    /// The blocks that make a call, and the others. It is tried beside each of the rest.
    Calls,
    None,
}

pub(super) struct Numbering {
    pub groups: Vec<Group>,
    pub blocks: Vec<BlockFlow>,
    /// The successors of all blocks, and then their predecessors.
    neighbours: Vec<u32>,
    /// The point at which each call changes registers, in order.
    pub calls: Vec<(u32, CallId)>,
    /// How often the frame is made, which is on the way out of the early blocks.
    pub prologues: f32,
    /// Whether bytes are counted, so that all blocks weigh the same.
    pub is_for_size: bool,
    /// For each loop depth, the number of the run of deeper blocks that each block is in, or 0.
    runs: Vec<Vec<u32>>,
}

impl Numbering {
    pub fn new(function: &Function, for_size: bool) -> Self {
        let count = function.blocks.partition_point(|block| block.kind != BlockKind::TrapStub);
        let mut this = Self {
            groups: Vec::with_capacity(function.banks.len() + count),
            blocks: Vec::with_capacity(count),
            neighbours: Vec::with_capacity(4 * count),
            calls: Vec::with_capacity(function.calls.len()),
            prologues: 1.0,
            is_for_size: for_size,
            runs: loop_runs(function, count),
        };
        let positions = function.positions();
        (0..count as u32).for_each(|block| this.add_block(function, block, &positions, count));
        this.find_predecessors();
        if !for_size {
            this.blocks
                .iter_mut()
                .zip(&function.blocks)
                .for_each(|(it, block)| it.frequency = block.frequency);
        }
        if !this.calls.is_empty() {
            this.find_early_exits(function);
            this.prologues = this.count_prologues();
        }
        this
    }

    fn add_block(&mut self, function: &Function, at: u32, positions: &[u32], count: usize) {
        let (block, first) = (&function.blocks[at as usize], self.groups.len());
        if !block.arrivals.range().is_empty() {
            self.groups.push(Group { block: at, insts: Span::default(), operands: block.arrivals });
        }
        for (index, inst) in block.insts.iter().enumerate() {
            match self.groups.last_mut().filter(|_| inst.glued) {
                Some(group) => {
                    (group.insts.end, group.operands.end) = (index as u32 + 1, inst.operands.end)
                }
                None => {
                    if let Some(Pseudo::Call(call)) = inst.pseudo {
                        self.calls.push((point::late(self.groups.len() as u32), call));
                    }
                    let insts = Span::new(index, index + 1);
                    self.groups.push(Group { block: at, insts, operands: inst.operands });
                }
            }
        }
        let start = self.neighbours.len();
        let last = self.groups[first..].last().map_or(0..0, |group| group.insts.range());
        let mut may_throw = false;
        for inst in &block.insts[last] {
            may_throw |= matches!(inst.pseudo, Some(Pseudo::Call(it)) if function.calls[it.index()].may_throw);
            function.for_each_target(inst, |label| {
                self.neighbours
                    .extend(Some(positions[label.index()]).filter(|&it| (it as usize) < count));
            });
        }
        if self.neighbours.len() > start + 1 {
            let mut targets = self.neighbours.split_off(start);
            targets.sort_unstable();
            targets.dedup();
            self.neighbours.append(&mut targets);
        }
        let ends_in_jump = block.next.is_some() && self.neighbours.len() == start && !may_throw;
        self.neighbours.extend(block.next.map(|next| positions[next.index()]));
        if ends_in_jump || self.groups.len() == first {
            let end = Span::new(block.insts.len(), block.insts.len());
            self.groups.push(Group { block: at, insts: end, operands: Span::default() });
        }
        self.blocks.push(BlockFlow {
            groups: Span::new(first, self.groups.len()),
            successors: Span::new(start, self.neighbours.len()),
            predecessors: Span::default(),
            ends_in_jump,
            frequency: 1.0,
            is_early: false,
            cold: block.cold,
            has_call: self.calls.last().is_some_and(|it| point::group(it.0) as usize >= first),
        });
    }

    /// A counting sort of the edges by their targets.
    fn find_predecessors(&mut self) {
        let edges = self.neighbours.len();
        self.neighbours.iter().for_each(|&to| self.blocks[to as usize].predecessors.end += 1);
        let mut next = edges as u32;
        for block in &mut self.blocks {
            let count = block.predecessors.end;
            block.predecessors = Span { start: next, end: next };
            next += count;
        }
        self.neighbours.resize(2 * edges, 0);
        for from in 0..self.blocks.len() {
            for edge in self.blocks[from].successors.range() {
                let list = &mut self.blocks[self.neighbours[edge] as usize].predecessors;
                self.neighbours[list.end as usize] = from as u32;
                list.end += 1;
            }
        }
    }

    fn find_early_exits(&mut self, function: &Function) {
        let mut is_after_call = vec![false; self.blocks.len()];
        let mut pending: Vec<u32> =
            self.calls.iter().map(|call| self.block_at(call.0) as u32).collect();
        while let Some(block) = pending.pop() {
            if !std::mem::replace(&mut is_after_call[block as usize], true) {
                pending.extend(self.successors(block as usize));
            }
        }
        let returns = |&block: &u32| {
            let last = function.blocks[block as usize].insts.last().and_then(|inst| inst.pseudo);
            matches!(last, Some(Pseudo::Return | Pseudo::TailCall(_)))
        };
        pending.extend((0..self.blocks.len() as u32).filter(returns));
        while let Some(block) = pending.pop().map(|block| block as usize) {
            if !is_after_call[block] && !std::mem::replace(&mut self.blocks[block].is_early, true) {
                pending.extend(self.predecessors(block));
            }
        }
    }

    /// How often control passes along an edge. One of its ends has no other.
    pub fn edge_frequency(&self, from: usize, to: usize) -> f32 {
        self.blocks[from].frequency.min(self.blocks[to].frequency)
    }

    fn count_prologues(&self) -> f32 {
        let early = (0..self.blocks.len()).filter(|&it| self.blocks[it].is_early);
        let edges =
            early.flat_map(|from| self.successors(from).iter().map(move |&to| (from, to as usize)));
        let leaving = edges.filter(|it| !self.blocks[it.1].is_early);
        let total: f32 = leaving.map(|(from, to)| self.edge_frequency(from, to)).sum();
        if self.blocks[0].is_early { total.min(1.0) } else { 1.0 }
    }

    pub fn successors(&self, block: usize) -> &[u32] {
        &self.neighbours[self.blocks[block].successors.range()]
    }

    pub fn predecessors(&self, block: usize) -> &[u32] {
        &self.neighbours[self.blocks[block].predecessors.range()]
    }

    /// The points of a block.
    pub fn extent(&self, block: usize) -> Segment {
        let groups = self.blocks[block].groups;
        (point::before(groups.start), point::before(groups.end))
    }

    /// The number of points.
    pub fn end(&self) -> u32 {
        point::before(self.groups.len() as u32)
    }

    pub fn block_at(&self, at: u32) -> usize {
        self.groups[point::group(at) as usize].block as usize
    }

    /// The blocks that start within a segment.
    pub fn blocks_entered(&self, (from, to): Segment) -> std::ops::Range<usize> {
        let first = self.block_at(from);
        first + usize::from(self.extent(first).0 < from)..self.block_at(to - 1) + 1
    }

    pub fn frequency(&self, group: u32) -> f32 {
        self.blocks[self.groups[group as usize].block as usize].frequency
    }

    pub fn crosses_call(&self, segments: &[Segment]) -> bool {
        segments.iter().any(|&(from, to)| {
            self.calls.get(self.calls.partition_point(|it| it.0 < from)).is_some_and(|it| it.0 < to)
        })
    }

    /// The region of a block, and the split to try on that region next.
    pub fn region(&self, split: Split, block: usize) -> (u32, Split) {
        match split {
            Split::EarlyExits => (self.blocks[block].is_early.into(), Split::Cold),
            Split::Cold if self.blocks[block].cold => (1, Split::None),
            Split::Cold => (0, Split::Loops(0)),
            Split::Loops(depth) => {
                match self.runs.get(usize::from(depth)).map(|runs| runs[block]) {
                    None | Some(0) => (0, Split::None),
                    Some(run) => (run, Split::Loops(depth + 1)),
                }
            }
            Split::Calls => (self.blocks[block].has_call.into(), Split::None),
            Split::None => (0, Split::None),
        }
    }
}

fn loop_runs(function: &Function, count: usize) -> Vec<Vec<u32>> {
    // An edge's block stands after its source, and must not break the source's loop in two.
    let depths = || {
        function.blocks[..count].iter().scan(0, |depth, block| {
            if block.kind != BlockKind::Edge {
                *depth = block.loop_depth.min(DEEPEST);
            }
            Some(*depth)
        })
    };
    let runs = (0..depths().max().unwrap_or(0)).map(|outer| {
        let mut run = 1;
        let number = |depth: u8| {
            run += u32::from(depth <= outer);
            if depth > outer { run } else { 0 }
        };
        depths().map(number).collect()
    });
    runs.collect()
}
