//! Vector instructions, on any machine.
//!
//! A vector has no fixed representation. Each instruction asks for its operands in the *view* that
//! suits it, and leaves its result as it comes: in vector registers, in words of packed lanes, or as
//! one scalar for each lane. [`views`] converts on demand, with pure nodes where it can, so a
//! conversion that nothing needs costs nothing. Only a block's parameters must choose beforehand,
//! which [`election`] does.

mod demand;
mod election;
mod lanes;
mod memory;
mod reduce;
mod registers;
mod shuffle;
mod sums;
mod views;

use super::{Parts, Translator};
use crate::Reason;
use ccgen_ir::{BlockId, Op, Ty, Value};
use cranelift_codegen::entity::{EntitySet, PrimaryMap, SecondaryMap, entity_impl};
use cranelift_codegen::ir::{self as clif, Endianness, InstructionData as Data, Opcode, Type};
use rustc_hash::FxHashMap;
use sums::Origin;
use views::{Held, Point, View};

/// The bits of a vector value, whatever lanes they are read as.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
struct VectorId(u32);
entity_impl!(VectorId);

struct Vector {
    bits: u32,
    held: Held,
    defined: Point,
    origin: Option<Origin>,
    /// A vector whose upper half is this one's lower half.
    upper_half_of: Option<VectorId>,
}

/// What translation knows of a function's vectors.
#[derive(Default)]
pub(super) struct Vectors {
    all: PrimaryMap<VectorId, Vector>,
    of_value: SecondaryMap<clif::Value, VectorId>,
    /// The views that took loads or stores to make, at the vector's definition.
    views: FxHashMap<(VectorId, View), Vec<Value>>,
    /// Those loads and stores, which join their blocks at the end.
    insertions: Vec<(Point, Vec<Value>)>,
    /// The view of each block parameter.
    parameters: FxHashMap<clif::Value, View>,
    demanded: SecondaryMap<clif::Value, demand::Bytes>,
    /// The vectors of which only the sum of the 32-bit lanes matters.
    summed: EntitySet<clif::Value>,
    /// The offset of the stack slot through which lanes go when no instruction moves them.
    scratch: Option<u64>,
}

/// The integer type of a lane.
fn lane_of(ty: Type) -> Type {
    ty.lane_type().as_int()
}

/// Each value that a branch passes, with the parameter that receives it.
fn arguments(
    dfg: &clif::DataFlowGraph,
    inst: clif::Inst,
) -> impl Iterator<Item = (clif::Value, clif::Value)> {
    let calls = dfg.insts[inst].branch_destination(&dfg.jump_tables, &dfg.exception_tables);
    calls.iter().flat_map(|call| {
        let pairs = call.args(&dfg.value_lists).zip(dfg.block_params(call.block(&dfg.value_lists)));
        pairs.filter_map(|(arg, &parameter)| Some((arg.as_value()?, parameter)))
    })
}

impl Translator<'_> {
    /// Looks the function over, before any of it is translated. `blocks` are in post-order.
    pub(super) fn survey_vectors(&mut self, blocks: &[clif::Block]) {
        self.vectors.demanded = demand::demanded_bytes(self.source, blocks);
        if self.has_dot_products() {
            self.vectors.summed = sums::summed(self.source);
        }
        self.vectors.parameters = self.elect_views();
    }

    fn vector_of(&self, value: clif::Value) -> VectorId {
        self.vectors.of_value[self.source.dfg.resolve_aliases(value)]
    }

    /// Gives a block the parameters for a vector.
    pub(super) fn vector_parameter(&mut self, block: BlockId, value: clif::Value) {
        let (view, bits) = (self.vectors.parameters[&value], self.type_of(value).bits());
        let (ty, count) = self.pieces_of(view, bits);
        let pieces = (0..count).map(|_| self.program.parameter(block, ty, 0)).collect();
        self.vectors.of_value[value] = self.hold(bits, Held::Pieces(view, pieces));
    }

    /// The pieces of a vector that a block's parameter takes.
    pub(super) fn vector_argument(
        &mut self,
        parameter: clif::Value,
        value: clif::Value,
    ) -> Vec<Value> {
        self.view(self.vector_of(value), self.vectors.parameters[&parameter])
    }

    /// The same, for the parts of a call's result.
    pub(super) fn result_argument(
        &mut self,
        parameter: clif::Value,
        parts: &[Value],
    ) -> Vec<Value> {
        let vector = self.hold_parts(self.type_of(parameter).bits(), parts);
        self.view(vector, self.vectors.parameters[&parameter])
    }

    /// Defines a vector by the parts in which a calling convention passes it.
    pub(super) fn receive_vector(&mut self, value: clif::Value, parts: &[Value]) {
        self.vectors.of_value[value] = self.hold_parts(self.type_of(value).bits(), parts);
    }

    /// A vector as parts of type `ty`: one vector register, or the words of an integer of its size.
    pub(super) fn vector_parts(&mut self, value: clif::Value, ty: Ty) -> Parts {
        self.view(self.vector_of(value), View::of(ty)).into()
    }

    /// Translates an instruction if it reads or gives a vector, and says whether it does. Calls and
    /// branches only pass vectors on, and are not among these.
    pub(super) fn vector(&mut self, inst: clif::Inst) -> Result<bool, Reason> {
        let dfg = &self.source.dfg;
        let (data, args) = (&dfg.insts[inst], dfg.inst_args(inst));
        let result = dfg.inst_results(inst).first().copied();
        let mut values = args.iter().copied().chain(result);
        let opcode = data.opcode();
        if opcode.is_call()
            || opcode.is_terminator()
            || !values.any(|it| self.type_of(it).is_vector())
        {
            return Ok(false);
        }
        let unsupported =
            || Reason::Unsupported(format!("`{}` is not supported", dfg.display_inst(inst)));
        match (result, *data) {
            (Some(result), _) if self.type_of(result).is_vector() => {
                self.vectors.of_value[result] =
                    self.vector_result(inst, result)?.ok_or_else(unsupported)?
            }
            (Some(result), _) => {
                let parts = self.scalar_result(data, self.type_of(result), args[0]);
                self.values[result] = parts.ok_or_else(unsupported)?
            }
            (None, Data::Store { args: [value, address], flags, offset, .. }) => {
                let (ty, base) = (self.type_of(value), self.address(address));
                self.store_vector(
                    ty,
                    self.vector_of(value),
                    dfg.mem_flags[flags],
                    base,
                    offset.into(),
                )
            }
            _ => return Err(unsupported()),
        }
        Ok(true)
    }

    fn scalar_result(&mut self, data: &Data, ty: Type, operand: clif::Value) -> Option<Parts> {
        let (from, x) = (self.type_of(operand), self.vector_of(operand));
        Some(match (*data, data.opcode()) {
            (Data::BinaryImm8 { imm, .. }, Opcode::Extractlane) => {
                self.lane(x, lane_of(from), imm.into())
            }
            (Data::LoadNoOffset { flags, .. }, Opcode::Bitcast) => {
                let x = self.bitcast(x, from, ty, flags);
                self.lanes(x, ty.as_int()).swap_remove(0)
            }
            (_, Opcode::VanyTrue) => Parts::from_elem(self.any_true(x), 1),
            (_, Opcode::VallTrue) => Parts::from_elem(self.all_true(x, from), 1),
            (_, Opcode::VhighBits) => self.high_bits(x, from, ty),
            _ => return None,
        })
    }

    fn vector_result(
        &mut self,
        inst: clif::Inst,
        result: clif::Value,
    ) -> Result<Option<VectorId>, Reason> {
        let dfg = &self.source.dfg;
        let (data, args, ty) = (&dfg.insts[inst], dfg.inst_args(inst), self.type_of(result));
        let vector = match (*data, data.opcode()) {
            (Data::UnaryConst { constant_handle, .. }, _) => {
                self.vector_constant(ty, dfg.constants.get(constant_handle).as_slice())?
            }
            (Data::Load { opcode, arg, flags, offset }, _) => {
                let base = self.address(arg);
                self.load_vector(opcode, ty, dfg.mem_flags[flags], base, offset.into())?
            }
            (Data::LoadNoOffset { arg, flags, .. }, Opcode::Bitcast) => {
                let from = self.type_of(arg);
                let x = match from.is_vector() {
                    true => self.vector_of(arg),
                    false => self.hold_lanes(from.as_int(), vec![self.get(arg)]),
                };
                self.bitcast(x, from, ty, flags)
            }
            (_, Opcode::Splat) => self.hold(ty.bits(), Held::Splat(lane_of(ty), self.get(args[0]))),
            (_, Opcode::ScalarToVector) => self.scalar_to_vector(ty, self.get(args[0])),
            (Data::TernaryImm8 { args: [x, scalar], imm, .. }, _) => {
                self.insert_lane(self.vector_of(x), ty, self.get(scalar), imm.into())
            }
            (Data::Shuffle { args, imm, .. }, _) => {
                let mask = dfg.immediates[imm].as_slice().try_into();
                let mask =
                    mask.map_err(|_| Reason::Invalid("a shuffle needs 16 indices".into()))?;
                self.shuffle(
                    args.map(|arg| self.vector_of(arg)),
                    mask,
                    self.vectors.demanded[result],
                )
            }
            (_, Opcode::Swizzle) => self.swizzle(self.vector_of(args[0]), self.vector_of(args[1])),
            (_, opcode @ (Opcode::Select | Opcode::SelectSpectreGuard)) => {
                let arms = [args[1], args[2]].map(|arm| self.vector_of(arm));
                let condition = self.truth(args[0]);
                self.select_vector(opcode, condition, arms)
            }
            _ => {
                let operation = self.operation(inst);
                let Some(vector) = self.compute(&operation)? else { return Ok(None) };
                if self.vectors.summed.contains(result) {
                    return Ok(Some(self.with_same_sum(vector, ty).unwrap_or(vector)));
                }
                vector
            }
        };
        Ok(Some(vector))
    }

    fn vector_constant(&mut self, ty: Type, bytes: &[u8]) -> Result<VectorId, Reason> {
        if bytes.len() != ty.bytes() as usize {
            return Err(Reason::Invalid(format!(
                "a constant of type `{ty}` has {} bytes",
                bytes.len()
            )));
        }
        let view = self.words(ty.bits());
        let (part, count) = self.pieces_of(view, ty.bits());
        let pieces = bytes.chunks(bytes.len() / count).map(|bytes| {
            self.number(part, bytes.iter().rfold(0, |all, &byte| all << 8 | u64::from(byte)))
        });
        let pieces = pieces.collect();
        Ok(self.hold(ty.bits(), Held::Pieces(view, pieces)))
    }

    /// Lane 0 is the least significant, so only a big-endian cast moves anything: the narrower lanes
    /// within each wider one change their order.
    fn bitcast(&mut self, x: VectorId, from: Type, to: Type, flags: clif::MemFlags) -> VectorId {
        let (narrow, wide) =
            (from.lane_bits().min(to.lane_bits()), from.lane_bits().max(to.lane_bits()));
        let order = self.source.dfg.mem_flags[flags].endianness(Endianness::Little);
        if narrow == wide || order == Endianness::Little {
            return x;
        }
        let lane = lane_of(if from.lane_bits() == narrow { from } else { to });
        let mut lanes = self.lanes(x, lane);
        lanes.chunks_mut((wide / narrow) as usize).for_each(<[_]>::reverse);
        self.hold_lanes(lane, lanes)
    }

    fn select_vector(&mut self, opcode: Opcode, condition: Value, arms: [VectorId; 2]) -> VectorId {
        let bits = self.vectors.all[arms[0]].bits;
        if opcode == Opcode::SelectSpectreGuard {
            // A branch would let the processor run ahead with the wrong value.
            let zero = self.number(Ty::I32, 0);
            let mask = Parts::from_elem(self.op(Op::Isub, zero, condition), 1);
            let mask = self.hold(bits, Held::Splat(clif::types::I8, mask));
            return self.bitwise(ccgen_ir::LaneOp::Bitselect, &[mask, arms[0], arms[1]]);
        }
        if let Some(holds) = self.as_number(condition) {
            return arms[usize::from(holds == 0)];
        }
        let view = self.common_view(&arms);
        let [yes, no] = arms.map(|arm| self.view(arm, view));
        let pieces = if view == View::Registers {
            self.select_by_branch(condition, &yes, &no)
        } else {
            self.select(condition, &yes, &no)
        };
        self.hold(bits, Held::Pieces(view, pieces.to_vec()))
    }
}
