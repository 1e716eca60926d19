//! Chooses an expansion for each operation that a machine lacks.
//!
//! This is a shortest-path problem: an expansion costs one more than the operations in it, whose
//! costs come from rules or from their own expansions. Costs are lowered until none improves, as in
//! the algorithm of Bellman and Ford. An operation then costs more than any that it expands to, so
//! no expansion leads back to itself.

use crate::legality::IMPOSSIBLE;
use crate::{Expander, Legality, catalogue, constant};
use ccgen_ir::{Cond, FloatCond, Op, Ty};
use ccgen_tables::{Choice, Expansion, Machine, Operation, Plan};

/// Dearer than any expansion, so an operation that has a helper never goes through another helper.
/// A helper can therefore use simpler operations without ever reaching itself.
const HELPER: u32 = 1 << 20;

/// Plans for a machine, with or without its float instructions that depart from IEEE 754.
pub fn plan(machine: &Machine, inexact_floats: bool) -> Plan {
    let mut legality = Legality::with_plan(machine, &Plan { inexact_floats, ..Plan::default() });
    let low_parts =
        machine.word.scalars().flat_map(|ty| constant::low_parts(&legality, ty)).collect();
    let mut wanted = operations(machine);
    wanted.retain(|&(operation, constant)| legality.native_cost(operation, constant).is_none());

    let by_helper = |&(operation, constant): &(Operation, Option<u64>)| {
        // Translation calls the helpers for values that no general register holds.
        let fits = operation.ty.max(operation.operand_ty) <= machine.word;
        (constant.is_none() && fits && catalogue::has_helper(operation.op)).then_some(Choice {
            operation,
            constant,
            expansion: Expansion::HelperCall,
            cost: HELPER,
        })
    };
    let mut choices: Vec<Option<Choice>> = wanted.iter().map(by_helper).collect();
    choices.iter().flatten().for_each(|&choice| legality.choose(choice));
    let mut improved = true;
    while std::mem::take(&mut improved) {
        for (&(operation, constant), current) in wanted.iter().zip(&mut choices) {
            let mut expander = Expander::for_planning(&legality);
            let priced = catalogue::candidates(operation.op).map(|expansion| {
                let cost = expander.price(expansion, operation, constant);
                Choice { operation, constant, expansion, cost }
            });
            let limit = current.map_or(IMPOSSIBLE, |choice| choice.cost);
            if let Some(best) = priced.min_by_key(|it| it.cost).filter(|it| it.cost < limit) {
                legality.choose(best);
                (*current, improved) = (Some(best), true);
            }
        }
    }
    Plan { inexact_floats, choices: choices.into_iter().flatten().collect(), low_parts }
}

/// Every operation that a program may ask for, the simplest first. Each comes with the constant
/// second operand, if any, for which it is planned apart.
fn operations(machine: &Machine) -> Vec<(Operation, Option<u64>)> {
    if !machine.has_wide_floats() {
        let mut all = operations_up_to(machine.word);
        // No float fits a 16-bit register, so translation calls the helpers for all of them.
        let is_float = |op: Op| op.reads_floats() || op.gives_float();
        all.retain(|(it, _)| machine.word != Ty::I16 || !is_float(it.on.unwrap_or(it.op)));
        return all;
    }
    let mut all = operations_up_to(Ty::I64);
    all.retain(|(Operation { op, ty, operand_ty, on }, _)| {
        (*ty <= machine.word || op.gives_float())
            && (*operand_ty <= machine.word || on.unwrap_or(*op).reads_floats())
    });
    all
}

fn operations_up_to(word: Ty) -> Vec<(Operation, Option<u64>)> {
    use {Cond as C, FloatCond as F, Op::*};
    let types = word.scalars().rev();
    let mut all = Vec::new();
    let convert = |op, ty, operand_ty| (Operation { op, ty, operand_ty, on: None }, None);
    if word == Ty::I64 {
        all.extend([Uextend, Sextend, Fpromote].map(|op| convert(op, Ty::I64, Ty::I32)));
        all.extend([Ireduce, Fdemote].map(|op| convert(op, Ty::I32, Ty::I64)));
    }
    for ty in types.clone() {
        let plain = |op| (Operation::plain(op, ty), None);
        all.push((Operation::plain(Bxor, ty), Some(ty.mask())));
        all.extend([Iadd, Isub, Band, Bor, Bxor].map(plain));
        for op in [Ishl, Ushr, Sshr, Rotr] {
            all.extend((1..ty.bits()).map(|n| (Operation::plain(op, ty), Some(n.into()))));
        }
        let integers = [C::Eq, C::Ne, C::Slt, C::Sge, C::Ult, C::Uge].map(Icmp);
        let floats = [F::Eq, F::Lt, F::Le, F::Ord, F::One].map(Fcmp);
        let floats = floats.into_iter().flat_map(|op| [Some(op), op.inverse()]).flatten();
        let tests = integers.into_iter().flat_map(|op| [(op, Some(0)), (op, None)]);
        for (op, constant) in tests.chain(floats.map(|op| (op, None))) {
            all.extend([
                (Operation::branch(op, ty), constant),
                (convert(op, word.narrowest(), ty).0, constant),
            ]);
        }
        all.extend([Ishl, Ushr, Sshr, Rotl, Rotr, Smin, Smax, Umin, Umax, Iabs].map(plain));
        all.extend([Imul, Umulhi, Smulhi, Udiv, Sdiv, Urem, Srem].map(plain));
        all.extend([Popcnt, Bswap, Bitrev, Clz, Ctz, Cls].map(plain));
        all.extend([Fneg, Fabs, Fadd, Fsub, Fmul, Fdiv, Sqrt, Fma, Fmin, Fmax].map(plain));
        all.extend([Ceil, Floor, Trunc, Nearest].map(plain));
        for from in types.clone() {
            let ops = [FcvtFromSint, FcvtFromUint, FcvtToSintSat, FcvtToUintSat];
            all.extend(ops.map(|op| convert(op, ty, from)));
        }
    }
    all
}
