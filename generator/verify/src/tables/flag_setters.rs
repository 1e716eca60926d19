//! A flag setter gives the result of one form, and the flags of another.

use crate::claim::Claim;
use crate::sequence::Sequence;
use ccgen_tables::{FlagSetter, Input, Machine, Source, Step};

pub fn claim(machine: &Machine, setter: FlagSetter) -> Claim<'_> {
    let (mut sequence, mut inputs) = (Sequence::new(machine), Vec::new());
    for input in &machine.forms[setter.both.index()].inputs {
        let claim = &mut sequence.claim;
        inputs.push(match input {
            Input::Register(operand) => {
                let bank = &machine.banks[machine.classes[operand.class.index()].bank.index()];
                sequence.operands.push(claim.input("an operand", machine.isa[bank.file].width));
                Source::Operand(sequence.operands.len() as u8 - 1)
            }
            Input::Immediate(fields) => {
                let packed = claim.input("the fields", fields.iter().map(|it| it.1).sum());
                sequence.immediate = Some(claim.terms.resize(packed, 64, false));
                Source::Immediate(0)
            }
            Input::Flags | Input::Target(_) => Source::Target,
        });
    }
    let [(both, own), (result, _), (_, flags)] =
        [setter.both, setter.result, setter.flags].map(|form| {
            let done = sequence.run(&[Step { form, inputs: inputs.clone() }]);
            (done.result, sequence.take_state())
        });
    let swapped = setter.commutes.then(|| {
        let inputs = inputs.iter().rev().copied().collect();
        (
            "the result of swapped inputs",
            sequence.run(&[Step { form: setter.result, inputs }]).result,
            both,
        )
    });
    let mut claim = sequence.claim;
    let written =
        flags.into_iter().map(|(flag, value)| ("a flag", Some(value), own.get(&flag).copied()));
    for (what, expected, actual) in written.chain([("the result", result, both)]).chain(swapped) {
        match expected.zip(actual) {
            Some((expected, actual)) => claim.expect(what, expected, actual),
            None => {
                let missing = claim.terms.truth(true);
                claim.expect_truth("whether it leaves a flag or the result out", false, missing);
            }
        }
    }
    claim
}
