//! A link of a carry chain gives its result and its carry, and each branch after it tests that.

use crate::claim::Claim;
use crate::encoder;
use crate::sequence::Sequence;
use crate::terms::{Term, Terms};
use ccgen_ir::Op;
use ccgen_model::BinaryOp;
use ccgen_tables::{CarryFlag, ChainJob, ChainLink, Input, Machine, Second, Source, Step};

fn carry_of(terms: &mut Terms, flag: CarryFlag, register: Term) -> Term {
    let bit = terms.slice(register, flag.bit, 1);
    if flag.is_inverted { terms.not(bit) } else { bit }
}

/// Whether `x < y + carry`, by the order `below`.
fn is_less(terms: &mut Terms, below: BinaryOp, [x, y, carry]: [Term; 3]) -> Term {
    let (less, same) = (terms.binary(below, x, y), terms.equal(x, y));
    terms.select(same, carry, less)
}

/// A link's result and its carry.
fn meaning(terms: &mut Terms, job: ChainJob, [x, y, carry]: [Term; 3]) -> (Term, Term) {
    let bits = terms.width(x);
    let (one, lowest) = (terms.resize(carry, bits, false), terms.slice(x, 0, 1));
    let mut twice = |op| {
        let partly = terms.binary(op, x, y);
        terms.binary(op, partly, one)
    };
    match job {
        // A sum has wrapped if it is below an operand, or equal to it in spite of a carry.
        ChainJob::Add => {
            let sum = twice(BinaryOp::Add);
            (sum, is_less(terms, BinaryOp::ULt, [sum, x, carry]))
        }
        ChainJob::Subtract | ChainJob::Compare => {
            (twice(BinaryOp::Sub), is_less(terms, BinaryOp::ULt, [x, y, carry]))
        }
        ChainJob::Shift => {
            let (rest, top) = (
                terms.with(BinaryOp::LShr, x, 1),
                terms.with(BinaryOp::Shl, one, (bits - 1).into()),
            );
            (terms.binary(BinaryOp::Or, rest, top), lowest)
        }
        ChainJob::SignedShift => (terms.with(BinaryOp::AShr, x, 1), lowest),
    }
}

pub fn claim<'m>(machine: &'m Machine, link: &'m ChainLink) -> Claim<'m> {
    let (mut sequence, bits, flag) = (Sequence::new(machine), machine.word.bits(), link.flag);
    let claim = &mut sequence.claim;
    let x = claim.input("x", bits);
    let y = match &link.second {
        Second::Same => x,
        &Second::Constant(k) => claim.terms.constant(k.into(), bits),
        Second::Register => claim.input("y", bits),
        Second::Immediate(fields) => {
            let y = claim.input("y", bits);
            let whole = claim.terms.resize(y, 64, false);
            sequence.immediate = Some(encoder::assume_fit(claim, fields, &[whole]));
            y
        }
    };
    let before = claim.input("the flags", machine.isa[flag.register.file].width);
    let carry = if link.continues {
        carry_of(&mut claim.terms, flag, before)
    } else {
        claim.terms.truth(false)
    };
    let (result, out) = meaning(&mut claim.terms, link.job, [x, y, carry]);
    let is_below = is_less(&mut claim.terms, BinaryOp::SLt, [x, y, carry]);
    sequence.operands = vec![x, y];
    sequence.state().insert(flag.register, before);

    let inputs =
        (0..).zip(&machine.forms[link.form.index()].inputs).map(|(position, input)| match input {
            Input::Register(_) => Source::Operand((position != link.first).into()),
            _ => Source::Immediate(0),
        });
    let clear = link.clear.map(|form| Step { form, inputs: Vec::new() });
    let done = sequence.run(&Vec::from_iter(
        clear.into_iter().chain([Step { form: link.form, inputs: inputs.collect() }]),
    ));
    if link.job != ChainJob::Compare {
        done.expect_result(&mut sequence.claim, machine.word, result);
    }
    let after = sequence.state().clone();
    let left = carry_of(&mut sequence.claim.terms, flag, after[&flag.register]);
    sequence.claim.expect("the carry", out, left);

    for branch in &machine.chains.branches {
        let holds = match branch.test {
            Op::SignedBorrow if link.continues && link.job.carry() == Op::Borrow => is_below,
            test if test == link.job.carry() => out,
            _ => continue,
        };
        for (form, expected) in
            branch.forms.into_iter().zip([sequence.claim.terms.not(holds), holds])
        {
            sequence.state().clone_from(&after);
            let jumps =
                sequence.run(&[Step { form, inputs: vec![Source::Step(0), Source::Target] }]).jumps;
            sequence.claim.expect("whether a branch after it is taken", expected, jumps);
        }
    }
    sequence.claim
}
