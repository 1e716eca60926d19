//! Makes a function show what its ranges say, so that later passes need not know them.
//!
//! An operand that fits a word is rebuilt from its low half. An operation whose low half depends on upper
//! halves, as a comparison's, a quotient's and a right shift's do, is done on words if its operands fit.

use crate::WORD_BITS;
use crate::graph::{Point, constant, definition};
use crate::operations::{count, outcome};
use crate::range::Range;
use crate::solve::Ranges;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I8, I16, I32};
use cranelift_codegen::ir::{Function, Inst, InstBuilder, InstructionData, Opcode, Type, Value};
use rustc_hash::FxHashSet;
use smallvec::SmallVec;

const WORD: i128 = 1 << WORD_BITS;

/// What is done to an instruction.
pub enum Edit {
    /// A comparison is this constant.
    Settle(bool),
    /// A comparison is made on words.
    Compare(IntCC),
    /// It becomes an operation on words, and an extension of the result.
    OnWords { opcode: Opcode, extension: Opcode },
    /// It becomes copies of the sign of its first operand's low half.
    Sign,
    /// Each of its values, with those that it passes to blocks, is replaced so.
    Operands(SmallVec<[Operand; 4]>),
    /// It is a left shift whose count is less than a word's bits.
    ShortShift(SmallVec<[Operand; 4]>),
}

/// What replaces an operand.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Operand {
    Same,
    /// This extension of its low half.
    Extended(Opcode),
    /// It is only tested for zero, for which its low half will do.
    Low,
}

fn fits_unsigned(range: Range) -> bool {
    range.is_within(0, WORD - 1)
}

fn fits_signed(range: Range) -> bool {
    range.is_within(-WORD / 2, WORD / 2 - 1)
}

/// Whether a value is zero if its low half is.
fn is_near_zero(range: Range) -> bool {
    range.is_within(1 - WORD, WORD - 1)
}

/// The edits that the ranges allow. They are made afterwards, since the ranges borrow the function.
pub fn plan(ranges: &Ranges) -> Vec<(Inst, Edit)> {
    let edit = |(inst, at)| {
        Some((inst, on_words(ranges, inst, at).or_else(|| with_operands(ranges, inst, at))?))
    };
    ranges.graph.insts(ranges.function).filter_map(edit).collect()
}

/// The edit that moves a comparison, a division or a right shift to words.
fn on_words(ranges: &Ranges, inst: Inst, at: Point) -> Option<Edit> {
    use Opcode::*;
    let (dfg, data) = (&ranges.function.dfg, ranges.function.dfg.insts[inst]);
    let &[x, y] = dfg.inst_args(inst) else { return None };
    if dfg.value_type(x) != I32 {
        return None;
    }
    let (x, y) = (ranges.at(x, at)?, ranges.at(y, at)?);
    let (both_unsigned, both_signed) =
        (fits_unsigned(x) && fits_unsigned(y), fits_signed(x) && fits_signed(y));
    let is_short = || count(y, 32).high < WORD_BITS.into();
    Some(match (data.opcode(), data.cond_code()) {
        (Icmp, Some(condition)) => match condition {
            _ if let Some(holds) = outcome(x, condition, y, 32) => Edit::Settle(holds),
            IntCC::Equal | IntCC::NotEqual if is_near_zero(x.minus(y)) => Edit::Compare(condition),
            _ if both_unsigned => Edit::Compare(condition.unsigned()),
            // Extending the sign keeps both orders.
            _ if both_signed => Edit::Compare(condition),
            _ => return None,
        },
        (Udiv | Sdiv, _) if both_unsigned => Edit::OnWords { opcode: Udiv, extension: Uextend },
        (Urem | Srem, _) if both_unsigned => Edit::OnWords { opcode: Urem, extension: Uextend },
        // The quotient of the least word by -1 would not fit a word.
        (opcode @ (Sdiv | Srem), _)
            if both_signed && (x.signed(32).low > -WORD / 2 || y.signed(32).low >= 0) =>
        {
            Edit::OnWords { opcode, extension: Sextend }
        }
        (Ushr | Sshr, _) if fits_unsigned(x) && is_short() => {
            Edit::OnWords { opcode: Ushr, extension: Uextend }
        }
        (Sshr, _) if fits_signed(x) && is_short() => {
            Edit::OnWords { opcode: Sshr, extension: Sextend }
        }
        (Sshr, _) if fits_signed(x) && count(y, 32).low >= WORD_BITS.into() => Edit::Sign,
        _ => return None,
    })
}

/// The edit that rebuilds those operands which fit a word.
fn with_operands(ranges: &Ranges, inst: Inst, at: Point) -> Option<Edit> {
    use Opcode::*;
    let (function, dfg) = (ranges.function, &ranges.function.dfg);
    let (opcode, args) = (dfg.insts[inst].opcode(), dfg.inst_args(inst));
    let address = match dfg.insts[inst] {
        InstructionData::Load { .. } => Some(0),
        InstructionData::Store { .. } => Some(1),
        _ => None,
    };
    let operand = |(index, value): (usize, Value)| {
        // An address and the operand of `ireduce` lose their upper halves anyway.
        if dfg.value_type(value) != I32 || address == Some(index) || opcode == Ireduce {
            return None;
        }
        let (made_by, here) =
            (definition(function, value).map(|it| it.opcode()), ranges.at(value, at)?);
        if matches!(made_by, Some(Iconst | Uextend | Uload8 | Uload16)) {
            None
        } else if index == 0
            && matches!(opcode, Brif | Select | Trapz | Trapnz)
            && is_near_zero(here)
        {
            Some(Operand::Low)
        } else if fits_unsigned(here) {
            Some(Operand::Extended(Uextend))
        } else {
            // A sign takes instructions to extend, which pays only if no use keeps the upper half.
            let is_new = !matches!(made_by, Some(Sextend | Sload8 | Sload16));
            (is_new && fits_signed(ranges.of(value)?)).then_some(Operand::Extended(Sextend))
        }
    };
    let operands: SmallVec<_> =
        dfg.inst_values(inst).enumerate().map(|it| operand(it).unwrap_or(Operand::Same)).collect();
    let is_short =
        |&it: &Value| ranges.at(it, at).is_some_and(|it| count(it, 32).high < WORD_BITS.into());
    if opcode == Ishl && dfg.value_type(args[0]) == I32 && is_short(&args[1]) {
        return Some(Edit::ShortShift(operands));
    }
    operands.iter().any(|&it| it != Operand::Same).then_some(Edit::Operands(operands))
}

/// Makes the edits, and gives the left shifts whose counts are short.
pub fn apply(function: &mut Function, edits: Vec<(Inst, Edit)>) -> FxHashSet<Inst> {
    let mut short_shifts = FxHashSet::default();
    for (inst, edit) in edits {
        let cursor = &mut before(function, inst);
        short_shifts.extend(matches!(edit, Edit::ShortShift(_)).then_some(inst));
        match edit {
            Edit::Settle(holds) => _ = cursor.func.replace(inst).iconst(I8, i64::from(holds)),
            Edit::Compare(condition) => {
                let [x, y] = low_halves(cursor, inst);
                cursor.func.replace(inst).icmp(condition, x, y);
            }
            Edit::OnWords { opcode, extension } => do_on_words(cursor, inst, opcode, extension),
            Edit::Sign => {
                let low = low_half(cursor, cursor.func.dfg.inst_args(inst)[0]);
                let sign = cursor.ins().sshr_imm_u(low, i64::from(WORD_BITS - 1));
                cursor.func.replace(inst).sextend(I32, sign);
            }
            Edit::Operands(operands) | Edit::ShortShift(operands) => {
                let old = Vec::from_iter(cursor.func.dfg.inst_values(inst));
                let replace = |(value, operand)| match operand {
                    Operand::Same => value,
                    Operand::Low => low_half(cursor, value),
                    Operand::Extended(extension) => {
                        let low = low_half(cursor, value);
                        unary(cursor, extension, I32, low)
                    }
                };
                let new = Vec::from_iter(old.into_iter().zip(operands).map(replace));
                cursor.func.dfg.overwrite_inst_values(inst, new.into_iter());
            }
        }
    }
    short_shifts
}

/// A cursor that inserts before an instruction, and gives what it inserts the same source location.
pub fn before(function: &mut Function, inst: Inst) -> FuncCursor<'_> {
    let location = function.srcloc(inst);
    FuncCursor::new(function).at_inst(inst).with_srcloc(location)
}

/// Replaces an instruction of two operands by an extension of an operation on their low halves.
pub fn do_on_words(cursor: &mut FuncCursor, inst: Inst, opcode: Opcode, extension: Opcode) {
    let [x, y] = low_halves(cursor, inst);
    let (narrow, dfg) = cursor.ins().Binary(opcode, I16, x, y);
    let result = dfg.first_result(narrow);
    cursor.func.replace(inst).Unary(extension, I32, result);
}

fn low_halves(cursor: &mut FuncCursor, inst: Inst) -> [Value; 2] {
    [0, 1].map(|index| low_half(cursor, cursor.func.dfg.inst_args(inst)[index]))
}

/// The low half of a value, or the value if it is no wider, as the count of a shift may be.
pub fn low_half(cursor: &mut FuncCursor, value: Value) -> Value {
    match definition(cursor.func, value) {
        _ if cursor.func.dfg.value_type(value).bits() <= WORD_BITS => value,
        _ if let Some(number) = constant(cursor.func, value) => {
            cursor.ins().iconst(I16, i64::from(number as u16))
        }
        Some(InstructionData::Unary { opcode: Opcode::Uextend | Opcode::Sextend, arg })
            if cursor.func.dfg.value_type(arg) == I16 =>
        {
            arg
        }
        _ => cursor.ins().ireduce(I16, value),
    }
}

fn unary(cursor: &mut FuncCursor, opcode: Opcode, ty: Type, x: Value) -> Value {
    let (inst, dfg) = cursor.ins().Unary(opcode, ty, x);
    dfg.first_result(inst)
}
