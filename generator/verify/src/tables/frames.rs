//! The templates of frames and spills do their jobs, and a push or a pop moves exactly its registers.

use super::Entry;
use super::effects::{Effects, Write, expect_same};
use super::word::{INDEX, Word, register};
use crate::claim::{Access, Claim, Store};
use crate::encoder;
use crate::meaning::{self, in_general_register};
use crate::sequence::Sequence;
use crate::wide::width_of;
use ccgen_ir::Op;
use ccgen_model::{BinaryOp, Expr, Register};
use ccgen_tables::{BankId, Job, Link, Machine, RegisterList, Right, Template};

pub fn template<'m>(machine: &'m Machine, template: &Template) -> Claim<'m> {
    let &Template { job, ty, bank, right, ref code } = template;
    let (mut sequence, isa) = (Sequence::new(machine), &machine.isa);
    let (claim, accesses) = (&mut sequence.claim, matches!(job, Job::Load | Job::Store));
    let width = if accesses { machine.word.bits() } else { ty.bits() };
    let x = (job != Job::Constant).then(|| claim.input("x", width));
    let stored = (job == Job::Store).then(|| claim.input("the value", width_of(ty)));
    sequence.operands.extend(x.into_iter().chain(stored));
    let y = match right {
        Right::Constant(value) => claim.terms.constant(value.into(), width),
        Right::Any | Right::Immediate(_) => claim.input("y", width),
    };
    match right {
        Right::Any => sequence.operands.push(y),
        Right::Immediate(kind) => {
            let constant = [claim.terms.resize(y, 64, false)];
            let encoder = &machine.immediates[kind.index()].encoder;
            sequence.immediate = Some(encoder::assume_fit(claim, encoder, &constant));
        }
        Right::Constant(_) => {}
    }
    let done = sequence.run(code);

    let mut claim = sequence.claim;
    let (terms, operands) = (&mut claim.terms, [x.unwrap_or(y), y]);
    let address = terms.binary(BinaryOp::Add, operands[0], y);
    let address = terms.resize(address, isa.address_width, false);
    if accesses {
        let alignment =
            machine.vectors.filter(|_| ty.is_vector()).map_or(ty.bytes(), |unit| unit.alignment);
        let rest = terms.with(BinaryOp::And, address, (alignment - 1).into());
        claim.assumptions.push(terms.with(BinaryOp::Eq, rest, 0));
    }
    let op = match job {
        Job::Add => Some(Op::Iadd),
        Job::Subtract => Some(Op::Isub),
        Job::Or => Some(Op::Bor),
        Job::ShiftLeft => Some(Op::Ishl),
        Job::Constant | Job::Load | Job::Store => None,
        Job::BranchBelow | Job::BranchNotBelow | Job::BranchUnequal => None,
    };
    claim.assumptions.extend(op.map(|op| meaning::precondition(terms, op, &operands, machine)));
    let below = terms.binary(BinaryOp::ULt, operands[0], y);
    let equal = terms.binary(BinaryOp::Eq, operands[0], y);
    let branches = match job {
        Job::BranchUnequal => terms.not(equal),
        Job::BranchBelow => below,
        Job::BranchNotBelow => terms.not(below),
        _ => terms.truth(false),
    };
    let result = match job {
        Job::Constant => Some(y),
        Job::Load => Some(claim.load(ty, address, isa.big_endian)),
        _ => op.and_then(|op| meaning::value(terms, op, ty, &operands, machine)),
    };
    claim.expect("whether it branches", branches, done.jumps);
    let stores = stored.map(|value| claim.stores(ty, address, value));
    claim.expect_stores(&stores.unwrap_or_default(), &done.stores, isa.big_endian);
    let loads = result.filter(|_| job == Job::Load).map(|value| claim.accesses(ty, address, value));
    claim.expect_loads(&loads.unwrap_or_default(), &done.loads);
    if let Some(mut result) = result {
        if bank == BankId::GENERAL {
            result = in_general_register(&mut claim.terms, result, machine);
        }
        done.expect_result(&mut claim, ty, result);
        let is_elsewhere = claim.terms.truth(done.bank != Some(bank));
        claim.expect_truth("whether its result is in another bank", false, is_elsewhere);
    }
    claim
}

pub fn list<'m>(machine: &'m Machine, list: &RegisterList, entry: Entry) -> Claim<'m> {
    let (pushes, returns) = (matches!(entry, Entry::Push(_)), matches!(entry, Entry::Return(_)));
    let (mut claim, isa) = (Claim::default(), &machine.isa);
    let word =
        Word::new(&mut claim, isa, &isa[list.instruction], |it| Some(list.fields[it.index()]));
    let terms = &mut claim.terms;
    let (actual, guard) = (word.run(terms), terms.truth(true));
    let Register { file, index } = machine.convention.pushed_on();
    let index = terms.constant(index.into(), INDEX);
    let before = register(terms, isa, file, index);
    let bytes = u128::from(list.bytes);
    let after =
        terms.with(BinaryOp::Add, before, if pushes { bytes.wrapping_neg() } else { bytes });
    let mut meant = Effects::default();
    meant.writes.push(Write { guard, file, index, low: 0, value: after });
    let mut address = terms.resize(if pushes { before } else { after }, isa.address_width, false);
    address = terms.with(BinaryOp::Add, address, machine.convention.stack_bias.into());
    for &saved in list.registers.iter().rev() {
        let is_link = matches!(machine.convention.link, Link::Register(it) | Link::Special(it) if it == saved);
        let Register { file, index } = saved;
        let (index, width) = (terms.constant(index.into(), INDEX), isa[file].width);
        address = terms.with(BinaryOp::Add, address, u128::from(width / 8).wrapping_neg());
        if pushes {
            let access = Access { address, value: register(terms, isa, file, index) };
            meant.stores.push(Store { guard, access });
        } else if returns && is_link {
            let value = terms.make(Expr::Memory(address), width);
            let low = u128::from(isa.code_alignment() - 1);
            let mode = terms.with(BinaryOp::And, value, low);
            claim.assumptions.push(terms.with(BinaryOp::Eq, mode, isa.mode_bits().into()));
            meant.jumps.push((guard, terms.with(BinaryOp::And, value, !low)));
        } else {
            let value = terms.make(Expr::Memory(address), width);
            meant.writes.push(Write { guard, file, index, low: 0, value });
        }
    }
    claim.expect_truth("whether it is a valid instruction", true, actual.valid);
    expect_same(&mut claim, isa, guard, [&meant, &actual.effects], &machine.peepholes.flag_files);
    claim
}
