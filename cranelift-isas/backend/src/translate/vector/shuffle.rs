//! Rearranging the bytes of 128-bit vectors.

use super::VectorId;
use super::demand::Bytes;
use super::views::{Held, View};
use crate::translate::Translator;
use ccgen_ir::{Lane, LaneOp, Op, Ty, Value};
use cranelift_codegen::ir::{MemFlagsData, types};

/// Where each byte of a result comes from: the first operand's from 0, the second's from 16.
type Mask = [u8; 16];

/// In a [`Mask`], a byte that is zero.
const ZERO: u8 = 0xff;
/// In a [`Mask`], a byte that nothing reads.
const ANY: u8 = 0xfe;

/// Whether `bytes` are as `wanted`, as far as both go.
fn satisfies(wanted: &[u8], bytes: impl IntoIterator<Item = u8>) -> bool {
    wanted.iter().zip(bytes).all(|(&wanted, byte)| wanted == ANY || wanted == byte)
}

/// One or two instructions that rearrange two registers.
#[derive(Clone, Copy)]
enum Permutation {
    Fixed(LaneOp, Lane),
    Slide(u8),
    /// Every lane is this one of the first operand.
    Broadcast(Lane, u8),
    /// The first operand, with one lane from the second.
    Move {
        lane: Lane,
        from: u8,
        to: u8,
    },
}

impl Permutation {
    fn all() -> impl Iterator<Item = Self> {
        let fixed = LaneOp::ALL.iter().filter(|op| op.source(0, 2).is_some());
        let fixed = fixed.flat_map(|&op| Lane::ALL.map(|lane| (op, lane)));
        let indices = |lane: Lane| 0..128 / lane.bits();
        let lanes = move || {
            Lane::ALL.into_iter().flat_map(move |lane| indices(lane).map(move |n| (lane, n)))
        };
        (fixed.filter(|(op, lane)| op.suits(*lane, 16)).map(|(op, lane)| Self::Fixed(op, lane)))
            .chain((1..16).map(Self::Slide))
            .chain(lanes().map(|(lane, n)| Self::Broadcast(lane, n)))
            .chain(lanes().flat_map(move |(lane, to)| {
                indices(lane).map(move |from| Self::Move { lane, from, to })
            }))
    }

    /// Where byte `n` of its result comes from.
    fn source(self, n: u8) -> u8 {
        let by_lanes = |lane: Lane, source: &dyn Fn(u8, u8) -> u8| {
            let size = lane.bits() / 8;
            source(n / size, 16 / size) * size + n % size
        };
        match self {
            Self::Fixed(op, lane) => {
                by_lanes(lane, &|n, count| op.source(n.into(), count.into()).unwrap_or(0) as u8)
            }
            Self::Slide(start) => n + start,
            Self::Broadcast(lane, from) => by_lanes(lane, &|_, _| from),
            Self::Move { lane, from, to } => {
                by_lanes(lane, &|n, count| if n == to { count + from } else { n })
            }
        }
    }
}

/// A vector, with the name of each of its bytes in a [`Mask`].
#[derive(Clone, Copy)]
struct Operand {
    vector: VectorId,
    bytes: Mask,
}

impl Translator<'_> {
    /// A vector whose `demanded` bytes are those that `mask` chooses.
    pub(super) fn shuffle(
        &mut self,
        vectors: [VectorId; 2],
        mask: Mask,
        demanded: Bytes,
    ) -> VectorId {
        // Bytes that are known to be equal get one name, so that more permutations match.
        let operands = [0, 1].map(|n| {
            let first = if vectors[n] == vectors[0] { 0 } else { 16 };
            let constant = self.constant_bytes(vectors[n]);
            let is_zero = |at: usize| constant.as_ref().is_some_and(|bytes| bytes[at] == 0);
            let bytes = std::array::from_fn(|at| if is_zero(at) { ZERO } else { first + at as u8 });
            Operand { vector: vectors[n], bytes }
        });
        let source = |n: u8| {
            operands.get(usize::from(n / 16)).map_or(ZERO, |it| it.bytes[usize::from(n % 16)])
        };
        let wanted: Mask =
            std::array::from_fn(|n| if demanded >> n & 1 == 1 { source(mask[n]) } else { ANY });
        if let Some(same) = operands.iter().find(|it| satisfies(&wanted, it.bytes)) {
            return same.vector;
        }
        let result = self.rearranged(operands, wanted);
        let lowered = operands.iter().find(|it| satisfies(&wanted, it.bytes[8..].iter().copied()));
        self.vectors.all[result].upper_half_of = lowered.map(|it| it.vector);
        result
    }

    fn rearranged(&mut self, operands: [Operand; 2], wanted: Mask) -> VectorId {
        let vectors = operands.map(|it| it.vector);
        if self.register_type() == Some(Ty::V128)
            && let Some(register) = self.shuffle_registers(operands, wanted)
        {
            return self.hold_parts(128, &[register]);
        }
        let widest =
            vectors.iter().filter_map(|&x| self.held_view(x)).fold(self.words(128), View::min);
        // The first source of each run of `size` bytes, if every run is one piece of an operand.
        let starts = |size: u8| {
            let start = |run: &[u8]| match run.iter().copied().find(|&it| it != ANY).unwrap_or(ZERO)
            {
                ZERO => satisfies(run, [ZERO; 8]).then_some(ZERO),
                some => Some(some / size * size).filter(|&first| satisfies(run, first..)),
            };
            (View::Scalars(8 * u32::from(size)) <= widest).then_some(())?;
            Some((
                usize::from(size),
                wanted.chunks(size.into()).map(start).collect::<Option<Vec<_>>>()?,
            ))
        };
        let (size, starts) = [8, 4, 2, 1].into_iter().find_map(starts).expect("a byte is a piece");
        let view = View::Scalars(8 * size as u32);
        let all = vectors.map(|x| self.view(x, view)).concat();
        let zero = self.number(self.ty(all[0]), 0);
        let pieces =
            starts.iter().map(|&n| if n == ZERO { zero } else { all[usize::from(n) / size] });
        self.hold(128, Held::Pieces(view, pieces.collect()))
    }

    fn shuffle_registers(&mut self, operands: [Operand; 2], wanted: Mask) -> Option<Value> {
        let orders = [[0, 0], [1, 1], [0, 1], [1, 0]].map(|order| order.map(|n| operands[n]));
        let candidates = || Permutation::all().flat_map(|it| orders.map(|pair| (it, pair)));
        let byte = |(permutation, pair): (Permutation, [Operand; 2]), n: u8| {
            let source = usize::from(permutation.source(n));
            pair[source / 16].bytes[source % 16]
        };
        let mut exact = candidates().filter(|&it| satisfies(&wanted, (0..16).map(|n| byte(it, n))));
        if let Some(register) =
            exact.find_map(|(permutation, pair)| self.permute(permutation, pair))
        {
            return Some(register);
        }
        self.context
            .legality
            .covers(Op::Lanes(LaneOp::Swizzle, Lane::B8), Ty::V128)
            .then_some(())?;
        let has_all = |bytes: &Mask| wanted.iter().all(|it| *it >= ANY || bytes.contains(it));
        if let Some(only) = operands.iter().find(|it| has_all(&it.bytes)) {
            let register = self.view(only.vector, View::Registers)[0];
            return self.look_up(register, only.bytes, wanted);
        }
        for candidate in
            candidates().filter(|it| matches!(it.0, Permutation::Fixed(..) | Permutation::Slide(_)))
        {
            let bytes = std::array::from_fn(|n| byte(candidate, n as u8));
            if has_all(&bytes)
                && let Some(register) = self.permute(candidate.0, candidate.1)
            {
                return self.look_up(register, bytes, wanted);
            }
        }
        let [first, second] = operands.map(|Operand { vector, bytes }| {
            let register = self.view(vector, View::Registers)[0];
            self.look_up(register, bytes, wanted)
        });
        self.lane_builder(Ty::V128).build(LaneOp::Bor, Lane::B8, &[first?, second?])
    }

    fn permute(&mut self, permutation: Permutation, pair: [Operand; 2]) -> Option<Value> {
        let [x, y] = pair.map(|it| self.view(it.vector, View::Registers)[0]);
        let mut b = self.lane_builder(Ty::V128);
        let mut index = |n: u8| b.graph.constant(Ty::I32, n.into());
        match permutation {
            Permutation::Fixed(op, lane) => b.rule(op, lane, &[x, y][..op.arity()]),
            Permutation::Slide(start) => {
                let start = index(start);
                b.rule(LaneOp::Slide, Lane::B8, &[x, y, start])
            }
            Permutation::Broadcast(lane, from) => {
                let from = index(from);
                let scalar = b.rule(LaneOp::Extractlane, lane, &[x, from])?;
                b.rule(LaneOp::Splat, lane, &[scalar])
            }
            Permutation::Move { lane, from, to } => {
                let (from, to) = (index(from), index(to));
                let scalar = b.rule(LaneOp::Extractlane, lane, &[y, from])?;
                b.rule(LaneOp::Insertlane, lane, &[x, scalar, to])
            }
        }
    }

    /// The `wanted` bytes that a register has, and zeros for the rest.
    fn look_up(&mut self, register: Value, bytes: Mask, wanted: Mask) -> Option<Value> {
        let place = |it| {
            bytes.iter().position(|&byte| byte == it && it != ZERO).map_or(ZERO, |at| at as u8)
        };
        let indices = self.vector_constant(types::I8X16, &wanted.map(place)).ok()?;
        let indices = self.view(indices, View::Registers)[0];
        self.lane_builder(Ty::V128).rule(LaneOp::Swizzle, Lane::B8, &[register, indices])
    }

    pub(super) fn swizzle(&mut self, table: VectorId, indices: VectorId) -> VectorId {
        if let Some(constant) = self.constant_bytes(indices) {
            let mask = std::array::from_fn(|n| if constant[n] < 16 { constant[n] } else { ZERO });
            return self.shuffle([table; 2], mask, Bytes::MAX);
        }
        if self.context.legality.covers(Op::Lanes(LaneOp::Swizzle, Lane::B8), Ty::V128) {
            let operands = [table, indices].map(|x| self.view(x, View::Registers)[0]);
            if let Some(register) =
                self.lane_builder(Ty::V128).rule(LaneOp::Swizzle, Lane::B8, &operands)
            {
                return self.hold_parts(128, &[register]);
            }
        }
        // Taking a register apart may use the scratch slot too, so that comes first.
        let indices = self.lanes(indices, types::I8);
        let (slot, flags, zero) =
            (self.scratch_address(), MemFlagsData::trusted(), self.number(Ty::I32, 0));
        self.store_vector(types::I8X16, table, MemFlagsData::new().with_notrap(), slot, 0);
        self.write(types::I8, &[zero], flags, slot, 16);
        let lanes = indices.iter().map(|index| {
            let index = self.extended(types::I8, index, false)[0];
            let index = self.with(Op::Umin, index, 16);
            let index = self.resize(index, self.word, false);
            let address = self.op(Op::Iadd, slot, index);
            self.read(types::I8, false, flags, address, 0)
        });
        let lanes = lanes.collect();
        self.hold_lanes(types::I8, lanes)
    }
}
