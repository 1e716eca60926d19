//! An encoding does what its meaning says, and a fusion what its two parts do.
//!
//! Short forms and alternate opcodes are encodings of one meaning, so they are right if each is.

use super::effects::{Effects, Write, expect_same};
use super::word::{INDEX, Word, register};
use crate::claim::{Access, Claim, Store};
use crate::terms::{Term, Terms};
use ccgen_model::{BinaryOp, Expr, ExprId, Isa};
use ccgen_tables::{Encoding, Fusion, Hole, Instance, Machine, Meaning, Outcome, Requirement};

fn width(isa: &Isa, hole: Hole) -> u8 {
    match hole {
        Hole::Register(_) => INDEX,
        Hole::Constant(bits) => bits,
        Hole::Target => isa.address_width,
    }
}

/// What a meaning does after some `earlier` effects. `operands` are indices of registers, constants
/// and addresses, and `next` is the address after the instruction.
fn effects_of(
    terms: &mut Terms,
    isa: &Isa,
    meaning: &Meaning,
    operands: &[Term],
    next: Term,
    earlier: &Effects,
) -> Effects {
    let values = terms.import(&meaning.graph(), |terms, _, node| match node.expr {
        Expr::Param(number) => {
            let operand = operands[usize::from(number)];
            let value = match meaning.operands[usize::from(number)] {
                Hole::Register(file) => {
                    let before = register(terms, isa, file, operand);
                    earlier.after(terms, file, operand, before)
                }
                Hole::Constant(_) | Hole::Target => operand,
            };
            Some(terms.resize(value, node.width, true))
        }
        Expr::Pc => Some(next),
        Expr::Memory(address) => {
            let before = Access { address, value: terms.make(node.expr, node.width) };
            Some(before.after(terms, &earlier.stores, isa.big_endian))
        }
        _ => None,
    });
    let (value, always) = (|id: ExprId| values[id.index()], terms.truth(true));
    let mut effects = Effects::default();
    for &outcome in &meaning.effects {
        match outcome {
            Outcome::Write { operand, value: written } => {
                let (operand, value) = (usize::from(operand), value(written));
                match meaning.operands[operand] {
                    Hole::Register(file) if terms.width(value) == isa[file].width => {
                        let index = operands[operand];
                        effects.writes.push(Write { guard: always, file, index, low: 0, value });
                    }
                    // No instruction does this, so the claim fails.
                    _ => effects.raises.push(always),
                }
            }
            Outcome::Store { guard, address, value: written } => {
                let access = Access { address: value(address), value: value(written) };
                effects.stores.push(Store { guard: guard.map_or(always, value), access });
            }
            Outcome::Jump { guard, target } => {
                effects.jumps.push((guard.map_or(always, value), value(target)))
            }
        }
    }
    effects
}

/// Whether no register is written twice.
fn writes_differ(terms: &mut Terms, effects: &Effects) -> Term {
    let mut differ = Vec::new();
    for (number, write) in effects.writes.iter().enumerate() {
        let earlier = effects.writes[..number].iter().filter(|other| other.file == write.file);
        differ.extend(earlier.map(|other| terms.differ(other.index, write.index)));
    }
    terms.all(differ)
}

pub fn encoding<'m>(machine: &'m Machine, encoding: &Encoding) -> Claim<'m> {
    let (mut claim, isa) = (Claim::default(), &machine.isa);
    let instruction = &isa[encoding.instruction];
    let word = Word::new(&mut claim, isa, instruction, |field| {
        match encoding.when.0.iter().find(|part| part.field == field)?.ranges[..] {
            [(first, last)] if first == last => Some(first),
            _ => None,
        }
    });
    let terms = &mut claim.terms;
    let (actual, pc) = (word.run(terms), terms.make(Expr::Pc, isa.address_width));
    let (next, always) =
        (terms.with(BinaryOp::Add, pc, instruction.bytes.into()), terms.truth(true));
    let (mut meant, mut labels) = (Effects::default(), Vec::new());
    for Instance { meaning, operands } in [&encoding.effects].into_iter().chain(&encoding.flags) {
        let meaning = &machine.peepholes.meanings[meaning.index()];
        let operands = meaning.operands.iter().zip(operands).map(|(&hole, formula)| {
            let value = word.formula(terms, formula, width(isa, hole));
            if hole != Hole::Target {
                return value;
            }
            let address = terms.binary(BinaryOp::Add, pc, value);
            labels.extend(encoding.target.map(|target| (address, actual.values[target.index()])));
            address
        });
        let operands: Vec<Term> = operands.collect();
        let own = effects_of(terms, isa, meaning, &operands, next, &Effects::default());
        meant.append(terms, &own, always);
    }
    let (holds, differ) = (word.holds(terms, &encoding.when), writes_differ(terms, &meant));
    claim.assumptions.extend([actual.valid, holds, differ]);
    expect_same(&mut claim, isa, always, [&meant, &actual.effects], &[]);
    labels.into_iter().for_each(|(meant, actual)| claim.expect("its label", meant, actual));
    let traits = &instruction.traits;
    let special = claim.terms.truth(traits.trap || traits.fence || traits.atomic);
    claim.expect_truth("whether it does more than its behaviour says", false, special);
    claim
}

pub fn fusion<'m>(machine: &'m Machine, fusion: &Fusion) -> Claim<'m> {
    let (mut claim, isa) = (Claim::default(), &machine.isa);
    let [first, second, fused] = [fusion.first, fusion.second, fusion.fused]
        .map(|id| &machine.peepholes.meanings[id.index()]);
    let holes = Vec::from_iter(first.operands.iter().chain(&second.operands).copied());
    let operands = holes.iter().enumerate();
    let operands: Vec<Term> =
        operands.map(|(n, &hole)| claim.input(format!("operand {n}"), width(isa, hole))).collect();
    for &requirement in &fusion.requires {
        let operand = |number: u8| operands[usize::from(number)];
        let terms = &mut claim.terms;
        match requirement {
            Requirement::Same(a, b) => claim.equate(operand(b), operand(a)),
            Requirement::Different(a, b) => {
                claim.assumptions.push(terms.differ(operand(a), operand(b)))
            }
            Requirement::Apart(a, b, distance) => {
                let [from, to] = [a, b].map(|it| terms.resize(operand(it), 64, true));
                let sum = terms.with(BinaryOp::Add, from, distance as u128);
                claim.assumptions.push(terms.equal(sum, to));
                let value = terms.resize(sum, terms.width(operand(b)), true);
                claim.equate(operand(b), value);
            }
        }
    }

    // The second ends where the fused instruction does. Of the first, nothing tells where.
    let terms = &mut claim.terms;
    let (end, middle) =
        (terms.make(Expr::Pc, isa.address_width), terms.variable(isa.address_width));
    let (early, late) = operands.split_at(first.operands.len());
    let mut both = effects_of(terms, isa, first, early, middle, &Effects::default());
    let (later, jumps) = (effects_of(terms, isa, second, late, end, &both), both.jumps(terms));
    let goes_on = terms.not(jumps);
    both.append(terms, &later, goes_on);
    let sums = fused.operands.iter().zip(&fusion.operands).map(|(&hole, parts)| {
        let zero = terms.constant(0, width(isa, hole));
        parts.iter().fold(zero, |sum, &part| {
            let part = terms.resize(operands[usize::from(part)], width(isa, hole), true);
            terms.binary(BinaryOp::Add, sum, part)
        })
    });
    let sums: Vec<Term> = sums.collect();
    let actual = effects_of(terms, isa, fused, &sums, end, &Effects::default());
    let always = terms.truth(true);
    claim.assumptions.push(writes_differ(terms, &both));
    expect_same(&mut claim, isa, always, [&both, &actual], &[]);
    claim
}
