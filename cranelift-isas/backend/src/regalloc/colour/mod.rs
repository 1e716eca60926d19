//! Gives each web one register for its whole life, the longest webs first.
//!
//! A web that finds none evicts webs that make less use of theirs, or else is [split](split) at the
//! borders of calls, cold code and loops. What still finds none lives on the stack, and each of its operands
//! gets a register for the length of one instruction. This ends, since an interval is evicted only
//! by a denser one, and is split only so many times.

mod choose;
mod evict;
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
    /// The mask of the registers that it may have.
    allowed: u64,
    /// The mask of those that suit all its operands, so that none needs a copy.
    ideal: u64,
    /// Its spill weight: the loads and stores that it would cost on the stack.
    pub weight: f32,
    /// Its weight for each point of its length.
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

struct Colourer<'a, 'f> {
    out: Colouring<'a>,
    banks: &'f [BankId],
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
    Ok(colourer.out)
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

impl Colourer<'_, '_> {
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

    /// Makes an interval, with its register masks and its weight, and gives its number.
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
            // Of two operands, the one with fewer choices may evict the other. Failing that, one that
            // lasts from the uses to the definitions may: they could have taken a register each.
            Kind::Operand => {
                f32::MAX / (2 * allowed.count_ones() + u32::from(length(&segments) == 1)) as f32
            }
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

    /// Where a copy is cheaper than a spill, queues an interval once more with all the registers of its
    /// bank. The operands that cannot name the one that it gets are then copied.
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
        // The register goes behind the other caller-saved ones, so that they are taken in turn.
        if self.spreads && !self.preserved.contains(preg) {
            let order = &mut self.out.order[preg.bank().index()];
            let turning = order.partition_point(|&other| !self.preserved.contains(other));
            let position = order.iter().position(|&other| other == preg).unwrap_or(0);
            order[position..turning].rotate_left(1);
        }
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
