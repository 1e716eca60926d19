//! That the parts of a compound do to the bytes what its behaviour says of the pairs.
//!
//! Everything else that is proved of an 8-bit machine is in terms of compounds, and rests on this.

use super::effects::{Effects, Write, expect_same};
use super::word::{INDEX, Word, register};
use crate::claim::Claim;
use crate::terms::{Term, Terms};
use ccgen_model::{BinaryOp, Expr, InstructionId, Isa};
use ccgen_tables::{Machine, Pairing, PartField, Variant};

/// The indices of a pair's low byte and of its high byte.
fn halves(terms: &mut Terms, pairing: &Pairing, pair: Term) -> [Term; 2] {
    let even = terms.with(BinaryOp::Shl, pair, 1);
    pairing.halves(0).map(|half| terms.with(BinaryOp::Or, even, half.index.into()))
}

/// A byte register at the start, when the zero register holds zero.
fn first_byte(terms: &mut Terms, isa: &Isa, pairing: &Pairing, index: Term) -> Term {
    let value = register(terms, isa, pairing.bytes, index);
    let Some(zero) = pairing.zero else { return value };
    let (is_zero, zero) = (terms.with(BinaryOp::Eq, index, zero.into()), terms.constant(0, 8));
    terms.select(is_zero, zero, value)
}

fn byte_write(terms: &mut Terms, pairing: &Pairing, index: Term, value: Term) -> Write {
    Write { guard: terms.truth(true), file: pairing.bytes, index, low: 0, value }
}

/// A write of whatever the parts leave in a byte, for one that may hold anything afterwards.
fn as_left(
    terms: &mut Terms,
    isa: &Isa,
    pairing: &Pairing,
    actual: &Effects,
    index: Term,
) -> Write {
    let first = register(terms, isa, pairing.bytes, index);
    let value = actual.after(terms, pairing.bytes, index, first);
    byte_write(terms, pairing, index, value)
}

/// What the parts do in turn, and whether each is a valid instruction. `values` has the terms of the
/// compound's expressions.
fn run_parts(
    terms: &mut Terms,
    pairing: &Pairing,
    compound: &Word,
    values: &[Term],
    variant: &Variant,
) -> (Effects, Vec<Term>) {
    let isa = compound.isa;
    let (mut actual, mut valid, mut length) = (Effects::default(), Vec::new(), 0);
    let always = terms.truth(true);
    for part in &variant.parts {
        let instruction = &isa[part.instruction];
        let fields =
            part.fields.iter().zip(&instruction.fields).map(|(value, field)| match value {
                &PartField::Fixed(value) => terms.constant(value.into(), field.width()),
                PartField::Computed(id) => values[id.index()],
                PartField::Register { operand, encodings } => {
                    let none = terms.constant(0, field.width());
                    (0..).zip(encodings).fold(none, |found, (pair, &encoding)| {
                        let here = terms.with(BinaryOp::Eq, compound.fields[operand.index()], pair);
                        let encoding = terms.constant(encoding.into(), field.width());
                        terms.select(here, encoding, found)
                    })
                }
            });
        let word = Word { isa, instruction, fields: fields.collect() };
        let done = word.run_with(terms, |terms, _, read| match read {
            Expr::Register(file, index) => {
                let first = match file == pairing.bytes {
                    true => first_byte(terms, isa, pairing, index),
                    false => register(terms, isa, file, index),
                };
                Some(actual.after(terms, file, index, first))
            }
            Expr::Pc => {
                let start = terms.make(read, isa.address_width);
                Some(terms.with(BinaryOp::Add, start, length))
            }
            _ => None,
        });
        actual.append(terms, &done.effects, always);
        valid.push(done.valid);
        length += u128::from(instruction.bytes);
    }
    (actual, valid)
}

/// A compound's effects, with each write of a pair as two of bytes.
fn on_bytes(
    terms: &mut Terms,
    isa: &Isa,
    pairing: &Pairing,
    meant: Effects,
    actual: &Effects,
) -> Effects {
    let mut expected = Effects { writes: Vec::new(), ..meant };
    for write in meant.writes {
        if write.file != pairing.pairs {
            expected.writes.push(write);
            continue;
        }
        // The file after the pairs stands for what is left in a temporary.
        let is_unknown = match terms.graph[write.value].expr {
            Expr::Register(file, _) => file.index() == pairing.pairs.index() + 1,
            _ => false,
        };
        for (index, low) in halves(terms, pairing, write.index).into_iter().zip([0, 8]) {
            let value = terms.slice(write.value, low, 8);
            expected.writes.push(match is_unknown {
                true => as_left(terms, isa, pairing, actual, index),
                false => byte_write(terms, pairing, index, value),
            });
        }
    }
    expected
}

pub fn claim<'m>(machine: &'m Machine, id: InstructionId, variant: &Variant) -> Claim<'m> {
    let (mut claim, isa) = (Claim::default(), &machine.isa);
    let Some(pairing) = &machine.pairing else { return claim };
    let compound = Word::new(&mut claim, isa, &isa[id], |_| None);
    let terms = &mut claim.terms;
    let meant = compound.run_with(terms, |terms, _, read| match read {
        Expr::Register(file, pair) if file == pairing.pairs => {
            let [low, high] =
                halves(terms, pairing, pair).map(|it| first_byte(terms, isa, pairing, it));
            Some(terms.make(Expr::Concat(high, low), 16))
        }
        _ => None,
    });
    claim.assumptions.push(meant.valid);
    for (&class, &field) in variant.classes.iter().zip(&compound.fields) {
        let class = terms.constant(class.into(), 64);
        let field = terms.resize(field, 64, false);
        let shifted = terms.binary(BinaryOp::LShr, class, field);
        claim.assumptions.push(terms.slice(shifted, 0, 1));
    }

    let always = terms.truth(true);
    let (mut actual, valid) = run_parts(terms, pairing, &compound, &meant.values, variant);
    let mut expected = on_bytes(terms, isa, pairing, meant.effects, &actual);
    if let Some(zero) = pairing.zero {
        let [zero, scratch] = [zero, zero ^ 1].map(|it| terms.constant(it.into(), INDEX));
        expected.writes.push(as_left(terms, isa, pairing, &actual, scratch));
        // The zero register must end as zero, which it is unless a part has written it.
        let value = terms.constant(0, 8);
        let cleared = byte_write(terms, pairing, zero, value);
        expected.writes.push(cleared);
        actual.writes.insert(0, cleared);
    }
    let all_valid = terms.all(valid);
    claim.expect_truth("whether its parts are valid instructions", true, all_valid);
    expect_same(&mut claim, isa, always, [&expected, &actual], &[]);
    claim
}
