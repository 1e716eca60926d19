//! Writes a bit-vector expression as a tree of IR operations.
//!
//! The IR has only the widths of registers, so a narrower expression lives in the low bits of a
//! value, and each operation says what it needs above them: anything, zeros or the sign. An
//! expression of fields alone becomes an `Immediate` leaf. The tree goes through the IR's own
//! simplifier, and so has the shape that a program's would.

use super::conditions::{Comparison, recognise, ty_of};
use super::samples::Samples;
use ccgen_ir::{Builder, Cond, LoadKind, Op, Ty, Value};
use ccgen_model::{BinaryOp, Expr, ExprId, FloatOp, Rounding, Terms, UnaryOp, mask};

/// Stands for the condition that a form reads from the flags.
pub const FLAGS_PARAM: u8 = 100;
/// Bounds the work on a behaviour that is no small tree.
const MOST_STEPS: u32 = 400;

/// What the bits above an expression's own width must be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fill {
    Any,
    Zero,
    Sign,
}

/// Lifts the terms of one form into `builder`. What it makes is only a proposal, which is proved later.
pub struct Lifter {
    pub terms: Terms,
    pub builder: Builder,
    /// The expression of each `Immediate`.
    pub constants: Vec<ExprId>,
    /// The conditions on the fields under which the tree holds.
    pub constraints: Vec<ExprId>,
    /// Whether the low half of a 64-bit register is a masked `I64`, rather than an `I32`.
    pub whole_registers: bool,
    word: Ty,
    /// The widest type of a value, which for floats may exceed `word`.
    pub widest: Ty,
    samples: Option<Samples>,
    steps: u32,
}

impl Lifter {
    pub fn new(terms: Terms, constraints: Vec<ExprId>, word: Ty) -> Self {
        let (builder, constants) = (Builder::new(), Vec::new());
        Self {
            terms,
            builder,
            constants,
            constraints,
            whole_registers: false,
            word,
            widest: word,
            samples: None,
            steps: 0,
        }
    }

    /// Forgets the tree, and keeps the samples.
    pub fn restart(&mut self, constraints: &[ExprId]) {
        (self.builder, self.constants, self.steps) = (Builder::new(), Vec::new(), 0);
        self.constraints = constraints.to_vec();
    }

    fn node(&mut self, op: Op, ty: Ty, operands: &[Value]) -> Value {
        self.builder.node(op, ty, operands, 0)
    }

    fn constant(&mut self, id: ExprId, ty: Ty, fill: Fill) -> Value {
        let id = self.terms.resize(id, ty.bits(), fill != Fill::Zero);
        if let Some(value) = self.terms.value(id) {
            return self.builder.constant(ty, value as u64);
        }
        if !self.constants.contains(&id) {
            self.constants.push(id);
        }
        let number = self.constants.iter().take_while(|&&other| other != id).count();
        self.builder.node(Op::Immediate, ty, &[], number as u64)
    }

    /// Fills the bits of `value` above `width`.
    fn filled(&mut self, value: Value, width: u8, ty: Ty, fill: Fill) -> Value {
        let spare = u64::from(ty.bits() - width);
        match fill {
            _ if spare == 0 => value,
            Fill::Any => value,
            Fill::Zero => self.builder.with_constant(Op::Band, value, mask(width) as u64),
            Fill::Sign => {
                let raised = self.builder.with_constant(Op::Ishl, value, spare);
                self.builder.with_constant(Op::Sshr, raised, spare)
            }
        }
    }

    fn widened(&mut self, value: Value, ty: Ty, fill: Fill) -> Value {
        let op = if fill == Fill::Sign { Op::Sextend } else { Op::Uextend };
        if self.builder[value].ty == ty { value } else { self.node(op, ty, &[value]) }
    }

    /// A value of type `ty` whose low bits are those of `id`.
    pub fn value(&mut self, id: ExprId, ty: Ty, fill: Fill) -> Option<Value> {
        self.steps += 1;
        if self.steps > MOST_STEPS || ty > self.widest || ty < self.word.narrowest() {
            return None;
        }
        let id = self.terms.slice(id, 0, self.terms[id].width.min(ty.bits()));
        let (expr, width) = (self.terms[id].expr, self.terms[id].width);
        if self.terms.is_static(id) {
            return Some(self.constant(id, ty, fill));
        }
        match expr {
            Expr::ZeroExtend(a) => return self.value(a, ty, Fill::Zero),
            Expr::SignExtend(a) if fill != Fill::Zero || width == ty.bits() => {
                return self.value(a, ty, Fill::Sign);
            }
            Expr::Memory(address) => {
                let address = self.value(address, self.word, Fill::Any)?;
                let kind = LoadKind::of(width / 8, fill == Fill::Sign, ty);
                return (kind.bytes(ty) * 8 == width)
                    .then(|| self.node(Op::Load(kind), ty, &[address]));
            }
            Expr::Select(condition, a, b) => {
                let operands = [
                    self.condition(condition)?,
                    self.value(a, ty, fill)?,
                    self.value(b, ty, fill)?,
                ];
                return Some(self.node(Op::Select, ty, &operands));
            }
            _ if width == 1 && !matches!(expr, Expr::Slice(..) | Expr::Param(..FLAGS_PARAM)) => {
                if let Some(bit) = self.condition(id) {
                    let bit = self.widened(bit, ty, Fill::Zero);
                    let zero = self.builder.constant(ty, 0);
                    return Some(if fill == Fill::Sign {
                        self.node(Op::Isub, ty, &[zero, bit])
                    } else {
                        bit
                    });
                }
            }
            _ if (width, ty) == (32, Ty::I64) && !self.whole_registers => {
                let narrow = self.value(id, Ty::I32, Fill::Any)?;
                return Some(self.widened(narrow, ty, fill));
            }
            _ => {}
        }
        let value = self.low_bits(expr, width, ty)?;
        Some(self.filled(value, width, ty, fill))
    }

    /// A value whose low `width` bits are `expr`, with anything above them.
    fn low_bits(&mut self, expr: Expr, width: u8, ty: Ty) -> Option<Value> {
        let whole = width == ty.bits();
        Some(match expr {
            Expr::Param(number) => self.builder.node(Op::Param, ty, &[], number.into()),
            Expr::SignExtend(a) => self.value(a, ty, Fill::Sign)?,
            Expr::Slice(a, low) => self.slice(a, low, width, ty)?,
            // A sign above the other bits, as manuals write an arithmetic shift by one.
            Expr::Concat(high, low)
                if let (Expr::Slice(x, top), Expr::Slice(y, 1)) =
                    (self.terms[high].expr, self.terms[low].expr)
                    && (x, top + 1, self.terms.width(x)) == (y, width, width) =>
            {
                let x = self.value(x, ty, Fill::Sign)?;
                self.builder.with_constant(Op::Sshr, x, 1)
            }
            Expr::Concat(high, low) => {
                let at = self.terms[low].width;
                let high = self.raised(high, at, ty)?;
                let low = self.value(low, ty, Fill::Zero)?;
                self.node(Op::Bor, ty, &[high, low])
            }
            Expr::Unary(op, a) => {
                let a = self.value(a, ty, Fill::Any)?;
                let op = match op {
                    UnaryOp::Not => {
                        return Some(self.builder.with_constant(Op::Bxor, a, ty.mask()));
                    }
                    UnaryOp::Neg => {
                        let zero = self.builder.constant(ty, 0);
                        return Some(self.node(Op::Isub, ty, &[zero, a]));
                    }
                    _ if !whole => return None,
                    UnaryOp::LeadingZeros => Op::Clz,
                    UnaryOp::TrailingZeros => Op::Ctz,
                    UnaryOp::LeadingSigns => Op::Cls,
                    UnaryOp::CountOnes => Op::Popcnt,
                };
                self.node(op, ty, &[a])
            }
            Expr::Binary(op, a, b) => self.binary(op, a, b, ty)?,
            Expr::Float(op, operands) if whole => self.float(op, operands, ty)?,
            _ => return None,
        })
    }

    /// `high` moved up to bit `at`, above zeros.
    fn raised(&mut self, high: ExprId, at: u8, ty: Ty) -> Option<Value> {
        let width = self.terms[high].width;
        match self.terms[high].expr {
            _ if self.terms.is_static(high) => {
                let zeros = self.terms.constant(0, at);
                let placed = self.terms.concat(high, zeros);
                Some(self.constant(placed, ty, Fill::Zero))
            }
            Expr::Slice(a, low) if low == at && low + width <= ty.bits() => {
                let a = self.value(a, ty, Fill::Any)?;
                Some(self.builder.with_constant(Op::Band, a, (mask(width) << at) as u64))
            }
            _ => {
                let high = self.value(high, ty, Fill::Any)?;
                Some(self.builder.with_constant(Op::Ishl, high, at.into()))
            }
        }
    }

    /// The bits of `a` from `low` on, as a right shift, or as the upper half of a product.
    fn slice(&mut self, a: ExprId, low: u8, width: u8, ty: Ty) -> Option<Value> {
        let bits = ty.bits();
        match self.terms[a].expr {
            Expr::Param(number) if low + width <= bits => {
                let register = self.builder.node(Op::Param, ty, &[], number.into());
                Some(self.builder.with_constant(Op::Ushr, register, low.into()))
            }
            Expr::Binary(BinaryOp::Mul, x, y) if (low, self.terms[a].width) == (bits, 2 * bits) => {
                let (op, x, y) = match (self.terms[x].expr, self.terms[y].expr) {
                    (Expr::ZeroExtend(x), Expr::ZeroExtend(y)) => (Op::Umulhi, x, y),
                    (Expr::SignExtend(x), Expr::SignExtend(y)) => (Op::Smulhi, x, y),
                    _ => return None,
                };
                let fill = if op == Op::Umulhi { Fill::Zero } else { Fill::Sign };
                (self.terms[x].width.max(self.terms[y].width) <= bits).then_some(())?;
                let operands = [self.value(x, ty, fill)?, self.value(y, ty, fill)?];
                Some(self.node(op, ty, &operands))
            }
            _ if self.terms[a].width <= bits => {
                let a = self.value(a, ty, Fill::Any)?;
                Some(self.builder.with_constant(Op::Ushr, a, low.into()))
            }
            _ => None,
        }
    }

    /// A shift count, brought below `width`.
    fn count(&mut self, count: ExprId, width: u8, ty: Ty) -> Option<Value> {
        let bits = width.ilog2() as u8;
        if !width.is_power_of_two() || bits == 0 {
            return None;
        }
        let count = self.terms.slice(count, 0, self.terms[count].width.min(bits));
        self.value(count, ty, Fill::Zero)
    }

    fn binary(&mut self, op: BinaryOp, a: ExprId, b: ExprId, ty: Ty) -> Option<Value> {
        use BinaryOp::*;
        let width = self.terms[a].width;
        if let (LShr, Expr::Binary(Shl, x, up)) = (op, self.terms[a].expr)
            && let Some(field) = self.shifted_field(x, up, b)
        {
            return self.value(field, ty, Fill::Any);
        }
        let (ir, fill) = match op {
            Add => (Op::Iadd, Fill::Any),
            Sub => (Op::Isub, Fill::Any),
            Mul => (Op::Imul, Fill::Any),
            And => (Op::Band, Fill::Any),
            Or => (Op::Bor, Fill::Any),
            Xor => (Op::Bxor, Fill::Any),
            UDiv => (Op::Udiv, Fill::Zero),
            URem => (Op::Urem, Fill::Zero),
            SDiv => (Op::Sdiv, Fill::Sign),
            SRem => (Op::Srem, Fill::Sign),
            Shl => (Op::Ishl, Fill::Any),
            LShr => (Op::Ushr, Fill::Zero),
            AShr => (Op::Sshr, Fill::Sign),
            Rotl if width == ty.bits() && self.terms.is_static(b) => {
                let b = self.terms.resize(b, 8, false);
                let b = self.terms.neg(b);
                return self.binary(Rotr, a, b, ty);
            }
            Rotl if width == ty.bits() => (Op::Rotl, Fill::Any),
            Rotr if width == ty.bits() => (Op::Rotr, Fill::Any),
            _ => return None,
        };
        let shifts = matches!(op, Shl | LShr | AShr | Rotl | Rotr);
        let a = self.value(a, ty, fill)?;
        let b = if shifts { self.count(b, width, ty)? } else { self.value(b, ty, fill)? };
        Some(self.node(ir, ty, &[a, b]))
    }

    /// Two shifts by immediates as the shift and mask that programs have for a bit field.
    fn shifted_field(&mut self, x: ExprId, up: ExprId, down: ExprId) -> Option<ExprId> {
        let width = self.terms[x].width;
        let is_open = |id| self.terms.is_static(id) && self.terms.value(id).is_none();
        (is_open(up) && is_open(down) && ty_of(width, self.widest).is_some()).then_some(())?;
        let [up, down] =
            [up, down].map(|count| self.terms.resize(count, width.ilog2() as u8, false));
        let rises = self.terms.binary(BinaryOp::ULt, down, up);
        self.constraints.push(self.terms.not(rises));
        let low = self.terms.binary(BinaryOp::Sub, down, up);
        let ones = self.terms.constant(u128::MAX, width);
        let (moved, kept) = (
            self.terms.binary(BinaryOp::LShr, x, low),
            self.terms.binary(BinaryOp::LShr, ones, down),
        );
        Some(self.terms.binary(BinaryOp::And, moved, kept))
    }

    fn float(&mut self, op: FloatOp, operands: [ExprId; 3], ty: Ty) -> Option<Value> {
        let from = ty_of(self.terms[operands[0]].width, self.widest)?;
        let (op, count) = match op {
            FloatOp::Add => (Op::Fadd, 2),
            FloatOp::Sub => (Op::Fsub, 2),
            FloatOp::Mul => (Op::Fmul, 2),
            FloatOp::Div => (Op::Fdiv, 2),
            FloatOp::Min => (Op::Fmin, 2),
            FloatOp::Max => (Op::Fmax, 2),
            FloatOp::MulAdd => (Op::Fma, 3),
            FloatOp::Sqrt => (Op::Sqrt, 1),
            FloatOp::Round(Rounding::Up) => (Op::Ceil, 1),
            FloatOp::Round(Rounding::Down) => (Op::Floor, 1),
            FloatOp::Round(Rounding::TowardZero) => (Op::Trunc, 1),
            FloatOp::Round(Rounding::NearestEven) => (Op::Nearest, 1),
            FloatOp::Convert if from < ty => (Op::Fpromote, 1),
            FloatOp::Convert if from > ty => (Op::Fdemote, 1),
            FloatOp::FromSigned => (Op::FcvtFromSint, 1),
            FloatOp::FromUnsigned => (Op::FcvtFromUint, 1),
            FloatOp::ToSigned(Rounding::TowardZero) => (Op::FcvtToSintSat, 1),
            FloatOp::ToUnsigned(Rounding::TowardZero) => (Op::FcvtToUintSat, 1),
            _ => return None,
        };
        let operands = operands[..count].iter().map(|&a| self.value(a, from, Fill::Any));
        let operands: Vec<Value> = operands.collect::<Option<_>>()?;
        Some(self.node(op, ty, &operands))
    }

    pub fn comparison(&mut self, Comparison { op, a, b }: Comparison) -> Option<Value> {
        let ty = if self.terms[a].width <= 32 { self.word.narrowest() } else { Ty::I64 };
        let signed = matches!(op, Op::Icmp(Cond::Slt | Cond::Sge));
        let fill = if signed { Fill::Sign } else { Fill::Zero };
        if self.terms[a].width > ty.bits() {
            return None;
        }
        let ordered = matches!(op, Op::Icmp(cond) if !matches!(cond, Cond::Eq | Cond::Ne));
        if ordered && self.terms.is_static(a) && self.terms.value(a).is_none() {
            // `k < x` is `x >= k + 1`, as programs have it, unless that wraps.
            let k = self.terms.resize(a, ty.bits(), signed);
            let greatest = u128::from(ty.mask() >> u8::from(signed));
            let wraps = self.terms.with_constant(BinaryOp::Eq, k, greatest);
            let fits = self.terms.not(wraps);
            self.constraints.extend(self.terms.value(fits).is_none().then_some(fits));
            let next = self.terms.with_constant(BinaryOp::Add, k, 1);
            let operands = [self.value(b, ty, fill)?, self.constant(next, ty, fill)];
            return Some(self.node(op.inverse()?, ty.narrowest(), &operands));
        }
        let operands = [self.value(a, ty, fill)?, self.value(b, ty, fill)?];
        Some(self.node(op, ty.narrowest(), &operands))
    }

    /// The comparison that agrees with the bit `id` on all samples, however that is computed.
    pub fn recognise(&mut self, id: ExprId) -> Option<Comparison> {
        let samples =
            self.samples.get_or_insert_with(|| Samples::new(&self.terms, &self.constraints));
        recognise(&mut self.terms, samples, id, self.widest)
    }

    /// An `Icmp` or `Fcmp` that holds when the bit `id` is set.
    pub fn condition(&mut self, id: ExprId) -> Option<Value> {
        let compare = |cond, a, b| Comparison { op: Op::Icmp(cond), a, b };
        // A test of a difference is left to `recognise`, which finds the operands behind it.
        let is_plain = |a: ExprId| {
            self.terms[a].width <= self.word.bits()
                && self.terms[a].width > 1
                && !matches!(self.terms[a].expr, Expr::Binary(BinaryOp::Sub | BinaryOp::Xor, ..))
        };
        let comparison = match self.terms[id].expr {
            Expr::Param(FLAGS_PARAM) => {
                let ty = self.word.narrowest();
                let flag = self.builder.node(Op::Param, ty, &[], FLAGS_PARAM.into());
                let zero = self.builder.constant(ty, 0);
                return Some(self.node(Op::Icmp(Cond::Ne), ty, &[flag, zero]));
            }
            Expr::Unary(UnaryOp::Not, a) => {
                let opposite = self.condition(a)?;
                let node = self.builder[opposite];
                return Some(self.node(node.op.inverse()?, node.ty, &node.args[..2]));
            }
            Expr::Binary(BinaryOp::Eq, a, b) if is_plain(a) => compare(Cond::Eq, a, b),
            Expr::Binary(BinaryOp::ULt, a, b) if is_plain(a) => compare(Cond::Ult, a, b),
            Expr::Binary(BinaryOp::SLt, a, b) if is_plain(a) => compare(Cond::Slt, a, b),
            _ => match self.recognise(id) {
                Some(comparison) => comparison,
                None => self.bit_test(id)?,
            },
        };
        self.comparison(comparison).filter(|&value| self.builder[value].op.is_comparison())
    }

    /// A single bit of a value, as a comparison of the masked value with zero.
    fn bit_test(&mut self, id: ExprId) -> Option<Comparison> {
        let Expr::Slice(a, low) = self.terms[id].expr else { return None };
        let one = self.terms.constant(1 << low, self.terms[a].width);
        let (a, bit) = match self.terms[a].expr {
            Expr::Binary(BinaryOp::LShr | BinaryOp::AShr, a, n)
                if low == 0 && self.terms.is_static(n) =>
            {
                (a, self.terms.binary(BinaryOp::Shl, one, n))
            }
            _ => (a, one),
        };
        let a = self.terms.binary(BinaryOp::And, a, bit);
        Some(Comparison {
            op: Op::Icmp(Cond::Ne),
            a,
            b: self.terms.constant(0, self.terms[a].width),
        })
    }
}
