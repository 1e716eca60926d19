//! The sequences that no rule asks for: copies, jumps and addresses.

use crate::claim::Claim;
use crate::execute::Surroundings;
use crate::meaning::in_register;
use crate::sequence::{Sequence, names};
use crate::wide::width_of;
use ccgen_model::BinaryOp;
use ccgen_tables::{Literals, Machine, Source, Step, Transfer};

/// What a sequence is for.
#[derive(Clone, Copy)]
enum Purpose<'m> {
    Copy(&'m Transfer),
    /// To its target, or else to its operand.
    Jump,
    Address,
    /// It loads the word at its target.
    Literal(Literals),
}

/// A name and a claim for each sequence that only computes or jumps. One in which the linker puts
/// an address together from parts is left out, as its reach is the linker's to check.
pub fn claims(machine: &Machine) -> Vec<(String, Claim<'_>)> {
    let glue = &machine.glue;
    let copies = glue.copies.iter().map(|copy| ("copy", Purpose::Copy(copy), &copy.code));
    let jumps = glue.jumps.iter().map(|code| ("jump", Purpose::Jump, code));
    let absolute = match machine.frame.literals {
        Some(literals) => ("literal", Purpose::Literal(literals), &glue.address),
        None => ("address", Purpose::Address, &glue.address),
    };
    let addresses = glue.relative_address.iter().chain(&glue.label_address);
    let all =
        copies.chain(jumps).chain([("jump to a register", Purpose::Jump, &glue.jump_register)]);
    let all =
        all.chain([absolute]).chain(addresses.map(|code| ("address", Purpose::Address, code)));
    let has_parts =
        |step: &Step| step.inputs.iter().any(|source| matches!(source, Source::Part(_)));
    let whole = all.filter(|sequence| !sequence.2.is_empty() && !sequence.2.iter().any(has_parts));
    let named = |(what, purpose, code): (&str, _, &Vec<Step>)| {
        (format!("{what} by {}", names(machine, code)), claim(machine, purpose, code))
    };
    whole.map(named).collect()
}

fn claim<'m>(machine: &'m Machine, purpose: Purpose<'m>, code: &[Step]) -> Claim<'m> {
    let mut sequence = Sequence::new(machine);
    let operand = match purpose {
        Purpose::Copy(copy) => sequence.claim.input("x", width_of(copy.ty)),
        _ => Surroundings::new(&mut sequence.claim, machine).pc,
    };
    // A register holds the address of code together with the mode.
    let mode = if matches!(purpose, Purpose::Jump) { machine.isa.mode_bits() } else { 0 };
    let mut held = sequence.claim.terms.with(BinaryOp::Or, operand, mode.into());
    if matches!(purpose, Purpose::Jump) {
        held = sequence.claim.terms.with(BinaryOp::LShr, held, machine.isa.code_shift().into());
    }
    sequence.operands.push(held);
    let pc = sequence.pc();
    sequence.destination = matches!(purpose, Purpose::Jump).then_some(operand);
    let done = sequence.run(code);
    let Sequence { mut claim, destination, .. } = sequence;
    claim.expect_stores(&[], &done.stores, machine.isa.big_endian);
    claim.expect_truth("whether it jumps", matches!(purpose, Purpose::Jump), done.jumps);
    let expected = match purpose {
        Purpose::Jump => return claim,
        Purpose::Copy(copy) => in_register(&mut claim.terms, operand, copy.to, machine),
        Purpose::Address => destination.unwrap_or(operand),
        Purpose::Literal(literals) => {
            let (terms, unit) = (&mut claim.terms, u128::from(literals.pc_alignment));
            let start = terms.with(BinaryOp::And, pc, !(unit - 1));
            let entry = terms.binary(BinaryOp::Add, start, destination.unwrap_or(operand));
            claim.load(machine.word, entry, machine.isa.big_endian)
        }
    };
    let ty = if let Purpose::Copy(copy) = purpose { copy.ty } else { machine.word };
    done.expect_result(&mut claim, ty, expected);
    claim
}
