//! How many rounds a loop makes, if its latch's test is all that ends it.
//!
//! The answer is exact in wrapping arithmetic. A loop whose variable might step over its limit has
//! none, since it may never end.

use ccgen_ir::{BlockId, Builder, Cfg, Cond, Exit, Function, Node, Op, Ty, Value};
use smallvec::SmallVec;

/// How many dominators are searched for a test that guards the loop.
const MOST_GUARDS: usize = 12;
/// How deep sums are taken apart to find the terms that cancel.
pub(super) const MOST_DEPTH: u8 = 3;

/// The loop goes on while `cond` holds of `variable + offset` and `limit`, or of those swapped. The
/// variable is `first` in the first round, and goes up by `step`.
#[derive(Clone, Copy)]
pub(super) struct Test {
    pub cond: Cond,
    pub is_swapped: bool,
    pub first: Value,
    pub offset: u64,
    pub step: u64,
    pub limit: Value,
}

/// A comparison that is known to hold.
pub(super) type Fact = (Cond, [Value; 2]);

/// The comparison that holds when a branch goes from one block to another.
pub(super) fn on_edge(
    function: &Function,
    graph: &Builder,
    from: BlockId,
    to: BlockId,
) -> Option<Fact> {
    let Exit::Branch { condition, taken, otherwise } = &function[from].exit else { return None };
    let Node { op: Op::Icmp(cond), args: [x, y, _], .. } = graph[*condition] else { return None };
    (taken.block != otherwise.block)
        .then_some((if taken.block == to { cond } else { cond.inverse() }, [x, y]))
}

/// The comparisons that the branches on the way to a block have settled.
pub(super) fn facts(function: &Function, graph: &Builder, cfg: &Cfg, block: BlockId) -> Vec<Fact> {
    let dominators = std::iter::successors(Some(block), |&it| Some(cfg[it].dominator));
    let fact = |block: BlockId| {
        let &[from] = cfg.predecessors(block) else { return None };
        on_edge(function, graph, from, block)
    };
    dominators.take(MOST_GUARDS).filter_map(fact).collect()
}

/// Values that are added, values that are subtracted, and a constant.
#[derive(Clone, Default, PartialEq)]
struct Sum {
    terms: [SmallVec<[Value; 4]>; 2],
    constant: u64,
}

impl Sum {
    fn include(&mut self, graph: &Builder, value: Value, is_subtracted: bool, depth: u8) {
        let Node { op, args: [x, y, _], imm, .. } = graph[value];
        match op {
            Op::Iconst if is_subtracted => self.constant = self.constant.wrapping_sub(imm),
            Op::Iconst => self.constant = self.constant.wrapping_add(imm),
            Op::Iadd | Op::Isub if depth > 0 => {
                self.include(graph, x, is_subtracted, depth - 1);
                self.include(graph, y, is_subtracted != (op == Op::Isub), depth - 1);
            }
            _ => match self.terms[usize::from(!is_subtracted)].iter().position(|&it| it == value) {
                Some(at) => _ = self.terms[usize::from(!is_subtracted)].remove(at),
                None => self.terms[usize::from(is_subtracted)].push(value),
            },
        }
    }

    /// `x - y + k`, with each of the two taken apart to a depth.
    fn at_depths(graph: &Builder, [x, y]: [Value; 2], k: u64, depths: [u8; 2]) -> Self {
        let mut sum = Self { constant: k, ..Self::default() };
        sum.include(graph, x, false, depths[0]);
        sum.include(graph, y, true, depths[1]);
        sum.terms.iter_mut().for_each(|terms| terms.sort_unstable());
        Self { constant: sum.constant & graph[x].ty.mask(), ..sum }
    }

    /// The ways to write `x - y + k`.
    fn spellings(graph: &Builder, operands: [Value; 2], k: u64) -> impl Iterator<Item = Self> {
        let depths = (0..=MOST_DEPTH).flat_map(|x| (0..=MOST_DEPTH).map(move |y| [x, y]));
        depths.map(move |depths| Self::at_depths(graph, operands, k, depths))
    }

    /// `x - y + k` in the fewest instructions.
    fn difference(graph: &Builder, operands: [Value; 2], k: u64) -> Self {
        Self::spellings(graph, operands, k)
            .min_by_key(|it| (it.terms[0].len() + it.terms[1].len(), it.cost()))
            .unwrap_or_default()
    }

    fn cost(&self) -> usize {
        let [added, subtracted] = &self.terms;
        let has_constant = self.constant != 0 || added.is_empty();
        (added.len() + subtracted.len() + usize::from(has_constant))
            .max(2 * usize::from(added.is_empty()))
            - 1
    }

    fn as_constant(&self) -> Option<u64> {
        self.terms.iter().all(|it| it.is_empty()).then_some(self.constant)
    }

    fn value(&self, graph: &mut Builder, ty: Ty) -> Value {
        let mut value = graph.constant(ty, self.constant);
        for (terms, op) in self.terms.iter().zip([Op::Iadd, Op::Isub]) {
            terms.iter().for_each(|&term| value = graph.binary(op, value, term));
        }
        value
    }

    fn is_multiple(&self, graph: &Builder, shift: u32) -> bool {
        let is_aligned = |&it: &Value| graph.known(it).zeros.trailing_ones() >= shift;
        self.constant.trailing_zeros() >= shift && self.terms.iter().flatten().all(is_aligned)
    }
}

/// Whether the facts show that `x - y + k` is not zero.
fn is_nonzero(graph: &Builder, facts: &[Fact], operands: [Value; 2], k: u64) -> bool {
    let (ty, whole) = (graph[operands[0]].ty, [MOST_DEPTH; 2]);
    let own = Sum::at_depths(graph, operands, k, whole);
    facts.iter().filter(|it| graph[it.1[0]].ty == ty).any(|&(cond, [x, y])| {
        [[x, y], [y, x]].into_iter().zip([false, true]).any(|(pair, is_swapped)| {
            // The sum is zero only if `pair[0] - pair[1]` is `gap`.
            let other = Sum::at_depths(graph, pair, 0, whole);
            let gap = other.constant.wrapping_sub(own.constant) & ty.mask();
            let values = match (graph.as_constant(pair[0]), graph.as_constant(pair[1])) {
                (_, Some(second)) => [second.wrapping_add(gap) & ty.mask(), second],
                (Some(first), _) => [first, first.wrapping_sub(gap) & ty.mask()],
                _ if gap == 0 => [0, 0],
                _ => return false,
            };
            let [x, y] = if is_swapped { [values[1], values[0]] } else { values };
            other.terms == own.terms && !holds(cond, ty, x, y)
        })
    })
}

fn holds(cond: Cond, ty: Ty, x: u64, y: u64) -> bool {
    match cond {
        Cond::Eq => x == y,
        Cond::Slt => ty.signed(x) < ty.signed(y),
        Cond::Ult => x < y,
        Cond::Ne | Cond::Sge | Cond::Uge => !holds(cond.inverse(), ty, x, y),
    }
}

/// The number of rounds, which is at least one.
pub(super) struct Rounds {
    /// That number, less `added`.
    value: Value,
    added: u64,
    pub exact: Option<u128>,
    pub most: u128,
    /// The instructions that work it out.
    pub cost: usize,
}

impl Rounds {
    pub fn of(graph: &mut Builder, test: Test, facts: &[Fact]) -> Option<Self> {
        let ty = graph[test.first].ty;
        let is_down = ty.signed(test.step) < 0;
        let stride = u128::from(ty.signed(test.step).unsigned_abs());
        let is_signed = matches!(test.cond, Cond::Slt | Cond::Sge);
        // `x >= y` goes on one round longer than `x > y`, and for ever if `y` is the least value.
        let (is_below, is_strict) = match test.cond {
            _ if stride == 0 => return None,
            Cond::Eq => return None,
            Cond::Ne => return Self::until_equal(graph, test, facts),
            Cond::Slt | Cond::Ult => (!test.is_swapped, true),
            Cond::Sge | Cond::Uge => (test.is_swapped, false),
        };
        (is_below != is_down).then_some(())?;
        // Places on a line along which the variable goes up, from 0 to all ones.
        let flipped =
            if is_signed { ty.mask() / 2 + 1 } else { 0 } ^ if is_down { ty.mask() } else { 0 };
        let place = |value: u64| u128::from((value ^ flipped) & ty.mask());
        let limit = graph.as_constant(test.limit).map(|it| place(it) + u128::from(!is_strict));
        if let (Some(first), Some(limit)) = (graph.as_constant(test.first), limit) {
            let first = place(first.wrapping_add(test.offset));
            let steps = limit.saturating_sub(first).div_ceil(stride);
            return (first + steps * stride <= ty.mask().into())
                .then(|| Self::constant(graph, ty, steps + 1));
        }
        (stride == 1).then_some(())?;
        let limit = match limit {
            _ if is_strict => test.limit,
            Some(limit) if limit <= ty.mask().into() => graph.constant(ty, limit as u64 ^ flipped),
            _ => return None,
        };

        let cond = if is_signed { Cond::Slt } else { Cond::Ult };
        let ordered = |x, y| if is_down { [y, x] } else { [x, y] };
        // With a start before the limit, the first test cannot find the variable past it.
        let is_guarded = test.offset == test.step
            && facts.iter().any(|&fact| implies(graph, fact, (cond, ordered(test.first, limit))));
        if is_guarded {
            return Self::until_equal(graph, Test { limit, ..test }, facts);
        }
        let tested = graph.with_constant(Op::Iadd, test.first, test.offset);
        let [low, high] = ordered(tested, limit);
        let (is_short, distance) =
            (graph.binary(Op::Icmp(cond), low, high), graph.binary(Op::Isub, high, low));
        graph[is_short].op.is_comparison().then_some(())?;
        let zero = graph.constant(ty, 0);
        let value = graph.node(Op::Select, ty, &[is_short, distance, zero], 0);
        let start = graph.as_constant(tested).map_or(0, place);
        let end = graph.as_constant(limit).map_or(ty.mask().into(), place);
        Some(Self { value, added: 1, exact: None, most: end.saturating_sub(start) + 1, cost: 4 })
    }

    fn constant(graph: &mut Builder, ty: Ty, rounds: u128) -> Self {
        let value = graph.constant(ty, (rounds - 1) as u64);
        Self { value, added: 1, exact: Some(rounds), most: rounds, cost: 1 }
    }

    fn until_equal(graph: &mut Builder, test: Test, facts: &[Fact]) -> Option<Self> {
        let ty = graph[test.first].ty;
        let stride = ty.signed(test.step).unsigned_abs();
        let (ends, k) = match ty.signed(test.step) < 0 {
            true => ([test.first, test.limit], test.offset),
            false => ([test.limit, test.first], test.offset.wrapping_neg()),
        };
        // How far the variable moves from the first test to the last.
        let distance = Sum::difference(graph, ends, k);
        if let Some(distance) = distance.as_constant() {
            let rounds = u128::from(distance / stride) + 1;
            return distance.is_multiple_of(stride).then(|| Self::constant(graph, ty, rounds));
        }
        let shift = stride.trailing_zeros();
        let is_multiple = Sum::spellings(graph, ends, k).any(|it| it.is_multiple(graph, shift));
        (stride.is_power_of_two() && is_multiple).then_some(())?;
        // With one more step it is the number of rounds, unless that wraps to zero.
        let whole = Sum::difference(graph, ends, k.wrapping_add(stride));
        let is_whole = is_nonzero(graph, facts, ends, k.wrapping_add(stride));
        let (sum, added) = if is_whole { (&whole, 0) } else { (&distance, 1) };
        let value = sum.value(graph, ty);
        let value = graph.with_constant(Op::Ushr, value, shift.into());
        let cost = if shift == 0 { whole.cost() } else { sum.cost() + 1 + added as usize };
        let most = u128::from(graph.known(value).most(ty)) + u128::from(added);
        Some(Self { value, added, exact: None, most, cost })
    }

    /// The number in a register, where it wraps if it must.
    pub fn as_word(&self, graph: &mut Builder, word: Ty) -> Value {
        let value = match graph[self.value].ty == word {
            true => self.value,
            false => graph.node(Op::Uextend, word, &[self.value], 0),
        };
        graph.set_shared(value, false);
        graph.with_constant(Op::Iadd, value, self.added)
    }
}

/// Whether a fact shows that a strict comparison holds.
fn implies(graph: &Builder, fact: Fact, (cond, [low, high]): Fact) -> bool {
    let ty = graph[low].ty;
    let constant = |value| graph.as_constant(value);
    let is_same = |a: Value, b: Value| a == b || constant(a).is_some() && graph[a] == graph[b];
    match fact {
        (_, [x, _]) if graph[x].ty != ty => false,
        (own, [x, y]) if own == cond => is_same(x, low) && is_same(y, high),
        // `high >= k` and `k >= low` each leave room for a constant on the other side.
        (own, [x, y]) if own == cond.inverse() => {
            let is_less =
                |a, b| constant(a).zip(constant(b)).is_some_and(|(a, b)| holds(cond, ty, a, b));
            x == high && is_less(low, y) || y == low && is_less(x, high)
        }
        (Cond::Ne, [x, y]) => {
            cond == Cond::Ult && x == high && [y, low].map(constant) == [Some(0); 2]
        }
        _ => false,
    }
}
