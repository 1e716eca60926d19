//! Gives each web one register for its whole life, the longest webs first.
//!
//! A web that finds none evicts webs that make less use of theirs, or else is [split](split) at the
//! borders of calls, cold code and loops. What still finds none lives on the stack, and each of its operands
//! gets a register for the length of one instruction. This ends, since an interval is evicted only
//! by a denser one, and is split only so many times.

mod split;

use super::numbering::{Numbering, Segment, Split};
use super::occupancy::{Owners, Timetable};
use super::out_of_registers;
use super::ranges::{LiveRanges, Need, Segments};
use super::remat::Recipes;
use crate::Reason;
use crate::mir::{Function, PReg, RegSet, Subtarget};
use ccgen_ir::BankId;
use smallvec::SmallVec;
use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// Added to an interval's length, so that very short ones do not count as endlessly dense.
const LEAST_LENGTH: f32 = 60.0;
/// The points past which an interval counts as long.
const LONG: u32 = 8192;
/// The most registers that an interval has hints for.
const MOST_HINTS: usize = 8;
/// An interval is not held to fewer registers than this. An operand of a smaller class gets a copy.
const FEWEST_CHOICES: u32 = 3;

/// Among ranges of fewer points than this, the count of uses matters more than the length.
const SHORT_RANGE: u32 = 300;

/// A part of a web that stays in one place.
pub(super) struct Interval {
    pub web: u32,
    pub segments: Segments,
    pub occurrences: SmallVec<[u32; 4]>,
    pub register: Option<PReg>,
    pub kind: Kind,
    bank: BankId,
    /// The mask of the registers that it may have, and of those that suit all its operands.
    allowed: u64,
    ideal: u64,
    /// The loads and stores that it would cost on the stack, and the same for each point.
    pub weight: f32,
    density: f32,
    /// The loads that it would cost in a register, were the rest of its web on the stack.
    border: f32,
    has_fixed_operand: bool,
    split: Split,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Whole,
    /// A web within some blocks.
    Part,
    /// The register of one operand whose value lives elsewhere.
    Operand,
    /// It was split.
    Gone,
}

impl Interval {
    /// Whether its value is in no register here.
    pub fn is_spilled(&self) -> bool {
        matches!(self.kind, Kind::Whole | Kind::Part) && self.register.is_none()
    }
}

pub(super) struct Colouring<'a> {
    pub numbering: &'a Numbering,
    pub ranges: &'a LiveRanges,
    pub recipes: &'a Recipes,
    /// For each web, what it costs to rematerialise; 0 if it has to be spilled.
    pub remat_costs: Vec<u8>,
    pub intervals: Vec<Interval>,
    /// Whether each occurrence has an interval of its own.
    pub has_own: Vec<bool>,
    pub taken: Timetable,
    /// The registers that cost nothing more to use.
    pub cheap: RegSet,
    /// The registers of each bank, in order of preference.
    pub order: Vec<Vec<PReg>>,
}

struct Colourer<'a> {
    out: Colouring<'a>,
    banks: &'a [BankId],
    usable: RegSet,
    preserved: RegSet,
    /// What calls and operands claim.
    fixed: Timetable,
    /// Kept only from the first shortage on.
    owners: Option<Owners>,
    /// The register that each web was last given.
    latest: Vec<Option<PReg>>,
    queue: BinaryHeap<(u32, Reverse<u32>)>,
    /// Whether to use the registers in turn, which leaves a scheduler free to reorder.
    spreads: bool,
    /// Whether the most used values choose first, and so get the registers of the short instructions.
    by_use: bool,
    /// Whether a copy takes fewer instructions than a spill, as of a pair of bytes.
    copies_are_cheaper: bool,
    /// What it costs to save one more register and restore it, in spills or reloads.
    saving: f32,
}

pub(super) fn colour<'a>(
    subtarget: &Subtarget,
    function: &Function,
    numbering: &'a Numbering,
    ranges: &'a LiveRanges,
    recipes: &'a Recipes,
    usable: RegSet,
) -> Result<Colouring<'a>, Reason> {
    let (registers, fixed) = (&subtarget.registers, claims(function, numbering, ranges, usable));
    let usable = usable - registers.copy_only;
    let saved_anyway = if numbering.calls.is_empty() { RegSet::EMPTY } else { registers.link };
    let usable_of =
        |order: &Vec<PReg>| order.iter().copied().filter(|&it| usable.contains(it)).collect();
    let out = Colouring {
        numbering,
        ranges,
        recipes,
        remat_costs: recipes.costs(subtarget, numbering, ranges),
        intervals: Vec::with_capacity(ranges.webs.len() + 8),
        has_own: vec![false; ranges.occurrences.len()],
        taken: fixed.clone(),
        cheap: (usable - registers.preserved) | (usable & saved_anyway),
        order: registers.order.iter().map(usable_of).collect(),
    };
    let mut colourer = Colourer {
        out,
        banks: &function.banks,
        usable,
        preserved: registers.preserved,
        fixed,
        owners: None,
        latest: vec![None; ranges.webs.len()],
        queue: BinaryHeap::with_capacity(ranges.webs.len()),
        spreads: registers.spreads,
        by_use: numbering.is_for_size && !registers.compact.is_empty(),
        copies_are_cheaper: subtarget.machine.pairing.is_some(),
        saving: match subtarget.machine.frame.pushes[..] {
            [_, ..] => 0.5,
            // The user of a reload waits for it, where restores overlap.
            [] if subtarget.is_exposed => 1.2,
            [] => 2.0,
        },
    };
    colourer.run()?;
    let Colouring { remat_costs, intervals, has_own, taken, cheap, order, .. } = colourer.out;
    Ok(Colouring {
        numbering,
        ranges,
        recipes,
        remat_costs,
        intervals,
        has_own,
        taken,
        cheap,
        order,
    })
}

/// When fixed operands and calls take registers.
fn claims(
    function: &Function,
    numbering: &Numbering,
    ranges: &LiveRanges,
    usable: RegSet,
) -> Timetable {
    let mut fixed = Timetable::new(usable, numbering.end());
    for it in &ranges.occurrences {
        if let Need::Fixed(preg) = it.need {
            // What arrives is in its register before any move of the edge into its block.
            let arrives = numbering.groups[it.group as usize].insts.end == 0;
            let start =
                if arrives { super::numbering::point::before(it.group) } else { it.segment.0 };
            fixed.mark(preg, &[(start, it.segment.1)], true);
        }
    }
    for &(at, call) in &numbering.calls {
        fixed.mark_all(function.calls[call.index()].clobbers, at);
    }
    fixed
}

impl Colourer<'_> {
    fn run(&mut self) -> Result<(), Reason> {
        let (numbering, ranges) = (self.out.numbering, self.out.ranges);
        for (index, web) in (0..).zip(&ranges.webs).filter(|web| !web.1.segments.is_empty()) {
            let (segments, occurrences) =
                (Segments::from_slice(&web.segments), SmallVec::from_slice(&web.occurrences));
            let id = self.add(index, segments, occurrences, Kind::Whole, Split::Cold);
            if web.is_untraced {
                self.spill(id);
                continue;
            }
            // What a call will need saved must not be saved before the early exits.
            let is_early = |at: u32| numbering.blocks[numbering.block_at(at)].is_early;
            if is_early(0) && is_early(web.segments[0].0) && numbering.crosses_call(&web.segments) {
                self.out.intervals[id as usize].split = Split::EarlyExits;
                if self.split(id, Kind::Whole) {
                    continue;
                }
            }
            self.enqueue(id);
        }
        while let Some((_, Reverse(id))) = self.queue.pop() {
            let interval = &self.out.intervals[id as usize];
            let (is_operand, weight) = (interval.kind == Kind::Operand, interval.weight);
            if interval.kind == Kind::Part && interval.weight <= interval.border {
                if !self.split(id, Kind::Part) {
                    self.spill(id);
                }
                continue;
            }
            match self.free_register(interval) {
                Some(preg) if is_operand || self.out.cheap.contains(preg) => self.assign(id, preg),
                Some(preg) => self.save_or_spill(id, preg),
                None if self.evict_for(id) => {}
                None if is_operand => return Err(out_of_registers()),
                None if self.widen(id) => {}
                None if self.split_at_calls(id, weight) => {}
                None if self.split(id, Kind::Part) => {}
                None => self.spill(id),
            }
        }
        Ok(())
    }

    fn add(
        &mut self,
        web: u32,
        segments: Segments,
        occurrences: SmallVec<[u32; 4]>,
        kind: Kind,
        split: Split,
    ) -> u32 {
        let (bank, remat_cost) = (self.banks[web as usize], self.out.remat_costs[web as usize]);
        let (mut allowed, mut ideal) = (self.usable.mask(bank), self.usable.mask(bank));
        let (mut weight, mut has_fixed_operand) = (0.0, false);
        for it in occurrences.iter().map(|&index| &self.out.ranges.occurrences[index as usize]) {
            let is_held = it.need == Need::Register;
            has_fixed_operand |= matches!(it.need, Need::Fixed(_));
            if it.need == Need::Copy && kind != Kind::Operand {
                ideal = 0;
            } else if (is_held || kind == Kind::Operand)
                && ideal & !it.allowed | allowed & !it.allowed != 0
            {
                ideal &= it.allowed;
                if kind == Kind::Operand || (allowed & it.allowed).count_ones() >= FEWEST_CHOICES {
                    allowed &= it.allowed;
                }
            }
            // A constant is never stored, and making it afresh may replace a move.
            weight += self.out.numbering.frequency(it.group)
                * match (remat_cost, it.is_def, is_held) {
                    (0, _, true) => 1.0,
                    (0, _, false) => 0.5,
                    (_, true, _) => 0.01,
                    (cost, false, true) => f32::from(cost) - 0.1,
                    (cost, false, false) => f32::from(cost) - 0.99,
                };
        }
        let density = match kind {
            // Of two operands, the one with fewer choices may evict the other.
            Kind::Operand => f32::MAX / allowed.count_ones() as f32,
            _ => weight / (length(&segments) as f32 + LEAST_LENGTH),
        };
        self.out.intervals.push(Interval {
            web,
            segments,
            occurrences,
            register: None,
            kind,
            bank,
            allowed,
            ideal,
            weight,
            density,
            border: 0.0,
            has_fixed_operand,
            split,
        });
        self.out.intervals.len() as u32 - 1
    }

    fn enqueue(&mut self, id: u32) {
        let (numbering, interval) = (self.out.numbering, &self.out.intervals[id as usize]);
        let segments = &interval.segments[..];
        let (first, last) = (segments[0].0, segments[segments.len() - 1].1 - 1);
        let is_local = numbering.block_at(first) == numbering.block_at(last);
        // Within a block, colouring in order of birth wastes no register.
        let priority = match interval.kind {
            Kind::Operand => u32::MAX,
            _ if self.by_use => {
                (interval.weight / (length(segments) + SHORT_RANGE) as f32).to_bits()
            }
            _ if is_local && !interval.has_fixed_operand && !numbering.crosses_call(segments) => {
                (1 << 30) - first
            }
            _ => (1 << 30) + length(segments),
        };
        self.queue.push((priority, Reverse(id)));
    }

    fn choices(&self, bank: BankId, mask: u64) -> impl Iterator<Item = PReg> + Clone {
        self.out.order[bank.index()].iter().copied().filter(move |preg| mask & preg.bit() != 0)
    }

    /// The registers in which the interval would save moves, the best first.
    fn hints(&self, interval: &Interval) -> SmallVec<[(PReg, f32); MOST_HINTS]> {
        let ranges = self.out.ranges;
        let mut hints: SmallVec<[(PReg, f32); MOST_HINTS]> = SmallVec::new();
        let mut hint = |preg: Option<PReg>, weight: f32| match (preg, hints.len()) {
            (None, _) => {}
            (Some(preg), count) => match hints.iter_mut().find(|hint| hint.0 == preg) {
                Some(hint) => hint.1 += weight,
                None if count < MOST_HINTS => hints.push((preg, weight)),
                None => {}
            },
        };
        hint(self.latest[interval.web as usize], 0.75);
        let partners = &ranges.webs[interval.web as usize].partners;
        for &(partner, weight) in partners.iter().take(4 * MOST_HINTS) {
            hint(self.latest[partner as usize], weight);
        }
        for &index in &interval.occurrences {
            let it = &ranges.occurrences[index as usize];
            if let Need::Fixed(preg) = it.need {
                hint(Some(preg), self.out.numbering.frequency(it.group));
            } else if it.is_def && !self.spreads {
                // An instruction that overwrites its first input often has a shorter encoding.
                let before =
                    it.operand - self.out.numbering.groups[it.group as usize].operands.start;
                let first =
                    Some(&ranges.occurrences[(index - before) as usize]).filter(|_| before > 0);
                let register =
                    first.and_then(|it| self.latest[ranges.web_of[it.vreg as usize] as usize]);
                hint(register.filter(|&preg| !self.preserved.contains(preg)), f32::MIN_POSITIVE);
            }
        }
        if hints.len() > 1 {
            hints.sort_by(|a, b| b.1.total_cmp(&a.1));
        }
        hints
    }

    fn free_register(&self, interval: &Interval) -> Option<PReg> {
        let (numbering, bank) = (self.out.numbering, interval.bank);
        let is_free = |&preg: &PReg| self.out.taken.is_free(preg, &interval.segments);
        let is_early = numbering.blocks[numbering.block_at(interval.segments[0].0)].is_early;
        let hints = self.hints(interval);
        let among = |mask: u64| {
            let hinted = mask & if is_early { !self.preserved.mask(bank) } else { !0 };
            let mut hints = hints.iter().map(|hint| hint.0);
            let cheap = self.out.cheap.mask(bank);
            hints
                .find(|hint| hint.bank() == bank && hinted & hint.bit() != 0 && is_free(hint))
                .or_else(|| self.choices(bank, mask & cheap).find(is_free))
                .or_else(|| self.choices(bank, mask & !cheap).find(is_free))
        };
        let ideal = Some(interval.ideal).filter(|&ideal| ideal != 0 && ideal != interval.allowed);
        ideal.and_then(among).or_else(|| among(interval.allowed))
    }

    /// Lets an interval try the registers that some of its operands cannot name, if that is worth it.
    fn widen(&mut self, id: u32) -> bool {
        let interval = &mut self.out.intervals[id as usize];
        let all = self.usable.mask(interval.bank);
        let widens =
            self.copies_are_cheaper && std::mem::replace(&mut interval.allowed, all) != all;
        if widens {
            self.enqueue(id);
        }
        widens
    }

    /// Gives an interval a register that the prologue would have to save, unless it does better without.
    fn save_or_spill(&mut self, id: u32, preg: PReg) {
        let (numbering, interval) = (self.out.numbering, &self.out.intervals[id as usize]);
        let (weight, price) = (interval.weight, self.saving * numbering.prologues);
        let pays = weight > price
            || !self.out.ranges.webs[interval.web as usize].partners.is_empty()
            || !numbering.crosses_call(&interval.segments);
        match self.split_at_calls(id, price.min(weight)) {
            true => {}
            false if pays => self.assign(id, preg),
            false => self.spill(id),
        }
    }

    fn assign(&mut self, id: u32, preg: PReg) {
        let interval = &mut self.out.intervals[id as usize];
        interval.register = Some(preg);
        self.out.taken.mark(preg, &interval.segments, true);
        self.owners.iter_mut().for_each(|owners| owners.insert(preg, &interval.segments, id));
        self.latest[interval.web as usize] = Some(preg);
        self.out.cheap.insert(preg);
        if interval.ideal & preg.bit() == 0 {
            self.give_operands_registers(id, preg.bit());
        }
        if self.spreads && !self.preserved.contains(preg) {
            let order = &mut self.out.order[preg.bank().index()];
            let turning = order.partition_point(|&other| !self.preserved.contains(other));
            let position = order.iter().position(|&other| other == preg).unwrap_or(0);
            order[position..turning].rotate_left(1);
        }
    }

    /// Takes the register whose holders use it least, if they all use it less than this interval.
    fn evict_for(&mut self, id: u32) -> bool {
        let intervals = &self.out.intervals;
        let owners = self.owners.take().unwrap_or_else(|| {
            let mut owners = Owners::new(&self.out.taken);
            for (id, it) in (0..).zip(intervals) {
                it.register.into_iter().for_each(|preg| owners.insert(preg, &it.segments, id));
            }
            owners
        });
        let interval = &intervals[id as usize];
        // Among thousands of long intervals that are nearly alike, each would evict the last, at a
        // cost of its length. So a long one must be much denser, and is not scanned until it has won.
        let is_long = length(&interval.segments) > LONG;
        let (mut best, mut least) = (None, interval.density / if is_long { 1.5 } else { 1.0 });
        for preg in self.choices(interval.bank, interval.allowed) {
            let mut densest = 0f32;
            let yields = |owner: u32| {
                densest = densest.max(intervals[owner as usize].density);
                densest < least
            };
            let is_unclaimed = || self.fixed.is_free(preg, &interval.segments);
            let all_yield =
                (is_long || is_unclaimed()) && owners.all(preg, &interval.segments, yields);
            if all_yield && densest < least && (!is_long || is_unclaimed()) {
                (best, least) = (Some(preg), densest);
            }
        }
        let mut evicted = SmallVec::<[u32; 16]>::new();
        if let Some(preg) = best {
            owners.all(preg, &interval.segments, |owner| {
                evicted.push(owner);
                true
            });
        }
        self.owners = Some(owners);
        let Some(preg) = best else { return false };
        for other in evicted {
            let interval = &mut self.out.intervals[other as usize];
            if interval.register.take().is_some() {
                self.out.taken.mark(preg, &interval.segments, false);
                self.owners.iter_mut().for_each(|owners| owners.remove(preg, &interval.segments));
                self.enqueue(other);
            }
        }
        self.assign(id, preg);
        true
    }

    fn spill(&mut self, id: u32) {
        self.give_operands_registers(id, 0);
    }

    /// Makes an interval for each operand that cannot use the register with the bit `home`.
    fn give_operands_registers(&mut self, id: u32, home: u64) {
        for position in 0..self.out.intervals[id as usize].occurrences.len() {
            let interval = &self.out.intervals[id as usize];
            let (web, index) = (interval.web, interval.occurrences[position]);
            let it = self.out.ranges.occurrences[index as usize];
            let lacks =
                it.need == Need::Copy || it.need == Need::Register && it.allowed & home == 0;
            if lacks && !std::mem::replace(&mut self.out.has_own[index as usize], true) {
                let (segments, occurrences) =
                    (Segments::from_slice(&[it.segment]), SmallVec::from_slice(&[index]));
                let own = self.add(web, segments, occurrences, Kind::Operand, Split::None);
                self.enqueue(own);
            }
        }
    }
}

fn length(segments: &[Segment]) -> u32 {
    segments.iter().map(|segment| segment.1 - segment.0).sum()
}
