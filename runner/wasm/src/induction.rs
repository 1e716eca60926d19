//! The ranges of values in counted loops.
//!
//! A loop is counted if a variable moves by a constant each turn, and the branch back is taken only
//! while that variable has not reached a bound. That limits the turns, and so the range of every
//! variable that moves by a constant. Intervals then follow the arithmetic that makes addresses.

use crate::range::{bound_from, constant, definition, split_address};
use cranelift_codegen::dominator_tree::DominatorTree;
use cranelift_codegen::flowgraph::ControlFlowGraph;
use cranelift_codegen::ir::condcodes::{CondCode, IntCC};
use cranelift_codegen::ir::types::I32;
use cranelift_codegen::ir::{Block, Function, Inst, InstructionData, Opcode, Value, ValueDef};
use rustc_hash::FxHashMap;

const MODULUS: i128 = 1 << 32;
/// Bounds on the work for one value, and for one loop.
const MAX_DEPTH: u32 = 24;
const MAX_COPIES: usize = 16;
const MAX_TESTS: usize = 8;
const MAX_LOOP_BLOCKS: usize = 64;

/// Modulo 2^32, an `i32` is one of the integers from `low` to `high`.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Interval {
    low: i128,
    high: i128,
}

impl Interval {
    const ANY: Self = Self { low: 0, high: MODULUS - 1 };

    /// The least interval that holds all of `ends`, moved to start near zero.
    fn around<const N: usize>(ends: [i128; N]) -> Self {
        let (low, high) = ends
            .iter()
            .fold((i128::MAX, i128::MIN), |(low, high), &end| (low.min(end), high.max(end)));
        let start = i128::from(low as i32);
        if high - low >= MODULUS {
            Self::ANY
        } else {
            Self { low: start, high: start + (high - low) }
        }
    }

    /// The same values as numbers from `least` on, unless they wrap round there.
    fn from(self, least: i128) -> Option<Self> {
        let low = least + (self.low - least).rem_euclid(MODULUS);
        let high = low + (self.high - self.low);
        (high < least + MODULUS).then_some(Self { low, high })
    }

    fn union(self, other: Self) -> Self {
        Self::around([self.low, self.high, other.low, other.high])
    }
}

#[derive(Clone, Copy)]
struct Branch {
    block: Block,
    inst: Inst,
}

/// The two ways into a loop's header.
#[derive(Clone, Copy)]
struct Loop {
    header: Block,
    entry: Branch,
    latch: Branch,
}

/// How often a loop branches back.
#[derive(Clone, Copy)]
struct Turns {
    most: i128,
    /// The block whose test ends the loop after exactly so many, if nothing else has.
    exactly_by: Option<Block>,
}

/// What is known of the values of a function that has no aliases.
pub struct Ranges<'a> {
    function: &'a Function,
    graph: ControlFlowGraph,
    pub tree: DominatorTree,
    intervals: FxHashMap<Value, Interval>,
    turns: FxHashMap<Block, Option<Turns>>,
}

impl<'a> Ranges<'a> {
    pub fn new(function: &'a Function) -> Self {
        let graph = ControlFlowGraph::with_function(function);
        let tree = DominatorTree::with_function(function, &graph);
        Self { function, graph, tree, intervals: FxHashMap::default(), turns: FxHashMap::default() }
    }

    /// A number that an unsigned `i32` never exceeds.
    pub fn upper_bound(&mut self, value: Value) -> i64 {
        self.unsigned_most(value, MAX_DEPTH)
    }

    /// Whether an `i32` is known to start below zero, or to go down from zero.
    pub fn reaches_below_zero(&mut self, value: Value) -> bool {
        let induction = match self.function.dfg.value_def(value) {
            ValueDef::Param(block, index) => {
                self.loop_of(block).and_then(|it| self.induction(it, index, MAX_DEPTH))
            }
            _ => None,
        };
        induction.is_some_and(|(start, step)| start.low < 0 || start.high == 0 && step < 0)
            || self.interval(value, MAX_DEPTH).low < 0
    }

    /// How often the loop with this header runs, if that is always the same and it ends in `latch`.
    pub fn exact_runs(&mut self, header: Block, latch: Block) -> Option<u64> {
        let it = self.loop_of(header).filter(|it| it.latch.block == latch)?;
        let turns = self.turns(it, MAX_DEPTH).filter(|turns| turns.exactly_by == Some(latch))?;
        let (mut blocks, mut next) = (vec![header, latch], 1);
        while let Some(&block) = blocks.get(next).filter(|_| header != latch) {
            for Branch { block, .. } in self.branches_to(block) {
                if blocks.len() > MAX_LOOP_BLOCKS {
                    return None;
                }
                blocks.extend((!blocks.contains(&block)).then_some(block));
            }
            next += 1;
        }
        let stays = |&block: &Block| {
            block == latch || self.graph.succ_iter(block).all(|it| blocks.contains(&it))
        };
        blocks.iter().all(stays).then_some(turns.most as u64 + 1)
    }

    fn branches_to(&self, block: Block) -> impl Iterator<Item = Branch> {
        self.graph.pred_iter(block).map(|it| Branch { block: it.block, inst: it.inst })
    }

    fn unsigned_most(&mut self, value: Value, depth: u32) -> i64 {
        self.interval(value, depth).from(0).unwrap_or(Interval::ANY).high as i64
    }

    fn interval(&mut self, value: Value, depth: u32) -> Interval {
        if let Some(&known) = self.intervals.get(&value) {
            return known;
        }
        if depth == 0 || self.function.dfg.value_type(value) != I32 {
            return Interval::ANY;
        }
        // A value that depends on itself finds this.
        self.intervals.insert(value, Interval::ANY);
        let interval = match self.function.dfg.value_def(value) {
            ValueDef::Param(block, index) => {
                self.parameter(block, index, depth - 1).unwrap_or(Interval::ANY)
            }
            _ => self.result(value, depth - 1),
        };
        self.intervals.insert(value, interval);
        interval
    }

    fn result(&mut self, value: Value, depth: u32) -> Interval {
        let dfg = &self.function.dfg;
        if let Some(number) = constant(dfg, value) {
            return Interval::around([number.into()]);
        }
        let product = |x: Interval, y: Interval| {
            Interval::around([x.low * y.low, x.low * y.high, x.high * y.low, x.high * y.high])
        };
        if let Some(InstructionData::Binary { opcode, args: [x, y] }) = definition(dfg, value) {
            let (count, x, y) =
                (constant(dfg, y), self.interval(x, depth), self.interval(y, depth));
            match (opcode, count) {
                (Opcode::Iadd, _) => return Interval::around([x.low + y.low, x.high + y.high]),
                (Opcode::Isub, _) => return Interval::around([x.low - y.high, x.high - y.low]),
                (Opcode::Imul, _) => return product(x, y),
                (Opcode::Ishl, Some(count)) => {
                    return product(x, Interval::around([1 << (count & 31)]));
                }
                _ => {}
            }
        }
        let most = bound_from(dfg, value, |operand| self.unsigned_most(operand, depth));
        Interval { low: 0, high: most.into() }
    }

    fn parameter(&mut self, block: Block, index: usize, depth: u32) -> Option<Interval> {
        let Some(it) = self.loop_of(block) else {
            let ways = Vec::from_iter(self.branches_to(block).take(MAX_TESTS + 1));
            let arguments = ways.iter().map(|&way| self.argument(way, block, index));
            let arguments =
                arguments.collect::<Option<Vec<_>>>().filter(|it| it.len() <= MAX_TESTS)?;
            return arguments
                .into_iter()
                .map(|it| self.interval(it, depth))
                .reduce(Interval::union);
        };
        let (Interval { low, high }, step) = self.induction(it, index, depth)?;
        let moved = if step == 0 { 0 } else { step * self.turns(it, depth)?.most };
        Some(Interval::around([low, high, low + moved, high + moved]))
    }

    /// What a branch passes to a block, unless it has two ways there.
    fn argument(&self, from: Branch, to: Block, index: usize) -> Option<Value> {
        let dfg = &self.function.dfg;
        let calls =
            dfg.insts[from.inst].branch_destination(&dfg.jump_tables, &dfg.exception_tables);
        let mut calls = calls.iter().filter(|call| call.block(&dfg.value_lists) == to);
        let call = calls.next().filter(|_| calls.next().is_none())?;
        call.args(&dfg.value_lists).nth(index)?.as_value()
    }

    fn loop_of(&self, header: Block) -> Option<Loop> {
        let mut ways = self.branches_to(header);
        let (Some(x), Some(y), None) = (ways.next(), ways.next(), ways.next()) else { return None };
        if ![x, y].iter().all(|way| self.tree.is_reachable(way.block)) {
            return None;
        }
        match [x, y].map(|way| self.tree.block_dominates(header, way.block)) {
            [false, true] => Some(Loop { header, entry: x, latch: y }),
            [true, false] => Some(Loop { header, entry: y, latch: x }),
            _ => None,
        }
    }

    /// The parameter of a header that a value is, perhaps after it has passed through inner joins.
    fn copied_parameter(&self, value: Value, header: Block) -> Option<usize> {
        let (mut copies, mut next, mut found) = (vec![value], 0, None);
        while let Some(&copy) = copies.get(next).filter(|_| next < MAX_COPIES) {
            let ValueDef::Param(block, index) = self.function.dfg.value_def(copy) else {
                return None;
            };
            next += 1;
            if block == header {
                if found.replace(index).is_some() {
                    return None;
                }
                continue;
            }
            // The function's own parameters come from no branch.
            self.branches_to(block).next()?;
            for from in self.branches_to(block) {
                let source =
                    self.argument(from, block, index).filter(|_| copies.len() <= MAX_COPIES)?;
                copies.extend((!copies.contains(&source)).then_some(source));
            }
        }
        found.filter(|_| next == copies.len())
    }

    /// Where a parameter of the header starts, and the constant by which it moves.
    fn induction(&mut self, it: Loop, index: usize, depth: u32) -> Option<(Interval, i128)> {
        let dfg = &self.function.dfg;
        let (root, step) = split_address(dfg, self.argument(it.latch, it.header, index)?);
        let start = self.argument(it.entry, it.header, index)?;
        (self.copied_parameter(root, it.header)? == index)
            .then(|| (self.interval(start, depth), step.into()))
    }

    /// Looks at the tests that every branch back has just passed.
    fn turns(&mut self, it: Loop, depth: u32) -> Option<Turns> {
        if let Some(&known) = self.turns.get(&it.header) {
            return known;
        }
        self.turns.insert(it.header, None);
        let (mut from, mut to) = (it.latch, it.header);
        for _ in 0..MAX_TESTS {
            if let Some(turns) = self.turns_by_test(it, from, to, depth) {
                self.turns.insert(it.header, Some(turns));
                return Some(turns);
            }
            let mut ways = self.branches_to(from.block);
            (from, to) = (ways.next().filter(|_| ways.next().is_none())?, from.block);
        }
        None
    }

    fn turns_by_test(&mut self, it: Loop, from: Branch, to: Block, depth: u32) -> Option<Turns> {
        let dfg = &self.function.dfg;
        let InstructionData::Brif { arg, blocks, .. } = dfg.insts[from.inst] else { return None };
        let [on_true, on_false] = blocks.map(|call| call.block(&dfg.value_lists) == to);
        let (condition, x, y) = match definition(dfg, arg) {
            _ if on_true == on_false => return None,
            Some(InstructionData::IntCompare { cond, args: [x, y], .. }) => (cond, x, Some(y)),
            _ => (IntCC::NotEqual, arg, None),
        };
        let condition = if on_true { condition } else { condition.complement() };
        let swapped = y.map(|y| (condition.swap_args(), y, Some(x)));
        [(condition, x, y)].into_iter().chain(swapped).find_map(|(condition, tested, bound)| {
            let (root, added) = split_address(dfg, tested);
            let index =
                self.copied_parameter(root, it.header).filter(|_| dfg.value_type(root) == I32)?;
            let (start, step) = self.induction(it, index, depth).filter(|it| it.1 != 0)?;
            let first =
                Interval::around([start.low, start.high].map(|end| end + i128::from(added)));
            let bound = bound.map_or(Interval::around([0]), |bound| self.interval(bound, depth));
            let most = most_turns(first, step, condition, bound)?;
            let is_exact = first.low == first.high && bound.low == bound.high;
            Some(Turns { most, exactly_by: is_exact.then_some(from.block) })
        })
    }
}

/// How often in a row `condition` can hold between a number, which is at `first` and then moves by
/// `step`, and a bound.
fn most_turns(first: Interval, step: i128, condition: IntCC, bound: Interval) -> Option<i128> {
    use IntCC::*;
    if condition == NotEqual {
        // It must not step over the bound, from any start.
        let distance = if step > 0 { bound.low - first.low } else { first.high - bound.low }
            .rem_euclid(MODULUS);
        let spread = first.high - first.low;
        let meets =
            if step.abs() == 1 { distance >= spread } else { spread == 0 && distance % step == 0 };
        return (meets && bound.low == bound.high).then_some(distance / step.abs());
    }
    let least = if condition == condition.unsigned() { 0 } else { -MODULUS / 2 };
    let (first, bound) = (first.from(least)?, bound.from(least)?);
    // The distance to the first number that fails the test, and from there to where numbers wrap.
    let (distance, room) = match (condition.unsigned(), step > 0) {
        (UnsignedLessThan, true) => (bound.high - first.low, least + MODULUS - bound.high),
        (UnsignedLessThanOrEqual, true) => {
            (bound.high + 1 - first.low, least + MODULUS - bound.high - 1)
        }
        (UnsignedGreaterThan, false) => (first.high - bound.low, bound.low + 1 - least),
        (UnsignedGreaterThanOrEqual, false) => (first.high - bound.low + 1, bound.low - least),
        _ => return None,
    };
    (room >= step.abs()).then(|| (distance.max(0) + step.abs() - 1) / step.abs())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn holds(condition: IntCC, x: u32, y: u32) -> bool {
        let is_signed = condition != condition.unsigned();
        let order = if is_signed { (x as i32).cmp(&(y as i32)) } else { x.cmp(&y) };
        match condition.unsigned() {
            IntCC::Equal => order.is_eq(),
            IntCC::NotEqual => order.is_ne(),
            IntCC::UnsignedLessThan => order.is_lt(),
            IntCC::UnsignedLessThanOrEqual => order.is_le(),
            IntCC::UnsignedGreaterThan => order.is_gt(),
            _ => order.is_ge(),
        }
    }

    /// Starts and bounds lie about the places where numbers wrap.
    #[test]
    fn no_loop_turns_more_often_than_its_limit() {
        const FOLLOWED: i128 = 40;
        let near = || [0, 1 << 31].into_iter().flat_map(|edge| (-6..6).map(move |it| edge + it));
        let intervals =
            || near().flat_map(|low| [0, 1, 3].map(|spread| Interval::around([low, low + spread])));
        let mut limited = 0;
        for (first, bound) in
            intervals().flat_map(|first| intervals().map(move |bound| (first, bound)))
        {
            for (&condition, step) in
                IntCC::all().iter().flat_map(|it| [-4, -3, -1, 1, 2, 3].map(|step| (it, step)))
            {
                let Some(most) =
                    most_turns(first, step, condition, bound).filter(|&it| it < FOLLOWED)
                else {
                    continue;
                };
                limited += 1;
                for (start, end) in
                    (first.low..=first.high).flat_map(|it| [(it, bound.low), (it, bound.high)])
                {
                    let goes_on =
                        |turn: &i128| holds(condition, (start + turn * step) as u32, end as u32);
                    let turns = (0..FOLLOWED).take_while(goes_on).count() as i128;
                    let is_exact = first.low == first.high && bound.low == bound.high;
                    assert!(
                        turns == most || turns < most && !is_exact,
                        "{start} by {step} while {condition} {end}"
                    );
                }
            }
        }
        assert!(limited > 10_000);
    }
}
