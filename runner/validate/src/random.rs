//! Operands that find mistakes: most of them lie at an edge of some range.

use crate::step::{Op, undefined_when};
use ccgen_model::{Decoder, Expr, InstructionId, Isa, Placed, mask};
use fastrand::Rng;

/// The most draws that are spent on finding fields for an instruction.
const MOST_DRAWS: usize = 20_000;

/// The generator for one instruction, whose cases then do not depend on which others are compared.
pub fn generator(seed: u64, id: InstructionId) -> Rng {
    Rng::with_seed(Rng::with_seed(seed).u64(..) ^ Rng::with_seed(id.0.into()).fork().u64(..))
}

/// Zero, one, minus one, and the least and the greatest signed number.
pub fn edges(width: u8) -> [u128; 5] {
    [0, 1, mask(width), 1 << (width - 1), mask(width) >> 1]
}

/// A number that is often small, or near a power of two.
pub fn integer(rng: &mut Rng, width: u8) -> u128 {
    let near = rng.i128(-4..=4) as u128;
    let value = match rng.u8(..9) {
        0 | 1 => near,
        2 => (1u128 << (width - 1)).wrapping_add(near),
        3 => (1u128 << rng.u8(..width)).wrapping_add(near),
        4 => (rng.i128(..) >> (128 - rng.u8(1..=width))) as u128,
        5 => rng.u128(..=2 * u128::from(width)),
        _ => rng.u128(..),
    };
    value & mask(width)
}

/// The bits of a float of 32 or 64 bits: a special one, a tie, one near the end of an integer's
/// range, or an ordinary one.
fn float(rng: &mut Rng, width: u8) -> u128 {
    let (fraction, bias) = if width == 32 { (23, 127) } else { (52, 1023) };
    let bits = |x: f64| if width == 32 { (x as f32).to_bits().into() } else { x.to_bits().into() };
    let infinity: u128 = bits(f64::INFINITY);
    let magnitude: u128 = match rng.u8(..10) {
        0 => [0, 1, 1 << fraction, infinity - 1][rng.usize(..4)],
        1 => [0, infinity, infinity + 1, bits(f64::NAN)][rng.usize(..4)],
        2 | 3 => bits(f64::from(rng.u8(..16)) / 2.0),
        4 => bits(2f64.powi([31, 32, 63, 64][rng.usize(..4)])) + rng.u128(..3) - 1,
        5 => rng.u128(..infinity),
        _ => rng.u128(bias - 8..bias + 34) << fraction | rng.u128(..1 << fraction),
    };
    u128::from(rng.bool()) << (width - 1) | magnitude
}

/// How the registers of one case are filled.
#[derive(Clone, Copy)]
pub struct Flavour {
    lane: u8,
    floats: bool,
}

/// The widths of the floats that an instruction computes with.
pub fn float_widths(isa: &Isa, id: InstructionId) -> impl Iterator<Item = u8> {
    let graph = &isa[id].graph;
    graph.nodes.iter().flat_map(move |node| match node.expr {
        Expr::Float(_, operands) => [graph[operands[0]].width, node.width],
        _ => [0; 2],
    })
}

impl Flavour {
    pub fn new(isa: &Isa, id: InstructionId, rng: &mut Rng) -> Self {
        let floats = Vec::from_iter(float_widths(isa, id).filter(|width| matches!(width, 32 | 64)));
        match rng.choice(floats).filter(|_| rng.u8(..4) > 0) {
            Some(lane) => Self { lane, floats: true },
            None => Self { lane: [8, 16, 32, 32, 64, 64][rng.usize(..6)], floats: false },
        }
    }

    /// A value of `width` bits. Some of its lanes are those of `other`, so that comparisons are equal.
    pub fn value(self, rng: &mut Rng, width: u8, other: u128) -> u128 {
        let is_scalar = width <= 64 && !self.floats && rng.u8(..3) > 0;
        let lane = if is_scalar { width } else { self.lane.min(width) };
        let lanes = (0..width).step_by(lane.into()).map(|low| {
            let bits = match rng.u8(..8) {
                0 => other >> low,
                // Some machines read a narrow float as a NaN unless ones lie above it.
                1..7 if self.floats && width == 64 && low == 32 => u128::MAX,
                _ if self.floats && lane == self.lane => float(rng, lane),
                _ => integer(rng, lane),
            };
            (bits & mask(lane)) << low
        });
        lanes.fold(0, |all, lane| all | lane) & mask(width)
    }
}

/// Whether the fields encode this instruction and no other, and leave its behaviour defined.
pub fn is_valid(isa: &Isa, decoder: &Decoder, op: &Op) -> bool {
    is_defined(isa, op)
        && decoder.decode(isa, &op.bytes(isa)).is_some_and(|it| it.instruction == op.id)
}

fn is_defined(isa: &Isa, op: &Op) -> bool {
    let (instruction, graph) = (&isa[op.id], &isa[op.id].graph);
    let is_stateful =
        |id: ccgen_model::ExprId| matches!(graph[id].expr, Expr::Register(..) | Expr::Memory(_));
    !undefined_when(instruction).is_some_and(|condition| {
        graph.evaluate(condition, &mut Placed { fields: &op.fields, pc: 0 }) != 0
            && !graph.reachable([condition]).into_iter().any(is_stateful)
    })
}

/// An instruction with fields that `field` draws by their width, apart from the one that makes bundles.
pub fn with_fields(isa: &Isa, id: InstructionId, mut field: impl FnMut(usize, u8) -> u128) -> Op {
    let fields = isa[id].fields.iter().enumerate().map(|(at, it)| {
        let joins_bundle = isa.pipeline.bundle_field.as_ref() == Some(&it.name);
        if joins_bundle { 0 } else { (field(at, it.width()) & mask(it.width())) as u64 }
    });
    Op { id, fields: fields.collect() }
}

/// An instruction with random, valid fields.
pub fn op(isa: &Isa, decoder: &Decoder, id: InstructionId, rng: &mut Rng) -> Option<Op> {
    let draws = (0..MOST_DRAWS).map(|_| with_fields(isa, id, |_, width| integer(rng, width)));
    { draws }.find(|op| is_valid(isa, decoder, op))
}

/// The same for an instruction whose every word decodes as another, which may be its very mistake.
pub fn hidden_op(isa: &Isa, id: InstructionId, rng: &mut Rng) -> Option<Op> {
    let draws = (0..MOST_DRAWS).map(|_| with_fields(isa, id, |_, width| integer(rng, width)));
    { draws }.find(|op| isa[id].is_selected(&op.fields) && is_defined(isa, op))
}

/// The reason to skip an instruction for which [`op`] finds nothing.
pub const NO_FIELDS: &str = "no fields were found that encode it and leave it defined";
