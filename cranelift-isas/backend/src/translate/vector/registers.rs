//! Arithmetic on whole registers: vector registers, or general ones with packed lanes.

use super::VectorId;
use super::views::{Held, View};
use crate::Reason;
use crate::translate::Translator;
use ccgen_expand::LaneBuilder;
use ccgen_ir::LaneOp::{self, *};
use ccgen_ir::{Lane, Node, Op, Ty, Value};
use cranelift_codegen::ir::condcodes::{CondCode, FloatCC, IntCC};
use cranelift_codegen::ir::{self as clif, Opcode, Type};
use smallvec::{SmallVec, smallvec};

/// An instruction that computes a vector from others.
pub(super) struct Operation {
    pub opcode: Opcode,
    pub condition: Condition,
    /// The types of its first operand and of its result.
    pub from: Type,
    pub to: Type,
    pub operands: SmallVec<[VectorId; 3]>,
    /// The count of a shift or a rotation, as an `I32` below the lane's width.
    pub count: Value,
}

#[derive(Clone, Copy)]
pub(super) enum Condition {
    None,
    Integer(IntCC),
    Float(FloatCC),
}

impl Operation {
    pub fn unary(opcode: Opcode, from: Type, to: Type, x: VectorId) -> Self {
        Self {
            opcode,
            condition: Condition::None,
            from,
            to,
            operands: smallvec![x],
            count: Value::NONE,
        }
    }

    /// The instruction, without its operands.
    pub fn of(dfg: &clif::DataFlowGraph, inst: clif::Inst) -> Self {
        let (data, to) = (&dfg.insts[inst], dfg.value_type(dfg.first_result(inst)));
        let condition = data.cond_code().map(Condition::Integer);
        Self {
            opcode: data.opcode(),
            condition: condition
                .or(data.fp_cond_code().map(Condition::Float))
                .unwrap_or(Condition::None),
            from: dfg.inst_args(inst).first().map_or(to, |&arg| dfg.value_type(arg)),
            to,
            operands: SmallVec::new(),
            count: Value::NONE,
        }
    }
}

/// The bitwise operation of an instruction, for which lanes do not matter.
pub(super) fn bitwise_op(opcode: Opcode) -> Option<LaneOp> {
    Some(match opcode {
        Opcode::Band => Band,
        Opcode::Bor => Bor,
        Opcode::Bxor => Bxor,
        Opcode::Bnot => Bnot,
        Opcode::Bitselect => Bitselect,
        _ => return None,
    })
}

/// The operation that an instruction is on one register.
fn lane_op(opcode: Opcode) -> Option<LaneOp> {
    macro_rules! same_names {
        ($($name:ident)*) => { match opcode { $(Opcode::$name => Some($name),)* _ => None } };
    }
    same_names!(
        Iadd Isub Imul Umulhi Smulhi SaddSat UaddSat SsubSat UsubSat Smin Smax Umin Umax AvgRound
        SqmulRoundSat Ineg Iabs Popcnt Ishl Ushr Sshr Fadd Fsub Fmul Fdiv Fmin Fmax Fma Fneg Fabs
        Sqrt Ceil Floor Trunc Nearest FcvtFromSint FcvtFromUint FcvtToSintSat FcvtToUintSat
        FvpromoteLow Fvdemote SwidenLow SwidenHigh UwidenLow UwidenHigh Snarrow Unarrow Uunarrow
        IaddPairwise
    )
}

fn compare_integers(
    b: &mut LaneBuilder,
    cond: IntCC,
    lane: Lane,
    x: Value,
    y: Value,
) -> Option<Value> {
    match cond {
        IntCC::Equal => b.build(Eq, lane, &[x, y]),
        IntCC::NotEqual => b.build(Eq, lane, &[x, y]).and_then(|same| b.not(same)),
        IntCC::SignedLessThan => b.build(Slt, lane, &[x, y]),
        IntCC::SignedLessThanOrEqual => b.build(Sle, lane, &[x, y]),
        IntCC::UnsignedLessThan => b.build(Ult, lane, &[x, y]),
        IntCC::UnsignedLessThanOrEqual => b.build(Ule, lane, &[x, y]),
        _ => compare_integers(b, cond.swap_args(), lane, y, x),
    }
}

fn compare_floats(
    b: &mut LaneBuilder,
    cond: FloatCC,
    lane: Lane,
    x: Value,
    y: Value,
) -> Option<Value> {
    let mut either = |first: LaneOp, second: LaneOp| {
        let both = [b.build(first, lane, &[x, y])?, b.build(second, lane, &[y, x])?];
        b.build(Bor, lane, &both)
    };
    match cond {
        FloatCC::Ordered => either(Fle, Flt),
        FloatCC::OrderedNotEqual => either(Flt, Flt),
        FloatCC::Equal => b.build(Feq, lane, &[x, y]),
        FloatCC::LessThan => b.build(Flt, lane, &[x, y]),
        FloatCC::LessThanOrEqual => b.build(Fle, lane, &[x, y]),
        FloatCC::GreaterThan => b.build(Flt, lane, &[y, x]),
        FloatCC::GreaterThanOrEqual => b.build(Fle, lane, &[y, x]),
        _ => compare_floats(b, cond.complement(), lane, x, y).and_then(|fails| b.not(fails)),
    }
}

/// An operation that keeps each lane in its place, on one register of each operand.
fn in_place(
    b: &mut LaneBuilder,
    operation: &Operation,
    lane: Lane,
    all: &[Value],
) -> Option<Value> {
    let (x, count) = (all[0], operation.count);
    match (operation.opcode, operation.condition) {
        (_, Condition::Integer(cond)) => compare_integers(b, cond, lane, x, all[1]),
        (_, Condition::Float(cond)) => compare_floats(b, cond, lane, x, all[1]),
        (Opcode::Fcopysign, _) => {
            let sign = b.constant(lane, lane.sign())?;
            b.build(Bitselect, lane, &[sign, all[1], x])
        }
        (Opcode::Blendv, _) => {
            let mask = b.with(Sshr, lane, x, (lane.bits() - 1).into())?;
            b.build(Bitselect, lane, &[mask, all[1], all[2]])
        }
        (opcode @ (Opcode::Rotl | Opcode::Rotr), _) => {
            let zero = b.graph.constant(Ty::I32, 0);
            let rest = b.graph.binary(Op::Isub, zero, count);
            let rest = b.graph.with_constant(Op::Band, rest, (lane.bits() - 1).into());
            let (up, down) = if opcode == Opcode::Rotl { (count, rest) } else { (rest, count) };
            let halves = [b.build(Ishl, lane, &[x, up])?, b.build(Ushr, lane, &[x, down])?];
            b.build(Bor, lane, &halves)
        }
        (opcode, _) if count != Value::NONE => b.build(lane_op(opcode)?, lane, &[x, count]),
        (opcode, _) => b.build(lane_op(opcode)?, lane, all),
    }
}

/// The registers of a result from those of the operands, if the machine can compute them.
fn on_registers(
    b: &mut LaneBuilder,
    operation: &Operation,
    operands: &[Vec<Value>],
) -> Option<Vec<Value>> {
    let (lane, x) = (Lane::of(operation.from.lane_bits())?, &operands[0]);
    let size = u32::from(b.ty.bytes());
    let (is_whole, count) =
        (operation.from.bytes() >= size, operation.to.bytes().div_ceil(size) as usize);
    match lane_op(operation.opcode) {
        Some(op @ (SwidenLow | SwidenHigh | UwidenLow | UwidenHigh)) => {
            let halves =
                if op < UwidenLow { [SwidenLow, SwidenHigh] } else { [UwidenLow, UwidenHigh] };
            let first = if op == halves[0] { 0 } else { is_whole.then_some(count)? };
            (first..first + count).map(|n| b.build(halves[n % 2], lane, &[x[n / 2]])).collect()
        }
        Some(op @ (Snarrow | Unarrow | Uunarrow | IaddPairwise)) => {
            is_whole.then_some(())?;
            operands.concat().chunks(2).map(|pair| b.build(op, lane, pair)).collect()
        }
        Some(op @ (FvpromoteLow | Fvdemote)) => {
            (operation.from.bytes() == size).then_some(())?;
            Some(vec![b.build(op, lane, x)?])
        }
        _ if operation.from.lane_bits() != operation.to.lane_bits() => None,
        _ => (0..count)
            .map(|n| in_place(b, operation, lane, &Vec::from_iter(operands.iter().map(|it| it[n]))))
            .collect(),
    }
}

/// Registers in which an operation can be done.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Container {
    pub ty: Ty,
    pub masks_carries: bool,
}

impl Translator<'_> {
    pub(super) fn operation(&mut self, inst: clif::Inst) -> Operation {
        let mut operation = Operation::of(&self.source.dfg, inst);
        for &arg in self.source.dfg.inst_args(inst) {
            if self.type_of(arg).is_vector() {
                operation.operands.push(self.vector_of(arg));
            } else {
                let bits = operation.from.lane_bits().into();
                operation.count = self.shift_count(self.get(arg)[0], Ty::I32, bits);
            }
        }
        if let Opcode::SwidenLow | Opcode::UwidenLow = operation.opcode
            && let Some(whole) = self.vectors.all[operation.operands[0]].upper_half_of
        {
            let signed = operation.opcode == Opcode::SwidenLow;
            operation.opcode = if signed { Opcode::SwidenHigh } else { Opcode::UwidenHigh };
            operation.operands[0] = whole;
        }
        operation
    }

    /// A value that stands for any other, to find out whether something can be built. What is built
    /// on it is never used.
    pub(super) fn placeholder(&mut self, ty: Ty) -> Value {
        self.program.graph.exact(Node::new(Op::Param, ty, &[], 0))
    }

    fn build_in(
        &mut self,
        container: Container,
        operation: &Operation,
        operands: &[Vec<Value>],
    ) -> Option<Vec<Value>> {
        let Container { ty, masks_carries } = container;
        on_registers(
            &mut LaneBuilder { masks_carries, ..self.lane_builder(ty) },
            operation,
            operands,
        )
    }

    /// The best registers in which the machine can do an operation of `arity` vectors.
    pub(super) fn container(&mut self, operation: &Operation, arity: usize) -> Option<Container> {
        let (from, word) = (operation.from, u32::from(self.word.bits()));
        let vector =
            self.registers_for(from.bits()).map(|ty| Container { ty, masks_carries: false });
        // Masking takes several instructions, so it pays only for four lanes at a time.
        let packed = [(false, 2), (true, 4)].into_iter().filter_map(|(masks_carries, lanes)| {
            (lanes * from.lane_bits() <= word && word <= from.bits())
                .then_some(Container { ty: self.word, masks_carries })
        });
        Vec::from_iter(vector.into_iter().chain(packed)).into_iter().find(|&container| {
            let count = from.bytes().div_ceil(container.ty.bytes().into()) as usize;
            let operands = vec![vec![self.placeholder(container.ty); count]; arity];
            self.build_in(container, operation, &operands).is_some()
        })
    }

    /// Whether it takes no instructions to have a vector as words.
    pub(super) fn is_packed(&self, x: VectorId) -> bool {
        let vector = &self.vectors.all[x];
        match vector.held {
            Held::Memory { flags, .. } => {
                let isa = &self.context.machine.isa;
                !isa.big_endian
                    && (flags.aligned() || isa.platform.access_alignment.unwrap_or(1) <= 2)
            }
            _ => self.held_view(x).is_none_or(|view| view >= self.words(vector.bits)),
        }
    }

    /// The result of an operation, or nothing if it is not a portable one.
    pub(super) fn compute(&mut self, operation: &Operation) -> Result<Option<VectorId>, Reason> {
        let operands = &operation.operands;
        if operands.is_empty() {
            return Ok(None);
        }
        if let Some(op) = bitwise_op(operation.opcode) {
            return Ok(Some(self.bitwise(op, operands)));
        }
        if let Some(sums) = self.sums_of_neighbours(operation) {
            return Ok(Some(sums));
        }
        let container = self.container(operation, operands.len());
        let container =
            container.filter(|it| it.ty.is_vector() || operands.iter().all(|&x| self.is_packed(x)));
        let registers = container.and_then(|container| {
            let view = View::of(container.ty);
            let operands = Vec::from_iter(operands.iter().map(|&x| self.view(x, view)));
            self.build_in(container, operation, &operands)
        });
        let result = match registers {
            Some(registers) => Some(self.hold_parts(operation.to.bits(), &registers)),
            None => self.by_lanes(operation)?,
        };
        Ok(result.inspect(|&result| self.vectors.all[result].origin = self.origin(operation)))
    }

    pub(super) fn bitwise(&mut self, op: LaneOp, operands: &[VectorId]) -> VectorId {
        let (mut view, bits) = (self.common_view(operands), self.vectors.all[operands[0]].bits);
        let ty = self.pieces_of(view, bits).0;
        let any = vec![self.placeholder(ty); operands.len()];
        if self.lane_builder(ty).build(op, Lane::B8, &any).is_none() {
            view = self.words(bits);
        }
        let (ty, count) = self.pieces_of(view, bits);
        let operands = Vec::from_iter(operands.iter().map(|&x| self.view(x, view)));
        let pieces = (0..count).map(|n| {
            let operands = Vec::from_iter(operands.iter().map(|pieces| pieces[n]));
            self.lane_builder(ty).build(op, Lane::B8, &operands).expect("it was built just above")
        });
        let pieces = pieces.collect();
        self.hold(bits, Held::Pieces(view, pieces))
    }
}
