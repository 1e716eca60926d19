//! Scalar code that a machine can do in one instruction, but spells in another way.
//!
//! A behaviour on the lanes of a general register has a rule for an operation on lanes, which no
//! scalar program asks for. One that clears a register on a condition tests another register, and
//! programs test a comparison. So these are rewritten here, and only for a machine that has the rule.

use ccgen_expand::Legality;
use ccgen_ir::Op::{self, *};
use ccgen_ir::{Builder, Cond, Lane, LaneOp, Node, Ty, Value};
use ccgen_tables::Tree;
use smallvec::SmallVec;

/// The most terms of a sum in which a dot product is looked for.
const MOST_TERMS: usize = 8;
const DOTS: [(LaneOp, Lane, bool); 4] = [
    (LaneOp::Sdot2, Lane::B16, true),
    (LaneOp::Udot2, Lane::B16, false),
    (LaneOp::Sdot4, Lane::B8, true),
    (LaneOp::Udot4, Lane::B8, false),
];
const HIGH_HALF: u64 = 0xffff_0000;

/// The idioms that a machine has a use for.
pub(super) struct Idioms<'a> {
    legality: &'a Legality,
    has_lanes: bool,
    /// Whether a rule gives a value or zero, by whether a register is zero, and one does the opposite.
    has_zeroing: bool,
}

impl<'a> Idioms<'a> {
    pub fn of(context: crate::context::Context<'a>) -> Option<Self> {
        let legality = context.legality;
        let is_zero = |tree: &Tree| matches!(tree, Tree::Constant(_, 0));
        let zeroes_on = |cond| {
            legality.tiles(Select).iter().any(|tile| {
                matches!(&tile.tree, Tree::Operation(_, _, operands)
                    if matches!(&operands[..], [Tree::Operation(test, _, compared), Tree::Operand(..), no]
                        if *test == Icmp(cond) && is_zero(&compared[1]) && is_zero(no)))
            })
        };
        let has_zeroing = !legality.has_select() && zeroes_on(Cond::Ne) && zeroes_on(Cond::Eq);
        let has_lanes = context.machine.coverage.has_lanes && context.machine.word == Ty::I32;
        (has_lanes || has_zeroing).then_some(Self { legality, has_lanes, has_zeroing })
    }

    /// An equal value that the machine computes in fewer instructions.
    pub fn recognise(&self, graph: &mut Builder, value: Value) -> Option<Value> {
        match graph[value].op {
            Iadd if self.has_lanes => self.dot_product(graph, value),
            Bor if self.has_lanes => self.halves(graph, value),
            Select if self.has_zeroing => self.zeroing(graph, value),
            _ => None,
        }
    }

    fn covers(&self, op: LaneOp, lane: Lane) -> bool {
        self.legality.covers(Lanes(op, lane), Ty::I32)
    }

    /// A sum that has among its terms the products of all the lanes of two values.
    fn dot_product(&self, graph: &mut Builder, sum: Value) -> Option<Value> {
        let mut terms = SmallVec::<[Value; MOST_TERMS]>::from_iter(graph[sum].operands());
        let is_inner = |graph: &Builder, it: Value| graph[it].op == Iadd && !graph.is_shared(it);
        while let Some(at) =
            terms.iter().position(|&it| is_inner(graph, it) && terms.len() < MOST_TERMS)
        {
            let inner = terms.remove(at);
            terms.insert_many(at, graph[inner].operands());
        }
        let (op, lane, sources, found) = DOTS.into_iter().find_map(|(op, lane, signed)| {
            // The two values, and the number of the lane of each, that a term multiplies.
            let factors = |term: Value| {
                let Node { op: Imul, args: [x, y, _], .. } = graph[term] else { return None };
                let (x, y) = (as_lane(graph, x, lane, signed)?, as_lane(graph, y, lane, signed)?);
                (x.1 == y.1).then_some(([x.0.min(y.0), x.0.max(y.0)], x.1))
            };
            let mut pairs = terms.iter().filter_map(|&it| factors(it)).map(|it| it.0);
            pairs.find_map(|sources| {
                let term =
                    |number| terms.iter().position(|&it| factors(it) == Some((sources, number)));
                let found =
                    (0..32 / u64::from(lane.bits())).map(term).collect::<Option<Vec<_>>>()?;
                self.covers(op, lane).then_some((op, lane, sources, found))
            })
        })?;
        let dot = graph.exact(Node::new(Lanes(op, lane), Ty::I32, &sources, 0));
        let others = terms.iter().enumerate().filter(|it| !found.contains(&it.0));
        Some(others.fold(dot, |sum, (_, &term)| graph.binary(Iadd, sum, term)))
    }

    /// The sum or the difference of the low halves of two values, joined with that of the high halves.
    fn halves(&self, graph: &mut Builder, value: Value) -> Option<Value> {
        let [x, y, _] = graph[value].args;
        let (op, operands) = [(x, y), (y, x)].into_iter().find_map(|(low, high)| {
            let low = graph[graph.as_with_constant(Band, low).filter(|it| it.1 == 0xffff)?.0];
            let (op, whole) = match low.op {
                Iadd => (LaneOp::Iadd, [low.args[0], low.args[1]]),
                Isub => (LaneOp::Isub, [low.args[0], low.args[1]]),
                _ => return None,
            };
            let [a, b] = high_operands(graph, high, low.op)?;
            (whole == [a, b] || low.op == Iadd && whole == [b, a]).then_some((op, whole))
        })?;
        let node = Node::new(Lanes(op, Lane::B16), Ty::I32, &operands, 0);
        self.covers(op, Lane::B16).then(|| graph.exact(node))
    }

    /// A selection of a value or zero by an order, as one by the value of that comparison.
    fn zeroing(&self, graph: &mut Builder, value: Value) -> Option<Value> {
        let Node { args: [test, yes, no], ty, .. } = graph[value];
        let Node { op: Icmp(cond), args: [x, y, _], .. } = graph[test] else { return None };
        let is_zero = |it: Value| graph.as_constant(it) == Some(0);
        let (computed, tested) = match cond {
            _ if !is_zero(yes) && !is_zero(no) => return None,
            Cond::Eq | Cond::Ne if is_zero(y) => return None,
            Cond::Eq | Cond::Ne => (Bxor, cond),
            Cond::Slt | Cond::Ult => (Icmp(cond), Cond::Ne),
            Cond::Sge | Cond::Uge => (Icmp(cond.inverse()), Cond::Eq),
        };
        (ty == Ty::I32 && graph[x].ty == ty).then_some(())?;
        // The simplifier would put the comparison back.
        let (bit, zero) = (graph.exact(Node::new(computed, ty, &[x, y], 0)), graph.constant(ty, 0));
        let test = graph.exact(Node::new(Icmp(tested), ty, &[bit, zero], 0));
        Some(graph.exact(Node::new(Select, ty, &[test, yes, no], 0)))
    }
}

/// The value of which this is a lane, extended, and the number of that lane.
fn as_lane(graph: &Builder, value: Value, lane: Lane, signed: bool) -> Option<(Value, u64)> {
    let (bits, right) = (u64::from(lane.bits()), if signed { Sshr } else { Ushr });
    let shifted = |op, value| graph.as_with_constant(op, value).unwrap_or((value, 0));
    let (source, low) = match graph.as_with_constant(right, value) {
        Some((raised, count)) if count == 32 - bits => {
            let (source, up) = shifted(Ishl, raised);
            (source, count.checked_sub(up)?)
        }
        _ if signed => return None,
        _ => shifted(Ushr, graph.as_with_constant(Band, value).filter(|it| it.1 == lane.mask())?.0),
    };
    // A signed lane may have been moved down before it was extended.
    let (source, low) =
        match [Ushr, Sshr].map(|op| shifted(op, source)).into_iter().max_by_key(|it| it.1)? {
            (whole, down) if low + down + bits <= 32 => (whole, low + down),
            _ => (source, low),
        };
    (low % bits == 0).then_some((source, low / bits))
}

/// The two values such that this is `op` of their high halves, in place, above zeros.
fn high_operands(graph: &Builder, value: Value, op: Op) -> Option<[Value; 2]> {
    let under =
        |op, k, value| graph.as_with_constant(op, value).filter(|it| it.1 == k).map(|it| it.0);
    let operands =
        |value: Value| (graph[value].op == op).then(|| [0, 1].map(|n| graph[value].args[n]));
    if let Some([a, b]) = under(Ishl, 16, value).and_then(operands) {
        let lowered = |it| under(Ushr, 16, it).or(under(Sshr, 16, it));
        return Some([lowered(a)?, lowered(b)?]);
    }
    // No carry comes from below if either operand has zeros there, and no borrow if the second has.
    let [a, b] = operands(under(Band, HIGH_HALF, value)?)?;
    match [a, b].map(|it| under(Band, HIGH_HALF, it)) {
        [first, Some(b)] => Some([first.unwrap_or(a), b]),
        [Some(a), None] if op == Iadd => Some([a, b]),
        _ => None,
    }
}
