//! A guard's fields decide whether an instruction takes effect, and a wait does nothing else.

use super::effects::{Effects, expect_same};
use super::word::{INDEX, Word, register};
use crate::claim::Claim;
use crate::terms::{Term, Terms};
use ccgen_model::{BinaryOp, Expr, FieldId, InstructionId, Register, unpack};
use ccgen_tables::{Enabled, Formula, Guard, Machine, Predicate, Wait};

/// Whether a predicate holds. Sets `unlisted` if its test reads a register that it does not list.
fn predicate(
    terms: &mut Terms,
    machine: &Machine,
    predicate: Predicate,
    unlisted: &mut bool,
) -> Term {
    let test = &machine.predication.tests[predicate.test.index()];
    let values = terms.import(&test.graph, |terms, _, node| {
        let Expr::Register(file, index) = node.expr else { return None };
        let read = terms.value(index).map(|index| Register { file, index: index as u16 });
        *unlisted |= read.is_none_or(|read| !test.reads.contains(&read));
        let index = terms.resize(index, INDEX, false);
        Some(register(terms, &machine.isa, file, index))
    });
    let holds = terms.all(values.last().copied());
    if predicate.holds { holds } else { terms.not(holds) }
}

/// A claim for each setting of a guard: the instruction does what it does with a reference setting, or
/// nothing. The reference is one that is always on, if there is any.
pub fn predicated<'m>(
    machine: &'m Machine,
    id: InstructionId,
    guard: &'m Guard,
) -> impl Iterator<Item = Claim<'m>> {
    let known = || (0..).zip(guard.settings.iter().copied()).filter(|it| it.1 != Enabled::Other);
    let reference = known().min_by_key(|it| it.1 != Enabled::Always);
    known().zip(reference.into_iter().cycle()).map(move |(own, reference)| {
        let (mut claim, isa) = (Claim::default(), &machine.isa);
        let word = Word::new(&mut claim, isa, &isa[id], |_| None);
        let (terms, mut unlisted) = (&mut claim.terms, false);
        let [(actual, enabled), (plain, is_on)] = [own, reference].map(|(setting, enabled)| {
            let mut word = word.clone();
            for (field, value) in unpack(&guard.fields, setting) {
                let width = terms.width(word.fields[field.index()]);
                word.fields[field.index()] = terms.constant(value.into(), width);
            }
            let holds = match enabled {
                Enabled::If(it) => predicate(terms, machine, it, &mut unlisted),
                _ => terms.truth(true),
            };
            (word.run(terms), holds)
        });
        let mut meant = Effects::default();
        meant.append(terms, &plain.effects, enabled);
        // A reference that has a test shows its effects only where that holds.
        let disabled = terms.not(enabled);
        let is_shown = terms.or(is_on, disabled);
        let condition = terms.all([actual.valid, plain.valid, is_shown]);
        claim
            .inputs
            .retain(|it| !guard.fields.iter().any(|own| word.fields[own.0.index()] == it.1));
        claim.inputs.push(("the setting".to_owned(), claim.terms.constant(own.0.into(), 64)));
        expect_same(&mut claim, isa, condition, [&meant, &actual.effects], &[]);
        let unlisted = claim.terms.truth(unlisted);
        claim.expect_truth(
            "whether a test reads a register that it does not list",
            false,
            unlisted,
        );
        claim
    })
}

pub fn wait<'m>(machine: &'m Machine, wait: &Wait) -> Claim<'m> {
    let (mut claim, isa) = (Claim::default(), &machine.isa);
    let instruction = &isa[wait.instruction];
    let is_open = |field: FieldId| match &wait.cycles {
        Some(Formula::Field(own) | Formula::Table(own, _)) => *own == field,
        Some(Formula::Sum { digits, .. }) => digits.iter().any(|digit| digit.field == field),
        Some(Formula::Constant(_)) | None => false,
    };
    for is_single in [true, false] {
        let known =
            |field: FieldId| (is_single || !is_open(field)).then(|| wait.fields[field.index()]);
        let word = Word::new(&mut claim, isa, instruction, known);
        let (mut actual, terms) = (word.run(&mut claim.terms), &mut claim.terms);
        if instruction.timing.branch_delay == 0 {
            // A jump to the next instruction is none.
            for (guard, target) in &mut actual.effects.jumps {
                let width = terms.width(*target);
                let (here, bytes) =
                    (terms.make(Expr::Pc, width), terms.constant(instruction.bytes.into(), width));
                let next = terms.binary(BinaryOp::Add, here, bytes);
                let stays = terms.binary(BinaryOp::Eq, *target, next);
                let leaves = terms.not(stays);
                *guard = terms.all([*guard, leaves]);
            }
        }
        let cycles = instruction.timing.cycles.map(|id| actual.values[id.index()]);
        let cycles = cycles.unwrap_or_else(|| terms.constant(1, 32));
        let formula = wait.cycles.as_ref().filter(|_| !is_single).unwrap_or(&Formula::Constant(1));
        let listed = word.formula(terms, formula, terms.width(cycles));
        claim.expect_if(actual.valid, "its cycles", listed, cycles);
        expect_same(&mut claim, isa, actual.valid, [&Effects::default(), &actual.effects], &[]);
        if is_single {
            claim.expect_truth("whether it is a valid instruction", true, actual.valid);
        }
    }
    claim
}
