//! Finds the groups of instructions that one instruction could replace.
//!
//! A group is a *root* with some of the instructions that feed it. Nothing outside the group may read
//! what those compute, so the group saves one instruction for each of them.

use crate::dataflow::{Block, Dataflow, Source, Step};
use crate::shape::{Effect, Shape};
use crate::{Limits, Run, conditions};
use ccgen_model::{Decoder, Expr, ExprId, FileId, InstructionId, Terms};
use ccgen_tables::{BankId, Machine};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;

/// Only the hottest blocks of a program are searched, up to this many instructions.
const MOST_STEPS: usize = 3000;
/// The most groups for one root, and the most nodes in the terms of one.
const MOST_GROUPS: usize = 128;
const MOST_NODES: usize = 200;

/// Where a shape occurs.
#[derive(Clone, Default)]
pub struct Uses {
    /// For each choice of its constants, the share of a program's instructions that it would save.
    pub savings: FxHashMap<Vec<u64>, f64>,
    /// The instructions of its hottest group, the root last, and what that group saves.
    pub example: Vec<InstructionId>,
    pub example_saving: f64,
}

impl Uses {
    pub fn total(&self) -> f64 {
        self.savings.values().sum()
    }

    pub fn merge(&mut self, other: Self) {
        for (constants, saving) in other.savings {
            *self.savings.entry(constants).or_default() += saving;
        }
        if other.example_saving > self.example_saving {
            (self.example, self.example_saving) = (other.example, other.example_saving);
        }
    }
}

/// The shapes in a run. `weight` is the saving for one instruction less.
pub fn mine(
    machine: &Machine,
    decoder: &Decoder,
    run: &Run,
    limits: &Limits,
    weight: f64,
) -> FxHashMap<Shape, Uses> {
    let Dataflow { terms, mut blocks } = Dataflow::new(machine, decoder, run);
    blocks.sort_by_key(|block| Reverse(block.runs));
    let files =
        [BankId::GENERAL, machine.address_bank].map(|bank| machine.banks[bank.index()].file);
    let (mut found, mut searched) = (FxHashMap::<Shape, Uses>::default(), 0);
    for block in &blocks {
        if searched > MOST_STEPS {
            break;
        }
        searched += block.steps.len();
        let miner = Miner { machine, limits, files, terms: &terms, block };
        // One instruction cannot be in two groups of a shape.
        let mut taken = FxHashMap::<Shape, Vec<usize>>::default();
        for root in (0..block.steps.len()).rev() {
            for Group { members, shape, constants } in
                miner.groups(root).into_iter().chain(miner.pairs(root))
            {
                let taken = taken.entry(shape.clone()).or_default();
                if members.iter().any(|member| taken.contains(member)) {
                    continue;
                }
                taken.extend(&members);
                let saving = weight * block.runs as f64 * (members.len() - 1) as f64;
                let example = members.iter().rev().map(|&at| block.steps[at].instruction).collect();
                let savings = [(constants, saving)].into_iter().collect();
                found.entry(shape).or_default().merge(Uses {
                    savings,
                    example,
                    example_saving: saving,
                });
            }
        }
    }
    found
}

pub struct Group {
    /// Places in the block, the root first.
    pub members: Vec<usize>,
    pub shape: Shape,
    pub constants: Vec<u64>,
}

pub struct Miner<'a> {
    pub machine: &'a Machine,
    pub limits: &'a Limits,
    /// The files that operands may be in.
    pub files: [FileId; 2],
    pub terms: &'a Terms,
    pub block: &'a Block,
}

impl Miner<'_> {
    /// Whether a step could be part of a group.
    pub fn is_plain(&self, step: &Step) -> bool {
        let is_copy = matches!(&step.writes[..], [write] if matches!(self.terms[write.value].expr, Expr::Param(_)));
        let accesses = step.loads + step.stores.len();
        !step.is_opaque && !is_copy && accesses <= self.limits.memory.into()
    }

    /// Spills and frames are written after selection, so no rule sees them.
    fn is_selected(&self, step: &Step) -> bool {
        let stack_pointer = self.machine.convention.stack_pointer;
        self.is_plain(step) && step.reads.iter().all(|read| read.register != stack_pointer)
    }

    /// What a step does, if that is one thing that a root may do.
    pub fn effect(&self, step: &Step) -> Option<Effect> {
        let live = Vec::from_iter(step.writes.iter().filter(|write| write.is_live()));
        match (&live[..], &step.stores[..], step.jump) {
            ([write], [], None) if self.files.contains(&write.register.file) => {
                Some(Effect::Result { file: write.register.file, value: write.value })
            }
            ([], &[(address, value)], None) => Some(Effect::Store { address, value }),
            ([], [], Some(jump)) if self.limits.branches && jump.target.is_some() => {
                jump.condition.map(Effect::Branch)
            }
            _ => None,
        }
    }

    /// Whether the step at `place` would go away if it joined the group.
    fn can_join(&self, members: &[usize], place: usize) -> bool {
        let (steps, step) = (&self.block.steps, &self.block.steps[place]);
        let accesses = |step: &Step| step.loads + step.stores.len() > 0;
        let can_load = || {
            !members.iter().any(|&member| accesses(&steps[member]))
                && steps[place..members[0]]
                    .iter()
                    .all(|it| it.stores.is_empty() && it.jump.is_none())
        };
        self.is_selected(step)
            && step.stores.is_empty()
            && step.jump.is_none()
            && step
                .writes
                .iter()
                .all(|it| !it.escapes && it.readers.iter().all(|at| members.contains(at)))
            && (step.loads == 0 || can_load())
    }

    fn groups(&self, root: usize) -> Vec<Group> {
        let step = &self.block.steps[root];
        let Some(effect) = self.effect(step).filter(|_| self.is_selected(step)) else {
            return Vec::new();
        };
        // Members join from the latest to the earliest, so each group is made once, and small ones first.
        let (mut sets, mut groups) = (vec![vec![root]], Vec::new());
        let mut next = 0;
        while let Some(members) = sets.get(next).filter(|_| next < MOST_GROUPS).cloned() {
            next += 1;
            let feeders =
                members.iter().flat_map(|&at| &self.block.steps[at].reads).filter_map(|it| it.step);
            let mut feeders = Vec::from_iter(feeders.filter(|&at| at < members[members.len() - 1]));
            feeders.sort_unstable();
            feeders.dedup();
            feeders.retain(|&place| self.can_join(&members, place));
            sets.extend(feeders.into_iter().map(|place| [&members[..], &[place]].concat()));
            if members.len() > 1 {
                groups.extend(self.group(members, effect));
            }
        }
        groups
    }

    fn group(&self, members: Vec<usize>, effect: Effect) -> Option<Group> {
        let mut composer = Composer::new(self, &members);
        let effect = match effect.map(|id, _| composer.term(members[0], id)) {
            Effect::Branch(condition) => {
                let condition = conditions::simplified(&mut composer.terms, condition);
                Effect::Branch(composer.terms.negated(condition).unwrap_or(condition))
            }
            effect => effect,
        };
        let (shape, constants) = composer.finish(effect)?;
        Some(Group { members, shape, constants })
    }
}

/// Writes the terms of a group's members as terms of what the group reads.
struct Composer<'a> {
    miner: &'a Miner<'a>,
    members: &'a [usize],
    terms: Terms,
    /// What `Param(n)` stands for.
    sources: Vec<Source>,
    done: FxHashMap<(usize, ExprId), ExprId>,
}

impl<'a> Composer<'a> {
    fn new(miner: &'a Miner, members: &'a [usize]) -> Self {
        Self {
            miner,
            members,
            terms: Terms::normalising(),
            sources: Vec::new(),
            done: FxHashMap::default(),
        }
    }

    fn term(&mut self, step: usize, id: ExprId) -> ExprId {
        let node = self.miner.terms[id];
        if let Some(&done) = self.done.get(&(step, id)) {
            return done;
        }
        // This also bounds the recursion, as a term is counted before its operands.
        if self.done.len() > MOST_NODES {
            return self.terms.constant(0, node.width);
        }
        self.done.insert((step, id), ExprId::default());
        let steps = &self.miner.block.steps;
        let term = match node.expr {
            Expr::Param(number) => {
                let source = steps[step].reads[usize::from(number)];
                let inside = source.step.filter(|at| self.members.contains(at)).and_then(|at| {
                    Some((
                        at,
                        steps[at].writes.iter().find(|it| it.register == source.register)?.value,
                    ))
                });
                match inside {
                    Some((step, value)) => self.term(step, value),
                    None => self.operand(source, node.width),
                }
            }
            expr => {
                let mut expr = expr.map(|operand| self.term(step, operand));
                if let Expr::Select(condition, ..) = &mut expr {
                    *condition = conditions::simplified(&mut self.terms, *condition);
                }
                self.terms.node(expr, node.width)
            }
        };
        self.done.insert((step, id), term);
        term
    }

    fn operand(&mut self, source: Source, width: u8) -> ExprId {
        if !self.sources.contains(&source) {
            self.sources.push(source);
        }
        let number = self.sources.iter().take_while(|&&other| other != source).count();
        self.terms.node(Expr::Param(number as u8), width)
    }

    /// The shape of the effect and its constants, if it is within the limits.
    fn finish(self, effect: Effect) -> Option<(Shape, Vec<u64>)> {
        let Miner { limits, files: allowed, .. } = self.miner;
        let files = Vec::from_iter(self.sources.iter().map(|source| source.register.file));
        let (shape, constants) =
            Shape::of(&self.terms, &files, effect).filter(|_| self.done.len() <= MOST_NODES)?;
        let is_within = (1..=limits.operands).contains(&shape.operands.len())
            && shape.operands.iter().all(|file| allowed.contains(file))
            && (1..=limits.operations).contains(&shape.operations(&constants));
        is_within.then_some((shape, constants))
    }
}
