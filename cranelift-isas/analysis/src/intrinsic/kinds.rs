//! The type of a register operand, from what the instruction does with it.

use crate::operands::{Operands, Unfit, bank_of};
use ccgen_ir::Ty;
use ccgen_model::{BinaryOp, Expr, ExprId, FloatOp};
use ccgen_tables::BankId;

/// The values that are written to a slot, in the lowest part of its register.
fn written(operands: &mut Operands, slot: usize) -> Vec<ExprId> {
    let mut values = Vec::new();
    for case in 0..operands.cases.len() {
        let writes = operands.cases[case].writes(&mut operands.terms, &operands.machine.isa);
        let own = writes.iter().filter(|it| it.file == operands.slots[slot].file);
        values.extend(
            own.filter(|it| operands.slot(it.file, it.index) == Some(slot)).map(|it| it.value),
        );
    }
    values
}

/// Every term of the instruction's effects, and those among them that are no operand of another.
fn cone(operands: &mut Operands) -> (Vec<ExprId>, Vec<ExprId>) {
    let mut roots = Vec::from_iter(operands.cases.iter().flat_map(|case| case.roots()));
    for case in &operands.cases {
        roots.extend(
            case.writes(&mut operands.terms, &operands.machine.isa).iter().map(|it| it.value),
        );
    }
    (operands.terms.graph.reachable(roots.iter().copied()), roots)
}

/// How many low bits of a slot are read, the test of a float's box aside.
fn bits_read(operands: &mut Operands, slot: usize) -> u8 {
    let (all, roots) = cone(operands);
    let (terms, has_box) = (&operands.terms, operands.machine.float_box.is_some());
    let is_own = |id: ExprId| operands.slot_read(id) == Some(slot);
    let is_box_test = |upper: ExprId| {
        let mut users =
            all.iter().map(|&it| terms[it].expr).filter(|it| it.operands().any(|it| it == upper));
        !roots.contains(&upper) && users.all(|it| matches!(it, Expr::Binary(BinaryOp::Eq, ..)))
    };
    let read = all.iter().map(|&id| match terms[id].expr {
        _ if is_own(id) && roots.contains(&id) => terms.width(id),
        Expr::Slice(whole, 32) if is_own(whole) && has_box && is_box_test(id) => 0,
        Expr::Slice(whole, low) if is_own(whole) => low + terms.width(id),
        expr => expr.operands().find(|&it| is_own(it)).map_or(0, |it| terms.width(it)),
    });
    read.max().unwrap_or(0)
}

/// How many low bits of a slot are written with more than the padding of a float.
fn bits_written(operands: &mut Operands, slot: usize) -> u8 {
    let float_box = operands.machine.float_box;
    let bits = written(operands, slot).into_iter().map(|value| {
        let (terms, width) =
            (&mut operands.terms, operands.machine.isa[operands.slots[slot].file].width);
        let mut is_padded = |bits: u8| {
            let upper = terms.slice(value, bits, width - bits);
            terms.value(upper) == Some(float_box.filter(|_| bits == 32).unwrap_or(0).into())
        };
        [32, 64].into_iter().find(|&bits| bits < width && is_padded(bits)).unwrap_or(width)
    });
    bits.max().unwrap_or(0)
}

/// Whether a slot among the integers' registers is an operand, or the result, of a float operation.
fn is_float(operands: &mut Operands, slot: usize, is_result: bool) -> bool {
    use FloatOp::{FromSigned, FromUnsigned, ToSigned, ToUnsigned};
    if is_result {
        return written(operands, slot).into_iter().any(|it| {
            matches!(operands.terms[it].expr, Expr::Float(op, _) if !matches!(op, ToSigned(_) | ToUnsigned(_)))
        });
    }
    cone(operands).0.into_iter().any(|it| match operands.terms[it].expr {
        Expr::Float(FromSigned | FromUnsigned, _) => false,
        Expr::Float(_, inputs) => inputs.iter().any(|&it| operands.slot_read(it) == Some(slot)),
        _ => false,
    })
}

/// The type of a slot as an argument or as a result, and whether it is a float.
pub fn of(operands: &mut Operands, slot: usize, is_result: bool) -> Result<(Ty, bool), Unfit> {
    let machine = operands.machine;
    let bank = bank_of(machine, operands.slots[slot].file).unwrap_or_default();
    if [BankId::GENERAL, machine.address_bank].contains(&bank) {
        return Ok((machine.word, is_float(operands, slot, is_result)));
    }
    let scalar = machine.banks[bank.index()].ty;
    let vector = machine.vectors.filter(|unit| unit.bank == bank).map(|unit| (unit.ty, false));
    let bits = if is_result { bits_written(operands, slot) } else { bits_read(operands, slot) };
    match bits {
        _ if scalar.is_vector() => Ok((scalar, false)),
        ..=32 => Ok((Ty::I32, true)),
        33..=64 if scalar == Ty::I64 => Ok((Ty::I64, true)),
        _ => vector.ok_or("it takes more of a register than compiled code keeps values in"),
    }
}
