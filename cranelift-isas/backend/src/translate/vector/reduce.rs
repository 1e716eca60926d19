//! The instructions that give a scalar for all the lanes of a vector.

use super::views::View;
use super::{VectorId, lane_of};
use crate::translate::{Parts, Translator};
use ccgen_ir::{Cond, Lane, LaneOp, Op, Ty, Value, low_bits};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{Type, types};

impl Translator<'_> {
    /// The width of the scalars that a vector is most easily had as.
    fn scalar_width(&self, x: VectorId) -> u32 {
        let most = self.vectors.all[x].bits.min(self.word.bits().into());
        if let Some(View::Scalars(width)) = self.held_view(x) { width.min(most) } else { most }
    }

    pub(super) fn any_true(&mut self, x: VectorId) -> Value {
        let width = self.scalar_width(x);
        let pieces = self.view(x, View::Scalars(width));
        let any = pieces[1..].iter().fold(pieces[0], |any, &piece| self.op(Op::Bor, any, piece));
        let any = self.with(Op::Band, any, low_bits(width));
        self.with(Op::Icmp(Cond::Ne), any, 0)
    }

    pub(super) fn all_true(&mut self, x: VectorId, ty: Type) -> Value {
        if let Some(zeros) = self.zero_lanes(x, ty) {
            let any = self.any_true(zeros);
            return self.with(Op::Bxor, any, 1);
        }
        let (lane, one) = (lane_of(ty), self.number(Ty::I32, 1));
        let zero = self.constant(lane, 0);
        self.lanes(x, lane).iter().fold(one, |all, parts| {
            let is_set = self.compare(IntCC::NotEqual, lane, parts, &zero);
            self.op(Op::Band, all, is_set)
        })
    }

    /// A mask of the lanes that are zero, if a vector is in registers that can give one.
    fn zero_lanes(&mut self, x: VectorId, ty: Type) -> Option<VectorId> {
        let register =
            self.register_type().filter(|_| self.common_view(&[x]) == View::Registers)?;
        let lane = Lane::of(ty.lane_bits())?;
        self.context.legality.covers(Op::Lanes(LaneOp::Eq, lane), register).then_some(())?;
        let registers = self.view(x, View::Registers).into_iter();
        let masks = registers.map(|it| self.lane_builder(register).with(LaneOp::Eq, lane, it, 0));
        let masks: Vec<Value> = masks.collect::<Option<_>>()?;
        Some(self.hold_parts(ty.bits(), &masks))
    }

    pub(super) fn high_bits(&mut self, x: VectorId, ty: Type, to: Type) -> Parts {
        let (lane, width) = (ty.lane_bits(), self.scalar_width(x));
        // The signs of some neighbouring lanes each, as the low bits of an `I32`.
        let groups = if width >= 4 * lane && self.context.legality.covers(Op::Imul, self.word) {
            let pieces = self.view(x, View::Scalars(width));
            Vec::from_iter(
                pieces.into_iter().map(|piece| self.gather_signs(piece, lane, width / lane)),
            )
        } else {
            let lanes = self.lanes(x, lane_of(ty));
            Vec::from_iter(lanes.iter().map(|parts| {
                let top = parts[parts.len() - 1];
                let sign = self.with(Op::Ushr, top, (lane.min(self.word.bits().into()) - 1).into());
                let sign = self.with(Op::Band, sign, 1);
                self.resize(sign, Ty::I32, false)
            }))
        };
        let places = (0..to.bits()).step_by(ty.lane_count() as usize / groups.len());
        places.zip(groups).fold(self.constant(to, 0), |all, (place, signs)| {
            let (signs, place) =
                (self.convert(types::I32, &[signs], to, false), self.number(Ty::I32, place.into()));
            let placed = self.shift(Op::Ishl, to, &signs, place);
            self.each(Op::Bor, &all, &placed)
        })
    }

    /// One product moves the signs of `count` packed lanes next to each other. Each pair of a sign
    /// and a bit of the factor lands in a place of its own, so nothing carries.
    fn gather_signs(&mut self, piece: Value, lane: u32, count: u32) -> Value {
        let every = |step: u32| (0..count).fold(0, |all, n| all | 1 << (n * step));
        let signs = self.with(Op::Band, piece, every(lane) << (lane - 1));
        let product = self.with(Op::Imul, signs, every(lane - 1));
        let gathered = self.with(Op::Ushr, product, (count * (lane - 1)).into());
        let gathered = self.with(Op::Band, gathered, low_bits(count));
        self.resize(gathered, Ty::I32, false)
    }
}
