//! Decides whether terms are equal, with no solver.
//!
//! Each bit of a term becomes a binary decision diagram over the bits of its leaves. With the
//! leaves' bits interleaved, highest first, those of sums, comparisons and logic are linear in the
//! width. Products, quotients and float arithmetic have no small diagram, so each is an
//! uninterpreted function: the same operation on the same bits gives the same fresh variables.
//! That can only lose proofs, and so can the budget on steps. A proof is never wrong.

mod bdd;
mod circuits;

use crate::{BinaryOp, Expr, ExprId, FloatOp, Graph, Node, UnaryOp, mask};
use bdd::{Bit, Diagrams, FALSE, TRUE};
use circuits::{Word, constant, extended, shifted, value_of};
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
        // Both sides usually shift and count alike, so the first attempt does not look inside.
        let mut quick = Attempt::new(self, false);
        quick.shows(assumption, &open)
            || (quick.skipped && Attempt::new(self, true).shows(assumption, &open))
    }
}

struct Attempt<'a> {
    graph: &'a Graph,
    diagrams: Diagrams,
    /// Whether variable shifts, bit counts and small products are worked out.
    thorough: bool,
    /// Whether one of those was not.
    skipped: bool,
    assumed: Bit,
    words: FxHashMap<ExprId, Word>,
    /// The terms that a variable shift's count depends on, in ascending order.
    counts: Vec<ExprId>,
    /// The result of each leaf and uninterpreted function, by its operands.
    unknowns: FxHashMap<(Node, Vec<Word>), Word>,
}

impl<'a> Attempt<'a> {
    fn new(graph: &'a Graph, thorough: bool) -> Self {
        let (diagrams, (words, counts, unknowns)) = (Diagrams::new(BUDGET), Default::default());
        Self { graph, diagrams, thorough, skipped: false, assumed: TRUE, words, counts, unknowns }
    }

    fn shows(&mut self, assumption: Option<ExprId>, pairs: &[(ExprId, ExprId)]) -> bool {
        let graph = self.graph;
        let cone =
            graph.reachable(pairs.iter().flat_map(|pair| [pair.0, pair.1]).chain(assumption));
        if self.thorough {
            self.counts = graph.reachable(cone.iter().filter_map(|&id| match graph[id].expr {
                Expr::Binary(op, _, count) if op.shifts() => Some(count),
                _ => None,
            }));
        }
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

    fn translate(&mut self, cone: &[ExprId]) {
        for &id in cone {
            if !self.words.contains_key(&id) {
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

    /// The variables for an operation that is not worked out.
    fn unknown(&mut self, expr: Expr, width: usize, operands: &[&[Bit]], steers: bool) -> Word {
        let known =
            |bits: &&[Bit]| bits.iter().map(|&b| self.diagrams.and(self.assumed, b)).collect();
        let mut operands: Vec<Word> = operands.iter().map(known).collect();
        if matches!(
            expr,
            Expr::Binary(BinaryOp::Mul, ..)
                | Expr::Float(FloatOp::Add | FloatOp::Mul | FloatOp::MulAdd, _)
        ) {
            operands[..2].sort_unstable();
        }
        let node = Node { expr: expr.map(|_| ExprId(0)), width: width as u8 };
        let number = self.unknowns.len() as u32;
        let fresh = || {
            let variable =
                |bit: usize| match bit < STEERING_BITS && (steers || width <= STEERING_BITS) {
                    true => number << 3 | (7 - bit as u32),
                    false => (128 - bit as u32) << 24 | number,
                };
            (0..width).map(|bit| self.diagrams.variable(variable(bit))).collect()
        };
        self.unknowns.entry((node, operands)).or_insert_with(fresh).clone()
    }

    /// Whether to work out what only the thorough attempt does.
    fn looks_inside(&mut self) -> bool {
        self.skipped = true;
        self.thorough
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
            Expr::Binary(BinaryOp::Mul, ..) if self.is_small_product(id) && self.looks_inside() => {
                Some(self.diagrams.multiply(a, b))
            }
            Expr::Binary(op, ..) => Some(self.binary(op, a, b)),
            Expr::Float(op, _) => self.float(op, a, b),
            _ => None,
        };
        let used = match expr {
            Expr::Float(FloatOp::Add | FloatOp::Sub | FloatOp::Mul | FloatOp::Div, _) => 2,
            _ => operands.len(),
        };
        let steers = self.counts.binary_search(&id).is_ok();
        exact.unwrap_or_else(|| self.unknown(expr, width, &[a, b, c][..used], steers))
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
            UnaryOp::Not => self.diagrams.complement(a),
            UnaryOp::Neg => self.diagrams.subtract(&constant(0, a.len()), a),
            _ if !self.looks_inside() => return None,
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
        self.unknown(Expr::Binary(op, ExprId(0), ExprId(0)), a.len(), &[a, b], false)
    }

    fn shift(&mut self, op: BinaryOp, a: &[Bit], count: &[Bit]) -> Word {
        if let Some(count) = value_of(count) {
            return shifted(op, a, (count % a.len() as u128) as usize);
        }
        // The count is taken modulo the width, which for a power of two drops its upper bits.
        let stages = a.len().ilog2() as usize;
        if !a.len().is_power_of_two() && count.iter().skip(stages).any(|&bit| bit != FALSE) {
            return self.uninterpreted(op, a, count);
        }
        let count = extended(count, stages, false);
        match self.looks_inside() {
            true => self.diagrams.shift(op, a, &count),
            false => self.uninterpreted(op, a, &count),
        }
    }

    fn product(&mut self, a: &[Bit], b: &[Bit]) -> Word {
        let width = a.len();
        for (a, b) in [(a, b), (b, a)] {
            let Some(k) = value_of(b) else { continue };
            let rows = k.count_ones().min((k.wrapping_neg() & mask(width as u8)).count_ones());
            if rows <= 1 || (rows <= 3 && self.looks_inside()) {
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

/// The next width below this one that a register may have.
fn narrower(width: usize) -> Option<usize> {
    [64, 32].into_iter().find(|&half| half < width)
}
