//! Arithmetic on one lane at a time, as on any other scalar.

use super::registers::{Condition, Operation};
use super::{VectorId, lane_of};
use crate::Reason;
use crate::translate::{Parts, Translator};
use ccgen_ir::{Op, Ty, Value};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{Opcode, Type, types};

/// The greatest integer of a type, with or without a sign.
fn greatest(ty: Type, signed: bool) -> u128 {
    u128::MAX >> (128 - ty.bits() + u32::from(signed))
}

impl Translator<'_> {
    pub(super) fn by_lanes(&mut self, operation: &Operation) -> Result<Option<VectorId>, Reason> {
        use Opcode::*;
        let (from, to) = (operation.from.lane_type(), operation.to.lane_type());
        let (opcode, count) = (operation.opcode, operation.to.lane_count() as usize);
        let operands =
            Vec::from_iter(operation.operands.iter().map(|&x| self.lanes(x, from.as_int())));
        let (all, none) = (operands.concat(), Parts::new());
        let mut lanes = Vec::with_capacity(count);
        for n in 0..count {
            let lane = match opcode {
                SwidenLow | UwidenLow => Some(self.convert(from, &all[n], to, opcode == SwidenLow)),
                SwidenHigh | UwidenHigh => {
                    Some(self.convert(from, &all[count + n], to, opcode == SwidenHigh))
                }
                Snarrow | Unarrow | Uunarrow => {
                    let fitting =
                        self.clamped(from, &all[n], opcode != Uunarrow, to, opcode == Snarrow);
                    Some(self.convert(from, &fitting, to, false))
                }
                IaddPairwise => Some(self.sum(Op::Iadd, &all[2 * n], &all[2 * n + 1])),
                Fvdemote if n >= all.len() => Some(self.constant(to, 0)),
                Fvdemote => self.float_of_parts(Fdemote, to, from, &all[n..=n])?,
                FvpromoteLow => self.float_of_parts(Fpromote, to, from, &all[n..=n])?,
                _ if all.len() != count * operands.len() => {
                    return Err(Reason::Invalid(format!("`{opcode}` changes the number of lanes")));
                }
                _ => {
                    let lanes = [0, 1, 2].map(|at| operands.get(at).map_or(&none, |it| &it[n]));
                    self.one_lane(operation, lanes)?
                }
            };
            let Some(lane) = lane else { return Ok(None) };
            lanes.push(lane);
        }
        Ok(Some(self.hold_lanes(lane_of(operation.to), lanes)))
    }

    fn one_lane(
        &mut self,
        operation: &Operation,
        [x, y, z]: [&Parts; 3],
    ) -> Result<Option<Parts>, Reason> {
        use Opcode::*;
        let (from, to, opcode) =
            (operation.from.lane_type(), operation.to.lane_type(), operation.opcode);
        let holds = match operation.condition {
            Condition::Integer(cond) => Some(self.compare(cond, from, x, y)),
            Condition::Float(cond) => {
                Some(self.compare_floats(cond, from, x.clone(), y.clone())?[0])
            }
            Condition::None => None,
        };
        Ok(Some(match opcode {
            _ if let Some(holds) = holds => self.mask_of(holds, to),
            UaddSat | UsubSat | SaddSat | SsubSat => self.saturating(opcode, from, x, y),
            AvgRound => self.average(from, x, y),
            SqmulRoundSat => self.fixed_point_product(from, x, y)?,
            Blendv => {
                let zero = self.constant(from, 0);
                let is_set = self.compare(IntCC::SignedLessThan, from.as_int(), x, &zero);
                self.select(is_set, y, z)
            }
            Ishl | Ushr | Sshr | Rotl | Rotr => {
                return self.integer_of_parts(opcode, to, from, [x, &[operation.count], &[]]);
            }
            _ if from.is_float() || to.is_float() => {
                let operands =
                    Vec::from_iter([x, y, z].into_iter().filter(|it| !it.is_empty()).cloned());
                return self.float_of_parts(opcode, to, from, &operands);
            }
            _ => return self.integer_of_parts(opcode, to, from, [x, y, z]),
        }))
    }

    /// The nearest value to `x` that the narrower type `to` has, still as a `ty`.
    fn clamped(&mut self, ty: Type, x: &[Value], signed: bool, to: Type, to_signed: bool) -> Parts {
        let most = self.constant(ty, greatest(to, to_signed));
        if !signed {
            return self.extreme(Op::Umin, IntCC::UnsignedLessThan, ty, x, &most);
        }
        let least = self.constant(ty, if to_signed { !greatest(to, true) } else { 0 });
        let lowered = self.extreme(Op::Smin, IntCC::SignedLessThan, ty, x, &most);
        self.extreme(Op::Smax, IntCC::SignedGreaterThan, ty, &lowered, &least)
    }

    fn saturating(&mut self, opcode: Opcode, ty: Type, x: &[Value], y: &[Value]) -> Parts {
        let op =
            if matches!(opcode, Opcode::UaddSat | Opcode::SaddSat) { Op::Iadd } else { Op::Isub };
        let signed = matches!(opcode, Opcode::SaddSat | Opcode::SsubSat);
        if ty.bits() < 32 {
            let [x, y] = [x, y].map(|it| self.extended(ty, it, signed));
            let exact = self.sum(op, &x, &y);
            return match (signed, op) {
                (true, _) => self.clamped(types::I32, &exact, true, ty, true),
                (_, Op::Iadd) => self.clamped(types::I32, &exact, false, ty, false),
                _ => Parts::from_elem(self.with(Op::Smax, exact[0], 0), 1),
            };
        }
        let (wrapped, overflows) = self.overflowing_sum(op, signed, ty, x, y, None);
        let limit = if signed {
            let (sign, most) = (self.sign_of(x), self.constant(ty, greatest(ty, true)));
            self.each(Op::Bxor, &most, &[sign; 4])
        } else {
            self.constant(ty, if op == Op::Iadd { !0 } else { 0 })
        };
        self.select(overflows, &limit, &wrapped)
    }

    fn average(&mut self, ty: Type, x: &[Value], y: &[Value]) -> Parts {
        let one = self.number(Ty::I32, 1);
        if ty.bits() < 32 {
            let [x, y] = [x, y].map(|it| self.extended(ty, it, false)[0]);
            let sum = self.op(Op::Iadd, x, y);
            let sum = self.op(Op::Iadd, sum, one);
            return Parts::from_elem(self.op(Op::Ushr, sum, one), 1);
        }
        let (either, differing) = (self.each(Op::Bor, x, y), self.each(Op::Bxor, x, y));
        let half = self.shift(Op::Ushr, ty, &differing, one);
        self.sum(Op::Isub, &either, &half)
    }

    fn fixed_point_product(&mut self, ty: Type, x: &[Value], y: &[Value]) -> Result<Parts, Reason> {
        let wide = if ty == types::I16 { types::I32 } else { types::I64 };
        let [x, y] = [x, y].map(|it| self.convert(ty, it, wide, true));
        let (product, half) =
            (self.multiply(wide, &x, &y)?, self.constant(wide, 1 << (ty.bits() - 2)));
        let (rounded, count) =
            (self.sum(Op::Iadd, &product, &half), self.number(Ty::I32, (ty.bits() - 1).into()));
        let (scaled, most) =
            (self.shift(Op::Sshr, wide, &rounded, count), self.constant(wide, greatest(ty, true)));
        // Only the square of the least value is out of range.
        let fitting = self.extreme(Op::Smin, IntCC::SignedLessThan, wide, &scaled, &most);
        Ok(self.convert(wide, &fitting, ty, false))
    }
}
