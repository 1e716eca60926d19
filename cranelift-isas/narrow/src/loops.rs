//! Limits on the parameters of loops, from the trip count and from how far one iteration moves them.
//!
//! Two things bound the trip count, by which we mean the back edges that are taken. A parameter that always
//! moves one way cannot leave its range. And a loop that goes on only while two values differ ends when they
//! meet, if their distance is a multiple of the step. Both rest only on the ranges of values that were
//! computed earlier in the run, so they may be used while the ranges are still being solved.
//!
//! Unlike elsewhere in this crate, `None` here means that nothing is known.

use crate::facts::{Bound, Fact};
use crate::graph::{Edge, Point, as_masked, width};
use crate::operations::least_in_order;
use crate::range::Range;
use crate::solve::Ranges;
use crate::sum::Sum;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{Block, InstructionData, Opcode, Value, ValueDef};
use std::cell::Cell;

/// The most values that are visited for one parameter.
const MOST_VISITS: u32 = 256;

/// For each parameter of a block, a range that it keeps to if the block is the header of a loop.
pub fn limits(ranges: &Ranges, header: Block) -> Vec<Option<Range>> {
    let parameters = ranges.function.dfg.block_params(header);
    let it = Loop { ranges, header, visits: &Cell::new(0), is_inner: false };
    let limit = |(index, drift): (usize, Option<Range>)| {
        let bits = width(ranges.function, parameters[index])?;
        Some(ranges.brought(it.entries(), index, bits)?.plus(drift?).wrapped(bits))
    };
    it.drifts().into_iter().enumerate().map(limit).collect()
}

#[derive(Clone, Copy)]
struct Loop<'a> {
    ranges: &'a Ranges<'a>,
    header: Block,
    /// How many more values may be visited.
    visits: &'a Cell<u32>,
    /// Whether it is only looked at for a loop around it, whose visits it then uses up.
    is_inner: bool,
}

impl<'a> Loop<'a> {
    fn edges(self, are_back: bool) -> impl Iterator<Item = &'a Edge> {
        let graph = &self.ranges.graph;
        graph
            .edges(self.header)
            .iter()
            .filter(move |edge| graph.is_back(edge, self.header) == are_back)
    }

    fn entries(self) -> impl Iterator<Item = &'a Edge> {
        self.edges(false)
    }

    fn latches(self) -> impl Iterator<Item = &'a Edge> {
        self.edges(true)
    }

    /// How far each parameter can be from where it entered the loop.
    fn drifts(self) -> Vec<Option<Range>> {
        let parameters = self.ranges.function.dfg.block_params(self.header);
        let step = |(index, &parameter): (usize, &Value)| {
            let bits = width(self.ranges.function, parameter)?;
            if !self.is_inner {
                self.visits.set(MOST_VISITS);
            }
            Some(self.distance_on(self.latches(), index, parameter)?.signed(bits))
        };
        let steps = Vec::from_iter(parameters.iter().enumerate().map(step));
        let limits = |(index, step): (usize, &Option<Range>)| match *step {
            Some(step) => [self.trips_in_range(index, step), self.trips_to_meet(index, step)],
            None => [None; 2],
        };
        let trips = steps.iter().enumerate().flat_map(limits).flatten().min();
        let drift = |step: Option<Range>| {
            let step = step?;
            let trips = if step == Range::single(0) { 0 } else { trips? };
            Some(Range::strided(step.low.min(0) * trips, step.high.max(0) * trips, step.factor()))
        };
        steps.into_iter().map(drift).collect()
    }

    /// What these edges bring to a parameter, less `origin`, which is one of the header's.
    fn distance_on(
        self,
        edges: impl Iterator<Item = &'a Edge>,
        index: usize,
        origin: Value,
    ) -> Option<Range> {
        let mut distances = edges.map(|edge| self.distance(edge.arguments[index]?, origin));
        let first = distances.next()??;
        distances.try_fold(first, |all, one| Some(all.hull(one?)))
    }

    /// A value less `origin`, if it is computed from that by additions.
    fn distance(self, value: Value, origin: Value) -> Option<Range> {
        let (ranges, function) = (self.ranges, self.ranges.function);
        if value == origin {
            return Some(Range::single(0));
        }
        self.visits.set(self.visits.get().checked_sub(1)?);
        if ranges.is_invariant(value, self.header) {
            return None;
        }
        let bits = width(function, value)?;
        let distance = match function.dfg.value_def(value) {
            ValueDef::Param(block, _) if block == self.header => return None,
            // Paths join here. If it is an inner loop's header, that loop moves the value further.
            ValueDef::Param(block, index) => {
                let inner = Loop { header: block, is_inner: true, ..self };
                let on_entry = self.distance_on(inner.entries(), index, origin)?;
                match inner.latches().next() {
                    Some(_) => on_entry.plus(inner.drifts()[index]?),
                    None => on_entry,
                }
            }
            other => {
                let inst = other.inst()?;
                let term = |value| ranges.at(value, ranges.graph.before(function, inst));
                match function.dfg.insts[inst] {
                    InstructionData::Binary { opcode: Opcode::Iadd, args: [x, y] } => {
                        let sum = |x, y| Some(self.distance(x, origin)?.plus(term(y)?));
                        sum(x, y).or_else(|| sum(y, x))?
                    }
                    InstructionData::Binary { opcode: Opcode::Isub, args: [x, y] } => {
                        self.distance(x, origin)?.minus(term(y)?)
                    }
                    InstructionData::Ternary { opcode: Opcode::Select, args: [_, x, y] } => {
                        self.distance(x, origin)?.hull(self.distance(y, origin)?)
                    }
                    _ => return None,
                }
            }
        };
        Some(distance.wrapped(bits))
    }

    /// The back edges that a parameter with this step can take before it leaves its range.
    fn trips_in_range(self, index: usize, step: Range) -> Option<i128> {
        let ranges = self.ranges;
        let bits = width(ranges.function, ranges.function.dfg.block_params(self.header)[index])?;
        let span = ranges.brought(ranges.graph.edges(self.header), index, bits)?.span();
        let (least, most) =
            if step.low > 0 { (step.low, step.high) } else { (-step.high, -step.low) };
        // Otherwise a step could wrap round, and land in the range again.
        (least > 0 && span + most < 1 << bits).then(|| span / least)
    }

    /// The back edges before a parameter with this step makes two values equal that must differ.
    fn trips_to_meet(self, index: usize, step: Range) -> Option<i128> {
        let (ranges, step) = (self.ranges, step.as_single()?);
        let parameter = ranges.function.dfg.block_params(self.header)[index];
        let is_tested = |fact: &&Fact| {
            fact.condition == IntCC::NotEqual
                && self.latches().all(|edge| fact.holds(&ranges.graph, edge.from))
        };
        let trips = |fact: &Fact| {
            let (mut difference, bits) = self.difference(fact)?;
            let factor = difference.take(parameter);
            let is_invariant =
                difference.terms.iter().all(|it| ranges.is_invariant(it.value, self.header));
            // All else in the difference stays, so each iteration changes it by this much.
            let change = Some(factor * step).filter(|&it| it != 0 && is_invariant)?;
            let from = |edge: &Edge| {
                // The difference on entry, with the sign at which each iteration lessens it.
                let mut distance = difference.clone();
                distance.add(ranges.function, edge.arguments[index]?, factor);
                let distance = distance.scaled(-change.signum());
                let candidates = self.estimates(&distance, edge.from).map(|it| it.unsigned(bits));
                // With any other distance, the two would step over each other.
                candidates
                    .filter(|it| it.factor() % change == 0)
                    .map(|it| it.high / change.abs())
                    .min()
            };
            self.entries().try_fold(0, |most, edge| Some(from(edge)?.max(most)))
        };
        ranges.facts.about(parameter).iter().filter(is_tested).filter_map(trips).min()
    }

    /// A sum whose low bits, of which it gives the number, are zero exactly if a fact's two sides are equal.
    fn difference(self, fact: &Fact) -> Option<(Sum, u32)> {
        let (function, tested) = (self.ranges.function, fact.path[0]);
        let whole = width(function, tested)?;
        let bound = match fact.bound {
            Bound::Value(value) => self.ranges.of(value)?.unsigned(whole),
            Bound::Number(number) => Range::single(number).unsigned(whole),
        };
        // If the bound fits the mask, `x & mask` equals it exactly when the low bits of `x` do.
        let masked = as_masked(function, tested).filter(|it| bound.high >> it.1 == 0);
        let (tested, bits) = masked.unwrap_or((tested, whole));
        Some((Sum::difference(function, tested, fact.bound), bits))
    }

    /// Ranges of a sum: by its terms, and by each known order of two values whose difference it follows.
    fn estimates(self, sum: &'a Sum, at: Point) -> impl Iterator<Item = Range> {
        let (ranges, function) = (self.ranges, self.ranges.function);
        let by_terms = (sum.terms.iter()).try_fold(Range::single(sum.constant), |all, it| {
            Some(all.plus(ranges.at(it.value, at)?.scaled(it.factor)))
        });
        let by_order = move |fact: &Fact| {
            let (condition, bits) = (fact.condition, width(function, fact.path[0])?);
            let least = least_in_order(condition, bits);
            // In the order of the comparison, the gap between its sides is a true difference.
            let x = ranges.at(fact.path[0], at)?.starting_at(least, bits);
            let gap = x.minus(ranges.bound_at(fact.bound, at)?.starting_at(least, bits));
            let (low, high) = match condition.unsigned() {
                IntCC::UnsignedLessThan => (gap.low, gap.high.min(-1)),
                IntCC::UnsignedLessThanOrEqual => (gap.low, gap.high.min(0)),
                IntCC::UnsignedGreaterThan => (gap.low.max(1), gap.high),
                IntCC::UnsignedGreaterThanOrEqual => (gap.low.max(0), gap.high),
                _ => return None,
            };
            let (factor, rest) =
                sum.in_terms_of(&Sum::difference(function, fact.path[0], fact.bound))?;
            (low <= high)
                .then(|| Range::between(low, high).scaled(factor).plus(Range::single(rest)))
        };
        let facts = sum.terms.first().map_or(&[][..], |it| ranges.facts.about(it.value));
        let facts = facts.iter().filter(move |fact| fact.holds(&ranges.graph, at));
        by_terms.into_iter().chain(facts.filter_map(by_order))
    }
}
