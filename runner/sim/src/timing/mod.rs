//! Counting cycles.
//!
//! A block's cycles depend only on the state in which it finds the pipeline, and on the way that it
//! leaves. Programs meet few states, so each gets a number, and each exit counts its *passages* by
//! the state at entry. A run of a block then costs one comparison. The scoreboard sees a passage when
//! it is new, and again when the counts are asked for. Only a block whose cycles depend on values
//! goes through the scoreboard each time.

mod scoreboard;

pub use scoreboard::Issue;

use crate::block::Block;
use ccgen_model::Pipeline;
use rustc_hash::FxHashMap;
use scoreboard::Scoreboard;

/// The most states that are remembered, and the most passages for one exit.
const MOST_STATES: usize = 1 << 16;
const MOST_PASSAGES: usize = 16;

/// The time that an instruction has taken.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cost {
    /// All of its cycles, those below included. Of the instructions that issue together, the first
    /// has the cycle.
    pub cycles: u64,
    /// The cycles in which nothing issued, as it waited for an operand or for its issue slot.
    pub stalls: u64,
    /// The cycles that were lost when it jumped.
    pub branch_penalties: u64,
}

impl Cost {
    fn add(&mut self, other: Self, times: u64) {
        let add =
            |total: &mut u64, more: u64| *total = total.saturating_add(more.saturating_mul(times));
        add(&mut self.cycles, other.cycles);
        add(&mut self.stalls, other.stalls);
        add(&mut self.branch_penalties, other.branch_penalties);
    }
}

impl std::iter::Sum for Cost {
    fn sum<I: Iterator<Item = Self>>(costs: I) -> Self {
        let mut total = Self::default();
        costs.for_each(|cost| total.add(cost, 1));
        total
    }
}

/// The costs of instructions, by address.
pub type Costs = FxHashMap<u64, Cost>;

/// The runs of a block from one state of the pipeline to one exit.
#[derive(Clone, Copy)]
pub struct Passage {
    pub before: u32,
    pub after: u32,
    pub runs: u64,
}

impl Passage {
    /// Starts from no state, so that no run matches it.
    pub const NONE: Self = Self { before: u32::MAX, after: u32::MAX, runs: 0 };
}

/// What the pipeline must know of a block.
#[derive(Default)]
pub struct Timeline {
    pub issues: Vec<Issue>,
    /// The issue that pays if the block is left by a jump.
    pub last_jump: usize,
    /// Whether it reports a [`Variation`] on some runs.
    pub varies: bool,
}

/// What a run of a block has found out about its time.
#[derive(Clone, Copy)]
pub enum Variation {
    /// The issue at this place takes at least so many cycles.
    Takes { issue: usize, cycles: u64 },
    /// A jump ends the last issue this many cycles early.
    CutShort(u64),
}

/// One way through a block.
#[derive(Clone, Copy)]
struct Run<'a> {
    timeline: &'a Timeline,
    /// The number of instructions that were completed.
    completed: usize,
    jumps: bool,
    variations: &'a [Variation],
}

impl<'a> Run<'a> {
    fn whole(block: &'a Block, exit: usize) -> Self {
        let (timeline, jumps) = (&block.details.timeline, block.exits[exit].is_jump);
        Self { timeline, completed: usize::MAX, jumps, variations: &[] }
    }

    fn cycles(&self, at: usize) -> u64 {
        let issues = &self.timeline.issues;
        self.variations.iter().fold(issues[at].cycles, |so_far, &variation| match variation {
            Variation::Takes { issue, cycles } if issue == at => so_far.max(cycles),
            Variation::CutShort(early) if at + 1 == issues.len() => {
                so_far.saturating_sub(early).max(1)
            }
            _ => so_far,
        })
    }

    /// Takes the scoreboard through the run, and adds `times` its cost to `costs`.
    fn play(&self, pipeline: &Pipeline, board: &mut Scoreboard, times: u64, costs: &mut Costs) {
        let issues = &self.timeline.issues;
        let mut charge = |to: &Issue, cost| costs.entry(to.address).or_default().add(cost, times);
        for (at, issue) in issues.iter().enumerate().take_while(|it| it.1.end <= self.completed) {
            charge(issue, board.issue(pipeline, issue, self.cycles(at)));
            let leaves = self.jumps && at + 1 == issues.len();
            if let Some(jump) = issue.jump.or(leaves.then_some(self.timeline.last_jump)) {
                charge(&issues[jump], board.jump(issues[jump].penalty));
            }
        }
    }
}

/// The state of the pipeline, and the cycles that no block holds.
pub struct Timer<'a> {
    pipeline: &'a Pipeline,
    /// The number of the current state.
    pub state: u32,
    states: Vec<Scoreboard>,
    numbers: FxHashMap<Scoreboard, u32>,
    /// What the block that is running has reported.
    pub variations: Vec<Variation>,
    settled: Costs,
}

impl<'a> Timer<'a> {
    pub fn new(pipeline: &'a Pipeline) -> Self {
        let (states, numbers, variations, settled) = Default::default();
        let mut this = Self { pipeline, state: 0, states, numbers, variations, settled };
        this.enter(Scoreboard::default());
        this
    }

    fn enter(&mut self, board: Scoreboard) {
        self.state = *self.numbers.entry(board).or_insert_with_key(|board| {
            self.states.push(board.clone());
            self.states.len() as u32 - 1
        });
    }

    /// Moves the pipeline on by a run, and pays for it `times` over.
    fn step(&mut self, run: Run, times: u64) {
        let mut board = self.states[self.state as usize].clone();
        let run = Run { variations: &self.variations, ..run };
        run.play(self.pipeline, &mut board, times, &mut self.settled);
        self.variations.clear();
        self.enter(board);
    }

    /// Whether it is time for [`Self::forget_states`].
    pub fn is_full(&self) -> bool {
        self.states.len() >= MOST_STATES
    }

    /// Numbers the states anew. Nothing but `blocks` may hold a number.
    pub fn forget_states(&mut self, blocks: &mut [Block]) {
        blocks.iter_mut().for_each(|block| self.settle(block));
        let board = self.states.swap_remove(self.state as usize);
        (self.states, self.numbers) = Default::default();
        self.enter(board);
    }

    /// The state in which a block that does not vary leaves the pipeline.
    pub fn after(&mut self, block: &Block, exit: usize, before: u32) -> u32 {
        let current = std::mem::replace(&mut self.state, before);
        let mut board = self.states[before as usize].clone();
        Run::whole(block, exit).play(self.pipeline, &mut board, 0, &mut Costs::default());
        self.enter(board);
        std::mem::replace(&mut self.state, current)
    }

    /// Counts a run to an exit whose latest passage started from another state.
    #[inline(never)]
    pub fn pass(&mut self, block: &mut Block, exit: usize) {
        let before = self.state;
        if block.details.timeline.varies {
            return self.step(Run::whole(block, exit), 1);
        }
        let earlier = &mut block.details.passages[exit];
        let mut passage = match earlier.iter().position(|it| it.before == before) {
            Some(at) => earlier.swap_remove(at),
            None => {
                if earlier.len() >= MOST_PASSAGES {
                    self.settle(block);
                }
                self.step(Run::whole(block, exit), 0);
                Passage { before, after: self.state, runs: 0 }
            }
        };
        passage.runs += 1;
        self.state = passage.after;
        let latest = std::mem::replace(&mut block.exits[exit].passage, passage);
        block.details.passages[exit].extend((latest.runs > 0).then_some(latest));
    }

    /// Counts a run of the first `completed` instructions of a block.
    pub fn pass_partly(&mut self, block: &Block, completed: usize) {
        self.step(Run { completed, jumps: false, ..Run::whole(block, 0) }, 1);
    }

    /// Adds to `costs` the runs of a block from a state to an exit.
    pub fn add_runs(&self, block: &Block, exit: usize, before: u32, runs: u64, costs: &mut Costs) {
        let mut board = self.states[before as usize].clone();
        Run::whole(block, exit).play(self.pipeline, &mut board, runs, costs);
    }

    /// Takes over such runs, which have been counted elsewhere.
    pub fn charge(&mut self, block: &Block, exit: usize, before: u32, runs: u64) {
        let mut settled = std::mem::take(&mut self.settled);
        self.add_runs(block, exit, before, runs, &mut settled);
        self.settled = settled;
    }

    /// Takes over the cycles that a block holds.
    pub fn settle(&mut self, block: &mut Block) {
        for (exit, passage) in block.passages() {
            self.charge(block, exit, passage.before, passage.runs);
        }
        block.details.passages = Default::default();
        block.exits.iter_mut().for_each(|exit| exit.passage = Passage::NONE);
    }

    /// All the cycles so far.
    pub fn costs(&self, blocks: &[Block]) -> Costs {
        let mut costs = self.settled.clone();
        for block in blocks {
            for (exit, passage) in block.passages() {
                self.add_runs(block, exit, passage.before, passage.runs, &mut costs);
            }
        }
        costs
    }
}
