//! Integer instructions.

mod division;
mod product;
mod reciprocal;

pub(super) use division::Division;

use super::{MOST_PARTS, Parts, Translator};
use crate::Reason;
use ccgen_ir::Op::{self, *};
use ccgen_ir::{Cond, Ty, Value};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{self as clif, Opcode, Type, types};
use smallvec::smallvec;

impl Translator<'_> {
    /// Translates an integer instruction with one result. Gives `None` for any other.
    pub(super) fn integer(
        &mut self,
        opcode: Opcode,
        ty: Type,
        args: &[clif::Value],
    ) -> Result<Option<Parts>, Reason> {
        let Some(&first) = args.first().filter(|_| ty != types::INVALID) else { return Ok(None) };
        let (from, x) = (self.type_of(first), self.get(first));
        let [y, z] = [1, 2].map(|n| args.get(n).map_or(Parts::new(), |&arg| self.get(arg)));
        Ok(Some(match opcode {
            Opcode::Udiv => self.divide(Udiv, ty, args)?,
            Opcode::Sdiv => self.divide(Sdiv, ty, args)?,
            Opcode::Urem => self.divide(Urem, ty, args)?,
            Opcode::Srem => self.divide(Srem, ty, args)?,
            Opcode::Bmask => self.mask(first, ty),
            // A branch would let the processor run ahead with the wrong value.
            Opcode::SelectSpectreGuard if !self.context.legality.has_select() => {
                let mask = self.mask(first, ty.as_int());
                self.blend(&mask, &y, &z)
            }
            Opcode::Select if self.is_double(ty) => {
                let condition = self.truth(first);
                self.select_double(condition, &y, &z)
            }
            Opcode::Select | Opcode::SelectSpectreGuard => {
                let condition = self.truth(first);
                self.select(condition, &y, &z)
            }
            _ => return self.integer_of_parts(opcode, ty, from, [&x, &y, &z]),
        }))
    }

    /// The same, for an instruction that needs only its operands' parts. The first has the type `from`.
    pub(super) fn integer_of_parts(
        &mut self,
        opcode: Opcode,
        ty: Type,
        from: Type,
        [x, y, z]: [&[Value]; 3],
    ) -> Result<Option<Parts>, Reason> {
        Ok(Some(match opcode {
            Opcode::Iadd => self.sum(Iadd, x, y),
            Opcode::Isub => self.sum(Isub, x, y),
            Opcode::Ineg => self.negated(ty, x),
            Opcode::Imul => self.multiply(ty, x, y)?,
            Opcode::Umulhi | Opcode::Smulhi => {
                self.high_half(ty, x, y, opcode == Opcode::Smulhi)?
            }
            Opcode::Band => self.each(Band, x, y),
            Opcode::Bor => self.each(Bor, x, y),
            Opcode::Bxor => self.each(Bxor, x, y),
            Opcode::Bnot => x.iter().map(|&part| self.with(Bxor, part, !0)).collect(),
            Opcode::Ishl => self.shift(Ishl, ty, x, y[0]),
            Opcode::Ushr => self.shift(Ushr, ty, x, y[0]),
            Opcode::Sshr => self.shift(Sshr, ty, x, y[0]),
            Opcode::Rotl => self.shift(Rotl, ty, x, y[0]),
            Opcode::Rotr => self.shift(Rotr, ty, x, y[0]),
            Opcode::Smin => self.extreme(Smin, IntCC::SignedLessThan, ty, x, y),
            Opcode::Smax => self.extreme(Smax, IntCC::SignedGreaterThan, ty, x, y),
            Opcode::Umin => self.extreme(Umin, IntCC::UnsignedLessThan, ty, x, y),
            Opcode::Umax => self.extreme(Umax, IntCC::UnsignedGreaterThan, ty, x, y),
            Opcode::Iabs => self.magnitude(ty, x),
            Opcode::Clz => self.count(Clz, ty, x),
            Opcode::Ctz => self.count(Ctz, ty, x),
            Opcode::Cls => self.count(Cls, ty, x),
            Opcode::Popcnt => self.count(Popcnt, ty, x),
            Opcode::Bswap => self.reversed(Bswap, ty, x),
            Opcode::Bitrev => self.reversed(Bitrev, ty, x),
            Opcode::Uextend | Opcode::Ireduce => self.convert(from, x, ty, false),
            Opcode::Sextend => self.convert(from, x, ty, true),
            Opcode::Iconcat => self.joined(from, ty, x, y),
            Opcode::Bitselect => self.blend(x, y, z),
            _ => return Ok(None),
        }))
    }

    fn negated(&mut self, ty: Type, x: &[Value]) -> Parts {
        let zero = self.constant(ty, 0);
        self.sum(Isub, &zero, x)
    }

    fn mask(&mut self, condition: clif::Value, ty: Type) -> Parts {
        let truth = self.truth(condition);
        self.mask_of(truth, ty)
    }

    /// All ones if `truth`, which is 0 or 1, holds.
    pub(super) fn mask_of(&mut self, truth: Value, ty: Type) -> Parts {
        let (part, count) = self.split(ty);
        let (zero, bit) = (self.number(part, 0), self.resize(truth, part, false));
        smallvec![self.op(Isub, zero, bit); count]
    }

    fn blend(&mut self, mask: &[Value], set: &[Value], clear: &[Value]) -> Parts {
        let differing = self.each(Bxor, set, clear);
        let changes = self.each(Band, &differing, mask);
        self.each(Bxor, clear, &changes)
    }

    pub(super) fn extreme(
        &mut self,
        op: Op,
        first_if: IntCC,
        ty: Type,
        x: &[Value],
        y: &[Value],
    ) -> Parts {
        if x.len() > 1 {
            let condition = self.compare(first_if, ty, x, y);
            return self.select(condition, x, y);
        }
        let [x, y] = [x, y].map(|parts| self.extended(ty, parts, matches!(op, Smin | Smax))[0]);
        smallvec![self.op(op, x, y)]
    }

    fn magnitude(&mut self, ty: Type, x: &[Value]) -> Parts {
        let x = self.extended(ty, x, true);
        if let [x] = x[..] {
            return smallvec![self.unary(Iabs, x)];
        }
        let (negated, is_negative) =
            (self.negated(ty, &x), self.with(Icmp(Cond::Slt), x[x.len() - 1], 0));
        self.select(is_negative, &negated, &x)
    }

    fn count(&mut self, op: Op, ty: Type, x: &[Value]) -> Parts {
        let (part, unused) = (self.ty(x[0]), u64::from(self.unused_bits(ty)));
        let x = self.extended(ty, x, op == Cls);
        let count = match op {
            Popcnt => x.iter().fold(self.number(part, 0), |total, &part| {
                let count = self.unary(Popcnt, part);
                self.op(Iadd, total, count)
            }),
            Ctz if unused > 0 => {
                let stopped = self.with(Bor, x[0], 1 << ty.bits());
                self.unary(Ctz, stopped)
            }
            Cls if x.len() > 1 => {
                let sign = self.sign_of(&x);
                let positive = self.each(Bxor, &x, &[sign; MOST_PARTS]);
                let zeros = self.zeros(Clz, &positive);
                self.with(Isub, zeros, 1)
            }
            _ => {
                let count = self.zeros(op, &x);
                self.with(Isub, count, unused)
            }
        };
        let mut parts = self.constant(ty, 0);
        parts[0] = count;
        parts
    }

    /// The bytes or the bits in reverse order.
    pub(super) fn reversed(&mut self, op: Op, ty: Type, x: &[Value]) -> Parts {
        match (op, ty.bits()) {
            (Bswap, 8) => Parts::from_slice(x),
            (Bswap, 16) if self.is_small() => smallvec![self.unary(Bswap, x[0])],
            (Bswap, 16) if self.context.machine.coverage.swaps_halves => {
                let swapped = self.unary(Bswap, x[0]);
                smallvec![self.with(Rotr, swapped, 16)]
            }
            (Bswap, 16) if !self.context.legality.covers(Bswap, Ty::I32) => {
                let eight = self.number(Ty::I32, 8);
                self.shift(Rotr, ty, x, eight)
            }
            _ => (x.iter().rev().map(|&part| {
                let reversed = self.unary(op, part);
                self.with(Ushr, reversed, self.unused_bits(ty).into())
            }))
            .collect(),
        }
    }

    fn joined(&mut self, half: Type, ty: Type, low: &[Value], high: &[Value]) -> Parts {
        if self.split(ty).1 > 1 {
            return low.iter().chain(high).copied().collect();
        }
        let [low, high] = [low, high].map(|parts| self.convert(half, parts, ty, false)[0]);
        let high = self.with(Ishl, high, half.bits().into());
        smallvec![self.op(Bor, low, high)]
    }

    pub(super) fn halves(&mut self, value: clif::Value) -> [Parts; 2] {
        let (parts, bits) = (self.get(value), self.type_of(value).bits());
        let [whole] = parts[..] else {
            let (low, high) = parts.split_at(parts.len() / 2);
            return [low.into(), high.into()];
        };
        let high = self.with(Ushr, whole, (bits / 2).into());
        [whole, high].map(|half| smallvec![self.resize(half, self.narrowest, false)])
    }

    /// The result of an instruction that reports overflow, and the report.
    pub(super) fn overflowing(
        &mut self,
        opcode: Opcode,
        ty: Type,
        args: &[clif::Value],
    ) -> Result<(Parts, Value), Reason> {
        use Opcode as O;
        let signed = matches!(opcode, O::SaddOverflow | O::SsubOverflow | O::SmulOverflow)
            || matches!(opcode, O::SaddOverflowCin | O::SsubOverflowBin);
        let op = match opcode {
            O::UmulOverflow | O::SmulOverflow => Imul,
            O::UaddOverflow | O::SaddOverflow | O::UaddOverflowCin | O::SaddOverflowCin => Iadd,
            _ => Isub,
        };
        let carry = args.get(2).map(|&carry| match *self.parts_of(carry) {
            [carry] if self.program.graph[carry].op.is_link() => carry,
            _ => self.truth(carry),
        });
        let (x, y) = (self.get(args[0]), self.get(args[1]));
        match op {
            Imul => self.overflowing_product(signed, ty, &x, &y),
            _ => Ok(self.overflowing_sum(op, signed, ty, &x, &y, carry)),
        }
    }

    /// A sum or a difference, and whether it overflows.
    pub(super) fn overflowing_sum(
        &mut self,
        op: Op,
        signed: bool,
        ty: Type,
        x: &[Value],
        y: &[Value],
        carry: Option<Value>,
    ) -> (Parts, Value) {
        let [x, y] = [x, y].map(|parts| self.extended(ty, parts, signed));
        let carry = carry.unwrap_or_else(|| self.number(self.narrowest, 0));
        let carry = self.resize(carry, self.ty(x[0]), false);
        let (result, carry) = self.sum_with_carry(op, &x, &y, carry);
        let overflow = if self.unused_bits(ty) > 0 {
            let cut = self.extended(ty, &result, signed);
            self.op(Icmp(Cond::Ne), result[0], cut[0])
        } else if signed {
            let [x, y, total] = [&x, &y, &result].map(|parts| parts[parts.len() - 1]);
            let changed = self.op(Bxor, x, total);
            let could = self.op(Bxor, y, if op == Iadd { total } else { x });
            let both = self.op(Band, changed, could);
            self.with(Icmp(Cond::Slt), both, 0)
        } else {
            self.resize(carry, self.narrowest, false)
        };
        (result, overflow)
    }
}
