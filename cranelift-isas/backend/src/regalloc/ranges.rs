//! Where each virtual register is live, and which of them can share one place.
//!
//! A value is traced back from each use to its definition, block by block, which SSA form makes
//! exact. Then the two ends of each copy are joined into a *web* if they are never live together.

use super::numbering::{Numbering, Segment, point};
use super::out_of_registers;
use crate::Reason;
use crate::lists::Lists;
use crate::mir::{BlockKind, Constraint, Function, Operand, PReg, RegSet, Role, Subtarget};
use smallvec::SmallVec;

/// In ascending order, and apart.
pub(super) type Segments = SmallVec<[Segment; 2]>;

/// The most segments that a web may gather, which keeps merging linear.
const MOST_SEGMENTS: usize = 400;

/// The blocks that tracing may visit in all, for each group. Thousands of values that are live through
/// thousands of blocks would take their product; few of those could have a register anyway.
const VISITS_PER_GROUP: usize = 48;
/// The blocks that one value may still visit after that. Past them it lives on the stack.
const FREE_VISITS: usize = 24;

/// What an operand asks of its value.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Need {
    /// That it be in one of the allowed registers.
    Register,
    /// A copy of it in another of the allowed registers.
    Copy,
    /// A move to or from this register.
    Fixed(PReg),
    /// A move to the register of the occurrence with this index.
    Tied(u32),
    /// Nothing: it reads the register of the occurrence with this index.
    Forwarded(u32),
    Stack,
}

/// A use or a definition.
#[derive(Clone, Copy)]
pub(super) struct Occurrence {
    pub vreg: u32,
    pub group: u32,
    /// Its index among the function's operands.
    pub operand: u32,
    pub is_def: bool,
    pub need: Need,
    /// When the operand's register is in use.
    pub segment: Segment,
    /// The mask of the registers that the operand can name.
    pub allowed: u64,
}

/// Virtual registers that are never live together, and are best kept in one place.
#[derive(Default)]
pub(super) struct Web {
    pub segments: Segments,
    pub occurrences: SmallVec<[u32; 4]>,
    /// The webs that it is copied to or from, and how often.
    pub partners: SmallVec<[(u32, f32); 2]>,
    /// It was not traced, and stands for being live everywhere.
    pub is_untraced: bool,
}

pub(super) struct LiveRanges {
    /// In the order of their groups.
    pub occurrences: Vec<Occurrence>,
    /// For each virtual register: where it is live, where it is defined, and its web.
    pub segments: Vec<Segments>,
    pub births: Vec<u32>,
    pub web_of: Vec<u32>,
    /// The webs, each under the number of one of its members.
    pub webs: Vec<Web>,
}

fn occurrences(
    subtarget: &Subtarget,
    function: &Function,
    numbering: &Numbering,
    usable: RegSet,
) -> Result<Vec<Occurrence>, Reason> {
    let allowed = |operand: &Operand| {
        let bank = function.banks[operand.vreg.index()];
        usable.mask(bank) & operand.class.map_or(!0, |it| subtarget.registers.class(it).mask(bank))
    };
    let mut all: Vec<Occurrence> = Vec::with_capacity(function.operands.len());
    for (group, span) in (0..).zip(numbering.groups.iter().map(|group| group.operands)) {
        let (first, operands) = (all.len(), &function.operands[span.range()]);
        let (early, late, after) = (point::early(group), point::late(group), point::after(group));
        let mut needs_settling = false;
        for (index, operand) in (0..).zip(operands) {
            let is_def = operand.role == Role::Def;
            let segment = match (is_def, operand.overlaps) {
                (_, true) => (early, after),
                (false, false) => (early, late),
                (true, false) => (late, after),
            };
            let earlier = |is_def: bool| {
                let same = |it: &Occurrence| it.vreg == operand.vreg.0 && it.is_def == is_def;
                all[first..].iter().position(same).map(|at| (first + at) as u32)
            };
            let need = match (operand.role, operand.constraint) {
                (Role::Forwarded, _) => Need::Forwarded(earlier(true).ok_or_else(lost_value)?),
                (_, Constraint::Apart) if earlier(false).is_some() => Need::Copy,
                (_, Constraint::Class | Constraint::Apart) => Need::Register,
                (_, Constraint::Fixed(preg)) => Need::Fixed(preg),
                (_, Constraint::Tied(distance)) => {
                    Need::Tied(all.len() as u32 + u32::from(distance))
                }
                (_, Constraint::Stack) => Need::Stack,
            };
            let allowed = allowed(operand);
            needs_settling |=
                matches!(need, Need::Tied(_) | Need::Forwarded(_)) || allowed.count_ones() < 2;
            let (vreg, operand) = (operand.vreg.0, span.start + index);
            all.push(Occurrence { vreg, group, operand, is_def, need, segment, allowed });
        }
        if needs_settling {
            settle_classes(subtarget, function, &mut all, first)?;
        }
    }
    Ok(all)
}

/// Narrows the class of each definition that shares its register with a use. An operand that is left
/// with one register gets a move to it, so that its value is free to live elsewhere. But on an
/// 8-bit machine that register is a pointer, in which a value is best kept from one access to the next.
fn settle_classes(
    subtarget: &Subtarget,
    function: &Function,
    all: &mut [Occurrence],
    first: usize,
) -> Result<(), Reason> {
    for at in first..all.len() {
        if let Need::Tied(def) | Need::Forwarded(def) = all[at].need {
            all[def as usize].allowed &= all[at].allowed;
        }
    }
    for it in all[first..].iter_mut().filter(|it| matches!(it.need, Need::Register | Need::Copy)) {
        if it.allowed == 0 {
            return Err(out_of_registers());
        } else if it.allowed.is_power_of_two() && subtarget.machine.pairing.is_none() {
            it.need = Need::Fixed(PReg::new(
                function.banks[it.vreg as usize],
                it.allowed.trailing_zeros(),
            ));
        }
    }
    Ok(())
}

fn lost_value() -> Reason {
    Reason::internal("a virtual register has no definition")
}

pub(super) fn overlap(a: &[Segment], b: &[Segment]) -> bool {
    let (few, many) = if a.len() < b.len() { (a, b) } else { (b, a) };
    few.iter().any(|&(from, to)| {
        many.get(many.partition_point(|it| it.1 <= from)).is_some_and(|it| it.0 < to)
    })
}

pub(super) fn covers(segments: &[Segment], at: u32) -> bool {
    segments.get(segments.partition_point(|it| it.1 <= at)).is_some_and(|it| it.0 <= at)
}

/// Appends a segment that starts no earlier than the last one ends.
pub(super) fn append(segments: &mut Segments, segment: Segment) {
    match segments.last_mut() {
        Some(last) if last.1 == segment.0 => last.1 = segment.1,
        _ => segments.push(segment),
    }
}

fn merged(mut a: &[Segment], b: &[Segment]) -> Segments {
    let mut all = Segments::with_capacity((a.len() + b.len()).saturating_sub(2));
    for &segment in b {
        let earlier = a.iter().take_while(|other| other.0 < segment.0).count();
        a[..earlier].iter().chain([&segment]).for_each(|&next| append(&mut all, next));
        a = &a[earlier..];
    }
    a.iter().for_each(|&next| append(&mut all, next));
    all
}

impl LiveRanges {
    pub fn new(
        subtarget: &Subtarget,
        function: &Function,
        numbering: &Numbering,
        usable: RegSet,
    ) -> Result<Self, Reason> {
        let count = function.banks.len();
        let mut this = Self {
            occurrences: occurrences(subtarget, function, numbering, usable)?,
            segments: std::iter::repeat_with(Segments::new).take(count).collect(),
            births: vec![u32::MAX; count],
            web_of: (0..count as u32).collect(),
            webs: Vec::new(),
        };
        let distant = this.trace_within_blocks(function, numbering)?;
        let untraced = this.trace_across_blocks(numbering, distant);
        let own = |segments: &Segments| Web {
            segments: Segments::from_slice(segments),
            ..Web::default()
        };
        this.webs = this.segments.iter().map(own).collect();
        untraced.into_iter().for_each(|vreg| this.webs[vreg as usize].is_untraced = true);
        this.coalesce(function, numbering);
        for (index, it) in (0..).zip(&this.occurrences) {
            if !matches!(it.need, Need::Forwarded(_)) {
                this.webs[this.web_of[it.vreg as usize] as usize].occurrences.push(index);
            }
        }
        Ok(this)
    }

    /// Finds each value's birth and its segment in that block. Gives each one's uses in other blocks,
    /// as the points up to which it is live.
    fn trace_within_blocks(
        &mut self,
        function: &Function,
        numbering: &Numbering,
    ) -> Result<Lists<u32>, Reason> {
        // A value that is moved to or from its operand's register is not itself in it meanwhile.
        let is_moved = |it: &Occurrence| matches!(it.need, Need::Fixed(_) | Need::Tied(_));
        for it in self.occurrences.iter().filter(|it| it.is_def) {
            let birth = if is_moved(it) { point::after(it.group) } else { it.segment.0 };
            self.births[it.vreg as usize] = birth;
            if !is_moved(it) {
                self.segments[it.vreg as usize].push(it.segment);
            }
        }
        let blocks = || function.blocks[..numbering.blocks.len()].iter().enumerate();
        for (at, block) in blocks() {
            let start = numbering.extent(at).0;
            for parameter in &block.parameters {
                self.births[parameter.index()] = start;
                self.segments[parameter.index()].push((start, start + 1));
            }
        }
        let uses = self
            .occurrences
            .iter()
            .filter(|it| !it.is_def && !matches!(it.need, Need::Forwarded(_)));
        let uses = uses.map(|it| (it.vreg, if is_moved(it) { it.segment.0 } else { it.segment.1 }));
        let passed = blocks().flat_map(|(at, block)| {
            block.args.iter().map(move |arg| (arg.0, numbering.extent(at).1))
        });
        let mut distant = Lists::new(self.births.len());
        for (vreg, end) in uses.chain(passed) {
            let birth = self.births[vreg as usize];
            match &mut self.segments[vreg as usize] {
                _ if birth == u32::MAX => return Err(lost_value()),
                _ if numbering.block_at(birth) != numbering.block_at(end - 1) => {
                    distant.push(vreg as usize, end)
                }
                segments if segments.is_empty() => segments.push((birth, end)),
                segments => segments[0].1 = segments[0].1.max(end),
            }
        }
        Ok(distant)
    }

    /// Follows values back through predecessors. Gives those for which the work ran out.
    fn trace_across_blocks(&mut self, numbering: &Numbering, distant: Lists<u32>) -> Vec<u32> {
        let mut budget = VISITS_PER_GROUP * numbering.groups.len();
        let mut live_until = vec![0; numbering.blocks.len()];
        let (mut visited, mut pending, mut untraced) = (Vec::new(), Vec::new(), Vec::new());
        for vreg in (0..self.births.len() as u32).filter(|&it| !distant.is_empty(it as usize)) {
            let most = budget + FREE_VISITS;
            let (birth, segments) = (self.births[vreg as usize], &mut self.segments[vreg as usize]);
            let home = numbering.block_at(birth);
            pending.extend(distant.iter(vreg as usize).map(|it| (numbering.block_at(it - 1), it)));
            while let Some((block, end)) = pending.pop_if(|_| visited.len() <= most) {
                if live_until[block] == 0 {
                    visited.push(block);
                    let before = numbering.predecessors(block).iter().filter(|_| block != home);
                    pending
                        .extend(before.map(|&it| (it as usize, numbering.extent(it as usize).1)));
                }
                live_until[block] = live_until[block].max(end);
            }
            budget = budget.saturating_sub(visited.len());
            visited.sort_unstable();
            segments.clear();
            for block in visited.drain(..) {
                let start = if block == home { birth } else { numbering.extent(block).0 };
                append(segments, (start, std::mem::take(&mut live_until[block])));
            }
            if !pending.is_empty() {
                pending.clear();
                *segments = Segments::from_slice(&[(0, numbering.end())]);
                untraced.push(vreg);
            }
        }
        untraced
    }

    fn find(&mut self, mut vreg: u32) -> u32 {
        while self.web_of[vreg as usize] != vreg {
            self.web_of[vreg as usize] = self.web_of[self.web_of[vreg as usize] as usize];
            vreg = self.web_of[vreg as usize];
        }
        vreg
    }

    /// Joins the two ends of each copy where they are never live together, the hottest first.
    fn coalesce(&mut self, function: &Function, numbering: &Numbering) {
        let mut copies = Vec::new();
        for (at, (block, flow)) in function.blocks.iter().zip(&numbering.blocks).enumerate() {
            if !block.args.is_empty() {
                // A move in an otherwise empty block costs a jump as well.
                let cost = flow.frequency * if block.kind == BlockKind::Edge { 2.0 } else { 1.0 };
                let parameters = &function.blocks[numbering.successors(at)[0] as usize].parameters;
                copies
                    .extend(block.args.iter().zip(parameters).map(|(arg, it)| (cost, arg.0, it.0)));
            }
        }
        for it in &self.occurrences {
            if let Need::Tied(def) = it.need {
                copies.push((
                    numbering.frequency(it.group),
                    it.vreg,
                    self.occurrences[def as usize].vreg,
                ));
            }
        }
        if copies.is_empty() {
            return;
        }
        copies.sort_by(|a, b| b.0.total_cmp(&a.0));
        copies.retain(|&(_, from, to)| {
            let (a, b) = (self.find(from) as usize, self.find(to) as usize);
            if a == b {
                return false;
            }
            let (first, second) = (&self.webs[a].segments, &self.webs[b].segments);
            let is_untraced = self.webs[a].is_untraced || self.webs[b].is_untraced;
            if is_untraced || first.len() + second.len() > MOST_SEGMENTS || overlap(first, second) {
                return true;
            }
            let absorbed = std::mem::take(&mut self.webs[a]);
            self.webs[b].segments = merged(&self.webs[b].segments, &absorbed.segments);
            self.web_of[a] = b as u32;
            false
        });
        for vreg in 0..self.web_of.len() {
            self.web_of[vreg] = self.find(vreg as u32);
        }
        for (cost, from, to) in copies {
            let (a, b) = (self.web_of[from as usize], self.web_of[to as usize]);
            self.webs[a as usize].partners.push((b, cost));
            self.webs[b as usize].partners.push((a, cost));
        }
    }
}
