//! Float instructions. Those on more than any register holds are calls of helpers.

use super::{Parts, Translator};
use crate::Reason;
use crate::helpers::Helper;
use ccgen_ir::Op::{self, *};
use ccgen_ir::{Cond, FloatCond, Value};
use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::{self as clif, Opcode, TrapCode, Type, types};
use smallvec::{SmallVec, smallvec};

/// The bits of the float `2^power`, or of infinity if the format has no such number.
fn power_of_two(ty: Type, power: u32) -> u128 {
    let (bias, fraction) = if ty == types::F32 { (127, 23) } else { (1023, 52) };
    u128::from(bias + power.min(bias + 1)) << fraction
}

impl Translator<'_> {
    /// Translates a float instruction other than a comparison. Gives `None` for any other.
    pub(super) fn float(
        &mut self,
        opcode: Opcode,
        ty: Type,
        args: &[clif::Value],
    ) -> Result<Option<Parts>, Reason> {
        let operands: SmallVec<[Parts; 3]> = args.iter().map(|&arg| self.get(arg)).collect();
        let Some(from) = args.first().map(|&arg| self.type_of(arg)) else { return Ok(None) };
        self.float_of_parts(opcode, ty, from, &operands)
    }

    /// The same, for operands whose first has the type `from`.
    pub(super) fn float_of_parts(
        &mut self,
        opcode: Opcode,
        ty: Type,
        from: Type,
        operands: &[Parts],
    ) -> Result<Option<Parts>, Reason> {
        let op = match opcode {
            Opcode::Fadd => Fadd,
            Opcode::Fsub => Fsub,
            Opcode::Fmul => Fmul,
            Opcode::Fdiv => Fdiv,
            Opcode::Sqrt => Sqrt,
            Opcode::Fma => Fma,
            Opcode::Fmin => Fmin,
            Opcode::Fmax => Fmax,
            Opcode::Ceil => Ceil,
            Opcode::Floor => Floor,
            Opcode::Trunc => Trunc,
            Opcode::Nearest => Nearest,
            Opcode::Fpromote => Fpromote,
            Opcode::Fdemote => Fdemote,
            Opcode::Fneg | Opcode::Fabs | Opcode::Fcopysign => {
                let op = if opcode == Opcode::Fneg { Fneg } else { Fabs };
                let whole = (operands.len() == 1).then(|| self.on_doubles(op, ty, ty, operands));
                return Ok(Some(
                    whole.flatten().unwrap_or_else(|| self.change_sign(opcode, operands)),
                ));
            }
            Opcode::FcvtFromSint | Opcode::FcvtFromUint => {
                let signed = opcode == Opcode::FcvtFromSint;
                let (op, x) = (if signed { FcvtFromSint } else { FcvtFromUint }, &operands[0]);
                let extended = match from.bits() {
                    ..32 => self.convert(from, x, types::I32, signed),
                    _ => x.clone(),
                };
                return self.float_operation(op, ty, from, &[extended]).map(Some);
            }
            Opcode::FcvtToSint
            | Opcode::FcvtToUint
            | Opcode::FcvtToSintSat
            | Opcode::FcvtToUintSat => {
                let signed = matches!(opcode, Opcode::FcvtToSint | Opcode::FcvtToSintSat);
                let traps = matches!(opcode, Opcode::FcvtToSint | Opcode::FcvtToUint);
                if ty == types::I128 {
                    return self.widest_integer(from, operands, signed, traps).map(Some);
                }
                if traps {
                    self.check_range(from, &operands[0], ty, signed);
                }
                let op = if signed { FcvtToSintSat } else { FcvtToUintSat };
                let value = self.float_operation(op, ty, from, operands)?;
                let value = if traps { value } else { self.saturated(ty, value, signed) };
                return Ok(Some(value[..self.split(ty).1].into()));
            }
            _ => return Ok(None),
        };
        self.float_operation(op, ty, from, operands).map(Some)
    }

    fn float_operation(
        &mut self,
        op: Op,
        ty: Type,
        from: Type,
        operands: &[Parts],
    ) -> Result<Parts, Reason> {
        if let Some(result) = self.on_doubles(op, ty, from, operands) {
            return Ok(result);
        }
        let (part, count) = self.split(ty);
        let is_wide = count > 1 || operands[0].len() > 1;
        match Helper::for_operation(op, ty.bits().max(32), from.bits().max(32)).filter(|_| is_wide)
        {
            Some(helper) => self.call_helper(helper, operands),
            None => {
                let operands: Parts = operands.iter().map(|parts| parts[0]).collect();
                Ok(smallvec![self.node(op, part, &operands)])
            }
        }
    }

    /// No upstream back end converts to `i128`, so this does what Cranelift's interpreter does and
    /// its tests expect: every form stops at the ends of the signed range.
    fn widest_integer(
        &mut self,
        from: Type,
        operands: &[Parts],
        signed: bool,
        traps: bool,
    ) -> Result<Parts, Reason> {
        if traps {
            let is_nan = self.is_nan(from, &operands[0]);
            self.trap_if(is_nan, TrapCode::BAD_CONVERSION_TO_INTEGER);
        }
        let value = self.float_operation(FcvtToSintSat, types::I128, from, operands)?;
        if signed {
            return Ok(value);
        }
        let is_negative = self.with(Icmp(Cond::Slt), value[value.len() - 1], 0);
        if traps {
            self.trap_if(is_negative, TrapCode::INTEGER_OVERFLOW);
            return Ok(value);
        }
        let zero = self.constant(types::I128, 0);
        Ok(self.select(is_negative, &zero, &value))
    }

    fn is_nan(&mut self, ty: Type, x: &[Value]) -> Value {
        let [mask, infinity] = [(1 << (ty.bits() - 1)) - 1, power_of_two(ty, 1024)]
            .map(|bits| self.constant(ty, bits));
        let magnitude = self.each(Band, x, &mask);
        self.compare(IntCC::UnsignedGreaterThan, ty.as_int(), &magnitude, &infinity)
    }

    fn saturated(&mut self, ty: Type, value: Parts, signed: bool) -> Parts {
        match ty.bits() {
            32.. => value,
            bits if value.len() > 1 => {
                let most = self.constant(types::I32, (1 << (bits - u32::from(signed))) - 1);
                if !signed {
                    return self.extreme(Umin, IntCC::UnsignedLessThan, types::I32, &value, &most);
                }
                let least = self.constant(types::I32, !0 << (bits - 1));
                let lowered = self.extreme(Smin, IntCC::SignedLessThan, types::I32, &value, &most);
                self.extreme(Smax, IntCC::SignedGreaterThan, types::I32, &lowered, &least)
            }
            bits if signed => {
                let lowered = self.with(Smin, value[0], (1 << (bits - 1)) - 1);
                smallvec![self.with(Smax, lowered, !0 << (bits - 1))]
            }
            bits => smallvec![self.with(Umin, value[0], (1 << bits) - 1)],
        }
    }

    fn change_sign(&mut self, opcode: Opcode, operands: &[Parts]) -> Parts {
        let mut parts = operands[0].clone();
        let (top, is_whole) = (parts.len() - 1, parts.len() == 1);
        let sign = 1 << (self.ty(parts[top]).bits() - 1);
        parts[top] = match opcode {
            Opcode::Fneg if is_whole => self.unary(Fneg, parts[top]),
            Opcode::Fabs if is_whole => self.unary(Fabs, parts[top]),
            Opcode::Fneg => self.with(Bxor, parts[top], sign),
            Opcode::Fabs => self.with(Band, parts[top], !sign),
            _ => {
                let (magnitude, sign) =
                    (self.with(Band, parts[top], !sign), self.with(Band, operands[1][top], sign));
                self.op(Bor, magnitude, sign)
            }
        };
        parts
    }

    /// Traps unless the float, with its fraction dropped, fits the integer type. Floats of one sign
    /// are ordered as their bits are, so this needs no float operation.
    fn check_range(&mut self, from: Type, x: &[Value], to: Type, signed: bool) {
        let bits = from.as_int();
        let is_at_least = |this: &mut Self, x: &[Value], limit: u128| {
            let limit = this.constant(bits, limit);
            this.compare(IntCC::UnsignedGreaterThanOrEqual, bits, x, &limit)
        };
        let sign = 1u128 << (from.bits() - 1);
        let power = to.bits() - u32::from(signed);
        let limit = power_of_two(from, power);
        // The magnitude of the first negative float that is too small: 1, or `2^power + 1` rounded up.
        let fraction: u32 = if from == types::F32 { 23 } else { 52 };
        let negative_limit = if signed {
            limit + (1 << fraction.saturating_sub(power))
        } else {
            power_of_two(from, 0)
        };
        let mask = self.constant(bits, sign - 1);
        let magnitude = self.each(Band, x, &mask);
        let is_unusual = is_at_least(self, if signed { &magnitude } else { x }, limit);
        self.rarely(is_unusual, &[], 0, |this| {
            let is_nan = this.is_nan(from, x);
            this.trap_if(is_nan, TrapCode::BAD_CONVERSION_TO_INTEGER);
            let is_positive = this.with(Icmp(Cond::Sge), x[x.len() - 1], 0);
            this.trap_if(is_positive, TrapCode::INTEGER_OVERFLOW);
            let is_too_small = is_at_least(this, &magnitude, negative_limit);
            this.trap_if(is_too_small, TrapCode::INTEGER_OVERFLOW);
            Parts::new()
        });
    }

    pub(super) fn compare_floats(
        &mut self,
        cond: FloatCC,
        ty: Type,
        x: Parts,
        y: Parts,
    ) -> Result<Parts, Reason> {
        use FloatCC::*;
        let (cond, swapped, negated) = match cond {
            Equal => (FloatCond::Eq, false, false),
            NotEqual => (FloatCond::Eq, false, true),
            Ordered => (FloatCond::Ord, false, false),
            Unordered => (FloatCond::Ord, false, true),
            OrderedNotEqual => (FloatCond::One, false, false),
            UnorderedOrEqual => (FloatCond::One, false, true),
            LessThan => (FloatCond::Lt, false, false),
            LessThanOrEqual => (FloatCond::Le, false, false),
            GreaterThan => (FloatCond::Lt, true, false),
            GreaterThanOrEqual => (FloatCond::Le, true, false),
            UnorderedOrGreaterThanOrEqual => (FloatCond::Lt, false, true),
            UnorderedOrGreaterThan => (FloatCond::Le, false, true),
            UnorderedOrLessThanOrEqual => (FloatCond::Lt, true, true),
            UnorderedOrLessThan => (FloatCond::Le, true, true),
        };
        let operands = if swapped { [y, x] } else { [x, y] };
        let holds = self.float_operation(Fcmp(cond), types::I32, ty, &operands)?[0];
        if self.program.graph[holds].op == CallResult {
            self.program.graph.assume(holds, ccgen_ir::Known::fitting(self.narrowest, 1, false));
        }
        Ok(smallvec![self.with(Bxor, holds, negated.into())])
    }
}
