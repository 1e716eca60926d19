//! Finds sums of neighbouring lanes and dot products, which CLIF spells with several instructions.
//!
//! A vector remembers if its lanes are narrower ones extended, or exact products of such. Adding
//! those in pairs is then one operation on the narrow lanes. More is possible where only the sum of
//! all lanes is ever used, as with the accumulator of a vectorised loop: any vector with the same sum
//! will do, so four products can go into one lane.

use super::VectorId;
use super::registers::Operation;
use super::views::View;
use crate::translate::{Parts, Translator};
use ccgen_ir::{Lane, LaneOp, Op, Ty};
use cranelift_codegen::entity::{EntitySet, SecondaryMap};
use cranelift_codegen::ir::{
    self as clif, Endianness, InstructionData as Data, Opcode, Type, types,
};

/// The most instructions of a horizontal sum that are followed.
const MOST_STEPS: usize = 32;

/// Consecutive lanes of another vector, extended.
#[derive(Clone, Copy, PartialEq)]
struct Extended {
    source: VectorId,
    lane: Lane,
    first: u32,
    signed: bool,
}

/// What the lanes of a vector are, when it is read as `ty`.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Origin {
    ty: Type,
    lanes: Extended,
    /// What they are multiplied by. It has their width and signedness, so no product overflows.
    factor: Option<Extended>,
}

impl Origin {
    fn skipping(mut self, lanes: u32) -> Self {
        self.lanes.first += lanes;
        self.factor.iter_mut().for_each(|factor| factor.first += lanes);
        self
    }
}

impl Translator<'_> {
    fn origin_of(&self, x: VectorId, ty: Type) -> Option<Origin> {
        self.vectors.all[x].origin.filter(|origin| origin.ty == ty)
    }

    /// The origin of an operation's result.
    pub(super) fn origin(&self, operation: &Operation) -> Option<Origin> {
        use Opcode::*;
        let Operation { opcode, from, to, ref operands, .. } = *operation;
        let inner = self.origin_of(operands[0], from);
        match opcode {
            SwidenLow | SwidenHigh | UwidenLow | UwidenHigh => {
                let signed = matches!(opcode, SwidenLow | SwidenHigh);
                let lanes = Extended {
                    source: operands[0],
                    lane: Lane::of(from.lane_bits())?,
                    first: 0,
                    signed,
                };
                // What was extended with zeros has a sign of zero, unless it has been multiplied.
                let goes_on =
                    |it: &Origin| it.lanes.signed == signed || signed && it.factor.is_none();
                let origin =
                    inner.filter(goes_on).unwrap_or(Origin { ty: to, lanes, factor: None });
                let skipped =
                    if matches!(opcode, SwidenLow | UwidenLow) { 0 } else { to.lane_count() };
                Some(Origin { ty: to, ..origin.skipping(skipped) })
            }
            Imul => {
                let (x, y) = (inner?, self.origin_of(operands[1], from)?);
                let kind = |it: Origin| (it.lanes.lane, it.lanes.signed, it.factor.is_none());
                (kind(x) == kind(y) && x.factor.is_none())
                    .then_some(Origin { factor: Some(y.lanes), ..x })
            }
            _ => None,
        }
    }

    /// `op` of the narrow lanes of an origin, `count` of them, if they fill registers that have it.
    fn on_narrow_lanes(
        &mut self,
        op: LaneOp,
        origin: Origin,
        count: u32,
        ty: Ty,
    ) -> Option<Vec<ccgen_ir::Value>> {
        let lane = origin.lanes.lane;
        let each = 8 * u32::from(ty.bytes()) / u32::from(lane.bits());
        let operands = Vec::from_iter([origin.lanes].into_iter().chain(origin.factor));
        let is_whole = |it: &Extended| {
            it.first.is_multiple_of(each) && (ty.is_vector() || self.is_packed(it.source))
        };
        let is_possible = self.context.legality.covers(Op::Lanes(op, lane), ty);
        (is_possible && count.is_multiple_of(each) && operands.iter().all(is_whole))
            .then_some(())?;
        let views = Vec::from_iter(operands.iter().map(|it| self.view(it.source, View::of(ty))));
        let results = (0..count / each).map(|n| {
            let registers =
                operands.iter().zip(&views).map(|(it, view)| view[(it.first / each + n) as usize]);
            self.lane_builder(ty).rule(op, lane, &Vec::from_iter(registers))
        });
        results.collect()
    }

    /// An `iadd_pairwise` of lanes that are twice as wide as those that they came from.
    pub(super) fn sums_of_neighbours(&mut self, operation: &Operation) -> Option<VectorId> {
        let ty = Some(operation.from).filter(|_| operation.opcode == Opcode::IaddPairwise)?;
        let origin = self.origin_of(operation.operands[0], ty)?;
        let is_rest =
            self.origin_of(operation.operands[1], ty) == Some(origin.skipping(ty.lane_count()));
        (is_rest && 2 * u32::from(origin.lanes.lane.bits()) == ty.lane_bits()).then_some(())?;
        let op = match (origin.factor, origin.lanes.signed) {
            (None, true) => LaneOp::SaddPairs,
            (None, false) => LaneOp::UaddPairs,
            (_, true) => LaneOp::Sdot2,
            (_, false) => LaneOp::Udot2,
        };
        let mut containers = self.register_type().into_iter().chain([self.word]);
        let sums =
            containers.find_map(|it| self.on_narrow_lanes(op, origin, 2 * ty.lane_count(), it))?;
        Some(self.hold_parts(ty.bits(), &sums))
    }

    /// Whether general registers have an instruction for which [`summed`] is worth finding out.
    pub(super) fn has_dot_products(&self) -> bool {
        use LaneOp::*;
        let all = [(Sdot4, Lane::B8), (Udot4, Lane::B8), (Sdot2, Lane::B16), (Udot2, Lane::B16)];
        self.register_type().is_none()
            && all
                .into_iter()
                .any(|(op, lane)| self.context.legality.covers(Op::Lanes(op, lane), self.word))
    }

    /// A vector whose lanes add up to the same as those of a product, and that is quicker to compute.
    pub(super) fn with_same_sum(&mut self, x: VectorId, ty: Type) -> Option<VectorId> {
        let origin = self
            .origin_of(x, ty)
            .filter(|it| it.factor.is_some() && ty.lane_type() == types::I32)?;
        let op = match (origin.lanes.lane, origin.lanes.signed) {
            (Lane::B8, true) => LaneOp::Sdot4,
            (Lane::B8, false) => LaneOp::Udot4,
            (_, true) => LaneOp::Sdot2,
            (_, false) => LaneOp::Udot2,
        };
        let sums = self.on_narrow_lanes(op, origin, ty.lane_count(), self.word)?;
        let sums = self.regroup(&sums, self.word.bits().into(), 32);
        let mut lanes = Vec::from_iter(sums.into_iter().map(|sum| Parts::from_elem(sum, 1)));
        lanes.resize(ty.lane_count() as usize, self.constant(types::I32, 0));
        Some(self.hold_lanes(types::I32, lanes))
    }
}

/// How often each 32-bit lane of a vector is added into one scalar, through so many of its uses.
struct Term {
    value: clif::Value,
    weights: [u32; 4],
    uses: u32,
}

struct Survey<'a> {
    dfg: &'a clif::DataFlowGraph,
    uses: SecondaryMap<clif::Value, u32>,
    /// The vectors that are steps of a horizontal sum.
    inner: EntitySet<clif::Value>,
}

impl Survey<'_> {
    fn definition(&self, value: clif::Value) -> Option<Data> {
        Some(self.dfg.insts[self.dfg.value_def(value).inst()?])
    }

    fn keeps_bits(&self, flags: clif::MemFlags) -> bool {
        self.dfg.mem_flags[flags].endianness(Endianness::Little) == Endianness::Little
    }

    /// The operands of a vector, with the weights that they have through it, if it is linear.
    fn operands(&self, Term { value, weights, .. }: &Term) -> Option<Vec<(clif::Value, [u32; 4])>> {
        match self.definition(*value)? {
            Data::Binary { opcode: Opcode::Iadd, args }
                if self.dfg.value_type(*value) == types::I32X4 =>
            {
                Some(args.map(|arg| (arg, *weights)).into())
            }
            Data::LoadNoOffset { opcode: Opcode::Bitcast, arg, flags }
                if self.keeps_bits(flags) =>
            {
                Some(vec![(arg, *weights)])
            }
            Data::Shuffle { args, imm, .. } => {
                let mut moved = [[0u32; 4]; 2];
                for (run, &weight) in self.dfg.immediates[imm].as_slice().chunks(4).zip(weights) {
                    let is_lane = run[0] % 4 == 0 && (run[0]..).zip(run).all(|(n, &it)| n == it);
                    (weight == 0 || is_lane).then_some(())?;
                    let total =
                        &mut moved.get_mut(usize::from(run[0] / 16))?[usize::from(run[0] % 16 / 4)];
                    *total = total.wrapping_add(weight);
                }
                Some(args.into_iter().zip(moved).collect())
            }
            _ => None,
        }
    }

    /// The vectors that the scalar sum `root` takes all lanes of alike.
    fn summands(&mut self, root: clif::Value) -> Vec<Term> {
        let mut terms: Vec<Term> = Vec::new();
        let add = |terms: &mut Vec<Term>, value, weights: [u32; 4]| {
            let value = self.dfg.resolve_aliases(value);
            let Some(term) = terms.iter_mut().find(|it| it.value == value) else {
                return terms.push(Term { value, weights, uses: 1 });
            };
            term.weights = std::array::from_fn(|n| term.weights[n].wrapping_add(weights[n]));
            term.uses += 1;
        };
        let mut scalars = vec![root];
        for _ in 0..MOST_STEPS {
            match scalars.pop().and_then(|it| self.definition(it)) {
                Some(Data::Binary { opcode: Opcode::Iadd, args }) => {
                    let args = args.map(|arg| self.dfg.resolve_aliases(arg));
                    scalars.extend(args.into_iter().filter(|&arg| self.uses[arg] == 1))
                }
                Some(Data::BinaryImm8 { arg, imm, .. })
                    if self.dfg.value_type(arg) == types::I32X4 =>
                {
                    add(&mut terms, arg, std::array::from_fn(|n| (n == usize::from(imm)).into()))
                }
                _ => {}
            }
        }
        let is_even = |term: &Term| term.weights.iter().all(|&it| it == term.weights[0]);
        for _ in 0..MOST_STEPS {
            let open = terms
                .iter()
                .enumerate()
                .filter(|(_, it)| !is_even(it) && it.uses == self.uses[it.value]);
            let Some((at, operands)) = { open }.find_map(|(at, it)| Some((at, self.operands(it)?)))
            else {
                break;
            };
            self.inner.insert(terms.swap_remove(at).value);
            operands.into_iter().for_each(|(value, weights)| add(&mut terms, value, weights));
        }
        terms.retain(is_even);
        terms
    }

    /// The operands of an instruction, each with a value whose sum depends only on the operand's.
    fn passed_on(&self, inst: clif::Inst) -> Vec<(clif::Value, clif::Value)> {
        use Opcode::{Bitcast, Iadd, IaddPairwise, Isub};
        let (dfg, data) = (self.dfg, &self.dfg.insts[inst]);
        match (*data, dfg.inst_results(inst)) {
            (_, &[result]) if self.inner.contains(result) => Vec::new(),
            (Data::Binary { opcode: Iadd | Isub | IaddPairwise, args }, &[result])
                if dfg.value_type(result) == types::I32X4 =>
            {
                args.map(|arg| (arg, result)).into()
            }
            (Data::LoadNoOffset { opcode: Bitcast, arg, flags }, &[result])
                if self.keeps_bits(flags) =>
            {
                vec![(arg, result)]
            }
            _ => super::arguments(dfg, inst).collect(),
        }
    }
}

/// The 128-bit vectors of which nothing but the sum of the 32-bit lanes is ever used.
pub(super) fn summed(function: &clif::Function) -> EntitySet<clif::Value> {
    let (dfg, layout) = (&function.dfg, &function.layout);
    let insts = || layout.blocks().flat_map(|block| layout.block_insts(block));
    let mut survey = Survey { dfg, uses: SecondaryMap::new(), inner: EntitySet::new() };
    let mut addends = EntitySet::new();
    for inst in insts() {
        for value in dfg.inst_values(inst).map(|it| dfg.resolve_aliases(it)) {
            survey.uses[value] += 1;
            if dfg.insts[inst].opcode() == Opcode::Iadd {
                addends.insert(value);
            }
        }
    }
    // A use is in a horizontal sum, or passes the sum on to another value, or needs the lanes.
    let mut needing_lanes = survey.uses.clone();
    for &result in insts().flat_map(|inst| dfg.inst_results(inst)) {
        let is_within = addends.contains(result) && survey.uses[result] == 1;
        if dfg.value_type(result) == types::I32 && !is_within {
            survey.summands(result).iter().for_each(|term| needing_lanes[term.value] -= term.uses);
        }
    }
    let mut sources = SecondaryMap::<_, Vec<_>>::new();
    for (from, to) in insts().flat_map(|inst| survey.passed_on(inst)) {
        needing_lanes[dfg.resolve_aliases(from)] -= 1;
        sources[to].push(dfg.resolve_aliases(from));
    }
    let is_needed = |value: &_| needing_lanes[*value] > 0 || survey.inner.contains(*value);
    let (mut pending, mut summed) =
        (Vec::from_iter(dfg.values().filter(is_needed)), EntitySet::new());
    summed.extend(dfg.values());
    while let Some(value) = pending.pop() {
        if summed.remove(value) {
            pending.append(&mut sources[value]);
        }
    }
    summed
}
