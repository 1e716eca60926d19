//! Micro-operations on values, as CLIF.
//!
//! Cranelift's optimiser would double the time that compiling takes. What matters of it is done here:
//! constants are folded, a value that fits in 32 bits is held so, and masks that clear nothing are dropped.

use crate::uop::{Code, Reference};
use ccgen_model::{BinaryOp, FloatOp, UnaryOp};
use cranelift_codegen::cursor::FuncCursor;
use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::types::{F32, F64, I32, I64};
use cranelift_codegen::ir::{InstBuilder, MemFlagsData, Type, Value};

const ALL: u64 = u64::MAX;
pub const LOW_HALF: u64 = u32::MAX as u64;

/// A 64-bit value.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Term {
    Const(u64),
    /// An `i64`, or an `i32` with zeros above it. No bit is set outside `bits`.
    Computed {
        value: Value,
        bits: u64,
    },
}

impl Term {
    pub fn bits(self) -> u64 {
        let (Self::Const(bits) | Self::Computed { bits, .. }) = self;
        bits
    }
}

/// The narrower type that holds these bits.
pub fn type_for(bits: u64) -> Type {
    if bits <= LOW_HALF { I32 } else { I64 }
}

fn all_of(ty: Type) -> u64 {
    ALL >> (64 - ty.bits())
}

/// Writes at the end of a block of a function.
pub struct Builder<'f> {
    pub cursor: FuncCursor<'f>,
}

impl Builder<'_> {
    pub fn constant(&mut self, ty: Type, value: u64) -> Value {
        self.cursor.ins().iconst(ty, (value & all_of(ty)) as i64)
    }

    fn type_of(&self, value: Value) -> Type {
        self.cursor.func.dfg.value_type(value)
    }

    /// As many of the low bits of a term as `ty` has.
    pub fn value(&mut self, ty: Type, term: Term) -> Value {
        match term {
            Term::Const(constant) => self.constant(ty, constant),
            Term::Computed { value, .. } if self.type_of(value) == ty => value,
            Term::Computed { value, .. } if ty == I64 => self.cursor.ins().uextend(ty, value),
            Term::Computed { value, .. } => self.cursor.ins().ireduce(ty, value),
        }
    }

    /// An `i32` or an `i64` of which nothing is known.
    pub fn term(&self, value: Value) -> Term {
        Term::Computed { value, bits: all_of(self.type_of(value)) }
    }

    pub fn masked(&mut self, term: Term, mask: u64) -> Term {
        let bits = term.bits() & mask;
        if bits == term.bits() {
            return term;
        }
        if bits == 0 || matches!(term, Term::Const(_)) {
            return Term::Const(bits);
        }
        let ty = type_for(bits);
        let mut value = self.value(ty, term);
        if term.bits() & all_of(ty) != bits {
            let mask = self.constant(ty, mask);
            value = self.cursor.ins().band(value, mask);
        }
        Term::Computed { value, bits }
    }

    /// What [`Code::compute`] gives, masked.
    pub fn compute(&mut self, code: Code, a: Term, b: Term, extra: u8, mask: u64) -> Term {
        use {Code::*, Term::Const};
        let result = match (code, a, b) {
            (_, Const(a), Const(b)) => Const(code.compute(a, b, extra)),
            (Add | Sub | Or | Xor | Shl | LShr, _, Const(0)) => a,
            (Add | Or | Xor, Const(0), _) => b,
            (Add | Sub | Mul | And | Or | Xor, ..) => self.modular(code, a, b, mask),
            (AddSigned32, ..) => {
                let sum = self.compute(Add, a, b, 0, LOW_HALF);
                self.extended(sum, mask)
            }
            (Shl | LShr, ..) => self.shift(code, a, b, mask),
            (AShr, ..) => self.shift_signed(a, b, extra, mask),
            (Rotr, ..) if extra > 0 => {
                let back = self.compute(Sub, Const(64 - u64::from(extra)), b, 0, 63);
                let low = self.compute(LShr, a, b, 0, ALL);
                let high = self.compute(Shl, a, back, 0, ALL);
                self.compute(Or, low, high, 0, mask)
            }
            (Rotr | Rotr32, ..) => {
                let a = self.value(if code == Rotr { I64 } else { I32 }, a);
                let count = self.value(I32, b);
                let rotated = self.cursor.ins().rotr(a, count);
                self.term(rotated)
            }
            (MulHigh, ..) => {
                let [a, b] = [a, b].map(|term| self.value(I64, term));
                let product = self.cursor.ins().umulhi(a, b);
                self.term(product)
            }
            (UDiv, ..) => self.divide(a, b, mask),
            (Eq | ULt | SLt, ..) => {
                let holds = self.compare(code, a, b, extra, true);
                self.flag(holds)
            }
            (Swap, ..) => {
                let ty = if extra >= 32 { I32 } else { I64 };
                let a = self.value(ty, a);
                let swapped = self.cursor.ins().bswap(a);
                let unused = u64::from(extra) % u64::from(ty.bits());
                self.compute(LShr, self.term(swapped), Const(unused), 0, mask)
            }
            _ => unreachable!("{code:?} is not a function of two values"),
        };
        self.masked(result, mask)
    }

    /// An operation in which the low bits of the result depend on no higher bits.
    fn modular(&mut self, code: Code, a: Term, b: Term, mask: u64) -> Term {
        let bits = match code {
            Code::And => a.bits() & b.bits(),
            Code::Or | Code::Xor => a.bits() | b.bits(),
            _ => ALL,
        };
        let ty = type_for(bits & mask);
        let [a, b] = [a, b].map(|term| self.value(ty, term));
        let ins = self.cursor.ins();
        let value = match code {
            Code::Add => ins.iadd(a, b),
            Code::Sub => ins.isub(a, b),
            Code::Mul => ins.imul(a, b),
            Code::And => ins.band(a, b),
            Code::Or => ins.bor(a, b),
            _ => ins.bxor(a, b),
        };
        Term::Computed { value, bits: bits & all_of(ty) }
    }

    fn shift(&mut self, code: Code, a: Term, count: Term, mask: u64) -> Term {
        let needed = if code == Code::Shl { mask } else { a.bits() };
        let ty = if count.bits() < 32 { type_for(needed) } else { I64 };
        let bits = match count {
            Term::Const(count) => code.compute(a.bits(), count, 0),
            Term::Computed { .. } => ALL,
        };
        let (a, count) = (self.value(ty, a), self.value(I32, count));
        let ins = self.cursor.ins();
        let value = if code == Code::Shl { ins.ishl(a, count) } else { ins.ushr(a, count) };
        Term::Computed { value, bits: bits & all_of(ty) }
    }

    fn shift_signed(&mut self, a: Term, count: Term, unused: u8, mask: u64) -> Term {
        let (ty, unused) = match unused.checked_sub(32) {
            Some(unused) if count.bits() < (32 - unused).into() => (I32, unused),
            _ => (I64, unused),
        };
        let unused = Term::Const(unused.into());
        let top = self.compute(Code::Shl, a, unused, 0, all_of(ty));
        let count = self.compute(Code::Add, count, unused, 0, LOW_HALF);
        let mut value = self.value(ty, top);
        if count != Term::Const(0) {
            let count = self.value(I32, count);
            value = self.cursor.ins().sshr(value, count);
        }
        if ty == I32 { self.extended(self.term(value), mask) } else { self.term(value) }
    }

    /// Extends the sign of the low half, if `mask` keeps any of the high one.
    fn extended(&mut self, term: Term, mask: u64) -> Term {
        if mask <= LOW_HALF {
            return term;
        }
        let low = self.value(I32, term);
        let whole = self.cursor.ins().sextend(I64, low);
        self.term(whole)
    }

    fn divide(&mut self, a: Term, b: Term, mask: u64) -> Term {
        let by_zero = self.compute(Code::Eq, b, Term::Const(0), 0, 1);
        let b = self.compute(Code::Or, b, by_zero, 0, ALL);
        let ty = type_for(a.bits() | b.bits());
        let [a, b] = [a, b].map(|term| self.value(ty, term));
        let quotient = self.cursor.ins().udiv(a, b);
        self.select(by_zero, Term::Const(mask), self.term(quotient))
    }

    /// Whether a comparison gives `wanted`, as an `i8`.
    pub fn compare(&mut self, code: Code, a: Term, b: Term, unused: u8, wanted: bool) -> Value {
        let (bits, signed) = (a.bits() | b.bits(), code == Code::SLt);
        let (ty, unused) = match unused.checked_sub(32) {
            _ if !signed && bits.leading_zeros() >= unused.into() => (type_for(bits), 0),
            Some(unused) => (I32, unused),
            None => (I64, unused),
        };
        let [a, b] = [a, b].map(|term| {
            let top = match unused {
                0 => term,
                _ => self.compute(Code::Shl, term, Term::Const(unused.into()), 0, all_of(ty)),
            };
            self.value(ty, top)
        });
        let condition = match (code, wanted) {
            (Code::Eq, true) => IntCC::Equal,
            (Code::Eq, false) => IntCC::NotEqual,
            (Code::ULt, true) => IntCC::UnsignedLessThan,
            (Code::ULt, false) => IntCC::UnsignedGreaterThanOrEqual,
            (_, true) => IntCC::SignedLessThan,
            (_, false) => IntCC::SignedGreaterThanOrEqual,
        };
        self.cursor.ins().icmp(condition, a, b)
    }

    fn flag(&mut self, holds: Value) -> Term {
        Term::Computed { value: self.cursor.ins().uextend(I32, holds), bits: 1 }
    }

    pub fn select(&mut self, condition: Term, yes: Term, no: Term) -> Term {
        let condition = match condition {
            Term::Const(0) => return no,
            Term::Const(_) => return yes,
            Term::Computed { value, .. } => value,
        };
        let bits = yes.bits() | no.bits();
        let [yes, no] = [yes, no].map(|term| self.value(type_for(bits), term));
        Term::Computed { value: self.cursor.ins().select(condition, yes, no), bits }
    }

    /// What [`Uop::shifted`](crate::uop::Uop::shifted) gives.
    pub fn shifted(&mut self, b: Term, rotation: u8, mask: u64) -> Term {
        let rotation = u64::from(rotation) % 64;
        let (code, count) = match ALL >> rotation {
            below if mask & !below == 0 => (Code::LShr, rotation),
            below if mask & below == 0 => (Code::Shl, 64 - rotation),
            _ => (Code::Rotr, rotation),
        };
        self.compute(code, b, Term::Const(count), 0, mask)
    }

    /// What [`Reference::compute`] gives, for the operations that hosts have.
    pub fn reference(&mut self, reference: Reference, [a, b, c, _]: [Term; 4]) -> Option<Term> {
        let integer = |width: u8| Type::int(width.into()).filter(|ty| [I32, I64].contains(ty));
        match reference {
            Reference::Unary { op, width, high: false } => {
                let a = self.value(integer(width)?, a);
                let value = match op {
                    UnaryOp::LeadingZeros => self.cursor.ins().clz(a),
                    UnaryOp::TrailingZeros => self.cursor.ins().ctz(a),
                    UnaryOp::CountOnes => self.cursor.ins().popcnt(a),
                    _ => return None,
                };
                Some(Term::Computed { value, bits: 0x7f })
            }
            Reference::Binary {
                op: op @ (BinaryOp::SDiv | BinaryOp::SRem),
                width,
                high: false,
            } => Some(self.divide_signed(op, integer(width)?, a, c)),
            Reference::Float { op, from, .. } => self.float(op, integer(from)?, a, b),
            _ => None,
        }
    }

    /// Divides the magnitudes, so that nothing can trap on the host.
    fn divide_signed(&mut self, op: BinaryOp, ty: Type, a: Term, b: Term) -> Term {
        let (mask, top) = (all_of(ty), Term::Const((ty.bits() - 1).into()));
        let [sign_a, sign_b] =
            [a, b].map(|term| self.compute(Code::AShr, term, top, 64 - ty.bits() as u8, mask));
        let negated_if = |this: &mut Self, term, sign| {
            let flipped = this.compute(Code::Xor, term, sign, 0, mask);
            this.compute(Code::Sub, flipped, sign, 0, mask)
        };
        let (a, b) = (negated_if(self, a, sign_a), negated_if(self, b, sign_b));
        let quotient = self.compute(Code::UDiv, a, b, 0, mask);
        if op == BinaryOp::SDiv {
            let sign = self.compute(Code::Xor, sign_a, sign_b, 0, mask);
            return negated_if(self, quotient, sign);
        }
        let product = self.compute(Code::Mul, quotient, b, 0, mask);
        let remainder = self.compute(Code::Sub, a, product, 0, mask);
        negated_if(self, remainder, sign_a)
    }

    fn float(&mut self, op: FloatOp, ty: Type, a: Term, b: Term) -> Option<Term> {
        let (float, nan) = if ty == I32 { (F32, 0x7fc0_0000) } else { (F64, 0x7ff8 << 48) };
        let [a, b] = [a, b].map(|term| {
            let bits = self.value(ty, term);
            self.cursor.ins().bitcast(float, MemFlagsData::new(), bits)
        });
        let ins = self.cursor.ins();
        let result = match op {
            FloatOp::Add => ins.fadd(a, b),
            FloatOp::Sub => ins.fsub(a, b),
            FloatOp::Mul => ins.fmul(a, b),
            FloatOp::Div => ins.fdiv(a, b),
            FloatOp::Sqrt => ins.sqrt(a),
            FloatOp::Eq => ins.fcmp(FloatCC::Equal, a, b),
            FloatOp::Lt => ins.fcmp(FloatCC::LessThan, a, b),
            FloatOp::Le => ins.fcmp(FloatCC::LessThanOrEqual, a, b),
            _ => return None,
        };
        if self.type_of(result) != float {
            return Some(self.flag(result));
        }
        // The model has one NaN, and hosts differ in theirs.
        let is_nan = self.cursor.ins().fcmp(FloatCC::Unordered, result, result);
        let is_nan = self.flag(is_nan);
        let bits = self.cursor.ins().bitcast(ty, MemFlagsData::new(), result);
        Some(self.select(is_nan, Term::Const(nan), self.term(bits)))
    }
}
