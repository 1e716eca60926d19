//! The sequences that no rule asks for: copies, jumps and addresses.

use crate::claim::Claim;
use crate::execute::{Argument, Execution, Surroundings, held};
use crate::meaning::in_general_register;
use crate::placement::Placement;
use crate::terms::Term;
use ccgen_model::BinaryOp;
use ccgen_tables::{BankId, Input, Machine, Source, Step, Transfer};

/// What a sequence is for.
#[derive(Clone, Copy)]
enum Purpose<'m> {
    Copy(&'m Transfer),
    /// To its target, or else to its operand.
    Jump,
    Address,
}

/// A name and a claim for each sequence that only computes or jumps. One in which the linker puts
/// an address together from parts is left out, as its reach is the linker's to check.
pub fn claims(machine: &Machine) -> Vec<(String, Claim<'_>)> {
    let glue = &machine.glue;
    let copies = glue.copies.iter().map(|copy| ("copy", Purpose::Copy(copy), &copy.code));
    let jumps = glue.jumps.iter().map(|code| ("jump", Purpose::Jump, code));
    let addresses =
        [&glue.address].into_iter().chain(&glue.relative_address).chain(&glue.label_address);
    let all =
        copies.chain(jumps).chain([("jump to a register", Purpose::Jump, &glue.jump_register)]);
    let all = all.chain(addresses.map(|code| ("address", Purpose::Address, code)));
    let has_parts =
        |step: &Step| step.inputs.iter().any(|source| matches!(source, Source::Part(_)));
    let claims = all
        .filter(|sequence| !sequence.2.is_empty() && !sequence.2.iter().any(has_parts))
        .map(|(what, purpose, code)| {
            let forms: Vec<&str> =
                code.iter().map(|step| &*machine.forms[step.form.index()].name).collect();
            (format!("{what} by {}", forms.join(", ")), Sequence::new(machine, purpose).claim(code))
        });
    claims.collect()
}

struct Sequence<'m> {
    machine: &'m Machine,
    purpose: Purpose<'m>,
    claim: Claim<'m>,
    around: Surroundings,
    /// The value that is copied, or the address that is meant.
    subject: Term,
}

impl<'m> Sequence<'m> {
    fn new(machine: &'m Machine, purpose: Purpose<'m>) -> Self {
        let mut claim = Claim::default();
        let around = Surroundings::new(&mut claim, machine);
        let subject = match purpose {
            Purpose::Copy(copy) => claim.input("x", copy.ty.bits()),
            Purpose::Jump => Surroundings::new(&mut claim, machine).pc,
            Purpose::Address => claim.terms.variable(machine.isa.address_width),
        };
        claim.inputs.push(("pc".to_owned(), around.pc));
        Self { machine, purpose, claim, around, subject }
    }

    fn claim(mut self, code: &[Step]) -> Claim<'m> {
        let machine = self.machine;
        let (mut results, mut jumps) = (Vec::new(), self.claim.terms.truth(false));
        for step in code {
            let form = &machine.forms[step.form.index()];
            let arguments: Vec<Argument> = form
                .inputs
                .iter()
                .zip(&step.inputs)
                .map(|(input, &source)| self.argument(input, source, &results))
                .collect();
            let placement = Placement::distinct(machine, form);
            let outcome = Execution { machine, form, arguments: &arguments, placement: &placement }
                .run(&mut self.claim, &mut self.around);
            jumps = outcome.expect_sound(
                &mut self.claim,
                matches!(self.purpose, Purpose::Jump).then_some(self.subject),
            );
            self.claim.expect_stores(&[], &outcome.stores, machine.isa.big_endian);
            results.push(outcome.outputs.first().copied().unwrap_or(jumps));
            self.around.state.extend(outcome.flags);
            self.around.pc = self.claim.terms.with(
                BinaryOp::Add,
                self.around.pc,
                machine.isa[form.instruction].bytes.into(),
            );
        }
        let expected = match self.purpose {
            Purpose::Copy(copy) if copy.to == BankId::GENERAL => {
                in_general_register(&mut self.claim.terms, self.subject, machine)
            }
            Purpose::Jump => {
                self.claim.expect_truth("whether it jumps", true, jumps);
                return self.claim;
            }
            _ => self.subject,
        };
        let result = self.claim.terms.resize(
            results[results.len() - 1],
            self.claim.terms.width(expected),
            false,
        );
        self.claim.expect("the result", expected, result);
        self.claim
    }

    fn argument(&mut self, input: &'m Input, source: Source, results: &[Term]) -> Argument {
        match (input, source) {
            (Input::Register(_), Source::Step(step)) => {
                Argument::Register(results[usize::from(step)])
            }
            (Input::Register(operand), _) => {
                let bank = self.machine.classes[operand.class.index()].bank;
                Argument::Register(held(&mut self.claim, self.machine, bank, self.subject))
            }
            (Input::Flags, _) => Argument::Flags,
            (Input::Target(target), _) => {
                let argument = self.around.target(&mut self.claim, target);
                if let Argument::Target(_, address) = argument {
                    self.subject = address;
                }
                argument
            }
            (_, Source::Fields(packed)) => {
                Argument::Packed(self.claim.terms.constant(packed.into(), 64))
            }
            (Input::Immediate(_), _) => Argument::Packed(self.claim.input("fields", 64)),
        }
    }
}
