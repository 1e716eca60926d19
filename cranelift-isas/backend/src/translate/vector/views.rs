//! The ways to hold a vector, and the conversions between them.

use super::{Vector, VectorId};
use crate::translate::{Parts, Translator};
use ccgen_expand::LaneBuilder;
use ccgen_ir::{BlockId, Lane, LaneOp, Op, Ty, Value, low_bits};
use cranelift_codegen::ir::{MemFlagsData, Type};

/// What a vector is cut into. The first piece is the least significant, and the bits of a value
/// above its piece mean nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum View {
    /// Scalars with this many of its bits each, at most a word's.
    Scalars(u32),
    /// Vector registers.
    Registers,
}

impl View {
    /// The view whose pieces fill values of this type.
    pub fn of(ty: Ty) -> Self {
        if ty.is_vector() { Self::Registers } else { Self::Scalars(ty.bits().into()) }
    }
}

/// How a vector was left by the instruction that defines it.
#[derive(Clone)]
pub(super) enum Held {
    Pieces(View, Vec<Value>),
    /// One scalar of this type in every lane.
    Splat(Type, Parts),
    /// Not loaded yet. It is read at its definition, in each view that is asked for.
    Memory {
        base: Value,
        offset: i64,
        flags: MemFlagsData,
    },
}

/// A place among the effects of a block.
#[derive(Clone, Copy)]
pub(super) struct Point {
    block: BlockId,
    position: usize,
    location: u32,
}

impl Translator<'_> {
    pub(super) fn hold(&mut self, bits: u32, held: Held) -> VectorId {
        let position = self.program.function[self.current].body.len();
        let defined = Point { block: self.current, position, location: self.location };
        self.vectors.all.push(Vector { bits, held, defined, origin: None, upper_half_of: None })
    }

    pub(super) fn hold_parts(&mut self, bits: u32, parts: &[Value]) -> VectorId {
        let view = match View::of(self.ty(parts[0])) {
            View::Scalars(width) => View::Scalars(width.min(bits)),
            View::Registers => View::Registers,
        };
        self.hold(bits, Held::Pieces(view, parts.to_vec()))
    }

    pub(super) fn hold_lanes(&mut self, lane: Type, lanes: Vec<Parts>) -> VectorId {
        let (bits, view) = (lane.bits() * lanes.len() as u32, self.words(lane.bits()));
        self.hold(bits, Held::Pieces(view, lanes.concat()))
    }

    /// The widest scalars into which `bits` bits can be cut.
    pub(super) fn words(&self, bits: u32) -> View {
        View::Scalars(bits.min(self.word.bits().into()))
    }

    /// The type of the machine's vector registers, if it has any.
    pub(super) fn register_type(&self) -> Option<Ty> {
        self.context.machine.vectors.as_ref().map(|unit| unit.ty)
    }

    /// That type, if a vector of this size belongs in such registers: it fills them, or it is one
    /// scalar that can be moved in and out.
    pub(super) fn registers_for(&self, bits: u32) -> Option<Ty> {
        let ty = self.register_type()?;
        let has = |op| {
            Lane::of(bits).is_some_and(|it| self.context.legality.covers(Op::Lanes(op, it), ty))
        };
        let is_scalar =
            has(LaneOp::Extractlane) && (has(LaneOp::ScalarToVector) || has(LaneOp::Splat));
        (bits >= 8 * u32::from(ty.bytes()) || is_scalar).then_some(ty)
    }

    /// The view for a vector that nothing has a better use for.
    pub(super) fn default_view(&self, bits: u32) -> View {
        self.registers_for(bits).map_or(self.words(bits), View::of)
    }

    /// The type and the number of the pieces of `bits` bits.
    pub(super) fn pieces_of(&self, view: View, bits: u32) -> (Ty, usize) {
        let (ty, width) = match view {
            View::Scalars(width) => (if width > 32 { Ty::I64 } else { Ty::I32 }, width),
            View::Registers => {
                let ty =
                    self.register_type().expect("only a machine with vector registers uses them");
                (ty, 8 * u32::from(ty.bytes()))
            }
        };
        (ty, bits.div_ceil(width) as usize)
    }

    pub(super) fn lane_builder(&mut self, ty: Ty) -> LaneBuilder<'_> {
        let legality = self.context.legality;
        LaneBuilder { graph: &mut self.program.graph, legality, ty, masks_carries: false }
    }

    /// The view in which a vector is held, unless any other would do as well.
    pub(super) fn held_view(&self, x: VectorId) -> Option<View> {
        let Held::Pieces(view, pieces) = &self.vectors.all[x].held else { return None };
        pieces.iter().any(|&piece| self.as_number(piece).is_none()).then_some(*view)
    }

    /// The view in which an operation that can take any does least converting.
    pub(super) fn common_view(&self, all: &[VectorId]) -> View {
        let views = || all.iter().filter_map(|&x| self.held_view(x));
        let registers = views().find(|&view| view == View::Registers);
        registers.or(views().min()).unwrap_or(self.default_view(self.vectors.all[all[0]].bits))
    }

    /// The bytes of a vector that is constant.
    pub(super) fn constant_bytes(&mut self, x: VectorId) -> Option<Vec<u8>> {
        let first = match &self.vectors.all[x].held {
            Held::Pieces(_, pieces) => pieces[0],
            Held::Splat(_, parts) => parts[0],
            Held::Memory { .. } => return None,
        };
        self.as_number(first)?;
        let bytes = self.view(x, View::Scalars(8));
        bytes.into_iter().map(|byte| Some(self.as_number(byte)? as u8)).collect()
    }

    /// The lanes of a vector, each as the parts of a scalar of type `lane`.
    pub(super) fn lanes(&mut self, x: VectorId, lane: Type) -> Vec<Parts> {
        let pieces = self.view(x, self.words(lane.bits()));
        pieces.chunks(self.split(lane).1).map(Parts::from_slice).collect()
    }

    pub(super) fn lane(&mut self, x: VectorId, lane: Type, index: usize) -> Parts {
        self.lanes(x, lane).swap_remove(index)
    }

    /// The pieces of a vector.
    pub(super) fn view(&mut self, x: VectorId, view: View) -> Vec<Value> {
        let Vector { bits, ref held, .. } = self.vectors.all[x];
        if let Some(pieces) = self.vectors.views.get(&(x, view)) {
            return pieces.clone();
        }
        match (held.clone(), view) {
            (Held::Pieces(own, pieces), _) if own == view => pieces,
            (Held::Pieces(View::Scalars(from), pieces), View::Scalars(to)) => {
                self.regroup(&pieces, from, to)
            }
            (Held::Pieces(_, registers), View::Scalars(to)) => {
                let pieces = registers.iter().flat_map(|&it| self.extract(it, to, bits));
                pieces.collect()
            }
            (Held::Splat(lane, parts), View::Scalars(to)) => {
                let from = lane.bits().min(self.word.bits().into());
                let pieces = Vec::from_iter(parts.into_iter().cycle().take((bits / from) as usize));
                self.regroup(&pieces, from, to)
            }
            (Held::Memory { base, offset, flags }, _) if self.reads_directly(x, view) => self
                .at_definition(x, view, |this| this.read_pieces(bits, view, flags, base, offset)),
            (held, _) => {
                let from = match held {
                    Held::Pieces(View::Scalars(width), _) => width,
                    Held::Splat(lane, _) => lane.bits(),
                    _ => bits,
                };
                let from = from.min(self.word.bits().into());
                let scalars = self.view(x, View::Scalars(from));
                let each = 8 * u32::from(self.pieces_of(view, bits).0.bytes()) / from;
                self.at_definition(x, view, |this| {
                    scalars.chunks(each as usize).map(|chunk| this.insert(chunk, from)).collect()
                })
            }
        }
    }

    /// Makes a view right after the vector's definition, where it serves every use, and where what
    /// was in memory still is.
    fn at_definition(
        &mut self,
        x: VectorId,
        view: View,
        make: impl FnOnce(&mut Self) -> Vec<Value>,
    ) -> Vec<Value> {
        let (point, here) = (self.vectors.all[x].defined, (self.current, self.location));
        (self.current, self.location) = (point.block, point.location);
        let end = self.program.function[point.block].body.len();
        let pieces = make(self);
        let effects = self.program.function[point.block].body.split_off(end);
        self.vectors.insertions.push((point, effects));
        (self.current, self.location) = here;
        self.vectors.views.insert((x, view), pieces.clone());
        pieces
    }

    /// Puts the effects of [`Self::at_definition`] in their blocks.
    pub(in crate::translate) fn finish_vectors(&mut self) {
        let mut insertions = std::mem::take(&mut self.vectors.insertions);
        insertions.sort_by_key(|(point, _)| (point.block, point.position));
        for group in insertions.chunk_by(|a, b| a.0.block == b.0.block) {
            let body = &mut self.program.function[group[0].0.block].body;
            let (old, mut copied) = (std::mem::take(body), 0);
            for (point, effects) in group {
                body.extend(old[copied..point.position].iter().chain(effects));
                copied = point.position;
            }
            body.extend(&old[copied..]);
        }
    }

    /// Scalars of `from` bits as scalars of `to`.
    pub(super) fn regroup(&mut self, pieces: &[Value], from: u32, to: u32) -> Vec<Value> {
        let ty = if to > 32 { Ty::I64 } else { Ty::I32 };
        if to <= from {
            let places = pieces.iter().flat_map(|&it| (0..from / to).map(move |n| (it, n * to)));
            let cut = places.map(|(piece, low)| {
                let lowered = self.with(Op::Ushr, piece, low.into());
                self.resize(lowered, ty, false)
            });
            return cut.collect();
        }
        // Joining pairs lets a splat share its steps.
        let pairs = pieces.chunks(2).map(|pair| {
            let ty = if from == 32 { Ty::I64 } else { Ty::I32 };
            let low = self.with(Op::Band, pair[0], low_bits(from));
            let low = self.resize(low, ty, false);
            let Some(&high) = pair.get(1) else { return low };
            let high = self.resize(high, ty, false);
            let high = self.with(Op::Ishl, high, from.into());
            self.op(Op::Bor, high, low)
        });
        let pairs = Vec::from_iter(pairs);
        self.regroup(&pairs, 2 * from, to)
    }

    /// The lowest `bits` bits of a vector register, or all, as scalars of `to` bits.
    fn extract(&mut self, register: Value, to: u32, bits: u32) -> Vec<Value> {
        let ty = self.ty(register);
        let bits = bits.min(8 * u32::from(ty.bytes()));
        let is_wider = |lane: &Lane| u32::from(lane.bits()) >= to;
        let (wider, narrower): (Vec<_>, Vec<_>) = Lane::ALL.into_iter().partition(is_wider);
        for lane in wider.into_iter().chain(narrower.into_iter().rev()) {
            let from = u32::from(lane.bits());
            let lanes = (0..bits.div_ceil(from)).map(|n| {
                let index = self.number(Ty::I32, n.into());
                self.lane_builder(ty).rule(LaneOp::Extractlane, lane, &[register, index])
            });
            if let Some(lanes) = lanes.collect::<Option<Vec<_>>>() {
                let mut pieces = self.regroup(&lanes, from, to);
                pieces.truncate(bits.div_ceil(to) as usize);
                return pieces;
            }
        }
        self.extract_through_stack(register, to, bits)
    }

    /// A vector register whose lowest bits are scalars of `from` bits.
    fn insert(&mut self, scalars: &[Value], from: u32) -> Value {
        let ty = self.pieces_of(View::Registers, 0).0;
        let most = (scalars.len() as u32 * from).min(self.word.bits().into());
        let wider = Lane::ALL.into_iter().filter(|it| (from..=most).contains(&it.bits().into()));
        let narrower = Lane::ALL.into_iter().rev().filter(|it| u32::from(it.bits()) < from);
        for lane in wider.chain(narrower) {
            let lanes = self.regroup(scalars, from, lane.bits().into());
            if let Some(register) = self.insert_lanes(ty, lane, &lanes) {
                return register;
            }
        }
        self.insert_through_stack(ty, scalars, from)
    }

    fn insert_lanes(&mut self, ty: Ty, lane: Lane, lanes: &[Value]) -> Option<Value> {
        let zero = self.number(lane.scalar(), 0);
        let is_mostly_zero = lanes[1..].iter().all(|&it| it == zero) && lanes[0] != zero;
        let mut builder = self.lane_builder(ty);
        if is_mostly_zero && let Some(it) = builder.rule(LaneOp::ScalarToVector, lane, &lanes[..1])
        {
            return Some(it);
        }
        let common = if is_mostly_zero && lanes.len() > 1 { zero } else { lanes[0] };
        let start = builder.build(LaneOp::Splat, lane, &[common])?;
        (0..).zip(lanes).filter(|(_, it)| **it != common).try_fold(
            start,
            |register, (n, &scalar)| {
                let index = builder.graph.constant(Ty::I32, n);
                builder.rule(LaneOp::Insertlane, lane, &[register, scalar, index])
            },
        )
    }

    pub(super) fn scalar_to_vector(&mut self, ty: Type, scalar: Parts) -> VectorId {
        let lane = super::lane_of(ty);
        let mut lanes = vec![self.constant(lane, 0); ty.lane_count() as usize];
        lanes[0] = scalar;
        self.hold_lanes(lane, lanes)
    }

    pub(super) fn insert_lane(
        &mut self,
        x: VectorId,
        ty: Type,
        scalar: Parts,
        index: usize,
    ) -> VectorId {
        if self.common_view(&[x]) == View::Registers
            && let (Some(lane), [scalar]) = (Lane::of(ty.lane_bits()), &scalar[..])
            && let (register, _) = self.pieces_of(View::Registers, ty.bits())
            && self.context.legality.covers(Op::Lanes(LaneOp::Insertlane, lane), register)
        {
            let each = usize::from(register.bytes() / (lane.bits() / 8));
            let mut registers = self.view(x, View::Registers);
            let operands =
                [registers[index / each], *scalar, self.number(Ty::I32, (index % each) as u64)];
            if let Some(changed) =
                self.lane_builder(register).rule(LaneOp::Insertlane, lane, &operands)
            {
                registers[index / each] = changed;
                return self.hold(ty.bits(), Held::Pieces(View::Registers, registers));
            }
        }
        let lane = super::lane_of(ty);
        let mut lanes = self.lanes(x, lane);
        lanes[index] = scalar;
        self.hold_lanes(lane, lanes)
    }
}
