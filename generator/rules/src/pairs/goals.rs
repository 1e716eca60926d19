//! Tells whether a run meets its goal, and puts what it does in the goal's own terms.
//!
//! A sum of two pairs comes out of a run as two bytes side by side. Once that is proved to be the sum,
//! it is replaced by it, so that the later phases read a compound as they do any 16-bit instruction.

use super::bytes::Bytes;
use super::recipes::{Goal, Recipe, Second};
use super::run::{Operand, Run};
use ccgen_model::{BinaryOp, Expr, ExprId, FieldId, Store};

/// The compound's constant with this number, as a byte. It is zero until a step has opened it.
fn constant_byte(run: &mut Run, number: usize) -> ExprId {
    let Some(&width) = run.constants.get(number) else { return run.terms.constant(0, 8) };
    let field = run.terms.node(Expr::Field(FieldId::new(number)), width);
    run.terms.resize(field, 8, false)
}

fn second_operand(run: &mut Run, second: Second) -> ExprId {
    match second {
        Second::Register => run.initial(Operand::Right),
        Second::Zero => run.terms.constant(0, 16),
        Second::Constant | Second::Byte => {
            let (low, high) = (constant_byte(run, 0), constant_byte(run, 1));
            run.terms.concat(high, low)
        }
    }
}

/// The carry that a run takes in, which shows in this bit of its result when all else is zero.
fn carry(run: &mut Run, result: Operand, bit: u8) -> Option<ExprId> {
    let shown = run.terms.slice(run.values[result as usize], bit, 1);
    let carry = run.at_zero(shown);
    run.terms.value(carry).is_none().then(|| run.terms.resize(carry, 16, false))
}

/// The value that a recipe is to give, as far as the run has come, if it gives one.
pub fn value(bytes: &Bytes, recipe: &Recipe, run: &mut Run) -> Option<ExprId> {
    let a = run.initial(Operand::Left);
    Some(match recipe.goal {
        Goal::Binary { op, second, carries } => {
            let b = second_operand(run, second);
            let plain = run.terms.binary(op, a, b);
            let plain = run.terms.resize(plain, 16, false);
            let carry = if carries { carry(run, recipe.result, 0)? } else { return Some(plain) };
            run.terms.binary(op, plain, carry)
        }
        Goal::Shift { op, count, carries } => {
            let plain = run.terms.with_constant(op, a, count.into());
            let bit = if op == BinaryOp::Shl { 0 } else { 15 };
            let carry = if carries { carry(run, recipe.result, bit)? } else { return Some(plain) };
            let entering = run.terms.with_constant(BinaryOp::Shl, carry, bit.into());
            run.terms.or(plain, entering)
        }
        Goal::ShiftByte { op, count } => {
            let low = run.terms.slice(a, 0, 8);
            let low = run.terms.resize(low, 16, op == BinaryOp::AShr);
            run.terms.with_constant(op, low, count.into())
        }
        Goal::Copy => a,
        Goal::Not => run.terms.not(a),
        Goal::Constant(second) => second_operand(run, second),
        Goal::Extend { signed } => {
            let low = run.terms.slice(a, 0, 8);
            run.terms.resize(low, 16, signed)
        }
        Goal::Load { bytes: 1 } => {
            let byte = run.terms.node(Expr::Memory(*run.loads.first()?), 8);
            run.terms.resize(byte, 16, false)
        }
        Goal::ReadStackPointer => run.terms.register(bytes.stack_pointer?, 16),
        Goal::FromWide => run.initial(Operand::Wide),
        _ => return None,
    })
}

/// Finds a flag that is proved to be `meaning` or its opposite, and rewrites it as that. `meaning` is
/// given each flag that is tried.
fn restate_flag(run: &mut Run, meaning: impl Fn(&mut Run, ExprId) -> Option<ExprId>) -> Option<()> {
    for at in 0..run.state.len() {
        let whole = run.state[at].1;
        for (bit, is_opposite) in
            (0..run.terms.width(whole)).flat_map(|it| [(it, false), (it, true)])
        {
            let turned = |run: &mut Run, it| if is_opposite { run.terms.not(it) } else { it };
            let flag = run.terms.slice(whole, bit, 1);
            let flag = turned(run, flag);
            if let Some(meant) = meaning(run, flag).filter(|&it| run.proves(flag, it)) {
                let meant = turned(run, meant);
                run.state[at].1 = run.terms.insert(whole, bit, meant);
                return Some(());
            }
        }
    }
    None
}

/// The lower of two addresses, if the byte at `low` is the low one of a word and that at `high` the other.
fn word_address(bytes: &Bytes, run: &mut Run, low: ExprId, high: ExprId) -> Option<ExprId> {
    let (first, second) = if bytes.isa.big_endian { (high, low) } else { (low, high) };
    let next = run.terms.plus(first, 1);
    if !run.constants.is_empty() {
        // An offset at the end of its range has no successor, and is excluded.
        let mut offsets = [second, next];
        run.terms.substitute(&mut offsets, |terms, id| {
            matches!(terms[id].expr, Expr::Param(_) | Expr::Register(..))
                .then(|| terms.constant(0, terms.width(id)))
        });
        let follows = run.terms.binary(BinaryOp::Eq, offsets[0], offsets[1]);
        // The condition must hold for an ordinary offset, or the proof below would be vacuous.
        let mut typical = [follows];
        run.terms.substitute(&mut typical, |terms, id| {
            matches!(terms[id].expr, Expr::Field(_)).then(|| terms.constant(2, terms.width(id)))
        });
        (run.terms.value(typical[0]) == Some(1)).then_some(())?;
        let always = run.terms.truth(true);
        if !run.proves(follows, always) {
            run.conditions.push(follows);
        }
    }
    run.proves(second, next).then_some(first)
}

/// Some flag must be the borrow of `a - second`. Those for equality and for signed order are restated
/// too, if the run has them.
fn conclude_comparison(run: &mut Run, a: ExprId, second: Second, carries: bool) -> Option<()> {
    let b = second_operand(run, second);
    restate_flag(run, |run, flag| {
        let below = run.terms.binary(BinaryOp::ULt, a, b);
        if !carries {
            return Some(below);
        }
        let borrow = Some(run.at_zero(flag)).filter(|&it| run.terms.value(it).is_none())?;
        let equal = run.terms.binary(BinaryOp::Eq, a, b);
        let tipped = run.terms.and(equal, borrow);
        Some(run.terms.or(below, tipped))
    })?;
    for op in [BinaryOp::Eq, BinaryOp::SLt].into_iter().filter(|_| !carries) {
        restate_flag(run, |run, _| Some(run.terms.binary(op, a, b)));
    }
    Some(())
}

/// Some flag must tell whether the low bytes are equal. One for their order is restated too.
fn conclude_byte_comparison(run: &mut Run, a: ExprId, second: Second) -> Option<()> {
    let low = run.terms.with_constant(BinaryOp::And, a, 0xff);
    let mut b = second_operand(run, second);
    if second == Second::Register {
        b = run.terms.with_constant(BinaryOp::And, b, 0xff);
    }
    restate_flag(run, |run, _| Some(run.terms.binary(BinaryOp::Eq, low, b)))?;
    // Nothing is below zero.
    restate_flag(run, |run, _| {
        Some(run.terms.binary(BinaryOp::ULt, low, b)).filter(|_| second != Second::Zero)
    });
    Some(())
}

/// An access must take its address from whole pairs. `a` is what its base held at the start.
fn conclude_address(run: &mut Run, a: ExprId) -> Option<()> {
    let first = run.loads.first().copied().or(run.stores.first().map(|it| it.address));
    run.takes_whole_pairs(first).then_some(())?;
    // The base may have been stepped a byte at a time.
    let now = run.values[Operand::Left as usize];
    let stepped = (-2..=2).map(|step| run.terms.plus(a, step)).collect::<Vec<_>>();
    run.values[Operand::Left as usize] =
        stepped.into_iter().find(|&it| run.proves(now, it)).unwrap_or(now);
    Some(())
}

/// Whether a finished run meets its goal. If so, its effects are now in the goal's terms.
pub fn conclude(bytes: &Bytes, recipe: &Recipe, run: &mut Run) -> Option<()> {
    let (a, b, result) =
        (run.initial(Operand::Left), run.initial(Operand::Right), recipe.result as usize);
    match recipe.goal {
        // The slots have shown each partial product and their sum.
        Goal::Product => run.values[result] = run.terms.binary(BinaryOp::Mul, a, b),
        Goal::Compare { second, carries } => conclude_comparison(run, a, second, carries)?,
        Goal::CompareByte(second) => conclude_byte_comparison(run, a, second)?,
        Goal::Test(second) => {
            let tested = second.map_or(a, |it| {
                let mask = second_operand(run, it);
                run.terms.and(a, mask)
            });
            restate_flag(run, |run, _| Some(run.terms.equals(tested, 0)))?;
        }
        Goal::Branch(second) => {
            let [(Some(low), target), (Some(high), other)] = run.jumps[..] else { return None };
            let b = second_operand(run, second);
            let (either, equal) = (run.terms.or(low, high), run.terms.binary(BinaryOp::Eq, a, b));
            let differs = run.terms.not(equal);
            run.proves(either, differs).then_some(())?;
            run.proves(target, other).then_some(())?;
            run.jumps = vec![(Some(differs), target)];
        }
        Goal::Sign => restate_flag(run, |run, _| Some(run.terms.sign(a)))?,
        Goal::Load { bytes: 2 } => {
            let loaded = recipe.result.halves().map(|half| {
                let byte = run.half(half);
                if let Expr::Memory(address) = run.terms[byte].expr { Some(address) } else { None }
            });
            let address = word_address(bytes, run, loaded[0]?, loaded[1]?)?;
            run.values[result] = run.terms.node(Expr::Memory(address), 16);
        }
        Goal::Store { bytes: count } => {
            let stored = [0, 8].map(|low| {
                let byte = run.terms.slice(b, low, 8);
                run.stores.iter().find(|it| it.value == byte).map(|it| it.address)
            });
            let low = stored[0]?;
            if count == 2 {
                let address = word_address(bytes, run, low, stored[1]?)?;
                run.stores = vec![Store { guard: None, address, value: b }];
            }
        }
        Goal::WriteStackPointer => {
            let at = run.state.iter().position(|it| Some(it.0) == bytes.stack_pointer)?;
            run.proves(run.state[at].1, a).then_some(())?;
            run.state[at].1 = a;
        }
        Goal::ToWide => {
            run.proves(run.values[Operand::Wide as usize], a).then_some(())?;
            run.values[Operand::Wide as usize] = a;
        }
        _ => {
            let wanted = value(bytes, recipe, run)?;
            run.proves(run.values[result], wanted).then_some(())?;
            run.values[result] = wanted;
        }
    }
    if matches!(recipe.goal, Goal::Load { .. } | Goal::Store { .. }) {
        conclude_address(run, a)?;
    }
    Some(())
}
