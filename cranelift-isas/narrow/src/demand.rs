//! How many low bits of each `i32` the program's behaviour depends on.
//!
//! This is a backward dataflow analysis. An instruction that has effects, or that is not understood, demands
//! what it reads. Arithmetic and block parameters pass the demand for their results on to their operands: the
//! low bits of a sum or a product depend only on low bits. Demand only grows, and stops at 32, so it settles.

use crate::WORD_BITS;
use crate::graph::{Graph, constant, definition};
use crate::interfaces::{Cell, Cells};
use crate::rewrite::{before, do_on_words};
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::types::I32;
use cranelift_codegen::ir::{Function, Inst, InstructionData, Opcode, Value, ValueDef};
use rustc_hash::FxHashSet;

const ALL: u32 = 32;
/// The bits of a count that a shift of an `i32` reads.
const COUNT: u32 = 5;

/// The number of low bits that are demanded of each value.
pub struct Demand(SecondaryMap<Value, u32>);

impl Demand {
    /// `is_wide` says which cells are demanded whole.
    pub fn solve(function: &Function, cells: &Cells, is_wide: &dyn Fn(Cell) -> bool) -> Self {
        let (graph, dfg) = (Graph::new(function), &function.dfg);
        let mut wanted = Vec::new();
        for (inst, _) in graph.insts(function).filter(|it| !is_transparent(function, it.0)) {
            let bits = |index| match cells.sink(inst, index) {
                Some(cell) if is_wide(cell) => ALL,
                Some(_) => WORD_BITS,
                None => of_operand(function, inst, index),
            };
            wanted.extend(
                dfg.inst_args(inst).iter().enumerate().map(|(index, &it)| (it, bits(index))),
            );
        }
        let mut demands = SecondaryMap::new();
        while let Some((value, bits)) = wanted.pop() {
            let bits = bits.min(ALL);
            if dfg.value_type(value) != I32 || demands[value] >= bits {
                continue;
            }
            demands[value] = bits;
            match dfg.value_def(value) {
                ValueDef::Param(block, index) => {
                    wanted.extend(
                        graph
                            .edges(block)
                            .iter()
                            .filter_map(|it| Some((it.arguments[index]?, bits))),
                    );
                }
                ValueDef::Result(inst, _) if is_transparent(function, inst) => {
                    wanted.extend(
                        dfg.inst_args(inst).iter().copied().zip(through(function, inst, bits)),
                    );
                }
                _ => {}
            }
        }
        Self(demands)
    }

    /// Whether anything depends on a value's upper half.
    pub fn is_wide(&self, value: Value) -> bool {
        self.0[value] > WORD_BITS
    }

    /// Does on words the products and shifts of which no more is demanded. The back end may make a call or
    /// a loop of a wide one, which it cannot narrow afterwards.
    pub fn narrow_operations(&self, function: &mut Function, short_shifts: &FxHashSet<Inst>) {
        for inst in Vec::from_iter(Graph::new(function).insts(function).map(|it| it.0)) {
            if let Some(opcode) = self.on_words(function, inst, short_shifts) {
                do_on_words(&mut before(function, inst), inst, opcode, Opcode::Uextend);
            }
        }
    }

    /// The operation on the low halves of an instruction's operands that gives all that is demanded of it.
    fn on_words(
        &self,
        function: &Function,
        inst: Inst,
        short_shifts: &FxHashSet<Inst>,
    ) -> Option<Opcode> {
        let InstructionData::Binary { opcode, args: [x, y] } = function.dfg.insts[inst] else {
            return None;
        };
        let bits = self.0[function.dfg.first_result(inst)];
        if !is_transparent(function, inst) || bits > WORD_BITS {
            return None;
        }
        let count = constant(function, y).map(|it| it as u32 % ALL).filter(|&it| it < WORD_BITS);
        let is_signed_word = matches!(
            definition(function, x).map(|it| it.opcode()),
            Some(Opcode::Sextend | Opcode::Sload8 | Opcode::Sload16)
        );
        match (opcode, count) {
            (Opcode::Imul, _) => Some(opcode),
            (Opcode::Ishl, _) => short_shifts.contains(&inst).then_some(opcode),
            // No demanded bit comes from the upper half.
            (Opcode::Ushr | Opcode::Sshr, Some(count)) if bits + count <= WORD_BITS => {
                Some(Opcode::Ushr)
            }
            // Only copies of the sign come into the low half.
            (Opcode::Ushr, Some(_)) if is_signed_word => Some(Opcode::Sshr),
            _ => None,
        }
    }
}

/// Whether it only computes an `i32`, and needs no more of its operands than [`through`] says.
fn is_transparent(function: &Function, inst: Inst) -> bool {
    use Opcode::*;
    let opcode = function.dfg.insts[inst].opcode();
    matches!(
        opcode,
        Iadd | Isub | Imul | Ineg | Bnot | Band | Bor | Bxor | Ishl | Ushr | Sshr | Select
    ) && function.dfg.value_type(function.dfg.first_result(inst)) == I32
}

/// The bits of each operand on which so many bits of the result depend.
fn through(function: &Function, inst: Inst, bits: u32) -> [u32; 3] {
    let number = function
        .dfg
        .inst_args(inst)
        .get(1)
        .and_then(|&it| constant(function, it))
        .map(|it| it as u32);
    match (function.dfg.insts[inst].opcode(), number) {
        (Opcode::Select, _) => [ALL, bits, bits],
        (Opcode::Band, Some(mask)) => [bits.min(ALL - mask.leading_zeros()); 3],
        (Opcode::Ishl, Some(count)) => [bits.saturating_sub(count % ALL); 3],
        (Opcode::Ishl, None) => [bits, COUNT, 0],
        (Opcode::Ushr | Opcode::Sshr, Some(count)) => [bits + count % ALL; 3],
        (Opcode::Ushr | Opcode::Sshr, None) => [ALL, COUNT, 0],
        _ => [bits; 3],
    }
}

/// The bits of an operand that any other instruction reads.
fn of_operand(function: &Function, inst: Inst, index: usize) -> u32 {
    let data = function.dfg.insts[inst];
    match (data, index) {
        (InstructionData::Load { .. }, 0)
        | (InstructionData::Store { .. }, 1)
        | (InstructionData::CallIndirect { .. }, 0) => WORD_BITS,
        _ => match data.opcode() {
            Opcode::Istore8 => 8,
            Opcode::Istore16 => 16,
            Opcode::Ireduce => function.dfg.value_type(function.dfg.first_result(inst)).bits(),
            _ => ALL,
        },
    }
}
