//! Decides whether terms are equal, with no solver.
//!
//! Each bit of a term becomes a binary decision diagram over the bits of its leaves. With the
//! leaves' bits interleaved by weight, highest first, those of sums, comparisons and logic are linear in the
//! width. Products, quotients and float arithmetic have no small diagram, so each is an
//! uninterpreted function: the same operation on the same bits gives the same fresh variables.
//! That can only lose proofs, and so can the budget on steps. A proof is never wrong.

mod bdd;
mod circuits;
mod refute;

use crate::{BinaryOp, Expr, ExprId, FloatOp, Graph, Node, UnaryOp, mask};
use bdd::{Bit, Diagrams, FALSE, TRUE};
use circuits::{Word, complement, constant, extended, shifted, value_of};
use rustc_hash::FxHashMap;

/// The steps that an attempt may take, which is some milliseconds.
const BUDGET: usize = 300_000;
/// This many low bits of a narrow leaf or a shift count are tested before all others.
const STEERING_BITS: usize = 8;
/// A product of leaves with no more bits than this between them is worked out.
const MOST_FACTOR_BITS: usize = 16;

impl Graph {
    /// Whether the two terms of each pair are equal in every state in which `assumption` holds.
    /// It is false if they are not, and also if that is too hard to show.
    pub fn proves(&self, assumption: Option<ExprId>, pairs: &[(ExprId, ExprId)]) -> bool {
        let open: Vec<_> = pairs.iter().copied().filter(|pair| pair.0 != pair.1).collect();
        if open.is_empty() {
            return true;
        }
        if refute::differ_on_a_sample(self, assumption, &open) {
            return false;
        }
        // The two sides usually compute most things alike, so the first attempts do not look inside.
        let mut next = Some(Depth::Logic);
        while let Some(depth) = next {
            let mut attempt = Attempt::new(self, depth);
            if attempt.shows(assumption, &open) {
                return true;
            }
            next = attempt.deeper;
        }
        false
    }
}

/// Which operations an attempt works out. It leaves the others uninterpreted.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Depth {
    Logic,
    /// Also sums and comparisons.
    Sums,
    /// Also variable shifts, counts of bits and small products.
    Shifts,
}

struct Attempt<'a> {
    graph: &'a Graph,
    diagrams: Diagrams,
    depth: Depth,
    /// The least depth at which more would have been worked out.
    deeper: Option<Depth>,
    assumed: Bit,
    words: FxHashMap<ExprId, Word>,
    /// The terms that a variable shift's count depends on, in ascending order.
    counts: Vec<ExprId>,
    /// For a term that is wired into a sum or a comparison, the position there of its lowest bit.
    weights: FxHashMap<ExprId, i32>,
    /// The term that is being translated.
    current: ExprId,
    unknowns: Vec<Unknown>,
}

/// A leaf, or an application of an uninterpreted function.
struct Unknown {
    node: Node,
    operands: Vec<Word>,
    result: Word,
}

impl<'a> Attempt<'a> {
    fn new(graph: &'a Graph, depth: Depth) -> Self {
        let (words, counts, weights, current, unknowns) = Default::default();
        let diagrams = Diagrams::new(BUDGET);
        Self {
            graph,
            diagrams,
            depth,
            deeper: None,
            assumed: TRUE,
            words,
            counts,
            weights,
            current,
            unknowns,
        }
    }

    fn shows(&mut self, assumption: Option<ExprId>, pairs: &[(ExprId, ExprId)]) -> bool {
        let graph = self.graph;
        let cone =
            graph.reachable(pairs.iter().flat_map(|pair| [pair.0, pair.1]).chain(assumption));
        if self.depth == Depth::Shifts {
            self.counts = graph.reachable(cone.iter().filter_map(|&id| match graph[id].expr {
                Expr::Binary(op, _, count) if op.shifts() => Some(count),
                _ => None,
            }));
        }
        // A comparison with a constant suits any order, so the others choose first.
        self.weigh(&cone, false);
        self.weigh(&cone, true);
        if let Some(assumption) = assumption {
            self.translate(&graph.reachable([assumption]));
            self.assumed = self.words[&assumption][0];
        }
        self.translate(&cone);
        let equal = pairs.iter().all(|(a, b)| {
            let (a, b) = (self.words[a].clone(), self.words[b].clone());
            self.same(&a, &b)
        });
        equal && !self.diagrams.gave_up()
    }

    /// Finds where each term's bits meet those of others. The diagram of `x + (y << 16)` is small
    /// only if each bit of `y` is tested beside the bit of `x` that it is added to.
    fn weigh(&mut self, cone: &[ExprId], with_constants: bool) {
        use BinaryOp::{AShr, Add, LShr, Shl, Sub};
        let graph = self.graph;
        let count =
            |id: ExprId| if let Expr::Const(k) = graph[id].expr { (k % 128) as i32 } else { 0 };
        for &id in cone.iter().rev() {
            let expr = graph[id].expr;
            let weight = match (expr, self.weights.get(&id).copied()) {
                (Expr::Binary(op, _, b), _) if op.compares() => match graph[b] {
                    Node { width: 1, .. } => continue,
                    Node { expr: Expr::Const(_), .. } if !with_constants => continue,
                    _ => 0,
                },
                (Expr::Binary(Add | Sub, ..), weight) => weight.unwrap_or(0),
                (_, Some(weight)) => weight,
                _ => continue,
            };
            let (moved, operands) = match expr {
                Expr::Slice(_, low) => (-i32::from(low), 0..1),
                Expr::Concat(_, low) => (graph[low].width.into(), 0..2),
                Expr::Binary(Shl, _, by) => (count(by), 0..1),
                Expr::Binary(LShr | AShr, _, by) => (-count(by), 0..1),
                Expr::Select(..) => (0, 1..3),
                Expr::Register(..) | Expr::Memory(_) | Expr::Float(..) => continue,
                _ => (0, 0..2),
            };
            for (at, operand) in expr.operands().enumerate().filter(|it| operands.contains(&it.0)) {
                let weight = (weight + if at == 0 { moved } else { 0 }).clamp(-128, 128);
                self.weights.entry(operand).or_insert(weight);
            }
        }
    }

    fn translate(&mut self, cone: &[ExprId]) {
        for &id in cone {
            if !self.words.contains_key(&id) {
                self.current = id;
                let word = self.word(id);
                self.words.insert(id, word);
            }
        }
    }

    /// Whether two words are equal wherever the assumption holds.
    fn same(&mut self, a: &[Bit], b: &[Bit]) -> bool {
        let (diagrams, assumed) = (&mut self.diagrams, self.assumed);
        let mut same = |(&a, &b)| a == b || diagrams.and(assumed, a) == diagrams.and(assumed, b);
        a.len() == b.len() && a.iter().zip(b).all(&mut same)
    }

    /// The bits, with those that the assumption settles made constant.
    fn decided(&mut self, bits: &[Bit]) -> Word {
        let decide = |&bit: &Bit| match self.diagrams.and(self.assumed, bit) {
            FALSE => FALSE,
            both if both == self.assumed => TRUE,
            _ => bit,
        };
        bits.iter().map(decide).collect()
    }

    /// The variables for an operation that is not worked out.
    fn unknown(&mut self, expr: Expr, width: usize, operands: &[&[Bit]]) -> Word {
        let node = Node { expr: expr.map(|_| ExprId(0)), width: width as u8 };
        let commutes = match expr {
            Expr::Float(op, _) => matches!(op, FloatOp::Add | FloatOp::Mul | FloatOp::MulAdd),
            _ => matches!(expr, Expr::Binary(op, ..) if op.commutes()),
        };
        for number in 0..self.unknowns.len() {
            if self.unknowns[number].node != node {
                continue;
            }
            let mut known = self.unknowns[number].operands.clone();
            for _ in 0..=u8::from(commutes) {
                if known.iter().zip(operands).all(|(a, b)| self.same(a, b)) {
                    return self.unknowns[number].result.clone();
                }
                if commutes {
                    known.swap(0, 1);
                }
            }
        }
        let (number, weight) = (self.unknowns.len() as u32, self.weights.get(&self.current));
        let steers = self.counts.binary_search(&self.current).is_ok()
            || width <= if weight.is_some() { 2 } else { STEERING_BITS };
        let variable = |bit: usize| match steers && bit < STEERING_BITS {
            true => number << 3 | (7 - bit as u32),
            false => ((256 - bit as i32 - weight.unwrap_or(&0)) as u32) << 22 | number,
        };
        let result = Word::from_iter((0..width).map(|bit| self.diagrams.variable(variable(bit))));
        let operands = operands.iter().map(|word| word.to_vec()).collect();
        self.unknowns.push(Unknown { node, operands, result: result.clone() });
        result
    }

    /// Whether to work out an operation of this depth.
    fn reaches(&mut self, depth: Depth) -> bool {
        if depth > self.depth {
            self.deeper = Some(self.deeper.map_or(depth, |other| other.min(depth)));
        }
        depth <= self.depth
    }

    fn word(&mut self, id: ExprId) -> Word {
        let Node { expr, width } = self.graph[id];
        let width = usize::from(width);
        let operands: Vec<Word> = expr.operands().map(|a| self.words[&a].clone()).collect();
        let [a, b, c] = std::array::from_fn(|n| operands.get(n).map_or(&[][..], Vec::as_slice));
        let exact = match expr {
            Expr::Const(value) => Some(constant(value, width)),
            Expr::Slice(_, low) => Some(a[usize::from(low)..][..width].to_vec()),
            Expr::Concat(..) => Some([b, a].concat()),
            Expr::ZeroExtend(_) => Some(extended(a, width, false)),
            Expr::SignExtend(_) => Some(extended(a, width, true)),
            Expr::Select(..) => Some(self.diagrams.select(a[0], b, c)),
            Expr::Unary(op, _) => self.unary(op, a),
            Expr::Binary(BinaryOp::Mul, ..)
                if self.is_small_product(id) && self.reaches(Depth::Shifts) =>
            {
                Some(self.diagrams.multiply(a, b))
            }
            Expr::Binary(op, ..) if is_sum(op, a, b) && !self.reaches(Depth::Sums) => None,
            Expr::Binary(op, ..) => Some(self.binary(op, a, b)),
            Expr::Float(op, _) => self.float(op, a, b),
            _ => None,
        };
        let used = match expr {
            Expr::Float(FloatOp::Add | FloatOp::Sub | FloatOp::Mul | FloatOp::Div, _) => 2,
            _ => operands.len(),
        };
        exact.unwrap_or_else(|| self.unknown(expr, width, &[a, b, c][..used]))
    }

    fn is_small_product(&self, id: ExprId) -> bool {
        let cone = self.graph.reachable([id]).into_iter().map(|part| self.graph[part]);
        let leaves = cone.filter(|node| {
            use Expr::{Field, Memory, Param, Pc, Register};
            matches!(node.expr, Field(_) | Param(_) | Pc | Register(..) | Memory(_))
        });
        leaves.map(|node| usize::from(node.width)).sum::<usize>() <= MOST_FACTOR_BITS
    }

    fn unary(&mut self, op: UnaryOp, a: &[Bit]) -> Option<Word> {
        let from_the_top = || Word::from_iter(a.iter().rev().copied());
        Some(match op {
            UnaryOp::Not => complement(a),
            UnaryOp::Neg => self.diagrams.subtract(&constant(0, a.len()), a),
            _ if !self.reaches(Depth::Shifts) => return None,
            UnaryOp::CountOnes => self.diagrams.count_ones(a),
            UnaryOp::TrailingZeros => self.diagrams.zeros_before_one(a, a.len()),
            UnaryOp::LeadingZeros => self.diagrams.zeros_before_one(&from_the_top(), a.len()),
            UnaryOp::LeadingSigns => {
                let bits = from_the_top();
                let changes = self.diagrams.bitwise(Diagrams::xor, &bits[1..], &bits);
                self.diagrams.zeros_before_one(&changes, a.len())
            }
        })
    }

    fn binary(&mut self, op: BinaryOp, a: &[Bit], b: &[Bit]) -> Word {
        let diagrams = &mut self.diagrams;
        match op {
            BinaryOp::Add => diagrams.add(a, b, FALSE),
            BinaryOp::Sub => diagrams.subtract(a, b),
            BinaryOp::And => diagrams.bitwise(Diagrams::and, a, b),
            BinaryOp::Or => diagrams.bitwise(Diagrams::or, a, b),
            BinaryOp::Xor => diagrams.bitwise(Diagrams::xor, a, b),
            BinaryOp::Eq => vec![diagrams.equal(a, b)],
            BinaryOp::ULt | BinaryOp::SLt => vec![diagrams.less(a, b, op == BinaryOp::SLt)],
            BinaryOp::Mul => self.product(a, b),
            _ if op.shifts() => self.shift(op, a, b),
            _ => self.division(op, a, b),
        }
    }

    fn uninterpreted(&mut self, op: BinaryOp, a: &[Bit], b: &[Bit]) -> Word {
        self.unknown(Expr::Binary(op, ExprId(0), ExprId(0)), a.len(), &[a, b])
    }

    fn shift(&mut self, op: BinaryOp, a: &[Bit], count: &[Bit]) -> Word {
        let count = &self.decided(count);
        if let Some(count) = value_of(count) {
            return shifted(op, a, (count % a.len() as u128) as usize);
        }
        // The count is taken modulo the width, which for a power of two drops its upper bits.
        let stages = a.len().ilog2() as usize;
        if !a.len().is_power_of_two() && count.iter().skip(stages).any(|&bit| bit != FALSE) {
            return self.uninterpreted(op, a, count);
        }
        let count = extended(count, stages, false);
        if let Some(count) = value_of(&count) {
            return shifted(op, a, count as usize);
        }
        match self.reaches(Depth::Shifts) {
            true => self.diagrams.shift(op, a, &count),
            false => self.uninterpreted(op, a, &count),
        }
    }

    fn product(&mut self, a: &[Bit], b: &[Bit]) -> Word {
        let width = a.len();
        for (a, b) in [(a, b), (b, a)] {
            let Some(k) = value_of(b) else { continue };
            let rows = k.count_ones().min((k.wrapping_neg() & mask(width as u8)).count_ones());
            if rows <= 1 || (rows <= 3 && self.reaches(Depth::Shifts)) {
                return self.diagrams.multiply(a, b);
            }
        }
        let mut product = self.uninterpreted(BinaryOp::Mul, a, b);
        // The low bits of a product are the product of the low bits.
        if let Some(half) = narrower(width) {
            product.splice(..half, self.product(&a[..half], &b[..half]));
        }
        product
    }

    fn division(&mut self, op: BinaryOp, a: &[Bit], b: &[Bit]) -> Word {
        use BinaryOp::{SDiv, SRem, UDiv, URem};
        let (width, signed) = (a.len(), matches!(op, SDiv | SRem));
        let mut fit = |bits: usize, signed: bool| {
            [a, b].iter().all(|word| self.same(word, &extended(&word[..bits], width, signed)))
        };
        let half = narrower(width).filter(|&half| fit(half, signed));
        if signed && width > 1 && fit(width - 1, false) {
            return self.division(if op == SDiv { UDiv } else { URem }, a, b);
        }
        let Some(half) = half else {
            if matches!(op, UDiv | SDiv) {
                return self.uninterpreted(op, a, b);
            }
            let quotient = self.uninterpreted(if signed { SDiv } else { UDiv }, a, b);
            let product = self.product(&quotient, b);
            return self.diagrams.subtract(a, &product);
        };
        // Extended operands give the extended result, but for one quotient of each kind.
        let narrow = extended(&self.division(op, &a[..half], &b[..half]), width, signed);
        let (differs, result) = match op {
            UDiv => (self.diagrams.is(b, 0), u128::MAX),
            SDiv => {
                let least = self.diagrams.is(&a[..half], 1 << (half - 1));
                let minus_one = self.diagrams.is(b, u128::MAX);
                (self.diagrams.and(least, minus_one), 1 << (half - 1))
            }
            _ => return narrow,
        };
        self.diagrams.select(differs, &constant(result, width), &narrow)
    }

    /// The float operations that only compare.
    fn float(&mut self, op: FloatOp, a: &[Bit], b: &[Bit]) -> Option<Word> {
        use FloatOp::{Eq, Le, Lt, Max, Min};
        if !matches!(op, Eq | Lt | Le | Min | Max) {
            return None;
        }
        let (diagrams, width) = (&mut self.diagrams, a.len());
        let nans = [a, b].map(|word| diagrams.is_nan(word));
        let unordered = diagrams.or(nans[0], nans[1]);
        let precedes = diagrams.float_precedes(a, b);
        if matches!(op, Min | Max) {
            let (first, second) = if op == Min { (a, b) } else { (b, a) };
            let chosen = diagrams.select(precedes, first, second);
            let nan = if width == 32 { 0x7fc << 20 } else { 0x7ff8 << 48 };
            return Some(diagrams.select(unordered, &constant(nan, width), &chosen));
        }
        let zeros = [a, b].map(|word| diagrams.is(&word[..width - 1], 0));
        let (both_zero, same) = (diagrams.and(zeros[0], zeros[1]), diagrams.equal(a, b));
        let equal = diagrams.or(both_zero, same);
        let holds = match op {
            Eq => equal,
            Lt => diagrams.choose(equal, FALSE, precedes),
            _ => diagrams.or(equal, precedes),
        };
        Some(vec![diagrams.choose(unordered, FALSE, holds)])
    }
}

/// Whether an operation carries from bit to bit of two words, neither of them constant.
fn is_sum(op: BinaryOp, a: &[Bit], b: &[Bit]) -> bool {
    (op.compares() || matches!(op, BinaryOp::Add | BinaryOp::Sub))
        && a.len() > 1
        && value_of(a).or(value_of(b)).is_none()
}

/// The next width below this one that a register may have.
fn narrower(width: usize) -> Option<usize> {
    [64, 32].into_iter().find(|&half| half < width)
}
