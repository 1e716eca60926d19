//! What the operations on lanes mean, written from Cranelift's definitions.
//!
//! Each is defined by its result's lane `n`, so that a claim can have a goal for every lane.

use crate::terms::{Term, Terms};
use ccgen_ir::LaneOp::{self, *};
use ccgen_ir::{Cond, FloatCond, Lane, Op};
use ccgen_model::{BinaryOp, Expr, UnaryOp, mask};

/// The width of the lanes of an operation's result.
pub fn result_width(op: LaneOp, lane: Lane) -> u8 {
    match op {
        Snarrow | Unarrow | Uunarrow | Fvdemote => lane.bits() / 2,
        Sdot4 | Udot4 => lane.bits() * 4,
        SwidenLow | SwidenHigh | UwidenLow | UwidenHigh | FvpromoteLow => lane.bits() * 2,
        SaddPairs | UaddPairs | Sdot2 | Udot2 => lane.bits() * 2,
        _ => lane.bits(),
    }
}

/// The operation on scalars that is done to each lane.
fn scalar_twin(op: LaneOp) -> Option<Op> {
    macro_rules! same_names {
        ($($name:ident)*) => { match op { $($name => return Some(Op::$name),)* _ => {} } };
    }
    same_names!(
        Iadd Isub Imul Umulhi Smulhi Smin Smax Umin Umax Iabs Popcnt Band Bor Bxor Ishl Ushr Sshr Fadd
        Fsub Fmul Fdiv Fmin Fmax Fma Fneg Fabs Sqrt Ceil Floor Trunc Nearest FcvtFromSint
        FcvtFromUint FcvtToSintSat FcvtToUintSat
    );
    Some(match op {
        IshlEach => Op::Ishl,
        UshrEach => Op::Ushr,
        SshrEach => Op::Sshr,
        FvpromoteLow => Op::Fpromote,
        Fvdemote => Op::Fdemote,
        _ => return None,
    })
}

/// An operation on some operands, in registers of `width` bits.
pub struct Lanes<'a> {
    pub terms: &'a mut Terms,
    pub op: LaneOp,
    pub lane: Lane,
    pub operands: &'a [Term],
    pub width: u8,
}

impl Lanes<'_> {
    fn count(&self) -> u8 {
        self.width / self.lane.bits()
    }

    /// Lane `n` of an operand.
    fn of(&mut self, operand: usize, n: u8) -> Term {
        self.terms.slice(self.operands[operand], n * self.lane.bits(), self.lane.bits())
    }

    /// Lane `n` of the first two operands in a row.
    fn of_both(&mut self, n: u8) -> Term {
        self.of((n / self.count()).into(), n % self.count())
    }

    fn extended(&mut self, operand: usize, n: u8, width: u8, signed: bool) -> Term {
        let lane = self.of(operand, n);
        self.terms.resize(lane, width, signed)
    }

    /// Whichever of some lanes a term numbers, or zero if it is past the last.
    fn chosen(&mut self, index: Term, lanes: impl Iterator<Item = u8>) -> Term {
        let zero = self.terms.constant(0, self.lane.bits());
        (0..).zip(lanes).fold(zero, |otherwise, (number, n)| {
            let (is_it, lane) = (self.terms.with(BinaryOp::Eq, index, number), self.of_both(n));
            self.terms.select(is_it, lane, otherwise)
        })
    }

    /// The nearest value of `width` bits to a signed one that is wider.
    fn saturated(&mut self, value: Term, width: u8, signed: bool) -> Term {
        let terms = &mut *self.terms;
        let low = terms.slice(value, 0, width);
        let back = terms.resize(low, terms.width(value), signed);
        let (fits, is_negative) = (terms.equal(back, value), terms.with(BinaryOp::SLt, value, 0));
        let greatest = terms.constant(mask(width - u8::from(signed)), width);
        let least = terms.not(greatest);
        let nearest = terms.select(is_negative, least, greatest);
        terms.select(fits, low, nearest)
    }

    /// That the product of the lanes `n` is no further from zero than the square of the least value.
    /// It always holds, but the solver would have to multiply to see it.
    fn product_is_in_range(&mut self, n: u8) -> Term {
        let width = 2 * self.lane.bits();
        let [x, y] = [0, 1].map(|operand| self.extended(operand, n, width, true));
        let product = self.terms.binary(BinaryOp::Mul, x, y);
        let raised = self.terms.with(BinaryOp::Add, product, 1 << (width - 2));
        self.terms.with(BinaryOp::ULt, raised, (1 << (width - 1)) + 1)
    }

    /// The condition under which the operation has a meaning.
    pub fn precondition(&mut self) -> Term {
        let (bits, count) = (self.lane.bits(), self.count());
        if self.op == SqmulRoundSat {
            let each = Vec::from_iter((0..count).map(|n| self.product_is_in_range(n)));
            return self.terms.all(each);
        }
        let limited = match self.op {
            Ishl | Ushr | Sshr => vec![(self.operands[1], bits)],
            IshlEach | UshrEach | SshrEach => (0..count).map(|n| (self.of(1, n), bits)).collect(),
            Slide | Insertlane | Extractlane => vec![(self.operands[self.op.arity() - 1], count)],
            _ => Vec::new(),
        };
        let each = Vec::from_iter(
            limited
                .into_iter()
                .map(|(term, limit)| self.terms.with(BinaryOp::ULt, term, limit.into())),
        );
        self.terms.all(each)
    }

    /// The result. A scalar has the width of a lane.
    pub fn value(&mut self) -> Option<Term> {
        if self.op == Extractlane {
            return Some(self.chosen(self.operands[1], 0..self.count()));
        }
        let count = self.width / result_width(self.op, self.lane);
        let lanes: Vec<Term> = (0..count).rev().map(|n| self.result(n)).collect::<Option<_>>()?;
        Some(self.terms.join(&lanes))
    }

    fn result(&mut self, n: u8) -> Option<Term> {
        let (op, bits, count) = (self.op, self.lane.bits(), self.count());
        let (width, odd) = (result_width(op, self.lane), n % 2);
        Some(match op {
            Splat => self.of(0, 0),
            ScalarToVector if n == 0 => self.of(0, 0),
            ScalarToVector => self.terms.constant(0, width),
            Fvdemote if n >= count => self.terms.constant(0, width),
            Insertlane => {
                let is_it = self.terms.with(BinaryOp::Eq, self.operands[2], n.into());
                let (new, old) = (self.of(1, 0), self.of(0, n));
                self.terms.select(is_it, new, old)
            }
            Slide => self.chosen(self.operands[2], n..n + count),
            Swizzle => {
                let index = self.of(1, n);
                self.chosen(index, 0..count)
            }
            ZipLow => self.of(odd.into(), n / 2),
            ZipHigh => self.of(odd.into(), (count + n) / 2),
            UnzipEven | UnzipOdd => self.of_both(2 * n + u8::from(op == UnzipOdd)),
            TransposeEven | TransposeOdd => {
                self.of(odd.into(), n - odd + u8::from(op == TransposeOdd))
            }
            Reverse2 | Reverse4 | Reverse8 => {
                let group = 2 << (op as u8 - Reverse2 as u8);
                self.of(0, n / group * group + (group - 1 - n % group))
            }
            SwidenLow | UwidenLow => self.extended(0, n, width, op == SwidenLow),
            SwidenHigh | UwidenHigh => self.extended(0, count / 2 + n, width, op == SwidenHigh),
            Snarrow | Unarrow | Uunarrow => {
                let wide = self.extended((n / count).into(), n % count, bits + 1, op != Uunarrow);
                self.saturated(wide, width, op == Snarrow)
            }
            IaddPairwise => {
                let (first, second) = (self.of_both(2 * n), self.of_both(2 * n + 1));
                self.terms.binary(BinaryOp::Add, first, second)
            }
            SaddPairs | UaddPairs | Sdot2 | Udot2 | Sdot4 | Udot4 => {
                let (group, signed) = (width / bits, matches!(op, SaddPairs | Sdot2 | Sdot4));
                let zero = self.terms.constant(0, width);
                (n * group..(n + 1) * group).fold(zero, |sum, at| {
                    let factors = Vec::from_iter(
                        (0..op.arity()).map(|it| self.extended(it, at, width, signed)),
                    );
                    let product = factors[1..]
                        .iter()
                        .fold(factors[0], |x, &y| self.terms.binary(BinaryOp::Mul, x, y));
                    self.terms.binary(BinaryOp::Add, sum, product)
                })
            }
            _ => self.in_place(n)?,
        })
    }

    /// Lane `n` of an operation that reads only lane `n` of each register.
    fn in_place(&mut self, n: u8) -> Option<Term> {
        let (op, bits) = (self.op, self.lane.bits());
        let is_count = |at: usize| at == 1 && matches!(op, Ishl | Ushr | Sshr);
        let lane = |at: usize| match is_count(at) {
            true => self.terms.resize(self.operands[at], bits, false),
            false => self.of(at, n),
        };
        let lanes = Vec::from_iter((0..op.arity()).map(lane));
        let (x, y, terms) = (lanes[0], lanes[lanes.len().min(2) - 1], &mut *self.terms);
        if let Some(twin) = scalar_twin(op) {
            return crate::meaning::of_width(terms, twin, result_width(op, self.lane), &lanes);
        }
        let signed = matches!(op, SaddSat | SsubSat | SqmulRoundSat);
        let mut widened = |width: u8| [x, y].map(|it| terms.resize(it, width, signed));
        let (comparison, x, y) = match op {
            Bnot => return Some(terms.not(x)),
            Ineg => return Some(terms.unary(UnaryOp::Neg, x)),
            Bitselect => {
                let differing = terms.binary(BinaryOp::Xor, y, lanes[2]);
                let changes = terms.and(differing, x);
                return Some(terms.binary(BinaryOp::Xor, lanes[2], changes));
            }
            SaddSat | UaddSat | SsubSat | UsubSat => {
                let [x, y] = widened(bits + 2);
                let exact =
                    terms.binary(if op < SsubSat { BinaryOp::Add } else { BinaryOp::Sub }, x, y);
                return Some(self.saturated(exact, bits, signed));
            }
            AvgRound => {
                let [x, y] = widened(bits + 1);
                let sum = terms.binary(BinaryOp::Add, x, y);
                let rounded = terms.with(BinaryOp::Add, sum, 1);
                return Some(terms.slice(rounded, 1, bits));
            }
            SqmulRoundSat => {
                let [x, y] = widened(2 * bits);
                let product = terms.binary(BinaryOp::Mul, x, y);
                let product = terms.make(Expr::SignExtend(product), 2 * bits + 1);
                let rounded = terms.with(BinaryOp::Add, product, 1 << (bits - 2));
                let scaled = terms.with(BinaryOp::AShr, rounded, (bits - 1).into());
                return Some(self.saturated(scaled, bits, true));
            }
            Eq => (Op::Icmp(Cond::Eq), x, y),
            Slt => (Op::Icmp(Cond::Slt), x, y),
            Ult => (Op::Icmp(Cond::Ult), x, y),
            Sle => (Op::Icmp(Cond::Sge), y, x),
            Ule => (Op::Icmp(Cond::Uge), y, x),
            Feq => (Op::Fcmp(FloatCond::Eq), x, y),
            Flt => (Op::Fcmp(FloatCond::Lt), x, y),
            Fle => (Op::Fcmp(FloatCond::Le), x, y),
            _ => return None,
        };
        let holds = crate::meaning::of_width(terms, comparison, 1, &[x, y])?;
        Some(terms.resize(holds, bits, true))
    }
}
